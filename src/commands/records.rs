//! Making an experiment's record from what a backend gives, and checking its expectations.

use crate::{
    backend::{Backend, gpu::about_spread, model::Profile},
    experiment::{Experiment, Planned},
    graph::{self, Graph},
    measure::outcome::{Outcome, Stop},
    results::{About, CaseResult, Origin, Record, Status, repeats::Repeats},
    stats::Metric,
};

/// The record before its first case.
pub fn begin(backend: &Backend, experiment: &Experiment, command: String) -> Record {
    let origin = match backend {
        Backend::Gpu(_) | Backend::Program(_) => Origin::Measured,
        Backend::Model(_) => Origin::Predicted,
    };
    let about = About {
        name: experiment.name.clone(),
        title: experiment.title.clone(),
        about: experiment.about.clone(),
        sources: experiment.sources.clone(),
        columns: experiment.columns.clone(),
        text: experiment.source.text.clone(),
        files: experiment.files.checksums(),
    };
    let record = Record::new(origin, backend.provenance(), command, about);
    Record { is_program: experiment.needs_command(), ..record }
}

/// Runs cases that take turns. A case that was interrupted is left out.
pub fn run_batch(backend: &mut Backend, batch: &[Planned<'_>]) -> Vec<CaseResult> {
    let results = run_once(backend, &batch.iter().collect::<Vec<_>>());
    conclude(backend, batch, results)
}

/// Runs them once more, and gives what all their runs so far come to. `repeats` has one for each case.
pub fn repeat_batch(
    backend: &mut Backend,
    batch: &[Planned<'_>],
    repeats: &mut [Repeats],
) -> Vec<CaseResult> {
    let going = batch.iter().zip(repeats.iter_mut()).filter(|(_, repeats)| !repeats.has_stopped());
    let (cases, of_cases): (Vec<_>, Vec<_>) = going.unzip();
    for (result, repeats) in run_once(backend, &cases).into_iter().zip(of_cases) {
        if let Some(result) = result {
            repeats.add(result);
        }
    }
    conclude(backend, batch, repeats.iter().map(Repeats::result).collect())
}

/// A result for each case, or `None` where it was interrupted.
fn run_once(backend: &mut Backend, cases: &[&Planned<'_>]) -> Vec<Option<CaseResult>> {
    let supported = cases.iter().filter(|planned| planned.unsupported.is_none());
    let plans: Vec<_> = supported.map(|planned| &planned.plan).collect();
    let mut outcomes = backend.outcomes(&plans).into_iter();

    let mut results = Vec::new();
    for planned in cases {
        let outcome = match &planned.unsupported {
            Some(why) => Err(Stop::Unsupported(why.clone())),
            None => outcomes.next().expect("each plan has an outcome"),
        };
        results.push(case_result(planned, outcome, backend.gpu_name(), backend.profile()));
    }
    results
}

/// Adds what can only be said once every run is in: how scattered the trials are, and what was not expected.
fn conclude(backend: &Backend, batch: &[Planned<'_>], results: Vec<Option<CaseResult>>) -> Vec<CaseResult> {
    let mut ended = Vec::new();
    let mut concluded = Vec::new();
    for (planned, result) in batch.iter().zip(results) {
        let Some(mut result) = result else { continue };
        if let (Backend::Gpu(_), Some(summary)) = (backend, &result.summary) {
            result.warnings.splice(..0, about_spread(summary).iter().map(ToString::to_string));
        }
        ended.push(planned);
        concluded.push(result);
    }
    check_expectations(&ended, &mut concluded);
    concluded
}

fn case_result(
    planned: &Planned<'_>,
    outcome: Outcome,
    gpu: &str,
    profile: Option<&Profile>,
) -> Option<CaseResult> {
    let case = &planned.case;
    let mut result = CaseResult::new(&case.variant.name, case.params.clone());
    result.about = case.variant.about.clone();
    result.host_sizing = planned.host_sizing;
    match outcome {
        Ok(finished) if planned.plan.runs_program() => {
            result.finish(finished);
            result.trace = None;
        }
        Ok(finished) => {
            let hardware = Profile::hardware_for(&finished.trace, Some(gpu), profile);
            let sleeping = planned.plan.sleeping_kernels();
            result.forecast = graph::predict_whole(&Graph::link(&finished.trace), &hardware, &sleeping);
            result.finish(finished);
        }
        Err(Stop::Skipped(why)) => result.mark(Status::Skipped, vec![why]),
        Err(Stop::Unsupported(why)) => result.mark(Status::Unsupported, vec![why]),
        Err(Stop::Failed(why)) => result.mark(Status::Failed, vec![why]),
        Err(Stop::Abandoned) => return None,
    }
    Some(result)
}

/// This waits for the whole batch, because an expectation may name another variant.
fn check_expectations(batch: &[&Planned<'_>], results: &mut [CaseResult]) {
    for (index, planned) in batch.iter().enumerate() {
        let Some(summary) = &results[index].summary else { continue };
        let point = &planned.case.params;
        let misses = planned.misses(summary, &|variant, metric| median_of(results, point, variant, metric));
        if !misses.is_empty() {
            results[index].mark(Status::Unexpected, misses);
        }
    }
}

fn median_of(
    results: &[CaseResult],
    point: &[(String, String)],
    variant: &str,
    metric: Metric,
) -> Option<f64> {
    results.iter().find(|result| result.variant == variant && result.params == point)?.median(metric)
}
