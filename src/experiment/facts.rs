//! The names by which an expression knows the machine.

use super::expr::Value;
use crate::{
    base::units::{Ns, SECOND, US},
    cuda::cublas::can_time_products,
    hardware::machine::{Machine, Sharing},
};

/// The catalogue's sizes suit any host whose launches take up to this long. Common hosts take 3.5 to
/// 5.5 µs, so none lies near the step to larger sizes.
const USUAL_LAUNCH_COST: Ns = 7 * US;
/// PCIe 5.0 x16, in GB/s. Each other generation and width is about a power of two from it.
const USUAL_UPLOAD_RATE: f64 = 51.0;
/// The tick of Hopper's timer, for which the catalogue's bounds are written.
const FINE_TICK: Ns = 32;

pub type Fact = (&'static str, Value);

pub const CUBLAS: &str = "cublas";

/// Looking for cuBLAS is slow, so only an experiment whose `text` has the name gets that fact.
pub fn of(machine: &Machine, text: &str) -> Vec<Fact> {
    let mut facts = of_hardware(machine);
    if mentions(text, CUBLAS) {
        facts.push((
            CUBLAS,
            Value::Flag(machine.is_real && can_time_products(machine.device.capability).is_ok()),
        ));
    }
    facts
}

pub fn mentions(text: &str, name: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
}

fn of_hardware(machine: &Machine) -> Vec<Fact> {
    let Machine { device, host, .. } = machine;
    let mps_share = match machine.sharing {
        Sharing::Mps { share } => share,
        Sharing::TimeSlices | Sharing::Exclusive => 1.0,
    };
    vec![
        ("capability", number(device.capability)),
        ("threads_per_sm", number(device.threads_per_sm)),
        ("blocks_per_sm", number(device.blocks_per_sm)),
        ("registers_per_sm", number(device.registers_per_sm)),
        ("shared_per_sm", number(device.shared_per_sm)),
        ("resident_grids", number(device.resident_grids() as u32)),
        ("memory", number(machine.memory_bytes as f64)),
        ("copy_engines", number(machine.copy_engines)),
        ("tick", Value::Time(machine.tick as f64)),
        ("blur", Value::Time((machine.tick - FINE_TICK).max(0) as f64)),
        ("cuda", number(release(machine.cuda_version))),
        ("connections", number(machine.connections)),
        ("mps_connections", number(machine.mps_connections)),
        ("time_slicing", Value::Flag(machine.sharing == Sharing::TimeSlices)),
        ("mps_share", number(mps_share)),
        ("launch_cost", Value::Time(host.launch_ns as f64)),
        ("threaded_launch_cost", Value::Time(host.threaded_launch_ns as f64)),
        ("upload_rate", bytes_a_second(host.upload)),
        ("download_rate", bytes_a_second(host.download)),
        ("pageable_upload_rate", bytes_a_second(host.pageable_upload)),
        ("pageable_download_rate", bytes_a_second(host.pageable_download)),
        // These two move in steps, so that runs on one machine get the same sizes and can be compared.
        ("host_scale", number((host.launch_ns as f64 / USUAL_LAUNCH_COST as f64).ceil().max(1.0))),
        ("bus_scale", number((host.upload / USUAL_UPLOAD_RATE).log2().round().exp2())),
    ]
}

/// Whether a text may use one of the facts that come from the host's speed.
pub fn may_name_host(text: &str) -> bool {
    ["launch_cost", "upload_rate", "download_rate", "host_scale", "bus_scale"]
        .iter()
        .any(|name| text.contains(name))
}

fn number(n: impl Into<f64>) -> Value {
    Value::Number(n.into())
}

/// 12.5 for 12050. One division gives the very number that `12.5` is read as.
pub fn release(cuda_version: u32) -> f64 {
    f64::from(cuda_version / 1000 * 10 + cuda_version % 1000 / 10) / 10.0
}

/// A GB/s is a byte a nanosecond.
fn bytes_a_second(gb_per_s: f64) -> Value {
    number(gb_per_s * SECOND as f64)
}
