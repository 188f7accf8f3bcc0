//! The calls, and the functions of libraries, that make or destroy something that could be kept, again and again.

use crate::{
    base::{ids::IdVec, units::Ns},
    import::meanings,
    trace::{Call, CallId, CallKind, NameId, ThreadId, Trace},
};
use rustc_hash::{FxHashMap, FxHashSet};

/// What is done less often may be done for different things.
const FEWEST_REPEATS: usize = 3;

pub fn repeated_set_up(trace: &Trace, steps: usize) -> FxHashSet<CallId> {
    let sets_up: IdVec<NameId, bool> = trace.names.iter().map(|name| meanings::sets_up(name)).collect();
    let mut counts = FxHashMap::<SetUpCall, usize>::default();
    for call in &trace.calls {
        let is_set_up = matches!(call.kind, CallKind::Query | CallKind::SetUp) || sets_up[call.name];
        if call.kind.is_cuda() && (is_set_up || call.inside.is_some_and(|inside| sets_up[inside])) {
            *counts.entry((call.name, call.place, call.inside)).or_default() += 1;
        }
    }
    // Code is loaded in many pieces, so loads must also go on for as long as the steps do.
    let recurs = |&((name, ..), count): &(SetUpCall, usize)| {
        count >= FEWEST_REPEATS && (!sets_up[name] || (steps > 0 && 2 * count >= steps))
    };
    let mut repeated: FxHashSet<SetUpCall> =
        counts.into_iter().filter(recurs).map(|(call, _)| call).collect();
    // A graph that is updated is still captured each time.
    if !repeated.iter().any(|&(name, ..)| meanings::instantiates(trace.name(name))) {
        repeated.retain(|&(name, ..)| !meanings::is_of_graph(trace.name(name)));
    }
    let is_repeated = |call: &Call| repeated.contains(&(call.name, call.place, call.inside));
    let mut calls: FxHashSet<CallId> =
        trace.calls.ids().filter(|&id| is_repeated(&trace.calls[id])).collect();
    if !calls.is_empty() {
        calls.extend(at_first_use(trace, &calls, &sets_up));
    }
    calls
}

/// The library functions whose own time on the host is set-up, each with its place.
pub fn repeated_functions(
    trace: &Trace,
    calls: &FxHashSet<CallId>,
    step_starts: &[Ns],
) -> FxHashSet<Function> {
    let is = |inside: Option<NameId>, kind: fn(&str) -> bool| {
        inside.is_some_and(|inside| kind(trace.name(inside)))
    };
    let set_up = calls.iter().map(|&call| (trace.calls[call].place, trace.calls[call].inside));
    let mut functions: FxHashSet<Function> = set_up.collect();
    functions.retain(|&(_, inside)| is(inside, meanings::sets_up));

    // A constructor that computes on the GPU, as a distribution's does, holds the step's own data.
    let mut steps = FxHashMap::<Function, FxHashSet<usize>>::default();
    for time in trace
        .host_times
        .iter()
        .filter(|time| is(time.inside, meanings::builds) || is(time.inside, meanings::sets_up))
    {
        let step = step_starts.partition_point(|&start| start <= time.start);
        steps.entry((time.place, time.inside)).or_default().insert(step);
    }
    steps.retain(|_, steps| steps.len() >= FEWEST_REPEATS);
    if !steps.is_empty() {
        for call in trace.ops.iter().filter(|op| op.is_kernel()).filter_map(|op| trace.call(op)) {
            steps.remove(&(call.place, call.inside));
        }
    }
    functions.extend(steps.into_keys());
    functions
}

/// A place, and the library function that it called.
pub type Function = (Option<NameId>, Option<NameId>);

/// A library may put a new handle's set-up off until that is used, as cuRAND does with its seeds. The first use then
/// begins by allocating, and all up to the library's own wait for the GPU is set-up.
fn at_first_use(trace: &Trace, set_up: &FxHashSet<CallId>, sets_up: &IdVec<NameId, bool>) -> Vec<CallId> {
    let mut found = Vec::new();
    // For each thread: the library in which it has set something up, and the calls of the first use so far.
    let mut threads = IdVec::<ThreadId, Option<(&str, Vec<CallId>)>>::filled(None, trace.threads.len());
    for (id, call) in trace.calls.with_ids().filter(|(_, call)| call.kind.is_cuda()) {
        let library = call.inside.map(|inside| meanings::library_of(trace.name(inside)));
        let state = &mut threads[call.thread];
        if set_up.contains(&id) && call.inside.is_some_and(|inside| sets_up[inside]) {
            *state = library.map(|library| (library, Vec::new()));
            continue;
        }
        let Some((own, first_use)) = state else { continue };
        let goes_on = match first_use.first() {
            None if library != Some(own) => continue,
            None => call.kind == CallKind::Alloc,
            Some(&first) => {
                (trace.calls[first].place, trace.calls[first].inside) == (call.place, call.inside)
            }
        };
        first_use.push(id);
        if goes_on && call.kind == CallKind::Sync {
            found.append(first_use);
        }
        if !goes_on || call.kind == CallKind::Sync {
            *state = None;
        }
    }
    found
}

/// A function, its place, and the library function that it was in.
type SetUpCall = (NameId, Option<NameId>, Option<NameId>);
