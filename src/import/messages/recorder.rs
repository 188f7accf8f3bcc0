//! What there is to say about a run under concbench's own recorder.

use std::fmt;

use crate::base::units::{Ns, count, show_time};

/// Why a recording cannot be analyzed.
#[derive(Debug)]
pub enum RecorderRefusal {
    NoVersion,
    Newer {
        version: u32,
        known: u32,
    },
    CutOff,
    /// In the recorder's own words.
    Problem(String),
    OtherProfiler {
        launches: usize,
    },
    NoCuda,
    NoWork,
}

/// What the recorder could not see of a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hidden {
    Lines,
    States,
}

#[derive(Debug, Clone)]
pub enum RecorderWarning {
    Hidden(Hidden),
    /// What `record` wrote about the program's end.
    Saved(String),
    CutOff,
    Unrecorded {
        problem: String,
    },
    OtherProfiler {
        launches: usize,
    },
    ProfilerShutOut,
    TracedGraphs,
    Dropped {
        process: i64,
        records: usize,
    },
    Untimed {
        process: i64,
        ops: usize,
    },
    FirstGraphUnended {
        process: i64,
    },
    ReachedLimit {
        process: i64,
    },
    CouldNotWrite {
        process: i64,
    },
    StopsShort {
        process: i64,
    },
}

/// Why recording's cost is given for each call.
#[derive(Debug, Clone, Copy)]
pub enum CostBasis {
    TestLaunch,
    NoTurns,
    OlderCupti,
}

#[derive(Debug, Clone)]
pub enum RecorderNote {
    Cost { per_call: Ns, basis: CostBasis },
    Bursts { launches: u64 },
    TimeSliced,
}

fn other_profiler(f: &mut fmt::Formatter<'_>, launches: usize) -> fmt::Result {
    write!(
        f,
        "CUPTI gave no record of the last {}. It serves one tool at a time, so another profiler in the \
         program, such as torch.profiler, has probably taken over: switch that off",
        count(launches, "launch call")
    )
}

impl fmt::Display for RecorderRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoVersion => f.write_str("it is a damaged recording: its first line has no version"),
            Self::Newer { version, known } => {
                write!(f, "it is a recording in format {version}, and this concbench reads up to {known}: upgrade it")
            }
            Self::CutOff => f.write_str("it is cut off before its first GPU work"),
            Self::Problem(problem) => f.write_str(problem),
            Self::OtherProfiler { launches } => other_profiler(f, *launches),
            Self::NoCuda => f.write_str(
                "the program did no CUDA work: no process of it initialized CUDA. One that runs in a container, \
                 or with a cleared environment, is out of the recorder's reach",
            ),
            Self::NoWork => {
                f.write_str("the program did no CUDA work while it was recorded: no kernel, copy or memset")
            }
        }
    }
}

impl fmt::Display for RecorderWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hidden(Hidden::Lines) => f.write_str(
                "the program's lines are not known: they can be read only from CPython 3.10 to 3.14 with its \
                 lock, and where a sandbox allows `process_vm_readv`",
            ),
            Self::Hidden(Hidden::States) => f.write_str(
                "this system hides what a thread is blocked on, as gVisor does, so the host's waits and its I/O \
                 count as `host`",
            ),
            Self::Saved(text) => f.write_str(text),
            Self::CutOff => f.write_str("the file is cut off, so the end of the recording is missing"),
            Self::Unrecorded { problem } => write!(f, "a process was not recorded: {problem}"),
            Self::OtherProfiler { launches } => other_profiler(f, *launches),
            Self::ProfilerShutOut => f.write_str(
                "the program runs another profiler, torch.profiler. That gets no GPU work while the recorder has \
                 CUPTI, and its cost passes for the program's own: switch it off",
            ),
            Self::TracedGraphs => f.write_str(
                "much of the work is in graphs, whose launches and short kernels take longer while they are \
                 recorded. The gains allow for that by an estimate. A run of several seconds measures it, \
                 and so does --unprofiled with the window's true span",
            ),
            Self::Dropped { process, records } => write!(
                f,
                "process {process} outran the recorder, which dropped {}: some work or calls are missing",
                count(*records, "record")
            ),
            Self::Untimed { process, ops } => write!(
                f,
                "process {process} has no times for {}, which had not ended when it exited, or which CUPTI missed",
                count(*ops, "operation")
            ),
            Self::FirstGraphUnended { process } => write!(
                f,
                "the first graph of process {process} never ended, so the recording has only what came before it. If \
                 the program fails only when it is recorded, tracing that graph broke it: record it without graphs, \
                 in JAX with XLA_FLAGS=--xla_gpu_enable_command_buffer="
            ),
            Self::ReachedLimit { process } => write!(
                f,
                "process {process} reached the limit of a recording's size, and ran on unrecorded: choose a part \
                 with --delay and --duration"
            ),
            Self::CouldNotWrite { process } => {
                write!(f, "process {process} found the disk of TMPDIR full, and ran on unrecorded")
            }
            Self::StopsShort { process } => write!(
                f,
                "the log of process {process} stops short, as after a crash or `_exit`: its last moments are missing"
            ),
        }
    }
}

impl fmt::Display for RecorderNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cost { per_call, basis } => write!(
                f,
                "recording cost the host about {} a launch ({}). The gains leave that out; the times do not",
                show_time(*per_call),
                match basis {
                    CostBasis::TestLaunch => "measured on this machine",
                    CostBasis::NoTurns =>
                        "estimated: only a run of several seconds with no window measures it",
                    CostBasis::OlderCupti => "estimated: it takes CUPTI 13.0 Update 1 or later to measure it",
                }
            ),
            Self::Bursts { launches } => write!(
                f,
                "the run was recorded in bursts, and {launches} launches between them were only counted. Their pace \
                 measures recording's cost on this program. The gains leave that out; the times do not"
            ),
            Self::TimeSliced => f.write_str(
                "several processes used this GPU without MPS, so they took turns. Where their kernels were \
                 under way together, the one that started last is taken to have run",
            ),
        }
    }
}
