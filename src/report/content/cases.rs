//! The order of a record's cases, and what they are called.

use std::collections::HashMap;

use crate::{
    results::{CaseResult, Record},
    stats::{Metric, estimate::Estimate},
};

/// The cases' indexes, with those of each variant together, so that a sweep reads downwards.
pub fn reading_order(record: &Record) -> Vec<usize> {
    let mut first_of_variant = HashMap::new();
    for (index, case) in record.cases.iter().enumerate() {
        first_of_variant.entry(&case.variant).or_insert(index);
    }

    let mut order: Vec<usize> = (0..record.cases.len()).collect();
    order.sort_by_key(|&index| first_of_variant[&record.cases[index].variant]);
    order
}

/// The params that have the same value in every case.
pub fn shared_params(record: &Record) -> Vec<&(String, String)> {
    let Some(first) = record.cases.first() else { return Vec::new() };
    first.params.iter().filter(|param| record.cases.iter().all(|case| case.params.contains(param))).collect()
}

/// Each case's variant and values, in the record's order. What all share is left to the subtitle.
pub fn labels(record: &Record) -> Vec<String> {
    let shared = shared_params(record);
    let mut labels = Vec::new();
    for case in &record.cases {
        let mut label = case.variant.clone();
        for (name, value) in case.params.iter().filter(|param| !shared.contains(param)) {
            label += &format!(" {name}={value}");
        }
        labels.push(label);
    }
    labels
}

/// The values that tell a case's sweep point from the others: `n=4`.
pub fn point_label(record: &Record, case: &CaseResult) -> String {
    let shared = shared_params(record);
    let own = case.params.iter().filter(|param| !shared.contains(param));
    own.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

pub fn estimate(case: &CaseResult, metric: Metric) -> Option<&Estimate> {
    case.summary.as_ref()?.estimates.get(&metric)
}
