//! Naming what a thread was doing in the long gaps between its calls.

use std::{cmp::Reverse, collections::HashMap};

use crate::{
    base::units::{Ns, US},
    import::{
        meanings,
        recording::{LocalId, NamedRange, RawNameId, RawNames},
    },
    trace::intervals::{Interval, length},
};

/// A shorter gap is the cost of issuing work.
const SHORTEST_GAP: Ns = 200 * US;
/// No more of a thread's open ranges are looked at for one gap, which keeps the cost linear.
const DEEPEST_NESTING: usize = 64;
/// PyTorch's range around a whole step, which says nothing of what was done in it.
pub const WHOLE_STEP: &str = "ProfilerStep";
/// The ranges that can name a gap, by thread and in time order.
pub struct ThreadRanges<'a>(HashMap<LocalId, Vec<&'a NamedRange>>);

impl<'a> ThreadRanges<'a> {
    /// `ranges` are in time order.
    pub fn new(ranges: &'a [NamedRange], names: &RawNames) -> Self {
        let mut by_thread = HashMap::<LocalId, Vec<&NamedRange>>::new();
        for range in ranges.iter().filter(|range| !names[range.name].starts_with(WHOLE_STEP)) {
            by_thread.entry(range.thread).or_default().push(range);
        }
        Self(by_thread)
    }

    /// The time before the thread's first call is a gap from `since` on.
    pub fn gaps_of(&self, thread: LocalId, since: Option<Ns>) -> Gaps<'_> {
        let to_come = self.0.get(&thread).map_or(&[][..], Vec::as_slice);
        Gaps { to_come, open: Vec::new(), last_call_end: since }
    }
}

/// A long gap between two calls, and the operator or range that the thread was in.
pub struct HostWork {
    pub time: Interval,
    pub place: RawNameId,
    /// The range made no CUDA call.
    is_within_gap: bool,
}

impl HostWork {
    /// Whether it is the program's own work however short it is, so that no graph could take it away.
    pub fn is_own_code(&self, names: &RawNames) -> bool {
        self.is_within_gap && !meanings::is_operator(&names[self.place])
    }
}

/// One thread's gaps, as its calls go by in time order.
pub struct Gaps<'a> {
    to_come: &'a [&'a NamedRange],
    /// The outermost first. Some may have ended.
    open: Vec<&'a NamedRange>,
    last_call_end: Option<Ns>,
}

impl Gaps<'_> {
    /// The gap before the thread's next call. A thread in no range may only have been idle, so that gives none.
    pub fn before_call(&mut self, (start, end): Interval) -> Option<HostWork> {
        let previous_end = self.last_call_end;
        self.last_call_end = previous_end.max(Some(end));
        let time = (previous_end?, start);
        if length(time) < SHORTEST_GAP {
            return None;
        }
        self.most_telling(time)
    }

    /// A range that makes no CUDA call is the host's own work, and its outermost name says most. Failing
    /// that, the innermost of the ranges around the gap does.
    fn most_telling(&mut self, gap: Interval) -> Option<HostWork> {
        let mut time_inside = HashMap::<RawNameId, Ns>::new();
        let mut counted_until = gap.0;
        let mut around = self.innermost_covering(gap);
        while let Some((&range, later)) = self.to_come.split_first()
            && range.time.0 < gap.1
        {
            self.to_come = later;
            if range.time.0 >= counted_until && range.time.1 <= gap.1 {
                let time = time_inside.entry(range.name).or_default();
                *time = time.saturating_add(length(range.time));
                counted_until = range.time.1;
            } else if covers_half(range.time, gap) {
                around = Some(range.name);
            }
            if range.time.1 > gap.1 {
                self.open.push(range);
            }
        }

        let longest = time_inside.into_iter().max_by_key(|&(name, time)| (time, Reverse(name)));
        let within = longest.filter(|&(_, time)| time >= length(gap) / 2).map(|(name, _)| name);
        Some(HostWork { time: gap, place: within.or(around)?, is_within_gap: within.is_some() })
    }

    fn innermost_covering(&mut self, gap: Interval) -> Option<RawNameId> {
        while self.open.pop_if(|range| range.time.1 <= gap.0).is_some() {}
        let mut innermost_first = self.open.iter().rev().take(DEEPEST_NESTING);
        innermost_first.find(|range| covers_half(range.time, gap)).map(|range| range.name)
    }
}

fn covers_half(range: Interval, gap: Interval) -> bool {
    range.1.min(gap.1).saturating_sub(range.0.max(gap.0)) >= length(gap) / 2
}
