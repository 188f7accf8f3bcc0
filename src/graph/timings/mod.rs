//! The lengths of the nodes of one stretch of the graph, in flat lists. A fix edits these, and leaves the
//! graph as it is. Calls and operations are known here by their positions in the lists.

mod builder;

use std::{collections::HashMap, ops::Range};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    hardware::Hardware,
    link::{Graph, HostId, Typical, tolerances::JITTER},
    set_up::{Function, repeated_functions, repeated_set_up},
    sharing::{Resources, Uses},
    stream_order::StreamRole,
};
use crate::{
    base::{
        ids::{Id, IdVec, ids},
        os,
        units::Ns,
    },
    trace::{
        Call, CallId, Cause, NameId, Op, OpId, StreamId, StreamKind, ThreadId, Trace,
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
    /// As in [`super::stretches::Stretch::between`].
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
