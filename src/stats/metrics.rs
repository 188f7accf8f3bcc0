//! The numbers that one trace gives.

use std::collections::BTreeSet;

use super::metric::{Metric, Metrics};
use crate::{
    base::{
        ids::IdVec,
        quantile::{median, quantile},
        units::{Ns, SECOND, micros},
    },
    trace::{
        Activity, Call, CallKind, Direction, JobId, Op, OpKind, Trace,
        intervals::{self, Interval, Intervals},
    },
};

/// Everything that needs no second trace. What does not apply is left out.
pub fn measure(activity: &Activity<'_>) -> Metrics {
    let trace = activity.trace;
    let busy = activity.device.length();
    let launches = trace.calls.iter().filter(|call| call.kind == CallKind::Launch);
    let cuda_calls = trace.calls.iter().filter(|call| call.kind.is_cuda());
    let peak = intervals::peak(kernels(trace).flat_map(|op| activity.runs(op)));

    let values = [
        (Metric::Span, Some(micros(intervals::length(trace.span())))),
        (Metric::Busy, Some(micros(busy))),
        (Metric::Overlap, Some(overlap(activity))),
        (Metric::Peak, Some(peak as f64)),
        (Metric::Gap, median_micros(gaps(activity))),
        (Metric::Kernel, median_micros(kernels(trace).map(|op| activity.run_time(op)))),
        (Metric::Launch, median_micros(launches.map(Call::length))),
        (Metric::HostHeld, cuda_calls.map(Call::length).max().map(micros)),
        (Metric::LongestWait, longest_wait(activity).map(micros)),
        (Metric::Bandwidth, bandwidth(activity)),
        (Metric::Sms, sms_used(trace).map(f64::from)),
        (Metric::LeastShare, least_share(trace)),
        (Metric::BusyShare, Some(busy as f64 / intervals::length(trace.extent()) as f64)),
    ];
    let mut metrics = Metrics::new();
    for (metric, value) in values.into_iter().chain(job_metrics(trace)) {
        if let Some(value) = value.filter(|value| value.is_finite()) {
            metrics.insert(metric, value);
        }
    }
    metrics
}

fn kernels(trace: &Trace) -> impl Iterator<Item = &Op> {
    trace.ops.iter().filter(|op| op.is_kernel())
}

fn median_micros(times: impl IntoIterator<Item = Ns>) -> Option<f64> {
    let mut times: Vec<f64> = times.into_iter().map(micros).collect();
    median(&mut times)
}

fn overlap(activity: &Activity<'_>) -> f64 {
    let in_turn: f64 = activity.streams.iter().map(|stream| stream.length() as f64).sum();
    let hidden = in_turn - activity.device.length() as f64;
    let could_hide = in_turn - activity.busiest_stream() as f64;
    if could_hide > 0.0 { hidden / could_hide } else { 0.0 }
}

/// The time between each kernel and the next in its stream.
fn gaps(activity: &Activity<'_>) -> Vec<Ns> {
    let mut gaps = Vec::new();
    for stream in &activity.order {
        let mut last_end = None;
        for kernel in stream.iter().map(|&op| &activity.trace.ops[op]).filter(|op| op.is_kernel()) {
            if let Some(end) = last_end {
                gaps.push(kernel.start - end);
            }
            last_end = Some(kernel.end);
        }
    }
    gaps
}

fn longest_wait(activity: &Activity<'_>) -> Option<Ns> {
    let trace = activity.trace;
    let mut longest = None;
    for stream in &activity.order {
        let mut last_end = Ns::MIN;
        for &id in stream {
            let op = &trace.ops[id];
            if let Some(call) = trace.call(op) {
                let wait = op.start - call.start.max(last_end);
                longest = longest.max(Some(wait.max(0)));
            }
            last_end = op.end;
        }
    }
    longest
}

/// Bytes a nanosecond are gigabytes a second.
fn bandwidth(activity: &Activity<'_>) -> Option<f64> {
    let mut bytes = 0.0;
    let mut moving = Vec::new();
    for op in activity.trace.ops.iter().filter(|op| op.bytes > 0) {
        let reads_and_writes = matches!(op.kind, OpKind::Copy { direction: Direction::D2d, .. });
        let passes = if reads_and_writes { 2.0 } else { 1.0 };
        bytes += op.bytes as f64 * passes;
        moving.extend(activity.runs(op));
    }
    let time = Intervals::from_iter(moving).length();
    (time > 0).then(|| bytes / time as f64)
}

fn sms_used(trace: &Trace) -> Option<u32> {
    let by_one_kernel = trace.ops.iter().filter_map(|op| op.sms).max();
    let stamped: BTreeSet<u32> = trace.blocks.iter().map(|block| block.sm).collect();
    if stamped.is_empty() { by_one_kernel } else { by_one_kernel.max(Some(stamped.len() as u32)) }
}

fn least_share(trace: &Trace) -> Option<f64> {
    let items = trace.ops.iter().filter_map(|op| op.items);
    let least = items.clone().min()?;
    Some(least as f64 / items.sum::<u64>() as f64)
}

fn job_metrics(trace: &Trace) -> [(Metric, Option<f64>); 3] {
    let lives = job_lives(trace);
    let mut latencies = Vec::new();
    let mut has_arrivals = IdVec::<JobId, bool>::filled(false, trace.jobs.len());
    for (arrival, time) in trace.arrival_times() {
        if let Some((_, end)) = lives[arrival.job] {
            latencies.push((micros(end - time), 1));
            has_arrivals[arrival.job] = true;
        }
    }

    let mut count = 0.0;
    for (job, &weight) in trace.jobs.with_ids() {
        if let Some(life) = lives[job] {
            if !has_arrivals[job] {
                latencies.push((micros(intervals::length(life)), weight));
            }
            count += f64::from(weight);
        }
    }
    let elapsed = intervals::length(intervals::hull(lives.iter().flatten().copied()));
    [
        (Metric::Jobs, (elapsed > 0).then(|| count * SECOND as f64 / elapsed as f64)),
        (Metric::JobMedian, quantile(&mut latencies, 0.5)),
        (Metric::JobP99, quantile(&mut latencies, 0.99)),
    ]
}

/// For each job, the time from its first call to the end of its last call or operation.
fn job_lives(trace: &Trace) -> IdVec<JobId, Option<Interval>> {
    let mut lives = IdVec::filled(None, trace.jobs.len());
    for call in &trace.calls {
        extend_life(&mut lives, call, call.end);
    }
    for op in &trace.ops {
        if let Some(call) = trace.call(op) {
            extend_life(&mut lives, call, op.end);
        }
    }
    lives
}

fn extend_life(lives: &mut IdVec<JobId, Option<Interval>>, call: &Call, until: Ns) {
    let Some(job) = call.job else { return };
    let (start, end) = lives[job].unwrap_or((call.start, until));
    lives[job] = Some((start.min(call.start), end.max(until)));
}
