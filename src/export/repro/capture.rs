//! The code that builds a plan's graphs, by stream capture.

use std::collections::BTreeSet;

use super::calls::{Calls, instantiation_flags, is_timed_by_events};
use crate::{
    base::ids::Id,
    export::fold::Line,
    plan::{Action, Build, Graph, GraphId, Plan},
    trace::StreamId,
};

const BEGIN: &str = "CHECK(cudaStreamBeginCapture(s[#], cudaStreamCaptureModeGlobal));";
const EDGE: &str = "CHECK(cudaEventRecord(edge, s[#]));\nCHECK(cudaStreamWaitEvent(s[#], edge));";
const END: &str = "CHECK(cudaStreamEndCapture(s[#], &captured));";

/// The streams that a graph uses, its own among them.
pub fn branches(plan: &Plan, graph: &Graph) -> BTreeSet<StreamId> {
    let mut streams = BTreeSet::from([graph.stream]);
    streams.extend(graph.nodes.iter().filter_map(|&node| plan.stream_of(node)));
    streams
}

/// Every branch forks at the graph's start and joins at its end.
pub fn capture(plan: &Plan, id: GraphId, calls: &mut Calls) -> Vec<Line> {
    let graph = &plan.graphs[id];
    let origin = graph.stream.index();
    let mut other_branches = branches(plan, graph);
    other_branches.remove(&graph.stream);

    let mut lines = vec![Line::new(BEGIN, &[origin])];
    for branch in &other_branches {
        lines.push(Line::new(EDGE, &[origin, branch.index()]));
    }
    lines.extend(nodes(plan, graph, calls));
    for branch in &other_branches {
        lines.push(Line::new(EDGE, &[branch.index(), origin]));
    }
    lines.push(Line::new(END, &[origin]));
    let (build, first) = plan.executable(id);
    if build != Build::Once {
        lines.push(Line::new("source[#] = captured;", &[id.index()]));
    }
    if build == Build::Once || (build == Build::Update && first == id) {
        let flags = instantiation_flags(graph);
        let instantiate = format!("CHECK(cudaGraphInstantiateWithFlags(&graph[#], captured, {flags}));");
        lines.push(Line::new(instantiate, &[id.index()]));
    }
    lines
}

fn nodes(plan: &Plan, graph: &Graph, calls: &mut Calls) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut has_timing_events = false;
    for &node in &graph.nodes {
        if let Some(line) = calls.line(plan, node) {
            lines.push(line);
        }
        if let Action::Submit(op) = node {
            has_timing_events |= is_timed_by_events(&plan.ops[op]);
        }
    }

    // In a capture, a record is only an edge, with no time, unless it is marked as external.
    if has_timing_events {
        lines.insert(0, Line::plain("record_flags = cudaEventRecordExternal;"));
        lines.push(Line::plain("record_flags = cudaEventRecordDefault;"));
    }
    lines
}
