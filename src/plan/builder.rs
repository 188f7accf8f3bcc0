//! Making a plan, call by call.

use std::collections::HashMap;

use super::{
    array::Ends,
    arrivals::{Pace, Sources},
    environment::Environment,
    kernel::{Kernel, Workload},
    types::{
        Action, BarrierId, Buffer, BufferId, Build, Call, Graph, GraphId, KernelId, LockId, Op, Plan,
        ProgramCopy, Task,
    },
};
use crate::{
    base::ids::{Id, Interner, ids},
    trace::{Direction, EventId, JobId, OpId, ProcessId, Stream, StreamId, Thread, ThreadId},
};

/// The name of each process's first thread.
pub const MAIN_THREAD: &str = "host";

ids! {
    struct SlotId;
}

struct BuiltGraph {
    first: GraphId,
    launches: u64,
}

/// Like a CUDA program, it has a current thread, and may be capturing a graph. It checks nothing:
/// only its user can say where in the input a mistake lies.
pub struct Builder {
    plan: Plan,
    kernel_ids: HashMap<Kernel, KernelId>,
    /// For each size of device buffer, the streams that use one.
    buffer_slots: HashMap<u64, Interner<SlotId, StreamId>>,
    /// The streams that have copies of arrays.
    array_slots: Interner<SlotId, StreamId>,
    /// A process's launches of the work-queue kernel of one name share a counter.
    counter_slots: Interner<SlotId, (ProcessId, String)>,
    /// The last graph that was built for each place in the input, by thread and stream.
    built_graphs: HashMap<(usize, ThreadId, StreamId), BuiltGraph>,
    /// The same for the first launch of a graph that is instantiated or updated during the trial.
    rebuilt_graphs: HashMap<(usize, ThreadId, StreamId, Build), GraphId>,
    locks: Interner<LockId, String>,
    sources: Sources,
    thread: ThreadId,
    job: Option<JobId>,
    capture: Option<Graph>,
    issued: u64,
}

impl Builder {
    /// Begins on the main thread of the first process.
    pub fn new(environment: Environment) -> Self {
        let mut plan = Plan { environment, ..Plan::default() };
        let thread = plan.threads.push(Thread { name: MAIN_THREAD.to_owned(), process: ProcessId::FIRST });
        Self {
            plan,
            kernel_ids: HashMap::new(),
            buffer_slots: HashMap::new(),
            array_slots: Interner::default(),
            counter_slots: Interner::default(),
            built_graphs: HashMap::new(),
            rebuilt_graphs: HashMap::new(),
            locks: Interner::default(),
            sources: Sources::default(),
            thread,
            job: None,
            capture: None,
            issued: 0,
        }
    }

    /// What has been built so far.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn finish(mut self) -> Plan {
        self.plan.locks = self.locks.into_list();
        self.sources.schedule(&mut self.plan);
        self.plan
    }

    pub fn add_thread(&mut self, thread: Thread) -> ThreadId {
        self.plan.threads.push(thread)
    }

    /// Makes `thread` the one that issues the next calls.
    pub fn switch_to(&mut self, thread: ThreadId) {
        self.thread = thread;
    }

    pub fn thread(&self) -> ThreadId {
        self.thread
    }

    pub fn process(&self) -> ProcessId {
        self.plan.threads[self.thread].process
    }

    /// Gives an MPS client a thread percentage of its own.
    pub fn limit_threads(&mut self, process: ProcessId, percent: u32) {
        self.plan.thread_percentages.insert(process, percent);
    }

    pub fn lock_named(&mut self, name: &str) -> LockId {
        self.locks.id(name)
    }

    pub fn add_stream(&mut self, stream: Stream) -> StreamId {
        self.plan.streams.push(stream)
    }

    /// Equal kernels get the same id.
    pub fn add_kernel(&mut self, kernel: &Kernel) -> KernelId {
        if let Some(&id) = self.kernel_ids.get(kernel) {
            return id;
        }
        let id = self.plan.kernels.push(kernel.clone());
        self.kernel_ids.insert(kernel.clone(), id);
        id
    }

    /// An event, for one record.
    pub fn add_event(&mut self) -> EventId {
        let event = EventId::new(self.plan.events as usize);
        self.plan.events += 1;
        event
    }

    pub fn add_barrier(&mut self) -> BarrierId {
        let barrier = BarrierId::new(self.plan.barriers as usize);
        self.plan.barriers += 1;
        barrier
    }

    pub fn add_buffer(&mut self, buffer: Buffer) -> BufferId {
        self.plan.buffers.push(buffer)
    }

    pub fn add_program_copy(&mut self, copy: ProgramCopy) {
        self.plan.program_copies.push(copy);
    }

    /// Adds a call to the current thread, or during a capture a node to the graph.
    pub fn issue(&mut self, action: Action, line: u32) {
        self.issued += 1;
        match &mut self.capture {
            Some(graph) => graph.nodes.push(action),
            None => {
                self.plan.calls.push(Call { action, thread: self.thread, line, job: self.job });
            }
        }
    }

    /// The calls and graph nodes so far.
    pub fn issued(&self) -> u64 {
        self.issued
    }

    /// Adds an op, and issues the call that submits it.
    pub fn submit(&mut self, task: Task, stream: StreamId, line: u32) -> OpId {
        let slot = self.slot(task, stream).index() as u32;
        let op = self.plan.ops.push(Op { task, stream, slot });
        self.issue(Action::Submit(op), line);
        op
    }

    /// Makes an op use the copies of its arrays that belong to `owner`.
    pub fn use_arrays_of(&mut self, op: OpId, owner: StreamId) {
        self.plan.ops[op].slot = self.array_slots.id(&owner).index() as u32;
    }

    pub fn set_ends(&mut self, op: OpId, ends: Ends) {
        self.plan.ends.insert(op, ends);
    }

    fn slot(&mut self, task: Task, stream: StreamId) -> SlotId {
        let buffer_bytes = match task {
            Task::Launch { kernel } => {
                let kernel = &self.plan.kernels[kernel];
                if let Workload::Items { .. } = kernel.workload {
                    let process = self.plan.streams[stream].process;
                    return self.counter_slots.id(&(process, kernel.name.clone()));
                }
                kernel.buffer_bytes()
            }
            Task::Copy { direction: Direction::D2d, bytes, .. } | Task::Memset { bytes } => Some(bytes),
            Task::Copy { .. } | Task::HostFunc { .. } => None,
        };
        match buffer_bytes {
            Some(bytes) => self.buffer_slots.entry(bytes).or_default().id(&stream),
            None => SlotId::FIRST,
        }
    }

    /// Begins a graph that will be launched in `stream`.
    pub fn begin_capture(&mut self, stream: StreamId, node_priority: bool) {
        self.capture = Some(Graph { stream, nodes: Vec::new(), node_priority, relaunch_of: None });
    }

    /// The stream of the graph that is being captured.
    pub fn capturing(&self) -> Option<StreamId> {
        self.capture.as_ref().map(|graph| graph.stream)
    }

    /// The graph, unless it has no op and so is not worth launching. If this thread's last capture for
    /// the same `place` in the input gave the same graph, that one is launched again.
    pub fn end_capture(&mut self, place: usize) -> Option<GraphId> {
        let mut graph = self.capture.take()?;
        graph.ops().next()?;

        let key = (place, self.thread, graph.stream);
        if let Some(built) = self.built_graphs.get_mut(&key)
            && built.launches < self.plan.most_launches(&graph)
            && self.plan.can_relaunch(&self.plan.graphs[built.first], &graph)
        {
            built.launches += 1;
            graph.relaunch_of = Some(built.first);
        } else {
            self.built_graphs.insert(key, BuiltGraph { first: self.plan.graphs.next_id(), launches: 1 });
        }
        Some(self.plan.graphs.push(graph))
    }

    /// The same for a graph whose executable is instantiated or updated for each launch. The launches of one
    /// `place`, thread and stream share that executable.
    pub fn end_capture_to_rebuild(&mut self, place: usize, build: Build) -> Option<GraphId> {
        let graph = self.capture.take()?;
        graph.ops().next()?;

        let key = (place, self.thread, graph.stream, build);
        let id = self.plan.graphs.push(graph);
        let first = *self.rebuilt_graphs.entry(key).or_insert(id);
        self.plan.rebuilt.insert(id, (build, first));
        Some(id)
    }

    /// Makes the thread wait until the next job that is begun has arrived. All threads that give the
    /// same `source` share its arrivals.
    pub fn await_arrival(&mut self, source: usize, pace: Pace, line: u32) {
        self.sources.request(source, pace, self.thread, self.plan.calls.next_id(), self.plan.jobs.next_id());
        self.issue(Action::Arrive { at: 0 }, line);
    }

    /// The calls until [`Self::end_job`] are timed together, as `count` jobs.
    pub fn begin_job(&mut self, count: u32) {
        self.job = Some(self.plan.jobs.push(count));
    }

    pub fn is_in_job(&self) -> bool {
        self.job.is_some()
    }

    pub fn end_job(&mut self) {
        self.job = None;
    }
}
