//! How much work a process had submitted and not finished, at any time.

use std::collections::BTreeMap;

use super::tolerances::{ENTRY_SLACK, RETURN_SLACK};
use crate::{
    base::units::Ns,
    trace::{Call, Op, ProcessId, Trace},
};

#[derive(Default)]
pub struct Backlog {
    /// In time order.
    submits: Vec<Submit>,
    /// The end of every operation, in time order.
    ends: Vec<Ns>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Submit {
    /// When an operation's call began.
    time: Ns,
    /// When that operation, and all that were submitted before it, had ended.
    all_ended: Ns,
}

impl Backlog {
    /// Of the operations that count. A process that submitted no such has none.
    pub fn by_process(trace: &Trace, counts: fn(&Op) -> bool) -> BTreeMap<ProcessId, Self> {
        let mut backlogs = BTreeMap::<ProcessId, Self>::new();
        for op in trace.ops.iter().filter(|op| counts(op)) {
            let Some(call) = trace.call(op) else { continue };
            let backlog = backlogs.entry(trace.stream(op).process).or_default();
            backlog.submits.push(Submit { time: call.start, all_ended: op.end });
            backlog.ends.push(op.end);
        }

        for backlog in backlogs.values_mut() {
            backlog.ends.sort();
            backlog.submits.sort();
            let mut latest = Ns::MIN;
            for submit in &mut backlog.submits {
                latest = latest.max(submit.all_ended);
                submit.all_ended = latest;
            }
        }
        backlogs
    }

    fn submitted_before(&self, time: Ns) -> &[Submit] {
        &self.submits[..self.submits.partition_point(|submit| submit.time < time)]
    }

    pub fn pending(&self, time: Ns) -> usize {
        let ended = self.ends.partition_point(|&end| end <= time);
        self.submitted_before(time).len().saturating_sub(ended)
    }

    /// If work was pending when a call began, and all of it ended during the call: when it did.
    pub fn drained_at(&self, call: &Call) -> Option<Ns> {
        let end = self.submitted_before(call.start).last()?.all_ended;
        (call.start + ENTRY_SLACK < end && end <= call.end + RETURN_SLACK).then_some(end)
    }
}
