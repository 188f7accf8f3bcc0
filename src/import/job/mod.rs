//! The ranks of one job.
//!
//! [`files`] reads a file for each rank or host, [`clocks`] puts them on one clock, and [`merge`] makes one
//! recording of them. A single file may hold several ranks too. [`matching`] then says which kernels are one
//! collective, and [`links`] which devices must be replayed together.

mod clocks;
mod files;
mod gaps;
mod kernels;
mod links;
mod matching;
mod merge;
mod ranks;

pub use files::{TraceFile, open, refused, trace_files};
pub use kernels::hash;
pub use links::{linked_devices, number_unranked};
pub use matching::{Matched, match_collectives};
