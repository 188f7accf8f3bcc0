//! `concbench compare`: result sets side by side, and the gate.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::{
    console::{Ending, Printer, tell},
    imported::{self, Settings},
    options::{Trackers, WindowOptions},
    saved::{self, TrackerFiles},
};
use crate::{
    base::{
        error::{Error, Result},
        files::{self, Kind},
        units::count,
    },
    graph::HostOverhead,
    import::{self, Traces},
    report::{Format, clean, comparison, html, text::distinct},
    results::{
        compare::{Comparison, steps::trace_of},
        store::{self, Found, ResultSet, Unread},
    },
};

/// Compare saved results across GPUs, drivers or commits, or a program's steps before and after a change; it needs no GPU
#[derive(clap::Args)]
#[command(after_help = "Examples:
  concbench compare results/h100 results/h200
  concbench compare results/h200 results/mine --check --junit gate.xml
  concbench compare results/h200 results/mine --check --tolerance 10%
  concbench compare before.trace after.trace
  concbench compare main.trace branch.trace --check --tolerance 5% --no-new-syncs")]
pub struct Args {
    /// Folders that `run --out` wrote, folders of those, their files, traces, or folders of a job's traces; the first is the baseline
    #[arg(value_name = "DIR", required = true)]
    pub paths: Vec<PathBuf>,
    /// How to print the results
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
    /// Exit with 1 if a verdict changed, or a case that ran in the baseline did not run. For traces, --tolerance and
    /// --no-new-syncs take the place of the verdict
    #[arg(long)]
    pub check: bool,
    /// Gate timing too: how much longer a case's span or a program's step may become, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = parse_share)]
    pub tolerance: Option<f64>,
    /// Gate a program's steps: none may have more calls that wait for the GPU than it had
    #[arg(long)]
    pub no_new_syncs: bool,
    /// Judge only the experiments that both the baseline and the other set have
    #[arg(long)]
    pub common: bool,
    /// Write the gate's findings as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Also write the comparison as one page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub trackers: Trackers,
    #[command(flatten, next_help_heading = "The part of each trace")]
    pub window: WindowOptions,
}

/// Reads `5%` or `0.05`. A bare `5` could mean either 5% or 500%.
fn parse_share(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let share = match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().map(|percent: f64| percent / 100.0),
        None => text.parse().ok().filter(|share| *share < 1.0),
    };
    match share {
        Some(share) if share.is_finite() && share >= 0.0 => Ok(share),
        _ => Err("write a percentage, such as 5%".to_owned()),
    }
}

/// What the experiment is called where the sets are traces.
const TRACES: &str = "program";

pub fn run(args: &Args) -> Result<Ending> {
    let format = args.format;
    let mut outputs = saved::outputs_protecting(&args.paths);
    let junit = outputs.optional("--junit", args.junit.as_deref(), Kind::Junit)?;
    let page = outputs.optional("--html", args.html.as_deref(), Kind::Page)?;
    let trackers = TrackerFiles::claim(&args.trackers, &mut outputs)?;
    let printer = Printer::choose(format, &outputs)?;

    let mut unread = Vec::new();
    let sets = load(args, &mut unread)?;
    let mut compared = if args.common {
        Comparison::of_common(&sets, args.tolerance)
    } else {
        Comparison::new(&sets, args.tolerance)
    };
    compared.unread = unread;
    compared.gate_steps(args.no_new_syncs);
    printer.print(&comparison::render(&compared, format))?;
    // Every other format has a place for the notes.
    if format == Format::Csv {
        for note in comparison::notes(&compared) {
            tell(&clean(&format!("note: {note}")));
        }
    }

    if let Some(file) = &junit {
        file.write(&comparison::junit(&compared))?;
    }
    if let Some(file) = &page {
        file.write(&html::page_of(&compared))?;
    }
    trackers.write(&sets[1..])?;
    if args.check { check(&compared) } else { Ok(Ending::Done) }
}

/// Gives the gate's answer, which is the last line on stderr.
fn check(compared: &Comparison<'_>) -> Result<Ending> {
    if let Some(why) = compared.obstacle() {
        return Err(Error::Input(clean(&format!("--check cannot judge these sets: {why}"))));
    }
    for gap in compared.gaps() {
        tell(&clean(&format!("warning: {gap}")));
    }

    for finding in comparison::step_findings(compared) {
        tell(&clean(&finding));
    }

    if compared.alarms_of_host() > 0 {
        let alarms = count(compared.alarms_of_host(), "alarm");
        tell(&format!("note: the host's speed, and not the GPU or the driver, explains {alarms}"));
    }

    let has_passed = compared.alarms() == 0;
    let answer = if has_passed { "passed" } else { "failed" };
    let alarms = count(compared.alarms(), "alarm");
    let undecided = compared.undecided();
    let baseline = clean(&compared.sets[0].folder.to_string_lossy());
    tell(&format!("check {answer}: {alarms} and {undecided} inconclusive, against the baseline {baseline}"));
    Ok(if has_passed { Ending::Done } else { Ending::Different })
}

/// The baseline, and then at least one set to judge.
fn load(args: &Args, unread: &mut Vec<Unread>) -> Result<Vec<ResultSet>> {
    let mut sets = load_paths(args, unread)?;
    if sets.iter().all(|set| trace_of(set).is_some()) {
        // Traces are of one program, whatever their files are called.
        for set in &mut sets {
            set.records[0].experiment.name = TRACES.to_owned();
        }
    } else if args.window.range.is_some() || args.window.from.is_some() || args.window.to.is_some() {
        return Err(Error::Input("--range, --from and --to are for comparing traces".to_owned()));
    } else if args.no_new_syncs {
        return Err(Error::Input(
            "--no-new-syncs is for comparing traces, and these have no steps".to_owned(),
        ));
    } else if args.check || sets.len() > 2 {
        // Two files can be shown side by side whatever they hold, but a gate would find every case missing.
        sets = store::join_siblings(sets);
    }

    if let [only] = &sets[..] {
        let were_joined = args.paths.len() > 1 && args.paths[0].is_file();
        let why = if were_joined { "files from one folder are one set, so " } else { "" };
        return Err(Error::Input(format!(
            "{why}{} is the only result set: name another to compare it with",
            only.folder.display()
        )));
    }
    Ok(sets)
}

/// The sets at or under a path, or the one that a trace or a job's folder gives.
fn load_path(path: &Path, args: &Args, unread: &mut Vec<Unread>) -> Result<Vec<ResultSet>> {
    let window = imported::window(&args.window)?;
    let open_traces = || import::open(&import::trace_files(&[path.to_owned()])?, &window);
    let is_stream = files::is_standard(path) || !(path.is_file() || path.is_dir());
    if is_stream {
        // It can be read only once.
        let bytes = files::read_bytes(path, store::LARGEST_RECORD_BYTES)?;
        if Kind::Record.recognizes(&bytes) {
            return Ok(vec![store::set_of_file(path, &bytes)?]);
        }
        let devices = import::from_reader(&bytes[..], &window);
        let devices =
            devices.map_err(|why| Error::Input(format!("cannot analyze {}: {why}", path.display())))?;
        return Ok(vec![set_of_trace(path, devices, args)?]);
    }
    if path.is_file() && !Kind::Record.is_in(path).map_err(|e| Error::reading(path, &e))? {
        return Ok(vec![set_of_trace(path, open_traces()?, args)?]);
    }

    let Found { sets, unread: passed_over } = store::search(path)?;
    if sets.is_empty() {
        let neither = |why| Error::Input(format!("{}\n{why}", store::no_results(path)));
        return Ok(vec![set_of_trace(path, open_traces().map_err(neither)?, args)?]);
    }
    for what in &passed_over {
        tell(&clean(&format!("warning: {what}")));
    }
    unread.extend(passed_over);
    Ok(sets)
}

fn set_of_trace(path: &Path, traces: Traces, args: &Args) -> Result<ResultSet> {
    let mut record = imported::begin(path, &traces.devices, String::new());
    let most_close_ups = if args.html.is_some() { usize::MAX } else { 0 };
    let settings =
        Settings { overhead: HostOverhead::Unknown, profile: None, most_close_ups, is_compared: true };
    imported::fill(&mut record, traces, settings)?;
    for warning in distinct(record.cases.iter().flat_map(|case| &case.warnings)) {
        tell(&clean(&format!("warning: {}: {warning}", path.display())));
    }
    Ok(ResultSet { folder: files::named(path).to_owned(), records: vec![record] })
}

/// The sets at and under the paths, with the baseline first. Each file is still a set of its own.
fn load_paths(args: &Args, unread: &mut Vec<Unread>) -> Result<Vec<ResultSet>> {
    let first_path = &args.paths[0];
    let later_paths = &args.paths[1..];
    let mut sets = load_path(first_path, args, unread)?;
    if args.check {
        check_one_baseline(first_path, &sets)?;
    }
    let named_later = load_beside(&sets[0], later_paths, args, unread)?;

    let later_homes: HashSet<PathBuf> = named_later.iter().map(ResultSet::home).collect();
    let mut under_first = sets.split_off(1);
    under_first.retain(|set| !later_homes.contains(&set.home()));
    if args.check && !later_paths.is_empty() && !under_first.is_empty() {
        let left_out = count(under_first.len(), "set");
        tell(&format!(
            "note: the baseline is {} itself, without the {left_out} under it",
            first_path.display()
        ));
    } else {
        sets.extend(under_first);
    }
    sets.extend(named_later);
    Ok(sets)
}

/// A gate does not guess which of the sets in a folder is meant.
fn check_one_baseline(path: &Path, sets: &[ResultSet]) -> Result<()> {
    if sets.len() == 1 || sets[0].folder == path {
        return Ok(());
    }
    Err(Error::Input(format!(
        "{} holds {}, and --check needs one baseline: name it first, such as {}",
        path.display(),
        count(sets.len(), "result set"),
        sets[0].folder.display()
    )))
}

/// A folder that holds the baseline gives only the sets beside it, unless it is the baseline itself.
fn load_beside(
    baseline: &ResultSet,
    paths: &[PathBuf],
    args: &Args,
    unread: &mut Vec<Unread>,
) -> Result<Vec<ResultSet>> {
    let baseline_home = baseline.home();
    let mut sets = Vec::new();
    for path in paths {
        for set in load_path(path, args, unread)? {
            if set.folder == *path || set.home() != baseline_home {
                sets.push(set);
            }
        }
    }
    Ok(sets)
}
