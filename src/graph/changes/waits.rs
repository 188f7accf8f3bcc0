//! The fixes that take a wait away: `no_sync`, `no_free`, `preloaded` and `more_connections`.

use super::{changed::Changed, pinning};
use crate::{
    base::{
        ids::IdVec,
        units::{MS, Ns},
    },
    graph::{replay::Replay, traced::Traced},
    hardware::variables::MOST_CONNECTIONS,
    trace::{CallId, CallKind, Cause, Direction, OpKind, ThreadId},
};

/// A free or an allocation that takes longer, apart from its wait, is setting up a context or a library.
const LONGEST_FREE: Ns = 100 * MS;

/// The calls between the first that submits work and the last. No other can change the span.
pub fn inside_window(traced: &Traced<'_>) -> impl Iterator<Item = CallId> + use<> {
    let calls = traced.replay.plan.calls.ids();
    let first = calls.clone().position(|call| traced.op_of(call).is_some()).unwrap_or(0);
    let count = calls.clone().rposition(|call| traced.op_of(call).is_some()).map_or(0, |last| last + 1);
    calls.take(count).skip(first)
}

/// Drops the parts of calls in which the host was only held, for this cause.
pub fn drop_holds(cause: Cause, traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    let mut changed = Vec::new();
    for call in inside_window(traced) {
        if traced.held_by(call) == Some(cause)
            && traced.op_of(call).is_none()
            && let Some(origin) = traced.origin(call).filter(|origin| !origin.kind.orders_streams())
        {
            replay.drop_call(call);
            changed.push(Changed::call(origin));
        }
    }
    changed
}

/// Gives the operations that waited for this cause their usual latencies.
pub fn drop_kept_waits(cause: Cause, traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    let mut changed = Vec::new();
    for &(op, _) in traced.kept_waits.iter().filter(|(_, kept)| *kept == cause) {
        let timing = &mut replay.timings.ops[op];
        timing.latency = timing.latency.min(traced.usual.latency);
        timing.gap = timing.gap.min(traced.usual.gap);
        changed.push(Changed::op(traced.trace, op));
    }
    changed
}

/// A read is a plain `cudaMemcpy`, or a download with a sync straight after it, as in `.item()`. An
/// asynchronous copy that only its pageable memory makes wait is left to `pinned`.
pub fn drop_syncs(traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    let mut changed = Vec::new();
    let mut last_download: IdVec<ThreadId, Option<CallId>> = IdVec::filled(None, replay.plan.threads.len());
    let last_inside = inside_window(traced).last();
    for call in inside_window(traced) {
        let Some(origin) = traced.origin(call) else { continue };
        let thread = replay.plan.calls[call].thread;
        let download = last_download[thread].take();
        let kind = traced.op_of(call).map(|op| traced.trace.ops[op].kind);
        if origin.kind == CallKind::Sync {
            replay.drop_call(call);
            changed.push(Changed::call(origin));
            if let Some(download) = download {
                stop_blocking(download, traced, replay);
                // Into pageable memory it is the copy that waits, and the sync after it is short.
                if traced.held_by(download) == Some(Cause::PageableCopy) {
                    changed.extend(traced.origin(download).map(Changed::call));
                }
            }
        } else if origin.kind == CallKind::BlockingCopy && Some(call) != last_inside {
            // The host itself stages an upload from pageable memory, for as long as that is not pinned.
            let is_staged = kind == Some(OpKind::Copy { direction: Direction::H2d, pageable: true });
            if !is_staged || replay.is_pinned {
                stop_blocking(call, traced, replay);
                changed.push(Changed::call(origin));
            }
        } else if let Some(OpKind::Copy { direction: Direction::D2h, .. }) = kind {
            last_download[thread] = Some(call);
        } else if traced.held_by(call) == Some(Cause::HostSync) && Some(call) != last_inside {
            // A launch that waits, as under CUDA_LAUNCH_BLOCKING.
            replay.make_asynchronous(call, traced.usual.launch);
            changed.push(Changed::call(origin));
        }
    }
    changed
}

/// A download to pageable memory always holds the host, so one that no longer does is to pinned memory.
fn stop_blocking(copy: CallId, traced: &Traced<'_>, replay: &mut Replay) {
    replay.make_asynchronous(copy, traced.usual.launch);
    if let Some(op) = traced.op_of(copy)
        && traced.trace.ops[op].kind == (OpKind::Copy { direction: Direction::D2h, pageable: true })
    {
        pinning::run_at_pinned_rate(op, Direction::D2h, traced, replay);
    }
}

/// An allocation after the first free is taken to replace what was freed.
pub fn drop_frees(traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    let mut changed = Vec::new();
    for call in inside_window(traced) {
        let Some(origin) = traced.origin(call) else { continue };
        let timing = replay.timings.calls[call];
        let sets_up = timing.cost + timing.tail > LONGEST_FREE;
        let replaces_freed = origin.kind == CallKind::Alloc && !changed.is_empty();
        if (origin.kind == CallKind::Free || replaces_freed) && !sets_up {
            replay.drop_call(call);
            changed.push(Changed::call(origin));
        }
    }
    if !changed.is_empty() {
        drop_holds(Cause::ImplicitSync, traced, replay);
    }
    changed
}

pub fn preload(traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    let mut changed = drop_holds(Cause::LazyLoading, traced, replay);
    let waited = drop_kept_waits(Cause::LazyLoading, traced, replay);
    if changed.is_empty() {
        changed = waited;
    }
    changed
}

pub fn add_connections(traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    if traced.trace.connections == Some(MOST_CONNECTIONS) {
        return Vec::new();
    }
    let mut changed = drop_kept_waits(Cause::WorkQueue, traced, replay);
    if changed.is_empty() && traced.shares_queues() {
        // The queues held nothing up, but they may once another fix lets more work be pending.
        changed = traced.trace.ops.ids().map(|op| Changed::op(traced.trace, op)).collect();
    }
    if !changed.is_empty() {
        replay.use_queues(MOST_CONNECTIONS);
    }
    changed
}
