//! When things really ran: each operation's interval, less the preemptions of its process.

use std::collections::BTreeMap;

use crate::{
    base::{ids::IdVec, units::Ns},
    trace::{
        Op, OpId, ProcessId, StreamId, Trace,
        intervals::{Interval, Intervals},
    },
};

static NEVER: Intervals = Intervals::EMPTY;

/// The run times of single operations. This is much cheaper to make than an [`Activity`].
pub struct RunTimes<'a> {
    pub trace: &'a Trace,
    preemptions: BTreeMap<ProcessId, Intervals>,
}

impl<'a> RunTimes<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, preemptions: preemptions_by_process(trace) }
    }

    fn preemptions(&self, op: &Op) -> &Intervals {
        if !op.is_kernel() {
            return &NEVER;
        }
        self.preemptions.get(&self.trace.stream(op).process).unwrap_or(&NEVER)
    }

    pub fn of(&self, op: &Op) -> Ns {
        op.length() - self.preemptions(op).length_within(op.interval())
    }
}

pub struct Activity<'a> {
    pub trace: &'a Trace,
    run_times: RunTimes<'a>,
    /// When each stream was busy.
    pub streams: IdVec<StreamId, Intervals>,
    /// When any was.
    pub device: Intervals,
    /// For each stream, its operations in the order in which they started.
    pub order: IdVec<StreamId, Vec<OpId>>,
}

impl<'a> Activity<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let mut activity = Self {
            trace,
            run_times: RunTimes::new(trace),
            streams: IdVec::new(),
            device: Intervals::EMPTY,
            order: ops_by_stream(trace),
        };
        activity.streams = activity.order.iter().map(|ops| activity.busy_time(ops)).collect();
        activity.device = activity.streams.iter().flat_map(Intervals::parts).copied().collect();
        activity
    }

    fn busy_time(&self, ops: &[OpId]) -> Intervals {
        ops.iter().flat_map(|&op| self.runs(&self.trace.ops[op])).collect()
    }

    /// The times at which an operation's process was preempted. Copies go on meanwhile.
    pub fn absent(&self, op: &Op) -> &Intervals {
        self.run_times.preemptions(op)
    }

    pub fn runs(&self, op: &Op) -> impl Iterator<Item = Interval> + '_ {
        self.absent(op).outside(op.interval())
    }

    pub fn run_time(&self, op: &Op) -> Ns {
        self.run_times.of(op)
    }

    pub fn busiest_stream(&self) -> Ns {
        self.streams.iter().map(Intervals::length).max().unwrap_or(0)
    }
}

fn preemptions_by_process(trace: &Trace) -> BTreeMap<ProcessId, Intervals> {
    let mut lists = BTreeMap::<ProcessId, Vec<Interval>>::new();
    for preemption in &trace.preemptions {
        lists.entry(preemption.process).or_default().push((preemption.start, preemption.end));
    }
    lists.into_iter().map(|(process, parts)| (process, Intervals::from_iter(parts))).collect()
}

fn ops_by_stream(trace: &Trace) -> IdVec<StreamId, Vec<OpId>> {
    let mut streams = IdVec::<StreamId, Vec<OpId>>::filled(Vec::new(), trace.streams.len());
    for (id, op) in trace.ops.with_ids() {
        streams[op.stream].push(id);
    }
    for ops in &mut streams {
        ops.sort_by_key(|&op| trace.ops[op].start);
    }
    streams
}
