//! The environment variables by which concbench steers the library. The main crate includes this file.

/// Recording: the folder in which each process writes its log, `PID-TIME.log`.
pub const RECORD_FOLDER: &str = "CONCBENCH_RECORD_FOLDER";
/// Recording: when to begin and when to stop, in nanoseconds of `CLOCK_MONOTONIC`. Both are optional.
pub const RECORD_FROM: &str = "CONCBENCH_RECORD_FROM";
pub const RECORD_UNTIL: &str = "CONCBENCH_RECORD_UNTIL";
/// Recording: the compute capabilities of the machine's GPUs, such as `70 90`. The recorder chooses its
/// CUPTI while the driver is still initializing, when it cannot ask.
pub const RECORD_CAPABILITIES: &str = "CONCBENCH_RECORD_CAPABILITIES";

/// Timing jobs: the folder in which each process writes `PID.jobs`.
pub const JOBS_FOLDER: &str = "CONCBENCH_JOBS_FOLDER";
/// Timing jobs: the name of the NVTX ranges that are jobs.
pub const JOBS_RANGE: &str = "CONCBENCH_JOBS_RANGE";
/// Timing jobs: the file whose lock holds each process at its first job. It is optional.
pub const JOBS_GATE: &str = "CONCBENCH_JOBS_GATE";
