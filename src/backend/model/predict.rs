//! A plan's predicted trace, and its analysis beside that of its serial control.

use std::{panic, thread};

use super::{profile::Profile, simulation::Simulation, timeline::Timeline, timings::Timings};
use crate::{
    base::{ids::IdVec, units::Ns},
    measure::outcome::{Finished, Outcome, Stop},
    plan::{Kernel, Plan, UserKernel, Workload},
    stats::Trial,
    trace::{
        OpId, Timing, Trace,
        intervals::{Interval, hull},
    },
};

impl Profile {
    pub fn predict(&self, plan: &Plan) -> Outcome {
        if let Some(why) = plan.kernels.iter().find_map(why_unpredictable) {
            return Err(Stop::Skipped(why));
        }
        let (trace, control) = thread::scope(|scope| {
            let control = scope.spawn(|| self.simulate(&plan.serial_control()));
            let trace = self.simulate(plan);
            (trace, control.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
        });
        let mut trace = trace?;
        let trial = Trial::new(&mut trace, Some(&control?));
        let warnings = plan.environment.idle_percentage().into_iter().collect();
        Ok(Finished { warnings, ..Finished::new(vec![trial], vec![trace]) })
    }

    /// The span of a plan that has its own times. `None` if the model cannot run it to its end.
    pub fn replay(&self, plan: &Plan, timings: &Timings) -> Option<Ns> {
        let timeline = Simulation::new(plan, self, Some(timings)).ok()?.run().ok()?;
        let (start, end) = hull(timeline.ops.iter().map(|op| (op.start, op.end)));
        Some(end - start)
    }

    /// When each operation of such a plan runs.
    pub fn replay_times(&self, plan: &Plan, timings: &Timings) -> Option<IdVec<OpId, Interval>> {
        let timeline = Simulation::new(plan, self, Some(timings)).ok()?.run().ok()?;
        Some(timeline.ops.iter().map(|op| (op.start, op.end)).collect())
    }

    fn simulate(&self, plan: &Plan) -> Result<Trace, Stop> {
        let timeline = Simulation::new(plan, self, None)?.run()?;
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
