//! Which experiments a run has, and the command that is their workload, if they need one.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::args::Args;
use crate::{
    backend::program::command::{Template, assigns},
    base::error::{Error, Result},
    commands::{console::tell, experiments},
    experiment::{Experiment, catalogue},
    report::clean,
};

pub struct Selection {
    pub experiments: Vec<Experiment>,
    pub command: Option<Template>,
}

pub fn select(args: &Args) -> Result<Selection> {
    let mut found = Vec::new();
    for target in &args.targets {
        found.push((target.clone(), experiments::of_target(target)?));
    }

    // `--` also ends the options, so where nothing takes a command, more targets may follow it.
    let mut command = None;
    if found.iter().flat_map(|(_, experiments)| experiments).any(Experiment::needs_command) {
        command = Template::new(args.command.clone(), script_names(args, &found));
    } else {
        for word in &args.command {
            found.push((PathBuf::from(word), find_after_dashes(word)?));
        }
    }

    let mut experiments = if args.all { catalogue::all()? } else { Vec::new() };
    experiments.retain(|experiment| !experiment.needs_command());
    for (target, of_target) in found {
        experiments.extend(those_that_fit(&target, of_target, command.is_some())?);
    }

    match &command {
        Some(command) => sweep_command_params(args, command, &mut experiments),
        None if args.range.is_some() => {
            return Err(Error::Input(format!("--range names the jobs of a command. {HOW_TO_RUN_A_COMMAND}")));
        }
        None => {}
    }
    experiments::check_overrides(&experiments, &args.params.overrides)?;
    Ok(Selection { experiments, command })
}

/// The names that the user has given a value, with `--set` or in a file that is not the catalogue's. An index
/// such as `copy` cannot be set, so it counts unless the script has a variable of that name.
fn script_names(args: &Args, found: &[(PathBuf, Vec<Experiment>)]) -> BTreeSet<String> {
    let mut names: BTreeSet<String> = args.params.overrides.iter().map(|set| set.name.clone()).collect();
    let experiments = found.iter().flat_map(|(_, experiments)| experiments);
    for experiment in experiments.filter(|experiment| experiment.needs_command()) {
        let is_users = !catalogue::has_text(experiment);
        for name in experiment.own_names() {
            let is_index = !experiment.param_names().any(|param| param == name);
            if is_users || (is_index && !args.command.iter().any(|word| assigns(word, &name))) {
                names.insert(name);
            }
        }
    }
    names
}

const HOW_TO_RUN_A_COMMAND: &str = "To time a command, name an experiment that has a `program` step: \
                                    `concbench run program -- COMMAND`";

fn find_after_dashes(word: &str) -> Result<Vec<Experiment>> {
    experiments::of_target(Path::new(word))
        .map_err(|error| Error::Input(format!("{error}\n{HOW_TO_RUN_A_COMMAND}")))
}

/// A folder may hold both kinds of experiment. It is a mistake only if none is of the right kind.
fn those_that_fit(target: &Path, experiments: Vec<Experiment>, has_command: bool) -> Result<Vec<Experiment>> {
    let (fitting, others): (Vec<_>, Vec<_>) =
        experiments.into_iter().partition(|experiment| experiment.needs_command() == has_command);
    let target = target.display();
    match (fitting.is_empty(), has_command) {
        (true, true) => {
            return Err(Error::Input(format!(
                "{target} has no `program` step, so run it without the command"
            )));
        }
        (true, false) => {
            return Err(Error::Input(format!(
                "{target} runs a command of yours: `concbench run {target} [--range NAME] -- COMMAND`"
            )));
        }
        (false, _) => {}
    }

    let why = if has_command { "runs no command" } else { "needs a command" };
    for other in others {
        tell(&clean(&format!("note: {} is left out, since it {why}", other.name)));
    }
    Ok(fitting)
}

fn sweep_command_params(args: &Args, command: &Template, experiments: &mut [Experiment]) {
    for set in args.params.overrides.iter().filter(|set| command.mentions(&set.name)) {
        for experiment in experiments.iter_mut() {
            experiment.sweep_over(set);
        }
    }
}
