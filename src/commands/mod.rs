//! The command line: a file for each verb, with its arguments, and a few that several of them share.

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
mod options;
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

use clap::{CommandFactory, Parser, Subcommand};

use self::console::{Ending, print, tell};
use crate::{
    backend::gpu::{mps, worker},
    base::{
        error::{Error, Result},
        os,
    },
    experiment::schema::schema,
};

const EXAMPLES: &str = "\
Examples:
  concbench run pageable_memcpy         measure a case, or predict it
  concbench list cudaFree               find one by symptom or API name
  concbench record -- python train.py   diagnose your own program
  concbench analyze trace.json.gz       or a profiler trace of it
  concbench run --all --out results/mine
  concbench compare results/h200 results/mine

A file named - is stdin or stdout.
Exit codes: 0 done; 1 --check found a difference; 2 bad input; 3 the machine or a run failed.";

/// Tells whether your CUDA work really overlaps, why not, and what the fix gains.
#[derive(Parser)]
#[command(name = "concbench", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    Run(run::Args),
    List(list::Args),
    Validate(validate::Args),
    Show(show::Args),
    Compare(compare::Args),
    Report(report::Args),
    Cite(cite::Args),
    Record(record::Args),
    Analyze(analyze::Args),
    Repro(repro::Args),
    Doctor(doctor::Args),
    Calibrate(calibrate::Args),
    Kernel(kernel::Args),
    /// Print the JSON schema of experiment files
    #[command(after_help = "Example:\n  concbench schema > experiment.schema.json")]
    Schema,
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(concbench completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    InternalWorker {
        device: u32,
        #[arg(long)]
        mps: bool,
    },
    #[command(hide = true)]
    InternalMps,
}

impl Verb {
    /// Whether this is a process that concbench started itself, and will stop itself.
    fn is_internal(&self) -> bool {
        matches!(self, Self::InternalWorker { .. } | Self::InternalMps)
    }
}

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
