//! `reuse`: what is set up or asked again in every step is done once.

use std::mem;

use super::{Changed, GRAPH_LAUNCH_IN_LAUNCHES, Rule, kind_of};
use crate::{
    base::units::Ns,
    graph::{
        path::Item,
        timings::{Basis, CallTiming, Timings},
    },
    import::meanings,
    trace::{CallKind, NameId, intervals::length},
};

pub const RULE: Rule = Rule {
    problem: "Something is set up, or asked of the driver, again in every step.",
    change: "Do this once, and keep the result.",
    assumes: "what is set up or asked does not change from step to step",
    experiment: Some("graph_update"),
    edit,
};

/// Whether a call makes or destroys something that could be kept, and does so again and again. Once
/// a library's plan or handle is kept, all that its functions did is gone, their loads and frees too.
pub fn is_in_set_up(basis: &Basis<'_>, timing: &CallTiming) -> bool {
    basis.graph.nodes[timing.node].call.is_some_and(|call| basis.repeated_set_up.contains(&call))
}

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let mut changed = Vec::new();
    if basis.repeated_set_up.is_empty() {
        return changed;
    }
    let is_set_up_function =
        |inside: Option<NameId>| inside.is_some_and(|inside| meanings::sets_up(basis.trace().name(inside)));
    let inner = timings.inner_calls();
    let mut is_newly_made = false;
    for call in &mut timings.calls[inner] {
        if let Some(gap) = basis.graph.gap(call.node).filter(|&gap| length(gap) > 0) {
            let mut left = length(gap);
            Item::before_call(basis.graph, call.node, gap, |time, item| {
                if is_set_up_function(item.inside) {
                    left -= length(time);
                    changed.push(Changed { function: None, item, time });
                }
            });
            let share = left as f64 / length(gap) as f64;
            (call.issuing, call.work) = ((call.issuing as f64 * share) as _, (call.work as f64 * share) as _);
        }
        // The first launch of a graph also uploads it.
        if kind_of(basis, call) == Some(CallKind::GraphLaunch) && mem::take(&mut is_newly_made) {
            call.cost = call.cost.min((GRAPH_LAUNCH_IN_LAUNCHES * basis.launch as f64) as Ns);
        }
        if is_in_set_up(basis, call) {
            is_newly_made |=
                basis.call(call).is_some_and(|call| meanings::instantiates(basis.trace().name(call.name)));
            call.drop();
            changed.extend(Changed::call(basis, call));
            for op in &mut timings.ops[call.ops.clone()] {
                (op.length, op.gap, op.latency, op.is_pageable) = (0, 0, 0, false);
            }
        }
    }
    changed
}
