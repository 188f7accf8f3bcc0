//! What each host thread was doing: when it submitted an operation, and where it was held.

use super::{
    loss::{Blame, Culprit},
    pools,
};
use crate::{
    base::{
        ids::IdVec,
        units::{Ns, US},
    },
    graph::Graph,
    trace::{Call, CallId, CallKind, Cause, Direction, Op, OpId, OpKind, ThreadId, Timing, Trace},
};

/// A call that takes longer than this did more than issue work.
const SLOW: Ns = 200 * US;

pub struct Host<'a> {
    trace: &'a Trace,
    graph: &'a Graph<'a>,
}

/// A time for which a thread was held: a call, or a part of one.
#[derive(Clone, Copy)]
pub struct Held {
    pub start: Ns,
    pub end: Ns,
    pub blame: Blame,
}

impl<'a> Host<'a> {
    pub fn new(graph: &'a Graph<'a>) -> Self {
        Self { trace: graph.trace, graph }
    }

    /// When the GPU was given an operation; `Ns::MIN` if the trace lacks its call.
    pub fn submitted(&self, op: OpId) -> Ns {
        let op = &self.trace.ops[op];
        let Some(id) = op.call else { return Ns::MIN };
        let call = &self.trace.calls[id];
        let submitted = if self.submits_then_waits(id, op) { call.start } else { call.end };
        submitted.min(op.start)
    }

    /// Whether a call was held after it had submitted its operation, and not before.
    fn submits_then_waits(&self, call: CallId, op: &Op) -> bool {
        let Some(hold) = self.graph.hold(call) else { return false };
        match hold.cause {
            Cause::HostSync | Cause::LegacyStream => hold.by == Culprit::Call(call),
            Cause::PageableCopy => {
                // A profiler's upload starts after its staging.
                let is_upload = matches!(op.kind, OpKind::Copy { direction: Direction::H2d, .. });
                op.is_copy() && !(is_upload && op.timing == Timing::Profiler)
            }
            Cause::ImplicitSync | Cause::LaunchQueue | Cause::LazyLoading | Cause::DriverLock => false,
            // These hold no call that submits work.
            Cause::None
            | Cause::Allocation
            | Cause::PoolRelease
            | Cause::MpsLimit
            | Cause::EventWait
            | Cause::LaunchBound
            | Cause::WorkQueue
            | Cause::SmFull
            | Cause::Carveout
            | Cause::GridLimit
            | Cause::CopyEngine
            | Cause::HostFunction
            | Cause::TimeSlicing
            | Cause::PageMigration
            | Cause::Contention
            | Cause::Unknown => false,
        }
    }

    /// For each thread, the times for which it was held, in order.
    pub fn held_times(&self) -> IdVec<ThreadId, Vec<Held>> {
        let releases = pools::releases(self.trace);
        let mut threads = IdVec::<ThreadId, Vec<Held>>::filled(Vec::new(), self.trace.threads.len());
        for (id, call) in self.trace.calls.with_ids() {
            let Some(blame) = self.graph.hold(id).or_else(|| unexplained(id, call)) else { continue };
            let release = releases.get(&id).copied();
            threads[call.thread].push(Held { start: call.start, end: release.unwrap_or(call.end), blame });
            if let Some(start) = release {
                let blame = Blame::inferred(Cause::PoolRelease, Culprit::Call(id));
                threads[call.thread].push(Held { start, end: call.end, blame });
            }
        }
        for times in &mut threads {
            times.sort_by_key(|held| held.end);
        }
        threads
    }
}

/// A call that was slow for no reason that the trace shows. A large graph is slow to launch by itself.
fn unexplained(id: CallId, call: &Call) -> Option<Blame> {
    let is_slow = call.kind.is_cuda() && call.kind != CallKind::GraphLaunch && call.length() > SLOW;
    is_slow.then(|| Blame::inferred(Cause::Unknown, Culprit::Call(id)))
}
