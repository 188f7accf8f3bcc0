//! How many times as fast each case of a record is as the first.

use std::collections::HashMap;

use super::record::{CaseResult, Record};
use crate::stats::{Metric, estimate::Estimate};

impl Record {
    /// For each case, the index of the one that it is set against: the first variant at its sweep point
    /// or, with one variant, the first point.
    pub fn firsts(&self) -> Vec<usize> {
        if self.cases.windows(2).all(|pair| pair[0].variant == pair[1].variant) {
            return vec![0; self.cases.len()];
        }

        let mut by_point = HashMap::new();
        let mut firsts = Vec::new();
        for (index, case) in self.cases.iter().enumerate() {
            firsts.push(*by_point.entry((&case.params, &case.device)).or_insert(index));
        }
        firsts
    }

    /// For each case; `None` where it or its first did not run.
    pub fn vs_first(&self) -> Vec<Option<Estimate>> {
        let cases = self.cases.iter().zip(self.firsts());
        cases.map(|(case, first)| case.times_as_fast_as(&self.cases[first])).collect()
    }
}

impl CaseResult {
    /// By jobs a second where both have jobs, and else by span.
    pub fn times_as_fast_as(&self, other: &Self) -> Option<Estimate> {
        let own = &self.summary.as_ref()?.estimates;
        let others = &other.summary.as_ref()?.estimates;
        let ratio = match (own.get(&Metric::Jobs), others.get(&Metric::Jobs)) {
            (Some(jobs), Some(other_jobs)) => jobs.over(other_jobs)?,
            _ => others.get(&Metric::Span)?.over(own.get(&Metric::Span)?)?,
        };
        if std::ptr::eq(self, other) {
            // However its trials vary, a case is exactly as fast as itself.
            return Some(Estimate { median: 1.0, interval: ratio.interval.map(|_| (1.0, 1.0)) });
        }
        Some(ratio)
    }
}
