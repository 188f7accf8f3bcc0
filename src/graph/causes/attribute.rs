//! Walks each stream, and lays the time before each operation's start to a stage.

use super::{
    host::Host,
    late::{Lateness, SharedLoss},
    loss::{Blame, Circumstance, Culprit, Loss, Stage},
    migration, resources,
};
use crate::{
    base::{ids::IdVec, units::Ns},
    graph::{EdgeKind, Graph, JITTER},
    trace::{CallKind, Cause, OpId, Trace, intervals::Interval},
};

pub struct Attribution {
    pub losses: Vec<Loss>,
    pub shared: Vec<SharedLoss>,
}

/// The part of an operation's wait that has no explanation yet.
struct Wait {
    from: Ns,
    to: Ns,
}

impl Wait {
    /// Takes off what lies before `time`, which may be nothing.
    fn take_until(&mut self, time: Ns) -> Interval {
        let taken = (self.from, time.clamp(self.from, self.to));
        self.from = taken.1;
        taken
    }
}

/// A stretch that several operations lost to the same call is listed for at least one of them.
pub fn losses(graph: &Graph<'_>) -> Vec<Loss> {
    attribute(graph, graph.trace.ops.len()).losses
}

impl Attribution {
    /// The operations that waited for a work queue or for their kernel to load, in order. A replay keeps those waits.
    pub fn kept_waits(&self) -> Vec<(OpId, Cause)> {
        let waits = self.losses.iter().filter(|loss| loss.stage == Stage::Resource && loss.length() > JITTER);
        let mut kept: Vec<_> = waits.map(|loss| (loss.op, loss.blame.cause)).collect();
        kept.retain(|&(_, cause)| matches!(cause, Cause::WorkQueue | Cause::LazyLoading));
        kept.sort_unstable();
        kept
    }
}

/// Lateness is explained only for the first `own` operations.
pub fn attribute(graph: &Graph<'_>, own: usize) -> Attribution {
    let (trace, activity) = (graph.trace, &graph.activity);
    let host = Host::new(graph);
    let mut late = Lateness::new(trace, &host, own);
    let mut losses = Vec::new();
    let mut ready = IdVec::<OpId, Ns>::filled(0, trace.ops.len());
    let (beginning, _) = trace.span();

    for stream in &activity.order {
        let mut stream_free = beginning;
        for &id in stream {
            let op = &trace.ops[id];
            let (in_stream, behind) = match graph.follows[id] {
                Some(edge) if edge.kind == EdgeKind::Stream => (trace.ops[edge.from].end, None),
                edge => (beginning, edge),
            };
            let submitted = host.submitted(id);
            let mut wait = Wait { from: stream_free.max(in_stream).min(op.start), to: op.start };

            if let Some(before) = behind {
                // While what it follows was not even submitted, the host is the deeper reason.
                let neither_submitted = wait.take_until(host.submitted(before.from).min(submitted));
                late.explain(id, neither_submitted, &mut losses);

                let time = wait.take_until(trace.ops[before.from].end);
                let cause =
                    if before.kind == EdgeKind::LegacyFence { Cause::LegacyStream } else { Cause::EventWait };
                let mut blame =
                    Blame { evidence: before.evidence, ..Blame::observed(cause, Culprit::Op(before.from)) };
                if follows_graph_in_its_stream(trace, id, before.from) {
                    blame = blame.given(Circumstance::AfterGraph);
                }
                Loss { op: id, time, stage: Stage::Ordered, blame }.add_to(&mut losses);
            }
            let unsubmitted = wait.take_until(submitted);
            late.explain(id, unsubmitted, &mut losses);

            ready[id] = wait.from;
            stream_free = stream_free.max(op.end);
        }
    }

    resources::explain(activity, &host, &ready, &mut losses);
    migration::explain(trace, &mut losses);
    Attribution { losses, shared: late.shared }
}

fn follows_graph_in_its_stream(trace: &Trace, op: OpId, before: OpId) -> bool {
    let (op, before) = (&trace.ops[op], &trace.ops[before]);
    let (Some(call), Some(earlier)) = (trace.call(op), trace.call(before)) else { return false };
    earlier.kind == CallKind::GraphLaunch
        && op.call != before.call
        && earlier.stream == call.stream.or(Some(op.stream))
}
