//! What a trace gains from being recorded by concbench itself.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::units::Ns,
    import::{
        messages::{RecorderNote, RecorderWarning},
        recording::RecorderFacts,
    },
    trace::{
        Activity, CallKind, NameId, Trace,
        intervals::{Interval, Intervals},
        turns,
    },
};

/// A place is named if it kept the GPU idle for one part in this many of the span.
const NOTABLE_PART: Ns = 10;
/// Or if the host waited there for one part in this many.
const NOTABLE_WAIT: Ns = 100;

/// Says how the trace's processes shared the GPU, and how many work queues they had.
pub fn add_facts(trace: &mut Trace, facts: &RecorderFacts, processes: BTreeSet<i64>) {
    let are_clients: Option<Vec<bool>> =
        processes.iter().map(|process| facts.mps.get(process).copied()).collect();
    trace.mps = are_clients.map(|are_clients| !are_clients.contains(&false));
    if trace.mps == Some(false) && processes.len() > 1 {
        trace.preemptions = turns::preemptions(trace);
    }

    let connections: BTreeSet<Option<u32>> =
        processes.iter().map(|process| facts.connections.get(process).copied()).collect();
    if connections.len() == 1 {
        trace.connections = connections.first().copied().flatten();
    }
}

/// The recorder's cost is measured for single launches. For a graph it grows with the nodes.
pub fn graph_warning(trace: &Trace) -> Option<RecorderWarning> {
    let calls = trace.ops.iter().filter_map(|op| trace.call(op));
    let in_graphs = calls.filter(|call| call.kind == CallKind::GraphLaunch).count();
    (2 * in_graphs > trace.ops.len()).then_some(RecorderWarning::TracedGraphs)
}

/// The code that the host ran for longest while the GPU was idle. A finding names only the code of the thread
/// that issued the late work, and in some libraries that thread is not the user's.
pub fn code_while_idle(activity: &Activity<'_>, span: Interval) -> Option<RecorderNote> {
    let trace = activity.trace;
    let mut by_place = BTreeMap::<NameId, Vec<Interval>>::new();
    for call in trace.calls.iter().filter(|call| call.kind == CallKind::HostWork) {
        by_place.entry(call.place?).or_default().extend(activity.device.outside((call.start, call.end)));
    }

    let (time, place) = longest(by_place, span)?;
    (NOTABLE_PART * time > span.1 - span.0)
        .then(|| RecorderNote::CodeWhileIdle { place: trace.name(place).to_owned(), time })
}

/// The place at which the host waited longest for the GPU. A wait is in no finding if the work that it keeps
/// from being hidden is the host's own.
pub fn longest_wait(trace: &Trace) -> Option<RecorderNote> {
    let mut by_place = BTreeMap::<NameId, Vec<Interval>>::new();
    for call in &trace.calls {
        if let Some(place) = call.place
            && matches!(call.kind, CallKind::Sync | CallKind::BlockingCopy)
        {
            by_place.entry(place).or_default().push((call.start, call.end));
        }
    }

    let span = trace.span();
    let (time, place) = longest(by_place, span)?;
    (NOTABLE_WAIT * time > span.1 - span.0)
        .then(|| RecorderNote::LongestWait { place: trace.name(place).to_owned(), time })
}

/// The place whose intervals cover most of the span, and how much.
fn longest(by_place: BTreeMap<NameId, Vec<Interval>>, span: Interval) -> Option<(Ns, NameId)> {
    let mut times = Vec::new();
    for (place, intervals) in by_place {
        times.push((intervals.into_iter().collect::<Intervals>().length_within(span), place));
    }
    times.into_iter().max()
}
