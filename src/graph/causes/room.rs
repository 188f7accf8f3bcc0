//! Whether a kernel lacked room on the SMs.

use super::{
    loss::{Blame, Circumstance, Culprit},
    moment::{JITTER, Moment, SIMULTANEOUS},
    placement::Placement,
};
use crate::{
    base::units::Ns,
    hardware::device::{DRIVER_BLOCK, DeviceProps, LaunchConfig},
    trace::{Cause, OpId, Trace},
};

/// Just after kernels end, up to one in this many places has yet to be taken by a waiting one.
const GRIDS_FOR_ONE_IN_TRANSIT: usize = 16;

/// The last blocks of a memset or a device copy take at most this part, one in so many, of its time.
const LAST_WAVE_ONE_IN: Ns = 4;

/// A kernel whose launch configuration is known.
#[derive(Clone, Copy)]
struct Grid<'a> {
    op: OpId,
    config: &'a LaunchConfig,
}

/// The SMs at one moment, as one operation found them.
pub struct Room<'a> {
    moment: &'a Moment<'a>,
    device: &'a DeviceProps,
    op: OpId,
    /// The running kernels that share SMs with it.
    neighbours: Vec<Grid<'a>>,
}

impl<'a> Room<'a> {
    /// `None` if the trace does not describe its device.
    pub fn new(moment: &'a Moment<'a>, op: OpId) -> Option<Self> {
        let trace = moment.trace;
        let device = trace.device.as_ref()?;
        let has_own_sms = trace.stream(moment.op(op)).sms.is_some();

        let mut neighbours = Vec::new();
        for other in moment.others(op) {
            // Two green contexts have no SM in common.
            if has_own_sms && trace.stream(moment.op(other)).sms.is_some() {
                continue;
            }
            if let Some(config) = trace.config(moment.op(other)) {
                neighbours.push(Grid { op: other, config });
            }
        }
        Some(Self { moment, device, op, neighbours })
    }

    /// Why the operation could not start, if it was for lack of room.
    pub fn why_it_waits(&self) -> Option<Blame> {
        let blame = self.beyond_client_share().or_else(|| self.behind_kernels());
        blame.map(|blame| self.with_circumstance(blame)).or_else(|| self.without_room_for_whole_grid())
    }

    /// A cooperative launch needs room for all its blocks at once.
    fn without_room_for_whole_grid(&self) -> Option<Blame> {
        let trace = self.moment.trace;
        let call = trace.call(self.moment.op(self.op))?;
        if !trace.name(call.name).contains("LaunchCooperativeKernel") {
            return None;
        }
        Some(self.crowded_out(self.config_of(self.op)?)?.given(Circumstance::Cooperative))
    }

    /// The MPS client's own kernels fill its share of the SMs.
    fn beyond_client_share(&self) -> Option<Blame> {
        let percent = self.moment.trace.mps_limit(self.moment.op(self.op))?;
        let share =
            DeviceProps { sms: (self.device.sms.saturating_mul(percent) / 100).max(1), ..*self.device };
        let mut own = self.neighbours.clone();
        own.retain(|grid| self.moment.same_process(self.op, grid.op));

        let placement = Placement::new(&share, own.iter().map(|grid| grid.config));
        let resource = placement.shortage.or(placement.lack(self.block_of(self.op)?));
        let would_fit = self.behind_kernels().is_none();
        let by = Culprit::Op(largest(&own)?);
        (resource.is_some() && would_fit).then(|| Blame::inferred(Cause::MpsLimit, by))
    }

    /// Says whether a priority could help against what filled the SMs.
    fn with_circumstance(&self, blame: Blame) -> Blame {
        let (Cause::SmFull, Culprit::Op(by)) = (blame.cause, blame.by) else { return blame };
        let trace = self.moment.trace;
        if trace.stream(self.moment.op(self.op)).priority < trace.stream(self.moment.op(by)).priority {
            blame.given(Circumstance::HasPriority)
        } else if self.config_of(by).is_some_and(|config| config.blocks <= self.device.wave(config)) {
            blame.given(Circumstance::ResidentGrid)
        } else {
            blame
        }
    }

    fn behind_kernels(&self) -> Option<Blame> {
        let config = self.block_of(self.op)?;
        let largest = largest(&self.neighbours)?;
        let most_grids = self.device.resident_grids();
        if self.neighbours.len() >= most_grids - most_grids / GRIDS_FOR_ONE_IN_TRANSIT {
            return Some(Blame::inferred(Cause::GridLimit, Culprit::Nothing));
        }
        if let Some(by) = self.confiner_of_newest() {
            return Some(Blame::inferred(Cause::Carveout, Culprit::Op(by)));
        }

        let placement = self.place_neighbours();
        let own_lack = self.lack(&placement, config, largest);
        let first_in_line = self.first_in_line();
        if first_in_line.is_none() && own_lack.is_some_and(|blame| blame.cause == Cause::SmFull) {
            return own_lack;
        }

        // Blocks are placed in order, so what holds a kernel ahead of this one holds this one too.
        if let Some(blame) = self.behind_unplaced_blocks() {
            return Some(blame);
        }
        if let Some(resource) = placement.shortage {
            return Some(Blame::sm_full(Culprit::Op(largest), resource));
        }
        first_in_line.and_then(|first| self.lack(&placement, first.config, first.op)).or(own_lack)
    }

    /// A running kernel that still has blocks to place holds back all that come after it.
    fn behind_unplaced_blocks(&self) -> Option<Blame> {
        let grid = self.neighbours.iter().find(|grid| grid.config.blocks > self.device.wave(grid.config))?;
        Some(self.filled_by(grid))
    }

    /// Why the running operation was slow, if it was for lack of room.
    pub fn why_slower(&self) -> Option<Blame> {
        if let Some(config) = self.config_of(self.op) {
            let blame = self
                .limited_by_mps(config)
                .or_else(|| self.crowded_out(config))
                .or_else(|| self.on_too_few_sms(config));
            if blame.is_some() {
                return blame;
            }
        }
        if !self.moment.op(self.op).kind.is_driver_kernel() {
            return None;
        }
        // The driver's own kernels have no known size, so only a full GPU is sure to hinder them.
        let grid = self.neighbours.iter().find(|grid| grid.config.blocks >= self.device.wave(grid.config))?;
        Some(self.filled_by(grid))
    }

    /// It had blocks for more SMs than its client may use.
    fn limited_by_mps(&self, config: &LaunchConfig) -> Option<Blame> {
        let op = self.moment.op(self.op);
        self.moment.trace.mps_limit(op)?;
        let sms = op.sms?;
        let too_few = sms < self.device.sms && config.blocks > u64::from(sms);
        too_few.then(|| Blame::inferred(Cause::MpsLimit, Culprit::Nothing))
    }

    /// Its blocks and its neighbours' did not all fit at once.
    fn crowded_out(&self, config: &LaunchConfig) -> Option<Blame> {
        let largest = largest(&self.neighbours)?;
        let configs = self.neighbours.iter().map(|grid| grid.config).chain([config]);
        let resource = Placement::new(self.device, configs).shortage?;
        Some(Blame::sm_full(Culprit::Op(largest), resource))
    }

    /// It had a part of the GPU, which was too small for all its blocks at once.
    fn on_too_few_sms(&self, config: &LaunchConfig) -> Option<Blame> {
        let sms = self.moment.op(self.op).sms?;
        let crate::hardware::device::Occupancy { blocks: per_sm, limited_by: resource } =
            self.device.occupancy(config);
        let too_few = sms < self.device.sms && config.blocks > per_sm * u64::from(sms);
        too_few.then(|| Blame::sm_full(Culprit::Nothing, resource))
    }

    fn config_of(&self, op: OpId) -> Option<&'a LaunchConfig> {
        self.moment.trace.config(self.moment.op(op))
    }

    /// The same, or for a memset or a device copy one of its blocks.
    fn block_of(&self, op: OpId) -> Option<&'a LaunchConfig> {
        if self.moment.op(op).kind.is_driver_kernel() { Some(&DRIVER_BLOCK) } else { self.config_of(op) }
    }

    fn filled_by(&self, grid: &Grid<'_>) -> Blame {
        let crate::hardware::device::Occupancy { blocks: _, limited_by: resource } =
            self.device.occupancy(grid.config);
        Blame::sm_full(Culprit::Op(grid.op), resource)
    }

    fn place_neighbours(&self) -> Placement<'a> {
        let mut by_start = self.neighbours.clone();
        by_start.sort_by_key(|grid| self.moment.op(grid.op).start);
        Placement::new(self.device, by_start.iter().map(|grid| grid.config))
    }

    /// The earliest of the kernels that are ready too, and that started no later than this one.
    fn first_in_line(&self) -> Option<Grid<'a>> {
        let moment = self.moment;
        let start = moment.op(self.op).start;
        let mut first = None;
        for other in moment.ahead(self.op) {
            let Some(config) = self.block_of(other) else { continue };
            if moment.ready[other] < moment.now && moment.op(other).start <= start + SIMULTANEOUS {
                first = Some(Grid { op: other, config });
            }
        }
        first
    }

    /// Why no SM takes a block of `config`. If they are full, that is laid to `full_by`.
    fn lack(&self, placement: &Placement<'_>, config: &LaunchConfig, full_by: OpId) -> Option<Blame> {
        if let Some(resource) = placement.lack(config) {
            return Some(Blame::sm_full(Culprit::Op(full_by), resource));
        }
        if total_blocks(&self.with_smaller_carveout(config)) < u64::from(self.device.sms) {
            return None;
        }
        Some(Blame::inferred(Cause::Carveout, Culprit::Op(largest(&self.neighbours)?)))
    }

    /// If the newest running kernel is confined to a few SMs by the others' carve-outs, and so still
    /// has blocks to place: the largest of those others.
    fn confiner_of_newest(&self) -> Option<OpId> {
        let newest = self.neighbours.iter().max_by_key(|grid| self.moment.op(grid.op).start)?.config;
        let confiners = self.with_smaller_carveout(newest);
        let sms = u64::from(self.device.sms);
        let closed_sms = total_blocks(&confiners);
        let most_are_closed = (sms / 2..sms).contains(&closed_sms);
        if !most_are_closed {
            return None;
        }
        let crate::hardware::device::Occupancy { blocks: per_sm, limited_by: _ } =
            self.device.occupancy(newest);
        if newest.blocks > (sms - closed_sms) * per_sm { largest(&confiners) } else { None }
    }

    /// The neighbours that set their SMs to a carve-out which `config` does not join.
    fn with_smaller_carveout(&self, config: &LaunchConfig) -> Vec<Grid<'a>> {
        let needed = self.device.carveout_needed(config);
        self.neighbours
            .iter()
            .filter(|grid| self.device.carveout_set(grid.config) < needed)
            .copied()
            .collect()
    }
}

/// A large memset or device copy has blocks for every SM, and what comes after it starts as it ends.
pub fn behind_driver_kernel(moment: &Moment<'_>, op: OpId) -> Option<Blame> {
    if !moment.op(op).kind.runs_on_sms() {
        return None;
    }
    let start = moment.op(op).start;
    let mut running = moment.others(op).filter(|&other| moment.op(other).kind.is_driver_kernel());
    let by = running.find(|&other| {
        let other = moment.op(other);
        (other.end - start).abs() <= JITTER.max(other.length() / LAST_WAVE_ONE_IN)
    })?;
    Some(Blame::inferred(Cause::SmFull, Culprit::Op(by)).given(Circumstance::DriverKernel))
}

/// Whether these kernels, which run together, leave no room for a memset or a device copy.
pub fn is_gpu_full(trace: &Trace, kernels: &[OpId]) -> bool {
    let Some(device) = &trace.device else { return false };
    let configs = kernels.iter().filter_map(|&kernel| trace.config(&trace.ops[kernel]));
    configs.clone().any(|config| config.blocks > device.wave(config))
        || Placement::new(device, configs).lack(&DRIVER_BLOCK).is_some()
}

fn largest(grids: &[Grid<'_>]) -> Option<OpId> {
    grids.iter().max_by_key(|grid| grid.config.blocks).map(|grid| grid.op)
}

fn total_blocks(grids: &[Grid<'_>]) -> u64 {
    grids.iter().map(|grid| grid.config.blocks).fold(0, u64::saturating_add)
}
