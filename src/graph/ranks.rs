//! Who waited for whom in a job, and how much of its communication other work hid. Records save this.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::Window;
use crate::{
    base::{ids::IdVec, units::Ns},
    trace::{
        Op, OpId, ProcessId, StreamId, Trace,
        intervals::{Interval, Intervals, length},
    },
};

/// No more ranks are drawn. Half of them are those that the others waited for most.
const MOST_DRAWN: usize = 64;
/// A drawn step has no detail finer than one part in this many.
const RESOLUTION: Ns = 1000;

/// The devices that are replayed together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub span_ns: Ns,
    pub collectives: usize,
    /// Some of those lack a rank, so that their waiting may be longer than it seems.
    pub lacks_ranks: bool,
    /// The warning of its devices that says which ranks are missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
    /// The length of what [`Member::drawn`] shows, and whether that is a step or the whole span.
    pub drawn_ns: Ns,
    pub draws_step: bool,
    pub members: Vec<Member>,
}

/// A process, on one of its devices.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub rank: Option<u32>,
    pub device: u32,
    pub collectives: usize,
    /// It ran something other than a collective.
    pub working_ns: Ns,
    /// It was in a collective: with no other work of its own running, and with some.
    pub exposed_ns: Ns,
    pub hidden_ns: Ns,
    /// The part of those two for which another member had not yet begun.
    pub waiting_ns: Ns,
    /// How long all the others together waited for it.
    pub awaited_ns: Ns,
    /// The position of the member that it waited for longest.
    pub waits_for: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drawn: Option<Drawn>,
}

/// What a member did in one step, from that step's start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Drawn {
    pub work: Vec<Interval>,
    pub transfers: Vec<Interval>,
    /// Each with the position of the member that it waited for.
    pub waits: Vec<(Interval, usize)>,
}

#[derive(Default)]
struct Times {
    work: Vec<Interval>,
    transfers: Vec<Interval>,
    waits: Vec<(Interval, usize)>,
}

impl Job {
    /// `device` is that of a trace that has only one. Times are for the window, so a burst counts for more.
    pub fn of(trace: &Trace, device: u32, window: &Window) -> Self {
        let recorded = window.recorded();
        let scale = window.span_without_pauses() as f64 / recorded.length().max(1) as f64;
        let counted = |parts: &[Interval]| {
            (scale * parts.iter().map(|&part| recorded.length_within(part)).sum::<Ns>() as f64) as Ns
        };
        let (mut members, member_of) = members(trace, device);
        let times = times(trace, &member_of, members.len());
        for (index, own) in times.iter().enumerate() {
            let work: Intervals = own.work.iter().copied().collect();
            let waits: Intervals = own.waits.iter().map(|&(time, _)| time).collect();
            let all: Intervals = own.transfers.iter().chain(waits.parts()).copied().collect();
            let mut by_member = BTreeMap::<usize, Ns>::new();
            for &(time, last) in &own.waits {
                *by_member.entry(last).or_default() += counted(&[time]);
                members[last].awaited_ns += counted(&[time]);
            }

            let member = &mut members[index];
            member.collectives = own.transfers.len();
            member.working_ns = counted(work.parts());
            let hidden: Vec<Interval> = all.parts().iter().flat_map(|&part| work.within(part)).collect();
            member.hidden_ns = counted(&hidden);
            member.exposed_ns = counted(all.parts()) - member.hidden_ns;
            member.waiting_ns = counted(waits.parts());
            member.waits_for = by_member.into_iter().max_by_key(|&(_, time)| time).map(|(last, _)| last);
        }

        let step = window.steps.typical_step(trace);
        let drawn = step.unwrap_or(trace.span());
        for index in worth_drawing(&members) {
            members[index].drawn = Some(times[index].drawn(drawn));
        }
        Self {
            span_ns: window.span(),
            collectives: trace.collectives.len(),
            lacks_ranks: trace.collectives.iter().any(|collective| !collective.is_whole),
            caveat: None,
            drawn_ns: length(drawn),
            draws_step: step.is_some(),
            members,
        }
    }

    /// How long each other member waited for one.
    pub fn mean_wait_for(&self, member: &Member) -> Ns {
        member.awaited_ns / (self.members.len() as Ns - 1).max(1)
    }

    pub fn on_device(&self, device: &str) -> impl Iterator<Item = &Member> {
        let device = device.parse().ok();
        self.members.iter().filter(move |member| Some(member.device) == device)
    }
}

/// By rank, and the position of each stream's.
fn members(trace: &Trace, only_device: u32) -> (Vec<Member>, IdVec<StreamId, usize>) {
    let ranks: BTreeMap<ProcessId, u32> = trace.ranks.iter().copied().collect();
    let devices = trace.stream_devices.iter().copied().chain(std::iter::repeat(only_device));
    let keys: IdVec<StreamId, _> = (trace.streams.iter().zip(devices))
        .map(|(stream, device)| (ranks.get(&stream.process).copied(), device, stream.process))
        .collect();

    let mut has_work = IdVec::<StreamId, bool>::filled(false, keys.len());
    trace.ops.iter().for_each(|op| has_work[op.stream] = true);
    let mut working: Vec<_> = keys.with_ids().filter(|&(id, _)| has_work[id]).map(|(_, &key)| key).collect();
    working.sort_unstable();
    working.dedup();

    let member_of = keys.iter().map(|key| working.partition_point(|other| other < key)).collect();
    (
        working.into_iter().map(|(rank, device, _)| Member { rank, device, ..Member::default() }).collect(),
        member_of,
    )
}

fn times(trace: &Trace, member_of: &IdVec<StreamId, usize>, members: usize) -> Vec<Times> {
    let mut times: Vec<Times> = (0..members).map(|_| Times::default()).collect();
    let mut is_collective = IdVec::<OpId, bool>::filled(false, trace.ops.len());
    for collective in &trace.collectives {
        let mut by_start: Vec<&Op> = collective.ops.iter().map(|&op| &trace.ops[op]).collect();
        by_start.sort_by_key(|op| op.start);
        for &id in &collective.ops {
            let op = &trace.ops[id];
            is_collective[id] = true;
            // A sender that was done before its receiver began did not wait for it.
            let last = by_start[by_start.partition_point(|other| other.start <= op.end) - 1];
            let own = &mut times[member_of[op.stream]];
            own.transfers.push((last.start, op.end));
            if last.start > op.start {
                own.waits.push(((op.start, last.start), member_of[last.stream]));
            }
        }
    }
    for (_, op) in trace.ops.with_ids().filter(|&(id, _)| !is_collective[id]) {
        times[member_of[op.stream]].work.push(op.interval());
    }
    times
}

fn worth_drawing(members: &[Member]) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..members.len()).collect();
    if members.len() > MOST_DRAWN {
        let half = MOST_DRAWN / 2;
        positions.sort_by_key(|&index| Reverse(members[index].awaited_ns));
        positions.truncate(half);
        positions.extend((0..half).map(|part| part * members.len() / half));
    }
    positions
}

impl Times {
    fn drawn(&self, (from, to): Interval) -> Drawn {
        let least = (to - from) / RESOLUTION;
        let clipped = |(start, end): Interval| {
            (start < to && end > from).then(|| (start.max(from) - from, end.min(to) - from))
        };
        let coarse = |parts: &[Interval]| {
            let widened: Intervals = parts
                .iter()
                .filter_map(|&part| clipped(part))
                .map(|(start, end)| (start, end + least))
                .collect();
            widened.parts().iter().map(|&(start, end)| (start, end - least)).collect()
        };
        let waits = self.waits.iter().filter_map(|&(time, last)| Some((clipped(time)?, last)));
        Drawn {
            work: coarse(&self.work),
            transfers: coarse(&self.transfers),
            waits: waits.filter(|&(time, _)| length(time) > least).collect(),
        }
    }
}
