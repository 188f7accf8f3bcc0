//! One record for each experiment of a run. The JSON form is the saved format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    base::keyword::keywords,
    graph::{CloseUp, Forecast, MeanStep, causes::Finding, ranks::Job},
    hardware::host::HostSizing,
    measure::{Provenance, outcome::Finished},
    stats::{InTurn, Metric, Summary},
    trace::{Packed, Trace},
};

/// Raised only for a change that an older reader would misread; then add a migration and a sample.
pub const FORMAT: u32 = 1;

/// In UTC, to the second: `2026-01-31T09:30:00Z`.
const DATE_FORMAT: &str = "%Y-%m-%dT%H:%M:%SZ";
/// How many launches of a work queue a note lists.
const MOST_LISTED_LAUNCHES: usize = 8;

keywords! {
    pub enum Origin {
        Measured = "measured",
        Predicted = "predicted",
        Imported = "imported",
    }
}

keywords! {
    pub enum Status {
        Ok = "ok",
        Unexpected = "unexpected",
        Skipped = "skipped",
        Failed = "failed",
        /// The machine lacks what the case requires.
        Unsupported = "unsupported",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    /// The format's version.
    pub concbench_format: u32,
    pub origin: Origin,
    pub provenance: Provenance,
    pub experiment: About,
    /// The workload was the user's program. It was only timed, and each trial was a fresh run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_program: bool,
    /// Its trace is concbench's own recording, and no profiler's file. The first release did not say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_recording: bool,
    /// How many cases the run set out to do. An interrupted one has fewer in `cases`.
    pub planned_cases: usize,
    /// In how many fresh processes it set out to measure each. Other records, and the first release's,
    /// have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned_runs: Option<usize>,
    pub cases: Vec<CaseResult>,
    /// Of a trace: its devices that are linked, or that run collectives.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<Job>,
    /// Of a trace: for each of its runs, a step of each phase. The first release had none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mean_steps: Vec<Vec<MeanStep>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct About {
    pub name: String,
    pub title: String,
    pub about: String,
    pub sources: Vec<String>,
    pub columns: Vec<Metric>,
    /// The experiment's file.
    pub text: String,
    /// A checksum of each kernel's file, with the user's headers that it includes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CaseResult {
    pub variant: String,
    /// The swept and overridden params, in order.
    pub params: Vec<(String, String)>,
    pub about: String,
    /// The GPU, where the cases of one record are on different ones.
    pub device: Option<String>,
    pub status: Status,
    /// Why it did not run or failed, or which expectations it missed.
    pub reasons: Vec<String>,
    /// What casts doubt on the figures.
    pub warnings: Vec<String>,
    /// Of a trace: those of the warnings which mean that some of the program's work is not in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_work: Vec<String>,
    /// What the driver granted, and other facts that help to read them.
    pub notes: Vec<String>,
    /// Of a trace: the one of the notes that says which part of the file this is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<String>,
    pub kernels: usize,
    pub copies: usize,
    /// Where the host's speed made its sizes other than the usual ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_sizing: Option<HostSizing>,
    pub summary: Option<Summary>,
    /// Of the trial that `trace` shows.
    pub findings: Vec<Finding>,
    /// A long wait of a short operation, which held too little else to be among the findings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency: Option<Finding>,
    /// What each fix would gain, predicted from that trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
    /// Of a program, for its page.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub close_ups: Vec<CloseUp>,
    pub trace: Option<Packed>,
}

impl Record {
    /// A record made now, by this version, with no cases yet.
    pub fn new(origin: Origin, provenance: Provenance, command: String, experiment: About) -> Self {
        let tool_version = env!("CARGO_PKG_VERSION").to_owned();
        let date = Timestamp::now().strftime(DATE_FORMAT).to_string();
        let provenance = Provenance { tool_version, date, command, ..provenance };
        Self {
            concbench_format: FORMAT,
            origin,
            provenance,
            experiment,
            is_program: false,
            is_recording: false,
            planned_cases: 0,
            planned_runs: None,
            cases: Vec::new(),
            jobs: Vec::new(),
            mean_steps: Vec::new(),
        }
    }

    pub fn job(&self, case: &CaseResult) -> Option<&Job> {
        let device = case.device.as_deref()?;
        self.jobs.iter().find(|job| job.on_device(device).next().is_some())
    }

    pub fn device<'a>(&'a self, case: &'a CaseResult) -> &'a str {
        case.device.as_deref().unwrap_or(&self.provenance.device)
    }
}

impl CaseResult {
    pub fn new(variant: &str, params: Vec<(String, String)>) -> Self {
        Self {
            variant: variant.to_owned(),
            params,
            about: String::new(),
            device: None,
            status: Status::Ok,
            reasons: Vec::new(),
            warnings: Vec::new(),
            missing_work: Vec::new(),
            notes: Vec::new(),
            window: None,
            kernels: 0,
            copies: 0,
            host_sizing: None,
            summary: None,
            findings: Vec::new(),
            latency: None,
            forecast: None,
            close_ups: Vec::new(),
            trace: None,
        }
    }

    /// Fills in the figures of a case that ran to its end.
    pub fn finish(&mut self, finished: Finished) {
        let Finished { summary, trace, findings, latency, warnings, mut notes } = finished;
        if let Some(note) = items_note(&trace) {
            notes.push(note);
        }
        notes.extend(InTurn::find(&trace, summary.verdict, &findings).map(|how| how.to_string()));
        self.kernels = trace.ops.iter().filter(|op| op.is_kernel()).count();
        self.copies = trace.ops.iter().filter(|op| op.is_copy()).count();
        self.summary = Some(summary);
        self.trace = Some(Packed::new(trace));
        self.findings = findings;
        self.latency = latency;
        self.warnings = warnings;
        self.notes = notes;
    }

    pub fn in_turn(&self) -> Option<InTurn<'_>> {
        InTurn::find(self.trace()?, self.summary.as_ref()?.verdict, &self.findings)
    }

    /// Says that the case did not end well, and why.
    pub fn mark(&mut self, status: Status, reasons: Vec<String>) {
        self.status = status;
        self.reasons = reasons;
    }

    /// `size=4KiB n=2`.
    pub fn params_text(&self) -> String {
        self.params.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    /// `pinned size=4KiB`.
    pub fn label(&self) -> String {
        format!("{} {}", self.variant, self.params_text()).trim_end().to_owned()
    }

    pub fn median(&self, metric: Metric) -> Option<f64> {
        self.summary.as_ref()?.median(metric)
    }

    pub fn trace(&self) -> Option<&Trace> {
        self.trace.as_ref()?.get().ok()
    }
}

/// How the launches of a work queue shared its items, if there are any.
fn items_note(trace: &Trace) -> Option<String> {
    let mut launches = Vec::new();
    for op in trace.ops.iter() {
        if let Some(items) = op.items {
            launches.push(format!("{items} on {}", trace.stream(op).name));
        }
    }
    if launches.is_empty() {
        return None;
    }
    if launches.len() > MOST_LISTED_LAUNCHES {
        launches.truncate(MOST_LISTED_LAUNCHES);
        launches.push("…".to_owned());
    }
    Some(format!("items taken by each launch: {}", launches.join(", ")))
}

#[test]
fn dates_keep_their_saved_form() {
    let date = Timestamp::from_millisecond(1_709_251_199_999).unwrap();
    assert_eq!(date.strftime(DATE_FORMAT).to_string(), "2024-02-29T23:59:59Z");
}
