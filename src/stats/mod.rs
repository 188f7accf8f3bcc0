//! From traces to metrics, statistics and verdicts. No I/O, and no knowledge of where a
//! trace came from.

mod control;
pub mod estimate;
mod in_turn;
mod metric;
mod metrics;
pub mod rank;
pub mod runs;
mod summary;
#[cfg(test)]
mod tests;
mod trial;
mod true_starts;

pub use in_turn::InTurn;
pub use metric::{Metric, Metrics, Unit};
pub use summary::Summary;
pub use trial::{Trial, Verdict};
