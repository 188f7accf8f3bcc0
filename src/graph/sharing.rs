//! What operations share: the SMs, the copy engines, the bus, and the thread that runs host functions.
//!
//! A trace has a kernel's grid and its length, and nothing of what it does. So each is taken whole. It needs
//! room, and does not start while others take all of that. And it puts a load on the GPU: what runs together
//! with more than a whole load is slowed down by as much, and gains nothing from overlapping.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use super::{hardware::Hardware, link::tolerances::JITTER};
use crate::{
    base::{
        ids::{Id, ids},
        units::{MIB, Ns, US},
    },
    hardware::device::{DeviceProps, LaunchConfig, MOST_RESIDENT_GRIDS},
    trace::{Direction, Op, OpKind, ProcessId, Trace, intervals::Interval},
};

/// This much of any operation's time is starting and ending, in which it takes nothing from others.
const RAMP: Ns = 2 * US;
/// With this many warps on every SM, a kernel can fill their arithmetic or the memory bus.
const FILLING_WARPS: f64 = 8.0;
/// A copy or a memset of this size fills its bus.
const FILLING_BYTES: u64 = MIB;
/// With this much of the room taken, no further block fits.
const FULL: f64 = 0.99;
/// The last blocks of a full grid leave room for the next kernel during one part in this many of its time.
const LAST_WAVE_ONE_IN: Ns = 4;

ids! {
    pub struct ResourceId;
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Uses {
    pub resource: ResourceId,
    /// Of that resource, from 0 to 1.
    pub room: f64,
    pub load: f64,
    pub waits_for_room: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Resource {
    Sms(ProcessId),
    /// Those that no other process uses.
    OwnSms(ProcessId),
    Engine(Direction),
    HostFunctions(ProcessId),
}

/// The resources that a stretch uses. Those that slow each other down are one *group*: a process's SMs, or the
/// two directions of a bus. The groups of one *unit*, a GPU's processes without MPS, take equal turns.
#[derive(Clone, Default)]
pub struct Resources {
    ids: HashMap<(u32, Resource), usize>,
    groups: HashMap<(u32, Resource), usize>,
    units: HashMap<(u32, Resource), usize>,
    pub group_of: Vec<usize>,
    pub unit_of: Vec<usize>,
}

fn number(known: &mut HashMap<(u32, Resource), usize>, key: (u32, Resource)) -> usize {
    let next = known.len();
    *known.entry(key).or_insert(next)
}

impl Resources {
    fn id(&mut self, device: u32, resource: Resource) -> usize {
        let id = number(&mut self.ids, (device, resource));
        if id == self.group_of.len() {
            let bus = Resource::Engine(Direction::H2d);
            let (group, unit) = match resource {
                Resource::Sms(_) => (resource, Resource::Sms(ProcessId::default())),
                Resource::Engine(_) => (bus, bus),
                Resource::OwnSms(_) | Resource::HostFunctions(_) => (resource, resource),
            };
            self.group_of.push(number(&mut self.groups, (device, group)));
            if self.groups.len() > self.unit_of.len() {
                self.unit_of.push(number(&mut self.units, (device, unit)));
            }
        }
        id
    }

    /// `None` if it shares nothing. `only_sleeps` is for a kernel that is known to take room and nothing else.
    pub fn used_by(
        &mut self,
        trace: &Trace,
        op: &Op,
        hardware: &Hardware,
        only_sleeps: bool,
    ) -> Option<Uses> {
        let stream = trace.stream(op);
        let sms = match trace.mps {
            Some(true) if trace.has_sms_apart => Resource::OwnSms(stream.process),
            Some(true) => Resource::Sms(ProcessId::default()),
            _ => Resource::Sms(stream.process),
        };
        let filled = (op.bytes as f64 / FILLING_BYTES as f64).min(1.0);
        let device = &hardware.device;
        let (resource, room, load) = match (op.kind, trace.config(op)) {
            (OpKind::PeerCopy { .. }, _) => return None,
            (OpKind::HostFunc, _) => (Resource::HostFunctions(stream.process), 1.0, 0.0),
            (OpKind::Kernel, Some(config)) => {
                let own = stream.sms.map_or(1.0, |sms| f64::from(sms) / f64::from(device.sms));
                let room = room_of(config, device);
                (sms, room.min(own), if only_sleeps { room } else { load_of(config, device) }.min(own))
            }
            // With no grid to go by, promise nothing from running it beside others.
            (OpKind::Kernel, None) => (sms, 0.0, 1.0),
            (OpKind::Memset | OpKind::Copy { direction: Direction::D2d, .. }, _) => (sms, 0.0, filled),
            (OpKind::Copy { direction, .. }, _) => {
                let engine = if hardware.copy_engines.0 > 1 { direction } else { Direction::H2d };
                (Resource::Engine(engine), 1.0, filled * hardware.one_way_share)
            }
        };
        let length = op.length().max(RAMP);
        let load = load * (length - RAMP) as f64 / length as f64;
        Some(Uses {
            resource: ResourceId::new(self.id(trace.device_of(op.stream), resource)),
            room,
            load,
            waits_for_room: true,
        })
    }
}

fn room_of(config: &LaunchConfig, device: &DeviceProps) -> f64 {
    (config.blocks as f64 / device.wave(config).max(1) as f64).min(1.0)
}

/// The share of the SMs for which a grid has blocks.
pub fn sms_of(config: &LaunchConfig, device: &DeviceProps) -> f64 {
    (config.blocks as f64 / f64::from(device.sms)).min(1.0)
}

/// How much of the GPU's arithmetic, or of its memory bus, a grid can use.
pub fn load_of(config: &LaunchConfig, device: &DeviceProps) -> f64 {
    let warps = config.blocks as f64 * f64::from(config.warps_per_block());
    let filled = warps / (FILLING_WARPS * f64::from(device.sms));
    filled.min(sms_of(config, device)).max(room_of(config, device))
}

/// How much of one resource is taken.
#[derive(Clone, Copy, Default)]
pub struct Room {
    taken: f64,
    occupants: usize,
}

impl Room {
    pub fn is_full(&self) -> bool {
        self.taken >= FULL || self.occupants >= MOST_RESIDENT_GRIDS
    }

    pub fn enter(&mut self, uses: &Uses) {
        self.taken += uses.room;
        self.occupants += usize::from(uses.room > 0.0);
    }

    pub fn leave(&mut self, uses: &Uses) {
        self.taken -= uses.room;
        self.occupants -= usize::from(uses.room > 0.0);
    }
}

#[derive(Clone, Copy, Default)]
struct Unit {
    since: Ns,
    /// The time that each of its busy groups has had, until then.
    turn_time: f64,
    busy_groups: usize,
}

#[derive(Clone, Copy, Default)]
struct Group {
    /// On its unit's `turn_time`.
    since: f64,
    progress: f64,
    load: f64,
    running: usize,
}

/// All that runs in a group runs at one speed. So one figure, the group's *progress*, tells how far each
/// operation has come: it ends when that has grown by its length alone. Nothing here depends on how many run.
pub struct Progress<'a> {
    unit_of: &'a [usize],
    units: Vec<Unit>,
    groups: Vec<Group>,
}

impl<'a> Progress<'a> {
    pub fn new(resources: &'a Resources) -> Self {
        Self {
            unit_of: &resources.unit_of,
            units: vec![Unit::default(); resources.units.len()],
            groups: vec![Group::default(); resources.unit_of.len()],
        }
    }

    /// Adds an operation, or with `running` at -1 takes one away. Gives the group's progress.
    pub fn change(&mut self, group: usize, now: Ns, running: isize, load: f64) -> f64 {
        let unit = &mut self.units[self.unit_of[group]];
        if unit.busy_groups == 0 {
            unit.since = now;
        } else if now > unit.since {
            unit.turn_time += (now - unit.since) as f64 / unit.busy_groups as f64;
            unit.since = now;
        }
        let group = &mut self.groups[group];
        if group.running > 0 {
            group.progress += (unit.turn_time - group.since) / group.load.max(1.0);
            unit.busy_groups -= 1;
        }
        group.since = unit.turn_time;
        group.running = group.running.saturating_add_signed(running);
        group.load += running as f64 * load;
        unit.busy_groups += usize::from(group.running > 0);
        group.progress
    }

    /// The time of its unit's turns at which a group reaches `progress`, unless it changes.
    pub fn turn_time_at(&self, group: usize, progress: f64) -> f64 {
        let group = &self.groups[group];
        group.since + (progress - group.progress).max(0.0) * group.load.max(1.0)
    }

    pub fn time_at(&self, unit: usize, turn_time: f64) -> Ns {
        let unit = &self.units[unit];
        unit.since + ((turn_time - unit.turn_time).max(0.0) * unit.busy_groups as f64).round() as Ns
    }
}

/// One operation, as the trace has it.
pub struct Traced {
    pub time: Interval,
    pub uses: Option<Uses>,
    /// If it started just as room came free: since when there had been none.
    pub no_room_since: Option<Ns>,
    /// With the GPU to itself.
    pub length: Ns,
}

/// Reads the traced times by the rules above, so that an unchanged replay gives them again.
pub fn find_lengths_alone(ops: &mut [Traced], resources: &Resources) {
    find_waits_for_room(ops, resources);
    let mut changes = Vec::new();
    for (index, op) in ops.iter_mut().enumerate() {
        op.length = op.time.1 - op.time.0;
        if op.uses.is_some() && op.length > 0 {
            changes.extend([(op.time.0, 1, index), (op.time.1, -1, index)]);
        }
    }
    changes.sort();
    let mut progress = Progress::new(resources);
    let mut at_start = vec![0.0; ops.len()];
    for (time, running, index) in changes {
        let Some(uses) = ops[index].uses else { continue };
        let reached = progress.change(resources.group_of[uses.resource.index()], time, running, uses.load);
        if running > 0 {
            at_start[index] = reached;
        } else {
            ops[index].length = (reached - at_start[index]).round() as Ns;
        }
    }
}

#[derive(Clone, Default)]
struct Occupancy {
    room: Room,
    /// By their ends.
    running: BinaryHeap<Reverse<(Ns, usize)>>,
    last_full: Option<Ns>,
    /// When something last started without having to wait.
    last_free_start: Ns,
}

fn find_waits_for_room(ops: &mut [Traced], resources: &Resources) {
    let mut by_start: Vec<usize> = (0..ops.len()).collect();
    by_start.sort_by_key(|&index| ops[index].time.0);
    let mut all = vec![Occupancy::default(); resources.group_of.len()];
    for index in by_start {
        let Some(mut uses) = ops[index].uses else { continue };
        let (start, end) = ops[index].time;
        let occupancy = &mut all[uses.resource.index()];
        occupancy.end_until(start, ops);
        if occupancy.room.is_full() {
            let first = occupancy.running.peek().map_or((start, end), |&Reverse((_, first))| ops[first].time);
            if first.1 < end && first.1 - start <= RAMP.max((first.1 - first.0) / LAST_WAVE_ONE_IN) {
                ops[index].time.0 = first.1;
                occupancy.end_until(first.1, ops);
            }
        }
        // It ran all the same, by its priority or because the others took less than they seem to.
        uses.waits_for_room = !occupancy.room.is_full();
        ops[index].uses = Some(uses);
        if uses.waits_for_room && occupancy.last_full.is_some_and(|full| full >= start - JITTER) {
            ops[index].no_room_since = Some(occupancy.last_free_start);
        } else if uses.room > 0.0 {
            occupancy.last_free_start = start;
        }
        occupancy.room.enter(&uses);
        occupancy.running.push(Reverse((end, index)));
    }
}

impl Occupancy {
    fn end_until(&mut self, time: Ns, ops: &[Traced]) {
        while let Some(&Reverse((end, index))) = self.running.peek().filter(|first| first.0.0 <= time) {
            self.running.pop();
            if self.room.is_full() {
                self.last_full = Some(end);
            }
            if let Some(uses) = &ops[index].uses {
                self.room.leave(uses);
            }
        }
    }
}
