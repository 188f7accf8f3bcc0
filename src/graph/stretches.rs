//! What of a window is replayed.
//!
//! A long run is replayed in stretches, each of which stands for all those of its phase that took as long, so that
//! every phase and every pause has its weight.
//!
//! The ranks of a job issue a step at different times. So wherever a trace or a stretch begins or ends, some rank's
//! wait is cut off from what it waited for, and no fix could shorten it. A job's span is therefore taken between
//! steps that have all their causes in the stretch.

use std::ops::Range;

use super::{
    link::{Graph, HostId},
    window::{Part, Window, issued_between, node_at},
};
use crate::{
    base::{ids::Id, quantile::median_time, units::Ns},
    trace::intervals::{Interval, length},
};

/// A run of up to this many calls and operations is replayed whole.
const MOST_REPLAYED: usize = 100_000;
/// A stretch has at least this many of them, several times what the launch queue holds,
const LEAST_STRETCH: usize = 8_000;
/// and this many steps, unless that is more than all that may be replayed.
const LEAST_STEPS: usize = 4;
/// Stretches whose times differ by less than this share stand for each other. It doubles until few enough remain.
const ALIKE: f64 = 0.02;
/// A job needs this many steps: one that leads in, one that counts, and one that shows where that ends.
const FEWEST_STEPS_OF_JOB: usize = 3;
/// Its last step ends with every rank's, and so may look up to this many times as long as the others.
const SLOW_TAIL: Ns = 2;

/// What one replay runs.
#[derive(Clone)]
pub struct Stretch {
    pub nodes: Range<usize>,
    /// The calls before this one only lead in, so that those after it find the GPU as they would.
    pub measured_from: usize,
    /// For a job, two traced times. The span is from the end of what had ended by the first, to the end of what had
    /// by the second.
    pub between: Option<Interval>,
    pub weight: f64,
    /// That of its loop, if it lies in one.
    pub anchor: Option<u32>,
}

struct Piece {
    stretch: Stretch,
    time: f64,
    /// The time for each call or operation.
    pace: f64,
}

/// Where a step begins.
#[derive(Clone, Copy)]
struct Mark {
    node: usize,
    /// When its first work ran. In a job, when the last work ended that had ended by then.
    time: Ns,
    anchor: u32,
}

pub fn choose(graph: &Graph<'_>, window: &Window) -> Vec<Stretch> {
    let is_job = graph.trace.collectives.iter().any(|collective| collective.ops.len() > 1);
    let is_short =
        window.parts.iter().map(|part| size(graph, part.nodes.clone())).sum::<usize>() <= MOST_REPLAYED;
    let (mut stretches, mut pieces) = (Vec::new(), Vec::new());
    for part in &window.parts {
        match is_job.then(|| marks_of_job(graph, window, part)) {
            Some(Some(marks)) => pieces.extend(pieces_of_job(graph, part, &marks, is_short)),
            None if !is_short => pieces.extend(pieces_of(graph, window, part)),
            _ => stretches.push(Stretch {
                nodes: part.nodes.clone(),
                measured_from: part.nodes.start,
                between: None,
                weight: part.weight,
                anchor: window.steps.loop_during(issued_between(graph, part.nodes.clone())),
            }),
        }
    }
    if is_short {
        stretches.extend(pieces.into_iter().map(|piece| piece.stretch));
    } else {
        stretches.extend(few_enough(graph, pieces));
    }
    stretches
}

fn few_enough(graph: &Graph<'_>, mut pieces: Vec<Piece>) -> Vec<Stretch> {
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

fn is_enough(size: usize, steps: usize) -> bool {
    size >= LEAST_STRETCH && (steps >= LEAST_STEPS || size >= MOST_REPLAYED / LEAST_STEPS)
}

/// `None` if too little of the part is in steps for those to stand for it.
fn marks_of_job(graph: &Graph<'_>, window: &Window, part: &Part) -> Option<Vec<Mark>> {
    // Work that runs after the part's last call may be waiting for a call that the part lacks.
    let until = if part.nodes.end < graph.nodes.len() {
        issued_between(graph, part.nodes.clone()).1
    } else {
        Ns::MAX
    };
    let mut marks = Vec::<Mark>::new();
    for found in &window.steps.loops {
        for node in
            found.starts.iter().map(|&start| node_at(graph, start)).filter(|node| part.nodes.contains(node))
        {
            let launches = (node..part.nodes.end).map(HostId::new);
            let issued = graph.times(HostId::new(node)).start;
            let mut at_once = launches.take_while(|&launch| graph.times(launch).start == issued);
            let Some(&op) = at_once.find_map(|launch| graph.ops(launch).first()) else { continue };
            let time = graph.trace.ops[op].start;
            if time <= until && marks.last().is_none_or(|last| last.time < time) {
                marks.push(Mark { node, time, anchor: found.anchor });
            }
        }
    }
    let covered = marks.last()?.time - marks[0].time;
    // Work that was issued before its trace began runs when it did, whatever the fix.
    let ops = graph.submitted[graph.op_positions(part.nodes.clone())].iter().map(|&op| &graph.trace.ops[op]);
    let unissued = ops.filter(|op| op.call.is_none() && op.end < part.time.0.midpoint(part.time.1));
    let free_from = unissued.map(|op| op.end).max().unwrap_or(Ns::MIN);
    marks.retain(|mark| mark.time >= free_from);
    move_to_ends(graph, part, &mut marks);
    let tail = slow_tail(graph, part, &marks);
    (marks.len() >= FEWEST_STEPS_OF_JOB && 2 * (covered + tail.map_or(0, length)) > length(part.time))
        .then_some(marks)
}

/// So the time between two marks is what a stretch's span measures, wherever in a step the GPUs stood idle.
fn move_to_ends(graph: &Graph<'_>, part: &Part, marks: &mut Vec<Mark>) {
    let mut ends = vec![part.time.0; marks.len()];
    for &op in &graph.submitted[graph.op_positions(part.nodes.clone())] {
        let end = graph.trace.ops[op].end;
        if let Some(last) = ends.get_mut(marks.partition_point(|mark| mark.time < end)) {
            *last = end.max(*last);
        }
    }
    let mut reached = part.time.0;
    for (mark, end) in marks.iter_mut().zip(ends) {
        reached = reached.max(end);
        mark.time = reached;
    }
    marks.dedup_by_key(|mark| mark.time);
}

/// The time after the last mark, if the trace ends there and no other step could stand for it.
fn slow_tail(graph: &Graph<'_>, part: &Part, marks: &[Mark]) -> Option<Interval> {
    let step = median_time(marks.windows(2).map(|pair| pair[1].time - pair[0].time).collect())?;
    let tail = (marks.last()?.time, part.time.1);
    (part.nodes.end == graph.nodes.len() && length(tail) > SLOW_TAIL * step).then_some(tail)
}

/// Between them they stand for all of the part's time, that of its first and last steps too.
fn pieces_of_job(graph: &Graph<'_>, part: &Part, marks: &[Mark], is_short: bool) -> Vec<Piece> {
    let last = marks.len() - 1;
    let tail = slow_tail(graph, part, marks);
    let stood_for = length(part.time) - tail.map_or(0, length);
    let weight = part.weight * stood_for as f64 / (marks[last].time - marks[1].time) as f64;
    // For each mark, the first call whose work was still pending or running then.
    let mut leads = Vec::new();
    let mut node = part.nodes.start;
    for mark in marks {
        while node < mark.node
            && graph.ops(HostId::new(node)).iter().all(|&op| graph.trace.ops[op].end <= mark.time)
        {
            node += 1;
        }
        leads.push(node);
    }

    let mut pieces = Vec::new();
    let mut from = 1;
    for to in 2..marks.len() {
        let size = size(graph, marks[from].node..marks[to].node);
        let is_cut = !is_short && (is_enough(size, to - from) || marks[to].anchor != marks[from].anchor);
        if !is_cut && to + 1 < marks.len() {
            continue;
        }
        let between = (marks[from].time, marks[to].time);
        let is_one_loop = marks[from..to].iter().all(|mark| mark.anchor == marks[from].anchor);
        let stretch = Stretch {
            nodes: leads[from - 1]..node_at(graph, between.1).clamp(marks[to].node, part.nodes.end),
            measured_from: marks[from].node,
            between: Some(between),
            weight,
            anchor: is_one_loop.then_some(marks[from].anchor),
        };
        let time = length(between) as f64;
        pieces.push(Piece { stretch, time, pace: time / size.max(1) as f64 });
        from = to;
    }
    if let Some(tail) = tail {
        let stretch = Stretch {
            nodes: leads[last - 1]..part.nodes.end,
            measured_from: marks[last].node,
            between: Some(tail),
            weight: part.weight,
            anchor: Some(marks[last].anchor),
        };
        let time = length(tail) as f64;
        pieces.push(Piece {
            stretch,
            time,
            pace: time / size(graph, marks[last].node..part.nodes.end).max(1) as f64,
        });
    }
    pieces
}

/// Cuts a part between steps.
fn pieces_of(graph: &Graph<'_>, window: &Window, part: &Part) -> Vec<Piece> {
    let mut cuts = vec![(part.nodes.start, None)];
    for found in &window.steps.loops {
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
        let ops = &graph.submitted[graph.op_positions(nodes.clone())];
        if !(is_enough(size, to - from) || cuts[to].1 != cuts[from].1 || to + 1 == cuts.len())
            || ops.is_empty()
        {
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
                between: None,
                weight: part.weight,
                anchor: window.steps.loop_during(issued_between(graph, nodes.clone())),
            },
            time: (end - reached) as f64,
            pace: (end - reached) as f64 / size as f64,
        });
        (from, reached) = (to, end);
    }
    pieces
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
