//! Cutting a trace down to a part of its work.

use super::{
    CallId, CallKind, OpId, Trace,
    intervals::{Intervals, hull},
};
use crate::base::{
    ids::{Id, IdVec},
    units::Ns,
};

impl Trace {
    /// Keeps the operations that were issued at these times, and what the host did until they had ended. Time
    /// then counts from the first call again. Gives how much earlier that has made everything.
    pub fn cut(&mut self, issued: &Intervals) -> Ns {
        let kept_ops: IdVec<OpId, bool> =
            self.ops.iter().map(|op| issued.contains(self.issued(op))).collect();
        let mut ends: Vec<Ns> = issued.parts().iter().map(|part| part.1).collect();
        let mut submits_kept = IdVec::<CallId, Option<bool>>::filled(None, self.calls.len());
        for (id, op) in self.ops.with_ids() {
            if let Some(call) = op.call {
                submits_kept[call] = Some(kept_ops[id]);
            }
            if kept_ops[id] {
                let part = issued.parts().partition_point(|part| part.1 <= self.issued(op));
                ends[part] = ends[part].max(op.end);
            }
        }
        let during: Intervals = issued.parts().iter().map(|part| part.0).zip(ends).collect();
        let kept_calls =
            self.calls.with_ids().map(|(id, call)| submits_kept[id].unwrap_or(during.contains(call.start)));
        let kept_calls: IdVec<CallId, bool> = kept_calls.collect();

        let new_calls = keep(&mut self.calls, &kept_calls);
        let new_ops = keep(&mut self.ops, &kept_ops);
        for op in &mut self.ops {
            op.call = op.call.and_then(|call| new_calls[call]);
        }
        self.edges =
            self.edges.iter().filter_map(|&(before, after)| new_ops[before].zip(new_ops[after])).collect();
        for collective in &mut self.collectives {
            collective.ops = collective.ops.iter().filter_map(|&op| new_ops[op]).collect();
            collective.after = collective.after.and_then(|op| new_ops[op]);
        }
        self.collectives.retain(|collective| !collective.ops.is_empty());

        let (from, to) = hull(during.parts().iter().copied());
        let overlaps = |start: Ns, end: Ns| during.within((start, end)).next().is_some();
        self.host_times.retain(|time| overlaps(time.start, time.end));
        self.counted.retain(|counted| overlaps(counted.start, counted.end));
        self.stalls.retain(|&(_, (start, end))| overlaps(start, end));
        self.preemptions.retain(|preemption| overlaps(preemption.start, preemption.end));
        self.migrations.retain(|migration| overlaps(migration.start, migration.end));
        for work in self.calls.iter_mut().filter(|call| call.kind == CallKind::HostWork) {
            work.end = work.end.min(to);
        }
        self.rebase(from);
        from
    }
}

/// Gives the new id of each item.
fn keep<I: Id, T>(list: &mut IdVec<I, T>, is_kept: &IdVec<I, bool>) -> IdVec<I, Option<I>> {
    let mut kept = is_kept.iter();
    list.retain(|_| kept.next() == Some(&true));
    let mut next = I::range(is_kept.len());
    is_kept.iter().map(|&is_kept| if is_kept { next.next() } else { None }).collect()
}
