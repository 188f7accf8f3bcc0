//! What a figure's noise is judged from: runs where both sets have several, and else the trials of one.

use super::{entry::Entry, host};
use crate::{
    results::Origin,
    stats::{
        Metric,
        estimate::{Estimate, FEWEST_FOR_INTERVAL},
        rank,
        runs::Contrast,
    },
    trace::Cause,
};

/// How often, at most, noise alone may make some figure of a set count as moved.
pub const SIGNIFICANCE: f64 = 0.05;
/// Two runs agree by chance too often for their difference to be taken as the noise.
const FEWEST_RUNS: usize = 3;
/// No advice goes beyond this many runs.
const MOST_ADVISED_RUNS: usize = 100;
/// A host's launch rate is steady within a process, and differs by up to this between processes. One run
/// cannot show that, so it is allowed for.
const ONE_RUN_ALLOWANCE: f64 = 0.25;

#[derive(Debug, Clone, Copy)]
pub enum Noise {
    /// Both figures are predictions.
    None,
    Trials {
        counts: [usize; 2],
        p: f64,
        is_launch_bound: bool,
    },
    Runs {
        fewest: usize,
        contrast: Contrast,
    },
    /// A program was run only once, so there are no trials to fall back on.
    Unknown,
}

/// What each side must have, where no change, however large, could count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Trials(usize),
    Runs(usize),
}

impl Noise {
    pub fn of(metric: Metric, base: Entry<'_>, new: Entry<'_>) -> Self {
        let both = [base, new];
        if both.iter().all(|entry| entry.record.origin == Origin::Predicted) {
            return Self::None;
        }

        let [before, after] = both.map(|entry| entry.run_medians(metric));
        let fewest = before.len().min(after.len());
        if fewest > 1 {
            // Where the host sets the pace, a slow run is no accident: some processes are like that.
            let contrast = if metric == Metric::Span && !both.into_iter().any(host::is_paced_by_host) {
                Contrast::without_highest(before, after)
            } else {
                Contrast::new(before, after)
            };
            return Self::Runs { fewest, contrast };
        }

        if both.iter().any(|entry| entry.record.is_program) {
            return Self::Unknown;
        }

        let [before, after] = both.map(|entry| entry.samples(metric));
        Self::Trials {
            counts: [before.len(), after.len()],
            p: rank::test(before, after),
            is_launch_bound: both.iter().all(|entry| entry.cause() == Some(Cause::LaunchBound)),
        }
    }

    /// Before any correction.
    pub fn p(&self) -> Option<f64> {
        match *self {
            Self::None => None,
            Self::Unknown => Some(1.0),
            Self::Trials { p, .. } => Some(p),
            Self::Runs { fewest, contrast } => Some(if fewest < FEWEST_RUNS { 1.0 } else { contrast.p() }),
        }
    }

    /// The ratio of two medians, with the range that the noise allows.
    pub fn ratio(&self, before: &Estimate, after: &Estimate) -> Option<Estimate> {
        let ratio = after.over(before)?;
        let Self::Runs { contrast, .. } = self else { return Some(ratio) };
        let bare = Estimate { interval: Some((ratio.median, ratio.median)), ..ratio };
        Some(bare.widened(contrast.interval()))
    }

    /// The least change that reruns do not show by themselves, beyond what the range says.
    pub fn allowance(&self) -> f64 {
        match self {
            Self::Trials { is_launch_bound: true, .. } => ONE_RUN_ALLOWANCE,
            Self::None | Self::Unknown | Self::Trials { .. } | Self::Runs { .. } => 0.0,
        }
    }

    /// `tests` is the number that the p-value is corrected for.
    pub fn need(&self, tests: usize) -> Option<Need> {
        match *self {
            Self::None => None,
            Self::Unknown => Some(Need::Runs(FEWEST_RUNS)),
            Self::Trials { counts, .. } if trials_can_decide(counts, tests) => None,
            Self::Trials { .. } => (FEWEST_FOR_INTERVAL..)
                .find(|&trials| trials_can_decide([trials; 2], tests))
                .map(Need::Trials),
            Self::Runs { fewest, .. } => (fewest < FEWEST_RUNS).then_some(Need::Runs(FEWEST_RUNS)),
        }
    }

    /// About how many runs a side, as scattered as these, would show `ratio` to be beyond the tolerance.
    pub fn runs_to_show(&self, ratio: f64, tolerance: f64, tests: usize) -> Option<usize> {
        let Self::Runs { contrast, .. } = self else { return None };
        contrast.runs_to_show(ratio, 1.0 + tolerance, SIGNIFICANCE / tests as f64, MOST_ADVISED_RUNS)
    }
}

/// Whether a figure that is the only one to move would count, if its trials lay wholly apart.
fn trials_can_decide([before, after]: [usize; 2], tests: usize) -> bool {
    before.min(after) >= FEWEST_FOR_INTERVAL
        && rank::p_when_apart(before, after) * (tests as f64) < SIGNIFICANCE
}
