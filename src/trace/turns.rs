//! Processes without MPS take turns on a GPU, also in the middle of a kernel, and CUPTI does not show when.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::units::Ns,
    trace::{OpId, OpKind, Preemption, ProcessId, Trace},
};

/// Work that needs the SMs. Of all that is under way, the greatest is taken to run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    /// The analysis never switches the driver's short kernels off.
    is_driver_kernel: bool,
    start: Ns,
    op: OpId,
    process: ProcessId,
}

/// When each process was off the GPU. Where several have kernels under way, the one that started a kernel
/// last is taken to run. The busy time is right whichever it really was.
pub fn preemptions(trace: &Trace) -> Vec<Preemption> {
    let mut under_way = BTreeSet::<Claim>::new();
    let mut by_process = BTreeMap::<ProcessId, usize>::new();
    let mut preemptions = Vec::new();
    let mut since = Ns::MIN;
    for (time, claim) in starts_and_ends(trace) {
        if let Some(running) = under_way.last().filter(|_| since < time) {
            for &process in by_process.keys().filter(|&&process| process != running.process) {
                preemptions.push(Preemption { process, start: since, end: time });
            }
        }
        since = time;

        let count = by_process.entry(claim.process).or_default();
        if time == claim.start {
            under_way.insert(claim);
            *count += 1;
        } else {
            under_way.remove(&claim);
            *count -= 1;
            by_process.retain(|_, count| *count > 0);
        }
    }
    preemptions
}

fn starts_and_ends(trace: &Trace) -> Vec<(Ns, Claim)> {
    let mut changes = Vec::new();
    for (id, op) in trace.ops.with_ids() {
        let is_driver_kernel = op.kind.is_driver_kernel();
        if op.start < op.end && (op.kind == OpKind::Kernel || is_driver_kernel) {
            let claim =
                Claim { is_driver_kernel, start: op.start, op: id, process: trace.stream(op).process };
            changes.extend([(op.start, claim), (op.end, claim)]);
        }
    }
    // One device's turns, and then the next one's.
    changes.sort_unstable_by_key(|&(time, claim)| (trace.device_of(trace.ops[claim.op].stream), time, claim));
    changes
}
