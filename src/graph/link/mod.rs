//! Who waited for whom. All inference from a trace's times is in this folder, under [`tolerances`].
//!
//! The calls are read in the order in which they took effect. [`edges`] finds what each operation followed
//! and what each sync was for, [`holds`] what else held a call, [`threads`] which thread woke which, and
//! [`gaps`] what the host's time between its calls was.

mod background;
mod backlog;
mod driver_lock;
mod edges;
pub mod gaps;
mod holds;
pub mod threads;
pub mod tolerances;

use std::ops::Range;

use rustc_hash::FxHashMap;

use self::{
    gaps::Gaps,
    holds::Holds,
    tolerances::{CROWD, JITTER, QUICKEST_ONE_IN, RELEASE, SKEW, SLOWEST_LAUNCH},
};
use super::blame::{Blame, Culprit, Evidence};
use crate::{
    base::{
        ids::{Id, IdVec, ids},
        quantile::median_time,
        units::Ns,
    },
    import::meanings::LIBRARY_SYNC,
    trace::{
        Activity, Call, CallId, CallKind, Cause, Direction, Op, OpId, OpKind, ProcessId, StreamId,
        StreamKind, ThreadId, Trace, intervals::Interval,
    },
};

ids! {
    /// A call's position in the order in which the calls took effect.
    pub struct HostId;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EdgeKind {
    Stream,
    Event,
    LegacyFence,
    GraphNode,
}

/// `to` could not start before `from` had ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub to: OpId,
    pub from: OpId,
    pub kind: EdgeKind,
    pub evidence: Evidence,
}

/// What a call waits for, however soon that ends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wait {
    Nothing,
    Stream(StreamId),
    /// All the work of the process on this stream's device.
    Device(StreamId),
    /// The event of this record.
    Event(HostId),
    Op(OpId),
    /// The return of another thread's call: at a barrier, a lock, or the driver's lock.
    Call(HostId),
    /// The call goes on, and its stream waits for the event of this record.
    InStream(HostId),
}

/// A call, and the host's time before it.
#[derive(Debug, Clone, Copy)]
pub struct HostNode {
    /// `None` for operations whose call the trace lacks.
    pub call: Option<CallId>,
    /// Where its operations begin in [`Graph::submitted`].
    first_op: u32,
    /// The call before it in its thread.
    pub previous: Option<HostId>,
    /// The call of another thread that its own had been waiting for.
    pub woken_by: Option<HostId>,
    pub waits_for: Wait,
    /// It waited before it took effect, as for room in the launch queue, and not after.
    pub waits_first: bool,
    /// Of the operations that it waited for, the one that ended last.
    pub last_awaited: Option<OpId>,
}

#[derive(Debug, Clone, Copy)]
pub struct CallTimes {
    pub start: Ns,
    /// When its work was in the stream, or its wait began.
    pub effect: Ns,
    pub end: Ns,
}

/// What things take in one trace when nothing holds them. `None` where it does not show that.
#[derive(Debug, Clone, Copy, Default)]
pub struct Typical {
    pub launch: Option<Ns>,
    /// From a launch to its start on an idle stream.
    pub latency: Option<Ns>,
    /// Between two kernels of a stream.
    pub gap: Option<Ns>,
    /// Where the host never runs ahead, the shortest times between two kernels still bound that.
    pub quick_gap: Option<Ns>,
}

pub struct Graph<'a> {
    pub trace: &'a Trace,
    pub activity: Activity<'a>,
    pub nodes: IdVec<HostId, HostNode>,
    /// The operations in the order of their calls.
    pub submitted: Vec<OpId>,
    pub submitter: IdVec<OpId, HostId>,
    /// Of all that an operation had to follow, what ended last.
    pub follows: IdVec<OpId, Option<Edge>>,
    /// The edges that CUDA's rules do not give from the calls alone. They are sorted.
    edges: Vec<Edge>,
    holds: Holds,
    /// For the processes on each device, their operations in the order in which they ended.
    by_end: Vec<Vec<OpId>>,
    /// Which of those lists each process is in.
    list_of: FxHashMap<ProcessId, usize>,
    pub gaps: Gaps,
    in_background: IdVec<ThreadId, bool>,
    pub typical: Typical,
}

impl<'a> Graph<'a> {
    pub fn link(trace: &'a Trace) -> Self {
        let activity = Activity::new(trace);
        let (by_end, list_of) = by_end(trace);
        let mut graph = Self {
            trace,
            typical: typical_times(&activity),
            activity,
            nodes: IdVec::new(),
            submitted: Vec::with_capacity(trace.ops.len()),
            submitter: IdVec::filled(HostId::FIRST, trace.ops.len()),
            follows: IdVec::filled(None, trace.ops.len()),
            edges: Vec::new(),
            holds: Holds::new(),
            by_end,
            list_of,
            gaps: Gaps::new(trace),
            in_background: IdVec::new(),
        };
        graph.put_calls_in_order();
        edges::link(&mut graph);
        graph.holds = holds::of_calls(&graph);
        graph.link_held_calls();
        threads::link(&mut graph);
        graph.gaps.issuing = gaps::issuing(&graph);
        graph.in_background = background::threads(&graph);
        graph
    }

    pub fn call(&self, node: HostId) -> Option<&'a Call> {
        self.nodes[node].call.map(|call| &self.trace.calls[call])
    }

    /// Where the operations of these calls are in `submitted`.
    pub fn op_positions(&self, nodes: Range<usize>) -> Range<usize> {
        let at =
            |node| self.nodes.get(HostId::new(node)).map_or(self.submitted.len(), |n| n.first_op as usize);
        at(nodes.start)..at(nodes.end)
    }

    /// When the first operation of a node started.
    pub fn start_of_ops(&self, node: &HostNode) -> Ns {
        self.submitted.get(node.first_op as usize).map_or(Ns::MAX, |&op| self.trace.ops[op].start)
    }

    /// What a call submitted, in the order in which it started.
    pub fn ops(&self, node: HostId) -> &[OpId] {
        &self.submitted[self.op_positions(node.index()..node.index() + 1)]
    }

    /// The edges to an operation from a graph's other nodes, and through events that the trace does not name.
    pub fn edges_to(&self, op: OpId) -> &[Edge] {
        let rest = &self.edges[self.edges.partition_point(|edge| edge.to < op)..];
        &rest[..rest.iter().take_while(|edge| edge.to == op).count()]
    }

    /// Whether it is of a thread that only keeps the program company. No span waits for such work.
    pub fn is_in_background(&self, op: OpId) -> bool {
        self.trace.call(&self.trace.ops[op]).is_some_and(|call| self.in_background[call.thread])
    }

    pub fn hold(&self, call: CallId) -> Option<Blame> {
        self.holds[call]
    }

    /// What held a call. One that waited for the driver's lock was held by whatever held the lock's keeper.
    pub fn held_by(&self, node: HostId) -> Option<Cause> {
        let blame = self.holds[self.nodes[node].call?]?;
        let Culprit::Call(by) = blame.by else { return Some(blame.cause) };
        self.holds[by].map(|root| root.cause)
    }

    /// The operations of a process, and of those beside it on its device, that had ended by `time`. The latest
    /// comes first.
    pub fn ended_by(&self, process: ProcessId, time: Ns) -> impl Iterator<Item = OpId> + '_ {
        self.split_by_end(process, time).0.iter().rev().take(CROWD).copied()
    }

    /// Those that ended after it, the earliest first.
    pub fn ended_after(&self, process: ProcessId, time: Ns) -> impl Iterator<Item = OpId> + '_ {
        self.split_by_end(process, time).1.iter().take(CROWD).copied()
    }

    fn split_by_end(&self, process: ProcessId, time: Ns) -> (&[OpId], &[OpId]) {
        let ops = self.list_of.get(&process).map_or(&[][..], |&list| &self.by_end[list]);
        ops.split_at(ops.partition_point(|&op| self.trace.ops[op].end <= time))
    }

    /// A call that lies within the one before it starts when that has ended.
    pub fn times(&self, id: HostId) -> CallTimes {
        let node = &self.nodes[id];
        let first_start = self.ops(id).first().map(|&op| self.trace.ops[op].start);
        let Some(call) = self.call(id) else {
            let time = first_start.unwrap_or(0);
            return CallTimes { start: time, effect: time, end: time };
        };
        let free = node.previous.and_then(|previous| self.call(previous)).map_or(Ns::MIN, |call| call.end);
        let start = call.start.max(free);
        let end = call.end.max(start);
        let submitted = first_start.unwrap_or(end).clamp(start, end);
        let effect = match node.waits_for {
            _ if node.waits_first => submitted,
            Wait::Op(_) if first_start.is_some() => submitted.min(start + self.typical.launch.unwrap_or(0)),
            Wait::Nothing if !call.kind.orders_streams() => submitted,
            _ => start,
        };
        CallTimes { start, effect, end }
    }

    /// The host's own time before a call: since its thread's last, or since it was woken.
    pub fn gap(&self, id: HostId) -> Option<Interval> {
        let node = &self.nodes[id];
        let since = self.call(node.woken_by.or(node.previous)?)?.end;
        Some((since, self.call(id)?.start.max(since)))
    }

    fn put_calls_in_order(&mut self) {
        let trace = self.trace;
        let (by_call, lone) = ops_by_call(&self.activity);
        let mut first_ops = IdVec::<CallId, u32>::filled(u32::MAX, trace.calls.len());
        for (position, &(call, _)) in by_call.iter().enumerate().rev() {
            first_ops[call] = position as u32;
        }
        let ops_of = |call: CallId| {
            let rest = by_call.get(first_ops[call] as usize..).unwrap_or_default();
            rest.iter().take_while(move |&&(owner, _)| owner == call).map(|&(_, op)| op)
        };

        // The host's own work is the time before the next call, and no node.
        let is_node =
            |&call: &CallId| trace.calls[call].kind != CallKind::HostWork || first_ops[call] != u32::MAX;
        let mut calls: Vec<(Ns, CallId)> =
            trace.calls.ids().filter(is_node).map(|call| (trace.calls[call].start, call)).collect();
        calls.sort_by_key(|&(start, _)| start);
        let mut latest = IdVec::filled(Ns::MIN, trace.threads.len());
        for (time, id) in &mut calls {
            let call = &trace.calls[*id];
            *time = took_effect(trace, call, ops_of(*id).next()).max(latest[call.thread]);
            latest[call.thread] = *time;
        }
        calls.sort_by_key(|&(time, _)| time);

        self.nodes = Vec::with_capacity(lone.len() + calls.len()).into();
        for op in lone {
            self.add_node(None, None, [op].into_iter());
        }
        let mut last_of_thread = IdVec::filled(None, trace.threads.len());
        for (_, call) in calls {
            let last = &mut last_of_thread[trace.calls[call].thread];
            *last = Some(self.add_node(Some(call), *last, ops_of(call)));
        }
    }

    fn add_node(
        &mut self,
        call: Option<CallId>,
        previous: Option<HostId>,
        ops: impl Iterator<Item = OpId>,
    ) -> HostId {
        let id = self.nodes.push(HostNode {
            call,
            first_op: self.submitted.len() as u32,
            previous,
            woken_by: None,
            waits_for: Wait::Nothing,
            waits_first: false,
            last_awaited: None,
        });
        for op in ops {
            self.submitted.push(op);
            self.submitter[op] = id;
        }
        id
    }

    /// Gives each call that was held, other than a sync, what it waited for.
    fn link_held_calls(&mut self) {
        let mut node_of = IdVec::<CallId, HostId>::filled(HostId::FIRST, self.trace.calls.len());
        for (id, node) in self.nodes.with_ids() {
            if let Some(call) = node.call {
                node_of[call] = id;
            }
        }
        for id in self.nodes.ids() {
            let HostNode { call: Some(call), waits_for: Wait::Nothing, .. } = self.nodes[id] else {
                continue;
            };
            let hold = self.holds[call];
            let keeper = match hold.map(|hold| hold.by) {
                Some(Culprit::Call(keeper)) if keeper != call => Some(node_of[keeper]),
                _ => None,
            };
            let cause = hold.map(|hold| hold.cause);
            let is_held_first =
                keeper.is_some() || matches!(cause, Some(Cause::LaunchQueue | Cause::LazyLoading));
            let own = self.ops(id).first().copied();
            let call = &self.trace.calls[call];

            let is_held_itself = hold.is_some() && !is_held_first;
            if let Some(op) = own.filter(|&op| waits_for_own_op(call, &self.trace.ops[op], is_held_itself)) {
                self.await_op(id, op);
                continue;
            }
            if let Some(keeper) = keeper.filter(|&keeper| keeper < id) {
                self.nodes[id].waits_for = Wait::Call(keeper);
            } else if cause.is_some_and(|cause| cause != Cause::Allocation)
                && (own.is_none() || is_held_first)
                && let Some(op) = self.releaser(id)
            {
                self.await_op(id, op);
            }
            self.nodes[id].waits_first = keeper.is_some() || (is_held_first && own.is_some());
        }
    }

    fn await_op(&mut self, id: HostId, op: OpId) {
        self.nodes[id].waits_for = Wait::Op(op);
        self.nodes[id].last_awaited = Some(op);
    }

    /// The operation of a call's process, submitted before it, whose end let the call return.
    fn releaser(&self, id: HostId) -> Option<OpId> {
        let call = self.call(id)?;
        self.ended_during(id, call.start.max(call.end - RELEASE))
    }

    /// The last such operation that ended between `since` and the call's return.
    fn ended_during(&self, id: HostId, since: Ns) -> Option<OpId> {
        let (trace, call) = (self.trace, self.call(id)?);
        let process = trace.threads[call.thread].process;
        let mut ended = self.ended_by(process, call.end + SKEW).take_while(|&op| trace.ops[op].end > since);
        ended.find(|&op| trace.stream(&trace.ops[op]).process == process && self.submitter[op] < id)
    }
}

/// The operations by their calls, and then by their starts. One whose call is missing goes with the one before
/// it in its stream. The second list has those that have none before them either.
fn ops_by_call(activity: &Activity<'_>) -> (Vec<(CallId, OpId)>, Vec<OpId>) {
    let ops = &activity.trace.ops;
    let mut by_call = Vec::with_capacity(ops.len());
    let mut lone = Vec::new();
    for stream in &activity.order {
        let mut call = None;
        for &op in stream {
            call = ops[op].call.or(call);
            match call {
                Some(call) => by_call.push((call, op)),
                None => lone.push(op),
            }
        }
    }
    by_call.sort_by_cached_key(|&(call, op)| (call, ops[op].start));
    lone.sort_by_key(|&op| ops[op].start);
    (by_call, lone)
}

/// A long call may have waited for the driver's lock, while other threads' later calls got ahead of it.
fn took_effect(trace: &Trace, call: &Call, first_op: Option<OpId>) -> Ns {
    // A library's own threads may still be submitting what it waits for.
    let is_library_sync = call.kind == CallKind::Sync && trace.name(call.name) == LIBRARY_SYNC;
    if is_library_sync || matches!(call.kind, CallKind::Barrier | CallKind::Lock) {
        return call.end;
    }
    if call.length() <= SLOWEST_LAUNCH {
        return call.start;
    }
    let Some(op) = first_op.map(|op| &trace.ops[op]) else {
        return if call.kind.orders_streams() { call.end } else { call.start };
    };
    // A copy that waits in the legacy stream lets no call pass it. In any other, it was submitted first.
    let waited_in_stream =
        op.is_pageable() && op.start < call.end && trace.stream(op).kind != StreamKind::Legacy;
    if waited_in_stream { call.start } else { op.start.clamp(call.start, call.end) }
}

fn waits_for_own_op(call: &Call, op: &Op, is_held: bool) -> bool {
    let has_ended = op.end <= call.end + SKEW;
    let is_blocking = call.kind == CallKind::BlockingCopy;
    match op.kind {
        OpKind::Copy { direction: Direction::D2h, pageable } if pageable || is_blocking => has_ended,
        OpKind::Copy { direction: Direction::H2d, pageable: false } if is_blocking => has_ended,
        OpKind::Copy { direction: Direction::H2d, pageable: true } => {
            let staged = op.end - op.length() / tolerances::LAST_STAGED_ONE_IN;
            is_held && call.length() > RELEASE && staged <= call.end + SKEW
        }
        _ => is_held && has_ended,
    }
}

/// A process that has several devices goes with its first.
fn by_end(trace: &Trace) -> (Vec<Vec<OpId>>, FxHashMap<ProcessId, usize>) {
    let mut by_device = FxHashMap::default();
    let mut list_of = FxHashMap::default();
    for (id, stream) in trace.streams.with_ids() {
        let next = by_device.len();
        list_of.entry(stream.process).or_insert(*by_device.entry(trace.device_of(id)).or_insert(next));
    }
    let mut lists = vec![Vec::new(); by_device.len()];
    for (id, op) in trace.ops.with_ids() {
        lists[list_of[&trace.stream(op).process]].push(id);
    }
    lists.iter_mut().for_each(|ops| ops.sort_by_key(|&op| trace.ops[op].end));
    (lists, list_of)
}

fn typical_times(activity: &Activity<'_>) -> Typical {
    let trace = activity.trace;
    let (mut launches, mut latencies, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
    let mut all_gaps = Vec::new();
    for stream in &activity.order {
        let mut free = Ns::MIN;
        for op in stream.iter().map(|&op| &trace.ops[op]) {
            if let Some(call) = trace.call(op).filter(|call| call.kind == CallKind::Launch) {
                launches.push(call.length());
                all_gaps.push(op.start.saturating_sub(free).max(0));
                if free < call.start {
                    latencies.push((op.start - call.end).max(0));
                } else if free > call.end + JITTER {
                    gaps.push((op.start - free).max(0));
                }
            }
            free = op.end;
        }
    }
    Typical {
        launch: median_up_to(launches, SLOWEST_LAUNCH),
        latency: median_up_to(latencies, JITTER),
        gap: median_up_to(gaps, JITTER),
        quick_gap: quickest(all_gaps),
    }
}

/// What the quickest few of these take.
fn quickest(mut times: Vec<Ns>) -> Option<Ns> {
    let rank = times.len() / QUICKEST_ONE_IN;
    (!times.is_empty()).then(|| *times.select_nth_unstable(rank).1)
}

fn median_up_to(mut times: Vec<Ns>, most: Ns) -> Option<Ns> {
    times.retain(|&time| time <= most);
    median_time(times)
}
