//! Results: the record of an experiment, saving and loading it, and comparing sets of them.

pub mod compare;
pub mod destination;
mod json;
mod newer;
mod progress;
mod record;
mod relative;
pub mod repeats;
pub mod store;

pub use progress::Shortfall;
pub use record::{About, CaseResult, FORMAT, Origin, Record, Status};
