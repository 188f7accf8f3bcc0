//! How much of the GPU each operation needs. A trace has its grid and its length, and nothing of what it does.

use crate::{
    backend::model::timings::Share,
    base::units::{MIB, Ns, US},
    hardware::device::{DeviceProps, LaunchConfig},
    trace::{Op, OpKind, Trace},
};

/// This much of any kernel's time is starting and ending, in which it takes nothing from others.
const RAMP: Ns = 2 * US;
/// With this many warps on every SM, a kernel can fill their arithmetic or the memory bus.
const FILLING_WARPS: f64 = 8.0;
/// A memset or a device copy of this size fills the memory bus.
const FILLING_BYTES: u64 = MIB;

/// `only_sleeps` is for a kernel that is known to take room and nothing else.
pub fn share_of(trace: &Trace, op: &Op, device: &DeviceProps, only_sleeps: bool) -> Share {
    let (mut room, mut load) = match (op.kind, trace.config(op)) {
        (OpKind::Kernel, Some(config)) if only_sleeps => (room_of(config, device), room_of(config, device)),
        (OpKind::Kernel, Some(config)) => (room_of(config, device), load_of(config, device)),
        // With no grid to go by, promise nothing from running it beside others.
        (OpKind::Kernel, None) => (0.0, 1.0),
        (kind, _) if kind.is_driver_kernel() => (0.0, (op.bytes as f64 / FILLING_BYTES as f64).min(1.0)),
        _ => (0.0, 0.0),
    };
    if let Some(sms) = trace.stream(op).sms {
        let green_context = f64::from(sms) / f64::from(device.sms);
        room = room.min(green_context);
        load = load.min(green_context);
    }
    let length = (op.end - op.start).max(RAMP);
    load *= (length - RAMP) as f64 / length as f64;
    Share { room: room as f32, load: load as f32, waits_for_room: !op.kind.uses_copy_engine() }
}

fn room_of(config: &LaunchConfig, device: &DeviceProps) -> f64 {
    (config.blocks as f64 / device.wave(config).max(1) as f64).min(1.0)
}

fn load_of(config: &LaunchConfig, device: &DeviceProps) -> f64 {
    let sms_used = (config.blocks as f64 / f64::from(device.sms)).min(1.0);
    let warps = config.blocks as f64 * f64::from(config.warps_per_block());
    let filled = warps / (FILLING_WARPS * f64::from(device.sms));
    filled.min(sms_used).max(room_of(config, device))
}
