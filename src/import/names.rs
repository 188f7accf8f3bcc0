//! What the names in a trace mean, and their short forms.

use super::meanings::LIBRARY_SYNC;
use crate::trace::{CallKind, OWN_CODE};

/// The runtime's, the driver's and HIP's. `cuda` must be tried before `cu`.
const API_PREFIXES: [&str; 3] = ["cuda", "cu", HIP_PREFIX];
const HIP_PREFIX: &str = "hip";
/// Pinning is as slow as allocating, and PyTorch's expandable segments allocate by mapping.
const ALLOCATIONS: &[&str] = &[
    "Malloc",
    "MemAlloc",
    "HostAlloc",
    "MemHostAlloc",
    "HostRegister",
    "MemHostRegister",
    "MemCreate",
    "MemMap",
    "MemSetAccess",
    "ArrayCreate",
    "Array3DCreate",
];
const FREES: &[&str] =
    &["Free", "MemFree", "HostUnregister", "MemHostUnregister", "MemUnmap", "MemRelease", "ArrayDestroy"];
/// A batch of memory operations may hold its stream, so it counts as a wait where its parts are not known.
const WAITS: &[&str] = &[
    "StreamWaitEvent",
    "CtxWaitEvent",
    "GreenCtxWaitEvent",
    "ExecutionCtxWaitEvent",
    "StreamWaitValue",
    "StreamBatchMemOp",
    "WaitExternalSemaphores",
];
const RECORDS: &[&str] = &[
    "EventRecord",
    "CtxRecordEvent",
    "GreenCtxRecordEvent",
    "ExecutionCtxRecordEvent",
    "StreamWriteValue",
    "SignalExternalSemaphores",
];
/// The recorder keeps only the attributes that are slow, and adds which each was.
const SLOW_QUERIES: &[&str] = &["MemGetInfo", "GetDeviceProperties", "DeviceGetAttribute("];
const SET_UPS: &[&str] = &[
    "GraphInstantiate",
    "GraphExecUpdate",
    "GraphExecDestroy",
    "GraphDestroy",
    "GraphUpload",
    "StreamBeginCapture",
    "StreamEndCapture",
    "StreamCreate",
    "StreamDestroy",
    "EventCreate",
    "EventDestroy",
    "ModuleUnload",
    "LibraryUnload",
    "LinkAdd",
    "LinkComplete",
];
const LOADS: &[&str] = &["ModuleLoad", "ModuleGetFunction", "LibraryLoad", "KernelGetFunction"];
const HOST_FUNCS: &[&str] = &["LaunchHostFunc", "StreamAddCallback"];
/// What the parts of a batch of memory operations are called.
pub const BATCHED_WAIT: &str = "cuStreamWaitValue";
pub const BATCHED_WRITE: &str = "cuStreamWriteValue";
pub const HOST_FUNCTION: &str = "host function";
pub(super) const CAPTURED: &str = " (captured)";

/// The name of a call that only added to a graph.
pub fn captured(function: &str) -> String {
    format!("{function}{CAPTURED}")
}

pub fn is_batch_of_waits(function: &str) -> bool {
    function.ends_with("StreamBatchMemOp")
}

/// A function's name without its version or its per-thread mark: `cudaMemcpy_ptds_v7000` is `cudaMemcpy`.
pub fn short_function(name: &str) -> &str {
    if name.starts_with("cu") { name.split('_').next().unwrap_or(name) } else { name }
}

/// The kind of a function of the runtime or the driver.
pub fn call_kind(function: &str) -> CallKind {
    let Some(name) = API_PREFIXES.iter().find_map(|api| function.strip_prefix(api)) else {
        return match function {
            OWN_CODE => CallKind::HostWork,
            LIBRARY_SYNC => CallKind::Sync,
            _ => CallKind::Other,
        };
    };
    let allocates = starts_with_any(name, ALLOCATIONS);
    let frees = starts_with_any(name, FREES);
    let is_async = name.ends_with("Async");

    match name {
        _ if name.ends_with(CAPTURED) => CallKind::SetUp,
        "GraphLaunch" => CallKind::GraphLaunch,
        _ if starts_with_any(name, WAITS) => CallKind::Wait,
        _ if starts_with_any(name, HOST_FUNCS) => CallKind::HostFunc,
        _ if name.starts_with("Launch") => CallKind::Launch,
        _ if name.starts_with("Memcpy") && is_async => CallKind::Copy,
        _ if name.starts_with("Memcpy") => CallKind::BlockingCopy,
        _ if name.starts_with("Memset") => CallKind::Memset,
        _ if starts_with_any(name, RECORDS) => CallKind::Record,
        _ if name.ends_with("Synchronize") => CallKind::Sync,
        _ if (allocates || frees) && is_async => CallKind::Pool,
        _ if allocates => CallKind::Alloc,
        _ if frees => CallKind::Free,
        _ if starts_with_any(name, LOADS) => CallKind::Load,
        _ if starts_with_any(name, SLOW_QUERIES) => CallKind::Query,
        _ if starts_with_any(name, SET_UPS) => CallKind::SetUp,
        _ => CallKind::Other,
    }
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// A runtime call shares its correlation with the driver calls inside it. One of these kinds among them is
/// not the one that did the work.
pub fn is_incidental(kind: CallKind) -> bool {
    matches!(kind, CallKind::Other | CallKind::Load | CallKind::Query | CallKind::SetUp)
}

/// Who waits for whom in a collective.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Pattern {
    AllReduce,
    AllGather,
    ReduceScatter,
    Broadcast,
    Reduce,
    /// Sends and receives, what is built of them, such as an all-to-all, and a kernel that does not say.
    SendRecv,
}

impl Pattern {
    /// No rank can end it before every rank has begun it.
    pub fn waits_for_all(self) -> bool {
        matches!(self, Self::AllReduce | Self::AllGather | Self::ReduceScatter)
    }

    pub fn has_root(self) -> bool {
        matches!(self, Self::Broadcast | Self::Reduce)
    }
}

/// Of a kernel of NCCL or RCCL, or of the all-reduce that vLLM and SGLang have of their own.
pub fn collective_pattern(kernel: &str) -> Option<Pattern> {
    let name = kernel.trim_start_matches("void ").split(['(', '<']).next()?.rsplit("::").next()?;
    if name.starts_with("cross_device_reduce") {
        return Some(Pattern::AllReduce);
    }
    if !(name.starts_with("nccl") || name.starts_with("rccl_main_kernel")) {
        return None;
    }
    let patterns = [
        ("AllReduce", Pattern::AllReduce),
        ("AllGather", Pattern::AllGather),
        ("ReduceScatter", Pattern::ReduceScatter),
        ("Broadcast", Pattern::Broadcast),
        ("Reduce", Pattern::Reduce),
    ];
    Some(
        patterns
            .iter()
            .find(|(word, _)| name.contains(word))
            .map_or(Pattern::SendRecv, |&(_, pattern)| pattern),
    )
}

pub fn is_hip(function: &str) -> bool {
    function.starts_with(HIP_PREFIX)
}

pub fn is_query(function: &str) -> bool {
    function.ends_with("EventQuery") || function.ends_with("StreamQuery")
}

/// Whether CUPTI's name for some overhead says that a kernel was loaded on first use.
pub fn is_lazy_loading(overhead: &str) -> bool {
    overhead.to_lowercase().ends_with("loading")
}

/// A range's name without the counters that PyTorch's `emit_nvtx` adds.
pub fn short_range(mut name: &str) -> &str {
    for counter in [", seq = ", ", op_id = ", ", sizes = "] {
        if let Some((before, _)) = name.split_once(counter) {
            name = before;
        }
    }
    name
}

/// A kernel's signature without its result, its parameters, its namespaces and its inner template arguments.
pub fn short_kernel(signature: &str) -> String {
    let signature = signature.trim_start_matches("void ").replace("(anonymous namespace)::", "");
    let mut short = String::new();
    let mut template_depth = 0;
    let mut open_parentheses = 0;
    let mut in_lambda = false;

    for c in signature.chars() {
        match c {
            '>' => template_depth -= 1,
            '(' => open_parentheses += 1,
            ')' => open_parentheses -= 1,
            _ => {}
        }

        // A lambda is known by the function that holds it; the rest of that template argument is left out.
        let ends_argument = template_depth <= 1 && open_parentheses <= 0 && (template_depth == 0 || c == ',');
        if c == '(' && template_depth == 1 && short.ends_with(is_in_identifier) {
            in_lambda = true;
        } else if ends_argument {
            in_lambda = false;
        }

        if !in_lambda && template_depth <= 1 {
            match c {
                '(' if template_depth == 0 && !short.is_empty() => break,
                ':' if short.ends_with(':') => remove_namespace(&mut short),
                '<' if template_depth == 1 => short += "<…",
                _ => short.push(c),
            }
        }
        if c == '<' {
            template_depth += 1;
        }
    }
    short
}

fn is_in_identifier(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn remove_namespace(name: &mut String) {
    let length = name.trim_end_matches(|c| is_in_identifier(c) || c == ':').len();
    name.truncate(length);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_of_both_apis_have_their_kinds() {
        for (name, expected) in [
            ("cudaLaunchKernelExC_v11060", CallKind::Launch),
            ("cuLaunchHostFunc", CallKind::HostFunc),
            ("cudaMemcpyAsync_ptsz_v7000", CallKind::Copy),
            ("cuMemcpyDtoH_v2", CallKind::BlockingCopy),
            ("cuCtxSynchronize", CallKind::Sync),
            ("cudaFreeAsync", CallKind::Pool),
            ("cuMemFreeHost", CallKind::Free),
            ("cuMemMap", CallKind::Alloc),
            ("cuMemSetAccess", CallKind::Alloc),
            ("cudaHostRegister_v4000", CallKind::Alloc),
            ("cuMemUnmap", CallKind::Free),
            ("cuMemRelease", CallKind::Free),
            ("cuGreenCtxWaitEvent", CallKind::Wait),
            ("cuStreamBatchMemOp_v2", CallKind::Wait),
            ("cudaWaitExternalSemaphoresAsync_v11020", CallKind::Wait),
            ("cuCtxRecordEvent", CallKind::Record),
            ("cudaMemcpyBatchAsync_v13000", CallKind::Copy),
            ("cudaMemGetInfo_v3020", CallKind::Query),
            ("cudaGraphInstantiateWithFlags_v11040", CallKind::SetUp),
            ("cudaEventQuery", CallKind::Other),
        ] {
            assert_eq!(call_kind(short_function(name)), expected, "{name}");
        }
    }

    #[test]
    fn a_kernel_keeps_what_tells_it_apart() {
        let signature =
            "void at::native::(anonymous namespace)::map<4, at::Add<a::b<float>>>(int, at::Array<char*, 3>)";
        assert_eq!(short_kernel(signature), "map<4, Add<…>>");
        let lambda = "void map<4, at::floor(at::Iter&, int)::{lambda(float)#1}, (bool)1>(int)";
        assert_eq!(short_kernel(lambda), "map<4, floor, (bool)1>");
        assert_eq!(short_kernel("volta_sgemm_128x64_nn"), "volta_sgemm_128x64_nn");
    }
}
