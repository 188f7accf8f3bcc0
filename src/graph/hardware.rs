//! The figures of the traced GPU that a replay needs: from the trace where it shows them, or else from that
//! GPU's profile.

use serde::{Deserialize, Serialize};

use crate::{
    base::{
        quantile::median,
        units::{MIB, Ns},
    },
    hardware::device::DeviceProps,
    trace::{Direction, OpKind, Trace},
};

/// A smaller copy's time is mostly latency, and does not show the bus's rate.
const LEAST_TELLING_COPY: u64 = MIB;
/// What pinned copies reach over 16 lanes of PCIe 5, 4 and 3, in GB/s, by the first compute capability
/// that has it.
const BUS_RATES: [(u32, f64); 3] = [(90, 55.0), (80, 25.0), (0, 12.0)];

#[derive(Clone)]
pub struct Hardware {
    pub device: DeviceProps,
    pub copy_engines: (u32, Source),
    pub upload: Rate,
    pub download: Rate,
    /// How much of the bus a copy in one direction takes. Two of more than half slow each other down.
    pub one_way_share: f64,
    /// The rate at which the host stages pageable memory.
    pub staging_gb_per_s: f64,
    pub launch_queue: usize,
    /// The host's time in a launch, and in waking from a wait.
    pub launch: Ns,
    pub wake: Ns,
    /// From a launch to its start, and between two kernels of a stream or of a graph.
    pub latency: Ns,
    pub gap: Ns,
    pub graph_gap: Ns,
}

impl Hardware {
    /// A profile's figures, with what the trace shows in their place. `is_own` is whether it is the traced GPU's.
    pub fn with_figures_of(mut self, trace: &Trace, is_own: bool) -> Self {
        if let Some(device) = &trace.device {
            self.device = device.clone();
            if !is_own {
                self.copy_engines.1 = Source::Generation;
                for rate in [&mut self.upload, &mut self.download] {
                    (rate.gb_per_s, rate.source) = (usual_bus_rate(device), Source::Generation);
                }
            }
        }
        for rate in [&mut self.upload, &mut self.download] {
            if let Some(traced) = pinned_rate(trace, rate.direction) {
                (rate.gb_per_s, rate.source) = (traced, Source::Trace);
            }
        }
        if let Some(engines) = trace.copy_engines {
            self.copy_engines = (engines, Source::Trace);
        }
        self
    }

    pub fn pinned_rate(&self, direction: Direction) -> &Rate {
        if direction == Direction::H2d { &self.upload } else { &self.download }
    }
}

fn usual_bus_rate(device: &DeviceProps) -> f64 {
    let generation = BUS_RATES.iter().find(|(capability, _)| device.capability >= *capability);
    generation.map_or(BUS_RATES[0].1, |(_, rate)| *rate)
}

fn pinned_rate(trace: &Trace, direction: Direction) -> Option<f64> {
    let mut rates = Vec::new();
    for op in &trace.ops {
        let is_pinned = op.kind == OpKind::Copy { direction, pageable: false };
        if is_pinned && op.bytes >= LEAST_TELLING_COPY && op.end > op.start {
            rates.push(op.bytes as f64 / op.length() as f64);
        }
    }
    median(&mut rates)
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub direction: Direction,
    pub gb_per_s: f64,
    pub source: Source,
}

/// Where a figure of the hardware comes from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Trace,
    /// The profile of the GPU of this name.
    Profile(String),
    /// What is usual for GPUs of the traced one's generation.
    Generation,
    /// The trace does not say what the GPU is, so this one's profile stands in.
    StandIn(String),
}
