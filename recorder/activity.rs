//! What ran on the GPU, through CUPTI's activity records.

use std::{
    collections::{BTreeMap, VecDeque},
    ffi::CStr,
    fmt,
    sync::{Mutex, OnceLock},
};

use crate::{
    cupti::{Cupti, Handle, Status, records::*},
    guarded,
    journal::{Definition, Journal},
    log::Log,
    os::{self, Ns, lock},
    turns,
};

/// CUPTI keeps a buffer until all of its work has ended, so a crash loses little only if they are small.
const BUFFER_BYTES: usize = 64 << 10;
/// Past this many that wait for the log, a buffer's records are counted and thrown away.
const MOST_COMPLETED: usize = 2048;
/// CUPTI 13.0 Update 1. An older one can crash in a flush, and deadlock when kernels are switched off.
const FIRST_STURDY_VERSION: u32 = 130_001;
const FLUSH_PERIOD_MILLISECONDS: u32 = 50;
/// Records that come later than this many bursts are left out.
const BURSTS_REMEMBERED: usize = 16;

/// These are followed from the start, since streams are made long before a delayed recording begins.
const SETTING_KINDS: [u32; 2] = [KIND_CONTEXT, KIND_STREAM];
const WORK_KINDS: [u32; 5] = [KIND_CONCURRENT_KERNEL, KIND_MEMCPY, KIND_MEMCPY2, KIND_MEMSET, KIND_OVERHEAD];

/// Buffers are known by their addresses. They are used again, and never freed.
struct Buffers {
    made: Vec<usize>,
    free: Vec<usize>,
    /// With how many of their bytes are used.
    completed: Vec<(usize, usize)>,
    discarded_records: usize,
    /// The log has ended.
    is_closed: bool,
}

static BUFFERS: Mutex<Buffers> = Mutex::new(Buffers {
    made: Vec::new(),
    free: Vec::new(),
    completed: Vec::new(),
    discarded_records: 0,
    is_closed: false,
});
static CUPTI: OnceLock<&'static Cupti> = OnceLock::new();

/// It never declines, which crashes CUPTI before 12.9.
unsafe extern "C" fn on_request(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let mut buffers = lock(&BUFFERS);
    let address = buffers.free.pop().unwrap_or_else(|| {
        let address = vec![0u64; BUFFER_BYTES / 8].leak().as_mut_ptr() as usize;
        buffers.made.push(address);
        address
    });
    // SAFETY: CUPTI passes three places to write to.
    unsafe {
        *buffer = address as *mut u8;
        *size = BUFFER_BYTES;
        *most_records = 0;
    }
}

unsafe extern "C" fn on_completion(_: Handle, _: u32, buffer: *mut u8, _: usize, used: usize) {
    guarded(|| {
        let mut buffers = lock(&BUFFERS);
        // A profiler that was here first may have buffers out.
        if !buffers.made.contains(&(buffer as usize)) {
            return;
        }
        if buffers.completed.len() < MOST_COMPLETED && !buffers.is_closed {
            return buffers.completed.push((buffer as usize, used));
        }
        // SAFETY: the buffer is one of ours, and CUPTI has done with it.
        let bytes = unsafe { std::slice::from_raw_parts(buffer, used) };
        buffers.discarded_records += CUPTI.get().map_or(0, |cupti| cupti.records(bytes).len());
        buffers.free.push(buffer as usize);
    });
}

fn check(status: Status) -> Result<(), Status> {
    if status == 0 { Ok(()) } else { Err(status) }
}

pub struct Activity {
    cupti: &'static Cupti,
    /// Whether this CUPTI can be flushed and switched off while the program runs.
    pub is_sturdy: bool,
    /// The first and the last correlation of the bursts before the latest, the newest first. Work from outside them has
    /// no call in the log.
    bursts: VecDeque<(u32, u32)>,
    streams: Streams,
}

impl Activity {
    pub fn prepare(cupti: &'static Cupti) -> Result<Self, Status> {
        CUPTI.get_or_init(|| cupti);
        check((cupti.register_clock)(os::now))?;
        check((cupti.register_buffers)(on_request, on_completion))?;
        // Without these the log only says less.
        (cupti.set_thread_id_type)(THREAD_ID_TYPE_SYSTEM);
        for kind in SETTING_KINDS {
            (cupti.enable)(kind);
        }
        let is_sturdy = cupti.version() >= FIRST_STURDY_VERSION;
        if !is_sturdy && let Some(set_period) = cupti.set_flush_period {
            set_period(FLUSH_PERIOD_MILLISECONDS);
        }
        Ok(Self { cupti, is_sturdy, bursts: VecDeque::new(), streams: Streams::default() })
    }

    pub fn switch_on(&self) -> Result<(), Status> {
        WORK_KINDS.into_iter().try_for_each(|kind| check((self.cupti.enable)(kind)))
    }

    /// A CUPTI that is not sturdy goes on recording.
    pub fn switch_off(&self) {
        if self.is_sturdy {
            for kind in WORK_KINDS {
                (self.cupti.disable)(kind);
            }
        }
    }

    /// Asks for the records of the work that has ended. One that is not sturdy hands over each buffer that
    /// is full by itself.
    pub fn flush(&self) {
        if self.is_sturdy {
            (self.cupti.flush_all)(0);
        }
    }

    /// Asks for every record, once, when the recording ends.
    pub fn flush_last(&self) {
        (self.cupti.flush_all)(FLAG_FLUSH_FORCED);
    }

    pub fn discard_from_now_on(&self) {
        lock(&BUFFERS).is_closed = true;
    }

    pub fn remember_burst(&mut self, correlations: (u32, u32)) {
        self.bursts.push_front(correlations);
        self.bursts.truncate(BURSTS_REMEMBERED);
    }

    /// Moves the records of the completed buffers to the log. `latest_burst` gives the correlations of the latest
    /// burst, which may still grow.
    pub fn drain(&mut self, log: &mut Log, latest_burst: impl Fn() -> Option<(u32, u32)>) {
        let completed = std::mem::take(&mut lock(&BUFFERS).completed);
        let latest_burst = latest_burst();
        let is_in_burst = |correlation: u32| {
            let mut bursts = latest_burst.iter().chain(&self.bursts);
            turns::current() == 0
                || bursts.any(|&(first, last)| correlation.wrapping_sub(first) <= last.wrapping_sub(first))
        };
        for (address, used) in completed {
            // SAFETY: the buffer is one of ours, and nothing else uses it until it is free again.
            let buffer = unsafe { std::slice::from_raw_parts(address as *const u8, used) };
            for record in self.cupti.records(buffer) {
                match Work::of(&record) {
                    Some(work) if is_in_burst(work.correlation) => {
                        self.streams.note_use(work.stream, log);
                        write_work(&record, &work, log);
                    }
                    Some(_) => {}
                    None => write_other(&record, &mut self.streams, log),
                }
            }
            lock(&BUFFERS).free.push(address);
        }
        let discarded = std::mem::take(&mut lock(&BUFFERS).discarded_records);
        log.dropped((self.cupti.take_dropped() + discarded) as u64);
    }
}

/// A program may make streams for ever: each instantiation of a graph makes one. Past the first few, a stream
/// is logged only once it has work.
#[derive(Default)]
struct Streams {
    count: usize,
    unused: BTreeMap<u32, String>,
}

impl Streams {
    const ALWAYS_LOGGED: usize = 1024;
    const MOST_UNUSED: usize = 1 << 16;

    fn add(&mut self, id: u32, line: String, log: &mut Log) {
        self.count += 1;
        if self.count <= Self::ALWAYS_LOGGED {
            return log.line(format_args!("{line}"));
        }
        if self.unused.len() >= Self::MOST_UNUSED {
            self.unused.pop_first();
        }
        self.unused.insert(id, line);
    }

    fn note_use(&mut self, id: u32, log: &mut Log) {
        if let Some(line) = self.unused.remove(&id) {
            log.line(format_args!("{line}"));
        }
    }
}

/// The fields that every kind of work has.
struct Work {
    start: Ns,
    end: Ns,
    device: u32,
    stream: u32,
    correlation: u32,
    /// Zero outside graphs.
    node: u64,
}

impl Work {
    fn of(record: &Record<'_>) -> Option<Self> {
        match *record {
            Record::Kernel(&Kernel {
                start,
                end,
                device_id,
                stream_id,
                correlation_id,
                graph_node_id,
                ..
            })
            | Record::Memcpy(&Memcpy {
                start,
                end,
                device_id,
                stream_id,
                correlation_id,
                graph_node_id,
                ..
            })
            | Record::MemcpyPtoP(&MemcpyPtoP {
                start,
                end,
                device_id,
                stream_id,
                correlation_id,
                graph_node_id,
                ..
            })
            | Record::Memset(&Memset {
                start,
                end,
                device_id,
                stream_id,
                correlation_id,
                graph_node_id,
                ..
            }) => {
                let (device, stream, correlation) = (device_id, stream_id, correlation_id);
                Some(Self { start, end, device, stream, correlation, node: graph_node_id })
            }
            _ => None,
        }
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { start, end, device, stream, correlation, node } = *self;
        let (start, length) = if start == 0 || end < start { (0, 0) } else { (start, end - start) };
        write!(f, "{start} {length} {device} {stream} {correlation} {node}")
    }
}

fn write_work(record: &Record<'_>, work: &Work, log: &mut Log) {
    match *record {
        Record::Kernel(kernel) => log.line(format_args!("kernel {work} {}", shape(kernel))),
        Record::Memcpy(copy) => {
            let (direction, host_memory) = match copy.copy_kind {
                MEMCPY_KIND_HTOD | MEMCPY_KIND_HTOA | MEMCPY_KIND_HTOH => ("h2d", Some(copy.src_kind)),
                MEMCPY_KIND_DTOH | MEMCPY_KIND_ATOH => ("d2h", Some(copy.dst_kind)),
                _ => ("d2d", None),
            };
            let pageable = u8::from(host_memory == Some(MEMORY_KIND_PAGEABLE));
            log.line(format_args!("copy {work} {} {direction} {pageable}", copy.bytes));
        }
        Record::MemcpyPtoP(copy) => {
            log.line(format_args!("peer {work} {} {}", copy.bytes, copy.dst_device_id))
        }
        Record::Memset(memset) => log.line(format_args!("memset {work} {}", memset.bytes)),
        _ => {}
    }
}

fn shape(kernel: &Kernel) -> u32 {
    let journal = Journal::current();
    let Kernel { grid_x, grid_y, grid_z, block_x, block_y, block_z, registers_per_thread, .. } = kernel;
    // SAFETY: a name is a string of CUPTI's.
    let name = if kernel.name.is_null() { c"a kernel" } else { unsafe { CStr::from_ptr(kernel.name) } };
    let name = journal.name(name.to_bytes());
    let shared = kernel.static_shared_memory.saturating_add(kernel.dynamic_shared_memory);
    let text = format!(
        "{name} {grid_x} {grid_y} {grid_z} {block_x} {block_y} {block_z} {registers_per_thread} {shared}"
    );
    journal.define(Definition::Shape, text.as_bytes())
}

fn write_other(record: &Record<'_>, streams: &mut Streams, log: &mut Log) {
    match *record {
        Record::Stream(stream) => {
            let kind = match stream.flag {
                STREAM_CREATE_FLAG_DEFAULT => "blocking",
                STREAM_CREATE_FLAG_NON_BLOCKING => "non_blocking",
                STREAM_CREATE_FLAG_NULL => "legacy",
                _ => return,
            };
            let Stream { stream_id, priority, context_id, .. } = *stream;
            streams.add(stream_id, format!("stream {stream_id} {kind} {priority} {context_id}"), log);
        }
        Record::Context(context) => {
            log.line(format_args!("stream {} legacy 0 {}", context.null_stream_id, context.context_id));
        }
        Record::Overhead(&Overhead { overhead_kind, start, end, object_id: [_, thread, _], .. }) => {
            let length = end.saturating_sub(start);
            match overhead_kind {
                OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING | OVERHEAD_LAZY_FUNCTION_LOADING => {
                    log.line(format_args!("load {start} {length} {thread}"));
                }
                OVERHEAD_ACTIVITY_BUFFER_REQUEST if !turns::is_counting() => {
                    log.line(format_args!("stall {start} {length}"));
                }
                _ => {}
            }
        }
        _ => {}
    }
}
