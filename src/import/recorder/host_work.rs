//! What a thread was running in a long gap between two calls, from the recorder's samples.

use std::collections::BTreeMap;

use crate::{
    base::units::{Ns, US},
    import::recording::{LazyLoad, LocalId, RawCall, RawHostTime, RawNameId},
    trace::intervals::{Interval, hull},
};

/// A shorter gap has too few samples to tell.
const SHORTEST_GAP: Ns = 1500 * US;

/// A call named `name` for each gap between one process's calls that has a main place.
pub fn find(
    calls: &[RawCall],
    loads: &[LazyLoad],
    sightings: &[RawHostTime],
    name: RawNameId,
) -> Vec<RawCall> {
    let Some(process) = calls.first().map(RawCall::process) else { return Vec::new() };
    let mut in_cuda: Vec<(i64, Interval)> =
        calls.iter().map(|call| (call.thread.number, call.time)).collect();
    in_cuda.extend(loads.iter().filter_map(|load| Some((load.thread?, load.time))));
    in_cuda.sort_unstable();
    let mut found = Vec::new();
    for of_thread in in_cuda.chunk_by(|a, b| a.0 == b.0) {
        let (thread, (_, mut since)) = of_thread[0];
        for &(_, (start, end)) in &of_thread[1..] {
            if start - since >= SHORTEST_GAP {
                let first = sightings
                    .partition_point(|sighting| (sighting.thread.number, sighting.time.1) <= (thread, since));
                let last = sightings
                    .partition_point(|sighting| (sighting.thread.number, sighting.time.0) < (thread, start));
                if let Some((place, time)) = main_place(&sightings[first..last.max(first)], (since, start)) {
                    found.push(RawCall {
                        thread: LocalId::new(process, thread),
                        correlation: None,
                        name,
                        time,
                        place: Some(place),
                        inside: None,
                    });
                }
            }
            since = since.max(end);
        }
    }
    found
}

/// The place at which the thread spent most of a gap, and from when to when it was seen there.
fn main_place(sightings: &[RawHostTime], (from, to): Interval) -> Option<(RawNameId, Interval)> {
    let mut totals = BTreeMap::<RawNameId, Ns>::new();
    for sighting in sightings {
        let Some(place) = sighting.place else { continue };
        *totals.entry(place).or_default() += sighting.time.1.min(to) - sighting.time.0.max(from);
    }
    let (place, total) = totals.into_iter().max_by_key(|&(_, total)| total)?;
    let (first, last) =
        hull(sightings.iter().filter(|sighting| sighting.place == Some(place)).map(|sighting| sighting.time));
    let time = (first.max(from), last.min(to));
    // A gap that is spread over many lines has no one name.
    (total >= (to - from) / 3).then_some((place, time))
}
