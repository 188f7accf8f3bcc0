//! Why an operation that was ready did not start.

use super::{
    loss::{Blame, Culprit},
    moment::{JITTER, Moment},
    room::{Room, behind_driver_kernel},
};
use crate::{
    base::ids::Id,
    trace::{CallId, CallKind, Cause, Direction, OpId, OpKind, StreamId, Trace},
};

/// The load of a kernel is sought among this many calls before its launch.
const CALLS_BEFORE_LAUNCH: usize = 8;

pub fn why_waiting(moment: &Moment<'_>, op: OpId) -> Option<Blame> {
    let lack = match moment.op(op).kind {
        OpKind::Kernel | OpKind::Memset | OpKind::Copy { direction: Direction::D2d, .. } => {
            other_process(moment, op)
                .or_else(|| lazy_loading(moment, op))
                .or_else(|| Room::new(moment, op)?.why_it_waits())
        }
        OpKind::Copy { .. } | OpKind::PeerCopy { .. } => busy_copy_engine(moment, op),
        OpKind::HostFunc => other_host_function(moment, op),
    };
    if lack.is_some() || is_switching_processes(moment, op) {
        return lack;
    }
    shared_work_queue(moment, op).or_else(|| behind_driver_kernel(moment, op))
}

fn busy_copy_engine(moment: &Moment<'_>, op: OpId) -> Option<Blame> {
    let by = moment.rival_for_engine(op)?;
    Some(Blame::inferred(Cause::CopyEngine, Culprit::Op(by)))
}

/// One thread of the driver runs all host functions.
fn other_host_function(moment: &Moment<'_>, op: OpId) -> Option<Blame> {
    let by = moment.others(op).find(|&other| moment.op(other).kind == OpKind::HostFunc)?;
    Some(Blame::inferred(Cause::HostFunction, Culprit::Op(by)))
}

fn other_process(moment: &Moment<'_>, op: OpId) -> Option<Blame> {
    let by =
        moment.others(op).find(|&other| moment.op(other).is_kernel() && moment.are_time_sliced(op, other))?;
    Some(Blame::inferred(Cause::TimeSlicing, Culprit::Op(by)))
}

/// With no kernel running, it is the switch from another process that takes the time.
fn is_switching_processes(moment: &Moment<'_>, op: OpId) -> bool {
    moment.takes_turns
        && moment.op(op).kind.runs_on_sms()
        && !moment.others(op).any(|other| moment.op(other).is_kernel())
}

/// A kernel that was loaded just before its launch, and started when all else had ended.
fn lazy_loading(moment: &Moment<'_>, op: OpId) -> Option<Blame> {
    let load = load_before(moment.trace, moment.op(op).call?)?;
    let others_end = moment.others(op).map(|other| moment.op(other).end).max()?;
    (others_end <= moment.op(op).start).then(|| Blame::inferred(Cause::LazyLoading, Culprit::Call(load)))
}

/// The last call of note that a launch's thread made before it, if that was a load.
fn load_before(trace: &Trace, launch: CallId) -> Option<CallId> {
    let thread = trace.calls[launch].thread;
    for id in CallId::range(launch.index()).rev().take(CALLS_BEFORE_LAUNCH) {
        let call = &trace.calls[id];
        if call.thread == thread && call.kind != CallKind::Other {
            return (call.kind == CallKind::Load).then_some(id);
        }
    }
    None
}

/// Streams share a few work queues, and a queue stops at anything that must wait for earlier
/// work. The sign is a start just after another stream moved on, with more streams in use than queues.
fn shared_work_queue(moment: &Moment<'_>, op: OpId) -> Option<Blame> {
    let queues = moment.trace.connections.unwrap_or(1) as usize;
    if other_streams_in_use(moment, op) < queues {
        return None;
    }
    let stalled = moment.started_just_before(op).find(|&other| was_stalled(moment, other));
    let by =
        stalled.or_else(|| moment.ended_just_before(op).find(|&other| stopped_queue(moment, other, op)))?;
    Some(Blame::inferred(Cause::WorkQueue, Culprit::Op(by)))
}

fn other_streams_in_use(moment: &Moment<'_>, op: OpId) -> usize {
    let running = moment.others(op).filter(|&other| moment.same_process(op, other));
    let mut streams: Vec<StreamId> =
        running.chain(moment.ahead(op)).map(|other| moment.op(other).stream).collect();
    streams.sort_unstable();
    streams.dedup();
    streams.len()
}

fn was_stalled(moment: &Moment<'_>, op: OpId) -> bool {
    moment.op(op).call.is_some() && moment.op(op).start - moment.host.submitted(op) > JITTER
}

/// Whether a queue can have stopped until `earlier` ended. With the number of queues unknown, that
/// needs a sign: a timing event that was recorded behind it before `op` was submitted.
fn stopped_queue(moment: &Moment<'_>, earlier: OpId, op: OpId) -> bool {
    let between = (moment.host.submitted(earlier), moment.host.submitted(op));
    moment.trace.connections.is_some() || moment.has_timing_event(moment.op(earlier).stream, between)
}
