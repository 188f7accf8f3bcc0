//! Which cases get a timeline, and at what scale.

use super::cases::reading_order;
use crate::{
    base::units::Ns,
    results::{CaseResult, Record},
    stats::Metric,
    trace::Trace,
};

/// A trace that is over this many times shorter than the longest gets a scale of its own.
const SHARED_SCALE_RATIO: Ns = 8;
/// One nanosecond, so that an empty span divides nothing by zero.
const SHORTEST_SPAN_US: f64 = 1e-3;

/// A case to draw.
pub struct Picture<'a> {
    /// Among the record's cases.
    pub index: usize,
    pub case: &'a CaseResult,
    pub trace: &'a Trace,
    /// The time at the picture's left edge.
    pub start: Ns,
    /// The time that the picture's width stands for.
    pub length: Ns,
}

/// The index of one case of each variant: the one that lost most, since that is the one to explain.
pub fn worst_cases(record: &Record) -> Vec<usize> {
    let cases = &record.cases;
    let mut worst = Vec::new();
    for variant in reading_order(record).chunk_by(|&a, &b| cases[a].variant == cases[b].variant) {
        let ran = variant.iter().filter(|&&index| cases[index].summary.is_some());
        // Of equals, `min_by` takes the first and `max_by` the last.
        if let Some(&index) = ran.min_by(|&&a, &&b| loss(&cases[b]).total_cmp(&loss(&cases[a]))) {
            worst.push(index);
        }
    }
    worst
}

/// What the case's first finding cost, relative to its span.
fn loss(case: &CaseResult) -> f64 {
    match (case.findings.first(), case.median(Metric::Span)) {
        (Some(finding), Some(span)) => finding.lost_ns as f64 / span.max(SHORTEST_SPAN_US),
        _ => 0.0,
    }
}

/// The index of the case that lost most, if any lost time.
pub fn most_delayed(record: &Record) -> Option<usize> {
    let cases = &record.cases;
    let delayed = (0..cases.len()).filter(|&index| !cases[index].findings.is_empty());
    delayed.min_by(|&a, &b| loss(&cases[b]).total_cmp(&loss(&cases[a])))
}

/// The worst case of each variant.
pub fn pictures(record: &Record) -> Vec<Picture<'_>> {
    pictures_of(record, worst_cases(record))
}

/// Those cases that have a trace. They share a scale, except those of which it would leave nothing to see.
pub fn pictures_of(record: &Record, indexes: Vec<usize>) -> Vec<Picture<'_>> {
    let mut pictures = Vec::new();
    for index in indexes {
        let case = &record.cases[index];
        let Some(trace) = case.trace() else { continue };
        let (start, end) = trace.extent();
        pictures.push(Picture { index, case, trace, start, length: (end - start).max(1) });
    }

    let longest = pictures.iter().map(|picture| picture.length).max().unwrap_or(1);
    for picture in &mut pictures {
        if picture.length * SHARED_SCALE_RATIO >= longest {
            picture.length = longest;
        }
    }
    pictures
}
