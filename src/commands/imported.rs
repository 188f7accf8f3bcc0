//! Making a record from a program's trace.

use std::path::Path;

use super::options::WindowOptions;
use crate::{
    backend::model::Profile,
    base::{
        error::{Error, Result},
        files,
    },
    graph::{self, HostOverhead, Known},
    import::{DeviceTrace, Window},
    measure::{Provenance, outcome::Finished},
    results::{About, CaseResult, Origin, Record},
    stats::Metric,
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

pub fn case_result(device: DeviceTrace, settings: Settings<'_>) -> CaseResult {
    let Settings { overhead, profile, most_close_ups } = settings;
    let DeviceTrace { number, name, trace, warnings, missing_work, notes, trial, cost_per_call } = device;
    // The user's own timing outranks the recorder's estimate.
    let overhead = match (overhead, cost_per_call) {
        (HostOverhead::Unknown, Some(cost)) => HostOverhead::PerCall(cost),
        (overhead, _) => overhead,
    };
    let mut case = CaseResult::new(&format!("gpu{number}"), Vec::new());
    case.device = Some(number.to_string());
    case.missing_work = missing_work;
    let known = Known { gpu: name.as_deref(), profile, plan: None, overhead };
    case.forecast = graph::predict(&trace, &known);
    if let Some(forecast) = &case.forecast {
        case.close_ups = graph::close_ups(&trace, &known, forecast, most_close_ups);
    }
    case.finish(Finished { warnings, notes, ..Finished::new(vec![trial], vec![trace]) });
    case
}
