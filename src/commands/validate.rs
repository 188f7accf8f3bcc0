//! `concbench validate`: planning experiments without running them.

use std::path::Path;

use super::{
    console::{Ending, print, tell},
    experiments,
};
use crate::{
    backend::model::Profile,
    base::{
        error::{Error, Result},
        units::count,
    },
    cli::validate::Args,
    experiment::{Override, Planned},
    report::clean,
};

pub fn run(args: &Args) -> Result<Ending> {
    let profile = Profile::find(&args.gpu)?;
    // A mistake in one target does not hide those in the others.
    Error::join(args.targets.iter().map(|target| validate(target, &args.params.overrides, &profile)))?;
    Ok(Ending::Done)
}

fn validate(target: &Path, overrides: &[Override], profile: &Profile) -> Result<()> {
    for experiment in experiments::find(&[target.to_owned()], overrides)? {
        let batches = experiment.plan(overrides, &profile.machine())?;
        for planned in batches.iter().flatten() {
            warn_if_unsupported(planned, profile);
        }
        let cases = batches.iter().map(Vec::len).sum();
        let needs = if experiment.needs_command() { "; it needs a command" } else { "" };
        print(&format!("{}: ok, {}{needs}\n", experiment.source.path, count(cases, "case")))?;
    }
    Ok(())
}

fn warn_if_unsupported(planned: &Planned<'_>, profile: &Profile) {
    let variant = &planned.case.variant.name;
    if let Some(why) = &planned.unsupported {
        tell(&clean(&format!("note: {variant} is unsupported on {}: {why}", profile.name)));
    } else if let Some(why) = planned.plan.unsupported(&profile.device) {
        tell(&clean(&format!("warning: {variant} would be skipped on {}: {why}", profile.name)));
    } else if let Some(why) = planned.plan.uncompiled() {
        tell(&clean(&format!("warning: the kernels of {variant} were not checked: {why}")));
    }
}
