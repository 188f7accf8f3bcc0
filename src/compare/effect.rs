//! How far a figure moved, and whether that is more than noise.

use serde::Serialize;

use super::Entry;
use crate::{
    analysis::{
        Metric,
        stats::{Estimate, rank_test},
    },
    record::Origin,
    trace::Cause,
    words::words,
};

words! {
    pub enum Shift {
        Same = "same",
        /// The median is beyond the noise band, but the rank test or the interval does not agree.
        Inconclusive = "inconclusive",
        Lower = "lower",
        Higher = "higher",
    }
}

const SIGNIFICANCE: f64 = 0.05;
/// A host's launch rate is steady within a process, and differs by up to this between processes.
const HOST_NOISE: f64 = 0.25;

#[derive(Debug, Clone, Serialize)]
pub struct Effect {
    pub metric: Metric,
    pub before: f64,
    pub after: f64,
    pub ratio: Estimate,
    /// Of the rank test, corrected for all the tests of its set. Two predictions have no noise to test.
    pub p: Option<f64>,
    pub shift: Shift,
    /// The least change that reruns do not show by themselves.
    #[serde(skip)]
    noise: f64,
}

impl Effect {
    /// The effects on a case's figures, yet to be corrected and judged.
    pub(super) fn all(base: Entry<'_>, new: Entry<'_>) -> Vec<Self> {
        let is_exact = [base, new].iter().all(|entry| entry.record.origin == Origin::Predicted);
        let effect = |metric| {
            let (a, b) = (base.summary()?, new.summary()?);
            let (before, after) = (a.estimates.get(&metric)?, b.estimates.get(&metric)?);
            let samples = a.samples.get(&metric).zip(b.samples.get(&metric));
            let p = (!is_exact).then(|| samples.map_or(1.0, |(a, b)| rank_test(a, b)));
            let ratio = after.over(before)?;
            let noise = if [a, b].iter().all(|summary| summary.cause == Cause::LaunchBound) {
                HOST_NOISE
            } else {
                0.0
            };
            Some(Self {
                noise,
                metric,
                before: before.median,
                after: after.median,
                ratio,
                p,
                shift: Shift::Same,
            })
        };
        let columns = base.record.experiment.columns.iter().copied().filter(|&metric| metric != Metric::Span);
        [Metric::Span].into_iter().chain(columns).filter_map(effect).collect()
    }

    pub(super) fn judge(&mut self, band: f64) {
        let side = |ratio: f64| match ratio {
            _ if ratio > 1.0 + band => Shift::Higher,
            _ if ratio < 1.0 / (1.0 + band) => Shift::Lower,
            _ => Shift::Same,
        };
        let shift = side(self.ratio.median);
        let is_clear = self.ratio.interval.is_some_and(|(low, high)| side(low) == side(high));
        let is_large = self.ratio.median.max(1.0 / self.ratio.median) > 1.0 + self.noise;
        let is_sure = self.p.is_none_or(|p| p < SIGNIFICANCE && is_clear && is_large);
        self.shift = if is_sure || shift == Shift::Same { shift } else { Shift::Inconclusive };
    }
}
