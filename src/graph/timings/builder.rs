//! Reads a stretch's timings from the trace, so that an unchanged replay gives the traced times again.

use super::{Action, At, Awaits, Basis, CallTiming, NEVER, OpTiming, Reading, Timings};
use crate::{
    base::{ids::Id, os, units::Ns},
    graph::{
        link::{
            HostId, Wait,
            tolerances::{JITTER, RELEASE},
        },
        sharing::{self, Resources, Traced},
        stream_order,
        stretches::Stretch,
    },
    trace::{
        CallKind, Op, OpId,
        intervals::{self, Interval},
    },
};

impl Timings {
    pub fn new(basis: &Basis<'_>, stretch: &Stretch, reading: Reading) -> Self {
        let graph = basis.graph;
        let positions = graph.op_positions(stretch.nodes.clone());
        let calls = stretch.nodes.clone().map(HostId::new);
        let timings = Self {
            calls: os::large_vec(stretch.nodes.len()),
            ops: os::large_vec(positions.len()),
            edges: Vec::new(),
            joins: Vec::new(),
            collectives: Vec::new(),
            are_sends: Vec::new(),
            streams: stream_order::roles(graph.trace),
            resources: Resources::default(),
            work_queues: None,
            launch_queue: basis.hardware.launch_queue,
            start: calls.clone().map(|id| graph.times(id).start).min().unwrap_or(0),
            measured_from: graph.op_positions(stretch.nodes.start..stretch.measured_from).len(),
            between: stretch.between,
            unexplained: 0,
            idle: 0,
            stalled: 0,
        };
        let mut builder = Builder {
            basis,
            stretch,
            reading,
            first_op: positions.start,
            traced: Vec::new(),
            unexplained: Vec::new(),
            timings,
        };
        builder.find_lengths(&graph.submitted[positions]);
        for id in calls {
            builder.add_call(id);
        }
        builder.finish()
    }
}

struct Builder<'a> {
    basis: &'a Basis<'a>,
    stretch: &'a Stretch,
    reading: Reading,
    /// Where the stretch's operations begin among the graph's.
    first_op: usize,
    traced: Vec<Traced>,
    unexplained: Vec<Interval>,
    timings: Timings,
}

impl Builder<'_> {
    fn call_at(&self, node: HostId) -> Option<At> {
        self.stretch.nodes.contains(&node.index()).then(|| At::new(node.index() - self.stretch.nodes.start))
    }

    fn op_at(&self, op: OpId) -> Option<usize> {
        let graph = self.basis.graph;
        let node = graph.submitter[op];
        self.call_at(node)?;
        let key = |&op: &OpId| graph.trace.ops[op].start;
        let own = graph.ops(node);
        let first = own.partition_point(|other| key(other) < key(&op));
        let within = first + own[first..].iter().position(|&other| other == op)?;
        Some(graph.op_positions(node.index()..node.index()).start + within - self.first_op)
    }

    fn end_of(&self, op: OpId) -> Ns {
        self.op_at(op).map_or(self.basis.trace().ops[op].end, |at| self.traced[at].time.1)
    }

    fn find_lengths(&mut self, ops: &[OpId]) {
        let Basis { graph, hardware, sleeps, .. } = self.basis;
        let trace = graph.trace;
        for &id in ops {
            let op = &trace.ops[id];
            // A dependent launch, or a branch of a graph, starts before the one ahead of it has ended.
            let start = graph.follows[id].map_or(op.start, |edge| trace.ops[edge.from].end.max(op.start));
            let uses = self.timings.resources.used_by(trace, op, hardware, sleeps[op.name]);
            self.traced.push(Traced {
                time: (start, op.end.max(start)),
                uses,
                no_room_since: None,
                length: 0,
            });
        }
        // A collective's kernel mostly waits, and must never keep its peers from starting.
        for &op in trace.collectives.iter().flat_map(|collective| &collective.ops) {
            if let Some(at) = self.op_at(op) {
                self.traced[at].uses = None;
            }
        }
        sharing::find_lengths_alone(&mut self.traced, &self.timings.resources);
    }

    fn add_call(&mut self, id: HostId) {
        let graph = self.basis.graph;
        let node = &graph.nodes[id];
        let call = graph.call(id);
        let times = graph.times(id);
        let first_op = self.timings.ops.len();
        let mut timing = CallTiming {
            node: id,
            previous: node.previous.and_then(|previous| self.call_at(previous)),
            woken_by: node.woken_by.and_then(|waker| self.call_at(waker)),
            ops: first_op..first_op + graph.ops(id).len(),
            issuing: 0,
            work: 0,
            read: 0,
            not_before: NEVER,
            awaits_input: false,
            begins_request: false,
            cost: times.effect - times.start,
            action: self.action(id),
            awaits: self.awaits(node.waits_for),
            waits_first: node.waits_first,
            rest: times.end - times.effect,
            is_dropped: false,
        };
        let awaited_until = match node.waits_for {
            _ if timing.awaits == Awaits::Nothing => None,
            Wait::Call(other) => Some(graph.times(other).end),
            _ => node.last_awaited.filter(|&op| self.op_at(op).is_some()).map(|op| self.end_of(op)),
        };
        match awaited_until {
            Some(until) if timing.waits_first => timing.cost = times.effect - until.max(times.start),
            Some(until) => timing.rest = times.end - until.max(times.effect),
            None => {}
        }

        if call.is_some() {
            self.add_time_before(&mut timing, times.start);
            self.leave_out_stall(&mut timing, (times.start, times.end));
            // No fix makes a job arrive sooner.
            if let Some(&due) = node.call.and_then(|call| self.basis.arrivals.get(&call)) {
                let due = due.min(times.end);
                (timing.not_before, timing.cost, timing.rest) = (due, 0, times.end - due.max(times.start));
            }
        }
        let effect = if call.is_some() { times.effect } else { self.timings.start };
        for &op in graph.ops(id) {
            self.add_op(op, effect, matches!(timing.action, Action::Graph(_)) || call.is_none());
        }
        self.timings.calls.push(timing);
    }

    fn action(&self, id: HostId) -> Action {
        let graph = self.basis.graph;
        let Some(call) = graph.call(id) else { return Action::None };
        let first_stream = graph.ops(id).first().map(|&op| graph.trace.ops[op].stream);
        match (call.kind, call.stream.or(first_stream), graph.nodes[id].waits_for) {
            (CallKind::GraphLaunch, Some(stream), _) if first_stream.is_some() => Action::Graph(stream),
            (CallKind::Record | CallKind::TimingRecord, Some(stream), _) if call.event.is_some() => {
                Action::Record(stream)
            }
            (_, Some(stream), Wait::InStream(record)) => {
                self.call_at(record).map_or(Action::None, |record| Action::Wait(stream, record))
            }
            _ => Action::None,
        }
    }

    fn awaits(&self, wait: Wait) -> Awaits {
        let awaits = match wait {
            Wait::Nothing | Wait::InStream(_) => None,
            Wait::Stream(stream) => Some(Awaits::Stream(stream)),
            Wait::Device(stream) => Some(Awaits::Device(stream)),
            Wait::Event(record) => self.call_at(record).map(Awaits::Event),
            Wait::Op(op) => self.op_at(op).map(|op| Awaits::Op(At::new(op))),
            Wait::Call(other) => self.call_at(other).map(Awaits::Call),
        };
        awaits.unwrap_or(Awaits::Nothing)
    }

    /// The first call of a thread comes when it did, unless the trace says that the thread was at work.
    fn add_time_before(&mut self, timing: &mut CallTiming, start: Ns) {
        let graph = self.basis.graph;
        let Some(thread) = graph.thread_before(timing.node) else { return };
        let since = timing
            .woken_by
            .or(timing.previous)
            .map(|before| graph.times(self.timings.calls[before.index()].node).end);
        let time = (since.unwrap_or(self.timings.start).min(start), start);
        let mut is_named = false;
        if since.is_none() {
            graph.gaps.pieces(thread, time, |_, label| is_named |= label.is_some());
        }
        if since.is_none() && !is_named && !self.basis.is_late_as_usual(thread, time) {
            timing.not_before = start;
            return;
        }

        let split = graph.split_before(timing.node, thread, time, self.reading.issuing_limit);
        (timing.issuing, timing.work, timing.read) = (split.issuing, split.work, split.read);
        if split.input > 0 {
            (timing.not_before, timing.awaits_input) = (start, true);
        }
        timing.begins_request = split.request > 0;
        if self.reading.keeps_idle_time {
            timing.work += split.request + split.stalled;
        }
        if timing.ops.start >= self.timings.measured_from.max(1) && timing.ops.start < self.traced.len() {
            self.timings.idle += split.request;
        }
        self.timings.stalled += split.stalled;
    }

    fn leave_out_stall(&mut self, timing: &mut CallTiming, time: Interval) {
        let stalled =
            self.basis.call(timing).map_or(0, |call| self.basis.graph.gaps.stalled(call.thread, time));
        self.timings.stalled += stalled;
        if !self.reading.keeps_idle_time {
            let before_effect = stalled.min(timing.cost.max(0));
            timing.cost -= before_effect;
            timing.rest -= (stalled - before_effect).min(timing.rest.max(0));
        }
    }

    /// An operation's wait goes to whichever held it last: its call, or what it follows.
    fn add_op(&mut self, id: OpId, submitted: Ns, is_in_graph: bool) {
        let Basis { graph, kept_waits, .. } = self.basis;
        let at = self.timings.ops.len();
        let Traced { time: (start, _), uses, no_room_since, length } = self.traced[at];
        let mut followed = NEVER;
        let mut outside = NEVER;
        for edge in graph.follows[id].iter().chain(graph.edges_to(id)) {
            let until = if self.op_at(edge.from).is_some() { &mut followed } else { &mut outside };
            *until = self.end_of(edge.from).max(*until);
        }
        for edge in graph.edges_to(id) {
            self.timings.edges.extend(self.op_at(edge.from).map(|from| (from, at)));
        }

        if let Some(ahead) = self.kernel_in_the_way(id, followed.max(submitted)) {
            self.timings.edges.push((ahead, at));
            followed = self.traced[ahead].time.1;
        }

        let mut latency = self.basis.latency.min(start - submitted);
        let mut gap = self.basis.gap.min(start - followed);
        let ready = (submitted + latency).max(followed + gap).max((outside + gap).min(start));
        // The replay makes it wait for as long as there is no room.
        let arrival = match no_room_since {
            Some(since) if start - ready > self.basis.gap => (since + 1).clamp(ready, start),
            _ => start,
        };
        let mut not_before = NEVER;
        if outside > followed.max(submitted) {
            not_before = arrival;
        } else if followed + gap >= submitted + latency {
            gap = arrival - followed;
        } else {
            latency = arrival - submitted;
        }
        // Any other wait of a collective for room is kept, and no riddle.
        if arrival - ready > JITTER && !graph.trace.is_collective(&graph.trace.ops[id]) {
            self.unexplained.push((ready, arrival));
        }

        let op = &graph.trace.ops[id];
        let kept =
            kept_waits.get(kept_waits.partition_point(|&(op, _)| op < id)).filter(|&&(op, _)| op == id);
        self.timings.ops.push(OpTiming {
            op: id,
            call: self.timings.calls.len(),
            stream: op.stream,
            traced: op.interval(),
            length,
            latency,
            gap,
            not_before: (not_before, NEVER),
            uses,
            is_in_graph,
            is_pageable: op.is_pageable(),
            is_in_background: graph.is_in_background(id),
            kept_wait: kept.map(|&(_, cause)| cause),
        });
    }

    /// A collective is not replayed in the SMs. One that was ready and found no room there follows the kernel whose
    /// last blocks let it in.
    fn kernel_in_the_way(&self, id: OpId, ready: Ns) -> Option<usize> {
        let (graph, trace) = (self.basis.graph, self.basis.trace());
        let op = &trace.ops[id];
        if op.start - ready <= RELEASE || !trace.is_collective(op) {
            return None;
        }
        let process = trace.stream(op).process;
        let is_in_the_way = |other: &Op| {
            let is_own =
                trace.stream(other).process == process && other.is_kernel() && !trace.is_collective(other);
            is_own && other.start <= ready + JITTER && other.end > ready
        };
        let mut ending = graph
            .ended_after(process, op.start - JITTER)
            .take_while(|&other| trace.ops[other].end <= op.start + RELEASE);
        self.op_at(ending.find(|&other| is_in_the_way(&trace.ops[other]))?)
    }

    /// A collective that lacks a rank ends no sooner than it did, since that rank may have been the last.
    fn add_collectives(&mut self) {
        for collective in &self.basis.trace().collectives {
            let members: Vec<usize> = collective.ops.iter().filter_map(|&op| self.op_at(op)).collect();
            let Some(last_start) = members.iter().map(|&at| self.traced[at].time.0).max() else { continue };
            for &at in &members {
                let end = self.traced[at].time.1;
                self.timings.ops[at].length = end - last_start;
                if !collective.is_whole {
                    self.timings.ops[at].not_before.1 = end;
                }
            }
            self.timings
                .joins
                .extend(collective.after.and_then(|op| self.op_at(op)).map(|at| (at, members[0])));
            self.timings.collectives.push(members);
            self.timings.are_sends.push(collective.is_send);
        }
    }

    /// The lead-in waits for work from before the stretch. What a fix moves to another stream must wait for that
    /// too, or it would have all that time to run ahead.
    fn hold_lead_in(&mut self) {
        let lead_in = &mut self.timings.ops[..self.timings.measured_from];
        let until = lead_in.iter().map(|op| op.not_before.0).max().unwrap_or(NEVER);
        for op in lead_in.iter_mut().filter(|op| op.traced.0 >= until) {
            op.not_before.0 = until;
        }
    }

    fn finish(mut self) -> Timings {
        self.add_collectives();
        if self.stretch.between.is_none() {
            self.hold_lead_in();
        }
        let graph = self.basis.graph;
        let span = intervals::hull(self.traced.iter().map(|op| op.time));
        self.timings.unexplained = intervals::Intervals::from_iter(self.unexplained).length_within(span);
        // A launch queue is at least as deep as the trace shows.
        let launched = self.timings.ops.iter().filter(|op| !op.is_in_graph);
        let pending =
            launched.map(|op| (graph.times(graph.submitter[op.op]).start, graph.trace.ops[op.op].end));
        self.timings.launch_queue = self.timings.launch_queue.max(intervals::peak(pending) + 2);
        self.timings
    }
}
