//! A comparison in each format.

use super::{
    Format,
    exports::comparison_rows,
    markdown,
    terminal::{self, screen::Screen},
};
pub use super::{content::comparison::wording::notes, exports::junit::junit};
use crate::results::compare::Comparison;

pub fn render(comparison: &Comparison<'_>, format: Format) -> String {
    match format {
        Format::Table => terminal::comparison::plain(comparison, Screen::of_stdout()),
        Format::Markdown => markdown::comparison(comparison),
        Format::Csv => comparison_rows::csv(comparison),
        Format::Json => comparison_rows::json(comparison),
    }
}
