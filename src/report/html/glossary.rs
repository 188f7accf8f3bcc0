//! What the page's words mean.

use std::collections::HashSet;

use maud::{Markup, html};

use crate::{
    base::keyword::Keyword,
    report::content::{
        figures::{VS_FIRST, VS_FIRST_MEANING, heading},
        source,
        tables::tables,
    },
    results::Record,
    stats::Metric,
};

const WORDS: [(&str, &str); 8] = [
    ("concurrent", "nearly all the time that could be hidden is, and little waits"),
    ("partial", "some of it is"),
    ("contended", "the work overlaps and gains nothing"),
    ("serialized", "next to nothing overlaps"),
    ("inconclusive", "the trials disagree"),
    (VS_FIRST, VS_FIRST_MEANING),
    ("plots", "a param's values are evenly spaced, in the order in which they ran"),
    ("pale bars", "several operations too short to draw apart; the paler, the more idle time between them"),
];

pub fn glossary(records: &[&Record]) -> Markup {
    html! {
        h2 { "What the words mean" }
        dl {
            @for (word, meaning) in WORDS { dt { (word) } dd { (meaning) } }
            @if let Some(meaning) = source::brackets(records.iter().copied()) {
                dt { "[low, high]" } dd { (meaning) ". In a plot it is the upright line" }
            }
            @for metric in shown_metrics(records) { dt { (heading(metric)) } dd { (metric.about()) } }
        }
    }
}

/// Those that head a column somewhere on the page.
fn shown_metrics(records: &[&Record]) -> Vec<Metric> {
    let mut headings = HashSet::new();
    for record in records {
        for table in tables(record) {
            headings.extend(table.header);
        }
    }
    Metric::ALL.iter().copied().filter(|&metric| headings.contains(&heading(metric))).collect()
}
