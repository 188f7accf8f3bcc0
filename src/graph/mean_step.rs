//! The mean step of each kind of phase, by which two runs of a program are compared. Records save it.
//!
//! Every figure is for one step, so the length of the trace does not matter.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    account::Kind,
    forecast::HostTimes,
    hardware::Hardware,
    link::{Graph, HostId},
    path::{self, Item},
    replay::{HostOverhead, Replay},
    steps::Steps,
    stretches,
    timings::{Basis, Reading},
    window::{Window, node_at},
};
use crate::{
    base::{ids::Id, units::Ns},
    import::is_query,
    trace::{
        CallKind, Direction, NameId, OpKind,
        intervals::{hull, length},
    },
};

/// Neighbouring steps share their luck, so their scatter is judged from the means of this many groups.
const GROUPS: usize = 10;

/// Times are in nanoseconds. Counts are summed over a job's ranks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MeanStep {
    /// Tells apart the devices that nothing links. It is the least of a job's.
    pub device: i64,
    pub ranks: usize,
    /// With those that were only counted.
    pub steps: usize,
    /// Those that the counts are from.
    pub whole_steps: usize,
    pub traced_time: f64,
    /// Without recording's cost, a profiler's stalls and a server's waits for requests.
    pub time: f64,
    pub host_times: HostTimes,
    pub is_request: bool,
    /// The mean time of each group of neighbouring steps, as traced.
    pub groups: Vec<f64>,
    /// As traced.
    pub path: Vec<PathTime>,
    pub work: Vec<Work>,
    /// `None` if the trace lacks the host's calls.
    pub syncs: Option<Vec<Syncs>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PathTime {
    pub kind: Kind,
    pub place: Option<String>,
    pub inside: Option<String>,
    pub rank: Option<u32>,
    pub time: f64,
}

/// The operations of one name from one place.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub place: Option<String>,
    pub name: String,
    pub is_kernel: bool,
    pub count: f64,
    pub time: f64,
    /// The threads of a kernel's grids, or the bytes of copies.
    pub size: f64,
}

/// The calls from one place that wait for the GPU.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Syncs {
    pub place: Option<String>,
    /// The library function, or else the CUDA function.
    pub inside: String,
    /// Where only one of a job's ranks makes them.
    pub rank: Option<u32>,
    pub count: f64,
    /// The most that a step has, less the fewest.
    pub swing: f64,
    /// The standard error of `count`.
    pub error: f64,
}

/// In the order of their first steps. `steps` are those of the graph's trace.
pub fn mean_steps(
    graph: &Graph<'_>,
    steps: &Steps,
    device: i64,
    hardware: &Hardware,
    overhead: HostOverhead,
) -> Vec<MeanStep> {
    let basis = Basis::new(graph, hardware, &[], &[], steps.starts());
    let windows = steps.of_each_loop(graph.trace).into_iter().map(|steps| Window::new(graph, steps));
    windows.filter_map(|window| mean_step(&basis, window, device, overhead)).collect()
}

fn mean_step(basis: &Basis<'_>, mut window: Window, device: i64, overhead: HostOverhead) -> Option<MeanStep> {
    let graph = basis.graph;
    let whole = whole_steps(graph, &window.steps);
    if whole.is_empty() || window.parts.is_empty() {
        return None;
    }
    let phases = window.steps.phases(graph.trace);
    let steps: usize = phases.iter().map(|phase| phase.steps).sum();
    let pauses: Vec<f64> = window.steps.pauses.iter().map(|&pause| length(pause) as f64).collect();
    let in_steps: f64 = phases.iter().map(|phase| phase.steps as f64 * phase.step_ns as f64).sum();
    let mut traced_time = (in_steps + pauses.iter().sum::<f64>()) / steps as f64;

    // A span has one pause fewer than it has steps, so the first step of each part only leads in.
    let lead_ins: Vec<Range<usize>> = (window.parts.iter())
        .map(|part| {
            let first = whole.iter().find(|step| step.start >= part.nodes.start && step.end < part.nodes.end);
            part.nodes.start..first.map_or(part.nodes.start, |step| step.end)
        })
        .collect();
    let (unslowed, host_times, is_request) = replay(basis, &window, &lead_ins, overhead)?;
    for (part, lead_in) in window.parts.iter_mut().zip(lead_ins) {
        let end = end_of_work(graph, lead_in).filter(|&end| end < part.time.1);
        part.time.0 = end.map_or(part.time.0, |end| end.max(part.time.0));
    }

    // The phases have the pace of the counts, which recording hardly slowed. The replay has that of the bursts.
    if !graph.trace.counted.is_empty()
        && let Some(recorded) = recorded_mean(graph, &window, &whole)
    {
        traced_time = recorded + (window.span() - window.span_without_pauses()) as f64 / steps as f64;
    }
    let mut groups = groups(graph, &whole, is_request);
    // Each group has its share of the pause after its phase, so that those show their scatter too.
    let count = groups.len();
    for (index, group) in groups.iter_mut().enumerate().filter(|_| !pauses.is_empty() && !is_request) {
        *group += pauses[index * pauses.len() / count] * pauses.len() as f64 / steps as f64;
    }

    Some(MeanStep {
        device,
        ranks: graph.trace.ranks.len().max(1),
        steps,
        whole_steps: whole.len(),
        traced_time,
        time: (traced_time * unslowed).max(1.0),
        host_times,
        is_request,
        groups,
        path: path_times(graph, &window, traced_time),
        work: work(graph, &whole),
        syncs: syncs(graph, &whole),
    })
}

/// The nodes of each step that was recorded until the next began.
fn whole_steps(graph: &Graph<'_>, steps: &Steps) -> Vec<Range<usize>> {
    let pairs = steps.loops.iter().flat_map(|found| found.starts.windows(2));
    let recorded = pairs.filter(|pair| graph.trace.counted_time((pair[0], pair[1])) == 0);
    let steps = recorded.map(|pair| node_at(graph, pair[0])..node_at(graph, pair[1]));
    steps.filter(|nodes| !nodes.is_empty()).collect()
}

/// Each step counts for as many as its part of the window stands for.
fn recorded_mean(graph: &Graph<'_>, window: &Window, steps: &[Range<usize>]) -> Option<f64> {
    let began = |node: usize| {
        Some(graph.trace.ops[*graph.submitted.get(graph.op_positions(node..node).start)?].start)
    };
    let (mut time, mut count) = (0.0, 0.0);
    for part in &window.parts {
        let later = &steps[steps.partition_point(|step| step.start < part.nodes.start)..];
        for step in later.iter().take_while(|step| step.start < part.nodes.end) {
            let Some((from, to)) = began(step.start).zip(began(step.end)) else { continue };
            time += part.weight * (to - from) as f64;
            count += part.weight;
        }
    }
    (count > 0.0).then(|| time / count)
}

fn end_of_work(graph: &Graph<'_>, nodes: Range<usize>) -> Option<Ns> {
    graph.submitted[graph.op_positions(nodes)].iter().map(|&op| graph.trace.ops[op].end).max()
}

/// The share of the traced time that is the program's own, how well that is known, and whether the program waits
/// for requests. The share is of two replays, so that their error cancels.
fn replay(
    basis: &Basis<'_>,
    window: &Window,
    lead_ins: &[Range<usize>],
    overhead: HostOverhead,
) -> Option<(f64, HostTimes, bool)> {
    let mut stretches = stretches::choose(basis.graph, window);
    for stretch in &mut stretches {
        let lead_in = lead_ins.iter().find(|lead_in| lead_in.start == stretch.measured_from);
        if let Some(lead_in) = lead_in.filter(|lead_in| lead_in.end < stretch.nodes.end) {
            stretch.measured_from = lead_in.end;
        }
    }
    let reading = Reading { issuing_limit: basis.graph.gaps.issuing.limit, keeps_idle_time: true };
    let as_traced = Replay::new(basis, window, &stretches, reading);
    let traced = as_traced.span_with(&[])? + as_traced.pauses.request;
    let mut corrected = Replay::new(basis, window, &stretches, Reading { keeps_idle_time: false, ..reading });
    let host_times = corrected.correct(overhead).ok()?;
    let share = if traced > 0 { corrected.span_with(&[])? as f64 / traced as f64 } else { 1.0 };
    Some((share, host_times, corrected.idle() > 0))
}

/// A step lasts from the end of the last one's work to the end of its own. A request begins when its work does.
fn groups(graph: &Graph<'_>, steps: &[Range<usize>], is_request: bool) -> Vec<f64> {
    let mut lengths = Vec::new();
    let mut last: Option<(usize, Ns)> = None;
    for step in steps {
        let ops = &graph.submitted[graph.op_positions(step.clone())];
        if ops.is_empty() {
            continue;
        }
        let time = hull(ops.iter().map(|&op| graph.trace.ops[op].interval()));
        let since = last.filter(|&(node, _)| node == step.start).map(|(_, end)| end);
        let end = since.map_or(time.1, |since| since.max(time.1));
        lengths.extend(if is_request { Some(length(time)) } else { since.map(|since| end - since) });
        last = Some((step.end, end));
    }
    let count = GROUPS.min(lengths.len());
    let group = |index: usize| &lengths[index * lengths.len() / count..(index + 1) * lengths.len() / count];
    (0..count).map(group).map(|group| group.iter().sum::<Ns>() as f64 / group.len() as f64).collect()
}

fn path_times(graph: &Graph<'_>, window: &Window, step: f64) -> Vec<PathTime> {
    let scale = step / window.span().max(1) as f64;
    let part = |(item, time, _): (Item, Ns, bool)| PathTime {
        kind: item.kind,
        place: graph.trace.text_of(item.place),
        inside: graph.trace.text_of(item.inside),
        rank: item.rank,
        time: scale * time as f64,
    };
    path::find(graph, window).parts.into_iter().map(part).collect()
}

fn work(graph: &Graph<'_>, steps: &[Range<usize>]) -> Vec<Work> {
    let trace = graph.trace;
    let mut sums = FxHashMap::<(Option<NameId>, NameId), Work>::default();
    for &op in steps.iter().flat_map(|step| &graph.submitted[graph.op_positions(step.clone())]) {
        let op = &trace.ops[op];
        let sum = sums.entry((Item::of_op(trace, op).place, op.name)).or_default();
        let threads = trace.config(op).map_or(0.0, |config| config.blocks as f64 * f64::from(config.threads));
        sum.is_kernel = op.is_kernel();
        sum.count += 1.0;
        sum.time += op.length() as f64;
        sum.size += if op.is_kernel() { threads } else { op.bytes as f64 };
    }

    let steps = steps.len() as f64;
    let mean = |((place, name), sum): ((Option<NameId>, NameId), Work)| Work {
        place: trace.text_of(place),
        name: trace.name(name).to_owned(),
        is_kernel: sum.is_kernel,
        count: sum.count / steps,
        time: sum.time / steps,
        size: sum.size / steps,
    };
    let mut work: Vec<Work> = sums.into_iter().map(mean).collect();
    work.sort_by(|a, b| (&a.place, &a.name).cmp(&(&b.place, &b.name)));
    work
}

fn syncs(graph: &Graph<'_>, steps: &[Range<usize>]) -> Option<Vec<Syncs>> {
    let trace = graph.trace;
    let nodes = || steps.iter().cloned().flatten().map(HostId::new);
    nodes().find(|&id| graph.call(id).is_some() && !graph.ops(id).is_empty())?;

    // For each place: its rank, and the step of each of its calls.
    let mut places = FxHashMap::<(Option<NameId>, Option<NameId>), (Option<u32>, Vec<usize>)>::default();
    for (index, step) in steps.iter().enumerate() {
        for id in step.clone().map(HostId::new).filter(|&id| begins_wait(graph, id)) {
            let item = Item::of_call(trace, graph.call(id)?);
            let (rank, found) = places.entry((item.place, item.inside)).or_insert((item.rank, Vec::new()));
            *rank = rank.filter(|&rank| item.rank == Some(rank) && trace.ranks.len() > 1);
            found.push(index);
        }
    }

    let mut syncs = Vec::new();
    for ((place, inside), (rank, found)) in places {
        let counts = || found.chunk_by(|a, b| a == b).map(|step| step.len() as f64);
        let all = steps.len() as f64;
        let fewest = if counts().count() < steps.len() { 0.0 } else { counts().fold(f64::MAX, f64::min) };
        let count = found.len() as f64 / all;
        let variance = counts().map(|count| count * count).sum::<f64>() / all - count * count;
        syncs.push(Syncs {
            place: trace.text_of(place),
            inside: trace.text_of(inside).unwrap_or_default(),
            rank,
            count,
            swing: counts().fold(0.0, f64::max) - fewest,
            error: (variance.max(0.0) / all).sqrt(),
        });
    }
    syncs.sort_by(|a, b| (&a.place, &a.inside).cmp(&(&b.place, &b.inside)));
    Some(syncs)
}

/// A copy and the sync straight after it, as in `.item()`, are one wait.
fn begins_wait(graph: &Graph<'_>, id: HostId) -> bool {
    let Some(call) = graph.call(id).filter(|_| waits_for_gpu(graph, id)) else { return false };
    let is_its_copy = |previous: HostId| {
        !graph.ops(previous).is_empty()
            && waits_for_gpu(graph, previous)
            && graph.call(previous).is_some_and(|copy| copy.place == call.place)
    };
    !(call.kind == CallKind::Sync && graph.nodes[id].previous.is_some_and(is_its_copy))
}

/// By CUDA's rules and not by the call's times, so that a busy machine gives the same answer.
fn waits_for_gpu(graph: &Graph<'_>, id: HostId) -> bool {
    let Some(call) = graph.call(id) else { return false };
    let mut copies = graph.ops(id).iter().map(|&op| graph.trace.ops[op].kind);
    match call.kind {
        // Queries in a loop are a sync only by their times.
        CallKind::Sync => !is_query(graph.trace.name(call.name)),
        CallKind::Free => true,
        CallKind::BlockingCopy => {
            copies.any(|kind| matches!(kind, OpKind::Copy { direction: Direction::H2d | Direction::D2h, .. }))
        }
        CallKind::Copy => {
            copies.any(|kind| kind == OpKind::Copy { direction: Direction::D2h, pageable: true })
        }
        _ => false,
    }
}
