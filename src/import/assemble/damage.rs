//! Leaving out the operations that cannot be right, so that one damaged record does not cost the file.

use crate::{
    base::units::{Ns, SECOND},
    import::{
        messages::Refusal,
        recording::{MISSING, RawOp, Recording},
    },
    trace::intervals::{Interval, hull},
};

const HOUR: Ns = 3600 * SECOND;
const MOST_DAYS: i64 = 7;
/// A trace that is longer has a damaged time stamp.
pub const LONGEST_TRACE: Ns = MOST_DAYS * 24 * HOUR;
/// The limit on all operations' times together, which keeps sums from overflowing.
const MOST_GPU_TIME: Ns = 1000 * LONGEST_TRACE;
/// If all other work starts later than this, a start at zero was never stamped.
const FAR_FROM_ZERO: Ns = HOUR;

/// Gives the span of the operations that are left.
pub fn remove_damaged_ops(recording: &mut Recording) -> Result<Interval, Refusal> {
    let ops = &mut recording.ops;

    let recorded = ops.len();
    if ops.iter().any(|op| [op.device, op.stream.process, op.stream.number].contains(&MISSING)) {
        remove_those_missing(ops, |op| &mut op.device);
        remove_those_missing(ops, |op| &mut op.stream.process);
        remove_those_missing(ops, |op| &mut op.stream.number);
    }
    recording.damaged_records += recorded - ops.len();

    let complete = ops.len();
    let (first, last) = hull(ops.iter().map(|op| op.time));
    if first <= 0 || last - first > LONGEST_TRACE {
        remove_unstamped(ops);
        remove_strays(ops);
    }
    recording.mistimed_records += complete - ops.len();

    if ops.is_empty() {
        return Err(why_no_work(recording));
    }
    let (first, last) = hull(ops.iter().map(|op| op.time));
    let gpu_time = ops.iter().map(|op| op.time.1 - op.time.0).fold(0, Ns::saturating_add);
    if last - first > LONGEST_TRACE || gpu_time > MOST_GPU_TIME {
        return Err(Refusal::TooLong { limit_in_days: MOST_DAYS });
    }
    Ok((first, last))
}

/// A field that no operation has is 0 for all. Where only some lack it, a guess would make up a stream or a device.
fn remove_those_missing(ops: &mut Vec<RawOp>, field: fn(&mut RawOp) -> &mut i64) {
    if ops.iter_mut().all(|op| *field(op) == MISSING) {
        for op in ops {
            *field(op) = 0;
        }
    } else {
        ops.retain_mut(|op| *field(op) != MISSING);
    }
}

/// CUPTI leaves a time stamp at zero when it could not read it.
fn remove_unstamped(ops: &mut Vec<RawOp>) {
    let first_stamped = ops.iter().map(|op| op.time.0).filter(|&start| start != 0).min();
    if first_stamped.is_some_and(|start| start > FAR_FROM_ZERO) {
        ops.retain(|op| op.time.0 != 0);
    }
}

/// Removes the operations that are days away from most others.
fn remove_strays(ops: &mut Vec<RawOp>) {
    let (first, last) = hull(ops.iter().map(|op| op.time));
    if last - first <= LONGEST_TRACE {
        return;
    }

    let mut starts: Vec<Ns> = ops.iter().map(|op| op.time.0).collect();
    let (_, &mut median, _) = starts.select_nth_unstable(ops.len() / 2);
    let usual = median - LONGEST_TRACE / 2..median + LONGEST_TRACE / 2;

    // Without a majority there is no telling which times are the wrong ones.
    let usual_ops = starts.iter().filter(|start| usual.contains(start)).count();
    if 2 * usual_ops > ops.len() {
        ops.retain(|op| usual.contains(&op.time.0));
    }
}

fn why_no_work(recording: &Recording) -> Refusal {
    let reasons = recording.diagnostics.reasons_for_no_work();
    let records = recording.mistimed_records + recording.damaged_records;
    if !reasons.is_empty() {
        Refusal::NoWorkDiagnosed { reasons }
    } else if records > 0 {
        Refusal::AllWorkDamaged { records }
    } else {
        Refusal::NoWork
    }
}
