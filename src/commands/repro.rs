//! `concbench repro`: one case as a CUDA C++ program.

use std::{path::PathBuf, slice};

use super::{
    command_line::CommandLine,
    console::{Ending, print, tell},
    experiments,
    options::Params,
};
use crate::{
    backend::model::Profile,
    base::error::{Error, Result, suggest},
    experiment::{Case, Experiment, Planned},
    export::repro,
    plan::Plan,
    report::clean,
    results::CaseResult,
};

/// Print one case as a standalone CUDA C++ program, for a bug report
#[derive(clap::Args)]
#[command(after_help = "Examples:
  concbench repro pageable_memcpy --variant pageable > repro.cu
  concbench repro launch_gaps --variant four_graphs --set length=10us")]
pub struct Args {
    /// An experiment file, or a name from `concbench list`
    #[arg(value_name = "FILE|NAME")]
    pub target: PathBuf,
    /// The variant; the default is the first
    #[arg(long, value_name = "NAME")]
    pub variant: Option<String>,
    /// The device to size the grids for: h100, h200, or a file from `concbench calibrate`
    #[arg(long, value_name = "PROFILE", default_value = Profile::DEFAULT)]
    pub gpu: PathBuf,
    #[command(flatten)]
    pub params: Params,
}

pub fn run(args: &Args) -> Result<Ending> {
    let experiments = experiments::find(slice::from_ref(&args.target), &args.params.overrides)?;
    let [experiment] = &experiments[..] else {
        let target = args.target.display();
        return Err(Error::Input(format!("{target} holds several experiments: name one file")));
    };
    if let Some(variant) = &args.variant {
        check_has_variant(experiment, variant)?;
    }

    let profile = Profile::find(&args.gpu)?;
    let batches = experiment.plan(&args.params.overrides, &profile.machine())?;
    let mut cases: Vec<&Planned<'_>> = batches.iter().flatten().collect();
    if let Some(variant) = &args.variant {
        cases.retain(|planned| planned.case.variant.name == *variant);
    }
    let Some(Planned { case, plan, unsupported, .. }) = cases.first() else {
        return Err(Error::Input("that variant's `when` is false for these params".to_owned()));
    };

    let label = clean(&CaseResult::new(&case.variant.name, case.params.clone()).label());
    if let Some(why) = unsupported {
        return Err(Error::Input(format!("{label} cannot run on {}: {why}", profile.name)));
    }
    check_reproducible(plan, &label, &profile)?;
    if cases.len() > 1 {
        tell(&format!("this is {label}; --variant and --set pick another case"));
    }
    print(&repro::program(plan, &heading(experiment, case, &profile)))?;
    Ok(Ending::Done)
}

fn check_has_variant(experiment: &Experiment, name: &str) -> Result<()> {
    let names: Vec<&str> = experiment.variants.iter().map(|variant| variant.name.as_str()).collect();
    if names.contains(&name) {
        return Ok(());
    }
    Err(Error::Input(format!("there is no variant `{name}`; {}", suggest(name, names))))
}

fn check_reproducible(plan: &Plan, label: &str, profile: &Profile) -> Result<()> {
    if plan.runs_program() {
        return Err(Error::Input(format!(
            "{label} runs a command of yours, so there is nothing to reproduce"
        )));
    }
    let obstacles = repro::obstacles(plan);
    if !obstacles.is_empty() {
        let needs = obstacles.join(", ");
        return Err(Error::Input(format!("a reproducer cannot express what {label} needs: {needs}")));
    }
    if let Some(why) = plan.unsupported(&profile.device) {
        return Err(Error::Input(format!("{label} cannot run on {}: {why}", profile.name)));
    }
    Ok(())
}

/// The comment at the top of the program.
fn heading(experiment: &Experiment, case: &Case<'_>, profile: &Profile) -> String {
    let mut command = CommandLine::new("repro", &experiment.name);
    command.option("--variant", &case.variant.name);
    for (name, value) in &case.params {
        command.option("--set", format!("{name}={value}"));
    }

    let lines = [
        experiment.title.clone(),
        format!("From `{command}`."),
        format!("The grids are sized for the {} SMs of {}.", profile.device.sms, profile.name),
    ];
    lines.map(|line| clean(&line)).join("\n")
}
