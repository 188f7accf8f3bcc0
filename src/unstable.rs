use std::path::Path;

use crate::{
    analysis::Trial,
    experiment::{
        Experiment,
        expr::{Evaluator, Value},
        source::Source,
    },
    import::{self, Window},
    model::Profile,
    report::{self, Format},
    runner::{self, Backend},
};

/// Evaluates an expression over a few names, and says whether it has a value.
pub fn evaluate(text: &str) -> bool {
    let names = |name: &str| match name {
        "n" => Some(Value::Number(4.0)),
        "t" => Some(Value::Time(2e6)),
        "again" => Some(Value::Text(text.into())),
        _ => None,
    };
    Evaluator::new(&names).resolve(Value::Text(text.into())).is_ok()
}

/// Plans an experiment and, unless it has over `most` operations, predicts it and prints its table.
pub fn predict(text: &str, most: usize) -> Option<String> {
    let profile = Profile::find(Path::new(Profile::DEFAULT)).ok()?;
    let experiment = Experiment::parse("input", Source::new("input", text)).ok()?;
    let batches = runner::plan(&experiment, &[], &profile.limits).ok()?;
    if batches
        .iter()
        .flatten()
        .map(|planned| planned.plan.ops.len().max(planned.plan.work.len()))
        .sum::<usize>()
        > most
    {
        return None;
    }
    let mut backend = Backend::Model(Box::new(profile));
    let mut record = backend.begin(&experiment, 0, String::new());
    record.cases = batches.iter().flat_map(|batch| backend.run(batch)).collect();
    Some(report::render(&[record], Format::Table))
}

/// Imports and analyses a profiler trace, and gives the number of findings.
pub fn analyze(bytes: &[u8]) -> Option<usize> {
    let devices =
        import::from_reader(bytes).ok()?.devices(&Window { from: None, to: None, range: None }).ok()?;
    Some(devices.into_iter().map(|mut device| Trial::new(&mut device.trace, None).findings.len()).sum())
}
