//! Every experiment in every set, at a glance.

use maud::{Markup, html};

use crate::{
    base::keyword::Keyword,
    report::content::{
        cases::{labels, reading_order},
        conclusion,
        figures::times,
    },
    results::{Origin, Record},
    stats::Verdict,
};

/// A cell marks no more cases than this one by one. With more, it counts each verdict.
const MOST_MARKS: usize = 12;

/// An experiment, and its record in each set that has it.
pub struct Row<'a> {
    pub id: &'a str,
    pub records: Vec<Option<&'a Record>>,
}

pub fn grid(set_names: &[String], rows: &[Row<'_>]) -> Markup {
    html! {
        nav.scroll tabindex="0" {
            table.grid {
                thead { tr { th { "experiment" } @for name in set_names { th colspan="2" { (name) } } } }
                tbody { @for row in rows { (experiment(row)) } }
            }
        }
        p.key {
            @for verdict in Verdict::ALL { span class=(verdict) { (verdict) } }
            span { "– did not run" }
            span { "A mark is a case. The figure is the best variant's speed over the first's, on the same work." }
        }
    }
}

fn experiment(row: &Row<'_>) -> Markup {
    let Some(first) = row.records.iter().flatten().next() else { return html! {} };
    html! {
        tr {
            td { a href={ "#" (row.id) } title=(first.experiment.title) { (breakable(&first.experiment.name)) } }
            @for record in &row.records {
                @match record {
                    Some(record) => { td.marks { (marks(record)) } td.n { (best_ratio(record)) } }
                    None => { td.faint colspan="2" { "missing" } }
                }
            }
        }
    }
}

/// A narrow screen may break it after an underscore.
fn breakable(name: &str) -> Markup {
    html! { @for word in name.split_inclusive('_') { (word) wbr; } }
}

fn marks(record: &Record) -> Markup {
    if record.cases.len() > MOST_MARKS {
        return counts(record);
    }
    let labels = labels(record);
    html! {
        @for index in reading_order(record) {
            @let case = &record.cases[index];
            @match &case.summary {
                Some(summary) => { span class=(summary.verdict) title={ (labels[index]) ": " (summary.verdict) } {} }
                None => { span title={ (labels[index]) ": " (case.status) } { "– " } }
            }
        }
    }
}

fn counts(record: &Record) -> Markup {
    let verdicts: Vec<Verdict> =
        record.cases.iter().filter_map(|case| Some(case.summary.as_ref()?.verdict)).collect();
    let not_run = record.cases.len() - verdicts.len();
    html! {
        @for verdict in Verdict::ALL {
            @let count = verdicts.iter().filter(|&other| other == verdict).count();
            @if count > 0 { span class={ "count " (verdict) } title=(verdict) { (count) } }
        }
        @if not_run > 0 { span.count { "– " (not_run) } }
    }
}

/// Empty where there are no variants to compare.
fn best_ratio(record: &Record) -> String {
    let predicted = if record.origin == Origin::Predicted { " predicted" } else { "" };
    conclusion::best_ratio(record).map(|best| format!("{}{predicted}", times(best))).unwrap_or_default()
}
