//! Finds what a trace cannot tell.

use std::collections::HashSet;

use crate::{
    import::messages::{MigratedBytes, Note, RecorderNote},
    trace::{CallKind, EventId, Trace, Trigger, in_one_stream},
};

/// A program that makes more calls than this would sync or wait in one of them.
const MOST_CALLS_WITHOUT_SYNC: usize = 100;

pub fn about_trace(trace: &Trace) -> Vec<Note> {
    let has_one_stream = in_one_stream(trace.ops.iter());
    let mut notes = Vec::new();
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
        if trace.edges.is_empty() && trace.calls.iter().any(|call| call.kind == CallKind::GraphLaunch) {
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
