//! Where the blocks of running kernels are. A trace does not say, so this places them as the GPU
//! does: in order, each on the SM that has room for the most.
//!
//! Room is counted for each SM. What one SM has left over is of no use to a block on another.

use crate::hardware::device::{DeviceProps, LaunchConfig, Resource, SmResources};

/// SMs that have the same room left.
#[derive(Clone, Copy)]
struct SmGroup {
    sms: u64,
    free: SmResources,
}

pub struct Placement<'a> {
    device: &'a DeviceProps,
    groups: Vec<SmGroup>,
    /// What the first block that found no room lacked.
    pub shortage: Option<Resource>,
}

impl<'a> Placement<'a> {
    /// Places a wave, at most, of each kernel.
    pub fn new<'b>(device: &'a DeviceProps, kernels: impl Iterator<Item = &'b LaunchConfig>) -> Self {
        let groups = vec![SmGroup { sms: device.sms.into(), free: device.sm_resources() }];
        let mut placement = Self { device, groups, shortage: None };
        for kernel in kernels {
            placement.place(kernel);
        }
        placement
    }

    /// What a block of this kernel lacks, if no SM has room for it.
    pub fn lack(&self, kernel: &LaunchConfig) -> Option<Resource> {
        let need = self.device.block_resources(kernel);
        if self.groups.iter().any(|group| group.free.fit(need).blocks > 0) {
            return None;
        }
        let commonest = self.groups.iter().max_by_key(|group| group.sms)?;
        Some(commonest.free.fit(need).limited_by)
    }

    fn place(&mut self, kernel: &LaunchConfig) {
        let need = self.device.block_resources(kernel);
        let mut blocks = kernel.blocks.min(self.device.wave(kernel));
        while blocks > 0 {
            let Some(roomiest) = self.roomiest(need) else {
                self.shortage = self.shortage.or(self.lack(kernel));
                return;
            };
            // Each SM of the group takes a block. If the blocks run out, the group splits.
            let group = &mut self.groups[roomiest];
            let passed_over = SmGroup { sms: group.sms.saturating_sub(blocks), free: group.free };
            group.sms -= passed_over.sms;
            group.free -= need;
            blocks -= group.sms;
            if passed_over.sms > 0 {
                self.groups.push(passed_over);
            }
        }
        self.merge_equal_groups();
    }

    /// The group whose SMs have room for the most blocks, if any has room for one.
    fn roomiest(&self, need: SmResources) -> Option<usize> {
        let rooms = self.groups.iter().map(|group| group.free.fit(need).blocks);
        let (index, most) = rooms.enumerate().max_by_key(|(_, room)| *room)?;
        (most > 0).then_some(index)
    }

    fn merge_equal_groups(&mut self) {
        self.groups.sort_unstable_by_key(|group| group.free);
        let mut merged: Vec<SmGroup> = Vec::with_capacity(self.groups.len());
        for group in &self.groups {
            match merged.last_mut() {
                Some(last) if last.free == group.free => last.sms += group.sms,
                _ => merged.push(*group),
            }
        }
        self.groups = merged;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hardware::device::tests::HOPPER;

    fn grid(blocks: u64, threads: u32) -> LaunchConfig {
        LaunchConfig { blocks, threads, registers: 16, shared: 0 }
    }

    #[test]
    fn what_each_sm_has_left_over_does_not_add_up() {
        let small_sms = DeviceProps { threads_per_sm: 1536, sms: 100, ..HOPPER };
        let shortage = |grids: [LaunchConfig; 2]| Placement::new(&small_sms, grids.iter()).shortage;
        assert_eq!(shortage([grid(60, 1024), grid(60, 1024)]), Some(Resource::Threads));
        assert_eq!(shortage([grid(60, 1024), grid(40, 1024)]), None);
        assert_eq!(shortage([grid(100, 1024), grid(100, 512)]), None);
        assert_eq!(shortage([grid(100, 1024), grid(101, 512)]), Some(Resource::Threads));
    }

    #[test]
    fn a_block_needs_one_sm_with_room() {
        let lack = |running: LaunchConfig| Placement::new(&HOPPER, [running].iter()).lack(&grid(1, 768));
        assert_eq!(lack(grid(263, 768)), None);
        assert_eq!(lack(grid(264, 768)), Some(Resource::Threads));
    }
}
