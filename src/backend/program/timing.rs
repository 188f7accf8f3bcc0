//! Measuring the cases of an experiment whose workload is the user's program. A trial is a fresh run.

use std::time::Duration;

use super::{
    command::Template,
    library::Library,
    remarks::{self, Conditions},
    run::{self, Measured},
};
use crate::{
    backend::gpu::{Monitor, Session, inherited_variables},
    base::{
        error::Result,
        os,
        units::{count, significant},
    },
    cuda::DeviceInfo,
    hardware::{device::DeviceProps, machine::Machine},
    measure::{
        self, Provenance, Samples, StoppingRule, TrialSource,
        outcome::{Finished, Outcome, Stop},
    },
    plan::Plan,
    stats::{Metric, Summary, Trial, Verdict},
    trace::{Cause, Trace},
};

/// The fewest that have a median and a spread.
pub const DEFAULT_RUNS: usize = 3;
const NO_GPU: &str = "no GPU";

pub struct Settings {
    pub command: Template,
    /// The name of the NVTX ranges that are jobs. With none, a whole process is one.
    pub range: Option<String>,
    pub runs: usize,
    pub device: Option<u32>,
    /// For one run.
    pub timeout: Option<Duration>,
    /// Takes a line of progress.
    pub tell: fn(&str),
}

/// The GPU that the program uses. concbench holds no context on it, and only watches.
pub struct Gpu {
    info: DeviceInfo,
    machine: Machine,
    provenance: Provenance,
    monitor: Monitor,
}

impl Gpu {
    /// Ends the session's worker, whose context would take memory and, in exclusive mode, the GPU.
    pub fn new(session: Session) -> Self {
        let provenance = Provenance { timer_tick_ns: None, ..session.provenance() };
        Self {
            info: session.info().clone(),
            machine: session.machine(),
            provenance,
            monitor: session.into_monitor(),
        }
    }

    pub(super) fn memory_used(&self) -> Option<u64> {
        self.monitor.memory_used(&self.info.bus)
    }

    pub(super) fn throttling(&self) -> Option<&'static str> {
        self.monitor.throttling(&self.info.bus)
    }
}

pub struct Programs {
    pub settings: Settings,
    pub(super) gpu: Option<Gpu>,
    /// It is there if jobs are ranges.
    pub(super) library: Option<Library>,
    /// What cases are planned for where there is no GPU.
    assumed: Machine,
}

impl Programs {
    /// Interrupts must be being caught.
    pub fn new(settings: Settings, gpu: Option<Gpu>, assumed: Machine) -> Result<Self> {
        let library = if settings.range.is_some() { Some(Library::unpack()?) } else { None };
        Ok(Self { settings, gpu, library, assumed })
    }

    pub fn device(&self) -> &DeviceProps {
        &self.machine().device
    }

    pub fn machine(&self) -> &Machine {
        self.gpu.as_ref().map_or(&self.assumed, |gpu| &gpu.machine)
    }

    pub fn gpu_name(&self) -> &str {
        self.gpu.as_ref().map_or(NO_GPU, |gpu| &gpu.info.name)
    }

    pub fn provenance(&self) -> Provenance {
        match &self.gpu {
            Some(gpu) => gpu.provenance.clone(),
            None => Provenance {
                device: NO_GPU.to_owned(),
                variables: inherited_variables(),
                ..Provenance::default()
            },
        }
    }

    /// The cases take turns.
    pub fn measure(&self, plans: &[&Plan]) -> Vec<Outcome> {
        let conditions = self.conditions();
        let mut turns =
            Turns { programs: self, plans, runs: plans.iter().map(|_| Vec::new()).collect(), round: 0 };
        let samples = measure::interleave(&mut turns, StoppingRule::Exactly(self.settings.runs));

        let mut outcomes = Vec::new();
        for ((samples, plan), runs) in samples.into_iter().zip(plans).zip(&turns.runs) {
            outcomes.push(samples.map(|samples| self.finish(samples, plan, runs, &conditions)));
        }
        outcomes
    }

    fn conditions(&self) -> Conditions {
        let gpu = self.gpu.as_ref();
        Conditions {
            has_gpu: gpu.is_some(),
            has_foreign_mps: gpu.is_some_and(|gpu| gpu.info.mps == Some(true)),
            neighbours: gpu.and_then(|gpu| gpu.monitor.neighbours(&gpu.info.bus, 0)).unwrap_or(0),
        }
    }

    fn finish(&self, samples: Samples, plan: &Plan, runs: &[Measured], conditions: &Conditions) -> Finished {
        let mut finished = Finished::new(samples.trials, samples.traces);
        finished.summary.cause = Cause::Unknown;
        spread_over_runs(&mut finished.summary);
        let range = self.settings.range.as_deref();
        finished.warnings = remarks::warnings(plan, runs, range.is_some(), conditions);
        finished.notes = remarks::notes(plan, range);
        finished
    }
}

/// Too few runs for a 95% interval still have a lowest and a highest, which from six on are that interval.
fn spread_over_runs(summary: &mut Summary) {
    for (metric, estimate) in &mut summary.estimates {
        let samples = &summary.samples[metric];
        if estimate.interval.is_none() && samples.len() >= DEFAULT_RUNS {
            let lowest = samples.iter().copied().reduce(f64::min);
            let highest = samples.iter().copied().reduce(f64::max);
            estimate.interval = lowest.zip(highest);
        }
    }
}

struct Turns<'a> {
    programs: &'a Programs,
    plans: &'a [&'a Plan],
    /// For each case.
    runs: Vec<Vec<Measured>>,
    round: usize,
}

impl TrialSource for Turns<'_> {
    fn cases(&self) -> usize {
        self.plans.len()
    }

    fn begin_round(&mut self) {
        self.round += 1;
    }

    /// With no CUPTI there is no trace, and so no verdict.
    fn trial(&mut self, case: usize) -> Result<(Trial, Trace), Stop> {
        if os::interrupted().is_some() {
            return Err(Stop::Abandoned);
        }
        let measured = run::run(self.programs, self.plans[case])?;
        let metrics = measured.tally.metrics.clone();
        self.runs[case].push(measured);
        self.tell_progress(case, metrics[&Metric::Jobs]);
        Ok((
            Trial { metrics, verdict: Verdict::Unknown, findings: Vec::new(), latency: None },
            Trace::default(),
        ))
    }
}

impl Turns<'_> {
    fn tell_progress(&self, case: usize, jobs_per_second: f64) {
        let Settings { runs, tell, .. } = self.programs.settings;
        let plan = self.plans[case];
        tell(&format!(
            "run {} of {runs}, case {} of {} ({}{}): {} jobs a second",
            self.round,
            case + 1,
            self.plans.len(),
            count(plan.program_copies.len(), "copy"),
            if plan.environment.mps { " under MPS" } else { "" },
            significant(jobs_per_second)
        ));
    }
}
