//! What host threads did between their calls, and the stretches of a run that were only counted.

use serde::{Deserialize, Serialize};

use super::ids::{NameId, ProcessId, ThreadId};
use crate::base::{keyword::keywords, units::Ns};

keywords! {
    pub enum HostState {
        /// The trace says where the thread was, but not whether it ran.
        Unknown = "unknown",
        Running = "running",
        /// It read or wrote a file.
        Io = "io",
        /// It wanted Python's lock.
        Gil = "gil",
        /// It collected garbage.
        Gc = "gc",
        /// It could have run, but had no core.
        Preempted = "preempted",
        /// It slept, or waited for another thread, process or request.
        Waiting = "waiting",
    }
}

/// A stretch in which a thread was at one place and in one state. A thread's stretches do not overlap.
/// One may cover calls too, whose own time is still theirs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct HostTime {
    pub thread: ThreadId,
    pub start: Ns,
    pub end: Ns,
    pub state: HostState,
    /// The user's own line or range.
    pub place: Option<NameId>,
    /// The library function that the line had called. `None` if it was in none.
    pub inside: Option<NameId>,
}

/// A stretch between two bursts of recording, in which launches were only counted. A rare pause in it is a
/// stretch of its own, with no launches, and [`HostTime`] says what the threads did then.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Counted {
    pub start: Ns,
    pub end: Ns,
    /// The calls that launched a kernel or a graph.
    pub launches: u64,
    /// For a pause of a job: the rank that the others waited for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<ProcessId>,
}
