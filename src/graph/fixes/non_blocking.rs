//! `non_blocking`: the legacy stream no longer fences the others.

use super::{Blocker, Changed, Obstacle, Rule, blocker, bus_direction};
use crate::{
    graph::timings::{Action, Awaits, Basis, OpTiming, Timings},
    import::meanings,
    trace::{Cause, Direction, Op, StreamKind},
};

pub const RULE: Rule = Rule {
    problem: "Work on the legacy default stream fences the other streams.",
    change: "Create the streams as non-blocking.",
    assumes: "nothing relies on the default stream's fence",
    experiment: Some("default_stream"),
    edit,
};

/// A library that was left on the legacy stream works on the other streams' data, and only the fence keeps
/// that in order. Taking the fence away would be a race, so there this fix does not apply.
fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let kind = |stream| timings.streams[stream].kind;
    // A per-thread default stream is fenced too, but nobody creates it, so it takes no flag.
    if !timings.ops.iter().any(|op| kind(op.stream) == StreamKind::Blocking) {
        return Vec::new();
    }
    let fencing = timings.ops.iter().filter(|op| kind(op.stream) == StreamKind::Legacy);
    if fencing.clone().any(|op| is_librarys_kernel(basis, basis.op(op))) {
        return Vec::new();
    }

    let mut changed: Vec<Changed> = fencing.map(|op| Changed::op(basis, op)).collect();
    for call in &mut timings.calls {
        if let Action::Record(stream) | Action::Wait(stream, _) = call.action
            && timings.streams[stream].kind == StreamKind::Legacy
        {
            changed.extend(Changed::call(basis, call));
        }
        if call.waits_first && basis.graph.held_by(call.node) == Some(Cause::LegacyStream) {
            call.awaits = Awaits::Nothing;
        }
    }
    for stream in timings.streams.iter_mut().filter(|stream| stream.kind == StreamKind::Blocking) {
        stream.kind = StreamKind::NonBlocking;
    }
    changed
}

/// A profiler knows only its name. The recorder also saw which library's function launched it.
fn is_librarys_kernel(basis: &Basis<'_>, op: &Op) -> bool {
    let trace = basis.trace();
    let function = trace.call(op).and_then(|call| call.inside).map(|inside| trace.name(inside));
    op.is_kernel()
        && (meanings::is_library_kernel(trace.name(op.name))
            || function.is_some_and(meanings::is_native_library))
}

/// An upload on the legacy stream is for the kernel that comes next, which would race with it.
pub fn blockers(basis: &Basis<'_>, timings: &Timings) -> Vec<Blocker> {
    let kind = |op: &OpTiming| timings.streams[op.stream].kind;
    let is_upload = |op| kind(op) == StreamKind::Legacy && bus_direction(basis, op) == Some(Direction::H2d);
    let racing =
        timings.ops.windows(2).find(|pair| is_upload(&pair[0]) && kind(&pair[1]) == StreamKind::Blocking);
    let call = racing.and_then(|pair| basis.call(&timings.calls[pair[0].call]));
    call.map(|call| blocker(basis, (call.place, call.inside.or(Some(call.name)), Obstacle::ReliesOnFence)))
        .into_iter()
        .collect()
}
