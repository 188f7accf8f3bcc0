//! How the user's program is to be timed, and on what.

use super::command::Template;
use crate::{
    backend::gpu::{Monitor, Session},
    cuda::DeviceInfo,
    hardware::machine::Machine,
    measure::Provenance,
};
use std::time::Duration;

/// The fewest that have a median and a spread.
pub const DEFAULT_RUNS: usize = 3;

pub struct Settings {
    pub command: Template,
    /// The name of the NVTX ranges that are jobs. With none, a whole process is one.
    pub range: Option<String>,
    pub runs: usize,
    pub device: Option<u32>,
    /// For one run.
    pub timeout: Option<Duration>,
    /// Takes a line of progress.
    pub tell: fn(&str),
}

/// The GPU that the program uses. concbench holds no context on it, and only watches.
pub struct Gpu {
    pub(super) info: DeviceInfo,
    pub(super) machine: Machine,
    pub(super) provenance: Provenance,
    pub(super) monitor: Monitor,
}

impl Gpu {
    /// Ends the session's worker, whose context would take memory and, in exclusive mode, the GPU.
    pub fn new(session: Session) -> Self {
        let provenance = Provenance { timer_tick_ns: None, ..session.provenance() };
        Self {
            info: session.info().clone(),
            machine: session.machine(),
            provenance,
            monitor: session.into_monitor(),
        }
    }

    pub(super) fn memory_used(&self) -> Option<u64> {
        self.monitor.memory_used(&self.info.bus)
    }

    pub(super) fn throttling(&self) -> Option<&'static str> {
        self.monitor.throttling(&self.info.bus)
    }
}
