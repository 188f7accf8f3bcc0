//! Formats that programs read.

pub mod chrome;
pub mod comparison_rows;
mod fields;
pub mod junit;
pub mod rows;
mod step_rows;
pub mod trackers;
