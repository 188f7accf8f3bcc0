//! `pinned`: pageable copies use pinned memory.

use super::{
    Changed, Rule, bus_direction, is_small_and_awaited, kind_of, release_calls_held_by, start_promptly,
    warm_caches,
};
use crate::{
    base::{
        ids::Id,
        units::{Ns, US},
    },
    graph::timings::{At, Awaits, Basis, OpTiming, Timings},
    trace::{CallKind, Cause, Direction},
};

pub const RULE: Rule = Rule {
    problem: "Copies of pageable memory are slow, and hold the host.",
    change: "Copy from and to pinned memory.",
    assumes: "the data is made in pinned memory, and left alone until its copy has ended",
    experiment: Some("pageable_memcpy"),
    edit,
};

/// What a pinned copy of almost nothing takes.
const COPY_LATENCY: Ns = 2 * US;

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let next = timings.next_calls();
    let mut changed = Vec::new();
    let mut staged = Vec::new();
    for index in 0..timings.ops.len() {
        let op = &timings.ops[index];
        let Some(direction) = bus_direction(basis, op) else { continue };
        let call = &timings.calls[op.call];
        let was_staged = basis.graph.held_by(call.node) == Some(Cause::PageableCopy)
            && call.awaits == Awaits::Op(At::new(index));
        if !(op.is_pageable || was_staged) || is_small_and_awaited(basis, timings, &next, op) {
            continue;
        }

        let op = &mut timings.ops[index];
        staged.push((op.call, op.length));
        run_at_pinned_rate(basis, op, direction);
        let call = &mut timings.calls[op.call];
        call.stop_waiting(basis.launch);
        if kind_of(basis, call) == Some(CallKind::BlockingCopy) {
            (call.awaits, call.rest) = (Awaits::Op(At::new(index)), basis.hardware.wake);
        }
        changed.push(Changed::op(basis, op));
    }
    staged.dedup_by_key(|&mut (call, _)| call);
    warm_caches::warm_up_after(&staged, basis, timings);
    changed.extend(release_calls_held_by(Cause::PageableCopy, basis, timings));
    changed
}

pub fn run_at_pinned_rate(basis: &Basis<'_>, op: &mut OpTiming, direction: Direction) {
    op.length = op.length.min(time_to_copy(basis, basis.op(op).bytes, direction));
    op.is_pageable = false;
    start_promptly(basis, op);
    if let Some(uses) = &mut op.uses {
        uses.waits_for_room = true;
    }
}

pub fn time_to_copy(basis: &Basis<'_>, bytes: u64, direction: Direction) -> Ns {
    (bytes as f64 / basis.hardware.pinned_rate(direction).gb_per_s) as Ns + COPY_LATENCY
}
