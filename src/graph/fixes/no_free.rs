//! `no_free`: memory is kept. An allocation after the first free is taken to replace what was freed.

use super::{Changed, Rule, kind_of, release_calls_held_by, reuse};
use crate::{
    base::units::{MS, Ns},
    graph::timings::{Basis, Timings},
    trace::{CallKind, Cause},
};

pub const RULE: Rule = Rule {
    problem: "Memory is freed between launches, which waits for the whole device.",
    change: "Keep the memory, and use it again.",
    assumes: "there is memory enough to keep the buffers",
    experiment: Some("implicit_sync"),
    edit,
};

/// A free or an allocation that takes longer, apart from its wait, is setting up a context or a library.
const LONGEST_FREE: Ns = 100 * MS;

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let mut changed = Vec::new();
    let inner = timings.inner_calls();
    for call in &mut timings.calls[inner] {
        let kind = kind_of(basis, call);
        let is_changed =
            kind == Some(CallKind::Free) || (kind == Some(CallKind::Alloc) && !changed.is_empty());
        if is_changed && call.cost + call.rest <= LONGEST_FREE && !reuse::is_in_set_up(basis, call) {
            call.drop();
            changed.extend(Changed::call(basis, call));
        }
    }
    if !changed.is_empty() {
        release_calls_held_by(Cause::ImplicitSync, basis, timings);
    }
    changed
}
