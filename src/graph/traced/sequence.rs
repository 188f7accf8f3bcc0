//! A trace's calls in the order in which they took effect, each with its operations.

use std::ops::Range;

use super::threads;
use crate::{
    base::{ids::IdVec, units::Ns},
    trace::{Activity, CallId, OpId, ThreadId},
};

pub struct Sequence {
    pub entries: Vec<Entry>,
    /// The entries' operations.
    pub ops: Vec<OpId>,
    /// The operations that are ahead of all in their stream whose calls the trace has.
    pub submitted_earlier: Vec<OpId>,
}

pub struct Entry {
    pub call: CallId,
    /// The one that makes it in the replay.
    pub thread: ThreadId,
    pub ops: Range<usize>,
    time: Ns,
}

pub fn in_order(activity: &Activity<'_>) -> Sequence {
    let trace = activity.trace;
    let mut by_call = Vec::new();
    let mut submitted_earlier = Vec::new();
    for stream in &activity.order {
        // An operation whose call is missing goes with the one before it.
        let mut call = None;
        for &op in stream {
            call = trace.ops[op].call.or(call);
            match call {
                Some(call) => by_call.push((call, trace.ops[op].start, op)),
                None => submitted_earlier.push(op),
            }
        }
    }
    by_call.sort_unstable();

    let replayed_as = threads::replayed_as(trace);
    let mut entries = Vec::new();
    let mut next_op = 0;
    for (id, call) in trace.calls.with_ids() {
        let first_op = next_op;
        while by_call.get(next_op).is_some_and(|&(owner, ..)| owner == id) {
            next_op += 1;
        }
        // Work is in its stream when its call returns, or sooner if it has started by then.
        let time = match by_call[first_op..next_op].first() {
            Some(&(_, start, _)) => call.end.min(start).max(call.start),
            None => call.start,
        };
        if let Some(thread) = replayed_as[call.thread] {
            entries.push(Entry { call: id, thread, ops: first_op..next_op, time });
        }
    }
    keep_each_threads_order(&mut entries, activity);
    entries.sort_by_key(|entry| entry.time);
    Sequence { entries, ops: by_call.into_iter().map(|(.., op)| op).collect(), submitted_earlier }
}

/// A call that lies within another of its thread still takes effect after it.
fn keep_each_threads_order(entries: &mut [Entry], activity: &Activity<'_>) {
    let trace = activity.trace;
    entries.sort_by_key(|entry| trace.calls[entry.call].start);
    let mut latest: IdVec<ThreadId, Ns> = IdVec::filled(Ns::MIN, trace.threads.len());
    for entry in entries {
        entry.time = entry.time.max(latest[entry.thread]);
        latest[entry.thread] = entry.time;
    }
}
