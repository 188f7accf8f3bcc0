//! When a memset or a device copy really began.
//!
//! The driver runs each as a kernel of its own, which needs room on the SMs. The event before it tells
//! only when it was ready, so a wait for room would read as running.

use crate::{
    base::units::{Ns, US},
    graph::causes::is_gpu_full,
    trace::{Op, OpId, Timing, Trace},
};

/// An operation that took this much longer than alone may have waited.
const LEAST_WAIT: Ns = 25 * US;

/// Moves the start of each that found the SMs full to when it can have had room. It needs the times
/// alone. Gives whether any moved.
pub fn skip_waits_for_room(trace: &mut Trace) -> bool {
    let mut suspects: Vec<OpId> = trace.ops.ids().filter(|&op| may_have_waited(&trace.ops[op])).collect();
    if suspects.is_empty() {
        return false;
    }
    suspects.sort_by_key(|&op| trace.ops[op].start);
    let mut kernels: Vec<OpId> = trace.ops.ids().filter(|&op| trace.ops[op].is_kernel()).collect();
    kernels.sort_by_key(|&op| trace.ops[op].start);
    let mut kernel_ends: Vec<Ns> = kernels.iter().map(|&op| trace.ops[op].end).collect();
    kernel_ends.sort_unstable();

    let mut any_moved = false;
    let mut to_start = kernels.into_iter().peekable();
    let mut running = Vec::new();
    for id in suspects {
        let Op { start, end, alone, .. } = trace.ops[id];
        // A kernel that was launched just before it stamps its start a little after the event.
        while let Some(kernel) = to_start.next_if(|&kernel| trace.ops[kernel].start <= start + LEAST_WAIT) {
            running.push(kernel);
        }
        running.retain(|&kernel| trace.ops[kernel].end > start + LEAST_WAIT);
        if !is_gpu_full(trace, &running) {
            continue;
        }
        let ended = &kernel_ends[..kernel_ends.partition_point(|&time| time <= end)];
        if let Some(&room_at) = ended.last().filter(|&&time| time > start) {
            trace.ops[id].start = room_at.min(end - alone.unwrap_or(0));
            any_moved = true;
        }
    }
    any_moved
}

fn may_have_waited(op: &Op) -> bool {
    op.kind.is_driver_kernel()
        && op.timing == Timing::Events
        && op.alone.is_some_and(|alone| op.length() > alone + LEAST_WAIT)
}
