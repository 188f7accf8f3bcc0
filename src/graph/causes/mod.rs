//! Why time was lost, read from the graph.
//!
//! An operation could have started when the one before it in its stream ended. [`attribute`] splits
//! the time from then to its start in three:
//!
//! 1. The host had not submitted it ([`late`]), perhaps because a call was held.
//! 2. It was ordered behind other work.
//! 3. It was ready, and lacked something ([`waiting`]).
//!
//! Running slower than it does alone is a fourth loss ([`slower`]). Moving unified memory
//! ([`migration`]) can be behind several of these. [`finding`] adds the losses up by cause.

mod attribute;
mod finding;
mod host;
mod late;
mod loss;
mod migration;
mod moment;
mod own_time;
mod placement;
mod pools;
mod resources;
mod room;
mod slower;
mod waiting;

pub use attribute::{Attribution, attribute, losses};
pub use finding::{Finding, Findings, findings};
pub use loss::{Circumstance, Evidence, Loss, Stage};
pub use room::is_gpu_full;
