//! What a profiler recorded, in its own ids and on its own clock. Every importer fills one of these.

use std::{
    collections::{BTreeMap, HashMap},
    sync::LazyLock,
};

use super::{
    messages::{Diagnostics, JobNote, Refusal, Warning},
    names,
    own_cost::OwnCost,
};
use crate::{
    base::{
        ids::{Id, IdVec, Interner, ids},
        os,
        units::{Ns, SECOND, US},
    },
    hardware::device::{DeviceProps, LaunchConfig},
    trace::{Counted, HostState, Migration, OpKind, Repeats, StreamKind, intervals::Interval},
};

/// An operation or a call that is longer than this is damage.
const LONGEST_RECORD: Ns = 3600 * SECOND;
const LONGEST_STRETCH: Ns = 100 * 24 * LONGEST_RECORD;
/// So is a clock that reads more, which leaves room to subtract any two times.
const LATEST_TIME: Ns = 1 << 61;
/// No trace may have more calls, operations and ranges. Nor more than the memory holds, at this many bytes each,
/// which leaves room for lists that double and for the threads' stacks and heaps.
const MOST_RECORDS: u64 = 50_000_000;
const BYTES_PER_RECORD: u64 = 600;
static RECORD_LIMIT: LazyLock<usize> =
    LazyLock::new(|| MOST_RECORDS.min(os::memory_limit() / BYTES_PER_RECORD) as usize);
/// The profiler's clocks for the host and for the device agree to about this.
pub const CLOCK_SKEW: Ns = 10 * US;

/// Stands for the device, the process or the stream of an operation that lacks one.
pub const MISSING: i64 = i64::MIN;
/// A process or a thread that has a name in place of a number gets this number plus the name's index.
pub const FIRST_NAMED: i64 = 1 << 62;

ids! {
    /// A name in a recording. A trace numbers the names that it uses anew.
    pub struct RawNameId;
}

pub type RawNames = IdVec<RawNameId, String>;

/// The profiler's number for a stream, a thread, an event or a correlation, which other processes use too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct LocalId {
    pub process: i64,
    pub number: i64,
}

impl LocalId {
    pub fn new(process: i64, number: i64) -> Self {
        Self { process, number }
    }
}

/// The lists may be in any order.
#[derive(Debug, Default)]
pub struct Recording {
    pub names: Interner<RawNameId, String>,
    pub ops: Vec<RawOp>,
    pub calls: Vec<RawCall>,
    pub ranges: Vec<NamedRange>,
    pub host_times: Vec<RawHostTime>,
    /// Each with its process.
    pub counted: Vec<(i64, Counted)>,
    /// Pairs (before, after) of positions in `ops`: the edges of each launch of a graph.
    pub graph_edges: Vec<(usize, usize)>,
    /// By process.
    pub ranks: BTreeMap<i64, Rank>,
    /// By the correlation of a collective's kernel.
    pub communications: HashMap<LocalId, Communication>,
    /// The files that it was merged from, if several, and each process's position in that list.
    pub files: Vec<String>,
    pub process_files: HashMap<i64, usize>,
    pub job_notes: Vec<JobNote>,
    pub lazy_loads: Vec<LazyLoad>,
    pub migrations: Vec<RawMigration>,
    /// Times at which the profiler held a thread of the program for its own ends, each with its process.
    pub profiler_stalls: Vec<(i64, Interval)>,
    /// By the correlation of the call.
    pub call_targets: HashMap<LocalId, CallTarget>,
    /// The kind of a stream that is not here is inferred.
    pub streams: HashMap<LocalId, StreamProps>,
    /// By device number.
    pub gpus: BTreeMap<i64, Gpu>,
    pub warnings: Vec<Warning>,
    /// How many records with a time have been read.
    pub records: usize,
    /// How many records had times that cannot be.
    pub mistimed_records: usize,
    /// How many lacked something else that they cannot do without.
    pub damaged_records: usize,
    pub diagnostics: Diagnostics,
    pub recorder: Option<RecorderFacts>,
    /// Where the program was recorded several times.
    pub later_runs: Vec<Self>,
}

/// What only concbench's own recorder knows.
#[derive(Debug, Default)]
pub struct RecorderFacts {
    pub own_cost: OwnCost,
    /// CUPTI could not be switched off, so the counted stretches do not show the program's own pace.
    pub is_counting_traced: bool,
    /// For each process, whether it was an MPS client.
    pub mps: BTreeMap<i64, bool>,
    /// For each process that set it, `CUDA_DEVICE_MAX_CONNECTIONS`.
    pub connections: BTreeMap<i64, u32>,
    /// And `CUDA_MPS_ACTIVE_THREAD_PERCENTAGE`.
    pub shares: BTreeMap<i64, u32>,
}

/// A kernel, a copy or a memset.
#[derive(Debug)]
pub struct RawOp {
    pub device: i64,
    pub stream: LocalId,
    /// The number that it shares with the call that submitted it.
    pub correlation: Option<i64>,
    pub kind: OpKind,
    pub name: RawNameId,
    pub time: Interval,
    pub config: Option<LaunchConfig>,
    pub bytes: u64,
    /// For a graph's node: where it was captured.
    pub place: Option<RawNameId>,
    pub inside: Option<RawNameId>,
    pub repeats: Option<Repeats>,
}

/// A call of the runtime or the driver.
#[derive(Debug, Clone, Copy)]
pub struct RawCall {
    pub thread: LocalId,
    pub correlation: Option<i64>,
    /// The API function, which decides the call's kind.
    pub name: RawNameId,
    pub time: Interval,
    /// The user's own line or function, where the profiler knows it.
    pub place: Option<RawNameId>,
    /// The library function that the line had called.
    pub inside: Option<RawNameId>,
}

/// A [`crate::trace::HostTime`], in the recording's ids.
#[derive(Debug, Clone, Copy)]
pub struct RawHostTime {
    pub thread: LocalId,
    pub time: Interval,
    pub state: HostState,
    pub place: Option<RawNameId>,
    pub inside: Option<RawNameId>,
}

/// A process's part in a job.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rank {
    pub rank: u32,
    /// How many ranks the job has.
    pub world: Option<u32>,
    pub host: Option<String>,
}

/// What a profiler says of the collective that a kernel is.
#[derive(Debug, Clone, Copy)]
pub struct Communication {
    /// The same on all its ranks, and on no other communicator.
    pub communicator: u64,
    /// How many ranks that has.
    pub members: Option<u32>,
    pub peers: Peers,
    /// In the profiler's own unit.
    pub size: Option<u64>,
    /// Its number among the communicator's collectives.
    pub sequence: Option<u64>,
}

/// Which ranks of a communicator take part. The numbers are ranks of the whole job.
#[derive(Debug, Clone, Copy)]
pub enum Peers {
    All,
    To(u32),
    From(u32),
    Unknown,
}

/// A PyTorch operator or an NVTX range.
#[derive(Debug, Clone, Copy)]
pub struct NamedRange {
    pub thread: LocalId,
    pub name: RawNameId,
    pub time: Interval,
}

/// The driver loaded a kernel on first use.
#[derive(Debug, Clone, Copy)]
pub struct LazyLoad {
    pub process: i64,
    /// The profiler may not say.
    pub thread: Option<i64>,
    pub time: Interval,
}

#[derive(Debug)]
pub struct RawMigration {
    pub device: i64,
    pub process: i64,
    /// Its own `process` is set when it is put in a trace.
    pub migration: Migration,
}

/// What an event record, a wait or a sync was about, as far as the profiler says.
#[derive(Debug, Clone, Copy, Default)]
pub struct CallTarget {
    pub device: Option<i64>,
    pub stream: Option<i64>,
    pub event: Option<i64>,
}

#[derive(Debug, Clone, Copy)]
pub struct StreamProps {
    pub kind: StreamKind,
    pub priority: i32,
}

#[derive(Debug, Clone, Default)]
pub struct Gpu {
    pub name: Option<String>,
    pub props: Option<DeviceProps>,
    pub copy_engines: Option<u32>,
}

impl RawOp {
    pub fn process(&self) -> i64 {
        self.stream.process
    }
}

impl RawCall {
    pub fn process(&self) -> i64 {
        self.thread.process
    }

    pub fn duration(&self) -> Ns {
        self.time.1 - self.time.0
    }
}

impl Recording {
    /// Past the limit nothing more is kept, so a reader need not stop at once.
    pub fn check_size(&self) -> Result<(), Refusal> {
        let records = self.records.max(self.ops.len() + self.calls.len());
        if records > *RECORD_LIMIT { Err(Refusal::TooManyRecords { limit: *RECORD_LIMIT }) } else { Ok(()) }
    }

    /// Whether it has all the work of a program that ended well, as far as its importer could tell.
    pub fn is_whole(&self) -> bool {
        !self.warnings.iter().any(Warning::means_missing_work) && self.later_runs.iter().all(Self::is_whole)
    }

    /// The time of an operation or a call. One that cannot be is counted, for a warning.
    pub fn accept_time(&mut self, start: Option<Ns>, end: Option<Ns>) -> Option<Interval> {
        self.records += 1;
        self.check_size().ok()?;
        if let Some((start, end)) = start.zip(end)
            && (-LATEST_TIME..LATEST_TIME).contains(&start)
            && (start..=start + LONGEST_RECORD).contains(&end)
        {
            return Some((start, end));
        }
        self.mistimed_records += 1;
        None
    }

    /// The same for a stretch that may be as long as a job.
    pub fn accept_long_time(&mut self, start: Ns, end: Ns) -> Option<Interval> {
        let is_possible =
            (-LATEST_TIME..LATEST_TIME).contains(&start) && (start..=start + LONGEST_STRETCH).contains(&end);
        self.mistimed_records += usize::from(!is_possible);
        is_possible.then_some((start, end))
    }

    pub fn file_of(&self, process: i64) -> &str {
        self.process_files.get(&process).map_or("the trace", |&file| &self.files[file])
    }

    /// A collective's kernel, with what tells it from others of that name.
    pub fn describe_collective(&self, op: usize) -> String {
        let op = &self.ops[op];
        let mut words = names::short_kernel(self.names.list::<str>()[op.name]);
        let facts = op.correlation.and_then(|id| self.communications.get(&LocalId::new(op.process(), id)));
        if let Some(size) = facts.and_then(|facts| facts.size) {
            words += &format!(" of size {size}");
        }
        if let Some(sequence) = facts.and_then(|facts| facts.sequence) {
            words += &format!(" (number {sequence})");
        }
        words
    }

    /// A range with no name can be neither chosen nor shown.
    pub fn add_range(&mut self, thread: LocalId, name: &str, time: Interval) {
        if !name.trim().is_empty() {
            let name = self.names.id(name);
            self.ranges.push(NamedRange { thread, name, time });
        }
    }

    /// A number for a process or a thread that has only a name. [`label`] gives the name back.
    pub fn number_for_name(&mut self, name: &str) -> i64 {
        if name.trim().is_empty() {
            return 0;
        }
        FIRST_NAMED + self.names.id(name).index() as i64
    }
}

/// The number of a process, a thread or a stream as a person should see it. `id` is its id in the trace.
pub fn label(number: i64, id: impl Id, names: &[String]) -> String {
    // Where Kineto does not know a thread's id, it writes the low bits of its handle, which mean nothing.
    if number < 0 {
        return format!("#{}", id.index() + 1);
    }
    match usize::try_from(number - FIRST_NAMED).ok().and_then(|index| names.get(index)) {
        Some(name) => name.trim_start_matches("thread ").to_owned(),
        None => number.to_string(),
    }
}
