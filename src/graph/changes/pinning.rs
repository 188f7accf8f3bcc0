//! What pinned memory does to a copy's own time.

use crate::{
    backend::model::timings::RunsOn,
    base::units::{Ns, US},
    graph::{replay::Replay, traced::Traced},
    trace::{Direction, OpId},
};

/// What a pinned copy of almost nothing takes.
const COPY_LATENCY: Ns = 2 * US;

pub fn run_at_pinned_rate(op: OpId, direction: Direction, traced: &Traced<'_>, replay: &mut Replay) {
    let at_pinned_rate = traced.trace.ops[op].bytes as f64 / traced.hardware.pinned_rate(direction).gb_per_s;
    let timing = &mut replay.timings.ops[op];
    timing.length = timing.length.min(at_pinned_rate as Ns + COPY_LATENCY);
    timing.latency = timing.latency.min(traced.usual.latency);
    timing.gap = timing.gap.min(traced.usual.gap);
    timing.runs_on = RunsOn::CopyEngine;
}
