//! Taking a profiler's cost out of the host's times.

use super::{forecast::HostTimes, replay::Replay, traced::Traced};
use crate::{
    base::units::Ns,
    trace::{CallId, CallKind},
};

/// PyTorch's profiler makes issuing work up to twice as slow.
const USUAL_SCALE: f64 = 0.5;
/// No profiler makes it more than ten times as slow.
const LEAST_SCALE: f64 = 0.1;
/// The host sets the pace if at `USUAL_SCALE` the span is under this share of what it was.
const HOST_PACED: f64 = 0.95;
/// A fitted span is near enough within this share of the wanted one.
const FIT: f64 = 0.002;
const MOST_FITTING_STEPS: usize = 8;
/// Runs of one program differ by this share, so a wanted span that is missed by less counts as reached.
const RUN_TO_RUN: f64 = 0.05;

/// What is known of how much the tracing slowed the host.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum HostOverhead {
    /// It did not: the work timed itself.
    #[default]
    None,
    /// A profiler did, by an unknown amount.
    Unknown,
    /// Each traced call, with the host's own time before it, took this much longer.
    PerCall(Ns),
    /// The window has this span with no profiler.
    Unprofiled(Ns),
}

/// Gives the replay that gains are measured from. `span` is that of the unchanged one.
pub fn correct(traced: &Traced<'_>, span: Ns, overhead: HostOverhead) -> (Replay, HostTimes) {
    match overhead {
        HostOverhead::None => (traced.replay.clone(), HostTimes::AsTraced),
        HostOverhead::Unknown => {
            let is_inflated = span_at(traced, USUAL_SCALE) < HOST_PACED * span as f64;
            (
                Replay { is_inflated, ..traced.replay.clone() },
                if is_inflated { HostTimes::Inflated } else { HostTimes::AsTraced },
            )
        }
        HostOverhead::PerCall(cost) => (without_cost(traced, cost), HostTimes::Corrected),
        HostOverhead::Unprofiled(wanted) => {
            let replay = scaled(traced, fit_scale(traced, span as f64, wanted as f64));
            let reached = replay.span(&traced.profile).unwrap_or(span);
            let is_near = (reached - wanted).abs() as f64 <= RUN_TO_RUN * wanted as f64;
            (replay, if is_near { HostTimes::Corrected } else { HostTimes::Unreached })
        }
    }
}

/// The scale of the host's times at which the span is `wanted`.
fn fit_scale(traced: &Traced<'_>, span: f64, wanted: f64) -> f64 {
    if wanted >= span {
        return 1.0;
    }
    if span_at(traced, LEAST_SCALE) > wanted {
        // The GPU sets the pace, so the span does not tell the scale.
        return USUAL_SCALE;
    }
    let mut too_fast = LEAST_SCALE;
    let mut too_slow = 1.0;
    for _ in 0..MOST_FITTING_STEPS {
        let scale = f64::midpoint(too_fast, too_slow);
        let error = span_at(traced, scale) / wanted - 1.0;
        if error.abs() <= FIT {
            break;
        } else if error > 0.0 {
            too_slow = scale;
        } else {
            too_fast = scale;
        }
    }
    f64::midpoint(too_fast, too_slow)
}

fn span_at(traced: &Traced<'_>, scale: f64) -> f64 {
    scaled(traced, scale).span(&traced.profile).map_or(f64::INFINITY, |span| span as f64)
}

/// A profiler slows the issuing of work. A long stretch of the host's own work makes no calls, and a call
/// that waits is as long as its wait, so both stay.
fn scaled(traced: &Traced<'_>, scale: f64) -> Replay {
    let mut replay = traced.replay.clone();
    for call in replay.plan.calls.ids() {
        let is_issuing = only_issues(traced, call);
        let timing = &mut replay.timings.calls[call];
        if !traced.follows_long_stretch(call) {
            timing.lead = (timing.lead as f64 * scale) as Ns;
        }
        if is_issuing {
            timing.cost = (timing.cost as f64 * scale) as Ns;
            timing.tail = (timing.tail as f64 * scale) as Ns;
        }
    }
    replay
}

fn without_cost(traced: &Traced<'_>, cost: Ns) -> Replay {
    let mut replay = traced.replay.clone();
    for call in replay.plan.calls.ids().filter(|&call| traced.begins_traced_call(call)) {
        let timing = &mut replay.timings.calls[call];
        let mut left = cost;
        for time in [&mut timing.cost, &mut timing.lead, &mut timing.tail] {
            let taken = left.min((*time as f64 * (1.0 - LEAST_SCALE)) as Ns);
            *time -= taken;
            left -= taken;
        }
    }
    replay
}

fn only_issues(traced: &Traced<'_>, call: CallId) -> bool {
    let Some(origin) = traced.origin(call) else { return false };
    let stages_bytes = traced.op_of(call).is_some_and(|op| traced.trace.ops[op].is_pageable());
    let does_own_work = matches!(origin.kind, CallKind::Alloc | CallKind::Free | CallKind::Load);
    !stages_bytes && !does_own_work && traced.replay.timings.calls[call].waits_for.is_none()
}
