//! Which cases get a timeline, at what scale, and the stretch of one that shows a finding or a fix.

use std::collections::BTreeMap;

use super::{
    advice::Advice,
    cases::reading_order,
    lanes::{Bar, Lane, Subject, op_mark},
};
use crate::{
    base::units::{Ns, show_time},
    graph::{CloseUp, step_around},
    results::{CaseResult, Record},
    stats::Metric,
    trace::{Trace, intervals::Interval},
};

/// A trace that is over this many times shorter than the longest gets a scale of its own.
const SHARED_SCALE_RATIO: Ns = 8;
/// One nanosecond, so that an empty span divides nothing by zero.
const SHORTEST_SPAN_US: f64 = 1e-3;

/// A case to draw.
#[derive(Clone, Copy)]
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

/// A picture of one step, and the wait in it.
pub struct Step<'a> {
    pub picture: Picture<'a>,
    pub wait: Interval,
    pub prediction: Option<&'a CloseUp>,
}

/// `whole` is the picture of the whole case.
pub fn step<'a>(whole: &Picture<'a>, advice: &Advice<'_>) -> Option<Step<'a>> {
    let prediction = whole.case.close_ups.iter().find(|close_up| advice.fixes.contains(&close_up.fix));
    let (window, wait) = match prediction {
        Some(close_up) => (close_up.window, close_up.marked),
        None => {
            let wait = advice.findings.first()?.example?.time_in(whole.trace)?;
            (step_around(whole.trace, wait, None), wait)
        }
    };
    let length = window.1.checked_sub(window.0).filter(|&length| length > 0)?;
    Some(Step { picture: Picture { start: window.0, length, ..*whole }, wait, prediction })
}

/// What the lanes of [`predicted_lanes`] show.
pub fn predicted_caption(picture: &Picture<'_>, close_up: &CloseUp) -> String {
    let fixes: Vec<String> = close_up.predicted_with.iter().map(ToString::to_string).collect();
    let mut caption = format!("As predicted with {}, from the same operation on", fixes.join(" + "));
    if close_up.predicted_until < close_up.window.1 {
        caption += &format!(", and drawn up to {}", show_time(close_up.predicted_until - picture.start));
    }
    caption
}

/// A lane for each stream, and another for what the fix moves out of it.
pub fn predicted_lanes(trace: &Trace, close_up: &CloseUp) -> Vec<Lane> {
    let mut bars = BTreeMap::<_, Vec<Bar>>::new();
    for predicted in &close_up.predicted {
        let Some(op) = trace.ops.get(predicted.op) else { continue };
        let (start, end) = predicted.time;
        let bar = Bar { mark: op_mark(op.kind), start, end, subject: Subject::Op(predicted.op) };
        bars.entry((op.stream, predicted.is_moved)).or_default().push(bar);
    }

    let mut lanes = Vec::new();
    for ((stream, is_moved), bars) in bars {
        let name = if is_moved { "moved" } else { &trace.streams[stream].name };
        lanes.push(Lane { name: name.to_owned(), bars });
    }
    lanes
}

/// Cuts lanes down to a picture, and leaves out those with nothing in it.
pub fn clip(mut lanes: Vec<Lane>, picture: &Picture<'_>) -> Vec<Lane> {
    let from = picture.start;
    let to = from + picture.length;
    for lane in &mut lanes {
        lane.bars.retain(|bar| bar.end >= from && bar.start < to);
        for bar in &mut lane.bars {
            bar.start = bar.start.max(from);
            bar.end = bar.end.clamp(bar.start, to);
        }
    }
    lanes.retain(|lane| !lane.bars.is_empty());
    lanes
}
