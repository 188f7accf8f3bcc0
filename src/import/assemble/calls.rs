//! The host's calls, joined with their ranges, their lazy loads and their operations.

use std::{iter::Peekable, mem, slice};

use rustc_hash::FxHashMap;

use super::{damage::LONGEST_TRACE, host_work::WHOLE_STEP};
use crate::{
    base::{
        ids::{IdVec, ids},
        units::{Ns, SECOND, US},
    },
    import::{
        meanings, names,
        recording::{LazyLoad, LocalId, NamedRange, RawCall, RawNameId, RawNames, RawOp, Recording},
    },
    trace::{
        CallKind, OpKind,
        intervals::{Interval, hull},
    },
};

/// Libraries look kernels up again and again. A look-up that is quicker than this loaded nothing.
const QUICKEST_LOAD: Ns = 10 * US;
/// No more loads are looked at for one call, which keeps the cost linear.
const MOST_LOADS_PER_CALL: usize = 64;
/// Nor more of the calls that share a correlation.
const MOST_SHARING: usize = 64;
/// An operation that starts this long before a call is not that call's, however the clocks disagree.
const LONGEST_LEAD: Ns = SECOND;

ids! {
    pub struct HostCallId;
}

/// A call, with what other records say about it.
pub struct HostCall {
    pub raw: RawCall,
    pub kind: CallKind,
    /// The innermost range that it was made in.
    pub range: Option<RawNameId>,
    /// The work that it submitted to any device, in the window or not.
    pub submitted: Option<OpKind>,
}

/// The calls of all threads and processes, for all devices.
#[derive(Default)]
pub struct HostCalls {
    /// In time order.
    pub list: IdVec<HostCallId, HostCall>,
    /// For each of the recording's operations, the call that submitted it.
    pub submitters: Vec<Option<HostCallId>>,
    by_process: FxHashMap<i64, Vec<HostCallId>>,
}

impl HostCalls {
    /// The recording's lists are sorted. Each lazy load becomes a call that is named `lazy_loading`.
    /// The calls are taken out of it.
    pub fn new(recording: &mut Recording, raw_names: &RawNames, lazy_loading: RawNameId) -> Self {
        let kinds: IdVec<RawNameId, CallKind> = raw_names.iter().map(|name| names::call_kind(name)).collect();
        let raw_calls = mem::take(&mut recording.calls);
        let mut calls = Self { list: Vec::with_capacity(raw_calls.len()).into(), ..Self::default() };
        let mut by_correlation = Vec::with_capacity(raw_calls.len());
        let mut ranges = OpenRanges::new(&recording.ranges);
        let mut latest_by_thread = FxHashMap::<LocalId, Option<HostCallId>>::default();

        let is_operator: IdVec<RawNameId, bool> =
            raw_names.iter().map(|name| meanings::is_operator(name)).collect();
        for raw in raw_calls {
            let kind = match kinds[raw.name] {
                CallKind::Load if raw.duration() < QUICKEST_LOAD => CallKind::Other,
                kind => kind,
            };
            let range =
                ranges.innermost_around(&raw).filter(|&range| !raw_names[range].starts_with(WHOLE_STEP));
            let mut call = HostCall { raw, kind, range, submitted: None };

            call.raw.inside = raw.inside.or(call.range.filter(|&range| is_operator[range]));
            if kind == CallKind::HostWork {
                // It lies between two calls, and is no part of either.
                calls.list.push(call);
                continue;
            }

            let latest = latest_by_thread.entry(raw.thread).or_default();
            let id = match *latest {
                Some(outer) if calls.list[outer].encloses(&call) => outer,
                previous => {
                    if let Some(time) = calls.loading_for(&call, previous, &recording.lazy_loads) {
                        calls.list.push(call.split_off_load(time, lazy_loading));
                    }
                    calls.list.push(call)
                }
            };
            *latest = Some(id);

            if let Some(correlation) = raw.correlation {
                by_correlation.push(((raw.process(), correlation), id));
            }
        }

        by_correlation.sort_by_key(|&(correlation, _)| correlation);
        let mut last_found = FxHashMap::default();
        let submitter = |op: &RawOp| {
            let correlation = (op.process(), op.correlation?);
            let at = last_found.entry(op.process()).or_default();
            *at = first_from(&by_correlation, correlation, *at);
            calls.submitter_of(op, correlation, &by_correlation[*at..])
        };
        calls.submitters = recording.ops.iter().map(submitter).collect();
        for (op, call) in recording.ops.iter().zip(&calls.submitters) {
            if let Some(call) = *call {
                calls.list[call].submitted = Some(op.kind);
            }
        }
        for (id, call) in calls.list.with_ids() {
            calls.by_process.entry(call.raw.process()).or_default().push(id);
        }
        calls
    }

    /// In time order.
    pub fn of_processes(&self, processes: impl Iterator<Item = i64>) -> Vec<HostCallId> {
        let mut ids: Vec<_> =
            processes.filter_map(|process| self.by_process.get(&process)).flatten().copied().collect();
        ids.sort_unstable();
        ids
    }

    /// The call that submitted `op`, unless their times are too far apart for that.
    fn submitter_of(
        &self,
        op: &RawOp,
        correlation: Correlation,
        later: &[(Correlation, HostCallId)],
    ) -> Option<HostCallId> {
        let mut sharing = later
            .iter()
            .take_while(|&&(other, _)| other == correlation)
            .map(|&(_, call)| call)
            .take(MOST_SHARING);
        let last = sharing.clone().last()?;
        let call = sharing.find(|&call| !names::is_incidental(self.list[call].kind)).unwrap_or(last);
        let delay = op.time.0 - self.list[call].raw.time.0;
        (-LONGEST_LEAD..LONGEST_TRACE).contains(&delay).then_some(call)
    }

    /// A kernel is loaded in its launch, or in an untraced look-up since the thread's previous call.
    fn loading_for(
        &self,
        call: &HostCall,
        previous: Option<HostCallId>,
        loads: &[LazyLoad],
    ) -> Option<Interval> {
        let (mut since, end) = call.raw.time;
        if let Some(previous) = previous
            && call.kind == CallKind::Launch
        {
            since = since.min(self.list[previous].raw.time.1);
        }
        loading_within(loads, call.raw.thread, (since, end))
    }
}

/// With its process.
type Correlation = (i64, i64);

/// The position of the first call whose correlation is not less. That is mostly just after the last one found.
fn first_from(sorted: &[(Correlation, HostCallId)], wanted: Correlation, last_found: usize) -> usize {
    let is_less = |&(other, _): &(Correlation, HostCallId)| other < wanted;
    let near = &sorted[last_found..sorted.len().min(last_found + MOST_SHARING)];
    match near.partition_point(is_less) {
        within if 0 < within && within < near.len() => last_found + within,
        _ => sorted.partition_point(is_less),
    }
}

impl HostCall {
    /// Whether `later` is this call's own call into the driver, and so a part of it.
    fn encloses(&self, later: &Self) -> bool {
        let end = self.raw.time.1;
        self.kind == later.kind && end > later.raw.time.0 && end >= later.raw.time.1
    }

    /// Makes a call of the loading, and lets this one start after it.
    fn split_off_load(&mut self, time: Interval, name: RawNameId) -> Self {
        self.raw.time.0 = self.raw.time.0.max(time.1);
        let raw = RawCall { correlation: None, name, time, ..self.raw };
        Self { raw, kind: CallKind::Load, range: self.range, submitted: None }
    }
}

/// From the first to the last of a thread's loads in an interval. `loads` are by process, and then by time.
fn loading_within(loads: &[LazyLoad], thread: LocalId, (start, end): Interval) -> Option<Interval> {
    let first = loads.partition_point(|load| (load.process, load.time.0) < (thread.process, start));
    let started =
        loads[first..].iter().take_while(|load| load.process == thread.process && load.time.0 < end);
    let own = started
        .take(MOST_LOADS_PER_CALL)
        .filter(|load| load.time.1 <= end && load.thread.is_none_or(|number| number == thread.number));

    let loading = hull(own.map(|load| load.time));
    (loading.0 < loading.1).then_some(loading)
}

/// Each thread's stack of ranges, as the calls go by in time order.
struct OpenRanges<'a> {
    to_come: Peekable<slice::Iter<'a, NamedRange>>,
    stacks: FxHashMap<LocalId, Vec<&'a NamedRange>>,
}

impl<'a> OpenRanges<'a> {
    fn new(ranges: &'a [NamedRange]) -> Self {
        Self { to_come: ranges.iter().peekable(), stacks: FxHashMap::default() }
    }

    fn innermost_around(&mut self, call: &RawCall) -> Option<RawNameId> {
        let (start, end) = call.time;
        while let Some(range) = self.to_come.next_if(|range| range.time.0 <= start) {
            self.stacks.entry(range.thread).or_default().push(range);
        }

        let stack = self.stacks.get_mut(&call.thread)?;
        while stack.last()?.time.1 < end {
            stack.pop();
        }
        stack.last().map(|range| range.name)
    }
}
