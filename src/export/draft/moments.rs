//! Everything that the host did in a trace, in order of time.

use std::collections::HashMap;

use super::step::{MomentId, Step};
use crate::{
    base::{ids::IdVec, units::Ns},
    graph::{Graph, HostId},
    trace::{CallId, OpId, ProcessId, StreamId, ThreadId, Trace},
};

/// One call, or one op whose call the trace lacks.
pub struct Moment {
    pub call: Option<CallId>,
    pub node: Option<HostId>,
    pub thread: Option<ThreadId>,
    pub process: ProcessId,
    pub ops: Vec<OpId>,
    /// When its steps are issued.
    pub start: Ns,
    /// When the host is free again. The time from here to the next moment becomes host work.
    pub end: Ns,
    pub steps: Vec<Step>,
}

/// The trace's moments, as yet with no steps.
pub fn in_order(graph: &Graph<'_>) -> IdVec<MomentId, Moment> {
    let mut moments = of_lone_ops(graph.trace);
    moments.extend(of_calls(graph));
    moments.sort_by_key(|moment| moment.start);
    moments.into()
}

fn of_calls<'a>(graph: &'a Graph<'_>) -> impl Iterator<Item = Moment> + 'a {
    let trace = graph.trace;
    graph.nodes.with_ids().filter_map(move |(id, node)| {
        let call = graph.call(id)?;
        Some(Moment {
            call: node.call,
            node: Some(id),
            thread: Some(call.thread),
            process: trace.threads[call.thread].process,
            ops: graph.ops(id).iter().copied().filter(|&op| trace.ops[op].call.is_some()).collect(),
            start: call.start,
            end: call.end,
            steps: Vec::new(),
        })
    })
}

/// An op with no call is issued as late as it can have been: when it starts, or with the next op of
/// its stream if that is sooner.
fn of_lone_ops(trace: &Trace) -> Vec<Moment> {
    let mut moments = Vec::new();
    let mut next_issue: HashMap<StreamId, Ns> = HashMap::new();
    for (id, op) in trace.ops.with_ids().rev() {
        let latest = trace.call(op).map_or(op.start, |call| call.start);
        let issued = next_issue.entry(op.stream).or_insert(latest);
        *issued = latest.min(*issued);

        if op.call.is_none() {
            moments.push(Moment {
                call: None,
                node: None,
                thread: None,
                process: trace.stream(op).process,
                ops: vec![id],
                start: *issued,
                end: *issued,
                steps: Vec::new(),
            });
        }
    }
    moments.reverse();
    moments
}
