//! Whether an operation ran slower than it does alone, and why.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::{
    loss::{Blame, Culprit},
    moment::{JITTER, Moment},
    room::Room,
};
use crate::{
    base::units::{Ns, US},
    trace::{Activity, Cause, ConfigId, NameId, Op, OpId, OpKind, Trace, intervals::Intervals},
};

/// Run times vary by one part in this many with no cause.
const NOISE_ONE_IN: Ns = 10;
/// And a kernel's by this much, however short it is. Other operations vary by [`JITTER`].
const KERNEL_NOISE: Ns = 4 * US;
/// A launch that exceeds its kernel's usual time by more than this many times that did other work.
const MOST_SLOWDOWN: Ns = 16;
/// A kernel has a usual time if it ran alone this often,
const FEWEST_LONE_RUNS: usize = 3;
/// and those times differ by at most one part in this many.
const STEADY_ONE_IN: Ns = 5;

type Kernel = (NameId, Option<ConfigId>);

pub struct Slowdown {
    pub alone: Ns,
    pub excess: Ns,
}

/// What operations take alone: their time in the serial control, or else their kernel's usual time.
pub struct Baseline<'a> {
    activity: &'a Activity<'a>,
    usual_times: FxHashMap<Kernel, Ns>,
    shared_time: OnceCell<Intervals>,
}

impl<'a> Baseline<'a> {
    pub fn new(activity: &'a Activity<'a>) -> Self {
        Self { activity, usual_times: usual_times(activity.trace), shared_time: OnceCell::new() }
    }

    pub fn slowdown(&self, op: &Op) -> Option<Slowdown> {
        // A launch that shares a work queue does a different amount each time.
        if op.items.is_some() {
            return None;
        }
        let alone = op.alone.or_else(|| self.usual_times.get(&(op.name, op.config)).copied())?;
        let excess = self.activity.run_time(op) - alone;
        let least_noise = if op.is_kernel() { KERNEL_NOISE } else { JITTER };
        if excess <= least_noise.max(alone / NOISE_ONE_IN) {
            return None;
        }
        // Launches of one kernel can do different work, and only company can have slowed one down.
        if op.alone.is_none() && (excess > MOST_SLOWDOWN * alone || excess > self.time_in_company(op)) {
            return None;
        }
        // The host stages a pageable copy, at a pace that differs from one to the next.
        if op.is_pageable() && self.time_in_company(op) == 0 {
            return None;
        }
        Some(Slowdown { alone, excess })
    }

    fn time_in_company(&self, op: &Op) -> Ns {
        self.shared_time.get_or_init(|| shared_time(self.activity.trace)).length_within(op.interval())
    }
}

pub fn why_slower(moment: &Moment<'_>, op: OpId) -> Option<Blame> {
    if let Some(blame) = Room::new(moment, op).and_then(|room| room.why_slower()) {
        return Some(blame);
    }
    if let Some(by) = moment.rival_for_engine(op) {
        return Some(Blame::inferred(Cause::CopyEngine, Culprit::Op(by)));
    }

    let on_the_gpu = moment.others(op).filter(|&other| moment.op(other).kind != OpKind::HostFunc);
    let rival = on_the_gpu.max_by_key(|&other| moment.op(other).bytes)?;
    // Kernels too short to notice a switch only seem to run beside another process's.
    let is_sliced = moment.op(op).is_kernel() && moment.are_time_sliced(op, rival);
    let cause = if is_sliced { Cause::TimeSlicing } else { Cause::Contention };
    Some(Blame::inferred(cause, Culprit::Op(rival)))
}

/// The times at which two or more operations ran.
fn shared_time(trace: &Trace) -> Intervals {
    let mut runs: Vec<_> = trace.ops.iter().map(Op::interval).collect();
    runs.sort_unstable();

    let mut shared = Vec::new();
    let mut latest_end = Ns::MIN;
    for (start, end) in runs {
        shared.push((start, end.min(latest_end)));
        latest_end = latest_end.max(end);
    }
    shared.into_iter().collect()
}

/// With no serial control: the time of each kernel that often ran alone, always about as long.
fn usual_times(trace: &Trace) -> FxHashMap<Kernel, Ns> {
    let mut ops: Vec<&Op> = trace.ops.iter().filter(|op| op.is_kernel() && op.alone.is_none()).collect();
    ops.sort_by_key(|op| op.start);

    let mut lone_runs = FxHashMap::<Kernel, Vec<Ns>>::default();
    let mut latest_end = Ns::MIN;
    for (index, op) in ops.iter().enumerate() {
        if latest_end <= op.start && ops.get(index + 1).is_none_or(|next| next.start >= op.end) {
            lone_runs.entry((op.name, op.config)).or_default().push(op.length());
        }
        latest_end = latest_end.max(op.end);
    }
    lone_runs.into_iter().filter_map(|(kernel, times)| Some((kernel, steady_time(&times)?))).collect()
}

fn steady_time(times: &[Ns]) -> Option<Ns> {
    let least = *times.iter().min()?;
    let most = *times.iter().max()?;
    (times.len() >= FEWEST_LONE_RUNS && most - least <= least / STEADY_ONE_IN).then_some(most)
}
