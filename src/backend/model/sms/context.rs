//! One context's grids: starting their blocks as there is room, and ending them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, HashMap},
};

use super::{
    flows::{Batch, BlockWork, Demand, Flow, Flows, MEMORY_ADVANTAGES, memory_group},
    placement::{Footprint, Placed, SmArray, SmId, SmRange, count_blocks},
};
use crate::{
    backend::model::{
        profile::Profile,
        timeline::{Hold, Timeline},
    },
    base::{
        ids::{Id, IdVec},
        units::Ns,
    },
    hardware::device::LaunchConfig,
    plan::{KernelId, Op, Plan, Task},
    trace::{Block, Cause, OpId},
};

/// Sharing out this many flows is as much work as the rest of a step.
const FLOWS_PER_STEP: usize = 64;

/// What is the same for every launch of a kernel.
#[derive(Clone, Copy)]
struct Function {
    config: LaunchConfig,
    work: BlockWork,
    footprint: Footprint,
}

impl Function {
    fn new(op: &Op, plan: &Plan, profile: &Profile) -> Self {
        let (config, work) = profile.grid(plan, op);
        Self { config, work, footprint: Footprint::new(&config, &profile.device) }
    }
}

struct Grid {
    function: Function,
    usable: SmRange,
    unplaced: u64,
    running: u64,
    has_run_on: IdVec<SmId, bool>,
    arrived: Ns,
    last_waited_for: Cause,
    /// The value of [`Context::releases`] when it last found no more room.
    refused_at: Option<u64>,
}

impl Grid {
    fn has_started(&self) -> bool {
        self.unplaced < self.function.config.blocks
    }
}

/// The order in which grids place their blocks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    priority: i32,
    arrival: u64,
}

pub struct Context<'a> {
    plan: &'a Plan,
    profile: &'a Profile,
    clock: Ns,
    last_end: Ns,
    sms: SmArray,
    functions: IdVec<KernelId, Option<Function>>,
    grids: BTreeMap<OpId, Grid>,
    /// The grids with blocks to place.
    pending: BTreeMap<Turn, OpId>,
    arrivals: u64,
    /// A grid has arrived since the last attempt to place blocks.
    should_place: bool,
    resident_grids: usize,
    /// How many times blocks have given room back.
    releases: u64,
    /// The batches whose end is known, by that time.
    sleeping: BinaryHeap<Reverse<(Ns, Batch)>>,
    flows: Flows,
    /// By work-queue counter.
    items_taken: HashMap<u32, u64>,
}

impl<'a> Context<'a> {
    pub fn new(plan: &'a Plan, profile: &'a Profile) -> Self {
        Self {
            plan,
            profile,
            clock: 0,
            last_end: Ns::MIN / 2,
            sms: SmArray::new(&profile.device),
            functions: IdVec::filled(None, plan.kernels.len()),
            grids: BTreeMap::new(),
            pending: BTreeMap::new(),
            arrivals: 0,
            should_place: false,
            resident_grids: 0,
            releases: 0,
            sleeping: BinaryHeap::new(),
            flows: Flows::default(),
            items_taken: HashMap::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.grids.is_empty()
    }

    pub fn idle_for(&self) -> Ns {
        self.clock - self.last_end
    }

    pub fn effort(&self) -> usize {
        1 + self.flows.count() / FLOWS_PER_STEP
    }

    pub fn time_to_change(&self) -> Option<Ns> {
        if self.should_place {
            return Some(0);
        }
        let sleep_ends = self.sleeping.peek().map(|Reverse((end, _))| end - self.clock);
        let first = sleep_ends.into_iter().chain(self.flows.time_to_first_end(self.clock)).min()?;
        Some(first.max(0))
    }

    pub fn advance(&mut self, time: Ns) {
        self.clock += time;
        self.flows.advance(time);
    }

    pub fn add(&mut self, id: OpId, usable: SmRange, priority: i32, now: Ns) {
        let op = &self.plan.ops[id];
        let function = if let Task::Launch { kernel } = op.task {
            *self.functions[kernel].get_or_insert_with(|| Function::new(op, self.plan, self.profile))
        } else {
            Function::new(op, self.plan, self.profile)
        };
        let grid = Grid {
            function,
            usable,
            unplaced: function.config.blocks,
            running: 0,
            has_run_on: IdVec::filled(false, self.profile.device.sms as usize),
            arrived: now,
            // If it waits and is never refused room, its context did not have the GPU.
            last_waited_for: Cause::TimeSlicing,
            refused_at: None,
        };
        self.grids.insert(id, grid);
        self.arrivals += 1;
        let turn = Turn { priority, arrival: self.arrivals };
        self.pending.insert(turn, id);
        self.should_place = true;
    }

    /// Ends what is due, and fills the room that it leaves.
    pub fn settle(&mut self, timeline: &mut Timeline, ended: &mut Vec<OpId>) {
        let mut due = self.flows.take_ended(self.clock);
        let have_flows_ended = !due.is_empty();
        while self.sleeping.peek().is_some_and(|Reverse((end, _))| *end <= self.clock) {
            due.extend(self.sleeping.pop().map(|Reverse((_, batch))| batch));
        }
        let mut delay = 0;
        for batch in due {
            if let Some(round) = self.take_items(&batch, timeline) {
                self.sleeping.push(Reverse((self.clock + round, batch)));
            } else {
                self.retire(&batch, timeline, ended);
                self.releases += 1;
                delay = self.profile.device_ns.turnover;
            }
        }
        self.place_blocks(timeline, delay);
        if have_flows_ended {
            self.flows.share_out(self.profile);
        }
    }

    /// If the batch is of a work queue that has items left: takes a round of them, and gives its length.
    fn take_items(&mut self, batch: &Batch, timeline: &mut Timeline) -> Option<Ns> {
        let BlockWork::TakeItems { each, items } = self.grids[&batch.op].function.work else { return None };
        let taken = self.items_taken.entry(self.plan.ops[batch.op].slot).or_default();
        let round = items.saturating_sub(*taken).min(count_blocks(&batch.placed));
        *taken += round;
        *timeline.ops[batch.op].items.get_or_insert(0) += round;
        (round > 0).then_some(each)
    }

    fn retire(&mut self, batch: &Batch, timeline: &mut Timeline, ended: &mut Vec<OpId>) {
        let Some(grid) = self.grids.get_mut(&batch.op) else { return };
        let kernel = self.plan.kernel(&self.plan.ops[batch.op]);
        for &placed in &batch.placed {
            self.sms.vacate(placed, &grid.function.footprint);
            grid.running -= u64::from(placed.blocks);
            if kernel.is_some_and(|kernel| kernel.stamp_blocks) {
                let sm = placed.sm.index() as u32;
                let block = Block { op: batch.op, sm, start: batch.start, end: timeline.now };
                timeline.blocks.extend(std::iter::repeat_n(block, placed.blocks as usize));
            }
        }
        if grid.running + grid.unplaced > 0 {
            return;
        }
        timeline.ops[batch.op].end = timeline.now;
        if kernel.is_some() {
            timeline.ops[batch.op].sms = Some(grid.has_run_on.iter().map(|&has| u32::from(has)).sum());
        }
        self.grids.remove(&batch.op);
        self.resident_grids -= 1;
        self.last_end = self.clock;
        ended.push(batch.op);
    }

    /// Places blocks, which start after `delay`. A grid that does not fit holds back all after it that use
    /// the same SMs.
    pub fn place_blocks(&mut self, timeline: &mut Timeline, delay: Ns) {
        self.should_place = false;
        let flows_before = self.flows.count();
        let mut closed: Vec<(SmRange, Cause)> = Vec::new();
        let mut next = Turn { priority: i32::MIN, arrival: 0 };
        while let Some((&turn, &op)) = self.pending.range(next..).next() {
            next = Turn { arrival: turn.arrival + 1, ..turn };
            let cause = match self.known_obstacle(&self.grids[&op], &closed) {
                Some(cause) => cause,
                None => self.place_grid(op, timeline, delay),
            };
            let Some(grid) = self.grids.get_mut(&op).filter(|grid| grid.unplaced > 0) else {
                self.pending.remove(&turn);
                continue;
            };
            grid.last_waited_for = cause;
            grid.refused_at = Some(self.releases);
            if closed.iter().all(|(range, _)| *range != grid.usable) {
                closed.push((grid.usable, cause));
            }
        }
        if self.flows.count() != flows_before {
            self.flows.share_out(self.profile);
        }
    }

    /// Why a grid can place no block, if that is known without looking at the SMs.
    fn known_obstacle(&self, grid: &Grid, closed: &[(SmRange, Cause)]) -> Option<Cause> {
        if let Some(&(_, cause)) = closed.iter().find(|(range, _)| range.meets(grid.usable)) {
            Some(cause)
        } else if !grid.has_started() && self.resident_grids >= self.profile.device.resident_grids() {
            Some(Cause::GridLimit)
        } else if grid.refused_at == Some(self.releases) {
            Some(grid.last_waited_for)
        } else {
            None
        }
    }

    /// Starts as many of a grid's blocks as fit, and gives the reason for which any others do not.
    fn place_grid(&mut self, op: OpId, timeline: &mut Timeline, delay: Ns) -> Cause {
        let Some(grid) = self.grids.get_mut(&op) else { return Cause::None };
        let function = grid.function;
        let (placed, shortage) = self.sms.choose(&function.footprint, grid.usable, grid.unplaced);
        let is_cooperative = self.plan.kernel(&self.plan.ops[op]).is_some_and(|kernel| kernel.cooperative);
        if placed.is_empty() || (is_cooperative && count_blocks(&placed) < grid.unplaced) {
            return shortage;
        }
        if !grid.has_started() {
            self.resident_grids += 1;
            if timeline.now > grid.arrived {
                timeline.ops[op].start = timeline.now + delay;
                timeline.holds[op] =
                    Hold { cause: grid.last_waited_for, length: timeline.now - grid.arrived };
            }
        }
        for &place in &placed {
            self.sms.occupy(place, &function.footprint);
            grid.has_run_on[place.sm] = true;
        }
        let blocks = count_blocks(&placed);
        grid.unplaced -= blocks;
        grid.running += blocks;
        self.run(Batch { op, start: timeline.now + delay, placed }, &function, delay);
        shortage
    }

    fn run(&mut self, batch: Batch, function: &Function, delay: Ns) {
        let begin = self.clock + delay;
        let all_started = self.clock + self.time_to_start(&batch, function);
        match function.work {
            BlockWork::Sleep(time) => self.sleeping.push(Reverse(((begin + time).max(all_started), batch))),
            BlockWork::TakeItems { .. } => self.sleeping.push(Reverse((begin, batch))),
            BlockWork::Move { bytes, rate } => {
                let not_before = (begin + self.profile.device_ns.gap).max(all_started);
                for group in 0..MEMORY_ADVANTAGES.len() {
                    let placed: Vec<Placed> = batch
                        .placed
                        .iter()
                        .copied()
                        .filter(|place| memory_group(place.sm) == group)
                        .collect();
                    if !placed.is_empty() {
                        let part = Batch { op: batch.op, start: batch.start, placed };
                        self.flows.add(Flow::new(part, Demand::Memory { rate }, bytes, not_before));
                    }
                }
            }
            BlockWork::Compute(time) => {
                let demand = Demand::Arithmetic { warps: function.config.warps_per_block().into() };
                for &Placed { sm, blocks } in &batch.placed {
                    for _ in 0..blocks {
                        let one = Batch {
                            op: batch.op,
                            start: batch.start,
                            placed: vec![Placed { sm, blocks: 1 }],
                        };
                        self.flows.add(Flow::new(one, demand, time, begin.max(all_started)));
                    }
                }
            }
        }
    }

    /// The GPU starts only so many blocks a second. For a grid that starts whole, that is part of its latency.
    fn time_to_start(&self, batch: &Batch, function: &Function) -> Ns {
        let blocks = count_blocks(&batch.placed);
        if blocks == function.config.blocks {
            return 0;
        }
        blocks as Ns * self.profile.device_ns.thousand_blocks / 1000
    }
}
