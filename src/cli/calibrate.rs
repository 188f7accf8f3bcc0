use std::path::PathBuf;

use super::{Ending, options::Hardware, print, tell};
use crate::{
    error::{Error, Result},
    experiment::{Experiment, source::Source},
    files,
    model::calibrate,
    runner::{self, Backend},
};

/// Measure this GPU's profile, for the model to predict with
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  concbench calibrate --out mine.toml\n  concbench run --all --backend model --gpu mine.toml"
)]
pub struct Args {
    #[command(flatten)]
    hardware: Hardware,
    /// Write the profile to this new file, and not to stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Ending> {
    let exists = |path: &PathBuf| {
        Error::Input(format!("{} exists; remove it, or choose another name", path.display()))
    };
    if let Some(path) = args.out.as_ref().filter(|path| path.exists()) {
        return Err(exists(path));
    }
    let experiment =
        Experiment::parse("calibration", Source::new("calibration.toml", calibrate::EXPERIMENT))?;
    let session = args.hardware.open(None, false)?;
    let info = session.info().clone();
    if session.neighbours().is_some_and(|others| others > 0) {
        tell("warning: the GPU has other users, and the profile will show them");
    }
    tell(&format!("calibrating {}", info.name));
    let mut backend = Backend::Gpu(Box::new(session));
    let mut record = backend.begin(&experiment, 0, String::new());
    for batch in runner::plan(&experiment, &[], &info.limits)? {
        record.cases.extend(backend.run(&batch));
    }
    let profile = calibrate::profile(&info, &record)
        .map_err(|why| Error::Machine(format!("cannot calibrate: {why}")))?;
    let text = format!(
        "# Measured by `concbench calibrate`.\n{}",
        toml::to_string(&profile).expect("a profile is plain data")
    );
    match &args.out {
        Some(path) if !files::create(path, text.as_bytes())? => Err(exists(path)),
        Some(_) => Ok(Ending::Done),
        None => print(&text),
    }
}
