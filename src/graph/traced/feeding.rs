//! Gaps in which a thread only waited for its next input. Time that a fix saves before such a wait makes the
//! wait longer, whereas the host's own work would just begin sooner.

use super::usual::SURELY_LONG_STRETCH;
use crate::{
    base::units::{Ns, US},
    trace::{Call, CallId, CallKind, ThreadId, Trace, intervals::length},
};

/// A part of the name of the range in which PyTorch takes a batch from a DataLoader's worker processes.
const TAKING_A_BATCH: &str = "_MultiProcessingDataLoaderIter";
/// Fewer waits may be chance, or a start-up.
const LEAST_WAITS: usize = 3;
/// A loader sets the pace if waiting for it takes one part in this many of the span.
const PACING_PART: Ns = 10;
/// A thread that makes a call this soon after another thread's was woken by it.
pub const HANDOVER: Ns = 300 * US;
/// A thread is fed by another if that ends this share of its long silences.
const LEAST_WOKEN_SHARE: f64 = 0.75;

/// The stretches of host work that were waits for a DataLoader's workers, if those set the pace.
pub fn waits_for_loader(trace: &Trace) -> Vec<CallId> {
    let mut waits = Vec::new();
    let mut waited = 0;
    for (id, call) in trace.calls.with_ids() {
        if call.kind == CallKind::HostWork
            && call.length() >= SURELY_LONG_STRETCH
            && call.place.is_some_and(|place| trace.name(place).contains(TAKING_A_BATCH))
        {
            waits.push(id);
            waited += call.length();
        }
    }
    let sets_pace = waits.len() >= LEAST_WAITS && PACING_PART * waited >= length(trace.span());
    if sets_pace { waits } else { Vec::new() }
}

/// Whether the consumer keeps falling silent until just after a call of the producer's.
pub fn feeds(trace: &Trace, producer: ThreadId, consumer: ThreadId) -> bool {
    let produced = cuda_calls(trace, producer);
    let mut silences = 0;
    let mut woken = 0;
    for pair in cuda_calls(trace, consumer).windows(2) {
        let (since, until) = (pair[0].end, pair[1].start);
        if until - since >= SURELY_LONG_STRETCH {
            silences += 1;
            let last = produced[..produced.partition_point(|call| call.start < until)].last();
            woken += usize::from(last.is_some_and(|call| (until - HANDOVER..=until).contains(&call.end)));
        }
    }
    woken >= LEAST_WAITS && woken as f64 >= LEAST_WOKEN_SHARE * silences as f64
}

fn cuda_calls(trace: &Trace, thread: ThreadId) -> Vec<&Call> {
    let mut calls: Vec<&Call> =
        trace.calls.iter().filter(|call| call.thread == thread && call.kind.is_cuda()).collect();
    calls.sort_by_key(|call| call.start);
    calls
}
