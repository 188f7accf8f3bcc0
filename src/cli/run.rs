use std::path::{Path, PathBuf};

use super::{
    Ending,
    options::{Hardware, Output, Params, quote},
    print, tell,
};
use crate::{
    error::{Error, Result},
    experiment::{Experiment, limits},
    gpu::Unavailable,
    model::Profile,
    os,
    record::{Record, Status, store::Destination},
    report::{self, Format, clean, table},
    runner::{self, Backend},
    units::count,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Choice {
    /// Measure if there is a GPU, and predict if there is none
    Auto,
    Gpu,
    Model,
}

/// Run experiments, on the GPU or in the model
#[derive(clap::Args)]
#[command(after_help = "Examples:
  concbench run pageable_memcpy
  concbench run mine.toml --set size=16MiB --format csv
  concbench run --all --check --out results/mine")]
pub struct Args {
    /// Experiment files, folders of them, or names from `concbench list`
    #[arg(value_name = "FILE|DIR|NAME", required_unless_present = "all", conflicts_with = "all")]
    targets: Vec<PathBuf>,
    /// Run the whole catalogue
    #[arg(long)]
    all: bool,
    /// Measure or predict
    #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
    backend: Choice,
    /// The device to predict for: h100 (the default), h200, or a file from `concbench calibrate`
    #[arg(long, value_name = "PROFILE")]
    gpu: Option<PathBuf>,
    #[command(flatten)]
    hardware: Hardware,
    #[command(flatten)]
    params: Params,
    /// Take exactly this many trials, in place of 15 or more until the intervals are tight
    #[arg(long, value_name = "N", value_parser = trials)]
    trials: Option<usize>,
    #[command(flatten)]
    output: Output,
    /// Save the results in this folder; if it has them already, in run-2 inside it, and so on
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace results that are in the --out folder
    #[arg(long, requires = "out")]
    overwrite: bool,
    /// Exit with 1 if a case misses its `expect`, or is skipped
    #[arg(long)]
    check: bool,
    /// With --check, accept cases that this GPU or driver cannot run
    #[arg(long, requires = "check")]
    allow_skipped: bool,
    /// Also time every case with no instruments, and report what they cost
    #[arg(long)]
    audit: bool,
}

fn trials(text: &str) -> Result<usize, String> {
    let within = text.parse().ok().filter(|n| (1..=limits::TRIALS).contains(n));
    within.map(|n| n as usize).ok_or(format!("give a number from 1 to the limit of {}", limits::TRIALS))
}

pub fn run(args: &Args) -> Result<Ending> {
    let experiments = args.params.experiments(&args.targets)?;
    for (index, experiment) in experiments.iter().enumerate() {
        if experiments[..index].iter().any(|other| other.name == experiment.name) {
            return Err(Error::Input(format!(
                "two experiments are named {}, so their results could not be told apart",
                experiment.name
            )));
        }
    }
    let overrides = &args.params.overrides;
    let plan_all = |limits| {
        experiments
            .iter()
            .map(|experiment| runner::plan(experiment, overrides, limits))
            .collect::<Result<Vec<_>>>()
    };
    // A bad file is bad on any machine, so it is reported before the GPU is looked for.
    let profile = Profile::find(args.gpu.as_deref().unwrap_or(Path::new(Profile::DEFAULT)))?;
    let assumed = profile.limits.clone();
    let mut planned = plan_all(&assumed)?;
    let mut backend = choose(args, profile)?;
    let real = backend.limits().clone();
    if real != assumed {
        planned = plan_all(&real)?;
    }

    let begin = |(experiment, batches): (&Experiment, &Vec<Vec<_>>)| {
        let mut record = backend.begin(
            experiment,
            batches.iter().map(Vec::len).sum(),
            command(args, experiment, &backend),
        );
        record.experiment.columns.extend(args.audit.then_some(crate::analysis::Metric::Instruments));
        record
    };
    let mut records: Vec<Record> = experiments.iter().zip(&planned).map(begin).collect();
    os::catch_interrupts();
    let mut destination =
        args.out.as_ref().map(|out| Destination::claim(out, &records, args.overwrite)).transpose()?;
    let (total, mut unsaved) = (records.len(), None);
    for (index, (record, batches)) in records.iter_mut().zip(planned).enumerate() {
        if os::interrupted().is_some() || unsaved.is_some() {
            break;
        }
        let start = std::time::Instant::now();
        for batch in batches.into_iter().take_while(|_| os::interrupted().is_none()) {
            record.cases.extend(backend.run(&batch));
            unsaved = destination
                .as_mut()
                .filter(|_| !record.cases.is_empty())
                .and_then(|destination| destination.save(record).err());
            if unsaved.is_some() {
                break;
            }
        }
        let (name, cases) = (clean(&record.experiment.name), count(record.cases.len(), "case"));
        tell(&format!(
            "[{}/{total}] {name}: {cases} {} in {:.1} s",
            index + 1,
            record.origin,
            start.elapsed().as_secs_f64()
        ));
        if args.output.format == Format::Table && !record.cases.is_empty() {
            print(&format!("{}{}", if index > 0 { "\n\n" } else { "" }, table::plain(record)))?;
        }
    }
    records.retain(|record| !record.cases.is_empty());
    print(&if args.output.format == Format::Table {
        table::legend(&records)
    } else {
        report::render(&records, args.output.format)
    })?;
    if let (Some(destination), None) = (&destination, &unsaved) {
        let moved = if Some(&destination.folder) == args.out.as_ref() {
            ""
        } else {
            ", beside the earlier results (--overwrite replaces those)"
        };
        tell(&format!("saved in {}{moved}", destination.folder.display()));
    }
    unsaved.map_or_else(|| Ok(judge(args, &records)), Err)
}

fn choose(args: &Args, profile: Profile) -> Result<Backend> {
    if args.backend == Choice::Model {
        return Ok(Backend::Model(Box::new(profile)));
    }
    match args.hardware.open(args.trials, args.audit) {
        Ok(session) => {
            if args.gpu.is_some() {
                tell("warning: this machine has a GPU, so --gpu is not used; add --backend model to predict");
            }
            Ok(Backend::Gpu(Box::new(session)))
        }
        Err(Unavailable::Absent(why)) if args.backend == Choice::Auto && args.check => {
            Err(Error::Machine(format!(
                "there is no GPU to measure on ({why}), so --check would check nothing; add --backend model to check predictions"
            )))
        }
        Err(Unavailable::Absent(why)) if args.backend == Choice::Auto => {
            tell(&format!("no GPU ({why}): the results are predicted, not measured"));
            Ok(Backend::Model(Box::new(profile)))
        }
        Err(unavailable) => Err(unavailable.into()),
    }
}

/// The command that gives one experiment's record again. It has no path, which could name a user.
fn command(args: &Args, experiment: &Experiment, backend: &Backend) -> String {
    let name = &experiment.name;
    let is_shipped = crate::experiment::catalogue::has(experiment);
    let mut command =
        format!("concbench run {}", quote(&if is_shipped { name.clone() } else { format!("{name}.toml") }));
    for set in
        args.params.overrides.iter().filter(|set| experiment.param_names().any(|name| name == set.name))
    {
        command += &format!(" --set {}", quote(&format!("{}={}", set.name, set.value)));
    }
    match backend {
        Backend::Gpu(_) => command.extend(
            args.trials
                .map(|n| format!(" --trials {n}"))
                .into_iter()
                .chain(args.audit.then(|| " --audit".to_owned())),
        ),
        Backend::Model(_) => {
            command += " --backend model";
            command.extend(
                args.gpu
                    .as_ref()
                    .and_then(|gpu| gpu.file_name())
                    .map(|gpu| format!(" --gpu {}", quote(&gpu.to_string_lossy()))),
            );
        }
    }
    command
}

fn judge(args: &Args, records: &[Record]) -> Ending {
    let cases = || records.iter().flat_map(|record| record.cases.iter().map(move |case| (record, case)));
    let mut ending =
        if cases().all(|(_, case)| case.status == Status::Skipped) { Ending::Failed } else { Ending::Done };
    for (record, case) in cases() {
        ending = ending.max(match case.status {
            Status::Ok => continue,
            Status::Failed => Ending::Failed,
            Status::Unexpected if args.check => Ending::Different,
            Status::Skipped if args.check && !args.allow_skipped => Ending::Different,
            Status::Unexpected => continue,
            Status::Skipped => Ending::Done,
        });
        tell(&clean(&format!(
            "{}: {} {}: {}",
            case.status,
            record.experiment.name,
            case.label(),
            case.reasons.join("; ")
        )));
    }
    ending
}
