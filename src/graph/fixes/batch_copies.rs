//! `batch_copies`: a run of small copies becomes one.

use std::mem;

use super::{Changed, Rule, kind_of, pinned};
use crate::{
    base::{
        ids::{Id, IdVec},
        units::{KIB, Ns},
    },
    graph::timings::{Basis, Timings},
    trace::{CallKind, Direction, Op, OpKind, ThreadId},
};

pub const RULE: Rule = Rule {
    problem: "Many small copies each pay a copy's latency.",
    change: "Pack these copies into one.",
    assumes: "the data of those copies is ready together, and can lie side by side",
    experiment: Some("small_copies"),
    edit,
};

/// From this size on, the bus takes longer than a copy's latency.
const LARGEST_COPY: u64 = 256 * KIB;
const FEWEST_COPIES: usize = 4;
/// A copy within the GPU is at least this fast, even if it gathers.
const SLOW_MEMORY_GB_PER_S: f64 = 300.0;

/// A run is of one thread, stream and direction, with nothing between its copies but syncs.
fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let mut changed = Vec::new();
    let mut runs = IdVec::<ThreadId, Vec<usize>>::filled(Vec::new(), basis.trace().threads.len());
    for index in 0..timings.calls.len() {
        let timing = &timings.calls[index];
        let Some(call) = basis.call(timing).filter(|call| call.kind != CallKind::Sync && !timing.is_dropped)
        else {
            continue;
        };
        let way = |at: usize| {
            let op = &timings.ops[at];
            direction_of(basis.op(op))
                .filter(|_| basis.op(op).bytes <= LARGEST_COPY && !op.is_in_graph)
                .zip(Some(op.stream))
        };
        let copy = Some(timing.ops.start).filter(|&at| timing.ops.len() == 1 && way(at).is_some());
        let run = &mut runs[call.thread];
        if timing.work > 0 || copy.is_none_or(|copy| run.last().is_some_and(|&last| way(last) != way(copy))) {
            pack(basis, timings, &mem::take(run), &mut changed);
        }
        run.extend(copy);
    }
    for run in runs {
        pack(basis, timings, &run, &mut changed);
    }
    changed
}

fn direction_of(op: &Op) -> Option<Direction> {
    let OpKind::Copy { direction, .. } = op.kind else { return None };
    Some(direction)
}

/// The last copy of the run takes the bytes of all. The host still stages those of pageable memory.
fn pack(basis: &Basis<'_>, timings: &mut Timings, run: &[usize], changed: &mut Vec<Changed>) {
    let Some((&last, others)) = run.split_last().filter(|_| run.len() >= FEWEST_COPIES) else { return };
    let Some(direction) = direction_of(basis.op(&timings.ops[last])) else { return };
    changed.extend(run.iter().map(|&at| Changed::op(basis, &timings.ops[at])));
    let bytes = run.iter().map(|&at| basis.op(&timings.ops[at]).bytes).sum();
    let first_call = timings.ops[run[0]].call;

    let mut earlier = timings.calls[timings.ops[last].call].previous.map(Id::index);
    while let Some(index) = earlier.filter(|&index| index >= first_call) {
        let call = &mut timings.calls[index];
        if kind_of(basis, call) == Some(CallKind::Sync) || !call.ops.is_empty() {
            call.drop();
        }
        if index > first_call {
            call.issuing = 0;
        }
        earlier = call.previous.map(Id::index);
    }
    for &at in others {
        let op = &mut timings.ops[at];
        (op.length, op.gap, op.latency, op.uses, op.is_pageable, op.is_in_graph) =
            (0, 0, 0, None, false, true);
    }
    let op = &mut timings.ops[last];
    op.length = match direction {
        Direction::D2d => op.length + (bytes as f64 / SLOW_MEMORY_GB_PER_S) as Ns,
        _ => pinned::time_to_copy(basis, bytes, direction),
    };
    if op.is_pageable {
        timings.calls[op.call].cost += (bytes as f64 / basis.hardware.staging_gb_per_s) as Ns;
    }
}
