//! What each operation followed, and what each sync and wait was for. Where the trace names that, it must
//! agree with the times. Where it does not, the times tell.

use std::{collections::HashMap, mem};

use super::{
    Edge, EdgeKind, Graph, HostId, Wait,
    tolerances::{JITTER, LATENCY, RELEASE, SIMULTANEOUS, SKEW},
};
use crate::{
    base::{ids::IdVec, units::Ns},
    graph::{
        blame::Evidence,
        stream_order::{self, StreamOrder},
    },
    import::meanings,
    trace::{Call, CallKind, EventId, OpId, ProcessId, StreamId, ThreadId, Timing},
};

/// The last-ending operation that a stream's next action follows, and how the stream came to follow it.
type Last = Option<(OpId, EdgeKind)>;

#[derive(Clone, Default)]
struct Stream {
    /// How many of its operations have been submitted.
    submitted: usize,
    /// How many waits for unknown events its process had made by then.
    blind_waits_seen: u32,
    /// What such waits were most likely for.
    guesses: Vec<OpId>,
}

#[derive(Clone, Copy, Default)]
struct Thread {
    last_submitted: Option<OpId>,
    /// Since then, it has made some stream wait for something.
    has_blind_wait: bool,
}

struct Linker<'g, 'a> {
    graph: &'g mut Graph<'a>,
    order: StreamOrder<Last>,
    streams: IdVec<StreamId, Stream>,
    threads: IdVec<ThreadId, Thread>,
    /// The latest record of each event, and what it stands behind.
    events: HashMap<EventId, (HostId, Option<OpId>)>,
    blind_waits: HashMap<ProcessId, u32>,
    /// A stream that each process has used.
    used_streams: HashMap<ProcessId, StreamId>,
    /// For each operation, the one that started before it in its stream.
    ahead: IdVec<OpId, Option<OpId>>,
}

pub fn link(graph: &mut Graph<'_>) {
    let trace = graph.trace;
    let mut ahead = IdVec::filled(None, trace.ops.len());
    for pair in graph.activity.order.iter().flat_map(|stream| stream.windows(2)) {
        ahead[pair[1]] = Some(pair[0]);
    }
    let mut linker = Linker {
        graph,
        order: StreamOrder::new(&stream_order::roles(trace)),
        streams: IdVec::filled(Stream::default(), trace.streams.len()),
        threads: IdVec::filled(Thread::default(), trace.threads.len()),
        events: HashMap::new(),
        blind_waits: HashMap::new(),
        used_streams: trace.streams.with_ids().rev().map(|(id, stream)| (stream.process, id)).collect(),
        ahead,
    };
    for &(from, to) in &trace.edges {
        linker.add_edge(Edge { to, from, kind: EdgeKind::GraphNode, evidence: Evidence::Observed });
    }
    for id in linker.graph.nodes.ids() {
        linker.read(id);
    }
    graph.edges.sort_unstable();
    graph.edges.dedup_by_key(|edge| (edge.to, edge.from));
}

impl Linker<'_, '_> {
    fn read(&mut self, id: HostId) {
        let call = self.graph.call(id);
        if !self.graph.ops(id).is_empty() {
            return self.submit(id, call);
        }
        let Some(call) = call else { return };
        match call.kind {
            CallKind::Record | CallKind::TimingRecord => self.record(id, call),
            CallKind::Wait => self.wait(id, call),
            CallKind::Sync => self.sync(id, call),
            CallKind::Free => {
                // A free waits for the device, unless the trace shows that this one did not.
                if let Some((wait, last)) = self.device(call).filter(|&(_, last)| self.had_ended(last, call))
                {
                    self.set_wait(id, wait, last);
                }
            }
            _ => {}
        }
    }

    fn end(&self, op: Option<OpId>) -> Ns {
        op.map_or(Ns::MIN, |op| self.graph.trace.ops[op].end)
    }

    fn had_ended(&self, op: Option<OpId>, call: &Call) -> bool {
        self.end(op) <= call.end + SKEW
    }

    fn later(&self, known: Last, other: Last) -> Last {
        if self.end(other.map(|(op, _)| op)) > self.end(known.map(|(op, _)| op)) { other } else { known }
    }

    fn enter(&mut self, stream: StreamId) -> Last {
        let ops = &self.graph.trace.ops;
        let mut last: Last = None;
        self.order.enter(stream, |node, how| {
            if let Some((op, kind)) = node
                && last.is_none_or(|(known, _)| ops[op].end > ops[known].end)
            {
                last = Some((op, if how == EdgeKind::Stream { kind } else { how }));
            }
        });
        last
    }

    /// An action that takes no time still passes the fence, and moves it on.
    fn put_mark(&mut self, stream: StreamId) -> Last {
        let last = self.enter(stream);
        self.order.push(stream, last);
        last
    }

    fn record(&mut self, id: HostId, call: &Call) {
        let (Some(stream), Some(event)) = (call.stream, call.event) else { return };
        let last = self.put_mark(stream);
        self.events.insert(event, (id, last.map(|(op, _)| op)));
    }

    fn wait(&mut self, id: HostId, call: &Call) {
        let record = call.event.and_then(|event| self.events.get(&event).copied());
        let (Some(stream), Some((record, behind))) = (call.stream, record) else {
            *self.blind_waits.entry(self.graph.trace.threads[call.thread].process).or_default() += 1;
            match call.stream {
                Some(stream) => self.streams[stream].guesses.extend(self.threads[call.thread].last_submitted),
                None => self.threads[call.thread].has_blind_wait = true,
            }
            return;
        };
        let next = self.graph.activity.order[stream].get(self.streams[stream].submitted);
        if next.is_some_and(|&op| self.graph.trace.ops[op].start + SKEW < self.end(behind)) {
            return;
        }
        let own = self.enter(stream);
        self.order.push(stream, self.later(own, behind.map(|op| (op, EdgeKind::Event))));
        self.graph.nodes[id].waits_for = Wait::InStream(record);
    }

    /// A sync waits for what it names, unless the trace shows that it waited for more, or for less.
    fn sync(&mut self, id: HostId, call: &Call) {
        let named = self.named_by(call).filter(|&(_, last)| self.had_ended(last, call));
        let releaser = self.graph.releaser(id);
        match named {
            Some((wait, last))
                if self.end(last) <= call.start || self.end(releaser) <= self.end(last) + SKEW =>
            {
                self.set_wait(id, wait, last);
            }
            _ => {
                let own =
                    self.threads[call.thread].last_submitted.filter(|&op| self.had_ended(Some(op), call));
                if let Some(op) = releaser.or_else(|| self.graph.ended_during(id, call.start)).or(own) {
                    self.graph.await_op(id, op);
                }
            }
        }
    }

    fn set_wait(&mut self, id: HostId, wait: Wait, last: Option<OpId>) {
        self.graph.nodes[id].waits_for = wait;
        self.graph.nodes[id].last_awaited = last;
    }

    fn named_by(&mut self, sync: &Call) -> Option<(Wait, Option<OpId>)> {
        if let Some(&(record, last)) = sync.event.and_then(|event| self.events.get(&event)) {
            return Some((Wait::Event(record), last));
        }
        if meanings::syncs_device(self.graph.trace.name(sync.name)) {
            return self.device(sync);
        }
        let stream = sync.stream.filter(|_| sync.event.is_none())?;
        let mut last = None;
        self.order.pending(stream, |node, _| last = self.later(last, node));
        Some((Wait::Stream(stream), last.map(|(op, _)| op)))
    }

    /// The device is the one that the thread last gave work to.
    fn device(&mut self, call: &Call) -> Option<(Wait, Option<OpId>)> {
        let trace = self.graph.trace;
        let last_used = self.threads[call.thread].last_submitted.map(|op| trace.ops[op].stream);
        let stream = last_used.or(self.used_streams.get(&trace.threads[call.thread].process).copied())?;
        let mut pending = Vec::new();
        self.order.drain_device(stream, |node| pending.push(node));
        let last = pending.into_iter().fold(None, |last, node| self.later(last, node));
        self.order.synced(stream, Some(last));
        Some((Wait::Device(stream), last.map(|(op, _)| op)))
    }

    fn submit(&mut self, id: HostId, call: Option<&Call>) {
        let trace = self.graph.trace;
        let first = self.graph.ops(id)[0];
        let graph_launch = call.filter(|call| call.kind == CallKind::GraphLaunch);
        let launched_in = graph_launch.map(|call| call.stream.unwrap_or(trace.ops[first].stream));
        let before_graph = launched_in.map(|stream| self.put_mark(stream));

        for position in 0..self.graph.ops(id).len() {
            let op = self.graph.ops(id)[position];
            let stream = trace.ops[op].stream;
            let last = before_graph.unwrap_or_else(|| self.enter(stream));
            // Threads that race for a stream can have entered it in either order, so its order is the GPU's.
            self.follow(op, self.ahead[op].map(|ahead| (ahead, EdgeKind::Stream)));
            self.follow(
                op,
                last.filter(|&(from, kind)| kind != EdgeKind::Stream || trace.ops[from].stream != stream),
            );
            let tail = self.later(Some((op, EdgeKind::Stream)), last.map(|(op, _)| (op, EdgeKind::Stream)));
            self.order.push_graph_node(stream, launched_in.unwrap_or(stream), tail);
            self.streams[stream].submitted += 1;

            if launched_in.is_some() && trace.edges.is_empty() && trace.ops[op].timing == Timing::Profiler {
                self.infer_branch(id, op);
            }
            if let Some(call) = call {
                self.infer_events(id, call, op);
                self.threads[call.thread] = Thread { last_submitted: Some(op), has_blind_wait: false };
            }
        }
    }

    fn follow(&mut self, to: OpId, last: Last) {
        if let Some((from, kind)) = last {
            self.note(Edge { to, from, kind, evidence: Evidence::Observed });
        }
    }

    /// Keeps the edge from what ended last, and that of the stream itself where they tie.
    fn note(&mut self, edge: Edge) {
        let known = self.graph.follows[edge.to];
        let rank = |edge: Edge| (self.end(Some(edge.from)), edge.kind == EdgeKind::Stream);
        if known.is_none_or(|known| rank(edge) > rank(known)) {
            self.graph.follows[edge.to] = Some(edge);
        }
    }

    fn add_edge(&mut self, edge: Edge) {
        self.note(edge);
        self.graph.edges.push(edge);
    }

    fn followed_until(&self, op: OpId) -> Ns {
        self.end(self.graph.follows[op].map(|edge| edge.from))
    }

    /// With no edges in the trace: a node that starts on an idle branch, as another branch's node ends.
    fn infer_branch(&mut self, launch: HostId, to: OpId) {
        let ops = &self.graph.trace.ops;
        let free = self.followed_until(to);
        if ops[to].start <= free.saturating_add(LATENCY) {
            return;
        }
        let since = free.max(ops[to].start - RELEASE);
        let from = (self
            .graph
            .ended_by(self.graph.trace.stream(&ops[to]).process, ops[to].start)
            .take_while(|&op| ops[op].end > since))
        .find(|&op| self.graph.submitter[op] == launch && ops[op].start < ops[to].start);
        if let Some(from) = from {
            self.add_edge(Edge { to, from, kind: EdgeKind::GraphNode, evidence: Evidence::Inferred });
        }
    }

    /// After waits for events that the trace does not name. Most likely the next work follows the thread's
    /// last, if the times agree. And work that starts just as another stream's ends was waiting for that.
    fn infer_events(&mut self, id: HostId, call: &Call, to: OpId) {
        if self.blind_waits.is_empty() {
            return;
        }
        let trace = self.graph.trace;
        let op = &trace.ops[to];
        let edge = |from| Edge { to, from, kind: EdgeKind::Event, evidence: Evidence::Inferred };
        let thread = self.threads[call.thread];
        let mut guesses = mem::take(&mut self.streams[op.stream].guesses);
        guesses.extend(thread.last_submitted.filter(|_| thread.has_blind_wait));
        guesses.retain(|&from| trace.ops[from].stream != op.stream && trace.ops[from].end <= op.start + SKEW);
        self.graph.edges.extend(guesses.into_iter().map(edge));

        let process = trace.stream(op).process;
        let blind_waits = self.blind_waits.get(&process).copied().unwrap_or(0);
        let has_waited =
            mem::replace(&mut self.streams[op.stream].blind_waits_seen, blind_waits) != blind_waits;
        let ready = self.followed_until(to).max(call.end);
        if !has_waited || op.start - ready <= LATENCY {
            return;
        }
        let since = ready.max(op.start - JITTER);
        let from = (self
            .graph
            .ended_by(process, op.start + SIMULTANEOUS)
            .take_while(|&from| trace.ops[from].end > since))
        .find(|&from| self.graph.submitter[from] < id && trace.stream(&trace.ops[from]).process == process);
        if let Some(from) = from {
            self.add_edge(edge(from));
        }
    }
}
