//! A comparison's sentences and phrases.

use std::fmt::Display;

use crate::{
    base::units::count,
    hardware::host::HostSizing,
    report::content::figures::{heading, number, times, with_interval},
    results::{
        Origin,
        compare::{Cell, Change, Comparison, Effect, Entry, Need, Row, Shift},
    },
    stats::Metric,
};

pub fn headline(comparison: &Comparison<'_>) -> String {
    format!(
        "{} against the baseline, {}. Of {}: {} changed verdict, {} stopped running, {} inconclusive, {} moved \
         beyond the noise.",
        count(comparison.sets.len() - 1, "set"),
        comparison.names[0],
        count(comparison.rows.len(), "case"),
        count_rows(comparison, |cell| cell.change == Change::Verdict),
        count_rows(comparison, |cell| cell.change > Change::Verdict),
        count_rows(comparison, |cell| cell.change == Change::Inconclusive),
        count_rows(comparison, |cell| cell.moved().next().is_some()),
    )
}

/// The rows in which any cell passes `test`.
fn count_rows(comparison: &Comparison<'_>, test: fn(&Cell<'_>) -> bool) -> usize {
    comparison.rows.iter().filter(|row| row.cells.iter().any(test)).count()
}

pub fn key(comparison: &Comparison<'_>) -> String {
    let percent = (comparison.band() * 1e4).round() / 1e2;
    let gated = if comparison.tolerance.is_some() { "gated" } else { "not gated" };
    let effects = || comparison.rows.iter().flat_map(|row| &row.cells).flat_map(|cell| &cell.effects);
    let of_runs = "its 95% interval over the runs";
    let of_trials = "the range that their 95% intervals allow";
    let (range, test) = match (effects().any(Effect::rests_on_runs), effects().any(Effect::rests_on_one_run))
    {
        (true, false) => (of_runs.to_owned(), "test"),
        (true, true) => (format!("{of_runs} or, where a set has one run, {of_trials}"), "test"),
        (false, true) => (format!("{of_trials}, which rests on one run"), "rank test"),
        (false, false) => (of_trials.to_owned(), "rank test"),
    };
    format!(
        "! fails the gate. A ratio is the set's median over the baseline's, with {range}. It counts where all of \
         that is beyond {percent}% and a corrected {test} agrees. Timing is {gated}."
    )
}

pub fn notes(comparison: &Comparison<'_>) -> Vec<String> {
    let mut notes = Vec::new();
    for note in comparison.notes() {
        notes.push(format!("{} (in {})", note.remark, name_sets(comparison, &note.sets)));
    }
    notes
}

/// One set by its name, and several by their numbers, as in `#2-7, #9`.
pub fn name_sets(comparison: &Comparison<'_>, sets: &[usize]) -> String {
    if let [set] = sets {
        return comparison.names[*set].clone();
    }
    let mut ranges = Vec::new();
    for neighbours in sets.chunk_by(|a, b| a + 1 == *b) {
        ranges.push(match neighbours {
            [first, .., last] => format!("#{}-{}", first + 1, last + 1),
            _ => format!("#{}", neighbours[0] + 1),
        });
    }
    ranges.join(", ")
}

/// The first two cells of a case's row.
pub fn experiment_and_case(row: &Row<'_>) -> [String; 2] {
    let changed = if row.cells.iter().any(|cell| cell.is_rewritten) { " (text changed)" } else { "" };
    [format!("{}{changed}", row.first.record.experiment.name), row.first.case.label()]
}

/// `text`, marked if it does not come from a measurement.
pub fn marked(entry: Option<Entry<'_>>, text: impl Display) -> String {
    match entry.map(|entry| entry.record.origin) {
        None | Some(Origin::Measured) => text.to_string(),
        Some(origin) => format!("{text} ({origin})"),
    }
}

/// The verdict, or why there is none.
pub fn outcome(entry: Option<Entry<'_>>) -> String {
    let Some(present) = entry else { return "missing".to_owned() };
    match present.summary() {
        Some(summary) => marked(entry, summary.verdict),
        None => marked(entry, present.case.status),
    }
}

/// What became of the verdict or the cause, if anything did.
pub fn transition(row: &Row<'_>, cell: &Cell<'_>) -> Option<String> {
    if cell.change <= Change::Same {
        return None;
    }
    let mut text = format!("{} → {}", side(row.base(), cell.change), side(cell.entry, cell.change));
    if let Some(entry) = cell.entry
        && entry.summary().is_none()
        && let Some(reason) = entry.case.reasons.first()
    {
        text += &format!(": {reason}");
    }
    // A span that is listed says it there.
    if !cell.span().is_some_and(Effect::has_moved) {
        text += &following(cell);
    }
    Some(text)
}

/// One side of a transition, with what bears on that kind of change.
fn side(entry: Option<Entry<'_>>, change: Change) -> String {
    let Some(summary) = entry.and_then(Entry::summary) else { return outcome(entry) };
    match (change, summary.median(Metric::Overlap)) {
        (Change::Cause, _) => marked(entry, summary.cause),
        (Change::Verdict, _) => format!("{}, {}", outcome(entry), summary.cause),
        (Change::Inconclusive, Some(overlap)) => format!("{} at overlap {overlap:.2}", outcome(entry)),
        _ => outcome(entry),
    }
}

/// `span µs 4012 → 2011, 0.50× [0.49, 0.51]`.
pub fn movement(row: &Row<'_>, cell: &Cell<'_>, effect: &Effect) -> String {
    let before = marked(row.base(), number(effect.metric, effect.before));
    let after = marked(cell.entry, number(effect.metric, effect.after));
    let ratio = with_interval(&effect.ratio, "×");
    let doubt = if effect.shift == Shift::Inconclusive { ", inconclusive" } else { "" };
    let host = if effect.metric == Metric::Span { following(cell) } else { String::new() };
    format!("{} {before} → {after}, {ratio}{doubt}{host}", heading(effect.metric))
}

fn following(cell: &Cell<'_>) -> String {
    cell.following.map(|following| format!("; it {following}")).unwrap_or_default()
}

/// `its host gave it 2.00× the run time, so its figures are not compared`.
pub fn resizing(sizes: HostSizing) -> String {
    let mut changes = Vec::new();
    if sizes.has_other_time() {
        changes.push(format!("{} the run time", times(sizes.time)));
    }
    if sizes.has_other_bytes() {
        changes.push(format!("{} the bytes", times(sizes.bytes)));
    }
    format!("its host gave it {}, so its figures are not compared", changes.join(" and "))
}

/// All that there is to say about a cell, on one line.
pub fn detail(row: &Row<'_>, cell: &Cell<'_>) -> String {
    let mut parts = Vec::new();
    if let Some(transition) = transition(row, cell) {
        parts.push(transition);
    }
    for effect in cell.effects.iter().filter(|effect| effect.shift != Shift::Same) {
        parts.push(movement(row, cell, effect));
    }
    parts.extend(cell.resized.map(resizing));
    match cell.need {
        Some(Need::Trials(needed)) => parts.push(format!("its timing needs {needed} trials to be judged")),
        Some(Need::Runs(needed)) => parts.push(format!("its timing needs {needed} runs to be judged")),
        None => {}
    }
    if let Some(runs) = cell.runs_to_settle {
        parts.push(format!("about {runs} runs on each side would settle its timing"));
    }
    if cell.is_rewritten {
        parts.push("the experiment's text changed".to_owned());
    }
    parts.join("; ")
}
