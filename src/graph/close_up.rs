//! One step of a program, as it was traced and as a fix would make it.

use serde::{Deserialize, Serialize};

use std::sync::Arc;

use super::{
    fixes::{self, Changed, Fix},
    forecast::Forecast,
    replay::{REPLAYS_AT_ONCE, Replay},
    schedule::schedule,
    timings::{Basis, Timings},
};
use crate::{
    base::{ids::Id, parallel, quantile::middle_by_weight, units::Ns},
    trace::{
        OpId, Trace,
        intervals::{Interval, length},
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

impl CloseUp {
    /// One from a job's trace, in the terms of a device's own, if it is of that device. `in_job` has the job's id
    /// of each of the device's operations, and `shift` leads from the job's clock to the device's.
    pub fn of_device(&self, in_job: &[OpId], shift: Ns) -> Option<Self> {
        let moved = |(start, end): Interval| (start + shift, end + shift);
        let own = |op: &PredictedOp| {
            Some(PredictedOp {
                op: OpId::new(in_job.binary_search(&op.op).ok()?),
                time: moved(op.time),
                ..*op
            })
        };
        Some(Self {
            window: moved(self.window),
            marked: moved(self.marked),
            predicted: self
                .predicted
                .iter()
                .map(own)
                .collect::<Option<Vec<_>>>()
                .filter(|ops| !ops.is_empty())?,
            predicted_until: self.predicted_until + shift,
            ..self.clone()
        })
    }
}

/// For the `most` best of the fixes that are worth making.
pub fn of_best(forecast: &Forecast, replay: &Replay<'_>, most: usize) -> Vec<CloseUp> {
    let wanted = forecast.worth_making().into_iter().take(most);
    let all = parallel::map(wanted, REPLAYS_AT_ONCE, |(fix, gain)| close_up(fix, &gain.fixes, replay));
    all.into_iter().flatten().collect()
}

/// From the stretch in which the fix has most to change.
fn close_up(fix: Fix, with: &[Fix], replay: &Replay<'_>) -> Option<CloseUp> {
    let basis = replay.basis;
    let all = replay
        .timings
        .iter()
        .map(Arc::as_ref)
        .map(|timings| (timings, fixes::make(fix, basis, &mut timings.clone())));
    let weighted = all.zip(replay.weights());
    let ((timings, changed), _) =
        weighted.max_by_key(|((_, changed), weight)| (weight * total_time(changed) as f64) as Ns)?;

    // Where the GPU was busy anyway, a change to the host has little to show.
    let busy = &basis.graph.activity.device;
    let leaves_gpu_idle = |change: &Changed| 2 * busy.length_within(change.time) < length(change.time);
    let idle: Vec<Changed> = changed.iter().copied().filter(leaves_gpu_idle).collect();
    let idle_matter = !idle.is_empty() && IDLE_PART * total_time(&idle) >= total_time(&changed);
    let shown = typical(if idle_matter { &idle } else { &changed })?;
    let repeats = changed.iter().filter(|other| other.repeats(&shown));
    let period = repeats.map(|other| (other.time.1 - shown.time.1).abs()).filter(|&time| time > 0).min();
    let window = step_around(basis.trace(), shown.time, period);

    let mut fixed = timings.clone();
    fixes::make_all(with, basis, &mut fixed);
    let mut predicted = ops_in_window(basis, &fixed, window, device_of(basis.trace(), shown.item.rank))?;
    predicted.sort_by_key(|op| op.time);
    let predicted_until = predicted.get(MOST_OPS).map_or(window.1, |first_left_out| first_left_out.time.0);
    predicted.truncate(MOST_OPS);
    Some(CloseUp {
        fix,
        predicted_with: with.to_vec(),
        window,
        marked: shown.time,
        predicted,
        predicted_until,
    })
}

/// The change at the median by time, so that neither an outlier nor a crowd of short ones stands for all.
fn typical(changed: &[Changed]) -> Option<Changed> {
    middle_by_weight(changed.to_vec(), |change| length(change.time))
}

fn total_time(changed: &[Changed]) -> Ns {
    changed.iter().map(|change| length(change.time)).sum()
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

/// A close-up of a job shows one device: that of the rank which is changed.
fn device_of(trace: &Trace, rank: Option<u32>) -> u32 {
    let mut streams = trace.streams.with_ids();
    streams.find(|(_, stream)| trace.rank_of(stream.process) == rank).map_or(0, |(id, _)| trace.device_of(id))
}

fn ops_in_window(
    basis: &Basis<'_>,
    fixed: &Timings,
    (from, to): Interval,
    device: u32,
) -> Option<Vec<PredictedOp>> {
    let times = schedule(fixed)?;
    let ops =
        fixed.ops.iter().zip(&times).filter(|(op, _)| basis.trace().device_of(basis.op(op).stream) == device);
    let in_window = ops.clone().map(|(op, time)| (basis.op(op), time)).filter(|(op, _)| op.end > from);
    let shift = in_window.min_by_key(|(op, _)| op.start).map(|(op, time)| op.start - time.0)?;

    let mut predicted = Vec::new();
    for (op, time) in ops {
        let time = (time.0 + shift, time.1 + shift);
        if time.1 > from && time.0 < to {
            predicted.push(PredictedOp { op: op.op, time, is_moved: op.stream != basis.op(op).stream });
        }
    }
    Some(predicted)
}
