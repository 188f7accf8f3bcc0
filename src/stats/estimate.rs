//! Statistics that assume nothing about the shape of a distribution.

use serde::{Deserialize, Serialize};
use statrs::distribution::{Binomial, DiscreteCDF};

use crate::base::quantile::{median, quantile};

/// The fewest samples that give a median a 95% interval.
pub const FEWEST_FOR_INTERVAL: usize = 6;
/// The chance that a 95% interval misses on one given side.
pub(super) const TAIL: f64 = 0.025;
/// An outlier lies this many interquartile ranges beyond a quartile,
const OUTLIER_RANGES: f64 = 3.0;
/// and this share away from the median, since very steady samples have almost no range.
const OUTLIER_SHARE: f64 = 0.05;

/// A median, with its 95% interval where there are enough samples for one.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub median: f64,
    pub interval: Option<(f64, f64)>,
}

impl Estimate {
    pub fn new(samples: &[f64]) -> Option<Self> {
        let mut sorted = samples.to_vec();
        let median = median(&mut sorted)?;
        sorted.sort_by(f64::total_cmp);
        let interval = outer_rank(sorted.len()).map(|rank| (sorted[rank], sorted[sorted.len() - 1 - rank]));
        Some(Self { median, interval })
    }

    /// Half the interval's width; infinite if there is none.
    pub fn margin(&self) -> f64 {
        self.interval.map_or(f64::INFINITY, |(low, high)| (high - low) / 2.0)
    }

    /// The same median, with an interval that holds `other` too.
    pub fn widened(self, other: (f64, f64)) -> Self {
        Self { interval: self.interval.map(|(low, high)| (low.min(other.0), high.max(other.1))), ..self }
    }

    /// This over `base`, if that is positive. The interval holds every ratio that theirs allow.
    pub fn over(&self, base: &Self) -> Option<Self> {
        let interval = match (self.interval, base.interval) {
            (Some((low, high)), Some((least, most))) if least > 0.0 => Some((low / most, high / least)),
            _ => None,
        };
        (base.median > 0.0).then(|| Self { median: self.median / base.median, interval })
    }
}

/// The number of samples below the true median is binomial, so the samples of rank `k` from each
/// end enclose it with a known chance. This is the largest `k` for which that is at least 95%.
fn outer_rank(n: usize) -> Option<usize> {
    let below = Binomial::new(0.5, n as u64).ok()?;
    let ranks: Vec<u64> = (0..n as u64 / 2).collect();
    ranks.partition_point(|&rank| below.cdf(rank) <= TAIL).checked_sub(1)
}

/// How many samples are far out.
pub fn outliers(samples: &[f64]) -> usize {
    let mut weighted: Vec<_> = samples.iter().map(|&sample| (sample, 1)).collect();
    let [Some(low), Some(middle), Some(high)] = [0.25, 0.5, 0.75].map(|q| quantile(&mut weighted, q)) else {
        return 0;
    };
    let fence = OUTLIER_RANGES * (high - low);

    let mut count = 0;
    for &sample in samples {
        let is_beyond_fence = sample < low - fence || sample > high + fence;
        if is_beyond_fence && (sample - middle).abs() > OUTLIER_SHARE * middle.abs() {
            count += 1;
        }
    }
    count
}

/// Holm's correction: each p-value becomes a bound on the chance of any false alarm among them all.
pub fn correct(mut family: Vec<&mut f64>) {
    family.sort_by(|a, b| a.total_cmp(b));
    let size = family.len();
    let mut least = 0.0;
    for (rank, p) in family.into_iter().enumerate() {
        *p = (*p * (size - rank) as f64).clamp(least, 1.0);
        least = *p;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::rank;

    #[test]
    fn intervals_match_the_published_ranks() {
        let interval =
            |n: u32| Estimate::new(&(1..=n).rev().map(f64::from).collect::<Vec<_>>()).unwrap().interval;
        assert_eq!(interval(FEWEST_FOR_INTERVAL as u32 - 1), None);
        assert_eq!(interval(FEWEST_FOR_INTERVAL as u32), Some((1.0, 6.0)));
        assert_eq!(interval(15), Some((4.0, 12.0)));
        assert_eq!(interval(100), Some((40.0, 61.0)));
    }

    #[test]
    fn intervals_cover_the_true_median_for_any_distribution() {
        // Each maps a uniform draw to a sample, in order, so its median is its value at one half.
        let shapes: [fn(f64) -> f64; 4] = [
            |u| u,
            |u| -(1.0 - u).ln(),
            |u| (std::f64::consts::PI * (u - 0.5)).tan(),
            |u| if u < 0.7 { 100.0 + u } else { 5000.0 + u },
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for shape in shapes {
            for n in [15, 20, 45] {
                let covers = |_: &u32| {
                    let samples: Vec<_> = (0..n).map(|_| shape(rng.f64())).collect();
                    let (low, high) = Estimate::new(&samples).unwrap().interval.unwrap();
                    (low..=high).contains(&shape(0.5))
                };
                let coverage = (0..4000).filter(covers).count() as f64 / 4000.0;
                assert!((0.95..0.98).contains(&coverage), "{coverage} with {n} samples");
            }
        }
    }

    #[test]
    fn corrected_tests_rarely_find_a_difference_in_noise() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = || (0..10).map(|_| f64::from(rng.u8(..20))).collect::<Vec<_>>();
        let alarms = |_: &u32| {
            let mut family: Vec<f64> = (0..40).map(|_| rank::test(&draw(), &draw())).collect();
            correct(family.iter_mut().collect());
            family.iter().any(|&p| p < 0.05)
        };
        assert!((1..=25).contains(&(0..500).filter(alarms).count()));
        let mut family = [0.25, 0.0625, 0.1875];
        correct(family.iter_mut().collect());
        assert_eq!(family, [0.375, 0.1875, 0.375]);
    }

    #[test]
    fn medians_quantiles_and_outliers() {
        assert_eq!(median(&mut [4.0, 1.0, 3.0, 2.0]), Some(2.5));
        assert_eq!(median(&mut []), None);
        assert_eq!(quantile(&mut [(9.0, 1), (1.0, 98), (5.0, 1)], 0.99), Some(5.0));
        assert_eq!(outliers(&[100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 101.0, 150.0]), 1);
    }
}
