//! Which kernels, on one clock, are one collective.
//!
//! 1. Lanes form groups: by the communicator that the profiler names, or else because their kernels keep ending
//!    together.
//! 2. In a group, kernels are paired in order. Their times say where each lane begins, and catch a lost record.
//! 3. A stream may serve several communicators, so what no name ties down is also joined by time alone.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use super::{
    gaps::{Gaps, check_one_run, describe},
    kernels::{self, Channel, Found, Kernel, Lane, Member, Part, SLACK, extent, spread},
    ranks,
};
use crate::{
    base::{
        quantile::median_time,
        units::{Ns, SECOND},
    },
    import::{
        messages::{JobNote, JobRefusal, JobWarning},
        names::Pattern,
        recording::{RawNames, Recording},
    },
    trace::intervals::{Interval, Intervals},
};

/// Two streams serve one communicator if this share of their kernels pair up, and this share of the pairs end
/// together.
#[derive(Clone, Copy)]
struct Agreement {
    paired: f64,
    ending_together: f64,
}

const CLOSE: Agreement = Agreement { paired: 0.99, ending_together: 0.95 };
const ROUGH: Agreement = Agreement { paired: 0.8, ending_together: 0.4 };
/// So many kernels are tried before all are.
const QUICK_LOOK: usize = 8;
/// How many kernels to either side of a time are looked at for a partner.
const NEARBY: usize = 3;
/// No more kernels without a partner are passed in looking for one that has, which keeps the cost linear.
const LONGEST_RUN: usize = 64;
/// A kernel runs at most about this long after its launch was recorded, or counted.
const RUN_AHEAD: Ns = SECOND;

#[derive(Debug)]
pub struct RawCollective {
    /// Positions in the recording's operations.
    pub ops: Vec<usize>,
    pub is_whole: bool,
    /// These are as in [`crate::trace::Collective`].
    pub is_send: bool,
    pub after: Option<usize>,
}

#[derive(Debug)]
pub struct Matched {
    pub collectives: Vec<RawCollective>,
    /// Work that starts outside this is not in every rank's trace.
    pub common: Interval,
    /// When work may have run whose launch was only counted.
    pub between_bursts: Intervals,
    pub missing: Option<JobWarning>,
    pub unmatched: Option<JobWarning>,
    pub notes: Vec<JobNote>,
}

pub fn match_collectives(recording: &mut Recording, names: &RawNames) -> Result<Matched, JobRefusal> {
    let mut lanes = kernels::lanes(recording, names);
    if recording.recorder.is_some()
        && !recording.communications.is_empty()
        && !kernels::are_numbered_alike(&lanes)
    {
        recording.communications.clear();
        lanes = kernels::lanes(recording, names);
    }
    let recording = &*recording;
    let groups = groups(&lanes);
    let mut found: Vec<Found<'_>> = groups.iter().flat_map(|group| in_order(group)).collect();
    join_by_time(&mut found);
    join_early_sends(&mut found);

    let missing = ranks::missing(recording);
    let members: BTreeSet<Member> = lanes.iter().map(|lane| lane.member).collect();
    // With no names and ranks missing, a kernel's partners may all be among those.
    let expects_partner = members.len() > 1 && missing.is_none();
    let counted =
        recording.counted.iter().map(|(_, counted)| (counted.start - RUN_AHEAD, counted.end + RUN_AHEAD));
    let between_bursts: Intervals = counted.collect();
    let gaps = Gaps::find(&found, &lanes, expects_partner, &between_bursts);
    if recording.files.len() > 1 {
        check_one_run(&found, &gaps, recording, names)?;
    }

    let mut matched = Matched {
        collectives: Vec::new(),
        common: gaps.common,
        between_bursts: between_bursts.clone(),
        missing: None,
        unmatched: None,
        notes: Vec::new(),
    };
    for each in &found {
        let is_whole = match each.group[0].size {
            Some(size) if each.parts.len() > 1 || size == 1 => each.parts.len() >= size as usize,
            // A rank that was only counting just then is not missing.
            _ if between_bursts.contains(each.last_to_start().time.0) => expects_partner,
            _ => expects_partner && each.parts.len() >= each.group.len().max(2),
        };
        let first = each.parts[0].kernel();
        // With no name, an all-to-all is told from sends only by having more than two ranks.
        let is_send = first.is_send.is_some()
            || first.pattern == Pattern::SendRecv
                && !each.is_named()
                && each.parts.len() < members.len().max(3);
        let mut after = None;
        for wave in waves(each) {
            let ops: Vec<usize> = wave.iter().map(|kernel| kernel.op).collect();
            let first = ops[0];
            matched.collectives.push(RawCollective { ops, is_whole, is_send, after });
            after = after.or(Some(first));
        }
    }

    if members.len() == 1 && matched.collectives.iter().any(|collective| !collective.is_whole) {
        let rank = members.first().and_then(|member| recording.ranks.get(&member.process));
        matched.missing = Some(JobWarning::LoneRank { rank: rank.map(|rank| (rank.rank, rank.world)) });
    } else if !members.is_empty() {
        matched.missing = missing;
    }
    if let Some(first) = gaps.unmatched.first() {
        let (rank, kernel) = describe(*first, recording, names);
        matched.unmatched = Some(JobWarning::Unmatched { kernels: gaps.unmatched.len(), rank, kernel });
    }
    if gaps.cut > 0 {
        matched.notes.push(JobNote::CommonPart { left_out: gaps.cut });
    }
    Ok(matched)
}

/// A sender, or a broadcast's root, that ended before another rank began did not wait for that rank. So the
/// kernels are cut, in the order of their starts, into runs that were all under way at once.
fn waves<'a>(found: &Found<'a>) -> Vec<Vec<&'a Kernel>> {
    let mut kernels: Vec<&Kernel> = found.parts.iter().map(|part| part.kernel()).collect();
    kernels.sort_by_key(|kernel| kernel.time.0);
    let mut waves: Vec<Vec<&Kernel>> = Vec::new();
    let mut first_end = Ns::MIN;
    for kernel in kernels {
        match waves.last_mut() {
            Some(wave) if kernel.pattern.waits_for_all() || kernel.time.0 < first_end => {
                wave.push(kernel);
                first_end = first_end.min(kernel.time.1);
            }
            _ => {
                waves.push(vec![kernel]);
                first_end = kernel.time.1;
            }
        }
    }
    waves
}

fn groups(lanes: &[Lane]) -> Vec<Vec<&Lane>> {
    // Those that waited least come first, since their lengths say best how close two ends must be.
    let mut quickest_first: Vec<&Lane> = lanes.iter().collect();
    quickest_first.sort_by_cached_key(|lane| median_time(lane.kernels.iter().map(Kernel::length).collect()));

    let mut named = BTreeMap::<Channel, Vec<&Lane>>::new();
    let mut inferred: Vec<Vec<&Lane>> = Vec::new();
    for lane in quickest_first {
        match lane.channel {
            Some(channel) => named.entry(channel).or_default().push(lane),
            None => add_to_closest(&mut inferred, lane, CLOSE),
        }
    }
    // Two communicators that do the same work keep roughly in step too, so this comes second.
    let alone: Vec<_> = inferred.extract_if(.., |group| group.len() == 1).flatten().collect();
    for lane in alone {
        add_to_closest(&mut inferred, lane, ROUGH);
    }
    named.into_values().chain(inferred).collect()
}

fn add_to_closest<'a>(groups: &mut Vec<Vec<&'a Lane>>, lane: &'a Lane, agreement: Agreement) {
    let distances = groups.iter_mut().filter_map(|group| Some((distance(group[0], lane, agreement)?, group)));
    let possible = distances.filter(|(_, group)| group.iter().all(|other| other.member != lane.member));
    match possible.min_by_key(|&(distance, _)| distance) {
        Some((_, group)) => group.push(lane),
        None => groups.push(vec![lane]),
    }
}

/// How far apart two lanes' ends usually are, if they agree that well.
fn distance(first: &Lane, lane: &Lane, agreement: Agreement) -> Option<Ns> {
    let own = during(lane, extent(first));
    if spread(own, QUICK_LOOK).all(|kernel| ending_with(kernel, &first.kernels).is_none()) {
        return None;
    }
    let pairs = pairs(&first.kernels, &lane.kernels);
    let mut judged: Vec<(&Kernel, &Kernel)> =
        pairs.iter().map(|&(i, j)| (&first.kernels[i], &lane.kernels[j])).collect();
    judged.retain(|(kernel, _)| !kernel.pattern.has_root());
    let together = judged.iter().filter(|(a, b)| a.ends_with(b)).count();

    let all = own.len().max(during(first, extent(lane)).len());
    let agrees = pairs.len() as f64 >= agreement.paired * all as f64
        && together as f64 >= agreement.ending_together * judged.len() as f64;
    agrees
        .then(|| median_time(judged.iter().map(|(a, b)| (a.time.1 - b.time.1).abs()).collect()).unwrap_or(0))
}

fn during(lane: &Lane, (from, to): Interval) -> &[Kernel] {
    let first = lane.kernels.partition_point(|kernel| kernel.time.1 < from);
    let rest = &lane.kernels[first..];
    &rest[..rest.partition_point(|kernel| kernel.time.0 <= to)]
}

/// The like kernel whose end is nearest, of those that `fits`.
fn nearest(kernel: &Kernel, others: &[Kernel], fits: fn(&Kernel, &Kernel) -> bool) -> Option<usize> {
    let next = others.partition_point(|other| other.time.1 < kernel.time.1);
    (next.saturating_sub(NEARBY)..others.len().min(next + NEARBY))
        .filter(|&index| others[index].signature == kernel.signature && fits(kernel, &others[index]))
        .min_by_key(|&index| (others[index].time.1 - kernel.time.1).abs())
}

fn ending_with(kernel: &Kernel, others: &[Kernel]) -> Option<usize> {
    nearest(kernel, others, Kernel::ends_with)
}

/// Positions in `first` and in `other`, both rising.
fn pairs(first: &[Kernel], other: &[Kernel]) -> Vec<(usize, usize)> {
    let mut votes = BTreeMap::<isize, usize>::new();
    for (index, kernel) in other.iter().enumerate() {
        if let Some(partner) = ending_with(kernel, first) {
            *votes.entry(partner as isize - index as isize).or_default() += 1;
        }
    }
    // A receive that never had to wait ends with no send, or by chance with the wrong one.
    let most_voted = votes.iter().max_by_key(|&(_, votes)| votes).map_or(0, |(&shift, _)| shift);
    let merit = |shift: &isize| {
        let in_turn = |index: usize| {
            first.get(index.checked_add_signed(*shift)?).filter(|a| can_pair(a, &other[index]))
        };
        2 * (0..other.len()).filter_map(in_turn).count() + votes.get(shift).unwrap_or(&0)
    };
    let from_the_end = first.len() as isize - other.len() as isize;
    let likeliest = || [from_the_end, 0, most_voted].into_iter().max_by_key(merit).unwrap_or(0);
    let mut shift = shift_of_sends(first, other).unwrap_or_else(likeliest);

    let mut pairs: Vec<(usize, usize)> = Vec::new();
    for (index, kernel) in other.iter().enumerate() {
        let in_turn =
            index.checked_add_signed(shift).filter(|&i| first.get(i).is_some_and(|a| can_pair(a, kernel)));
        let partner = in_turn.or_else(|| nearest(kernel, first, can_pair_out_of_turn));
        if let Some(partner) = partner.filter(|&partner| pairs.last().is_none_or(|last| partner > last.0)) {
            shift = partner as isize - index as isize;
            pairs.push((partner, index));
        }
    }
    pairs
}

/// For a lane of sends and one of their receives. Any earlier send could have been a receive's, but at some
/// time the receiver has caught up, so each takes the latest that is possible for all.
fn shift_of_sends(first: &[Kernel], other: &[Kernel]) -> Option<isize> {
    let (sends, receives, sign) = if first[0].is_send? { (first, other, 1) } else { (other, first, -1) };
    let latest_possible = |(index, receive): (usize, &Kernel)| {
        let begun = sends.partition_point(|send| send.time.0 < receive.time.1);
        // After the sender's trace has ended, it says nothing.
        (begun < sends.len()).then_some(begun as isize - 1 - index as isize)
    };
    Some(sign * receives.iter().enumerate().filter_map(latest_possible).min()?)
}

fn can_pair(a: &Kernel, b: &Kernel) -> bool {
    let is_possible = match a.is_send {
        Some(true) => a.time.0 <= b.time.1 + SLACK,
        Some(false) => b.time.0 <= a.time.1 + SLACK,
        None => !a.pattern.waits_for_all() || a.meets(b),
    };
    a.signature == b.signature && is_possible
}

fn can_pair_out_of_turn(a: &Kernel, b: &Kernel) -> bool {
    if a.pattern.waits_for_all() { a.meets(b) } else { a.ends_with(b) }
}

/// Each lane is paired with the first, and what that lacks with what the other lanes had left.
fn in_order<'a>(group: &'a [&'a Lane]) -> Vec<Found<'a>> {
    let mut found = Vec::new();
    let mut left: Vec<Vec<Part<'_>>> = group
        .iter()
        .map(|&lane| (0..lane.kernels.len()).map(|index| Part { lane, index }).collect())
        .collect();
    // A second round is for where the first lane has lost a record, or is cut short.
    for is_last_round in [false, true] {
        left.retain(|parts| !parts.is_empty());
        left.sort_by_key(|parts| Reverse(parts.len()));
        let Some((first, others)) = left.split_first_mut() else { break };
        let kernels = |parts: &[Part<'_>]| parts.iter().map(|part| *part.kernel()).collect::<Vec<_>>();
        let of_first = kernels(first);
        let start = found.len();
        found.extend(first.drain(..).map(|part| Found { parts: vec![part], group }));

        for parts in others {
            let of_other = kernels(parts);
            let mut pairs = pairs(&of_first, &of_other);
            // What is left of two lanes is in no common order.
            pairs.retain(|&(i, j)| !is_last_round || can_pair_out_of_turn(&of_first[i], &of_other[j]));
            for &(i, j) in &pairs {
                found[start + i].parts.push(parts[j]);
            }
            let is_paired = |j: &usize| pairs.binary_search_by_key(j, |pair| pair.1).is_ok();
            *parts = (0..parts.len()).filter(|j| !is_paired(j)).map(|j| parts[j]).collect();
        }
    }
    found.extend(left.into_iter().flatten().map(|part| Found { parts: vec![part], group }));
    found
}

/// Joins those that end together, if one has no partner yet or was kept waiting by the other.
fn join_by_time(found: &mut Vec<Found<'_>>) {
    // A send that names its peer may have gone to a batch of receives, which names none.
    let is_open = |each: &Found<'_>| {
        !each.is_named() || each.parts.len() == 1 && each.parts[0].kernel().is_send.is_some()
    };
    let mut open: Vec<(usize, &Kernel)> = Vec::new();
    for (index, each) in found.iter().enumerate().filter(|(_, each)| is_open(each)) {
        open.push((index, each.last_to_start()));
    }
    open.sort_by_key(|(_, kernel)| (kernel.pattern, kernel.time.1));

    let mut joined_to: Option<(usize, &Kernel)> = None;
    for (position, &(index, kernel)) in open.iter().enumerate() {
        let apart = |other: &Kernel| (other.time.1 - kernel.time.1).abs();
        // A kernel that is alone may be nearer to the next, and so that one's partner.
        let next =
            open.get(position + 1).map(|&(_, next)| next).filter(|next| next.pattern == kernel.pattern);
        let earlier = joined_to.filter(|&(earlier, its_kernel)| {
            let (a, b) = (&found[earlier], &found[index]);
            let is_alone = a.parts.len() == 1 || b.parts.len() == 1;
            let has_waited = || {
                its_kernel.length().max(kernel.length())
                    > 2 * its_kernel.length().min(kernel.length()) + SLACK
            };
            let prefers_next = kernel.pattern == Pattern::SendRecv
                && a.parts.len() > 1
                && next.is_some_and(|next| apart(next) < apart(its_kernel));
            its_kernel.pattern == kernel.pattern
                && its_kernel.ends_with(kernel)
                && !(a.is_named() && b.is_named())
                && !prefers_next
                && (is_alone || has_waited())
                && !b.parts.iter().any(|part| a.has(part.lane.member))
        });
        match earlier {
            Some((earlier, its_kernel)) => {
                let parts = std::mem::take(&mut found[index].parts);
                found[earlier].parts.extend(parts);
                joined_to =
                    Some((earlier, if kernel.time.0 > its_kernel.time.0 { kernel } else { its_kernel }));
            }
            None => joined_to = Some((index, kernel)),
        }
    }
    found.retain(|each| !each.parts.is_empty());
}

/// A small send, or a broadcast's root, is done once its data is in a buffer, so its partners end later. Such
/// kernels are joined if they come equally far behind one collective, or ahead of their lanes' first.
fn join_early_sends(found: &mut Vec<Found<'_>>) {
    let mut by_op = HashMap::new();
    for (index, each) in found.iter().enumerate().filter(|(_, each)| !each.is_named()) {
        by_op.extend(each.parts.iter().map(|part| (part.kernel().op, (index, each.parts.len() > 1))));
    }

    let mut alike = BTreeMap::<(usize, isize, u64), Vec<usize>>::new();
    for (index, each) in found.iter().enumerate().filter(|(_, each)| !each.is_named()) {
        let [part] = each.parts[..] else { continue };
        if part.kernel().pattern.waits_for_all() {
            continue;
        }
        let joined = |other: usize| {
            let (collective, has_partner) = by_op[&part.lane.kernels[other].op];
            has_partner.then_some((collective, other as isize - part.index as isize, part.kernel().signature))
        };
        let before = (0..part.index).rev().take(LONGEST_RUN).find_map(joined);
        let anchor =
            before.or_else(|| (part.index..part.lane.kernels.len()).take(LONGEST_RUN).find_map(joined));
        if let Some(anchor) = anchor {
            alike.entry(anchor).or_default().push(index);
        }
    }

    for indices in alike.into_values() {
        for &index in &indices[1..] {
            let parts = std::mem::take(&mut found[index].parts);
            found[indices[0]].parts.extend(parts);
        }
    }
    found.retain(|each| !each.parts.is_empty());
}
