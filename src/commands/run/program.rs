//! Preparing to run the user's command.

use std::{collections::BTreeSet, time::Duration};

use super::{
    args::{Args, BackendChoice},
    prepare::Batches,
};
use crate::{
    backend::{
        gpu::Unavailable,
        program::{
            command::Template,
            timing::{DEFAULT_RUNS, Gpu, Programs, Settings},
        },
    },
    base::error::{Error, Result},
    commands::{console::tell, gpu},
    hardware::machine::Machine,
};

/// Finds what is wrong with the options or the command before anything starts.
pub fn check(args: &Args, command: &Template, planned: &[Batches<'_>]) -> Result<()> {
    if args.backend == BackendChoice::Model || args.gpu.is_some() {
        let why = "the model cannot predict a program: leave out --backend model and --gpu, and measure it";
        return Err(Error::Input(why.to_owned()));
    }
    if args.audit {
        return Err(Error::Input(
            "--audit is for planned steps; a program runs with no instruments".to_owned(),
        ));
    }
    if args.runs.zip(args.trials).is_some_and(|(runs, trials)| runs != trials) {
        return Err(Error::Input(
            "each run of a command is one trial: give --runs, and leave out --trials".to_owned(),
        ));
    }
    let mut left_in_scripts = BTreeSet::new();
    for case in planned.iter().flatten().flatten() {
        for copy in &case.plan.program_copies {
            command.fill(&copy.params)?;
            left_in_scripts.extend(command.left_in_scripts(&copy.params));
        }
    }
    for name in left_in_scripts {
        tell(&format!(
            "note: {{{name}}} in the script is left as it is, since you did not set `{name}`. In a word of its own it \
             is filled in"
        ));
    }
    Ok(())
}

/// A program can be timed with no GPU too. Its results then say so.
pub fn open(args: &Args, command: &Template, assumed: Machine) -> Result<Programs> {
    let gpu = match gpu::open(&args.hardware, None, false) {
        Ok(session) => Some(Gpu::new(session)),
        Err(Unavailable::Absent(why)) if args.backend == BackendChoice::Auto && !args.check => {
            tell(&format!("warning: no GPU ({why}); the program is timed all the same"));
            None
        }
        Err(unavailable) => return Err(unavailable.into()),
    };
    let settings = Settings {
        command: command.clone(),
        range: args.range.clone(),
        runs: args.runs.or(args.trials).unwrap_or(DEFAULT_RUNS),
        device: args.hardware.device,
        timeout: args.hardware.timeout.map(|timeout| Duration::from_nanos(timeout as u64)),
        tell,
    };
    Programs::new(settings, gpu, assumed)
}
