//! A library can wait for the GPU on a lock of its own, with no CUDA call. Its time there is a sync all the same.

use rustc_hash::FxHashMap;

use crate::{
    base::{
        ids::IdVec,
        units::{Ns, US},
    },
    import::{
        meanings::{self, Awaited},
        recording::{RawCall, RawHostTime, RawNameId, RawNames, Recording},
    },
    trace::{HostState, OpKind},
};

/// The recorder looks at a thread about this often, and so knows the end of a wait no better.
const BETWEEN_LOOKS: Ns = 600 * US;

/// The recording's stretches are sorted.
pub fn add_as_syncs(recording: &mut Recording, names: &RawNames, sync: RawNameId) {
    let awaited: IdVec<RawNameId, _> = names.iter().map(|name| meanings::awaited_in(name)).collect();
    let signals = signals(recording);

    let goes_on = |a: &RawHostTime, b: &RawHostTime| {
        (a.thread, a.place, a.inside, a.time.1) == (b.thread, b.place, b.inside, b.time.0)
    };
    for stretches in recording.host_times.chunk_by(goes_on) {
        let RawHostTime { thread, time: (start, _), place, inside, .. } = stretches[0];
        let mut add = |time| {
            recording.calls.push(RawCall { thread, correlation: None, name: sync, time, place, inside })
        };
        match inside.and_then(|inside| awaited[inside]) {
            Some(Awaited::Gpu) => add((start, stretches[stretches.len() - 1].time.1)),
            None if place.is_some() => stretches
                .iter()
                .filter(|wait| is_ended_by_signal(wait, &signals))
                .for_each(|wait| add(wait.time)),
            _ => {}
        }
    }
}

/// A host function: that is how JAX learns that work is done.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Signal {
    process: i64,
    ended: Ns,
    launched: Ns,
}

/// They are sorted.
fn signals(recording: &Recording) -> Vec<Signal> {
    let host_functions = recording.ops.iter().filter(|op| op.kind == OpKind::HostFunc);
    let ends: FxHashMap<_, Ns> =
        host_functions.map(|op| ((op.process(), op.correlation), op.time.1)).collect();
    let mut signals = Vec::new();
    for call in recording.calls.iter().filter(|_| !ends.is_empty()) {
        if let Some(&ended) = ends.get(&(call.process(), call.correlation)) {
            signals.push(Signal { process: call.process(), ended, launched: call.time.0 });
        }
    }
    signals.sort_unstable();
    signals
}

/// Whether a thread was blocked until a host function ran, which had been pending all the while.
fn is_ended_by_signal(wait: &RawHostTime, signals: &[Signal]) -> bool {
    let (process, (start, end)) = (wait.thread.process, wait.time);
    let before =
        |time: Ns| signals.partition_point(|signal| (signal.process, signal.ended) < (process, time));
    let at_end =
        &signals[before((end - BETWEEN_LOOKS).max(start.midpoint(end)))..before(end + BETWEEN_LOOKS / 2)];
    wait.state == HostState::Waiting && at_end.iter().any(|signal| signal.launched < start)
}
