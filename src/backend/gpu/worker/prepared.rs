//! A plan with everything made for it, so that a trial has only the planned calls left to make.

use std::{
    ffi::CString,
    sync::{Arc, OnceLock},
};

use super::{
    layout::ResultsLayout,
    pack::{PackedOp, PackedOps},
};
use crate::{
    backend::gpu::protocol::Granted,
    base::ids::IdVec,
    cuda::{
        self, Buffer, Context, Event, Function, Graph, GraphSource, GreenContext, Module, Stream,
        activity::NodeIndex,
    },
    plan::{GraphId, KernelId, Plan},
    trace::{EventId, OpId, ProcessId, StreamId},
};

/// Each table has an entry for every id of the plan. Those of other processes are `None`.
///
/// Fields are dropped in order: what uses a stream or a buffer comes before it.
pub struct Prepared {
    pub context: Context,
    pub plan: Plan,
    pub process: ProcessId,
    pub instrumented: bool,
    pub granted: Granted,
    /// `None` too for a graph's later launches.
    pub graphs: IdVec<GraphId, Option<Captured>>,
    /// If there are graphs: one to warm the host's caches with.
    pub empty_graph: Option<Graph>,
    pub packed: PackedOps,
    pub events: IdVec<EventId, Option<Event>>,
    /// `None` for a cold kernel, and for the user's.
    pub functions: IdVec<KernelId, Option<Function>>,
    /// What the kernels write: their stamps and counters.
    pub results: Buffer,
    pub layout: ResultsLayout,
    /// A built-in stream stands in for each of another process.
    pub streams: IdVec<StreamId, Stream>,
    pub _green_contexts: Vec<Arc<GreenContext>>,
}

pub struct Captured {
    /// `None` if it is instantiated during the trial, or updates an earlier launch's.
    pub executable: Option<Graph>,
    /// If the trial instantiates it, or updates with it.
    pub source: Option<GraphSource>,
    /// If it is traced: for each of its ops, the last of the nodes that the op became.
    pub last_nodes: Vec<Option<NodeIndex>>,
}

/// A kernel whose module is loaded afresh for each trial, and first looked into during it.
pub struct ColdKernel {
    pub module: Arc<Module>,
    pub entry_name: CString,
    pub function: OnceLock<Function>,
}

pub type ColdKernels = IdVec<KernelId, Option<ColdKernel>>;

impl Prepared {
    pub fn stream_of(&self, op: OpId) -> &Stream {
        &self.streams[self.plan.ops[op].stream]
    }

    /// Whether CUPTI times some of its kernels.
    pub fn is_traced(&self) -> bool {
        self.instrumented && self.plan.has_user_kernels()
    }

    /// What was captured for this launch of a graph.
    #[inline]
    pub fn graph(&self, launch: GraphId) -> &Captured {
        self.graphs[self.plan.first_launch(launch)].as_ref().expect("a process launches only its own graphs")
    }

    pub fn event(&self, event: EventId) -> &Event {
        self.events[event].as_ref().expect("a process uses only its own events")
    }

    /// # Safety
    /// `self` and `cold` must last until the op has ended.
    #[inline]
    pub unsafe fn submit(&self, op: OpId, stream: &Stream, cold: &ColdKernels) -> cuda::Result {
        let packed = self.packed.ops[op].as_ref().expect("a process submits only its own ops");
        // SAFETY: an op is packed with memory of the right size, which `self` or the worker's cache owns.
        unsafe {
            match packed {
                PackedOp::Launch { counting: Some(function), launch, .. } => {
                    self.context.launch(function, launch, stream)
                }
                PackedOp::Launch { kernel, launch, .. } => {
                    self.context.launch(self.function(*kernel, cold), launch, stream)
                }
                PackedOp::Custom(launch) => self.context.launch_custom(launch, stream),
                PackedOp::Gemm(gemm) => gemm.multiply(stream),
                PackedOp::Copy { transfer, blocking: true } => self.context.transfer(transfer, None),
                PackedOp::Copy { transfer, blocking: false } => self.context.transfer(transfer, Some(stream)),
                PackedOp::Memset(buffer) => self.context.zero(buffer, stream),
                PackedOp::HostFunc(task) => self.context.launch_host(task, stream),
            }
        }
    }

    #[inline]
    pub fn function<'a>(&'a self, kernel: KernelId, cold: &'a ColdKernels) -> &'a Function {
        if let Some(function) = &self.functions[kernel] {
            return function;
        }
        cold[kernel].as_ref().and_then(|cold| cold.function.get()).expect("a look-up precedes a cold launch")
    }
}
