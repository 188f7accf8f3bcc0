//! The lengths of the nodes of one stretch of the graph, in flat lists. A fix edits these, and leaves the
//! graph as it is. Calls and operations are known here by their positions in the lists.

use std::{collections::HashMap, ops::Range};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    hardware::Hardware,
    link::{
        Graph, HostId, Typical, Wait,
        tolerances::{JITTER, RELEASE},
    },
    set_up::{Function, repeated_functions, repeated_set_up},
    sharing::{self, Resources, Traced, Uses},
    stream_order::{self, StreamRole},
    stretches::Stretch,
};
use crate::{
    base::{
        ids::{Id, IdVec, ids},
        os,
        units::Ns,
    },
    trace::{
        Call, CallId, CallKind, Cause, NameId, Op, OpId, StreamId, StreamKind, ThreadId, Trace,
        intervals::{self, Interval},
    },
};

/// Before every time in a trace, and far from overflow.
pub const NEVER: Ns = Ns::MIN / 4;

ids! {
    /// The position of a call or an operation, in a quarter of the room that an optional `usize` takes.
    pub struct At;
}

/// What a call puts in a stream, apart from its operations.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    None,
    Record(StreamId),
    /// For the event of this record.
    Wait(StreamId, At),
    /// The start of a graph that the program launched itself.
    Graph(StreamId),
}

/// What the host waits for in a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Awaits {
    Nothing,
    Stream(StreamId),
    Device(StreamId),
    Event(At),
    Op(At),
    Call(At),
}

#[derive(Debug, Clone)]
pub struct CallTiming {
    pub node: HostId,
    pub previous: Option<At>,
    pub woken_by: Option<At>,
    pub ops: Range<usize>,
    /// The host's time before the call.
    pub issuing: Ns,
    pub work: Ns,
    /// The part of `issuing` in which a library waits for a result from the GPU.
    pub read: Ns,
    /// When its input came, or its job was due.
    pub not_before: Ns,
    pub awaits_input: bool,
    /// It is the first of a request, whose wait is left out.
    pub begins_request: bool,
    /// From its start until it takes effect.
    pub cost: Ns,
    pub action: Action,
    pub awaits: Awaits,
    pub waits_first: bool,
    /// From the end of any wait until it returns.
    pub rest: Ns,
    /// A fix has taken it away.
    pub is_dropped: bool,
}

impl CallTiming {
    /// What it takes the host to get to it and make it, apart from long work and waiting.
    pub fn own_time(&self) -> Ns {
        self.issuing + self.cost + self.rest
    }

    /// The host's own time before it stays.
    pub fn drop(&mut self) {
        self.stop_waiting(0);
        self.action = Action::None;
        self.is_dropped = true;
    }

    /// Makes it return once it has been issued, which takes at most `cost`.
    pub fn stop_waiting(&mut self, cost: Ns) {
        self.cost = self.cost.min(cost);
        self.awaits = Awaits::Nothing;
        self.waits_first = false;
        self.rest = 0;
    }
}

#[derive(Debug, Clone)]
pub struct OpTiming {
    pub op: OpId,
    pub call: usize,
    pub stream: StreamId,
    pub traced: Interval,
    /// With the GPU to itself. For a collective, from when its last rank has started.
    pub length: Ns,
    /// The least time to its start from its call, and from the end of what it follows.
    pub latency: Ns,
    pub gap: Ns,
    /// For what depends on something outside the stretch: its earliest start, and its earliest end.
    pub not_before: Interval,
    pub uses: Option<Uses>,
    /// A graph's nodes pass through no queue.
    pub is_in_graph: bool,
    pub is_pageable: bool,
    pub is_in_background: bool,
    /// Why it waited, where the replay keeps that wait as a part of `latency` or `gap`.
    pub kept_wait: Option<Cause>,
}

pub struct Timings {
    pub calls: Vec<CallTiming>,
    pub ops: Vec<OpTiming>,
    /// Pairs (before, after) of operations, beyond the order that CUDA keeps.
    pub edges: Vec<(usize, usize)>,
    /// Pairs of which the second does not end before the first.
    pub joins: Vec<(usize, usize)>,
    pub collectives: Vec<Vec<usize>>,
    /// For each of those, whether it is only a send and its receive.
    pub are_sends: Vec<bool>,
    pub streams: IdVec<StreamId, StreamRole>,
    pub resources: Resources,
    /// How many work queues each process has, if those are replayed.
    pub work_queues: Option<usize>,
    /// How many launches can be pending in a stream.
    pub launch_queue: usize,
    /// When the first call starts.
    pub start: Ns,
    /// The operations before this one only lead in.
    pub measured_from: usize,
    /// As in [`Stretch::between`].
    between: Option<Interval>,
    /// The time for which some operation is held back only because the trace has it so.
    pub unexplained: Ns,
    /// The time of the waits for requests, and that of the profiler's stalls.
    pub idle: Ns,
    pub stalled: Ns,
}

impl Clone for Timings {
    fn clone(&self) -> Self {
        let (mut calls, mut ops) = (os::large_vec(self.calls.len()), os::large_vec(self.ops.len()));
        calls.extend_from_slice(&self.calls);
        ops.extend_from_slice(&self.ops);
        Self {
            calls,
            ops,
            edges: self.edges.clone(),
            joins: self.joins.clone(),
            collectives: self.collectives.clone(),
            are_sends: self.are_sends.clone(),
            streams: self.streams.clone(),
            resources: self.resources.clone(),
            ..*self
        }
    }
}

/// What timings are taken from.
pub struct Basis<'a> {
    pub graph: &'a Graph<'a>,
    pub hardware: &'a Hardware,
    /// The graph's typical times, or else the hardware's.
    pub launch: Ns,
    pub latency: Ns,
    pub gap: Ns,
    /// The operations that waited for a work queue or for their kernel to load. They are sorted.
    pub kept_waits: &'a [(OpId, Cause)],
    pub sleeps: IdVec<NameId, bool>,
    /// When each step's first call began.
    pub step_starts: Vec<Ns>,
    pub repeated_set_up: FxHashSet<CallId>,
    pub set_up_functions: FxHashSet<Function>,
    /// When the job that a call waited for was due.
    arrivals: HashMap<CallId, Ns>,
    /// In a job: the host time that some rank has in most steps, and the thread of each rank's first launch.
    usual_straggle: Ns,
    first_threads: FxHashSet<ThreadId>,
}

impl<'a> Basis<'a> {
    /// `sleeping` names the kernels that are known to take room and nothing else.
    pub fn new(
        graph: &'a Graph<'a>,
        hardware: &'a Hardware,
        kept_waits: &'a [(OpId, Cause)],
        sleeping: &[&str],
        step_starts: Vec<Ns>,
    ) -> Self {
        let Typical { launch, latency, gap, quick_gap } = graph.typical;
        let gap_in_length = graph.trace.ops.first().map_or(0, |op| op.timing.gap_in_length());
        let (usual_straggle, first_threads) = straggling(graph, step_starts.len());
        let repeated_set_up = repeated_set_up(graph.trace, step_starts.len());
        Self {
            usual_straggle,
            first_threads,
            graph,
            hardware,
            launch: launch.unwrap_or(hardware.launch),
            latency: latency.unwrap_or(hardware.latency),
            gap: gap.unwrap_or(quick_gap.unwrap_or(Ns::MAX).min(hardware.gap - gap_in_length)),
            kept_waits,
            sleeps: graph.trace.names.iter().map(|name| sleeping.contains(&name.as_str())).collect(),
            set_up_functions: repeated_functions(graph.trace, &repeated_set_up, &step_starts),
            repeated_set_up,
            step_starts,
            arrivals: graph.trace.arrival_times().map(|(arrival, due)| (arrival.call, due)).collect(),
        }
    }

    /// Whether a rank that begins this much after the others was at the work that it has in later steps too.
    fn is_late_as_usual(&self, thread: ThreadId, time: Interval) -> bool {
        self.first_threads.contains(&thread) && intervals::length(time) <= 2 * self.usual_straggle
    }

    pub fn trace(&self) -> &'a Trace {
        self.graph.trace
    }

    pub fn call(&self, timing: &CallTiming) -> Option<&'a Call> {
        self.graph.call(timing.node)
    }

    pub fn op(&self, timing: &OpTiming) -> &'a Op {
        &self.graph.trace.ops[timing.op]
    }
}

fn straggling(graph: &Graph<'_>, steps: usize) -> (Ns, FxHashSet<ThreadId>) {
    let trace = graph.trace;
    if trace.ranks.len() < 2 || steps == 0 {
        return Default::default();
    }
    let mut first = FxHashMap::default();
    for call in graph.submitted.iter().filter_map(|&op| trace.call(&trace.ops[op])) {
        first.entry(trace.threads[call.thread].process).or_insert(call.thread);
    }
    let threads: FxHashSet<ThreadId> = first.into_values().collect();
    let own =
        graph.nodes.ids().filter(|&id| graph.call(id).is_some_and(|call| threads.contains(&call.thread)));
    let mut gaps: Vec<Ns> =
        own.filter_map(|id| graph.gap(id)).map(intervals::length).filter(|&gap| gap > JITTER).collect();
    gaps.sort_unstable();
    (gaps.iter().rev().nth(steps / 2).copied().unwrap_or(0), threads)
}

/// One way to read what a trace leaves open.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reading {
    /// The length at about which a gap is work, and not the cost of issuing.
    pub issuing_limit: Ns,
    /// Whether waits for requests and the profiler's stalls stay in, as they must to give the traced span.
    pub keeps_idle_time: bool,
}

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

    /// The span of the stretch, given when each operation ran.
    pub fn span(&self, times: impl Iterator<Item = Interval> + Clone) -> Ns {
        let (start, _) = intervals::hull(times.clone());
        let ends = times.zip(&self.ops).map(|(time, op)| (!op.is_in_background).then_some(time.1));
        if let Some((from, to)) = self.between {
            let end_by = |by: Ns| {
                let ended = ends.clone().zip(&self.ops).filter(|(_, op)| op.traced.1 <= by);
                ended.filter_map(|(end, _)| end).max().unwrap_or(start)
            };
            return end_by(to) - end_by(from);
        }
        let lead_in = ends.clone().take(self.measured_from).flatten().max();
        ends.flatten().max().unwrap_or(start) - lead_in.unwrap_or(start)
    }

    /// The calls from the first that submits work to the last. No other can change the span.
    pub fn inner_calls(&self) -> Range<usize> {
        self.ops.first().map_or(0, |op| op.call)..self.ops.last().map_or(0, |op| op.call + 1)
    }

    /// For each call, the next of its thread.
    pub fn next_calls(&self) -> Vec<Option<usize>> {
        let mut next = vec![None; self.calls.len()];
        for (index, call) in self.calls.iter().enumerate() {
            if let Some(previous) = call.previous {
                next[previous.index()] = Some(index);
            }
        }
        next
    }

    /// A new non-blocking stream, on the same device as `like`.
    pub fn add_stream(&mut self, like: StreamId) -> StreamId {
        self.streams.push(StreamRole { kind: StreamKind::NonBlocking, ..self.streams[like] })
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
