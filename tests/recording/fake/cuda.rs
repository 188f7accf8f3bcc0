//! A fake driver, runtime, NVTX and CUPTI in one library, for tests of the recorder.
//!
//! It loads the recorder as the real ones do. Work takes real time in streams that follow CUDA's
//! ordering rules, but the runtime's functions have simpler arguments.
//!
//! `FAKE_MPS` makes the process an MPS client. `FAKE_SUBSCRIBED` means that another tool has CUPTI.
//! `FAKE_GPU` is the first byte of the device's UUID. `FAKE_CUPTI` is CUPTI's version, with that one's faults.
//! `FAKE_WASTES_BUFFERS` has it put one record in each buffer.
#![allow(non_snake_case, reason = "the names are NVIDIA's")]

mod cupti;
mod graphs;
mod nvtx;
mod orders;

use std::{
    collections::BTreeMap,
    env,
    ffi::{CStr, CString, c_char, c_int, c_void},
    sync::{Mutex, Once},
    thread::sleep,
    time::{Duration, UNIX_EPOCH},
};

use cupti::{DRIVER, RUNTIME, Work, traced};

const LEGACY: usize = 7;
const PRIMARY_CONTEXT: usize = 1;
const LATENCY: u64 = 3000;
/// Buffers lie at the multiples of this.
const MEMORY: usize = 1 << 36;
const INVALID_HANDLE: u32 = 400;
const NOT_READY: u32 = 600;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
}

fn now() -> u64 {
    let mut time = [0; 2];
    // SAFETY: two words are a `timespec`.
    unsafe { clock_gettime(1, &mut time) };
    time[0] * 1_000_000_000 + time[1]
}

/// A function of the library that a variable names.
fn injected(variable: &str, function: &CStr) -> Option<*mut c_void> {
    let path = CString::new(env::var(variable).ok()?).unwrap();
    // SAFETY: both strings end with a zero.
    Some(unsafe { dlsym(dlopen(path.as_ptr(), 2), function.as_ptr()) })
}

#[derive(Default)]
struct Stream {
    is_blocking: bool,
    context: usize,
    busy_until: u64,
}

struct Gpu {
    streams: BTreeMap<usize, Stream>,
    events: BTreeMap<usize, u64>,
}

static GPU: Mutex<Gpu> = Mutex::new(Gpu { streams: BTreeMap::new(), events: BTreeMap::new() });

/// A stream's handle is its id, but for the null stream.
fn id_of(stream: usize) -> usize {
    if stream == 0 { LEGACY } else { stream }
}

fn busy_until(stream: usize) -> u64 {
    GPU.lock().unwrap().streams.entry(id_of(stream)).or_default().busy_until
}

fn submit(stream: usize, microseconds: u64, correlation: u32, work: Work) {
    let stream = id_of(stream);
    let mut gpu = GPU.lock().unwrap();
    let is_blocking = gpu.streams.entry(stream).or_default().is_blocking;
    let mut start = now() + LATENCY;
    for (&id, other) in &gpu.streams {
        if id == stream || (stream == LEGACY && other.is_blocking) || (id == LEGACY && is_blocking) {
            start = start.max(other.busy_until + LATENCY / 2);
        }
    }
    let end = start + 1000 * microseconds;
    gpu.streams.get_mut(&stream).unwrap().busy_until = end;
    cupti::note_work(work, (start, end), stream as u32, correlation);
}

fn wait_until(time: u64) -> u32 {
    sleep(Duration::from_nanos(time.saturating_sub(now())));
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(_: u32) -> u32 {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if let Some(function) = injected("CUDA_INJECTION64_PATH", c"InitializeInjection") {
            // SAFETY: that is its type.
            unsafe { std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(function)() };
        }
        cupti::note_context(LEGACY as u16);
    });
    0
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamCreate(is_non_blocking: u32) -> u32 {
    create_stream(is_non_blocking != 0, PRIMARY_CONTEXT)
}

fn create_stream(is_non_blocking: bool, context: usize) -> u32 {
    let mut gpu = GPU.lock().unwrap();
    let id = 13 + gpu.streams.len();
    gpu.streams.insert(id, Stream { is_blocking: !is_non_blocking, context, busy_until: 0 });
    cupti::note_stream(id as u32, is_non_blocking, context);
    id as u32
}

#[unsafe(no_mangle)]
extern "C" fn cudaLaunchKernel(stream: u32, microseconds: u32) -> u32 {
    fake_launch_on(stream, microseconds, 0, 0)
}

/// Every kernel takes an input and an output. Those of different lengths have different handles.
#[unsafe(no_mangle)]
extern "C" fn fake_launch_on(stream: u32, microseconds: u32, input: u32, output: u32) -> u32 {
    let kernel = 1 + microseconds as usize;
    let buffers = [input, output].map(|buffer| MEMORY * buffer as usize);
    let arguments = [&raw const buffers[0], &raw const buffers[1]];
    let launch = [kernel, 0, 0, 0, 0, 0, arguments.as_ptr() as usize, 0];
    traced(RUNTIME, c"cudaLaunchKernel_v7000", [kernel], |correlation| {
        cupti::traced_as(correlation, DRIVER, c"cuLaunchKernel", launch, |_, _| {
            if !graphs::capture_kernel(stream as usize, microseconds.into()) {
                submit(stream as usize, microseconds.into(), correlation, Work::Kernel(0));
            }
            0
        })
    })
}

/// The runtime's handles are of a library's kernels.
#[unsafe(no_mangle)]
extern "C" fn cuFuncGetParamInfo() -> u32 {
    INVALID_HANDLE
}

#[unsafe(no_mangle)]
extern "C" fn cuKernelGetParamInfo(_: usize, index: usize, offset: &mut usize, size: &mut usize) -> u32 {
    (*offset, *size) = (8 * index, 8);
    u32::from(index > 1)
}

#[unsafe(no_mangle)]
extern "C" fn cuPointerGetAttribute(_: usize, _: c_int, address: usize) -> u32 {
    u32::from(!address.is_multiple_of(MEMORY))
}

/// An all-reduce that ends at this time of day, in nanoseconds, on which the ranks have agreed.
#[unsafe(no_mangle)]
extern "C" fn fake_all_reduce(stream: u32, end: u64) -> u32 {
    traced(RUNTIME, c"cudaLaunchKernel_v7000", [1], |correlation| {
        let left = end.saturating_sub(UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64);
        let queued = busy_until(stream as usize).saturating_sub(now());
        submit(stream as usize, left.saturating_sub(queued) / 1000, correlation, Work::AllReduce);
        0
    })
}

/// It returns only when the function has run, in a thread of the driver's.
#[unsafe(no_mangle)]
extern "C" fn cuLaunchHostFunc(stream: u32, function: usize, data: usize) -> u32 {
    let arguments = [stream as usize, function, data];
    cupti::traced_as(
        cupti::next_correlation(),
        DRIVER,
        c"cuLaunchHostFunc",
        arguments,
        |_, [stream, function, data]| {
            // SAFETY: that is a host function's type.
            let function = unsafe { std::mem::transmute::<usize, extern "C" fn(usize)>(function) };
            wait_until(busy_until(stream));
            std::thread::spawn(move || function(data)).join().map_or(1, |()| 0)
        },
    )
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceGetAttribute(attribute: u32) -> u32 {
    traced(DRIVER, c"cuDeviceGetAttribute", [0, attribute as usize], |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemGetInfo() -> u32 {
    traced(RUNTIME, c"cudaMemGetInfo_v3020", [0; 2], |_| 0)
}

/// Downloads to pageable memory, which holds the host.
#[unsafe(no_mangle)]
extern "C" fn cudaMemcpyAsync(stream: u32, bytes: u32) -> u32 {
    traced(RUNTIME, c"cudaMemcpyAsync_v3020", [0; 2], |correlation| {
        submit(stream as usize, 2 + u64::from(bytes) / 10_000, correlation, Work::Download(bytes.into()));
        wait_until(busy_until(stream as usize))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamSynchronize(stream: u32) -> u32 {
    let stream = stream as usize;
    traced(RUNTIME, c"cudaStreamSynchronize_v3020", [stream, 0], |_| wait_until(busy_until(stream)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamQuery(stream: u32) -> u32 {
    let stream = stream as usize;
    traced(RUNTIME, c"cudaStreamQuery_v3020", [stream, 0], |_| {
        if now() < busy_until(stream) { NOT_READY } else { 0 }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceSynchronize() -> u32 {
    traced(RUNTIME, c"cudaDeviceSynchronize_v3020", [0; 2], |_| {
        let last = GPU.lock().unwrap().streams.values().map(|stream| stream.busy_until).max();
        wait_until(last.unwrap_or(0))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaEventRecord(event: u32, stream: u32) -> u32 {
    traced(RUNTIME, c"cudaEventRecord_v3020", [event as usize, stream as usize], |_| {
        graphs::capture_record(event as usize, stream as usize);
        let time = busy_until(stream as usize);
        GPU.lock().unwrap().events.insert(event as usize, time);
        0
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamWaitEvent(stream: u32, event: u32) -> u32 {
    traced(RUNTIME, c"cudaStreamWaitEvent_v3020", [stream as usize, event as usize], |_| {
        graphs::capture_wait(stream as usize, event as usize);
        let mut gpu = GPU.lock().unwrap();
        let time = gpu.events.get(&(event as usize)).copied().unwrap_or(0);
        let stream = gpu.streams.entry(id_of(stream as usize)).or_default();
        stream.busy_until = stream.busy_until.max(time);
        0
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDevice() -> u32 {
    traced(RUNTIME, c"cudaGetDevice_v3020", [0; 2], |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: &mut c_int) -> u32 {
    *version = 13000;
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: &mut c_int) -> u32 {
    *count = 1;
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetName(name: &mut [u8; 9], _: c_int, _: c_int) -> u32 {
    *name = *b"Fake GPU\0";
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], _: c_int) -> u32 {
    uuid[0] = env::var("FAKE_GPU").map_or(0, |byte| byte.parse().unwrap());
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: &mut c_int, attribute: c_int, _: c_int) -> u32 {
    *value = match attribute {
        16 => 132,
        39 => 2048,
        75 => 9,
        76 => 0,
        81 => 233_472,
        82 => 65536,
        97 => 232_448,
        106 => 32,
        133 => env::var_os("FAKE_MPS").is_some().into(),
        _ => return 1,
    };
    0
}

macro_rules! succeed {
    ($($function:ident),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $function() -> u32 {
            0
        }
    )*};
}

succeed!(cuDeviceGet, cuptiSetThreadIdType, cuptiActivityRegisterTimestampCallback, cuptiGetDeviceId);
