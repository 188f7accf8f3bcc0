//! A table in aligned columns.

use tabled::{
    builder::Builder,
    settings::{
        Alignment, Color, Padding, Style, Width, object::Columns, peaker::Priority, style::HorizontalLine,
    },
};
use textwrap::core::display_width;

use super::screen::Screen;
use crate::{
    report::{
        content::table::{Highlight, Table},
        text::clean,
    },
    stats::Verdict,
};

const COLUMN_GAP: usize = 2;
/// A last column of prose is not wrapped to fewer columns than this. The others give way too.
const LEAST_PROSE_WIDTH: usize = 24;

pub fn draw(table: &Table, screen: Screen) -> String {
    let mut builder = Builder::default();
    builder.push_record(table.header.iter().map(|heading| clean(heading)));
    let room = room_for_last_column(table, screen);
    for row in &table.rows {
        let mut cells: Vec<String> = row.iter().map(|cell| clean(&cell.text)).collect();
        if let Some(room) = room
            && let Some(last) = cells.last_mut()
        {
            *last = textwrap::fill(last, room);
        }
        builder.push_record(cells);
    }

    let mut layout = builder.build();
    layout.with(Style::empty().horizontals([(1, HorizontalLine::new('─'))]));
    layout.with(Padding::new(0, COLUMN_GAP, 0, 0));
    layout.modify(Columns::new(table.word_columns..), Alignment::right());
    layout.modify(Columns::last(), Padding::zero());
    layout.with(Width::wrap(screen.width).keep_words(true).priority(Priority::max(true)));
    if screen.has_colour {
        for (cells, row) in table.rows.iter().zip(1..) {
            for (column, cell) in cells.iter().enumerate() {
                if let Some(highlight) = cell.highlight {
                    layout.modify((row, column), colour(highlight));
                }
            }
        }
    }
    layout.to_string().lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn colour(highlight: Highlight) -> Color {
    match highlight {
        Highlight::Verdict(Verdict::Concurrent) => Color::FG_GREEN,
        Highlight::Verdict(Verdict::Partial) => Color::FG_YELLOW,
        Highlight::Verdict(Verdict::Contended) => Color::FG_MAGENTA,
        Highlight::Verdict(Verdict::Serialized) => Color::FG_RED,
        Highlight::Verdict(Verdict::Inconclusive | Verdict::Unknown) => Color::FG_CYAN,
        Highlight::Alarm => Color::FG_RED | Color::BOLD,
    }
}

/// Takes out the columns with these headings, in turn, until no row has to wrap.
pub fn narrow_to_fit(table: &mut Table, spare_headings: &[String], screen: Screen) {
    for heading in spare_headings {
        if natural_width(table) > screen.width
            && let Some(column) = table.header.iter().position(|other| other == heading)
        {
            table.remove_column(column);
        }
    }
}

/// What the other columns leave for a last one of words, so that only it has to wrap.
fn room_for_last_column(table: &Table, screen: Screen) -> Option<usize> {
    let last = table.header.len().checked_sub(1).filter(|&last| last < table.word_columns)?;
    let others = natural_width(table) - column_width(table, last);
    screen.width.checked_sub(others).filter(|&room| room >= LEAST_PROSE_WIDTH)
}

fn natural_width(table: &Table) -> usize {
    let columns = table.header.len();
    COLUMN_GAP * columns.saturating_sub(1)
        + (0..columns).map(|column| column_width(table, column)).sum::<usize>()
}

fn column_width(table: &Table, column: usize) -> usize {
    let cells = table.rows.iter().map(|row| display_width(&row[column].text));
    cells.fold(display_width(&table.header[column]), usize::max)
}
