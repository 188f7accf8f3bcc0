//! Which SMs each stream may use, what is in use on each, and where new blocks go.

use crate::{
    base::ids::{Id, IdVec, ids},
    hardware::{
        device::{DeviceProps, LaunchConfig, SmResources},
        variables::THREAD_PERCENTAGE,
    },
    measure::outcome::Stop,
    plan::Plan,
    trace::{Cause, ProcessId, StreamId},
};

ids! {
    pub struct SmId;
}

/// What each block of a kernel asks of an SM.
#[derive(Clone, Copy)]
pub struct Footprint {
    resources: SmResources,
    /// How many fit on an empty SM.
    occupancy: u64,
    carveout_needed: u64,
    carveout_set: u64,
}

impl Footprint {
    pub fn new(config: &LaunchConfig, device: &DeviceProps) -> Self {
        Self {
            resources: device.block_resources(config),
            occupancy: device.occupancy(config).blocks,
            carveout_needed: device.carveout_needed(config),
            carveout_set: device.carveout_set(config),
        }
    }
}

/// Blocks of one grid on one SM.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Placed {
    pub sm: SmId,
    pub blocks: u32,
}

pub fn count_blocks(placed: &[Placed]) -> u64 {
    placed.iter().map(|place| u64::from(place.blocks)).sum()
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Sm {
    used: SmResources,
    /// The size of its shared memory, which changes only while it is empty.
    carveout: u64,
}

/// What an SM can take of one kernel.
#[derive(Clone, Copy)]
struct Vacancy {
    blocks: u64,
    /// Only its carve-out keeps the kernel out.
    has_wrong_carveout: bool,
}

impl Sm {
    fn is_empty(&self) -> bool {
        self.used.blocks == 0
    }

    fn vacancy(&self, all: SmResources, footprint: &Footprint) -> Vacancy {
        if self.is_empty() {
            return Vacancy { blocks: footprint.occupancy, has_wrong_carveout: false };
        }
        let mut free = all - self.used;
        if self.carveout < footprint.carveout_needed {
            return Vacancy { blocks: 0, has_wrong_carveout: free.fit(footprint.resources).blocks > 0 };
        }
        free.shared = self.carveout - self.used.shared;
        Vacancy { blocks: free.fit(footprint.resources).blocks, has_wrong_carveout: false }
    }
}

pub struct SmArray {
    sms: IdVec<SmId, Sm>,
    /// What each has.
    resources: SmResources,
}

impl SmArray {
    pub fn new(device: &DeviceProps) -> Self {
        Self { sms: IdVec::filled(Sm::default(), device.sms as usize), resources: device.sm_resources() }
    }

    /// Each block goes to the SM that has room for the most. Also gives the reason, should some not fit.
    pub fn choose(&self, footprint: &Footprint, usable: SmRange, blocks: u64) -> (Vec<Placed>, Cause) {
        if let Some(placed) = self.one_on_each_empty_sm(usable, blocks) {
            return (placed, Cause::None);
        }
        let mut room = Vec::with_capacity(usable.count as usize);
        let mut wrong_carveouts = 0;
        let mut last: Option<(Sm, Vacancy)> = None;
        for id in ids_in(usable) {
            let sm = self.sms[id];
            // Neighbouring SMs are mostly alike.
            let vacancy = match last {
                Some((neighbour, vacancy)) if neighbour == sm => vacancy,
                _ => sm.vacancy(self.resources, footprint),
            };
            last = Some((sm, vacancy));
            room.push(vacancy.blocks);
            wrong_carveouts += u32::from(vacancy.has_wrong_carveout);
        }
        let shortage = if 2 * wrong_carveouts >= usable.count { Cause::Carveout } else { Cause::SmFull };
        (level_out(&room, usable, blocks, footprint.occupancy), shortage)
    }

    /// The quick way for a small grid.
    fn one_on_each_empty_sm(&self, usable: SmRange, blocks: u64) -> Option<Vec<Placed>> {
        if blocks > usable.count.into() {
            return None;
        }
        let empty = ids_in(usable).filter(|&sm| self.sms[sm].is_empty());
        let placed: Vec<Placed> = empty.take(blocks as usize).map(|sm| Placed { sm, blocks: 1 }).collect();
        (placed.len() as u64 == blocks).then_some(placed)
    }

    pub fn occupy(&mut self, placed: Placed, footprint: &Footprint) {
        let sm = &mut self.sms[placed.sm];
        if sm.is_empty() {
            sm.carveout = footprint.carveout_set;
        }
        sm.used += footprint.resources * placed.blocks.into();
    }

    pub fn vacate(&mut self, placed: Placed, footprint: &Footprint) {
        self.sms[placed.sm].used -= footprint.resources * placed.blocks.into();
    }
}

fn ids_in(range: SmRange) -> impl Iterator<Item = SmId> {
    (range.first..range.first + range.count).map(|sm| SmId::new(sm as usize))
}

/// Fills all SMs down to one level of room. Those that have any at that level share the rest.
fn level_out(room: &[u64], usable: SmRange, blocks: u64, most_room: u64) -> Vec<Placed> {
    let level = (0..most_room).find(|&level| room_above(room, level) <= blocks).unwrap_or(most_room);
    let mut rest = if level > 0 { blocks - room_above(room, level) } else { 0 };
    let mut placed = Vec::new();
    for (sm, &room) in ids_in(usable).zip(room) {
        let mut share = room.saturating_sub(level);
        if rest > 0 && room >= level {
            share += 1;
            rest -= 1;
        }
        if share > 0 {
            placed.push(Placed { sm, blocks: share as u32 });
        }
    }
    placed
}

fn room_above(room: &[u64], level: u64) -> u64 {
    room.iter().map(|room| room.saturating_sub(level)).sum()
}

/// SMs come in pairs.
const SMS_PER_TPC: u32 = 2;
/// From Hopper on, a green context gets them in eights.
const HOPPER: u32 = 90;
const HOPPER_GREEN_STEP: u32 = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SmRange {
    pub first: u32,
    pub count: u32,
}

impl SmRange {
    pub fn meets(self, other: Self) -> bool {
        other.first < self.first + self.count && self.first < other.first + other.count
    }
}

pub fn usable_sms(plan: &Plan, device: &DeviceProps) -> Result<IdVec<StreamId, SmRange>, Stop> {
    let shares = client_shares(plan, device);
    let mut green_sms_taken: IdVec<ProcessId, u32> = IdVec::filled(0, plan.processes() as usize);
    let mut usable = IdVec::new();
    for stream in &plan.streams {
        usable.push(match (stream.sms, shares[stream.process]) {
            (None, None) => SmRange { first: 0, count: device.sms },
            (None, Some(share)) => share,
            (Some(asked), None) => green_context(asked, &mut green_sms_taken[stream.process], device)?,
            (Some(_), Some(_)) => {
                let why = "the model does not combine green contexts with a thread percentage";
                return Err(Stop::Skipped(why.to_owned()));
            }
        });
    }
    check_cooperative_launches(plan, device, &usable)?;
    Ok(usable)
}

fn check_cooperative_launches(
    plan: &Plan,
    device: &DeviceProps,
    usable: &IdVec<StreamId, SmRange>,
) -> Result<(), Stop> {
    for op in &plan.ops {
        let Some(kernel) = plan.kernel(op).filter(|kernel| kernel.cooperative) else { continue };
        let sms = usable[op.stream].count;
        if kernel.config.blocks > device.occupancy(&kernel.config).blocks * u64::from(sms) {
            return Err(Stop::Skipped(format!(
                "the cooperative `{}` does not fit its {sms} SMs",
                kernel.name
            )));
        }
    }
    Ok(())
}

/// Clients' shares lie side by side for as long as they fit. `None` for a process with the whole GPU.
fn client_shares(plan: &Plan, device: &DeviceProps) -> IdVec<ProcessId, Option<SmRange>> {
    let mut shares = IdVec::new();
    let mut taken = 0;
    for process in ProcessId::range(plan.processes() as usize) {
        let percent = plan.environment_of(process).number(THREAD_PERCENTAGE);
        let Some(percent) = percent.filter(|&percent| plan.environment.mps && percent < 100.0) else {
            shares.push(None);
            continue;
        };
        let asked = (f64::from(device.sms) * percent / 100.0) as u32;
        let count = (asked / SMS_PER_TPC * SMS_PER_TPC).max(SMS_PER_TPC).min(device.sms);
        shares.push(Some(SmRange { first: (taken % device.sms).min(device.sms - count), count }));
        taken += count;
    }
    shares
}

fn green_context(asked: u32, taken: &mut u32, device: &DeviceProps) -> Result<SmRange, Stop> {
    let step = if device.capability >= HOPPER { HOPPER_GREEN_STEP } else { SMS_PER_TPC };
    let count = asked.next_multiple_of(step);
    if *taken + count > device.sms {
        return Err(Stop::Skipped(format!(
            "this GPU does not split into so many green contexts of {count} SMs"
        )));
    }
    let first = *taken;
    *taken += count;
    Ok(SmRange { first, count })
}
