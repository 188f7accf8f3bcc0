//! The Mann-Whitney test: whether one sample tends to lie above another.
//!
//! statrs 0.19 has one, but its exact method takes no ties, and is wrong unless the first sample is
//! the longer.

use statrs::distribution::{ContinuousCDF, Normal};

/// The test is exact where the shorter sample has at most this many values. The approximation's far
/// tail is much too heavy there: for 10 against 10 it stops at 1.8e-4, where the truth is 1.1e-5.
const MOST_EXACT_VALUES: usize = 20;
/// And where the sizes' product is at most this, since the cost grows with its square.
const MOST_EXACT_PAIRS: usize = 1200;

/// Two samples, pooled and ranked. Equal values share the mean of their ranks, so every rank is
/// doubled to keep it whole.
struct Ranking {
    /// In rising order.
    ranks: Vec<usize>,
    /// The size of the shorter sample, and the sum of its ranks.
    size: usize,
    sum: usize,
}

/// The two-sided p-value.
pub fn test(a: &[f64], b: &[f64]) -> f64 {
    let (shorter, longer) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    if shorter.is_empty() {
        return 1.0;
    }
    let ranking = Ranking::new(shorter, longer);
    if is_exact(a.len(), b.len()) { ranking.exact_p() } else { ranking.approximate_p() }
}

/// What [`test()`] gives for samples of these sizes that lie wholly apart. Ties within a sample can
/// only lower it.
pub fn p_when_apart(m: usize, n: usize) -> f64 {
    if !is_exact(m, n) {
        let pairs = m as f64 * n as f64;
        return normal_p(pairs / 2.0, pairs * (m + n + 1) as f64 / 12.0);
    }
    let mut orders = 1.0;
    for chosen in 1..=m.min(n) {
        orders *= (m.max(n) + chosen) as f64 / chosen as f64;
    }
    (2.0 / orders).min(1.0)
}

fn is_exact(m: usize, n: usize) -> bool {
    m.min(n) <= MOST_EXACT_VALUES && m * n <= MOST_EXACT_PAIRS
}

/// The chance of a rank sum this far from its mean, corrected for continuity.
fn normal_p(distance: f64, variance: f64) -> f64 {
    if variance <= 0.0 {
        return 1.0;
    }
    2.0 * Normal::standard().sf((distance - 0.5).max(0.0) / variance.sqrt())
}

impl Ranking {
    fn new(shorter: &[f64], longer: &[f64]) -> Self {
        let mut pooled: Vec<(f64, bool)> = shorter.iter().map(|&value| (value, true)).collect();
        pooled.extend(longer.iter().map(|&value| (value, false)));
        pooled.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut ranking = Self { ranks: Vec::new(), size: shorter.len(), sum: 0 };
        for equal in pooled.chunk_by(|a, b| a.0 == b.0) {
            let rank = 2 * ranking.ranks.len() + equal.len() + 1;
            for &(_, is_of_shorter) in equal {
                ranking.ranks.push(rank);
                if is_of_shorter {
                    ranking.sum += rank;
                }
            }
        }
        ranking
    }

    fn distance_from_mean(&self, sum: usize) -> usize {
        sum.abs_diff(self.size * (self.ranks.len() + 1))
    }

    /// The share of all the ways to deal the ranks out that gives a sum at least as far from the mean.
    fn exact_p(&self) -> f64 {
        let least_sum: usize = self.ranks[..self.size].iter().sum();
        let observed = self.distance_from_mean(self.sum);
        let mut all = 0.0;
        let mut as_far = 0.0;
        for (excess, ways) in self.ways_by_sum().into_iter().enumerate() {
            all += ways;
            if self.distance_from_mean(least_sum + excess) >= observed {
                as_far += ways;
            }
        }
        as_far / all
    }

    /// How many choices of `size` ranks there are, by how far their sum exceeds the least possible.
    fn ways_by_sum(&self) -> Vec<f64> {
        // `ways[k]` is that table for choices of `k` among the ranks so far.
        let mut ways = vec![Vec::new(); self.size + 1];
        ways[0].push(1.0);
        for (index, &rank) in self.ranks.iter().enumerate() {
            // A smaller choice than this could not be filled up from the ranks that are left.
            let fewest = self.size.saturating_sub(self.ranks.len() - 1 - index).max(1);
            for k in (fewest..=self.size.min(index + 1)).rev() {
                let [without, with] = &mut ways[k - 1..=k] else { unreachable!("the range has two") };
                let excess = rank - self.ranks[k - 1];
                with.resize(with.len().max(excess + without.len()), 0.0);
                for (total, more) in with[excess..].iter_mut().zip(without.iter()) {
                    *total += more;
                }
            }
        }
        ways.swap_remove(self.size)
    }

    fn approximate_p(&self) -> f64 {
        let mut ties = 0.0;
        for equal in self.ranks.chunk_by(|a, b| a == b) {
            let size = equal.len() as f64;
            ties += size.powi(3) - size;
        }
        let total = self.ranks.len() as f64;
        let pairs = self.size as f64 * (total - self.size as f64);
        let variance = pairs / 12.0 * (total + 1.0 - ties / (total * (total - 1.0)));
        normal_p(self.distance_from_mean(self.sum) as f64 / 2.0, variance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rising(first: usize, size: usize) -> Vec<f64> {
        (first..first + size).map(|value| value as f64).collect()
    }

    /// How far from even the contest is between the values whose bit is set and the others.
    fn lead(pooled: &[f64], chosen: u32) -> i32 {
        let mut lead = 0;
        for (i, a) in pooled.iter().enumerate() {
            for (j, b) in pooled.iter().enumerate() {
                if chosen >> i & 1 == 1 && chosen >> j & 1 == 0 {
                    lead += a.total_cmp(b) as i32;
                }
            }
        }
        lead.abs()
    }

    #[test]
    fn small_samples_match_a_count_of_every_permutation_with_or_without_ties() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (m, n) = (rng.usize(1..=6), rng.usize(1..=6));
            let levels = rng.choice([1, 2, 4, 1000]).unwrap();
            let pooled: Vec<f64> = (0..m + n).map(|_| f64::from(rng.u32(..levels))).collect();
            let observed = lead(&pooled, (1 << m) - 1);
            let choices: Vec<u32> = (0..1u32 << (m + n)).filter(|x| x.count_ones() as usize == m).collect();
            let as_far = choices.iter().filter(|&&chosen| lead(&pooled, chosen) >= observed).count();
            let expected = as_far as f64 / choices.len() as f64;
            let (a, b) = pooled.split_at(m);
            assert!((test(a, b) - expected).abs() < 1e-12, "{a:?} against {b:?}");
            assert!((test(b, a) - expected).abs() < 1e-12, "{b:?} against {a:?}");
        }
        assert_eq!(test(&rising(1, 5), &rising(6, 5)), 2.0 / 252.0);
        assert_eq!(test(&[], &[1.0]), 1.0);
    }

    #[test]
    fn the_approximation_is_close_where_it_takes_over() {
        let tied = |first| rising(first, 21).iter().map(|value| (value / 3.0).floor()).collect::<Vec<_>>();
        for shift in [0, 2, 4, 6] {
            let ranking = Ranking::new(&tied(0), &tied(shift));
            assert!((test(&tied(0), &tied(shift)) - ranking.exact_p()).abs() < 0.01, "{shift}");
        }
        assert_eq!(test(&[2.0; 30], &[2.0; 30]), 1.0);
    }

    #[test]
    fn samples_that_lie_apart_give_the_promised_p() {
        for (m, n) in [(0, 4), (1, 1), (3, 9), (10, 10), (60, 20), (21, 21), (6, 500)] {
            let promised = p_when_apart(m, n);
            assert!((test(&rising(0, m), &rising(m, n)) / promised - 1.0).abs() < 1e-9, "{m} and {n}");
            assert!(test(&vec![1.0; m], &vec![2.0; n]) <= promised * (1.0 + 1e-9), "{m} and {n}, tied");
        }
    }
}
