//! Timing this process's own kernels with CUPTI, which is how those that cannot stamp themselves are timed.
//!
//! A record names the call that caused it by a correlation id. Callbacks give those ids, even of the calls
//! that a library makes, so a thread need only say what it is doing: see [`tagged`].

use std::{
    cell::Cell,
    collections::HashMap,
    mem,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::{
    context::Context,
    cupti::{
        Cupti, Handle, SharedObject, Status, Subscriber,
        find::{CUPTI, Library},
        records::*,
        why_refused,
    },
    error::{CudaError, Result},
    handles::Stream,
    profiling::target,
};
use crate::{base::units::Ns, hardware::device::LaunchConfig};

const BUFFER_WORDS: usize = 32 << 10;
const KINDS: [u32; 2] = [KIND_CONCURRENT_KERNEL, KIND_MEMSET];
/// The functions that give records of those kinds have one of these in their names.
const FOLLOWED: [&str; 2] = ["Launch", "Memset"];
/// Callback ids are dense, and CUPTI 13 has about 800 for the driver.
const MOST_CALLBACK_IDS: u32 = 2048;

/// The caller's own name for what a thread is doing.
pub type Tag = u64;

/// A node's place in its graph, in the order in which the nodes were made. It is the low half of CUPTI's id,
/// and an executable graph keeps it.
pub type NodeIndex = u32;

/// A kernel or a memset that ran.
pub struct Activity {
    /// `None` if its call was made under none.
    pub tag: Option<Tag>,
    pub node: NodeIndex,
    /// On CUPTI's clock, which is neither the GPU's nor ours.
    pub start: Ns,
    pub end: Ns,
    /// `None` for a memset.
    pub config: Option<LaunchConfig>,
    pub bytes: u64,
}

/// Buffers are known by their addresses. They are used again, and never freed.
struct Buffers {
    free: Vec<usize>,
    /// With how many of their bytes are used.
    completed: Vec<(usize, usize)>,
}

static BUFFERS: Mutex<Buffers> = Mutex::new(Buffers { free: Vec::new(), completed: Vec::new() });
/// The correlation ids of the calls that were made under a tag.
static CALLS: Mutex<Vec<(u32, Tag)>> = Mutex::new(Vec::new());

thread_local! {
    static TAG: Cell<Option<Tag>> = const { Cell::new(None) };
}

/// What `issue` makes the GPU do gets this tag.
#[inline]
pub fn tagged<T>(tag: Tag, issue: impl FnOnce() -> T) -> T {
    TAG.set(Some(tag));
    let result = issue();
    TAG.set(None);
    result
}

pub struct Tracer {
    cupti: Cupti,
    node_id: unsafe extern "C" fn(usize, *mut u64) -> Status,
    subscriber: Subscriber,
    /// Domains and ids.
    followed: Vec<(u32, u32)>,
    is_on: AtomicBool,
}

impl Tracer {
    /// A process can have only one.
    pub fn attach(capability: u32) -> Result<Self> {
        let cupti = load(capability)?;
        // SAFETY: that is the function's type.
        let node_id =
            SharedObject::open(&cupti.path).and_then(|file| unsafe { file.function(c"cuptiGetGraphNodeId") });
        let node_id = node_id.ok_or_else(|| missing(capability))?;

        let subscriber = cupti.subscribe(on_call).map_err(|status| refusal("cuptiSubscribe", status))?;
        check("cuptiActivityRegisterCallbacks", (cupti.register_buffers)(on_request, on_completion))?;
        let followed = followed_functions(&cupti);
        let tracer = Self { cupti, node_id, subscriber, followed, is_on: AtomicBool::new(false) };
        tracer.switch(true)?;
        Ok(tracer)
    }

    pub fn switch(&self, is_on: bool) -> Result {
        if self.is_on.swap(is_on, Relaxed) == is_on {
            return Ok(());
        }
        for &(domain, id) in &self.followed {
            self.cupti.switch_callback(self.subscriber, domain, id, is_on);
        }
        for kind in KINDS {
            if is_on {
                check("cuptiActivityEnable", (self.cupti.enable)(kind))?;
            } else {
                check("cuptiActivityDisable", (self.cupti.disable)(kind))?;
            }
        }
        Ok(())
    }

    /// What has run since the last time. All of it must have ended.
    pub fn take(&self) -> Result<Vec<Activity>> {
        check("cuptiActivityFlushAll", (self.cupti.flush_all)(FLAG_FLUSH_FORCED))?;
        let tags: HashMap<u32, Tag> = lock(&CALLS).drain(..).collect();
        let completed = mem::take(&mut lock(&BUFFERS).completed);

        let mut activities = Vec::new();
        for (address, used) in completed {
            // SAFETY: the buffer is one of ours, and nothing else uses it until it is free again.
            let buffer = unsafe { std::slice::from_raw_parts(address as *const u8, used) };
            activities.extend(self.cupti.records(buffer).iter().filter_map(|record| activity(record, &tags)));
            lock(&BUFFERS).free.push(address);
        }

        let tagged = activities.iter().filter(|activity| activity.tag.is_some());
        let untimed = tagged.filter(|activity| activity.start == 0 || activity.end < activity.start);
        match self.cupti.take_dropped() + untimed.count() {
            0 => Ok(activities),
            lost => Err(CudaError::Other(format!("CUPTI lost the times of {lost} of the operations"))),
        }
    }

    /// During a capture: the last node that `stream` was given.
    pub fn last_node(&self, context: Context, stream: &Stream) -> Result<Option<NodeIndex>> {
        let mut last = None;
        for node in context.last_nodes(stream)? {
            let mut id = 0;
            // SAFETY: the node is of a graph that is being captured.
            check("cuptiGetGraphNodeId", unsafe { (self.node_id)(node, &mut id) })?;
            last = last.max(Some(id as NodeIndex));
        }
        Ok(last)
    }
}

/// Loading does not initialize CUDA. The error says how to install it.
pub(super) fn load(capability: u32) -> Result<Cupti> {
    Cupti::load(&target(Some(capability))).ok_or_else(|| missing(capability))
}

fn missing(capability: u32) -> CudaError {
    let library = Library { needed_by: "timing a custom or gemm kernel", ..CUPTI };
    CudaError::Unavailable(library.why_not(&target(Some(capability))))
}

fn followed_functions(cupti: &Cupti) -> Vec<(u32, u32)> {
    let mut followed = Vec::new();
    for domain in [CB_DOMAIN_DRIVER_API, CB_DOMAIN_RUNTIME_API] {
        for id in 0..MOST_CALLBACK_IDS {
            let name = cupti.callback_name(domain, id).unwrap_or_default();
            if FOLLOWED.iter().any(|word| name.contains(word)) {
                followed.push((domain, id));
            }
        }
    }
    followed
}

fn activity(record: &Record<'_>, tags: &HashMap<u32, Tag>) -> Option<Activity> {
    let (correlation, node, start, end, config, bytes) = match *record {
        Record::Kernel(kernel) => {
            (kernel.correlation_id, kernel.graph_node_id, kernel.start, kernel.end, Some(config(kernel)), 0)
        }
        Record::Memset(set) => (set.correlation_id, set.graph_node_id, set.start, set.end, None, set.bytes),
        _ => return None,
    };
    let tag = tags.get(&correlation).copied();
    Some(Activity { tag, node: node as NodeIndex, start: start as Ns, end: end as Ns, config, bytes })
}

fn config(kernel: &Kernel) -> LaunchConfig {
    LaunchConfig {
        blocks: kernel.grid_x as u64 * kernel.grid_y as u64 * kernel.grid_z as u64,
        threads: (kernel.block_x * kernel.block_y * kernel.block_z) as u32,
        registers: kernel.registers_per_thread.into(),
        shared: (kernel.static_shared_memory + kernel.dynamic_shared_memory) as u32,
    }
}

fn check(call: &str, status: Status) -> Result {
    if status == 0 { Ok(()) } else { Err(refusal(call, status)) }
}

fn refusal(call: &str, status: Status) -> CudaError {
    CudaError::Unavailable(format!("{call}: {}", why_refused(status)))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

unsafe extern "C" fn on_call(_: Handle, _: u32, _: u32, data: *const CallbackData) {
    // SAFETY: callbacks of both domains get this struct.
    let data = unsafe { &*data };
    if let Some(tag) = TAG.get().filter(|_| data.callback_site == API_ENTER) {
        lock(&CALLS).push((data.correlation_id, tag));
    }
}

unsafe extern "C" fn on_request(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let free = lock(&BUFFERS).free.pop();
    // Not zeros, so that every page is really there before a launch writes to it.
    let address = free.unwrap_or_else(|| vec![1u64; BUFFER_WORDS].leak().as_mut_ptr() as usize);
    // SAFETY: CUPTI passes three places to write to.
    unsafe {
        *buffer = address as *mut u8;
        *size = BUFFER_WORDS * size_of::<u64>();
        *most_records = 0;
    }
}

unsafe extern "C" fn on_completion(_: Handle, _: u32, buffer: *mut u8, _: usize, used: usize) {
    if !buffer.is_null() {
        lock(&BUFFERS).completed.push((buffer as usize, used));
    }
}
