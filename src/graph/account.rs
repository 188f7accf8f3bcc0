//! Where a program's time goes: its phases and steps, its critical path, and hints. Records save these.

use serde::{Deserialize, Serialize};

use crate::base::{keyword::keywords, units::Ns};

/// A stretch in which the program repeats a step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    /// From the first GPU work of the file, as `--from` counts.
    pub from_ns: Ns,
    pub span_ns: Ns,
    pub steps: usize,
    /// Their mean time as traced, with the pauses that recur.
    pub step_ns: Ns,
}

keywords! {
    /// What the critical path is doing.
    pub enum Kind {
        Kernel = "kernel",
        Copy = "copy",
        Collective = "collective",
        HostFunction = "host_function",
        /// The GPU is between two operations, or between a launch and its start.
        GpuLatency = "gpu_latency",
        /// The host is in a CUDA call, and not waiting for the GPU.
        CudaCall = "cuda_call",
        /// It runs other code, or its state is not known.
        Host = "host",
        Io = "io",
        Gil = "gil",
        Gc = "gc",
        Preempted = "preempted",
        /// It waits for another thread, process or request.
        Waiting = "waiting",
        /// The tracer's own stall. No gain counts it.
        Profiler = "profiler",
    }
}

impl Kind {
    pub fn is_on_gpu(self) -> bool {
        matches!(self, Self::Kernel | Self::Copy | Self::Collective | Self::HostFunction | Self::GpuLatency)
    }
}

/// All the time that the critical path spends on one thing. Small parts are pooled by kind, and then have
/// neither `place` nor `inside`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub kind: Kind,
    /// The user's own line, or else the operator or range that the profiler names.
    pub place: Option<String>,
    /// The library function, CUDA function or kernel.
    pub inside: Option<String>,
    pub rank: Option<u32>,
    pub time_ns: Ns,
    /// Of the span.
    pub share: f64,
    /// The replayed gain if it took no time. Only the greatest parts have one.
    pub gain_without: Option<f64>,
}

keywords! {
    /// A change to the kernels themselves, so that no trace can say what it gains.
    pub enum HintName {
        Fuse = "fuse",
        TensorCores = "tensor_cores",
        LargerBatch = "larger_batch",
        LargerGrid = "larger_grid",
        LessTransfer = "less_transfer",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hint {
    pub name: HintName,
    /// The lines that have most of its time, the greatest first.
    pub places: Vec<String>,
    /// The kernel or copy that has most.
    pub example: String,
    /// Of the span, on the critical path.
    pub share: f64,
    /// The replayed gain if all of that took no time: a bound, and no prediction.
    pub gain_without: Option<f64>,
}

impl HintName {
    /// What the trace shows, to follow its share: "79% of a step is …".
    pub fn evidence(self) -> &'static str {
        match self {
            Self::Fuse => "chains of elementwise, reduction or softmax kernels",
            Self::TensorCores => "f32 matrix products that use no tensor cores",
            Self::LargerBatch => "the host issuing kernels that leave the GPU mostly empty",
            Self::LargerGrid => "long kernels of a few blocks",
            Self::LessTransfer => "copies over the bus",
        }
    }
}
