//! A process's graphs: where each node was captured, and which nodes wait for which.

use rustc_hash::FxHashMap;

use crate::{
    base::units::Ns,
    import::recording::{RawNameId, Recording},
    trace::intervals::{Intervals, length},
};

/// A node that runs is a copy, and it may be a copy of a copy.
const MOST_COPIES: usize = 16;
/// No more nodes that ran nothing are passed through from one operation, which keeps the cost linear.
const MOST_PASSED: usize = 256;

#[derive(Default)]
pub struct Graphs {
    pub sites: FxHashMap<u64, Site>,
    pub originals: FxHashMap<u64, u64>,
    /// Pairs (before, after).
    pub edges: Vec<(u64, u64)>,
    /// The position in the recording of each operation that is a node, with that node.
    pub ops: Vec<(usize, u64)>,
}

impl Graphs {
    fn first_original(&self, mut node: u64) -> u64 {
        for _ in 0..MOST_COPIES {
            let Some(&original) = self.originals.get(&node) else { break };
            node = original;
        }
        node
    }

    /// A graph that is launched again after CUPTI is switched off writes over the ends of its last recorded
    /// launch. Those nodes are given the lengths that they had the time before.
    fn mend_last_launches(&mut self, counted: &Intervals, recording: &mut Recording) {
        self.ops.sort_by_key(|&(op, _)| recording.ops[op].time.0);
        let mut lengths = FxHashMap::<u64, Ns>::default();
        for &(op, node) in &self.ops {
            let time = &mut recording.ops[op].time;
            if let Some(&before) = lengths.get(&node)
                && length(*time) > 2 * before
                && counted.length_within(*time) > 0
            {
                time.1 = time.0 + before;
            }
            lengths.insert(node, length(*time));
        }
    }

    /// Gives the operations their places, and the recording their edges.
    pub fn finish(mut self, counted: &Intervals, recording: &mut Recording) {
        self.mend_last_launches(counted, recording);
        let mut earlier = FxHashMap::<u64, Vec<u64>>::default();
        for &(before, after) in &self.edges {
            earlier.entry(self.first_original(after)).or_default().push(self.first_original(before));
        }
        for nodes in earlier.values_mut() {
            nodes.sort_unstable();
            nodes.dedup();
        }

        let mut ops = std::mem::take(&mut self.ops);
        for (op, node) in &mut ops {
            *node = self.first_original(*node);
            let Site { place, inside } = self.sites.get(node).copied().unwrap_or_default();
            (recording.ops[*op].place, recording.ops[*op].inside) = (place, inside);
        }
        let launch_of = |&(op, _): &(usize, u64)| recording.ops[op].correlation;
        ops.sort_by_key(launch_of);
        for launch in ops.chunk_by(|a, b| launch_of(a) == launch_of(b)) {
            // Instantiation gives the nodes of an embedded graph new ids, and some edges would mislead.
            if launch.iter().all(|(_, node)| self.sites.contains_key(node)) {
                add_edges(launch, &earlier, &mut recording.graph_edges);
            }
        }
    }
}

/// An empty node, an event or a host node leaves no operation, so an edge goes through it.
fn add_edges(launch: &[(usize, u64)], earlier: &FxHashMap<u64, Vec<u64>>, edges: &mut Vec<(usize, usize)>) {
    let ops: FxHashMap<u64, usize> = launch.iter().map(|&(op, node)| (node, op)).collect();
    // A node that ran twice is in a loop or in a graph that is embedded twice, and which run is meant is not known.
    if ops.len() < launch.len() {
        return;
    }
    let mut passed = Vec::new();
    for &(after, node) in launch {
        passed.clear();
        passed.push(node);
        let mut next = 0;
        while let Some(node) = passed.get(next) {
            next += 1;
            for before in earlier.get(node).into_iter().flatten() {
                match ops.get(before) {
                    Some(&before) if before != after => edges.push((before, after)),
                    None if passed.len() < MOST_PASSED && !passed.contains(before) => passed.push(*before),
                    _ => {}
                }
            }
        }
    }
}

/// The user's line, and the library function that it had called.
#[derive(Clone, Copy, Default)]
pub struct Site {
    pub place: Option<RawNameId>,
    pub inside: Option<RawNameId>,
}
