//! A record's tables.

use super::{
    cases::{estimate, labels, reading_order},
    figures::{VS_FIRST, heading, number, times, with_interval},
    program,
    table::{Highlight, Table, TableCell},
};
use crate::{
    report::text::distinct,
    results::{CaseResult, Origin, Record, Status},
    stats::Metric,
};

/// The metrics that the table of verdicts always has.
const MAIN_METRICS: [Metric; 3] = [Metric::Span, Metric::Overlap, Metric::Speedup];
/// The table of details has these, unless the experiment's own columns need the room.
const USUAL_DETAILS: [Metric; 4] = [Metric::Busy, Metric::Slowdown, Metric::Peak, Metric::HostHeld];

/// The verdicts, and then the other metrics. A table that would have no rows is left out.
pub fn tables(record: &Record) -> Vec<Table> {
    if record.is_program {
        return vec![program_table(record, &record.experiment.columns)];
    }
    let mut tables = vec![with_vs_first(verdicts(record, &[]), record), details(record)];
    tables.retain(|table| !table.rows.is_empty());
    tables
}

/// A program that was only timed has no verdicts.
pub fn program_table(record: &Record, columns: &[Metric]) -> Table {
    with_vs_first(program::table(record, columns), record)
}

/// The one table of a short report. Only `vs_first` has its interval.
pub fn brief(record: &Record) -> Table {
    let own =
        if record.origin == Origin::Imported { &[Metric::Busy][..] } else { &record.experiment.columns };
    with_vs_first(verdicts_with(record, own, bare_text), record)
}

/// The columns that [`brief`] can do without where it is too wide, the least missed first.
pub fn spare_headings(record: &Record) -> Vec<String> {
    let mut own =
        record.experiment.columns.iter().copied().filter(|&metric| metric != Metric::Span).map(heading);
    let first_own = own.next();
    // Work can overlap fully and gain nothing, so overlap is never shown without the speedup.
    let mut headings = vec![heading(Metric::Overlap)];
    headings.extend(own.rev());
    headings.extend([heading(Metric::Speedup), "origin".to_owned()]);
    // An experiment that names a column is about that, more than about its span.
    if first_own.is_some() {
        headings.push(heading(Metric::Span));
    }
    headings.extend(first_own);
    headings
}

/// Each case's verdict and main metrics, and then those of `columns` that it does not have anyway.
pub fn verdicts(record: &Record, columns: &[Metric]) -> Table {
    verdicts_with(record, columns, interval_text)
}

fn verdicts_with(
    record: &Record,
    columns: &[Metric],
    ratio_text: fn(&CaseResult, Metric, &str) -> String,
) -> Table {
    let extra = distinct(columns.iter().copied().filter(|metric| !MAIN_METRICS.contains(metric)));
    let mut table = Table::new(&[label_heading(record), "origin", "verdict", "cause"], &[]);
    table.header.extend(MAIN_METRICS.map(heading));
    table.header.extend(extra.iter().copied().map(heading));

    let labels = labels(record);
    for index in reading_order(record) {
        let case = &record.cases[index];
        let cause = case.summary.as_ref().map(|summary| summary.cause.to_string());
        let mut row = vec![
            labels[index].clone().into(),
            prediction_mark(record).into(),
            verdict_cell(case),
            cause.unwrap_or_default().into(),
            median_text(case, Metric::Span).into(),
            ratio_text(case, Metric::Overlap, "").into(),
            ratio_text(case, Metric::Speedup, "×").into(),
        ];
        for &metric in &extra {
            row.push(median_text(case, metric).into());
        }
        table.rows.push(row);
    }
    table.without_empty_columns()
}

/// Adds a last column to a table that has a row for each case, if there are cases to compare.
fn with_vs_first(mut table: Table, record: &Record) -> Table {
    let firsts = record.firsts();
    if firsts.iter().enumerate().all(|(index, &first)| first == index) {
        return table;
    }
    let ratios = record.vs_first();
    table.header.push(VS_FIRST.to_owned());
    for (row, index) in table.rows.iter_mut().zip(reading_order(record)) {
        let text = match ratios[index] {
            Some(ratio) if firsts[index] == index => times(ratio.median),
            Some(ratio) => with_interval(&ratio, "×"),
            None => String::new(),
        };
        row.push(text.into());
    }
    table
}

fn details(record: &Record) -> Table {
    let metrics = detail_metrics(&record.experiment.columns);
    let mut table = Table::new(&[label_heading(record), "origin"], &["trials agree"]);
    table.header.extend(metrics.iter().copied().map(heading));

    let labels = labels(record);
    for index in reading_order(record) {
        let case = &record.cases[index];
        let Some(summary) = &case.summary else { continue };
        let agreeing = match record.origin {
            Origin::Measured => format!("{} of {}", summary.agreeing, summary.verdicts.len()),
            Origin::Predicted | Origin::Imported => String::new(),
        };
        let mut row = vec![labels[index].clone(), prediction_mark(record), agreeing];
        row.extend(metrics.iter().map(|&metric| median_text(case, metric)));
        table.push(row);
    }
    table.without_empty_columns()
}

fn detail_metrics(columns: &[Metric]) -> Vec<Metric> {
    let mut metrics = Vec::new();
    if columns.len() < USUAL_DETAILS.len() {
        metrics.extend(USUAL_DETAILS.iter().filter(|metric| !columns.contains(metric)));
    }
    metrics.extend(columns);
    metrics
}

fn label_heading(record: &Record) -> &'static str {
    if record.origin == Origin::Imported { "device" } else { "variant" }
}

/// Every row of a prediction says that it is one, in case it is copied alone.
fn prediction_mark(record: &Record) -> String {
    if record.origin == Origin::Predicted { record.origin.to_string() } else { String::new() }
}

fn verdict_cell(case: &CaseResult) -> TableCell {
    let Some(summary) = &case.summary else { return case.status.to_string().into() };
    let flag = if case.status == Status::Unexpected { " !" } else { "" };
    TableCell {
        text: format!("{}{flag}", summary.verdict),
        highlight: Some(Highlight::Verdict(summary.verdict)),
    }
}

fn median_text(case: &CaseResult, metric: Metric) -> String {
    case.median(metric).map(|median| number(metric, median)).unwrap_or_default()
}

fn bare_text(case: &CaseResult, metric: Metric, unit: &str) -> String {
    case.median(metric).map(|median| format!("{median:.2}{unit}")).unwrap_or_default()
}

fn interval_text(case: &CaseResult, metric: Metric, unit: &str) -> String {
    estimate(case, metric).map(|estimate| with_interval(estimate, unit)).unwrap_or_default()
}
