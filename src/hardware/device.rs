//! A GPU's limits, and what fits within them. The planner, the model and the analysis all count this way.

use std::ops::{AddAssign, Mul, Sub, SubAssign};

use serde::{Deserialize, Serialize};

use crate::base::{keyword::keywords, units::KIB};

pub const WARP_SIZE: u32 = 32;

/// The driver does memsets and device copies with kernels of its own, whose blocks are like this.
pub const DRIVER_BLOCK: LaunchConfig = LaunchConfig { blocks: 1, threads: 256, registers: 16, shared: 0 };

/// A block that wants more shared memory than this must ask for it before its launch.
pub const SHARED_WITHOUT_ASKING: u32 = 48 * 1024;

/// How many kernels run at once on all but a few older GPUs.
pub const MOST_RESIDENT_GRIDS: usize = 128;

/// Compute capabilities, times ten.
const PASCAL_GP100: u32 = 60;
const VOLTA: u32 = 70;
const TURING: u32 = 75;
const AMPERE: u32 = 80;

/// A warp gets its registers in units of this many.
const REGISTER_UNIT: u64 = 256;

/// The sizes, in KiB, to which an SM's shared memory can be set, apart from all of it.
const CARVEOUTS: &[u64] = &[0, 8, 16, 32, 64, 100, 132, 164, 196, 228];
const TURING_CARVEOUTS: &[u64] = &[32];
/// On Hopper a kernel sets the carve-out to at least this much for each block that fits, up to a limit.
const LEAST_CARVEOUT_PER_BLOCK: u64 = 4 * KIB;
const LEAST_CARVEOUT_LIMIT: u64 = 32 * KIB;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceProps {
    /// Compute capability times ten: 90 for sm_90.
    pub capability: u32,
    pub sms: u32,
    pub threads_per_sm: u32,
    pub blocks_per_sm: u32,
    pub registers_per_sm: u32,
    pub shared_per_sm: u32,
    /// The most shared memory that a block can ask for.
    pub shared_per_block: u32,
    /// The most urgent stream priority; the least urgent is 0.
    pub top_priority: i32,
}

/// A launch's grid, and what each of its blocks asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LaunchConfig {
    pub blocks: u64,
    pub threads: u32,
    /// For each thread.
    pub registers: u32,
    /// Bytes for each block.
    pub shared: u32,
}

impl LaunchConfig {
    pub fn warps_per_block(&self) -> u32 {
        self.threads.max(1).div_ceil(WARP_SIZE)
    }
}

impl DeviceProps {
    /// The usual number of resident blocks for a compute capability, for traces that omit it.
    pub fn usual_blocks_per_sm(capability: u32) -> u32 {
        match capability {
            75 | 86..=88 | 107 => 16,
            89 | 101 | 110 | 120.. => 24,
            _ => 32,
        }
    }

    /// The most kernels that are resident at once.
    pub fn resident_grids(&self) -> usize {
        match self.capability {
            53 | 62 | 72 => 16,
            50 | 52 | 61 => 32,
            _ => MOST_RESIDENT_GRIDS,
        }
    }

    /// An SM has this many parts, each with its own share of the registers.
    fn sm_partitions(&self) -> u32 {
        if self.capability == PASCAL_GP100 { 2 } else { 4 }
    }

    /// What one SM has.
    pub fn sm_resources(&self) -> SmResources {
        SmResources {
            threads: self.threads_per_sm.into(),
            blocks: self.blocks_per_sm.into(),
            registers: self.registers_per_sm.into(),
            shared: self.shared_per_sm.into(),
        }
    }

    /// What one block takes, after the hardware's rounding.
    pub fn block_resources(&self, config: &LaunchConfig) -> SmResources {
        let warps = u64::from(config.warps_per_block());
        SmResources {
            threads: warps * u64::from(WARP_SIZE),
            blocks: 1,
            registers: warps * self.registers_per_warp(config),
            shared: self.shared_taken(config),
        }
    }

    /// A warp's registers lie in one partition, so a warp also takes its part of what is left over there.
    fn registers_per_warp(&self, config: &LaunchConfig) -> u64 {
        let asked = (u64::from(config.registers) * u64::from(WARP_SIZE)).next_multiple_of(REGISTER_UNIT);
        let partition = u64::from(self.registers_per_sm / self.sm_partitions());
        if asked == 0 || asked > partition {
            return asked;
        }
        let warps_per_partition = partition / asked;
        partition / warps_per_partition
    }

    fn shared_taken(&self, config: &LaunchConfig) -> u64 {
        let (reserved, unit) = if self.capability >= AMPERE { (KIB, 128) } else { (0, 256) };
        (u64::from(config.shared) + reserved).next_multiple_of(unit)
    }

    /// How many such blocks an empty SM holds.
    pub fn occupancy(&self, config: &LaunchConfig) -> Occupancy {
        self.sm_resources().fit(self.block_resources(config))
    }

    /// The number of blocks that fill the device once.
    pub fn wave(&self, config: &LaunchConfig) -> u64 {
        self.occupancy(config).blocks * u64::from(self.sms)
    }

    /// The least carve-out that gives a kernel full occupancy. It does not join an SM that has less.
    pub fn carveout_needed(&self, config: &LaunchConfig) -> u64 {
        self.carveout_for(self.occupancy(config).blocks * self.shared_taken(config))
    }

    /// The carve-out to which a kernel sets an idle SM.
    pub fn carveout_set(&self, config: &LaunchConfig) -> u64 {
        let least = (LEAST_CARVEOUT_PER_BLOCK * self.occupancy(config).blocks).min(LEAST_CARVEOUT_LIMIT);
        self.carveout_needed(config).max(self.carveout_for(least))
    }

    fn carveout_for(&self, wanted: u64) -> u64 {
        let all = u64::from(self.shared_per_sm);
        if self.capability < VOLTA {
            // Its shared memory is apart from the L1 cache.
            return all;
        }
        let sizes = if self.capability == TURING { TURING_CARVEOUTS } else { CARVEOUTS };
        let smallest = sizes.iter().map(|kib| kib * KIB).find(|&size| size >= wanted);
        smallest.unwrap_or(all).min(all)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub const HOPPER: DeviceProps = DeviceProps {
        capability: 90,
        sms: 132,
        threads_per_sm: 2048,
        blocks_per_sm: 32,
        registers_per_sm: 65536,
        shared_per_sm: 228 * 1024,
        shared_per_block: 227 * 1024,
        top_priority: -5,
    };

    fn config(threads: u32, registers: u32, shared: u32) -> LaunchConfig {
        LaunchConfig { blocks: 1, threads, registers, shared }
    }

    #[test]
    fn each_resource_can_be_the_limit() {
        assert_eq!(
            HOPPER.occupancy(&config(1024, 32, 0)),
            Occupancy { blocks: 2, limited_by: Resource::Threads }
        );
        assert_eq!(
            HOPPER.occupancy(&config(1, 32, 0)),
            Occupancy { blocks: 32, limited_by: Resource::Blocks }
        );
        assert_eq!(
            HOPPER.occupancy(&config(256, 128, 0)),
            Occupancy { blocks: 2, limited_by: Resource::Registers }
        );
        assert_eq!(
            HOPPER.occupancy(&config(32, 32, 100 * 1024)),
            Occupancy { blocks: 2, limited_by: Resource::Shared }
        );
        assert_eq!(
            HOPPER.occupancy(&config(32, 32, 114 * 1024)),
            Occupancy { blocks: 1, limited_by: Resource::Shared }
        );
    }

    #[test]
    fn limits_that_no_attribute_gives_follow_the_capability() {
        let blocks = [60, 75, 80, 88, 89, 100, 101, 103, 107, 110, 121].map(DeviceProps::usual_blocks_per_sm);
        assert_eq!(blocks, [32, 16, 32, 16, 24, 32, 24, 32, 16, 24, 24]);
        let grids =
            [60, 61, 62, 72, 75].map(|capability| DeviceProps { capability, ..HOPPER }.resident_grids());
        assert_eq!(grids, [128, 32, 16, 16, 128]);
    }

    #[test]
    fn registers_are_counted_by_quarters_of_the_file() {
        // 12 warps of 168 registers fill 64,512 of 65,536; at 176, a quarter holds two warps, not 2.9.
        assert_eq!(HOPPER.occupancy(&config(32, 168, 0)).blocks, 12);
        assert_eq!(HOPPER.occupancy(&config(32, 176, 0)).blocks, 8);
        assert_eq!(HOPPER.occupancy(&config(1024, 72, 0)).blocks, 0);
    }

    #[test]
    fn the_carveout_is_the_least_that_gives_full_occupancy() {
        assert_eq!(HOPPER.carveout_needed(&config(1024, 32, 0)), 8 * 1024);
        assert_eq!(HOPPER.carveout_needed(&config(32, 32, 0)), 32 * 1024);
        assert_eq!(HOPPER.carveout_needed(&config(32, 32, 16 * 1024)), 228 * 1024);
        assert_eq!(
            [1024, 512, 256].map(|threads| HOPPER.carveout_set(&config(threads, 32, 0)) / 1024),
            [8, 16, 32]
        );
    }
}

keywords! {
    pub enum Resource {
        Threads = "threads",
        Blocks = "blocks",
        Registers = "registers",
        Shared = "shared_memory",
    }
}

/// An amount of each [`Resource`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SmResources {
    pub threads: u64,
    pub blocks: u64,
    pub registers: u64,
    /// In bytes.
    pub shared: u64,
}

/// How many blocks fit on an SM, and what stops one more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occupancy {
    pub blocks: u64,
    pub limited_by: Resource,
}

impl SmResources {
    /// How many times `block` fits in these.
    pub fn fit(self, block: Self) -> Occupancy {
        fit(Resource::Threads, self.threads, block.threads)
            .min(fit(Resource::Blocks, self.blocks, block.blocks))
            .min(fit(Resource::Registers, self.registers, block.registers))
            .min(fit(Resource::Shared, self.shared, block.shared))
    }
}

fn fit(limited_by: Resource, free: u64, needed: u64) -> Occupancy {
    Occupancy { blocks: free.checked_div(needed).unwrap_or(u64::MAX), limited_by }
}

impl AddAssign for SmResources {
    fn add_assign(&mut self, other: Self) {
        self.threads += other.threads;
        self.blocks += other.blocks;
        self.registers += other.registers;
        self.shared += other.shared;
    }
}

impl SubAssign for SmResources {
    fn sub_assign(&mut self, other: Self) {
        self.threads -= other.threads;
        self.blocks -= other.blocks;
        self.registers -= other.registers;
        self.shared -= other.shared;
    }
}

impl Sub for SmResources {
    type Output = Self;

    fn sub(mut self, other: Self) -> Self {
        self -= other;
        self
    }
}

impl Mul<u64> for SmResources {
    type Output = Self;

    fn mul(self, times: u64) -> Self {
        Self {
            threads: self.threads * times,
            blocks: self.blocks * times,
            registers: self.registers * times,
            shared: self.shared * times,
        }
    }
}
