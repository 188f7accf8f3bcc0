//! The driver's environment variables that change how work is scheduled.

pub const CONNECTIONS: &str = "CUDA_DEVICE_MAX_CONNECTIONS";
pub const COPY_CONNECTIONS: &str = "CUDA_DEVICE_MAX_COPY_CONNECTIONS";
pub const LAUNCH_BLOCKING: &str = "CUDA_LAUNCH_BLOCKING";
pub const LAUNCH_QUEUES: &str = "CUDA_SCALE_LAUNCH_QUEUES";
pub const MODULE_LOADING: &str = "CUDA_MODULE_LOADING";
pub const THREAD_PERCENTAGE: &str = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";

/// The most work queues that either of the variables for connections gives.
pub const MOST_CONNECTIONS: u32 = 32;

/// The number of work queues of a process that does not set it.
pub fn default_connections(has_mps: bool) -> u32 {
    if has_mps { 2 } else { 8 }
}

/// What a variable does, if it is one of them.
pub fn effect_of(name: &str) -> Option<&'static str> {
    Some(match name {
        CONNECTIONS => "sets the number of work queues; streams that share one can wait for each other",
        COPY_CONNECTIONS => "sets the number of work queues for copies",
        LAUNCH_BLOCKING => "at 1, makes every launch wait for its kernel, so that nothing overlaps",
        LAUNCH_QUEUES => "scales how many launches can be pending",
        MODULE_LOADING | "CUDA_MODULE_DATA_LOADING" => "says whether kernels load at first use",
        THREAD_PERCENTAGE => "limits the SMs of an MPS client",
        "CUDA_MPS_PIPE_DIRECTORY" => "attaches every process to the MPS daemon there, if one runs",
        "CUDA_GRAPHS_USE_NODE_PRIORITY" => "says whose priority a graph's kernels have",
        super::stand_ins::VARIABLE => "makes this machine stand in for an older GPU or a slower host",
        _ => return None,
    })
}
