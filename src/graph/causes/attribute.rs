//! Walks each stream, and lays the time before each operation's start to a stage.

use super::{
    host::Host,
    late::{Lateness, SharedLoss},
    loss::{Blame, Circumstance, Culprit, Loss, Stage},
    migration, ordering, resources,
};
use crate::{
    base::{ids::IdVec, units::Ns},
    trace::{Activity, CallKind, OpId, Trace, intervals::Interval},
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
pub fn losses(activity: &Activity<'_>) -> Vec<Loss> {
    attribute(activity, activity.trace.ops.len()).losses
}

/// Lateness is explained only for the first `own` operations.
pub fn attribute(activity: &Activity<'_>, own: usize) -> Attribution {
    let trace = activity.trace;
    let constraints = ordering::constraints(trace);
    let host = Host::new(trace, &constraints);
    let mut late = Lateness::new(trace, &host, own);
    let mut losses = Vec::new();
    let mut ready = IdVec::<OpId, Ns>::filled(0, trace.ops.len());
    let (beginning, _) = trace.span();

    for stream in &activity.order {
        let mut stream_free = beginning;
        for &id in stream {
            let op = &trace.ops[id];
            let constraint = &constraints[id];
            let submitted = host.submitted(id);
            let mut wait = Wait { from: stream_free.max(constraint.not_before).min(op.start), to: op.start };

            if let Some(before) = constraint.behind {
                // While what it follows was not even submitted, the host is the deeper reason.
                let neither_submitted = wait.take_until(host.submitted(before.op).min(submitted));
                late.explain(id, neither_submitted, &mut losses);

                let time = wait.take_until(trace.ops[before.op].end);
                let mut blame = Blame::observed(before.cause, Culprit::Op(before.op));
                if follows_graph_in_its_stream(trace, id, before.op) {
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

    resources::explain(activity, &host, &constraints, &ready, &mut losses);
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
