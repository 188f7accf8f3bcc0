//! Finds the reasons to doubt one device's results.

use super::builder::Sources;
use crate::{
    base::{
        ids::Id,
        units::{Ns, US},
    },
    import::{messages::Warning, names, recording::Recording},
    trace::{
        ProcessId, Trace,
        intervals::{Interval, Intervals, length},
    },
};

/// Two clocks that disagree by less than this change no finding.
const HARMLESS_SKEW: Ns = 50 * US;
/// A flaw that touches no more than this share of the span, or of the operations, gets no warning.
const HARMLESS_PERCENT: i64 = 5;
/// Nor does one part in this many of a range that lies outside the span, as its first launch always does.
const HARMLESS_PART_OUTSIDE_SPAN: i64 = 10;

/// What is wrong with the file, and with how it was recorded during `span`.
pub fn about_recording(recording: &Recording, span: Interval) -> Vec<Warning> {
    let mut warnings = recording.warnings.clone();
    for text in recording.diagnostics.signs_of_missing_work() {
        warnings.push(Warning::NsysDiagnostic(text));
    }
    if recording.mistimed_records > 0 {
        warnings.push(Warning::MistimedRecords(recording.mistimed_records));
    }
    if recording.damaged_records > 0 {
        warnings.push(Warning::DamagedRecords(recording.damaged_records));
    }
    if let Some(time) = notable_time(recording.profiler_stalls.iter().map(|&(_, time)| time).collect(), span)
    {
        warnings.push(Warning::ProfilerStalls(time));
    }
    warnings
}

/// No gain counts the time of a range for which the GPU stood idle before its first work, or after its last.
pub fn about_range(sources: Sources<'_>, device: i64, range: Interval, span: Interval) -> Option<Warning> {
    // A range that was never closed has no end.
    let last_call_end = sources.calls.list.iter().map(|call| call.raw.time.1).max()?;
    let range = (range.0, range.1.min(last_call_end.max(span.1)));
    let ops = sources.recording.ops.iter().filter(|op| op.device == device);
    let covered: Intervals = ops.map(|op| op.time).chain([span]).collect();
    let idle = length(range) - covered.length_within(range);
    (idle > length(range) / HARMLESS_PART_OUTSIDE_SPAN)
        .then(|| Warning::RangeOutlastsSpan { idle, range: length(range) })
}

/// `surrounded` has the trace's operations, and then those that ran around them.
pub fn about_trace(trace: &Trace, surrounded: &Trace) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let all = trace.ops.len();

    let from_outside = surrounded.ops.iter().skip(all).map(|op| (op.start, op.end)).collect();
    if let Some(time) = notable_time(from_outside, surrounded.span_of(all)) {
        warnings.push(Warning::WorkFromOutside(time));
    }

    let without = trace.ops.iter().filter(|op| op.call.is_none()).count();
    if is_notable(without as i64, all as i64) {
        warnings.push(Warning::OpsWithoutCalls { without, all });
    }

    let lead = trace.ops.iter().filter_map(|op| Some(trace.call(op)?.start - op.start)).max().unwrap_or(0);
    if lead > HARMLESS_SKEW {
        warnings.push(Warning::ClocksDisagree(lead));
    }

    if trace.calls.iter().any(|call| names::is_hip(trace.name(call.name))) {
        warnings.push(Warning::HipCalls);
    }
    if trace.mps.is_none() && trace.streams.iter().any(|stream| stream.process != ProcessId::FIRST) {
        warnings.push(Warning::SeveralProcesses);
    }
    warnings
}

/// How much of `span` the intervals cover, if that is enough to warn about.
fn notable_time(intervals: Intervals, span: Interval) -> Option<Ns> {
    let time = intervals.length_within(span);
    is_notable(time, span.1 - span.0).then_some(time)
}

fn is_notable(part: i64, whole: i64) -> bool {
    100 * part > HARMLESS_PERCENT * whole
}
