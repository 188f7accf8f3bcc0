//! A trace as rows of bars, for every kind of timeline.

use crate::{
    analysis::Activity,
    trace::{CallKind, OpKind, Trace},
    units::Ns,
};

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
    Off,
}

#[derive(Debug, Clone, Copy)]
pub struct Bar {
    pub mark: Mark,
    pub start: Ns,
    pub end: Ns,
    /// A call on a host lane, and an operation on a stream's.
    pub index: usize,
}

#[derive(Debug, Clone)]
pub struct Lane {
    pub name: String,
    pub is_host: bool,
    pub bars: Vec<Bar>,
}

/// A call that takes this long was waiting for something.
const HELD: Ns = 50_000;

/// The host threads and then the streams that have anything to show. Bars are in time order.
pub fn lanes(trace: &Trace) -> Vec<Lane> {
    let lane = |name: &String, is_host| Lane { name: name.clone(), is_host, bars: Vec::new() };
    let mut hosts: Vec<_> = trace.threads.iter().map(|thread| lane(&thread.name, true)).collect();
    let mut streams: Vec<_> = trace.streams.iter().map(|stream| lane(&stream.name, false)).collect();
    for (index, call) in trace.calls.iter().enumerate() {
        let mark = match call.kind {
            CallKind::Meet => continue,
            CallKind::HostWork => Mark::HostWork,
            _ if call.end - call.start > HELD => Mark::Held,
            _ => Mark::Call,
        };
        hosts[call.thread as usize].bars.push(Bar { mark, start: call.start, end: call.end, index });
    }
    let activity = Activity::new(trace);
    for (index, op) in trace.ops.iter().enumerate() {
        let mark = match op.kind {
            OpKind::Kernel => Mark::Kernel,
            OpKind::Copy { .. } | OpKind::Memset => Mark::Copy,
            OpKind::HostFunc => Mark::HostFunc,
        };
        let bar = |mark| move |(start, end)| Bar { mark, start, end, index };
        let instant = (op.start == op.end).then_some((op.start, op.end));
        let bars = &mut streams[op.stream as usize].bars;
        bars.extend(activity.runs(op).chain(instant).map(bar(mark)));
        bars.extend(activity.absent(op).within((op.start, op.end)).map(bar(Mark::Off)));
    }
    hosts.append(&mut streams);
    hosts.retain(|lane| !lane.bars.is_empty());
    hosts.iter_mut().for_each(|lane| lane.bars.sort_by_key(|bar| bar.start));
    hosts
}
