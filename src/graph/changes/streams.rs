//! The fixes for the legacy default stream: `own_stream` and `non_blocking`.

use super::changed::Changed;
use crate::{
    base::ids::IdVec,
    graph::{replay::Replay, traced::Traced},
    plan::{Action, Plan},
    trace::{OpId, StreamId, StreamKind, ThreadId, Trace},
};

/// Parts of the names of NVIDIA's library kernels.
const LIBRARY_KERNELS: [&str; 10] =
    ["cublas", "gemm", "gemv", "cutlass", "nvjet", "cusolver", "cusparse", "cudnn", "fft", "trsm"];

fn is_legacy(plan: &Plan, stream: StreamId) -> bool {
    plan.streams[stream].kind == StreamKind::Legacy
}

fn legacy_ops(plan: &Plan) -> Vec<OpId> {
    plan.ops.ids().filter(|&op| is_legacy(plan, plan.ops[op].stream)).collect()
}

fn has_fenced_work(plan: &Plan) -> bool {
    plan.ops.iter().any(|op| plan.streams[op.stream].kind.is_fenced())
}

/// Work moves to the stream that its thread last submitted to, or with none yet, to the first that it will.
pub fn move_off_legacy(traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    let plan = &mut replay.plan;
    // In PyTorch the legacy stream is the main one, beside non-blocking ones. Nothing strayed there.
    let is_main_stream = 2 * legacy_ops(plan).len() > plan.ops.len() && !has_fenced_work(plan);
    if is_main_stream {
        return Vec::new();
    }
    let mut current: IdVec<ThreadId, Option<StreamId>> = IdVec::filled(None, plan.threads.len());
    for call in plan.calls.iter().rev() {
        if let Action::Submit(op) = call.action
            && !is_legacy(plan, plan.ops[op].stream)
        {
            current[call.thread] = Some(plan.ops[op].stream);
        }
    }
    let mut changed = Vec::new();
    for id in plan.calls.ids() {
        let thread = plan.calls[id].thread;
        let Some(used) = plan.stream_of(plan.calls[id].action) else { continue };
        let target = current[thread].filter(|_| is_legacy(plan, used));
        match (&mut plan.calls[id].action, target) {
            (Action::Submit(op), Some(target)) => {
                plan.ops[*op].stream = target;
                changed.push(Changed::op(traced.trace, *op));
            }
            (Action::Submit(_), None) if plan.streams[used].kind != StreamKind::Legacy => {
                current[thread] = Some(used);
            }
            (
                Action::Record { stream, .. } | Action::Wait { stream, .. } | Action::SyncStream { stream },
                Some(target),
            ) => *stream = target,
            _ => {}
        }
    }
    changed
}

/// A library that was left on the legacy stream works on the other streams' data, and only the fence keeps
/// that in order. Taking the fence away would be a race, so there this fix does not apply.
pub fn make_non_blocking(traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    let fencing = legacy_ops(&replay.plan);
    let plan = &mut replay.plan;
    // A per-thread default stream is fenced too, but nobody creates it, so it takes no flag.
    let has_blocking_work = plan.ops.iter().any(|op| plan.streams[op.stream].kind == StreamKind::Blocking);
    if !has_blocking_work || fencing.iter().any(|&op| is_library_kernel(traced.trace, op)) {
        return Vec::new();
    }
    for stream in plan.streams.iter_mut().filter(|stream| stream.kind == StreamKind::Blocking) {
        stream.kind = StreamKind::NonBlocking;
    }

    let mut changed: Vec<Changed> = fencing.into_iter().map(|op| Changed::op(traced.trace, op)).collect();
    for (id, call) in plan.calls.with_ids() {
        if let Action::Record { stream, .. } | Action::Wait { stream, .. } = call.action
            && is_legacy(plan, stream)
        {
            changed.extend(traced.origin(id).map(Changed::call));
        }
    }
    changed
}

fn is_library_kernel(trace: &Trace, op: OpId) -> bool {
    let name = trace.name(trace.ops[op].name);
    trace.ops[op].is_kernel() && LIBRARY_KERNELS.iter().any(|part| name.contains(part))
}
