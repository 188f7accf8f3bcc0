//! `concbench report`: saved results as a page, as pictures and as traces.

use std::path::{Path, PathBuf};

use super::{
    console::{Ending, tell},
    options::Trackers,
    saved::{self, TrackerFiles},
};
use crate::{
    base::{
        error::{Error, Result},
        files::{self, Kind, OutputFile, Outputs},
        units::count,
    },
    report::{chrome, clean, html, svg, text::Slugs},
    results::{
        CaseResult, Origin, Record,
        compare::set_names,
        store::{self, ResultSet},
    },
    trace::{Packed, Trace},
};

/// Write saved results as a web page, as pictures or as traces; it needs no GPU
#[derive(clap::Args)]
#[command(
    after_help = "Examples:
  concbench report results/h100 results/h200 --html report.html
  concbench report results/h100/mps.json --svg pictures --chrome traces",
    group = clap::ArgGroup::new("outputs")
        .args(["html", "svg", "chrome", "benchmark_json", "bencher_json"])
        .required(true)
        .multiple(true)
)]
pub struct Args {
    /// Folders that `run --out` wrote, folders of those, or single files
    #[arg(value_name = "DIR", required = true)]
    pub paths: Vec<PathBuf>,
    /// Write one self-contained page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write each experiment's timelines as an SVG file in this folder
    #[arg(long, value_name = "DIR")]
    pub svg: Option<PathBuf>,
    /// Write each case's trace as Chrome trace JSON, for Perfetto, in this folder
    #[arg(long, value_name = "DIR")]
    pub chrome: Option<PathBuf>,
    #[command(flatten)]
    pub trackers: Trackers,
}

/// A record that has something to draw, and the file to draw it in.
struct Picture<'a> {
    file: OutputFile,
    record: &'a Record,
}

/// A case's trace, and the file to export it to.
struct TraceExport<'a> {
    file: OutputFile,
    record: &'a Record,
    case: &'a CaseResult,
    trace: &'a Trace,
}

pub fn run(args: &Args) -> Result<Ending> {
    let mut outputs = saved::outputs_protecting(&args.paths);
    let page = outputs.optional("--html", args.html.as_deref(), Kind::Page)?;
    let trackers = TrackerFiles::claim(&args.trackers, &mut outputs)?;

    let sets = load(&args.paths)?;
    if args.svg.is_some() || args.chrome.is_some() {
        check_traces(&sets)?;
    }
    let pictures = match &args.svg {
        Some(folder) => claim_pictures(&sets, folder, &mut outputs)?,
        None => Vec::new(),
    };
    let traces = match &args.chrome {
        Some(folder) => claim_traces(&sets, folder, &mut outputs)?,
        None => Vec::new(),
    };

    if let Some(file) = &page {
        file.write(&html::page(&sets))?;
        tell(&format!("wrote {file}"));
    }
    if let Some(folder) = &args.svg {
        for Picture { file, record } in &pictures {
            file.write(&svg::file(record).expect("the record has a trace"))?;
        }
        tell_written(pictures.len(), folder);
    }
    if let Some(folder) = &args.chrome {
        for TraceExport { file, record, case, trace } in &traces {
            file.write(&chrome::trace(record, case, trace))?;
        }
        tell_written(traces.len(), folder);
    }
    trackers.write(&sets)?;
    Ok(Ending::Done)
}

fn load(paths: &[PathBuf]) -> Result<Vec<ResultSet>> {
    let mut sets = Vec::new();
    for path in paths {
        sets.extend(store::load(path)?);
    }
    Ok(store::join_siblings(sets))
}

/// Warns of each trace that cannot be read, and makes sure that some trace can.
fn check_traces(sets: &[ResultSet]) -> Result<()> {
    let mut is_any_readable = false;
    for record in sets.iter().flat_map(|set| &set.records) {
        for case in &record.cases {
            match case.trace.as_ref().map(Packed::get) {
                Some(Ok(_)) => is_any_readable = true,
                Some(Err(why)) => {
                    let name = format!("{} {}", record.experiment.name, case.label());
                    tell(&clean(&format!("warning: the saved trace of {name} {why}; it is left out")));
                }
                None => {}
            }
        }
    }
    if !is_any_readable {
        return Err(Error::Input("no case of these results has a trace to export".to_owned()));
    }
    Ok(())
}

fn claim_pictures<'a>(
    sets: &'a [ResultSet],
    folder: &Path,
    outputs: &mut Outputs,
) -> Result<Vec<Picture<'a>>> {
    let mut slugs = Slugs::default();
    let mut pictures = Vec::new();
    for (set, record) in records_by_set(sets) {
        if record.cases.iter().any(|case| case.trace().is_some()) {
            let name = format!("{}.svg", slugs.unique(&title(&set, record, "")));
            let file = outputs.claim_in("--svg", folder, &name, Kind::Picture)?;
            pictures.push(Picture { file, record });
        }
    }
    Ok(pictures)
}

fn claim_traces<'a>(
    sets: &'a [ResultSet],
    folder: &Path,
    outputs: &mut Outputs,
) -> Result<Vec<TraceExport<'a>>> {
    let mut slugs = Slugs::default();
    let mut exports = Vec::new();
    for (set, record) in records_by_set(sets) {
        for case in &record.cases {
            let Some(trace) = case.trace() else { continue };
            let name = format!("{}.trace.json", slugs.unique(&title(&set, record, &case.label())));
            let file = outputs.claim_in("--chrome", folder, &name, Kind::ChromeTrace)?;
            exports.push(TraceExport { file, record, case, trace });
        }
    }
    Ok(exports)
}

/// Every record, with its set's name if there are several sets.
fn records_by_set(sets: &[ResultSet]) -> Vec<(String, &Record)> {
    let mut records = Vec::new();
    for (set, name) in sets.iter().zip(set_names(sets)) {
        let name = if sets.len() > 1 { name } else { String::new() };
        for record in &set.records {
            records.push((name.clone(), record));
        }
    }
    records
}

/// What an exported file is named after.
fn title(set: &str, record: &Record, case: &str) -> String {
    let origin = if record.origin == Origin::Predicted { "predicted" } else { "" };
    format!("{set} {} {case} {origin}", record.experiment.name)
}

fn tell_written(written: usize, folder: &Path) {
    if !files::is_standard(folder) {
        tell(&format!("wrote {} in {}", count(written, "file"), folder.display()));
    }
}
