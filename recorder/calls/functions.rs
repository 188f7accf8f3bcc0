//! Which of the runtime's and the driver's functions are followed, and what their arguments are.

use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::{
    cupti::{Cupti, records::CB_DOMAIN_DRIVER_API},
    journal::{Journal, Name},
};

/// Ids are dense, and CUPTI 13 has about 800 for the driver.
const MOST_IDS: u32 = 2048;

/// The starts of the names, after `cuda` or `cu`, of the functions that give the GPU work.
const SUBMITTING: &[&str] = &["Launch", "GraphLaunch", "Memcpy", "Memset", "StreamAddCallback"];
/// And of the others that may hold the host, or that set up what could be kept.
const FOLLOWED: &[&str] = &[
    "MemPrefetch",
    "Malloc",
    "MemAlloc",
    "HostAlloc",
    "MemHostAlloc",
    "HostRegister",
    "MemHostRegister",
    "HostUnregister",
    "MemHostUnregister",
    "Free",
    "MemFree",
    "MemCreate",
    "MemMap",
    "MemSetAccess",
    "MemUnmap",
    "MemRelease",
    "MemPoolTrim",
    "ArrayCreate",
    "Array3DCreate",
    "ArrayDestroy",
    "MemGetInfo",
    "GetDeviceProperties",
    "ModuleLoad",
    "ModuleUnload",
    "LibraryLoad",
    "LibraryUnload",
    "LinkAdd",
    "LinkComplete",
    "GraphUpload",
    "GraphDestroy",
    "StreamCreate",
    "StreamDestroy",
    "EventCreate",
    "EventDestroy",
    "ExecutionCtxWaitEvent",
    "ExecutionCtxRecordEvent",
];

/// The attributes for which the driver has to ask the device, by their numbers in both interfaces.
const SLOW_ATTRIBUTES: [(u32, &str); 5] = [
    (13, "ClockRate"),
    (17, "KernelExecTimeout"),
    (20, "ComputeMode"),
    (36, "MemoryClockRate"),
    (87, "SingleToDoublePrecisionPerfRatio"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Wait,
    Record,
}

/// What a function does, as far as that decides how its first arguments are read.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    /// With which argument the kernel is.
    Launch(usize),
    GraphLaunch,
    Instantiate,
    /// It destroys or updates an instantiated graph.
    RetireGraph,
    /// A stream, a function and its data.
    HostFunction,
    StreamCallback,
    /// A stream.
    BeginCapture,
    EndCapture,
    AwaitStream,
    AwaitDevice,
    /// An event.
    AwaitEvent,
    /// An event and a stream.
    EventRecord,
    /// A stream and an event.
    EventWait,
    /// A context and an event.
    Context(Order),
    GreenContext(Order),
    /// A stream, an address and a value.
    Value(Order),
    /// A stream, a count and a list of operations.
    ValueBatch,
    /// A list of semaphores, their parameters, a count and a stream.
    Semaphores(Order),
    /// A place for the answer, and the attribute.
    Attribute,
}

pub struct Function {
    pub name: Name,
    pub role: Role,
    /// For the driver's launches: which word of the arguments is the list of the kernel's. `extra` follows it.
    pub kernel_arguments: Option<usize>,
    pub submits_work: bool,
    pub is_query: bool,
    /// A null stream is the thread's own.
    pub is_per_thread: bool,
    /// It is followed while launches are only counted, too.
    pub is_always_followed: bool,
    /// For [`Role::Attribute`], a name for each slow attribute.
    pub slow_attributes: Vec<(u32, Name)>,
    /// How many threads are in it, and whether its callback is on.
    pub callers: AtomicU32,
    pub is_followed: AtomicBool,
}

/// The followed functions of a domain, by id.
pub fn list(cupti: &Cupti, domain: u32) -> Vec<Option<Function>> {
    (0..MOST_IDS).map(|id| Function::new(cupti.callback_name(domain, id)?, domain)).collect()
}

fn role(verb: &str) -> Option<Role> {
    Some(match verb {
        "LaunchHostFunc" => Role::HostFunction,
        "StreamAddCallback" => Role::StreamCallback,
        "LaunchKernelEx" | "LaunchKernelExC" => Role::Launch(1),
        _ if verb.starts_with("Launch") => Role::Launch(0),
        "GraphLaunch" => Role::GraphLaunch,
        _ if verb.starts_with("GraphInstantiate") => Role::Instantiate,
        "GraphExecDestroy" | "GraphExecUpdate" => Role::RetireGraph,
        "StreamBeginCapture" | "StreamBeginCaptureToGraph" => Role::BeginCapture,
        "StreamEndCapture" => Role::EndCapture,
        "DeviceSynchronize" | "ThreadSynchronize" | "CtxSynchronize" => Role::AwaitDevice,
        "StreamSynchronize" | "StreamQuery" => Role::AwaitStream,
        "EventSynchronize" | "EventQuery" => Role::AwaitEvent,
        "EventRecord" | "EventRecordWithFlags" => Role::EventRecord,
        "StreamWaitEvent" => Role::EventWait,
        "CtxWaitEvent" => Role::Context(Order::Wait),
        "CtxRecordEvent" => Role::Context(Order::Record),
        "GreenCtxWaitEvent" => Role::GreenContext(Order::Wait),
        "GreenCtxRecordEvent" => Role::GreenContext(Order::Record),
        "StreamWaitValue32" | "StreamWaitValue64" => Role::Value(Order::Wait),
        "StreamWriteValue32" | "StreamWriteValue64" => Role::Value(Order::Record),
        "StreamBatchMemOp" => Role::ValueBatch,
        "WaitExternalSemaphoresAsync" => Role::Semaphores(Order::Wait),
        "SignalExternalSemaphoresAsync" => Role::Semaphores(Order::Record),
        "DeviceGetAttribute" => Role::Attribute,
        _ if SUBMITTING.iter().chain(FOLLOWED).any(|start| verb.starts_with(start)) => Role::Plain,
        _ => return None,
    })
}

impl Function {
    /// The function that CUPTI calls `full_name`, if it is worth following.
    fn new(full_name: &str, domain: u32) -> Option<Self> {
        let journal = Journal::current();
        let name = full_name.split('_').next()?;
        let verb = name.strip_prefix("cuda").or(name.strip_prefix("cu"))?;
        let role = role(verb)?;
        let mut slow_attributes = Vec::new();
        if role == Role::Attribute {
            // The runtime asks the driver, and one callback costs the quick ones less than two.
            if domain != CB_DOMAIN_DRIVER_API {
                return None;
            }
            for (number, attribute) in SLOW_ATTRIBUTES {
                slow_attributes.push((number, journal.name(format!("{name}({attribute})").as_bytes())));
            }
        }
        // The runtime's calls go through the driver's.
        let is_always_followed = domain == CB_DOMAIN_DRIVER_API
            && matches!(
                role,
                Role::Launch(_)
                    | Role::GraphLaunch
                    | Role::Instantiate
                    | Role::RetireGraph
                    | Role::BeginCapture
                    | Role::EndCapture
            );
        Some(Self {
            name: journal.name(name.as_bytes()),
            role,
            kernel_arguments: match name {
                // The grid, the block and the shared memory take four words.
                "cuLaunchKernel" => Some(6),
                "cuLaunchKernelEx" => Some(2),
                _ => None,
            },
            submits_work: SUBMITTING.iter().any(|start| verb.starts_with(start)),
            is_query: verb.ends_with("Query"),
            is_per_thread: full_name.contains("_ptsz"),
            is_always_followed,
            slow_attributes,
            callers: AtomicU32::new(0),
            is_followed: AtomicBool::new(false),
        })
    }
}
