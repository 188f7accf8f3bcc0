//! A trace as rows of bars, for every kind of timeline.

use crate::{
    base::{
        ids::IdVec,
        units::{Ns, show_time},
    },
    trace::{Activity, Call, CallId, CallKind, OpId, OpKind, StreamId, ThreadId, Trace},
};

/// A call that takes longer than this was waiting for something.
const LONGEST_PROMPT_CALL: Ns = 50_000;

/// What a bar looks like.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Call,
    HostWork,
    /// A call that held the host.
    Held,
    Kernel,
    Copy,
    HostFunc,
    /// A kernel whose process was off the GPU.
    Preempted,
}

impl Mark {
    pub const ALL: [Self; 7] =
        [Self::Call, Self::HostWork, Self::Held, Self::Kernel, Self::Copy, Self::HostFunc, Self::Preempted];

    /// Its place in [`Self::ALL`].
    pub fn index(self) -> usize {
        self as usize
    }
}

/// What a bar stands for.
#[derive(Debug, Clone, Copy)]
pub enum Subject {
    Call(CallId),
    Op(OpId),
}

#[derive(Debug, Clone, Copy)]
pub struct Bar {
    pub mark: Mark,
    pub start: Ns,
    pub end: Ns,
    pub subject: Subject,
}

#[derive(Debug, Clone)]
pub struct Lane {
    pub name: String,
    /// In time order.
    pub bars: Vec<Bar>,
}

/// A lane for each host thread that has anything to show.
pub fn thread_lanes(trace: &Trace) -> Vec<Lane> {
    let mut lanes: IdVec<ThreadId, Lane> =
        trace.threads.iter().map(|thread| Lane::new(&thread.name)).collect();
    for (id, call) in trace.calls.with_ids() {
        if let Some(mark) = call_mark(call) {
            let bar = Bar { mark, start: call.start, end: call.end, subject: Subject::Call(id) };
            lanes[call.thread].bars.push(bar);
        }
    }
    finish(lanes)
}

/// A lane for each stream that has anything to show.
pub fn stream_lanes(trace: &Trace) -> Vec<Lane> {
    let mut lanes: IdVec<StreamId, Lane> =
        trace.streams.iter().map(|stream| Lane::new(&stream.name)).collect();
    let activity = Activity::new(trace);
    for (id, op) in trace.ops.with_ids() {
        let mark = op_mark(op.kind);
        let subject = Subject::Op(id);
        let bars = &mut lanes[op.stream].bars;
        for (start, end) in activity.runs(op) {
            bars.push(Bar { mark, start, end, subject });
        }
        // An op that took no time has no runs, and must still be seen.
        if op.start == op.end {
            bars.push(Bar { mark, start: op.start, end: op.end, subject });
        }
        for (start, end) in activity.absent(op).within((op.start, op.end)) {
            bars.push(Bar { mark: Mark::Preempted, start, end, subject });
        }
    }
    finish(lanes)
}

fn call_mark(call: &Call) -> Option<Mark> {
    match call.kind {
        CallKind::Barrier | CallKind::Arrival => None,
        CallKind::HostWork => Some(Mark::HostWork),
        _ if call.end - call.start > LONGEST_PROMPT_CALL => Some(Mark::Held),
        _ => Some(Mark::Call),
    }
}

pub fn op_mark(kind: OpKind) -> Mark {
    match kind {
        OpKind::Kernel => Mark::Kernel,
        OpKind::Copy { .. } | OpKind::PeerCopy { .. } | OpKind::Memset => Mark::Copy,
        OpKind::HostFunc => Mark::HostFunc,
    }
}

fn finish(lanes: impl IntoIterator<Item = Lane>) -> Vec<Lane> {
    let mut lanes: Vec<Lane> = lanes.into_iter().filter(|lane| !lane.bars.is_empty()).collect();
    for lane in &mut lanes {
        lane.bars.sort_by_key(|bar| bar.start);
    }
    lanes
}

impl Lane {
    fn new(name: &str) -> Self {
        Self { name: name.to_owned(), bars: Vec::new() }
    }
}

impl Bar {
    pub fn duration(&self) -> Ns {
        self.end - self.start
    }

    pub fn name(&self, trace: &Trace) -> String {
        match self.subject {
            Subject::Call(call) => trace.name(trace.calls[call].name).to_owned(),
            Subject::Op(_) if self.mark == Mark::Preempted => "off the GPU".to_owned(),
            Subject::Op(op) => trace.describe(&trace.ops[op]).trim_start_matches("the ").to_owned(),
        }
    }

    /// What else is known of it, as pairs of a name and a value.
    pub fn facts(&self, trace: &Trace) -> Vec<(&'static str, String)> {
        let mut facts = Vec::new();
        let call = match self.subject {
            Subject::Call(call) => Some(&trace.calls[call]),
            Subject::Op(op) => trace.call(&trace.ops[op]),
        };
        if let Some(place) = call.and_then(|call| call.place) {
            facts.push(("from", trace.name(place).to_owned()));
        }

        let Subject::Op(op) = self.subject else { return facts };
        let op = &trace.ops[op];
        if let Some(config) = trace.config(op) {
            facts.push(("grid", format!("{} × {} threads", config.blocks, config.threads)));
        }
        if op.is_pageable() {
            facts.push(("host memory", "pageable".to_owned()));
        }
        if let Some(alone) = op.alone {
            facts.push(("alone it takes", show_time(alone)));
        }
        facts.push(("timed by", op.timing.to_string()));
        facts
    }
}
