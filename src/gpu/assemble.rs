//! Joins the processes' reports into one trace.

use super::protocol::Report;
use crate::{
    plan::{Load, Plan},
    trace::{Absence, Block, CallKind, Direction, OpKind, Timing, Trace},
};

/// Fills in `trace`, the plan's outline. `reports` are by process.
pub fn assemble(mut trace: Trace, plan: &Plan, reports: &[Report]) -> Trace {
    let offset = reports[0].offset;
    for (report, process) in reports.iter().zip(0..) {
        for &(index, start, end) in &report.calls {
            let call = &mut trace.calls[index as usize];
            (call.start, call.end) = (start, end);
        }
        for &(index, start, end, sms, result) in &report.work {
            let op = &mut trace.ops[index as usize];
            let shift = if op.timing == Timing::HostClock { 0 } else { offset };
            (op.start, op.end) = (start - shift, end - shift);
            if let Some(kernel) = plan.kernel(&plan.work[index as usize]) {
                op.sms = Some(sms);
                op.items = matches!(kernel.load, Load::Items { .. }).then_some(result);
            }
        }
        let absence = |&(start, end)| Absence { process, start: start - offset, end: end - offset };
        trace.absences.extend(report.absences.iter().map(absence));
        trace.blocks.extend(report.blocks.iter().map(|b| Block {
            start: b.start - offset,
            end: b.end - offset,
            ..*b
        }));
    }
    tighten_events(&mut trace);
    trace.rebase(trace.extent().0);
    trace
}

/// Events bound a copy from outside. It cannot have begun before its call, and a download that held
/// the host had ended when its call returned.
fn tighten_events(trace: &mut Trace) {
    for op in trace.ops.iter_mut().filter(|op| op.timing == Timing::Events) {
        let Some(call) = op.call.map(|call| &trace.calls[call as usize]) else { continue };
        op.start = op.start.max(call.start);
        let is_download = matches!(op.kind, OpKind::Copy { direction: Direction::D2h, .. });
        let holds = call.kind == CallKind::BlockingCopy || (call.kind == CallKind::Copy && op.is_pageable());
        if is_download && holds && call.end > op.start {
            op.end = op.end.min(call.end);
        }
        op.end = op.end.max(op.start);
    }
}
