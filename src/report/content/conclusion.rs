//! What an experiment's table comes to, and which cases show it.

use std::collections::BTreeMap;

use super::{
    cases::{labels, point_label},
    cure::is_same_work,
    figures::{heading, number, with_interval},
    pictures::most_delayed,
};
use crate::{
    results::{CaseResult, Origin, Record},
    stats::{Metric, estimate::Estimate},
    trace::Cause,
};

/// One case is clearly faster than another if their ratio's whole interval is beyond this.
const CLEAR: f64 = 1.05;
/// Variants that have this share of the best one's speed tie with it, and the earliest is named.
const TIE: f64 = 0.97;

pub struct Conclusion {
    pub text: String,
    /// The indexes of the cases whose timelines show the difference.
    pub cases: Vec<usize>,
}

/// A case, set against the first variant at its sweep point.
#[derive(Clone, Copy)]
struct Contrast {
    first: usize,
    other: usize,
    ratio: Estimate,
}

impl Contrast {
    fn is_faster(&self) -> bool {
        self.ratio.interval.map_or(self.ratio.median, |(low, _)| low) > CLEAR
    }

    fn is_slower(&self) -> bool {
        self.ratio.interval.map_or(self.ratio.median, |(_, high)| high) < 1.0 / CLEAR
    }
}

/// `None` if no case ran, and for a program that was only timed, which has a conclusion of its own.
pub fn conclusion(record: &Record) -> Option<Conclusion> {
    if record.is_program {
        return None;
    }
    let contrasts = contrasts(record);
    let mut conclusion = match of_faster(record, &contrasts).or_else(|| of_none_faster(record, &contrasts)) {
        Some(conclusion) => conclusion,
        None => of_confined(record).or_else(|| of_verdicts(record))?,
    };
    if conclusion.cases.iter().all(|&index| record.cases[index].findings.is_empty()) {
        conclusion.cases.extend(most_delayed(record));
    }
    Some(conclusion)
}

fn contrasts(record: &Record) -> Vec<Contrast> {
    let mut contrasts = Vec::new();
    for (other, (first, ratio)) in record.firsts().into_iter().zip(record.vs_first()).enumerate() {
        if let Some(ratio) = ratio
            && record.cases[first].variant != record.cases[other].variant
            && are_comparable(&record.cases[first], &record.cases[other])
            && !is_for_lack_of_sms(&record.cases[first], &record.cases[other], ratio.median)
        {
            contrasts.push(Contrast { first, other, ratio });
        }
    }
    contrasts
}

/// A variant that is faster by doing less shows nothing. Jobs a second allow for the amount of work.
fn are_comparable(a: &CaseResult, b: &CaseResult) -> bool {
    let have_jobs = a.median(Metric::Jobs).is_some() && b.median(Metric::Jobs).is_some();
    have_jobs || a.trace().zip(b.trace()).is_none_or(|(a, b)| is_same_work(a, b))
}

/// Whether the slower of the two was confined to a part of the GPU, by green contexts or by MPS, and the other
/// was not. Its span then says only that it had less to work with.
fn is_for_lack_of_sms(first: &CaseResult, other: &CaseResult, ratio: f64) -> bool {
    let (slower, faster) = if ratio < 1.0 { (other, first) } else { (first, other) };
    is_confined(slower) && !is_confined(faster)
}

fn is_confined(case: &CaseResult) -> bool {
    case.trace().is_some_and(|trace| {
        !trace.mps_limits.is_empty() || trace.ops.iter().any(|op| trace.streams[op.stream].sms.is_some())
    })
}

/// The greatest `vs_first` of the variants that do the first one's work.
pub fn best_ratio(record: &Record) -> Option<f64> {
    contrasts(record).iter().map(|contrast| contrast.ratio.median).reduce(f64::max)
}

/// The earliest of those that tie for the greatest ratio.
fn fastest(contrasts: &[Contrast]) -> Option<Contrast> {
    let greatest = contrasts.iter().map(|contrast| contrast.ratio.median).fold(0.0, f64::max);
    contrasts.iter().copied().find(|contrast| contrast.ratio.median >= TIE * greatest)
}

fn slowest(contrasts: &[Contrast]) -> Option<Contrast> {
    contrasts.iter().copied().min_by(|a, b| a.ratio.median.total_cmp(&b.ratio.median))
}

/// Names the sweep points at which there is most to gain, and least.
fn of_faster(record: &Record, contrasts: &[Contrast]) -> Option<Conclusion> {
    let mut by_point = BTreeMap::<usize, Vec<Contrast>>::new();
    for &contrast in contrasts {
        by_point.entry(contrast.first).or_default().push(contrast);
    }
    let winners: Vec<Contrast> = by_point.values().filter_map(|point| fastest(point)).collect();
    let clear_winners: Vec<Contrast> = winners.iter().copied().filter(Contrast::is_faster).collect();
    let most = fastest(&clear_winners)?;
    let least = slowest(&winners)?;

    let mut text = format!("Fastest{}: {}.", at_point(record, most), describe(record, most));
    if least.ratio.median < most.ratio.median / CLEAR {
        let at = at_point(record, least);
        text += &if least.is_faster() {
            format!(" The least to gain is{at}, where {}.", describe(record, least))
        } else {
            format!(" No variant is clearly faster than {}{at}.", record.cases[least.first].variant)
        };
    }
    Some(Conclusion { text, cases: vec![most.first, most.other] })
}

fn of_none_faster(record: &Record, contrasts: &[Contrast]) -> Option<Conclusion> {
    let slowest = slowest(contrasts)?;
    let first = &record.cases[slowest.first].variant;
    if slowest.is_slower() {
        let at = at_point(record, slowest);
        let text = format!(
            "No variant does the same work clearly faster than {first}. Slowest{at}: {}.",
            describe(record, slowest)
        );
        return Some(Conclusion { text, cases: vec![slowest.first, slowest.other] });
    }

    let text = format!("No variant does the same work clearly faster or slower than {first}.");
    Some(match record.experiment.columns.first().and_then(|&metric| of_extremes(record, metric)) {
        Some(extremes) => Conclusion { text: format!("{text} {}", extremes.text), ..extremes },
        None => Conclusion { text, cases: vec![slowest.first, slowest.other] },
    })
}

/// Work is confined to keep room for other work, which the experiment's own column shows.
fn of_confined(record: &Record) -> Option<Conclusion> {
    let confined = &record.cases.iter().find(|case| is_confined(case))?.variant;
    let extremes = of_extremes(record, *record.experiment.columns.first()?)?;
    let text = format!("{confined} has only some of the SMs, so its span is not compared. {}", extremes.text);
    Some(Conclusion { text, ..extremes })
}

/// Where the spans are alike, the experiment is about its own column.
fn of_extremes(record: &Record, metric: Metric) -> Option<Conclusion> {
    let mut values = Vec::new();
    for (index, case) in record.cases.iter().enumerate() {
        values.extend(case.median(metric).map(|value| (value, index)));
    }
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    let &(low, lowest) = values.first()?;
    let &(high, highest) = values.last()?;
    if high <= CLEAR * low {
        return None;
    }

    let labels = labels(record);
    let text = format!(
        "But {} {} from {} in {} to {} in {}.",
        heading(metric),
        if record.origin == Origin::Predicted { "is predicted to go" } else { "goes" },
        number(metric, low),
        labels[lowest],
        number(metric, high),
        labels[highest]
    );
    Some(Conclusion { text, cases: vec![lowest.min(highest), lowest.max(highest)] })
}

/// With no variants to compare: the first case's verdict, and where that first changes.
fn of_verdicts(record: &Record) -> Option<Conclusion> {
    let mut ran = Vec::new();
    for (index, case) in record.cases.iter().enumerate() {
        ran.extend(case.summary.as_ref().map(|summary| (index, summary)));
    }
    let &(first, first_summary) = ran.first()?;
    let is = is(record);
    let Some(&(changed, summary)) = ran.iter().find(|(_, summary)| summary.verdict != first_summary.verdict)
    else {
        let subject = if ran.len() == 1 { "The work" } else { "Every case that ran" };
        return Some(Conclusion {
            text: format!("{subject} {is} {}.", first_summary.verdict),
            cases: vec![first],
        });
    };

    let labels = labels(record);
    let cause = if summary.cause == Cause::None { String::new() } else { format!(", for {}", summary.cause) };
    let text = format!(
        "The work {is} {} in {}, but {} in {}{cause}.",
        first_summary.verdict, labels[first], summary.verdict, labels[changed]
    );
    Some(Conclusion { text, cases: vec![first, changed] })
}

/// `pinned is 2.00× as fast as pageable`.
fn describe(record: &Record, contrast: Contrast) -> String {
    let first = &record.cases[contrast.first];
    let other = &record.cases[contrast.other];
    let ratio = with_interval(&contrast.ratio, "×");
    format!("{} {} {ratio} as fast as {}", other.variant, is(record), first.variant)
}

fn is(record: &Record) -> &'static str {
    if record.origin == Origin::Predicted { "is predicted to be" } else { "is" }
}

/// ` at n=4`, or nothing where there is no sweep.
fn at_point(record: &Record, contrast: Contrast) -> String {
    let point = point_label(record, &record.cases[contrast.first]);
    if point.is_empty() { point } else { format!(" at {point}") }
}
