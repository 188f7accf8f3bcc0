//! What is said of a program that was timed: its table, and which arrangement is best.

use super::{
    cases::{estimate, labels, reading_order},
    figures::{heading, number},
    table::Table,
};
use crate::{
    base::units::{count, significant},
    report::text::distinct,
    results::{CaseResult, Record, Status},
    stats::{
        Metric,
        estimate::{Estimate, FEWEST_FOR_INTERVAL},
    },
};

/// The table has these after the rate.
const METRICS: [Metric; 3] = [Metric::JobMedian, Metric::JobP99, Metric::GpuMemory];
/// A lead of less than this share is a tie, however steady the runs were.
const LEAST_LEAD: f64 = 0.05;

/// `columns` are more metrics to show.
pub fn table(record: &Record, columns: &[Metric]) -> Table {
    let metrics = distinct(METRICS.iter().chain(columns).copied().filter(|&metric| metric != Metric::Jobs));
    let mut table = Table::new(&["variant", "status"], &[&heading(Metric::Jobs)]);
    table.header.extend(metrics.iter().copied().map(heading));

    let labels = labels(record);
    for index in reading_order(record) {
        let case = &record.cases[index];
        let status = if case.status == Status::Ok { String::new() } else { case.status.to_string() };
        let mut row = vec![labels[index].clone(), status, rate(case).map(with_spread).unwrap_or_default()];
        for &metric in &metrics {
            row.push(case.median(metric).map(|median| number(metric, median)).unwrap_or_default());
        }
        table.push(row);
    }
    table.without_empty_columns()
}

fn rate(case: &CaseResult) -> Option<&Estimate> {
    estimate(case, Metric::Jobs)
}

fn with_spread(rate: &Estimate) -> String {
    let median = significant(rate.median);
    match rate.interval {
        Some((low, high)) => format!("{median} [{}, {}]", significant(low), significant(high)),
        None => median,
    }
}

/// What `[low, high]` means in the table, if it has any.
pub fn spread(record: &Record) -> Option<String> {
    if !record.is_program {
        return None;
    }
    let case = record.cases.iter().find(|case| rate(case).is_some_and(|rate| rate.interval.is_some()))?;
    let runs = case.summary.as_ref()?.verdicts.len();
    Some(if runs < FEWEST_FOR_INTERVAL {
        format!("the lowest and highest of {}", count(runs, "run"))
    } else {
        format!("the 95% interval of the median over {}", count(runs, "run"))
    })
}

/// The best arrangement by jobs a second, or a tie. A program with one case has nothing to compare.
pub fn conclusion(record: &Record) -> Option<String> {
    if !record.is_program {
        return None;
    }
    let mut ranked = Vec::new();
    for (case, label) in record.cases.iter().zip(labels(record)) {
        ranked.extend(rate(case).map(|&rate| Ranked { label, rate }));
    }
    let first = ranked.first().filter(|_| ranked.len() > 1)?.clone();
    ranked.sort_by(|a, b| b.rate.median.total_cmp(&a.rate.median));

    let among = if ranked.len() < record.planned_cases { " among the cases that ran" } else { "" };
    Some(sentence(&ranked, &first, among))
}

#[derive(Clone)]
struct Ranked {
    label: String,
    rate: Estimate,
}

impl Ranked {
    fn clearly_beats(&self, other: &Self) -> bool {
        let (Some((low, _)), Some((_, others_high))) = (self.rate.interval, other.rate.interval) else {
            return false;
        };
        low > others_high && self.rate.median > other.rate.median * (1.0 + LEAST_LEAD)
    }

    fn against(&self, other: &Self) -> String {
        format!("{}× as many as {}", significant(self.rate.median / other.rate.median), other.label)
    }
}

/// `ranked` has two or more, the fastest first.
fn sentence(ranked: &[Ranked], first: &Ranked, among: &str) -> String {
    let best = &ranked[0];
    let rate = significant(best.rate.median);
    if best.rate.interval.is_none() {
        return format!("Too few runs to name the best: {} led, at {rate} jobs a second.", best.label);
    }

    let leaders: Vec<&str> =
        ranked.iter().filter(|other| !best.clearly_beats(other)).map(|other| other.label.as_str()).collect();
    let (last, others) = leaders.split_last().expect("none beats itself");
    if others.is_empty() {
        let other = if best.label == first.label { &ranked[1] } else { first };
        return format!("Best{among}: {}, at {rate} jobs a second, {}.", best.label, best.against(other));
    }
    let gain = if best.clearly_beats(first) { format!(", {}", best.against(first)) } else { String::new() };
    format!("A tie{among}: {} and {last}, at up to {rate} jobs a second{gain}.", others.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rates of a, b, c and so on, each with its margin. The last is the record's first.
    fn said(rates: &[(f64, f64)]) -> String {
        let mut ranked = Vec::new();
        for (&(median, margin), label) in rates.iter().zip('a'..) {
            let interval = (margin > 0.0).then_some((median - margin, median + margin));
            ranked.push(Ranked { label: label.to_string(), rate: Estimate { median, interval } });
        }
        sentence(&ranked, ranked.last().unwrap(), "")
    }

    #[test]
    fn only_a_lead_that_is_large_and_beyond_the_spread_wins() {
        assert_eq!(said(&[(200.0, 1.0), (100.0, 1.0)]), "Best: a, at 200 jobs a second, 2.00× as many as b.");
        assert_eq!(said(&[(200.0, 60.0), (100.0, 50.0)]), "A tie: a and b, at up to 200 jobs a second.");
        assert_eq!(
            said(&[(200.0, 1.0), (195.0, 1.0), (100.0, 1.0)]),
            "A tie: a and b, at up to 200 jobs a second, 2.00× as many as c."
        );
        assert!(said(&[(200.0, 0.0), (100.0, 0.0)]).starts_with("Too few runs"));
    }
}
