//! Finds where a trace's idle time goes, and what the trace cannot tell.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

use super::recorded;
use crate::{
    base::units::Ns,
    graph::causes::losses,
    import::messages::{IdleTime, MigratedBytes, Note, RecorderNote},
    trace::{
        Activity, CallKind, Cause, EventId, OpId, Trace, Trigger, in_one_stream,
        intervals::{Interval, Intervals},
    },
};

/// Idle time below this share of the span gets a note only where there is no overlap to speak of.
const NOTABLE_IDLE_SHARE: f64 = 0.05;
/// A cause is listed if it has more than one part in this many of the idle time.
const IDLE_RESOLUTION: Ns = 1000;
/// A program that makes more calls than this would sync or wait in one of them.
const MOST_CALLS_WITHOUT_SYNC: usize = 100;

/// `surrounded` has the trace's operations, and then those that ran around them.
pub fn about_trace(trace: &Trace, surrounded: &Activity<'_>, is_recorded: bool) -> Vec<Note> {
    let has_one_stream = in_one_stream(trace.ops.iter());
    let span = surrounded.trace.span_of(trace.ops.len());
    let mut notes = Vec::new();

    if let Some(idle) = idle_time(surrounded, span, has_one_stream) {
        notes.push(Note::Idle(idle));
        notes.extend(recorded::code_while_idle(surrounded, span).map(Note::Recorder));
    }
    if is_recorded {
        notes.extend(recorded::longest_wait(trace).map(Note::Recorder));
    }
    if !trace.migrations.is_empty() {
        notes.push(Note::Migrated(migrated_bytes(trace)));
    }

    if !trace.preemptions.is_empty() {
        notes.push(Note::Recorder(RecorderNote::TimeSliced));
    }

    if has_one_stream {
        notes.push(Note::OneStream);
    } else {
        if lacks_syncs(trace) {
            notes.push(Note::NoSyncs);
        }
        if has_wait_for_unknown_event(trace) {
            notes.push(Note::WaitsInferred);
        }
        if trace.calls.iter().any(|call| call.kind == CallKind::GraphLaunch) {
            notes.push(Note::NoGraphEdges);
        }
    }

    if trace.device.is_none() {
        notes.push(Note::NoDeviceProps);
    }
    notes.push(Note::NoSerialControl);
    notes
}

fn lacks_syncs(trace: &Trace) -> bool {
    trace.calls.len() > MOST_CALLS_WITHOUT_SYNC
        && !trace.calls.iter().any(|call| matches!(call.kind, CallKind::Sync | CallKind::Wait))
}

fn has_wait_for_unknown_event(trace: &Trace) -> bool {
    let records = trace.calls.iter().filter(|call| call.kind == CallKind::Record);
    let recorded: HashSet<EventId> = records.filter_map(|record| record.event).collect();

    let mut waits = trace.calls.iter().filter(|call| call.kind == CallKind::Wait);
    waits.any(|wait| wait.event.is_none_or(|event| !recorded.contains(&event)))
}

fn migrated_bytes(trace: &Trace) -> MigratedBytes {
    let mut migrated = MigratedBytes::default();
    for migration in &trace.migrations {
        let this_way = migrated.by_direction.entry(migration.direction).or_default();
        *this_way = this_way.saturating_add(migration.bytes);
        migrated.total = migrated.total.saturating_add(migration.bytes);
        if migration.trigger != Trigger::Prefetch {
            migrated.on_demand = migrated.on_demand.saturating_add(migration.bytes);
        }
    }
    migrated
}

fn idle_time(activity: &Activity<'_>, span: Interval, has_one_stream: bool) -> Option<IdleTime> {
    let gaps: Intervals = activity.device.outside(span).collect();
    let total = gaps.length();
    let share_of_span = total as f64 / (span.1 - span.0).max(1) as f64;
    if total == 0 || share_of_span < NOTABLE_IDLE_SHARE && !has_one_stream {
        return None;
    }

    let by_cause = idle_by_cause(activity, gaps.parts());
    let usual_latency = total - by_cause.values().sum::<Ns>();
    let mut parts: Vec<_> = by_cause.into_iter().map(|(cause, time)| (Some(cause), time)).collect();
    parts.push((None, usual_latency));
    parts.retain(|&(_, time)| time > total / IDLE_RESOLUTION);
    parts.sort_by_key(|&(_, time)| Reverse(time));

    Some(IdleTime { total, share_of_span, parts })
}

/// Each gap goes to whatever held up the operation that ended it.
fn idle_by_cause(activity: &Activity<'_>, gaps: &[Interval]) -> BTreeMap<Cause, Ns> {
    let mut by_cause = BTreeMap::new();
    let mut ended_by: Vec<Option<OpId>> = vec![None; gaps.len()];

    for loss in losses(activity) {
        let start = activity.trace.ops[loss.op].start;
        let Ok(gap) = gaps.binary_search_by_key(&start, |gap| gap.1) else { continue };

        // Several operations may start at once, and the gap must count only once.
        let ender = *ended_by[gap].get_or_insert(loss.op);
        if ender == loss.op {
            let (from, to) = gaps[gap];
            let lost_in_gap = loss.time.1.min(to) - loss.time.0.max(from);
            *by_cause.entry(loss.blame.cause).or_default() += lost_in_gap.max(0);
        }
    }
    by_cause
}
