//! A comparison as CSV and JSON: a row for each case in each set. Programs rely on these fields, so they are
//! only ever added to.

use serde_json::json;

use super::{
    fields::{Fields, fields_of, to_csv},
    step_rows,
};
use crate::{
    base::{keyword::Keyword, units::tidy},
    report::content::comparison::wording::detail,
    results::compare::{Comparison, Entry, Row},
    stats::Metric,
};

pub fn csv(comparison: &Comparison<'_>) -> String {
    let Some(first) = comparison.rows.first() else { return String::new() };
    let rows = cells_in_order(comparison).map(|(row, set)| fields(comparison, row, set));
    to_csv(&fields(comparison, first, 0), rows, |number| number.to_string())
}

/// The CSV's rows, each with all its effects, and what else differs between the sets.
pub fn json(comparison: &Comparison<'_>) -> String {
    let mut notes = Vec::new();
    for note in comparison.notes() {
        let sets: Vec<&String> = note.sets.iter().map(|&set| &comparison.names[set]).collect();
        notes.push(json!({ "text": note.remark.to_string(), "sets": sets }));
    }

    let mut rows = Vec::new();
    for (row, set) in cells_in_order(comparison) {
        let mut fields = fields(comparison, row, set);
        fields.insert("effects".to_owned(), json!(row.cells[set].effects));
        rows.push(fields);
    }

    let all = json!({
        "baseline": comparison.names[0],
        "sets": comparison.names,
        "tolerance": comparison.tolerance,
        "alarms": comparison.alarms(),
        "notes": notes,
        "rows": rows,
        "programs": step_rows::programs(comparison),
    });
    format!("{all:#}\n")
}

/// Every cell's row and set, with the cases that fail the gate first and then those that differ.
fn cells_in_order<'a, 'b>(comparison: &'a Comparison<'b>) -> impl Iterator<Item = (&'a Row<'b>, usize)> {
    let mut rows: Vec<_> = comparison.rows.iter().collect();
    rows.sort_by_cached_key(|row| row.cells.iter().map(|cell| (!cell.is_alarm(), !cell.differs())).min());
    rows.into_iter().flat_map(|row| (0..row.cells.len()).map(move |set| (row, set)))
}

fn fields(comparison: &Comparison<'_>, row: &Row<'_>, set: usize) -> Fields {
    let cell = &row.cells[set];
    let entry = cell.entry;
    let before = row.base().and_then(Entry::summary);
    let after = entry.and_then(Entry::summary);
    let span = cell.span();
    let (low, high) = span.and_then(|span| span.ratio.interval).unzip();

    let mut fields = fields_of(json!({
        "experiment": row.first.record.experiment.name,
        "variant": row.first.case.variant,
        "params": row.first.case.params_text(),
        "set": comparison.names[set],
        "origin": entry.map(|entry| entry.record.origin),
        "device": entry.map(|entry| entry.record.device(entry.case)),
        "driver": entry.and_then(|entry| entry.record.provenance.driver.as_ref()),
        "status": entry.map(|entry| entry.case.status),
        "verdict": after.map(|summary| summary.verdict),
        "cause": after.map(|summary| summary.cause),
        "baseline_origin": row.base().map(|base| base.record.origin),
        "baseline_verdict": before.map(|summary| summary.verdict),
        "baseline_cause": before.map(|summary| summary.cause),
        "change": cell.change,
        "alarm": comparison.fails(row, set),
        "text_changed": cell.is_rewritten,
        "span_shift": span.map(|span| span.shift),
        "span_ratio": span.map(|span| tidy(span.ratio.median)),
        "span_ratio_lo": low.map(tidy),
        "span_ratio_hi": high.map(tidy),
        "span_p": span.and_then(|span| span.p),
    }));
    for &metric in Metric::ALL {
        let median = after.and_then(|summary| summary.median(metric));
        fields.insert(metric.to_string(), json!(median.map(tidy)));
    }
    fields.insert("detail".to_owned(), json!(detail(row, cell)));
    fields.extend(fields_of(json!({
        "runs": entry.and_then(|entry| entry.record.runs_of(entry.case)),
        "baseline_runs": row.base().and_then(|base| base.record.runs_of(base.case)),
        "follows": cell.following.map(|following| following.resource),
        "resized": cell.resized.is_some(),
    })));
    fields.extend(step_rows::columns(comparison, set));
    fields
}
