//! `own_stream`: work on the legacy stream moves to the stream that it belongs with. An upload goes ahead of what
//! its thread launches next, and all else behind what that launched last.

use super::{Changed, Rule, SMALL_COPY, bus_direction};
use crate::{
    base::ids::IdVec,
    graph::timings::{Action, Awaits, Basis, Timings},
    trace::{Direction, StreamId, StreamKind},
};

pub const RULE: Rule = Rule {
    problem: "Work on the legacy default stream fences the other streams.",
    change: "Put this work in the stream whose data it uses.",
    assumes: "that work depends only on the stream that it moves to",
    experiment: Some("library_stream"),
    edit,
};

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let Timings { calls, ops, streams, .. } = timings;
    let is_legacy = |stream: StreamId| streams[stream].kind == StreamKind::Legacy;
    // In PyTorch the legacy stream is the main one, beside non-blocking ones. Nothing strayed there.
    let has_fenced_work = ops.iter().any(|op| streams[op.stream].kind.is_fenced());
    if 2 * ops.iter().filter(|op| is_legacy(op.stream)).count() > ops.len() && !has_fenced_work {
        return Vec::new();
    }

    // Going backwards leaves each thread with the first stream that it will use.
    let mut current = IdVec::filled(None, basis.trace().threads.len());
    let mut next = vec![None; calls.len()];
    for (index, call) in calls.iter().enumerate().rev() {
        let Some(thread) = basis.call(call).map(|call| call.thread) else { continue };
        next[index] = current[thread];
        let own = ops[call.ops.clone()].first().map(|op| op.stream).filter(|&stream| !is_legacy(stream));
        current[thread] = own.or(current[thread]);
    }

    let mut changed = Vec::new();
    for (call, next) in calls.iter_mut().zip(next) {
        let Some(thread) = basis.call(call).map(|call| call.thread) else { continue };
        for op in &mut ops[call.ops.clone()] {
            let is_upload = bus_direction(basis, op) == Some(Direction::H2d);
            if !is_legacy(op.stream) {
                current[thread] = Some(op.stream);
            } else if let Some(target) = next.filter(|_| is_upload).or(current[thread]) {
                (op.stream, current[thread]) = (target, Some(target));
                changed.push(Changed::op(basis, op));
                // Only an asynchronous copy takes a stream.
                if is_upload && basis.op(op).bytes <= SMALL_COPY {
                    call.stop_waiting(basis.launch);
                }
            }
        }
        let Some(target) = current[thread] else { continue };
        if let Action::Record(stream) | Action::Wait(stream, _) | Action::Graph(stream) = &mut call.action
            && is_legacy(*stream)
        {
            *stream = target;
        }
        if matches!(call.awaits, Awaits::Stream(stream) if is_legacy(stream)) {
            call.awaits = Awaits::Stream(target);
        }
    }
    changed
}
