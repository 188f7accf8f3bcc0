//! `streams`: threads that share a stream, or repeats of small grids, get streams of their own.

use std::iter;

use rustc_hash::FxHashMap;

use super::{Changed, Rule};
use crate::{
    base::ids::{Id, IdVec},
    graph::{
        link::tolerances::JITTER,
        timings::{Action, Awaits, Basis, CallTiming, OpTiming, Timings},
    },
    hardware::variables::default_connections,
    trace::{Repeats, StreamId, ThreadId},
};

pub const RULE: Rule = Rule {
    problem: "Work that leaves room on the GPU takes turns in one stream.",
    change: "Give each thread, or each repeat, a stream of its own.",
    assumes: "the work that gets separate streams is independent",
    experiment: Some("shared_stream"),
    edit,
};

/// A grid is small if it takes at most this share of the GPU.
const SMALL_GRID: f64 = 0.5;
const FEWEST_REPEATS: usize = 2;

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let changed = separate_threads(basis, timings);
    if changed.is_empty() { deal_out_repeats(basis, timings) } else { changed }
}

/// The threads that launch in one stream.
#[derive(Clone, Default)]
struct Users {
    last: Option<ThreadId>,
    /// How often the thread changes, and how often the new one had been woken for that.
    changes: usize,
    handovers: usize,
}

/// Whether a thread was woken since its last launch.
fn was_woken(timings: &Timings, launch: usize) -> bool {
    let previous = |&call: &usize| timings.calls[call].previous.map(Id::index);
    let earlier = iter::successors(previous(&launch), previous);
    let mut since = iter::once(launch).chain(earlier.take_while(|&call| timings.calls[call].ops.is_empty()));
    since.any(|call| timings.calls[call].woken_by.is_some())
}

/// Threads that hand a stream to each other, as PyTorch's main and autograd threads do, depend on each other.
fn separate_threads(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    if basis.trace().threads.len() < 2 {
        return Vec::new();
    }
    let mut users = IdVec::<StreamId, Users>::filled(Users::default(), timings.streams.len());
    for op in &timings.ops {
        let timing = &timings.calls[op.call];
        let (Some(call), users) = (basis.call(timing), &mut users[op.stream]) else { continue };
        if users.last.replace(call.thread).is_some_and(|last| last != call.thread) {
            users.changes += 1;
            users.handovers += usize::from(was_woken(timings, op.call));
        }
    }
    let is_shared = |stream| users.get(stream).is_some_and(|users| 2 * users.handovers < users.changes);

    let mut own_streams = FxHashMap::<(ThreadId, StreamId), StreamId>::default();
    let mut changed = Vec::new();
    for index in 0..timings.calls.len() {
        let Some(thread) = basis.call(&timings.calls[index]).map(|call| call.thread) else { continue };
        for at in timings.calls[index].ops.clone() {
            let stream = timings.ops[at].stream;
            if is_shared(stream) {
                timings.ops[at].stream =
                    *own_streams.entry((thread, stream)).or_insert_with(|| timings.add_stream(stream));
                changed.push(Changed::op(basis, &timings.ops[at]));
            }
        }
        let own = |stream: StreamId| own_streams.get(&(thread, stream)).copied();
        let call = &mut timings.calls[index];
        if let Action::Record(stream) | Action::Wait(stream, _) | Action::Graph(stream) = &mut call.action {
            *stream = own(*stream).unwrap_or(*stream);
        }
        // A thread's sync was for its own work, and waited for the others' only since that was in the way.
        let stream = match call.awaits {
            Awaits::Stream(stream) | Awaits::Device(stream) => Some(stream),
            Awaits::Op(op) if call.ops.is_empty() => Some(basis.op(&timings.ops[op.index()]).stream),
            _ => None,
        };
        if let Some(own) = stream.and_then(own) {
            (call.awaits, call.rest) = (Awaits::Stream(own), call.rest.min(JITTER));
        }
    }
    changed
}

/// Whether an operation is the kernel before it again, on other data, and waited in its stream only for that.
fn repeats(basis: &Basis<'_>, timings: &Timings, index: usize) -> bool {
    let (last, own) = (&timings.ops[index - 1], &timings.ops[index]);
    let only_issues = |call: &CallTiming| {
        call.action == Action::None && (call.waits_first || call.awaits == Awaits::Nothing)
    };
    let is_in_line = last.stream == own.stream && timings.calls[last.call..own.call].iter().all(only_issues);
    let (last, own) = (basis.op(last), basis.op(own));
    let may_be_independent = match own.repeats {
        Some(Repeats::Chained) => false,
        Some(Repeats::Apart) => last.repeats == own.repeats,
        // A grid that changes is more likely a further pass over the same data.
        None => last.config == own.config,
    };
    is_in_line && last.name == own.name && may_be_independent && own.start - last.end <= JITTER
}

/// The launches of one kernel, one after another, with nothing else in their stream and no wait between them.
fn deal_out_repeats(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let is_small = |op: &OpTiming| {
        let has_room = op.uses.is_some_and(|uses| uses.room > 0.0 && uses.load <= SMALL_GRID);
        has_room && op.length > JITTER && !op.is_in_graph
    };
    let mut runs: Vec<Vec<usize>> = Vec::new();
    for index in (0..timings.ops.len()).filter(|&index| is_small(&timings.ops[index])) {
        match runs
            .last_mut()
            .filter(|run| run.last().is_some_and(|&last| last + 1 == index) && repeats(basis, timings, index))
        {
            Some(run) => run.push(index),
            None => runs.push(vec![index]),
        }
    }

    let lanes = default_connections(false) as usize;
    let mut sides = FxHashMap::<(StreamId, usize), StreamId>::default();
    let mut changed = Vec::new();
    for run in runs.iter().filter(|run| run.len() >= FEWEST_REPEATS) {
        let own = timings.ops[run[0]].stream;
        let before = run[0].checked_sub(1).filter(|&before| timings.ops[before].stream == own);
        // The last stays, and ends after the others, so that whatever waits for the stream waits for all.
        let last = run[run.len() - 1];
        for (position, &at) in run[..run.len() - 1].iter().enumerate() {
            timings.ops[at].stream =
                *sides.entry((own, position % lanes)).or_insert_with(|| timings.add_stream(own));
            timings.edges.extend(before.filter(|_| position < lanes).map(|before| (before, at)));
        }
        timings.joins.extend(run.iter().rev().skip(1).take(lanes).map(|&at| (at, last)));
        changed.extend(run.iter().map(|&at| Changed::op(basis, &timings.ops[at])));
    }
    changed
}
