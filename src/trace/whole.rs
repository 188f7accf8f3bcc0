//! The trace itself: its lists, and look-ups in them.

use serde::{Deserialize, Serialize};

use super::{
    call::{Arrival, Call, OWN_CODE, Thread},
    host::{Counted, HostTime},
    ids::{CallId, ConfigId, JobId, NameId, OpId, ProcessId, StreamId, ThreadId},
    intervals::{self, Interval},
    job::Collective,
    op::{Block, Migration, Op, OpKind, Preemption},
    stream::Stream,
};
use crate::{
    base::{
        ids::{Id, IdVec},
        units::{Ns, write_size},
    },
    hardware::device::{DeviceProps, LaunchConfig},
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    #[serde(rename = "limits")]
    pub device: Option<DeviceProps>,
    /// Whether the processes shared the GPU through MPS, where that is known.
    pub mps: Option<bool>,
    /// Their shares leave each client SMs of its own, as many as `device` has.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_sms_apart: bool,
    /// The number of work queues of each process, where that is known.
    pub connections: Option<u32>,
    pub names: IdVec<NameId, String>,
    #[serde(rename = "shapes")]
    pub configs: IdVec<ConfigId, LaunchConfig>,
    pub streams: IdVec<StreamId, Stream>,
    pub threads: IdVec<ThreadId, Thread>,
    pub calls: IdVec<CallId, Call>,
    pub ops: IdVec<OpId, Op>,
    /// Pairs (before, after) of operations that a graph orders across its branches.
    pub edges: Vec<(OpId, OpId)>,
    #[serde(rename = "absences")]
    pub preemptions: Vec<Preemption>,
    /// For each job that calls refer to, how many jobs it counts as.
    pub jobs: IdVec<JobId, u32>,
    pub blocks: Vec<Block>,
    /// The GPU's copy engines, where a profiler says how many it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy_engines: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub migrations: Vec<Migration>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arrivals: Vec<Arrival>,
    /// The MPS clients that may use only a part of the SMs, each with its percentage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mps_limits: Vec<(ProcessId, u32)>,
    /// By thread, and then in time order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_times: Vec<HostTime>,
    /// In time order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub counted: Vec<Counted>,
    /// The recorder slowed those stretches too, so they do not show the program's own pace.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_counting_slowed: bool,
    /// The processes that are ranks of a job, each with its rank. They are sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<(ProcessId, u32)>,
    /// The device of each stream, in the trace of a job. Empty if the trace is of one device.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stream_devices: Vec<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub collectives: Vec<Collective>,
    /// The names of the kernels that are collectives, matched or not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub collective_kernels: Vec<NameId>,
    /// When the profiler held a thread of the program for its own ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stalls: Vec<(ProcessId, Interval)>,
}

impl Trace {
    pub fn name(&self, name: NameId) -> &str {
        &self.names[name]
    }

    /// A name as a record keeps it, apart from its trace.
    pub fn text_of(&self, name: Option<NameId>) -> Option<String> {
        name.map(|name| self.name(name).to_owned())
    }

    pub fn is_own_code(&self, call: &Call) -> bool {
        self.name(call.name) == OWN_CODE
    }

    pub fn stream(&self, op: &Op) -> &Stream {
        &self.streams[op.stream]
    }

    pub fn call(&self, op: &Op) -> Option<&Call> {
        op.call.map(|call| &self.calls[call])
    }

    /// When an operation's call began, or the operation itself if the trace lacks that.
    pub fn issued(&self, op: &Op) -> Ns {
        self.call(op).map_or(op.start, |call| call.start)
    }

    pub fn device_of(&self, stream: StreamId) -> u32 {
        self.stream_devices.get(stream.index()).copied().unwrap_or(0)
    }

    pub fn rank_of(&self, process: ProcessId) -> Option<u32> {
        let position = self.ranks.binary_search_by_key(&process, |&(process, _)| process).ok()?;
        Some(self.ranks[position].1)
    }

    pub fn is_collective(&self, op: &Op) -> bool {
        self.collective_kernels.contains(&op.name)
    }

    /// The time after the last burst, if the run ended while its launches were only counted.
    pub fn last_count(&self) -> Option<Interval> {
        let last = self.counted.last()?;
        let last_launch = self.calls.iter().filter(|call| call.is_counted()).map(|call| call.start).max()?;
        Some((self.counted.iter().find(|counted| counted.start >= last_launch)?.start, last.end))
    }

    /// How much of a time was not recorded, but only counted.
    pub fn counted_time(&self, (from, to): Interval) -> Ns {
        self.counted.iter().map(|counted| (counted.end.min(to) - counted.start.max(from)).max(0)).sum()
    }

    pub fn config(&self, op: &Op) -> Option<&LaunchConfig> {
        op.config.map(|config| &self.configs[config])
    }

    /// The percentage of the SMs to which MPS limits an operation's process.
    pub fn mps_limit(&self, op: &Op) -> Option<u32> {
        let process = self.stream(op).process;
        self.mps_limits.iter().find(|(client, _)| *client == process).map(|&(_, percent)| percent)
    }

    /// An operation in a few words: a kernel's name, or `the 4KiB d2h copy`.
    pub fn describe(&self, op: &Op) -> String {
        match op.kind {
            OpKind::Kernel => self.name(op.name).to_owned(),
            OpKind::Copy { direction, .. } => format!("the {} {direction} copy", write_size(op.bytes)),
            OpKind::PeerCopy { .. } => format!("the {} peer copy", write_size(op.bytes)),
            OpKind::Memset => format!("the {} memset", write_size(op.bytes)),
            OpKind::HostFunc => "the host function".to_owned(),
        }
    }

    /// Each arrival, with its time on the trace's clock.
    pub fn arrival_times(&self) -> impl Iterator<Item = (Arrival, Ns)> {
        let mut starts = IdVec::<ThreadId, Ns>::filled(Ns::MAX, self.threads.len());
        if !self.arrivals.is_empty() {
            for call in &self.calls {
                starts[call.thread] = starts[call.thread].min(call.start);
            }
        }
        self.arrivals
            .iter()
            .map(move |&arrival| (arrival, starts[self.calls[arrival.call].thread] + arrival.after))
    }

    /// From the first operation's start to the last one's end.
    pub fn span(&self) -> Interval {
        self.span_of(self.ops.len())
    }

    /// The span of the first `count` operations.
    pub fn span_of(&self, count: usize) -> Interval {
        intervals::hull(self.ops.iter().take(count).map(Op::interval))
    }

    /// From the first call or operation to the last.
    pub fn extent(&self) -> Interval {
        let calls = self.calls.iter().map(|call| (call.start, call.end));
        intervals::hull(calls.chain(self.ops.iter().map(Op::interval)))
    }

    /// Moves every time so that `origin` becomes zero.
    pub fn rebase(&mut self, origin: Ns) {
        for call in &mut self.calls {
            call.start -= origin;
            call.end -= origin;
        }
        for op in &mut self.ops {
            op.start -= origin;
            op.end -= origin;
        }
        for preemption in &mut self.preemptions {
            preemption.start -= origin;
            preemption.end -= origin;
        }
        for time in &mut self.host_times {
            time.start -= origin;
            time.end -= origin;
        }
        for counted in &mut self.counted {
            counted.start -= origin;
            counted.end -= origin;
        }
        for (_, stall) in &mut self.stalls {
            *stall = (stall.0 - origin, stall.1 - origin);
        }
        for block in &mut self.blocks {
            block.start -= origin;
            block.end -= origin;
        }
        for migration in &mut self.migrations {
            migration.start -= origin;
            migration.end -= origin;
        }
    }
}
