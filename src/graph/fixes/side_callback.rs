//! `side_callback`: a host function leaves the stream that it holds up. It still follows the work before it.

use super::{Changed, Rule, start_promptly};
use crate::{
    base::ids::IdVec,
    graph::timings::{Basis, Timings},
    import::meanings::{self, Awaited},
    trace::{Op, OpKind, StreamId},
};

pub const RULE: Rule = Rule {
    problem: "A host function holds up the work behind it in its stream.",
    change: "Run the host function in a stream of its own, behind an event.",
    assumes: "the work behind the host function does not need its results",
    experiment: Some("callback_in_stream"),
    edit,
};

#[derive(Clone, Copy, Default)]
struct Stream {
    side: Option<StreamId>,
    last_kept: Option<usize>,
    /// Its last operation has moved.
    has_moved: bool,
}

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let mut streams = IdVec::<StreamId, Stream>::filled(Stream::default(), timings.streams.len());
    let mut last_work = IdVec::<StreamId, usize>::filled(0, timings.streams.len());
    for (index, op) in timings.ops.iter().enumerate().filter(|(_, op)| basis.op(op).kind != OpKind::HostFunc)
    {
        last_work[op.stream] = index;
    }

    let mut changed = Vec::new();
    for index in 0..timings.ops.len() {
        let op = &mut timings.ops[index];
        let own = op.stream;
        let stream = &mut streams[own];
        if basis.op(op).kind != OpKind::HostFunc {
            // The time in which the GPU heard of the function's end goes too.
            if stream.has_moved {
                start_promptly(basis, op);
            }
            *stream = Stream { last_kept: Some(index), has_moved: false, ..*stream };
        } else if index < last_work[own] && !op.is_in_graph && !is_part_of_read(basis, basis.op(op)) {
            changed.push(Changed::op(basis, op));
            stream.has_moved = true;
            timings.ops[index].stream = *stream.side.get_or_insert_with(|| timings.add_stream(own));
            timings.edges.extend(stream.last_kept.map(|before| (before, index)));
        }
    }
    changed
}

/// JAX ends a read with a host function of its own, which the read needs and the user cannot move.
fn is_part_of_read(basis: &Basis<'_>, op: &Op) -> bool {
    let inside = basis.trace().call(op).and_then(|call| call.inside);
    inside.is_some_and(|inside| meanings::awaited_in(basis.trace().name(inside)) == Some(Awaited::Gpu))
}
