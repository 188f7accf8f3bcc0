//! A stretch of lost time, and what is to blame for it.

pub use crate::graph::blame::{Blame, Circumstance, Culprit, Evidence};
use crate::{
    base::{
        keyword::keywords,
        units::{KIB, Ns},
    },
    trace::{OpId, intervals::Interval},
};

/// The least unified memory that the driver moves.
pub const PAGE: u64 = 4 * KIB;

keywords! {
    /// How far an operation had come when it lost the time.
    pub enum Stage {
        Late = "submitted_late",
        Ordered = "ordered_behind",
        Resource = "waiting_for_resource",
        Slower = "ran_slower",
    }
}

/// One stretch of time that one operation lost.
#[derive(Debug, Clone, Copy)]
pub struct Loss {
    pub op: OpId,
    pub time: Interval,
    pub stage: Stage,
    pub blame: Blame,
}

impl Loss {
    pub fn length(&self) -> Ns {
        self.time.1 - self.time.0
    }

    /// Adds this to a list, unless it took no time.
    pub(super) fn add_to(self, losses: &mut Vec<Self>) {
        if self.time.0 < self.time.1 {
            losses.push(self);
        }
    }
}
