//! What an operation lacked when it was ready, and why one ran slower than it does alone.

use std::collections::{BTreeSet, HashMap};

use super::{Blame, Culprit, Loss, Stage, host::Host, ordering::Constraint};
use crate::{
    analysis::Activity,
    device::{Limits, RESIDENT_GRIDS, Resource, Room, Shape, fits},
    trace::{CallKind, Cause, Direction, Op, OpKind, Trace},
    units::{Ns, US},
};

/// A ready operation takes about this long to start.
const LATENCY: Ns = 4 * US;
/// A wait with no visible reason is ordinary jitter up to this length. An operation that starts
/// within this time of another's start or end may have been released by it.
const JITTER: Ns = 25 * US;
/// No more of the operations that ran, or waited, at one moment are examined.
const CROWD: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Question {
    WhyWaiting,
    WhySlower,
}

/// The device at one moment, which moves forwards through the questions.
struct Moment<'a> {
    trace: &'a Trace,
    host: &'a Host<'a>,
    ready: &'a [Ns],
    by_start: Vec<u32>,
    by_end: Vec<u32>,
    by_submit: Vec<u32>,
    /// How far the sweep has come in `by_start` and in `by_submit`.
    started: usize,
    submitted: usize,
    /// By end, and by submission.
    running: BTreeSet<(Ns, u32)>,
    queued: BTreeSet<(Ns, u32)>,
    /// For each process and stream, the times at which it recorded a timing event.
    timing_events: Vec<(Ns, u32)>,
}

pub fn explain(
    activity: &Activity<'_>,
    host: &Host<'_>,
    constraints: &[Constraint],
    ready: &[Ns],
    losses: &mut Vec<Loss>,
) {
    let trace = activity.trace;
    let usual = usual_times(trace);
    let alone = |op: &Op| op.alone.or_else(|| usual.get(&(op.name, op.shape)).copied());
    let mut questions = Vec::new();
    for ((op, &ready), index) in trace.ops.iter().zip(ready).zip(0u32..) {
        let blame = Blame::observed(Cause::TimeSlicing, Culprit::Nothing);
        let absences = activity.absent(op).within((op.start, op.end));
        losses.extend(absences.map(|time| Loss { op: index, time, stage: Stage::Resource, blame }));
        if op.start - ready > LATENCY {
            questions.push((ready.midpoint(op.start), index, Question::WhyWaiting, (ready, op.start)));
        }
        // A launch that shares a work queue does a different amount each time.
        let Some(alone) = alone(op).filter(|_| op.items.is_none()) else { continue };
        let excess = activity.run_time(op) - alone;
        if excess > (alone / 10).max(if op.is_kernel() { LATENCY } else { JITTER }) {
            questions.push((op.start + alone / 4, index, Question::WhySlower, (op.end - excess, op.end)));
        }
    }
    if questions.is_empty() {
        return;
    }
    questions.sort();
    let mut moment = Moment::new(trace, host, ready);
    for (at, op, question, time) in questions {
        moment.advance(at);
        let (stage, blame) = match question {
            Question::WhySlower => (Stage::Slower, moment.why_slower(op)),
            Question::WhyWaiting => {
                match moment.event_it_followed(op).filter(|_| constraints[op as usize].blind_wait) {
                    Some(blame) => (Stage::Ordered, Some(blame)),
                    None => (Stage::Resource, moment.why_waiting(op)),
                }
            }
        };
        let unknown = (time.1 - time.0 > JITTER).then_some(Blame::inferred(Cause::Unknown, Culprit::Nothing));
        losses.extend(blame.or(unknown).map(|blame| Loss { op, time, stage, blame }));
    }
}

/// With no serial control: the time of each kernel that ran alone at least three times, always about as long.
fn usual_times(trace: &Trace) -> HashMap<(u32, Option<u32>), Ns> {
    let mut ops: Vec<&Op> = trace.ops.iter().filter(|op| op.is_kernel() && op.alone.is_none()).collect();
    ops.sort_by_key(|op| op.start);
    let (mut times, mut latest) = (HashMap::<_, Vec<Ns>>::new(), Ns::MIN);
    for (i, op) in ops.iter().enumerate() {
        if latest <= op.start && ops.get(i + 1).is_none_or(|next| next.start >= op.end) {
            times.entry((op.name, op.shape)).or_default().push(op.end - op.start);
        }
        latest = latest.max(op.end);
    }
    let steady = |times: Vec<Ns>| {
        let (least, most) = (*times.iter().min()?, *times.iter().max()?);
        (times.len() >= 3 && most <= least + least / 5).then_some(most)
    };
    times.into_iter().filter_map(|(key, times)| Some((key, steady(times)?))).collect()
}

impl<'a> Moment<'a> {
    fn new(trace: &'a Trace, host: &'a Host<'a>, ready: &'a [Ns]) -> Self {
        let sorted = |key: &dyn Fn(u32) -> Ns| {
            let mut ops: Vec<u32> = (0..trace.ops.len() as u32).collect();
            ops.sort_by_cached_key(|&op| key(op));
            ops
        };
        let timing = trace.calls.iter().filter(|call| call.kind == CallKind::TimingRecord);
        let mut timing_events: Vec<_> = timing.filter_map(|call| Some((call.start, call.stream?))).collect();
        timing_events.sort();
        Self {
            by_start: sorted(&|op| trace.ops[op as usize].start),
            by_end: sorted(&|op| trace.ops[op as usize].end),
            by_submit: sorted(&|op| host.submitted(op)),
            started: 0,
            submitted: 0,
            running: BTreeSet::new(),
            queued: BTreeSet::new(),
            trace,
            host,
            ready,
            timing_events,
        }
    }

    fn op(&self, op: u32) -> &'a Op {
        &self.trace.ops[op as usize]
    }

    fn process(&self, op: u32) -> u32 {
        self.trace.stream(self.op(op)).process
    }

    fn advance(&mut self, time: Ns) {
        while let Some(&op) =
            self.by_submit.get(self.submitted).filter(|&&op| self.host.submitted(op) <= time)
        {
            self.queued.extend((self.op(op).start > time).then_some((self.host.submitted(op), op)));
            self.submitted += 1;
        }
        while let Some(&op) = self.by_start.get(self.started).filter(|&&op| self.op(op).start <= time) {
            self.queued.remove(&(self.host.submitted(op), op));
            self.running.extend((self.op(op).end > time).then_some((self.op(op).end, op)));
            self.started += 1;
        }
        while self.running.first().is_some_and(|&(end, _)| end <= time) {
            self.running.pop_first();
        }
    }

    /// What runs now in streams other than `op`'s.
    fn others(&self, op: u32) -> impl Iterator<Item = u32> + '_ {
        let stream = self.op(op).stream;
        self.running
            .iter()
            .take(CROWD)
            .map(|&(_, other)| other)
            .filter(move |&other| self.op(other).stream != stream)
    }

    /// The operations of other streams, submitted before `op`, for which `time` is just before its start.
    fn just_before<'b>(
        &'b self,
        op: u32,
        sorted: &'b [u32],
        time: fn(&Op) -> Ns,
    ) -> impl Iterator<Item = u32> + 'b {
        let start = self.op(op).start;
        let before = &sorted[..sorted.partition_point(|&other| time(self.op(other)) <= start + US)];
        let near = before
            .iter()
            .rev()
            .take(CROWD)
            .copied()
            .take_while(move |&other| time(self.op(other)) >= start - JITTER);
        near.filter(move |&other| {
            self.op(other).stream != self.op(op).stream
                && self.host.submitted(other) <= self.host.submitted(op)
        })
    }

    fn event_it_followed(&self, op: u32) -> Option<Blame> {
        let released = self
            .just_before(op, &self.by_end, |op| op.end)
            .find(|&other| self.op(other).end > self.ready[op as usize]);
        released.map(|other| Blame::inferred(Cause::EventWait, Culprit::Op(other)))
    }

    fn why_waiting(&self, op: u32) -> Option<Blame> {
        let blame = |cause, other: Option<u32>| other.map(|other| Blame::inferred(cause, Culprit::Op(other)));
        let specific = match self.op(op).kind {
            OpKind::Copy { .. } => {
                blame(Cause::CopyEngine, self.others(op).find(|&other| self.share_engine(op, other)))
            }
            OpKind::HostFunc => blame(
                Cause::HostFunction,
                self.others(op).find(|&other| self.op(other).kind == OpKind::HostFunc),
            ),
            OpKind::Memset => self.no_room_for_any(op),
            OpKind::Kernel => {
                let rival = self
                    .others(op)
                    .find(|&other| self.op(other).is_kernel() && self.process(other) != self.process(op));
                blame(Cause::TimeSlicing, rival.filter(|_| self.trace.mps != Some(true)))
                    .or_else(|| self.first_launch(op))
                    .or_else(|| self.no_room(op))
            }
        };
        specific.or_else(|| self.work_queue(op))
    }

    fn share_engine(&self, a: u32, b: u32) -> bool {
        matches!((self.op(a).kind, self.op(b).kind), (OpKind::Copy { direction: x, .. }, OpKind::Copy { direction: y, .. }) if x == y && x != Direction::D2d)
    }

    /// A kernel that was loaded just before its launch, and started when all else had ended.
    fn first_launch(&self, op: u32) -> Option<Blame> {
        let launch = self.op(op).call? as usize;
        let thread = self.trace.calls[launch].thread;
        let mut earlier = self.trace.calls[..launch].iter().enumerate().rev().take(8);
        let (index, load) =
            earlier.find(|(_, call)| call.thread == thread && call.kind != CallKind::Other)?;
        let drained = self.others(op).next().is_some()
            && self.others(op).all(|other| self.op(other).end <= self.op(op).start);
        (load.kind == CallKind::Load && drained)
            .then_some(Blame::inferred(Cause::LazyLoading, Culprit::Call(index as u32)))
    }

    /// The running kernels that share SMs with `op`.
    fn neighbours(&self, op: u32) -> Vec<(u32, &'a Shape)> {
        let green = |op| self.trace.stream(self.op(op)).sms.is_some();
        let sharing = self.others(op).filter(|&other| !(green(op) && green(other)));
        sharing.filter_map(|other| Some((other, self.trace.shape(self.op(other))?))).collect()
    }

    /// A running kernel that still has blocks to place holds back all that come after it.
    fn no_room_for_any(&self, op: u32) -> Option<Blame> {
        let limits = self.trace.limits.as_ref()?;
        let (by, shape) =
            self.neighbours(op).into_iter().find(|(_, shape)| shape.blocks > limits.wave(shape))?;
        Some(sm_full(by, limits.occupancy(shape).1))
    }

    fn no_room(&self, op: u32) -> Option<Blame> {
        let (limits, own) = (self.trace.limits.as_ref()?, self.trace.shape(self.op(op))?);
        let neighbours = self.neighbours(op);
        let &(largest, _) = neighbours.iter().max_by_key(|(_, shape)| shape.blocks)?;
        // Just after kernels end, a few of the waiting ones have yet to take their places.
        if neighbours.len() >= RESIDENT_GRIDS - 8 {
            return Some(Blame::inferred(Cause::GridLimit, Culprit::Nothing));
        }
        let shapes = || neighbours.iter().map(|(_, shape)| *shape);
        let (fit, resource) = fits(emptiest_sm(limits, shapes()), limits.need(own));
        if fit == 0 {
            return Some(sm_full(largest, resource));
        }
        if let Some(blame) =
            self.no_room_for_any(op).or_else(|| Some(sm_full(largest, overflow(limits, shapes())?)))
        {
            return Some(blame);
        }
        let too_small = shapes().filter(|shape| limits.carveout_set(shape) < limits.carveout_needed(own));
        if too_small.map(|shape| shape.blocks).fold(0, u64::saturating_add) >= u64::from(limits.sms) {
            return Some(Blame::inferred(Cause::Carveout, Culprit::Op(largest)));
        }
        // It would fit, but blocks are placed in order, and a kernel ahead of it does not.
        let ahead = self.ahead(op).filter(|&other| self.ready[other as usize] < self.op(op).start - JITTER);
        ahead.filter(|&other| self.op(other).start <= self.op(op).start + US).take(8).find_map(|other| {
            let (fit, resource) =
                fits(emptiest_sm(limits, shapes()), limits.need(self.trace.shape(self.op(other))?));
            (fit == 0).then(|| sm_full(other, resource))
        })
    }

    /// What was submitted before `op` to other streams of its process, and has not started.
    fn ahead(&self, op: u32) -> impl Iterator<Item = u32> + '_ {
        let earlier =
            self.queued.range(..(self.host.submitted(op), op)).rev().take(CROWD).map(|&(_, other)| other);
        earlier.filter(move |&other| {
            self.op(other).stream != self.op(op).stream && self.process(other) == self.process(op)
        })
    }

    /// Streams share a few work queues, and a queue stops at anything that must wait for earlier
    /// work. The sign is a start just after another stream moved on, with more streams in use than queues.
    fn work_queue(&self, op: u32) -> Option<Blame> {
        let own = |other: &u32| self.process(*other) == self.process(op);
        let mut streams: Vec<u32> =
            self.others(op).filter(own).chain(self.ahead(op)).map(|other| self.op(other).stream).collect();
        streams.sort_unstable();
        streams.dedup();
        if streams.len() < self.trace.connections.unwrap_or(1) as usize {
            return None;
        }
        let submitted = self.host.submitted(op);
        let was_stalled = |other: &u32| self.op(*other).start - self.host.submitted(*other) > JITTER;
        let stalled = self.just_before(op, &self.by_start, |op| op.start).filter(own).find(was_stalled);
        let is_timed = |other: &u32| {
            let from = self.timing_events.partition_point(|&(time, _)| time < self.host.submitted(*other));
            let mut events =
                self.timing_events[from..].iter().take_while(|&&(time, _)| time < submitted).take(CROWD);
            self.trace.connections.is_some() || events.any(|&(_, stream)| stream == self.op(*other).stream)
        };
        let by =
            stalled.or_else(|| self.just_before(op, &self.by_end, |op| op.end).filter(own).find(is_timed))?;
        Some(Blame::inferred(Cause::WorkQueue, Culprit::Op(by)))
    }

    fn why_slower(&self, op: u32) -> Option<Blame> {
        let this = self.op(op);
        if let Some((limits, own)) = self.trace.limits.as_ref().zip(self.trace.shape(this)) {
            let neighbours = self.neighbours(op);
            let all = neighbours.iter().map(|(_, shape)| *shape).chain([own]);
            let largest = neighbours.iter().max_by_key(|(_, shape)| shape.blocks);
            if let Some((&(by, _), resource)) = largest.zip(overflow(limits, all)) {
                return Some(sm_full(by, resource));
            }
            let (fit, resource) = limits.occupancy(own);
            if this.sms.is_some_and(|sms| sms < limits.sms && own.blocks > fit * u64::from(sms)) {
                return Some(Blame { by: Culprit::Nothing, ..sm_full(op, resource) });
            }
        }
        if matches!(this.kind, OpKind::Memset | OpKind::Copy { direction: Direction::D2d, .. }) {
            // These run as kernels of the driver's own, and need room like any other.
            let limits = self.trace.limits.as_ref()?;
            let full = self.neighbours(op).into_iter().find(|(_, shape)| shape.blocks >= limits.wave(shape));
            if let Some((by, shape)) = full {
                return Some(sm_full(by, limits.occupancy(shape).1));
            }
        }
        let engine =
            self.others(op).find(|&other| self.share_engine(op, other)).map(|by| (Cause::CopyEngine, by));
        let (cause, by) = engine.or_else(|| {
            let rival = self
                .others(op)
                .filter(|&other| self.op(other).kind != OpKind::HostFunc)
                .max_by_key(|&other| self.op(other).bytes)?;
            // Kernels too short to notice a switch only seem to run beside another process's.
            let sliced =
                self.trace.mps != Some(true) && this.is_kernel() && self.process(rival) != self.process(op);
            Some((if sliced { Cause::TimeSlicing } else { Cause::Contention }, rival))
        })?;
        Some(Blame::inferred(cause, Culprit::Op(by)))
    }
}

fn sm_full(by: u32, resource: Resource) -> Blame {
    Blame { resource: Some(resource), ..Blame::inferred(Cause::SmFull, Culprit::Op(by)) }
}

/// The resident blocks of `shapes`, and what they take together.
fn demand<'a>(limits: &Limits, shapes: impl Iterator<Item = &'a Shape>) -> (u64, Room) {
    shapes.fold((0, [0; 4]), |(count, total), shape| {
        let (blocks, need) = (shape.blocks.min(limits.wave(shape)), limits.need(shape));
        (count + blocks, std::array::from_fn(|r| total[r] + blocks * need[r]))
    })
}

/// The room on the SM that has the fewest blocks, when blocks are spread evenly.
fn emptiest_sm<'a>(limits: &Limits, shapes: impl Iterator<Item = &'a Shape>) -> Room {
    let ((count, total), room) = (demand(limits, shapes), limits.room());
    let fewest = count / u64::from(limits.sms.max(1));
    std::array::from_fn(|r| room[r].saturating_sub(total[r] * fewest / count.max(1)))
}

/// The resource of which `shapes` together need more than the device has.
fn overflow<'a>(limits: &Limits, shapes: impl Iterator<Item = &'a Shape>) -> Option<Resource> {
    let (fit, resource) =
        fits(limits.room().map(|room| room * u64::from(limits.sms)), demand(limits, shapes).1);
    (fit == 0).then_some(resource)
}
