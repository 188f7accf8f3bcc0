//! A run's exit code, and the cases that explain it.

use super::args::Args;
use crate::{
    base::error::{Error, Result},
    commands::console::{Ending, tell},
    report::clean,
    results::{CaseResult, Record, Status},
};

/// Names each case that did not end well, and gives the worst ending among them.
pub fn judge(args: &Args, records: &[Record]) -> Ending {
    let all = records.iter().flat_map(|record| &record.cases);
    let none_is_supported = all.clone().next().is_some() && all.clone().all(is_unsupported);
    let mut cases = all.filter(|case| !is_unsupported(case));
    let nothing_ran = !none_is_supported && cases.all(|case| case.status == Status::Skipped);
    let mut worst = if nothing_ran { Ending::Failed } else { Ending::Done };

    for record in records {
        for case in &record.cases {
            let Some(ending) = ending_to_report(args, case.status) else { continue };
            worst = worst.max(ending);
            let reasons = case.reasons.join("; ");
            tell(&clean(&format!("{}: {} {}: {reasons}", case.status, record.experiment.name, case.label())));
        }
    }
    worst
}

fn is_unsupported(case: &CaseResult) -> bool {
    case.status == Status::Unsupported
}

/// What a case makes of the run's ending, or `None` if it needs no mention.
fn ending_to_report(args: &Args, status: Status) -> Option<Ending> {
    match status {
        Status::Ok => None,
        Status::Unexpected if args.check => Some(Ending::Different),
        Status::Unexpected => None,
        Status::Skipped if args.check && !args.allow_skipped => Some(Ending::Different),
        Status::Skipped | Status::Unsupported => Some(Ending::Done),
        Status::Failed => Some(Ending::Failed),
    }
}

/// A check that could not have failed does not pass.
pub fn require_expectations(unchecked: &[String], experiments: usize) -> Result<()> {
    if unchecked.len() == experiments {
        return Err(Error::Input(
            "nothing was checked: --check needs a case that runs here and has an `expect`, such as \
             `expect = { verdict = \"concurrent\" }`"
                .to_owned(),
        ));
    }
    if !unchecked.is_empty() {
        tell(&format!("note: no case that ran has an `expect` in {}", unchecked.join(", ")));
    }
    Ok(())
}
