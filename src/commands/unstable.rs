use std::path::Path;

use super::{
    imported::{self, Settings},
    records,
};
use crate::{
    backend::{Backend, model::Profile},
    experiment::{
        Experiment, Planned,
        expr::{Evaluator, Value},
        source::Source,
    },
    graph::HostOverhead,
    import::{self, Window},
    report::{self, Format, Layout, Screen},
};

/// Evaluates an expression over a few names, and says whether it has a value.
pub fn evaluate(text: &str) -> bool {
    Evaluator::new(&|name| sample_value(name, text)).resolve(Value::Text(text.into())).is_ok()
}

/// A number, a time, and the expression itself, with which it can refer to itself.
fn sample_value(name: &str, expression: &str) -> Option<Value> {
    match name {
        "n" => Some(Value::Number(4.0)),
        "t" => Some(Value::Time(2e6)),
        "again" => Some(Value::Text(expression.into())),
        _ => None,
    }
}

/// Plans an experiment, unless it has over `most` operations, and hands `use_it` a function that
/// simulates and analyses it and gives its table.
pub fn with_plan(text: &str, most: usize, use_it: impl FnOnce(&mut dyn FnMut() -> String)) -> Option<()> {
    let profile = Profile::find(Path::new(Profile::DEFAULT)).ok()?;
    let experiment = Experiment::parse("input", Source::new("input", text)).ok()?;
    let batches = experiment.plan(&[], &profile.machine()).ok()?;
    let operations: usize = batches.iter().flatten().map(operations).sum();
    if operations > most {
        return None;
    }

    let mut backend = Backend::Model(Box::new(profile));
    use_it(&mut || predict_table(&mut backend, &experiment, &batches));
    Some(())
}

fn operations(planned: &Planned<'_>) -> usize {
    planned.plan.calls.len().max(planned.plan.ops.len())
}

fn predict_table(backend: &mut Backend, experiment: &Experiment, batches: &[Vec<Planned<'_>>]) -> String {
    let mut record = records::begin(backend, experiment, String::new());
    for batch in batches {
        record.cases.extend(records::run_batch(backend, batch));
    }
    report::render(&[record], Format::Table, Layout { screen: Screen::PLAIN, is_verbose: true })
}

/// Imports, analyses and replays a profiler trace, and gives the number of findings.
pub fn analyze(bytes: &[u8]) -> Option<usize> {
    let traces = import::from_reader(bytes, &Window::default()).ok()?;
    let settings =
        Settings { overhead: HostOverhead::Unknown, profile: None, most_close_ups: 1, is_compared: true };
    let mut record = imported::begin(Path::new("input"), &traces.devices, String::new());
    imported::fill(&mut record, traces, settings).ok()?;
    Some(record.cases.iter().map(|case| case.findings.len()).sum())
}
