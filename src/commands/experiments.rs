//! Finding the experiments that a command names.

use std::path::{Path, PathBuf};

use super::console::tell;
use crate::{
    base::error::{Error, Result, suggest},
    experiment::{Experiment, Override, catalogue},
    report::clean,
};

/// A folder such as a whole project can have very many.
const MOST_NAMED_FILES: usize = 20;

pub fn find(targets: &[PathBuf], overrides: &[Override]) -> Result<Vec<Experiment>> {
    let mut experiments = Vec::new();
    for target in targets {
        experiments.extend(of_target(target)?);
    }
    check_overrides(&experiments, overrides)?;
    Ok(experiments)
}

/// A folder gives only its own files. Those beneath it are named, so that nobody takes them for checked.
pub fn of_target(target: &Path) -> Result<Vec<Experiment>> {
    let beneath = catalogue::beneath(target);
    for path in beneath.iter().take(MOST_NAMED_FILES) {
        tell(&clean(&format!("warning: {} is left out: name its folder too", path.display())));
    }
    if beneath.len() > MOST_NAMED_FILES {
        tell(&format!("warning: and so are {} more", beneath.len() - MOST_NAMED_FILES));
    }
    catalogue::find(target)
}

/// Each override must have a use in some experiment.
pub fn check_overrides(experiments: &[Experiment], overrides: &[Override]) -> Result<()> {
    let mut params: Vec<&str> = experiments.iter().flat_map(Experiment::param_names).collect();
    params.sort_unstable();
    params.dedup();

    for Override { name, .. } in overrides {
        if !params.contains(&name.as_str()) {
            let help = suggest(name, params);
            return Err(Error::Input(format!("--set: there is no param `{name}`; {help}")));
        }
    }
    Ok(())
}
