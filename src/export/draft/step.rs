//! The steps that a draft is made of.

use crate::{
    base::{
        ids::ids,
        units::{MS, Ns},
    },
    trace::{OpId, StreamId},
};

/// A pause of this length is not the cost of issuing.
pub const LONG_PAUSE: Ns = MS;

ids! {
    /// A traced call, or an op whose call the trace lacks, in order of time.
    pub struct MomentId;
}

/// An event of the draft, known by where it is recorded. Each is recorded once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Event {
    At(MomentId),
    /// Inside a graph, where one call gives many ops, or behind a copy that has moved.
    After(OpId),
    /// Where a copy stood before it moved.
    Before(OpId),
    /// In this stream, for the fence of this op of the legacy stream.
    Fence(OpId, StreamId),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Submit {
        op: OpId,
        stream: StreamId,
        blocking: bool,
    },
    Graph {
        stream: StreamId,
        steps: Vec<Step>,
    },
    Record {
        event: Event,
        stream: StreamId,
    },
    Wait {
        event: Event,
        stream: StreamId,
    },
    /// A sleeping kernel that holds `op` back, as something did in the trace.
    Stall {
        op: OpId,
        stream: StreamId,
    },
    SyncDevice,
    SyncStream(StreamId),
    SyncEvent(Event),
    /// A call that waited for the whole device in passing.
    Free,
    /// The time of allocations and frees, beyond what a `Free` takes by itself.
    Memory(Ns),
    /// Loading a kernel, and how long that took.
    Load(Ns),
}

impl Step {
    /// Whether the program asked to wait for the GPU here.
    pub fn is_sync(&self) -> bool {
        match self {
            Self::SyncDevice | Self::SyncStream(_) | Self::SyncEvent(_) => true,
            Self::Submit { blocking, .. } => *blocking,
            Self::Graph { .. }
            | Self::Record { .. }
            | Self::Wait { .. }
            | Self::Stall { .. }
            | Self::Free
            | Self::Memory(_)
            | Self::Load(_) => false,
        }
    }

    /// The stream that it gives the program's work to.
    pub fn work_stream(&self) -> Option<StreamId> {
        if let Self::Submit { stream, .. } | Self::Graph { stream, .. } = *self { Some(stream) } else { None }
    }

    pub fn stream_mut(&mut self) -> Option<&mut StreamId> {
        match self {
            Self::Submit { stream, .. }
            | Self::Graph { stream, .. }
            | Self::Record { stream, .. }
            | Self::Wait { stream, .. }
            | Self::Stall { stream, .. }
            | Self::SyncStream(stream) => Some(stream),
            Self::SyncDevice | Self::SyncEvent(_) | Self::Free | Self::Memory(_) | Self::Load(_) => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Entry {
    /// The host's long stretches of work outside CUDA before the step, which another thread could take over.
    pub own_work: Ns,
    /// The rest of the host's time before the step.
    pub pause: Ns,
    pub step: Step,
}

impl Entry {
    pub fn at_once(step: Step) -> Self {
        Self { own_work: 0, pause: 0, step }
    }
}
