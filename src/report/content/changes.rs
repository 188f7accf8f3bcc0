//! Each fix in the words of the program's own author.

use crate::{
    graph::{
        Fix,
        causes::{Circumstance, Finding},
    },
    trace::{Cause, Trace},
};

/// Parts of the names of PyTorch's operators, ranges and kernels.
const PYTORCH_MARKS: [&str; 5] = ["aten::", "at::native", "autograd::", "DataLoader", "elementwise_kernel"];
/// Parts of the names of the calls with which a program loads code itself.
const EXPLICIT_LOADS: [&str; 2] = ["ModuleLoad", "LibraryLoad"];
/// PyTorch's operators that read a count back from the GPU. Indexing by a mask calls the first.
const DATA_DEPENDENT_SHAPES: [&str; 4] =
    ["aten::nonzero", "aten::masked_select", "aten::unique", "aten::_unique"];

pub const WARM_UP: &str =
    "The program loads this code itself: warm up, by loading it before the work that counts.";

/// What a program is written with.
#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Cuda,
    PyTorch,
}

impl Api {
    pub fn of(trace: &Trace) -> Self {
        let has_mark = trace.names.iter().any(|name| PYTORCH_MARKS.iter().any(|mark| name.contains(mark)));
        if has_mark { Self::PyTorch } else { Self::Cuda }
    }
}

/// A place, with what the user wrote where PyTorch's name for it would not tell them.
pub fn in_users_words(place: &str) -> &str {
    match place {
        "aten::_local_scalar_dense" => "aten::_local_scalar_dense, which .item() calls",
        _ => place,
    }
}

/// No setting of `CUDA_MODULE_LOADING` moves such a call.
pub fn is_explicit_load(call: &str) -> bool {
    EXPLICIT_LOADS.iter().any(|load| call.contains(load))
}

/// The fixes that can take away a finding's waits.
pub fn fixes_for(finding: &Finding) -> &'static [Fix] {
    match finding.circumstance {
        Some(Circumstance::HostWorkAfterSync) => &[Fix::NoSync],
        None | Some(Circumstance::HostWork | Circumstance::NoCalls | Circumstance::MemoryCall) => {
            fixes_for_cause(finding.cause)
        }
        // These have remedies of their own, which no replay tries.
        Some(
            Circumstance::OtherThreads
            | Circumstance::OwnLock
            | Circumstance::NoJob
            | Circumstance::LargeGraph
            | Circumstance::AfterGraph
            | Circumstance::Loading
            | Circumstance::PoolGrowth
            | Circumstance::TimingEvents
            | Circumstance::HasPriority
            | Circumstance::ResidentGrid
            | Circumstance::DriverKernel
            | Circumstance::FunctionAttribute
            | Circumstance::Cooperative
            | Circumstance::ShortFunctions,
        ) => &[],
    }
}

fn fixes_for_cause(cause: Cause) -> &'static [Fix] {
    match cause {
        Cause::PageableCopy => &[Fix::Pinned, Fix::NoSync],
        Cause::HostSync => &[Fix::NoSync],
        Cause::ImplicitSync | Cause::Allocation => &[Fix::NoFree],
        Cause::LegacyStream => &[Fix::OwnStream, Fix::NonBlocking],
        Cause::LaunchBound => &[Fix::HostWork, Fix::Graph],
        Cause::LaunchQueue => &[Fix::Graph],
        Cause::WorkQueue => &[Fix::MoreConnections],
        Cause::LazyLoading => &[Fix::Preloaded],
        Cause::None
        | Cause::EventWait
        | Cause::SmFull
        | Cause::Carveout
        | Cause::GridLimit
        | Cause::CopyEngine
        | Cause::HostFunction
        | Cause::TimeSlicing
        | Cause::PageMigration
        | Cause::Contention
        | Cause::DriverLock
        | Cause::PoolRelease
        | Cause::MpsLimit
        | Cause::Unknown => &[],
    }
}

/// What is amiss, for a fix that no finding leads to.
pub fn problem(fix: Fix) -> &'static str {
    match fix {
        Fix::CopyStream => "Copies and kernels take turns in one stream.",
        Fix::Graph => {
            "Kernels are launched one by one. A graph costs the host less, has shorter gaps between its kernels, \
             and bypasses the work queues."
        }
        Fix::HostWork => "The thread that issues work also does long work of its own.",
        Fix::MoreConnections => "Streams share hardware work queues.",
        Fix::NoFree => "Memory is freed between launches, which waits for the whole device.",
        Fix::NoSync => "The host stops to wait for the GPU, and issues nothing meanwhile.",
        Fix::NonBlocking | Fix::OwnStream => "Work on the legacy default stream fences the other streams.",
        Fix::Pinned => "Copies of pageable memory are slow, and hold the host.",
        Fix::Balance
        | Fix::BatchCopies
        | Fix::OverlapCollectives
        | Fix::Reuse
        | Fix::SideCallback
        | Fix::Streams => fix.assumes(),
        Fix::Preloaded => "Code is loaded in the midst of the work.",
    }
}

/// What to write. `site` is the function and the place that have the most to change.
pub fn change(fix: Fix, api: Api, site: &str) -> &'static str {
    match (fix, api) {
        (Fix::CopyStream, Api::Cuda) => {
            "Copy in a stream of its own, into a second buffer, and order the kernels with cudaStreamWaitEvent."
        }
        (Fix::CopyStream, Api::PyTorch) => {
            "Copy under a second torch.cuda.Stream with non_blocking=True, and order the two with wait_stream."
        }
        (Fix::Graph, Api::Cuda) => {
            "Capture the launches once (cudaStreamBeginCapture), and replay them with cudaGraphLaunch."
        }
        (Fix::Graph, Api::PyTorch) => {
            "Capture the step with torch.cuda.graph, or use torch.compile(mode=\"reduce-overhead\")."
        }
        (Fix::HostWork, _) if site.contains("DataLoader") => {
            "Load in worker processes: give the DataLoader num_workers, or more of them, and persistent_workers=True."
        }
        (Fix::HostWork, Api::Cuda) => "Do that work on another thread, ahead of when it is needed.",
        (Fix::HostWork, Api::PyTorch) => {
            "Do that work ahead of time in another thread or process; for data, a DataLoader with num_workers."
        }
        (Fix::MoreConnections, _) => "Set CUDA_DEVICE_MAX_CONNECTIONS=32 before the program starts.",
        (Fix::NoFree, Api::Cuda) => "Keep the buffers, or use cudaMallocAsync and cudaFreeAsync.",
        (Fix::NoFree, Api::PyTorch) => {
            "Drop torch.cuda.empty_cache() from the loop, so that memory is reused."
        }
        (Fix::NoSync, _) if site.contains("LaunchKernel") => {
            "Every launch waits for its kernel: unset CUDA_LAUNCH_BLOCKING."
        }
        (Fix::NoSync, _) if DATA_DEPENDENT_SHAPES.iter().any(|operator| site.contains(operator)) => {
            "That operator waits to learn the size of its result. Keep shapes fixed: use torch.where, or \
             multiply by the mask."
        }
        (Fix::NoSync, Api::Cuda) => {
            "Issue all the work before waiting: order it with events, and copy with cudaMemcpyAsync, into \
             pinned memory for a download."
        }
        (Fix::NoSync, Api::PyTorch) => {
            "Keep results on the GPU: move .item(), .cpu() and synchronize() out of the loop, and copy with \
             non_blocking=True."
        }
        (Fix::NonBlocking, _) => {
            "Create the streams with cudaStreamCreateWithFlags(cudaStreamNonBlocking). That ends the fence, so \
             work on the default stream that shares their data must move to them, or wait for an event."
        }
        (Fix::OwnStream, Api::Cuda) => {
            "Give that work its neighbours' stream: in the launch, or for a library with cublasSetStream or its like."
        }
        (Fix::OwnStream, Api::PyTorch) => {
            "Issue that work under torch.cuda.stream(…) too; an extension must launch on \
             at::cuda::getCurrentCUDAStream()."
        }
        (Fix::Pinned, Api::Cuda) => "Use pinned host memory (cudaMallocHost or cudaHostRegister).",
        (Fix::Pinned, Api::PyTorch) => {
            "Use pinned host memory: pin_memory=True in the DataLoader, or where the tensor is made."
        }
        (
            Fix::Balance
            | Fix::BatchCopies
            | Fix::OverlapCollectives
            | Fix::Reuse
            | Fix::SideCallback
            | Fix::Streams,
            _,
        ) => fix.assumes(),
        (Fix::Preloaded, _) if is_explicit_load(site) => WARM_UP,
        (Fix::Preloaded, _) => "Launch each kernel once beforehand, or set CUDA_MODULE_LOADING=EAGER.",
    }
}
