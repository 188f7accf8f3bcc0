//! The fixes for copies: `pinned` and `copy_stream`.

use super::{changed::Changed, pinning, waits};
use crate::{
    backend::model::timings::Edge,
    base::ids::IdVec,
    graph::{replay::Replay, traced::Traced},
    plan::{Action, Task},
    trace::{CallId, CallKind, Cause, Direction, OpId, OpKind, Stream, StreamId, StreamKind},
};

pub fn pin(traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    let mut changed = waits::drop_holds(Cause::PageableCopy, traced, replay);
    for call in replay.plan.calls.ids() {
        let Some(op) = traced.op_of(call) else { continue };
        let OpKind::Copy { direction, pageable } = traced.trace.ops[op].kind else { continue };
        let was_held_by_it = traced.held_by(call) == Some(Cause::PageableCopy)
            && replay.timings.calls[call].waits_for.is_some();
        if direction == Direction::D2d || !(pageable || was_held_by_it) {
            continue;
        }
        pinning::run_at_pinned_rate(op, direction, traced, replay);
        replay.make_asynchronous(call, traced.usual.launch);
        if traced.origin(call).is_some_and(|origin| origin.kind == CallKind::BlockingCopy) {
            replay.timings.calls[call].waits_for = Some(op);
            replay.timings.calls[call].tail = traced.profile.host_ns.wake;
        }
        changed.push(Changed::op(traced.trace, op));
    }
    replay.is_pinned = true;
    changed
}

/// A stream that has both copies and other work, while its copies move out.
#[derive(Clone, Copy, Default)]
struct Split {
    has_other_work: bool,
    upload_stream: Option<StreamId>,
    download_stream: Option<StreamId>,
    last_kept: Option<OpId>,
    /// An upload that nothing has been made to follow yet.
    new_upload: Option<OpId>,
    /// Its last operation, if that has moved.
    just_moved: Option<OpId>,
    /// It has waited for an event since its last operation. A copy that moved would lose that order.
    has_waited: bool,
}

/// Kernels still wait for the uploads before them, and downloads for the kernels before them.
pub fn move_to_own_streams(traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    let mut splits: IdVec<StreamId, Split> = IdVec::filled(Split::default(), replay.plan.streams.len());
    for op in &replay.plan.ops {
        splits[op.stream].has_other_work |= bus_direction(op.task).is_none();
    }
    let mut changed = Vec::new();
    for call in replay.plan.calls.ids() {
        let action = replay.plan.calls[call].action;
        let Some(stream) = replay.plan.stream_of(action) else { continue };
        let split = &mut splits[stream];
        if let Action::Submit(op) = action {
            if split.submit(op, replay) {
                changed.push(Changed::op(traced.trace, op));
            }
        } else {
            split.order(call, replay);
        }
    }
    replay.timings.edges.sort_unstable();
    changed
}

fn bus_direction(task: Task) -> Option<Direction> {
    let Task::Copy { direction, .. } = task else { return None };
    (direction != Direction::D2d).then_some(direction)
}

impl Split {
    /// Gives whether the operation has moved.
    fn submit(&mut self, op: OpId, replay: &mut Replay) -> bool {
        let can_move = self.has_other_work && !self.has_waited && !replay.timings.ops[op].is_in_graph;
        let direction = bus_direction(replay.plan.ops[op].task).filter(|_| can_move);
        self.has_waited = false;
        self.just_moved = direction.map(|_| op);
        match direction {
            Some(Direction::H2d) => {
                move_op(op, &mut self.upload_stream, replay);
                self.new_upload = Some(op);
            }
            Some(_) => {
                move_op(op, &mut self.download_stream, replay);
                follow(op, self.last_kept, replay);
                follow(op, self.new_upload, replay);
            }
            None => {
                follow(op, self.new_upload.take(), replay);
                self.last_kept = Some(op);
            }
        }
        direction.is_some()
    }

    /// A record or a sync straight after a copy is for that copy, and goes with it.
    fn order(&mut self, call: CallId, replay: &mut Replay) {
        let moved_to = self.just_moved.map(|op| replay.plan.ops[op].stream);
        match &mut replay.plan.calls[call].action {
            Action::Record { stream, .. } | Action::SyncStream { stream } => {
                *stream = moved_to.unwrap_or(*stream)
            }
            Action::Wait { .. } => self.has_waited = true,
            _ => {}
        }
    }
}

fn move_op(op: OpId, side_stream: &mut Option<StreamId>, replay: &mut Replay) {
    let plan = &mut replay.plan;
    let own = plan.ops[op].stream;
    plan.ops[op].stream = *side_stream.get_or_insert_with(|| {
        let like_its_own = plan.streams[own].clone();
        plan.streams.push(Stream { kind: StreamKind::NonBlocking, ..like_its_own })
    });
}

fn follow(follower: OpId, before: Option<OpId>, replay: &mut Replay) {
    if let Some(before) = before {
        replay.timings.edges.push(Edge { follower, before });
    }
}
