//! Predicting a plan: moves the clock, hands each thing that is due to the part that it concerns, and analyzes
//! the trace beside that of the serial control.

use super::{
    copies::CopyEngines,
    host::{Host, Outside},
    host_funcs::HostFuncs,
    order::Order,
    profile::Profile,
    sms::Sms,
    timeline::{Due, NodeId, Timeline},
};
use crate::{
    base::parallel,
    hardware::variables::{
        CONNECTIONS, COPY_CONNECTIONS, LAUNCH_BLOCKING, LAUNCH_QUEUES, MODULE_LOADING, THREAD_PERCENTAGE,
    },
    measure::outcome::{Finished, Outcome, Stop},
    plan::{Kernel, Plan, Task, UserKernel, Workload},
    stats::Trial,
    trace::{Cause, Direction, OpId, Timing, Trace},
};

impl Profile {
    pub fn predict(&self, plan: &Plan) -> Outcome {
        if let Some(why) = plan.kernels.iter().find_map(why_unpredictable) {
            return Err(Stop::Skipped(why));
        }
        let (control, trace) =
            parallel::join(|| self.simulate(&plan.serial_control()), || self.simulate(plan));
        let mut trace = trace?;
        let trial = Trial::new(&mut trace, Some(&control?));
        let warnings = plan.environment.idle_percentage().into_iter().collect();
        Ok(Finished { warnings, ..Finished::new(vec![trial], vec![trace]) })
    }

    fn simulate(&self, plan: &Plan) -> Result<Trace, Stop> {
        let timeline = Simulation::new(plan, self)?.run()?;
        Ok(self.trace_of(plan, timeline))
    }

    pub(super) fn trace_of(&self, plan: &Plan, timeline: Timeline) -> Trace {
        let mut trace = plan.trace_skeleton(&self.device);
        for (call, times) in trace.calls.iter_mut().zip(timeline.calls) {
            call.start = times.start;
            call.end = times.end;
        }
        for (op, times) in trace.ops.iter_mut().zip(timeline.ops) {
            op.start = times.start;
            op.end = times.end;
            op.sms = times.sms;
            op.items = times.items;
            op.timing = Timing::Model;
        }
        trace.blocks = timeline.blocks;
        trace.preemptions = timeline.preemptions;
        trace
    }
}

fn why_unpredictable(kernel: &Kernel) -> Option<String> {
    let name = &kernel.name;
    if kernel.workload == Workload::Unknown {
        return Some(format!(
            "the model cannot tell how long `{name}` runs: give it a `duration`, or measure on a GPU"
        ));
    }
    let remedy = match kernel.user.as_deref().filter(|user| !user.is_shared_known())? {
        UserKernel::Uncompiled { why, .. } => why,
        UserKernel::Custom(_) | UserKernel::Gemm(_) => "give a cubin, or measure on a GPU",
    };
    Some(format!("the model cannot tell how much shared memory `{name}` declares: {remedy}"))
}

/// How many times the SMs' state may change: this many in all, and this many more for each operation.
const MOST_STEPS: usize = 5_000_000;
const STEPS_PER_OP: usize = 64;

const KNOWN_VARIABLES: [&str; 6] =
    [CONNECTIONS, COPY_CONNECTIONS, LAUNCH_BLOCKING, LAUNCH_QUEUES, MODULE_LOADING, THREAD_PERCENTAGE];
/// The variables of the driver's JIT cache, which change nothing in a trial.
const CACHE_VARIABLES: &str = "CUDA_CACHE_";

pub struct Simulation<'a> {
    plan: &'a Plan,
    timeline: Timeline,
    host: Host<'a>,
    order: Order<'a>,
    copies: CopyEngines<'a>,
    host_funcs: HostFuncs<'a>,
    sms: Sms<'a>,
    /// What the SMs have just finished.
    ended: Vec<OpId>,
}

impl<'a> Simulation<'a> {
    pub fn new(plan: &'a Plan, profile: &'a Profile) -> Result<Self, Stop> {
        for name in plan.environment.variables.keys() {
            if !KNOWN_VARIABLES.contains(&name.as_str()) && !name.starts_with(CACHE_VARIABLES) {
                return Err(Stop::Skipped(format!("the model does not know what {name} does")));
            }
        }
        Ok(Self {
            plan,
            timeline: Timeline::new(plan),
            host: Host::new(plan, profile),
            order: Order::new(plan, profile),
            copies: CopyEngines::new(plan, profile),
            host_funcs: HostFuncs::new(plan, profile),
            sms: Sms::new(plan, profile)?,
            ended: Vec::new(),
        })
    }

    pub fn run(mut self) -> Result<Timeline, Stop> {
        for thread in self.plan.threads.ids() {
            self.host.begin_call(thread, &mut self.timeline);
        }
        let mut steps_left = MOST_STEPS + STEPS_PER_OP * self.plan.ops.len();
        loop {
            if let Some(time) = self.sms.next_change()
                && self.timeline.next_time().is_none_or(|due| time <= due)
            {
                self.timeline.now = time;
                self.sms.step(&mut self.timeline, &mut self.ended);
                steps_left = steps_left.checked_sub(self.sms.effort()).ok_or_else(too_many_steps)?;
                self.end_kernels();
            } else if let Some(due) = self.timeline.advance() {
                self.handle(due);
            } else if self.plan.ops.ids().all(|op| self.order.op_has_ended(op)) {
                return Ok(self.timeline);
            } else {
                return Err(Stop::Skipped("its operations wait for each other in a circle".to_owned()));
            }
        }
    }

    fn end_kernels(&mut self) {
        for op in self.ended.drain(..) {
            self.order.end(op, &mut self.timeline);
        }
    }

    fn handle(&mut self, due: Due) {
        let timeline = &mut self.timeline;
        match due {
            Due::CallTakesEffect(thread) => {
                let outside = &mut Outside { order: &mut self.order, copies: &mut self.copies, timeline };
                self.host.take_effect(thread, outside);
            }
            Due::CallReturns(thread) => self.host.end_call(thread, &self.order, timeline),
            Due::LockIsFree(thread) => self.host.enter_driver(thread, timeline),
            Due::NodeIsReady(node) => self.release_from_queue(node),
            Due::CopyEnds { engine, version } => {
                if let Some(op) = self.copies.end_copy(engine, version, timeline) {
                    self.order.end(op, timeline);
                    // Only now, so that the stream's own next copy is ready in time to keep the engine.
                    self.copies.free_soon(engine, timeline);
                }
            }
            Due::EngineIsFree(engine) => self.copies.start_next(engine, timeline),
            Due::HostFuncEnds(process) => {
                if let Some(op) = self.host_funcs.end_running(process, timeline) {
                    self.order.end(op, timeline);
                }
            }
        }
    }

    /// Releases a node that is ready if it is first in its work queue, and then all that it was holding up.
    fn release_from_queue(&mut self, node: NodeId) {
        let Some(queue) = self.order.mark_ready(node, self.timeline.now) else {
            return self.release(node);
        };
        while let Some((head, ready_since)) = self.order.take_ready_head(queue) {
            if let Some(op) = self.order.op_of(head) {
                self.timeline.blame(op, Cause::WorkQueue, ready_since);
            }
            self.release(head);
            self.order.wake_threads_waiting_for(queue, &mut self.timeline);
        }
    }

    fn release(&mut self, node: NodeId) {
        match self.order.op_of(node) {
            Some(op) => self.dispatch(op),
            None => self.order.end_marker(node, &mut self.timeline),
        }
    }

    /// Hands an operation to whatever runs it.
    fn dispatch(&mut self, op: OpId) {
        let timeline = &mut self.timeline;
        timeline.ops[op].start = timeline.now;
        match self.plan.ops[op].task {
            Task::Copy { direction: Direction::D2d, .. } | Task::Memset { .. } | Task::Launch { .. } => {
                self.sms.arrive(op, timeline);
            }
            Task::Copy { direction, .. } => self.copies.arrive(op, direction, timeline),
            Task::HostFunc { .. } => self.host_funcs.arrive(op, timeline),
        }
    }
}

fn too_many_steps() -> Stop {
    Stop::Skipped("its blocks, work-queue items or time slices are over the model's limit".to_owned())
}
