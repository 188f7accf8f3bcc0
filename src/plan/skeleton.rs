//! The trace that a plan will give, with every time still zero.

use std::collections::HashMap;

use super::types::{Action, Call, GraphCall, GraphId, KernelId, MemoryKind, Op, Plan, Setting, Task};
use crate::{
    base::ids::{Id, IdVec, Interner},
    hardware::{device::DeviceProps, variables::THREAD_PERCENTAGE},
    trace::{
        self, CallId, CallKind, ConfigId, EventId, NameId, OpKind, ProcessId, Stream, StreamId, Timing, Trace,
    },
};

/// The names that a skeleton refers to. Those that every op or call needs are looked up only once.
struct Names {
    all: Interner<NameId, String>,
    kernels: IdVec<KernelId, NameId>,
    copy: NameId,
    memset: NameId,
    host_func: NameId,
    lines: HashMap<u32, NameId>,
}

impl Names {
    fn new(plan: &Plan) -> Self {
        let mut all = Interner::default();
        let mut kernels = IdVec::new();
        for kernel in &plan.kernels {
            kernels.push(all.id(kernel.name.as_str()));
        }
        let copy = all.id("copy");
        let memset = all.id("memset");
        let host_func = all.id("host_func");
        Self { all, kernels, copy, memset, host_func, lines: HashMap::new() }
    }

    fn line(&mut self, line: u32) -> NameId {
        *self.lines.entry(line).or_insert_with(|| self.all.id(format!("line {line}").as_str()))
    }
}

impl Plan {
    pub fn trace_skeleton(&self, device: &DeviceProps) -> Trace {
        let mut names = Names::new(self);
        let mut trace = Trace {
            device: Some(device.clone()),
            mps: Some(self.environment.mps),
            connections: Some(self.environment.connections()),
            mps_limits: self.mps_limits(),
            configs: self.kernels.iter().map(|kernel| kernel.config).collect(),
            jobs: self.jobs.clone(),
            arrivals: self.arrivals.clone(),
            streams: self.streams_as_they_run(),
            threads: self.threads.clone(),
            ops: self
                .ops
                .with_ids()
                .map(|(id, op)| trace::Op {
                    planned: Some(trace::PlannedOpId::new(id.index())),
                    ..self.skeleton_op(op, &names)
                })
                .collect(),
            calls: Vec::with_capacity(self.calls.len()).into(),
            ..Trace::default()
        };

        for call in &self.calls {
            let id = trace.calls.push(self.skeleton_call(call, &mut names));
            if let Action::Submit(op) = call.action {
                trace.ops[op].call = Some(id);
            } else if let Action::Graph { graph } = call.action {
                self.link_graph(graph, id, &mut trace);
            }
        }

        if self.processes() > 1 {
            put_process_in_names(&mut trace);
        }
        trace.names = names.all.into_list();
        trace
    }

    /// A branch has no priority of its own if every graph that uses it drops that.
    fn streams_as_they_run(&self) -> IdVec<StreamId, Stream> {
        let mut streams = self.streams.clone();
        let mut has_own_priority = IdVec::<StreamId, bool>::filled(false, streams.len());
        for (op, priority) in self.ops.iter().zip(self.priorities()) {
            if !has_own_priority[op.stream] {
                streams[op.stream].priority = priority;
                has_own_priority[op.stream] = priority == self.streams[op.stream].priority;
            }
        }
        streams
    }

    fn mps_limits(&self) -> Vec<(ProcessId, u32)> {
        let mut limits = Vec::new();
        for process in ProcessId::range(self.processes() as usize) {
            let percent = self.environment_of(process).number(THREAD_PERCENTAGE);
            if let Some(percent) = percent.filter(|&percent| self.environment.mps && percent < 100.0) {
                limits.push((process, percent as u32));
            }
        }
        limits
    }

    fn skeleton_op(&self, op: &Op, names: &Names) -> trace::Op {
        match op.task {
            Task::Launch { kernel } => trace::Op {
                timing: if self.kernels[kernel].user.is_some() { Timing::Profiler } else { Timing::Stamps },
                // The trace has one config for each kernel, in the same order.
                config: Some(ConfigId::new(kernel.index())),
                bytes: self.kernels[kernel].buffer_bytes().unwrap_or(0),
                ..untimed(op, OpKind::Kernel, names.kernels[kernel], Timing::Stamps)
            },
            Task::Copy { direction, bytes, pageable, .. } => {
                let kind = OpKind::Copy { direction, pageable };
                trace::Op { bytes, ..untimed(op, kind, names.copy, Timing::Events) }
            }
            Task::Memset { bytes } => {
                trace::Op { bytes, ..untimed(op, OpKind::Memset, names.memset, Timing::Events) }
            }
            Task::HostFunc { .. } => untimed(op, OpKind::HostFunc, names.host_func, Timing::HostClock),
        }
    }

    fn skeleton_call(&self, call: &Call, names: &mut Names) -> trace::Call {
        let (kind, function) = self.api(call.action);
        let place = names.line(call.line);
        let name = if let Action::Lock(lock) | Action::Unlock(lock) = call.action {
            // A replay tells locks apart by this.
            names.all.id(format!("the lock `{}`", self.locks[lock]).as_str())
        } else {
            names.all.id(function)
        };
        trace::Call {
            kind,
            name,
            thread: call.thread,
            start: 0,
            end: 0,
            stream: self.stream_of(call.action),
            event: event_of(call.action),
            place: Some(place),
            inside: None,
            job: call.job,
        }
    }

    /// Gives a graph's ops the call that launches them, and the edges that their streams do not imply.
    fn link_graph(&self, graph: GraphId, launch: CallId, trace: &mut Trace) {
        for (op, predecessors) in self.predecessors(&self.graphs[graph]) {
            trace.ops[op].call = Some(launch);
            for before in predecessors {
                if self.ops[before].stream != self.ops[op].stream {
                    trace.edges.push((before, op));
                }
            }
        }
    }

    /// An action's kind, and its name in the runtime API, which is the name that people know.
    pub fn api(&self, action: Action) -> (CallKind, &'static str) {
        match action {
            Action::Submit(op) => match self.ops[op].task {
                Task::Launch { kernel } if self.kernels[kernel].cooperative => {
                    (CallKind::Launch, "cudaLaunchCooperativeKernel")
                }
                Task::Launch { kernel } if self.kernels[kernel].is_gemm() => {
                    (CallKind::Launch, "cublasGemmEx")
                }
                Task::Launch { .. } => (CallKind::Launch, "cudaLaunchKernel"),
                Task::Copy { blocking: true, .. } => (CallKind::BlockingCopy, "cudaMemcpy"),
                Task::Copy { .. } => (CallKind::Copy, "cudaMemcpyAsync"),
                Task::Memset { .. } => (CallKind::Memset, "cudaMemsetAsync"),
                Task::HostFunc { .. } => (CallKind::HostFunc, "cudaLaunchHostFunc"),
            },
            Action::Graph { .. } => (CallKind::GraphLaunch, "cudaGraphLaunch"),
            Action::Rebuild { call, .. } => match call {
                GraphCall::Destroy => (CallKind::SetUp, "cudaGraphExecDestroy"),
                GraphCall::Instantiate => (CallKind::SetUp, "cudaGraphInstantiateWithFlags"),
                GraphCall::Update => (CallKind::Other, "cudaGraphExecUpdate"),
            },
            Action::Record { timing: true, .. } => (CallKind::TimingRecord, "cudaEventRecord"),
            Action::Record { .. } => (CallKind::Record, "cudaEventRecord"),
            Action::Wait { .. } => (CallKind::Wait, "cudaStreamWaitEvent"),
            Action::SyncDevice => (CallKind::Sync, "cudaDeviceSynchronize"),
            Action::SyncStream { .. } => (CallKind::Sync, "cudaStreamSynchronize"),
            Action::SyncEvent { .. } => (CallKind::Sync, "cudaEventSynchronize"),
            Action::Alloc { buffer, .. } => match self.buffers[buffer].memory {
                MemoryKind::Device => (CallKind::Alloc, "cudaMalloc"),
                MemoryKind::Pinned => (CallKind::Alloc, "cudaMallocHost"),
                MemoryKind::Pool => (CallKind::Pool, "cudaMallocAsync"),
            },
            Action::Free { buffer, .. } => match self.buffers[buffer].memory {
                MemoryKind::Device => (CallKind::Free, "cudaFree"),
                MemoryKind::Pinned => (CallKind::Free, "cudaFreeHost"),
                MemoryKind::Pool => (CallKind::Pool, "cudaFreeAsync"),
            },
            Action::LookUp { .. } => (CallKind::Load, "cuModuleGetFunction"),
            Action::HostWork { .. } => (CallKind::HostWork, "host work"),
            Action::Set(Setting::ReleaseThreshold(_)) => (CallKind::Other, "cudaMemPoolSetAttribute"),
            Action::Set(Setting::SyncMode(_)) => (CallKind::Other, "cudaSetDeviceFlags"),
            // The runtime would skip a call that changes nothing.
            Action::Set(Setting::KernelAttribute(_)) => (CallKind::Other, "cuFuncSetAttribute"),
            Action::Lock(_) => (CallKind::Lock, "taking a lock"),
            Action::Unlock(_) => (CallKind::Unlock, "releasing a lock"),
            Action::Arrive { .. } => (CallKind::Arrival, "wait for a job"),
            Action::Signal(_) => (CallKind::Barrier, "signal to other threads"),
            Action::Await { .. } => (CallKind::Barrier, "wait for other threads"),
        }
    }
}

fn untimed(op: &Op, kind: OpKind, name: NameId, timing: Timing) -> trace::Op {
    trace::Op {
        kind,
        name,
        stream: op.stream,
        start: 0,
        end: 0,
        timing,
        call: None,
        config: None,
        bytes: 0,
        alone: None,
        items: None,
        sms: None,
        place: None,
        inside: None,
        repeats: None,
        planned: None,
    }
}

fn event_of(action: Action) -> Option<EventId> {
    match action {
        Action::Record { event, .. } | Action::Wait { event, .. } | Action::SyncEvent { event } => {
            Some(event)
        }
        Action::Submit(_)
        | Action::Graph { .. }
        | Action::SyncDevice
        | Action::SyncStream { .. }
        | Action::Alloc { .. }
        | Action::Free { .. }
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

/// Processes use the same names for their streams and threads.
fn put_process_in_names(trace: &mut Trace) {
    for stream in &mut trace.streams {
        stream.name = format!("p{}/{}", stream.process, stream.name);
    }
    for thread in &mut trace.threads {
        thread.name = format!("p{}/{}", thread.process, thread.name);
    }
}
