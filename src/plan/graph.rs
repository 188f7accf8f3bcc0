//! What capturing a graph gives: its edges and priorities, and whether it can be launched again.

use std::collections::BTreeMap;

use super::types::{Action, Build, Graph, GraphId, Op, Plan, Task};
use crate::{
    base::ids::IdVec,
    kernels::KernelKind,
    trace::{EventId, OpId, StreamId},
};

impl Graph {
    pub fn ops(&self) -> impl Iterator<Item = OpId> {
        self.nodes.iter().filter_map(|&node| if let Action::Submit(op) = node { Some(op) } else { None })
    }
}

impl Plan {
    /// The priority with which each op runs.
    pub fn priorities(&self) -> IdVec<OpId, i32> {
        let mut priorities: IdVec<OpId, i32> =
            self.ops.iter().map(|op| self.streams[op.stream].priority).collect();
        for graph in self.graphs.iter().filter(|graph| !graph.node_priority) {
            for op in graph.ops() {
                priorities[op] = self.streams[graph.stream].priority;
            }
        }
        priorities
    }

    /// The launch for which a graph is built.
    pub fn first_launch(&self, graph: GraphId) -> GraphId {
        self.graphs[graph].relaunch_of.unwrap_or(graph)
    }

    /// How a launch gets its executable graph, and the first launch of that executable.
    pub fn executable(&self, graph: GraphId) -> (Build, GraphId) {
        self.rebuilt.get(&graph).copied().unwrap_or((Build::Once, self.first_launch(graph)))
    }

    /// Whether the driver can give an executable of `earlier` the work of `later`.
    pub fn can_update(&self, earlier: GraphId, later: GraphId) -> bool {
        let (earlier, later) = (&self.graphs[earlier], &self.graphs[later]);
        self.have_one_shape(earlier, later)
            && earlier
                .ops()
                .zip(later.ops())
                .all(|(old, new)| self.can_become(&self.ops[old], &self.ops[new]))
    }

    /// A kernel may get other arguments and another grid. All else must stay.
    fn can_become(&self, old: &Op, new: &Op) -> bool {
        let Some((from, to)) = self.kernel(old).zip(self.kernel(new)) else { return old.task == new.task };
        let is_same_function = from.code == to.code && from.name == to.name && !from.is_gemm();
        old.stream == new.stream && (from == to || (is_same_function && from.cooperative == to.cooperative))
    }

    fn have_one_shape(&self, earlier: &Graph, later: &Graph) -> bool {
        earlier.stream == later.stream
            && earlier.node_priority == later.node_priority
            && earlier.nodes.len() == later.nodes.len()
            && earlier.ops().count() == later.ops().count()
            && self.edges_by_position(earlier) == self.edges_by_position(later)
    }

    /// Whether launching `earlier` again does the work of `later`, and both launches can be timed.
    pub(super) fn can_relaunch(&self, earlier: &Graph, later: &Graph) -> bool {
        earlier.ops().map(|op| self.ops[op]).eq(later.ops().map(|op| self.ops[op]))
            && later.ops().all(|op| self.times_each_launch(op))
            && self.have_one_shape(earlier, later)
    }

    /// A kernel counts the blocks of all its launches in 32 bits.
    pub(super) fn most_launches(&self, graph: &Graph) -> u64 {
        let kernels = graph.ops().filter_map(|op| self.kernel(&self.ops[op]));
        u64::from(u32::MAX) / kernels.map(|kernel| kernel.config.blocks).max().unwrap_or(1)
    }

    /// A kernel can count its launches. The events around a copy keep only their last time, and a
    /// reduction has no register to spare.
    fn times_each_launch(&self, op: OpId) -> bool {
        match self.ops[op].task {
            Task::Launch { kernel } => {
                let kernel = &self.kernels[kernel];
                !kernel.stamp_blocks && kernel.code.kind != KernelKind::Reduction
            }
            Task::Copy { .. } | Task::Memset { .. } | Task::HostFunc { .. } => false,
        }
    }

    /// Pairs (before, after) of positions among the graph's ops.
    fn edges_by_position(&self, graph: &Graph) -> Vec<(usize, usize)> {
        let positions: BTreeMap<OpId, usize> = graph.ops().zip(0..).collect();
        let mut edges = Vec::new();
        for (op, predecessors) in self.predecessors(graph) {
            edges.extend(predecessors.iter().map(|before| (positions[before], positions[&op])));
        }
        edges
    }

    /// Each of a graph's ops, with the ops that it directly follows.
    pub fn predecessors(&self, graph: &Graph) -> Vec<(OpId, Vec<OpId>)> {
        // A branch's tail is what its next op will follow.
        let mut tails: BTreeMap<StreamId, Vec<OpId>> = BTreeMap::new();
        let mut recorded: BTreeMap<EventId, Vec<OpId>> = BTreeMap::new();
        let mut predecessors = Vec::new();

        for &node in &graph.nodes {
            match node {
                Action::Submit(op) => {
                    let tail = tails.insert(self.ops[op].stream, vec![op]);
                    predecessors.push((op, tail.unwrap_or_default()));
                }
                Action::Record { event, stream, .. } => {
                    recorded.insert(event, tails.get(&stream).cloned().unwrap_or_default());
                }
                Action::Wait { event, stream } => {
                    let tail = tails.entry(stream).or_default();
                    tail.extend(&recorded[&event]);
                    tail.sort_unstable();
                    tail.dedup();
                }
                Action::Graph { .. }
                | Action::SyncDevice
                | Action::SyncStream { .. }
                | Action::SyncEvent { .. }
                | Action::Alloc { .. }
                | Action::Free { .. }
                | Action::Rebuild { .. }
                | Action::LookUp { .. }
                | Action::HostWork { .. }
                | Action::Set(_)
                | Action::Lock(_)
                | Action::Unlock(_)
                | Action::Arrive { .. }
                | Action::Signal(_)
                | Action::Await { .. } => unreachable!("a graph has only submits, records and waits"),
            }
        }
        predecessors
    }
}
