//! A program before and after a change, step for step.

mod gate;
mod lines;
mod mix;
mod parts;
mod phases;

pub use gate::{Answer, Check, MAJOR_PHASE, Rule, StepGate, StepObstacle};
pub use mix::OtherMix;
pub use parts::{Amount, Moved, SyncChange};
pub use phases::{Phase, of_runs as phases_of_runs};

use self::lines::Moves;
use crate::{
    graph::{COST_DOUBT, MeanStep},
    results::{Origin, Record, store::ResultSet},
    stats::{estimate::Estimate, runs::Contrast},
};

/// One set's trace against the baseline's.
pub struct ProgramChange<'a> {
    pub set: usize,
    pub before: &'a Record,
    pub after: &'a Record,
    /// The phases that both have, in the baseline's order.
    pub phases: Vec<PhaseChange<'a>>,
    pub went: Vec<Phase<'a>>,
    pub came: Vec<Phase<'a>>,
}

/// Every figure of `after` is for the work of one step of `before`.
pub struct PhaseChange<'a> {
    pub before: Phase<'a>,
    pub after: Phase<'a>,
    /// How many steps of `before` a step of `after` does the work of.
    pub fold: f64,
    /// How many times as fast it has become, with its 95% interval.
    pub ratio: Estimate,
    /// The parts of the critical path that changed, the greatest change first.
    pub path: Vec<Moved<'a>>,
    pub syncs: Option<SyncChange<'a>>,
    pub work: [Amount; 2],
}

/// The record of a set that is one program's trace.
pub fn trace_of(set: &ResultSet) -> Option<&Record> {
    match &set.records[..] {
        [record] if record.origin == Origin::Imported => Some(record),
        _ => None,
    }
}

impl<'a> ProgramChange<'a> {
    /// One for each set after the first, if all are traces of one program.
    pub(super) fn all(sets: &'a [ResultSet]) -> Vec<Self> {
        let records: Vec<&Record> = sets.iter().map(trace_of).collect::<Option<_>>().unwrap_or_default();
        if records.iter().any(|record| record.experiment.name != records[0].experiment.name) {
            return Vec::new();
        }
        (1..records.len()).map(|set| Self::new(set, records[0], records[set])).collect()
    }

    fn new(set: usize, before: &'a Record, after: &'a Record) -> Self {
        let (earlier, later) = (phases::of_runs(&before.mean_steps), phases::of_runs(&after.mean_steps));
        let partners = phases::pair(&earlier, &later);
        let mut later: Vec<Option<Phase<'_>>> = later.into_iter().map(Some).collect();
        let (mut phases, mut went) = (Vec::new(), Vec::new());
        for (phase, partner) in earlier.into_iter().zip(partners) {
            match partner.and_then(|index| later[index].take()) {
                Some(partner) => phases.push(PhaseChange::new(phase, partner)),
                None => went.push(phase),
            }
        }
        Self { set, before, after, phases, went, came: later.into_iter().flatten().collect() }
    }

    /// The phase that took longest.
    pub fn main_phase(&self) -> Option<&PhaseChange<'a>> {
        self.phases.iter().max_by(|a, b| a.before.whole_time().total_cmp(&b.before.whole_time()))
    }

    /// The share of each side's time that is in phases which the other lacks.
    pub fn unpaired_shares(&self) -> [f64; 2] {
        let later: f64 = self.phases.iter().map(|phase| phase.after.whole_time()).sum();
        [(&self.went, self.whole_times()[0]), (&self.came, later)].map(|(alone, paired)| {
            let alone: f64 = alone.iter().map(Phase::whole_time).sum();
            alone / (alone + paired).max(1.0)
        })
    }

    /// The time of as many steps of each phase as the baseline has: then, and now.
    pub fn whole_times(&self) -> [f64; 2] {
        [0, 1].map(|side| self.phases.iter().map(|phase| phase.before.steps() * phase.times()[side]).sum())
    }

    /// The ratio of those times. Its interval has every phase at the same end of its own.
    pub fn ratio(&self) -> Option<Estimate> {
        let [before, after] = self.whole_times();
        let at = |end: fn((f64, f64)) -> f64| {
            let time = |phase: &PhaseChange<'_>| Some(phase.before.whole_time() / end(phase.ratio.interval?));
            Some(before / self.phases.iter().map(time).sum::<Option<f64>>()?)
        };
        let interval = at(|(low, _)| low).zip(at(|(_, high)| high));
        (!self.phases.is_empty()).then_some(Estimate { median: before / after, interval })
    }
}

impl<'a> PhaseChange<'a> {
    fn new(before: Phase<'a>, after: Phase<'a>) -> Self {
        let (old, new) = (before.first(), after.first());
        let fold = phases::fold(old, new);
        let moves = Moves::find(old, new);
        let ratio = before.time() * fold / after.time();
        let (earlier, later) = (samples(&before), samples(&after));
        let interval = (earlier.len().min(later.len()) > 1).then(|| {
            let (low, high) = Contrast::new(&earlier, &later).interval();
            // What taking recording's cost out did to the ratio is as doubtful as that cost.
            let moved = before.correction() / after.correction();
            let margin = (high / low).sqrt() * moved.max(1.0 / moved).powf(COST_DOUBT);
            (ratio / margin, ratio * margin)
        });
        Self {
            ratio: Estimate { median: ratio, interval },
            path: parts::path(&before, &after, fold, &moves),
            syncs: SyncChange::new(old, new, fold, &moves),
            work: [Amount::of(old, 1.0), Amount::of(new, fold)],
            fold,
            before,
            after,
        }
    }

    /// Of a step, in nanoseconds.
    pub fn times(&self) -> [f64; 2] {
        [self.before.time(), self.after.time() / self.fold]
    }

    pub fn runs(&self) -> [usize; 2] {
        [&self.before, &self.after].map(|phase| phase.run_times().len())
    }

    /// Then the interval does not show how processes differ.
    pub fn rests_on_one_run(&self) -> bool {
        self.runs().contains(&1)
    }

    pub fn does_other_work(&self) -> bool {
        self.fold != 1.0 || self.work[0].differences(self.work[1]).contains(&true)
    }
}

/// What shows a phase's scatter: its runs, or else the groups of its one run's steps.
fn samples(phase: &Phase<'_>) -> Vec<f64> {
    let runs = phase.run_times();
    let longest = phase.loops.iter().map(|&(_, step, _)| step).max_by_key(|step| step.whole_steps);
    if runs.len() > 1 { runs } else { longest.map(|step| step.groups.clone()).unwrap_or_default() }
}

/// The share of a step's critical path that is the host's.
fn host_share(step: &MeanStep) -> f64 {
    let on_gpu: f64 = step.path.iter().filter(|part| part.kind.is_on_gpu()).map(|part| part.time).sum();
    (1.0 - on_gpu / step.time).clamp(0.0, 1.0)
}
