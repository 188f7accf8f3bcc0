//! Runs a stretch again from its timings.
//!
//! Each call has three *points*: where it takes effect, where it returns, and its mark in a stream, as a record
//! or a sync leaves one. Each operation has two: ready, and ended. A point is reached when all that it depends on
//! have been. That alone would be a longest path. But calls enter their streams in the order in which they now
//! take effect, and ready operations compete for room, so those two kinds of point are taken in order of time.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    sharing::{Progress, Room},
    stream_order::StreamOrder,
    timings::{Action, Awaits, NEVER, Timings},
};
use crate::{
    base::{
        ids::{Id, IdVec},
        os,
        units::Ns,
    },
    trace::{StreamId, intervals::Interval},
};

const NO_LINK: u32 = u32::MAX;
const REACHED: u32 = u32::MAX - 1;

type Earliest<T> = BinaryHeap<Reverse<T>>;

#[derive(Clone, Copy)]
struct Point {
    time: Ns,
    waits_for: u32,
    /// `REACHED` once what depends on it has been told.
    first_link: u32,
}

impl Point {
    fn is_reached(self) -> bool {
        self.first_link == REACHED
    }
}

/// A point that depends on another, in a list of all that do.
struct Link {
    to: u32,
    next: u32,
    lag: Ns,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    /// The first of a unit's operations ends, unless the unit has changed since.
    End {
        unit: usize,
        version: u32,
    },
    Effect(usize),
    Ready(usize),
}

#[derive(Clone, Default)]
struct Queues {
    /// The stream's launches so far.
    launches: Vec<usize>,
    work_queue: Option<usize>,
}

struct Scheduler<'a> {
    timings: &'a Timings,
    points: Vec<Point>,
    links: Vec<Link>,
    reached: Vec<usize>,
    due: Earliest<(Ns, Due)>,
    starts: Vec<Ns>,
    order: StreamOrder<usize>,
    queues: IdVec<StreamId, Queues>,
    /// For each context, how many streams have a work queue, and the last operation of each queue.
    work_queues: Vec<(usize, Vec<Option<usize>>)>,
    /// For each resource. What waits for room starts in the order in which it did in the trace.
    rooms: Vec<(Room, Earliest<(Ns, usize)>)>,
    progress: Progress<'a>,
    /// For each group, its operations by the progress at which they end.
    running: Vec<Earliest<(u64, usize)>>,
    /// For each unit, its version, and its groups by when their first operations end. Some are out of date.
    units: Vec<(u32, Earliest<(u64, usize)>)>,
}

/// When each operation runs. `None` if the timings contradict each other, so that some never does.
pub fn schedule(timings: &Timings) -> Option<Vec<Interval>> {
    let mut scheduler = Scheduler::new(timings);
    scheduler.link_calls();
    scheduler.link_ops();
    scheduler.run();
    let ends = (0..timings.ops.len()).map(|op| scheduler.points[scheduler.end(op)]);
    ends.zip(&scheduler.starts).map(|(end, &start)| end.is_reached().then_some((start, end.time))).collect()
}

fn effect(call: usize) -> usize {
    3 * call
}

fn returned(call: usize) -> usize {
    3 * call + 1
}

fn mark(call: usize) -> usize {
    3 * call + 2
}

impl<'a> Scheduler<'a> {
    fn new(timings: &'a Timings) -> Self {
        let point = Point { time: NEVER, waits_for: 0, first_link: NO_LINK };
        let count = 3 * timings.calls.len() + 2 * timings.ops.len();
        let mut points = os::large_vec(count);
        points.resize(count, point);
        let resources = &timings.resources;
        let contexts = timings.streams.iter().map(|stream| stream.context + 1).max().unwrap_or(0);
        Self {
            timings,
            points,
            links: os::large_vec(count),
            reached: Vec::new(),
            due: BinaryHeap::new(),
            starts: vec![NEVER; timings.ops.len()],
            order: StreamOrder::new(&timings.streams),
            queues: IdVec::filled(Queues::default(), timings.streams.len()),
            work_queues: vec![(0, vec![None; timings.work_queues.unwrap_or(0)]); contexts],
            rooms: vec![Default::default(); resources.group_of.len()],
            progress: Progress::new(resources),
            running: vec![BinaryHeap::new(); resources.unit_of.len()],
            units: vec![Default::default(); resources.unit_of.len()],
        }
    }

    fn ready(&self, op: usize) -> usize {
        3 * self.timings.calls.len() + 2 * op
    }

    fn end(&self, op: usize) -> usize {
        self.ready(op) + 1
    }

    fn call_of_effect(&self, point: usize) -> Option<usize> {
        (point < self.ready(0) && point == effect(point / 3)).then_some(point / 3)
    }

    fn not_before(&mut self, point: usize, time: Ns) {
        self.points[point].time = self.points[point].time.max(time);
    }

    /// `point` comes at least `lag` after `on`.
    fn depend(&mut self, point: usize, on: usize, lag: Ns) {
        if self.points[on].is_reached() {
            return self.not_before(point, self.points[on].time.saturating_add(lag));
        }
        self.points[point].waits_for += 1;
        self.links.push(Link { to: point as u32, next: self.points[on].first_link, lag });
        self.points[on].first_link = self.links.len() as u32 - 1;
    }

    fn link_calls(&mut self) {
        for (index, call) in self.timings.calls.iter().enumerate() {
            let before = call.issuing + call.work + call.cost;
            match call.woken_by.or(call.previous) {
                Some(other) => self.depend(effect(index), returned(other.index()), before),
                None => self.not_before(effect(index), self.timings.start + before),
            }
            if let Some(previous) = call.woken_by.and(call.previous) {
                self.depend(effect(index), returned(previous.index()), call.cost);
            }
            self.not_before(effect(index), call.not_before + call.cost);
            // These two wait for the call's effect. Every call has them, so `pass_on` needs no link for that.
            self.points[returned(index)].waits_for += 1;
            self.points[mark(index)].waits_for += 1;

            let awaited = match call.awaits {
                Awaits::Nothing => None,
                Awaits::Stream(_) | Awaits::Device(_) => Some(mark(index)),
                Awaits::Event(record) => Some(mark(record.index())),
                Awaits::Op(op) => Some(self.end(op.index())),
                Awaits::Call(other) => Some(returned(other.index())),
            };
            match awaited {
                Some(awaited) if call.waits_first => self.depend(effect(index), awaited, call.cost),
                Some(awaited) => self.depend(returned(index), awaited, call.rest),
                None => {}
            }
            if let Action::Wait(_, record) = call.action {
                self.depend(effect(index), effect(record.index()), 0);
            }
        }
    }

    fn link_ops(&mut self) {
        let ops = &self.timings.ops;
        let mut is_collective = vec![false; ops.len()];
        for members in &self.timings.collectives {
            // The first member's end gathers the starts, and the others end as they did relative to it.
            let first = members[0];
            for &member in members {
                is_collective[member] = true;
                self.depend(self.end(first), self.ready(member), ops[first].length);
                if member != first {
                    self.depend(self.end(member), self.end(first), ops[member].length - ops[first].length);
                }
            }
        }
        for (index, op) in ops.iter().enumerate() {
            self.depend(self.ready(index), effect(op.call), op.latency);
            self.not_before(self.ready(index), op.not_before.0);
            self.not_before(self.end(index), op.not_before.1);
            if op.uses.is_some() {
                let end = self.end(index);
                self.points[end].waits_for += 1;
            } else if !is_collective[index] {
                self.depend(self.end(index), self.ready(index), op.length);
            }
        }
        for &(first, second) in &self.timings.joins {
            self.depend(self.end(second), self.end(first), 0);
        }
        for &(before, after) in &self.timings.edges {
            self.depend(self.ready(after), self.end(before), ops[after].gap);
            // Nothing can be made to wait for work that has not been submitted.
            if ops[before].call < ops[after].call {
                self.depend(effect(ops[after].call), effect(ops[before].call), 0);
            }
        }
    }

    fn run(&mut self) {
        for call in 0..self.timings.calls.len() {
            if self.points[effect(call)].waits_for == 0 {
                self.release(effect(call));
            }
        }
        while let Some(Reverse((now, due))) = self.due.pop() {
            match due {
                Due::Effect(call) => self.take_effect(call),
                Due::Ready(op) => self.arrive(op, now),
                Due::End { unit, version } if version == self.units[unit].0 => self.end_first(unit, now),
                Due::End { .. } => {}
            }
            while let Some(point) = self.reached.pop() {
                self.pass_on(point);
            }
        }
    }

    /// All that the point depends on has been reached.
    fn release(&mut self, point: usize) {
        let time = self.points[point].time;
        match (self.call_of_effect(point), point.checked_sub(self.ready(0))) {
            (Some(call), _) => self.due.push(Reverse((time, Due::Effect(call)))),
            (_, Some(offset)) if offset % 2 == 0 => self.due.push(Reverse((time, Due::Ready(offset / 2)))),
            _ => self.reached.push(point),
        }
    }

    fn pass_on(&mut self, point: usize) {
        let Point { time, first_link: mut link, .. } = self.points[point];
        self.points[point].first_link = REACHED;
        while let Some(&Link { to, next, lag }) = self.links.get(link as usize) {
            self.satisfy(to as usize, time.saturating_add(lag));
            link = next;
        }
        if let Some(call) = self.call_of_effect(point) {
            // A mark has the time of what it stands behind, now that its call has said what that is.
            self.satisfy(mark(call), NEVER);
            self.satisfy(returned(call), time + self.timings.calls[call].rest.max(0));
        }
    }

    /// One of the things that a point depends on lets it come at `time`.
    fn satisfy(&mut self, point: usize, time: Ns) {
        self.not_before(point, time);
        self.points[point].waits_for -= 1;
        if self.points[point].waits_for == 0 {
            self.release(point);
        }
    }

    fn take_effect(&mut self, index: usize) {
        if self.waits_for_launch_queue(index) {
            return;
        }
        let call = &self.timings.calls[index];
        let mut followed = Vec::new();
        if let Action::Record(stream) | Action::Wait(stream, _) | Action::Graph(stream) = call.action {
            self.order.enter(stream, |node, _| followed.push(node));
            self.order.push(stream, mark(index));
        }
        if let Action::Wait(_, record) = call.action {
            followed.push(mark(record.index()));
        }
        match call.awaits {
            Awaits::Stream(stream) => self.order.pending(stream, |node, _| followed.push(node)),
            Awaits::Device(stream) => {
                self.order.drain_device(stream, |node| followed.push(node));
                self.order.synced(stream, Some(mark(index)));
            }
            _ => {}
        }
        for node in followed.drain(..) {
            self.depend(mark(index), node, 0);
        }

        for op in call.ops.clone() {
            let stream = self.timings.ops[op].stream;
            if let Action::Graph(launched_in) = call.action {
                followed.extend(self.order.last(stream).into_iter().chain([mark(index)]));
                self.order.push_graph_node(stream, launched_in, self.end(op));
            } else {
                self.order.enter(stream, |node, _| followed.push(node));
                self.order.push(stream, self.end(op));
            }
            for node in followed.drain(..) {
                self.depend(self.ready(op), node, self.timings.ops[op].gap);
            }
            self.enter_queues(op);
        }
        self.reached.push(effect(index));
    }

    fn waits_for_launch_queue(&mut self, index: usize) -> bool {
        let ops = &self.timings.ops[self.timings.calls[index].ops.clone()];
        let Some(op) = ops.first().filter(|op| !op.is_in_graph) else { return false };
        let launches = &self.queues[op.stream].launches;
        let Some(oldest) = launches.len().checked_sub(self.timings.launch_queue) else { return false };
        let oldest = self.end(launches[oldest]);
        let is_pending = !self.points[oldest].is_reached();
        if is_pending {
            self.depend(effect(index), oldest, 0);
        }
        is_pending
    }

    /// Streams take the work queues in turn, and nothing leaves a queue before what is ahead of it.
    fn enter_queues(&mut self, index: usize) {
        let op = &self.timings.ops[index];
        if op.is_in_graph {
            return;
        }
        let queues = &mut self.queues[op.stream];
        queues.launches.push(index);
        let (streams, lasts) = &mut self.work_queues[self.timings.streams[op.stream].context];
        if lasts.is_empty() {
            return;
        }
        let queue = *queues.work_queue.get_or_insert_with(|| {
            *streams += 1;
            *streams % lasts.len()
        });
        if let Some(ahead) = lasts[queue].replace(index) {
            self.depend(self.ready(index), self.ready(ahead), 0);
        }
    }

    fn arrive(&mut self, op: usize, now: Ns) {
        self.reached.push(self.ready(op));
        self.starts[op] = now;
        let Some(uses) = &self.timings.ops[op].uses else { return };
        let (room, waiting) = &mut self.rooms[uses.resource.index()];
        if uses.waits_for_room && room.is_full() {
            waiting.push(Reverse((self.timings.ops[op].traced.0, op)));
        } else {
            self.start(op, now);
            self.plan_next_end(self.timings.resources.group_of[uses.resource.index()]);
        }
    }

    fn start(&mut self, index: usize, now: Ns) {
        let op = &self.timings.ops[index];
        let Some(uses) = &op.uses else { return };
        let group = self.timings.resources.group_of[uses.resource.index()];
        self.starts[index] = now;
        self.rooms[uses.resource.index()].0.enter(uses);
        let done_at = self.progress.change(group, now, 1, uses.load) + op.length.max(0) as f64;
        self.running[group].push(Reverse((done_at.to_bits(), index)));
    }

    /// When the group's first operation ends, in its unit's turns. The bits of such times sort as they do.
    fn first_end(&self, group: usize) -> Option<u64> {
        let Reverse((done_at, _)) = self.running[group].peek()?;
        Some(self.progress.turn_time_at(group, f64::from_bits(*done_at)).to_bits())
    }

    fn plan_next_end(&mut self, changed_group: usize) {
        let unit = self.timings.resources.unit_of[changed_group];
        if let Some(end) = self.first_end(changed_group) {
            self.units[unit].1.push(Reverse((end, changed_group)));
        }
        self.units[unit].0 = self.units[unit].0.wrapping_add(1);
        while let Some(&Reverse((end, group))) = self.units[unit].1.peek() {
            if self.first_end(group) == Some(end) {
                let time = self.progress.time_at(unit, f64::from_bits(end));
                return self.due.push(Reverse((time, Due::End { unit, version: self.units[unit].0 })));
            }
            self.units[unit].1.pop();
        }
    }

    fn end_first(&mut self, unit: usize, now: Ns) {
        let Some(Reverse((_, group))) = self.units[unit].1.pop() else { return };
        let Some(Reverse((_, op))) = self.running[group].pop() else { return };
        let Some(uses) = &self.timings.ops[op].uses else { return };
        self.progress.change(group, now, -1, uses.load);
        self.rooms[uses.resource.index()].0.leave(uses);
        self.satisfy(self.end(op), now);
        while !self.rooms[uses.resource.index()].0.is_full()
            && let Some(Reverse((_, next))) = self.rooms[uses.resource.index()].1.pop()
        {
            self.start(next, now);
        }
        self.plan_next_end(group);
    }
}
