//! A comparison in each format.

use super::{
    Format,
    content::before_after::finding,
    exports::comparison_rows,
    markdown,
    terminal::{self, screen::Screen},
};
pub use super::{content::comparison::wording::notes, exports::junit::junit};
use crate::results::compare::{Comparison, steps::Answer};

/// The checks of a program's steps that did not pass, for a log.
pub fn step_findings(comparison: &Comparison<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    for change in &comparison.programs {
        for check in
            comparison.step_gate.checks(change).into_iter().filter(|check| check.answer != Answer::Passed)
        {
            let name = &comparison.names[change.set];
            lines.push(format!("{}: {name}: {}", check.answer, finding(comparison, change, check)));
        }
    }
    lines
}

pub fn render(comparison: &Comparison<'_>, format: Format) -> String {
    match format {
        Format::Table => terminal::comparison::plain(comparison, Screen::of_stdout()),
        Format::Markdown => markdown::comparison(comparison),
        Format::Csv => comparison_rows::csv(comparison),
        Format::Json => comparison_rows::json(comparison),
    }
}
