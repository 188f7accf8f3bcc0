//! concbench tells whether CUDA work really overlaps, why not, and what the fix gains.
//!
//! It is a command-line tool. Its stable interfaces are its flags, file formats and exit codes; the
//! only stable Rust item is [`main`].

mod backend;
mod base;
mod commands;
mod cuda;
mod experiment;
mod export;
mod graph;
mod hardware;
mod import;
mod kernels;
mod measure;
mod plan;
mod report;
mod results;
mod stats;
mod trace;

pub use commands::main;
/// Entry points for this crate's own benchmarks and fuzz targets. They can change in any release.
#[doc(hidden)]
pub use commands::unstable;
