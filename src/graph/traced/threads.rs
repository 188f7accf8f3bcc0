//! Which host thread makes each call in the replay.
//!
//! A trace does not show one thread waiting for another. Threads that hand one stream back and forth, as
//! PyTorch's main and autograd threads do, are replayed as one. Otherwise each one's wait for the other
//! would pass for work of its own, which no fix could shorten.

use std::collections::HashSet;

use crate::{
    base::ids::{Id, IdVec},
    trace::{Call, CallKind, StreamId, ThreadId, Trace},
};

/// Threads take turns if a turn has this many calls on average, and no more than this share of their calls
/// begin during one of the other's.
const LEAST_CALLS_PER_TURN: usize = 4;
const MOST_OVERLAPPING: f64 = 0.02;
/// Only so many of a process's busiest threads are examined.
const MOST_PARTNERS: usize = 8;

/// For each traced thread, the one that it is replayed as. `None` if it neither submits nor orders work.
pub fn replayed_as(trace: &Trace) -> IdVec<ThreadId, Option<ThreadId>> {
    let mut submits: IdVec<ThreadId, Vec<&Call>> = IdVec::filled(Vec::new(), trace.threads.len());
    let mut streams: IdVec<ThreadId, HashSet<StreamId>> = IdVec::filled(HashSet::new(), trace.threads.len());
    let mut replayed_as = IdVec::filled(None, trace.threads.len());
    for op in &trace.ops {
        let Some(call) = trace.call(op) else { continue };
        if submits[call.thread].last().is_none_or(|last| !std::ptr::eq(*last, call)) {
            submits[call.thread].push(call);
        }
        streams[call.thread].insert(op.stream);
        replayed_as[call.thread] = Some(call.thread);
    }
    let mut shows_barriers = false;
    for call in &trace.calls {
        shows_barriers |= call.kind == CallKind::Barrier;
        if matches!(call.kind, CallKind::Record | CallKind::TimingRecord | CallKind::Wait | CallKind::Barrier)
        {
            replayed_as[call.thread] = Some(call.thread);
        }
    }
    if shows_barriers {
        return replayed_as;
    }

    let mut busiest_first: Vec<ThreadId> = trace.threads.ids().collect();
    busiest_first.sort_by_key(|&id| (trace.threads[id].process, usize::MAX - submits[id].len(), id.index()));
    for process in busiest_first.chunk_by(|&a, &b| trace.threads[a].process == trace.threads[b].process) {
        let main = process[0];
        for &other in process[1..].iter().take(MOST_PARTNERS) {
            if !streams[main].is_disjoint(&streams[other]) && take_turns(&submits[main], &submits[other]) {
                replayed_as[other] = Some(main);
            }
        }
    }
    replayed_as
}

fn take_turns(one: &[&Call], other: &[&Call]) -> bool {
    let mut calls = [one, other].concat();
    calls.sort_by_key(|call| call.start);
    let mut turns = 1;
    let mut overlapping = 0;
    for pair in calls.windows(2).filter(|pair| pair[0].thread != pair[1].thread) {
        turns += 1;
        overlapping += usize::from(pair[1].start < pair[0].end);
    }
    calls.len() >= LEAST_CALLS_PER_TURN * turns && overlapping as f64 <= MOST_OVERLAPPING * calls.len() as f64
}
