//! The steps of an experiment. Each family has their keys and their planning in one file.

mod copy;
mod flow;
mod graph;
mod host;
mod job;
mod launch;
mod lock;
mod memory;
mod planner;
mod program;
mod settings;
mod sync;

use planner::Verb;
pub use planner::{Planner, Step};
pub use program::{check_only_program, has_program};

const FAMILIES: &[&[Verb]] = &[
    launch::VERBS,
    copy::VERBS,
    sync::VERBS,
    memory::VERBS,
    host::VERBS,
    flow::VERBS,
    graph::VERBS,
    job::VERBS,
    lock::VERBS,
    settings::VERBS,
    program::VERBS,
];

/// Every kind of step.
pub fn verbs() -> impl Iterator<Item = &'static Verb> {
    FAMILIES.iter().copied().flatten()
}
