//! concbench tells whether CUDA work really overlaps, why not, and what the fix gains.
//!
//! It is a command-line tool. Its stable interfaces are its flags, file formats and exit codes; the
//! only stable Rust item is [`main`].

mod analysis;
mod cite;
mod cli;
mod compare;
mod cuda;
mod device;
mod error;
mod experiment;
mod export;
mod files;
mod gpu;
mod import;
mod kernels;
mod model;
mod os;
mod outcome;
mod plan;
mod record;
mod report;
mod runner;
mod trace;
mod units;
mod variables;
mod words;

pub use cli::main;

/// Entry points for this crate's own benchmarks and fuzz targets. They can change in any release.
#[doc(hidden)]
pub mod unstable;
