//! The arguments and help of `concbench run`.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;

use crate::{
    commands::options::{Hardware, Output, Params},
    experiment::limits,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum BackendChoice {
    /// Measure if there is a GPU, and predict if there is none
    Auto,
    Gpu,
    Model,
}

/// Run experiments, on the GPU or in the model
#[derive(clap::Args)]
#[command(after_help = "Examples:
  concbench run pageable_memcpy
  concbench run mine.toml --set size=16MiB --format csv
  concbench run --all --runs 6 --check --out results/mine
  concbench run share_gpu --range job --set batch=1,8 -- python serve.py --batch {batch}")]
pub struct Args {
    /// Experiment files, folders of them, or names from `concbench list`
    #[arg(value_name = "FILE|DIR|NAME", required_unless_present_any = ["all", "command"], conflicts_with = "all")]
    pub targets: Vec<PathBuf>,
    /// Run the whole catalogue, but for the experiments that need a command
    #[arg(long, conflicts_with = "command")]
    pub all: bool,
    /// Measure or predict
    #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
    pub backend: BackendChoice,
    /// The device to predict for: h100 (the default), h200, or a file from `concbench calibrate`
    #[arg(long, value_name = "PROFILE")]
    pub gpu: Option<PathBuf>,
    #[command(flatten)]
    pub hardware: Hardware,
    #[command(flatten)]
    pub params: Params,
    /// Measure in this many fresh processes, so that intervals and the timing gate rest on how runs differ; 6 suits CI [default: 1, or 3 for a command]
    #[arg(long, value_name = "N", value_parser = parse_runs)]
    pub runs: Option<usize>,
    /// Take exactly this many trials in each run, in place of 9 or more; for a command it is the same as --runs
    #[arg(long, value_name = "N", value_parser = parse_trials)]
    pub trials: Option<usize>,
    #[command(flatten)]
    pub output: Output,
    /// Save the results in this folder; if it has them already, in run-2 inside it, and so on
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Replace results in the --out folder; a measurement gives way only to a whole measurement
    #[arg(long, requires = "out")]
    pub overwrite: bool,
    /// Exit with 1 if a case misses its `expect`, or is skipped
    #[arg(long)]
    pub check: bool,
    /// With --check, accept cases that this GPU or driver cannot run
    #[arg(long, requires = "check")]
    pub allow_skipped: bool,
    /// Also time every case with no instruments, and report what they cost
    #[arg(long)]
    pub audit: bool,
    /// Each NVTX range of this name is one of the command's jobs; otherwise its whole process is one
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub range: Option<String>,
    /// What a `program` step runs; {param} in a word is filled in
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

fn parse_trials(text: &str) -> Result<usize, String> {
    parse_count(text, limits::TRIALS)
}

fn parse_runs(text: &str) -> Result<usize, String> {
    parse_count(text, limits::RUNS)
}

fn parse_count(text: &str, limit: u64) -> Result<usize, String> {
    match text.parse() {
        Ok(count) if (1..=limit).contains(&count) => Ok(count as usize),
        _ => Err(format!("give a number from 1 to the limit of {limit}")),
    }
}
