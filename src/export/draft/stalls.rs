//! Waits on the GPU that nothing in an experiment would cause again. A sleeping kernel keeps each.

use std::collections::BTreeMap;

use crate::{
    base::units::Ns,
    graph::{
        JITTER,
        causes::{Loss, Stage},
    },
    trace::{Cause, OpId, Trace},
};

/// They are extra kernels, so they are left out unless they add up to one part in this many of the span.
const WORTH_KEEPING_ONE_IN: Ns = 50;

#[derive(Debug, Clone, Copy, Default)]
pub struct Stall {
    pub length: Ns,
    /// The op waited for its kernel to load.
    pub is_load: bool,
}

/// By the op that waited.
pub fn find(trace: &Trace, losses: &[Loss]) -> BTreeMap<OpId, Stall> {
    let mut stalls = BTreeMap::<OpId, Stall>::new();
    for loss in losses {
        let cause = loss.blame.cause;
        let would_be_lost = matches!(cause, Cause::Unknown | Cause::LazyLoading | Cause::PageMigration);
        let is_stall = loss.stage == Stage::Resource && would_be_lost && loss.length() > JITTER;
        if is_stall {
            let stall = stalls.entry(loss.op).or_default();
            stall.length += loss.length();
            stall.is_load |= cause == Cause::LazyLoading;
        }
    }

    let (start, end) = trace.span();
    let total: Ns = stalls.values().map(|stall| stall.length).sum();
    if WORTH_KEEPING_ONE_IN * total < end - start {
        stalls.clear();
    }
    stalls
}
