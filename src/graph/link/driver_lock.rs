//! Calls that waited for another thread's call, which kept the driver's lock.
//!
//! No trace shows the lock. The sign is a long call that gets on just as another thread's returns.

use std::collections::BTreeMap;

use super::{
    holds::Holds,
    tolerances::{CROWD, LEAST_WAIT, LONGEST_OVERTAKE, LONGEST_WAKE, SLACK_ONE_IN},
};
use crate::{
    base::{ids::IdVec, units::Ns},
    graph::blame::{Blame, Circumstance, Culprit},
    trace::{Call, CallId, CallKind, Cause, Op, OpId, ProcessId, StreamKind, Trace, intervals::Intervals},
};

/// The calls of one process that kept the lock.
struct Keepers {
    /// In the order in which they returned.
    calls: Vec<CallId>,
    kept: Intervals,
    /// Those of them that are frees which waited for the device, and the time that they took.
    frees: Vec<CallId>,
    kept_by_frees: Intervals,
}

/// Lays each call that waited for the lock to the call that kept it. `ops` has what each call submitted.
pub fn blame_keepers(trace: &Trace, ops: &IdVec<CallId, Option<OpId>>, holds: &mut Holds) {
    let keepers = keepers_by_process(trace, ops, holds, keeps_lock);
    let pageable_copies = keepers_by_process(trace, ops, holds, is_pageable_copy);
    for (id, call) in trace.calls.with_ids() {
        let op = ops[id].map(|op| &trace.ops[op]);
        if call.length() <= LEAST_WAIT || !may_have_waited(trace, call, op, holds[id]) {
            continue;
        }
        let process = trace.threads[call.thread].process;
        if sets_function_attribute(trace, call)
            && let Some(copy) =
                pageable_copies.get(&process).and_then(|copies| copies.that_held(trace, call, op))
        {
            holds[id] = Some(
                Blame::inferred(Cause::DriverLock, Culprit::Call(copy))
                    .given(Circumstance::FunctionAttribute),
            );
            continue;
        }
        let Some(keepers) = keepers.get(&process) else { continue };
        if manages_memory(call)
            && let Some(free) = keepers.free_that_held(trace, call)
        {
            holds[id] = Some(Blame::inferred(Cause::ImplicitSync, Culprit::Call(free)));
        } else if let Some(keeper) = keepers.that_held(trace, call, op) {
            holds[id] = blame(trace, call, keeper).or(holds[id]);
        }
    }
}

fn keepers_by_process(
    trace: &Trace,
    ops: &IdVec<CallId, Option<OpId>>,
    holds: &Holds,
    keeps: fn(&Trace, &Call, Option<&Op>, Option<Blame>) -> bool,
) -> BTreeMap<ProcessId, Keepers> {
    let mut lists = BTreeMap::<ProcessId, Vec<CallId>>::new();
    for (id, call) in trace.calls.with_ids() {
        let op = ops[id].map(|op| &trace.ops[op]);
        if call.length() > LEAST_WAIT && keeps(trace, call, op, holds[id]) {
            lists.entry(trace.threads[call.thread].process).or_default().push(id);
        }
    }

    let mut keepers = BTreeMap::new();
    for (process, mut calls) in lists {
        calls.sort_by_key(|&call| trace.calls[call].end);
        let mut frees = calls.clone();
        frees.retain(|&call| holds[call].is_some_and(|hold| hold.cause == Cause::ImplicitSync));
        let kept = time_in(trace, &calls);
        let kept_by_frees = time_in(trace, &frees);
        keepers.insert(process, Keepers { calls, kept, frees, kept_by_frees });
    }
    keepers
}

fn time_in(trace: &Trace, calls: &[CallId]) -> Intervals {
    calls.iter().map(|&call| (trace.calls[call].start, trace.calls[call].end)).collect()
}

/// A copy that waits keeps the lock only in the legacy stream. A sync never does.
fn keeps_lock(trace: &Trace, call: &Call, op: Option<&Op>, hold: Option<Blame>) -> bool {
    if matches!(call.kind, CallKind::Copy | CallKind::BlockingCopy) {
        return hold.is_some() && op.is_none_or(|op| may_be_in_legacy_stream(trace, op));
    }
    matches!(call.kind, CallKind::Alloc | CallKind::Free | CallKind::Load)
}

/// In any stream, it keeps functions' attributes from being set.
fn is_pageable_copy(_: &Trace, _: &Call, op: Option<&Op>, _: Option<Blame>) -> bool {
    op.is_some_and(Op::is_pageable)
}

fn sets_function_attribute(trace: &Trace, call: &Call) -> bool {
    trace.name(call.name).contains("FuncSetAttribute")
}

fn may_be_in_legacy_stream(trace: &Trace, op: &Op) -> bool {
    matches!(trace.stream(op).kind, StreamKind::Legacy | StreamKind::Unknown)
}

/// A call that would have been held anyway keeps its own reason.
fn may_have_waited(trace: &Trace, call: &Call, op: Option<&Op>, hold: Option<Blame>) -> bool {
    if call.kind == CallKind::Copy {
        return !op.is_some_and(|op| op.is_pageable() && may_be_in_legacy_stream(trace, op));
    }
    if call.kind == CallKind::Free {
        return hold.is_none_or(|hold| hold.cause == Cause::Allocation);
    }
    call.kind.is_cuda() && !matches!(call.kind, CallKind::Sync | CallKind::BlockingCopy | CallKind::Load)
}

impl Keepers {
    /// For a call that spent most of its time beside frees that waited for the device: the first of those.
    fn free_that_held(&self, trace: &Trace, call: &Call) -> Option<CallId> {
        let is_mostly_beside = 2 * self.kept_by_frees.length_within((call.start, call.end)) > call.length();
        let returned_before = self.frees.partition_point(|&free| trace.calls[free].end <= call.start);
        self.frees.get(returned_before).copied().filter(|_| is_mostly_beside)
    }

    fn that_held(&self, trace: &Trace, call: &Call, op: Option<&Op>) -> Option<CallId> {
        // A pageable copy goes on long after it has had the lock, but its operation starts then.
        let started = op.map(|op| op.start).filter(|&start| start < call.end);
        self.that_released(trace, call, op, call.end)
            .or_else(|| self.that_released(trace, call, op, started?))
    }

    /// The call whose return let `call` get on at `time`.
    fn that_released(&self, trace: &Trace, call: &Call, op: Option<&Op>, time: Ns) -> Option<CallId> {
        let wait = time - call.start;
        if wait <= LEAST_WAIT {
            return None;
        }
        let slack = wait / SLACK_ONE_IN;
        let earliest = time - slack.min(LONGEST_WAKE);
        let latest = time + slack.min(LONGEST_OVERTAKE);
        // Several threads can have kept it in turn. A call that keeps it too would count itself.
        let was_kept_throughout = self.kept.length_within((call.start, time)) >= wait - slack
            && !manages_memory(call)
            && (call.kind != CallKind::Copy || op.is_some_and(|op| !op.is_pageable()));

        let returned = &self.calls[..self.calls.partition_point(|&id| trace.calls[id].end <= latest)];
        for &id in returned.iter().rev().take(CROWD) {
            let keeper = &trace.calls[id];
            if keeper.end < earliest {
                break;
            }
            if keeper.thread != call.thread && (keeper.start < call.start + slack || was_kept_throughout) {
                return Some(id);
            }
        }
        None
    }
}

fn manages_memory(call: &Call) -> bool {
    matches!(call.kind, CallKind::Alloc | CallKind::Free)
}

/// Allocations and frees that queue behind each other are one problem, and keep one name.
fn blame(trace: &Trace, call: &Call, keeper: CallId) -> Option<Blame> {
    let by = Culprit::Call(keeper);
    let keeper = &trace.calls[keeper];
    if manages_memory(call) && manages_memory(keeper) {
        return None;
    }
    let blame = Blame::inferred(Cause::DriverLock, by);
    Some(if manages_memory(keeper) {
        blame.given(Circumstance::MemoryCall)
    } else if keeper.kind == CallKind::Load {
        blame.given(Circumstance::Loading)
    } else {
        blame
    })
}
