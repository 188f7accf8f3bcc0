//! The calls that make or destroy something that could be kept, again and again.

use crate::{
    base::ids::IdVec,
    import::meanings,
    trace::{CallKind, NameId, Trace},
};
use rustc_hash::{FxHashMap, FxHashSet};

/// What is done less often may be done for different things.
const FEWEST_REPEATS: usize = 3;

pub fn repeated_set_up(trace: &Trace, steps: usize) -> FxHashSet<SetUpCall> {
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
    repeated
}

/// A function, its place, and the library function that it was in.
pub type SetUpCall = (NameId, Option<NameId>, Option<NameId>);
