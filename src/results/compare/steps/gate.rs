//! Whether a program's steps have become slower, or wait for the GPU more often.

use std::fmt;

use super::{PhaseChange, ProgramChange, host_share};
use crate::{
    base::{keyword::keywords, units::show_time},
    results::Record,
    stats::runs::ADVISED_RUNS,
};

/// The host's part of a step can differ by about this share from one process to the next.
const HOST_SPREAD: f64 = 0.25;
/// Scatter must not hide a large slowdown. A step whose interval reaches this factor beyond the tolerance is
/// inconclusive, and one that does so itself never passes.
const MOST_UNSEEN: f64 = 1.25;
/// Phases that have this share of the time cannot be passed over.
pub const MAJOR_PHASE: f64 = 0.1;

/// What the user has asked of the steps.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct StepGate {
    pub tolerance: Option<f64>,
    pub no_new_syncs: bool,
}

keywords! {
    pub enum Rule {
        StepTime = "step_time",
        NoNewSyncs = "no_new_syncs",
    }
}

keywords! {
    pub enum Answer {
        Passed = "passed",
        Inconclusive = "inconclusive",
        Failed = "failed",
    }
}

/// One rule's answer for one phase.
#[derive(Debug, Clone, Copy)]
pub struct Check {
    /// Its position in [`ProgramChange::phases`].
    pub phase: usize,
    pub rule: Rule,
    pub answer: Answer,
}

/// Why the steps cannot be judged.
#[derive(Debug, PartialEq)]
pub enum StepObstacle {
    NoSteps { set: String },
    SavedWithout { set: String },
    NoCalls { set: String },
    PhaseWent { set: String, step: f64 },
    PhaseCame { set: String, step: f64 },
    OtherRanks { set: String },
    TooFewSteps { set: String },
    Scattered { set: String, slowdown: f64 },
    Folded { set: String, fold: f64 },
}

impl fmt::Display for StepObstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSteps { set } => write!(
                f,
                "{set} has no steps to compare: nothing in it repeats three times. Record more of the program's loop"
            ),
            Self::SavedWithout { set } => write!(
                f,
                "{set} has no steps to compare, since an earlier concbench saved it. Name the trace itself"
            ),
            Self::NoCalls { set } => write!(
                f,
                "{set} or the baseline lacks the host's calls, so no new sync could be seen. Trace the CPU too, or \
                 use `concbench record`"
            ),
            Self::PhaseWent { set, step } => write!(
                f,
                "{set} has no steps to compare with the baseline's of {}. If that loop is meant to be gone, record \
                 a new baseline",
                show_time(*step as i64)
            ),
            Self::PhaseCame { set, step } => write!(
                f,
                "the baseline has no steps to compare with {set}'s of {}. If that loop is meant to be there, record \
                 a new baseline that has it",
                show_time(*step as i64)
            ),
            Self::OtherRanks { set } => write!(
                f,
                "{set} or the baseline lacks some of its job's ranks, and they do not have the same ones. Give each \
                 the files of all its ranks"
            ),
            Self::TooFewSteps { set } => write!(
                f,
                "{set} or the baseline has too few steps to show their scatter, so no slowdown could fail. Record \
                 more steps, or use `record --runs {ADVISED_RUNS}`"
            ),
            Self::Scattered { set, slowdown } => write!(
                f,
                "a step of {set} takes {slowdown:.2}× as long, but the times are too scattered to be sure. Record \
                 more steps, or use `record --runs {ADVISED_RUNS}`"
            ),
            Self::Folded { set, fold } => write!(
                f,
                "a step of {set} does {fold:.1} times the work of the baseline's. It is slower, but not for equal \
                 work. If that is meant, record a new baseline"
            ),
        }
    }
}

impl StepGate {
    pub fn is_on(self) -> bool {
        self != Self::default()
    }

    pub fn checks(self, change: &ProgramChange<'_>) -> Vec<Check> {
        let mut checks = Vec::new();
        for (phase, own) in change.phases.iter().enumerate() {
            if let Some(tolerance) = self.tolerance {
                checks.push(Check { phase, rule: Rule::StepTime, answer: own.judge_time(tolerance) });
            }
            if let Some(syncs) = own.syncs.as_ref().filter(|_| self.no_new_syncs) {
                let answer = if syncs.has_more { Answer::Failed } else { Answer::Passed };
                checks.push(Check { phase, rule: Rule::NoNewSyncs, answer });
            }
        }
        checks
    }

    /// What keeps a pass from meaning anything. `names` are the sets'.
    pub fn obstacle(self, change: &ProgramChange<'_>, names: &[String]) -> Option<StepObstacle> {
        let set = names[change.set].clone();
        if let Some(lack) = lack(change.before, &names[0]).or_else(|| lack(change.after, &set)) {
            return Some(lack);
        }
        let all = change.whole_times()[0] + change.went.iter().map(|phase| phase.whole_time()).sum::<f64>();
        let longest_gone = change.went.iter().max_by(|a, b| a.whole_time().total_cmp(&b.whole_time()));
        if let Some(gone) = longest_gone.filter(|_| change.unpaired_shares()[0] >= MAJOR_PHASE) {
            return Some(StepObstacle::PhaseWent { set, step: gone.time() });
        }
        let longest_new = change.came.iter().max_by(|a, b| a.whole_time().total_cmp(&b.whole_time()));
        if let Some(new) = longest_new.filter(|_| change.unpaired_shares()[1] >= MAJOR_PHASE) {
            return Some(StepObstacle::PhaseCame { set, step: new.time() });
        }
        let lacks_ranks =
            [change.before, change.after].iter().flat_map(|record| &record.jobs).any(|job| job.lacks_ranks);
        if lacks_ranks && ranks(change.before) != ranks(change.after) {
            return Some(StepObstacle::OtherRanks { set });
        }
        if self.no_new_syncs && change.phases.iter().any(|phase| phase.syncs.is_none()) {
            return Some(StepObstacle::NoCalls { set });
        }

        let limit = 1.0 + self.tolerance?;
        for phase in change.phases.iter().filter(|phase| phase.before.whole_time() >= MAJOR_PHASE * all) {
            let slowdown = 1.0 / phase.ratio.median;
            // The same loop, cut elsewhere, has as many syncs for its work.
            let is_same_loop = phase.syncs.as_ref().is_some_and(|syncs| syncs.places.is_empty());
            if phase.ratio.interval.is_none() {
                return Some(StepObstacle::TooFewSteps { set });
            } else if slowdown > limit * MOST_UNSEEN {
                return Some(StepObstacle::Scattered { set, slowdown });
            } else if phase.fold > 1.0 && slowdown * phase.fold > limit && !is_same_loop {
                return Some(StepObstacle::Folded { set, fold: phase.fold });
            }
        }
        None
    }
}

fn lack(record: &Record, name: &str) -> Option<StepObstacle> {
    let set = name.to_owned();
    if record.mean_steps.is_empty() {
        return Some(StepObstacle::SavedWithout { set });
    }
    record.mean_steps.iter().all(Vec::is_empty).then_some(StepObstacle::NoSteps { set })
}

fn ranks(record: &Record) -> Vec<Option<u32>> {
    record.jobs.iter().flat_map(|job| &job.members).map(|member| member.rank).collect()
}

impl PhaseChange<'_> {
    /// The share by which its step may be slower only because this is another process.
    pub fn allowance(&self) -> f64 {
        if self.rests_on_one_run() { HOST_SPREAD * host_share(self.before.first()) } else { 0.0 }
    }

    fn judge_time(&self, tolerance: f64) -> Answer {
        let (limit, slowdown) = (1.0 + tolerance, 1.0 / self.ratio.median);
        let Some((least, most)) = self.ratio.interval.map(|(low, high)| (1.0 / high, 1.0 / low)) else {
            return Answer::Inconclusive;
        };
        if least > limit && slowdown > 1.0 + self.allowance() {
            Answer::Failed
        } else if slowdown > limit || most > limit * MOST_UNSEEN {
            Answer::Inconclusive
        } else {
            Answer::Passed
        }
    }
}
