//! What the analysis of a trace adds to its calls: who held them, and orderings that it infers.

use super::usual::{JITTER, RELEASE, SKEW};
use crate::{
    backend::model::timings::Edge,
    base::{ids::IdVec, units::Ns},
    graph::causes::{self, Culprit, Evidence, Stage, holds, ordering},
    trace::{Activity, Call, CallId, Cause, OpId, Trace},
};

/// No more of the operations that end at about one time are examined.
const CROWD: usize = 64;

pub struct Clues {
    /// What held each call, and whether it was held for its own sake and not by another thread's call.
    pub holds: IdVec<CallId, Option<(Cause, bool)>>,
    /// A graph's edges, and the waits for events that the trace does not name. They are sorted.
    edges: Vec<Edge>,
    pub kept_waits: Vec<(OpId, Cause)>,
    by_end: Vec<(Ns, OpId)>,
}

impl Clues {
    pub fn new(activity: &Activity<'_>) -> Self {
        let trace = activity.trace;
        let mut edges: Vec<Edge> =
            trace.edges.iter().map(|&(before, follower)| Edge { follower, before }).collect();
        let mut kept_waits = Vec::new();
        for loss in causes::losses(activity) {
            match (loss.blame.cause, loss.blame.by) {
                (Cause::EventWait, Culprit::Op(before)) if loss.blame.evidence == Evidence::Inferred => {
                    edges.push(Edge { follower: loss.op, before });
                }
                (cause @ (Cause::WorkQueue | Cause::LazyLoading), _)
                    if loss.stage == Stage::Resource && loss.time.1 - loss.time.0 > JITTER =>
                {
                    kept_waits.push((loss.op, cause));
                }
                _ => {}
            }
        }
        edges.sort_unstable();
        edges.dedup();
        kept_waits.sort_unstable();
        kept_waits.dedup();

        let blames = holds::of_calls(trace, &ordering::constraints(trace));
        let holds = blames.ids().map(|call| root_of_hold(&blames, call)).collect();
        let mut by_end: Vec<(Ns, OpId)> = trace.ops.with_ids().map(|(id, op)| (op.end, id)).collect();
        by_end.sort_unstable();
        Self { holds, edges, kept_waits, by_end }
    }

    pub fn edges_to(&self, op: OpId) -> &[Edge] {
        let first = self.edges.partition_point(|edge| edge.follower < op);
        let count = self.edges[first..].partition_point(|edge| edge.follower == op);
        &self.edges[first..first + count]
    }

    /// The operation of the call's process, submitted before it, whose end let the call return.
    pub fn releaser(&self, trace: &Trace, call: &Call) -> Option<OpId> {
        let ended = &self.by_end[..self.by_end.partition_point(|&(end, _)| end <= call.end + SKEW)];
        let since = call.start.max(call.end - RELEASE);
        let candidates = ended.iter().rev().take(CROWD).take_while(|&&(end, _)| end > since);
        candidates.map(|&(_, op)| op).find(|&op| {
            let op = &trace.ops[op];
            trace.stream(op).process == trace.threads[call.thread].process
                && trace.call(op).is_none_or(|own| own.start < call.start)
        })
    }
}

/// A call that waited for the driver's lock was held by whatever held the call that kept it. An allocation
/// waits for nothing.
fn root_of_hold(holds: &holds::Holds, call: CallId) -> Option<(Cause, bool)> {
    let blame = holds[call]?;
    let Culprit::Call(by) = blame.by else { return Some((blame.cause, false)) };
    let cause = holds[by]?.cause;
    (cause != Cause::Allocation).then_some((cause, by == call))
}
