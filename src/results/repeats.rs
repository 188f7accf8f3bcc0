//! The results of one case in run after run, made into one.

use super::record::{CaseResult, Status};
use crate::stats::Summary;

#[derive(Default)]
pub struct Repeats {
    runs: Vec<Run>,
    /// The run whose trace and findings stand for all, by its index. Only its trace is kept.
    typical: Option<(usize, CaseResult)>,
    /// The result of the run in which the case did not get to its end.
    stopped: Option<CaseResult>,
}

struct Run {
    summary: Summary,
    warnings: Vec<String>,
}

impl Repeats {
    /// A case that failed or was skipped once stays so, and is not run again.
    pub fn has_stopped(&self) -> bool {
        self.stopped.is_some()
    }

    pub fn add(&mut self, mut result: CaseResult) {
        let Some(summary) = result.summary.take() else {
            if !self.runs.is_empty() {
                // What has run on this machine is not beyond it.
                let reasons = result.reasons.iter().map(|why| in_run(self.runs.len(), why)).collect();
                result.mark(Status::Failed, reasons);
            }
            self.stopped = Some(result);
            return;
        };

        let index = self.runs.len();
        self.runs.push(Run { summary, warnings: std::mem::take(&mut result.warnings) });
        let is_more_typical = self.typical.as_ref().is_none_or(|(typical, _)| {
            let (run, other) = (&self.runs[index].summary, &self.runs[*typical].summary);
            self.summary().is_some_and(|all| all.is_nearer_to(run, other))
        });
        if is_more_typical {
            self.typical = Some((index, result));
        }
    }

    /// `None` before the first run.
    pub fn result(&self) -> Option<CaseResult> {
        if self.stopped.is_some() {
            return self.stopped.clone();
        }
        let (_, typical) = self.typical.as_ref()?;
        Some(CaseResult { summary: self.summary(), warnings: self.warnings(), ..typical.clone() })
    }

    fn summary(&self) -> Option<Summary> {
        Summary::of_runs(&self.runs.iter().map(|run| &run.summary).collect::<Vec<_>>())
    }

    /// Those of the run that has most. The others' would mostly say the same with other figures.
    fn warnings(&self) -> Vec<String> {
        let worst = self.runs.iter().enumerate().rev().max_by_key(|(_, run)| run.warnings.len());
        let Some((index, worst)) = worst else { return Vec::new() };
        let mut warnings = Vec::new();
        for warning in &worst.warnings {
            let is_of_all = self.runs.iter().all(|run| run.warnings.contains(warning));
            warnings.push(if is_of_all { warning.clone() } else { in_run(index, warning) });
        }
        warnings
    }
}

fn in_run(index: usize, text: &str) -> String {
    format!("in run {}, {text}", index + 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::{Metric, Trial, Verdict};

    /// A run whose note is its span.
    fn run(span: f64, warnings: &[&str]) -> CaseResult {
        let metrics = [(Metric::Span, span)].into();
        let trial = Trial { metrics, verdict: Verdict::Partial, findings: Vec::new(), latency: None };
        CaseResult {
            summary: Summary::new(&[trial]),
            notes: vec![span.to_string()],
            warnings: warnings.iter().map(ToString::to_string).collect(),
            ..CaseResult::new("v", Vec::new())
        }
    }

    #[test]
    fn a_middling_run_stands_for_all_and_a_disturbed_one_is_named() {
        let mut repeats = Repeats::default();
        repeats.add(run(130.0, &["coarse", "throttled"]));
        for span in [100.0, 102.0, 101.0, 103.0] {
            repeats.add(run(span, &["coarse"]));
        }
        let result = repeats.result().unwrap();
        assert_eq!(result.median(Metric::Span), Some(102.0));
        assert_eq!(result.notes, ["102"]);
        assert_eq!(result.warnings, ["coarse", "in run 1, throttled"]);
    }
}
