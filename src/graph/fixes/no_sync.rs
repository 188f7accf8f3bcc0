//! `no_sync`: the host no longer waits for the GPU.
//!
//! A read is a plain `cudaMemcpy`, or a download with a sync straight after it, as in `.item()`. An asynchronous
//! copy that only its pageable memory makes wait is left to `pinned`.

use super::{Blocker, Changed, Obstacle, Rule, SMALL_COPY, blocker, bus_direction, kind_of, pinned};
use crate::{
    base::{ids::Id, units::Ns},
    graph::timings::{Awaits, Basis, Timings},
    trace::{
        CallKind, Cause, Direction,
        intervals::{hull, length},
    },
};

pub const RULE: Rule = Rule {
    problem: "The host stops to wait for the GPU, and issues nothing meanwhile.",
    change: "Stop waiting for the GPU here.",
    assumes: "the host does not need the results to issue what comes next",
    experiment: Some("launch_blocking"),
    edit,
};

const RARE_ONE_IN: usize = 20;
/// Reads are slow in themselves if pinning them would save one part in this many of the span.
const SLOW_READS_PART: Ns = 4;

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let next = timings.next_calls();
    let inner = timings.inner_calls();
    let keeps_device_syncs = are_device_syncs_rare(basis, timings);
    let mut changed = Vec::new();
    for index in inner.clone() {
        let call = &timings.calls[index];
        // A server cannot reply without its result.
        if next[index].is_some_and(|next| timings.calls[next].begins_request) {
            continue;
        }
        timings.calls[index].issuing = (call.issuing - call.read).max(0);
        let call = &timings.calls[index];
        let is_last = index + 1 == inner.end;
        let own = Changed::call(basis, call);
        match kind_of(basis, call) {
            Some(CallKind::Sync) if keeps_device_syncs && matches!(call.awaits, Awaits::Device(_)) => {}
            Some(CallKind::Sync) => {
                let download = call
                    .previous
                    .map(Id::index)
                    .filter(|&call| direction_of(basis, timings, call) == Some(Direction::D2h));
                timings.calls[index].drop();
                changed.extend(own);
                if let Some(download) = download {
                    // Into pageable memory it is the copy that waits, and the sync after it is short.
                    let call = &timings.calls[download];
                    if basis.graph.held_by(call.node) == Some(Cause::PageableCopy) {
                        changed.extend(Changed::call(basis, call));
                    }
                    stop_blocking(basis, timings, download);
                }
            }
            Some(CallKind::BlockingCopy) if !is_last && !is_staged(basis, timings, index) => {
                stop_blocking(basis, timings, index);
                changed.extend(own);
            }
            Some(CallKind::BlockingCopy | CallKind::Copy) => {}
            // A launch that waits, as under CUDA_LAUNCH_BLOCKING.
            _ if !is_last && basis.graph.held_by(call.node) == Some(Cause::HostSync) => {
                timings.calls[index].stop_waiting(basis.launch);
                changed.extend(own);
            }
            _ => {}
        }
    }
    changed
}

/// Only a read into pinned memory can stop waiting. Where pinning is much of the gain, that is the change to make.
pub fn blockers(basis: &Basis<'_>, timings: &Timings) -> Vec<Blocker> {
    let mut edited = timings.clone();
    edit(basis, &mut edited);
    let saved = timings
        .ops
        .iter()
        .zip(&edited.ops)
        .map(|(before, after)| (before.length - after.length, before.call));
    let span = length(hull(timings.ops.iter().map(|op| op.traced)));
    let are_slow = SLOW_READS_PART * saved.clone().map(|(time, _)| time).sum::<Ns>() > span;
    let slowest = saved.max().filter(|_| are_slow).and_then(|(_, call)| basis.call(&timings.calls[call]));
    let found = slowest.map(|call| (call.place, call.inside.or(Some(call.name)), Obstacle::PageableCopy));
    found.into_iter().map(|found| blocker(basis, found)).collect()
}

/// Beside syncs that come in every step, a device sync now and then ends a round that is timed, or an epoch.
fn are_device_syncs_rare(basis: &Basis<'_>, timings: &Timings) -> bool {
    let syncs = timings.calls.iter().filter(|call| kind_of(basis, call) == Some(CallKind::Sync));
    RARE_ONE_IN * syncs.clone().filter(|call| matches!(call.awaits, Awaits::Device(_))).count()
        < syncs.count()
}

fn direction_of(basis: &Basis<'_>, timings: &Timings, call: usize) -> Option<Direction> {
    bus_direction(basis, timings.ops[timings.calls[call].ops.clone()].first()?)
}

/// The host itself stages an upload from pageable memory, for as long as that is not pinned.
fn is_staged(basis: &Basis<'_>, timings: &Timings, call: usize) -> bool {
    let mut ops = timings.ops[timings.calls[call].ops.clone()].iter();
    direction_of(basis, timings, call) == Some(Direction::H2d)
        && ops.any(|op| op.is_pageable && basis.op(op).bytes > SMALL_COPY)
}

/// A download to pageable memory always holds the host, so one that no longer does is to pinned memory.
fn stop_blocking(basis: &Basis<'_>, timings: &mut Timings, copy: usize) {
    let call = &mut timings.calls[copy];
    call.stop_waiting(basis.launch);
    for op in &mut timings.ops[call.ops.clone()] {
        if op.is_pageable && bus_direction(basis, op) == Some(Direction::D2h) {
            pinned::run_at_pinned_rate(basis, op, Direction::D2h);
        }
    }
}
