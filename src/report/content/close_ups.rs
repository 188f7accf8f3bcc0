//! The stretch of a program's timeline that shows one finding or fix.

use std::collections::BTreeMap;

use super::{
    advice::Advice,
    lanes::{Bar, Lane, Subject, op_mark},
    pictures::Picture,
};
use crate::{
    base::units::show_time,
    graph::{CloseUp, step_around},
    trace::{Trace, intervals::Interval},
};

/// A picture of one step, and the wait in it.
pub struct Step<'a> {
    pub picture: Picture<'a>,
    pub wait: Interval,
    pub prediction: Option<&'a CloseUp>,
}

/// `whole` is the picture of the whole case.
pub fn step<'a>(whole: &Picture<'a>, advice: &Advice<'_>) -> Option<Step<'a>> {
    let prediction = whole.case.close_ups.iter().find(|close_up| Some(close_up.fix) == advice.fix);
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
