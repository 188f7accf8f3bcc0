//! `concbench list`: searching the catalogue.

use super::console::{Ending, print, tell};
use crate::{
    base::error::Result,
    experiment::{Experiment, catalogue},
    report::wrap,
};

/// List the catalogue, or find an experiment by symptom or API name
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  concbench list\n  concbench list cudaFree\n  concbench list mps --text > mine.toml"
)]
pub struct Args {
    /// Show only experiments that have all these words
    #[arg(value_name = "WORD")]
    pub words: Vec<String>,
    /// Print the file of the best match, to start your own from
    #[arg(long, requires = "words")]
    pub text: bool,
}

/// The column in which titles begin.
const NAME_WIDTH: usize = 24;

pub fn run(args: &Args) -> Result<Ending> {
    let words: Vec<String> =
        args.words.iter().flat_map(|words| words.split_whitespace()).map(str::to_lowercase).collect();
    let all = catalogue::all()?;
    let found = search(&all, &words);

    match found.first() {
        None => tell("no experiment matches; `concbench list` shows them all"),
        Some(best) if args.text => print(&best.source.text)?,
        Some(_) => print(&listing(&found, !words.is_empty()))?,
    }
    Ok(Ending::Done)
}

/// The experiments that have all the words, the best match first.
fn search<'a>(experiments: &'a [Experiment], words: &[String]) -> Vec<&'a Experiment> {
    let mut found = Vec::new();
    for experiment in experiments {
        let total: Option<usize> = words.iter().map(|word| rank(experiment, word)).sum();
        if let Some(total) = total {
            found.push((total, experiment));
        }
    }
    found.sort_by_key(|(total, _)| *total);
    found.into_iter().map(|(_, experiment)| experiment).collect()
}

/// The place in which a word is found says how well it matches. The best is 0: it is the whole name.
fn rank(experiment: &Experiment, word: &str) -> Option<usize> {
    let places = [&experiment.name, &experiment.tags.join(" "), &experiment.title, &experiment.about];
    let place = places.iter().position(|place| place.to_lowercase().contains(word))?;
    Some(if experiment.name == word { place } else { place + 1 })
}

fn listing(experiments: &[&Experiment], with_about: bool) -> String {
    let mut text = String::new();
    for experiment in experiments {
        text += &wrap(&format!("{:NAME_WIDTH$}", experiment.name), &experiment.title);
        if with_about {
            text += &wrap("    ", &experiment.about);
            text += "\n";
        }
    }
    text
}
