//! Time that went to moving the pages of unified memory.
//!
//! A migration belongs to no stream and names no kernel, so it is laid to whatever its process was
//! running or waiting for meanwhile.

use std::collections::HashMap;

use super::loss::{Blame, Culprit, Loss, PAGE, Stage};
use crate::{
    base::units::Ns,
    trace::{
        Cause, Direction, Migration, OpId, ProcessId, Trace, Trigger,
        intervals::{Interval, Intervals},
    },
};

/// Running totals of some migrations, so that any interval's share costs two searches.
struct Traffic {
    moving: Intervals,
    /// For each part of `moving`, the length of all before it.
    time_before: Vec<Ns>,
    /// Each start and each end, in order, with the bytes of the migrations up to it.
    started: Vec<(Ns, u64)>,
    ended: Vec<(Ns, u64)>,
}

impl Traffic {
    fn new(migrations: &[&Migration]) -> Self {
        let moving: Intervals = migrations.iter().map(|pages| (pages.start, pages.end)).collect();
        let mut time_before = Vec::new();
        let mut total = 0;
        for (start, end) in moving.parts() {
            time_before.push(total);
            total += end - start;
        }
        let started = running_bytes(migrations.iter().map(|pages| (pages.start, pages.bytes)).collect());
        let ended = running_bytes(migrations.iter().map(|pages| (pages.end, pages.bytes)).collect());
        Self { moving, time_before, started, ended }
    }

    fn time_until(&self, time: Ns) -> Ns {
        let begun = self.moving.parts().partition_point(|part| part.0 < time);
        let Some(last) = begun.checked_sub(1) else { return 0 };
        let (start, end) = self.moving.parts()[last];
        self.time_before[last] + end.min(time) - start
    }

    /// As much of the end of an interval as pages were moving in it, and the blame for that.
    fn share_of(&self, (from, to): Interval) -> Option<(Interval, Blame)> {
        let time = self.time_until(to) - self.time_until(from);
        let bytes = bytes_before(&self.started, to).saturating_sub(bytes_before(&self.ended, from + 1));
        let pages = u32::try_from(bytes.div_ceil(PAGE)).unwrap_or(u32::MAX);
        (time > 0).then_some(((to - time, to), Blame::inferred(Cause::PageMigration, Culprit::Pages(pages))))
    }
}

fn running_bytes(mut moves: Vec<(Ns, u64)>) -> Vec<(Ns, u64)> {
    moves.sort_unstable();
    for index in 1..moves.len() {
        moves[index].1 = moves[index].1.saturating_add(moves[index - 1].1);
    }
    moves
}

fn bytes_before(totals: &[(Ns, u64)], time: Ns) -> u64 {
    totals[..totals.partition_point(|total| total.0 < time)].last().map_or(0, |total| total.1)
}

/// The migrations of one sort, for each process.
struct TrafficByProcess<'a> {
    trace: &'a Trace,
    traffic: HashMap<ProcessId, Traffic>,
}

impl<'a> TrafficByProcess<'a> {
    fn new(trace: &'a Trace, is_wanted: fn(&Migration) -> bool) -> Self {
        let mut lists = HashMap::<ProcessId, Vec<&Migration>>::new();
        for migration in trace.migrations.iter().filter(|migration| is_wanted(migration)) {
            lists.entry(migration.process).or_default().push(migration);
        }
        let traffic = lists.into_iter().map(|(process, list)| (process, Traffic::new(&list))).collect();
        Self { trace, traffic }
    }

    /// [`Traffic::share_of`], for the process of an operation.
    fn share_of(&self, op: OpId, time: Interval) -> Option<(Interval, Blame)> {
        let process = self.trace.stream(&self.trace.ops[op]).process;
        self.traffic.get(&process)?.share_of(time)
    }
}

/// Pages come to the host on demand when the host touches them.
fn stalls_the_host(migration: &Migration) -> bool {
    migration.trigger == Trigger::Fault && migration.direction == Direction::D2h
}

fn stalls_kernels(migration: &Migration) -> bool {
    migration.trigger != Trigger::Prefetch && !stalls_the_host(migration)
}

/// Takes over the parts of `losses` that migrations explain, and adds the kernels that faulted.
pub fn explain(trace: &Trace, losses: &mut Vec<Loss>) {
    if trace.migrations.is_empty() {
        return;
    }
    take_over_waits(trace, losses);
    take_over_slow_kernels(trace, losses);
    losses.retain(|loss| loss.length() > 0);
}

fn take_over_waits(trace: &Trace, losses: &mut Vec<Loss>) {
    let of_host = TrafficByProcess::new(trace, stalls_the_host);
    let all = TrafficByProcess::new(trace, |_| true);

    let mut found = Vec::new();
    for loss in losses.iter_mut() {
        let traffic = if loss.blame.cause == Cause::LaunchBound {
            &of_host
        } else if loss.blame.cause == Cause::Unknown && loss.stage == Stage::Resource {
            &all
        } else {
            continue;
        };
        if let Some((time, blame)) = traffic.share_of(loss.op, loss.time) {
            found.push(Loss { time, blame, ..*loss });
            loss.time.1 = time.0;
        }
    }
    losses.append(&mut found);
}

fn take_over_slow_kernels(trace: &Trace, losses: &mut Vec<Loss>) {
    let faults = TrafficByProcess::new(trace, stalls_kernels);

    // The second loop reports this time, so no vaguer cause may keep it.
    for loss in losses.iter_mut() {
        let op = &trace.ops[loss.op];
        let is_vague = matches!(loss.blame.cause, Cause::Unknown | Cause::Contention);
        if !(is_vague && loss.stage == Stage::Slower && op.is_kernel()) {
            continue;
        }
        if let Some((time, _)) = faults.share_of(loss.op, op.interval()) {
            loss.time.1 = time.0.max(loss.time.0);
        }
    }

    for (id, op) in trace.ops.with_ids().filter(|(_, op)| op.is_kernel()) {
        if let Some((time, blame)) = faults.share_of(id, op.interval()) {
            losses.push(Loss { op: id, time, stage: Stage::Slower, blame });
        }
    }
}
