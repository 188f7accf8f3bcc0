//! How to make each change, in the words of the library that the program uses. This file is only the table:
//! [`super::library`] gathers the signs, and takes the first recipe whose signs all hold.
//!
//! A recipe tells users to remove a call only where the signs show that it is theirs. `{inside}` stands for
//! the library function, `{workers}` for the loaders that would keep up, `{at_once}` for a sentence on that if it
//! takes several, and `{gain}` for the fix's gain.

use super::causes::{EXPLICIT_LOADS, LOAD_EAGERLY, WARM_UP};
use crate::graph::{Fix, HintName, Kind};
use Library::{CuPy, Cublas, Cufft, Jax, Numba, PyTorch, Thrust};
use Sign::{At, Calls, Doing, Has, In, InLibrary, Launches, Uses};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Library {
    PyTorch,
    Jax,
    CuPy,
    Numba,
    Thrust,
    Cublas,
    Cufft,
}

/// Parts of the names of each one's functions, operators and kernels. A framework's user calls none of the
/// libraries beneath it, so it stands for the whole program.
pub const FRAMEWORKS: &[(Library, &[&str])] = &[
    (
        PyTorch,
        &[
            "torch.",
            "aten::",
            "at::native",
            "autograd::",
            "ProfilerStep",
            "DataLoader",
            "elementwise_kernel",
            "triton_poi_",
        ],
    ),
    (
        Jax,
        &[
            "jax.",
            "gemm_fusion",
            "input_reduce_fusion",
            "loop_add_fusion",
            "loop_multiply_fusion",
            "wrapped_add",
        ],
    ),
    (CuPy, &["cupy.", "cupy_"]),
    (Numba, &["numba.", "cudapy"]),
];
/// These stand only for the lines that call them.
pub const NATIVE_LIBRARIES: &[(Library, &[&str])] = &[
    (
        Thrust,
        &["thrust::", "DeviceRadixSort", "DeviceMergeSort", "DeviceScan", "DeviceReduce", "DeviceSelect"],
    ),
    (Cublas, &["cublas", "xmma_gemm", "nvjet_", "sgemm_", "dgemm_"]),
    (Cufft, &["cufft", "regular_fft", "vector_fft"]),
];

/// What must be true of a place for a recipe to fit. A list is of parts of names, and any one will do.
#[derive(Debug, Clone, Copy)]
pub enum Sign {
    Uses(Library),
    /// The user's own file, line and function.
    At(&'static [&'static str]),
    /// The library function, or the operator or range that a profiler names.
    In(&'static [&'static str]),
    /// The place had called some library function, so what happens there is not the user's own call.
    InLibrary,
    /// The CUDA function.
    Calls(&'static [&'static str]),
    /// A kernel that the place launches.
    Launches(&'static [&'static str]),
    /// What the thread does there.
    Doing(Kind),
    /// A name anywhere in the trace.
    Has(&'static [&'static str]),
}

pub type Recipe = (&'static [Sign], &'static str);

const LOADER: Sign = In(&["DataLoader"]);
const OPERATOR: Sign = In(&["aten::"]);
const COMPILED: Sign = Has(&["triton_poi_", "triton_red_", "triton_per_"]);
const SHARDED: Sign = Has(&["FSDP", "FullyShardedDataParallel", "ReduceScatter"]);
const HOST_MEMORY: Sign =
    Calls(&["HostAlloc", "MallocHost", "AllocHost", "FreeHost", "HostRegister", "HostUnregister"]);

const MORE_WORKERS: &str = "The DataLoader has workers, and the loop waits for them: give it about {gain} as many, \
                            or make each sample cheaper to load.";
const ADD_WORKERS: &str = "Load in worker processes: it takes about num_workers={workers}, with persistent_workers=True. \
                           If the data fits in memory, build the batches once instead.";
const KEEP_JAX_ARRAYS: &str = "Keep results as JAX arrays, and fetch them (jax.device_get, float(), print) after the \
                               loop, or every so many steps.";
const DEVICE_POINTER_MODE: &str = "cuBLAS waits to hand a scalar to the host: set CUBLAS_POINTER_MODE_DEVICE with \
                                   cublasSetPointerMode, and keep the scalars on the GPU.";

/// The last recipe of each has no signs, and is for plain CUDA.
pub fn for_fix(fix: Fix) -> &'static [Recipe] {
    match fix {
        Fix::Balance => &[
            (
                &[Uses(PyTorch)],
                "Give every rank as much work in a step: with DDP or FSDP, batch by tokens or bucket \
                by length in the sampler; in a pipeline, move layers off the slowest stage.",
            ),
            (
                &[],
                "Deal the work out by its cost, so that every rank reaches the collective at the same time.",
            ),
        ],
        Fix::BatchCopies => &[
            (
                &[Uses(PyTorch)],
                "Join the small tensors with torch.cat or torch.stack, copy once, and take views.",
            ),
            (&[Uses(Jax)], "Pack the small arrays into one, move that once, and slice it inside jax.jit."),
            (&[Uses(CuPy)], "Pack the small arrays into one, copy that once, and take views of it."),
            (&[Uses(Numba)], "Pack the small arrays into one, copy that once, and take slices of it."),
            (
                &[],
                "Pack the data into one buffer, pinned if it is the host's, and copy it once. Or use cudaMemcpy2DAsync for a \
                regular stride, or hand the list to cudaMemcpyBatchAsync.",
            ),
        ],
        Fix::CopyStream => &[
            (
                &[Uses(PyTorch)],
                "Copy the next data under a second torch.cuda.Stream with non_blocking=True, and \
                order the two with wait_stream.",
            ),
            (&[Uses(Jax)], "Start the next batch's jax.device_put before the step that uses this one."),
            (
                &[Uses(CuPy)],
                "Copy under a second cupy.cuda.Stream, into a second buffer, and order the two with \
                wait_event.",
            ),
            (
                &[Uses(Numba)],
                "Give the copies a cuda.stream() of their own and a second buffer, and order the \
                kernels with cuda.event().",
            ),
            (
                &[],
                "Use cudaMemcpyAsync in a second stream, with two buffers, and order the kernels with cudaStreamWaitEvent.",
            ),
        ],
        Fix::Graph => &[
            (
                &[Uses(PyTorch), In(&["generate"])],
                "Generation needs a static cache (cache_implementation=\"static\"); \
                then compile the model's forward with mode=\"reduce-overhead\".",
            ),
            (
                &[Uses(PyTorch), COMPILED],
                "Give torch.compile mode=\"reduce-overhead\", or capture the step with \
                torch.cuda.graph.",
            ),
            (
                &[Uses(PyTorch)],
                "Capture the step with torch.cuda.graph, or use torch.compile(mode=\"reduce-overhead\").",
            ),
            (
                &[Uses(Jax)],
                "Put the whole step in one jax.jit, which also fuses its kernels, and so can gain far more. If it is in \
                one, run several steps in each call with jax.lax.scan.",
            ),
            (
                &[Uses(CuPy)],
                "Capture the step once with Stream.begin_capture and end_capture, and launch that graph.",
            ),
            (
                &[Uses(Numba)],
                "Numba has no graphs of its own: launch on a stream that CuPy or cuda.core captures, or \
                move the loop into the kernel.",
            ),
            (&[], "Record the launches once (cudaStreamBeginCapture), and replay them with cudaGraphLaunch."),
        ],
        Fix::HostWork => &[
            (
                &[Doing(Kind::Gc)],
                "That is Python's garbage collector: call gc.freeze() after set-up, or gc.disable() \
                and collect at a time of your choosing.",
            ),
            (
                &[Doing(Kind::Gil)],
                "Another thread holds Python's lock meanwhile: move that thread's work to a process.",
            ),
            (
                &[Doing(Kind::Preempted)],
                "The thread has no core to run on: use fewer workers or threads \
                (OMP_NUM_THREADS), or give the job more cores.",
            ),
            (
                &[In(&["torch.save", "save_pretrained", "save_checkpoint", "save_file", "checkpoint.save"])],
                "Save asynchronously: copy the state to the CPU and write it from another thread, or use \
                torch.distributed.checkpoint.async_save.",
            ),
            (&[In(&["_MultiProcessingDataLoaderIter"])], MORE_WORKERS),
            (&[LOADER, Doing(Kind::Waiting)], MORE_WORKERS),
            (&[LOADER], ADD_WORKERS),
            (
                &[Uses(PyTorch), In(&["Trainer."]), Doing(Kind::Waiting)],
                "The trainer waits, most likely for its DataLoader's workers: give it about {gain} as many, or make \
                 each sample cheaper to load.",
            ),
            (
                &[Uses(PyTorch), In(&["generate"]), Doing(Kind::Host)],
                "That is Python running the model token by token, which no other thread can do ahead: use a \
                 static cache with torch.compile, or generate for a larger batch.",
            ),
            (
                &[Uses(PyTorch), In(&[".forward", ".backward"]), Doing(Kind::Host)],
                "That is Python running the model, which no other thread can do ahead: use torch.compile, or \
                 a larger batch.",
            ),
            (&[Uses(PyTorch), At(&["in __getitem__", "in collate"])], ADD_WORKERS),
            (&[In(&["jax.device_get"])], KEEP_JAX_ARRAYS),
            (
                &[Doing(Kind::Io)],
                "The thread reads or writes a file: read ahead, or write behind, on another thread.",
            ),
            (
                &[Doing(Kind::Waiting)],
                "The thread sleeps, or waits for another thread or process: make that one \
                faster, or ask it earlier.",
            ),
            (
                &[Uses(Jax), In(&["grad", "jax.numpy", "__call__", "Module.apply", "optax."])],
                "That is JAX dispatching \
                operations one by one: put the whole step in one jax.jit.",
            ),
            (
                &[Uses(Jax)],
                "If that is JAX running operations one by one, put the whole step in one jax.jit. \
                Otherwise do the work ahead of time, in another thread or process.",
            ),
            (
                &[Uses(PyTorch)],
                "Do that work ahead of time, in another thread or process, or do less of it.{at_once}",
            ),
            (&[], "Do that work on another thread, ahead of when it is needed.{at_once}"),
        ],
        Fix::MoreConnections => &[(&[], "Set CUDA_DEVICE_MAX_CONNECTIONS=32 before the program starts.")],
        Fix::NoFree => &[
            (
                &[Uses(PyTorch), HOST_MEMORY],
                "Pin the host buffers once, and copy each step's data into them.",
            ),
            (&[Uses(CuPy), HOST_MEMORY], "Make the pinned arrays once (cupyx.empty_pinned), and reuse them."),
            (&[Uses(Numba), HOST_MEMORY], "Make the pinned arrays once (cuda.pinned_array), and reuse them."),
            (
                &[HOST_MEMORY],
                "Allocate the pinned buffers once, and reuse them: pinning is slow, and a stream's \
                memory pool is for device memory.",
            ),
            (
                &[Uses(PyTorch), In(&["empty_cache"])],
                "Take torch.cuda.empty_cache() out of the loop, so that memory \
                is reused.",
            ),
            (
                &[Uses(PyTorch), OPERATOR],
                "PyTorch's own operators allocate and free here: unset \
                PYTORCH_NO_CUDA_MEMORY_CACHING if it is set. If not, memory is nearly full: use less.",
            ),
            (
                &[Uses(PyTorch), InLibrary],
                "It is {inside} that makes PyTorch give memory back. Unset \
                PYTORCH_NO_CUDA_MEMORY_CACHING if it is set; if the library clears the cache, as offloading does, \
                turn that off or keep more on the GPU.",
            ),
            (
                &[Uses(PyTorch), At(&[".py:"])],
                "PyTorch gives its cached memory back there: the line or a library beneath it clears \
                the cache, memory is nearly full, or PYTORCH_NO_CUDA_MEMORY_CACHING is set. Let it keep the memory.",
            ),
            (
                &[Uses(PyTorch)],
                "PyTorch gives its cached memory back. If your own loop calls torch.cuda.empty_cache(), take \
                that out; otherwise a library does, or memory is nearly full.",
            ),
            (
                &[Uses(Jax)],
                "Leave XLA_PYTHON_CLIENT_ALLOCATOR unset, so that JAX keeps its memory in a pool.",
            ),
            (
                &[Uses(CuPy), In(&["free_all_blocks"])],
                "Take free_all_blocks() out of the loop, so that memory is reused.",
            ),
            (
                &[Uses(CuPy)],
                "Let CuPy's memory pool keep its blocks, and write results into kept arrays with out=.",
            ),
            (
                &[Uses(Numba)],
                "Make the device arrays once, with cuda.device_array, and pass those: a kernel that is \
                given a NumPy array allocates and frees in every call.",
            ),
            (
                &[Uses(Thrust)],
                "Thrust allocates and frees temporary storage in every call: pass a caching allocator, \
                as thrust::cuda::par(alloc), or par_nosync(alloc), which also drops its wait.",
            ),
            (
                &[Uses(Cufft), In(&["Plan", "Destroy"])],
                "That memory is the plan's: make the plan once, and keep it.",
            ),
            (
                &[Uses(Cublas), In(&["Create", "Destroy"])],
                "That memory is the handle's: create the handle once, and \
                keep it.",
            ),
            (
                &[InLibrary],
                "It is {inside} that allocates and frees: keep its objects from step to step, or give it a \
                workspace of yours.",
            ),
            (&[], "Keep the buffers, or use cudaMallocAsync and cudaFreeAsync."),
        ],
        Fix::NoSync => &[
            (&[Calls(&["LaunchKernel"])], "Every launch waits for its kernel: unset CUDA_LAUNCH_BLOCKING."),
            (
                &[Uses(PyTorch), In(&["nonzero", "masked_select", "unique"])],
                "That operator waits to learn the size of its result. \
                Keep shapes fixed: use torch.where, or multiply by the mask.",
            ),
            (&[Uses(PyTorch), In(&["synchronize"])], DROP_SYNCHRONIZE),
            (
                &[Uses(PyTorch), In(&["GradScaler"])],
                "GradScaler reads the gradients' check back: give the optimizer \
                fused=True, or use bf16, which needs no scaler.",
            ),
            (
                &[Uses(PyTorch), In(&["Optimizer.step"])],
                "The optimizer reads values back from the GPU: give it \
                fused=True, or capturable=True.",
            ),
            (&[Uses(PyTorch), In(&["aten::", "Tensor."])], KEEP_ON_GPU),
            (
                &[Uses(PyTorch), InLibrary],
                "The wait is inside {inside}: give it inputs that are on the GPU already, \
                use its option that skips the check or the read, or call it less often.",
            ),
            (&[Uses(PyTorch), Calls(&["DeviceSynchronize"])], DROP_SYNCHRONIZE),
            (&[Uses(PyTorch)], KEEP_ON_GPU),
            (&[Uses(Jax)], KEEP_JAX_ARRAYS),
            (
                &[Uses(CuPy)],
                "Keep results as CuPy arrays: .get(), float() and an `if` on an array all wait. Read them \
                after the loop, or every so many steps.",
            ),
            (
                &[Uses(Numba)],
                "Pass device arrays and a stream: a kernel that is given a NumPy array copies it back \
                and waits. Call copy_to_host after the loop.",
            ),
            (&[In(&["cublas"])], DEVICE_POINTER_MODE),
            (
                &[Uses(Cublas), Launches(&["dot_kernel", "nrm2_kernel", "asum_kernel", "iamax_kernel"])],
                DEVICE_POINTER_MODE,
            ),
            (
                &[In(&[
                    "thrust::reduce",
                    "thrust::transform_reduce",
                    "thrust::inner_product",
                    "thrust::count",
                    "_element",
                ])],
                "{inside} waits to return its result: use CUB's DeviceReduce, which leaves it on the GPU.",
            ),
            (
                &[Uses(Thrust)],
                "Thrust waits at the end of every algorithm: pass the policy thrust::cuda::par_nosync.",
            ),
            (
                &[InLibrary],
                "The wait is inside {inside}: use its asynchronous form if it has one, or call it less often.",
            ),
            (
                &[],
                "Issue all the work before waiting: order it with events, and copy with cudaMemcpyAsync, into \
                pinned memory for a download.",
            ),
        ],
        Fix::NonBlocking => &[
            (
                &[Uses(CuPy)],
                "Create the streams with cupy.cuda.Stream(non_blocking=True). Work on the default stream \
                that shares their data must then move to them, or wait for an event.",
            ),
            (
                &[],
                "Create the streams with cudaStreamCreateWithFlags(cudaStreamNonBlocking). That ends the fence, so \
                work on the default stream that shares their data must move to them, or wait for an event.",
            ),
        ],
        Fix::OverlapCollectives => &[
            (
                &[Uses(PyTorch), SHARDED],
                "Shard each layer by itself (fully_shard on each block, or an \
                auto_wrap_policy), and turn FSDP's prefetching on.",
            ),
            (
                &[Uses(PyTorch)],
                "Reduce in several buckets: lower DDP's bucket_cap_mb. For a collective of your own, \
                start each part with async_op=True as it becomes ready.",
            ),
            (
                &[],
                "Split the collective, and start each part in a second stream, behind an event, once its data is ready.",
            ),
        ],
        Fix::OwnStream => &[
            (
                &[Uses(PyTorch)],
                "Issue that work under torch.cuda.stream(…) too; an extension must launch on \
                at::cuda::getCurrentCUDAStream(), and give it to a cuBLAS handle of its own with cublasSetStream.",
            ),
            (&[Uses(CuPy)], "Issue that work inside its neighbours' `with stream:` block."),
            (
                &[Uses(Numba)],
                "Pass its neighbours' stream: kernel[grid, block, stream], and stream= in a copy.",
            ),
            (
                &[Calls(&["Symbol"])],
                "Use cudaMemcpyToSymbolAsync or cudaMemcpyFromSymbolAsync, in the stream of the \
                kernel that uses the symbol.",
            ),
            (&[Calls(&["Memcpy", "Memset"])], "Use that call's Async form, in its neighbours' stream."),
            (&[In(&["cub::"])], "Give {inside} its neighbours' stream, as its last argument."),
            (&[Uses(Thrust)], "Give Thrust its neighbours' stream, with thrust::cuda::par.on(stream)."),
            (&[Uses(Cublas)], "Give the handle its neighbours' stream, with cublasSetStream."),
            (&[Uses(Cufft)], "Give the plan its neighbours' stream, with cufftSetStream."),
            (
                &[],
                "Give that work its neighbours' stream: in the launch, or for a library with cublasSetStream or its like.",
            ),
        ],
        Fix::Pinned => &[
            (&[Uses(PyTorch), OPERATOR], PIN_TENSORS),
            (
                &[Uses(PyTorch), InLibrary],
                "It is {inside} that copies: hand it pinned tensors, with .pin_memory() once \
                beforehand, or pin_memory=True in a DataLoader.",
            ),
            (&[Uses(PyTorch)], PIN_TENSORS),
            (
                &[Uses(Jax)],
                "Move the data once with jax.device_put, or keep it in the memory kind \"pinned_host\".",
            ),
            (
                &[Uses(CuPy)],
                "Make the host arrays with cupyx.empty_pinned, and copy with .set() and .get(out=…).",
            ),
            (&[Uses(Numba)], "Make the host arrays with cuda.pinned_array."),
            (&[], "Use pinned host memory (cudaMallocHost or cudaHostRegister)."),
        ],
        Fix::Preloaded => &[
            (&[In(&["cufftPlan", "cufftMakePlan"])], KEEP_THE_PLAN),
            (&[Calls(EXPLICIT_LOADS)], WARM_UP),
            (&[], LOAD_EAGERLY),
        ],
        Fix::Reuse => &[
            (
                &[Calls(&["GraphInstantiate", "GraphExecDestroy", "GraphDestroy"])],
                "Instantiate the graph once. When \
                its arguments change, update it with cudaGraphExecUpdate.",
            ),
            (
                &[Calls(&["MemGetInfo", "GetDeviceProperties"]), InLibrary],
                "It is {inside} that asks the driver: call \
                it once before the loop, or less often.",
            ),
            (
                &[Calls(&["MemGetInfo", "GetDeviceProperties"])],
                "Ask once before the loop, and keep the answer.",
            ),
            (
                &[Uses(CuPy), In(&["fft"])],
                "Keep the plan: leave CuPy's plan cache on, or make one with get_fft_plan.",
            ),
            (&[Uses(CuPy), Calls(EXPLICIT_LOADS)], "Make the RawKernel or RawModule once, outside the loop."),
            (&[Uses(Numba), Calls(EXPLICIT_LOADS)], "Define the @cuda.jit kernel once, outside the loop."),
            (&[Uses(Jax), Calls(EXPLICIT_LOADS)], JIT_ONCE),
            (&[Uses(Jax), In(&[".compile"])], JIT_ONCE),
            (&[In(&["DataLoaderIter.__init__"])], "Give the DataLoader persistent_workers=True."),
            (
                &[In(&[".__init__", ".from_pretrained"])],
                "That is {inside}: build the object once, before the loop.",
            ),
            (
                &[In(&["_analysis", "_preprocess"])],
                "Call {inside} once for each matrix, and keep its descriptor.",
            ),
            (&[Uses(Cufft)], KEEP_THE_PLAN),
            (
                &[In(&[
                    "cublasCreate",
                    "cublasDestroy",
                    "cusolverDnCreate",
                    "cusparseCreate",
                    "cudnnCreate",
                ])],
                "Create the handle once for each thread, and keep it.",
            ),
            (
                &[InLibrary],
                "It is {inside} that sets this up: call it once before the loop, and keep what it gives.",
            ),
            (&[], "Create it once before the loop, and destroy it after."),
        ],
        Fix::SideCallback => &[
            (
                &[Uses(CuPy)],
                "Call launch_host_func on a second stream, which waits for an event of the first.",
            ),
            (&[], "Launch the host function in a second stream, which waits for an event of the first."),
        ],
        Fix::Streams => &[
            (
                &[Uses(PyTorch)],
                "Run each independent part under a torch.cuda.Stream of its own, or batch the parts \
                into one call.",
            ),
            (&[Uses(Jax)], "JAX picks its own streams: batch the independent parts with jax.vmap."),
            (
                &[Uses(CuPy)],
                "Run each independent part under a cupy.cuda.Stream(non_blocking=True) of its own.",
            ),
            (&[Uses(Numba)], "Give each independent part a cuda.stream(): kernel[grid, block, stream]."),
            (
                &[Uses(Thrust)],
                "Give each independent part a stream, with thrust::cuda::par_nosync.on(stream).",
            ),
            (
                &[Uses(Cublas)],
                "Give each independent part a stream with cublasSetStream, or use a batched routine.",
            ),
            (
                &[Uses(Cufft)],
                "Give each independent part a plan and a stream (cufftSetStream), or batch them with \
                cufftPlanMany.",
            ),
            (
                &[],
                "Create a stream for each independent part (cudaStreamCreate). For threads, nvcc's \
                --default-stream per-thread does that.",
            ),
        ],
    }
}

const KEEP_ON_GPU: &str = "Keep results on the GPU: read them (.item(), .cpu()) after the loop, index with no masks, \
                           and upload with non_blocking=True.";
const DROP_SYNCHRONIZE: &str =
    "Take that synchronize() out of the loop: PyTorch orders a stream's work by itself.";
const PIN_TENSORS: &str =
    "Use pinned host memory: pin_memory=True in the DataLoader, or where the tensor is made.";
const JIT_ONCE: &str = "JAX compiles again in every step: call jax.jit once, outside the loop, and keep shapes and \
                        static arguments fixed.";
const KEEP_THE_PLAN: &str = "Make the cuFFT plan once for each size, and keep it.";

/// For a hint, [`Sign::In`] is of its greatest kernel.
pub fn for_hint(hint: HintName) -> &'static [Recipe] {
    match hint {
        HintName::Fuse => &[
            (&[Uses(PyTorch), In(&["multi_tensor_apply"])], "Give the optimizer fused=True."),
            (
                &[Uses(PyTorch), COMPILED],
                "These lines run outside the compiled code: bring them in, and look for graph \
                breaks with TORCH_LOGS=graph_breaks.",
            ),
            (&[Uses(PyTorch), Has(&["flash_fwd", "fmha", "sdpa"])], "Run those lines under torch.compile."),
            (
                &[Uses(PyTorch), Launches(&["softmax", "SoftMax"])],
                "Run those lines under torch.compile, and replace \
                attention that is written out with scaled_dot_product_attention.",
            ),
            (&[Uses(PyTorch)], "Run those lines under torch.compile."),
            (&[Uses(Jax)], "Put the whole step in one jax.jit, so that XLA can fuse its operations."),
            (&[Uses(CuPy)], "Join the operations with @cupy.fuse, or in one ElementwiseKernel."),
            (&[Uses(Numba)], "Join the operations in one @cuda.jit kernel."),
            (&[Uses(Thrust)], "Join the passes with transform iterators, or thrust::transform_reduce."),
            (&[], "Join the kernels, so that the data goes through memory once."),
        ],
        HintName::TensorCores => &[
            (
                &[Uses(PyTorch)],
                "Allow TF32 with torch.set_float32_matmul_precision(\"high\"), or run under \
                torch.autocast with bf16. Both round more.",
            ),
            (
                &[Uses(Jax)],
                "Set jax_default_matmul_precision to \"tensorfloat32\", or compute in bfloat16. Both round more.",
            ),
            (&[Uses(CuPy)], "Set CUPY_TF32=1, or compute in float16. Both round more."),
            (
                &[],
                "Allow TF32 with cublasSetMathMode(CUBLAS_TF32_TENSOR_OP_MATH), or use bf16. Both round more.",
            ),
        ],
        HintName::LargerBatch => &[
            (&[Uses(PyTorch)], "Raise the batch size: the same launches then do more work."),
            (&[Uses(Jax)], "Raise the batch size, or batch the calls with jax.vmap."),
            (
                &[Uses(Cublas)],
                "Give each call more work, with a batched routine such as cublasGemmStridedBatchedEx.",
            ),
            (&[Uses(Cufft)], "Give each call more work, with a batch in cufftPlanMany."),
            (&[], "Give each launch more work, by taking several items at once."),
        ],
        HintName::LargerGrid => &[
            (
                &[Uses(PyTorch)],
                "Give that operator more rows to work on at once, or split its long dimension.",
            ),
            (&[Uses(Jax)], "Give that operation more rows to work on at once, or split its long dimension."),
            (&[], "Spread that kernel's work over more blocks: at least one for each SM."),
        ],
        HintName::LessTransfer => &[
            (
                &[Uses(PyTorch)],
                "Keep the tensors on the GPU between steps, or send a smaller type and convert it there.",
            ),
            (&[Uses(Jax)], "Move the data once with jax.device_put, and keep results as JAX arrays."),
            (&[Uses(CuPy)], "Keep the data as CuPy arrays between steps, with no round trip through NumPy."),
            (
                &[Uses(Numba)],
                "Move the data once with cuda.to_device, and pass device arrays to the kernels.",
            ),
            (&[], "Keep the data on the GPU between steps, or send less of it."),
        ],
    }
}
