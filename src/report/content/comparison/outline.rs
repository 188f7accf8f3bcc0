//! The parts of a comparison in order, for the terminal and for Markdown. The page uses those of traces.

use super::{differences::differences, part::Part, tables, wording};
use crate::{report::content::before_after, results::compare::Comparison};

/// With more sets than this, a terminal has room only for a letter each.
const MOST_SETS_IN_WORDS: usize = 3;

pub fn outline(comparison: &Comparison<'_>) -> Vec<Part> {
    let mut parts = before_after::parts(comparison);
    // After a fix a changed verdict is the aim, so the tables of cases would only mislead.
    let is_before_and_after = !comparison.programs.is_empty();
    if !is_before_and_after {
        parts.push(Part::Paragraph(wording::headline(comparison)));
        parts.push(Part::Table(tables::sets(comparison)));
    }

    let notes = wording::notes(comparison);
    if !notes.is_empty() {
        parts.push(Part::Heading("What else differs"));
        parts.push(Part::List(notes));
    }
    if is_before_and_after {
        return parts;
    }

    let differences = differences(comparison);
    if !differences.rows.is_empty() {
        parts.push(Part::Heading("Differences"));
        parts.push(Part::Cases(differences));
        parts.push(Part::Paragraph(wording::key(comparison)));
    }

    parts.push(Part::Heading("All cases"));
    if comparison.sets.len() <= MOST_SETS_IN_WORDS {
        parts.push(Part::Cases(tables::matrix(comparison)));
    } else {
        parts.extend(tables::letters(comparison).into_iter().map(Part::Cases));
        parts.push(Part::Paragraph(tables::LETTERS_KEY.to_owned()));
    }
    parts.extend(before_after::of_timed_programs(comparison).into_iter().map(Part::Answer));
    parts
}
