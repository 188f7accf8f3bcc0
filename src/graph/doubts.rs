//! The other ways in which a trace can be read. Each is a replay of its own, and a gain's range covers them all.

use super::{
    link::tolerances::{LEAST_ISSUING_LIMIT, MOST_ISSUING_LIMIT},
    replay::{Correction, HostOverhead, Replay},
    timings::{NEVER, OpTiming},
};
use crate::{
    base::units::{MIB, Ns},
    trace::{Direction, OpKind},
};

/// With stacks or several threads, PyTorch's profiler makes issuing work up to about three times as slow.
const LEAST_LIKELY_SCALE: f64 = 0.35;
/// The recorder's estimate of its own cost is off by up to this share.
pub const COST_DOUBT: f64 = 0.5;
/// Two H100 hosts carried 80 and 65 GB/s in both directions at once.
const NARROW_BUS: f64 = 1.25;

pub struct Doubts<'a> {
    /// The reading that is shown, and the same before its correction.
    pub replay: &'a Replay<'a>,
    pub uncorrected: &'a Replay<'a>,
    pub overhead: HostOverhead,
}

impl<'a> Doubts<'a> {
    /// Each is made when it is asked for, since it is as large as the first.
    pub fn readings(&self) -> impl Iterator<Item = Replay<'a>> {
        let limits = [LEAST_ISSUING_LIMIT, MOST_ISSUING_LIMIT].into_iter();
        let corrected = self.other_corrections().into_iter().map(|correction| {
            let mut other = self.uncorrected.clone();
            other.apply(correction);
            other
        });
        let of_gpu = [Self::with_narrow_bus, Self::without_missing_ranks].into_iter();
        (limits.filter_map(|limit| self.with_issuing_limit(limit)))
            .chain(corrected)
            .chain(of_gpu.filter_map(|reading| reading(self)))
    }

    fn with_issuing_limit(&self, limit: Ns) -> Option<Replay<'a>> {
        // An experiment's gaps are what its file says.
        if self.overhead == HostOverhead::None || limit == self.replay.basis.graph.gaps.issuing.limit {
            return None;
        }
        let work =
            |replay: &Replay<'_>| replay.total(|timings| timings.calls.iter().map(|call| call.work).sum());
        let mut other = self.replay.with_issuing_limit(limit);
        if work(&other) == work(self.uncorrected) {
            return None;
        }
        other.apply(self.replay.correction);
        Some(other)
    }

    fn other_corrections(&self) -> Vec<Correction> {
        match (self.overhead, self.replay.correction) {
            (HostOverhead::Unknown, _) => vec![Correction::Scale(LEAST_LIKELY_SCALE)],
            (_, Correction::PerCall(cost)) => [1.0 - COST_DOUBT, 1.0 + COST_DOUBT]
                .map(|share| Correction::PerCall((share * cost as f64) as Ns))
                .to_vec(),
            _ => Vec::new(),
        }
    }

    /// Hosts differ most in what their bus carries in both directions at once.
    fn with_narrow_bus(&self) -> Option<Replay<'a>> {
        let basis = self.replay.basis;
        let copies = |direction| {
            self.ops().map(|op| basis.op(op)).any(|op| {
                op.bytes >= MIB && matches!(op.kind, OpKind::Copy { direction: own, .. } if own == direction)
            })
        };
        if !(copies(Direction::H2d) && copies(Direction::D2h)) {
            return None;
        }
        Some(self.with_each_op(|op| {
            let uses_bus = basis.op(op).kind.uses_copy_engine();
            if let Some(uses) = op.uses.as_mut().filter(|_| uses_bus) {
                uses.load = (uses.load * NARROW_BUS).min(1.0);
            }
        }))
    }

    /// A rank that is missing may also never have been the last.
    fn without_missing_ranks(&self) -> Option<Replay<'a>> {
        let waits_for_one = self.ops().any(|op| op.not_before.1 != NEVER);
        waits_for_one.then(|| self.with_each_op(|op| op.not_before.1 = NEVER))
    }

    fn ops(&self) -> impl Iterator<Item = &OpTiming> {
        self.replay.timings.iter().flat_map(|timings| &timings.ops)
    }

    fn with_each_op(&self, edit: impl Fn(&mut OpTiming)) -> Replay<'a> {
        let mut other = self.replay.clone();
        other.timings_mut().flat_map(|timings| &mut timings.ops).for_each(edit);
        other
    }
}
