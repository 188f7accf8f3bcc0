//! `preloaded`: code is loaded before the work begins.

use super::{Changed, Rule, drop_kept_waits, release_calls_held_by};
use crate::{
    graph::timings::{Basis, Timings},
    trace::Cause,
};

pub const RULE: Rule = Rule {
    problem: "Code is loaded in the midst of the work.",
    change: "Load the kernels before the work begins.",
    assumes: "the kernels can be loaded before this work begins",
    experiment: Some("lazy_loading"),
    edit,
};

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let held = release_calls_held_by(Cause::LazyLoading, basis, timings);
    let waited = drop_kept_waits(Cause::LazyLoading, basis, timings);
    if held.is_empty() { waited } else { held }
}
