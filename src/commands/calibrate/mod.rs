//! `concbench calibrate`: measuring the profile that the model predicts with.

mod readings;

use std::path::PathBuf;

use super::{
    console::{Ending, print, tell},
    gpu,
    options::Hardware,
    records,
};
use crate::{
    backend::{Backend, gpu::Session},
    base::{
        error::{Error, Result},
        files::{Kind, OutputFile, Outputs},
        os,
    },
    experiment::{Experiment, source::Source},
    plan::{Plan, Task},
    results::Record,
};

/// Measure this GPU's profile, for the model to predict with
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  concbench calibrate --out mine.toml\n  concbench run --all --backend model --gpu mine.toml"
)]
pub struct Args {
    #[command(flatten)]
    pub hardware: Hardware,
    /// Write the profile to this new file, and not to stdout
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Ending> {
    let file = Outputs::default().optional("--out", args.out.as_deref(), Kind::Profile)?;

    let experiment = Experiment::parse("calibration", Source::new("calibration.toml", readings::EXPERIMENT))?;
    let session = gpu::open(&args.hardware, None, false)?;
    let info = session.info().clone();
    if session.neighbours().is_some_and(|others| others > 0) {
        tell("warning: the GPU has other users, and the profile will show them");
    }
    tell(&format!("calibrating {}", info.name));
    let record = measure(session, &experiment)?;
    os::exit_on_interrupt();

    let profile = readings::profile(&info, &record)
        .map_err(|why| Error::Machine(format!("cannot calibrate: {why}")))?;
    if profile.calibrated.contains(readings::BORROWED) {
        tell(&format!(
            "warning: this GPU's mode keeps some figures from being measured: {}",
            profile.calibrated
        ));
    }
    let toml = toml::to_string(&profile).expect("a profile is plain data");
    write(file.as_ref(), &format!("# Measured by `concbench calibrate`.\n{toml}"))?;
    Ok(Ending::Done)
}

/// Runs until the end or an interrupt, and closes the session.
fn measure(session: Session, experiment: &Experiment) -> Result<Record> {
    let mut backend = Backend::Gpu(Box::new(session));
    let mut record = records::begin(&backend, experiment, String::new());
    for batch in experiment.plan(&[], &backend.machine())? {
        // A pageable copy is paced by the host's caches, which thirty other cases between its trials would empty.
        let (pageable, others): (Vec<_>, Vec<_>) =
            batch.into_iter().partition(|planned| copies_pageable_memory(&planned.plan));
        for cases in [others, pageable] {
            if os::interrupted().is_none() {
                record.cases.extend(records::run_batch(&mut backend, &cases));
            }
        }
    }
    Ok(record)
}

fn copies_pageable_memory(plan: &Plan) -> bool {
    plan.ops.iter().any(|op| matches!(op.task, Task::Copy { pageable: true, .. }))
}

fn write(file: Option<&OutputFile>, text: &str) -> Result<()> {
    let Some(file) = file else { return print(text) };
    let written = file.write(text);
    if written.is_err() {
        tell(&format!("the profile goes to stdout, since {file} cannot take it"));
        print(text)?;
    }
    written
}
