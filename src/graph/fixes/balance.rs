//! `balance`: the ranks get equal shares of the GPU work between each two collectives of them all.

use rustc_hash::FxHashMap;

use super::{Changed, Rule};
use crate::{
    base::units::Ns,
    graph::timings::{Basis, NEVER, Timings},
    trace::ProcessId,
};

pub const RULE: Rule = Rule {
    problem: "Some ranks have more GPU work than others, which wait for them.",
    change: "Give the ranks equal shares of the work.",
    assumes: "the work can be dealt out among the ranks in equal shares",
    experiment: None,
    edit,
};

/// Equal work differs by up to this share among GPUs.
const NOISE: f64 = 0.05;

/// A process on one device.
type Rank = (ProcessId, u32);

fn edit(basis: &Basis<'_>, timings: &mut Timings) -> Vec<Changed> {
    // What a missing rank would take is not known.
    if timings.collectives.is_empty() || timings.ops.iter().any(|op| op.not_before.1 != NEVER) {
        return Vec::new();
    }
    let trace = basis.trace();
    let rank_of = |op: usize| {
        let op = basis.op(&timings.ops[op]);
        (trace.stream(op).process, trace.device_of(op.stream))
    };
    let mut all: Vec<Rank> = timings.collectives.iter().flatten().map(|&op| rank_of(op)).collect();
    all.sort_unstable();
    all.dedup();
    let mut ends_share = vec![None; timings.ops.len()];
    for (members, &is_send) in timings.collectives.iter().zip(&timings.are_sends) {
        members.iter().for_each(|&op| ends_share[op] = Some(!is_send && members.len() == all.len()));
    }

    // For each stretch between such collectives, each rank's kernels.
    let mut shares: Vec<FxHashMap<Rank, Vec<usize>>> = Vec::new();
    let mut reached = FxHashMap::<Rank, usize>::default();
    for (index, op) in timings.ops.iter().enumerate() {
        let share = reached.entry(rank_of(index)).or_default();
        match ends_share[index] {
            Some(ends) => *share += usize::from(ends),
            None if basis.op(op).is_kernel() => {
                shares.resize_with(shares.len().max(*share + 1), Default::default);
                shares[*share].entry(rank_of(index)).or_default().push(index);
            }
            None => {}
        }
    }

    let mut changed = Vec::new();
    for by_rank in shares.iter().filter(|by_rank| by_rank.len() == all.len()) {
        let time = |ops: &[usize], timings: &Timings| {
            ops.iter().map(|&op| timings.ops[op].length as f64).sum::<f64>()
        };
        let mean = by_rank.values().map(|ops| time(ops, timings)).sum::<f64>() / all.len() as f64;
        if by_rank.values().all(|ops| time(ops, timings) <= (1.0 + NOISE) * mean) {
            continue;
        }
        for ops in by_rank.values() {
            let scale = mean / time(ops, timings).max(1.0);
            for &op in ops {
                timings.ops[op].length = (timings.ops[op].length as f64 * scale) as Ns;
                changed.extend((scale < 1.0).then(|| Changed::op(basis, &timings.ops[op])));
            }
        }
    }
    changed
}
