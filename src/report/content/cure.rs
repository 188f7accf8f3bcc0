//! Finding the variant that shows a cause removed.

use std::ops::Range;

use crate::{
    base::units::{Ns, micros},
    graph::causes::Finding,
    results::{CaseResult, Record},
    stats::{Metric, estimate::Estimate},
    trace::{Cause, Trace},
};

/// A sweep point's cases stand together. Looking only so far keeps the cost linear in the variants.
const REACH: usize = 50;
/// A case lacks a cause if it loses over this many times less to it.
const LOSS_RATIO: Ns = 4;
/// A small loss does not explain a large gain: the time saved is at most this many times the time lost.
const MOST_SAVED_PER_LOST: f64 = 2.0;
/// A gain is clear if its whole interval is above this.
const CLEAR_GAIN: f64 = 1.05;
/// Two cases do the same work if the ratio of their kernel times is in this range.
const SAME_KERNEL_TIME: Range<f64> = 0.8..1.25;

/// The causes that a program brings on itself. Others can come to light when one is removed.
const MISTAKES: [Cause; 7] = [
    Cause::PageableCopy,
    Cause::ImplicitSync,
    Cause::LegacyStream,
    Cause::LazyLoading,
    Cause::DriverLock,
    Cause::PoolRelease,
    Cause::TimeSlicing,
];

pub struct Cure<'a> {
    pub variant: &'a str,
    /// How many times as fast it is.
    pub gain: Estimate,
}

/// The first later variant, else any, with the same work at the same sweep point, that lacks the finding's
/// cause and is clearly faster.
pub fn cure<'a>(record: &'a Record, index: usize, finding: &Finding) -> Option<Cure<'a>> {
    let cases = &record.cases;
    let case = &cases[index];
    let before = &cases[index.saturating_sub(REACH)..index];
    let after = &cases[index..cases.len().min(index + 1 + REACH)];
    for other in after.iter().chain(before) {
        let lacks_cause = LOSS_RATIO * lost_to(other, finding.cause) < lost_to(case, finding.cause);
        if lacks_cause
            && makes_the_change(case, other, finding.cause)
            && is_peer(case, other)
            && let Some(gain) = explained_gain(case, other, finding)
        {
            return Some(Cure { variant: &other.variant, gain });
        }
    }
    None
}

fn lost_to(case: &CaseResult, cause: Cause) -> Ns {
    case.findings.iter().find(|finding| finding.cause == cause).map_or(0, |finding| finding.lost_ns)
}

/// A variant that is broken in another way does not show what mending this one gains.
fn makes_the_change(case: &CaseResult, other: &CaseResult, cause: Cause) -> bool {
    let leading = other.findings.first().map(|finding| finding.cause);
    let has_own_mistake = leading.is_some_and(|cause| MISTAKES.contains(&cause) && lost_to(case, cause) == 0);
    let is_still_pageable = cause == Cause::PageableCopy && pageable_copies(other) >= pageable_copies(case);
    !has_own_mistake && !is_still_pageable
}

fn pageable_copies(case: &CaseResult) -> usize {
    case.trace().map_or(0, |trace| trace.ops.iter().filter(|op| op.is_pageable()).count())
}

/// Whether two cases do the same work. If not, one may be faster by doing less.
fn is_peer(a: &CaseResult, b: &CaseResult) -> bool {
    if a.params != b.params || a.device != b.device || a.kernels != b.kernels || a.copies != b.copies {
        return false;
    }
    a.trace().zip(b.trace()).is_some_and(|(a, b)| is_same_work(a, b))
}

/// However it is split into operations.
pub fn is_same_work(a: &Trace, b: &Trace) -> bool {
    bytes_moved(a) == bytes_moved(b) && SAME_KERNEL_TIME.contains(&(kernel_time(a) / kernel_time(b)))
}

fn bytes_moved(trace: &Trace) -> u64 {
    trace.ops.iter().map(|op| op.bytes).sum()
}

fn kernel_time(trace: &Trace) -> f64 {
    let alone: Ns = trace.ops.iter().filter(|op| op.is_kernel()).filter_map(|op| op.alone).sum();
    alone.max(1) as f64
}

fn explained_gain(slow: &CaseResult, fast: &CaseResult, finding: &Finding) -> Option<Estimate> {
    let saved = slow.median(Metric::Span)? - fast.median(Metric::Span)?;
    if saved > MOST_SAVED_PER_LOST * micros(finding.lost_ns) {
        return None;
    }

    let gain = slow.summary.as_ref()?.span_over(fast.summary.as_ref()?)?;
    let least = gain.interval.map_or(gain.median, |(low, _)| low);
    (least > CLEAR_GAIN && gain.median.is_finite()).then_some(gain)
}
