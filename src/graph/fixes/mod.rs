//! The changes that can be tried on a program. Each has a file, with its words, its condition and its edit.

mod balance;
mod batch_copies;
mod blocker;
mod copy_stream;
mod graph;
mod host_work;
mod more_connections;
mod no_free;
mod no_sync;
mod non_blocking;
mod overlap_collectives;
mod own_stream;
mod pinned;
mod preloaded;
mod reuse;
mod side_callback;
mod streams;
mod warm_caches;

pub use self::{
    blocker::{Blocker, Obstacle},
    graph::{GRAPH_LAUNCH_IN_LAUNCHES, LEAST_KERNELS},
    host_work::reads_before_work,
};
use super::{
    path::Item,
    timings::{Basis, CallTiming, OpTiming, Timings},
};
use crate::{
    base::{keyword::keywords, units::KIB},
    trace::{
        CallKind, Cause, Direction, NameId, OpKind,
        intervals::{Interval, length},
    },
};

/// A copy of up to this size takes its time in latency, and the driver sends it along with the call.
pub const SMALL_COPY: u64 = 64 * KIB;

keywords! {
    /// In alphabetical order, which is how a combination is named.
    pub enum Fix {
        Balance = "balance",
        BatchCopies = "batch_copies",
        CopyStream = "copy_stream",
        Graph = "graph",
        HostWork = "host_work",
        MoreConnections = "more_connections",
        NoFree = "no_free",
        NoSync = "no_sync",
        NonBlocking = "non_blocking",
        OverlapCollectives = "overlap_collectives",
        OwnStream = "own_stream",
        Pinned = "pinned",
        Preloaded = "preloaded",
        Reuse = "reuse",
        SideCallback = "side_callback",
        Streams = "streams",
    }
}

/// The order in which the fixes of a combination are made. A graph comes last, since each of the others
/// can remove something that would end one.
const ORDER: [Fix; 16] = [
    Fix::Reuse,
    Fix::Pinned,
    Fix::NoSync,
    Fix::NoFree,
    Fix::Preloaded,
    Fix::MoreConnections,
    Fix::OwnStream,
    Fix::NonBlocking,
    Fix::Streams,
    Fix::BatchCopies,
    Fix::CopyStream,
    Fix::SideCallback,
    Fix::Balance,
    Fix::OverlapCollectives,
    Fix::HostWork,
    Fix::Graph,
];

struct Rule {
    problem: &'static str,
    change: &'static str,
    assumes: &'static str,
    experiment: Option<&'static str>,
    /// Gives what it changed, which is nothing if the fix does not apply.
    edit: fn(&Basis<'_>, &mut Timings) -> Vec<Changed>,
}

impl Fix {
    fn rule(self) -> &'static Rule {
        match self {
            Self::Balance => &balance::RULE,
            Self::BatchCopies => &batch_copies::RULE,
            Self::CopyStream => &copy_stream::RULE,
            Self::Graph => &graph::RULE,
            Self::HostWork => &host_work::RULE,
            Self::MoreConnections => &more_connections::RULE,
            Self::NoFree => &no_free::RULE,
            Self::NoSync => &no_sync::RULE,
            Self::NonBlocking => &non_blocking::RULE,
            Self::OverlapCollectives => &overlap_collectives::RULE,
            Self::OwnStream => &own_stream::RULE,
            Self::Pinned => &pinned::RULE,
            Self::Preloaded => &preloaded::RULE,
            Self::Reuse => &reuse::RULE,
            Self::SideCallback => &side_callback::RULE,
            Self::Streams => &streams::RULE,
        }
    }

    /// What is amiss, in a sentence.
    pub fn problem(self) -> &'static str {
        self.rule().problem
    }

    /// What to do, in words that hold for any library.
    pub fn change(self) -> &'static str {
        self.rule().change
    }

    /// What must be true of the program for the change to be right, and to gain what is predicted.
    pub fn assumes(self) -> &'static str {
        self.rule().assumes
    }

    /// The experiment of the catalogue that shows it, broken and fixed.
    pub fn experiment(self) -> Option<&'static str> {
        self.rule().experiment
    }
}

pub fn make(fix: Fix, basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    (fix.rule().edit)(basis, timings)
}

pub fn make_all(fixes: &[Fix], basis: &Basis<'_>, timings: &mut Timings) {
    for fix in ORDER.into_iter().filter(|fix| fixes.contains(fix)) {
        make(fix, basis, timings);
    }
}

/// What would keep these fixes from being made together.
pub fn blockers(fixes: &[Fix], basis: &Basis<'_>, timings: &Timings) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    let finders: [(Fix, Find); 3] = [
        (Fix::NoSync, no_sync::blockers),
        (Fix::NonBlocking, non_blocking::blockers),
        (Fix::Graph, graph::blockers),
    ];
    for (fix, find) in finders {
        let could_be_blocked = fix != Fix::NoSync || timings.ops.iter().any(|op| op.is_pageable);
        if fixes.contains(&fix) && could_be_blocked {
            let others: Vec<Fix> = fixes.iter().copied().filter(|&other| other != fix).collect();
            let mut timings = timings.clone();
            make_all(&others, basis, &mut timings);
            blockers.extend(find(basis, &timings));
        }
    }
    blockers
}

type Find = fn(&Basis<'_>, &Timings) -> Vec<Blocker>;

/// A place, the function that it called, and what is wrong with that.
type Found = (Option<NameId>, Option<NameId>, Obstacle);

fn blocker(basis: &Basis<'_>, (place, inside, why): Found) -> Blocker {
    Blocker { place: basis.trace().text_of(place), inside: basis.trace().text_of(inside), why }
}

/// Something that a fix changed, in the trace's terms.
#[derive(Debug, Clone, Copy)]
pub struct Changed {
    /// The CUDA function. `None` for a stretch of the host's own work.
    pub function: Option<NameId>,
    pub item: Item,
    pub time: Interval,
}

impl Changed {
    fn call(basis: &Basis<'_>, timing: &CallTiming) -> Option<Self> {
        let call = basis.call(timing)?;
        let item = Item { inside: call.inside, ..Item::of_call(basis.trace(), call) };
        Some(Self { function: Some(call.name), item, time: (call.start, call.end) })
    }

    /// The call that submitted an operation, with the operation's time.
    fn op(basis: &Basis<'_>, timing: &OpTiming) -> Self {
        let op = basis.op(timing);
        let call = basis.trace().call(op);
        let item = Item { inside: call.and_then(|call| call.inside), ..Item::of_op(basis.trace(), op) };
        Self { function: Some(call.map_or(op.name, |call| call.name)), item, time: op.interval() }
    }

    /// Whether this is the same thing in another step: from the same place, and at least half as long.
    pub fn repeats(&self, other: &Self) -> bool {
        self.function == other.function
            && self.item == other.item
            && 2 * length(self.time) >= length(other.time)
    }
}

fn kind_of(basis: &Basis<'_>, timing: &CallTiming) -> Option<CallKind> {
    basis.call(timing).map(|call| call.kind)
}

/// `None` for what does not cross the bus.
fn bus_direction(basis: &Basis<'_>, op: &OpTiming) -> Option<Direction> {
    let OpKind::Copy { direction, .. } = basis.op(op).kind else { return None };
    (direction != Direction::D2d).then_some(direction)
}

/// Whether a copy is so small, and so soon waited for, that the wait is all that it costs. `next` is from
/// [`Timings::next_calls`].
fn is_small_and_awaited(basis: &Basis<'_>, timings: &Timings, next: &[Option<usize>], op: &OpTiming) -> bool {
    let is = |call: usize, kind| kind_of(basis, &timings.calls[call]) == Some(kind);
    let is_awaited =
        is(op.call, CallKind::BlockingCopy) || next[op.call].is_some_and(|next| is(next, CallKind::Sync));
    is_awaited && basis.op(op).bytes <= SMALL_COPY
}

/// Takes away the waits of the calls that were held for this cause and only for that, by the driver's lock too.
fn release_calls_held_by(cause: Cause, basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let mut changed = Vec::new();
    let inner = timings.inner_calls();
    for call in &mut timings.calls[inner] {
        let is_only_held = call.ops.is_empty() || call.waits_first;
        if is_only_held && basis.graph.held_by(call.node) == Some(cause) && !reuse::is_in_set_up(basis, call)
        {
            call.stop_waiting(basis.launch);
            call.is_dropped |=
                call.ops.is_empty() && !kind_of(basis, call).is_some_and(CallKind::orders_streams);
            changed.extend(Changed::call(basis, call));
        }
    }
    changed
}

/// Gives the operations that waited for this cause their usual latencies.
fn drop_kept_waits(cause: Cause, basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let mut changed = Vec::new();
    for op in timings.ops.iter_mut().filter(|op| op.kept_wait == Some(cause)) {
        start_promptly(basis, op);
        changed.push(Changed::op(basis, op));
    }
    changed
}

fn start_promptly(basis: &Basis<'_>, op: &mut OpTiming) {
    op.latency = op.latency.min(basis.latency);
    op.gap = op.gap.min(basis.gap);
}

#[test]
fn every_fix_has_its_place_in_the_order() {
    use crate::base::keyword::Keyword;
    let mut sorted = ORDER;
    sorted.sort();
    assert_eq!(sorted, Fix::ALL);
    assert!(Fix::ALL.is_sorted_by_key(|fix| fix.word()));
}
