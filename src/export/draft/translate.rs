//! Gives each moment of a trace the steps of an experiment that wait as the graph says that it did.

use std::collections::{BTreeMap, HashMap};

use super::{
    graphs,
    moments::{self, Moment},
    stalls::{self, Stall},
    step::{Event, MomentId, Step},
};
use crate::{
    base::{
        ids::IdVec,
        units::{Ns, US},
    },
    graph::{
        EdgeKind, Graph, HostId, Wait,
        causes::{self, Evidence},
    },
    import::meanings,
    trace::{Call, CallKind, Cause, OpId, StreamId, StreamKind},
};

/// What a step costs the host when an experiment runs. The rest of a traced call's time is host work.
const SUBMIT_COST: Ns = 4 * US;
const EVENT_COST: Ns = US;
const FREE_COST: Ns = 10 * US;
const WAKE_COST: Ns = 10 * US;

pub struct Translation {
    /// In order of time.
    pub moments: Vec<Moment>,
    /// Whether one thread waits on an event that another records.
    pub shares_events: bool,
    pub stalls: BTreeMap<OpId, Stall>,
}

pub fn steps(graph: &Graph<'_>) -> Translation {
    let moments = moments::in_order(graph);
    let mut translator = Translator {
        graph,
        stalls: stalls::find(graph.trace, &causes::losses(graph)),
        moment_of_call: moments.with_ids().filter_map(|(at, moment)| Some((moment.node?, at))).collect(),
        moment_of_op: HashMap::new(),
        moments,
        shares_events: false,
    };
    for at in translator.moments.ids() {
        if !translator.moments[at].ops.is_empty() {
            translator.submit(at);
        } else if let Some(steps) = translator.manage_memory(at) {
            translator.moments[at].steps = steps;
        } else if let Some(step) = translator.wait(at) {
            translator.moments[at].steps.push(step);
        }
    }
    let Translator { moments, shares_events, stalls, .. } = translator;
    Translation { moments: moments.into_iter().collect(), shares_events, stalls }
}

struct Translator<'a> {
    graph: &'a Graph<'a>,
    stalls: BTreeMap<OpId, Stall>,
    moments: IdVec<MomentId, Moment>,
    moment_of_call: HashMap<HostId, MomentId>,
    /// For the operations that have been issued so far.
    moment_of_op: HashMap<OpId, MomentId>,
    shares_events: bool,
}

impl<'a> Translator<'a> {
    fn call(&self, at: MomentId) -> Option<&'a Call> {
        self.graph.call(self.moments[at].node?)
    }

    /// A call that waited for the driver's lock will do so again by itself.
    fn hold(&self, at: MomentId) -> Option<Cause> {
        Some(self.graph.hold(self.moments[at].call?)?.cause).filter(|&cause| cause != Cause::DriverLock)
    }

    /// An allocation or a free. A free that found nothing to wait for would wait once a sync before it is gone.
    fn manage_memory(&self, at: MomentId) -> Option<Vec<Step>> {
        let call = self.call(at).filter(|call| matches!(call.kind, CallKind::Alloc | CallKind::Free))?;
        let node = &self.graph.nodes[self.moments[at].node?];
        let awaited_until =
            node.last_awaited.map_or(call.start, |op| self.graph.trace.ops[op].end.max(call.start));
        let own_time = (call.end - awaited_until).max(0);
        if node.waits_for == Wait::Nothing {
            return Some(vec![Step::Memory(own_time)]);
        }
        Some(vec![Step::Free, Step::Memory((own_time - FREE_COST).max(0))])
    }

    /// A call that gave no op. Where it gives no step either, its time becomes host work.
    fn wait(&mut self, at: MomentId) -> Option<Step> {
        let trace = self.graph.trace;
        let (call, node) = (self.call(at)?, &self.graph.nodes[self.moments[at].node?]);
        let awaited_until = node.last_awaited.map_or(call.start, |op| trace.ops[op].end.max(call.start));
        if call.kind == CallKind::Sync {
            // Waiting beyond the end of this trace's work was for other work, and is host time.
            self.moments[at].end = call.end.min(awaited_until + WAKE_COST);
        }
        match (call.kind, node.waits_for) {
            (CallKind::Load, _) => Some(Step::Load(call.length())),
            (_, Wait::InStream(record)) => {
                let (event, stream) = (self.event_of(record, at)?, call.stream?);
                self.moments[at].end = call.start + EVENT_COST;
                Some(Step::Wait { event, stream })
            }
            (CallKind::Sync, Wait::Stream(stream)) => Some(Step::SyncStream(stream)),
            (CallKind::Sync, Wait::Device(_)) => Some(Step::SyncDevice),
            (CallKind::Sync, Wait::Event(record)) => self.event_of(record, at).map(Step::SyncEvent),
            (CallKind::Sync, Wait::Op(op)) if meanings::syncs_event(trace.name(call.name)) => {
                self.event_behind(op, at).map(Step::SyncEvent)
            }
            (CallKind::Sync, Wait::Op(op)) => Some(Step::SyncStream(trace.ops[op].stream)),
            _ => (self.hold(at) == Some(Cause::ImplicitSync) && awaited_until > call.start)
                .then_some(Step::Free),
        }
    }

    /// The draft's event for one of the program's records.
    fn event_of(&mut self, record: HostId, user: MomentId) -> Option<Event> {
        let recorded_at = *self.moment_of_call.get(&record).filter(|&&at| at < user)?;
        Some(self.record(recorded_at, self.call(recorded_at)?.stream?, user))
    }

    /// An event behind an op, if the same process has issued that op by now.
    fn event_behind(&mut self, op: OpId, user: MomentId) -> Option<Event> {
        let issued_at = *self.moment_of_op.get(&op)?;
        let moment = &self.moments[issued_at];
        if moment.process != self.moments[user].process {
            return None;
        }
        let stream = graphs::launch_stream(self.graph.trace, moment.ops.iter().copied());
        Some(self.record(issued_at, stream, user))
    }

    /// Records an event at the earlier moment `at`, for the moment `user`.
    fn record(&mut self, at: MomentId, stream: StreamId, user: MomentId) -> Event {
        self.shares_events |= self.moments[at].thread != self.moments[user].thread;

        let event = Event::At(at);
        let moment = &mut self.moments[at];
        if moment.steps.is_empty() {
            moment.end = moment.start + EVENT_COST;
        }
        if !matches!(moment.steps.last(), Some(Step::Record { .. })) {
            moment.steps.push(Step::Record { event, stream });
        }
        event
    }

    /// A moment that gave ops.
    fn submit(&mut self, at: MomentId) {
        let trace = self.graph.trace;
        let ops = self.moments[at].ops.clone();
        let stream = graphs::launch_stream(trace, ops.iter().copied());
        let host_wait = self.host_wait(at);

        let mut steps = self.inferred_waits(at, &ops, stream);
        let stalls = &self.stalls;
        if self.call(at).is_some_and(|call| call.kind == CallKind::GraphLaunch) {
            steps.push(Step::Graph { stream, steps: graphs::traced_steps(self.graph, stalls, &ops) });
        } else {
            let blocking = host_wait == HostWait::BlockingCopy;
            for &op in &ops {
                let stream = trace.ops[op].stream;
                if stalls.contains_key(&op) {
                    steps.push(Step::Stall { op, stream });
                }
                steps.push(Step::Submit { op, stream, blocking });
            }
        }
        if host_wait == HostWait::StreamSync {
            steps.push(Step::SyncStream(stream));
        }

        let loads_its_kernel = self.hold(at) == Some(Cause::LazyLoading);
        let moment = &mut self.moments[at];
        moment.steps = steps;
        if host_wait == HostWait::None {
            // The op was on its way when the call returned or when it started, whichever came first.
            moment.end = moment.end.min(trace.ops[ops[0]].start).max(moment.start);
            let issued = moment.end - SUBMIT_COST;
            if loads_its_kernel && moment.start < issued {
                moment.steps.insert(0, Step::Load(issued - moment.start));
            } else {
                moment.start = issued;
            }
        }
        self.moment_of_op.extend(ops.iter().map(|&op| (op, at)));
    }

    fn host_wait(&self, at: MomentId) -> HostWait {
        let moment = &self.moments[at];
        let first = &self.graph.trace.ops[moment.ops[0]];
        let hold = self.hold(at);
        let is_blocking_call = self.call(at).is_some_and(|call| call.kind == CallKind::BlockingCopy);
        // cudaMemcpyPeer returns before its copy ends.
        let is_blocking_copy = is_blocking_call && first.is_copy() && !first.is_peer_copy();

        if is_blocking_copy && self.graph.trace.stream(first).kind == StreamKind::Legacy {
            HostWait::BlockingCopy
        } else if (is_blocking_copy && first.end <= moment.end) || hold == Some(Cause::HostSync) {
            HostWait::StreamSync
        } else if first.is_pageable() || hold == Some(Cause::LaunchQueue) {
            HostWait::InDriver
        } else {
            HostWait::None
        }
    }

    /// The waits that delayed `ops`, in a trace that does not name its events.
    fn inferred_waits(&mut self, at: MomentId, ops: &[OpId], stream: StreamId) -> Vec<Step> {
        let graph = self.graph;
        let mut waits = Vec::new();
        for edge in ops.iter().filter_map(|&op| graph.follows[op]) {
            if (edge.kind, edge.evidence) == (EdgeKind::Event, Evidence::Inferred) {
                waits.extend(self.event_behind(edge.from, at).map(|event| Step::Wait { event, stream }));
            }
        }
        waits
    }
}

/// How the draft makes the host wait, for a traced call that gave ops.
#[derive(Clone, Copy, PartialEq)]
enum HostWait {
    None,
    /// With a `cudaMemcpy`, which an experiment has only in the legacy stream.
    BlockingCopy,
    /// With a sync of the stream, after the ops.
    StreamSync,
    /// With no step: a pageable copy or a full launch queue will hold the host again.
    InDriver,
}
