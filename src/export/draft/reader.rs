//! Finds the steps that each moment of a trace stands for.

use std::collections::{BTreeMap, HashMap};

use super::{
    ends::{CLOCK_SLACK, Ends, RELEASE},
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
    graph::causes::{Culprit, Evidence, Loss, losses},
    trace::{
        Activity, Call, CallId, CallKind, Cause, EventId, OpId, ProcessId, StreamId, StreamKind, ThreadId,
        Trace,
    },
};

/// What a step costs the host when an experiment runs. The rest of a traced call's time is host work.
const SUBMIT_COST: Ns = 4 * US;
const EVENT_COST: Ns = US;

pub struct Reading {
    /// In order of time.
    pub moments: Vec<Moment>,
    /// Whether one thread waits on an event that another records.
    pub shares_events: bool,
    pub stalls: BTreeMap<OpId, Stall>,
}

pub fn read(trace: &Trace) -> Reading {
    let losses = losses(&Activity::new(trace));
    let ends = Ends::new(trace);
    let delays = Delays::new(trace, &ends, &losses);
    let mut reader = Reader {
        trace,
        ends,
        delays,
        moments: moments::in_order(trace),
        issued: Issued::default(),
        shares_events: false,
    };
    for at in reader.moments.ids() {
        reader.read_moment(at);
    }

    let moments = reader.moments.into_iter().collect();
    Reading { moments, shares_events: reader.shares_events, stalls: reader.delays.stalls }
}

/// What the analysis knows, and the calls alone do not show.
#[derive(Default)]
struct Delays {
    /// What held the host in a call, where that cost time.
    holds: HashMap<CallId, Cause>,
    /// For an op, the one that it seems to have waited for through an event.
    followed: HashMap<OpId, OpId>,
    stalls: BTreeMap<OpId, Stall>,
}

impl Delays {
    fn new(trace: &Trace, ends: &Ends, losses: &[Loss]) -> Self {
        let mut delays = Self { stalls: stalls::find(trace, ends, losses), ..Self::default() };
        for loss in losses {
            let blame = loss.blame;
            if let Culprit::Call(call) = blame.by
                && blame.cause != Cause::DriverLock
            {
                delays.holds.insert(call, blame.cause);
            } else if let Culprit::Op(before) = blame.by
                && blame.cause == Cause::EventWait
                && blame.evidence == Evidence::Inferred
            {
                delays.followed.insert(loss.op, before);
            }
        }
        delays
    }
}

/// What the moments so far have issued.
#[derive(Default)]
struct Issued {
    moment_of: HashMap<OpId, MomentId>,
    last_op: HashMap<StreamId, OpId>,
    last_stream: HashMap<ThreadId, StreamId>,
    /// Where each of the program's events was last recorded.
    last_record: HashMap<EventId, (MomentId, StreamId)>,
    /// When all of a process's ops will have ended.
    all_done: HashMap<ProcessId, Ns>,
}

struct Reader<'a> {
    trace: &'a Trace,
    ends: Ends,
    delays: Delays,
    moments: IdVec<MomentId, Moment>,
    issued: Issued,
    shares_events: bool,
}

impl<'a> Reader<'a> {
    fn call(&self, at: MomentId) -> Option<&'a Call> {
        self.moments[at].call.map(|call| &self.trace.calls[call])
    }

    fn hold(&self, at: MomentId) -> Option<Cause> {
        self.delays.holds.get(&self.moments[at].call?).copied()
    }

    fn all_done(&self, at: MomentId) -> Option<Ns> {
        self.issued.all_done.get(&self.moments[at].process).copied()
    }

    fn read_moment(&mut self, at: MomentId) {
        if !self.moments[at].ops.is_empty() {
            self.read_submit(at);
        } else if let Some(call) = self.call(at)
            && let Some(step) = self.read_call(at, call)
        {
            self.moments[at].steps.push(step);
        }
    }

    /// A call that gave no op. Where it gives no step either, its time becomes host work.
    fn read_call(&mut self, at: MomentId, call: &Call) -> Option<Step> {
        match (call.kind, call.stream, call.event) {
            (CallKind::Record, Some(stream), Some(event)) => {
                self.issued.last_record.insert(event, (at, stream));
                None
            }
            (CallKind::Wait, Some(stream), Some(event)) => {
                let event = self.traced_event(event, at)?;
                self.moments[at].end = call.start + EVENT_COST;
                Some(Step::Wait { event, stream })
            }
            (CallKind::Sync, ..) => self.read_sync(at, call),
            (CallKind::Load, ..) => Some(Step::Load(call.end - call.start)),
            _ if self.is_implicit_sync(at, call) => Some(Step::Free),
            _ => None,
        }
    }

    fn is_implicit_sync(&self, at: MomentId, call: &Call) -> bool {
        let Some(done) = self.all_done(at) else { return false };
        let outlasted_the_work = call.start < done && done <= call.end + CLOCK_SLACK;
        outlasted_the_work && (call.kind == CallKind::Free || self.hold(at) == Some(Cause::ImplicitSync))
    }

    fn read_sync(&mut self, at: MomentId, call: &Call) -> Option<Step> {
        // Waiting beyond the end of this trace's work was for other work, and is host time.
        let done = self.all_done(at).unwrap_or(call.start).max(call.start);
        self.moments[at].end = call.end.min(done + RELEASE);

        let function = self.trace.name(call.name);
        if function.contains("Stream") {
            call.stream.or_else(|| self.guess_synced_stream(call)).map(Step::SyncStream)
        } else if function.contains("Event") {
            self.synced_event(at, call).map(Step::SyncEvent)
        } else {
            // One that returned while this work was still running was for another device.
            (done <= call.end + RELEASE).then_some(Step::SyncDevice)
        }
    }

    /// The ops that a sync may have been for: those that ended as it returned, the latest first.
    fn awaited_ops(&self, sync: &Call) -> Vec<OpId> {
        let ended = self.ends.just_before(sync.end + CLOCK_SLACK);
        ended
            .filter(|&op| self.issued.moment_of.contains_key(&op) && self.trace.ops[op].end > sync.start)
            .collect()
    }

    fn is_drained_by(&self, stream: StreamId, sync: &Call) -> bool {
        self.issued.last_op.get(&stream).is_some_and(|&op| self.trace.ops[op].end <= sync.end + CLOCK_SLACK)
    }

    /// A stream that drained as the sync returned, and for choice the one that its thread last used.
    fn guess_synced_stream(&self, sync: &Call) -> Option<StreamId> {
        let last_used = self.issued.last_stream.get(&sync.thread).copied();
        let mut latest_drained = None;
        for op in self.awaited_ops(sync) {
            let stream = self.trace.ops[op].stream;
            if !self.is_drained_by(stream, sync) {
                continue;
            }
            if last_used == Some(stream) {
                return last_used;
            }
            latest_drained = latest_drained.or(Some(stream));
        }
        latest_drained.or(last_used.filter(|&stream| self.is_drained_by(stream, sync)))
    }

    fn synced_event(&mut self, at: MomentId, sync: &Call) -> Option<Event> {
        if let Some(traced) = sync.event
            && let Some(event) = self.traced_event(traced, at)
        {
            return Some(event);
        }
        let op = *self.awaited_ops(sync).first()?;
        self.event_behind(op, at)
    }

    /// The draft's event for one of the program's, if the trace has its record.
    fn traced_event(&mut self, event: EventId, user: MomentId) -> Option<Event> {
        let &(recorded_at, stream) = self.issued.last_record.get(&event)?;
        Some(self.record(recorded_at, stream, user))
    }

    /// An event behind an op, if the same process has issued that op by now.
    fn event_behind(&mut self, op: OpId, user: MomentId) -> Option<Event> {
        let issued_at = *self.issued.moment_of.get(&op)?;
        let moment = &self.moments[issued_at];
        if moment.process != self.moments[user].process {
            return None;
        }
        let stream = graphs::launch_stream(self.trace, moment.ops.iter().copied());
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
    fn read_submit(&mut self, at: MomentId) {
        let trace = self.trace;
        let ops = self.moments[at].ops.clone();
        let stream = graphs::launch_stream(trace, ops.iter().copied());
        let host_wait = self.host_wait(at);

        let mut steps = self.inferred_waits(at, &ops, stream);
        let stalls = &self.delays.stalls;
        if self.call(at).is_some_and(|call| call.kind == CallKind::GraphLaunch) {
            steps.push(Step::Graph { stream, steps: graphs::traced_steps(trace, &self.ends, stalls, &ops) });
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
        self.note_issued(at, stream);
    }

    fn host_wait(&self, at: MomentId) -> HostWait {
        let moment = &self.moments[at];
        let first = &self.trace.ops[moment.ops[0]];
        let hold = self.hold(at);
        let is_blocking_call = self.call(at).is_some_and(|call| call.kind == CallKind::BlockingCopy);
        // cudaMemcpyPeer returns before its copy ends.
        let is_blocking_copy = is_blocking_call && first.is_copy() && !first.is_peer_copy();

        if is_blocking_copy && self.trace.stream(first).kind == StreamKind::Legacy {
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
        let mut waits = Vec::new();
        for op in ops {
            if let Some(&before) = self.delays.followed.get(op)
                && let Some(event) = self.event_behind(before, at)
            {
                waits.push(Step::Wait { event, stream });
            }
        }
        waits
    }

    fn note_issued(&mut self, at: MomentId, stream: StreamId) {
        let moment = &self.moments[at];
        if let Some(thread) = moment.thread {
            self.issued.last_stream.insert(thread, stream);
        }
        for &id in &moment.ops {
            let op = &self.trace.ops[id];
            self.issued.moment_of.insert(id, at);
            self.issued.last_op.insert(op.stream, id);
            let done = self.issued.all_done.entry(moment.process).or_insert(op.end);
            *done = op.end.max(*done);
        }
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
