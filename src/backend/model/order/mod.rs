//! What an operation must follow: its stream, events, the legacy fence, graph edges, and its work queue.

mod nodes;
mod queues;

use std::{collections::VecDeque, mem};

pub use self::nodes::node_of;
use self::{
    nodes::{Nodes, QueueId, State},
    queues::{QueueKind, Queues},
};
use super::{
    profile::Profile,
    timeline::{Due, NodeId, Timeline},
};
use crate::{
    base::{ids::IdVec, units::Ns},
    plan::{Graph, Op, Plan, Task},
    trace::{Cause, EventId, OpId, ProcessId, StreamId, StreamKind, ThreadId},
};

/// How many timing events can be pending directly behind the host functions of a stream.
const MOST_EVENTS_BEHIND_HOST_FUNCS: usize = 56;

#[derive(Default, Clone)]
struct Process {
    legacy_tail: Option<NodeId>,
    /// The blocking streams that have been used since the legacy stream was.
    unfenced: Vec<StreamId>,
    /// What the last device sync waited for, and the streams that have been used since.
    synced: Option<NodeId>,
    unsynced: Vec<StreamId>,
}

#[derive(Default, Clone)]
struct Stream {
    /// What the next thing in the stream must follow.
    tail: Option<NodeId>,
    /// The legacy stream's tail when this stream last passed the fence.
    fence_passed: Option<NodeId>,
    /// Whether it is in its process's lists.
    is_unfenced: bool,
    is_unsynced: bool,
    /// The latest of its timing events that directly follow host functions.
    events_behind_host_funcs: VecDeque<NodeId>,
}

/// How soon an operation can start.
struct Latency {
    /// From the end of what it follows.
    gap: Ns,
    /// From its call.
    start: Ns,
}

pub struct Order<'a> {
    plan: &'a Plan,
    profile: &'a Profile,
    nodes: Nodes,
    queues: Queues<'a>,
    streams: IdVec<StreamId, Stream>,
    processes: IdVec<ProcessId, Process>,
    events: IdVec<EventId, Option<NodeId>>,
}

impl<'a> Order<'a> {
    pub fn new(plan: &'a Plan, profile: &'a Profile) -> Self {
        Self {
            plan,
            profile,
            nodes: Nodes::new(plan.ops.len()),
            queues: Queues::new(plan, profile),
            streams: IdVec::filled(Stream::default(), plan.streams.len()),
            processes: IdVec::filled(Process::default(), plan.processes() as usize),
            events: IdVec::filled(None, plan.events as usize),
        }
    }

    /// `None` for a marker.
    pub fn op_of(&self, node: NodeId) -> Option<OpId> {
        self.nodes.op_of(node)
    }

    pub fn has_ended(&self, node: NodeId) -> bool {
        self.nodes.has_ended(node)
    }

    pub fn op_has_ended(&self, op: OpId) -> bool {
        self.has_ended(node_of(op))
    }

    /// Why an operation followed the last thing that it waited for.
    pub fn last_followed_for(&self, op: OpId) -> Cause {
        self.nodes.all[node_of(op)].held_for
    }

    pub fn recorded(&self, event: EventId) -> Option<NodeId> {
        self.events[event]
    }

    /// Makes a stream's next work follow `node` too.
    pub fn follow(&mut self, stream: StreamId, node: Option<NodeId>, cause: Cause, now: Ns) {
        if self.nodes.pending(node).is_some() {
            let tail = self.streams[stream].tail;
            self.streams[stream].tail = self.nodes.join(&[(tail, Cause::None), (node, cause)], now);
        }
    }

    /// Passes the legacy fence, as every action in a stream must, and gives the stream's tail.
    fn pass_fence(&mut self, stream: StreamId, now: Ns) -> Option<NodeId> {
        let kind = self.plan.streams[stream].kind;
        let process = &mut self.processes[self.plan.streams[stream].process];
        if kind == StreamKind::Legacy {
            for other in mem::take(&mut process.unfenced) {
                self.streams[other].is_unfenced = false;
                self.follow(stream, self.streams[other].tail, Cause::LegacyStream, now);
            }
        } else if kind.is_fenced() && self.streams[stream].fence_passed != process.legacy_tail {
            let fence = process.legacy_tail;
            self.streams[stream].fence_passed = fence;
            self.follow(stream, fence, Cause::LegacyStream, now);
        }
        self.streams[stream].tail
    }

    /// Ends every action in a stream.
    fn set_tail(&mut self, id: StreamId, tail: Option<NodeId>) {
        let kind = self.plan.streams[id].kind;
        let process = &mut self.processes[self.plan.streams[id].process];
        let stream = &mut self.streams[id];
        stream.tail = tail;
        if kind == StreamKind::Legacy {
            process.legacy_tail = tail;
        } else if kind.is_fenced() && !stream.is_unfenced {
            stream.is_unfenced = true;
            process.unfenced.push(id);
        }
        if !stream.is_unsynced {
            stream.is_unsynced = true;
            process.unsynced.push(id);
        }
    }

    /// A node that ends when everything that a process has submitted so far has.
    pub fn all_work(&mut self, process: ProcessId, now: Ns) -> Option<NodeId> {
        let process = &mut self.processes[process];
        let mut tails = vec![(process.synced, Cause::None)];
        for stream in process.unsynced.drain(..) {
            self.streams[stream].is_unsynced = false;
            tails.push((self.streams[stream].tail, Cause::None));
        }
        process.synced = self.nodes.join(&tails, now);
        process.synced
    }

    /// Waiting for the legacy stream waits for the blocking streams too.
    pub fn tail_for_sync(&mut self, stream: StreamId, now: Ns) -> Option<NodeId> {
        if self.plan.streams[stream].kind == StreamKind::Legacy {
            self.pass_fence(stream, now)
        } else {
            self.streams[stream].tail
        }
    }

    /// Has a thread's call return `wake` after `node` has ended.
    pub fn wake_after(&mut self, node: NodeId, thread: ThreadId, wake: Ns, now: Ns) {
        if let Some(marker) = self.nodes.join(&[(Some(node), Cause::None)], now) {
            self.nodes.all[marker].wakes = Some(thread);
            self.nodes.all[marker].gap = wake;
        }
    }

    pub fn tail(&self, stream: StreamId) -> Option<NodeId> {
        self.streams[stream].tail
    }

    /// If the stream has too many timing events, gives the one that the call must wait for.
    pub fn record(&mut self, event: EventId, stream: StreamId, timing: bool, now: Ns) -> Option<NodeId> {
        let mut tail = self.pass_fence(stream, now);
        let before = tail.and_then(|tail| self.op_of(tail));
        // A timing event is an entry of the work queue, and waits there for its stream.
        if timing && let Some(marker) = self.nodes.join(&[(tail, Cause::None)], now) {
            self.enqueue(marker, QueueKind::Compute, stream, now);
            self.nodes.all[marker].gap = self.profile.device_ns.gap;
            tail = Some(marker);
            if before.is_some_and(|op| is_host_func(&self.plan.ops[op])) {
                self.streams[stream].events_behind_host_funcs.push_back(marker);
            }
        }
        self.events[event] = tail;
        self.set_tail(stream, tail);

        let events = &mut self.streams[stream].events_behind_host_funcs;
        if events.len() > MOST_EVENTS_BEHIND_HOST_FUNCS { events.pop_front() } else { None }
    }

    pub fn wait(&mut self, event: EventId, stream: StreamId, now: Ns) {
        self.pass_fence(stream, now);
        self.follow(stream, self.events[event], Cause::EventWait, now);
        self.set_tail(stream, self.streams[stream].tail);
    }

    fn enqueue(&mut self, node: NodeId, kind: QueueKind, stream: StreamId, now: Ns) {
        let queue = self.queues.choose(kind, stream, now);
        self.queues.push(queue, node, stream, now);
        self.nodes.all[node].queue = Some(queue);
    }

    /// `None` if the operation passes through no work queue.
    fn queue_kind(&self, op: OpId) -> Option<QueueKind> {
        QueueKind::of(self.plan.ops[op].task)
    }

    /// The queue that an operation would go to, if it has no room.
    pub fn full_queue(&self, op: OpId, now: Ns) -> Option<QueueId> {
        let queue = self.queues.choose(self.queue_kind(op)?, self.plan.ops[op].stream, now);
        self.queues.is_full(queue).then_some(queue)
    }

    /// Has the thread try its call again when something leaves the queue.
    pub fn wait_for_room(&mut self, queue: QueueId, thread: ThreadId) {
        self.queues.all[queue].blocked.push(thread);
    }

    pub fn wake_threads_waiting_for(&mut self, queue: QueueId, timeline: &mut Timeline) {
        for thread in self.queues.all[queue].blocked.drain(..) {
            timeline.schedule_in(0, Due::CallTakesEffect(thread));
        }
    }

    pub fn submit(&mut self, op: OpId, timeline: &mut Timeline) -> NodeId {
        let stream = self.plan.ops[op].stream;
        let node = node_of(op);
        let tail = self.pass_fence(stream, timeline.now);
        self.nodes.link(tail, node, Cause::None);
        if let Some(kind) = self.queue_kind(op) {
            self.enqueue(node, kind, stream, timeline.now);
        }
        let before = tail.and_then(|tail| self.op_of(tail));
        self.arm(op, self.latency(op, before, self.profile.device_ns.gap), timeline);
        self.set_tail(stream, Some(node));
        node
    }

    /// A graph's nodes do not pass through the work queues. Gives the node that ends with the graph.
    pub fn submit_graph(&mut self, graph: &Graph, timeline: &mut Timeline) -> Option<NodeId> {
        let tail = self.pass_fence(graph.stream, timeline.now);
        let mut roots = 0;
        let mut all = Vec::new();
        for (op, before) in self.plan.predecessors(graph) {
            for &other in &before {
                let is_same_branch = self.plan.ops[other].stream == self.plan.ops[op].stream;
                let cause = if is_same_branch { Cause::None } else { Cause::EventWait };
                self.nodes.link(Some(node_of(other)), node_of(op), cause);
            }
            let mut latency;
            if let Some(&first) = before.first() {
                latency = self.latency(op, Some(first), self.profile.device_ns.graph_gap);
            } else {
                self.nodes.link(tail, node_of(op), Cause::None);
                latency = self.latency(op, None, self.profile.device_ns.gap);
                latency.start += roots * self.profile.host_ns.graph_branch;
                roots += 1;
            }
            self.arm(op, latency, timeline);
            all.push((Some(node_of(op)), Cause::None));
        }
        let end = self.nodes.join(&all, timeline.now);
        self.set_tail(graph.stream, end);
        end
    }

    /// `before` is the operation that `op` directly follows.
    fn latency(&self, op: OpId, before: Option<OpId>, usual_gap: Ns) -> Latency {
        let latencies = &self.profile.device_ns;
        let op = &self.plan.ops[op];
        let before = before.map(|before| &self.plan.ops[before]);
        if self.plan.kernel(op).is_some_and(|kernel| kernel.code.waits)
            && let Some(earlier) = before.and_then(|before| self.plan.kernel(before))
        {
            let gap = if earlier.code.triggers { latencies.triggered_gap } else { latencies.dependent_gap };
            return Latency { gap: gap.min(usual_gap), start: latencies.start };
        }
        Latency { gap: usual_gap, start: latencies.start }
    }

    /// Sets the latency of an operation that has just been linked.
    fn arm(&mut self, op: OpId, latency: Latency, timeline: &mut Timeline) {
        let node = &mut self.nodes.all[node_of(op)];
        node.gap = latency.gap;
        node.ready_at = timeline.now + latency.start;
        node.held_since = timeline.now;
        if node.follows_nothing() {
            timeline.schedule_at(node.ready_at, Due::NodeIsReady(node_of(op)));
        }
    }

    /// Gives the node's work queue, if it is in one.
    pub fn mark_ready(&mut self, node: NodeId, now: Ns) -> Option<QueueId> {
        let node = &mut self.nodes.all[node];
        node.state = State::Ready;
        node.ready_at = now;
        node.queue
    }

    /// Takes the first node of a queue if it is ready, and tells since when it has been.
    pub fn take_ready_head(&mut self, queue: QueueId) -> Option<(NodeId, Ns)> {
        let waiting = &mut self.queues.all[queue].nodes;
        let head = *waiting.front()?;
        if self.nodes.all[head].state != State::Ready {
            return None;
        }
        waiting.pop_front();
        Some((head, self.nodes.all[head].ready_at))
    }

    pub fn end(&mut self, op: OpId, timeline: &mut Timeline) {
        self.nodes.end(node_of(op), timeline);
    }

    pub fn end_marker(&mut self, marker: NodeId, timeline: &mut Timeline) {
        self.nodes.end(marker, timeline);
    }
}

fn is_host_func(op: &Op) -> bool {
    matches!(op.task, Task::HostFunc { .. })
}
