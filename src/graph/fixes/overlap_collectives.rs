//! `overlap_collectives`: a collective that follows all the compute is split, and starts as its parts become ready.
//! Only the transfer that the compute before it cannot hide then remains.

use rustc_hash::FxHashMap;

use super::{Changed, Rule};
use crate::{
    base::units::Ns,
    graph::timings::{Basis, NEVER, Timings},
    trace::{Op, intervals::Intervals},
};

pub const RULE: Rule = Rule {
    problem: "A collective starts only when all the compute has ended, so nothing hides it.",
    change: "Split the collective, and start each part as soon as it is ready.",
    assumes: "the collective's parts become ready as the compute before it goes on",
    experiment: None,
    edit,
};

/// It is split in this many parts, of which nothing hides the last.
const PARTS: Ns = 8;
/// The parts become ready in this share of the compute before it: the backward pass, in training.
const PRODUCING_SHARE: f64 = 2.0 / 3.0;

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    if timings.collectives.is_empty() {
        return Vec::new();
    }
    let trace = basis.trace();
    let rank_of = |op: &Op| (trace.stream(op).process, trace.device_of(op.stream));
    // For each collective's kernel, the compute of its rank since the last, and when each rank computes.
    let mut compute_before = vec![0; timings.ops.len()];
    let mut ranks = FxHashMap::<_, (Ns, Vec<_>)>::default();
    for (index, timing) in timings.ops.iter().enumerate() {
        let op = basis.op(timing);
        let (since_last, busy) = ranks.entry(rank_of(op)).or_default();
        if trace.is_collective(op) {
            compute_before[index] = std::mem::take(since_last);
        } else if op.is_kernel() {
            *since_last += timing.length;
            busy.push(op.interval());
        }
    }
    let busy: FxHashMap<_, Intervals> =
        ranks.into_iter().map(|(rank, (_, busy))| (rank, busy.into_iter().collect())).collect();

    let mut changed = Vec::new();
    let mut was_hidden = false;
    let collectives = timings.collectives.iter().zip(&timings.are_sends);
    for (members, _) in collectives.filter(|&(members, &is_send)| members.len() > 1 && !is_send) {
        let first = &timings.ops[members[0]];
        let op = basis.op(first);
        let is_hidden = 2 * busy[&rank_of(op)].length_within(op.interval()) > op.length();
        // The last of several parts is never hidden.
        let is_last_part = std::mem::replace(&mut was_hidden, is_hidden);
        if is_hidden || is_last_part || first.not_before.1 != NEVER {
            continue;
        }
        let compute = members.iter().map(|&member| compute_before[member]).min().unwrap_or(0);
        let hidden = (first.length - first.length / PARTS).min((PRODUCING_SHARE * compute as f64) as Ns);
        for &member in members.iter().filter(|_| hidden > 0) {
            timings.ops[member].length -= hidden;
            changed.push(Changed::op(basis, &timings.ops[member]));
        }
    }
    changed
}
