//! Statistics over runs. The trials of one process share its luck (its cores, where its memory lies), so
//! each run counts once, by its median.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{
    estimate::{Estimate, TAIL},
    metric::Metric,
};
use crate::base::units::tidy;

/// The fewest runs whose 95% interval assumes nothing about their distribution.
pub const ADVISED_RUNS: usize = super::estimate::FEWEST_FOR_INTERVAL;
/// With fewer runs than this, none can be spared.
const FEWEST_TO_SET_ONE_ASIDE: usize = 5;
/// Zero has no logarithm, so it counts as this.
const LEAST_VALUE: f64 = 1e-9;
/// Runs can agree to the timer's last tick, and a test must still have something to divide by.
const LEAST_ERROR: f64 = 1e-6;

/// The median of the runs' medians. From six runs on, its interval is between two of them. Fewer runs lie
/// on one side of the median too often, so their range is widened to Student's interval.
pub fn estimate(metric: Metric, medians: &[f64]) -> Option<Estimate> {
    let estimate = Estimate::new(medians)?;
    if estimate.interval.is_some() || medians.len() < 2 {
        return Some(estimate);
    }

    let lowest = medians.iter().copied().fold(f64::INFINITY, f64::min);
    let highest = medians.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let (low, high) = if metric.is_share() || lowest <= 0.0 {
        let (low, high) = Mean::of(medians).interval();
        (low.max(0.0), if metric.is_share() { high.min(1.0) } else { high })
    } else {
        let (low, high) = Mean::of(&logarithms(medians)).interval();
        (low.exp(), high.exp())
    };
    Some(Estimate { interval: Some((tidy(low).min(lowest), tidy(high).max(highest))), ..estimate })
}

/// How one group of runs differs from another: Student's test on the logarithms of their medians. A rank
/// test would assume less, but could never single out one case among hundreds from six runs a side.
#[derive(Debug, Clone, Copy)]
pub struct Contrast {
    difference: Mean,
    /// In the smaller group, without any that was set aside.
    counted: usize,
    set_aside: usize,
}

impl Contrast {
    /// Each group has two runs or more.
    pub fn new(before: &[f64], after: &[f64]) -> Self {
        Self::between(Mean::of(&logarithms(before)), Mean::of(&logarithms(after)), 0)
    }

    /// The same without each group's highest run, if both can spare it, so that one disturbed run hides
    /// nothing.
    pub fn without_highest(before: &[f64], after: &[f64]) -> Self {
        if before.len().min(after.len()) < FEWEST_TO_SET_ONE_ASIDE {
            return Self::new(before, after);
        }
        Self::between(Mean::trimmed(logarithms(before)), Mean::trimmed(logarithms(after)), 1)
    }

    fn between(before: Mean, after: Mean, set_aside: usize) -> Self {
        let freedom = before.freedom.min(after.freedom);
        let difference = Mean {
            value: after.value - before.value,
            error: before.error.hypot(after.error).max(LEAST_ERROR),
            freedom: 2 * freedom,
        };
        Self { difference, counted: freedom + 1, set_aside }
    }

    /// The two-sided p-value.
    pub fn p(&self) -> f64 {
        self.difference.p()
    }

    /// The 95% interval of after over before.
    pub fn interval(&self) -> (f64, f64) {
        let (low, high) = self.difference.interval();
        (low.exp(), high.exp())
    }

    /// The fewest runs a side, more than there are and up to `most`, at which runs as scattered as these
    /// would show a rise by `ratio` to be above `bound`, with a p-value under `p`.
    pub fn runs_to_show(&self, ratio: f64, bound: f64, p: f64, most: usize) -> Option<usize> {
        for counted in self.counted + 1..=most.saturating_sub(self.set_aside) {
            let expected = Mean {
                value: ratio.ln(),
                error: self.difference.error * (self.counted as f64 / counted as f64).sqrt(),
                freedom: 2 * (counted - 1),
            };
            if expected.p() < p && expected.interval().0 > bound.ln() {
                return Some(counted + self.set_aside);
            }
        }
        None
    }
}

/// A mean, its standard error, and that error's degrees of freedom.
#[derive(Debug, Clone, Copy)]
struct Mean {
    value: f64,
    error: f64,
    freedom: usize,
}

impl Mean {
    fn of(values: &[f64]) -> Self {
        Self::of_first(values, values.len())
    }

    /// Without the highest. As in Yuen's test, that still counts towards the error, as if it were the next.
    fn trimmed(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let kept = values.len() - 1;
        values[kept] = values[kept - 1];
        Self::of_first(&values, kept)
    }

    fn of_first(values: &[f64], kept: usize) -> Self {
        let centre = average(values);
        let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
        let error = (squares / (kept * (kept - 1)) as f64).sqrt();
        Self { value: average(&values[..kept]), error, freedom: kept - 1 }
    }

    fn student(&self) -> StudentsT {
        StudentsT::new(0.0, 1.0, self.freedom as f64).expect("there are two values or more")
    }

    fn interval(&self) -> (f64, f64) {
        let margin = self.error * self.student().inverse_cdf(1.0 - TAIL);
        (self.value - margin, self.value + margin)
    }

    /// The chance of a mean this far from zero.
    fn p(&self) -> f64 {
        2.0 * self.student().sf(self.value.abs() / self.error)
    }
}

fn average(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn logarithms(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| value.max(LEAST_VALUE).ln()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_test_matches_student_s_table() {
        // The means differ by 3 and its error is 1. With 8 degrees of freedom, the table has 2.306 for 95%.
        let before = [1.0, 2.0, 3.0, 4.0, 5.0].map(f64::exp);
        let contrast = Contrast::new(&before, &before.map(|value| value * 3f64.exp()));
        assert!((contrast.interval().0.ln() - (3.0 - 2.306)).abs() < 1e-3);
        assert!((0.01..0.02).contains(&contrast.p()));
    }

    #[test]
    fn runs_that_agree_exactly_can_be_compared() {
        assert_eq!(Contrast::new(&[0.0; 3], &[0.0; 3]).p(), 1.0);
        assert!(Contrast::new(&[2.0; 3], &[3.0; 3]).p() < 1e-9);
    }

    #[test]
    fn a_share_s_interval_stays_a_share() {
        assert_eq!(estimate(Metric::Overlap, &[0.1, 0.9]).unwrap().interval, Some((0.0, 1.0)));
        assert_eq!(estimate(Metric::Span, &[7.0]).unwrap().interval, None);
        assert_eq!(estimate(Metric::Span, &[7.0; 3]).unwrap().interval, Some((7.0, 7.0)));
    }
}
