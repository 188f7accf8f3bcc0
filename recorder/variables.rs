//! The environment variables by which concbench steers the library. The main crate includes this file.

/// Recording: the folder in which each process writes its log, `PID-TIME.log`.
pub const RECORD_FOLDER: &str = "CONCBENCH_RECORD_FOLDER";
/// Recording: when to begin and when to stop, in nanoseconds of `CLOCK_MONOTONIC`. Both are optional.
pub const RECORD_FROM: &str = "CONCBENCH_RECORD_FROM";
pub const RECORD_UNTIL: &str = "CONCBENCH_RECORD_UNTIL";
/// Recording: if it is set, every operation is recorded, with no turns at only counting.
pub const RECORD_WHOLE: &str = "CONCBENCH_RECORD_WHOLE";
/// Recording: the compute capabilities of the machine's GPUs, such as `70 90`. The recorder chooses its
/// CUPTI while the driver is still initializing, when it cannot ask.
pub const RECORD_CAPABILITIES: &str = "CONCBENCH_RECORD_CAPABILITIES";

/// Timing jobs: the folder in which each process writes `PID.jobs`.
pub const JOBS_FOLDER: &str = "CONCBENCH_JOBS_FOLDER";
/// Timing jobs: the name of the NVTX ranges that are jobs.
pub const JOBS_RANGE: &str = "CONCBENCH_JOBS_RANGE";
/// Timing jobs: the file whose lock holds each process at its first job. It is optional.
pub const JOBS_GATE: &str = "CONCBENCH_JOBS_GATE";

/// Those that give a process its rank and its job's size, under torchrun, Open MPI, MPICH and Slurm. A
/// launcher's own come first, since Slurm may have started the launcher.
pub const RANKS: [[&str; 2]; 4] = [
    ["RANK", "WORLD_SIZE"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_NTASKS"],
];
