//! How numbers and their headings are written.

use crate::{
    base::{keyword::Keyword, units::significant},
    stats::{Metric, Unit, estimate::Estimate},
};

/// From here a value rounds to 10.00, and one decimal is enough.
const ONE_DECIMAL_FROM: f64 = 9.995;

pub const VS_FIRST: &str = "vs_first";
pub const VS_FIRST_MEANING: &str = "how many times as fast as the first variant at its sweep point or, with one \
                                    variant, as the first point; by jobs a second where there are jobs";

/// `1.99×`.
pub fn times(ratio: f64) -> String {
    with_interval(&Estimate { median: ratio, interval: None }, "×")
}

/// `79%`.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub fn number(metric: Metric, value: f64) -> String {
    if metric.unit() == Unit::Count {
        format!("{value}")
    } else if metric == Metric::Instruments {
        format!("{value:.3}")
    } else {
        significant(value)
    }
}

/// The metric's word, with a time's unit spelled for people: `span µs`.
pub fn heading(metric: Metric) -> String {
    match metric.unit() {
        Unit::Microseconds => format!("{} µs", metric.word().trim_end_matches("_us")),
        Unit::GigabytesPerSecond | Unit::PerSecond | Unit::Ratio | Unit::Count => metric.to_string(),
    }
}

/// `1.99 [1.98, 2.00]`, or without an interval `1.99`.
pub fn with_interval(estimate: &Estimate, unit: &str) -> String {
    let median = estimate.median;
    let digits = if median >= ONE_DECIMAL_FROM { 1 } else { 2 };
    match estimate.interval {
        Some((low, high)) => format!("{median:.digits$}{unit} [{low:.digits$}, {high:.digits$}]"),
        None => format!("{median:.digits$}{unit}"),
    }
}
