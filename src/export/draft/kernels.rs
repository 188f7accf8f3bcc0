//! Stand-ins for a trace's kernels: the same resources on the SMs, for the same time.

use std::collections::{BTreeMap, HashMap};

use super::{peers::StandIn, stalls::Stall, syntax::rounded_time};
use crate::{
    base::{
        ids::IdVec,
        units::{Ns, US, write_size},
    },
    export::text::identifier,
    hardware::device::{DeviceProps, LaunchConfig},
    kernels::{BASE_REGISTERS, granted_registers},
    trace::{OpId, Trace},
};

/// Placing a block takes time too, so a grid of shorter waves than this gets fewer and longer ones.
const SHORTEST_WAVE: Ns = 50 * US;
const MOST_WAVES: Ns = 1000;

/// A launch joins a class if it is longer than the last one by no more than one part in this many,
const CLASS_GAP_ONE_IN: Ns = 8;
/// and no more than this many times as long as the first,
const CLASS_RANGE: Ns = 2;
/// give or take this much.
const JITTER: Ns = 3 * US;

/// The most registers that a block can have, on every GPU that we support.
const REGISTERS_PER_BLOCK: u32 = 65536;
/// They are split among an SM's four schedulers, so threads count in fours of warps.
const THREAD_UNIT: u32 = 128;
/// A thread is given registers in multiples of this.
const REGISTER_UNIT: u32 = 8;

pub struct Kernels {
    /// For each op that a kernel stands in for, that kernel's name.
    pub names: IdVec<OpId, String>,
    /// For each op that stalled, the name of the kernel that sleeps for that long.
    pub stalls: HashMap<OpId, String>,
    /// The lines of the `[kernels]` table.
    pub definitions: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Launch {
    duration: Ns,
    op: OpId,
}

impl Kernels {
    /// Launches share a stand-in if they have the same kernel, the same config and about the same length.
    pub fn new(
        trace: &Trace,
        device: &DeviceProps,
        peers: &HashMap<OpId, StandIn>,
        stalls: &BTreeMap<OpId, Stall>,
        keep_names: bool,
    ) -> Self {
        let mut classes = Vec::new();
        for launches in launches_by_kernel(trace, peers) {
            classes.extend(split_by_duration(launches));
        }

        let mut names = IdVec::filled(String::new(), trace.ops.len());
        let mut definitions = String::new();
        for (number, class) in classes.iter().enumerate() {
            let first = &trace.ops[class[0].op];
            let name = if keep_names {
                format!("{}_{number}", identifier(trace.name(first.name)))
            } else {
                format!("k{number}")
            };
            let mean = mean_duration(class);
            let keys = match trace.config(first) {
                Some(config) => occupancy_kernel(config, mean, device),
                None => sleeping_kernel(mean),
            };

            definitions += &format!("{name} = {{ {keys} }}\n");
            for launch in class {
                names[launch.op] = name.clone();
            }
        }
        let mut kernels = Self { names, stalls: HashMap::new(), definitions };
        kernels.add_stalls(stalls);
        kernels
    }

    fn add_stalls(&mut self, stalls: &BTreeMap<OpId, Stall>) {
        let launches = stalls.iter().map(|(&op, stall)| Launch { duration: stall.length, op }).collect();
        for (number, class) in split_by_duration(launches).iter().enumerate() {
            let name = format!("wait{number}");
            self.definitions += &format!("{name} = {{ {} }}\n", sleeping_kernel(mean_duration(class)));
            for launch in class {
                self.stalls.insert(launch.op, name.clone());
            }
        }
    }
}

fn mean_duration(class: &[Launch]) -> Ns {
    class.iter().map(|launch| launch.duration).sum::<Ns>() / class.len() as Ns
}

fn sleeping_kernel(duration: Ns) -> String {
    format!("kind = \"busy_sleep\", duration = \"{}\"", rounded_time(duration))
}

/// A list for each kernel and config. A peer copy that no copy stands in for counts as a kernel.
fn launches_by_kernel(trace: &Trace, peers: &HashMap<OpId, StandIn>) -> Vec<Vec<Launch>> {
    let mut by_kernel = BTreeMap::<_, Vec<Launch>>::new();
    for (id, op) in trace.ops.with_ids() {
        if op.is_kernel() || (op.is_peer_copy() && !peers.contains_key(&id)) {
            // A stand-in lasts its duration by its own stamps.
            let length = op.length();
            let launch = Launch { duration: (length - op.timing.gap_in_length()).max(length / 8), op: id };
            by_kernel.entry((op.name, op.config)).or_default().push(launch);
        }
    }
    by_kernel.into_values().collect()
}

/// Classes are cut at gaps, which keeps one launch of a loop in one class from round to round.
fn split_by_duration(mut launches: Vec<Launch>) -> Vec<Vec<Launch>> {
    launches.sort_unstable();
    let mut classes: Vec<Vec<Launch>> = Vec::new();
    for launch in launches {
        match classes.last_mut() {
            Some(class) if launch.duration <= longest_to_join(class) => class.push(launch),
            _ => classes.push(vec![launch]),
        }
    }
    classes
}

fn longest_to_join(class: &[Launch]) -> Ns {
    let shortest = class[0].duration;
    let longest = class[class.len() - 1].duration;
    (longest + longest / CLASS_GAP_ONE_IN).min(CLASS_RANGE * shortest) + JITTER
}

/// The keys of a kernel that holds what `traced` held, for `duration` in all.
fn occupancy_kernel(traced: &LaunchConfig, duration: Ns, device: &DeviceProps) -> String {
    let config = launchable(traced, device);
    let grid = Grid::new(&config, duration, device);

    let mut keys = format!(
        "kind = \"occupancy\", duration = \"{}\", blocks = {}, threads = {}",
        rounded_time(duration / grid.waves),
        grid.blocks,
        config.threads
    );
    if config.registers > BASE_REGISTERS {
        keys += &format!(", registers = {}", config.registers);
    }
    if config.shared > 0 {
        keys += &format!(", shared = \"{}\"", write_size(config.shared.into()));
    }
    keys
}

/// The nearest config that one of our kernels can have on `device`.
fn launchable(traced: &LaunchConfig, device: &DeviceProps) -> LaunchConfig {
    let per_thread = REGISTERS_PER_BLOCK / traced.threads.next_multiple_of(THREAD_UNIT);
    let most_registers = per_thread / REGISTER_UNIT * REGISTER_UNIT;
    LaunchConfig {
        registers: granted_registers(traced.registers.min(most_registers)),
        shared: traced.shared.min(device.shared_per_block),
        ..*traced
    }
}

struct Grid {
    /// The value of the `blocks` key.
    blocks: String,
    waves: Ns,
}

impl Grid {
    fn new(config: &LaunchConfig, duration: Ns, device: &DeviceProps) -> Self {
        let wave = device.wave(config).max(1);
        if config.blocks < wave {
            return Self { blocks: config.blocks.to_string(), waves: 1 };
        }

        // As a share of the device, so that it fills another GPU as it filled this one.
        let most_waves = (duration / SHORTEST_WAVE).clamp(1, MOST_WAVES) as u64;
        let percent = (100 * config.blocks).div_ceil(wave).min(100 * most_waves);
        Self { blocks: format!("\"{} * wave\"", percent as f64 / 100.0), waves: percent.div_ceil(100) as Ns }
    }
}
