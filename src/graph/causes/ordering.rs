//! What CUDA makes an operation wait for outside its own stream: events, graph edges, and the
//! legacy stream's fence.

use std::collections::HashMap;

use crate::{
    base::{
        ids::IdVec,
        units::{Ns, US},
    },
    trace::{Call, CallId, CallKind, Cause, EventId, OpId, ProcessId, StreamId, StreamKind, Trace},
};

/// A call that is no longer than this waited for nothing.
const QUICK_CALL: Ns = 20 * US;

pub type Constraints = IdVec<OpId, Constraint>;

#[derive(Debug, Clone, Copy)]
pub struct Constraint {
    /// For a graph's work: when the earlier work of the graph's own stream ended.
    pub not_before: Ns,
    /// Of the operations that it is ordered behind, the one that ended last.
    pub behind: Option<Predecessor>,
    /// Its process made a stream wait for an event, and the trace does not say which or for what.
    pub blind_wait: bool,
}

/// An operation that another must follow, and why.
#[derive(Debug, Clone, Copy)]
pub struct Predecessor {
    pub op: OpId,
    pub cause: Cause,
}

/// What each operation of a trace was ordered behind.
pub fn constraints(trace: &Trace) -> Constraints {
    let mut submits = Vec::new();
    for (id, op) in trace.ops.with_ids() {
        if let Some(call) = op.call {
            submits.push(Submit { call, op: id });
        }
    }
    submits.sort();

    let mut calls: Vec<CallId> = trace.calls.ids().collect();
    calls.sort_by_cached_key(|&call| took_effect(trace, call, &submits));

    let mut replay = Replay::new(trace);
    for id in calls {
        let call = &trace.calls[id];
        match call.kind {
            CallKind::Record | CallKind::TimingRecord => replay.record_event(call),
            CallKind::Wait => replay.wait_for_event(call),
            _ => {}
        }
        replay.submit(call, submits_of(&submits, id));
    }
    replay.add_graph_edges();
    replay.constraints
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Submit {
    call: CallId,
    op: OpId,
}

/// A long call may have waited for the driver's lock, while other threads' later calls got ahead of it.
fn took_effect(trace: &Trace, id: CallId, submits: &[Submit]) -> Ns {
    let call = &trace.calls[id];
    if call.length() <= QUICK_CALL {
        return call.start;
    }
    let Some(first) = submits_of(submits, id).first() else {
        return if call.kind.orders_streams() { call.end } else { call.start };
    };
    // A copy that waits in the legacy stream lets no call pass it. In any other, it was submitted first.
    let op = &trace.ops[first.op];
    let waited_in_stream =
        op.is_pageable() && op.start < call.end && trace.stream(op).kind != StreamKind::Legacy;
    if waited_in_stream { call.start } else { op.start.clamp(call.start, call.end) }
}

fn submits_of(sorted: &[Submit], call: CallId) -> &[Submit] {
    let rest = &sorted[sorted.partition_point(|submit| submit.call < call)..];
    &rest[..rest.iter().take_while(|submit| submit.call == call).count()]
}

#[derive(Default, Clone, Copy)]
struct StreamState {
    /// The last-ending operation that anything issued here from now on must follow.
    tail: Option<OpId>,
    /// What waits and fences have added since the stream's last operation.
    behind: Option<Predecessor>,
    blind_waits_seen: u32,
}

/// For one process: the tail of its legacy stream, and of all its blocking streams.
#[derive(Default, Clone, Copy)]
struct Fence {
    legacy: Option<OpId>,
    blocking: Option<OpId>,
}

/// CUDA's bookkeeping, as the calls are made again in their order.
struct Replay<'a> {
    trace: &'a Trace,
    streams: IdVec<StreamId, StreamState>,
    fences: HashMap<ProcessId, Fence>,
    /// The tail of the stream in which each event was last recorded.
    events: HashMap<EventId, Option<OpId>>,
    blind_waits: HashMap<ProcessId, u32>,
    constraints: Constraints,
}

impl<'a> Replay<'a> {
    fn new(trace: &'a Trace) -> Self {
        let free = Constraint { not_before: Ns::MIN, behind: None, blind_wait: false };
        Self {
            trace,
            streams: IdVec::filled(StreamState::default(), trace.streams.len()),
            fences: HashMap::new(),
            events: HashMap::new(),
            blind_waits: HashMap::new(),
            constraints: IdVec::filled(free, trace.ops.len()),
        }
    }

    fn record_event(&mut self, call: &Call) {
        let (Some(stream), Some(event)) = (call.stream, call.event) else { return };
        self.enter(stream);
        self.leave(stream, None);
        self.events.insert(event, self.streams[stream].tail);
    }

    fn wait_for_event(&mut self, call: &Call) {
        let recorded = call.event.and_then(|event| self.events.get(&event).copied());
        let (Some(stream), Some(tail)) = (call.stream, recorded) else {
            *self.blind_waits.entry(self.trace.threads[call.thread].process).or_default() += 1;
            return;
        };
        self.enter(stream);
        self.follow(stream, tail, Cause::EventWait);
        self.leave(stream, None);
    }

    fn submit(&mut self, call: &Call, submits: &[Submit]) {
        let Some(first) = submits.first() else { return };
        let stream = call.stream.unwrap_or(self.trace.ops[first.op].stream);
        self.enter(stream);

        let process = self.trace.threads[call.thread].process;
        let blind_waits = self.blind_waits.get(&process).copied().unwrap_or(0);
        let StreamState { tail, behind, blind_waits_seen } = self.streams[stream];
        self.streams[stream] = StreamState { tail, behind: None, blind_waits_seen: blind_waits };

        let follows_tail = call.kind == CallKind::GraphLaunch && behind.is_none();
        let constraint = Constraint {
            not_before: if follows_tail { self.end(tail) } else { Ns::MIN },
            behind,
            blind_wait: blind_waits != blind_waits_seen,
        };
        for &Submit { op, .. } in submits {
            self.constraints[op] = constraint;
            if self.trace.ops[op].stream != stream && call.stream.is_some() {
                // The stream that a graph is launched in waits for all its branches.
                self.follow(stream, Some(op), Cause::EventWait);
            }
            self.leave(stream, Some(op));
        }
    }

    fn add_graph_edges(&mut self) {
        for &(before, after) in &self.trace.edges {
            let known = self.constraints[after].behind.map(|known| known.op);
            if self.end(Some(before)) > self.end(known) {
                self.constraints[after].behind = Some(Predecessor { op: before, cause: Cause::EventWait });
            }
        }
    }

    /// Every action in a stream passes the fence, whether it is work, a record or a wait.
    fn enter(&mut self, id: StreamId) {
        let stream = &self.trace.streams[id];
        let fence = self.fence(stream.process);
        if stream.kind == StreamKind::Legacy {
            self.follow(id, fence.blocking, Cause::LegacyStream);
        } else if stream.kind.is_fenced() {
            self.follow(id, fence.legacy, Cause::LegacyStream);
        }
    }

    /// Orders what comes next in a stream behind `op`.
    fn follow(&mut self, stream: StreamId, op: Option<OpId>, cause: Cause) {
        if self.end(op) > self.end(self.streams[stream].tail) {
            self.streams[stream].tail = op;
            self.streams[stream].behind = op.map(|op| Predecessor { op, cause });
        }
    }

    /// Ends an action, which added `op` to the stream, and moves the fence on.
    fn leave(&mut self, id: StreamId, op: Option<OpId>) {
        if self.end(op) > self.end(self.streams[id].tail) {
            self.streams[id].tail = op;
            self.streams[id].behind = None;
        }

        let stream = &self.trace.streams[id];
        let tail = self.streams[id].tail;
        let mut fence = self.fence(stream.process);
        if stream.kind == StreamKind::Legacy {
            fence.legacy = self.later(fence.legacy, tail);
        } else if stream.kind.is_fenced() {
            fence.blocking = self.later(fence.blocking, tail);
        } else {
            return;
        }
        self.fences.insert(stream.process, fence);
    }

    fn fence(&self, process: ProcessId) -> Fence {
        self.fences.get(&process).copied().unwrap_or_default()
    }

    fn end(&self, op: Option<OpId>) -> Ns {
        op.map_or(Ns::MIN, |op| self.trace.ops[op].end)
    }

    fn later(&self, a: Option<OpId>, b: Option<OpId>) -> Option<OpId> {
        if self.end(b) > self.end(a) { b } else { a }
    }
}
