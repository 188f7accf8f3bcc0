//! What the names of libraries' functions and kernels tell the diagnosis.

/// The name of the call that stands for a wait which a library makes by itself.
pub const LIBRARY_SYNC: &str = "the library's own wait";
/// Parts of the names of PyTorch's own operators and ranges. Their time is a part of issuing a step.
const OPERATORS: &[&str] = &["::", "Optimizer.", "Backward", "Torch"];
/// Of the functions in which a thread waits for workers that prepare its input,
const WORKERS: &[&str] =
    &["_MultiProcessingDataLoaderIter", "DataLoaderIter.__next__", "Future.result", "Iterator.next"];
/// and of those in which it waits for a message, in lower case.
const MESSAGES: &[&str] =
    &["queue.get", "socket", "selector", "asyncio", "run_forever", "recv", "accept", "uvicorn", "grpc"];
/// Of those in which JAX waits for the GPU, with no CUDA call.
const GPU_WAITS: &[&str] =
    &["device_get", "block_until_ready", "ArrayImpl._value", "ArrayImpl.__", "ArrayImpl.item"];
/// Of the functions of NVIDIA's libraries that make or destroy a plan or a handle, or study a matrix,
const SETTING_UP: &[&str] = &["Create", "Destroy", "Plan", "_analysis", "_preprocess", "Heuristic"];
/// and of those that make or destroy a module.
const MODULE_SET_UPS: &[&str] = &["nvrtcCompile", "cuModuleLoad", "cuModuleUnload"];
const TRYING_KERNELS: &[&str] = &["cudnnFind", "do_bench"];
/// Of the operators that read a count back from the GPU, to size their result. Indexing by a mask calls the first,
/// which launches the last once it has the count.
const GIVING_SHAPES: &[&str] =
    &["nonzero", "masked_select", "unique", "repeat_interleave", "DeviceCompactInitKernel"];
const NATIVE_LIBRARIES: &[&str] = &[
    "cub::", "thrust::", "cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "cutensor", "npp",
    "nvjpeg",
];
const LIBRARY_KERNELS: &[&str] =
    &["cublas", "gemm", "gemv", "cutlass", "nvjet", "cusolver", "cusparse", "cudnn", "fft", "trsm"];
/// Of the kernels that do one small thing to every element, in PyTorch, CuPy and Thrust, in lower case,
const FUSABLE: &[&str] = &["elementwise", "reduce_kernel", "softmax", "cupy_", "transform_kernel"];
/// and of those that XLA makes for JAX.
const COMPILED: &[&str] = &["_fusion", "wrapped_"];
const F32_PRODUCTS: &[&str] = &["sgemm", "f32f32_f32f32_f32"];
const TENSOR_CORES: &[&str] = &["tf32", "tensor", "s1688", "s16816"];

fn has_any(name: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| name.contains(part))
}

pub fn is_operator(range: &str) -> bool {
    has_any(range, OPERATORS)
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Awaited {
    Gpu,
    Workers,
    Message,
}

/// What a thread waits for, if it waits in this function.
pub fn awaited_in(function: &str) -> Option<Awaited> {
    if has_any(function, GPU_WAITS) {
        Some(Awaited::Gpu)
    } else if has_any(function, WORKERS) && !function.contains("SingleProcess") {
        Some(Awaited::Workers)
    } else {
        has_any(&function.to_lowercase(), MESSAGES).then_some(Awaited::Message)
    }
}

/// Whether a thread that waits in this function has made something for which a queue has no room yet.
pub fn hands_over(function: &str) -> bool {
    function.ends_with("Queue.put")
}

/// Whether a function is PyTorch's DataLoader's, or a dataset's.
pub fn is_loader(function: &str) -> bool {
    has_any(function, &["DataLoader", "__getitem__"])
}

/// Whether a CUDA function captures, builds, launches or destroys a graph.
pub fn is_of_graph(function: &str) -> bool {
    has_any(function, &["Graph", "Capture"]) || function.ends_with(super::names::CAPTURED)
}

pub fn instantiates(function: &str) -> bool {
    function.contains("GraphInstantiate")
}

/// Whether a function makes or destroys something that could be kept.
pub fn sets_up(function: &str) -> bool {
    let is_c_library = is_native_library(function) && !function.contains("::");
    (is_c_library && has_any(function, SETTING_UP))
        || MODULE_SET_UPS.iter().any(|start| function.starts_with(start))
}

/// Whether a Python library's function builds an object, or compiles one.
pub fn builds(function: &str) -> bool {
    [".__init__", ".compile", ".from_pretrained"].iter().any(|end| function.ends_with(end))
}

/// Whether a library's function compiles, and so launches only to try kernels out.
pub fn compiles(function: &str) -> bool {
    function.ends_with(".compile") || has_any(function, TRYING_KERNELS)
}

/// The library of a function of NVIDIA's: `curand` for `curandGenerateNormal`.
pub fn library_of(function: &str) -> &str {
    function.split(|letter: char| letter.is_ascii_uppercase()).next().unwrap_or(function)
}

pub fn gives_shape(operator: &str) -> bool {
    has_any(operator, GIVING_SHAPES) && !operator.contains(".py:")
}

pub fn syncs_device(function: &str) -> bool {
    has_any(function, &["Device", "Ctx", "Thread"])
}

pub fn syncs_event(function: &str) -> bool {
    function.contains("Event")
}

pub fn is_batch_copy(function: &str) -> bool {
    function.contains("Batch")
}

/// Whether a function is of one of NVIDIA's libraries, which take their stream as an argument.
pub fn is_native_library(function: &str) -> bool {
    NATIVE_LIBRARIES.iter().any(|start| function.starts_with(start))
}

pub fn is_library_kernel(kernel: &str) -> bool {
    has_any(kernel, LIBRARY_KERNELS)
}

pub fn is_collective(kernel: &str) -> bool {
    super::names::collective_pattern(kernel).is_some()
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum KernelFamily {
    Fusable,
    /// XLA has fused all that it could, of what it was given at once.
    Compiled,
    /// A matrix product in f32 that uses no tensor cores.
    PlainF32Product,
    Other,
}

pub fn kernel_family(kernel: &str) -> KernelFamily {
    let kernel = kernel.to_lowercase();
    if has_any(&kernel, F32_PRODUCTS) && !has_any(&kernel, TENSOR_CORES) {
        KernelFamily::PlainF32Product
    } else if kernel.starts_with("triton") || kernel.starts_with("gemm_fusion") {
        KernelFamily::Other
    } else if has_any(&kernel, COMPILED) {
        KernelFamily::Compiled
    } else if has_any(&kernel, FUSABLE) {
        KernelFamily::Fusable
    } else {
        KernelFamily::Other
    }
}
