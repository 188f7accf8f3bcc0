//! The pieces of Markdown that quote a record in a document.

use crate::{
    base::units::{count, show_time},
    report::{
        content::{
            pictures::pictures,
            program,
            remarks::{Remark, remarks},
            source::{runs, subtitle},
            tables::{program_table, verdicts},
        },
        markdown::syntax::{self, escape},
        terminal::{
            screen::Screen,
            timeline::{self, Timelines},
        },
        text::clean,
    },
    results::{Origin, Record},
    stats::Metric,
};

pub fn title(record: &Record) -> String {
    format!("**{}**\n", escape(record.experiment.title.trim()))
}

pub fn table(record: &Record, columns: &[Metric]) -> String {
    let table = if record.is_program { program_table(record, columns) } else { verdicts(record, columns) };
    syntax::table(&table)
}

/// Where the figures come from, and whatever casts doubt on them.
pub fn provenance(record: &Record) -> String {
    let mut source = escape(&subtitle(record));
    source[..1].make_ascii_uppercase();
    if let Some(trials) = trials(record) {
        source += &format!("; medians of {trials}");
    }
    // A document that cites a record of the first release must not go stale.
    if let Some(runs) = record.planned_runs.and(runs([record])) {
        source += &format!(" in {runs}");
    }
    if let Some(spread) = program::spread(record) {
        source += &format!(", and in brackets {spread}");
    }
    let mut out = format!("<sub>{source}: {}</sub>\n", syntax::inline_code(&record.provenance.command));

    let mut doubts = remarks(record);
    doubts.retain(Remark::casts_doubt);
    if !doubts.is_empty() {
        out += "\n";
        out += &syntax::list(&doubts);
    }
    out
}

/// `20 trials` or `20 to 35 trials`, if the record was measured.
fn trials(record: &Record) -> Option<String> {
    if record.origin != Origin::Measured {
        return None;
    }
    let summaries = record.cases.iter().filter_map(|case| case.summary.as_ref());
    let counts: Vec<usize> = summaries.map(|summary| summary.verdicts.len()).collect();
    let least = *counts.iter().min()?;
    let most = *counts.iter().max()?;
    Some(if least < most { format!("{least} to {most} trials") } else { count(most, "trial") })
}

/// Text timelines in a code fence, if any case has a trace.
pub fn timelines(record: &Record) -> Option<String> {
    let mut drawn = String::new();
    for picture in pictures(record) {
        let label = clean(&picture.case.label());
        drawn += &format!("{label} ({}, the width is {})\n", record.origin, show_time(picture.length));
        drawn += &Timelines::new(Screen::PLAIN).draw(&picture);
        drawn += "\n";
    }
    if drawn.is_empty() {
        return None;
    }
    Some(syntax::code_block(&(drawn + &timeline::whole_key("  "))))
}

pub fn image(record: &Record, link: &str) -> String {
    let name = escape(&record.experiment.name).replace(['[', ']'], " ");
    format!("![Timelines of {name}, {}]({link})\n", record.origin)
}
