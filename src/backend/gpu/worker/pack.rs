//! Packs each op's arguments and makes its timing events, so that issuing it is one call.

use std::{collections::HashMap, sync::Arc};

use super::{
    cache::{Purpose, WorkerCache, deadline},
    gemm::PackedGemm,
    layout::{ResultsLayout, Stamping},
    stamps::{BLOCK_BYTES, WORD_BYTES},
};
use crate::{
    backend::gpu::{
        protocol::Assignment,
        starts::{Start, starts},
    },
    base::ids::{Id, IdVec},
    cuda::{self, Arguments, Buffer, CustomLaunch, Event, Function, HostTask, Launch, MemoryKind, Transfer},
    plan::{Action, Ends, KernelId, Plan, Task, Workload},
    trace::{Direction, OpId, ThreadId},
};

/// A reduction's unit of work is one vector load.
const REDUCTION_LOAD_BYTES: u64 = 16;
/// The `extra` argument that makes `busy_sleep` count cycles.
const COUNT_CYCLES: u64 = 1;

pub enum PackedOp {
    Launch {
        kernel: KernelId,
        /// The form of the kernel that counts its launches, where that is needed.
        counting: Option<Function>,
        launch: Launch,
        expected_sum: Option<u64>,
    },
    Custom(CustomLaunch),
    Gemm(PackedGemm),
    Copy {
        transfer: Transfer,
        blocking: bool,
    },
    Memset(Arc<Buffer>),
    HostFunc(HostTask),
}

/// The events around a copy or a memset, where they are needed.
#[derive(Default)]
pub struct Timers {
    pub before: Option<Event>,
    pub after: Option<Event>,
}

/// Each table has an entry for every op of the plan. Those of other processes are empty.
#[derive(Default)]
pub struct PackedOps {
    pub ops: IdVec<OpId, Option<PackedOp>>,
    pub timers: IdVec<OpId, Timers>,
    /// All that the ops use, by address.
    pub buffers: HashMap<u64, Arc<Buffer>>,
    /// What fills each of the user's buffers among them.
    pub fills: HashMap<u64, CustomLaunch>,
    /// A tiny product for each thread that calls cuBLAS.
    pub warm_ups: HashMap<ThreadId, PackedGemm>,
}

/// `results` is a buffer of `layout`.
pub fn pack_ops(
    assignment: &Assignment,
    results: &Buffer,
    layout: &ResultsLayout,
    cache: &mut WorkerCache,
) -> cuda::Result<PackedOps> {
    let plan = &assignment.plan;
    let mut packer = Packer {
        assignment,
        cache,
        layout,
        records: results.address(),
        counters: results.address() + layout.counters,
        next_blocks: results.address() + layout.blocks,
        threads: issuing_threads(plan),
        packed: PackedOps::default(),
    };

    for (id, &start) in starts(plan).with_ids() {
        if plan.process(&plan.ops[id]) == assignment.process {
            let op = packer.pack(id)?;
            let timers = packer.timers(&op, start)?;
            packer.packed.timers.push(timers);
            packer.packed.ops.push(Some(op));
        } else {
            packer.packed.timers.push(Timers::default());
            packer.packed.ops.push(None);
        }
    }
    Ok(packer.packed)
}

fn issuing_threads(plan: &Plan) -> IdVec<OpId, ThreadId> {
    let mut threads = IdVec::filled(ThreadId::FIRST, plan.ops.len());
    for call in &plan.calls {
        if let Action::Submit(op) = call.action {
            threads[op] = call.thread;
        } else if let Action::Graph { graph } = call.action {
            for op in plan.graphs[graph].ops() {
                threads[op] = call.thread;
            }
        }
    }
    threads
}

pub(super) struct Packer<'a> {
    pub assignment: &'a Assignment,
    pub cache: &'a mut WorkerCache,
    layout: &'a ResultsLayout,
    // Addresses within the results.
    records: u64,
    counters: u64,
    next_blocks: u64,
    pub threads: IdVec<OpId, ThreadId>,
    pub packed: PackedOps,
}

impl Packer<'_> {
    fn pack(&mut self, id: OpId) -> cuda::Result<PackedOp> {
        let plan = &self.assignment.plan;
        let op = plan.ops[id];
        let no_arrays = Ends::default();
        let arrays = plan.ends.get(&id).unwrap_or(&no_arrays);
        Ok(match op.task {
            Task::Launch { kernel } => match &plan.kernels[kernel].user {
                Some(user) => self.pack_user_kernel(id, &plan.kernels[kernel], user)?,
                None => self.pack_launch(id, kernel, op.slot)?,
            },
            Task::Copy { direction, bytes, pageable, blocking } => {
                let host = if pageable { MemoryKind::Pageable } else { MemoryKind::Pinned };
                let (own_target, own_source) = ends_of_copy(direction, host, op.slot);
                let target = match &arrays.to {
                    Some(array) => self.array(array, id)?,
                    None => self.buffer(own_target, bytes)?,
                };
                let source = match (&arrays.from, &arrays.to) {
                    (Some(array), _) => self.array(array, id)?,
                    (None, Some(array)) => self.upload_source(array, id, host, bytes)?,
                    (None, None) => self.buffer(own_source, bytes)?,
                };
                PackedOp::Copy { transfer: Transfer::new(target, source, bytes), blocking }
            }
            Task::Memset { bytes } => PackedOp::Memset(match &arrays.to {
                Some(array) => self.array(array, id)?,
                None => self.buffer(Purpose::Output { slot: op.slot }, bytes)?,
            }),
            Task::HostFunc { duration } => PackedOp::HostFunc(HostTask { duration, ..HostTask::default() }),
        })
    }

    fn pack_launch(&mut self, op: OpId, id: KernelId, slot: u32) -> cuda::Result<PackedOp> {
        let kernel = &self.assignment.plan.kernels[id];
        let record = self.layout.records[op];
        let counting = match record.stamping {
            Stamping::Once => None,
            Stamping::EachLaunch => Some(self.cache.function(kernel, record.stamping)?),
        };
        let mut arguments = Arguments {
            record: self.records + record.argument(),
            deadline: deadline(kernel.block_time()),
            ..Arguments::default()
        };
        if self.assignment.instrumented {
            arguments.log = self.cache.log.address();
            if kernel.stamp_blocks {
                arguments.blocks = self.next_blocks;
                self.next_blocks += kernel.config.blocks * BLOCK_BYTES;
            }
        }

        let mut expected_sum = None;
        match kernel.workload {
            Workload::Time(time) => arguments.work = time as u64,
            Workload::Cycles(cycles) => {
                arguments.work = cycles;
                arguments.extra = COUNT_CYCLES;
            }
            Workload::Arithmetic(_) => arguments.work = self.assignment.rounds[id],
            Workload::Sum(bytes) => {
                arguments.work = bytes / REDUCTION_LOAD_BYTES;
                arguments.data = self.buffer(Purpose::Input { slot }, bytes)?.address();
                expected_sum = Some(self.cache.sum(bytes));
            }
            Workload::Items { each, count } => {
                arguments.work = each as u64;
                arguments.data = self.counters + u64::from(slot) * WORD_BYTES;
                arguments.extra = count;
            }
            Workload::Unknown => unreachable!("only the user's kernels have no known workload"),
        }

        let launch = Launch {
            config: kernel.config,
            arguments,
            dependent: kernel.code.waits,
            cooperative: kernel.cooperative,
        };
        Ok(PackedOp::Launch { kernel: id, counting, launch, expected_sum })
    }

    pub fn buffer(&mut self, purpose: Purpose, bytes: u64) -> cuda::Result<Arc<Buffer>> {
        let buffer = self.cache.buffer(purpose, bytes)?;
        self.packed.buffers.insert(buffer.address(), Arc::clone(&buffer));
        Ok(buffer)
    }

    fn timers(&self, op: &PackedOp, start: Start) -> cuda::Result<Timers> {
        let times_itself = match op {
            PackedOp::Launch { .. } | PackedOp::Custom(_) | PackedOp::Gemm(_) | PackedOp::HostFunc(_) => true,
            PackedOp::Copy { .. } | PackedOp::Memset(_) => false,
        };
        let mut timers = Timers::default();
        if self.assignment.instrumented && !times_itself {
            if start == Start::Event {
                timers.before = Some(self.cache.context.timing_event()?);
            }
            timers.after = Some(self.cache.context.timing_event()?);
        }
        Ok(timers)
    }
}

/// The target and the source.
fn ends_of_copy(direction: Direction, host: MemoryKind, slot: u32) -> (Purpose, Purpose) {
    let host = Purpose::Transfer(direction, host);
    let device = Purpose::Transfer(direction, MemoryKind::Device);
    match direction {
        Direction::H2d => (device, host),
        Direction::D2h => (host, device),
        Direction::D2d => (Purpose::Output { slot }, Purpose::Input { slot }),
    }
}
