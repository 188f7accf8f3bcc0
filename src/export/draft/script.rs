//! What the host did in a trace, as a list of steps for each thread or process.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem,
};

use super::{
    moments::Moment,
    stalls::Stall,
    step::{Entry, Step},
    translate::{self, Translation},
};
use crate::{
    base::{ids::Id, units::Ns},
    graph::Graph,
    trace::{Direction, OpId, OpKind, ProcessId, Trace},
};

pub struct Script {
    /// For each thread, or each process.
    pub lanes: Vec<Vec<Entry>>,
    pub lanes_are_processes: bool,
    /// Whether several threads are written as one.
    pub merges_threads: bool,
    /// The host's usual time between two calls.
    pub usual_pause: Ns,
    /// The downloads that the host waits for at once, as in `.item()`.
    pub reads: HashSet<OpId>,
    pub stalls: BTreeMap<OpId, Stall>,
}

impl Script {
    pub fn new(graph: &Graph<'_>) -> Self {
        let trace = graph.trace;
        let Translation { mut moments, shares_events, stalls } = translate::steps(graph);
        let threads: HashSet<_> =
            moments.iter().filter(|moment| !moment.steps.is_empty()).map(|moment| moment.thread).collect();
        moments.retain(|moment| threads.contains(&moment.thread));

        // In an experiment, threads that share a stream or an event have no order among themselves.
        let lanes_are_processes = trace.streams.iter().any(|stream| stream.process != ProcessId::FIRST);
        let dealer = Dealer { graph, moments: &moments };
        let lanes = if lanes_are_processes {
            dealer.lanes_by(|moment| moment.process)
        } else if shares_events || threads_share_a_stream(trace, &moments) {
            dealer.lanes_by(|_| ())
        } else {
            dealer.lanes_by(|moment| moment.thread)
        };

        Self {
            merges_threads: lanes.len() < threads.len(),
            lanes_are_processes,
            usual_pause: graph.gaps.issuing.usual,
            reads: lanes.iter().flat_map(|lane| reads(trace, lane)).collect(),
            stalls,
            lanes,
        }
    }
}

fn threads_share_a_stream(trace: &Trace, moments: &[Moment]) -> bool {
    let mut first_users = HashMap::new();
    for moment in moments {
        for &op in &moment.ops {
            let first_user = *first_users.entry(trace.ops[op].stream).or_insert(moment.thread);
            if first_user != moment.thread {
                return true;
            }
        }
    }
    false
}

fn reads(trace: &Trace, lane: &[Entry]) -> Vec<OpId> {
    let mut reads = Vec::new();
    for (position, entry) in lane.iter().enumerate() {
        let Step::Submit { op, blocking, .. } = entry.step else { continue };
        let is_download = matches!(trace.ops[op].kind, OpKind::Copy { direction: Direction::D2h, .. });
        let is_awaited = blocking || lane.get(position + 1).is_some_and(|next| next.step.is_sync());
        if is_download && is_awaited {
            reads.push(op);
        }
    }
    reads
}

struct Dealer<'a> {
    graph: &'a Graph<'a>,
    moments: &'a [Moment],
}

impl Dealer<'_> {
    /// A lane for each key, in the keys' order. All start together, so a late one begins with a pause.
    fn lanes_by<Key: Ord>(&self, key: fn(&Moment) -> Key) -> Vec<Vec<Entry>> {
        let with_steps = self.moments.iter().filter(|moment| !moment.steps.is_empty());
        let beginning = with_steps.map(|moment| moment.start).min().unwrap_or(0);
        let mut lanes = BTreeMap::new();
        for moment in self.moments {
            let lane = lanes.entry(key(moment)).or_insert(Lane { free_at: beginning, ..Lane::default() });
            lane.own_work += moment.node.map_or(0, |node| self.graph.work_before(node));
            if !moment.steps.is_empty() {
                lane.add(moment);
            }
        }
        lanes.into_values().map(|lane| lane.entries).collect()
    }
}

#[derive(Default)]
struct Lane {
    entries: Vec<Entry>,
    /// When the host is done with the entries so far.
    free_at: Ns,
    /// The long stretches outside CUDA since the last entry.
    own_work: Ns,
}

impl Lane {
    fn add(&mut self, moment: &Moment) {
        let gap = (moment.start - self.free_at).max(0);
        let own_work = mem::take(&mut self.own_work).min(gap);
        self.entries.push(Entry { own_work, pause: gap - own_work, step: moment.steps[0].clone() });
        self.entries.extend(moment.steps[1..].iter().cloned().map(Entry::at_once));
        self.free_at = self.free_at.max(moment.end);
    }
}
