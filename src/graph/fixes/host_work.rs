//! `host_work`: long work of the host moves off the thread that launches.

use rustc_hash::FxHashMap;

use super::{Changed, Rule, bus_direction};
use crate::{
    base::{ids::IdVec, quantile::quantile, units::Ns},
    graph::{
        link::tolerances::LONG_SILENCE,
        path::Item,
        timings::{Basis, CallTiming, NEVER, Timings},
    },
    trace::{ConfigId, Direction, NameId, ProcessId, ThreadId, Timing, intervals::length},
};

pub const RULE: Rule = Rule {
    problem: "The thread that issues work also does long work of its own.",
    change: "Move this work to another thread or process.",
    assumes: "other threads or processes can do that work, and keep up",
    experiment: None,
    edit,
};

/// Long work leaves the host's caches cold, and the launches after it take about twice as long. At most one
/// part in this many of the work is put down to that.
const COLD_PART: Ns = 10;
/// A warm launch takes as long as this quantile of that launch's times. The least of them would shrink as a
/// trace grows.
const WARM_QUANTILE: f64 = 0.1;

/// A kernel, a copy or a memset, as it is launched.
type Launch = (NameId, Option<ConfigId>);

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let threads = basis.trace().threads.len();
    let mut launches = IdVec::<ThreadId, bool>::filled(false, threads);
    for call in timings.ops.iter().filter_map(|op| basis.call(&timings.calls[op.call])) {
        launches[call.thread] = true;
    }

    let mut changed = Vec::new();
    let has_work = timings.calls.iter().any(|call| call.work > 0);
    let warm_times = if has_work { warm_launches(basis, timings) } else { FxHashMap::default() };
    let mut cold_times = FxHashMap::<ProcessId, Ns>::default();
    for index in timings.inner_calls().skip(1) {
        let call = &mut timings.calls[index];
        let Some(thread) = basis.call(call).map(|call| call.thread).filter(|&thread| launches[thread]) else {
            continue;
        };
        let cold_time = cold_times.entry(basis.trace().threads[thread].process).or_default();
        if call.work > 0 || call.awaits_input {
            changed.extend(work_before(basis, call, timings.start));
            *cold_time = (call.work / COLD_PART).max(*cold_time);
            call.work = 0;
            if call.awaits_input {
                call.not_before = NEVER;
            }
        }

        if *cold_time > 0
            && let Some(launch) = profiled_launch(basis, timings, index)
            && let Some(&warm) = warm_times.get(&launch)
        {
            let call = &mut timings.calls[index];
            let excess = (call.issuing + call.cost - warm).clamp(0, *cold_time);
            let from_issuing = excess.min(call.issuing);
            call.issuing -= from_issuing;
            call.cost -= excess - from_issuing;
            *cold_time -= excess;
        }
    }
    changed
}

/// The time before a call, under the name of what took most of it.
fn work_before(basis: &Basis<'_>, call: &CallTiming, beginning: Ns) -> Option<Changed> {
    let time = basis.graph.gap(call.node).or(Some((beginning, basis.call(call)?.start)))?;
    let mut times = FxHashMap::<Item, Ns>::default();
    Item::before_call(basis.graph, call.node, time, |piece, item| {
        *times.entry(item).or_default() += length(piece)
    });
    let (item, _) = times.into_iter().max_by_key(|&(item, time)| (time, item))?;
    Some(Changed { function: None, item, time })
}

/// An experiment's host work only spins, and leaves the caches as they were.
fn profiled_launch(basis: &Basis<'_>, timings: &Timings, call: usize) -> Option<Launch> {
    let op = basis.op(timings.ops[timings.calls[call].ops.clone()].first()?);
    (op.timing == Timing::Profiler).then_some((op.name, op.config))
}

/// What it takes a warm host to get to each launch and make it. Of a thread's first call, and of one
/// after long work, the trace does not show that.
fn warm_launches(basis: &Basis<'_>, timings: &Timings) -> FxHashMap<Launch, Ns> {
    let mut times = FxHashMap::<Launch, Vec<(f64, u32)>>::default();
    for (index, call) in
        timings.calls.iter().enumerate().filter(|(_, call)| call.previous.is_some() && call.work == 0)
    {
        if let Some(launch) = profiled_launch(basis, timings, index) {
            times.entry(launch).or_default().push(((call.issuing + call.cost) as f64, 1));
        }
    }
    times
        .into_iter()
        .filter_map(|(launch, mut times)| Some((launch, quantile(&mut times, WARM_QUANTILE)? as Ns)))
        .collect()
}

/// The downloads after which the thread's next launch comes only behind long work.
pub fn reads_before_work(basis: &Basis<'_>, timings: &Timings) -> Vec<Changed> {
    let next = timings.next_calls();
    let mut reads = Vec::new();
    for op in timings.ops.iter().filter(|op| bus_direction(basis, op) == Some(Direction::D2h)) {
        let mut after = next[op.call].map(|call| (call, &timings.calls[call]));
        let mut work = 0;
        while let Some((index, call)) = after {
            work += call.work;
            after = next[index].filter(|_| call.ops.is_empty()).map(|call| (call, &timings.calls[call]));
        }
        if work >= LONG_SILENCE {
            reads.push(Changed::op(basis, op));
        }
    }
    reads
}
