//! The calls that a trial makes.
//!
//! Work in a stream goes on after its call has returned, which no borrow can express. So the calls
//! that hand memory to such work are `unsafe`. Work that is captured lasts as long as its graph's launches.

use std::{
    ffi::c_void,
    ptr::{self, null},
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Release},
    },
};

use super::{
    api::{Api, CuLaunchConfig, Handle, LaunchAttribute, output},
    constants::{
        EVENT_RECORD_EXTERNAL, GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY, LAUNCH_ATTRIBUTE_COOPERATIVE,
        LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, NO_FLAGS, STREAM_CAPTURE_MODE_THREAD_LOCAL,
    },
    context::Context,
    error::Result,
    handles::{Event, Function, Graph, GraphSource, Owned, Stream},
    memory::{Buffer, MemoryKind},
};
use crate::{
    base::{
        os,
        units::{MS, Ns},
    },
    hardware::device::LaunchConfig,
};

/// The one parameter of every kernel; `kernels/stamps.ptx` describes it.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Arguments {
    pub record: u64,
    pub log: u64,
    pub blocks: u64,
    pub deadline: u64,
    pub work: u64,
    pub data: u64,
    pub extra: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Launch {
    pub config: LaunchConfig,
    pub arguments: Arguments,
    /// It may begin before its predecessor in the stream has ended.
    pub dependent: bool,
    pub cooperative: bool,
}

/// A launch without its function and its arguments.
#[derive(Debug, Clone, Copy)]
pub struct Grid {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    /// Dynamic shared memory.
    pub shared: u32,
    pub dependent: bool,
    pub cooperative: bool,
}

/// A copy whose size has been checked against its buffers, which it keeps alive.
pub struct Transfer {
    // Addresses and kinds are repeated here, so that issuing the copy follows no pointer.
    to: Handle,
    from: Handle,
    to_kind: MemoryKind,
    from_kind: MemoryKind,
    bytes: usize,
    _buffers: [Arc<Buffer>; 2],
}

impl Transfer {
    pub fn new(to: Arc<Buffer>, from: Arc<Buffer>, bytes: u64) -> Self {
        let bytes = bytes as usize;
        assert!(bytes <= to.bytes.min(from.bytes));
        Self {
            to: to.address,
            from: from.address,
            to_kind: to.kind,
            from_kind: from.kind,
            bytes,
            _buffers: [to, from],
        }
    }
}

/// A host function that is busy for `duration` and notes when.
#[derive(Debug, Default)]
pub struct HostTask {
    pub duration: Ns,
    pub start: AtomicI64,
    pub end: AtomicI64,
}

extern "C" fn run_host_task(task: *mut c_void) {
    // SAFETY: `launch_host` passes a `HostTask`, which its caller keeps in place until this has run.
    let task = unsafe { &*task.cast::<HostTask>() };
    let start = os::now();
    task.start.store(start, Release);
    task.end.store(os::spin_until(start + task.duration), Release);
}

impl Context {
    /// # Safety
    /// The kernel takes one [`Arguments`]. Each address in them is of as much memory as the kernel uses
    /// there. That memory and the function must last until the kernel has ended.
    #[inline]
    pub unsafe fn launch(&self, function: &Function, launch: &Launch, stream: &Stream) -> Result {
        let Launch { config, dependent, cooperative, .. } = *launch;
        let grid = Grid {
            blocks: [config.blocks as u32, 1, 1],
            threads: [config.threads, 1, 1],
            shared: config.shared,
            dependent,
            cooperative,
        };
        let arguments = [ptr::from_ref(&launch.arguments).cast::<c_void>()];
        // SAFETY: the caller vouches for the one argument.
        unsafe { self.launch_grid(function, &grid, arguments.as_ptr(), stream) }
    }

    /// # Safety
    /// `arguments` has a pointer to a value for each of the kernel's parameters. What those values point
    /// to, and the function, must last until the kernel has ended.
    #[inline]
    pub(super) unsafe fn launch_grid(
        &self,
        function: &Function,
        grid: &Grid,
        arguments: *const *const c_void,
        stream: &Stream,
    ) -> Result {
        let Grid { blocks: [gx, gy, gz], threads: [bx, by, bz], shared, .. } = *grid;
        if !grid.dependent && !grid.cooperative {
            // SAFETY: the driver copies the arguments during the call, and the caller vouches for them.
            return unsafe {
                self.api.launch(
                    function.handle,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    shared,
                    stream.handle,
                    arguments,
                    null(),
                )
            };
        }

        let dependent = LaunchAttribute::on(LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
        let cooperative = LaunchAttribute::on(LAUNCH_ATTRIBUTE_COOPERATIVE);
        let attributes: &[LaunchAttribute] = match (grid.dependent, grid.cooperative) {
            (true, true) => &[dependent, cooperative],
            (true, false) => &[dependent],
            (false, _) => &[cooperative],
        };
        let config = CuLaunchConfig {
            grid: grid.blocks,
            block: grid.threads,
            shared,
            stream: stream.handle,
            attributes: attributes.as_ptr(),
            attribute_count: attributes.len() as u32,
        };
        // SAFETY: as above, and the config and its attributes outlive the call.
        unsafe { self.api.launch_with(&config, function.handle, arguments, null()) }
    }

    /// With no stream it is the blocking form.
    ///
    /// # Safety
    /// Until the copy has ended, `transfer` must not be dropped, and the host must not read its target.
    pub unsafe fn transfer(&self, transfer: &Transfer, stream: Option<&Stream>) -> Result {
        let Transfer { to, from, to_kind, from_kind, bytes, .. } = *transfer;
        let api = self.api;
        // SAFETY: both ends hold `bytes`, and the caller vouches that they last.
        unsafe {
            match (from_kind, to_kind, stream) {
                (MemoryKind::Device, MemoryKind::Device, Some(stream)) => {
                    api.copy_async(to, from, bytes, stream.handle)
                }
                (MemoryKind::Device, MemoryKind::Device, None) => api.copy(to, from, bytes),
                (MemoryKind::Device, _, Some(stream)) => api.download_async(to, from, bytes, stream.handle),
                (MemoryKind::Device, _, None) => api.download(to, from, bytes),
                (_, _, Some(stream)) => api.upload_async(to, from, bytes, stream.handle),
                (_, _, None) => api.upload(to, from, bytes),
            }
        }
    }

    pub fn zero(&self, buffer: &Buffer, stream: &Stream) -> Result {
        assert_eq!(buffer.kind, MemoryKind::Device);
        // SAFETY: it writes exactly the buffer, which is device memory.
        unsafe { self.api.memset_async(buffer.address, 0, buffer.bytes, stream.handle) }
    }

    /// # Safety
    /// `task` must be neither moved nor dropped until it has run.
    pub unsafe fn launch_host(&self, task: &HostTask, stream: &Stream) -> Result {
        // SAFETY: the function takes the pointer as what it is, and changes it only through atomics.
        unsafe { self.api.launch_host(stream.handle, run_host_task, ptr::from_ref(task).cast_mut().cast()) }
    }

    pub fn record(&self, event: &Event, stream: &Stream) -> Result {
        // SAFETY: it takes live handles only.
        unsafe { self.api.record_event(event.0.handle, stream.handle) }
    }

    /// During a capture: makes the record a node of the graph, not an edge.
    pub fn record_as_node(&self, event: &Event, stream: &Stream) -> Result {
        // SAFETY: it takes live handles only.
        unsafe { self.api.record_event_with(event.0.handle, stream.handle, EVENT_RECORD_EXTERNAL) }
    }

    pub fn wait(&self, event: &Event, stream: &Stream) -> Result {
        // SAFETY: it takes live handles only.
        unsafe { self.api.wait_event(stream.handle, event.0.handle, NO_FLAGS) }
    }

    pub fn sync(&self) -> Result {
        // SAFETY: it takes nothing.
        unsafe { self.api.sync_context() }
    }

    pub fn sync_stream(&self, stream: &Stream) -> Result {
        // SAFETY: it takes live handles only.
        unsafe { self.api.sync_stream(stream.handle) }
    }

    pub fn sync_event(&self, event: &Event) -> Result {
        // SAFETY: it takes live handles only.
        unsafe { self.api.sync_event(event.0.handle) }
    }

    pub fn elapsed(&self, from: &Event, to: &Event) -> Result<Ns> {
        // SAFETY: the only pointer is to a local of the right type.
        let milliseconds = output(|out| unsafe { self.api.elapsed(out, from.0.handle, to.0.handle) })?;
        Ok((f64::from(milliseconds) * MS as f64).round() as Ns)
    }

    /// # Safety
    /// What was promised for each captured call must hold until this launch has ended.
    pub unsafe fn launch_graph(&self, graph: &Graph, stream: &Stream) -> Result {
        // SAFETY: it takes live handles only.
        unsafe { self.api.launch_graph(graph.0.handle, stream.handle) }
    }

    /// Makes a graph of the calls that `issue` makes to `stream`, and to the streams that it forks.
    pub fn capture(&self, stream: &Stream, issue: impl FnOnce() -> Result) -> Result<GraphSource> {
        let api = self.api;
        // SAFETY: it takes live handles only.
        unsafe { api.begin_capture(stream.handle, STREAM_CAPTURE_MODE_THREAD_LOCAL)? };
        let issued = issue();
        // A capture must be ended even if a captured call failed.
        // SAFETY: the call writes a new graph to a local.
        let graph = unsafe { Owned::new(api, Api::destroy_graph, |out| api.end_capture(stream.handle, out)) };
        issued.and(graph.map(GraphSource))
    }

    /// Gives `graph` the arguments of `source`. Launches that were already made keep theirs.
    pub fn update(&self, graph: &Graph, source: &GraphSource) -> Result {
        // A `CUgraphExecUpdateResultInfo`, which only details the status.
        let mut outcome = [0; 3];
        // SAFETY: it takes live handles, and writes to a local.
        unsafe { self.api.update_executable(graph.0.handle, source.0.handle, &mut outcome) }
    }

    pub fn instantiate(&self, source: &GraphSource, node_priority: bool) -> Result<Graph> {
        let api = self.api;
        let flags = if node_priority { GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY } else { NO_FLAGS.into() };
        // SAFETY: the call writes a new executable graph to a local.
        let executable = unsafe {
            Owned::new(api, Api::destroy_executable, |out| api.instantiate(out, source.0.handle, flags))?
        };
        Ok(Graph(executable))
    }
}
