//! What ran on the GPU, through CUPTI's activity records.

use std::{
    ffi::CStr,
    sync::{Mutex, OnceLock},
};

use crate::{
    cupti::{Cupti, Handle, Status, records::*},
    guarded,
    journal::Journal,
    log::Log,
    os::{self, lock},
};

/// CUPTI keeps a buffer until all of its work has ended, so a crash loses little only if they are small.
const BUFFER_BYTES: usize = 64 << 10;
/// Past this many that wait for the log, a buffer's records are counted and thrown away.
const MOST_COMPLETED: usize = 2048;
/// CUPTI 13.0 Update 1. An older one can crash in a flush, and deadlock when kernels are switched off.
const FIRST_STURDY_VERSION: u32 = 130_001;
const FLUSH_PERIOD_MILLISECONDS: u32 = 50;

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
}

static BUFFERS: Mutex<Buffers> =
    Mutex::new(Buffers { made: Vec::new(), free: Vec::new(), completed: Vec::new(), discarded_records: 0 });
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
        if buffers.completed.len() < MOST_COMPLETED {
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
        Ok(Self { cupti, is_sturdy })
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

    /// Moves the records of the completed buffers to the log.
    pub fn drain(&self, log: &mut Log) {
        let completed = std::mem::take(&mut lock(&BUFFERS).completed);
        for (address, used) in completed {
            // SAFETY: the buffer is one of ours, and nothing else uses it until it is free again.
            let buffer = unsafe { std::slice::from_raw_parts(address as *const u8, used) };
            for record in self.cupti.records(buffer) {
                write(&record, log);
            }
            lock(&BUFFERS).free.push(address);
        }
        let discarded = std::mem::take(&mut lock(&BUFFERS).discarded_records);
        log.dropped((self.cupti.take_dropped() + discarded) as u64);
    }
}

fn write(record: &Record<'_>, log: &mut Log) {
    match *record {
        Record::Kernel(kernel) => write_kernel(kernel, log),
        Record::Memcpy(copy) => write_copy(copy, log),
        Record::MemcpyPtoP(copy) => write_peer_copy(copy, log),
        Record::Memset(&Memset { start, end, device_id, stream_id, correlation_id, bytes, .. }) => {
            log.line(format_args!("memset {start} {end} {device_id} {stream_id} {correlation_id} {bytes}"));
        }
        Record::Stream(stream) => write_stream(stream, log),
        Record::Context(context) => log.line(format_args!("stream {} legacy 0", context.null_stream_id)),
        Record::Overhead(overhead) => write_overhead(overhead, log),
        Record::Other => {}
    }
}

fn write_kernel(kernel: &Kernel, log: &mut Log) {
    let Kernel { start, end, device_id, stream_id, correlation_id, registers_per_thread, .. } = kernel;
    let Kernel { grid_x, grid_y, grid_z, block_x, block_y, block_z, .. } = kernel;
    // SAFETY: a name is a string of CUPTI's.
    let name = if kernel.name.is_null() { c"a kernel" } else { unsafe { CStr::from_ptr(kernel.name) } };
    let name = Journal::current().name(name.to_bytes());
    let shared = kernel.static_shared_memory.saturating_add(kernel.dynamic_shared_memory);
    log.line(format_args!(
        "kernel {start} {end} {device_id} {stream_id} {correlation_id} {name} {grid_x} {grid_y} {grid_z} \
         {block_x} {block_y} {block_z} {registers_per_thread} {shared}"
    ));
}

fn write_copy(copy: &Memcpy, log: &mut Log) {
    let Memcpy { start, end, device_id, stream_id, correlation_id, bytes, .. } = copy;
    let (direction, host_memory) = match copy.copy_kind {
        MEMCPY_KIND_HTOD | MEMCPY_KIND_HTOA | MEMCPY_KIND_HTOH => ("h2d", Some(copy.src_kind)),
        MEMCPY_KIND_DTOH | MEMCPY_KIND_ATOH => ("d2h", Some(copy.dst_kind)),
        _ => ("d2d", None),
    };
    let pageable = u8::from(host_memory == Some(MEMORY_KIND_PAGEABLE));
    log.line(format_args!(
        "copy {start} {end} {device_id} {stream_id} {correlation_id} {bytes} {direction} {pageable}"
    ));
}

fn write_peer_copy(copy: &MemcpyPtoP, log: &mut Log) {
    let MemcpyPtoP { start, end, device_id, stream_id, correlation_id, bytes, dst_device_id, .. } = copy;
    log.line(format_args!(
        "peer {start} {end} {device_id} {stream_id} {correlation_id} {bytes} {dst_device_id}"
    ));
}

fn write_stream(stream: &Stream, log: &mut Log) {
    let kind = match stream.flag {
        STREAM_CREATE_FLAG_DEFAULT => "blocking",
        STREAM_CREATE_FLAG_NON_BLOCKING => "non_blocking",
        STREAM_CREATE_FLAG_NULL => "legacy",
        _ => return,
    };
    log.line(format_args!("stream {} {kind} {}", stream.stream_id, stream.priority));
}

fn write_overhead(overhead: &Overhead, log: &mut Log) {
    let Overhead { start, end, object_id: [_, thread, _], .. } = overhead;
    match overhead.overhead_kind {
        OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING | OVERHEAD_LAZY_FUNCTION_LOADING => {
            log.line(format_args!("load {start} {end} {thread}"));
        }
        OVERHEAD_ACTIVITY_BUFFER_REQUEST => log.line(format_args!("stall {start} {end}")),
        _ => {}
    }
}
