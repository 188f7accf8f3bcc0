//! What a fix changed, in the trace's terms.

use crate::{
    base::units::Ns,
    trace::{Call, NameId, OpId, Trace},
};

#[derive(Debug, Clone, Copy)]
pub struct Changed {
    pub function: Option<NameId>,
    pub place: Option<NameId>,
    pub time: Ns,
    /// When that time ended, on the trace's clock.
    pub end: Ns,
}

impl Changed {
    pub fn call(call: &Call) -> Self {
        Self { function: Some(call.name), place: call.place, time: call.end - call.start, end: call.end }
    }

    /// The call that submitted an operation, with the operation's time.
    pub fn op(trace: &Trace, op: OpId) -> Self {
        let op = &trace.ops[op];
        let call = trace.call(op);
        Self {
            function: Some(call.map_or(op.name, |call| call.name)),
            place: call.and_then(|call| call.place),
            time: op.end - op.start,
            end: op.end,
        }
    }

    /// Whether this is the same thing in another step: from the same place, and at least half as long.
    pub fn repeats(&self, other: &Self) -> bool {
        self.function == other.function && self.place == other.place && 2 * self.time >= other.time
    }
}
