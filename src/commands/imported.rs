//! Making a record from a program's trace.

use std::{panic, path::Path, thread};

use super::options::WindowOptions;
use crate::{
    backend::model::Profile,
    base::{
        error::{Error, Result},
        files,
    },
    graph::{self, Graph, HostOverhead, Known, NoForecast, Steps, causes},
    import::{DeviceTrace, Window},
    measure::{Provenance, outcome::Finished},
    results::{About, CaseResult, Origin, Record},
    stats::{Metric, Trial},
};

/// What the user has said of a trace.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub overhead: HostOverhead,
    pub profile: Option<&'a Profile>,
    /// How many of the best fixes will be drawn, now or from the saved record.
    pub most_close_ups: usize,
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

/// The trace is linked once, and its findings and its forecast are both read from that.
pub fn case_result(device: DeviceTrace, settings: Settings<'_>) -> Result<CaseResult> {
    let DeviceTrace { number, name, mut trace, surrounded, offset, has_set_up, cost_per_call, .. } = device;
    let DeviceTrace { warnings, missing_work, notes, .. } = device;
    let mut steps = Steps::find(&trace, offset);
    if has_set_up {
        steps.leave_out_set_up(&mut trace);
    }
    let graph = Graph::link(&trace);
    let window = graph::Window::new(&graph, steps);
    let wider = surrounded.as_ref().map(Graph::link);
    let wider = wider.as_ref().unwrap_or(&graph);
    let attribution = causes::attribute(wider, trace.ops.len());

    let known = Known {
        hardware: &Profile::hardware_for(&trace, name.as_deref(), settings.profile),
        // The user's own timing outranks the recorder's.
        overhead: match (settings.overhead, cost_per_call) {
            (HostOverhead::Unknown, Some(cost)) => HostOverhead::PerCall(cost),
            (overhead, _) => overhead,
        },
        kept_waits: &attribution.kept_waits(),
        sleeping: None,
        most_close_ups: settings.most_close_ups,
    };
    let (trial, prediction) = thread::scope(|scope| {
        let trial = scope.spawn(|| Trial::of_window(&graph, &window, wider, attribution));
        let prediction = graph::predict(&graph, &window, &known);
        (trial.join().unwrap_or_else(|payload| panic::resume_unwind(payload)), prediction)
    });

    let mut case = CaseResult::new(&format!("gpu{number}"), Vec::new());
    case.device = Some(number.to_string());
    case.missing_work = missing_work;
    case.window = device.window;
    match prediction {
        Ok(prediction) => (case.forecast, case.close_ups) = (Some(prediction.forecast), prediction.close_ups),
        Err(NoForecast::CannotReplay) => {}
        Err(refusal) => return Err(Error::Input(refusal.to_string())),
    }
    case.finish(Finished { warnings, notes, ..Finished::new(vec![trial], vec![trace]) });
    Ok(case)
}
