//! The graphs that the traced program launched.

use std::collections::{BTreeMap, HashSet};

use super::{
    stalls::Stall,
    step::{Event, Step},
};
use crate::{
    base::ids::Id,
    graph::{EdgeKind, Graph},
    trace::{Op, OpId, StreamId, StreamKind, Trace},
};

/// The stream to launch `ops` into, as one graph.
pub fn launch_stream(trace: &Trace, ops: impl Iterator<Item = OpId>) -> StreamId {
    let best = ops.map(|op| &trace.ops[op]).min_by_key(|op| Claim::of(trace, op));
    best.map_or(StreamId::FIRST, |op| op.stream)
}

/// Why a graph would be launched into an op's stream, the strongest reason first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    LegacyAndCalled,
    /// The legacy stream can be no other branch of a graph.
    Legacy,
    /// The op's call named this stream.
    Called,
    None,
}

impl Claim {
    fn of(trace: &Trace, op: &Op) -> Self {
        let is_legacy = trace.stream(op).kind == StreamKind::Legacy;
        let was_called = trace.call(op).is_some_and(|call| call.stream == Some(op.stream));
        match (is_legacy, was_called) {
            (true, true) => Self::LegacyAndCalled,
            (true, false) => Self::Legacy,
            (false, true) => Self::Called,
            (false, false) => Self::None,
        }
    }
}

/// The steps inside a traced launch of a graph, which ran `ops`.
pub fn traced_steps(graph: &Graph<'_>, stalls: &BTreeMap<OpId, Stall>, ops: &[OpId]) -> Vec<Step> {
    let trace = graph.trace;
    let edges = ops.iter().flat_map(|&op| graph.edges_to(op)).filter(|edge| edge.kind == EdgeKind::GraphNode);
    let awaited: HashSet<OpId> = edges.map(|edge| edge.from).collect();

    let mut steps = Vec::new();
    for &op in ops {
        let stream = trace.ops[op].stream;
        for edge in graph.edges_to(op).iter().filter(|edge| edge.kind == EdgeKind::GraphNode) {
            steps.push(Step::Wait { event: Event::After(edge.from), stream });
        }
        if stalls.contains_key(&op) {
            steps.push(Step::Stall { op, stream });
        }
        steps.push(Step::Submit { op, stream, blocking: false });
        if awaited.contains(&op) {
            steps.push(Step::Record { event: Event::After(op), stream });
        }
    }
    steps
}
