//! A plan's actions as lines of C++.
//!
//! Each match names every action or task, so that a new one must be written here, or refused as an
//! obstacle, before the crate compiles.

use std::collections::BTreeMap;

use super::kernels::{Entry, Launchers};
use crate::{
    base::ids::Id,
    export::fold::Line,
    hardware::device::SHARED_WITHOUT_ASKING,
    plan::{Action, Graph, GraphCall, GraphId, Op, Plan, Setting, SyncMode, Task},
    trace::{Direction, StreamId},
};

/// The stream of the serial control, which comes after the plan's own.
pub fn serial_stream(plan: &Plan) -> StreamId {
    plan.streams.next_id()
}

#[derive(Clone, Copy)]
pub enum Allocator {
    Pageable,
    Pinned,
    Device,
}

/// Memory that copies and memsets use.
pub struct Scratch {
    pub allocator: Allocator,
    pub bytes: u64,
}

/// Writes calls, and notes what they need to be declared.
#[derive(Default)]
pub struct Calls {
    pub launchers: Launchers,
    /// By the name of its pointer.
    pub scratch: BTreeMap<String, Scratch>,
    /// The most dynamic shared memory that a kernel needs, once it has been asked for.
    shared_limit: Option<u32>,
}

impl Calls {
    /// `None` for an action that needs no code.
    pub fn line(&mut self, plan: &Plan, action: Action) -> Option<Line> {
        self.line_in(plan, action, None)
    }

    /// The same, with any op in `stream` in place of its own.
    pub fn line_in(&mut self, plan: &Plan, action: Action, stream: Option<StreamId>) -> Option<Line> {
        let (_, function) = plan.api(action);
        let line = match action {
            Action::Submit(op) => {
                let op = plan.ops[op];
                self.submit(plan, function, Op { stream: stream.unwrap_or(op.stream), ..op })
            }
            Action::Graph { graph } => checked(
                function,
                "graph[#], s[#]",
                &[executable(plan, graph), plan.graphs[graph].stream.index()],
            ),
            Action::Rebuild { graph, call } => {
                let both = [executable(plan, graph), graph.index()];
                match call {
                    GraphCall::Destroy => checked(function, "graph[#]", &both[..1]),
                    GraphCall::Instantiate => {
                        let flags = instantiation_flags(&plan.graphs[graph]);
                        checked(function, &format!("&graph[#], source[#], {flags}"), &both)
                    }
                    GraphCall::Update => checked(function, "graph[#], source[#], &updated", &both),
                }
            }
            Action::Record { event, stream, .. } => {
                checked(function, "event[#], s[#]", &[event.index(), stream.index()])
            }
            Action::Wait { event, stream } => {
                checked(function, "s[#], event[#]", &[stream.index(), event.index()])
            }
            Action::SyncDevice => checked(function, "", &[]),
            Action::SyncStream { stream } => checked(function, "s[#]", &[stream.index()]),
            Action::SyncEvent { event } => checked(function, "event[#]", &[event.index()]),
            Action::Alloc { buffer, stream } => {
                let arguments = format!("&buffer[#], {}", plan.buffers[buffer].bytes);
                memory_call(function, &arguments, buffer.index(), stream)
            }
            Action::Free { buffer, stream } => memory_call(function, "buffer[#]", buffer.index(), stream),
            Action::HostWork { duration } => Line::plain(format!("host_work({duration});")),
            Action::Set(setting) => set(plan, function, setting, &mut self.shared_limit),
            Action::Lock(lock) => Line::new("take_lock(locks[#]);", &[lock.index()]),
            Action::Unlock(lock) => Line::new("locks[#].served++;", &[lock.index()]),
            Action::Arrive { at } => Line::new("await_job(#);", &[at as usize]),
            // It is for a cold kernel, which is an obstacle.
            Action::LookUp { .. } => return None,
            Action::Signal(_) | Action::Await { .. } if plan.threads.len() == 1 => return None,
            Action::Signal(barrier) => Line::new("gate[#]++;", &[barrier.index()]),
            Action::Await { count: 0, .. } => return None,
            Action::Await { barrier, count } => {
                Line::new(format!("while (gate[#] < {count}) {{}}"), &[barrier.index()])
            }
        };
        Some(line)
    }

    fn submit(&mut self, plan: &Plan, function: &str, op: Op) -> Line {
        let stream = op.stream.index();
        match op.task {
            Task::Launch { kernel } => {
                let launcher = self.launchers.name_for(&plan.kernels[kernel], op.slot);
                Line::new(format!("{launcher}(#);"), &[stream])
            }
            Task::Copy { direction, bytes, pageable, blocking } => {
                let arguments = self.copy_arguments(direction, bytes, pageable, op.slot);
                let kind = match direction {
                    Direction::H2d => "H2D",
                    Direction::D2h => "D2H",
                    Direction::D2d => "ON_DEVICE",
                };
                if blocking {
                    Line::new(format!("TIMED(#, {kind}, {function}({arguments}));"), &[stream])
                } else {
                    Line::new(format!("TIMED(#, {kind}, {function}({arguments}, s[#]));"), &[stream, stream])
                }
            }
            Task::Memset { bytes } => {
                let to = self.pointer(Allocator::Device, &format!("to{}", op.slot), bytes);
                let text = format!("TIMED(#, ON_DEVICE, {function}({to}, 0, {bytes}, s[#]));");
                Line::new(text, &[stream, stream])
            }
            Task::HostFunc { .. } => unreachable!("a host function is an obstacle"),
        }
    }

    fn copy_arguments(&mut self, direction: Direction, bytes: u64, pageable: bool, slot: u32) -> String {
        let host = if pageable { Allocator::Pageable } else { Allocator::Pinned };
        match direction {
            Direction::H2d => {
                let to = self.pointer(Allocator::Device, "in", bytes);
                let from = self.pointer(host, "in", bytes);
                format!("{to}, {from}, {bytes}, cudaMemcpyHostToDevice")
            }
            Direction::D2h => {
                let to = self.pointer(host, "out", bytes);
                let from = self.pointer(Allocator::Device, "out", bytes);
                format!("{to}, {from}, {bytes}, cudaMemcpyDeviceToHost")
            }
            Direction::D2d => {
                let to = self.pointer(Allocator::Device, &format!("to{slot}"), bytes);
                let from = self.pointer(Allocator::Device, &format!("from{slot}"), bytes);
                format!("{to}, {from}, {bytes}, cudaMemcpyDeviceToDevice")
            }
        }
    }

    /// The name of the scratch memory for `purpose`, which grows to hold `bytes`.
    fn pointer(&mut self, allocator: Allocator, purpose: &str, bytes: u64) -> String {
        let name = match allocator {
            Allocator::Pageable => format!("pageable_{purpose}"),
            Allocator::Pinned => format!("pinned_{purpose}"),
            Allocator::Device => format!("device_{purpose}"),
        };
        let scratch = self.scratch.entry(name.clone()).or_insert(Scratch { allocator, bytes });
        scratch.bytes = scratch.bytes.max(bytes);
        name
    }
}

/// Its index in `graph`. Each launch has one of its own, unless the trial instantiates or updates it.
fn executable(plan: &Plan, launch: GraphId) -> usize {
    plan.rebuilt.get(&launch).map_or(launch, |&(_, first)| first).index()
}

pub fn instantiation_flags(graph: &Graph) -> &'static str {
    if graph.node_priority { "cudaGraphInstantiateFlagUseNodePriority" } else { "0" }
}

/// Whether an op is timed with events around it. A kernel reads the GPU's timer itself.
pub fn is_timed_by_events(op: &Op) -> bool {
    match op.task {
        Task::Copy { .. } | Task::Memset { .. } => true,
        Task::Launch { .. } | Task::HostFunc { .. } => false,
    }
}

fn set(plan: &Plan, function: &str, setting: Setting, shared_limit: &mut Option<u32>) -> Line {
    let arguments = match setting {
        Setting::ReleaseThreshold(bytes) => {
            return Line::plain(format!("set_release_threshold({bytes}ull);"));
        }
        Setting::SyncMode(SyncMode::Auto) => "cudaDeviceScheduleAuto".to_owned(),
        Setting::SyncMode(SyncMode::Spin) => "cudaDeviceScheduleSpin".to_owned(),
        Setting::SyncMode(SyncMode::Blocking) => "cudaDeviceScheduleBlockingSync".to_owned(),
        Setting::KernelAttribute(kernel) => {
            // Kernels share their functions, so it must not lower the limit that another needs.
            let needs = plan.kernels.iter().map(|kernel| kernel.config.shared);
            let bytes = shared_limit.get_or_insert_with(|| needs.fold(SHARED_WITHOUT_ASKING, u32::max));
            let entry = Entry::of(&plan.kernels[kernel]);
            return Line::plain(format!("set_attribute((const void *)({entry}), {bytes});"));
        }
    };
    checked(function, &arguments, &[])
}

fn checked(function: &str, arguments: &str, numbers: &[usize]) -> Line {
    Line::new(format!("CHECK({function}({arguments}));"), numbers)
}

/// An allocation or a free. One from a pool has its stream as a last argument.
fn memory_call(function: &str, arguments: &str, buffer: usize, stream: Option<StreamId>) -> Line {
    match stream {
        Some(stream) => checked(function, &format!("{arguments}, s[#]"), &[buffer, stream.index()]),
        None => checked(function, arguments, &[buffer]),
    }
}
