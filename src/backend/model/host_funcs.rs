//! Host functions. The driver has one thread for them in each process, so they run one at a time.

use std::collections::VecDeque;

use super::{
    profile::Profile,
    timeline::{Due, Hold, Timeline},
};
use crate::{
    base::{
        ids::IdVec,
        units::{Ns, US},
    },
    plan::{Plan, Task},
    trace::{Cause, OpId, ProcessId},
};

/// The thread sleeps the deeper the longer it has been idle. Up to each idle time, it takes this long to
/// wake. From any longer sleep it takes what the profile says.
const WAKES: [Wake; 2] = [Wake { idle: 20 * US, time: 20 * US }, Wake { idle: 300 * US, time: 46 * US }];

struct Wake {
    idle: Ns,
    time: Ns,
}

pub struct HostFuncs<'a> {
    plan: &'a Plan,
    profile: &'a Profile,
    /// Those that are ready. The first is running.
    ready: IdVec<ProcessId, VecDeque<OpId>>,
    last_end: IdVec<ProcessId, Option<Ns>>,
}

impl<'a> HostFuncs<'a> {
    pub fn new(plan: &'a Plan, profile: &'a Profile) -> Self {
        let processes = plan.processes() as usize;
        let ready = IdVec::filled(VecDeque::new(), processes);
        Self { plan, profile, ready, last_end: IdVec::filled(None, processes) }
    }

    pub fn arrive(&mut self, op: OpId, timeline: &mut Timeline) {
        let process = self.plan.process(&self.plan.ops[op]);
        self.ready[process].push_back(op);
        if self.ready[process].len() == 1 {
            self.start_first(process, timeline);
        }
    }

    /// Gives the one that has ended.
    pub fn end_running(&mut self, process: ProcessId, timeline: &mut Timeline) -> Option<OpId> {
        let ended = self.ready[process].pop_front();
        self.last_end[process] = Some(timeline.now);
        self.start_first(process, timeline);
        ended
    }

    fn start_first(&self, process: ProcessId, timeline: &mut Timeline) {
        let Some(&op) = self.ready[process].front() else { return };
        let Task::HostFunc { duration } = self.plan.ops[op].task else { return };
        let wake = self.wake_time(process, timeline.now);
        let start = timeline.now + wake;
        let waited = start - timeline.ops[op].start;
        if waited > 0 {
            timeline.holds[op] = Hold { cause: Cause::HostFunction, length: waited };
        }
        timeline.ops[op].start = start;
        timeline.ops[op].end = start + duration;
        timeline.schedule_at(start + duration, Due::HostFuncEnds(process));
    }

    fn wake_time(&self, process: ProcessId, now: Ns) -> Ns {
        let longest = self.profile.host_ns.host_func_wake;
        let Some(last_end) = self.last_end[process] else { return longest };
        let idle = now - last_end;
        if idle <= self.profile.device_ns.gap {
            return self.profile.device_ns.gap;
        }
        WAKES.iter().find(|wake| idle <= wake.idle).map_or(longest, |wake| wake.time.min(longest))
    }
}
