//! The page's frame, and the order of its parts.

use std::collections::HashMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    comparison,
    elements::folded,
    glossary::glossary,
    grid::{self, grid},
    record::body,
};
use crate::{
    base::{files::GENERATOR, units::count},
    report::{
        content::{
            pictures::worst_cases,
            source::{self, subtitle},
        },
        markup::to_html,
        svg::drawing::{self, patterns},
        text::{Slugs, distinct},
    },
    results::{Origin, Record, compare::Comparison, store::ResultSet},
};

const STYLE: PreEscaped<&str> = PreEscaped(include_str!("style.css"));
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// The sets after this many are in the comparison only, which keeps the page small.
const MOST_SETS: usize = 6;
/// The bars that all the timelines share between them, and the bounds on one timeline's share.
const BARS_IN_PAGE: usize = 60_000;
const FEWEST_BARS: usize = 200;
const MOST_BARS: usize = 4000;

/// An experiment, and its records from all the sets.
struct Section<'a> {
    name: &'a str,
    id: String,
    runs: Vec<Run<'a>>,
    /// The record of each set that is shown in detail.
    by_set: Vec<Option<&'a Record>>,
}

struct Run<'a> {
    /// Only where the page has several sets.
    set_name: Option<&'a str>,
    record: &'a Record,
}

pub fn page(sets: &[ResultSet]) -> String {
    page_of(&Comparison::new(sets, None))
}

pub fn page_of(compared: &Comparison<'_>) -> String {
    let sets = compared.sets;
    let sections = sections(compared);
    let detailed: Vec<&Record> = sets.iter().take(MOST_SETS).flat_map(|set| &set.records).collect();
    let most_bars = bars_per_timeline(&detailed);
    let sources = sources(sets);

    to_html(html! {
        (DOCTYPE)
        html lang="en" {
            (head(&sources))
            body {
                svg width="0" height="0" style="position:absolute" aria-hidden="true" { (patterns()) }
                @if let [record] = detailed[..] && record.origin == Origin::Imported {
                    h1 { (record.experiment.name) }
                    p.faint { "concbench, " (subtitle(record)) }
                    (body(record, most_bars))
                } @else if !compared.programs.is_empty() {
                    h1 { "Before and after" }
                    p.faint { "concbench, " (distinct(detailed.iter().map(|record| subtitle(record))).join("; ")) }
                    (comparison::of_programs(compared))
                    @for section in &sections { section id=(section.id) { (details(section, most_bars)) } }
                } @else {
                    h1 { "Does the work overlap?" }
                    p.faint { "concbench results for " (sources) }
                    (overview(compared, &sections))
                    @for section in &sections { section id=(section.id) { (details(section, most_bars)) } }
                }
                (glossary(&detailed))
            }
        }
        "\n"
    })
}

fn head(sources: &str) -> Markup {
    html! {
        head {
            meta charset="utf-8";
            // By this a later page knows that it may replace this one.
            meta name="generator" content=(GENERATOR);
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            link rel="icon" href="data:,";
            title { "concbench: " (sources) }
            style { (drawing::STYLE) (STYLE) }
        }
    }
}

fn details(section: &Section<'_>, most_bars: usize) -> Markup {
    if section.runs.iter().any(|run| run.record.origin != Origin::Imported) {
        return experiment(&section.runs, most_bars);
    }
    html! {
        @for Run { set_name, record } in &section.runs {
            h2 { (set_name.unwrap_or(section.name)) }
            p.faint { (subtitle(record)) }
            (body(record, most_bars))
        }
    }
}

/// The first of `runs` gives the experiment's description.
fn experiment(runs: &[Run<'_>], most_bars: usize) -> Markup {
    let about = &runs[0].record.experiment;
    html! {
        h2 { (about.title) }
        code.faint { (about.name) }
        @for paragraph in about.about.split("\n\n").filter(|text| !text.is_empty()) { p { (paragraph) } }
        @for source in &about.sources { (link(source)) }
        (file("The experiment's file", &about.text))

        @for Run { set_name, record } in runs {
            h3 {
                (subtitle(record))
                @if let Some(runs) = source::runs([*record]) { ", " (runs) }
                @if let Some(name) = set_name { " [" (name) "]" }
            }
            @if record.experiment.text != about.text {
                (file("The experiment's text changed: this ran a different file", &record.experiment.text))
            }
            (body(record, most_bars))
        }
    }
}

/// Only a web address becomes a link, since others can run code.
fn link(source: &str) -> Markup {
    let is_web = source.starts_with("https://") || source.starts_with("http://");
    html! {
        p.faint { @if is_web { a href=(source) rel="noreferrer" { (source) } } @else { (source) } }
    }
}

fn file(summary: &str, text: &str) -> Markup {
    html! { @if !text.is_empty() { (folded(summary, html! { pre { (text) } })) } }
}

/// What a page of several experiments or sets begins with.
fn overview(compared: &Comparison<'_>, sections: &[Section<'_>]) -> Markup {
    let sets = compared.sets.len();
    let rows: Vec<grid::Row<'_>> = sections
        .iter()
        .map(|section| grid::Row { id: &section.id, records: section.by_set.clone() })
        .collect();
    html! {
        @if sets > 1 || sections.len() > 1 {
            div.overview {
                div { (grid(&compared.names[..sets.min(MOST_SETS)], &rows)) }
                @if sets > 1 { div { (comparison::summary(compared)) } }
            }
            @if !compared.rows.is_empty() { (comparison::matrix(compared)) }
        }
        @if sets > MOST_SETS {
            p {
                "The first " (MOST_SETS) " sets follow in detail. "
                "Report on the " (count(sets - MOST_SETS, "more set")) " by name to see theirs."
            }
        }
    }
}

fn sections<'a>(compared: &'a Comparison<'_>) -> Vec<Section<'a>> {
    let mut sections: Vec<Section<'_>> = Vec::new();
    let mut section_of = HashMap::new();
    let mut slugs = Slugs::default();
    let shown = compared.sets.len().min(MOST_SETS);
    for (column, (set, set_name)) in compared.sets.iter().zip(&compared.names).take(shown).enumerate() {
        let set_name = (compared.sets.len() > 1).then_some(set_name.as_str());
        for record in &set.records {
            let name = &record.experiment.name;
            let index = *section_of.entry(name).or_insert(sections.len());
            if index == sections.len() {
                let id = slugs.unique(&format!("experiment {name}"));
                sections.push(Section { name, id, runs: Vec::new(), by_set: vec![None; shown] });
            }
            sections[index].runs.push(Run { set_name, record });
            sections[index].by_set[column] = Some(record);
        }
    }
    sections
}

fn bars_per_timeline(records: &[&Record]) -> usize {
    let timelines: usize = records.iter().map(|record| worst_cases(record).len()).sum();
    (BARS_IN_PAGE / timelines.max(1)).clamp(FEWEST_BARS, MOST_BARS)
}

/// `NVIDIA H100 (measured), NVIDIA T4 (predicted)`.
fn sources(sets: &[ResultSet]) -> String {
    let records = sets.iter().flat_map(|set| &set.records);
    distinct(records.map(|record| format!("{} ({})", record.provenance.device, record.origin))).join(", ")
}
