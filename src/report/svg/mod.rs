//! Pictures. Horizontal positions are percentages, so a picture stretches to any width while its
//! text keeps its size. Labels hang to the left of it, in a gutter that its container leaves.

pub mod blocks;
pub mod drawing;
mod file;
pub mod plot;
pub mod ranks;
mod simplify;
pub mod sweep;
pub mod timeline;

pub use file::file;
