//! The machine and the tool that a result came from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    base::{
        quantile::median,
        units::{Ns, tidy},
    },
    hardware::host::HostSpeed,
};

/// What a result depends on. It names no host, user or path.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    pub device: String,
    pub tool_version: String,
    /// UTC.
    pub date: String,
    /// The command that gives this record again.
    pub command: String,
    pub compute_capability: Option<String>,
    pub sms: Option<u32>,
    pub driver: Option<String>,
    /// The newest CUDA version that the driver supports.
    pub cuda: Option<String>,
    pub sm_clock_mhz: Option<u32>,
    pub memory_clock_mhz: Option<u32>,
    pub timer_tick_ns: Option<Ns>,
    /// As measured when the run began, or the median over several runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<HostSpeed>,
    /// The `CUDA_*` variables that the tool was started with.
    pub variables: BTreeMap<String, String>,
}

/// The median of each figure, if there are any.
pub fn typical_host(hosts: &[HostSpeed]) -> Option<HostSpeed> {
    let middle =
        |figure: fn(&HostSpeed) -> f64| median(&mut hosts.iter().map(figure).collect::<Vec<_>>()).map(tidy);
    Some(HostSpeed {
        launch_ns: middle(|host| host.launch_ns as f64)? as Ns,
        threaded_launch_ns: middle(|host| host.threaded_launch_ns as f64)? as Ns,
        upload: middle(|host| host.upload)?,
        download: middle(|host| host.download)?,
        pageable_upload: middle(|host| host.pageable_upload)?,
        pageable_download: middle(|host| host.pageable_download)?,
    })
}
