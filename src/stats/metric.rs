//! The names, meanings and units of the metrics.

use std::collections::BTreeMap;

use crate::base::keyword::keywords;

keywords! {
    pub enum Metric {
        Span = "span_us",
        Busy = "busy_us",
        Overlap = "overlap",
        Speedup = "speedup",
        Slowdown = "slowdown",
        Peak = "peak",
        Gap = "gap_us",
        Kernel = "kernel_us",
        Launch = "launch_us",
        HostHeld = "host_held_us",
        LongestWait = "longest_wait_us",
        Bandwidth = "gb_per_s",
        Sms = "sms_used",
        LeastShare = "least_share",
        Jobs = "jobs_per_s",
        JobMedian = "job_median_us",
        JobP99 = "job_p99_us",
        BusyShare = "busy_share",
        Instruments = "instrument_cost",
        GpuMemory = "gpu_memory_mib",
    }
}

/// What a metric's values count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Microseconds,
    GigabytesPerSecond,
    PerSecond,
    /// One quantity over another of its kind.
    Ratio,
    Count,
}

impl Metric {
    pub fn unit(self) -> Unit {
        match self {
            Self::Span
            | Self::Busy
            | Self::Gap
            | Self::Kernel
            | Self::Launch
            | Self::HostHeld
            | Self::LongestWait
            | Self::JobMedian
            | Self::JobP99 => Unit::Microseconds,
            Self::Bandwidth => Unit::GigabytesPerSecond,
            Self::Jobs => Unit::PerSecond,
            Self::Overlap
            | Self::Speedup
            | Self::Slowdown
            | Self::LeastShare
            | Self::BusyShare
            | Self::Instruments => Unit::Ratio,
            Self::Peak | Self::Sms | Self::GpuMemory => Unit::Count,
        }
    }

    /// Whether it lies between 0 and 1.
    pub fn is_share(self) -> bool {
        matches!(self, Self::Overlap | Self::LeastShare | Self::BusyShare)
    }

    pub fn about(self) -> &'static str {
        match self {
            Self::Span => "first device start to last device end",
            Self::Busy => "time during which anything ran",
            Self::Overlap => "time hidden by running together, over the most that could be",
            Self::Speedup => "the span of the same work on one stream, over this span",
            Self::Slowdown => "run times here, over those on one stream",
            Self::Peak => "most kernels running at once",
            Self::Gap => "median time between two kernels of a stream",
            Self::Kernel => "median run time of a kernel",
            Self::Launch => "median host time in a kernel launch",
            Self::HostHeld => "longest host time in one CUDA call",
            Self::LongestWait => {
                "longest time from an operation's call, or its stream's last end, to its start"
            }
            Self::Bandwidth => "bytes read and written, over the time for which any were moving",
            Self::Sms => "most SMs that one kernel ran on; where blocks were stamped, that all of them did",
            Self::LeastShare => "smallest share of the work-queue items that one launch took",
            Self::Jobs => "jobs finished a second",
            Self::JobMedian => "median time from a job's first step to its last result",
            Self::JobP99 => "99th percentile of the same",
            Self::BusyShare => "share of the time from the first call to the end in which anything ran",
            Self::Instruments => "elapsed time with all instruments on, over that with none",
            Self::GpuMemory => "the most GPU memory in use while a program ran, less that in use before",
        }
    }
}

pub type Metrics = BTreeMap<Metric, f64>;
