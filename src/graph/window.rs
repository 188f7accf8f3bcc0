//! What of a trace counts, and for how much.
//!
//! Set-up between two phases does not count. A burst of a recording counts also for the launches after it that
//! were only counted. And a long run is replayed in stretches, each of which stands for all those of its phase
//! that took as long, so that every phase and every pause has its weight.

use std::ops::Range;

use super::{
    link::{Graph, HostId},
    steps::Steps,
    timings::NEVER,
};
use crate::{
    base::{ids::Id, units::Ns},
    trace::{
        CallKind, Counted, ProcessId, ThreadId,
        intervals::{self, Interval, Intervals},
    },
};

/// A run of up to this many calls and operations is replayed whole.
const MOST_REPLAYED: usize = 100_000;
/// A stretch has at least this many of them, several times what the launch queue holds,
const LEAST_STRETCH: usize = 8_000;
/// and this many steps, unless that is more than all that may be replayed.
const LEAST_STEPS: usize = 4;
/// Stretches whose times differ by less than this share stand for each other. It doubles until few enough remain.
const ALIKE: f64 = 0.02;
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
    /// The rare pauses between bursts, each with the thread that launched last.
    pub(super) pauses: Vec<(ThreadId, Interval)>,
    pub(super) steps: Steps,
}

/// What one replay runs.
#[derive(Clone)]
pub struct Stretch {
    pub nodes: Range<usize>,
    /// The calls before this one only lead in, so that those after it find the GPU as they would.
    pub measured_from: usize,
    pub weight: f64,
    /// That of its loop, if it lies in one.
    pub anchor: Option<u32>,
}

impl Window {
    pub fn new(graph: &Graph<'_>, steps: Steps) -> Self {
        let mut window = Self { parts: Vec::new(), pauses: Vec::new(), steps };
        match window.steps.issued().filter(|_| window.steps.set_up.is_some()) {
            Some(issued) => issued.parts().iter().for_each(|&time| window.add_bursts(graph, time)),
            None => window.add_bursts(graph, (NEVER, -NEVER)),
        }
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
            self.add_part(graph, node_at(graph, from)..node_at(graph, cut));
            self.add_part(graph, node_at(graph, cut)..node_at(graph, to));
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

    /// Makes a part stand for what follows it too: the calls before `next_node`, which was made at `next_call`,
    /// and the work until `until`.
    fn extend_part(&mut self, graph: &Graph<'_>, index: usize, next_node: usize, next_call: Ns, until: Ns) {
        let trace = graph.trace;
        let part = &mut self.parts[index];
        let last_call = graph.call(HostId::new(part.nodes.end - 1));
        let between = last_call.map_or(part.time.1, |call| call.start)..next_call;
        let counted = trace.counted.iter().filter(|counted| between.contains(&counted.start));
        let (pauses, busy): (Vec<&Counted>, Vec<&Counted>) =
            counted.partition(|counted| counted.launches == 0);
        let time = |all: &[&Counted]| all.iter().map(|counted| counted.end - counted.start).sum::<Ns>();
        let own_time = intervals::length(part.time);
        part.real_time = (until - part.time.0 - time(&pauses)).max(own_time);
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

    pub(super) fn stretches(&self, graph: &Graph<'_>) -> Vec<Stretch> {
        // Ranks issue a step at different times, so any cut would part some from what they waited for.
        let is_job = graph.trace.collectives.iter().any(|collective| collective.ops.len() > 1);
        if is_job
            || self.parts.iter().map(|part| size(graph, part.nodes.clone())).sum::<usize>() <= MOST_REPLAYED
        {
            let whole = |part: &Part| Stretch {
                nodes: part.nodes.clone(),
                measured_from: part.nodes.start,
                weight: part.weight,
                anchor: self.steps.loop_during(issued_between(graph, part.nodes.clone())),
            };
            return self.parts.iter().map(whole).collect();
        }
        let mut pieces: Vec<Piece> = self.parts.iter().flat_map(|part| self.pieces(graph, part)).collect();
        pieces.sort_by(|a, b| a.stretch.anchor.cmp(&b.stretch.anchor).then(a.pace.total_cmp(&b.pace)));
        let mut alike = ALIKE;
        loop {
            let stretches = one_of_each(&pieces, alike);
            let replayed: usize = stretches.iter().map(|stretch| size(graph, stretch.nodes.clone())).sum();
            if replayed <= MOST_REPLAYED || alike > 1.0 {
                return stretches;
            }
            alike *= 2.0;
        }
    }

    /// Cuts a part between steps.
    fn pieces(&self, graph: &Graph<'_>, part: &Part) -> Vec<Piece> {
        let mut cuts = vec![(part.nodes.start, None)];
        for found in &self.steps.loops {
            let steps = found.starts.iter().map(|&start| (node_at(graph, start), Some(found.anchor)));
            cuts.extend(steps.filter(|(node, _)| part.nodes.contains(node)));
        }
        cuts.push((part.nodes.end, None));
        let cuts = with_long_steps_cut(graph, &cuts);

        let mut pieces = Vec::new();
        let (mut from, mut reached) = (0, part.time.0);
        for to in 1..cuts.len() {
            let nodes = cuts[from].0..cuts[to].0;
            let size = size(graph, nodes.clone());
            let is_enough =
                size >= LEAST_STRETCH && (to - from >= LEAST_STEPS || size >= MOST_REPLAYED / LEAST_STEPS);
            let ops = &graph.submitted[graph.op_positions(nodes.clone())];
            if !(is_enough || cuts[to].1 != cuts[from].1 || to + 1 == cuts.len()) || ops.is_empty() {
                continue;
            }
            let end = ops.iter().map(|&op| graph.trace.ops[op].end).fold(reached, Ns::max);
            // The lead-in has all that was still pending, and a step more.
            let mut lead_in = from.saturating_sub(1);
            let begins = graph.times(HostId::new(nodes.start)).start;
            while lead_in > 0 && from - lead_in < to - from && is_pending(graph, cuts[lead_in].0, begins) {
                lead_in -= 1;
            }
            pieces.push(Piece {
                stretch: Stretch {
                    nodes: cuts[lead_in].0..nodes.end,
                    measured_from: nodes.start,
                    weight: part.weight,
                    anchor: self.steps.loop_during(issued_between(graph, nodes.clone())),
                },
                time: (end - reached) as f64,
                pace: (end - reached) as f64 / size as f64,
            });
            (from, reached) = (to, end);
        }
        pieces
    }
}

struct Piece {
    stretch: Stretch,
    time: f64,
    /// The time for each call or operation.
    pace: f64,
}

/// `pieces` are by phase and pace. The longest of each run of like ones, weighted by the time of them all.
fn one_of_each(pieces: &[Piece], alike: f64) -> Vec<Stretch> {
    let mut stretches = Vec::new();
    let mut rest = pieces;
    while let Some(first) = rest.first() {
        let count = rest
            .iter()
            .take_while(|piece| {
                piece.stretch.anchor == first.stretch.anchor && piece.pace <= first.pace * (1.0 + alike)
            })
            .count();
        let (group, later) = rest.split_at(count);
        let time: f64 = group.iter().map(|piece| piece.time * piece.stretch.weight).sum();
        let chosen = typical(group, time);
        stretches.push(Stretch { weight: time / chosen.time.max(1.0), ..chosen.stretch.clone() });
        rest = later;
    }
    stretches
}

/// The one at the middle of their time.
fn typical(group: &[Piece], time: f64) -> &Piece {
    let mut left = time / 2.0;
    let middle = group.iter().find(|piece| {
        left -= piece.time * piece.stretch.weight;
        left <= 0.0
    });
    middle.unwrap_or(&group[0])
}

/// Adds cuts to the steps that are too long to replay whole, as a run with no steps is.
fn with_long_steps_cut(graph: &Graph<'_>, cuts: &[(usize, Option<u32>)]) -> Vec<(usize, Option<u32>)> {
    let mut all = Vec::new();
    for pair in cuts.windows(2) {
        let nodes = pair[0].0..pair[1].0;
        let is_long = size(graph, nodes.clone()) > MOST_REPLAYED;
        let step = if is_long { LEAST_STRETCH / LEAST_STEPS } else { nodes.len().max(1) };
        all.extend(nodes.step_by(step).map(|node| (node, pair[0].1)));
    }
    all.extend(cuts.last());
    all
}

/// Whether the last work before a node had yet to end at `time`.
fn is_pending(graph: &Graph<'_>, node: usize, time: Ns) -> bool {
    let earlier = &graph.submitted[graph.op_positions(0..node)];
    earlier.last().is_some_and(|&op| graph.trace.ops[op].end > time)
}

fn size(graph: &Graph<'_>, nodes: Range<usize>) -> usize {
    nodes.len() + graph.op_positions(nodes).len()
}

/// The first call from a time on.
pub(super) fn node_at(graph: &Graph<'_>, time: Ns) -> usize {
    let trace = graph.trace;
    graph.nodes.partition_point(|node| {
        node.call.map_or(graph.start_of_ops(node), |call| trace.calls[call].start) < time
    })
}

/// When the first and the last of some calls were made.
fn issued_between(graph: &Graph<'_>, nodes: Range<usize>) -> Interval {
    let start = |node: usize| graph.times(HostId::new(node)).start;
    (start(nodes.start), start(nodes.end.min(graph.nodes.len()) - 1))
}

fn last_to_launch(graph: &Graph<'_>, nodes: &Range<usize>, process: ProcessId) -> Option<ThreadId> {
    let launches = nodes.clone().rev().map(HostId::new).filter(|&node| !graph.ops(node).is_empty());
    let mut threads = launches.filter_map(|node| graph.call(node)).map(|call| call.thread);
    threads.find(|&thread| graph.trace.threads[thread].process == process)
}

fn count_launches(graph: &Graph<'_>, nodes: Range<usize>) -> f64 {
    nodes.filter(|&node| graph.call(HostId::new(node)).is_some_and(|call| call.is_counted())).count() as f64
}
