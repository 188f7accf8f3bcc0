//! What became of a case's verdict.

use super::entry::Entry;
use crate::{
    base::keyword::{Keyword, keywords},
    results::{Origin, Status},
    stats::{Metric, Summary, Verdict},
};

keywords! {
    /// From the least serious to the most. `Verdict` and those after it fail the gate.
    pub enum Change {
        Baseline = "baseline",
        /// It ran in neither set.
        Absent = "absent",
        Same = "same",
        New = "new",
        /// The newer set's machine lacks what it requires.
        Unsupported = "unsupported",
        Cause = "cause",
        Inconclusive = "inconclusive",
        Verdict = "verdict",
        Skipped = "skipped",
        Missing = "missing",
        Failed = "failed",
    }
}

/// How far the figures behind a verdict may move and still be one behaviour, astride a threshold.
const DRIFT: f64 = 0.05;
/// The same where some trials of the two runs agree, which shows that a threshold is within reach.
const DRIFT_AT_THRESHOLD: f64 = 0.15;
/// A run whose trials disagree differs from another only if at most this share of them is common.
const MOST_COMMON: f64 = 0.2;

impl Change {
    pub fn between(base: Option<Entry<'_>>, new: Option<Entry<'_>>) -> Self {
        let after = new.and_then(Entry::summary);
        let Some(before) = base.and_then(Entry::summary) else {
            return if after.is_some() { Self::New } else { Self::Absent };
        };
        let Some(new) = new else { return Self::Missing };
        let Some(after) = after else {
            return match new.case.status {
                Status::Unsupported => Self::Unsupported,
                Status::Skipped => Self::Skipped,
                Status::Ok | Status::Unexpected | Status::Failed => Self::Failed,
            };
        };
        let is_measured = base.into_iter().chain([new]).any(|entry| entry.record.origin == Origin::Measured);
        Self::of_verdict(before, after, is_measured)
    }

    pub fn fails_gate(self) -> bool {
        self >= Self::Verdict
    }

    fn of_verdict(before: &Summary, after: &Summary, is_measured: bool) -> Self {
        let are_decided = before.verdict != Verdict::Inconclusive && after.verdict != Verdict::Inconclusive;
        if are_decided && before.verdict == after.verdict {
            return if before.cause == after.cause { Self::Same } else { Self::Cause };
        }

        let common = common_share(before, after);
        let drift = largest_drift(before, after);
        let allowed = if common > 0.0 { DRIFT_AT_THRESHOLD } else { DRIFT };
        // Noise cannot explain another verdict from the very same figures.
        let is_noise = is_measured && drift > 0.0 && drift <= allowed;
        let are_alike = !are_decided && common > MOST_COMMON;
        if is_noise || are_alike { Self::Inconclusive } else { Self::Verdict }
    }
}

/// The share of trials that could be paired off, one from each run, with equal verdicts.
fn common_share(a: &Summary, b: &Summary) -> f64 {
    Verdict::ALL.iter().map(|&verdict| share_with(a, verdict).min(share_with(b, verdict))).sum()
}

fn share_with(summary: &Summary, verdict: Verdict) -> f64 {
    let trials = summary.verdicts.iter().filter(|&&each| each == verdict).count();
    trials as f64 / summary.verdicts.len().max(1) as f64
}

/// The largest move of a figure that decides verdicts: overlap's difference, or a ratio's excess over 1.
fn largest_drift(before: &Summary, after: &Summary) -> f64 {
    let mut largest = 0.0;
    for metric in [Metric::Overlap, Metric::Speedup, Metric::Slowdown] {
        let (Some(a), Some(b)) = (before.median(metric), after.median(metric)) else { continue };
        let drift = if metric == Metric::Overlap { (a - b).abs() } else { a.max(b) / a.min(b) - 1.0 };
        largest = f64::max(largest, drift);
    }
    largest
}

#[cfg(test)]
mod tests {
    use Verdict::{Concurrent, Contended, Partial, Serialized};

    use super::*;
    use crate::stats::Trial;

    /// A run from groups of (how many trials, their verdict, their overlap).
    fn run(groups: &[(usize, Verdict, f64)]) -> Summary {
        let trials = groups.iter().flat_map(|&(n, verdict, overlap)| {
            vec![
                Trial {
                    metrics: [(Metric::Overlap, overlap)].into(),
                    verdict,
                    findings: Vec::new(),
                    latency: None
                };
                n
            ]
        });
        Summary::new(&trials.collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn a_verdict_changes_only_where_noise_cannot_explain_it() {
        let torn = run(&[(35, Serialized, 0.0), (25, Concurrent, 1.0)]);
        let (low, high) = (run(&[(15, Serialized, 0.09)]), run(&[(15, Partial, 0.11)]));
        let wavering = run(&[(13, Partial, 0.2), (2, Serialized, 0.09)]);
        let pairs = [
            (&low, &low, Change::Same),
            (&low, &high, Change::Inconclusive),
            (&low, &wavering, Change::Inconclusive),
            (&low, &run(&[(15, Partial, 0.2)]), Change::Verdict),
            (&low, &run(&[(12, Concurrent, 1.0), (3, Serialized, 0.0)]), Change::Verdict),
            (&torn, &torn, Change::Inconclusive),
            (&torn, &run(&[(15, Concurrent, 1.0)]), Change::Inconclusive),
            (&torn, &run(&[(15, Partial, 0.5)]), Change::Verdict),
            (&low, &run(&[(30, Concurrent, 0.9), (30, Contended, 0.9)]), Change::Verdict),
        ];
        for (index, (a, b, change)) in pairs.into_iter().enumerate() {
            assert_eq!(
                [Change::of_verdict(a, b, true), Change::of_verdict(b, a, true)],
                [change; 2],
                "{index}"
            );
        }
        assert_eq!(Change::of_verdict(&low, &high, false), Change::Verdict);
    }
}
