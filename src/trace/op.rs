//! The device's side of a trace: operations, their blocks, and what interrupts them.

use serde::{Deserialize, Serialize};

use super::{
    ids::{CallId, ConfigId, NameId, OpId, PlannedOpId, ProcessId, StreamId},
    intervals::Interval,
};
use crate::base::{keyword::keywords, units::Ns};

keywords! {
    pub enum Direction {
        H2d = "h2d",
        D2h = "d2h",
        D2d = "d2d",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OpKind {
    Kernel,
    Copy {
        direction: Direction,
        pageable: bool,
    },
    /// A copy to another GPU, or from one.
    PeerCopy {
        inbound: bool,
    },
    Memset,
    HostFunc,
}

impl OpKind {
    /// It runs as a kernel of the driver's own, and needs room on the SMs like any other.
    pub fn is_driver_kernel(self) -> bool {
        matches!(self, Self::Memset | Self::Copy { direction: Direction::D2d, .. })
    }

    pub fn runs_on_sms(self) -> bool {
        self == Self::Kernel || self.is_driver_kernel()
    }

    pub fn uses_copy_engine(self) -> bool {
        matches!(self, Self::Copy { .. } | Self::PeerCopy { .. }) && !self.is_driver_kernel()
    }
}

keywords! {
    /// How an operation's start and end were found.
    pub enum Timing {
        /// The kernel read the GPU's timer itself.
        Stamps = "stamps",
        Events = "events",
        HostClock = "host_clock",
        Profiler = "profiler",
        Model = "model",
    }
}

impl Timing {
    /// How much more of the time between two kernels counts as theirs than by their own stamps.
    pub fn gap_in_length(self) -> Ns {
        match self {
            // Fitted to the timed gains of graphs on H100s. The kernels of some programs would have it at 0.85 µs.
            Self::Profiler => 600,
            Self::Stamps | Self::Events | Self::HostClock | Self::Model => 0,
        }
    }
}

keywords! {
    /// What the arguments show, where a line launches one kernel several times in a row.
    pub enum Repeats {
        /// Each launch goes on with the data of the one before.
        Chained = "chained",
        /// Each has data of its own.
        Apart = "apart",
    }
}

/// Something that ran in a stream.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Op {
    pub kind: OpKind,
    pub name: NameId,
    pub stream: StreamId,
    pub start: Ns,
    pub end: Ns,
    pub timing: Timing,
    pub call: Option<CallId>,
    #[serde(rename = "shape")]
    pub config: Option<ConfigId>,
    /// What it copied, set or read.
    pub bytes: u64,
    /// Its run time in the serial control.
    pub alone: Option<Ns>,
    /// How many items it took from a work queue.
    pub items: Option<u64>,
    /// How many SMs it ran on.
    pub sms: Option<u32>,
    /// For a graph's node: the line that captured it, and the library function that the line had called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<NameId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside: Option<NameId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Repeats>,
    /// What it came from, if a plan gave the trace. One planned operation can give several. This
    /// finds its match in the serial control, and is not saved.
    #[serde(skip)]
    pub planned: Option<PlannedOpId>,
}

pub fn in_one_stream<'a>(ops: impl IntoIterator<Item = &'a Op>) -> bool {
    let mut streams = ops.into_iter().map(|op| op.stream);
    let first = streams.next();
    streams.all(|stream| Some(stream) == first)
}

impl Op {
    pub fn interval(&self) -> Interval {
        (self.start, self.end)
    }

    pub fn length(&self) -> Ns {
        self.end - self.start
    }

    pub fn is_kernel(&self) -> bool {
        self.kind == OpKind::Kernel
    }

    pub fn is_copy(&self) -> bool {
        matches!(self.kind, OpKind::Copy { .. } | OpKind::PeerCopy { .. })
    }

    pub fn is_peer_copy(&self) -> bool {
        matches!(self.kind, OpKind::PeerCopy { .. })
    }

    pub fn is_pageable(&self) -> bool {
        matches!(self.kind, OpKind::Copy { pageable: true, .. })
    }
}

keywords! {
    /// Why pages moved.
    pub enum Trigger {
        /// A kernel or the host touched them, or pages near them.
        Fault = "fault",
        /// The program asked for them, or the driver moved them in the background.
        Prefetch = "prefetch",
        /// The GPU's memory was full.
        Eviction = "eviction",
    }
}

/// Pages of unified memory on the move. The driver moves them outside any stream, so this is no [`Op`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Migration {
    pub process: ProcessId,
    pub direction: Direction,
    pub trigger: Trigger,
    pub start: Ns,
    pub end: Ns,
    pub bytes: u64,
}

/// Time for which a process was switched off the GPU.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Preemption {
    pub process: ProcessId,
    pub start: Ns,
    pub end: Ns,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub op: OpId,
    pub sm: u32,
    pub start: Ns,
    pub end: Ns,
}
