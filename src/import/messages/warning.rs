//! Reasons to doubt the results of an import.

use std::{fmt, ops::RangeInclusive};

use super::{recorder::RecorderWarning, refusal::JsonDamage};
use crate::base::units::{Ns, count, show_time};

#[derive(Debug, Clone)]
pub enum Warning {
    UnreadableEvents { events: usize, ops: usize, first: JsonDamage },
    UnreadableMetadata { parts: usize, first: JsonDamage },
    MistimedRecords(usize),
    DamagedRecords(usize),
    NsysDiagnostic(String),
    GraphsTracedWhole,
    ProcessesPairedByOrder,
    DeviceNumberShared,
    Recorder(RecorderWarning),
    Job(JobWarning),

    ProfilerStalls(Ns),
    WorkFromOutside(Ns),
    RangeOutlastsSpan { idle: Ns, range: Ns },
    OpsWithoutCalls { without: usize, all: usize },
    ClocksDisagree(Ns),
    HipCalls,
    SeveralProcesses,
}

impl Warning {
    /// Whether the trace lacks some of the work that a whole run of the program does. No gate judges such a one.
    /// A process that ends by `_exit`, or with work pending, loses only its last moments, and sound programs do both.
    pub fn means_missing_work(&self) -> bool {
        match self {
            Self::UnreadableEvents { .. }
            | Self::MistimedRecords(_)
            | Self::DamagedRecords(_)
            | Self::NsysDiagnostic(_) => true,
            Self::Recorder(warning) => !matches!(
                warning,
                RecorderWarning::Hidden(_)
                    | RecorderWarning::ProfilerShutOut
                    | RecorderWarning::TracedGraphs
                    | RecorderWarning::StopsShort { .. }
                    | RecorderWarning::Untimed { .. }
            ),
            Self::Job(JobWarning::InFile { warning, .. }) => warning.means_missing_work(),
            _ => false,
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnreadableEvents { events, ops, first } => {
                write!(f, "left out {} of the file", count(*events, "damaged event"))?;
                if *ops > 0 {
                    write!(f, ", {ops} of them GPU work whose time now counts as idle")?;
                }
                write!(f, ": {first}")
            }
            Self::UnreadableMetadata { parts, first } => {
                write!(f, "left out {} of the file's metadata: {first}", count(*parts, "damaged part"))
            }
            Self::MistimedRecords(records) => {
                write!(f, "{} had impossible times and are left out", count(*records, "record"))
            }
            Self::DamagedRecords(records) => write!(
                f,
                "left out {} with no readable kind, name, stream, process or device",
                count(*records, "damaged event")
            ),
            Self::NsysDiagnostic(text) => write!(f, "Nsight Systems reported: {text}"),
            Self::Recorder(warning) => warning.fmt(f),
            Self::Job(warning) => warning.fmt(f),
            Self::GraphsTracedWhole => f.write_str(
                "graphs were traced whole, so each counts as one kernel, and the gaps and the overlap inside \
                 it are hidden: record with --cuda-graph-trace=node",
            ),
            Self::ProcessesPairedByOrder => f.write_str(
                "the file mixes several processes, and does not say which issued which GPU work. They were \
                 paired by their order, so causes may be wrong: analyze each process's own trace",
            ),
            Self::DeviceNumberShared => f.write_str(
                "processes in this file use the same device number, and are taken to share that GPU. If each \
                 had its own (CUDA_VISIBLE_DEVICES, or another host), analyze each one's own trace",
            ),

            Self::ProfilerStalls(time) => write!(
                f,
                "the profiler held the host for {} to get a buffer, which can pass for launch_bound: record \
                 a longer run, or skip its start with --from",
                show_time(*time)
            ),
            Self::WorkFromOutside(time) => write!(
                f,
                "work from outside the window ran during {} of it. The causes and the idle time allow for \
                 that work; the metrics, the timeline and a draft leave it out",
                show_time(*time)
            ),
            Self::RangeOutlastsSpan { idle, range } => write!(
                f,
                "the GPU is idle for {} of the range's {} before its first work or after its last. The span and \
                 the gains leave that out: to count it, choose several steps with --from and --to",
                show_time(*idle),
                show_time(*range)
            ),
            Self::OpsWithoutCalls { without, all } => write!(
                f,
                "the trace lacks the host's call for {without} of {}, so it cannot tell why those started late",
                count(*all, "operation")
            ),
            Self::ClocksDisagree(lead) => write!(
                f,
                "work starts up to {} before its own call: the profiler's clocks disagree, so causes may be \
                 wrong",
                show_time(*lead)
            ),
            Self::HipCalls => {
                f.write_str("its calls are HIP's, but the causes follow CUDA's rules, and may be wrong")
            }
            Self::SeveralProcesses => f.write_str(
                "several processes used this GPU. Without MPS they take turns inside a kernel's time, which \
                 the trace does not show, so the overlap may be too high",
            ),
        }
    }
}

/// No more runs of missing ranks are listed.
const MOST_RUNS: usize = 8;

#[derive(Debug, Clone)]
pub enum JobWarning {
    /// With its rank and the job's size, as far as they are known.
    LoneRank {
        rank: Option<(u32, Option<u32>)>,
    },
    MissingRanks {
        runs: Vec<RangeInclusive<u32>>,
        world: u32,
    },
    Unmatched {
        kernels: usize,
        rank: Option<u32>,
        kernel: String,
    },
    InFile {
        file: String,
        warning: Box<Warning>,
    },
    MoreInFiles(usize),
}

impl fmt::Display for JobWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LoneRank { rank } => {
                match rank {
                    Some((rank, Some(world))) => write!(f, "this is only rank {rank} of {world}")?,
                    Some((rank, None)) => write!(f, "this is only rank {rank} of a job")?,
                    None => write!(f, "this is only one rank of a job")?,
                }
                f.write_str(
                    ", and the other ranks are missing. It cannot tell a collective's transfer from its wait for \
                     them, or which rank is late, so no gain counts on a collective ending sooner. Give every \
                     rank's trace: `concbench analyze DIR`",
                )
            }
            Self::MissingRanks { runs, world } => {
                let is_one = runs.len() == 1 && runs[0].start() == runs[0].end();
                let (ranks, are) = if is_one { ("rank", "is") } else { ("ranks", "are") };
                write!(
                    f,
                    "{ranks} {} of {world} {are} missing. The others may have waited there, so no gain counts \
                     on a collective ending sooner unless all its ranks are here",
                    list(runs)
                )
            }
            Self::Unmatched { kernels, rank, kernel } => {
                let on_rank = rank.map_or(String::new(), |rank| format!(" on rank {rank}"));
                write!(
                    f,
                    "{} did not match on every rank, first {kernel}{on_rank}. Records were lost, or the ranks \
                     ran different ones. No gain counts on these ending sooner",
                    count(*kernels, "collective")
                )
            }
            Self::InFile { file, warning } => write!(f, "{file}: {warning}"),
            Self::MoreInFiles(more) => {
                write!(f, "the files have {}; analyze one alone to see its own", count(*more, "more warning"))
            }
        }
    }
}

/// `1, 3 to 7, 12`.
fn list(runs: &[RangeInclusive<u32>]) -> String {
    let mut words = Vec::new();
    for run in runs.iter().take(MOST_RUNS) {
        words.push(match (run.start(), run.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) if first + 1 == *last => format!("{first}, {last}"),
            (first, last) => format!("{first} to {last}"),
        });
    }
    let more: u32 = runs.iter().skip(MOST_RUNS).map(|run| run.end() - run.start() + 1).sum();
    if more > 0 { format!("{} and {more} more", words.join(", ")) } else { words.join(", ") }
}
