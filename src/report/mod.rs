//! Records as text and pictures. It knows nothing of how they were made.
//!
//! `content` has the words, and `document` walks a record and puts them in order. Each of the other folders
//! lays that out in one format.

pub mod cite;
pub mod comparison;
mod content;
mod document;
mod exports;
pub mod html;
mod markdown;
mod markup;
pub mod svg;
mod terminal;
pub mod text;

pub use exports::{chrome, trackers};
pub use terminal::{
    record::Layout,
    screen::{Screen, wrap},
};
pub use text::clean;

use crate::results::Record;

/// The values of `--format`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
    #[value(alias = "md")]
    Markdown,
}

pub fn render(records: &[Record], format: Format, layout: Layout) -> String {
    match format {
        Format::Table => one_by_one(records, |record| layout.record(record)) + &layout.ending(records),
        Format::Markdown => one_by_one(records, markdown::record),
        Format::Csv => exports::rows::csv(records),
        Format::Json => exports::rows::json(records),
    }
}

fn one_by_one(records: &[Record], render: impl Fn(&Record) -> String) -> String {
    let rendered: Vec<String> = records.iter().map(render).collect();
    rendered.join("\n")
}
