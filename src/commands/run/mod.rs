//! `concbench run`: plan every case, claim the files, run the experiments, and judge the results.

mod args;
mod check;
mod execute;
mod prepare;
mod printing;
mod progress;
mod selection;

use std::collections::HashSet;

use self::{execute::Execution, printing::Printing, selection::Selection};
use super::{
    console::{Ending, Printer, tell},
    rescue,
};
use crate::{
    base::{
        error::{Error, Result},
        files::Outputs,
        os,
    },
    experiment::Experiment,
    results::{Origin, destination::Destination},
};
pub use args::Args;

pub fn run(args: &Args) -> Result<Ending> {
    let Selection { experiments, command } = selection::select(args)?;
    check_names_differ(&experiments)?;
    let mut prepared = match &command {
        Some(command) => prepare::prepare_program(args, &experiments, command)?,
        None => prepare::prepare(args, &experiments)?,
    };

    // From here on there is something to lose, so Ctrl-C stops the run in good order.
    os::catch_interrupts();
    let mut outputs = Outputs::default();
    let mut destination = match &args.out {
        Some(folder) => Destination::claim(folder, &prepared.records, args.overwrite, &mut outputs)?,
        None => Destination::default(),
    };
    let format = args.output.format;
    let printing =
        Printing { format, layout: args.output.layout(), printer: Printer::choose(format, &outputs)? };

    let execution = Execution::new(&mut prepared.backend, &mut destination, printing);
    let done = execution.run_all(prepared.records, prepared.batches);
    for line in destination.summary() {
        tell(&line);
    }
    let mut measured = done.records.iter().filter(|record| record.origin == Origin::Measured);
    if done.has_failed_output && measured.any(|record| !destination.has_saved(record)) {
        rescue::results(&done.records);
    }

    // An interrupt ends the process with no clean-up, so unused files and the workers go first.
    drop(destination);
    drop(prepared.backend);
    os::exit_on_interrupt();
    if let Some(error) = done.error {
        return Err(error);
    }

    let ending = check::judge(args, &done.records);
    if args.check && ending == Ending::Done {
        check::require_expectations(&done.unchecked, experiments.len())?;
    }
    Ok(ending)
}

fn check_names_differ(experiments: &[Experiment]) -> Result<()> {
    let mut names = HashSet::new();
    for Experiment { name, .. } in experiments {
        if !names.insert(name) {
            return Err(Error::Input(format!(
                "two experiments are named {name}, so their results could not be told apart"
            )));
        }
    }
    Ok(())
}
