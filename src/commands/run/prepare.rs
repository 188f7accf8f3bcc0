//! All that comes before the first case runs: choosing the backend, planning for its device, and checking the
//! user's command.

use std::{cell::RefCell, collections::BTreeSet, fmt, path::Path, time::Duration};

use super::args::{Args, BackendChoice};
use crate::{
    backend::{
        Backend,
        gpu::Unavailable,
        model::Profile,
        program::{
            command::Template,
            library,
            settings::{DEFAULT_RUNS, Gpu, Settings},
            timing::Programs,
        },
    },
    base::{
        error::{Error, Result},
        os,
    },
    commands::{command_line::CommandLine, console::tell, gpu, records},
    experiment::{Experiment, Inspect, NO_DRIVER, Planned, catalogue},
    hardware::machine::Machine,
    measure::LEAST_TRIALS,
    results::Record,
    stats::Metric,
};

/// More SMs than any GPU has, and a multiple of most small numbers.
const OTHER_SMS: u32 = 1680;

/// The cases of one experiment, in groups that take turns: a sweep point's, or for a program all.
pub type Batches<'a> = Vec<Vec<Planned<'a>>>;

pub struct Prepared<'a> {
    pub backend: Backend,
    /// For each experiment, its record with no case yet.
    pub records: Vec<Record>,
    /// For each experiment, its cases.
    pub batches: Vec<Batches<'a>>,
}

/// A way in which the backend is not what the user may have expected.
enum Surprise {
    ProfileUnused,
    NoGpu { why: String },
}

impl fmt::Display for Surprise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ProfileUnused => f.write_str(
                "warning: this machine has a GPU, so --gpu is not used; add --backend model to predict",
            ),
            Self::NoGpu { why } => write!(f, "no GPU ({why}): the results are predicted, not measured"),
        }
    }
}

pub fn prepare<'a>(args: &Args, experiments: &'a [Experiment]) -> Result<Prepared<'a>> {
    let profile = Profile::find(args.gpu.as_deref().unwrap_or(Path::new(Profile::DEFAULT)))?;
    let assumed = profile.machine();
    let chosen = choose_backend(args, profile);
    // No work is on the GPU yet, and an idle worker ends with this process.
    os::exit_on_interrupt();
    let (mut backend, surprise) = match chosen {
        Ok(chosen) => chosen,
        Err(no_gpu) => return Err(mistake_on_any_gpu(args, experiments, assumed).unwrap_or(no_gpu)),
    };

    let machine = backend.machine();
    let batches = if let Backend::Gpu(session) = &mut backend {
        let session = RefCell::new(session);
        plan_all(args, experiments, &machine, &|function| session.borrow_mut().inspect(function).map(Some))?
    } else {
        plan_all(args, experiments, &machine, NO_DRIVER)?
    };
    if let Some(surprise) = surprise {
        tell(&surprise.to_string());
    }
    if backend.profile().is_some() && args.runs.is_some_and(|runs| runs > 1) {
        tell("note: a prediction is the same every time, so --runs is not used");
    }
    Ok(with_records(args, backend, experiments, batches))
}

/// Interrupts stay caught from here on, since the backend has temporary files.
pub fn prepare_program<'a>(
    args: &Args,
    experiments: &'a [Experiment],
    command: &Template,
) -> Result<Prepared<'a>> {
    let assumed = Profile::find(Path::new(Profile::DEFAULT))?.machine();
    check_command(args, command, &plan_all(args, experiments, &assumed, NO_DRIVER)?)?;
    let backend = Backend::Program(Box::new(open_programs(args, command, assumed)?));

    // Sweep points are compared with each other too, so all the cases take turns.
    let mut batches = Vec::new();
    for by_point in plan_all(args, experiments, &backend.machine(), NO_DRIVER)? {
        batches.push(vec![by_point.into_iter().flatten().collect()]);
    }
    Ok(with_records(args, backend, experiments, batches))
}

fn with_records<'a>(
    args: &Args,
    backend: Backend,
    experiments: &[Experiment],
    batches: Vec<Batches<'a>>,
) -> Prepared<'a> {
    let mut records = Vec::new();
    for (experiment, batches) in experiments.iter().zip(&batches) {
        records.push(empty_record(args, &backend, experiment, batches));
    }
    Prepared { backend, records, batches }
}

fn choose_backend(args: &Args, profile: Profile) -> Result<(Backend, Option<Surprise>)> {
    let model = Backend::Model(Box::new(profile));
    let may_predict = match args.backend {
        BackendChoice::Model => return Ok((model, None)),
        BackendChoice::Auto => true,
        BackendChoice::Gpu => false,
    };
    // More trials of a run would say little of how runs differ, and equal numbers give the runs equal votes.
    let trials = args.trials.or(args.runs.filter(|&runs| runs > 1).map(|_| LEAST_TRIALS));
    match gpu::open(&args.hardware, trials, args.audit) {
        Ok(session) => {
            let surprise = args.gpu.is_some().then_some(Surprise::ProfileUnused);
            Ok((Backend::Gpu(Box::new(session)), surprise))
        }
        Err(Unavailable::Absent(why)) if may_predict && args.check => Err(Error::Machine(format!(
            "there is no GPU to measure on ({why}), so --check would check nothing; add --backend model to \
             check predictions"
        ))),
        Err(Unavailable::Absent(why)) if may_predict => Ok((model, Some(Surprise::NoGpu { why }))),
        Err(unavailable) => Err(unavailable.into()),
    }
}

fn plan_all<'a>(
    args: &Args,
    experiments: &'a [Experiment],
    machine: &Machine,
    inspect: Inspect<'_>,
) -> Result<Vec<Batches<'a>>> {
    let mut all = Vec::new();
    for experiment in experiments {
        let mut batches = experiment.plan_with_driver(&args.params.overrides, machine, inspect)?;
        experiment.note_host_sizing(&mut batches, &args.params.overrides, machine);
        if !args.check && catalogue::has(experiment) {
            // The catalogue's expectations say nothing of the job that a user describes with --set.
            batches.iter_mut().flatten().for_each(Planned::expect_only_as_written);
        }
        all.push(batches);
    }
    Ok(all)
}

/// A file that is bad on any machine is reported on one with no GPU too. A mistake that changes with the
/// number of SMs, as that of `sms / 8` does, is only one of the GPU that was assumed.
fn mistake_on_any_gpu(args: &Args, experiments: &[Experiment], mut assumed: Machine) -> Option<Error> {
    let mistake = plan_all(args, experiments, &assumed, NO_DRIVER).err()?;
    assumed.device.sms = OTHER_SMS;
    let elsewhere = plan_all(args, experiments, &assumed, NO_DRIVER).err()?;
    (mistake == elsewhere).then_some(mistake)
}

fn empty_record(args: &Args, backend: &Backend, experiment: &Experiment, batches: &Batches<'_>) -> Record {
    let command = command_to_repeat(args, backend, experiment);
    let mut record = records::begin(backend, experiment, command.to_string());
    record.planned_cases = batches.iter().map(Vec::len).sum();
    if let Backend::Gpu(_) = backend {
        record.planned_runs = Some(args.runs.unwrap_or(1));
    }
    if args.audit {
        record.experiment.columns.push(Metric::Instruments);
    }
    record
}

/// The command that gives one experiment's record again. It has no path, which could name a user.
fn command_to_repeat(args: &Args, backend: &Backend, experiment: &Experiment) -> CommandLine {
    let extension = if catalogue::has(experiment) { "" } else { ".toml" };
    let mut command = CommandLine::new("run", &format!("{}{extension}", experiment.name));
    for set in &args.params.overrides {
        if experiment.param_names().any(|name| name == set.name) {
            command.option("--set", format!("{}={}", set.name, set.value));
        }
    }

    match backend {
        Backend::Gpu(_) => {
            if let Some(runs) = args.runs {
                command.option("--runs", runs);
            }
            if let Some(trials) = args.trials {
                command.option("--trials", trials);
            }
            if args.audit {
                command.flag("--audit");
            }
        }
        Backend::Program(programs) => {
            if let Some(runs) = args.runs.or(args.trials) {
                command.option("--runs", runs);
            }
            if let Some(range) = &args.range {
                command.option("--range", range);
            }
            command.flag("--");
            for word in programs.settings().command.shown() {
                command.word(&word);
            }
        }
        Backend::Model(_) => {
            command.option("--backend", "model");
            if let Some(profile) = args.gpu.as_deref().and_then(Path::file_name) {
                command.option("--gpu", profile.to_string_lossy());
            }
        }
    }
    command
}

/// Finds what is wrong with the options or the command before anything starts.
fn check_command(args: &Args, command: &Template, planned: &[Batches<'_>]) -> Result<()> {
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
fn open_programs(args: &Args, command: &Template, assumed: Machine) -> Result<Programs> {
    let gpu = match gpu::open(&args.hardware, None, false) {
        Ok(session) => Some(Gpu::new(session)),
        Err(Unavailable::Absent(why)) if args.backend == BackendChoice::Auto && !args.check => {
            tell(&format!("warning: no GPU ({why}); the program is timed all the same"));
            None
        }
        Err(unavailable) => return Err(unavailable.into()),
    };
    if let Some(warning) = args.range.as_ref().and(library::warning_on_nvtx()) {
        tell(&warning);
    }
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
