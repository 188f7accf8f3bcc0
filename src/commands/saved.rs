//! Outputs that `report` and `compare` both make from saved results.

use std::path::PathBuf;

use super::options::Trackers;
use crate::{
    base::{
        error::Result,
        files::{Kind, OutputFile, Outputs},
    },
    report::trackers,
    results::store::ResultSet,
};

/// The outputs of a command that reads the results at `paths`.
pub fn outputs_protecting(paths: &[PathBuf]) -> Outputs {
    let mut outputs = Outputs::default();
    for path in paths {
        outputs.protect(path, "holds saved results that this command reads");
    }
    outputs
}

/// The files for services that track benchmarks over time.
pub struct TrackerFiles {
    github: Option<OutputFile>,
    bencher: Option<OutputFile>,
}

impl TrackerFiles {
    pub fn claim(args: &Trackers, outputs: &mut Outputs) -> Result<Self> {
        Ok(Self {
            github: outputs.optional(
                "--benchmark-json",
                args.benchmark_json.as_deref(),
                Kind::GithubBenchmarks,
            )?,
            bencher: outputs.optional(
                "--bencher-json",
                args.bencher_json.as_deref(),
                Kind::BencherBenchmarks,
            )?,
        })
    }

    pub fn write(&self, sets: &[ResultSet]) -> Result<()> {
        if let Some(file) = &self.github {
            file.write(&trackers::github(sets))?;
        }
        if let Some(file) = &self.bencher {
            file.write(&trackers::bencher(sets))?;
        }
        Ok(())
    }
}
