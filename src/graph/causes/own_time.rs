//! What a thread was doing while nothing held it.

use super::loss::{Blame, Circumstance, Culprit};
use crate::{
    base::{
        ids::IdVec,
        units::{Ns, US},
    },
    trace::{Call, CallId, CallKind, Cause, ThreadId, Trace, intervals::Interval},
};

/// The host's own work is worth naming from this length on. Less is a part of issuing.
const LONG_WORK: Ns = 100 * US;
/// The same for a time with no call at all, which a profiler's own cost stretches.
const LONG_SILENCE: Ns = 500 * US;

/// A long time that a thread spent on one thing.
#[derive(Clone, Copy)]
struct Stretch {
    time: Interval,
    blame: Blame,
}

/// For each thread, in time order.
pub struct OwnTime(IdVec<ThreadId, Vec<Stretch>>);

impl OwnTime {
    pub fn new(trace: &Trace) -> Self {
        let mut calls = IdVec::<ThreadId, Vec<CallId>>::filled(Vec::new(), trace.threads.len());
        for (id, call) in trace.calls.with_ids() {
            calls[call.thread].push(id);
        }
        Self(calls.into_iter().map(|calls| long_stretches(trace, calls)).collect())
    }

    /// Names the one thing on which the thread spent at least half of an interval, if there is one.
    pub fn blame(&self, thread: ThreadId, (from, to): Interval) -> Blame {
        // Such a stretch covers the interval's middle.
        let stretches = &self.0[thread];
        let ended = stretches.partition_point(|stretch| stretch.time.1 < from.midpoint(to));
        match stretches.get(ended) {
            Some(&Stretch { time, blame }) if 2 * (time.1.min(to) - time.0.max(from)) >= to - from => blame,
            _ => Blame::observed(Cause::LaunchBound, Culprit::Nothing),
        }
    }
}

fn long_stretches(trace: &Trace, mut calls: Vec<CallId>) -> Vec<Stretch> {
    calls.sort_by_key(|&call| trace.calls[call].start);
    let mut stretches = Vec::new();
    let mut last: Option<&Call> = None;
    let mut last_wait = 0;
    for id in calls {
        let call = &trace.calls[id];
        if let Some(last) = last.filter(|last| call.start - last.end > LONG_SILENCE) {
            let blame = Blame::inferred(Cause::LaunchBound, Culprit::Nothing).given(Circumstance::NoCalls);
            stretches.push(Stretch { time: (last.end, call.start), blame });
        }
        if call.length() > LONG_WORK
            && let Some(blame) = blame_call(trace, id, last_wait)
        {
            stretches.push(Stretch { time: (call.start, call.end), blame });
        }
        let is_sync = matches!(call.kind, CallKind::Sync | CallKind::BlockingCopy);
        last_wait = if is_sync { call.length() } else { 0 };
        if last.is_none_or(|last| call.end > last.end) {
            last = Some(call);
        }
    }
    stretches.sort_by_key(|stretch| stretch.time.1);
    stretches
}

/// `last_wait` is how long the call just before this one waited for the GPU.
fn blame_call(trace: &Trace, id: CallId, last_wait: Ns) -> Option<Blame> {
    let call = &trace.calls[id];
    let blame = Blame::observed(Cause::LaunchBound, Culprit::Call(id));
    if call.kind == CallKind::HostWork || trace.is_own_code(call) {
        // Without the sync, the GPU would have hidden most of the work.
        let after_sync = 2 * last_wait >= call.length();
        Some(blame.given(if after_sync { Circumstance::HostWorkAfterSync } else { Circumstance::HostWork }))
    } else if call.kind == CallKind::Arrival {
        Some(blame.given(Circumstance::NoJob))
    } else if call.kind == CallKind::Lock {
        Some(blame.given(Circumstance::OwnLock))
    } else if call.kind == CallKind::Barrier {
        Some(blame.given(Circumstance::OtherThreads))
    } else {
        (call.kind == CallKind::GraphLaunch).then(|| blame.given(Circumstance::LargeGraph))
    }
}
