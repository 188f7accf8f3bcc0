//! Why a file cannot be analyzed. The words follow `cannot analyze FILE: `.

use std::{fmt, io, path::PathBuf};

use super::{job::JobRefusal, recorder::RecorderRefusal};
use crate::{
    base::{
        error::Suggestion,
        units::{Ns, count, show_time, write_size},
    },
    import::foreign::ForeignFormat,
};

const RECORD_WITH_NSYS: &str = "Record with `nsys profile --trace=cuda,nvtx -o report PROGRAM`, and analyze what \
                                `nsys export --type sqlite report.nsys-rep` writes";
const EXPORT_AS_SQLITE: &str = "Analyze what `nsys export --type sqlite REPORT.nsys-rep` writes";

#[derive(Debug)]
pub enum Refusal {
    Unreadable(io::Error),
    NoTemporaryFile(io::Error),
    Empty,
    NotATrace,
    Foreign(ForeignFormat),
    NsysReport { path: Option<PathBuf> },
    Recorder(RecorderRefusal),
    Job(JobRefusal),

    OtherDatabase,
    DatabaseCutOff { length: u64 },
    DatabaseDamaged(rusqlite::Error),

    OtherJson,
    JsonCutOff { length: usize },
    JsonDamaged(JsonDamage),
    JsonDamagedThroughout { at: usize },
    JsonValueTooLarge { limit: u64 },

    NoWork,
    NoWorkDiagnosed { reasons: Vec<String> },
    CallsWithoutWork { calls: usize, launches: usize },
    AllWorkDamaged { records: usize },
    AllWorkUnreadable { events: usize, first: JsonDamage },
    TooLong { limit_in_days: i64 },
    TooManyRecords { limit: usize },
    TooManyDevices { limit: usize },
    TooManyProcesses { limit: usize },

    EmptyWindow { whole_span: Ns },
    NoSuchRange { name: String, suggestion: Suggestion },
    TooFewOccurrences { name: String, occurrences: usize },
}

/// A place where the text is not JSON.
#[derive(Debug, Clone)]
pub struct JsonDamage {
    pub at: usize,
    pub problem: JsonProblem,
}

#[derive(Debug, Clone)]
pub enum JsonProblem {
    Expected(char),
    StrayBracket,
    MoreAfterTrace,
    /// In the parser's own words.
    Syntax(String),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

impl From<rusqlite::Error> for Refusal {
    fn from(error: rusqlite::Error) -> Self {
        Self::DatabaseDamaged(error)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                write!(f, "it is cut off: the compressed data ends early")
            }
            Self::Unreadable(error) => write!(f, "it is damaged or unreadable: {error}"),
            Self::NoTemporaryFile(error) => write!(f, "cannot unpack it: {error}"),
            Self::Empty => write!(f, "it is empty"),
            Self::NotATrace => write!(
                f,
                "it is neither a PyTorch profiler trace (JSON, plain or gzipped) nor an Nsight Systems \
                 SQLite export"
            ),
            Self::Recorder(refusal) => refusal.fmt(f),
            Self::Job(refusal) => refusal.fmt(f),
            Self::Foreign(format) => f.write_str(&about_foreign(*format)),
            Self::NsysReport { path } => {
                let name = path.as_ref().map_or("REPORT.nsys-rep".into(), |path| path.to_string_lossy());
                write!(
                    f,
                    "it is an Nsight Systems report, whose format is private. Export it, and analyze the \
                     .sqlite file:\n  nsys export --type sqlite '{}'",
                    name.replace('\'', "'\\''")
                )
            }

            Self::OtherDatabase => {
                write!(f, "it is an SQLite database, but not an Nsight Systems export: it has no StringIds")
            }
            Self::DatabaseCutOff { length } => {
                write!(f, "it is cut off: the database ends early, after {length} bytes")
            }
            Self::DatabaseDamaged(error) => write!(f, "the database is damaged: {error}"),

            Self::OtherJson => write!(f, "it is JSON, but not a profiler trace: it has no `traceEvents`"),
            Self::JsonCutOff { length } => {
                write!(f, "it is cut off: the JSON ends early, after {length} bytes")
            }
            Self::JsonDamaged(damage) => write!(f, "{damage}"),
            Self::JsonDamagedThroughout { at } => {
                write!(f, "its JSON is damaged in too many places, around byte {at}")
            }
            Self::JsonValueTooLarge { limit } => {
                write!(f, "one JSON value in it is over the limit of {}", write_size(*limit))
            }

            Self::NoWork => write!(
                f,
                "it has no GPU work: no kernel, copy or memset. Record with ProfilerActivity.CUDA in \
                 PyTorch, or with `nsys profile --trace=cuda,nvtx`"
            ),
            Self::NoWorkDiagnosed { reasons } => write!(
                f,
                "it has no GPU work. Nsight Systems reported this about the capture:\n  {}",
                reasons.join("\n  ")
            ),
            Self::CallsWithoutWork { calls, launches: 0 } => write!(
                f,
                "it has no GPU work. CUDA was traced, but none of its {} launches, copies or sets anything: \
                 capture a part of the run in which the program uses the GPU",
                count(*calls, "call")
            ),
            Self::CallsWithoutWork { launches, .. } => write!(
                f,
                "it has no GPU work. CUDA was traced, and the program submitted work in {}, but Nsight Systems \
                 kept no record of that work. It may be older than the driver or the GPU, or the program may \
                 have failed or ended before the records were collected: update it, and sync before the end",
                count(*launches, "call")
            ),
            Self::AllWorkDamaged { records } => {
                let records = count(*records, "record");
                write!(f, "it has no GPU work with possible times and ids: {records} damaged")
            }
            Self::AllWorkUnreadable { events, first } => {
                write!(f, "all of its GPU work, {}, is unreadable: {first}", count(*events, "event"))
            }
            Self::TooLong { limit_in_days: limit } => {
                write!(f, "it is damaged: its GPU work is spread over more than the limit of {limit} days")
            }
            Self::TooManyRecords { limit } => write!(
                f,
                "it has over {limit} calls, operations and ranges, which is the limit with this much memory. \
                 Trace fewer steps, or use `concbench record`, which takes a long job in bursts"
            ),
            Self::TooManyDevices { limit } => {
                write!(f, "it is damaged: it has more devices than the limit of {limit}")
            }
            Self::TooManyProcesses { limit } => {
                write!(f, "it merges more processes than the limit of {limit}")
            }

            Self::EmptyWindow { whole_span } => {
                write!(f, "the window has no GPU work; all of it takes {}", show_time(*whole_span))
            }
            Self::NoSuchRange { name, suggestion } => {
                write!(f, "it has no range named `{name}`; {suggestion}")
            }
            Self::TooFewOccurrences { name, occurrences } => {
                write!(f, "the range `{name}` occurs only {}", count(*occurrences, "time"))
            }
        }
    }
}

impl fmt::Display for JsonDamage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "its JSON is damaged at byte {}: ", self.at)?;
        match &self.problem {
            JsonProblem::Expected(mark) => write!(f, "expected `{mark}`"),
            JsonProblem::StrayBracket => write!(f, "a stray `]` closed the events before this"),
            JsonProblem::MoreAfterTrace => write!(f, "there is more after the trace"),
            JsonProblem::Syntax(words) => f.write_str(words),
        }
    }
}

/// What the file is, and what to do instead.
fn about_foreign(format: ForeignFormat) -> String {
    match format {
        ForeignFormat::Xla => not_read("a trace of the XLA profiler (JAX or TensorFlow)"),
        ForeignFormat::Nvprof => not_read("a profile of nvprof or the Visual Profiler"),
        ForeignFormat::NsightCompute => {
            not_read("a report of Nsight Compute, which runs kernels one at a time")
        }
        ForeignFormat::Perfetto => not_read("a Perfetto trace"),
        ForeignFormat::OnnxRuntime => not_read("a profile of ONNX Runtime"),
        ForeignFormat::ChromeTrace => {
            not_read("a Chrome trace with none of the events of PyTorch's profiler")
        }
        ForeignFormat::Autograd => not_the_timeline("a trace of PyTorch's legacy autograd profiler"),
        ForeignFormat::ExecutionTrace => not_the_timeline("a PyTorch execution trace"),
        ForeignFormat::MemorySnapshot => not_the_timeline("a pickle, such as PyTorch's memory snapshot"),
        ForeignFormat::OtherExport(kind) => {
            format!(
                "it looks like {kind}, and only Nsight Systems' SQLite export is read. {EXPORT_AS_SQLITE}"
            )
        }
        ForeignFormat::UnfinishedReport => format!(
            "it is a raw capture of Nsight Systems. Make a report of it with `nsys import`. {EXPORT_AS_SQLITE}"
        ),
        ForeignFormat::Rocprof => String::from(
            "it is a trace of AMD's rocprof, which is not read: the causes follow CUDA's rules. For the \
             overlap alone, record with PyTorch's profiler",
        ),
        ForeignFormat::OwnOutput => String::from(
            "it is concbench's own output, and no profiler's trace. `concbench report` reads saved results",
        ),
        ForeignFormat::Archive(kind) => {
            format!("it is packed with {kind}. Unpack it first: only gzip is read")
        }
    }
}

fn not_read(what: &str) -> String {
    format!("it is {what}, and that format is not read. {RECORD_WITH_NSYS}")
}

fn not_the_timeline(what: &str) -> String {
    format!(
        "it is {what}, which has no timeline of the GPU's streams. Record with `torch.profiler.profile` and \
         ProfilerActivity.CUDA, and analyze what `export_chrome_trace` writes"
    )
}
