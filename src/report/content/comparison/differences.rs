//! The table of what differs from the baseline.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

use super::wording::{experiment_and_case, marked, movement, name_sets, resizing, transition};
use crate::{
    base::keyword::Keyword,
    report::content::table::Table,
    results::compare::{Cell, Change, Comparison, Effect, Row, Shift},
    stats::Metric,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Severity {
    is_alarm: bool,
    change: Change,
}

/// One way in which a case differs. Sets that differ in the same way share a line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Way {
    severity: Reverse<Severity>,
    /// For the column `change`.
    word: String,
    /// The transition, or the metric that moved.
    subject: String,
}

struct Difference {
    sets: Vec<usize>,
    text: String,
    /// Of the largest effect, which `text` describes. A transition has 0.
    size: f64,
}

struct Line {
    severity: Reverse<Severity>,
    row: usize,
    cells: Vec<String>,
    is_of_span: bool,
    size: f64,
}

/// The most serious first.
pub fn differences(comparison: &Comparison<'_>) -> Table {
    let mut lines = lines(comparison);
    lines.sort_by(|a, b| (a.severity, a.row, &a.cells).cmp(&(b.severity, b.row, &b.cells)));
    table(lines)
}

/// The one that matters most in each experiment: the most serious, or else the largest, a span's first.
pub fn chief_differences(comparison: &Comparison<'_>) -> Table {
    let mut lines = lines(comparison);
    lines.sort_by(|a, b| {
        (a.severity, !a.is_of_span).cmp(&(b.severity, !b.is_of_span)).then(b.size.total_cmp(&a.size))
    });
    let mut experiments = HashSet::new();
    lines.retain(|line| experiments.insert(line.cells[0].clone()));
    table(lines)
}

fn lines(comparison: &Comparison<'_>) -> Vec<Line> {
    let mut lines = Vec::new();
    for (index, row) in comparison.rows.iter().enumerate() {
        let lead = experiment_and_case(row);
        for (way, difference) in differences_of(comparison, row) {
            let mut cells = lead.to_vec();
            cells.extend(describe(comparison, &way, &difference));
            let is_of_span = way.subject.starts_with(Metric::Span.word());
            lines.push(Line { severity: way.severity, row: index, cells, is_of_span, size: difference.size });
        }
    }
    lines
}

fn table(lines: Vec<Line>) -> Table {
    let mut table = Table::new(&["experiment", "case", "in", "change", "from the baseline"], &[]);
    for line in lines {
        table.push(line.cells);
    }
    table.without_empty_columns()
}

fn differences_of(comparison: &Comparison<'_>, row: &Row<'_>) -> BTreeMap<Way, Difference> {
    let mut found = BTreeMap::new();
    for (set, cell) in row.cells.iter().enumerate() {
        if let Some(text) = transition(row, cell) {
            let severity = Severity { is_alarm: cell.change >= Change::Verdict, change: cell.change };
            let way =
                Way { severity: Reverse(severity), word: cell.change.to_string(), subject: text.clone() };
            add(&mut found, way, set, text, 0.0);
        }
        if let Some(text) = cell.resized.map(resizing) {
            let severity = Reverse(Severity { is_alarm: false, change: Change::Same });
            add(
                &mut found,
                Way { severity, word: "resized".to_owned(), subject: text.clone() },
                set,
                text,
                0.0,
            );
        }
        for effect in &cell.effects {
            if let Some(way) = way_of_effect(comparison, cell, effect) {
                add(&mut found, way, set, movement(row, cell, effect), effect.ratio.median.ln().abs());
            }
        }
    }
    found
}

fn way_of_effect(comparison: &Comparison<'_>, cell: &Cell<'_>, effect: &Effect) -> Option<Way> {
    let is_gated = effect.metric == Metric::Span && comparison.tolerance.is_some();
    let word = match (effect.shift, effect.metric) {
        (Shift::Same, _) => return None,
        (Shift::Inconclusive, _) if !is_gated => return None,
        (Shift::Higher, Metric::Span) => "slower".to_owned(),
        (Shift::Lower, Metric::Span) => "faster".to_owned(),
        (shift, _) => shift.to_string(),
    };
    let severity = Severity { is_alarm: is_gated && effect.shift == Shift::Higher, change: Change::Same };
    let mut subject = marked(cell.entry, effect.metric);
    if let Some(following) = cell.following {
        // What explains one set's change must not seem to explain another's.
        subject += following.resource.word();
    }
    Some(Way { severity: Reverse(severity), word, subject })
}

fn add(found: &mut BTreeMap<Way, Difference>, way: Way, set: usize, text: String, size: f64) {
    let difference = found.entry(way).or_insert(Difference { sets: Vec::new(), text: text.clone(), size });
    difference.sets.push(set);
    if size > difference.size {
        difference.text = text;
        difference.size = size;
    }
}

/// The last three cells of a line.
fn describe(comparison: &Comparison<'_>, way: &Way, difference: &Difference) -> [String; 3] {
    let Reverse(severity) = way.severity;
    let sets =
        if comparison.sets.len() > 2 { name_sets(comparison, &difference.sets) } else { String::new() };
    let flag = if severity.is_alarm { " !" } else { "" };
    let furthest = if difference.sets.len() > 1 && difference.size > 0.0 { "furthest: " } else { "" };
    [sets, format!("{}{flag}", way.word), format!("{furthest}{}", difference.text)]
}
