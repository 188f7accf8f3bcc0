//! The time now, what has happened so far, and what is due.

use std::{cmp::Reverse, collections::BinaryHeap};

use crate::{
    base::{
        ids::{IdVec, ids},
        units::Ns,
    },
    plan::Plan,
    trace::{Block, CallId, Cause, OpId, Preemption, ProcessId, ThreadId},
};

ids! {
    /// An operation, or a marker that joins others.
    pub struct NodeId;
    pub struct EngineId;
}

/// Something that will happen at a known time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    /// The thread has paid for its call.
    CallTakesEffect(ThreadId),
    CallReturns(ThreadId),
    /// The thread has woken from waiting for the driver's lock.
    LockIsFree(ThreadId),
    /// Everything that the node follows has ended, and its latency has passed.
    NodeIsReady(NodeId),
    /// The engine's copy ends, unless the rates have changed since this version.
    CopyEnds {
        engine: EngineId,
        version: u32,
    },
    EngineIsFree(EngineId),
    HostFuncEnds(ProcessId),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct CallTimes {
    pub start: Ns,
    pub end: Ns,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct OpTimes {
    /// Until the operation starts, this is when it left its work queue.
    pub start: Ns,
    pub end: Ns,
    pub sms: Option<u32>,
    pub items: Option<u64>,
}

/// What held an operation or a thread, and for how long.
#[derive(Debug, Clone, Copy)]
pub struct Hold {
    pub cause: Cause,
    pub length: Ns,
}

pub struct Timeline {
    pub now: Ns,
    pub calls: IdVec<CallId, CallTimes>,
    pub ops: IdVec<OpId, OpTimes>,
    pub blocks: Vec<Block>,
    pub preemptions: Vec<Preemption>,
    /// The last thing that held each operation. The analysis never sees these, so tests can compare them
    /// with what it infers.
    pub holds: IdVec<OpId, Hold>,
    /// By time, and then in the order in which they were scheduled.
    agenda: BinaryHeap<Reverse<(Ns, u64, Due)>>,
    scheduled: u64,
}

impl Timeline {
    pub fn new(plan: &Plan) -> Self {
        Self {
            now: 0,
            calls: IdVec::filled(CallTimes::default(), plan.calls.len()),
            ops: IdVec::filled(OpTimes::default(), plan.ops.len()),
            blocks: Vec::new(),
            preemptions: Vec::new(),
            holds: IdVec::filled(Hold { cause: Cause::None, length: 0 }, plan.ops.len()),
            agenda: BinaryHeap::new(),
            scheduled: 0,
        }
    }

    pub fn schedule_at(&mut self, time: Ns, due: Due) {
        self.scheduled += 1;
        self.agenda.push(Reverse((time.max(self.now), self.scheduled, due)));
    }

    pub fn schedule_in(&mut self, delay: Ns, due: Due) {
        self.schedule_at(self.now + delay, due);
    }

    pub fn next_time(&self) -> Option<Ns> {
        self.agenda.peek().map(|Reverse((time, ..))| *time)
    }

    /// Moves the clock to the next thing that is due, and gives it.
    pub fn advance(&mut self) -> Option<Due> {
        let Reverse((time, _, due)) = self.agenda.pop()?;
        self.now = time;
        Some(due)
    }

    /// Notes that `cause` has held an operation from `since` until now.
    pub fn blame(&mut self, op: OpId, cause: Cause, since: Ns) {
        if self.now > since {
            self.holds[op] = Hold { cause, length: self.now - since };
        }
    }

    /// Starts an operation that has waited for `cause` since it left its work queue.
    pub fn start_after_waiting(&mut self, op: OpId, cause: Cause) {
        self.blame(op, cause, self.ops[op].start);
        self.ops[op].start = self.now;
    }
}
