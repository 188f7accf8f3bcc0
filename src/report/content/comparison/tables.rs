//! A comparison's tables of sets and of all cases.

use super::wording::{experiment_and_case, outcome};
use crate::{
    report::{
        content::{
            figures::number,
            table::{Highlight, Table, TableCell},
        },
        text::distinct,
    },
    results::{
        Origin, Status,
        compare::{Cell, Comparison, Entry},
    },
    stats::{Metric, Verdict},
};

const LETTERS_IN_ROW: usize = 50;
const LETTERS_IN_GROUP: usize = 10;

pub const LETTERS_KEY: &str = "One letter for each set: C concurrent, P partial, T contended, S serialized, \
                               I inconclusive, U unknown, K skipped, U unsupported, F failed, - missing. A small letter is predicted or \
                               imported, not measured.";

pub fn sets(comparison: &Comparison<'_>) -> Table {
    let mut table = Table::new(&["", "set", "origin", "GPU", "driver"], &["ran", "differ", "alarms"]);
    for (index, set) in comparison.sets.iter().enumerate() {
        let is_baseline = index == 0;
        let ran = count_cells(comparison, index, |cell| cell.has_run());
        table.push([
            format!("#{}", index + 1),
            comparison.names[index].clone(),
            list(set.records.iter().map(|record| record.origin.to_string())),
            list(set.records.iter().map(|record| record.provenance.device.clone())),
            list(set.records.iter().filter_map(|record| record.provenance.driver.clone())),
            ran,
            if is_baseline { String::new() } else { count_cells(comparison, index, |cell| cell.differs()) },
            if is_baseline { String::new() } else { count_cells(comparison, index, |cell| cell.is_alarm()) },
        ]);
    }
    table.without_empty_columns()
}

fn count_cells(comparison: &Comparison<'_>, set: usize, test: fn(&Cell<'_>) -> bool) -> String {
    comparison.column(set).filter(|cell| test(cell)).count().to_string()
}

fn list(values: impl Iterator<Item = String>) -> String {
    distinct(values).join(", ")
}

/// Each case's causes, and its verdict and span in each set.
pub fn matrix(comparison: &Comparison<'_>) -> Table {
    let mut header = vec!["experiment", "case", "cause"];
    header.extend(comparison.names.iter().map(String::as_str));

    let mut table = Table::new(&header, &[]);
    for row in &comparison.rows {
        let [experiment, case] = experiment_and_case(row);
        let summaries = row.cells.iter().filter_map(|cell| cell.entry?.summary());
        let causes = list(summaries.map(|summary| summary.cause.to_string()));
        let mut cells = vec![experiment.into(), case.into(), causes.into()];
        cells.extend(row.cells.iter().map(verdict_and_span));
        table.rows.push(cells);
    }
    table
}

fn verdict_and_span(cell: &Cell<'_>) -> TableCell {
    let mut text = outcome(cell.entry);
    let mut highlight = None;
    if let Some(summary) = cell.entry.and_then(Entry::summary) {
        highlight = Some(Highlight::Verdict(summary.verdict));
        if let Some(span) = summary.median(Metric::Span) {
            text += &format!(" {} µs", number(Metric::Span, span));
        }
    }
    if cell.is_alarm() {
        highlight = Some(Highlight::Alarm);
        text += " !";
    }
    TableCell { text, highlight }
}

/// The matrix with a letter for each set, in as many tables as that takes.
pub fn letters(comparison: &Comparison<'_>) -> Vec<Table> {
    let total = comparison.sets.len();
    let leads: Vec<[String; 2]> = comparison.rows.iter().map(experiment_and_case).collect();
    let mut tables = Vec::new();
    for first in (0..total).step_by(LETTERS_IN_ROW) {
        let end = total.min(first + LETTERS_IN_ROW);
        let mut table = Table::new(&["experiment", "case", &format!("#{} to #{end}", first + 1)], &[]);
        for (row, [experiment, case]) in comparison.rows.iter().zip(&leads) {
            table.push([experiment.clone(), case.clone(), grouped_letters(&row.cells[first..end])]);
        }
        tables.push(table);
    }
    tables
}

fn grouped_letters(cells: &[Cell<'_>]) -> String {
    let groups: Vec<String> =
        cells.chunks(LETTERS_IN_GROUP).map(|group| group.iter().map(letter).collect()).collect();
    groups.join(" ")
}

fn letter(cell: &Cell<'_>) -> char {
    let Some(entry) = cell.entry else { return '-' };
    let letter = match entry.summary().map(|summary| summary.verdict) {
        Some(Verdict::Concurrent) => 'C',
        Some(Verdict::Partial) => 'P',
        Some(Verdict::Contended) => 'T',
        Some(Verdict::Serialized) => 'S',
        Some(Verdict::Inconclusive) => 'I',
        Some(Verdict::Unknown) => 'U',
        None if entry.case.status == Status::Skipped => 'K',
        None if entry.case.status == Status::Unsupported => 'U',
        None => 'F',
    };
    if entry.record.origin == Origin::Measured { letter } else { letter.to_ascii_lowercase() }
}
