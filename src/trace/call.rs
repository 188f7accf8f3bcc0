//! The host's side of a trace: threads and their calls.

use serde::{Deserialize, Serialize};

use super::ids::{CallId, EventId, JobId, NameId, ProcessId, StreamId, ThreadId};
use crate::base::{keyword::keywords, units::Ns};

/// The name of host work that is known to be a program's own. Its place says which code that was.
pub const OWN_CODE: &str = "its own code";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub name: String,
    pub process: ProcessId,
}

keywords! {
    pub enum CallKind {
        Launch = "launch",
        GraphLaunch = "graph_launch",
        Copy = "copy",
        BlockingCopy = "blocking_copy",
        Memset = "memset",
        HostFunc = "host_func",
        Record = "record",
        TimingRecord = "timing_record",
        Wait = "wait",
        Sync = "sync",
        Alloc = "alloc",
        Free = "free",
        /// An allocation or a free that is ordered in a stream.
        Pool = "pool",
        /// Loading a module, or looking a kernel up in one.
        Load = "load",
        /// Asking the driver something that takes it long to answer, as `cudaMemGetInfo` does.
        Query = "query",
        /// Making or destroying what could be kept: a stream, an event, a graph or its instantiation.
        SetUp = "set_up",
        HostWork = "host_work",
        /// Releasing other host threads, or waiting for them.
        Barrier = "meet",
        /// Waiting for a lock of the program's own, and taking it.
        Lock = "lock",
        Unlock = "unlock",
        /// Having nothing to do until the next job arrives.
        Arrival = "arrival",
        Other = "other",
    }
}

impl CallKind {
    pub fn orders_streams(self) -> bool {
        matches!(self, Self::Record | Self::TimingRecord | Self::Wait)
    }

    /// Whether it gives the GPU a kernel, a copy or a memset to run.
    pub fn submits_work(self) -> bool {
        matches!(self, Self::Launch | Self::GraphLaunch | Self::Copy | Self::BlockingCopy | Self::Memset)
    }

    /// Whether such a call takes its time for something other than issuing work, or waiting for it.
    pub fn does_own_work(self) -> bool {
        matches!(self, Self::Alloc | Self::Free | Self::Load | Self::Query | Self::SetUp)
    }

    pub fn is_cuda(self) -> bool {
        !matches!(self, Self::HostWork | Self::Barrier | Self::Lock | Self::Unlock | Self::Arrival)
    }
}

/// Something that a host thread did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub kind: CallKind,
    /// The API function.
    pub name: NameId,
    pub thread: ThreadId,
    pub start: Ns,
    pub end: Ns,
    pub stream: Option<StreamId>,
    pub event: Option<EventId>,
    /// Where it came from: `line 9`, an operator, or a named range.
    pub place: Option<NameId>,
    /// The library function or operator that the place had called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside: Option<NameId>,
    pub job: Option<JobId>,
}

impl Call {
    /// Whether it is of those that [`super::Counted`] counts.
    pub fn is_counted(&self) -> bool {
        matches!(self.kind, CallKind::Launch | CallKind::GraphLaunch)
    }

    pub fn length(&self) -> Ns {
        self.end - self.start
    }
}

/// When a job was due. One that counts as several has an arrival for each.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub job: JobId,
    /// The call that waited for it.
    pub call: CallId,
    /// From the start of the first call of that call's thread, which is when the trial began.
    pub after: Ns,
}
