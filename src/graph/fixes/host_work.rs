//! `host_work`: long work of the host moves off the thread that launches.

use std::mem;

use rustc_hash::FxHashMap;

use super::{Changed, Rule, bus_direction, reuse, warm_caches};
use crate::{
    base::{ids::IdVec, units::Ns},
    graph::{
        account::Kind,
        link::tolerances::LONG_SILENCE,
        path::Item,
        timings::{Basis, CallTiming, NEVER, Timings},
    },
    import::meanings,
    trace::{
        Direction, ThreadId,
        intervals::{Interval, length},
    },
};

pub const RULE: Rule = Rule {
    problem: "The thread that issues work also does long work of its own.",
    change: "Move this work to another thread or process.",
    assumes: "other threads or processes can do that work, and keep up",
    experiment: None,
    edit,
};

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let threads = basis.trace().threads.len();
    let mut launches = IdVec::<ThreadId, bool>::filled(false, threads);
    let own = timings.ops.iter().filter(|op| !op.is_in_background);
    for call in own.filter_map(|op| basis.call(&timings.calls[op.call])) {
        launches[call.thread] = true;
    }

    let mut changed = Vec::new();
    let mut moved = Vec::new();
    for index in timings.inner_calls().skip(1) {
        let call = &mut timings.calls[index];
        if (call.work > 0 || call.awaits_input)
            && basis.call(call).is_some_and(|call| launches[call.thread])
            // Work that is mostly set-up need not be done at all, and is left to `reuse`.
            && reuse::share_before(basis, call, |_, _| ()) <= 0.5
        {
            changed.extend(work_before(basis, call, timings.start));
            moved.push((index, mem::take(&mut call.work)));
            if call.awaits_input {
                call.not_before = NEVER;
            }
        }
    }
    warm_caches::warm_up_after(&moved, basis, timings);
    changed
}

/// The time before a call, under the name of what took most of it. A wait for a request is no work, and parts it in two.
fn work_before(basis: &Basis<'_>, call: &CallTiming, beginning: Ns) -> Vec<Changed> {
    let graph = basis.graph;
    let Some(gap) = graph.gap(call.node).or(basis.call(call).map(|call| (beginning, call.start))) else {
        return Vec::new();
    };
    let named = |time: Interval| {
        let mut times = FxHashMap::<Item, Ns>::default();
        Item::before_call(graph, call.node, time, |piece, item| {
            *times.entry(item).or_default() += length(piece)
        });
        // Work that the thread does while its input is still being made costs nothing.
        let is_input = |item: Item| call.awaits_input && item.kind == Kind::Waiting;
        let (item, _) = times.into_iter().max_by_key(|&(item, time)| (is_input(item), time, item))?;
        Some(Changed { function: None, item, time })
    };
    graph.requests_before(call.node, gap).outside(gap).filter_map(named).collect()
}

/// The downloads after which the thread's next launch comes only behind long work, which may need them.
pub fn reads_before_work(basis: &Basis<'_>, timings: &Timings) -> Vec<Changed> {
    let next = timings.next_calls();
    let mut reads = Vec::new();
    for op in timings.ops.iter().filter(|op| bus_direction(basis, op) == Some(Direction::D2h)) {
        let mut after = next[op.call].map(|call| (call, &timings.calls[call]));
        let mut work = 0;
        while let Some((index, call)) = after {
            work += if call.work > 0 && is_loading(basis, call) { 0 } else { call.work };
            after = next[index].filter(|_| call.ops.is_empty()).map(|call| (call, &timings.calls[call]));
        }
        if work >= LONG_SILENCE {
            reads.push(Changed::op(basis, op));
        }
    }
    reads
}

/// A loader makes its batches without the GPU's results.
fn is_loading(basis: &Basis<'_>, call: &CallTiming) -> bool {
    let items = work_before(basis, call, NEVER).into_iter().map(|work| work.item);
    items
        .flat_map(|item| [item.place, item.inside])
        .flatten()
        .any(|name| meanings::is_loader(basis.trace().name(name)))
}
