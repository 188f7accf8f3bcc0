//! What NVML knows of the card: its driver, clocks, throttling and other users. It only reads.

use nvml_wrapper::{Nvml, bitmasks::device::ThrottleReasons, enum_wrappers::device::Clock};

/// With no NVML, every answer is `None`.
pub struct Monitor(Option<Nvml>);

impl Monitor {
    pub fn new() -> Self {
        Self(Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init().ok())
    }

    /// NVML's first look at a card takes milliseconds. Where there is only one, that need not wait for its name.
    pub(super) fn attached(self) -> Self {
        if let Some(nvml) = self.0.as_ref().filter(|nvml| nvml.device_count().is_ok_and(|count| count == 1)) {
            let _ = nvml.device_by_index(0).and_then(|device| device.clock_info(Clock::SM));
        }
        self
    }

    fn device(&self, bus: &str) -> Option<nvml_wrapper::Device<'_>> {
        self.0.as_ref()?.device_by_pci_bus_id(bus).ok()
    }

    pub fn driver(&self) -> Option<String> {
        self.0.as_ref()?.sys_driver_version().ok()
    }

    /// Of every GPU of the machine: 90 for an H100.
    pub fn capabilities(&self) -> Vec<u32> {
        let Some(nvml) = &self.0 else { return Vec::new() };
        let mut capabilities = Vec::new();
        for index in 0..nvml.device_count().unwrap_or(0) {
            if let Ok(found) = nvml.device_by_index(index).and_then(|gpu| gpu.cuda_compute_capability()) {
                capabilities.push((10 * found.major + found.minor) as u32);
            }
        }
        capabilities
    }

    pub fn sm_clock_mhz(&self, bus: &str) -> Option<u32> {
        self.device(bus)?.clock_info(Clock::SM).ok()
    }

    /// In bytes, by all processes.
    pub fn memory_used(&self, bus: &str) -> Option<u64> {
        Some(self.device(bus)?.memory_info().ok()?.used)
    }

    /// How many processes there are besides `own`. Containers renumber processes, so they can be
    /// counted but not told apart.
    pub fn neighbours(&self, bus: &str, own: usize) -> Option<usize> {
        let device = self.device(bus)?;
        let graphics = device.running_graphics_processes().map_or(0, |processes| processes.len());
        let compute = device.running_compute_processes().ok()?.len();
        Some((compute + graphics).saturating_sub(own))
    }

    pub fn throttling(&self, bus: &str) -> Option<&'static str> {
        let reasons = self.device(bus)?.current_throttle_reasons().ok()?;
        let known = [
            (ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN, "heat"),
            (ThrottleReasons::SW_POWER_CAP | ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "its power limit"),
            (ThrottleReasons::HW_SLOWDOWN, "a hardware slowdown"),
        ];
        known.into_iter().find(|(flags, _)| reasons.intersects(*flags)).map(|(_, name)| name)
    }
}
