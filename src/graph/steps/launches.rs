//! A trace as the list of its launches, each known by its kernel and its line.

use rustc_hash::FxHashMap;

use crate::{
    base::{
        ids::{Id, IdVec},
        units::Ns,
    },
    import::meanings,
    trace::{CallId, CallKind, Direction, NameId, Op, OpKind, ThreadId, Trace, intervals::Interval},
};

/// A call that submitted work, with what its thread did since the last one.
#[derive(Clone, Copy)]
pub struct Launch {
    pub call: Option<CallId>,
    pub issued: Ns,
    /// When its work ran.
    pub time: Interval,
    pub thread: ThreadId,
    /// The same for launches of the same thing from the same place.
    pub kind: u32,
    /// The program's own line or range, and not a framework's operator.
    pub place: Option<NameId>,
    pub is_kernel: bool,
    /// It takes input from the host, or follows a wait for the GPU.
    pub meets_host: bool,
    pub is_first_of_kernel: bool,
    pub follows_alloc: bool,
    pub follows_free: bool,
    pub follows_load: bool,
    /// A compiler made it, to time a kernel.
    pub is_trial: bool,
}

/// In the order in which they were issued.
pub fn launches(trace: &Trace) -> Vec<Launch> {
    let mut kinds = FxHashMap::default();
    let mut seen_kernels = IdVec::<NameId, bool>::filled(false, trace.names.len());
    let compiles: IdVec<NameId, bool> = trace.names.iter().map(|name| meanings::compiles(name)).collect();
    let mut by_call = IdVec::<CallId, u32>::filled(u32::MAX, trace.calls.len());
    let mut launches: Vec<Launch> = Vec::with_capacity(trace.ops.len());
    for op in &trace.ops {
        let is_first_of_kernel = op.is_kernel() && !std::mem::replace(&mut seen_kernels[op.name], true);
        if let Some(known) = op.call.and_then(|call| launches.get_mut(by_call[call] as usize)) {
            known.time.1 = known.time.1.max(op.end);
            known.is_kernel |= op.is_kernel();
            continue;
        }
        if let Some(call) = op.call {
            by_call[call] = launches.len() as u32;
        }
        let place = trace.call(op).and_then(|call| call.place);
        let next = kinds.len() as u32;
        let kind = *kinds.entry((op.name, op.kind, place)).or_insert(next);
        let is_trial = trace.call(op).and_then(|call| call.inside).is_some_and(|inside| compiles[inside]);
        launches.push(Launch { is_first_of_kernel, is_trial, ..launch_of(trace, op, kind) });
    }

    // Whether each thread has waited, allocated, freed or loaded since its last launch.
    let mut since = IdVec::<ThreadId, [bool; 4]>::filled([false; 4], trace.threads.len());
    for (id, call) in trace.calls.with_ids() {
        let [waited, allocated, freed, loaded] = &mut since[call.thread];
        *waited |= matches!(call.kind, CallKind::Sync | CallKind::BlockingCopy);
        *allocated |= call.kind == CallKind::Alloc;
        *freed |= call.kind == CallKind::Free;
        *loaded |= call.kind == CallKind::Load;
        if let Some(launch) = launches.get_mut(by_call[id] as usize) {
            let [waited, allocated, freed, loaded] = std::mem::take(&mut since[call.thread]);
            launch.meets_host |= waited;
            (launch.follows_alloc, launch.follows_free, launch.follows_load) = (allocated, freed, loaded);
        }
    }
    launches.sort_by_key(|launch| launch.issued);
    launches
}

fn launch_of(trace: &Trace, op: &Op, kind: u32) -> Launch {
    let call = trace.call(op);
    Launch {
        call: op.call,
        issued: trace.issued(op),
        time: op.interval(),
        thread: call.map_or(ThreadId::FIRST, |call| call.thread),
        kind,
        place: call.and_then(|call| call.place.filter(|_| call.place != call.inside)),
        is_kernel: op.is_kernel(),
        meets_host: matches!(op.kind, OpKind::Copy { direction: Direction::H2d, .. }),
        is_first_of_kernel: false,
        follows_alloc: false,
        follows_free: false,
        follows_load: false,
        is_trial: false,
    }
}
