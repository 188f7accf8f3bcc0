//! The collectives that lack a member.
//!
//! One that lacks it because that member's trace begins later, or ends sooner, narrows the part that is analyzed.
//! One that lacks it anywhere else is a mismatch, and many of those mean that the files are of different runs.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::kernels::{Found, Lane, Member, Part, extent};
use crate::{
    base::units::Ns,
    import::{
        messages::JobRefusal,
        names,
        recording::{RawNames, Recording},
    },
    trace::intervals::{Interval, Intervals, hull},
};

/// Files are not of one run if more of a rank's collectives than one in this many lack a partner.
const MOST_UNMATCHED: usize = 4;
/// Or if the time that they have in common holds fewer than one in this many of the shortest one's.
const LEAST_IN_COMMON: usize = 3;

/// The collectives that lack a member whose trace is there.
pub struct Gaps<'a> {
    pub common: Interval,
    /// How many lie outside that.
    pub cut: usize,
    /// A kernel of each of the others.
    pub unmatched: Vec<Part<'a>>,
}

impl<'a> Gaps<'a> {
    pub fn find(
        found: &[Found<'a>],
        lanes: &[Lane],
        expects_partner: bool,
        between_bursts: &Intervals,
    ) -> Self {
        let mut extents = HashMap::<Member, Interval>::new();
        for lane in lanes {
            let known = extents.entry(lane.member).or_insert(extent(lane));
            *known = hull([*known, extent(lane)].into_iter());
        }
        let last_to_begin = extents.values().map(|extent| extent.0).max().unwrap_or(0);
        let first_to_end = extents.values().map(|extent| extent.1).min().unwrap_or(0);
        // Jobs that ran one after the other have no common part.
        let can_cut = last_to_begin < first_to_end;

        // A send may end long before its receive begins, so there the order tells an edge, and not the time.
        let mut paired = HashMap::<usize, (usize, usize)>::new();
        for part in found.iter().filter(|each| each.parts.len() > 1).flat_map(|each| &each.parts) {
            let (first, last) = paired.entry(part.lane.kernels[0].op).or_insert((part.index, part.index));
            (*first, *last) = (part.index.min(*first), part.index.max(*last));
        }

        let mut common = (Ns::MIN, Ns::MAX);
        let mut lacking = Vec::new();
        for each in found {
            let present: HashSet<Member> = each.parts.iter().map(|part| part.lane.member).collect();
            let absent = each.group.iter().filter(|lane| !present.contains(&lane.member));
            let mut theirs: Vec<Interval> = absent.map(|lane| extents[&lane.member]).collect();
            if theirs.is_empty() && each.parts.len() == 1 && expects_partner && each.group[0].size != Some(1)
            {
                theirs.push((last_to_begin, first_to_end));
            }
            if theirs.is_empty() || between_bursts.contains(each.last_to_start().time.0) {
                continue;
            }

            let kernel = each.last_to_start();
            let (start, end) = hull(each.parts.iter().map(|part| part.kernel().time));
            let middle = kernel.time.0.midpoint(kernel.time.1);
            let part = each.parts[0];
            let paired = paired.get(&part.lane.kernels[0].op).filter(|_| !kernel.pattern.waits_for_all());
            let is_early =
                paired.is_some_and(|&(first, _)| part.index < first && first < part.lane.kernels.len() / 2);
            let is_late =
                paired.is_some_and(|&(_, last)| part.index > last && last >= part.lane.kernels.len() / 2);
            if can_cut && (is_early || theirs.iter().any(|extent| middle < extent.0)) {
                common.0 = common.0.max(end);
            } else if can_cut && (is_late || theirs.iter().any(|extent| kernel.time.1 > extent.1)) {
                common.1 = common.1.min(start);
            }
            lacking.push(((start, end), each.parts[0]));
        }

        if common.0 >= common.1 {
            common = (Ns::MIN, Ns::MAX);
        }
        lacking.sort_by_key(|&(time, _)| time);
        let all = lacking.len();
        lacking.retain(|(time, _)| (common.0..common.1).contains(&time.0));
        Self {
            common,
            cut: all - lacking.len(),
            unmatched: lacking.into_iter().map(|(_, part)| part).collect(),
        }
    }
}

/// Some shift of the clocks always makes a few ends coincide. In one run, it does so for all.
pub fn check_one_run(
    found: &[Found<'_>],
    gaps: &Gaps<'_>,
    recording: &Recording,
    names: &RawNames,
) -> Result<(), JobRefusal> {
    #[derive(Default)]
    struct Tally {
        all: usize,
        in_common: usize,
        unmatched: usize,
        compared: usize,
        ending_apart: usize,
    }
    let unmatched: HashSet<usize> = gaps.unmatched.iter().map(|part| part.kernel().op).collect();
    let mut tallies = BTreeMap::<Member, Tally>::new();
    for each in found {
        let first = each.parts[0].kernel();
        let is_in_common = (gaps.common.0..gaps.common.1).contains(&each.last_to_start().time.0);
        for (position, part) in each.parts.iter().enumerate() {
            let tally = tallies.entry(part.lane.member).or_default();
            tally.all += 1;
            tally.in_common += usize::from(is_in_common);
            // Sends with no names may be beyond matching in one run too.
            let can_be_judged = each.is_named() || first.pattern.waits_for_all();
            tally.unmatched += usize::from(can_be_judged && unmatched.contains(&first.op));
            if position > 0 && first.pattern.waits_for_all() {
                tally.compared += 1;
                tally.ending_apart += usize::from(!part.kernel().ends_with(first));
            }
        }
    }

    check_files_meet(found, recording)?;

    let fewest = tallies.values().map(|tally| tally.all).min().unwrap_or(0);
    for (member, tally) in &tallies {
        let is_unmatched = tally.unmatched > 1 && MOST_UNMATCHED * tally.unmatched > tally.in_common;
        let has_little_in_common = tally.all == fewest && LEAST_IN_COMMON * tally.in_common < tally.all;
        if is_unmatched || has_little_in_common || 2 * tally.ending_apart > tally.compared {
            let own = gaps.unmatched.iter().find(|part| part.lane.member == *member);
            return Err(JobRefusal::DifferentRuns {
                file: recording.file_of(member.process).to_owned(),
                fitting: tally.in_common.saturating_sub(tally.unmatched + tally.ending_apart),
                all: tally.all,
                first_unmatched: own.map(|&part| describe(part, recording, names).1),
            });
        }
    }
    Ok(())
}

/// A file that does not give its ranks may hold a whole job, a few of whose ends another's meet by chance.
fn check_files_meet(found: &[Found<'_>], recording: &Recording) -> Result<(), JobRefusal> {
    let file = |part: &Part<'_>| recording.process_files.get(&part.lane.member.process).copied().unwrap_or(0);
    let mut shared = HashMap::<usize, usize>::new();
    let mut meets_others = vec![false; recording.files.len()];
    for each in found {
        let is_shared = each.parts.iter().any(|part| file(part) != file(&each.parts[0]));
        for part in &each.parts {
            let of_lane = shared.entry(part.lane.kernels[0].op).or_default();
            *of_lane += usize::from(is_shared);
            meets_others[file(part)] |= recording.ranks.contains_key(&part.lane.member.process)
                || LEAST_IN_COMMON * *of_lane >= part.lane.kernels.len();
        }
    }
    match meets_others.iter().position(|&meets| !meets).filter(|_| !found.is_empty()) {
        Some(apart) => {
            let files = [usize::from(apart == 0), apart].map(|file| recording.files[file].clone());
            Err(JobRefusal::NothingShared { files })
        }
        None => Ok(()),
    }
}

/// A kernel's rank, and its name.
pub fn describe(part: Part<'_>, recording: &Recording, names: &RawNames) -> (Option<u32>, String) {
    let rank = recording.ranks.get(&part.lane.member.process).map(|rank| rank.rank);
    (rank, names::short_kernel(&names[recording.ops[part.kernel().op].name]))
}
