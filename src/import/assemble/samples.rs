//! What only concbench's own recorder adds to a trace: what the threads did, the stretches that were only
//! counted, and the edges of graphs.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::{
    base::ids::Id,
    import::recording::{LocalId, RawHostTime, RawOp, Recording},
    trace::{
        Counted, OpId,
        intervals::{Interval, Intervals, length},
    },
};

/// Tells an operation from all others, wherever it is in a list.
pub type OpKey = (LocalId, Interval);

pub fn key(op: &RawOp) -> OpKey {
    (op.stream, op.time)
}

/// For each node of a graph, the nodes before it. It must be made before the operations are sorted.
pub type GraphEdges = FxHashMap<OpKey, Vec<OpKey>>;

pub fn take_graph_edges(recording: &mut Recording) -> GraphEdges {
    let mut edges = GraphEdges::default();
    for (before, after) in std::mem::take(&mut recording.graph_edges) {
        if let Some((before, after)) = recording.ops.get(before).zip(recording.ops.get(after)) {
            edges.entry(key(after)).or_default().push(key(before));
        }
    }
    edges
}

/// Those between `ops`, which are a trace's. One that the times contradict is left out.
pub fn edges_among<'a>(
    edges: &GraphEdges,
    ops: impl Iterator<Item = &'a RawOp> + Clone,
) -> Vec<(OpId, OpId)> {
    if edges.is_empty() {
        return Vec::new();
    }
    let ids: FxHashMap<OpKey, OpId> =
        ops.clone().enumerate().map(|(index, op)| (key(op), OpId::new(index))).collect();
    let mut among = Vec::new();
    for (index, op) in ops.enumerate() {
        let before = edges.get(&key(op)).into_iter().flatten().filter(|(_, time)| time.0 < op.time.0);
        among.extend(before.filter_map(|before| Some((*ids.get(before)?, OpId::new(index)))));
    }
    among
}

/// Those of one process that touch a time. The recording's are sorted by process.
pub fn host_times(
    recording: &Recording,
    process: i64,
    (from, to): Interval,
) -> impl Iterator<Item = &RawHostTime> {
    let all = &recording.host_times;
    let own = all[all.partition_point(|time| time.thread.process < process)..].iter();
    own.take_while(move |time| time.thread.process == process)
        .filter(move |time| time.time.1 > from && time.time.0 < to)
}

/// For the ranks of a job, which is recorded only where all of them are. Each pause comes with the rank that it
/// is laid to: the first to go on, since the others were waiting for that one.
pub fn counted_by_ranks(
    recording: &Recording,
    processes: &[i64],
    (from, to): Interval,
) -> Vec<(Counted, Option<i64>)> {
    let time = |counted: &Counted| (counted.start, counted.end);
    let mut all = recording.counted.clone();
    all.retain(|(process, counted)| {
        processes.binary_search(process).is_ok() && counted.end > from && counted.start < to
    });
    all.sort_by_key(|(_, counted)| counted.start);

    let mut stretches = Vec::new();
    for (whole, own) in overlapping(&all) {
        let own_pauses: Vec<_> = own.iter().filter(|(_, counted)| counted.launches == 0).copied().collect();
        let mut pauses = Vec::new();
        for (_, together) in overlapping(&own_pauses) {
            if together.iter().map(|(process, _)| process).collect::<BTreeSet<_>>().len() == processes.len() {
                pauses.extend(
                    together
                        .iter()
                        .min_by_key(|(_, pause)| pause.end)
                        .map(|&(process, pause)| (pause, Some(process))),
                );
            }
        }
        let paused: Intervals = pauses.iter().map(|(pause, _)| time(pause)).collect();
        let launches: f64 = own.iter().map(|(_, counted)| counted.launches as f64).sum();
        let rate = launches / (length(whole) - paused.length()).max(1) as f64;
        for (start, end) in paused.outside(whole) {
            let launches = ((rate * (end - start) as f64).round() as u64).max(1);
            stretches.push((Counted { start, end, launches, process: None }, None));
        }
        stretches.extend(pauses);
    }
    stretches.sort_by_key(|(counted, _)| counted.start);
    stretches
}

/// Cuts stretches that are in time order into runs that touch each other, each with the time that it covers.
fn overlapping(mut rest: &[(i64, Counted)]) -> Vec<(Interval, &[(i64, Counted)])> {
    let mut runs = Vec::new();
    while let Some((_, first)) = rest.first() {
        let (mut count, mut end) = (1, first.end);
        while let Some((_, next)) = rest.get(count).filter(|(_, next)| next.start <= end) {
            (count, end) = (count + 1, end.max(next.end));
        }
        runs.push(((first.start, end), &rest[..count]));
        rest = &rest[count..];
    }
    runs
}

/// A trace's extent, and the count that the run ended in if the trace has the run's last recorded work.
pub fn with_last_count(
    recording: &Recording,
    is_own: impl Fn(i64) -> bool,
    (from, to): Interval,
) -> Interval {
    let ends =
        recording.counted.iter().filter(|&&(process, _)| is_own(process)).map(|(_, counted)| counted.end);
    let has_last_work =
        || recording.ops.iter().rfind(|op| is_own(op.process())).is_some_and(|op| op.time.0 <= to);
    (from, ends.max().filter(|&end| end > to && has_last_work()).unwrap_or(to))
}

/// Processes take their turns together, so the one that launches most stands for all.
pub fn counted(recording: &Recording, is_own: impl Fn(i64) -> bool, (from, to): Interval) -> Vec<Counted> {
    let mut by_process = BTreeMap::<i64, Vec<Counted>>::new();
    for &(process, counted) in &recording.counted {
        if is_own(process) && counted.end > from && counted.start < to {
            by_process.entry(process).or_default().push(counted);
        }
    }
    let launches = |all: &Vec<Counted>| all.iter().map(|counted| u128::from(counted.launches)).sum::<u128>();
    let mut busiest = by_process.into_values().max_by_key(launches).unwrap_or_default();
    busiest.sort_by_key(|counted| counted.start);
    busiest
}
