//! The fixes for a host that issues too slowly: `host_work` and `graph`.

use std::{collections::HashMap, mem};

use super::{changed::Changed, waits};
use crate::{
    backend::model::timings::CallTiming,
    base::{ids::IdVec, quantile::quantile, units::Ns},
    graph::{
        replay::{NO_ACTION, Replay},
        traced::{JITTER, Traced},
    },
    plan::Action,
    trace::{CallId, CallKind, Cause, ConfigId, NameId, ThreadId, Timing},
};

/// A long stretch of other work leaves the host's caches cold, and the launches after it take about twice
/// as long. At most this share of the stretch is put down to that.
const MOST_COLD_TIME: f64 = 0.1;
/// A warm launch takes as long as this quantile of that launch's times. The least of them would shrink
/// as a trace grows.
const WARM_QUANTILE: f64 = 0.1;
/// Fewer launches are not worth a graph.
const LEAST_LAUNCHES: usize = 4;

/// To choose a stream and launch a graph in it takes a program this many times as long as to issue a kernel.
const GRAPH_LAUNCH_IN_LAUNCHES: f64 = 1.5;

/// A kernel, a copy or a memset, as it is launched.
type Launch = (NameId, Option<ConfigId>);

pub fn move_long_stretches(traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    let mut changed = Vec::new();
    let mut warm_times = None;
    let mut cold_time: IdVec<ThreadId, Ns> = IdVec::filled(0, replay.plan.threads.len());
    for call in waits::inside_window(traced).skip(1) {
        let thread = replay.plan.calls[call].thread;
        if let Some(wait_for_loader) = traced.origin(call).filter(|origin| origin.kind == CallKind::HostWork)
        {
            replay.drop_call(call);
            changed.push(Changed { function: None, ..Changed::call(wait_for_loader) });
        } else if traced.follows_long_stretch(call) {
            let time = traced.replay.timings.calls[call].lead;
            replay.timings.calls[call].lead = traced.usual_lead;
            cold_time[thread] = (MOST_COLD_TIME * time as f64) as Ns;
            let place = traced.host_work_before(call).and_then(|work| work.place);
            let end = traced.origin(call).map_or(time, |origin| origin.start);
            changed.push(Changed { function: None, place, time, end });
        }
        if cold_time[thread] > 0
            && let Some(launch) = profiled_launch(traced, call)
            && let Some(&warm) = warm_times.get_or_insert_with(|| warm_launches(traced, replay)).get(&launch)
        {
            let timing = &mut replay.timings.calls[call];
            let excess = (timing.lead + timing.cost - warm).clamp(0, cold_time[thread]);
            let from_lead = excess.min(timing.lead);
            timing.lead -= from_lead;
            timing.cost -= excess - from_lead;
            cold_time[thread] -= excess;
        }
    }
    changed
}

/// An experiment's host work only spins, and leaves the caches as they were.
fn profiled_launch(traced: &Traced<'_>, call: CallId) -> Option<Launch> {
    let op = &traced.trace.ops[traced.op_of(call)?];
    (op.timing == Timing::Profiler && traced.begins_traced_call(call)).then_some((op.name, op.config))
}

/// What it takes a warm host to get to each launch and make it. Of a thread's first call, the trace does
/// not show that.
fn warm_launches(traced: &Traced<'_>, replay: &Replay) -> HashMap<Launch, Ns> {
    let mut times: HashMap<Launch, Vec<(f64, u32)>> = HashMap::new();
    for (call, timing) in replay.timings.calls.with_ids() {
        if let Some(launch) = profiled_launch(traced, call).filter(|_| traced.is_lead_own_work(call)) {
            times.entry(launch).or_default().push(((timing.lead + timing.cost) as f64, 1));
        }
    }
    let mut warm = HashMap::new();
    for (launch, mut times) in times {
        if let Some(time) = quantile(&mut times, WARM_QUANTILE) {
            warm.insert(launch, time as Ns);
        }
    }
    warm
}

/// Each run of calls in which a thread only issues becomes one graph.
pub fn capture_graphs(traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    let mut changed = Vec::new();
    let mut runs: IdVec<ThreadId, Vec<CallId>> = IdVec::filled(Vec::new(), replay.plan.threads.len());
    for call in replay.plan.calls.ids() {
        let action = replay.plan.calls[call].action;
        if matches!(action, Action::Signal(_)) {
            continue;
        }
        let run = &mut runs[replay.plan.calls[call].thread];
        let fits = can_be_captured(traced, replay, call);
        let after_own_work = own_work_before(call, traced, replay) > 0;
        if !fits || after_own_work || changes_stream(run, call, traced, replay) {
            let run = mem::take(run);
            let is_captured = capture(&run, traced, replay, &mut changed);
            if is_captured && after_own_work && replay.is_inflated {
                keep_pace_with_gpu(&run, traced, replay);
            }
        }
        if fits {
            run.push(call);
        }
    }
    for run in runs {
        capture(&run, traced, replay, &mut changed);
    }
    changed
}

/// A host that issues sooner also gets to its long work sooner, and hides more of it behind the GPU's. But
/// with no profiler it may be hiding it already. So unless the profiler's cost is known, that is not counted:
/// the long work begins when the GPU has got as far as it had in the trace.
fn keep_pace_with_gpu(run: &[CallId], traced: &Traced<'_>, replay: &mut Replay) {
    let Some(&last) = run.last() else { return };
    let Some(issued_until) = traced.origin(last).map(|call| call.end) else { return };
    let mut ops = run.iter().filter_map(|&call| traced.op_of(call));
    replay.timings.calls[last].waits_for = ops.rfind(|&op| traced.trace.ops[op].end <= issued_until);
}

/// The host's time before a call, if that is more than the cost of issuing it.
fn own_work_before(call: CallId, traced: &Traced<'_>, replay: &Replay) -> Ns {
    let lead = replay.timings.calls[call].lead;
    if traced.is_long_stretch(call, lead) { lead } else { 0 }
}

/// Whether a call goes to another stream than a graph's worth of launches before it.
fn changes_stream(run: &[CallId], call: CallId, traced: &Traced<'_>, replay: &Replay) -> bool {
    let Some(next) = traced.op_of(call).map(|op| replay.plan.ops[op].stream) else { return false };
    let earlier = run.iter().rev().filter_map(|&call| traced.op_of(call));
    let mut streams = earlier.map(|op| replay.plan.ops[op].stream).take(LEAST_LAUNCHES).peekable();
    let last = streams.peek().copied();
    last != Some(next) && streams.filter(|&stream| Some(stream) == last).count() == LEAST_LAUNCHES
}

fn can_be_captured(traced: &Traced<'_>, replay: &Replay, call: CallId) -> bool {
    let timing = replay.timings.calls[call];
    let Some(origin) = traced.origin(call) else { return false };
    match replay.plan.calls[call].action {
        Action::Submit(op) => {
            let is_staged = traced.trace.ops[op].is_pageable() && !replay.is_pinned;
            timing.waits_for.is_none() && !is_staged && origin.kind != CallKind::GraphLaunch
        }
        Action::Record { .. } | Action::Wait { .. } => true,
        NO_ACTION if timing == (CallTiming { lead: timing.lead, ..CallTiming::default() }) => true,
        NO_ACTION => match traced.held_by(call) {
            Some(cause) => cause == Cause::LaunchQueue,
            None => {
                let is_part_of_issuing = origin.kind == CallKind::Other || origin.kind.orders_streams();
                is_part_of_issuing && timing.cost < traced.long_stretch
            }
        },
        _ => false,
    }
}

/// Gives whether the run is worth a graph. Its first call launches that.
fn capture(run: &[CallId], traced: &Traced<'_>, replay: &mut Replay, changed: &mut Vec<Changed>) -> bool {
    let ops: Vec<_> = run.iter().filter_map(|&call| traced.op_of(call)).collect();
    if ops.iter().filter(|&&op| traced.trace.ops[op].is_kernel()).count() < LEAST_LAUNCHES {
        return false;
    }
    let own_work = own_work_before(run[0], traced, replay);
    let mut issuing = -own_work;
    for &call in run {
        let timing = mem::take(&mut replay.timings.calls[call]);
        let time = timing.lead + timing.cost + timing.tail;
        if timing.waits_for.is_none() {
            issuing += time;
        }
        if let Some(origin) = traced.origin(call).filter(|_| traced.op_of(call).is_some()) {
            let time = if call == run[0] { time - own_work } else { time };
            changed.push(Changed { time, ..Changed::call(origin) });
        }
    }
    let profile = &traced.hardware.profile;
    let cost = (GRAPH_LAUNCH_IN_LAUNCHES * issuing as f64 / ops.len() as f64) as Ns;
    replay.timings.calls[run[0]] = CallTiming { lead: own_work, cost, ..CallTiming::default() };

    let gap = (profile.device_ns.graph_gap - traced.trace.ops[ops[0]].timing.gap_in_length()).max(0);
    for op in ops {
        let timing = &mut replay.timings.ops[op];
        let was_in_work_queue = traced.kept_waits.binary_search(&(op, Cause::WorkQueue)).is_ok();
        if timing.gap <= JITTER + traced.usual.gap || was_in_work_queue {
            timing.gap = timing.gap.min(gap);
        }
        if timing.latency <= JITTER + traced.usual.latency || was_in_work_queue {
            timing.latency = timing.latency.min(traced.usual.latency);
        }
        timing.is_in_graph = true;
    }
    true
}
