//! Joins the processes' reports into one trace.

use super::{
    pieces::split_into_pieces,
    protocol::{Piece, Report},
    starts::{Start, starts},
};
use crate::{
    base::{
        ids::{Id, IdVec},
        units::{Ns, US},
    },
    hardware::device::DeviceProps,
    plan::{Plan, Workload},
    trace::{
        Activity, Block, Call, CallId, CallKind, Direction, Op, OpId, OpKind, Preemption, ProcessId,
        ThreadId, Timing, Trace, intervals::Intervals, turns,
    },
};

/// In nanoseconds a byte: 50 GB/s. A small copy's own pace is mostly latency, and says less.
const ORDINARY_BUS: f64 = 0.02;
/// A copy ran alone if it had this share of the time that it needs. Two that really shared the bus
/// would end much closer together.
const SHARE_OF_OWN_TIME: f64 = 0.5;

/// Recording an event takes longer than this only if it was held.
const HELD_EVENT: Ns = 50 * US;

/// What the traces of all trials of a plan have in common.
pub struct Assembler {
    skeleton: Trace,
    starts: IdVec<OpId, Start>,
}

impl Assembler {
    pub fn new(plan: &Plan, device: &DeviceProps) -> Self {
        Self { skeleton: plan.trace_skeleton(device), starts: starts(plan) }
    }

    /// `plan` is the one that this was made for, and `reports` are by process.
    pub fn assemble(&self, plan: &Plan, reports: &[Report]) -> Trace {
        let mut trace = self.skeleton.clone();
        let offset = reports[0].offset;
        for (process, report) in ProcessId::range(reports.len()).zip(reports) {
            add_report(&mut trace, plan, process, report, offset);
        }

        include_held_events(&mut trace, &self.starts);
        drop_starvation(&mut trace);
        tighten_events(&mut trace, &self.starts);
        take_turns(&mut trace, Direction::H2d);
        take_turns(&mut trace, Direction::D2h);

        let mut pieces = Vec::new();
        for piece in reports.iter().flat_map(|report| &report.pieces) {
            pieces.push(Piece { start: piece.start - offset, end: piece.end - offset, ..*piece });
        }
        split_into_pieces(&mut trace, &pieces);
        trace.rebase(trace.extent().0);
        trace
    }
}

/// Puts a process's times into the trace, on the host's clock. `offset` is the GPU's clock minus that.
fn add_report(trace: &mut Trace, plan: &Plan, process: ProcessId, report: &Report, offset: Ns) {
    for times in &report.calls {
        let call = &mut trace.calls[times.call];
        call.start = times.start;
        call.end = times.end;
    }

    for times in &report.ops {
        let op = &mut trace.ops[times.op];
        let shift = if op.timing == Timing::HostClock { 0 } else { offset };
        op.start = times.start - shift;
        op.end = times.end - shift;
        if let Some(kernel) = plan.kernel(&plan.ops[times.op]).filter(|kernel| kernel.user.is_none()) {
            op.sms = Some(times.sms);
            op.items = matches!(kernel.workload, Workload::Items { .. }).then_some(times.result);
        }
    }

    for &(start, end) in &report.preemptions {
        trace.preemptions.push(Preemption { process, start: start - offset, end: end - offset });
    }
    for block in &report.blocks {
        trace.blocks.push(Block { start: block.start - offset, end: block.end - offset, ..*block });
    }
}

/// The events around a copy are recorded outside its call, and wait for the driver's lock in its place.
/// A long pause next to one is given to the call after it, which would have waited otherwise.
fn include_held_events(trace: &mut Trace, starts: &IdVec<OpId, Start>) {
    let mut timed_ops = IdVec::<CallId, Option<OpId>>::filled(None, trace.calls.len());
    for (id, op) in trace.ops.with_ids() {
        if let Some(call) = op.call.filter(|_| op.timing == Timing::Events) {
            timed_ops[call] = Some(id);
        }
    }

    let mut last_calls = IdVec::<ThreadId, Option<CallId>>::filled(None, trace.threads.len());
    for id in CallId::range(trace.calls.len()) {
        let Some(last) = last_calls[trace.calls[id].thread].replace(id) else { continue };
        let follows_event =
            timed_ops[last].is_some() || timed_ops[id].is_some_and(|op| starts[op] == Start::Event);
        let pause_start = trace.calls[last].end;
        let call = &mut trace.calls[id];
        if follows_event && call.kind.is_cuda() && call.start - pause_start > HELD_EVENT {
            call.start = pause_start;
        }
    }
}

/// A kernel logs a jump of the timer when its whole process stood still. Under MPS another client's
/// warps can starve it so. If those ran meanwhile, nothing was switched out.
fn drop_starvation(trace: &mut Trace) {
    if trace.mps != Some(true) || trace.preemptions.is_empty() {
        return;
    }
    let activity = Activity::new(trace);
    let kernels = trace.ops.iter().filter(|op| op.is_kernel());
    let running: Intervals = kernels.flat_map(|op| activity.runs(op)).collect();
    drop_jumps_during(trace, &running);
}

/// The user's kernels neither notice when they are switched out, nor leave the heartbeat that tells ours that
/// they are only starved. It must be known whether the processes were clients of MPS.
pub fn infer_preemptions(trace: &mut Trace, processes: u32) {
    if processes > 1 && trace.mps == Some(false) {
        trace.preemptions = turns::preemptions(trace);
        return;
    }
    let traced = trace.ops.iter().filter(|op| op.timing == Timing::Profiler);
    let running: Intervals = traced.map(Op::interval).collect();
    drop_jumps_during(trace, &running);
}

fn drop_jumps_during(trace: &mut Trace, running: &Intervals) {
    trace
        .preemptions
        .retain(|jump| 2 * running.length_within((jump.start, jump.end)) < jump.end - jump.start);
}

/// Events bound a copy from outside. It cannot have begun before its call, and a download that held
/// the host had ended when its call returned.
fn tighten_events(trace: &mut Trace, starts: &IdVec<OpId, Start>) {
    for (id, &known_by) in starts.with_ids() {
        let op = &trace.ops[id];
        if op.timing != Timing::Events {
            continue;
        }
        let Some(call) = trace.call(op) else { continue };

        let start = match known_by {
            Start::Event => op.start.max(call.start),
            Start::Call => time_sent(op, call),
            Start::After(kernel) => time_sent(op, call).max(trace.ops[kernel].end),
        };
        let mut end = op.end;
        if is_download_that_holds_the_host(op, call) && call.end > start {
            end = end.min(call.end);
        }

        trace.ops[id].start = start;
        trace.ops[id].end = end.max(start);
    }
}

/// A copy of pinned memory is sent as its call returns. Staging is part of a pageable one.
fn time_sent(op: &Op, call: &Call) -> Ns {
    if op.is_pageable() || call.end > op.end { call.start } else { call.end }
}

fn is_download_that_holds_the_host(op: &Op, call: &Call) -> bool {
    let is_download = matches!(op.kind, OpKind::Copy { direction: Direction::D2h, .. });
    let holds = call.kind == CallKind::BlockingCopy || (call.kind == CallKind::Copy && op.is_pageable());
    is_download && holds
}

/// A copy's start says when it was ready, not when an engine took it. If it ended a whole copy's
/// time after another in the same direction, it ran after that one and not beside it.
fn take_turns(trace: &mut Trace, direction: Direction) {
    let pinned_copy = OpKind::Copy { direction, pageable: false };
    let mut copies: Vec<&mut Op> = trace.ops.iter_mut().filter(|op| op.kind == pinned_copy).collect();
    copies.sort_by_key(|copy| copy.end);

    let mut engine_free = Ns::MIN;
    let mut quickest = ORDINARY_BUS;
    for copy in copies {
        if copy.start < engine_free && pace(copy, engine_free) >= SHARE_OF_OWN_TIME * quickest {
            copy.start = engine_free;
        }
        engine_free = copy.end;
        quickest = quickest.min(pace(copy, copy.start));
    }
}

/// Nanoseconds a byte, if the copy began at `start`.
fn pace(copy: &Op, start: Ns) -> f64 {
    (copy.end - start) as f64 / copy.bytes as f64
}
