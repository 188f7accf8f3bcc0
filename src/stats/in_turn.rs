//! Two ways of running in turn that a verdict and a cause leave unsaid.

use std::fmt;

use super::Verdict;
use crate::{
    graph::causes::{Finding, Stage},
    trace::{Cause, Op, Trace, in_one_stream},
};

#[derive(Debug, PartialEq)]
pub enum InTurn<'a> {
    /// Nothing was lost, since nothing was free to overlap.
    SharesStream { stream: &'a str },
    /// The order was luck, which matters to a program that depends on it.
    Unordered { later: &'a str },
}

impl<'a> InTurn<'a> {
    pub fn find(trace: &'a Trace, verdict: Verdict, findings: &'a [Finding]) -> Option<Self> {
        if verdict != Verdict::Serialized {
            return None;
        }
        let first = trace.ops.first()?;
        let has_one_stream = in_one_stream(trace.ops.iter());
        match findings.first() {
            None if has_one_stream && was_queued(trace) => {
                Some(Self::SharesStream { stream: &trace.stream(first).name })
            }
            Some(finding) if !has_one_stream && was_free_to_start(finding) => {
                Some(Self::Unordered { later: &finding.victim })
            }
            _ => None,
        }
    }
}

/// Whether anything was submitted before the operation ahead of it had ended.
fn was_queued(trace: &Trace) -> bool {
    let mut ops: Vec<&Op> = trace.ops.iter().collect();
    ops.sort_by_key(|op| op.start);
    ops.windows(2).any(|pair| trace.call(pair[1]).is_some_and(|call| call.start < pair[0].end))
}

/// A wait of unknown cause may be for an event that the trace lacks. Nobody expects an order of processes.
fn was_free_to_start(finding: &Finding) -> bool {
    finding.stage == Stage::Resource
        && finding.culprit.is_some()
        && matches!(finding.cause, Cause::SmFull | Cause::Carveout | Cause::WorkQueue | Cause::MpsLimit)
}

impl fmt::Display for InTurn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SharesStream { stream } => write!(
                f,
                "the work ran in turn because it all shares one stream, {stream}; \
                 what is independent needs a stream of its own"
            ),
            Self::Unordered { later } => write!(
                f,
                "nothing orders {later} after the work that it waited for, so they may overlap \
                 another time; if it needs that work's results, add an event"
            ),
        }
    }
}
