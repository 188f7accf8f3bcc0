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
    base::ids::IdVec,
    base::{ids::Id, units::Ns},
    graph::{self, Graph, Hardware, HostId},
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
    pub fn new(graph: &Graph<'_>, hardware: &Hardware) -> Self {
        let trace = graph.trace;
        let Translation { mut moments, shares_events, stalls } = translate::steps(graph);
        let threads: HashSet<_> =
            moments.iter().filter(|moment| !moment.steps.is_empty()).map(|moment| moment.thread).collect();
        moments.retain(|moment| threads.contains(&moment.thread));

        // In an experiment, threads that share a stream or an event have no order among themselves.
        let lanes_are_processes = trace.streams.iter().any(|stream| stream.process != ProcessId::FIRST);
        let dealer = Dealer { savings: graph::host_work_savings(graph, hardware), moments: &moments };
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
    savings: IdVec<HostId, (Ns, Ns)>,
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
            let (saved, work) = moment.node.map_or((0, 0), |node| self.savings[node]);
            lane.own_work += work;
            lane.cold_time += saved - work;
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
    /// What cold caches have cost since the entry that had such a stretch, which goes with that stretch.
    cold_time: Ns,
    last_with_work: Option<usize>,
}

impl Lane {
    fn add(&mut self, moment: &Moment) {
        let gap = (moment.start - self.free_at).max(0);
        let own_work = mem::take(&mut self.own_work).min(gap);
        if own_work > 0 {
            self.last_with_work = Some(self.entries.len());
        }
        self.entries.push(Entry { own_work, pause: gap - own_work, step: moment.steps[0].clone() });
        if let Some(with_work) = self.last_with_work {
            let cold_time = self.cold_time.min(gap - own_work);
            let last = self.entries.len() - 1;
            self.entries[last].pause -= cold_time;
            self.entries[with_work].own_work += cold_time;
            self.cold_time -= cold_time;
        }
        self.entries.extend(moment.steps[1..].iter().cloned().map(Entry::at_once));
        self.free_at = self.free_at.max(moment.end);
    }
}
