//! The numbers that make the model one GPU and host rather than another.

use std::{ops::RangeInclusive, path::Path};

use serde::{Deserialize, Serialize};

use crate::{
    base::{
        error::{Error, Result},
        files,
        units::{MIB, Ns, SECOND},
    },
    graph::{Hardware, Rate, Source},
    hardware::device::DeviceProps,
    trace::{Direction, Trace},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub name: String,
    /// When, and with what driver, it was measured.
    pub calibrated: String,
    pub sm_clock_mhz: u32,
    pub l2_bytes: u64,
    /// These three size experiments and decide their `requires`. The simulation does not use them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timer_tick_ns: Option<Ns>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cuda_version: Option<u32>,
    pub copy_engines: u32,
    /// Launches that a work queue holds.
    pub launch_queue: u32,
    /// Of an upload from pageable memory, what the driver takes without waiting for the stream.
    pub staging_bytes: u64,
    /// Warps of the compute kernel that saturate an SM.
    pub saturating_warps: f64,
    #[serde(rename = "limits")]
    pub device: DeviceProps,
    pub host_ns: HostCosts,
    pub device_ns: Latencies,
    pub gb_per_s: Rates,
}

/// How long calls take when nothing holds them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostCosts {
    pub launch: Ns,
    /// The first launch of a trial in a stream.
    pub first_launch: Ns,
    pub dependent_launch: Ns,
    /// The part of a launch that other threads of the process cannot overlap.
    pub launch_lock: Ns,
    pub graph_launch: Ns,
    /// Added for each further branch.
    pub graph_branch: Ns,
    /// For each node of a graph. A profile that lacks these four gets those of an H100's host.
    #[serde(default = "usual::<1050>")]
    pub instantiate_node: Ns,
    #[serde(default = "usual::<280>")]
    pub update_node: Ns,
    #[serde(default = "usual::<400>")]
    pub destroy_node: Ns,
    /// Added to the first launch of an executable graph.
    #[serde(default = "usual::<1050>")]
    pub upload_node: Ns,
    /// With the events that time it.
    pub copy: Ns,
    pub event: Ns,
    /// From the end of the work that a call waits for to its return.
    pub wake: Ns,
    pub alloc: Ns,
    pub free: Ns,
    pub alloc_pinned: Ns,
    pub load_kernel: Ns,
    /// Until the driver's sleeping thread starts a host function.
    pub host_func_wake: Ns,
}

fn usual<const TIME: Ns>() -> Ns {
    TIME
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Latencies {
    /// From a launch's return to its start on an idle GPU.
    pub start: Ns,
    /// Between two kernels of a stream: plainly, in a graph, with dependent launch, and with a trigger too.
    pub gap: Ns,
    pub graph_gap: Ns,
    pub dependent_gap: Ns,
    pub triggered_gap: Ns,
    /// From one block's end to the start of the one that takes its place.
    pub turnover: Ns,
    /// The least time to start a thousand blocks.
    pub thousand_blocks: Ns,
    /// A copy of almost nothing.
    pub copy: Ns,
    pub time_slice: Ns,
    pub context_switch: Ns,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    pub upload: f64,
    pub download: f64,
    /// The sum, when both run at once.
    pub both_ways: f64,
    pub pageable_upload: f64,
    pub pageable_download: f64,
    pub memory_read: f64,
    /// Counting reads and writes.
    pub device_copy: f64,
    pub memset: f64,
    /// What one thread of the reduction reads when memory is not busy: from memory, and from the L2 cache.
    pub thread_read: f64,
    pub thread_read_cached: f64,
}

const SHIPPED: [(&str, &str); 6] = [
    ("h100", include_str!("../../../profiles/h100.toml")),
    ("h200", include_str!("../../../profiles/h200.toml")),
    ("t4", include_str!("../../../profiles/t4.toml")),
    ("a100", include_str!("../../../profiles/a100.toml")),
    ("l40s", include_str!("../../../profiles/l40s.toml")),
    ("rtx4090", include_str!("../../../profiles/rtx4090.toml")),
];

impl Profile {
    /// What a replay of `trace` needs. `chosen` is known to be the traced GPU's. Else `name` may be a shipped one's.
    pub fn hardware_for(trace: &Trace, name: Option<&str>, chosen: Option<&Self>) -> Hardware {
        let own = chosen.cloned().or_else(|| Self::shipped_for(name?));
        let is_own = own.is_some();
        let Self { name, device, copy_engines, launch_queue, host_ns, device_ns, gb_per_s, .. } = own
            .unwrap_or_else(|| Self::find(Path::new(Self::DEFAULT)).expect("the shipped profiles are valid"));
        let source = if is_own { Source::Profile(name) } else { Source::StandIn(name) };
        let rate = |direction, gb_per_s| Rate { direction, gb_per_s, source: source.clone() };
        let hardware = Hardware {
            device,
            copy_engines: (copy_engines, source.clone()),
            upload: rate(Direction::H2d, gb_per_s.upload),
            download: rate(Direction::D2h, gb_per_s.download),
            one_way_share: f64::midpoint(gb_per_s.upload, gb_per_s.download) / gb_per_s.both_ways,
            staging_gb_per_s: gb_per_s.pageable_upload,
            launch_queue: launch_queue as usize,
            launch: host_ns.launch,
            wake: host_ns.wake,
            latency: device_ns.start,
            gap: device_ns.gap,
            graph_gap: device_ns.graph_gap,
        };
        hardware.with_figures_of(trace, is_own)
    }

    pub const DEFAULT: &str = SHIPPED[0].0;

    /// A shipped profile by name, or a file.
    pub fn find(name: &Path) -> Result<Self> {
        let text = match SHIPPED.iter().find(|(known, _)| name.as_os_str().eq_ignore_ascii_case(known)) {
            Some((_, text)) => (*text).to_owned(),
            None if name.is_file() || files::is_standard(name) => files::read_text(name, MIB)?,
            None => {
                let known = SHIPPED.map(|(known, _)| known).join(", ");
                let message = format!(
                    "there is no profile {}: give one of {known}, or a file from `concbench calibrate`",
                    name.display()
                );
                return Err(Error::Input(message));
            }
        };
        Self::parse(&text)
            .map_err(|why| Error::Input(format!("{} is not a device profile: {why}", name.display())))
    }

    /// The shipped profile of the GPU of this name.
    pub fn shipped_for(gpu: &str) -> Option<Self> {
        SHIPPED.iter().filter_map(|(_, text)| Self::parse(text).ok()).find(|profile| profile.name == gpu)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let profile: Self = toml::from_str(text).map_err(|e| e.to_string())?;
        profile.check()?;
        Ok(profile)
    }

    /// Refuses numbers that no GPU has, and that the simulation's arithmetic could not take.
    pub fn check(&self) -> Result<(), String> {
        check_table("host_ns", &self.host_ns, 0.0..=SECOND as f64)?;
        check_table("device_ns", &self.device_ns, 0.0..=SECOND as f64)?;
        check_table("gb_per_s", &self.gb_per_s, 1e-4..=1e6)?;
        check_value("sm_clock_mhz", self.sm_clock_mhz.into(), 1.0..=1e5)?;
        check_value("launch_queue", self.launch_queue.into(), 8.0..=1e7)?;
        check_value("staging_bytes", self.staging_bytes as f64, 1.0..=1e12)?;
        check_value("saturating_warps", self.saturating_warps, 1.0..=1e3)?;
        check_value("device_ns.time_slice", self.device_ns.time_slice as f64, 1e4..=1e9)?;
        let device = &self.device;
        check_value("limits.sms", device.sms.into(), 1.0..=4096.0)?;
        check_value("limits.blocks_per_sm", device.blocks_per_sm.into(), 1.0..=1024.0)?;
        check_value("limits.threads_per_sm", device.threads_per_sm.into(), 1024.0..=65536.0)?;
        check_value("limits.registers_per_sm", device.registers_per_sm.into(), 32768.0..=1e7)?;
        check_value("limits.shared_per_sm", device.shared_per_sm.into(), 16384.0..=1e8)
    }
}

fn check_table(name: &str, table: &impl Serialize, allowed: RangeInclusive<f64>) -> Result<(), String> {
    for (key, value) in serde_json::json!(table).as_object().into_iter().flatten() {
        check_value(&format!("{name}.{key}"), value.as_f64().unwrap_or(f64::NAN), allowed.clone())?;
    }
    Ok(())
}

fn check_value(key: &str, value: f64, allowed: RangeInclusive<f64>) -> Result<(), String> {
    if allowed.contains(&value) {
        return Ok(());
    }
    Err(format!("{key} is {value}, outside {} to {}", allowed.start(), allowed.end()))
}
