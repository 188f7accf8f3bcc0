//! What a worker keeps from case to case, because it is slow to make: modules and large buffers.

use std::{collections::HashMap, ffi::CString, ops::Range, sync::Arc, thread};

use super::{
    layout::Stamping,
    stamps::{LOG_BYTES, RECORD_BYTES},
    user_cache::UserCache,
};
use crate::{
    base::{
        ids::{Interner, ids},
        keyword::Keyword,
        units::{MS, Ns, SECOND},
    },
    cuda::{self, Arguments, Buffer, Context, Event, Function, Graph, Launch, MemoryKind, Stream},
    hardware::device::{DeviceProps, LaunchConfig, SHARED_WITHOUT_ASKING},
    kernels::{self, Code, KernelKind},
    plan::{Array, Kernel},
    trace::{Direction, StreamId, ThreadId},
};

// A block's deadline is long enough for one that shares its SM, or its GPU with many processes.
const SHORTEST_DEADLINE: Ns = 2 * SECOND;
const LONGEST_DEADLINE: Ns = 240 * SECOND;
const WORST_SLOWDOWN: Ns = 40;
/// A block of the worker's own kernels takes less than this.
const SUPPORT_BLOCK_TIME: Ns = 100 * MS;

const PAGE_BYTES: u64 = 4096;
/// An input buffer holds `u32`s.
const ELEMENT_BYTES: u64 = 4;
// Enough threads to fill any SM.
pub const FILL_BLOCKS_PER_SM: u64 = 8;
pub const FILL_THREADS: u32 = 256;

ids! {
    pub struct ArrayId;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// Read by reductions and device-to-device copies, and never written.
    Input {
        slot: u32,
    },
    Output {
        slot: u32,
    },
    /// One end of all the copies of a size and direction. Nothing reads what they write.
    Transfer(Direction, MemoryKind),
    /// One copy of one of the user's buffers.
    Array {
        id: ArrayId,
        slot: u32,
    },
    /// What is uploaded to it.
    Upload(ArrayId, MemoryKind),
    /// cuBLAS's, for the products that one thread puts in one stream.
    Workspace(StreamId, ThreadId),
    /// Its contents do not matter.
    Scratch,
}

pub struct WorkerCache {
    pub context: Context,
    pub device: DeviceProps,
    /// For all work between trials. It is non-blocking, so it leaves the legacy stream alone.
    pub stream: Stream,
    /// The page through which `echo` talks to the host.
    pub page: Buffer,
    /// The event against which others are put on the GPU's clock.
    pub anchor: Event,
    /// Two records, for the worker's own kernels.
    pub records: Buffer,
    /// Where kernels log preemptions.
    pub log: Buffer,
    /// By code and by the shared memory that was asked for, which can change how a kernel is placed.
    functions: HashMap<(Code, Stamping, u32), Function>,
    buffers: HashMap<(Purpose, u64), Arc<Buffer>>,
    /// By the input's size.
    sums: HashMap<u64, u64>,
    pub echo: Function,
    fill: Function,
    pub sleep: Function,
    pub arrays: Interner<ArrayId, Array>,
    pub user: UserCache,
}

pub fn entry_name(code: &Code) -> CString {
    CString::new(code.kind.word()).expect("a kind is a plain word")
}

/// The time after which a block gives up.
pub fn deadline(block_time: Ns) -> u64 {
    (SHORTEST_DEADLINE + block_time.saturating_mul(WORST_SLOWDOWN)).min(LONGEST_DEADLINE) as u64
}

/// A launch of the worker's own, between trials.
pub fn support_launch(blocks: u64, threads: u32, arguments: Arguments) -> Launch {
    Launch {
        config: LaunchConfig { blocks, threads, registers: 0, shared: 0 },
        arguments: Arguments { deadline: deadline(SUPPORT_BLOCK_TIME), ..arguments },
        dependent: false,
        cooperative: false,
    }
}

impl WorkerCache {
    pub fn new(context: Context, device: DeviceProps) -> cuda::Result<Self> {
        let sleep = Code {
            kind: KernelKind::BusySleep,
            registers: kernels::BASE_REGISTERS,
            waits: false,
            triggers: false,
        };
        let support_module = context.module(&kernels::support_ptx())?;
        let sleep_module = context.module(&sleep.ptx())?;
        Ok(Self {
            context,
            user: UserCache::new(context, device.capability),
            device,
            stream: context.non_blocking_stream(0)?,
            echo: context.function(&support_module, c"echo", 0)?,
            fill: context.function(&support_module, c"fill", 0)?,
            sleep: context.function(&sleep_module, &entry_name(&sleep), 0)?,
            page: context.buffer(MemoryKind::Pinned, PAGE_BYTES)?,
            anchor: context.timing_event()?,
            records: context.buffer(MemoryKind::Device, 2 * RECORD_BYTES)?,
            log: context.buffer(MemoryKind::Device, LOG_BYTES)?,
            functions: HashMap::new(),
            buffers: HashMap::new(),
            sums: HashMap::new(),
            arrays: Interner::default(),
        })
    }

    pub fn function(&mut self, kernel: &Kernel, stamping: Stamping) -> cuda::Result<Function> {
        let shared = kernel.config.shared;
        let key = (kernel.code, stamping, if shared > SHARED_WITHOUT_ASKING { shared } else { 0 });
        if !self.functions.contains_key(&key) {
            let ptx = match stamping {
                Stamping::Once => kernel.code.ptx(),
                Stamping::EachLaunch => kernel.code.counting_ptx(),
            };
            let module = self.context.module(&ptx)?;
            let function = self.context.function(&module, &entry_name(&kernel.code), shared)?;
            self.functions.insert(key, function);
        }
        Ok(self.functions[&key].clone())
    }

    pub fn launch_empty_kernel(&self, stream: &Stream) -> cuda::Result {
        let launch =
            support_launch(1, 1, Arguments { record: self.records.address(), ..Arguments::default() });
        // SAFETY: its only address is of a record, which lasts as long as the worker.
        unsafe { self.context.launch(&self.sleep, &launch, stream) }
    }

    /// A graph of one empty kernel.
    pub fn empty_graph(&self) -> cuda::Result<Graph> {
        let source = self.context.capture(&self.stream, || self.launch_empty_kernel(&self.stream))?;
        self.context.instantiate(&source, true)
    }

    pub fn buffer(&mut self, purpose: Purpose, bytes: u64) -> cuda::Result<Arc<Buffer>> {
        if let Some(buffer) = self.buffers.get(&(purpose, bytes)) {
            return Ok(Arc::clone(buffer));
        }

        let kind = match purpose {
            Purpose::Transfer(_, kind) | Purpose::Upload(_, kind) => kind,
            Purpose::Input { .. }
            | Purpose::Output { .. }
            | Purpose::Array { .. }
            | Purpose::Workspace(..)
            | Purpose::Scratch => MemoryKind::Device,
        };
        let buffer = Arc::new(self.allocate(kind, bytes)?);
        if let Purpose::Input { .. } = purpose {
            self.fill_input(&buffer, bytes)?;
        }
        self.buffers.insert((purpose, bytes), Arc::clone(&buffer));
        Ok(buffer)
    }

    /// Makes room, if it has to, at the cost of the buffers that are idle.
    fn allocate(&mut self, kind: MemoryKind, bytes: u64) -> cuda::Result<Buffer> {
        if let Ok(buffer) = self.context.buffer(kind, bytes) {
            return Ok(buffer);
        }
        self.evict();
        self.context.buffer(kind, bytes)
    }

    fn fill_input(&self, buffer: &Buffer, bytes: u64) -> cuda::Result {
        let arguments =
            Arguments { work: bytes / ELEMENT_BYTES, data: buffer.address(), ..Arguments::default() };
        let launch = support_launch(FILL_BLOCKS_PER_SM * u64::from(self.device.sms), FILL_THREADS, arguments);
        // SAFETY: it writes the buffer's elements, and has ended when the sync returns.
        unsafe { self.context.launch(&self.fill, &launch, &self.stream)? };
        self.context.sync_stream(&self.stream)
    }

    /// Frees the buffers that no prepared case uses.
    pub fn evict(&mut self) {
        self.buffers.retain(|_, buffer| Arc::strong_count(buffer) > 1);
    }

    /// The host's sum of an input buffer of this size.
    pub fn sum(&mut self, bytes: u64) -> u64 {
        *self.sums.entry(bytes).or_insert_with(|| sum_on_all_cores(bytes / ELEMENT_BYTES))
    }
}

fn sum_on_all_cores(elements: u64) -> u64 {
    let parts = thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let mut threads = Vec::new();
    for part in 0..parts {
        let indices = elements * part / parts..elements * (part + 1) / parts;
        threads.push(thread::spawn(move || sum_elements(indices)));
    }
    threads.into_iter().map(|thread| thread.join().expect("adding does not panic")).sum()
}

fn sum_elements(indices: Range<u64>) -> u64 {
    indices.map(|index| u64::from(kernels::element(index as u32))).sum()
}
