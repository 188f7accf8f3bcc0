//! Measuring the cases of an experiment whose workload is the user's program. A trial is a fresh run.

use super::{
    library::Library,
    remarks::{self, Conditions},
    run::{self, Bench, Measured},
    settings::{DEFAULT_RUNS, Gpu, Settings},
};
use crate::{
    backend::gpu::inherited_variables,
    base::{
        error::Result,
        os,
        units::{count, significant},
    },
    hardware::{device::DeviceProps, machine::Machine},
    measure::{
        self, Provenance, Samples, StoppingRule, TrialSource,
        outcome::{Finished, Outcome, Stop},
    },
    plan::Plan,
    stats::{Metric, Summary, Trial, Verdict},
    trace::{Cause, Trace},
};

const NO_GPU: &str = "no GPU";

pub struct Programs {
    bench: Bench,
    /// What cases are planned for where there is no GPU.
    assumed: Machine,
}

impl Programs {
    /// Interrupts must be being caught.
    pub fn new(settings: Settings, gpu: Option<Gpu>, assumed: Machine) -> Result<Self> {
        let library = if settings.range.is_some() { Some(Library::unpack()?) } else { None };
        Ok(Self { bench: Bench { settings, gpu, library }, assumed })
    }

    pub fn settings(&self) -> &Settings {
        &self.bench.settings
    }

    pub fn device(&self) -> &DeviceProps {
        &self.machine().device
    }

    pub fn machine(&self) -> &Machine {
        self.bench.gpu.as_ref().map_or(&self.assumed, |gpu| &gpu.machine)
    }

    pub fn gpu_name(&self) -> &str {
        self.bench.gpu.as_ref().map_or(NO_GPU, |gpu| &gpu.info.name)
    }

    pub fn provenance(&self) -> Provenance {
        match &self.bench.gpu {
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
            Turns { bench: &self.bench, plans, runs: plans.iter().map(|_| Vec::new()).collect(), round: 0 };
        let samples = measure::interleave(&mut turns, StoppingRule::Exactly(self.bench.settings.runs));

        let mut outcomes = Vec::new();
        for ((samples, plan), runs) in samples.into_iter().zip(plans).zip(&turns.runs) {
            outcomes.push(samples.map(|samples| self.finish(samples, plan, runs, &conditions)));
        }
        outcomes
    }

    fn conditions(&self) -> Conditions {
        let gpu = self.bench.gpu.as_ref();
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
        let range = self.bench.settings.range.as_deref();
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
    bench: &'a Bench,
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
        let measured = run::run(self.bench, self.plans[case])?;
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
        let Settings { runs, tell, .. } = self.bench.settings;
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
