//! `graph`: each run of calls in which a thread only issues becomes one graph.

use std::{cmp::Reverse, mem, ops::Range};

use rustc_hash::FxHashMap;

use super::{Blocker, Changed, Found, Obstacle, Rule, blocker, bus_direction};
use crate::{
    base::{ids::IdVec, units::Ns},
    graph::{
        link::tolerances::{JITTER, LEAST_ISSUING_LIMIT, LONG_SILENCE},
        timings::{Action, Awaits, Basis, CallTiming, NEVER, Timings},
    },
    import::meanings,
    trace::{CallKind, Cause, NameId, Op, StreamId, ThreadId},
};

pub const RULE: Rule = Rule {
    problem: "Kernels are launched one by one. A graph costs the host less, has shorter gaps between its kernels, \
              and bypasses the work queues.",
    change: "Capture the launches in a CUDA graph.",
    assumes: "shapes and addresses are fixed, and the host's short gaps are the cost of issuing",
    experiment: Some("launch_gaps"),
    edit,
};

/// Fewer kernels are not worth a graph.
pub const LEAST_KERNELS: usize = 4;
/// To choose a stream and launch a graph in it takes a program this many times as long as to issue a kernel.
pub const GRAPH_LAUNCH_IN_LAUNCHES: f64 = 1.5;
/// Up to one of a step's kernels in this many can stay outside its graph, as those of a log line do, up to a limit.
const OUTSIDE_PART: usize = 10;
const MOST_OUTSIDE: usize = 40;
/// A program can keep a graph for each of this many grids of one kernel.
const MOST_FORMS: usize = 3;
const MOST_BLOCKERS: usize = 5;

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    let mut changed = Vec::new();
    let mut runs = IdVec::<ThreadId, Run>::filled(Run::default(), basis.trace().threads.len());
    for index in 0..timings.calls.len() {
        let call = &timings.calls[index];
        let Some(run) = basis.call(call).map(|call| &mut runs[call.thread]) else { continue };
        let fits = obstacle(basis, timings, call).is_none() && !matches!(call.action, Action::Graph(_));
        let stream = timings.ops[call.ops.clone()].first().map(|op| op.stream);
        let is_surely_work = call.work > 0 && call.issuing <= basis.graph.gaps.issuing.usual + JITTER;
        let follows_pause = is_surely_work || call.begins_request || call.not_before != NEVER;
        let changes_stream =
            stream.is_some_and(|stream| run.stream != Some(stream) && run.in_stream >= LEAST_KERNELS);
        if !fits || follows_pause || changes_stream {
            capture(basis, timings, &mem::take(run).calls, &mut changed);
        }
        if fits {
            run.add(index, stream);
        }
    }
    for run in runs {
        capture(basis, timings, &run.calls, &mut changed);
    }
    changed
}

#[derive(Clone, Default)]
struct Run {
    calls: Vec<usize>,
    /// The stream of its last launch, and how many in a row have gone to that.
    stream: Option<StreamId>,
    in_stream: usize,
}

impl Run {
    fn add(&mut self, call: usize, stream: Option<StreamId>) {
        self.calls.push(call);
        if stream.is_some() {
            self.in_stream = if self.stream == stream { self.in_stream + 1 } else { 1 };
            self.stream = stream;
        }
    }
}

/// Why a call cannot be a part of a graph.
fn obstacle(basis: &Basis<'_>, timings: &Timings, timing: &CallTiming) -> Option<Obstacle> {
    let call = basis.call(timing).filter(|_| !timing.is_dropped)?;
    let ops = &timings.ops[timing.ops.clone()];
    let is_only_queued = basis.graph.held_by(timing.node) == Some(Cause::LaunchQueue);
    match call.kind {
        CallKind::Sync => Some(Obstacle::Sync),
        _ if ops.iter().any(|op| op.is_pageable) => Some(Obstacle::PageableCopy),
        kind if kind.does_own_work() => Some(Obstacle::NotCapturable),
        CallKind::Barrier | CallKind::Lock | CallKind::Unlock | CallKind::Arrival => {
            Some(Obstacle::NotCapturable)
        }
        CallKind::Copy if meanings::is_batch_copy(basis.trace().name(call.name)) => {
            Some(Obstacle::NotCapturable)
        }
        _ if timing.awaits != Awaits::Nothing && !is_only_queued => Some(Obstacle::Sync),
        CallKind::Other if timing.cost > LEAST_ISSUING_LIMIT && !is_only_queued => {
            Some(Obstacle::NotCapturable)
        }
        _ => None,
    }
}

/// The run's first call launches the graph. A copy over the bus costs as much in a graph as outside.
fn capture(basis: &Basis<'_>, timings: &mut Timings, run: &[usize], changed: &mut Vec<Changed>) {
    let Timings { calls, ops, .. } = timings;
    let own_ops = run.iter().flat_map(|&call| &ops[calls[call].ops.clone()]);
    let kernels = own_ops.filter(|op| basis.op(op).is_kernel()).count();
    if kernels < LEAST_KERNELS {
        return;
    }

    let (mut issuing, mut launches, mut follows_kernel) = (0, 0, true);
    for &index in run {
        let call = &mut calls[index];
        let ops = &mut ops[call.ops.clone()];
        ops.iter_mut().for_each(|op| op.is_in_graph = true);
        if ops.iter().any(|op| bus_direction(basis, op).is_some()) {
            continue;
        }
        let time = call.issuing + call.cost + call.rest;
        if call.awaits == Awaits::Nothing {
            issuing += time;
        }
        launches += ops.len();
        let own = Changed::call(basis, call).filter(|_| !ops.is_empty());
        changed.extend(own.map(|own| Changed { time: (own.time.1 - time.max(0), own.time.1), ..own }));
        call.stop_waiting(0);
        call.issuing = 0;
        for op in ops {
            let was_in_work_queue = op.kept_wait == Some(Cause::WorkQueue);
            // A graph has its short gaps only between two kernels.
            let is_kernel = basis.op(op).is_kernel();
            let gap = if mem::replace(&mut follows_kernel, is_kernel) && is_kernel {
                (basis.hardware.graph_gap - basis.op(op).timing.gap_in_length()).max(0)
            } else {
                basis.gap
            };
            if op.gap <= JITTER + basis.gap || was_in_work_queue {
                op.gap = op.gap.min(gap);
            }
            if op.latency <= JITTER + basis.latency || was_in_work_queue {
                op.latency = op.latency.min(basis.latency);
            }
        }
    }
    calls[run[0]].cost += (GRAPH_LAUNCH_IN_LAUNCHES * issuing as f64 / launches.max(1) as f64) as Ns;
}

/// What would break the capture of a step, the most frequent first.
pub fn blockers(basis: &Basis<'_>, timings: &Timings) -> Vec<Blocker> {
    let steps = steps(basis, timings);
    let mut counts = FxHashMap::<Found, usize>::default();
    for step in &steps {
        let mut found = inside_step(basis, timings, step.clone());
        found.sort_unstable();
        found.dedup();
        found.into_iter().for_each(|found| *counts.entry(found).or_default() += 1);
    }
    counts.retain(|_, count| 2 * *count >= steps.len());

    let mut all: Vec<(Found, usize)> = counts.into_iter().collect();
    all.sort_by_key(|&(found, count)| (Reverse(count), found.2, found));
    // A read is a pageable copy and a sync, and is told once.
    let mut found: Vec<Found> = Vec::new();
    for (one, _) in all {
        if found.len() < MOST_BLOCKERS
            && found.iter().all(|other| other.0 != one.0 || (other.1 != one.1 && other.2 != Obstacle::Sync))
        {
            found.push(one);
        }
    }
    found.extend(varying_shape(basis, timings, &steps).or_else(|| varying_length(basis, timings, &steps)));
    found.into_iter().map(|found| blocker(basis, found)).collect()
}

/// The calls of each whole step. Without any, all the calls are one.
fn steps(basis: &Basis<'_>, timings: &Timings) -> Vec<Range<usize>> {
    let inner = timings.inner_calls();
    let start_of = |call: &CallTiming| basis.call(call).map_or(NEVER, |call| call.start);
    let starts = basis.step_starts.iter().filter(|&&start| start >= timings.start);
    let starts = starts.map(|&start| timings.calls.partition_point(|call| start_of(call) < start));
    let starts: Vec<usize> = starts.take_while(|start| *start < inner.end).collect();
    let steps: Vec<Range<usize>> = starts.windows(2).map(|pair| pair[0]..pair[1]).collect();
    if steps.is_empty() { vec![inner] } else { steps }
}

/// Calls that cannot be captured, with few kernels between them.
#[derive(Default)]
struct Break {
    calls: Vec<(usize, Obstacle)>,
    /// The launches of kernels on either side.
    before: Option<usize>,
    after: Option<usize>,
    host_time: Ns,
}

/// A step begins with its input and ends with its result, and a graph leaves both outside. So one break in each
/// step is no obstacle, unless a library makes it in the midst of its own work, or shapes depend on it.
fn inside_step(basis: &Basis<'_>, timings: &Timings, step: Range<usize>) -> Vec<Found> {
    let is_kernel = |&call: &usize| {
        timings.ops[timings.calls[call].ops.clone()].iter().any(|op| basis.op(op).is_kernel())
    };
    let few = (step.clone().filter(is_kernel).count() / OUTSIDE_PART).clamp(LEAST_KERNELS, MOST_OUTSIDE);
    let mut breaks: Vec<Break> = Vec::new();
    let (mut kernels, mut leading, mut last_kernel) = (0, None, None);
    for index in step.clone() {
        let call = &timings.calls[index];
        if let Some(why) = obstacle(basis, timings, call) {
            leading.get_or_insert(kernels);
            if breaks.is_empty() || kernels >= few {
                breaks.push(Break { before: last_kernel, ..Break::default() });
            }
            let last = breaks.len() - 1;
            breaks[last].calls.push((index, why));
            kernels = 0;
        } else if is_kernel(&index) {
            (kernels, last_kernel) = (kernels + 1, Some(index));
        }
        if let Some(last) = breaks.last_mut().filter(|_| kernels <= 1) {
            last.host_time += (call.issuing + call.work).min(LONG_SILENCE);
            last.after = (index..timings.calls.len()).take(few).find(is_kernel);
        }
    }
    // A step's end is the next one's beginning.
    if breaks.len() > 1 && leading.unwrap_or(0) + kernels < few {
        let first = breaks.remove(0);
        let last = breaks.len() - 1;
        breaks[last].calls.extend(first.calls);
        breaks[last].host_time += first.host_time;
        breaks[last].after = first.after;
    }

    let names_of = |call: Option<usize>| {
        call.and_then(|call| basis.call(&timings.calls[call])).map(|call| (call.place, call.inside))
    };
    let is_in_library = |one: &Break| {
        names_of(one.before).is_some_and(|names| names.1.is_some() && Some(names) == names_of(one.after))
    };
    let is_at_edge =
        |one: &Break| one.calls.iter().any(|&(call, _)| call + few >= step.end || call < step.start + few);
    let between_steps = (0..breaks.len())
        .filter(|&at| !is_in_library(&breaks[at]))
        .max_by_key(|&at| (is_at_edge(&breaks[at]), breaks[at].host_time));
    let mut found = Vec::new();
    for (at, one) in breaks.iter().enumerate() {
        for &(index, why) in &one.calls {
            let Some(call) = basis.call(&timings.calls[index]) else { continue };
            // A recording names no operator, but the kernel that comes next tells it.
            let next = timings.ops.get(timings.calls[index].ops.end).map(|op| basis.op(op).name);
            let mut names = [call.place, call.inside, next].into_iter().flatten();
            let gives_shape = names.any(|name| meanings::gives_shape(basis.trace().name(name)));
            if Some(at) != between_steps || gives_shape {
                found.push((call.place, call.inside.or(Some(call.name)), why));
            }
        }
    }
    found
}

/// A launch whose grid keeps changing, if most steps have a grid that few others have.
fn varying_shape(basis: &Basis<'_>, timings: &Timings, steps: &[Range<usize>]) -> Option<Found> {
    let kernels = |step: &Range<usize>| {
        let ops = timings.calls[step.clone()].iter().flat_map(|call| &timings.ops[call.ops.clone()]);
        ops.map(|op| basis.op(op)).filter(|op| op.is_kernel())
    };
    let mut counts = FxHashMap::<_, usize>::default();
    for kernel in steps.iter().flat_map(kernels) {
        *counts.entry((kernel.name, kernel.config)).or_default() += 1;
    }
    counts.retain(|_, count| 2 * *count < steps.len());
    let mut rare_grids = FxHashMap::<NameId, usize>::default();
    for &(kernel, _) in counts.keys() {
        *rare_grids.entry(kernel).or_default() += 1;
    }

    let varies = |kernel: &&Op| {
        counts.contains_key(&(kernel.name, kernel.config)) && rare_grids[&kernel.name] > MOST_FORMS
    };
    let varying: Vec<&Op> = steps.iter().filter_map(|step| kernels(step).find(varies)).collect();
    let kernel = varying.first().filter(|_| 2 * varying.len() > steps.len())?;
    let call = basis.trace().call(kernel)?;
    Some((call.place, call.inside.or(Some(kernel.name)), Obstacle::VaryingShapes))
}

/// Steps of so many different lengths that a few graphs would serve under half of them.
fn varying_length(basis: &Basis<'_>, timings: &Timings, steps: &[Range<usize>]) -> Option<Found> {
    let mut by_length = FxHashMap::<usize, usize>::default();
    for step in steps {
        let ops = timings.calls[step.clone()].iter().flat_map(|call| &timings.ops[call.ops.clone()]);
        *by_length.entry(ops.filter(|op| basis.op(op).is_kernel()).count()).or_default() += 1;
    }
    let mut counts: Vec<usize> = by_length.into_values().collect();
    counts.sort_unstable();
    let served: usize = counts.iter().rev().take(MOST_FORMS).sum();
    (2 * served < steps.len()).then_some((None, None, Obstacle::VaryingShapes))
}
