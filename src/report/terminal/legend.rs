//! What the words and marks mean. It comes once, after all the records.

use super::{screen::Screen, timeline};
use crate::{
    report::content::{
        figures::{VS_FIRST, VS_FIRST_MEANING, heading},
        source,
    },
    results::{CaseResult, Origin, Record, Status},
    stats::Metric,
};

const INDENT: usize = 17;
const USUAL_METRICS: [Metric; 6] =
    [Metric::Span, Metric::Overlap, Metric::Speedup, Metric::Slowdown, Metric::Peak, Metric::HostHeld];
const VERDICTS: &str = "serialized: overlap ≤ 0.10. contended: it overlaps and gains nothing. concurrent: \
                        overlap ≥ 0.80 and little waiting. partial: in between. inconclusive: the trials disagree";

pub fn legend(records: &[Record], screen: Screen) -> String {
    let metrics = metrics(records);
    if metrics.is_empty() {
        return String::new();
    }

    let mut out = "\n".to_owned();
    out += &define("timeline", &timeline::whole_key(", "), screen);
    for metric in metrics {
        out += &define(&heading(metric), metric.about(), screen);
    }
    if records.iter().any(|record| record.origin != Origin::Imported && record.cases.len() > 1) {
        out += &define(VS_FIRST, VS_FIRST_MEANING, screen);
    }
    out += &define("verdict", VERDICTS, screen);
    if let Some(meaning) = source::brackets(records) {
        out += &define("[low, high]", &meaning, screen);
    }
    if all_cases(records).any(|case| case.status == Status::Unexpected) {
        out += &define("!", "the experiment expected something else", screen);
    }
    out
}

/// The usual metrics, and a lone experiment's own, where any case has them.
fn metrics(records: &[Record]) -> Vec<Metric> {
    let mut metrics = USUAL_METRICS.to_vec();
    if let [record] = records {
        metrics.extend(&record.experiment.columns);
    }
    metrics.sort();
    metrics.dedup();
    metrics.retain(|&metric| all_cases(records).any(|case| case.median(metric).is_some()));
    metrics
}

fn all_cases(records: &[Record]) -> impl Iterator<Item = &CaseResult> {
    records.iter().filter(|record| !record.is_program).flat_map(|record| &record.cases)
}

pub fn define(term: &str, meaning: &str, screen: Screen) -> String {
    screen.wrap(&format!("{term:INDENT$}"), meaning)
}
