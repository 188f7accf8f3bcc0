//! `concbench analyze`: diagnosing a profiler's trace.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    command_line::CommandLine,
    console::{Ending, Printer, tell},
    imported::{self, Settings, trace_name},
    options::{Output, WindowOptions, parse_time},
};
use crate::{
    backend::model::Profile,
    base::{
        error::{Error, Result},
        files::{self, DRAFT_MARK, Kind, OutputFile, Outputs},
        units::{Ns, write_time},
    },
    export::draft,
    graph::HostOverhead,
    import::{self, Traces, Window},
    report::{self, chrome, html},
    results::{CaseResult, Record, destination::Destination, store::ResultSet},
};

/// Diagnose a profiler trace of your own program, without a GPU
#[derive(clap::Args)]
#[command(after_help = "Examples:
  concbench analyze trace.json.gz
  concbench analyze traces_of_all_ranks/
  concbench analyze report.sqlite --from 2s --to 2.5s --html page.html
  concbench analyze trace.json --range 'ProfilerStep#3' --draft mine.toml")]
pub struct Args {
    /// A PyTorch profiler trace (.json, .json.gz), an Nsight Systems export (.sqlite), or a saved recording.
    /// Several, or a folder of them, are the ranks of one job
    #[arg(required = true, value_name = "TRACE")]
    pub traces: Vec<PathBuf>,
    #[command(flatten)]
    pub options: Options,
}

// What `record` takes too.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub window: WindowOptions,
    /// Only this device
    #[arg(long, value_name = "N")]
    pub device: Option<i64>,
    /// The span that this window has with no profiler, which slows the host by up to 2×
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub unprofiled: Option<Ns>,
    /// The traced GPU's profile, for what the trace does not show: h100, h200, or a file from `concbench calibrate`
    #[arg(long, value_name = "PROFILE")]
    pub gpu: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    /// Save the results in this folder, for `show`, `report` and `compare`
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Also write the results as one page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Also write the timeline for Perfetto, with the findings as marked slices
    #[arg(long, value_name = "FILE")]
    pub perfetto: Option<PathBuf>,
    /// Also write an experiment that mimics the trace, with a variant for each remedy
    #[arg(long, value_name = "FILE")]
    pub draft: Option<PathBuf>,
    /// Keep the kernels' names in the draft
    #[arg(long, requires = "draft")]
    pub kernel_names: bool,
}

pub fn run(args: &Args) -> Result<Ending> {
    let mut outputs = Outputs::default();
    for path in args.traces.iter().filter(|path| !path.is_dir()) {
        outputs.protect(path, "is the trace itself");
    }
    let files = import::trace_files(&args.traces)?;
    let diagnosis = Diagnosis::prepare(&args.options, &mut outputs)?;
    let traces = import::open(&files, diagnosis.window())?;
    diagnosis.report(&imported::job_path(&args.traces), traces)?;
    Ok(Ending::Done)
}

/// What to look at and where to say it, settled before the trace is read or recorded.
pub struct Diagnosis<'a> {
    options: &'a Options,
    window: Window,
    overhead: HostOverhead,
    profile: Option<Profile>,
    page: Option<OutputFile>,
    perfetto: Option<OutputFile>,
    draft: Option<OutputFile>,
    printer: Printer,
}

impl<'a> Diagnosis<'a> {
    pub fn prepare(options: &'a Options, outputs: &mut Outputs) -> Result<Self> {
        let window = imported::window(&options.window)?;
        let overhead = overhead(options)?;
        let profile = options.gpu.as_deref().map(Profile::find).transpose()?;
        let page = outputs.optional("--html", options.html.as_deref(), Kind::Page)?;
        let perfetto = outputs.optional("--perfetto", options.perfetto.as_deref(), Kind::ChromeTrace)?;
        let draft = outputs.optional("--draft", options.draft.as_deref(), Kind::Draft)?;
        if let Some(folder) = &options.out {
            claim_folder(folder, outputs)?;
        }
        let printer = Printer::choose(options.output.format, outputs)?;
        Ok(Self { options, window, overhead, profile, page, perfetto, draft, printer })
    }

    pub fn window(&self) -> &Window {
        &self.window
    }

    /// An output that fails costs none of the others.
    pub fn report(&self, trace: &Path, mut traces: Traces) -> Result<()> {
        let options = self.options;
        if let Some(number) = options.device {
            keep_only(&mut traces, number)?;
        }
        let command = command_to_repeat(trace, options).to_string();
        let mut record = imported::begin(trace, &traces.devices, command);
        let empty = record.clone();
        let settings = Settings {
            overhead: self.overhead,
            profile: self.profile.as_ref(),
            most_close_ups: self.most_close_ups(),
            is_compared: options.out.is_some(),
        };
        let gpu = traces.devices[0].name.clone();
        imported::fill(&mut record, traces, settings)?;

        let mut written = Vec::new();
        if let Some(file) = &self.draft {
            written.push(self.write_draft(file, &record.cases, gpu.as_deref()));
        }

        let sets = [ResultSet { folder: PathBuf::from(trace_name(trace)), records: vec![record] }];
        let records = &sets[0].records;
        if let Some(file) = &self.page {
            written.push(file.write(&html::page(&sets)).map(|()| tell(&format!("wrote {file}"))));
        }
        if let Some(file) = &self.perfetto {
            let timeline = file.write(&chrome::with_findings(&records[0]));
            written.push(timeline.map(|()| tell(&format!("wrote {file}, which ui.perfetto.dev opens"))));
        }
        // This comes after the other files, so that none of those can take its place.
        if let Some(folder) = &options.out {
            written.push(save(folder, empty, &records[0]));
        }
        written.push(self.printer.print(&report::render(
            records,
            options.output.format,
            options.output.layout(),
        )));
        Error::join(written)
    }

    /// Drafts the first device.
    fn write_draft(&self, file: &OutputFile, cases: &[CaseResult], gpu: Option<&str>) -> Result<()> {
        let case = &cases[0];
        let (Some(trace), Some(summary)) = (case.trace(), &case.summary) else { return Ok(()) };
        let hardware = Profile::hardware_for(trace, gpu, self.profile.as_ref());
        let assumed = Profile::find(Path::new(Profile::DEFAULT))?.device;
        let draft = draft::draft(trace, summary, &hardware, &assumed, self.options.kernel_names)?;

        let text = format!("{DRAFT_MARK}\n{}", draft.text);
        if let Some(backup) = file.back_up(&text)? {
            tell(&format!("the earlier {file} is kept as {}", backup.display()));
        }
        file.write(&text)?;

        let number = case.device.as_deref().unwrap_or_default();
        let others = if cases.len() > 1 { "; --device picks another" } else { "" };
        let command = CommandLine::new("run", &file.path().to_string_lossy());
        let variants = draft.variants.join(", ");
        tell(&format!("drafted device {number}{others}. `{command}` compares these: {variants}"));
        Ok(())
    }

    /// The terminal draws only the best fix.
    fn most_close_ups(&self) -> usize {
        if self.page.is_some() || self.perfetto.is_some() || self.options.out.is_some() {
            usize::MAX
        } else {
            usize::from(self.options.output.format == report::Format::Table)
        }
    }
}

/// The record's name comes with the trace, but a folder that cannot be must not cost a recording.
fn claim_folder(folder: &Path, outputs: &mut Outputs) -> Result<()> {
    if files::is_standard(folder) {
        return Err(Error::Input("--out needs a folder; --format json writes to stdout".to_owned()));
    }
    outputs.claim_folder("--out", folder)?;
    fs::create_dir_all(folder).map_err(|e| Error::writing(folder, &e))
}

/// `empty` is the record before its cases.
fn save(folder: &Path, empty: Record, record: &Record) -> Result<()> {
    let mut destination = Destination::claim(folder, &[empty], false, &mut Outputs::default())?;
    destination.finish(&Arc::new(record.clone()))?;
    for line in destination.summary() {
        tell(&line);
    }
    Ok(())
}

fn overhead(args: &Options) -> Result<HostOverhead> {
    match args.unprofiled {
        None => Ok(HostOverhead::Unknown),
        Some(0) => Err(Error::Input("--unprofiled must be more than 0".to_owned())),
        Some(span) => Ok(HostOverhead::Unprofiled(span)),
    }
}

/// Its job is still replayed whole.
fn keep_only(Traces { devices, jobs, later_runs, .. }: &mut Traces, number: i64) -> Result<()> {
    later_runs.iter_mut().try_for_each(|run| keep_only(run, number))?;
    jobs.retain(|job| job.devices.contains(&number));
    let numbers: Vec<String> = devices.iter().map(|device| device.number.to_string()).collect();
    devices.retain(|device| device.number == number);
    if devices.is_empty() {
        return Err(Error::Input(format!("device {number} has no work; these have: {}", numbers.join(", "))));
    }
    Ok(())
}

/// The command that gives this record again. It has no path, which could name a user.
fn command_to_repeat(trace: &Path, args: &Options) -> CommandLine {
    let mut command = CommandLine::new("analyze", &trace_name(trace));
    if let Some(from) = args.window.from {
        command.option("--from", write_time(from as f64));
    }
    if let Some(to) = args.window.to {
        command.option("--to", write_time(to as f64));
    }
    if let Some(range) = &args.window.range {
        command.option("--range", range);
    }
    if args.window.occurrence > 1 {
        command.option("--occurrence", args.window.occurrence);
    }
    if let Some(span) = args.unprofiled {
        command.option("--unprofiled", write_time(span as f64));
    }
    if let Some(name) = args.gpu.as_deref().and_then(Path::file_name) {
        command.option("--gpu", name.to_string_lossy());
    }
    if let Some(number) = args.device {
        command.option("--device", number);
    }
    command
}
