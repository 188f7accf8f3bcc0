//! The timed part of a trial: the planned calls, each between two readings of the host's clock.
//!
//! A launch costs about 4 µs, so whatever is added between two calls shows in the results.

use std::sync::{
    Mutex, MutexGuard, OnceLock,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use super::{
    cache::entry_name,
    lock::Lock,
    prepared::{ColdKernel, ColdKernels, Prepared},
    settings::Settings,
};
use crate::{
    backend::gpu::{
        protocol::CallTimes,
        shared_state::{Barrier, Position, SharedState},
    },
    base::{
        ids::{Id, IdVec},
        os,
        units::Ns,
    },
    cuda::{
        self, Graph, Stream,
        activity::{Tag, tagged},
    },
    measure::outcome::Stop,
    plan::{Action, BufferId, GraphCall, GraphId, KernelId, LockId, MemoryKind, Setting},
    trace::{StreamId, ThreadId},
};

/// Makes the calls of one trial, and holds what lasts for that trial only.
pub struct Issuer<'a> {
    prepared: &'a Prepared,
    shared: SharedState,
    cold: ColdKernels,
    /// Each planned buffer's address while it is allocated, and otherwise 0.
    addresses: IdVec<BufferId, AtomicUsize>,
    /// The graphs that the trial instantiates, under their first launches. Only one thread uses each.
    instantiated: IdVec<GraphId, Mutex<Option<Graph>>>,
    locks: IdVec<LockId, Lock>,
    pub settings: Settings,
}

impl<'a> Issuer<'a> {
    /// Loads the modules of the cold kernels.
    pub fn new(prepared: &'a Prepared, shared: SharedState) -> cuda::Result<Self> {
        let mut cold = ColdKernels::new();
        for kernel in &prepared.plan.kernels {
            if kernel.cold {
                let module = prepared.context.module(&kernel.code.ptx())?;
                cold.push(Some(ColdKernel {
                    module,
                    entry_name: entry_name(&kernel.code),
                    function: OnceLock::new(),
                }));
            } else {
                cold.push(None);
            }
        }
        let addresses = prepared.plan.buffers.iter().map(|_| AtomicUsize::new(0)).collect();
        let locks = prepared.plan.locks.iter().map(|_| Lock::default()).collect();
        let settings = Settings::new(&prepared.plan, prepared.context)?;
        let instantiated = prepared.plan.graphs.iter().map(|_| Mutex::new(None)).collect();
        Ok(Self { prepared, shared, cold, addresses, instantiated, locks, settings })
    }

    /// Makes a thread's `calls`, and fills in their times.
    ///
    /// # Safety
    /// The device must be drained before `self` or its plan is dropped, even after an error.
    pub unsafe fn issue_all(&self, thread: ThreadId, calls: &mut [CallTimes]) -> Result<(), Stop> {
        let prepared = self.prepared;
        // Arrivals count from the start of the first call, as they do in the trace.
        let mut began = None;
        for times in calls {
            self.shared.check_abandoned()?;
            self.shared.set_position(thread, Position::Call(times.call));
            let call = &prepared.plan.calls[times.call];

            if let Action::Submit(op) = call.action
                && let Some(before) = &prepared.packed.timers[op].before
            {
                prepared.context.record(before, prepared.stream_of(op))?;
            }
            times.start = self.clock();
            let began = *began.get_or_insert_with(os::now);
            // SAFETY: the caller drains the device.
            let issued = tagged(times.call.index() as Tag, || unsafe { self.issue(call.action, began) });
            issued.map_err(|stop| at_line(stop, call.line))?;
            times.end = self.clock();
            if let Action::Submit(op) = call.action
                && let Some(after) = &prepared.packed.timers[op].after
            {
                prepared.context.record(after, prepared.stream_of(op))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn clock(&self) -> Ns {
        if self.prepared.instrumented { os::now() } else { 0 }
    }

    /// # Safety
    /// As for [`Self::issue_all`].
    #[inline]
    unsafe fn issue(&self, action: Action, began: Ns) -> Result<(), Stop> {
        let prepared = self.prepared;
        let Prepared { context, streams, plan, .. } = prepared;
        match action {
            // SAFETY: the caller drains the device.
            Action::Submit(op) => unsafe { prepared.submit(op, prepared.stream_of(op), &self.cold)? },
            Action::Graph { graph } => {
                let stream = &streams[plan.graphs[graph].stream];
                // SAFETY: the graph's ops are those of `prepared`, and the caller drains the device.
                self.with_executable(graph, |executable| unsafe {
                    context.launch_graph(executable, stream)
                })?;
            }
            Action::Rebuild { graph, call } => self.rebuild(graph, call)?,
            Action::Record { event, stream, .. } => {
                context.record(prepared.event(event), &streams[stream])?
            }
            Action::Wait { event, stream } => context.wait(prepared.event(event), &streams[stream])?,
            Action::SyncDevice => context.sync()?,
            Action::SyncStream { stream } => context.sync_stream(&streams[stream])?,
            Action::SyncEvent { event } => context.sync_event(prepared.event(event))?,
            Action::Alloc { buffer, stream } => self.alloc(buffer, self.pool_stream(stream))?,
            Action::Free { buffer, stream } => self.free(buffer, self.pool_stream(stream))?,
            Action::LookUp { kernel } => self.look_up(kernel)?,
            Action::HostWork { duration } => {
                os::spin_until(os::now() + duration);
            }
            Action::Set(setting) => self.set(setting)?,
            Action::Lock(lock) => self.locks[lock].take(self.shared)?,
            Action::Unlock(lock) => self.locks[lock].release(),
            Action::Arrive { at } => {
                while os::now() < began + at {
                    self.shared.check_abandoned()?;
                }
            }
            Action::Signal(barrier) => self.shared.signal(Barrier::Planned(barrier)),
            Action::Await { barrier, count } => self.shared.wait(Barrier::Planned(barrier), count)?,
        }
        Ok(())
    }

    #[inline]
    fn with_executable(&self, launch: GraphId, call: impl FnOnce(&Graph) -> cuda::Result) -> cuda::Result {
        let (_, first) = self.prepared.plan.executable(launch);
        match &self.prepared.graph(first).executable {
            Some(executable) => call(executable),
            None => call(self.instantiated(launch).as_ref().expect("it is instantiated before its launch")),
        }
    }

    fn instantiated(&self, launch: GraphId) -> MutexGuard<'_, Option<Graph>> {
        let (_, first) = self.prepared.plan.executable(launch);
        self.instantiated[first].lock().expect("issuing does not panic")
    }

    fn rebuild(&self, launch: GraphId, call: GraphCall) -> cuda::Result {
        let Prepared { context, plan, .. } = self.prepared;
        let source = self.prepared.graph(launch).source.as_ref().expect("a graph that is rebuilt keeps it");
        match call {
            // The driver frees one that is still running when it has ended.
            GraphCall::Destroy => *self.instantiated(launch) = None,
            GraphCall::Instantiate => {
                *self.instantiated(launch) =
                    Some(context.instantiate(source, plan.graphs[launch].node_priority)?);
            }
            GraphCall::Update => {
                self.with_executable(launch, |executable| context.update(executable, source))?
            }
        }
        Ok(())
    }

    fn set(&self, setting: Setting) -> cuda::Result {
        let prepared = self.prepared;
        match setting {
            Setting::ReleaseThreshold(bytes) => self.settings.set_release_threshold(bytes),
            Setting::SyncMode(mode) => self.settings.set_sync_mode(mode),
            Setting::KernelAttribute(kernel) => {
                let shared_bytes = prepared.plan.kernels[kernel].config.shared;
                prepared.context.allow_shared(prepared.function(kernel, &self.cold), shared_bytes)
            }
        }
    }

    fn pool_stream(&self, stream: Option<StreamId>) -> Option<&Stream> {
        stream.map(|stream| &self.prepared.streams[stream])
    }

    fn alloc(&self, buffer: BufferId, stream: Option<&Stream>) -> cuda::Result {
        let planned = self.prepared.plan.buffers[buffer];
        let address = self.prepared.context.alloc(memory_kind(planned.memory), planned.bytes, stream)?;
        self.addresses[buffer].store(address, SeqCst);
        Ok(())
    }

    fn free(&self, buffer: BufferId, stream: Option<&Stream>) -> cuda::Result {
        let kind = memory_kind(self.prepared.plan.buffers[buffer].memory);
        let address = self.addresses[buffer].swap(0, SeqCst);
        // SAFETY: a plan allocates a buffer before it frees it, and the swap gives each address out once.
        unsafe { self.prepared.context.free(kind, address, stream) }
    }

    fn look_up(&self, kernel: KernelId) -> cuda::Result {
        let cold = self.cold[kernel].as_ref().expect("only a cold kernel is looked up");
        let shared_bytes = self.prepared.plan.kernels[kernel].config.shared;
        let function = self.prepared.context.function(&cold.module, &cold.entry_name, shared_bytes)?;
        // A second look-up finds the same function.
        let _ = cold.function.set(function);
        Ok(())
    }

    /// Frees what the plan allocated and did not free. Pool memory goes back in `stream`.
    pub fn free_leftovers(&self, stream: &Stream) -> cuda::Result {
        for (id, buffer) in self.prepared.plan.buffers.with_ids() {
            if self.addresses[id].load(SeqCst) != 0 {
                self.free(id, (buffer.memory == MemoryKind::Pool).then_some(stream))?;
            }
        }
        Ok(())
    }
}

fn memory_kind(memory: MemoryKind) -> cuda::MemoryKind {
    match memory {
        MemoryKind::Pinned => cuda::MemoryKind::Pinned,
        MemoryKind::Device | MemoryKind::Pool => cuda::MemoryKind::Device,
    }
}

/// Says which line of the experiment failed. The serial control has no lines.
#[cold]
fn at_line(stop: Stop, line: u32) -> Stop {
    match stop {
        Stop::Failed(why) if line > 0 => Stop::Failed(format!("line {line}: {why}")),
        other => other,
    }
}
