//! Reads a trace's calls, in order, into the steps of its replay.

mod host;
mod ops;

use std::collections::HashMap;

use self::{
    host::{Host, Wait},
    ops::Ops,
};
use super::{
    clues::Clues,
    runs::Run,
    sequence::{Entry, Sequence},
    steps::{StepId, Steps},
    usual::{RELEASE, SKEW, Usual},
};
use crate::{
    backend::model::timings::{Edge, OpTiming},
    base::{
        ids::{Id, IdVec},
        units::Ns,
    },
    graph::replay::NO_ACTION,
    plan::{Action, LockId},
    trace::{Activity, Call, CallKind, Cause, Direction, EventId, OpId, OpKind, StreamId, ThreadId, Trace},
};

/// A pageable upload's call returns when its last part has been staged: within this share of the copy's end.
const LAST_STAGED_PART: f64 = 0.25;

pub struct Read {
    pub steps: Steps,
    pub ops: IdVec<OpId, OpTiming>,
    pub edges: Vec<Edge>,
    pub unexplained: Ns,
}

/// The latest record of one of the trace's events.
#[derive(Clone, Copy)]
struct Record {
    /// In the plan, where each record has its own.
    event: EventId,
    /// When all that it stands behind has ended.
    time: Ns,
    thread: ThreadId,
    step: StepId,
}

pub struct Reader<'a> {
    trace: &'a Trace,
    clues: &'a Clues,
    usual: Usual,
    sequence: &'a Sequence,
    host: Host<'a>,
    ops: Ops<'a>,
    records: HashMap<EventId, Record>,
    /// For each thread, what it submitted last, and whether it has since made some stream wait for something.
    last_submitted: IdVec<ThreadId, Option<OpId>>,
    has_blind_wait: IdVec<ThreadId, bool>,
}

impl<'a> Reader<'a> {
    pub fn new(
        activity: &'a Activity<'a>,
        runs: &'a IdVec<OpId, Run>,
        clues: &'a Clues,
        usual: Usual,
        sequence: &'a Sequence,
    ) -> Self {
        let trace = activity.trace;
        Self {
            trace,
            clues,
            usual,
            sequence,
            host: Host::new(trace, sequence),
            ops: Ops::new(activity, runs, clues, usual),
            records: HashMap::new(),
            last_submitted: IdVec::filled(None, trace.threads.len()),
            has_blind_wait: IdVec::filled(false, trace.threads.len()),
        }
    }

    pub fn read(mut self) -> Read {
        for &op in &self.sequence.submitted_earlier {
            let time = self.host.submit_before_all(op);
            self.ops.submit(op, time, true);
        }
        for entry in &self.sequence.entries {
            let call = &self.trace.calls[entry.call];
            if call.kind == CallKind::HostWork {
                self.host.note_host_work(entry);
                continue;
            }
            self.host.begin(entry, self.clues.holds[entry.call].map(|(cause, _)| cause));
            match call.kind {
                _ if !entry.ops.is_empty() => self.submit(entry, call),
                CallKind::Record | CallKind::TimingRecord => self.record(entry.thread, call),
                CallKind::Wait => self.wait(entry.thread, call),
                CallKind::Sync => self.sync(entry.thread, call),
                CallKind::Free => self.free(call),
                CallKind::Lock => {
                    self.host.wait_until(Action::Lock(LockId::new(call.name.index())), call.end)
                }
                CallKind::Unlock => {
                    self.host.issue(Action::Unlock(LockId::new(call.name.index())), call.start, call.end)
                }
                CallKind::Arrival => self.host.await_job(entry.call),
                _ if self.clues.holds[entry.call].is_some() => self.hold(call, call.end),
                _ => self.host.issue(NO_ACTION, call.end, call.end),
            }
        }
        let (ops, edges, unexplained) = self.ops.finish();
        Read { steps: self.host.steps, ops, edges, unexplained }
    }

    /// The host is held until `end`, by the operation that released it if there is one.
    fn hold(&mut self, call: &Call, end: Ns) {
        match self.clues.releaser(self.trace, call) {
            Some(op) => self.host.block(NO_ACTION, self.wait_for(op), end),
            None => self.host.issue(NO_ACTION, end, end),
        }
    }

    fn wait_for(&self, op: OpId) -> Wait {
        Wait { op: Some(op), until: self.ops.end(op) }
    }

    fn submit(&mut self, entry: &Entry, call: &Call) {
        let sequence = self.sequence;
        let ops = &sequence.ops[entry.ops.clone()];
        let first = ops[0];
        let in_stream_by = call.end.min(self.trace.ops[first].start);
        let waits = self.waits_for_own_op(entry, call, first);
        if !waits && self.was_held_first(entry) {
            self.hold(call, in_stream_by - self.usual.launch);
        }
        let takes_effect =
            if waits { in_stream_by.min(call.start + self.usual.launch) } else { in_stream_by };
        let time = takes_effect.max(self.host.now());

        self.guess_what_it_waits_for(entry.thread, first);
        let is_graph = call.kind == CallKind::GraphLaunch;
        match call.stream.filter(|_| is_graph) {
            Some(stream) => self.ops.submit_graph(ops, stream, time),
            None => {
                for &op in ops {
                    self.ops.submit(op, time, is_graph);
                }
            }
        }
        for &op in &ops[..ops.len() - 1] {
            self.host.issue(Action::Submit(op), time, time);
        }
        let last = ops[ops.len() - 1];
        if waits {
            self.host.issue_and_block(Action::Submit(last), time, self.wait_for(first), call.end);
        } else {
            self.host.issue(Action::Submit(last), time, call.end);
        }
        self.last_submitted[entry.thread] = Some(last);
    }

    /// A full launch queue, a kernel's loading and another thread's call all come before the work is submitted.
    fn was_held_first(&self, entry: &Entry) -> bool {
        self.clues.holds[entry.call].is_some_and(|(cause, is_own)| {
            !is_own || matches!(cause, Cause::LaunchQueue | Cause::LazyLoading)
        })
    }

    fn waits_for_own_op(&self, entry: &Entry, call: &Call, op: OpId) -> bool {
        let op = &self.trace.ops[op];
        let has_ended = op.end <= call.end + SKEW;
        let is_blocking = call.kind == CallKind::BlockingCopy;
        match op.kind {
            OpKind::Copy { direction: Direction::D2h, pageable } if pageable || is_blocking => has_ended,
            OpKind::Copy { direction: Direction::H2d, pageable: false } if is_blocking => has_ended,
            _ if self.clues.holds[entry.call].is_none() || self.was_held_first(entry) => false,
            OpKind::Copy { direction: Direction::H2d, pageable: true } => {
                let last_part = (LAST_STAGED_PART * (op.end - op.start) as f64) as Ns;
                call.end - call.start > RELEASE && op.end - last_part <= call.end + SKEW
            }
            _ => has_ended,
        }
    }

    /// After a wait whose stream and event are not known: most likely the next work follows the last.
    fn guess_what_it_waits_for(&mut self, thread: ThreadId, op: OpId) {
        if self.has_blind_wait[thread]
            && let Some(last) = self.last_submitted[thread]
        {
            self.ops.make_next_follow(self.trace.ops[op].stream, last);
        }
        self.has_blind_wait[thread] = false;
    }

    fn record(&mut self, thread: ThreadId, call: &Call) {
        let (Some(stream), Some(traced_event)) = (call.stream, call.event) else {
            return self.host.issue(NO_ACTION, call.end, call.end);
        };
        let event = EventId::new(self.host.steps.events as usize);
        self.host.steps.events += 1;
        let time = self.ops.tails.add(stream, Ns::MIN);
        let step = self.host.steps.all.next_id();
        self.host.issue(Action::Record { event, stream, timing: false }, call.start, call.end);
        self.records.insert(traced_event, Record { event, time, thread, step });
    }

    /// The record that a call names. If another thread made it, this one must not run ahead of that.
    fn record_named(&mut self, thread: ThreadId, call: &Call) -> Option<Record> {
        let record = *self.records.get(&call.event?)?;
        if record.thread != thread {
            self.host.await_step(record.step);
        }
        Some(record)
    }

    fn wait(&mut self, thread: ThreadId, call: &Call) {
        let mut action = NO_ACTION;
        match (call.stream, self.record_named(thread, call)) {
            (Some(stream), Some(record)) if self.ops.could_next_follow(stream, record.time) => {
                self.ops.tails.add(stream, record.time);
                action = Action::Wait { event: record.event, stream };
            }
            // The trace shows that the stream did not wait for this.
            (Some(_), Some(_)) => {}
            (Some(stream), None) => self.guess_wait_of(stream, thread),
            (None, _) => self.has_blind_wait[thread] = true,
        }
        self.host.issue(action, call.start, call.end);
    }

    fn guess_wait_of(&mut self, stream: StreamId, thread: ThreadId) {
        if let Some(last) = self.last_submitted[thread] {
            self.ops.make_next_follow(stream, last);
        }
    }

    /// Waits for what the call names, unless the trace shows that it waited for more, or for less.
    fn sync(&mut self, thread: ThreadId, call: &Call) {
        let named = self.named_by_sync(thread, call).filter(|&(_, until)| until <= call.end + SKEW);
        let releaser = self.clues.releaser(self.trace, call);
        match (named, releaser) {
            (Some((_, until)), Some(op)) if self.ops.end(op) > until + SKEW && until > call.start => {
                self.host.block(NO_ACTION, self.wait_for(op), call.end);
            }
            (Some((action, until)), _) => self.host.block(action, Wait { op: None, until }, call.end),
            (None, _) => {
                let last = self.last_submitted[thread].filter(|&op| self.ops.end(op) <= call.end + SKEW);
                match releaser.or(last) {
                    Some(op) => self.host.block(NO_ACTION, self.wait_for(op), call.end),
                    None => self.host.issue(NO_ACTION, call.end, call.end),
                }
            }
        }
    }

    fn named_by_sync(&mut self, thread: ThreadId, call: &Call) -> Option<(Action, Ns)> {
        if let Some(record) = self.record_named(thread, call) {
            return Some((Action::SyncEvent { event: record.event }, record.time));
        }
        let function = self.trace.name(call.name);
        if function.contains("Device") || function.contains("Ctx") {
            return Some(self.device_sync(call));
        }
        let stream = call.stream.filter(|_| call.event.is_none())?;
        Some((Action::SyncStream { stream }, self.ops.tails.of_stream(stream)))
    }

    fn device_sync(&self, call: &Call) -> (Action, Ns) {
        (Action::SyncDevice, self.ops.tails.of_process(self.trace.threads[call.thread].process))
    }

    /// A free waits for the device, unless the trace shows that this one did not.
    fn free(&mut self, call: &Call) {
        let (action, until) = self.device_sync(call);
        if until <= call.end + SKEW {
            self.host.block(action, Wait { op: None, until }, call.end);
        } else {
            self.host.issue(NO_ACTION, call.end, call.end);
        }
    }
}
