//! What each verb does: a file for each, and a few that several of them share.

mod analyze;
mod calibrate;
mod cite;
mod command_line;
mod compare;
mod console;
mod doctor;
mod experiments;
mod gpu;
mod imported;
mod kernel;
mod list;
mod record;
mod records;
mod report;
mod repro;
mod rescue;
mod run;
mod saved;
mod show;
pub mod unstable;
mod validate;

use std::{io, process::ExitCode};

use clap::{CommandFactory, Parser};

use self::console::{Ending, print, tell};
use crate::{
    backend::{
        gpu::{mps, worker},
        program::launch_cost,
    },
    base::{
        error::{Error, Result},
        os,
    },
    cli::{Cli, Verb},
    experiment::schema::schema,
};

/// Runs the command line. Workers are this program started again, so it must be the whole of a `main`.
pub fn main() -> ExitCode {
    os::ignore_size_limit_signal();
    let verb = Cli::parse().verb;
    if !verb.is_internal() {
        os::exit_on_interrupt();
    }

    let ended = dispatch(verb);
    os::exit_if_interrupted();
    match ended {
        Ok(ending) => ExitCode::from(ending as u8),
        Err(error) => {
            tell(&format!("error: {error}"));
            ExitCode::from(error.exit_code())
        }
    }
}

fn dispatch(verb: Verb) -> Result<Ending> {
    match verb {
        Verb::Run(args) => run::run(&args),
        Verb::List(args) => list::run(&args),
        Verb::Validate(args) => validate::run(&args),
        Verb::Show(args) => show::run(&args),
        Verb::Compare(args) => compare::run(&args),
        Verb::Report(args) => report::run(&args),
        Verb::Cite(args) => cite::run(&args),
        Verb::Record(args) => record::run(&args),
        Verb::Analyze(args) => analyze::run(&args),
        Verb::Repro(args) => repro::run(&args),
        Verb::Doctor(args) => doctor::run(&args),
        Verb::Calibrate(args) => calibrate::run(&args),
        Verb::Kernel(args) => kernel::run(&args),
        Verb::Schema => print_schema(),
        Verb::Completions { shell } => print_completions(shell),
        Verb::InternalWorker { device, mps } => internal_ending(worker::serve(device, mps)),
        Verb::InternalMps => internal_ending(mps::keep()),
        Verb::InternalLaunchCost { library, gpu } => internal_ending(launch_cost::serve(&library, gpu)),
    }
}

fn print_schema() -> Result<Ending> {
    print(&format!("{:#}\n", schema()))?;
    Ok(Ending::Done)
}

fn print_completions(shell: clap_complete::Shell) -> Result<Ending> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "concbench", &mut script);
    print(&String::from_utf8_lossy(&script))?;
    Ok(Ending::Done)
}

/// An internal verb takes nothing from the user, so its failure is the machine's.
fn internal_ending(ended: io::Result<()>) -> Result<Ending> {
    match ended {
        Ok(()) => Ok(Ending::Done),
        Err(error) => Err(Error::Machine(error.to_string())),
    }
}
