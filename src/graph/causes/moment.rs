//! What ran and what waited at one moment.

use std::collections::BTreeSet;

use super::host::Host;
pub use crate::graph::link::tolerances::{JITTER, SIMULTANEOUS};
use crate::{
    base::{ids::IdVec, units::Ns},
    trace::{Activity, CallKind, Op, OpId, OpKind, ProcessId, StreamId, Trace, intervals::Interval},
};

/// No more of the operations that ran, or waited, at one moment are examined.
const CROWD: usize = 512;

/// An operation and one of its times. These sort by the time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Timed {
    time: Ns,
    op: OpId,
}

/// The device at one moment, which only moves forwards.
pub struct Moment<'a> {
    pub trace: &'a Trace,
    pub host: &'a Host<'a>,
    /// When each operation was submitted and had nothing left to follow.
    pub ready: &'a IdVec<OpId, Ns>,
    pub now: Ns,
    /// There are several processes, and no MPS.
    pub takes_turns: bool,
    activity: &'a Activity<'a>,

    starts: Vec<Timed>,
    ends: Vec<Timed>,
    submits: Vec<Timed>,
    /// When timing events were recorded, and in which streams, in order.
    timing_events: Vec<(Ns, StreamId)>,

    /// How far the sweep has come in `starts` and in `submits`.
    started: usize,
    submitted: usize,
    /// By end.
    running: BTreeSet<Timed>,
    /// By submission.
    queued: BTreeSet<Timed>,
}

impl<'a> Moment<'a> {
    pub fn new(activity: &'a Activity<'a>, host: &'a Host<'a>, ready: &'a IdVec<OpId, Ns>) -> Self {
        let trace = activity.trace;
        Self {
            trace,
            host,
            ready,
            now: 0,
            takes_turns: trace.mps != Some(true) && has_several_processes(trace),
            activity,
            starts: sorted_by(trace, |op| trace.ops[op].start),
            ends: sorted_by(trace, |op| trace.ops[op].end),
            submits: sorted_by(trace, |op| host.submitted(op)),
            timing_events: timing_events(trace),
            started: 0,
            submitted: 0,
            running: BTreeSet::new(),
            queued: BTreeSet::new(),
        }
    }

    pub fn advance(&mut self, now: Ns) {
        self.now = now;
        while let Some(&submit) = self.submits.get(self.submitted).filter(|submit| submit.time <= now) {
            if self.op(submit.op).start > now {
                self.queued.insert(submit);
            }
            self.submitted += 1;
        }
        while let Some(&Timed { op, .. }) = self.starts.get(self.started).filter(|start| start.time <= now) {
            self.queued.remove(&Timed { time: self.host.submitted(op), op });
            let end = self.op(op).end;
            if end > now {
                self.running.insert(Timed { time: end, op });
            }
            self.started += 1;
        }
        while self.running.first().is_some_and(|end| end.time <= now) {
            self.running.pop_first();
        }
    }

    pub fn op(&self, op: OpId) -> &'a Op {
        &self.trace.ops[op]
    }

    fn process(&self, op: OpId) -> ProcessId {
        self.trace.stream(self.op(op)).process
    }

    pub fn same_process(&self, a: OpId, b: OpId) -> bool {
        self.process(a) == self.process(b)
    }

    fn same_stream(&self, a: OpId, b: OpId) -> bool {
        self.op(a).stream == self.op(b).stream
    }

    /// Whether they cannot be on the SMs together: they are of two processes, and there is no MPS.
    pub fn are_time_sliced(&self, a: OpId, b: OpId) -> bool {
        self.trace.mps != Some(true) && !self.same_process(a, b)
    }

    fn is_preempted(&self, op: OpId) -> bool {
        self.activity.absent(self.op(op)).length_within((self.now, self.now + 1)) > 0
    }

    /// What runs now in streams other than `op`'s.
    pub fn others(&self, op: OpId) -> impl Iterator<Item = OpId> + '_ {
        let running = self.running.iter().take(CROWD).map(|end| end.op);
        running.filter(move |&other| !self.same_stream(op, other) && !self.is_preempted(other))
    }

    /// What was submitted before `op` to other streams of its process, and has not started. The
    /// newest comes first.
    pub fn ahead(&self, op: OpId) -> impl Iterator<Item = OpId> + '_ {
        let own = Timed { time: self.host.submitted(op), op };
        let earlier = self.queued.range(..own).rev().take(CROWD).map(|submit| submit.op);
        earlier.filter(move |&other| !self.same_stream(op, other) && self.same_process(op, other))
    }

    /// What started just before `op` did, and could have released it.
    pub fn started_just_before(&self, op: OpId) -> impl Iterator<Item = OpId> + '_ {
        self.just_before(op, &self.starts)
    }

    /// What ended just before `op` started, and could have released it.
    pub fn ended_just_before(&self, op: OpId) -> impl Iterator<Item = OpId> + '_ {
        self.just_before(op, &self.ends)
    }

    fn just_before<'b>(&'b self, op: OpId, sorted: &'b [Timed]) -> impl Iterator<Item = OpId> + 'b {
        let start = self.op(op).start;
        let before = &sorted[..sorted.partition_point(|other| other.time <= start + SIMULTANEOUS)];
        let near = before.iter().rev().take(CROWD).take_while(move |other| other.time >= start - JITTER);
        near.map(|other| other.op).filter(move |&other| self.could_release(other, op))
    }

    /// Only what its own process had already submitted to another stream can release an operation.
    fn could_release(&self, earlier: OpId, op: OpId) -> bool {
        !self.same_stream(earlier, op)
            && self.same_process(earlier, op)
            && self.host.submitted(earlier) <= self.host.submitted(op)
    }

    pub fn has_timing_event(&self, stream: StreamId, (from, to): Interval) -> bool {
        let first = self.timing_events.partition_point(|&(time, _)| time < from);
        let mut events = self.timing_events[first..].iter().take_while(|&&(time, _)| time < to).take(CROWD);
        events.any(|&(_, recorded_in)| recorded_in == stream)
    }

    /// A running copy that has the engine which `op` needs.
    pub fn rival_for_engine(&self, op: OpId) -> Option<OpId> {
        self.others(op).find(|&other| self.share_engine(self.op(op).kind, self.op(other).kind))
    }

    fn share_engine(&self, a: OpKind, b: OpKind) -> bool {
        if !a.uses_copy_engine() || !b.uses_copy_engine() {
            return false;
        }
        let same_way = match (a, b) {
            (OpKind::Copy { direction: x, .. }, OpKind::Copy { direction: y, .. }) => x == y,
            _ => a == b,
        };
        same_way || self.trace.copy_engines == Some(1)
    }
}

fn sorted_by(trace: &Trace, time: impl Fn(OpId) -> Ns) -> Vec<Timed> {
    let mut sorted: Vec<Timed> = trace.ops.ids().map(|op| Timed { time: time(op), op }).collect();
    sorted.sort_unstable();
    sorted
}

fn timing_events(trace: &Trace) -> Vec<(Ns, StreamId)> {
    let mut events = Vec::new();
    for call in &trace.calls {
        if let (CallKind::TimingRecord, Some(stream)) = (call.kind, call.stream) {
            events.push((call.start, stream));
        }
    }
    events.sort();
    events
}

fn has_several_processes(trace: &Trace) -> bool {
    let mut processes = trace.ops.iter().map(|op| trace.stream(op).process);
    let first = processes.next();
    processes.any(|process| Some(process) != first)
}
