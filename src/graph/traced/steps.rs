//! The calls of the replay while they are being read, and the plan that they become.

use crate::{
    backend::model::timings::{CallTiming, Timings},
    base::{
        ids::{IdVec, ids},
        units::{Ns, US},
    },
    graph::replay::NO_ACTION,
    hardware::device::LaunchConfig,
    kernels::{BASE_REGISTERS, Code, KernelKind},
    plan::{Action, BarrierId, Builder, Environment, Kernel, KernelId, Op, Plan, Task, Workload},
    trace::{self, CallId, CallKind, Cause, Direction, OpKind, Stream, ThreadId, Trace},
};

ids! {
    pub struct StepId;
}

/// A call at a barrier that took longer than this waited there.
const BARRIER_WAIT: Ns = 2 * US;

/// What a call of the plan stands for in the trace.
#[derive(Debug, Clone, Copy, Default)]
pub struct Provenance {
    pub origin: Option<CallId>,
    /// It is the first of those that its origin became.
    pub begins_call: bool,
    pub held_by: Option<Cause>,
    /// Before it the thread was busy, and not waiting to be started or to be given work.
    pub is_lead_own_work: bool,
    /// The longest stretch of host work that the trace names before it.
    pub host_work: Option<CallId>,
}

#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub thread: ThreadId,
    pub action: Action,
    /// A step of another thread that this one waits for, in place of its action.
    pub awaits: Option<StepId>,
    pub timing: CallTiming,
    pub provenance: Provenance,
    /// In the unchanged replay, on the trace's clock.
    pub start: Ns,
    pub end: Ns,
}

#[derive(Default)]
pub struct Steps {
    pub all: IdVec<StepId, Step>,
    pub events: u32,
}

impl Steps {
    /// Also fills in the timings of the plan's calls.
    pub fn into_plan(
        mut self,
        trace: &Trace,
        environment: Environment,
        timings: &mut Timings,
    ) -> (Plan, IdVec<CallId, Provenance>) {
        self.link_barriers(trace);
        let mut builder = Builder::new(environment);
        let kernel = builder.add_kernel(&stand_in_kernel());
        let mut barriers: IdVec<StepId, Option<BarrierId>> = IdVec::filled(None, self.all.len());
        for awaited in self.all.iter().filter_map(|step| step.awaits) {
            barriers[awaited].get_or_insert_with(|| builder.add_barrier());
        }
        let mut provenances = IdVec::new();
        for (id, step) in self.all.with_ids() {
            builder.switch_to(step.thread);
            match step.awaits.and_then(|awaited| barriers[awaited]) {
                Some(barrier) => builder.issue(Action::Await { barrier, count: 1 }, 0),
                None => builder.issue(step.action, 0),
            }
            timings.calls.push(step.timing);
            provenances.push(step.provenance);
            if let Some(barrier) = barriers[id] {
                builder.issue(Action::Signal(barrier), 0);
                timings.calls.push(CallTiming::default());
                provenances.push(Provenance::default());
            }
        }
        let mut plan = builder.finish();
        plan.events = self.events;
        plan.threads = threads_with_one_more(trace);
        plan.streams = trace.streams.iter().map(|stream| Stream { sms: None, ..stream.clone() }).collect();
        plan.ops = trace.ops.iter().map(|op| planned(op, kernel)).collect();
        (plan, provenances)
    }

    /// A thread that waited at a barrier was released by the last other thread to come to one.
    fn link_barriers(&mut self, trace: &Trace) {
        let mut at_barriers = Vec::new();
        for (id, step) in self.all.with_ids() {
            if step.provenance.origin.is_some_and(|call| trace.calls[call].kind == CallKind::Barrier) {
                at_barriers.push(id);
            }
        }
        let (waits, mut signals): (Vec<StepId>, Vec<StepId>) =
            at_barriers.into_iter().partition(|&id| self.all[id].end - self.all[id].start > BARRIER_WAIT);
        signals.sort_by_key(|&id| self.all[id].end);
        for wait in waits {
            let Step { thread, start, end, .. } = self.all[wait];
            let earlier = &signals[..signals.partition_point(|&id| self.all[id].end <= end)];
            let Some(&signal) = earlier.last() else { continue };
            if self.all[signal].thread != thread && self.all[signal].end > start {
                let tail = end - self.all[signal].end;
                let step = &mut self.all[wait];
                step.action = NO_ACTION;
                step.awaits = Some(signal);
                step.timing = CallTiming { lead: step.timing.lead, tail, ..CallTiming::default() };
            }
        }
    }
}

/// The last one submits the work whose calls the trace lacks.
fn threads_with_one_more(trace: &Trace) -> IdVec<ThreadId, trace::Thread> {
    let mut threads = trace.threads.clone();
    let process = trace.streams.iter().map(|stream| stream.process).max().unwrap_or_default();
    threads.push(trace::Thread { name: String::new(), process });
    threads
}

/// Every launch names this kernel. What tells them apart is in their timings.
fn stand_in_kernel() -> Kernel {
    let registers = BASE_REGISTERS;
    Kernel {
        name: String::new(),
        code: Code { kind: KernelKind::BusySleep, registers, waits: false, triggers: false },
        config: LaunchConfig { blocks: 1, threads: 1, registers, shared: 0 },
        workload: Workload::Time(0),
        cold: false,
        cooperative: false,
        stamp_blocks: false,
        user: None,
    }
}

/// No copy of the plan holds the host by itself: its call's timing says whether it does.
fn planned(op: &trace::Op, kernel: KernelId) -> Op {
    let bytes = op.bytes;
    let task = match op.kind {
        OpKind::Kernel => Task::Launch { kernel },
        OpKind::Copy { direction, .. } => Task::Copy { direction, bytes, pageable: false, blocking: false },
        OpKind::PeerCopy { .. } => {
            Task::Copy { direction: Direction::D2d, bytes, pageable: false, blocking: false }
        }
        OpKind::Memset => Task::Memset { bytes },
        OpKind::HostFunc => Task::HostFunc { duration: op.end - op.start },
    };
    Op { task, stream: op.stream, slot: 0 }
}
