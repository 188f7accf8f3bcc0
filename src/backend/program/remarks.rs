//! What casts doubt on a program's figures, and what helps to read them.

use std::fmt;

use super::{run::Measured, settings::DEFAULT_RUNS};
use crate::{
    backend::gpu,
    base::quantile::median,
    plan::{JobsPerRange, Plan},
    stats::Metric,
};

/// With fewer ranges than this, the 99th percentile is simply the slowest.
const FEWEST_FOR_P99: usize = 100;
/// Copies should all be running for at least this share of their time.
const LEAST_COUNTED_SHARE: f64 = 0.5;
/// Runs whose rates lie further apart than this share of their median disagree.
const WIDE_SPREAD: f64 = 0.2;

/// The machine, before the first run.
pub struct Conditions {
    pub has_gpu: bool,
    /// A process that asks for no MPS attaches to this machine's own daemon.
    pub has_foreign_mps: bool,
    pub neighbours: usize,
}

enum Warning {
    NoGpu,
    Gpu(gpu::Warning),
    TooFewRuns,
    RunsDisagree,
    ShortOverlap,
    FewRanges,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoGpu => f.write_str("this machine has no GPU, so the figures say nothing of one"),
            Self::Gpu(warning) => warning.fmt(f),
            Self::TooFewRuns => write!(f, "fewer than {DEFAULT_RUNS} runs give no spread"),
            Self::RunsDisagree => {
                write!(f, "the runs' rates are over {:.0}% apart; --runs takes more", 100.0 * WIDE_SPREAD)
            }
            Self::ShortOverlap => write!(
                f,
                "all the copies were running for under {:.0}% of their time, and only that part counts",
                100.0 * LEAST_COUNTED_SHARE
            ),
            Self::FewRanges => {
                write!(f, "a run had fewer than {FEWEST_FOR_P99} ranges, so its p99 is its slowest job")
            }
        }
    }
}

pub fn warnings(plan: &Plan, runs: &[Measured], has_ranges: bool, conditions: &Conditions) -> Vec<String> {
    let mut warnings = about_machine(plan, runs, conditions);
    if runs.len() < DEFAULT_RUNS {
        warnings.push(Warning::TooFewRuns);
    }
    if rates_disagree(runs) {
        warnings.push(Warning::RunsDisagree);
    }
    if runs.iter().any(|run| run.tally.counted_share < LEAST_COUNTED_SHARE) {
        warnings.push(Warning::ShortOverlap);
    }
    if has_ranges && runs.iter().any(|run| run.tally.whole_ranges < FEWEST_FOR_P99) {
        warnings.push(Warning::FewRanges);
    }
    warnings.iter().map(Warning::to_string).collect()
}

fn about_machine(plan: &Plan, runs: &[Measured], conditions: &Conditions) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if !conditions.has_gpu {
        warnings.push(Warning::NoGpu);
    }
    if conditions.neighbours > 0 {
        warnings.push(Warning::Gpu(gpu::Warning::Neighbours { processes: conditions.neighbours }));
    }
    if conditions.has_foreign_mps && !plan.environment.mps {
        warnings.push(Warning::Gpu(gpu::Warning::UnaskedMps));
    }
    if let Some(by) = runs.iter().find_map(|run| run.throttled_by) {
        warnings.push(Warning::Gpu(gpu::Warning::Throttled { by }));
    }
    warnings
}

fn rates_disagree(runs: &[Measured]) -> bool {
    let mut rates: Vec<f64> = runs.iter().map(|run| run.tally.metrics[&Metric::Jobs]).collect();
    let Some(median) = median(&mut rates) else { return false };
    rates.sort_by(f64::total_cmp);
    rates[rates.len() - 1] - rates[0] > WIDE_SPREAD * median
}

/// What a job is.
pub fn notes(plan: &Plan, range: Option<&str>) -> Vec<String> {
    let Some(range) = range else {
        return vec![
            "a job is a whole process, so start-up is included; --range times NVTX ranges".to_owned(),
        ];
    };
    let mut notes = Vec::new();
    for copy in &plan.program_copies {
        let counts_as = match copy.jobs_per_range {
            JobsPerRange::Fixed(1) => "is one job".to_owned(),
            JobsPerRange::Fixed(jobs) => format!("counts as {jobs} jobs"),
            JobsPerRange::Payload => "counts as many jobs as its payload says".to_owned(),
        };
        notes.push(format!("each NVTX range named `{range}` {counts_as}"));
    }
    notes.dedup();
    notes
}
