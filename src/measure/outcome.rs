//! What a backend gives for one case.

use serde::{Deserialize, Serialize};

use crate::{
    graph::causes::Finding,
    stats::{Summary, Trial},
    trace::Trace,
};

/// Why a case has no result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    /// This GPU, driver or model cannot run it.
    Skipped(String),
    /// The machine lacks what it requires, so nobody expects it to run there.
    Unsupported(String),
    Failed(String),
    /// The user asked to stop, or another process of the case failed.
    Abandoned,
}

/// The values of parts that ran together, or why they stopped. When one part fails the others are
/// abandoned, so a failure is the cause wherever it stands.
pub fn all_or_cause<T>(mut parts: Vec<Result<T, Stop>>) -> Result<Vec<T>, Stop> {
    parts.sort_by_key(|part| matches!(part, Err(Stop::Abandoned)));
    parts.into_iter().collect()
}

pub type Outcome = Result<Finished, Stop>;

#[derive(Debug)]
pub struct Finished {
    pub summary: Summary,
    /// A typical trial, and what was found in it.
    pub trace: Trace,
    pub findings: Vec<Finding>,
    pub latency: Option<Finding>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

impl Finished {
    /// `traces` are those of the first trials, and there is at least one.
    pub fn new(mut trials: Vec<Trial>, mut traces: Vec<Trace>) -> Self {
        let summary = Summary::new(&trials).expect("there is a trial");
        let typical = summary.representative(&trials, traces.len());
        let trace = traces.swap_remove(typical);
        let Trial { findings, latency, .. } = trials.swap_remove(typical);
        Self { summary, trace, findings, latency, warnings: Vec::new(), notes: Vec::new() }
    }
}
