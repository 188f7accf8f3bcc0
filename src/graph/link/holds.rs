//! What held the host in each call.
//!
//! Each way in which a call can be held is one function. To add a cause, write another, and give it
//! its place in [`RULES`].

use super::{
    Edge, EdgeKind, Graph,
    backlog::Backlog,
    driver_lock, quickest,
    tolerances::{
        CHANCE_OVERLAP, ENTRY_SLACK, FULL_OF_HOST_FUNCS, FULL_QUEUE, LAUNCHES_IF_BLOCKED, LAUNCHES_IF_SLOW,
        MOST_CALL_OVER_OP, QUICK_LAUNCH_LEAST, QUICK_LAUNCH_MOST, QUICK_LAUNCH_USUAL, RELEASE,
    },
};
use crate::{
    base::{ids::IdVec, units::Ns},
    graph::blame::{Blame, Circumstance, Culprit},
    trace::{Call, CallId, CallKind, Cause, NameId, Op, OpId, OpKind, Timing, Trace},
};

/// For each call, what held the host in it, if anything did.
pub type Holds = IdVec<CallId, Option<Blame>>;

type Rule = fn(&Facts<'_>) -> Option<Blame>;

/// The first that applies gives the cause.
const RULES: [Rule; 13] = [
    explicit_sync,
    module_load,
    free_that_synchronizes,
    allocation,
    other_call_that_synchronizes,
    copy_behind_legacy_stream,
    pageable_copy,
    blocking_copy,
    wait_for_own_op,
    full_launch_queue,
    too_many_timing_events,
    copy_that_was_staged,
    first_launch_of_kernel,
];

/// What held each call of a trace, once the operations' edges are known.
pub fn of_calls(graph: &Graph<'_>) -> Holds {
    let trace = graph.trace;
    let submitted_ops = op_of_each_call(trace);
    let first_uses = first_use_of_each_name(trace);
    let backlogs = Backlog::by_process(trace, |_| true);
    let host_funcs = Backlog::by_process(trace, |op| op.kind == OpKind::HostFunc);
    let quick_launch = quick_launch(trace);

    let mut holds = Holds::filled(None, trace.calls.len());
    for (id, call) in trace.calls.with_ids() {
        if !call.kind.is_cuda() {
            continue;
        }
        let facts = Facts {
            trace,
            id,
            call,
            op: submitted_ops[id].map(|op| &trace.ops[op]),
            behind: submitted_ops[id].and_then(|op| graph.follows[op]),
            backlog: backlogs.get(&trace.threads[call.thread].process),
            host_funcs: host_funcs.get(&trace.threads[call.thread].process),
            first_uses: &first_uses,
            quick_launch,
        };
        holds[id] = RULES.iter().find_map(|rule| rule(&facts));
    }
    driver_lock::blame_keepers(trace, &submitted_ops, &mut holds);
    holds
}

/// What a trace shows about one call.
struct Facts<'a> {
    trace: &'a Trace,
    id: CallId,
    call: &'a Call,
    /// The last operation that it submitted, and what that was ordered behind.
    op: Option<&'a Op>,
    behind: Option<Edge>,
    /// That of its process.
    backlog: Option<&'a Backlog>,
    host_funcs: Option<&'a Backlog>,
    first_uses: &'a IdVec<NameId, Ns>,
    quick_launch: Ns,
}

impl Facts<'_> {
    fn is_copy(&self) -> bool {
        matches!(self.call.kind, CallKind::Copy | CallKind::BlockingCopy)
    }

    fn has_blocked(&self) -> bool {
        self.call.length() > LAUNCHES_IF_BLOCKED * self.quick_launch
    }

    fn is_slow(&self) -> bool {
        self.call.length() > LAUNCHES_IF_SLOW * self.quick_launch
    }

    fn is_long(&self) -> bool {
        self.call.length() > RELEASE
    }

    /// Whether all the work that was pending when the call began ended during it.
    fn drained_the_gpu(&self) -> bool {
        self.backlog.is_some_and(|backlog| backlog.drained_at(self.call).is_some())
    }

    fn observed(&self, cause: Cause) -> Blame {
        Blame::observed(cause, Culprit::Call(self.id))
    }

    fn inferred(&self, cause: Cause) -> Blame {
        Blame::inferred(cause, Culprit::Call(self.id))
    }
}

fn explicit_sync(facts: &Facts<'_>) -> Option<Blame> {
    (facts.call.kind == CallKind::Sync).then(|| facts.observed(Cause::HostSync))
}

fn module_load(facts: &Facts<'_>) -> Option<Blame> {
    let held = facts.call.kind == CallKind::Load && facts.has_blocked();
    held.then(|| facts.observed(Cause::LazyLoading))
}

fn free_that_synchronizes(facts: &Facts<'_>) -> Option<Blame> {
    let held = facts.call.kind == CallKind::Free && facts.drained_the_gpu();
    held.then(|| facts.observed(Cause::ImplicitSync))
}

/// No allocation waits for the GPU, but one can take long. So can a free that has nothing to wait for.
fn allocation(facts: &Facts<'_>) -> Option<Blame> {
    if !matches!(facts.call.kind, CallKind::Alloc | CallKind::Free | CallKind::Pool) || !facts.is_slow() {
        return None;
    }
    let blame = facts.observed(Cause::Allocation);
    Some(if facts.call.kind == CallKind::Pool { blame.given(Circumstance::PoolGrowth) } else { blame })
}

/// A call that is not known to synchronize, but returned just as the GPU ran dry.
fn other_call_that_synchronizes(facts: &Facts<'_>) -> Option<Blame> {
    if facts.call.kind != CallKind::Other || !facts.is_long() {
        return None;
    }
    let drained = facts.backlog?.drained_at(facts.call)?;
    (facts.call.end - drained < RELEASE).then(|| facts.inferred(Cause::ImplicitSync))
}

/// A copy that the host waits for, and that itself waited at the legacy stream's fence.
fn copy_behind_legacy_stream(facts: &Facts<'_>) -> Option<Blame> {
    if !facts.is_copy() {
        return None;
    }
    let call = facts.call;
    let op = facts.op?;
    let fence = facts.behind.filter(|before| before.kind == EdgeKind::LegacyFence)?;
    let opened = facts.trace.ops[fence.from].end;

    let host_waits = op.is_pageable() || call.kind == CallKind::BlockingCopy;
    let opened_during_call = call.start + ENTRY_SLACK < opened && opened <= call.end;
    let held = host_waits && opened_during_call && op.start <= call.end;
    held.then(|| facts.observed(Cause::LegacyStream))
}

fn pageable_copy(facts: &Facts<'_>) -> Option<Blame> {
    let held = facts.is_copy() && facts.op?.is_pageable();
    held.then(|| facts.observed(Cause::PageableCopy))
}

fn blocking_copy(facts: &Facts<'_>) -> Option<Blame> {
    let held = facts.call.kind == CallKind::BlockingCopy && facts.has_blocked();
    held.then(|| facts.observed(Cause::HostSync))
}

/// A call that returned only when its operation had ended, as under `CUDA_LAUNCH_BLOCKING`.
fn wait_for_own_op(facts: &Facts<'_>) -> Option<Blame> {
    let op = facts.op?;
    let length = facts.call.length();
    let held =
        op.end <= facts.call.end && length > CHANCE_OVERLAP && length <= MOST_CALL_OVER_OP * op.length();
    held.then(|| facts.observed(Cause::HostSync))
}

fn full_launch_queue(facts: &Facts<'_>) -> Option<Blame> {
    let held = facts.is_slow() && facts.backlog?.pending(facts.call.start) >= FULL_QUEUE;
    held.then(|| facts.inferred(Cause::LaunchQueue))
}

/// A profiler does not say which events keep time.
fn too_many_timing_events(facts: &Facts<'_>) -> Option<Blame> {
    let held = matches!(facts.call.kind, CallKind::TimingRecord | CallKind::Record)
        && facts.is_long()
        && facts.host_funcs?.pending(facts.call.start) >= FULL_OF_HOST_FUNCS;
    held.then(|| facts.inferred(Cause::LaunchQueue).given(Circumstance::TimingEvents))
}

/// An asynchronous copy that waits has a host end that the driver must stage, whatever its label.
fn copy_that_was_staged(facts: &Facts<'_>) -> Option<Blame> {
    if facts.call.kind != CallKind::Copy || !facts.is_long() {
        return None;
    }
    let held = match facts.op {
        Some(op) => {
            let crosses_bus = op.kind.uses_copy_engine() && !op.is_peer_copy();
            op.timing == Timing::Profiler
                && crosses_bus
                && op.end <= facts.call.end
                && facts.drained_the_gpu()
        }
        None => facts.backlog.is_some(),
    };
    held.then(|| facts.inferred(Cause::PageableCopy))
}

/// The driver loads a kernel at its first launch, and waits for the GPU to do so.
fn first_launch_of_kernel(facts: &Facts<'_>) -> Option<Blame> {
    if facts.call.kind != CallKind::Launch || !facts.is_long() {
        return None;
    }
    let is_first = facts.first_uses[facts.op?.name] == facts.call.start;
    (is_first && facts.drained_the_gpu()).then(|| facts.inferred(Cause::LazyLoading))
}

fn op_of_each_call(trace: &Trace) -> IdVec<CallId, Option<OpId>> {
    let mut ops = IdVec::<CallId, _>::filled(None, trace.calls.len());
    for (id, op) in trace.ops.with_ids() {
        if let Some(call) = op.call {
            ops[call] = Some(id);
        }
    }
    ops
}

/// When the first call that submitted an operation of each name began.
fn first_use_of_each_name(trace: &Trace) -> IdVec<NameId, Ns> {
    let mut first_uses = IdVec::<NameId, Ns>::filled(Ns::MAX, trace.names.len());
    for op in &trace.ops {
        if let Some(call) = trace.call(op) {
            first_uses[op.name] = first_uses[op.name].min(call.start);
        }
    }
    first_uses
}

/// What a launch costs the host when nothing holds it.
fn quick_launch(trace: &Trace) -> Ns {
    let launches = trace.calls.iter().filter(|call| call.kind == CallKind::Launch);
    quickest(launches.map(Call::length).collect())
        .map_or(QUICK_LAUNCH_USUAL, |quick| quick.clamp(QUICK_LAUNCH_LEAST, QUICK_LAUNCH_MOST))
}
