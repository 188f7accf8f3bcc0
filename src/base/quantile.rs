//! Medians and quantiles.

use super::units::Ns;

pub fn median(samples: &mut [f64]) -> Option<f64> {
    let n = samples.len();
    if n == 0 {
        return None;
    }
    let (below, &mut upper, _) = samples.select_nth_unstable_by(n / 2, f64::total_cmp);
    let lower = if n % 2 == 1 { upper } else { below.iter().copied().fold(f64::MIN, f64::max) };
    Some(lower.midpoint(upper))
}

/// The least value that at least the share `q` of the weight does not exceed.
pub fn quantile(weighted: &mut [(f64, u32)], q: f64) -> Option<f64> {
    weighted.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = q * weighted.iter().map(|&(_, weight)| f64::from(weight)).sum::<f64>();
    for &(value, weight) in weighted.iter() {
        left -= f64::from(weight);
        if left <= 0.0 {
            return Some(value);
        }
    }
    None
}

/// The median of some times: the upper one, where their number is even.
pub fn median_time(mut times: Vec<Ns>) -> Option<Ns> {
    let half = times.len() / 2;
    (!times.is_empty()).then(|| *times.select_nth_unstable(half).1)
}

/// The item in whose time the middle of all their time lies, when they are in order of length.
pub fn middle_by_weight<T>(mut items: Vec<T>, time: impl Fn(&T) -> Ns) -> Option<T> {
    items.sort_by_key(&time);
    let mut left = items.iter().map(&time).sum::<Ns>() / 2;
    items.into_iter().find(|item| {
        left -= time(item);
        left <= 0
    })
}
