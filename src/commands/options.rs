//! Options that several verbs share.

use std::path::PathBuf;

use crate::{
    base::units::Ns,
    experiment::{
        Override,
        expr::{Evaluator, Value},
    },
    report::{Format, Layout, Screen},
};

/// About three years, so that sums of such times still fit in [`Ns`].
const LONGEST_TIME_NS: f64 = 1e17;

#[derive(clap::Args)]
pub struct Output {
    /// How to print the results
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
    /// Print every figure, timeline, finding and note, and a legend
    #[arg(long, short)]
    pub verbose: bool,
}

impl Output {
    pub fn layout(&self) -> Layout {
        Layout { screen: Screen::of_stdout(), is_verbose: self.verbose }
    }
}

// The part of a trace to look at.
#[derive(clap::Args)]
pub struct WindowOptions {
    /// Only the work that starts this long after the trace's first, or later
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub from: Option<Ns>,
    /// Only the work that starts before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub to: Option<Ns>,
    /// Only the work that was issued during this NVTX range, record_function or operator
    #[arg(long, value_name = "NAME")]
    pub range: Option<String>,
    /// Which of the ranges of that name
    #[arg(long, value_name = "N", requires = "range", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub occurrence: u32,
}

#[derive(clap::Args)]
pub struct Params {
    /// Override a param; for a swept one, give values separated by commas
    #[arg(long = "set", value_name = "NAME=VALUE")]
    pub overrides: Vec<Override>,
}

#[derive(clap::Args)]
pub struct Hardware {
    /// The GPU to measure on, by CUDA's numbering
    #[arg(long, value_name = "N")]
    pub device: Option<u32>,
    /// How much longer than its planned work a trial may take before it counts as hung [default: 30s].
    /// For a command, how long one run may take [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub timeout: Option<Ns>,
}

#[derive(clap::Args)]
pub struct Trackers {
    /// Write the spans for github-action-benchmark (customSmallerIsBetter)
    #[arg(long, value_name = "FILE")]
    pub benchmark_json: Option<PathBuf>,
    /// Write the spans for Bencher (its json adapter)
    #[arg(long, value_name = "FILE")]
    pub bencher_json: Option<PathBuf>,
}

/// Reads a time with its unit.
pub fn parse_time(text: &str) -> Result<Ns, String> {
    match Evaluator::new(&|_| None).evaluate(text) {
        Ok(Value::Time(ns)) if (0.0..LONGEST_TIME_NS).contains(&ns) => Ok(ns as Ns),
        _ => Err("write a time with its unit, such as 250ms or 2s".to_owned()),
    }
}
