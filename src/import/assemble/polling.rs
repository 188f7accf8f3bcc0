//! Asking again and again until some work has ended is a sync.

use std::mem;

use rustc_hash::FxHashMap;

use super::calls::{HostCallId, HostCalls};
use crate::{
    base::{
        ids::IdVec,
        units::{Ns, US},
    },
    import::{
        names,
        recording::{CLOCK_SKEW, LocalId, RawNameId, RawNames, RawOp},
    },
    trace::CallKind,
};

/// Queries are one wait if there are this many, with no other call and no longer pause between them.
const FEWEST_POLLS: usize = 8;
const LONGEST_PAUSE: Ns = 200 * US;

/// Turns the first query of each polling loop into a sync that lasts for the whole loop.
pub fn mark_as_syncs(calls: &mut HostCalls, ops: &[RawOp], raw_names: &RawNames) {
    let runs = runs_of_queries(calls, raw_names);
    if runs.is_empty() {
        return;
    }
    let mut op_ends: Vec<(i64, Ns)> = ops.iter().map(|op| (op.process(), op.time.1)).collect();
    op_ends.sort_unstable();

    for run in runs {
        let [first, .., last_refused, last] = run[..] else { continue };
        let process = calls.list[first].raw.process();
        let start = calls.list[first].raw.time.0;
        let end = calls.list[last].raw.time.1;

        // A loop that waited for work stops with the first query after that work's end.
        let earliest = (process, calls.list[last_refused].raw.time.0 - CLOCK_SKEW);
        let next_end = op_ends.get(op_ends.partition_point(|&op_end| op_end < earliest));
        let stopped_with_work = next_end.is_some_and(|&op_end| op_end <= (process, end + CLOCK_SKEW));

        if stopped_with_work && end - start > LONGEST_PAUSE {
            calls.list[first].kind = CallKind::Sync;
            calls.list[first].raw.time.1 = end;
        }
    }
}

fn runs_of_queries(calls: &HostCalls, raw_names: &RawNames) -> Vec<Vec<HostCallId>> {
    let is_query: IdVec<RawNameId, bool> = raw_names.iter().map(|name| names::is_query(name)).collect();
    let mut open_runs = FxHashMap::<LocalId, Vec<HostCallId>>::default();
    let mut runs = Vec::new();

    for (id, call) in calls.list.with_ids() {
        let run = open_runs.entry(call.raw.thread).or_default();
        if let Some(&previous) = run.last() {
            let pause = call.raw.time.0 - calls.list[previous].raw.time.1;
            if !is_query[call.raw.name] || pause >= LONGEST_PAUSE {
                runs.push(mem::take(run));
            }
        }
        if is_query[call.raw.name] {
            run.push(id);
        }
    }

    runs.extend(open_runs.into_values());
    runs.retain(|run| run.len() >= FEWEST_POLLS);
    runs
}
