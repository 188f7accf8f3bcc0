//! How far a figure moved, and whether that is more than noise.

use serde::Serialize;

use super::{
    entry::Entry,
    noise::{Noise, SIGNIFICANCE},
};
use crate::{
    base::keyword::keywords,
    stats::{Metric, estimate::Estimate},
};

keywords! {
    pub enum Shift {
        Same = "same",
        /// The median is beyond the noise band, but the test or the interval does not agree.
        /// Or the figure is gated, and too scattered to rule out a large rise.
        Inconclusive = "inconclusive",
        Lower = "lower",
        Higher = "higher",
    }
}

/// A gated figure is `same` only if its range ends within this factor of the tolerance. Beyond that,
/// outliers in the baseline can hide a slowdown from the medians.
const MOST_UNSEEN: f64 = 1.25;

#[derive(Debug, Clone, Serialize)]
pub struct Effect {
    pub metric: Metric,
    pub before: f64,
    pub after: f64,
    pub ratio: Estimate,
    /// Corrected for all the tests of its set. Two predictions have no noise to test.
    pub p: Option<f64>,
    pub shift: Shift,
    #[serde(skip)]
    pub(super) noise: Noise,
}

impl Effect {
    /// The effects on a case's figures, yet to be corrected and judged.
    pub(super) fn all(base: Entry<'_>, new: Entry<'_>) -> Vec<Self> {
        let mut metrics = vec![Metric::Span];
        metrics.extend(base.record.experiment.columns.iter().filter(|&&metric| metric != Metric::Span));
        metrics.into_iter().filter_map(|metric| Self::new(metric, base, new)).collect()
    }

    fn new(metric: Metric, base: Entry<'_>, new: Entry<'_>) -> Option<Self> {
        let before = base.summary()?.estimates.get(&metric)?;
        let after = new.summary()?.estimates.get(&metric)?;
        let noise = Noise::of(metric, base, new);
        Some(Self {
            metric,
            before: before.median,
            after: after.median,
            ratio: noise.ratio(before, after)?,
            p: noise.p(),
            shift: Shift::Same,
            noise,
        })
    }

    /// Whether it was judged from runs, and not from the trials of one.
    pub fn rests_on_runs(&self) -> bool {
        matches!(self.noise, Noise::Runs { .. })
    }

    pub fn rests_on_one_run(&self) -> bool {
        matches!(self.noise, Noise::Trials { .. })
    }

    pub fn has_moved(&self) -> bool {
        matches!(self.shift, Shift::Higher | Shift::Lower)
    }

    /// For a gated figure that is inconclusive and may have risen: about how many runs a side would settle it.
    pub(super) fn runs_to_settle(&self, tolerance: f64, tests: usize) -> Option<usize> {
        let rise = match side_of(tolerance, self.ratio.median) {
            Shift::Higher => self.ratio.median,
            Shift::Same => (1.0 + tolerance) * MOST_UNSEEN,
            Shift::Lower | Shift::Inconclusive => return None,
        };
        self.noise.runs_to_show(rise, tolerance, tests)
    }

    /// Judges a figure on which the gate depends.
    pub(super) fn judge_gated(&mut self, tolerance: f64) {
        self.judge(tolerance);
        let is_scattered =
            self.ratio.interval.is_some_and(|(_, high)| high > (1.0 + tolerance) * MOST_UNSEEN);
        if self.shift == Shift::Same && is_scattered {
            self.shift = Shift::Inconclusive;
        }
    }

    pub(super) fn judge(&mut self, band: f64) {
        let shift = side_of(band, self.ratio.median);
        let is_clear =
            self.ratio.interval.is_some_and(|(low, high)| side_of(band, low) == side_of(band, high));
        let is_large = self.ratio.median.max(1.0 / self.ratio.median) > 1.0 + self.noise.allowance();
        let is_sure = self.p.is_none_or(|p| p < SIGNIFICANCE && is_clear && is_large);
        self.shift = if is_sure || shift == Shift::Same { shift } else { Shift::Inconclusive };
    }
}

/// Where a ratio lies, against the band around 1.
fn side_of(band: f64, ratio: f64) -> Shift {
    if ratio > 1.0 + band {
        Shift::Higher
    } else if ratio < 1.0 / (1.0 + band) {
        Shift::Lower
    } else {
        Shift::Same
    }
}
