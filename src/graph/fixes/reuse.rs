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
    trace::{
        CallKind,
        intervals::{Interval, length},
    },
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

/// Whether the host's time is spent on that.
pub fn is_setting_up(basis: &Basis<'_>, item: Item) -> bool {
    basis.set_up_functions.contains(&(item.place, item.inside))
}

/// The share of the time before a call that is spent on it. `each` is given those pieces.
pub fn share_before(basis: &Basis<'_>, call: &CallTiming, mut each: impl FnMut(Interval, Item)) -> f64 {
    let gap = basis.graph.gap(call.node).filter(|&gap| length(gap) > 0 && !basis.set_up_functions.is_empty());
    let Some(gap) = gap else { return 0.0 };
    let mut spent = 0;
    Item::before_call(basis.graph, call.node, gap, |time, item| {
        if is_setting_up(basis, item) {
            spent += length(time);
            each(time, item);
        }
    });
    spent as f64 / length(gap) as f64
}

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let mut changed = Vec::new();
    if basis.repeated_set_up.is_empty() && basis.set_up_functions.is_empty() {
        return changed;
    }
    let inner = timings.inner_calls();
    let mut is_newly_made = false;
    for call in &mut timings.calls[inner] {
        let left = 1.0
            - share_before(basis, call, |time, item| changed.push(Changed { function: None, item, time }));
        (call.issuing, call.work) = ((call.issuing as f64 * left) as _, (call.work as f64 * left) as _);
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
