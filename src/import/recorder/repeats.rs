//! The recorder compares the arguments of only the first few repeats of a kernel. What most of those showed holds
//! for all the launches of that kernel from that line.

use rustc_hash::FxHashMap;

use crate::{
    import::recording::{RawCall, RawOp},
    trace::Repeats,
};

/// `seen` is by correlation. The calls and the operations are one process's.
pub fn mark(seen: &FxHashMap<i64, Repeats>, calls: &[RawCall], ops: &mut [RawOp]) {
    if seen.is_empty() {
        return;
    }
    let sites: FxHashMap<_, _> =
        calls.iter().map(|call| (call.correlation, (call.place, call.inside))).collect();
    let launch = |op: &RawOp| (op.name, sites.get(&op.correlation).copied());
    let mut more_apart = FxHashMap::<_, i64>::default();
    for op in &*ops {
        if let Some(&repeats) = op.correlation.and_then(|correlation| seen.get(&correlation)) {
            *more_apart.entry(launch(op)).or_default() += if repeats == Repeats::Apart { 1 } else { -1 };
        }
    }
    for op in ops {
        op.repeats =
            more_apart.get(&launch(op)).map(|&more| if more > 0 { Repeats::Apart } else { Repeats::Chained });
    }
}
