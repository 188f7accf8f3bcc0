//! The user's own program, run with concbench's library loaded into it.

mod call_targets;
pub mod command;
mod copies;
mod jobs;
pub mod library;
mod native_sites;
pub mod recording;
mod remarks;
mod run;
pub mod running;
pub mod settings;
pub mod timing;
#[path = "../../../recorder/variables.rs"]
#[allow(dead_code, reason = "the library reads them all, and each mode here sets its own")]
pub mod variables;
