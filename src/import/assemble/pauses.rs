//! Which times of a recording in bursts are rare pauses of the host. A pause counts once, and all else in a burst
//! stands for the launches that were only counted.

use rustc_hash::FxHashMap;

use crate::{
    base::units::{MS, Ns},
    trace::{
        Call, CallKind, Counted, HostState, HostTime, NameId, Trace,
        intervals::{Interval, Intervals, length},
    },
};

/// As in the recorder: a pause is a time with no launch that is this long, and twice as long as any that came so
/// many times in a burst.
const SHORTEST_PAUSE: Ns = 20 * MS;
const USUAL_GAPS: usize = 3;

/// A line of the user's, and the library function that it called.
type Site = (Option<NameId>, Option<NameId>);

pub fn settle(trace: &mut Trace) {
    let Some(first) = trace.counted.first() else { return };
    let counts: Intervals = trace.counted.iter().map(|counted| (counted.start, counted.end)).collect();
    let in_bursts = pauses_in_bursts(trace, &counts, first.start);
    let waiting = sites_that_wait(trace, &counts);

    let mut settled: Vec<Counted> = Vec::new();
    for &counted in &trace.counted {
        if counted.launches > 0 || !is_mostly_at(trace, &waiting, (counted.start, counted.end)) {
            settled.push(counted);
        } else if let Some(last) =
            settled.last_mut().filter(|last| last.launches > 0 && last.end == counted.start)
        {
            last.end = counted.end;
        } else {
            settled.push(Counted { launches: 1, process: None, ..counted });
        }
    }
    settled.extend(in_bursts);
    settled.sort_by_key(|counted| counted.start);
    trace.counted = settled;
}

/// The recorder marks only those between bursts. The opening, before `since`, has the program's set-up.
fn pauses_in_bursts(trace: &Trace, counts: &Intervals, since: Ns) -> Vec<Counted> {
    let mut launches: Vec<&Call> =
        trace.calls.iter().filter(|call| call.is_counted() && call.start > since).collect();
    launches.sort_by_key(|call| call.start);
    let working = trace.ops.iter().filter(|op| !trace.is_collective(op));
    let working: Intervals = working.map(|op| op.interval()).collect();

    let gap = |pair: &[&Call]| (pair[0].end, pair[1].start);
    let mut pauses = Vec::new();
    for burst in launches.chunk_by(|a, b| counts.length_within((a.start, b.start)) == 0) {
        let mut gaps: Vec<Ns> = burst.windows(2).map(|pair| length(gap(pair))).collect();
        gaps.sort_unstable();
        let Some(usual) = gaps.iter().rev().nth(USUAL_GAPS - 1) else { continue };
        for pair in burst.windows(2).filter(|pair| length(gap(pair)) >= SHORTEST_PAUSE.max(2 * usual)) {
            let (start, end) = gap(pair);
            if 2 * working.length_within((start, end)) < end - start {
                // In a job, the rank that ends it is the one that the others waited for.
                let process = (trace.ranks.len() > 1).then(|| trace.threads[pair[1].thread].process);
                pauses.push(Counted { start, end, launches: 0, process });
            }
        }
    }
    pauses
}

/// Those at which the bursts show a thread mostly waiting for the GPU. Between bursts no call says so.
fn sites_that_wait(trace: &Trace, counts: &Intervals) -> Vec<Site> {
    let mut waited = FxHashMap::<Site, Ns>::default();
    for call in &trace.calls {
        if matches!(call.kind, CallKind::Sync | CallKind::BlockingCopy | CallKind::Copy)
            && call.place.is_some()
        {
            *waited.entry((call.place, call.inside)).or_default() += 2 * call.length();
        }
    }
    for seen in &trace.host_times {
        let in_bursts = seen.end - seen.start - counts.length_within((seen.start, seen.end));
        waited.entry((seen.place, seen.inside)).and_modify(|time| *time -= in_bursts);
    }
    // A wait that is never near a pause's length is not what makes one.
    let is_long = |call: &&Call| 2 * call.length() >= SHORTEST_PAUSE;
    let mut sites: Vec<Site> =
        trace.calls.iter().filter(is_long).map(|call| (call.place, call.inside)).collect();
    sites.sort_unstable();
    sites.dedup();
    sites.retain(|site| waited.get(site).is_some_and(|&time| time > 0));
    sites
}

fn is_mostly_at(trace: &Trace, sites: &[Site], (from, to): Interval) -> bool {
    let is_there = |seen: &&HostTime| {
        matches!(seen.state, HostState::Running | HostState::Waiting | HostState::Unknown)
            && seen.start < to
            && seen.end > from
            && sites.contains(&(seen.place, seen.inside))
    };
    let there = trace.host_times.iter().filter(is_there).map(|seen| seen.end.min(to) - seen.start.max(from));
    !sites.is_empty() && 2 * there.sum::<Ns>() > to - from
}
