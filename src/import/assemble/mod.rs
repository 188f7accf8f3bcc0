//! From a recording to one trace for each device, and one for the devices of each job.

mod builder;
mod calls;
mod damage;
mod host_work;
mod jobs;
mod library_waits;
mod notes;
mod pauses;
mod places;
mod polling;
mod recorded;
mod samples;
mod stream_kinds;
mod warnings;
mod window;

use std::{cmp::Reverse, collections::BTreeMap, mem};

use builder::{Sources, SubmittedOp};
use calls::HostCalls;
pub use damage::remove_damaged_ops;
use host_work::ThreadRanges;
pub use jobs::JobTrace;
use window::Selection;
pub use window::Window;

use super::{
    job::{self, Matched},
    meanings,
    messages::{Note, Refusal, Warning},
    own_cost::Cost,
    recording::{RawMigration, Recording},
};
use crate::{
    base::{parallel, units::Ns},
    trace::{
        Migration, Trace,
        intervals::{Interval, hull},
    },
};

/// No machine has more, so the device numbers of such a file are damaged.
const MOST_DEVICES: usize = 256;
/// The name of the call that stands for a lazy load.
const LAZY_LOADING: &str = "the driver's lazy loading";

#[derive(Default)]
pub struct Traces {
    pub devices: Vec<DeviceTrace>,
    pub jobs: Vec<JobTrace>,
    /// The warning that says which ranks are missing.
    pub missing_ranks: Option<String>,
    pub later_runs: Vec<Self>,
}

/// What one device did in the window.
pub struct DeviceTrace {
    pub number: i64,
    pub name: Option<String>,
    pub trace: Trace,
    /// Its operations, and then those from outside the window that were pending or running during it, if any were.
    pub surrounded: Option<Trace>,
    /// From the first work in the file to the first in this trace.
    pub offset: Ns,
    /// It is all of a recording, of which the user chose no window. Its set-up is then yet to be left out.
    pub has_set_up: bool,
    /// What recording cost the host for each call, where the recorder measured that.
    pub cost_per_call: Option<Ns>,
    pub warnings: Vec<String>,
    /// Those of the warnings which mean that some of the program's work is not in the trace.
    pub missing_work: Vec<String>,
    pub notes: Vec<String>,
    /// The one of the notes that says which part of the file this is.
    pub window: Option<String>,
    /// It is concbench's own recording, and no profiler's file.
    pub is_recording: bool,
}

/// One device's operations, each list in time order.
#[derive(Default)]
struct DeviceOps<'a> {
    in_window: Vec<SubmittedOp<'a>>,
    outside: Vec<SubmittedOp<'a>>,
}

pub fn traces(mut recording: Recording, window: &Window) -> Result<Traces, Refusal> {
    let later_runs = mem::take(&mut recording.later_runs).into_iter().map(|run| traces(run, window));
    let later_runs = later_runs.collect::<Result<_, _>>()?;
    recording.check_size()?;
    let graph_edges = samples::take_graph_edges(&mut recording);
    let (first, last) = damage::remove_damaged_ops(&mut recording)?;
    let lazy_loading = recording.names.id(LAZY_LOADING);
    let library_sync = recording.names.id(meanings::LIBRARY_SYNC);
    let names = mem::take(&mut recording.names).into_list();
    recording.host_times.sort_by_key(|time| (time.thread.process, time.thread.number, time.time));
    library_waits::add_as_syncs(&mut recording, &names, library_sync);

    // Of two calls or ranges that start together, the one that encloses the other comes first.
    recording.calls.sort_by_key(|call| (call.time.0, Reverse(call.time.1)));
    recording.ranges.sort_by_key(|range| (range.time.0, Reverse(range.time.1)));
    recording.ops.sort_by_key(|op| op.time);
    recording.lazy_loads.sort_by_key(|load| (load.process, load.time));

    let mut matched = job::match_collectives(&mut recording, &names).map_err(Refusal::Job)?;
    let note_on_ranks = job::number_unranked(&mut recording, &matched);
    recording.job_notes.extend(matched.notes.drain(..).chain(note_on_ranks));
    let missing_ranks = matched.missing.as_ref().map(ToString::to_string);
    recording
        .warnings
        .extend([matched.missing.take(), matched.unmatched.take()].into_iter().flatten().map(Warning::Job));

    let mut calls = HostCalls::new(&mut recording, &names, lazy_loading);
    polling::mark_as_syncs(&mut calls, &recording.ops, &names);
    let ranges = ThreadRanges::new(&recording.ranges, &names);
    let sources = Sources {
        recording: &recording,
        names: &names,
        calls: &calls,
        ranges: &ranges,
        graph_edges: &graph_edges,
    };

    let selection = window.select(first, &recording.ranges, &names)?;
    let mut by_device = ops_by_device(sources, &selection, &matched);
    if by_device.is_empty() {
        return Err(Refusal::EmptyWindow { whole_span: last - first });
    }
    if by_device.len() > MOST_DEVICES * recording.files.len().max(1) {
        return Err(Refusal::TooManyDevices { limit: MOST_DEVICES });
    }

    let has_set_up = recording.recorder.is_some() && window.is_open();
    let threads = by_device.values().flat_map(|ops| &ops.in_window);
    let threads = threads.filter_map(|each| Some((calls.list[each.call?].raw.thread, each.op.device)));
    let devices: Vec<i64> = by_device.keys().copied().collect();
    let mut traces = Traces { missing_ranks, later_runs, ..Traces::default() };
    for devices in job::linked_devices(&recording, &matched, &devices, threads) {
        let all: Vec<_> =
            devices.iter().map(|&device| (device, by_device.remove(&device).unwrap_or_default())).collect();
        let is_job = devices.len() > 1;
        let of_job = all.iter().filter(|_| is_job).flat_map(|(_, ops)| &ops.in_window);
        let of_job: Vec<_> = of_job.copied().collect();
        let of_device = |(device, ops)| DeviceTrace {
            has_set_up,
            ..device_trace(sources, &selection, device, ops, (!is_job).then_some(&matched))
        };
        let (job, own) = parallel::join(
            || is_job.then(|| job_trace(sources, &selection, &devices, of_job, &matched)),
            || parallel::map(all, parallel::EVERY_CORE, of_device),
        );
        traces.jobs.extend(job.map(|job| JobTrace { has_set_up, ..job }));
        traces.devices.extend(own);
    }
    traces.devices.sort_by_key(|device| device.number);
    Ok(traces)
}

/// For each device that has work in the window.
fn ops_by_device<'a>(
    sources: Sources<'a>,
    selection: &Selection<'_>,
    matched: &Matched,
) -> BTreeMap<i64, DeviceOps<'a>> {
    let ops = sources.recording.ops.iter().zip(0..);
    let ops: Vec<_> = ops
        .map(|(op, position)| SubmittedOp { op, position, call: sources.calls.submitters[position as usize] })
        .collect();
    let is_in = |each: &SubmittedOp<'_>| {
        // Such work has its place in the count. In a burst it would go to its stream's last call before that.
        let was_counted = each.call.is_none() && matched.between_bursts.contains(each.op.time.0);
        !was_counted
            && (matched.common.0..matched.common.1).contains(&each.op.time.0)
            && selection.contains(each.op.process(), each.issued(sources.calls), each.op.time.0)
    };
    let mut is_in: Vec<bool> = ops.iter().map(is_in).collect();
    // A range is each rank's own, and some ranks may have none.
    if selection.range_time().is_none() {
        jobs::leave_out_straddlers(matched, &mut is_in);
    }

    let mut by_device = BTreeMap::<i64, DeviceOps<'_>>::new();
    for (submitted, is_in) in ops.into_iter().zip(is_in) {
        let ops = by_device.entry(submitted.op.device).or_default();
        if is_in {
            ops.in_window.push(submitted);
        } else if !selection.window.is_open() {
            ops.outside.push(submitted);
        }
    }
    by_device.retain(|_, ops| !ops.in_window.is_empty());
    by_device
}

fn job_trace(
    sources: Sources<'_>,
    selection: &Selection<'_>,
    devices: &[i64],
    mut ops: Vec<SubmittedOp<'_>>,
    matched: &Matched,
) -> JobTrace {
    ops.sort_unstable_by_key(|op| op.position);
    let recording = sources.recording;
    let span = hull(ops.iter().map(|submitted| submitted.op.time));
    let migrations: Vec<_> =
        devices.iter().flat_map(|&device| migrations_near(recording, selection, device, span)).collect();
    let mut trace = builder::build(sources, &ops, &migrations);
    jobs::add_collectives(&mut trace, &ops, matched);
    JobTrace {
        devices: devices.to_vec(),
        name: recording.gpus.get(&devices[0]).and_then(|gpu| gpu.name.clone()),
        trace,
        offset: span.0 - selection.origin,
        has_set_up: false,
        cost_per_call: own_cost(sources, &ops, span).map(|cost| cost.per_call),
    }
}

fn own_cost(sources: Sources<'_>, ops: &[SubmittedOp<'_>], span: Interval) -> Option<Cost> {
    let facts = sources.recording.recorder.as_ref()?;
    let first_issued = ops.iter().map(|op| op.issued(sources.calls)).min().unwrap_or(span.0);
    facts.own_cost.during((first_issued, span.1))
}

/// A device that is linked to no other has its collectives in its own trace.
fn device_trace(
    sources: Sources<'_>,
    selection: &Selection<'_>,
    device: i64,
    ops: DeviceOps<'_>,
    collectives: Option<&Matched>,
) -> DeviceTrace {
    let recording = sources.recording;
    let span = hull(ops.in_window.iter().map(|submitted| submitted.op.time));
    let migrations = migrations_near(recording, selection, device, span);

    let cost = own_cost(sources, &ops.in_window, span);

    let mut trace = builder::build(sources, &ops.in_window, &migrations);
    if let Some(matched) = collectives {
        jobs::add_collectives(&mut trace, &ops.in_window, matched);
    }
    let note_on_streams = stream_kinds::infer(&mut trace);

    // What was pending or running during the window can explain a wait inside it.
    let with_neighbours = ops.with_neighbours(span, sources.calls);
    let mut wider_trace = None;
    if with_neighbours.len() > trace.ops.len() {
        let mut wider = builder::build(sources, &with_neighbours, &migrations);
        stream_kinds::infer(&mut wider);
        wider_trace = Some(wider);
    }
    let surrounded = wider_trace.as_ref().unwrap_or(&trace);

    let mut notes = Vec::new();
    notes.extend(selection.note());
    notes.extend(recording.job_notes.iter().cloned().map(Note::Job));
    notes.extend(note_on_streams);
    notes.extend(notes::about_trace(&trace));
    if let Some(Cost { per_call, is_calibrated }) = cost {
        notes.push(Note::Recorder(recorded::note_on_cost(&trace, per_call, is_calibrated)));
    }

    let mut warnings = warnings::about_recording(recording, span);
    warnings
        .extend(selection.range_time().and_then(|range| warnings::about_range(sources, device, range, span)));
    warnings.extend(warnings::about_trace(&trace, surrounded));
    if recording.recorder.is_some() {
        warnings.extend(recorded::graph_warning(&trace).map(Warning::Recorder));
    }

    DeviceTrace {
        number: device,
        name: recording.gpus.get(&device).and_then(|gpu| gpu.name.clone()),
        surrounded: wider_trace,
        offset: span.0 - selection.origin,
        has_set_up: false,
        cost_per_call: cost.map(|cost| cost.per_call),
        trace,
        missing_work: warnings.iter().filter(|w| w.means_missing_work()).map(ToString::to_string).collect(),
        warnings: warnings.iter().map(ToString::to_string).collect(),
        notes: notes.iter().map(ToString::to_string).collect(),
        window: selection.note().map(|note| note.to_string()),
        is_recording: recording.recorder.is_some(),
    }
}

impl<'a> DeviceOps<'a> {
    /// The window's operations, and after them the others that were pending or running during `span`.
    fn with_neighbours(self, (start, end): Interval, calls: &HostCalls) -> Vec<SubmittedOp<'a>> {
        let mut ops = self.in_window;
        for other in self.outside {
            if other.issued(calls) < end && other.op.time.1 > start {
                ops.push(other);
            }
        }
        ops
    }
}

/// The migrations on a device that are in the window, or that went on during the span of its work.
fn migrations_near<'a>(
    recording: &'a Recording,
    selection: &Selection<'_>,
    device: i64,
    span: Interval,
) -> Vec<&'a RawMigration> {
    let mut near = Vec::new();
    for raw in recording.migrations.iter().filter(|raw| raw.device == device) {
        let Migration { start, end, .. } = raw.migration;
        let is_during_work = start < span.1 && end > span.0;
        if is_during_work || selection.contains(raw.process, start, start) {
            near.push(raw);
        }
    }
    near
}
