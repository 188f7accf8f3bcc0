//! `copy_stream`: copies move to streams of their own. Kernels still wait for the uploads before them, and
//! downloads for the kernels before them.

use super::{Changed, Rule, bus_direction, is_small_and_awaited};
use crate::{
    base::ids::IdVec,
    graph::timings::{Action, Awaits, Basis, Timings},
    trace::{Direction, StreamId},
};

pub const RULE: Rule = Rule {
    problem: "Copies and kernels take turns in one stream.",
    change: "Copy in a stream of its own, into a second buffer.",
    assumes: "each copy has a buffer of its own, so it need not wait for earlier kernels",
    experiment: Some("copy_compute_pipeline"),
    edit,
};

/// A stream, while its copies move out.
#[derive(Clone, Copy, Default)]
struct Split {
    has_other_work: bool,
    uploads: Option<StreamId>,
    downloads: Option<StreamId>,
    last_kept: Option<usize>,
    /// An upload that nothing has been made to follow yet.
    new_upload: Option<usize>,
    /// Where its last operation went, if that has moved. A record or a sync straight after it goes with it.
    just_moved: Option<StreamId>,
    /// It has waited for an event since its last operation. A copy that moved would lose that order.
    has_waited: bool,
}

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let next = timings.next_calls();
    let mut splits: IdVec<StreamId, Split> = IdVec::filled(Split::default(), timings.streams.len());
    for op in &timings.ops {
        splits[op.stream].has_other_work |= bus_direction(basis, op).is_none();
    }

    let mut changed = Vec::new();
    for index in 0..timings.calls.len() {
        for at in timings.calls[index].ops.clone() {
            let op = &timings.ops[at];
            let split = &mut splits[op.stream];
            let can_move = split.has_other_work && !split.has_waited && !op.is_in_graph;
            let direction = bus_direction(basis, op)
                .filter(|_| can_move && !is_small_and_awaited(basis, timings, &next, op));
            changed.extend(direction.map(|_| Changed::op(basis, op)));
            split.submit(at, direction, timings);
        }
        let call = &mut timings.calls[index];
        match (&mut call.action, &mut call.awaits) {
            (Action::Record(stream), _) | (_, Awaits::Stream(stream)) => {
                *stream = splits[*stream].just_moved.unwrap_or(*stream)
            }
            (Action::Wait(stream, _), _) => splits[*stream].has_waited = true,
            _ => {}
        }
    }
    changed
}

impl Split {
    /// `direction` is that of a copy which moves.
    fn submit(&mut self, op: usize, direction: Option<Direction>, timings: &mut Timings) {
        let own = timings.ops[op].stream;
        let followed = match direction {
            Some(Direction::H2d) => {
                self.just_moved = Some(*self.uploads.get_or_insert_with(|| timings.add_stream(own)));
                self.new_upload = Some(op);
                [None, None]
            }
            Some(_) => {
                self.just_moved = Some(*self.downloads.get_or_insert_with(|| timings.add_stream(own)));
                [self.last_kept, self.new_upload]
            }
            None => {
                self.just_moved = None;
                self.last_kept = Some(op);
                [self.new_upload.take(), None]
            }
        };
        self.has_waited = false;
        timings.ops[op].stream = self.just_moved.unwrap_or(own);
        timings.edges.extend(followed.into_iter().flatten().map(|before| (before, op)));
    }
}
