//! Long work leaves the host's caches cold, and the calls after it take about twice as long. So a fix that takes
//! such work away, as loading data or staging a pageable copy, also makes those calls quicker.

use rustc_hash::FxHashMap;

use crate::{
    base::{quantile::quantile, units::Ns},
    graph::timings::{Basis, Timings},
    trace::{ConfigId, NameId, ProcessId, Timing},
};

/// At most one part in this many of the work is put down to cold caches.
const COLD_PART: Ns = 10;
/// A warm call takes as long as this quantile of that call's times. The least of them would shrink as a trace
/// grows.
const WARM_QUANTILE: f64 = 0.1;

/// A function, and what it launched.
type Like = (NameId, Option<(NameId, Option<ConfigId>)>);

/// `removed` has the calls whose work has been taken away, in order, each with its time.
pub fn warm_up_after(removed: &[(usize, Ns)], basis: &Basis<'_>, timings: &mut Timings) {
    // An experiment's host work only spins, and leaves the caches as they were.
    if removed.is_empty() || timings.ops.iter().any(|op| basis.op(op).timing != Timing::Profiler) {
        return;
    }
    let warm_times = warm_times(removed, basis, timings);
    let mut removed = removed.iter().peekable();
    let mut cold_times = FxHashMap::<ProcessId, Ns>::default();
    for index in 0..timings.calls.len() {
        let Some(call) = basis.call(&timings.calls[index]) else { continue };
        let cold_time = cold_times.entry(basis.trace().threads[call.thread].process).or_default();
        if let Some((_, time)) = removed.next_if(|&&(call, _)| call == index) {
            *cold_time += time / COLD_PART;
        }
        let Some(&warm) =
            like(basis, timings, index).filter(|_| *cold_time > 0).and_then(|like| warm_times.get(&like))
        else {
            continue;
        };
        let call = &mut timings.calls[index];
        let mut excess = (call.own_time() - warm).clamp(0, *cold_time);
        *cold_time -= excess;
        for time in [&mut call.issuing, &mut call.cost, &mut call.rest] {
            let taken = excess.min(*time).max(0);
            *time -= taken;
            excess -= taken;
        }
    }
}

/// `None` for a call whose time is that of staging its bytes.
fn like(basis: &Basis<'_>, timings: &Timings, index: usize) -> Option<Like> {
    let call = &timings.calls[index];
    let op = timings.ops[call.ops.clone()].first();
    let launched = op.map(|op| (basis.op(op).name, basis.op(op).config));
    (!call.is_dropped && op.is_none_or(|op| !op.is_pageable)).then_some((basis.call(call)?.name, launched))
}

/// What it takes a warm host to get to each call and make it. Of a thread's first call, and of one that had long
/// work, the trace does not show that.
fn warm_times(removed: &[(usize, Ns)], basis: &Basis<'_>, timings: &Timings) -> FxHashMap<Like, Ns> {
    let mut times = FxHashMap::<Like, Vec<(f64, u32)>>::default();
    for (index, call) in timings.calls.iter().enumerate().filter(|(_, call)| call.previous.is_some()) {
        let had_work = removed.binary_search_by_key(&index, |&(call, _)| call).is_ok();
        if let Some(like) = like(basis, timings, index).filter(|_| !had_work) {
            times.entry(like).or_default().push((call.own_time() as f64, 1));
        }
    }
    times
        .into_iter()
        .filter_map(|(like, mut times)| Some((like, quantile(&mut times, WARM_QUANTILE)? as Ns)))
        .collect()
}
