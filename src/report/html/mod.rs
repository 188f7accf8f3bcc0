//! One self-contained page. It has no script, and its policy forbids every request.

mod comparison;
mod elements;
mod glossary;
mod grid;
mod page;
mod record;

pub use page::{page, page_of};
