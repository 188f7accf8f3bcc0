//! A comparison in the terminal.

use super::{
    screen::{STRONG, Screen},
    table,
};
use crate::{
    report::content::{
        comparison::{outline::outline, part::Part},
        table::{Table, TableCell},
    },
    results::compare::Comparison,
};

pub fn plain(comparison: &Comparison<'_>, screen: Screen) -> String {
    let mut blocks = Vec::new();
    for part in outline(comparison) {
        blocks.push(match part {
            Part::Heading(text) => format!("{text}\n"),
            Part::Answer(text) => screen.paragraph(STRONG, &text),
            Part::Paragraph(text) => screen.wrap("", &text),
            Part::List(items) => items.iter().map(|item| screen.wrap("* ", item)).collect(),
            Part::Table(whole) => table::draw(&whole, screen),
            Part::Cases(cases) => table::draw(&under_headings(&cases), screen),
        });
    }
    blocks.join("\n")
}

/// Saves width: the experiments leave the first column, and each becomes a row above its cases.
fn under_headings(cases: &Table) -> Table {
    let header = cases.header[1..].to_vec();
    let mut rows = Vec::new();
    for experiment in cases.rows.chunk_by(|a, b| a[0].text == b[0].text) {
        let mut heading = vec![TableCell::default(); header.len()];
        heading[0] = experiment[0][0].clone();
        rows.push(heading);

        for case in experiment {
            let mut row = case[1..].to_vec();
            row[0].text.insert_str(0, "  ");
            rows.push(row);
        }
    }
    Table { header, rows, word_columns: cases.word_columns - 1 }
}
