//! What of a trace counts, and for how much.
//!
//! Set-up between two phases does not count. A burst of a recording counts also for the launches after it that
//! were only counted.

use std::ops::Range;

use super::{
    link::{Graph, HostId},
    steps::Steps,
};
use crate::{
    base::{ids::Id, units::Ns},
    trace::{
        CallKind, Counted, ProcessId, ThreadId,
        intervals::{self, Interval, Intervals},
    },
};

/// Its length does not overflow.
const ALL_TIME: Interval = (Ns::MIN / 4, Ns::MAX / 4);
/// A count tells a pace if it lasts one part in this many of the burst before it.
const SHORTEST_COUNT: Ns = 10;

/// Calls that were all recorded, one after another.
pub struct Part {
    pub nodes: Range<usize>,
    /// When their work ran.
    pub time: Interval,
    /// The time that it stands for, and how many times its own work that has.
    pub real_time: Ns,
    pub weight: f64,
    pub pace: Option<Pace>,
}

/// What the launches that a part stands for take in each way of recording. Launches of different loops do not
/// compare, so there is none where the loop changes.
#[derive(Clone, Copy)]
pub struct Pace {
    pub anchor: u32,
    pub recorded: f64,
    pub counted: f64,
    /// How many of their calls are followed while launches are only counted.
    pub counted_calls: f64,
}

pub struct Window {
    pub(super) parts: Vec<Part>,
    /// The rare pauses between bursts, and those after one loop's phases, each with the thread that launched last.
    pub(super) pauses: Vec<(ThreadId, Interval)>,
    pub(super) steps: Steps,
}

impl Window {
    pub fn new(graph: &Graph<'_>, steps: Steps) -> Self {
        let mut window = Self { parts: Vec::new(), pauses: Vec::new(), steps };
        match window.steps.issued().filter(|_| window.steps.set_up.is_some()) {
            Some(issued) => issued.parts().iter().for_each(|&time| window.add_bursts(graph, time)),
            None => window.add_bursts(graph, ALL_TIME),
        }
        window.take_in_strays(graph);
        for &pause in window.steps.pauses.iter().filter(|&&pause| intervals::length(pause) > 0) {
            let thread = launching_threads(graph, 0..node_at(graph, pause.0)).next();
            window.pauses.push((thread.unwrap_or(ThreadId::FIRST), pause));
        }
        // A trace with no calls has no thread to pause.
        window.pauses.retain(|&(thread, _)| graph.trace.threads.get(thread).is_some());
        window
    }

    pub fn steps(&self) -> &Steps {
        &self.steps
    }

    pub fn span(&self) -> Ns {
        let paused: Ns = self.pauses.iter().map(|&(_, time)| intervals::length(time)).sum();
        paused + self.span_without_pauses()
    }

    pub fn span_without_pauses(&self) -> Ns {
        self.parts.iter().map(|part| part.real_time).sum()
    }

    /// The times in which the window's work was recorded.
    pub fn recorded(&self) -> Intervals {
        self.parts.iter().map(|part| part.time).collect()
    }

    /// How many times its recorded launches the window has.
    pub fn weight(&self) -> f64 {
        let nodes = |part: &Part| part.nodes.len() as f64;
        self.parts.iter().map(|part| part.weight * nodes(part)).sum::<f64>()
            / self.parts.iter().map(nodes).sum::<f64>()
    }

    fn add_bursts(&mut self, graph: &Graph<'_>, issued: Interval) {
        let trace = graph.trace;
        let counted: Intervals = trace.counted.iter().map(|counted| (counted.start, counted.end)).collect();
        let starts = self.steps.starts();
        let first = self.parts.len();
        for burst in counted.outside(issued) {
            // Whole steps, where the burst has any.
            let steps = &starts[starts.partition_point(|&start| start < burst.0)..];
            let steps = &steps[..steps.partition_point(|&start| start < burst.1)];
            let (from, to) = if let [first, .., last] = *steps { (first, last) } else { burst };
            let from = if burst.0 == issued.0 { burst.0 } else { from };
            let to = if burst.1 == issued.1 { burst.1 } else { to };
            let cut = if burst.1 < issued.1 { self.last_loop_in((from, to)).unwrap_or(from) } else { from };
            let mut cuts = [vec![from, cut, to], self.edges_of_straying_loops((from, to))].concat();
            cuts.sort_unstable();
            for pair in cuts.windows(2) {
                self.add_part(graph, node_at(graph, pair[0])..node_at(graph, pair[1]));
            }
        }

        let last_count = trace.last_count().filter(|count| count.1 <= issued.1);
        for index in first..self.parts.len() {
            // Where the next burst begins, or the run ends: its first call, when that was made, and when its work ran.
            let (next_node, next_call, until) = match (self.parts.get(index + 1), last_count) {
                (Some(next), _) => {
                    (next.nodes.start, graph.times(HostId::new(next.nodes.start)).start, next.time.0)
                }
                (None, Some((_, end))) => (graph.nodes.len(), end, end),
                (None, None) => break,
            };
            self.extend_part(graph, index, next_node, next_call, until);
        }
    }

    /// Where the whole steps of each loop that also ran between bursts begin and end, so that a part is of it alone.
    fn edges_of_straying_loops(&self, (from, to): Interval) -> Vec<Ns> {
        let mut edges = Vec::new();
        for found in self.steps.loops.iter().filter(|found| found.starts[0] < to && found.end > from) {
            if self.steps.strays.iter().any(|stray| stray.anchor == found.anchor) {
                let mut inside = found.starts.iter().skip(1).filter(|start| (from..to).contains(start));
                edges.extend(inside.next().into_iter().chain(inside.next_back()));
            }
        }
        edges
    }

    /// A part of each one's own loop stands for it: a near one, and a long one, which is no mere piece of a step.
    fn take_in_strays(&mut self, graph: &Graph<'_>) {
        let Self { parts, steps, .. } = self;
        for stray in
            steps.strays.iter().filter(|stray| steps.loops.iter().any(|found| found.anchor == stray.anchor))
        {
            let is_own = |part: &Part| {
                steps.loop_during(issued_between(graph, part.nodes.clone())) == Some(stray.anchor)
            };
            let worth = |part: &Part| {
                intervals::length(part.time) as f64 / (part.time.0.abs_diff(stray.time.0) + 1) as f64
            };
            let best =
                parts.iter_mut().max_by(|a, b| is_own(a).cmp(&is_own(b)).then(worth(a).total_cmp(&worth(b))));
            if let Some(part) = best {
                part.real_time += intervals::length(stray.time);
                part.weight += intervals::length(stray.time) as f64 / intervals::length(part.time) as f64;
            }
        }
    }

    /// Makes a part stand for what follows it too: the calls before `next_node`, which was made at `next_call`,
    /// and the work until `until`.
    fn extend_part(&mut self, graph: &Graph<'_>, index: usize, next_node: usize, next_call: Ns, until: Ns) {
        let trace = graph.trace;
        let part = &mut self.parts[index];
        let last_call = graph.call(HostId::new(part.nodes.end - 1));
        let between = last_call.map_or(part.time.1, |call| call.start)..next_call;
        let counted = trace.counted.iter().filter(|counted| between.contains(&counted.start));
        let strays = self.steps.strays_in((between.start, between.end));
        let is_own =
            |counted: &&Counted| strays.binary_search_by_key(&counted.start, |stray| stray.time.0).is_err();
        let (pauses, busy): (Vec<&Counted>, Vec<&Counted>) =
            counted.filter(is_own).partition(|counted| counted.launches == 0);
        let of_others: Ns = strays.iter().map(|stray| intervals::length(stray.time)).sum();
        let time = |all: &[&Counted]| all.iter().map(|counted| counted.end - counted.start).sum::<Ns>();
        let own_time = intervals::length(part.time);
        part.real_time = (until - part.time.0 - time(&pauses) - of_others).max(own_time);
        part.weight = part.real_time as f64 / own_time as f64;

        let anchor = self.steps.loop_during(issued_between(graph, part.nodes.start..next_node + 1));
        if let Some(anchor) =
            anchor.filter(|_| SHORTEST_COUNT * time(&busy) > own_time && !trace.is_counting_slowed)
        {
            let counted_launches = busy.iter().map(|counted| counted.launches as f64).sum::<f64>();
            let launches = count_launches(graph, part.nodes.start..next_node) + counted_launches;
            let calls = part.nodes.clone().filter_map(|node| graph.call(HostId::new(node)));
            let followed = calls.filter(|call| call.is_counted() || call.kind == CallKind::SetUp);
            part.weight = (launches / count_launches(graph, part.nodes.clone()).max(1.0)).max(1.0);
            part.pace = Some(Pace {
                anchor,
                recorded: part.weight * own_time as f64,
                counted: time(&busy) as f64 * launches / counted_launches,
                counted_calls: part.weight * followed.count() as f64,
            });
        }

        for pause in pauses {
            let in_its_process =
                pause.process.and_then(|process| last_to_launch(graph, &part.nodes, process));
            let thread = in_its_process.or(last_call.map(|call| call.thread)).unwrap_or(ThreadId::FIRST);
            self.pauses.push((thread, (pause.start, pause.end)));
        }
    }

    /// Where the last loop that begins within a burst has got going. The launches that are counted after the
    /// burst are that loop's alone.
    fn last_loop_in(&self, (from, to): Interval) -> Option<Ns> {
        let last = self.steps.loops.iter().rfind(|found| (from + 1..to).contains(&found.starts[0]))?;
        last.starts.get(1).copied().filter(|&second_step| second_step < to)
    }

    fn add_part(&mut self, graph: &Graph<'_>, nodes: Range<usize>) {
        let ops = &graph.submitted[graph.op_positions(nodes.clone())];
        let (start, end) = intervals::hull(ops.iter().map(|&op| graph.trace.ops[op].interval()));
        let start = self.parts.last().map_or(start, |last| start.max(last.time.1));
        if start < end {
            self.parts.push(Part {
                nodes,
                time: (start, end),
                real_time: end - start,
                weight: 1.0,
                pace: None,
            });
        }
    }
}

/// The first call from a time on.
pub(super) fn node_at(graph: &Graph<'_>, time: Ns) -> usize {
    let trace = graph.trace;
    graph.nodes.partition_point(|node| {
        node.call.map_or(graph.start_of_ops(node), |call| trace.calls[call].start) < time
    })
}

/// When the first and the last of some calls were made.
pub(super) fn issued_between(graph: &Graph<'_>, nodes: Range<usize>) -> Interval {
    let start = |node: usize| graph.times(HostId::new(node)).start;
    (start(nodes.start), start(nodes.end.min(graph.nodes.len()) - 1))
}

/// The thread of each launch among some calls, the latest first.
fn launching_threads(graph: &Graph<'_>, nodes: Range<usize>) -> impl Iterator<Item = ThreadId> {
    let launches = nodes.rev().map(HostId::new).filter(|&node| !graph.ops(node).is_empty());
    launches.filter_map(|node| graph.call(node)).map(|call| call.thread)
}

fn last_to_launch(graph: &Graph<'_>, nodes: &Range<usize>, process: ProcessId) -> Option<ThreadId> {
    launching_threads(graph, nodes.clone()).find(|&thread| graph.trace.threads[thread].process == process)
}

fn count_launches(graph: &Graph<'_>, nodes: Range<usize>) -> f64 {
    nodes.filter(|&node| graph.call(HostId::new(node)).is_some_and(|call| call.is_counted())).count() as f64
}
