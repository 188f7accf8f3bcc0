//! `concbench validate`: planning experiments without running them.

use std::path::{Path, PathBuf};

use super::{
    console::{Ending, print, tell},
    experiments,
    options::Params,
};
use crate::{
    backend::model::Profile,
    base::{
        error::{Error, Result},
        units::count,
    },
    experiment::{Override, Planned},
    report::clean,
};

/// Check experiment files, without running them and without a GPU
#[derive(clap::Args)]
#[command(after_help = "Example:\n  concbench validate mine.toml")]
pub struct Args {
    /// Experiment files, folders of them, or catalogue names
    #[arg(value_name = "FILE", required = true)]
    pub targets: Vec<PathBuf>,
    /// The device whose limits to check against
    #[arg(long, value_name = "PROFILE", default_value = Profile::DEFAULT)]
    pub gpu: PathBuf,
    #[command(flatten)]
    pub params: Params,
}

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
