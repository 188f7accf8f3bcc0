//! Small pieces that several parts of the page use.

use std::{collections::BTreeSet, fmt::Display};

use maud::{Markup, html};

use crate::{
    base::keyword::Keyword,
    report::{
        content::{
            lanes::Mark,
            table::{Chart, Highlight, Table, Tone},
        },
        svg::{drawing::Drawing, timeline},
    },
};

/// A table that scrolls sideways by itself.
pub fn table(table: &Table) -> Markup {
    with_bars(table, &[])
}

pub fn chart(chart: &Chart) -> Markup {
    html! { figure.wide.chart { figcaption { (chart.caption) } (with_bars(&chart.table, &chart.bars)) } }
}

/// A row's bar follows its first cell.
fn with_bars(table: &Table, bars: &[(f64, Tone)]) -> Markup {
    html! {
        div.scroll tabindex="0" {
            table {
                thead {
                    tr {
                        @for (column, heading) in table.header.iter().enumerate() {
                            th class=[cell_class(table, column, None)] { (heading) }
                            @if column == 0 && !bars.is_empty() { th {} }
                        }
                    }
                }
                tbody {
                    @for (index, row) in table.rows.iter().enumerate() {
                        tr {
                            @for (column, cell) in row.iter().enumerate() {
                                td class=[cell_class(table, column, cell.highlight)] { (cell.text) }
                                @if column == 0 && let Some(&(share, tone)) = bars.get(index) { (bar(share, tone)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn bar(share: f64, tone: Tone) -> Markup {
    let class = match tone {
        Tone::Gain => "gain",
        Tone::Blocked => "blocked",
        Tone::Gpu => "gpu",
        Tone::Host => "host",
    };
    html! { td.track { span { i class=(class) style=(format!("width:{:.1}%", 100.0 * share.clamp(0.0, 1.0))) {} } } }
}

fn cell_class(table: &Table, column: usize, highlight: Option<Highlight>) -> Option<&'static str> {
    match highlight {
        Some(Highlight::Verdict(verdict)) => Some(verdict.word()),
        Some(Highlight::Alarm) => Some("alarm"),
        None if column >= table.word_columns => Some("n"),
        None => None,
    }
}

pub fn bullets(items: &[impl Display]) -> Markup {
    html! {
        @if !items.is_empty() {
            ul { @for item in items { li { (item.to_string()) } } }
        }
    }
}

pub fn folded(summary: &str, inside: Markup) -> Markup {
    html! { details { summary { (summary) } (inside) } }
}

pub fn inline(drawing: &Drawing, description: &str) -> Markup {
    html! {
        div.drawing {
            svg width="100%" height=(drawing.height) role="img" aria-label=(description) { (drawing.body) }
        }
    }
}

pub fn key_entry(symbol: Markup, meaning: &str) -> Markup {
    html! { span { svg width="16" height="10" { (symbol) } (meaning) } }
}

pub fn swatch(class: &str) -> Markup {
    html! { rect class=(class) width="16" height="10" {} }
}

pub fn marks_key(marks: &BTreeSet<Mark>) -> Markup {
    html! { p.key { @for &mark in marks { (key_entry(swatch(timeline::class(mark)), timeline::meaning(mark))) } } }
}
