//! A few steps stand for all in a job of millions of operations, if all its steps took as long.
//!
//! The ranks wait for each other, so a step that is slow on any rank is slow on the first.

use std::collections::{BTreeMap, HashSet};

use crate::{
    base::{quantile::median_time, units::Ns},
    import::{
        messages::JobNote,
        recording::{LocalId, RawNameId, Recording},
    },
    trace::{
        OpKind,
        intervals::{Interval, hull, length},
    },
};

/// A job of more operations is cut down to about this many, or to this many steps if those have more.
const MOST_OPERATIONS: usize = 1_000_000;
const KEPT_OPERATIONS: usize = 300_000;
const FEWEST_STEPS: usize = 3;
/// Steps are alike if each is within one part in this many of their median.
const ALIKE: Ns = 10;

/// The files are on one clock.
pub fn keep_a_few_steps(files: &mut [(String, Recording)]) -> Option<JobNote> {
    let ops: usize = files.iter().map(|(_, file)| file.ops.len()).sum();
    // Our own recordings are excerpts already.
    if ops <= MOST_OPERATIONS || files.iter().any(|(_, file)| file.recorder.is_some()) {
        return None;
    }
    let ends = ends_of_like_steps(&files[0].1)?;
    let kept = (ends.len() * KEPT_OPERATIONS / ops).max(FEWEST_STEPS);
    let first = (ends.len() - 1 - kept) / 2;
    for (_, file) in files {
        keep(file, (ends[first], ends[first + kept]));
    }
    Some(JobNote::FewSteps { kept, all: ends.len() })
}

/// By the rarest kernel that recurs. `None` unless those steps are alike, and are all that the file has.
fn ends_of_like_steps(file: &Recording) -> Option<Vec<Ns>> {
    let mut by_name = BTreeMap::<RawNameId, Vec<Ns>>::new();
    for op in file.ops.iter().filter(|op| op.kind == OpKind::Kernel) {
        by_name.entry(op.name).or_default().push(op.time.1);
    }
    let recurring = by_name.into_values().filter(|ends| ends.len() >= 2 * FEWEST_STEPS);
    let mut ends = recurring.min_by_key(|ends| (ends.len(), ends.iter().max().map(|last| -last)))?;
    ends.sort_unstable();

    let steps: Vec<Ns> = ends.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let usual = median_time(steps.clone())?;
    let outside = length(hull(file.ops.iter().map(|op| op.time))) - steps.iter().sum::<Ns>();
    let are_alike = steps.iter().all(|step| ALIKE * (step - usual).abs() <= usual);
    (are_alike && outside <= usual + usual / ALIKE).then_some(ends)
}

fn keep(file: &mut Recording, (from, to): Interval) {
    file.ops.retain(|op| (from..to).contains(&op.time.0));
    let kept: HashSet<LocalId> =
        file.ops.iter().filter_map(|op| Some(LocalId::new(op.process(), op.correlation?))).collect();
    let submitting = file
        .calls
        .iter()
        .filter(|call| call.correlation.is_some_and(|id| kept.contains(&LocalId::new(call.process(), id))));
    let since = submitting.map(|call| call.time.0).fold(from, Ns::min);
    file.calls.retain(|call| (since..to).contains(&call.time.0));
    file.ranges.retain(|range| range.time.1 > since && range.time.0 < to);
    file.communications.retain(|id, _| kept.contains(id));
    file.ops.shrink_to_fit();
    file.calls.shrink_to_fit();
}
