//! The collectives of a window, and the one trace of the devices that are linked.

use super::{DeviceTrace, builder::SubmittedOp};
use crate::{
    base::{ids::Id, units::Ns},
    import::job::Matched,
    trace::{Collective, OpId, Trace},
};

/// What several linked devices did in the window. Each one's operations are in the order of its own trace.
pub struct JobTrace {
    pub devices: Vec<i64>,
    /// That of the first device.
    pub name: Option<String>,
    pub trace: Trace,
    /// From the first work in the files to the first in this trace.
    pub offset: Ns,
    pub has_set_up: bool,
    pub cost_per_call: Option<Ns>,
}

impl From<DeviceTrace> for JobTrace {
    fn from(device: DeviceTrace) -> Self {
        let DeviceTrace { number, name, trace, offset, has_set_up, cost_per_call, .. } = device;
        Self { devices: vec![number], name, trace, offset, has_set_up, cost_per_call }
    }
}

/// A rank that is left waiting at the window's edge would seem to be slow itself. `is_in` has a flag for each
/// of the recording's operations.
pub fn leave_out_straddlers(matched: &Matched, is_in: &mut [bool]) {
    for collective in &matched.collectives {
        if collective.ops.iter().any(|&op| !is_in[op]) {
            collective.ops.iter().for_each(|&op| is_in[op] = false);
        }
    }
}

/// Gives the trace of `ops` its collectives.
pub fn add_collectives(trace: &mut Trace, ops: &[SubmittedOp<'_>], matched: &Matched) {
    let id =
        |position: usize| ops.binary_search_by_key(&position, |op| op.position as usize).ok().map(OpId::new);
    for raw in &matched.collectives {
        let ids: Vec<OpId> = raw.ops.iter().filter_map(|&position| id(position)).collect();
        if !ids.is_empty() {
            let is_whole = raw.is_whole && ids.len() == raw.ops.len();
            trace.collectives.push(Collective {
                ops: ids,
                is_whole,
                is_send: raw.is_send,
                after: raw.after.and_then(id),
            });
        }
    }
}
