//! Making a record from a program's trace.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::options::WindowOptions;
use crate::{
    backend::model::Profile,
    base::{
        error::{Error, Result},
        files,
        ids::Id,
        os, parallel,
        units::Ns,
    },
    graph::{self, Graph, HostOverhead, Known, MeanStep, NoForecast, Prediction, Steps, causes, ranks::Job},
    import::{DeviceTrace, JobTrace, Traces, Window},
    measure::{Provenance, outcome::Finished},
    results::{About, CaseResult, Origin, Record},
    stats::{Metric, Trial},
    trace::{Cause, OpId},
};

/// What the user has said of a trace.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub overhead: HostOverhead,
    pub profile: Option<&'a Profile>,
    /// How many of the best fixes will be drawn, now or from the saved record.
    pub most_close_ups: usize,
    /// The record will be compared with another, now or once it is saved, and so needs its mean steps.
    pub is_compared: bool,
}

pub fn window(options: &WindowOptions) -> Result<Window> {
    if let (Some(from), Some(to)) = (options.from, options.to)
        && from >= to
    {
        return Err(Error::Input("--from must be before --to".to_owned()));
    }
    let range = options.range.clone().map(|name| (name, options.occurrence as usize));
    Ok(Window { from: options.from, to: options.to, range })
}

/// What the results of these files or folders are named after: the only one, or the folder of the first.
pub fn job_path(paths: &[PathBuf]) -> PathBuf {
    let folder = match paths {
        [path] if !path.is_dir() => return path.clone(),
        [first, ..] if first.is_dir() => first,
        _ => paths.first().and_then(|first| first.parent()).unwrap_or(Path::new("")),
    };
    // `.` and `..` are no names.
    let has_name = folder.file_name().is_some();
    if has_name { folder.to_owned() } else { Path::new(".").join(folder).canonicalize().unwrap_or_default() }
}

pub fn trace_name(trace: &Path) -> String {
    files::named(trace).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The record before its cases, of which each device gets one.
pub fn begin(trace: &Path, devices: &[DeviceTrace], command: String) -> Record {
    let about = About {
        name: trace_name(trace),
        title: "What overlapped, and where time was lost".to_owned(),
        columns: vec![Metric::Kernel, Metric::Gap, Metric::Launch],
        ..About::default()
    };
    let mut record = Record::new(Origin::Imported, provenance(devices), command, about);
    record.planned_cases = devices.len();
    record.is_recording = devices.iter().all(|device| device.is_recording);
    record
}

fn provenance(devices: &[DeviceTrace]) -> Provenance {
    let mut names: Vec<&str> =
        devices.iter().map(|device| device.name.as_deref().unwrap_or("an unnamed GPU")).collect();
    names.sort_unstable();
    names.dedup();

    let mut provenance = Provenance { device: names.join(" and "), ..Provenance::default() };
    // The first device's properties stand for all only if they are of one kind.
    if names.len() == 1
        && let Some(device) = &devices[0].trace.device
    {
        provenance.compute_capability =
            Some(format!("{}.{}", device.capability / 10, device.capability % 10));
        provenance.sms = Some(device.sms);
    }
    provenance
}

/// Adds a case for each device of the first run, in their order, and what is known of each job's ranks.
pub fn fill(record: &mut Record, traces: Traces, settings: Settings<'_>) -> Result<()> {
    let Traces { mut devices, jobs: job_traces, missing_ranks, later_runs } = traces;
    add_doubts_of(&later_runs, &mut devices);
    let (mut cases, mut jobs, mut mean_steps) = (BTreeMap::new(), Vec::new(), Vec::new());
    for job in job_traces {
        let own =
            devices.extract_if(.., |device| job.devices.binary_search(&device.number).is_ok()).collect();
        jobs.push(job_results(job, own, settings, &mut cases, &mut mean_steps)?);
    }
    for device in devices {
        let number = device.number;
        let (case, job) = device_result(device, settings, &mut mean_steps)?;
        cases.insert(number, case);
        jobs.extend(job);
    }
    for job in jobs.iter_mut().filter(|job| job.lacks_ranks) {
        job.caveat.clone_from(&missing_ranks);
    }
    (record.cases, record.jobs) = (cases.into_values().collect(), jobs);
    if settings.is_compared {
        record.mean_steps.push(mean_steps);
        record.mean_steps.extend(later_runs.into_iter().map(|run| mean_steps_of_run(run, settings)));
    }
    Ok(())
}

/// Only the first run is diagnosed, but a gate rests on all.
fn add_doubts_of(later_runs: &[Traces], devices: &mut [DeviceTrace]) {
    for device in devices.iter_mut().filter(|_| !later_runs.is_empty()) {
        device
            .notes
            .push(format!("this is the first of {} runs. `compare` uses them all", later_runs.len() + 1));
        for (run, number) in later_runs.iter().zip(2..) {
            for lack in run.devices.iter().take(1).flat_map(|device| &device.missing_work) {
                device.warnings.push(format!("in run {number}, {lack}"));
                device.missing_work.push(format!("in run {number}, {lack}"));
            }
        }
    }
}

fn mean_steps_of_run(Traces { mut devices, jobs, .. }: Traces, settings: Settings<'_>) -> Vec<MeanStep> {
    devices.retain(|device| jobs.iter().all(|job| !job.devices.contains(&device.number)));
    let mut found = Vec::new();
    for job in jobs.into_iter().chain(devices.into_iter().map(JobTrace::from)) {
        let JobTrace { devices, name, mut trace, offset, has_set_up, cost_per_call } = job;
        let mut steps = Steps::find(&trace, offset);
        if has_set_up {
            steps.leave_out_set_up(&mut trace);
        }
        found.extend(mean_steps_of(
            &Graph::link(&trace),
            &steps,
            devices[0],
            (name.as_deref(), cost_per_call),
            settings,
        ));
    }
    found
}

/// `--unprofiled` is of the whole window, and says nothing of one phase.
fn mean_steps_of(
    graph: &Graph<'_>,
    steps: &Steps,
    device: i64,
    (gpu, cost_per_call): (Option<&str>, Option<Ns>),
    settings: Settings<'_>,
) -> Vec<MeanStep> {
    if !settings.is_compared {
        return Vec::new();
    }
    let hardware = Profile::hardware_for(graph.trace, gpu, settings.profile);
    graph::mean_steps(
        graph,
        steps,
        device,
        &hardware,
        cost_per_call.map_or(HostOverhead::Unknown, HostOverhead::PerCall),
    )
}

/// The trace is linked once, and its findings and its forecast are both read from that.
fn device_result(
    mut device: DeviceTrace,
    settings: Settings<'_>,
    mean_steps: &mut Vec<MeanStep>,
) -> Result<(CaseResult, Option<Job>)> {
    let mut steps = Steps::find(&device.trace, device.offset);
    if device.has_set_up {
        steps.leave_out_set_up(&mut device.trace);
    }
    let (trial, (prediction, job)) = examine(&device, steps, |graph, window, kept_waits| {
        let job =
            (!graph.trace.collectives.is_empty()).then(|| Job::of(graph.trace, device.number as u32, window));
        let gpu = (device.name.as_deref(), device.cost_per_call);
        mean_steps.extend(mean_steps_of(graph, window.steps(), device.number, gpu, settings));
        (predict(graph, window, kept_waits, gpu, settings), job)
    });

    let mut case = case_result(device, trial);
    if let Some(prediction) = prediction? {
        (case.forecast, case.close_ups) = (Some(prediction.forecast), prediction.close_ups);
    }
    Ok((case, job))
}

/// Each device has findings of its own, and carries the forecast of the job.
fn job_results(
    mut job: JobTrace,
    devices: Vec<DeviceTrace>,
    settings: Settings<'_>,
    cases: &mut BTreeMap<i64, CaseResult>,
    mean_steps: &mut Vec<MeanStep>,
) -> Result<Job> {
    let mut steps = Steps::find(&job.trace, job.offset);
    // On the clock that the offsets are on.
    let zero = job.offset - job.trace.span().0;
    let phases = steps.issued().filter(|_| job.has_set_up);
    if job.has_set_up {
        steps.leave_out_set_up(&mut job.trace);
    }
    let trace = &job.trace;
    let mut ops_by_device = BTreeMap::<i64, Vec<OpId>>::new();
    for (id, op) in trace.ops.with_ids() {
        ops_by_device.entry(trace.device_of(op.stream).into()).or_default().push(id);
    }

    let examine_rank = |mut device: DeviceTrace| {
        let in_job = ops_by_device.get(&device.number).map_or(&[][..], Vec::as_slice);
        // A device that works only in the set-up keeps that.
        if let Some(phases) = phases.as_ref().filter(|_| !in_job.is_empty()) {
            let shift = zero - (device.offset - device.trace.span().0);
            device.trace.cut(&phases.parts().iter().map(|&(from, to)| (from + shift, to + shift)).collect());
        }
        let (trial, kept_waits) = examine(&device, Steps::default(), |_, _, own| {
            own.iter().filter_map(|&(op, cause)| Some((*in_job.get(op.index())?, cause))).collect::<Vec<_>>()
        });
        (device.number, case_result(device, trial), kept_waits)
    };
    let (examined, graph) =
        parallel::join(|| parallel::map(devices, parallel::EVERY_CORE, examine_rank), || Graph::link(trace));
    let mut kept_waits = Vec::new();
    for (number, case, own) in examined {
        cases.insert(number, case);
        kept_waits.extend(own);
    }
    kept_waits.sort_unstable();

    os::return_freed_memory();
    let window = graph::Window::new(&graph, steps);
    let ranks = Job::of(trace, 0, &window);
    let gpu = (job.name.as_deref(), job.cost_per_call);
    mean_steps.extend(mean_steps_of(&graph, window.steps(), job.devices[0], gpu, settings));
    let prediction = predict(&graph, &window, &kept_waits, gpu, settings)?;
    let Some(Prediction { forecast, close_ups }) = prediction else { return Ok(ranks) };
    for (number, case) in cases.iter_mut().filter(|(number, _)| job.devices.binary_search(number).is_ok()) {
        case.forecast = Some(forecast.clone());
        if let (Some(own), Some(in_job)) = (case.trace(), ops_by_device.get(number)) {
            let shift = own.ops[OpId::FIRST].start - trace.ops[in_job[0]].start;
            case.close_ups =
                close_ups.iter().filter_map(|close_up| close_up.of_device(in_job, shift)).collect();
        }
    }
    Ok(ranks)
}

/// Finds a device's metrics and causes. `meanwhile` gets its graph, and the waits that a replay keeps.
fn examine<T>(
    device: &DeviceTrace,
    steps: Steps,
    meanwhile: impl FnOnce(&Graph<'_>, &graph::Window, &[(OpId, Cause)]) -> T,
) -> (Trial, T) {
    let graph = Graph::link(&device.trace);
    let window = graph::Window::new(&graph, steps);
    let wider = device.surrounded.as_ref().map(Graph::link);
    let wider = wider.as_ref().unwrap_or(&graph);
    let attribution = causes::attribute(wider, device.trace.ops.len());
    let kept_waits = attribution.kept_waits();
    parallel::join(
        || Trial::of_window(&graph, &window, wider, attribution),
        || meanwhile(&graph, &window, &kept_waits),
    )
}

fn predict(
    graph: &Graph<'_>,
    window: &graph::Window,
    kept_waits: &[(OpId, Cause)],
    (gpu, cost_per_call): (Option<&str>, Option<Ns>),
    settings: Settings<'_>,
) -> Result<Option<Prediction>> {
    let known = Known {
        hardware: &Profile::hardware_for(graph.trace, gpu, settings.profile),
        // The user's own timing outranks the recorder's.
        overhead: match (settings.overhead, cost_per_call) {
            (HostOverhead::Unknown, Some(cost)) => HostOverhead::PerCall(cost),
            (overhead, _) => overhead,
        },
        kept_waits,
        sleeping: None,
        most_close_ups: settings.most_close_ups,
    };
    match graph::predict(graph, window, &known) {
        Ok(prediction) => Ok(Some(prediction)),
        Err(NoForecast::CannotReplay) => Ok(None),
        Err(refusal) => Err(Error::Input(refusal.to_string())),
    }
}

fn case_result(device: DeviceTrace, trial: Trial) -> CaseResult {
    let DeviceTrace { number, trace, warnings, missing_work, notes, .. } = device;
    let mut case = CaseResult::new(&format!("gpu{number}"), Vec::new());
    case.device = Some(number.to_string());
    case.missing_work = missing_work;
    case.window = device.window;
    case.finish(Finished { warnings, notes, ..Finished::new(vec![trial], vec![trace]) });
    case
}
