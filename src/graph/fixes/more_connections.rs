//! `more_connections`: the streams share 32 work queues.

use super::{Changed, Rule, drop_kept_waits};
use crate::{
    graph::timings::{Basis, Timings},
    hardware::variables::MOST_CONNECTIONS,
    trace::Cause,
};

pub const RULE: Rule = Rule {
    problem: "Streams share hardware work queues.",
    change: "Set CUDA_DEVICE_MAX_CONNECTIONS=32.",
    assumes: "nothing",
    experiment: Some("work_queues"),
    edit,
};

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    if basis.trace().connections == Some(MOST_CONNECTIONS) {
        return Vec::new();
    }
    let mut changed = drop_kept_waits(Cause::WorkQueue, basis, timings);
    if changed.is_empty() && timings.work_queues.is_some() {
        // The queues held nothing up, but they may once another fix lets more work be pending.
        changed = timings.ops.iter().map(|op| Changed::op(basis, op)).collect();
    }
    if !changed.is_empty() {
        timings.work_queues = Some(MOST_CONNECTIONS as usize);
    }
    changed
}
