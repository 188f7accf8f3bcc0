//! Two traces of one program, before and after a change.

use super::{figures::times, forecast};
use crate::{
    base::units::{Ns, US, count, show_time},
    results::{
        CaseResult, Origin,
        compare::{Comparison, Entry},
    },
    stats::Metric,
};

/// Two traces are of the same work if their numbers of kernels differ by no more than this share.
const SAME_KERNELS: f64 = 0.05;

/// A paragraph for each device that both traces have. Empty for any other comparison.
pub fn paragraphs(comparison: &Comparison<'_>) -> Vec<String> {
    let mut paragraphs = Vec::new();
    for row in &comparison.rows {
        if let [before, after] = &row.cells[..]
            && let Some(before) = imported(before.entry)
            && let Some(after) = imported(after.entry)
        {
            paragraphs.extend(paragraph(before, after, &comparison.names));
        }
    }
    paragraphs
}

fn imported(entry: Option<Entry<'_>>) -> Option<&CaseResult> {
    entry.filter(|entry| entry.record.origin == Origin::Imported).map(|entry| entry.case)
}

fn paragraph(before: &CaseResult, after: &CaseResult, names: &[String]) -> Option<String> {
    let ratio = times(after.times_as_fast_as(before)?.median);
    let mut text = format!(
        "On {}, {} is {ratio} as fast as {}: {} → {}, from one trace of each.",
        before.variant,
        names[1],
        names[0],
        span(before)?,
        span(after)?
    );
    if before.kernels.abs_diff(after.kernels) as f64 > SAME_KERNELS * before.kernels as f64 {
        let kernels = count(before.kernels, "kernel");
        text += &format!(" They have {kernels} and {}, so they may not be of the same work.", after.kernels);
    }
    if let Some((before, after)) = before.summary.as_ref().zip(after.summary.as_ref())
        && before.verdict != after.verdict
    {
        text += &format!(" The verdict goes from {} to {}.", before.verdict, after.verdict);
    }
    if let Some(best) = before.forecast.as_ref().and_then(|forecast| forecast.best_fix()) {
        text += &format!(" The best fix before was {}, predicted at {}.", best.name(), times(best.gain));
    }
    if let Some(headline) = forecast::headline(after) {
        text += &format!(" What is left: {headline}");
    }
    Some(text)
}

fn span(case: &CaseResult) -> Option<String> {
    Some(show_time((case.median(Metric::Span)? * US as f64) as Ns))
}
