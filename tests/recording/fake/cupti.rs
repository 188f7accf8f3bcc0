//! The fake's CUPTI. It writes records by the headers' offsets, and shares no struct with the recorder.

use std::{
    collections::BTreeSet,
    ffi::{CStr, c_char},
    ptr,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use crate::now;

pub const DRIVER: u32 = 1;
pub const RUNTIME: u32 = 2;
const RESOURCE: u32 = 3;
const RECORD_BYTES: usize = 216;
/// What a launch costs while kernels are recorded, unless `FAKE_COST` says.
const KERNEL_COST: u64 = 1000;
/// A function's id is its place here, in whichever domain it belongs to.
const FUNCTIONS: &[(u32, &CStr)] = &[
    (DRIVER, c"cuLaunchKernel"),
    (RUNTIME, c"cudaGetDevice_v3020"),
    (RUNTIME, c"cudaLaunchKernel_v7000"),
    (RUNTIME, c"cudaMemcpyAsync_v3020"),
    (RUNTIME, c"cudaStreamSynchronize_v3020"),
    (RUNTIME, c"cudaStreamQuery_v3020"),
    (RUNTIME, c"cudaDeviceSynchronize_v3020"),
    (RUNTIME, c"cudaEventRecord_v3020"),
    (RUNTIME, c"cudaStreamWaitEvent_v3020"),
    (DRIVER, c"cuDeviceGetAttribute"),
    (RUNTIME, c"cudaMemGetInfo_v3020"),
    (DRIVER, c"cuLaunchHostFunc"),
    (DRIVER, c"cuStreamBeginCapture_v2"),
    (DRIVER, c"cuStreamEndCapture"),
    (DRIVER, c"cuGraphInstantiateWithFlags"),
    (DRIVER, c"cuGraphLaunch"),
    (DRIVER, c"cuCtxWaitEvent"),
    (DRIVER, c"cuCtxRecordEvent"),
    (DRIVER, c"cuGreenCtxWaitEvent"),
    (DRIVER, c"cuStreamBatchMemOp_v2"),
    (DRIVER, c"cuSignalExternalSemaphoresAsync"),
    (DRIVER, c"cuWaitExternalSemaphoresAsync"),
];

type Callback = extern "C" fn(usize, u32, u32, *const [usize; 9]);
type Request = extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type Complete = extern "C" fn(usize, u32, *mut u8, usize, usize);

pub enum Work {
    /// With its node in a graph, or zero.
    Kernel(u64),
    AllReduce,
    Download(u64),
}

struct Record {
    bytes: [u8; RECORD_BYTES],
    complete_at: u64,
}

struct State {
    kinds: BTreeSet<u32>,
    callback: Option<Callback>,
    followed: BTreeSet<(u32, u32)>,
    buffers: Option<(Request, Complete)>,
    records: Vec<Record>,
    dropped: usize,
}

static STATE: Mutex<State> = Mutex::new(State {
    kinds: BTreeSet::new(),
    callback: None,
    followed: BTreeSet::new(),
    buffers: None,
    records: Vec::new(),
    dropped: 0,
});

static LAUNCHING: AtomicU32 = AtomicU32::new(0);

fn own_version() -> u32 {
    std::env::var("FAKE_CUPTI").map_or(130_001, |version| version.parse().unwrap())
}

/// Each field is an offset, a width and a value.
fn note(kind: u32, complete_at: u64, fields: &[(usize, usize, u64)]) {
    let mut bytes = [0; RECORD_BYTES];
    bytes[..4].copy_from_slice(&kind.to_le_bytes());
    for &(offset, width, value) in fields {
        bytes[offset..offset + width].copy_from_slice(&value.to_le_bytes()[..width]);
    }
    let mut state = STATE.lock().unwrap();
    if state.kinds.contains(&kind) {
        state.records.push(Record { bytes, complete_at });
    }
}

pub fn note_context(null_stream: u16) {
    note(9, 0, &[(4, 4, 1), (14, 2, null_stream.into())]);
}

pub fn note_stream(id: u32, is_non_blocking: bool, context: usize) {
    note(37, 0, &[(4, 4, context as u64), (8, 4, id.into()), (16, 4, 1 + u64::from(is_non_blocking))]);
}

pub fn note_work(work: Work, (start, end): (u64, u64), stream: u32, correlation: u32) {
    let mut fields = vec![(16, 8, start), (24, 8, end)];
    match work {
        Work::Kernel(_) | Work::AllReduce => {
            let (node, name) = match work {
                Work::Kernel(node) => (node, c"_Z5scalePfi"),
                _ => (0, c"ncclDevKernel_AllReduce_Sum_f32_RING_LL"),
            };
            pay_for_kernel();
            fields.push((144, 8, node));
            fields.extend([(6, 2, 32), (48, 4, stream.into()), (92, 4, correlation.into())]);
            fields.extend([(52, 4, 4), (56, 4, 1), (60, 4, 1), (64, 4, 128), (68, 4, 1), (72, 4, 1)]);
            fields.push((104, 8, name.as_ptr() as u64));
            note(10, end, &fields);
        }
        Work::Download(bytes) => {
            fields.extend([(4, 1, 2), (5, 1, 3), (6, 1, 1), (8, 8, bytes)]);
            fields.extend([(40, 4, stream.into()), (44, 4, correlation.into())]);
            note(1, end, &fields);
        }
    }
}

fn pay_for_kernel() {
    static COST: OnceLock<u64> = OnceLock::new();
    let cost =
        COST.get_or_init(|| std::env::var("FAKE_COST").map_or(KERNEL_COST, |cost| cost.parse().unwrap()));
    if STATE.lock().unwrap().kinds.contains(&10) {
        let done = now() + cost;
        while now() < done {}
    }
}

fn callback_for(domain: u32, id: u32) -> Option<Callback> {
    let state = STATE.lock().unwrap();
    state.callback.filter(|_| state.followed.contains(&(domain, id)))
}

/// The callbacks on a graph's node. A node's handle is its id.
pub fn note_node(id: u32, node: u64, original: u64, dependency: u64) {
    let graph = [0, 0, node, original, 0, dependency, 0];
    if let Some(callback) = callback_for(RESOURCE, id) {
        callback(0, RESOURCE, id, &[1, 0, graph.as_ptr() as usize, 0, 0, 0, 0, 0, 0]);
    }
}

pub fn traced<const N: usize>(
    domain: u32,
    name: &CStr,
    arguments: [usize; N],
    body: impl FnOnce(u32) -> u32,
) -> u32 {
    traced_as(next_correlation(), domain, name, arguments, |correlation, _| body(correlation))
}

pub fn next_correlation() -> u32 {
    static CORRELATION: AtomicU32 = AtomicU32::new(1);
    CORRELATION.fetch_add(1, Relaxed)
}

/// Runs a call between its two callbacks. As the driver does, it takes the arguments back from the first.
pub fn traced_as<const N: usize>(
    correlation: u32,
    domain: u32,
    name: &CStr,
    mut arguments: [usize; N],
    body: impl FnOnce(u32, [usize; N]) -> u32,
) -> u32 {
    let id = FUNCTIONS.iter().position(|&function| function == (domain, name)).unwrap() as u32;
    let mut data =
        [0, name.as_ptr() as usize, &raw mut arguments as usize, 0, 0, 1, 1, 0, correlation as usize];
    if let Some(callback) = callback_for(domain, id) {
        callback(0, domain, id, &data);
    }
    let is_launch = u32::from(name == c"cuLaunchKernel");
    LAUNCHING.fetch_add(is_launch, Relaxed);
    let status = body(correlation, arguments);
    LAUNCHING.fetch_sub(is_launch, Relaxed);
    data[0] = 1;
    data[3] = &raw const status as usize;
    if let Some(callback) = callback_for(domain, id) {
        callback(0, domain, id, &data);
    }
    status
}

/// What a profiler inside the program does: it takes the buffers for itself.
#[unsafe(no_mangle)]
extern "C" fn fake_start_profiler() {
    STATE.lock().unwrap().buffers = None;
}

#[unsafe(no_mangle)]
extern "C" fn fake_drop_records(count: u32) {
    STATE.lock().unwrap().dropped += count as usize;
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetVersion(version: &mut u32) -> u32 {
    *version = own_version();
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiSubscribe(_: usize, callback: Callback, _: usize) -> u32 {
    if std::env::var_os("FAKE_SUBSCRIBED").is_some() {
        return 39;
    }
    STATE.lock().unwrap().callback = Some(callback);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetCallbackName(domain: u32, id: u32, name: &mut *const c_char) -> u32 {
    let Some((_, found)) = FUNCTIONS.get(id as usize).filter(|function| function.0 == domain) else {
        return 1;
    };
    *name = found.as_ptr();
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiEnableCallback(is_on: u32, _: usize, domain: u32, id: u32) -> u32 {
    let followed = &mut STATE.lock().unwrap().followed;
    if is_on == 0 {
        followed.remove(&(domain, id))
    } else {
        followed.insert((domain, id))
    };
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityEnable(kind: u32) -> u32 {
    assert!(kind != 3, "KERNEL would serialize the program");
    STATE.lock().unwrap().kinds.insert(kind);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityDisable(kind: u32) -> u32 {
    assert!(kind != 10 || own_version() >= 130_001, "this CUPTI can deadlock here");
    assert!(LAUNCHING.load(Relaxed) == 0, "CUPTI can crash if it is switched in the middle of a launch");
    STATE.lock().unwrap().kinds.remove(&kind);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityRegisterCallbacks(request: Request, complete: Complete) -> u32 {
    STATE.lock().unwrap().buffers = Some((request, complete));
    0
}

/// Only a forced flush gives the work that is still running, and with no times.
#[unsafe(no_mangle)]
extern "C" fn cuptiActivityFlushAll(is_forced: u32) -> u32 {
    assert!(is_forced != 0 || own_version() >= 130_001, "this CUPTI can crash here");
    let mut state = STATE.lock().unwrap();
    let Some((request, complete)) = state.buffers else { return 0 };
    let time = now();
    let is_due = |record: &mut Record| is_forced != 0 || record.complete_at <= time;
    let mut due: Vec<Record> = state.records.extract_if(.., is_due).collect();
    drop(state);
    for record in due.iter_mut().filter(|record| record.complete_at > time) {
        record.bytes[16..32].fill(0);
    }
    let mut rest = &due[..];
    while !rest.is_empty() {
        let mut buffer = ptr::null_mut();
        let mut size = 0;
        request(&mut buffer, &mut size, &mut 0);
        assert!(!buffer.is_null(), "CUPTI before 12.9 can crash here");
        let room = if std::env::var_os("FAKE_WASTES_BUFFERS").is_some() { 1 } else { size / RECORD_BYTES };
        let (part, later) = rest.split_at(rest.len().min(room));
        for (at, record) in part.iter().enumerate() {
            // SAFETY: the buffer has room for the part.
            unsafe { buffer.add(at * RECORD_BYTES).copy_from(record.bytes.as_ptr(), RECORD_BYTES) };
        }
        complete(0, 0, buffer, size, part.len() * RECORD_BYTES);
        rest = later;
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityGetNextRecord(buffer: usize, used: usize, record: &mut usize) -> u32 {
    *record = if *record == 0 { buffer } else { *record + RECORD_BYTES };
    if *record < buffer + used { 0 } else { 12 }
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityGetNumDroppedRecords(_: usize, _: u32, dropped: &mut usize) -> u32 {
    *dropped = std::mem::take(&mut STATE.lock().unwrap().dropped);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetStreamIdEx(_: usize, stream: usize, _: u8, id: &mut u32) -> u32 {
    *id = crate::id_of(stream) as u32;
    0
}

/// As CUDA 13's, it lacks Pascal and Volta.
#[unsafe(no_mangle)]
extern "C" fn cuptiComputeCapabilitySupported(major: u32, minor: u32, is_supported: &mut i32) -> u32 {
    *is_supported = (10 * major + minor >= 75 || own_version() < 130_000).into();
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetContextId(context: usize, id: &mut u32) -> u32 {
    *id = context as u32;
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetGraphNodeId(node: u64, id: &mut u64) -> u32 {
    *id = node;
    0
}

#[unsafe(no_mangle)]
extern "C" fn fake_records_kernels() -> u32 {
    STATE.lock().unwrap().kinds.contains(&10).into()
}
