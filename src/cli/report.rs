use std::path::{Path, PathBuf};

use super::{Ending, tell};
use crate::{
    compare::context,
    error::{Error, Result},
    files,
    record::{
        Origin, Record,
        store::{self, ResultSet},
    },
    report::{chrome, clean, html, svg, text::Slugs, trackers},
    units::count,
};

/// Write saved results as a web page, as pictures or as traces; it needs no GPU
#[derive(clap::Args)]
#[command(
    after_help = "Examples:
  concbench report results/h100 results/h200 --html report.html
  concbench report results/h100/mps.json --svg pictures --chrome traces",
    group = clap::ArgGroup::new("outputs")
        .args(["html", "svg", "chrome", "benchmark_json", "bencher_json"])
        .required(true)
        .multiple(true)
)]
pub struct Args {
    /// Folders that `run --out` wrote, folders of those, or single files
    #[arg(value_name = "DIR", required = true)]
    paths: Vec<PathBuf>,
    /// Write one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write each experiment's timelines as an SVG file in this folder
    #[arg(long, value_name = "DIR")]
    svg: Option<PathBuf>,
    /// Write each case's trace as Chrome trace JSON, for Perfetto, in this folder
    #[arg(long, value_name = "DIR")]
    chrome: Option<PathBuf>,
    #[command(flatten)]
    trackers: Trackers,
}

#[derive(clap::Args)]
pub struct Trackers {
    /// Write the spans for github-action-benchmark (customSmallerIsBetter)
    #[arg(long, value_name = "FILE")]
    benchmark_json: Option<PathBuf>,
    /// Write the spans for Bencher (its json adapter)
    #[arg(long, value_name = "FILE")]
    bencher_json: Option<PathBuf>,
}

impl Trackers {
    pub fn write(&self, sets: &[ResultSet]) -> Result<()> {
        if let Some(path) = &self.benchmark_json {
            store::write_report(path, &trackers::github(sets))?;
        }
        if let Some(path) = &self.bencher_json {
            store::write_report(path, &trackers::bencher(sets))?;
        }
        Ok(())
    }
}

pub fn run(args: &Args) -> Result<Ending> {
    let sets = args.paths.iter().map(|path| store::load(path)).collect::<Result<Vec<_>>>()?;
    let sets = join_siblings(sets.into_iter().flatten());
    for record in
        sets.iter().flat_map(|set| &set.records).filter(|_| args.svg.is_some() || args.chrome.is_some())
    {
        for case in record.cases.iter().filter(|case| case.trace.is_some() && case.trace().is_none()) {
            let name = format!("{} {}", record.experiment.name, case.label());
            tell(&clean(&format!("warning: the saved trace of {name} is corrupt, and is left out")));
        }
    }
    if let Some(path) = &args.html {
        store::write_report(path, &html::page(&sets))?;
        tell(&format!("wrote {}", path.display()));
    }
    if let Some(folder) = &args.svg {
        export(&sets, folder, "svg", |record| {
            svg::file(record).map(|file| (String::new(), file)).into_iter().collect()
        })?;
    }
    if let Some(folder) = &args.chrome {
        export(&sets, folder, "trace.json", |record| {
            let cases = record.cases.iter();
            cases
                .filter_map(|case| Some((case.label(), chrome::trace(record, case, case.trace()?))))
                .collect()
        })?;
    }
    args.trackers.write(&sets)?;
    Ok(Ending::Done)
}

/// Files that were named one by one from the same folder are one set, not sets to compare.
fn join_siblings(sets: impl Iterator<Item = ResultSet>) -> Vec<ResultSet> {
    let (mut joined, mut folders) = (Vec::<ResultSet>::new(), Vec::new());
    for set in sets {
        let folder = set.folder.parent().filter(|_| set.folder.is_file()).map(Path::to_owned);
        let name = &set.records[0].experiment.name;
        let is_sibling = |(other, home): &(&mut ResultSet, &Option<PathBuf>)| {
            folder.is_some()
                && **home == folder
                && other.records.iter().all(|record| record.experiment.name != *name)
        };
        match joined.iter_mut().zip(&folders).find(is_sibling) {
            Some((other, _)) => other.records.extend(set.records),
            None => {
                joined.push(set);
                folders.push(folder);
            }
        }
    }
    joined
}

/// Writes the files that `make` gives for each record, as pairs of a label and the contents.
fn export(
    sets: &[ResultSet],
    folder: &Path,
    extension: &str,
    make: fn(&Record) -> Vec<(String, String)>,
) -> Result<()> {
    let (mut slugs, mut written) = (Slugs::default(), 0);
    for (set, name) in sets.iter().zip(context::names(sets)) {
        let prefix = if sets.len() > 1 { name.as_str() } else { "" };
        for record in &set.records {
            let suffix = if record.origin == Origin::Predicted { "predicted" } else { "" };
            for (label, contents) in make(record) {
                let stem = slugs.unique(&format!("{prefix} {} {label} {suffix}", record.experiment.name));
                files::replace(&folder.join(format!("{stem}.{extension}")), contents.as_bytes())?;
                written += 1;
            }
        }
    }
    if written == 0 {
        return Err(Error::Input("no case of these results has a trace to export".to_owned()));
    }
    tell(&format!("wrote {} in {}", count(written, "file"), folder.display()));
    Ok(())
}
