//! Result sets side by side, each judged against the first. No I/O.

mod align;
mod cell;
mod change;
mod comparison;
mod effect;
mod entry;
mod gate;
mod host;
mod names;
mod noise;
mod notes;
#[cfg(test)]
mod power;
#[cfg(test)]
mod reruns;
pub mod steps;

pub use cell::{Cell, Row};
pub use change::Change;
pub use comparison::Comparison;
pub use effect::{Effect, Shift};
pub use entry::Entry;
pub use names::set_names;
pub use noise::Need;
