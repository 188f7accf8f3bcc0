//! What casts doubt on a measured case's figures.

use std::fmt;

use crate::{
    base::{
        ids::Id,
        quantile::median,
        units::{Ns, US, count, show_time},
    },
    measure::Samples,
    plan::Plan,
    stats::{
        Metric, Summary,
        estimate::{Estimate, FEWEST_FOR_INTERVAL, outliers},
    },
    trace::{Activity, Op, ProcessId, Trace, intervals::Intervals},
};

/// An interval whose margin is more than this share of the span is wide.
const WIDE_MARGIN: f64 = 0.05;
/// A kernel of fewer ticks than this is timed coarsely.
const FEWEST_TICKS: f64 = 8.0;
/// Instruments may change the elapsed time by this share.
const HARMLESS_INSTRUMENT_COST: f64 = 0.02;
/// This many audits are enough if each finds no more than that, and one fewer if each finds half of it.
const HARMLESS_AUDITS: usize = 3;
/// Nine are the fewest whose interval survives one outlier.
const MOST_AUDITS: usize = 9;
// A kernel of the driver's is slow if it takes this many times as long as alone, and this much more.
const SLOW_FACTOR: Ns = 3;
const SLOW_MARGIN: Ns = 50 * US;
// Events may be misplaced by this share of the span, or by this time if it is more.
const HARMLESS_EVENT_ERROR_SHARE: f64 = 0.01;
const HARMLESS_EVENT_ERROR: Ns = 5 * US;
/// Processes seem to overlap if their busy times add up to this many times the GPU's.
const SEEMING_OVERLAP: f64 = 1.05;

pub enum Warning {
    Outliers { far: usize, trials: usize },
    TooFewTrials,
    WideInterval { margin: f64 },
    RunsDiffer { margin: f64 },
    Throttled { by: &'static str },
    Neighbours { processes: usize },
    Preempted { preempted: usize, trials: usize },
    UnaskedMps,
    IdlePercentage(String),
    UnseenSwitches,
    InferredSwitches,
    CoarseTimer { tick: Ns },
    InstrumentCost { ratio: f64, time: Ns, is_traced: bool },
    UnknownCost(String),
    SlowDriverKernel,
    MisplacedEvents { error: Ns },
    MisplacedKernels { error: Ns },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Outliers { far, trials } => {
                write!(f, "outliers: {far} of {trials} spans; they are kept, and move a median little")
            }
            Self::TooFewTrials => write!(f, "fewer than {FEWEST_FOR_INTERVAL} trials give no interval"),
            Self::WideInterval { margin } => {
                write!(f, "the span is known only to ±{:.0}%; --trials takes more", 100.0 * margin)
            }
            Self::RunsDiffer { margin } => {
                write!(f, "the span is known only to ±{:.0}%; --runs takes more", 100.0 * margin)
            }
            Self::Throttled { by } => write!(f, "the GPU was throttled by {by}"),
            Self::Neighbours { processes } => {
                write!(f, "the GPU has other users ({}); measure on an idle one", count(processes, "process"))
            }
            Self::Preempted { preempted, trials } => write!(
                f,
                "something else took the GPU in {preempted} of {trials} trials; \
                 that time is in the span but not in run times"
            ),
            Self::UnaskedMps => {
                f.write_str("it did not ask for MPS, but attached to this machine's MPS daemon")
            }
            Self::IdlePercentage(ref text) => f.write_str(text),
            Self::UnseenSwitches => f.write_str(
                "kernels of two processes seem to overlap without MPS: they are too short to tell \
                 when they were switched out, so the overlap is overstated",
            ),
            Self::InferredSwitches => f.write_str(
                "CUPTI does not show when processes take turns, so that is inferred: the span and the \
                 speedup are measured, and each kernel's run time is not",
            ),
            Self::CoarseTimer { tick } => write!(
                f,
                "the GPU's timer ticks every {}, which is coarse for kernels this short",
                show_time(tick)
            ),
            Self::InstrumentCost { ratio, time, is_traced } => write!(
                f,
                "timing it changed it: {:+.1}% ({}) against runs with no {}",
                100.0 * (ratio - 1.0),
                show_time(time),
                if is_traced { "CUPTI" } else { "events or stamps" }
            ),
            Self::UnknownCost(ref why) => {
                write!(f, "what timing it costs is not known, since a run with no CUPTI failed: {why}")
            }
            Self::MisplacedKernels { error } => {
                write!(f, "CUPTI's clock agrees with the GPU's only to ±{}", show_time(error))
            }
            Self::SlowDriverKernel => f.write_str(
                "a memset or device copy took far longer than alone, though the SMs had room; if it \
                 waited, events count that as running, and the overlap is overstated",
            ),
            Self::MisplacedEvents { error } => {
                write!(f, "copies are placed on the timeline only to ±{}", show_time(error))
            }
        }
    }
}

/// The state of the GPU while a batch ran.
pub struct Conditions {
    pub tick: Ns,
    pub throttled_by: Option<&'static str>,
    /// How many other processes used it.
    pub neighbours: usize,
}

/// What disturbed one case's trials. Times are in nanoseconds.
#[derive(Default)]
pub struct Disturbances {
    pub audits: Vec<Audit>,
    /// For each trial, how far off its events can be.
    pub event_error: Vec<f64>,
    /// The same for CUPTI's records.
    pub tracing_error: Vec<f64>,
    /// Why there are no more audits, if one failed.
    pub audit_failure: Option<String>,
    /// How many trials had a process switched off the GPU.
    pub preempted_trials: usize,
}

/// The elapsed times of a trial that was also run with no instruments.
pub struct Audit {
    pub with: f64,
    pub without: f64,
}

impl Audit {
    pub fn is_negligible(&self) -> bool {
        (self.with / self.without - 1.0).abs() <= HARMLESS_INSTRUMENT_COST / 2.0
    }
}

impl Disturbances {
    /// The elapsed time with the instruments over that without.
    pub fn usual_cost(&self) -> Option<f64> {
        median(&mut self.audits.iter().map(|audit| audit.with / audit.without).collect::<Vec<_>>())
    }

    /// Whether it is still open what the instruments cost.
    pub fn wants_audit(&self) -> bool {
        let wanted = if self.audits.iter().all(Audit::is_negligible) {
            HARMLESS_AUDITS - 1
        } else if self.audits.iter().all(|audit| is_harmless(audit.with / audit.without)) {
            HARMLESS_AUDITS
        } else {
            MOST_AUDITS
        };
        self.audits.len() < wanted
    }
}

pub fn warnings(
    plan: &Plan,
    samples: &Samples,
    disturbances: &Disturbances,
    conditions: &Conditions,
    is_mps_client: bool,
) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if let Some(by) = conditions.throttled_by {
        warnings.push(Warning::Throttled { by });
    }
    if conditions.neighbours > 0 {
        warnings.push(Warning::Neighbours { processes: conditions.neighbours });
    }
    warnings.extend(about_contexts(plan, samples, disturbances.preempted_trials, is_mps_client));
    warnings.extend(about_instruments(plan, samples, disturbances, conditions.tick));
    warnings
}

/// These are of all a case's runs together, where the others are of one.
pub fn about_spread(summary: &Summary) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let trials = summary.verdicts.len();

    let far = summary.samples.get(&Metric::Span).map_or(0, |spans| outliers(spans));
    if far > 0 {
        warnings.push(Warning::Outliers { far, trials });
    }

    let margin = summary.estimates.get(&Metric::Span).map_or(0.0, |span| span.margin() / span.median);
    if summary.runs() > 1 {
        warnings.extend((margin > WIDE_MARGIN).then_some(Warning::RunsDiffer { margin }));
    } else if trials < FEWEST_FOR_INTERVAL {
        warnings.push(Warning::TooFewTrials);
    } else if margin > WIDE_MARGIN {
        warnings.push(Warning::WideInterval { margin });
    }
    warnings
}

fn about_contexts(plan: &Plan, samples: &Samples, preempted: usize, is_mps_client: bool) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let processes = plan.processes() as usize;

    let has_one_context = processes == 1 || plan.environment.mps;
    if has_one_context && preempted > 0 {
        warnings.push(Warning::Preempted { preempted, trials: samples.trials.len() });
    }
    if is_mps_client && !plan.environment.mps {
        warnings.push(Warning::UnaskedMps);
    }
    if !is_mps_client {
        warnings.extend(plan.environment.idle_percentage().map(Warning::IdlePercentage));
    }

    if processes > 1 && !is_mps_client && plan.has_user_kernels() {
        warnings.push(Warning::InferredSwitches);
    }
    let doubtful = samples.traces.iter().filter(|trace| has_unseen_switches(trace, processes)).count();
    if doubtful * 2 > samples.traces.len() {
        warnings.push(Warning::UnseenSwitches);
    }
    warnings
}

fn about_instruments(plan: &Plan, samples: &Samples, disturbances: &Disturbances, tick: Ns) -> Vec<Warning> {
    let mut warnings = Vec::new();

    let kernel_time = typical(&values(samples, Metric::Kernel)) * US as f64;
    if !plan.kernels.is_empty() && kernel_time < FEWEST_TICKS * tick as f64 {
        warnings.push(Warning::CoarseTimer { tick });
    }

    if let Some(cost) = Estimate::new(&values(samples, Metric::Instruments))
        && is_real_cost(&cost)
    {
        let costs: Vec<f64> = disturbances.audits.iter().map(|audit| audit.with - audit.without).collect();
        let time = typical(&costs) as Ns;
        warnings.push(Warning::InstrumentCost {
            ratio: cost.median,
            time,
            is_traced: plan.has_user_kernels(),
        });
    }
    warnings.extend(disturbances.audit_failure.clone().map(Warning::UnknownCost));

    if samples.traces[0].ops.iter().any(is_slow_driver_kernel) {
        warnings.push(Warning::SlowDriverKernel);
    }

    let span = typical(&values(samples, Metric::Span)) * US as f64;
    let harmless_error = (HARMLESS_EVENT_ERROR_SHARE * span).max(HARMLESS_EVENT_ERROR as f64);
    let error = typical(&disturbances.event_error);
    if error > harmless_error {
        warnings.push(Warning::MisplacedEvents { error: error as Ns });
    }
    let error = typical(&disturbances.tracing_error);
    if error > harmless_error {
        warnings.push(Warning::MisplacedKernels { error: error as Ns });
    }
    warnings
}

fn values(samples: &Samples, metric: Metric) -> Vec<f64> {
    samples.trials.iter().filter_map(|trial| trial.metrics.get(&metric).copied()).collect()
}

fn typical(values: &[f64]) -> f64 {
    median(&mut values.to_vec()).unwrap_or(0.0)
}

fn is_harmless(ratio: f64) -> bool {
    (ratio - 1.0).abs() <= HARMLESS_INSTRUMENT_COST
}

fn is_real_cost(ratio: &Estimate) -> bool {
    !is_harmless(ratio.median) && ratio.interval.is_some_and(|(low, high)| low > 1.0 || high < 1.0)
}

fn is_slow_driver_kernel(op: &Op) -> bool {
    op.kind.is_driver_kernel()
        && op.alone.is_some_and(|alone| op.end - op.start > SLOW_FACTOR * alone + SLOW_MARGIN)
}

/// Without MPS two processes never run together, so where they seem to, a switch went unseen.
fn has_unseen_switches(trace: &Trace, processes: usize) -> bool {
    if processes == 1 || trace.mps != Some(false) {
        return false;
    }
    let activity = Activity::new(trace);
    let kernels = trace.ops.iter().filter(|op| op.is_kernel());

    let mut sum_over_processes = 0;
    for process in ProcessId::range(processes) {
        sum_over_processes +=
            busy_time(&activity, kernels.clone().filter(|op| trace.stream(op).process == process));
    }
    sum_over_processes as f64 > SEEMING_OVERLAP * busy_time(&activity, kernels) as f64
}

fn busy_time<'a>(activity: &Activity<'_>, ops: impl Iterator<Item = &'a Op>) -> Ns {
    ops.flat_map(|op| activity.runs(op)).collect::<Intervals>().length()
}
