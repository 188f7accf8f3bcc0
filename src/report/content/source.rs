//! Where a record's figures come from, and what their intervals rest on.

use super::cases::shared_params;
use crate::results::{Origin, Record};

/// `measured on NVIDIA H100, driver 580.1 (CUDA 13.0), 2026-01-31`.
pub fn origin(record: &Record) -> String {
    let device = &record.provenance.device;
    match record.origin {
        Origin::Predicted => format!("predicted for {device} by the model, not measured"),
        Origin::Imported if record.is_recording => format!("recorded on {device}"),
        Origin::Imported => format!("imported from a profiler trace of {device}"),
        Origin::Measured => measured_on(record),
    }
}

fn measured_on(record: &Record) -> String {
    let provenance = &record.provenance;
    let mut text = format!("measured on {}", provenance.device);
    if let Some(driver) = &provenance.driver {
        text += &format!(", driver {driver}");
    }
    if let Some(cuda) = &provenance.cuda {
        text += &format!(" (CUDA {cuda})");
    }
    let day = provenance.date.split('T').next().unwrap_or_default();
    format!("{text}, {day}")
}

/// The origin, and the params that all cases share.
pub fn subtitle(record: &Record) -> String {
    let mut subtitle = origin(record);
    for (name, value) in shared_params(record) {
        subtitle += &format!(", {name}={value}");
    }
    subtitle
}

/// `one run`, `6 runs` or `2 to 3 runs`, if any case was measured.
pub fn runs<'a>(records: impl IntoIterator<Item = &'a Record>) -> Option<String> {
    Some(match fewest_and_most(records)? {
        (_, 1) => "one run".to_owned(),
        (fewest, most) if fewest == most => format!("{most} runs"),
        (fewest, most) => format!("{fewest} to {most} runs"),
    })
}

/// What `[low, high]` means. A timed program has wording of its own.
pub fn brackets<'a>(records: impl IntoIterator<Item = &'a Record> + Clone) -> Option<String> {
    let runs = runs(records.clone())?;
    Some(match fewest_and_most(records)? {
        (_, 1) => "the 95% interval of the median over the trials of one run. Other runs often fall outside \
                   it; --runs takes more"
            .to_owned(),
        (1, _) => format!("the 95% interval of the median over {runs}; that of one run is over its trials"),
        _ => format!("the 95% interval of the median over {runs}, each in fresh processes"),
    })
}

fn fewest_and_most<'a>(records: impl IntoIterator<Item = &'a Record>) -> Option<(usize, usize)> {
    let mut counts = Vec::new();
    for record in records.into_iter().filter(|record| !record.is_program) {
        counts.extend(record.cases.iter().filter_map(|case| record.runs_of(case)));
    }
    Some((*counts.iter().min()?, *counts.iter().max()?))
}
