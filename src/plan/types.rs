//! What a plan is made of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    array::Ends,
    environment::Environment,
    kernel::{Kernel, UserKernel},
};
use crate::{
    base::{
        ids::{Id, IdVec, ids},
        keyword::keywords,
        units::Ns,
    },
    hardware::variables::THREAD_PERCENTAGE,
    trace::{
        Arrival, CallId, Direction, EventId, JobId, OpId, ProcessId, Stream, StreamId, Thread, ThreadId,
    },
};

ids! {
    pub struct KernelId;
    pub struct GraphId;
    pub struct BufferId;
    pub struct BarrierId;
    pub struct LockId;
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub environment: Environment,
    pub kernels: IdVec<KernelId, Kernel>,
    pub streams: IdVec<StreamId, Stream>,
    /// The first is the main thread of the first process, which releases and joins the others.
    pub threads: IdVec<ThreadId, Thread>,
    pub calls: IdVec<CallId, Call>,
    pub ops: IdVec<OpId, Op>,
    pub graphs: IdVec<GraphId, Graph>,
    /// For each launch whose executable graph is instantiated or updated during the trial: how, and the first
    /// launch of that executable.
    pub rebuilt: BTreeMap<GraphId, (Build, GraphId)>,
    pub buffers: IdVec<BufferId, Buffer>,
    /// For the copies and memsets that use arrays.
    pub ends: BTreeMap<OpId, Ends>,
    /// Every record has an event of its own, so a wait names exactly one record.
    pub events: u32,
    pub barriers: u32,
    /// How many jobs each counts as.
    pub jobs: IdVec<JobId, u32>,
    pub arrivals: Vec<Arrival>,
    /// Their names. Each process has a lock of its own under each.
    pub locks: IdVec<LockId, String>,
    /// The MPS clients that have a thread percentage of their own.
    pub thread_percentages: BTreeMap<ProcessId, u32>,
    /// A plan that has any has no ops.
    pub program_copies: Vec<ProgramCopy>,
}

/// Something that a host thread does.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub action: Action,
    pub thread: ThreadId,
    /// Where in its source it was asked for.
    pub line: u32,
    pub job: Option<JobId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Submit(OpId),
    Graph {
        graph: GraphId,
    },
    /// Works on the executable graph of this launch, which comes next.
    Rebuild {
        graph: GraphId,
        call: GraphCall,
    },
    Record {
        event: EventId,
        stream: StreamId,
        timing: bool,
    },
    Wait {
        event: EventId,
        stream: StreamId,
    },
    SyncDevice,
    SyncStream {
        stream: StreamId,
    },
    SyncEvent {
        event: EventId,
    },
    /// `stream` is there for pool memory.
    Alloc {
        buffer: BufferId,
        stream: Option<StreamId>,
    },
    Free {
        buffer: BufferId,
        stream: Option<StreamId>,
    },
    /// The first look-up of a cold kernel, which is what loads it.
    LookUp {
        kernel: KernelId,
    },
    HostWork {
        duration: Ns,
    },
    Set(Setting),
    /// Waits for the threads that asked for the lock earlier, and takes it.
    Lock(LockId),
    Unlock(LockId),
    /// Waits until this long after the start of the trial.
    Arrive {
        at: Ns,
    },
    /// Adds one to a counter that all threads and processes share.
    Signal(BarrierId),
    Await {
        barrier: BarrierId,
        count: u32,
    },
}

/// Something that a call changes for its whole process, until the trial ends.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Setting {
    /// The bytes that the default pool keeps at a sync.
    ReleaseThreshold(u64),
    SyncMode(SyncMode),
    /// A kernel's limit of dynamic shared memory, which is set to what it is already.
    KernelAttribute(KernelId),
}

keywords! {
    /// How a host thread waits for the device.
    pub enum SyncMode {
        /// CUDA's default, which spins unless the process has more contexts than there are cores.
        Auto = "auto",
        Spin = "spin",
        Blocking = "blocking",
    }
}

/// Something that runs in a stream.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Op {
    pub task: Task,
    pub stream: StreamId,
    /// Which of the device buffers of its size it uses, which copy of its arrays, or which work-queue
    /// counter. Streams get different buffers, so that one does not find the other's data in the cache.
    pub slot: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Task {
    Launch { kernel: KernelId },
    Copy { direction: Direction, bytes: u64, pageable: bool, blocking: bool },
    Memset { bytes: u64 },
    HostFunc { duration: Ns },
}

/// One launch of a graph. Each launch has ops of its own, since each has its own times.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    pub stream: StreamId,
    /// Submits, records and waits. Each stream among them is a branch.
    pub nodes: Vec<Action>,
    /// Its kernels keep the priorities of their branches. Otherwise they all have that of `stream`.
    pub node_priority: bool,
    /// The first launch of the same executable graph, if this is a later one.
    pub relaunch_of: Option<GraphId>,
}

keywords! {
    /// How a launch gets its executable graph. Capturing always comes before the trial.
    pub enum Build {
        Once = "once",
        /// It gets a new one, in place of the last launch's.
        Instantiate = "instantiate",
        /// The last launch's is given its arguments.
        Update = "update",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum GraphCall {
    Destroy,
    Instantiate,
    Update,
}

keywords! {
    pub enum MemoryKind {
        Device = "device",
        Pinned = "pinned",
        Pool = "pool",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub bytes: u64,
    pub memory: MemoryKind,
}

impl Plan {
    pub fn processes(&self) -> u32 {
        let last = self.threads.iter().map(|thread| thread.process).max().unwrap_or(ProcessId::FIRST);
        last.index() as u32 + 1
    }

    /// What one of its processes is started with.
    pub fn environment_of(&self, process: ProcessId) -> Environment {
        let mut environment = self.environment.clone();
        if let Some(percent) = self.thread_percentages.get(&process) {
            environment.variables.insert(THREAD_PERCENTAGE.to_owned(), percent.to_string());
        }
        environment
    }

    /// The kernel that `op` launches, if it is a launch.
    pub fn kernel(&self, op: &Op) -> Option<&Kernel> {
        let Task::Launch { kernel } = op.task else { return None };
        Some(&self.kernels[kernel])
    }

    /// Whether it has a kernel that only CUPTI can time.
    pub fn has_user_kernels(&self) -> bool {
        self.kernels.iter().any(|kernel| kernel.user.is_some())
    }

    /// Why one of its kernels could not be compiled here, if one could not.
    pub fn uncompiled(&self) -> Option<&str> {
        self.kernels.iter().find_map(|kernel| match kernel.user.as_deref()? {
            UserKernel::Uncompiled { why, .. } => Some(why.as_str()),
            UserKernel::Custom(_) | UserKernel::Gemm(_) => None,
        })
    }

    pub fn process(&self, op: &Op) -> ProcessId {
        self.streams[op.stream].process
    }

    /// The stream that an action is issued to.
    pub fn stream_of(&self, action: Action) -> Option<StreamId> {
        match action {
            Action::Submit(op) => Some(self.ops[op].stream),
            Action::Graph { graph } => Some(self.graphs[graph].stream),
            Action::Record { stream, .. } | Action::Wait { stream, .. } | Action::SyncStream { stream } => {
                Some(stream)
            }
            Action::Alloc { stream, .. } | Action::Free { stream, .. } => stream,
            Action::SyncDevice
            | Action::SyncEvent { .. }
            | Action::Rebuild { .. }
            | Action::LookUp { .. }
            | Action::HostWork { .. }
            | Action::Set(_)
            | Action::Lock(_)
            | Action::Unlock(_)
            | Action::Arrive { .. }
            | Action::Signal(_)
            | Action::Await { .. } => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProgramCopy {
    pub process: ProcessId,
    /// What each `{name}` in the command stands for.
    pub params: BTreeMap<String, String>,
    pub jobs_per_range: JobsPerRange,
}

/// How many jobs one NVTX range counts as.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum JobsPerRange {
    Fixed(u32),
    /// The number that the program gave the range.
    Payload,
}

impl Plan {
    pub fn runs_program(&self) -> bool {
        !self.program_copies.is_empty()
    }
}
