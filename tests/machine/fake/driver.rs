//! A stand-in for `libcuda.so.1`, built by the tests. It runs no GPU code: it writes the stamps that
//! the kernels would, keeps each stream in order on a real clock, and has no other scheduling.
//!
//! - `FAKE_LOG`: a file to which every call is appended, as `PID CALL DETAIL`.
//! - `FAKE_FAULT`: `TEXT=>ACTION`. A call whose `CALL DETAIL` contains the text does the action: a
//!   status code, `die`, `hang`, `print`, or for a launch `overrun` or `wrong_sum`.
//!
//! It lacks the green context functions, as an old driver does. The same file is a CUPTI and a cuBLAS.
//!
//! # Safety
//! Each `unsafe fn` asks what the real driver asks: that pointers are valid as cuda.h describes them,
//! and that handles and addresses came from this library and are not freed. Device memory is host
//! memory here, so a kernel's arguments are pointers too.
#![allow(non_snake_case, clippy::too_many_arguments)]
#![allow(clippy::missing_safety_doc, reason = "all functions have the one contract above")]

mod cublas;
mod cupti;
mod custom;

use std::{
    collections::BTreeMap,
    env,
    ffi::{CStr, c_char},
    io::Write,
    sync::{
        Mutex,
        atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use cupti::{Grid, Origin};

unsafe extern "C" {
    fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
    fn calloc(count: usize, size: usize) -> usize;
    fn free(address: usize);
}

const KERNELS: [&str; 7] = ["echo", "fill", "busy_sleep", "compute", "reduction", "occupancy", "work_queue"];

/// The one parameter of every kernel.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Arguments {
    record: u64,
    log: u64,
    _blocks: u64,
    _deadline: u64,
    work: u64,
    data: u64,
    extra: u64,
}

#[derive(Clone, Copy)]
pub struct Launch {
    kernel: &'static str,
    arguments: Arguments,
    stream: usize,
    counts_launches: bool,
}

/// Work for a stream, or for a graph.
#[derive(Clone, Copy)]
pub enum Node {
    Own(Launch),
    Custom(custom::Launch),
    Memset { stream: usize },
    Product { grid: Grid, stream: usize, length: u64 },
}

/// Set in the handle of a module whose kernel counts its launches, and in that of its function.
const COUNTING: usize = 1 << 40;
const RECORD_BYTES: u64 = 64;
const COOPERATIVE: u32 = 2;
const ILLEGAL_ADDRESS: u32 = 700;
/// After the memset of a product.
const PAUSE: u64 = 300_000;

/// When each stream's work ends, and when each event happened.
static TIMES: Mutex<BTreeMap<usize, u64>> = Mutex::new(BTreeMap::new());
static PINNED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
static CAPTURE: Mutex<Option<Vec<Node>>> = Mutex::new(None);
static LAST_NODE: AtomicUsize = AtomicUsize::new(0);
static HANDLES: AtomicUsize = AtomicUsize::new(100);

/// The GPU's clock, which is far from the host's.
fn now() -> u64 {
    let mut time = [0; 2];
    // SAFETY: `time` has the layout of a `timespec` on 64-bit Linux.
    unsafe { clock_gettime(1, &mut time) };
    (time[0] * 1_000_000_000 + time[1]) as u64 + (1 << 60)
}

fn fault(call: &str) -> Option<String> {
    let rule = env::var("FAKE_FAULT").ok()?;
    let (text, action) = rule.split_once("=>")?;
    call.contains(text).then(|| action.to_owned())
}

/// Logs a call, and gives the status with which it must fail, if any.
fn enter(call: &str) -> Option<u32> {
    if let Ok(path) = env::var("FAKE_LOG") {
        let mut log = std::fs::File::options().append(true).create(true).open(path).ok()?;
        log.write_all(format!("{} {call}\n", std::process::id()).as_bytes()).ok()?;
    }
    if custom::HAS_FAULTED.load(SeqCst) && call.contains("Synchronize") {
        return Some(ILLEGAL_ADDRESS);
    }
    match fault(call)?.as_str() {
        "die" => std::process::abort(),
        "print" => {
            // As a tool that is injected into the driver may: no line end, and not even text.
            let mut out = std::io::stdout();
            out.write_all(b"tool\xff: ").and_then(|()| out.flush()).ok()?;
            None
        }
        "hang" => loop {
            std::thread::park();
        },
        code => code.parse().ok(),
    }
}

/// Adds work of this length to a stream, and gives its start.
fn occupy(stream: usize, length: u64) -> u64 {
    let mut times = TIMES.lock().unwrap();
    let tail = times.entry(stream).or_default();
    let start = now().max(*tail);
    *tail = start + length;
    start
}

fn sleep_until(time: u64) {
    std::thread::sleep(Duration::from_nanos(time.saturating_sub(now())));
}

unsafe fn echo(page: *const AtomicU64) {
    // SAFETY: the page is a live allocation of at least 17 words, which the host only uses atomically.
    let [question, answer, time, tick] = [0, 8, 9, 16].map(|word| unsafe { &*page.add(word) });
    tick.store(32, SeqCst);
    loop {
        match question.load(SeqCst) {
            u64::MAX => return,
            asked if asked != answer.load(SeqCst) => {
                time.store(now(), SeqCst);
                answer.store(asked, SeqCst);
            }
            _ => std::thread::yield_now(),
        }
    }
}

fn element(index: u32) -> u32 {
    let x = index.wrapping_mul(0x9E37_79B1).wrapping_add(1);
    (x ^ (x >> 15)).wrapping_mul(0x85EB_CA6B) >> 4
}

unsafe fn run(launch: Launch, origin: Origin, fault: Option<String>) {
    let Arguments { mut record, log, work, data, extra, .. } = launch.arguments;
    if launch.counts_launches {
        // SAFETY: such a kernel is given a record to count in.
        record +=
            RECORD_BYTES * (1 + unsafe { AtomicU64::from_ptr(record as *mut u64) }.fetch_add(1, SeqCst));
    }
    let mut length = work;
    let mut result = 0;
    match launch.kernel {
        // SAFETY: for this kernel, `data` is the page that it shares with the host.
        "echo" => return unsafe { echo(data as *const AtomicU64) },
        "fill" => {
            for index in 0..work as usize {
                // SAFETY: for this kernel, `data` holds `work` elements.
                unsafe { (data as *mut u32).add(index).write(element(index as u32)) };
            }
            return;
        }
        "compute" => length = 16 * work,
        "reduction" => {
            // SAFETY: for this kernel, `data` holds four elements for each unit of work.
            let elements = unsafe { std::slice::from_raw_parts(data as *const u32, 4 * work as usize) };
            result = elements.iter().map(|&x| u64::from(x)).sum();
        }
        // SAFETY: for this kernel, `data` is its counter.
        "work_queue" => result = extra - unsafe { AtomicU64::from_ptr(data as *mut u64) }.swap(extra, SeqCst),
        _ => {}
    }

    let start = occupy(launch.stream, length);
    cupti::note(origin, Some([1; 6]), start, start + length);
    if fault.as_deref() == Some("wrong_sum") {
        result += 1;
    }
    if log != 0 {
        let met_deadline = u64::from(fault.as_deref() == Some("overrun"));
        // SAFETY: a launch that is logged has a record of its own, of at least five words.
        unsafe { (record as *mut [u64; 5]).write([!start, start + length, result, met_deadline, 1]) };
    }
}

unsafe fn run_node(node: Node, origin: Origin) {
    match node {
        // SAFETY: the caller vouches for the addresses among the arguments.
        Node::Own(launch) => unsafe { run(launch, origin, None) },
        // SAFETY: the same.
        Node::Custom(launch) => unsafe { launch.run(origin) },
        Node::Memset { stream } => {
            let start = occupy(stream, PAUSE);
            cupti::note(origin, None, start, start + 1000);
        }
        Node::Product { grid, stream, length } => {
            let start = occupy(stream, length);
            cupti::note(origin, Some(grid), start, start + length);
        }
    }
}

/// Adds it to the graph that is being captured, if there is one.
fn capture(node: Node) -> bool {
    let mut capture = CAPTURE.lock().unwrap();
    let Some(nodes) = capture.as_mut() else { return false };
    LAST_NODE.store(nodes.len(), SeqCst);
    nodes.push(node);
    true
}

unsafe fn submit(node: Node, origin: Origin) {
    if !capture(node) {
        // SAFETY: the caller vouches for the addresses among the arguments.
        unsafe { run_node(node, origin) };
    }
}

unsafe fn launch_graph(nodes: &[Node]) {
    let origin = cupti::begin_call(c"cuGraphLaunch");
    for (index, &node) in (0..).zip(nodes) {
        // SAFETY: the caller vouches for the addresses among the arguments.
        unsafe { run_node(node, Origin { node: (2 << 32) + index, ..origin }) };
    }
}

unsafe fn launch(
    function: usize,
    grid: Grid,
    shared: u32,
    stream: usize,
    arguments: *const *const Arguments,
    call: &str,
) -> u32 {
    let origin = cupti::begin_call(c"cuLaunchKernel");
    if function >= custom::CUSTOM {
        // SAFETY: the caller vouches for the arguments.
        let launch = unsafe { custom::Launch::new(function, grid, stream, arguments.cast()) };
        if let Some(status) = enter(&format!(
            "{call} {} grid={grid:?} shared={shared} stream={stream} traced={}",
            launch.name,
            cupti::is_on()
        )) {
            return status;
        }
        // SAFETY: the same.
        unsafe { submit(Node::Custom(launch), origin) };
        return 0;
    }

    let kernel = KERNELS[function % COUNTING - 1];
    // SAFETY: every kernel takes one `Arguments`.
    let arguments = unsafe { **arguments };
    let launch = Launch { kernel, arguments, stream, counts_launches: function > COUNTING };
    let call = format!("{call} {} work={} stream={stream}", launch.kernel, launch.arguments.work);
    if let Some(status) = enter(&call) {
        return status;
    }
    if !capture(Node::Own(launch)) {
        // SAFETY: the caller vouches for the addresses among the arguments.
        unsafe { run(launch, origin, fault(&call)) };
    }
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLaunchKernel(
    function: usize,
    gx: u32,
    gy: u32,
    gz: u32,
    bx: u32,
    by: u32,
    bz: u32,
    shared: u32,
    stream: usize,
    arguments: *const *const Arguments,
) -> u32 {
    // SAFETY: the caller vouches for the arguments.
    unsafe { launch(function, [gx, gy, gz, bx, by, bz], shared, stream, arguments, "cuLaunchKernel") }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLaunchKernelEx(
    config: *const [usize; 6],
    function: usize,
    arguments: *const *const Arguments,
) -> u32 {
    // SAFETY: the sixth word of a `CUlaunchConfig` points at its attributes, each of which begins with its id.
    let is_cooperative = unsafe { *((*config)[5] as *const u32) } == COOPERATIVE;
    let call = if is_cooperative { "cuLaunchKernelEx cooperative" } else { "cuLaunchKernelEx" };
    // SAFETY: the caller vouches for the arguments, and a `CUlaunchConfig` begins with the grid, the
    // shared memory and, as its fifth word, the stream.
    unsafe { launch(function, *config.cast(), (*config)[3] as u32, (*config)[4], arguments, call) }
}

/// Each function logs its name and the arguments in brackets, and then does its body.
macro_rules! calls {
    ($($name:ident($($argument:ident: $kind:ty),*) [$($logged:ident),*] $body:expr;)+) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $kind),*) -> u32 {
            let details: &[String] = &[$(format!(" {}={}", stringify!($logged).trim_start_matches('_'), $logged)),*];
            enter(&format!("{}{}", stringify!($name), details.concat())).unwrap_or_else(|| {
                #[allow(unused_unsafe, reason = "some bodies use no pointer")]
                // SAFETY: a body uses only its arguments, as cuda.h describes them, and the caller vouches for those.
                unsafe { $body };
                0
            })
        }
    )+};
}

fn handle() -> usize {
    HANDLES.fetch_add(1, SeqCst)
}

/// The numbers are written out from cuda.h, and not shared with the code that they check.
fn attribute(number: u32) -> i32 {
    match number {
        16 => setting("FAKE_SMS", 132), // multiprocessors
        39 => 2048,                     // threads on an SM
        20 => setting("FAKE_COMPUTE_MODE", 0),
        40 => 3,                        // copy engines
        75 => setting("FAKE_MAJOR", 9), // compute capability
        81 => 233_472,                  // shared memory on an SM
        82 => 65_536,                   // registers on an SM
        97 => 232_448,                  // shared memory of a block
        106 => 32,                      // blocks on an SM
        133 => is_mps_client().into(),
        _ => 0,
    }
}

fn find_function(module: usize, name: &str) -> usize {
    match KERNELS.iter().position(|&known| known == name) {
        Some(index) if module != custom::CUSTOM => (module & COUNTING) + 1 + index,
        _ => custom::function(name),
    }
}

fn setting(variable: &str, default: i32) -> i32 {
    env::var(variable).map_or(default, |value| value.parse().unwrap())
}

fn is_mps_client() -> bool {
    let Ok(directory) = env::var("CUDA_MPS_PIPE_DIRECTORY") else { return false };
    std::path::Path::new(&directory).join("control").exists() && env::var("FAKE_UNATTACHED").is_err()
}

unsafe fn download(to: usize, from: usize, bytes: usize, stream: usize, blocking: bool) {
    let end = occupy(stream, 2000) + 2000;
    if blocking || !PINNED.lock().unwrap().contains(&to) {
        sleep_until(end);
    }
    // SAFETY: the caller vouches that both addresses have this many bytes.
    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) };
}

/// Only the first bytes arrive, which is all that any kernel here reads of them.
unsafe fn copy_start(to: usize, from: usize, bytes: usize, stream: usize) {
    occupy(stream, 2000);
    // SAFETY: the caller vouches that both addresses have this many bytes.
    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes.min(64)) };
}

calls! {
    cuInit() [] if let Ok(percent) = env::var("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") { enter(&format!("percent={percent}")); };
    cuDriverGetVersion(version: *mut i32) [] *version = setting("FAKE_VERSION", 13_000);
    cuDeviceGetCount(count: *mut i32) [] *count = 1;
    cuDeviceGet(device: *mut i32) [] *device = 0;
    cuDeviceGetName(name: *mut [u8; 9]) [] *name = *b"Fake GPU\0";
    cuDeviceGetPCIBusId(name: *mut [u8; 5]) []
        *name = if is_mps_client() && env::var("FAKE_OTHER_BUS").is_ok() { *b"else\0" } else { *b"none\0" };
    cuDeviceGetUuid(uuid: *mut [u8; 16]) [] *uuid = [0xab; 16];
    cuDeviceTotalMem_v2(bytes: *mut usize) [] *bytes = (setting("FAKE_MIB", 81_920) as usize) << 20;
    cuDeviceGetAttribute(value: *mut i32, number: u32) [number] *value = attribute(number);
    cuDevicePrimaryCtxRetain(context: *mut usize) [] *context = 1;
    cuDevicePrimaryCtxSetFlags_v2(_device: i32, _flags: u32) [_flags] {};
    cuDeviceGetDefaultMemPool(pool: *mut usize) [] *pool = 1;
    cuMemPoolSetAttribute(_pool: usize, _number: u32, value: *const u64) [_number] enter(&format!("threshold={}", *value));
    cuMemPoolTrimTo() [] {};
    cuCtxSetCurrent() [] {};
    cuCtxSynchronize() [] { let last = TIMES.lock().unwrap().values().copied().max(); sleep_until(last.unwrap_or(0)) };
    cuCtxGetStreamPriorityRange(_least: *mut i32, greatest: *mut i32) [] *greatest = -5;
    cuModuleLoadData(module: *mut usize, ptx: *const c_char) []
        *module = handle() + if CStr::from_ptr(ptx).to_string_lossy().contains("launches_before") { COUNTING } else { 0 };
    cuModuleLoadDataEx(module: *mut usize) [] *module = custom::CUSTOM;
    cuModuleUnload() [] {};
    cuModuleGetFunction(function: *mut usize, module: usize, name: *const c_char) []
        *function = find_function(module, CStr::from_ptr(name).to_str().unwrap());
    cuFuncGetAttribute(value: *mut i32, number: u32) [] *value = match number { 0 => setting("FAKE_MOST_THREADS", 1024), 4 => 32, _ => 0 };
    cuFuncSetAttribute(_function: usize, _number: u32, _value: i32) [_number, _value] {};
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut i32, _function: usize, threads: i32) [] *blocks = (2048 / threads).min(setting("FAKE_MOST_BLOCKS", 32));
    cuLaunchHostFunc(_stream: usize, function: extern "C" fn(usize), data: usize) [_stream] function(data);
    cuStreamCreateWithPriority(stream: *mut usize, _flags: u32, _priority: i32) [_flags, _priority] *stream = handle();
    cuStreamDestroy_v2() [] {};
    cuStreamSynchronize(stream: usize) [stream] sleep_until(occupy(stream, 0));
    cuStreamWaitEvent(stream: usize, event: usize) [stream] {
        let mut times = TIMES.lock().unwrap();
        let later = times.get(&event).max(times.get(&stream)).copied();
        times.insert(stream, later.unwrap_or(0))
    };
    cuEventCreate(event: *mut usize, _flags: u32) [_flags] *event = handle();
    cuEventDestroy_v2() [] {};
    cuEventRecord(event: usize, stream: usize) [stream] { let time = occupy(stream, 0); TIMES.lock().unwrap().insert(event, time) };
    cuEventSynchronize(event: usize) [] sleep_until(occupy(event, 0));
    cuEventElapsedTime(milliseconds: *mut f32, from: usize, to: usize) [] {
        let times = TIMES.lock().unwrap();
        *milliseconds = times[&to].wrapping_sub(times[&from]) as i64 as f32 / 1e6
    };
    cuMemAlloc_v2(address: *mut usize, bytes: usize) [bytes] *address = calloc(bytes, 1);
    cuMemFree_v2(address: usize) [] free(address);
    cuMemHostAlloc(address: *mut usize, bytes: usize, _flags: u32) [bytes, _flags] { *address = calloc(bytes, 1); PINNED.lock().unwrap().push(*address) };
    cuMemFreeHost(address: usize) [] { PINNED.lock().unwrap().retain(|pinned| *pinned != address); free(address) };
    cuMemAllocAsync(address: *mut usize, bytes: usize, _stream: usize) [bytes, _stream] *address = calloc(bytes, 1);
    cuMemFreeAsync(address: usize, _stream: usize) [_stream] free(address);
    cuMemcpyDtoH_v2(to: usize, from: usize, bytes: usize) [bytes] download(to, from, bytes, 1, true);
    cuMemcpyDtoHAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) [bytes, stream] download(to, from, bytes, stream, false);
    cuMemcpyHtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) [bytes, stream] copy_start(to, from, bytes, stream);
    cuMemcpyDtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) [bytes, stream] copy_start(to, from, bytes, stream);
    cuMemsetD8Async(to: usize, value: u8, bytes: usize, stream: usize) [bytes, stream] (to as *mut u8).write_bytes(value, bytes);
    cuStreamBeginCapture_v2() [] *CAPTURE.lock().unwrap() = Some(Vec::new());
    cuStreamGetCaptureInfo_v2(_stream: usize, _state: usize, _id: usize, _graph: usize, nodes: *mut *const usize, count: *mut usize) []
        (*nodes, *count) = (LAST_NODE.as_ptr(), 1);
    cuStreamEndCapture(_stream: usize, graph: *mut *mut Vec<Node>) [] *graph = Box::into_raw(Box::new(CAPTURE.lock().unwrap().take().unwrap()));
    cuGraphInstantiateWithFlags(executable: *mut usize, graph: usize, _flags: u64) [_flags] *executable = Box::into_raw(Box::new(graph)) as usize;
    cuGraphExecUpdate_v2(executable: *mut usize, graph: usize, _outcome: usize) [] *executable = graph;
    cuGraphLaunch(executable: *const *const Vec<Node>, _stream: usize) [_stream] launch_graph(&**executable);
}
