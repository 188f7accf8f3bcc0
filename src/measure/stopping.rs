//! When a case has had enough trials.

use std::time::Duration;

use crate::stats::{Summary, Trial};

/// The fewest with which the gate can fail one case among all the catalogue's. Their interval survives an outlier.
pub const LEAST_TRIALS: usize = 9;
pub(super) const MOST_TRIALS: usize = 60;
/// After the least number of trials, a batch gets this long to tighten its intervals.
pub(super) const EXTRA_TIME: Duration = Duration::from_millis(50);
/// A verdict that fewer trials than this agree on is in doubt.
const SETTLED_PERCENT: usize = 90;

#[derive(Debug, Clone, Copy)]
pub enum StoppingRule {
    Exactly(usize),
    /// Until the intervals are tight or the extra time is up.
    UntilTight,
}

impl StoppingRule {
    /// The number of rounds after which the extra time begins.
    pub(super) fn least_rounds(self) -> usize {
        match self {
            Self::Exactly(count) => count.min(LEAST_TRIALS),
            Self::UntilTight => LEAST_TRIALS,
        }
    }

    pub(super) fn is_met(self, trials: &[Trial], out_of_time: bool) -> bool {
        match self {
            Self::Exactly(count) => trials.len() >= count,
            Self::UntilTight if trials.len() < LEAST_TRIALS => false,
            Self::UntilTight if trials.len() >= MOST_TRIALS => true,
            Self::UntilTight => {
                let Some(summary) = Summary::new(trials) else { return false };
                // A verdict in doubt is worth more trials than a wide interval is.
                let is_settled = summary.agreeing * 100 >= trials.len() * SETTLED_PERCENT;
                summary.is_tight() || (out_of_time && is_settled)
            }
        }
    }
}
