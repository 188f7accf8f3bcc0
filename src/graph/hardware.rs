//! The figures of the traced GPU that a replay needs: from the trace where it shows them, or else from
//! that GPU's profile.

use std::path::Path;

use super::forecast::{Rate, Source};
use crate::{
    backend::model::Profile,
    base::{quantile::median, units::MIB},
    hardware::device::DeviceProps,
    trace::{Direction, OpKind, Trace},
};

/// A smaller copy's time is mostly latency, and does not show the bus's rate.
const LEAST_TELLING_COPY: u64 = MIB;
/// What pinned copies reach over 16 lanes of PCIe 5, 4 and 3, in GB/s, by the first compute capability
/// that has it.
const BUS_RATES: [(u32, f64); 3] = [(90, 55.0), (80, 25.0), (0, 12.0)];

pub struct Hardware {
    /// With the trace's limits and copy engines, where it has them.
    pub profile: Profile,
    pub copy_engines: (u32, Source),
    pub upload: Rate,
    pub download: Rate,
}

impl Hardware {
    /// `chosen` is a profile that is known to be the traced GPU's. Else `name` may be a shipped one's.
    pub fn new(trace: &Trace, name: Option<&str>, chosen: Option<&Profile>) -> Self {
        let own = chosen.cloned().or_else(|| Profile::shipped_for(name?));
        let is_own = own.is_some();
        let mut profile = own.unwrap_or_else(default_profile);
        let source = if is_own {
            Source::Profile(profile.name.clone())
        } else if trace.device.is_some() {
            Source::Generation
        } else {
            Source::StandIn(profile.name.clone())
        };
        if let Some(device) = &trace.device {
            profile.device = device.clone();
            if !is_own {
                profile.gb_per_s.upload = usual_bus_rate(device);
                profile.gb_per_s.download = usual_bus_rate(device);
            }
        }
        let upload = pinned_rate(trace, Direction::H2d, profile.gb_per_s.upload, &source);
        let download = pinned_rate(trace, Direction::D2h, profile.gb_per_s.download, &source);
        let copy_engines = match trace.copy_engines {
            Some(engines) => (engines, Source::Trace),
            None => (profile.copy_engines, source),
        };
        profile.copy_engines = copy_engines.0;
        Self { profile, copy_engines, upload, download }
    }

    pub fn pinned_rate(&self, direction: Direction) -> &Rate {
        if direction == Direction::H2d { &self.upload } else { &self.download }
    }
}

fn default_profile() -> Profile {
    Profile::find(Path::new(Profile::DEFAULT)).expect("the shipped profiles are valid")
}

fn usual_bus_rate(device: &DeviceProps) -> f64 {
    let generation = BUS_RATES.iter().find(|(capability, _)| device.capability >= *capability);
    generation.map_or(BUS_RATES[0].1, |(_, rate)| *rate)
}

fn pinned_rate(trace: &Trace, direction: Direction, otherwise: f64, source: &Source) -> Rate {
    let mut rates = Vec::new();
    for op in &trace.ops {
        let is_pinned = op.kind == OpKind::Copy { direction, pageable: false };
        if is_pinned && op.bytes >= LEAST_TELLING_COPY && op.end > op.start {
            rates.push(op.bytes as f64 / (op.end - op.start) as f64);
        }
    }
    match median(&mut rates) {
        Some(gb_per_s) => Rate { direction, gb_per_s, source: Source::Trace },
        None => Rate { direction, gb_per_s: otherwise, source: source.clone() },
    }
}
