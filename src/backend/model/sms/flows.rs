//! Blocks whose speed depends on what else runs: what each has to do, and how fast it goes while it shares an
//! SM's arithmetic or the GPU's memory.

use super::placement::{Placed, SmId, count_blocks};
use crate::{
    backend::model::profile::Profile,
    base::{
        ids::{Id, IdVec},
        units::{KIB, Ns},
    },
    hardware::device::{DRIVER_BLOCK, LaunchConfig},
    plan::{Kernel, Op, Plan, Task, Workload},
    trace::OpId,
};

/// Bounds that keep a block that gets next to nothing from overflowing the clock.
const LEAST_SPEED: f64 = 1e-9;
const LONGEST_TIME: f64 = 1e15;

/// Blocks of one grid that started together and end together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Batch {
    pub op: OpId,
    pub start: Ns,
    pub placed: Vec<Placed>,
}

/// What each block of a flow asks for.
#[derive(Clone, Copy)]
pub enum Demand {
    Arithmetic {
        warps: f64,
    },
    /// In bytes a nanosecond.
    Memory {
        rate: f64,
    },
}

pub struct Flow {
    batch: Batch,
    demand: Demand,
    /// Nanoseconds at full speed, or bytes.
    left: f64,
    speed: f64,
    /// The time on the context's clock before which it cannot end.
    not_before: Ns,
}

impl Flow {
    pub fn new(batch: Batch, demand: Demand, amount: f64, not_before: Ns) -> Self {
        Self { batch, demand, left: amount, speed: 0.0, not_before }
    }

    /// All its SMs are alike in what matters to it.
    fn sm(&self) -> SmId {
        self.batch.placed[0].sm
    }

    fn memory_demand(&self) -> Option<f64> {
        match self.demand {
            Demand::Memory { rate } => Some(rate * count_blocks(&self.batch.placed) as f64),
            Demand::Arithmetic { .. } => None,
        }
    }

    /// An SM's advantage counts the more, the smaller the `share` of their demand that blocks get.
    fn memory_weight(&self, share: f64) -> f64 {
        1.0 + MEMORY_ADVANTAGES[memory_group(self.sm())] * (1.0 - share)
    }
}

/// An index into [`MEMORY_ADVANTAGES`].
pub fn memory_group(sm: SmId) -> usize {
    sm.index() % MEMORY_ADVANTAGES.len()
}

/// The oldest first.
#[derive(Default)]
pub struct Flows(Vec<Flow>);

impl Flows {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, flow: Flow) {
        self.0.push(flow);
    }

    pub fn time_to_first_end(&self, clock: Ns) -> Option<Ns> {
        let times = self.0.iter().map(|flow| {
            let at_its_speed = (flow.left / flow.speed).min(LONGEST_TIME).ceil() as Ns;
            at_its_speed.max(flow.not_before - clock)
        });
        times.min()
    }

    pub fn advance(&mut self, time: Ns) {
        for flow in &mut self.0 {
            flow.left -= flow.speed * time as f64;
        }
    }

    /// Removes those that have under a nanosecond to go.
    pub fn take_ended(&mut self, clock: Ns) -> Vec<Batch> {
        let ended = self.0.extract_if(.., |flow| flow.left <= flow.speed && flow.not_before <= clock);
        ended.map(|flow| flow.batch).collect()
    }

    /// Works out every flow's speed anew.
    pub fn share_out(&mut self, profile: &Profile) {
        self.share_arithmetic(profile);
        self.share_memory(profile);
    }

    fn share_arithmetic(&mut self, profile: &Profile) {
        let mut warps_ahead: IdVec<SmId, f64> = IdVec::filled(0.0, profile.device.sms as usize);
        // Most blocks are in the same position as the one before, and a speed is costly to work out.
        let mut last_position = None;
        let mut speed = 0.0;
        for flow in &mut self.0 {
            let Demand::Arithmetic { warps } = flow.demand else { continue };
            let ahead = &mut warps_ahead[flow.sm()];
            if last_position != Some((*ahead, warps)) {
                last_position = Some((*ahead, warps));
                speed = profile.block_speed(*ahead, warps).max(LEAST_SPEED);
            }
            flow.speed = speed;
            *ahead += warps;
        }
    }

    fn share_memory(&mut self, profile: &Profile) {
        let demand: f64 = self.0.iter().filter_map(Flow::memory_demand).sum();
        let share = profile.memory_share(demand);
        let weighted_demand: f64 =
            self.0.iter().filter_map(|flow| Some(flow.memory_demand()? * flow.memory_weight(share))).sum();
        for flow in &mut self.0 {
            if let Demand::Memory { rate } = flow.demand {
                flow.speed = rate * share * flow.memory_weight(share) * demand / weighted_demand;
            }
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum BlockWork {
    Sleep(Ns),
    /// Nanoseconds at full speed.
    Compute(f64),
    /// `rate` is the most that a block can move in a nanosecond.
    Move {
        bytes: f64,
        rate: f64,
    },
    /// Items of a work queue, until all have been taken.
    TakeItems {
        each: Ns,
        items: u64,
    },
}

/// Busy memory does not serve all SMs alike: these are the advantages of four groups of them. So a
/// kernel's first blocks end well before its last, and the next kernel's move in.
pub const MEMORY_ADVANTAGES: [f64; 4] = [0.25, -0.25, 0.08, -0.08];

/// How sharply each saturates.
const ARITHMETIC_SHARPNESS: i32 = 12;
const MEMORY_SHARPNESS: i32 = 3;
/// A buffer stays in the L2 cache between trials if the cache is this many times its size.
const CACHE_PER_CACHED_BYTE: u64 = 6;

const BYTES_PER_DRIVER_BLOCK: u64 = 16 * KIB;
/// The most waves that a memset or a device copy has.
const DRIVER_WAVES: u64 = 4;
/// One of its blocks on each SM asks for this many times what the memory can give.
const DRIVER_OVERSUBSCRIPTION: f64 = 4.0;

/// The smaller of `demand` and `capacity`, with a bend that is the rounder the smaller `sharpness` is.
fn saturate(demand: f64, capacity: f64, sharpness: i32) -> f64 {
    demand / (1.0 + (demand / capacity).powi(sharpness)).powf(1.0 / f64::from(sharpness))
}

impl Profile {
    /// The speed of a block of `warps` on an SM where older blocks have `ahead` warps. An SM serves the
    /// oldest first.
    pub(super) fn block_speed(&self, ahead: f64, warps: f64) -> f64 {
        let with_it = saturate(ahead + warps, self.saturating_warps, ARITHMETIC_SHARPNESS);
        let without_it = saturate(ahead, self.saturating_warps, ARITHMETIC_SHARPNESS);
        (with_it - without_it) / warps
    }

    /// The share of what they ask for that blocks get, when together they ask memory for `demand`.
    pub(super) fn memory_share(&self, demand: f64) -> f64 {
        saturate(demand, self.gb_per_s.memory_read, MEMORY_SHARPNESS) / demand
    }

    /// The grid that runs an operation.
    pub(super) fn grid(&self, plan: &Plan, op: &Op) -> (LaunchConfig, BlockWork) {
        let rates = &self.gb_per_s;
        match op.task {
            Task::Launch { kernel } => (plan.kernels[kernel].config, self.block_work(&plan.kernels[kernel])),
            Task::Memset { bytes } => self.driver_grid(bytes, bytes as f64 / rates.memset),
            Task::Copy { bytes, .. } => {
                let read_and_written = bytes as f64 * 2.0;
                self.driver_grid(bytes, read_and_written / rates.device_copy)
            }
            Task::HostFunc { .. } => unreachable!("a host function does not run on the GPU"),
        }
    }

    /// `time` is how long its bytes take at its own rate.
    fn driver_grid(&self, bytes: u64, time: f64) -> (LaunchConfig, BlockWork) {
        let read_rate = self.gb_per_s.memory_read;
        let most_blocks = self.device.wave(&DRIVER_BLOCK) * DRIVER_WAVES;
        let blocks = bytes.div_ceil(BYTES_PER_DRIVER_BLOCK).min(most_blocks).max(1);
        // The bytes that take as long to read, with the time to start.
        let bytes = (time + self.device_ns.gap as f64) * read_rate / blocks as f64;
        let rate = DRIVER_OVERSUBSCRIPTION * read_rate / blocks.min(self.device.sms.into()) as f64;
        (LaunchConfig { blocks, ..DRIVER_BLOCK }, BlockWork::Move { bytes, rate })
    }

    fn block_work(&self, kernel: &Kernel) -> BlockWork {
        let config = &kernel.config;
        match kernel.workload {
            Workload::Time(time) => BlockWork::Sleep(time),
            Workload::Cycles(cycles) => {
                BlockWork::Sleep((cycles * 1000 / u64::from(self.sm_clock_mhz)) as Ns)
            }
            Workload::Arithmetic(time) => BlockWork::Compute(time as f64 / self.time_for_one_wave(config)),
            Workload::Sum(bytes) => {
                let is_cached = bytes <= self.l2_bytes / CACHE_PER_CACHED_BYTE;
                let rates = &self.gb_per_s;
                let each_thread = if is_cached { rates.thread_read_cached } else { rates.thread_read };
                BlockWork::Move {
                    bytes: bytes as f64 / config.blocks as f64,
                    rate: each_thread * f64::from(config.threads),
                }
            }
            Workload::Items { each, count } => BlockWork::TakeItems { each, items: count },
            Workload::Unknown => unreachable!("a plan with such a kernel is skipped"),
        }
    }

    /// How long the fullest SM takes over one wave whose blocks each need one unit of time at full speed.
    fn time_for_one_wave(&self, config: &LaunchConfig) -> f64 {
        let on_fullest_sm = config.blocks.div_ceil(self.device.sms.into());
        let blocks = on_fullest_sm.min(self.device.occupancy(config).blocks).max(1);
        let warps = f64::from(config.warps_per_block());
        let mut work_left = vec![1.0; blocks as usize];
        let mut time = 0.0;
        while let Some(&oldest) = work_left.first() {
            let until_it_ends = oldest / self.block_speed(0.0, warps);
            for (older, left) in work_left.iter_mut().enumerate() {
                *left -= until_it_ends * self.block_speed(older as f64 * warps, warps);
            }
            work_left.remove(0);
            time += until_it_ends.max(0.0);
        }
        time
    }
}
