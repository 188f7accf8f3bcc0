//! What many trials say together.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    estimate::Estimate,
    metric::Metric,
    runs,
    trial::{Trial, Verdict},
};
use crate::{
    base::units::{US, tidy},
    trace::Cause,
};

/// The share of trials that must agree. Of 15 trials that is 12, which a coin gives under 2% of the time.
const AGREEMENT: f64 = 0.8;
/// More trials add little once span and speedup are known to this share of their medians,
const TIGHT_SHARE: f64 = 0.01;
/// and overlap to this much.
const TIGHT_OVERLAP: f64 = 0.01;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub verdict: Verdict,
    /// How many trials gave the most common verdict.
    pub agreeing: usize,
    pub cause: Cause,
    pub estimates: BTreeMap<Metric, Estimate>,
    /// Every trial's verdict and metrics, in the order in which they ran.
    pub verdicts: Vec<Verdict>,
    pub samples: BTreeMap<Metric, Vec<f64>>,
    /// Where the trials are of several runs, each run's median. The estimates then rest on these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub run_medians: BTreeMap<Metric, Vec<f64>>,
}

impl Summary {
    pub fn new(trials: &[Trial]) -> Option<Self> {
        let mut samples = BTreeMap::<Metric, Vec<f64>>::new();
        for (&metric, &value) in trials.iter().flat_map(|trial| &trial.metrics) {
            samples.entry(metric).or_default().push(tidy(value));
        }
        let verdicts = trials.iter().map(|trial| trial.verdict).collect();
        Self::of_samples(verdicts, majority(trials.iter().map(Trial::cause)), samples)
    }

    /// What the summaries of single runs say together.
    pub fn of_runs(each: &[&Self]) -> Option<Self> {
        if let [only] = each {
            return Some(Self::clone(only));
        }
        let mut verdicts = Vec::new();
        let mut samples = BTreeMap::<Metric, Vec<f64>>::new();
        let mut run_medians = BTreeMap::<Metric, Vec<f64>>::new();
        for run in each {
            verdicts.extend(&run.verdicts);
            for (&metric, values) in &run.samples {
                samples.entry(metric).or_default().extend(values);
                run_medians.entry(metric).or_default().extend(run.median(metric).map(tidy));
            }
        }

        let mut summary = Self::of_samples(verdicts, majority(each.iter().map(|run| run.cause)), samples)?;
        for (&metric, estimate) in &mut summary.estimates {
            let over_runs = runs::estimate(metric, &run_medians[&metric])?;
            // A few runs can agree by chance more closely than their trials allow.
            *estimate = estimate.interval.map_or(over_runs, |of_trials| over_runs.widened(of_trials));
        }
        Some(Self { run_medians, ..summary })
    }

    fn of_samples(verdicts: Vec<Verdict>, cause: Cause, samples: BTreeMap<Metric, Vec<f64>>) -> Option<Self> {
        let (verdict, agreeing) = mode(verdicts.iter().copied())?;
        let verdicts_agree = agreeing as f64 >= AGREEMENT * verdicts.len() as f64;
        let mut estimates = BTreeMap::new();
        for (&metric, values) in &samples {
            if let Some(estimate) = Estimate::new(values) {
                estimates.insert(metric, estimate);
            }
        }

        Some(Self {
            verdict: if verdicts_agree { verdict } else { Verdict::Inconclusive },
            agreeing,
            cause,
            estimates,
            verdicts,
            samples,
            run_medians: BTreeMap::new(),
        })
    }

    /// How many runs the trials are of.
    pub fn runs(&self) -> usize {
        self.run_medians.get(&Metric::Span).map_or(1, Vec::len)
    }

    /// This span over that of a case that took turns with it. Each round, or each run, gives one ratio.
    pub fn span_over(&self, other: &Self) -> Option<Estimate> {
        if self.runs() > 1 {
            runs::estimate(Metric::Speedup, &span_ratios(&self.run_medians, &other.run_medians)?)
        } else {
            Estimate::new(&span_ratios(&self.samples, &other.samples)?)
        }
    }

    pub fn median(&self, metric: Metric) -> Option<f64> {
        self.estimates.get(&metric).map(|estimate| estimate.median)
    }

    /// Whether more trials would add little.
    pub fn is_tight(&self) -> bool {
        let overlap = self.estimates.get(&Metric::Overlap);
        self.verdict != Verdict::Inconclusive
            && self.has_tight_share(Metric::Span)
            && self.has_tight_share(Metric::Speedup)
            && overlap.is_none_or(|overlap| overlap.margin() <= TIGHT_OVERLAP)
    }

    fn has_tight_share(&self, metric: Metric) -> bool {
        self.estimates.get(&metric).is_none_or(|estimate| estimate.margin() <= TIGHT_SHARE * estimate.median)
    }

    /// Of the first `among` trials, the one that best stands for all: it has their verdict and
    /// cause, and the span nearest their median.
    pub fn representative(&self, trials: &[Trial], among: usize) -> usize {
        let distance = |&index: &usize| {
            let trial = &trials[index];
            self.distance(trial.verdict, trial.cause(), trial.metrics.get(&Metric::Span).copied())
        };
        (0..among).min_by_key(distance).unwrap_or(0)
    }

    /// Whether `run` stands for all the runs better than `other` does, by the same measure.
    pub fn is_nearer_to(&self, run: &Self, other: &Self) -> bool {
        let [of_run, of_other] =
            [run, other].map(|each| self.distance(each.verdict, each.cause, each.median(Metric::Span)));
        of_run < of_other
    }

    fn distance(&self, verdict: Verdict, cause: Cause, span: Option<f64>) -> Distance {
        let median = self.median(Metric::Span).unwrap_or(0.0);
        Distance {
            other_verdict: verdict != self.verdict,
            other_cause: cause != self.cause,
            span_ns: ((span.unwrap_or(0.0) - median).abs() * US as f64) as u64,
        }
    }
}

/// How far a trial is from a summary. An earlier field outweighs all later ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Distance {
    other_verdict: bool,
    other_cause: bool,
    span_ns: u64,
}

fn span_ratios(own: &BTreeMap<Metric, Vec<f64>>, others: &BTreeMap<Metric, Vec<f64>>) -> Option<Vec<f64>> {
    let pairs = own.get(&Metric::Span)?.iter().zip(others.get(&Metric::Span)?);
    Some(pairs.map(|(own, other)| own / other).collect())
}

/// The cause that over half have, if there is one.
fn majority(causes: impl ExactSizeIterator<Item = Cause>) -> Cause {
    let total = causes.len();
    mode(causes).filter(|(_, count)| 2 * count > total).map_or(Cause::Unknown, |(cause, _)| cause)
}

/// The most common of `values`, and how often it occurs.
fn mode<T: Ord>(values: impl Iterator<Item = T>) -> Option<(T, usize)> {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count)
}
