//! Plans as a source of trials. A trial is a run of the plan, of its serial control, and at times of
//! the plan with no instruments.

use super::{
    assemble::{Assembler, infer_preemptions},
    environment::inherited_variables,
    monitor::Monitor,
    notes::{Note, notes},
    pool::{Pool, Subject},
    protocol::{Granted, Hello, Report, SubjectId},
    warnings::{Audit, Conditions, Disturbances, warnings},
};
use crate::{
    base::units::{MS, Ns},
    cuda::DeviceInfo,
    measure::{
        ControlRuns, Executor, Readiness, Samples, TrialSource,
        outcome::{Finished, Outcome, Stop},
        run_warm,
    },
    plan::Plan,
    stats::{Metric, Trial},
    trace::{Timing, Trace},
};

/// A display's watchdog ends a kernel after about twice this.
const LONGEST_KERNEL_UNDER_WATCHDOG: Ns = 500 * MS;

pub struct Batch<'a> {
    pool: &'a mut Pool,
    hello: &'a Hello,
    monitor: &'a Monitor,
    /// Every trial is also run uninstrumented.
    audit: bool,
    cases: Vec<Case<'a>>,
    controls: Vec<Control>,
    throttled_by: Option<&'static str>,
}

struct Case<'a> {
    instrumented: Subject<'a>,
    uninstrumented: Subject<'a>,
    assembler: Assembler,
    /// Which of the batch's controls.
    control: usize,
    /// Why this GPU cannot run it.
    obstacle: Option<&'a str>,
    /// As the case's own workers see the GPU, which differs under MPS.
    info: DeviceInfo,
    /// How many SMs each of them sees.
    client_sms: Vec<u32>,
    granted: Granted,
    disturbances: Disturbances,
}

/// A serial control, which cases with the same work share.
struct Control {
    id: SubjectId,
    plan: Plan,
    serial_time: Ns,
    assembler: Assembler,
    runs: ControlRuns,
}

impl<'a> Batch<'a> {
    /// Starts the workers that the plans need.
    pub fn start(
        plans: &[&'a Plan],
        pool: &'a mut Pool,
        hello: &'a Hello,
        monitor: &'a Monitor,
        audit: bool,
    ) -> Self {
        let mut batch =
            Self { pool, hello, monitor, audit, cases: Vec::new(), controls: Vec::new(), throttled_by: None };
        for plan in plans {
            batch.add_case(plan);
        }

        let mut runnable = Vec::new();
        for case in batch.cases.iter().filter(|case| case.obstacle.is_none()) {
            runnable.extend([case.instrumented, case.uninstrumented, batch.controls[case.control].subject()]);
        }
        batch.pool.start_workers(&runnable);
        batch
    }

    fn add_case(&mut self, plan: &'a Plan) {
        let info = &self.hello.info;
        let instrumented = Subject {
            id: self.pool.new_subject_id(),
            plan,
            instrumented: true,
            serial_time: plan.serial_time(&info.limits),
        };
        let case = Case {
            instrumented,
            uninstrumented: Subject { id: self.pool.new_subject_id(), instrumented: false, ..instrumented },
            assembler: Assembler::new(plan, &info.limits),
            control: self.find_or_add_control(plan.serial_control()),
            obstacle: obstacle(plan, info),
            info: info.clone(),
            client_sms: Vec::new(),
            granted: Granted::default(),
            disturbances: Disturbances::default(),
        };
        self.cases.push(case);
    }

    fn find_or_add_control(&mut self, plan: Plan) -> usize {
        if let Some(known) = self.controls.iter().position(|control| control.plan == plan) {
            return known;
        }
        let device = &self.hello.info.limits;
        self.controls.push(Control {
            id: self.pool.new_subject_id(),
            serial_time: plan.serial_time(device),
            assembler: Assembler::new(&plan, device),
            runs: ControlRuns::new(plan.set_kernel_time(device)),
            plan,
        });
        self.controls.len() - 1
    }

    /// Releases what the workers prepared, and adds each case's warnings and notes to its samples.
    pub fn finish(self, samples: Vec<Result<Samples, Stop>>) -> Vec<Outcome> {
        let Hello { info, tick } = self.hello;
        let neighbours = self.monitor.neighbours(&info.bus, self.pool.own_processes()).unwrap_or(0);
        let conditions = Conditions { tick: *tick, throttled_by: self.throttled_by, neighbours };
        self.pool.release();

        let mut outcomes = Vec::new();
        for (case, samples) in self.cases.iter().zip(samples) {
            outcomes.push(samples.map(|samples| case.finish(samples, &conditions, info)));
        }
        outcomes
    }
}

impl TrialSource for Batch<'_> {
    fn cases(&self) -> usize {
        self.cases.len()
    }

    /// Waits for the case's workers: no context may still be starting when the first trial runs.
    fn begin_case(&mut self, case: usize) -> Result<(), Stop> {
        let case = &mut self.cases[case];
        if let Some(why) = case.obstacle {
            return Err(Stop::Skipped(why.to_owned()));
        }
        for key in self.pool.workers_of(case.instrumented) {
            case.info = self.pool.hello(&key)?.info;
            case.client_sms.push(case.info.limits.sms);
        }
        for subject in [case.uninstrumented, self.controls[case.control].subject()] {
            for key in self.pool.workers_of(subject) {
                self.pool.hello(&key)?;
            }
        }
        Ok(())
    }

    fn begin_round(&mut self) {
        for control in &mut self.controls {
            control.runs.begin_round();
        }
    }

    fn trial(&mut self, case: usize) -> Result<(Trial, Trace), Stop> {
        let case = &mut self.cases[case];
        let reports = case.run(self.pool)?;
        let mut trace = case.trace(&reports);
        let control = self.controls[case.control].trace(self.pool)?;
        let mut trial = Trial::new(&mut trace, Some(control));

        let may_disturb = trace.ops.iter().any(|op| matches!(op.timing, Timing::Events | Timing::Profiler));
        if (self.audit || (may_disturb && case.disturbances.wants_audit()))
            && let Some(cost) = case.audit(self.pool, elapsed(&reports))?
        {
            trial.metrics.insert(Metric::Instruments, cost);
        }

        let event_error = reports.iter().map(|report| report.event_error).max().unwrap_or(0);
        case.disturbances.event_error.push(event_error as f64);
        let tracing_error = reports.iter().map(|report| report.tracing_error).max().unwrap_or(0);
        case.disturbances.tracing_error.push(tracing_error as f64);
        if !trace.preemptions.is_empty() {
            case.disturbances.preempted_trials += 1;
        }
        Ok((trial, trace))
    }

    fn check_machine(&mut self) {
        self.throttled_by = self.monitor.throttling(&self.hello.info.bus);
    }
}

impl Case<'_> {
    fn run(&mut self, pool: &mut Pool) -> Result<Vec<Report>, Stop> {
        let mut executor = PlanExecutor::new(pool, self.instrumented);
        let reports = run_warm(&mut executor)?;
        if let Some(granted) = executor.granted {
            self.granted = granted;
        }
        Ok(reports)
    }

    /// Runs it with no instruments, and gives the time `with` them over that. The user's kernels run in another
    /// worker for this, where their buffers may not fit a second time.
    fn audit(&mut self, pool: &mut Pool, with: f64) -> Result<Option<f64>, Stop> {
        if self.disturbances.audit_failure.is_some() {
            return Ok(None);
        }
        let mut executor = PlanExecutor::new(pool, self.uninstrumented);
        let without = match run_warm(&mut executor) {
            Err(Stop::Failed(why)) if self.uninstrumented.plan.has_user_kernels() => {
                self.disturbances.audit_failure = Some(why);
                return Ok(None);
            }
            reports => elapsed(&reports?),
        };
        // A warm-up that took no longer paid for nothing, so it counts too.
        let warm_up = executor.warm_up.map(|reports| Audit { with, without: elapsed(&reports) });
        self.disturbances.audits.extend(warm_up.filter(Audit::is_negligible));
        self.disturbances.audits.push(Audit { with, without });
        Ok(Some(with / without))
    }

    fn is_mps_client(&self) -> bool {
        self.info.mps == Some(true)
    }

    fn trace(&self, reports: &[Report]) -> Trace {
        let plan = self.instrumented.plan;
        let mut environment = plan.environment.over(&inherited_variables());
        environment.mps |= self.is_mps_client();

        let mut trace = self.assembler.assemble(plan, reports);
        trace.mps = Some(environment.mps);
        trace.connections = Some(environment.connections());
        if plan.has_user_kernels() {
            infer_preemptions(&mut trace, plan.processes());
        }
        trace
    }

    fn finish(&self, samples: Samples, conditions: &Conditions, whole_gpu: &DeviceInfo) -> Finished {
        let plan = self.instrumented.plan;
        let warnings = warnings(plan, &samples, &self.disturbances, conditions, self.is_mps_client());
        let mut notes = notes(plan, &self.granted, &whole_gpu.limits, &self.client_sms, &samples.traces[0]);
        if plan.has_user_kernels() {
            notes.extend(self.disturbances.usual_cost().map(|ratio| Note::TracingCost { ratio }));
        }
        Finished {
            warnings: warnings.iter().map(ToString::to_string).collect(),
            notes: notes.iter().map(ToString::to_string).collect(),
            ..Finished::new(samples.trials, samples.traces)
        }
    }
}

impl Control {
    fn subject(&self) -> Subject<'_> {
        Subject { id: self.id, plan: &self.plan, instrumented: true, serial_time: self.serial_time }
    }

    /// Runs it if that is due.
    fn trace(&mut self, pool: &mut Pool) -> Result<&Trace, Stop> {
        if self.runs.is_due() {
            let is_cold = pool.prepare(self.subject())?.is_some();
            let first = self.run(pool)?;
            if is_cold && !self.runs.is_undisturbed(&first) {
                let second = self.run(pool)?;
                self.runs.add(second);
                self.runs.add_warm_up(first);
            } else {
                self.runs.add(first);
            }
        }
        Ok(self.runs.for_this_round())
    }

    fn run(&self, pool: &mut Pool) -> Result<Trace, Stop> {
        let reports = run_warm(&mut PlanExecutor::new(pool, self.subject()))?;
        Ok(self.assembler.assemble(&self.plan, &reports))
    }
}

/// Runs one subject in the workers.
struct PlanExecutor<'a> {
    pool: &'a mut Pool,
    subject: Subject<'a>,
    /// What the driver granted, if the subject had to be prepared.
    granted: Option<Granted>,
    warm_up: Option<Vec<Report>>,
}

impl<'a> PlanExecutor<'a> {
    fn new(pool: &'a mut Pool, subject: Subject<'a>) -> Self {
        Self { pool, subject, granted: None, warm_up: None }
    }
}

impl Executor for PlanExecutor<'_> {
    type Output = Vec<Report>;

    fn prepare(&mut self) -> Result<Readiness, Stop> {
        self.granted = self.pool.prepare(self.subject)?;
        Ok(match self.granted {
            Some(_) => Readiness::Cold,
            None => Readiness::Warm,
        })
    }

    fn execute(&mut self) -> Result<Vec<Report>, Stop> {
        self.pool.trial(self.subject)
    }

    fn warmed_up(&mut self, reports: Vec<Report>) {
        self.warm_up = Some(reports);
    }
}

fn obstacle<'a>(plan: &'a Plan, info: &DeviceInfo) -> Option<&'a str> {
    let has_long_kernel =
        plan.kernels.iter().any(|kernel| kernel.launch_time(&info.limits) > LONGEST_KERNEL_UNDER_WATCHDOG);
    if info.watchdog && has_long_kernel {
        Some("this GPU drives a display, whose watchdog ends kernels that run for about a second")
    } else {
        plan.uncompiled()
    }
}

/// That of the slowest process. It is never zero, so it can divide.
fn elapsed(reports: &[Report]) -> f64 {
    reports.iter().map(|report| report.elapsed).max().unwrap_or(0).max(1) as f64
}
