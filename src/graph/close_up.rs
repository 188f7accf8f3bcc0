//! One step of a program, as it was traced and as a fix would make it.

use serde::{Deserialize, Serialize};

use super::{
    changes::{self, Changed},
    fix::Fix,
    forecast::Forecast,
    hardware::Hardware,
    overhead,
    predict::Known,
    replay::Replay,
    traced::Traced,
};
use crate::{
    base::{ids::IdVec, units::Ns},
    trace::{
        Op, OpId, Trace,
        intervals::{Interval, Intervals, length},
    },
};

/// A step shows at least this many operations on each side of its wait, where the waits come closer together.
const LEAST_OPS_BESIDE: usize = 12;
/// The changes that left the GPU idle stand for all if they have one part in this many of the time.
const IDLE_PART: Ns = 10;
/// A prediction ends after this many operations, which keeps a record small.
const MOST_OPS: usize = 3000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CloseUp {
    /// The fix that it is about, and all that the prediction has.
    pub fix: Fix,
    pub predicted_with: Vec<Fix>,
    /// On the trace's clock: the step, and a typical call, copy or stretch in it that the fix changes.
    pub window: Interval,
    pub marked: Interval,
    /// Their times are moved so that the window's first operation starts as it does in the trace.
    pub predicted: Vec<PredictedOp>,
    /// The window's end, or the earlier time at which `predicted` is cut off.
    pub predicted_until: Ns,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PredictedOp {
    pub op: OpId,
    pub time: Interval,
    /// The fix has put it in another stream.
    pub is_moved: bool,
}

/// For the `most` best of the fixes that are worth making. This replays the trace again, so it is not a
/// part of every forecast.
pub fn close_ups(trace: &Trace, known: &Known<'_>, forecast: &Forecast, most: usize) -> Vec<CloseUp> {
    let mut wanted = forecast.worth_making();
    wanted.truncate(most);
    if wanted.is_empty() {
        return Vec::new();
    }
    let hardware = Hardware::new(trace, known.gpu, known.profile);
    let traced = Traced::new(trace, &hardware, &[]);
    let Some(span) = traced.replay.span(&traced.profile) else { return Vec::new() };
    let (baseline, _) = overhead::correct(&traced, span, known.overhead);
    let mut close_ups = Vec::new();
    for (fix, gain) in wanted {
        close_ups.extend(close_up(fix, &gain.fixes, &traced, &baseline));
    }
    close_ups
}

fn close_up(fix: Fix, with: &[Fix], traced: &Traced<'_>, baseline: &Replay) -> Option<CloseUp> {
    let trace = traced.trace;
    let changed = changes::make(fix, traced, &mut baseline.clone());
    // Where the GPU was busy anyway, a change to the host has little to show.
    let busy: Intervals = trace.ops.iter().map(Op::interval).collect();
    let idle: Vec<Changed> =
        changed.iter().copied().filter(|change| leaves_gpu_idle(change, &busy)).collect();
    let idle_matter = !idle.is_empty() && IDLE_PART * total_time(&idle) >= total_time(&changed);
    let shown = typical(if idle_matter { &idle } else { &changed })?;
    let marked = (shown.end - shown.time, shown.end);
    let repeats = changed.iter().filter(|other| other.repeats(&shown));
    let period = repeats.map(|other| (other.end - shown.end).abs()).filter(|&time| time > 0).min();
    let window = step_around(trace, marked, period);

    let fixed = changes::make_all(with, traced, baseline);
    let times = traced.profile.replay_times(&fixed.plan, &fixed.timings)?;
    let mut predicted = ops_in_window(traced, &fixed, &times, window)?;
    predicted.sort_by_key(|op| op.time);
    let predicted_until = predicted.get(MOST_OPS).map_or(window.1, |first_left_out| first_left_out.time.0);
    predicted.truncate(MOST_OPS);
    Some(CloseUp { fix, predicted_with: with.to_vec(), window, marked, predicted, predicted_until })
}

fn leaves_gpu_idle(change: &Changed, busy: &Intervals) -> bool {
    2 * busy.length_within((change.end - change.time, change.end)) < change.time
}

/// The change at the median by time, so that neither an outlier nor a crowd of short ones stands for all.
fn typical(changed: &[Changed]) -> Option<Changed> {
    let mut by_time = changed.to_vec();
    by_time.sort_by_key(|change| change.time);
    let mut left = total_time(changed) / 2;
    for change in by_time {
        left -= change.time;
        if left <= 0 {
            return Some(change);
        }
    }
    None
}

fn total_time(changed: &[Changed]) -> Ns {
    changed.iter().map(|change| change.time).sum()
}

/// The stretch of a trace to show around a wait, which may come again after `period`.
pub fn step_around(trace: &Trace, wait: Interval, period: Option<Ns>) -> Interval {
    let margin = period.map_or(length(wait), |period| (period - length(wait)).max(length(wait) / 2));
    let mut from = wait.0 - margin;
    let mut to = wait.1 + margin;

    let mut starts: Vec<Ns> = trace.ops.iter().map(|op| op.start).collect();
    starts.sort_unstable();
    let first = starts.partition_point(|&start| start < from);
    let after = starts.partition_point(|&start| start < to);
    let is_whole_step = period.is_some() && after - first >= 2 * LEAST_OPS_BESIDE;
    let is_long = length(wait) * LEAST_OPS_BESIDE as Ns >= length(trace.span());
    if !is_whole_step && !is_long {
        from = starts.get(first.saturating_sub(LEAST_OPS_BESIDE)).map_or(from, |&start| start.min(from));
        to = starts.get(after + LEAST_OPS_BESIDE).map_or(Ns::MAX, |&start| start.max(to));
    }
    let (earliest, latest) = trace.extent();
    (from.max(earliest), to.min(latest))
}

fn ops_in_window(
    traced: &Traced<'_>,
    fixed: &Replay,
    times: &IdVec<OpId, Interval>,
    (from, to): Interval,
) -> Option<Vec<PredictedOp>> {
    let ops = &traced.trace.ops;
    let (first, first_op) = ops.with_ids().filter(|(_, op)| op.end > from).min_by_key(|(_, op)| op.start)?;
    let shift = first_op.start - times[first].0;

    let mut predicted = Vec::new();
    for op in ops.ids() {
        let time = (times[op].0 + shift, times[op].1 + shift);
        if time.1 > from && time.0 < to {
            let is_moved = fixed.plan.ops[op].stream != traced.replay.plan.ops[op].stream;
            predicted.push(PredictedOp { op, time, is_moved });
        }
    }
    Some(predicted)
}
