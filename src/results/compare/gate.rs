//! Whether the gate's answer means anything.

use std::{collections::HashSet, fmt};

use super::{
    cell::{Cell, Row},
    change::Change,
    comparison::Comparison,
    entry::Entry,
    noise::Need,
    steps::{Answer, StepObstacle},
};
use crate::{
    base::units::count,
    results::{Origin, Shortfall, Status},
    stats::{Verdict, runs::ADVISED_RUNS},
};

/// How many cases a message names before it says "and more".
const MOST_NAMED: usize = 3;

/// Why the gate cannot judge the sets at all.
#[derive(Debug, PartialEq)]
pub enum Obstacle {
    EmptyBaseline {
        baseline: String,
    },
    /// The cases that it lacks would pass as new, whatever became of them.
    UnfinishedBaseline {
        baseline: String,
        experiment: String,
        shortfall: Shortfall,
    },
    /// It has every case of the baseline, so nothing else would show that it was cut short.
    UnfinishedSet {
        set: String,
        experiment: String,
        shortfall: Shortfall,
    },
    /// What is left of a trace can seem faster, or have another verdict.
    PartialTrace {
        set: String,
        why: String,
    },
    Steps(StepObstacle),
    /// It may be the results that would have failed.
    Unread {
        what: String,
    },
    /// They failed in the baseline too, or the baseline lacks them, so they raise no alarm.
    FailedCases {
        cases: Cases,
    },
    NothingInCommon {
        set: String,
    },
    NothingRan {
        set: String,
    },
    OwnResults {
        baseline: String,
    },
    /// Only verdicts are gated, and a timed program has none.
    NoVerdict {
        cases: Cases,
    },
    NoSpan {
        cases: Cases,
    },
    /// Only one of the two would be judged, and a stale copy could hide the other's alarms.
    SavedTwice {
        set: String,
        experiment: String,
    },
    MixedOrigins {
        experiment: String,
        baseline: String,
        base_origin: Origin,
        set: String,
        origin: Origin,
    },
    TooFewTrials {
        cases: Cases,
        needed: usize,
        is_imported: bool,
    },
    TooFewRuns {
        cases: Cases,
        needed: usize,
    },
    /// Timing is gated, and no case has the same sizes in both sets.
    AllResized {
        cases: Cases,
    },
}

/// What a pass does not cover.
pub enum Gap {
    NotInBaseline(Cases),
    Undecided { cases: Cases, runs_to_settle: Option<usize> },
    Resized(Cases),
    OneRun(Cases),
}

/// Some cases, for a message: `2 cases (mps shared, mps alone)`.
#[derive(Debug, PartialEq)]
pub struct Cases {
    total: usize,
    first_names: Vec<String>,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EmptyBaseline { baseline } => write!(f, "no case ran in the baseline, {baseline}"),
            Self::UnfinishedBaseline { baseline, experiment, shortfall } => write!(
                f,
                "the baseline, {baseline}, is unfinished: {experiment} was {shortfall}. Run it again to the end"
            ),
            Self::UnfinishedSet { set, experiment, shortfall } => {
                write!(f, "{set} is unfinished: {experiment} was {shortfall}. Run it again to the end")
            }
            Self::NothingInCommon { set } => write!(f, "{set} has no experiment in common with the baseline"),
            Self::PartialTrace { set, why } => {
                write!(f, "{set} lacks some of its program's work: {why}. Record a whole run")
            }
            Self::Steps(obstacle) => obstacle.fmt(f),
            Self::Unread { what } => write!(f, "{what}. Mend or remove it, or name each set"),
            Self::FailedCases { cases } => write!(
                f,
                "{cases} failed, and the baseline has no result to check against. Mend that, and measure again"
            ),
            Self::NothingRan { set } => write!(
                f,
                "nothing was checked in {set}: none of the baseline's cases ran there. Take a baseline on that \
                 kind of machine"
            ),
            Self::OwnResults { baseline } => write!(
                f,
                "nothing was checked: the results of {baseline} were compared with themselves. Name another \
                 measurement"
            ),
            Self::NoVerdict { cases } => write!(
                f,
                "a timed program has no verdict, so no change could fail {cases}. Gate its time with \
                 --tolerance, such as --tolerance 5%"
            ),
            Self::NoSpan { cases } => write!(
                f,
                "no slowdown could fail {cases}: that needs a `span_us` above 0 in both sets. Measure them \
                 again, or leave out --tolerance"
            ),
            Self::SavedTwice { set, experiment } => {
                write!(f, "{set} has two records of {experiment}: keep one, or give each a folder")
            }
            Self::TooFewRuns { cases, needed } => write!(
                f,
                "with so few runs no slowdown could fail {cases}: that needs {needed} runs on each side. Measure \
                 both sets with --runs {ADVISED_RUNS}, or leave out --tolerance"
            ),
            Self::AllResized { cases } => write!(
                f,
                "no slowdown could fail, since the hosts gave other sizes to {cases}. Take the baseline on this \
                 kind of host, or leave out --tolerance"
            ),
            Self::MixedOrigins { experiment, baseline, base_origin, set, origin } => {
                write!(f, "{experiment} is {base_origin} in {baseline} but {origin} in {set}")
            }
            Self::TooFewTrials { cases, needed, is_imported } => {
                let trials = count(*needed, "trial");
                write!(f, "with so few trials no slowdown could fail {cases}: ")?;
                write!(f, "that needs {trials} on each side. ")?;
                if *is_imported {
                    f.write_str("An imported trace is one trial, so compare one trace with another")
                } else {
                    write!(f, "Measure both sets with --trials {needed} or more, or leave out --tolerance")
                }
            }
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotInBaseline(cases) => {
                write!(f, "the baseline has no result to check against for {cases}")
            }
            Self::Undecided { cases, runs_to_settle: None } => write!(f, "the gate cannot judge {cases}"),
            Self::Undecided { cases, runs_to_settle: Some(runs) } => {
                write!(f, "the gate cannot judge {cases}; about {runs} runs on each side would settle more")
            }
            Self::Resized(cases) => {
                write!(f, "the hosts gave other sizes to {cases}, so only verdicts are compared there")
            }
            Self::OneRun(cases) => write!(
                f,
                "one run cannot show how runs differ, and the timing of {cases} rests on one. Measure both sets \
                 with --runs {ADVISED_RUNS}"
            ),
        }
    }
}

impl fmt::Display for Cases {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let more = if self.total > self.first_names.len() { " and more" } else { "" };
        write!(f, "{} ({}{more})", count(self.total, "case"), self.first_names.join(", "))
    }
}

impl Comparison<'_> {
    pub fn alarms(&self) -> usize {
        if self.step_gate.is_on() {
            return self.step_answers(Answer::Failed);
        }
        self.cells().filter(|cell| cell.is_alarm()).count()
    }

    /// How many results the gate could neither pass nor fail.
    pub fn undecided(&self) -> usize {
        if self.step_gate.is_on() {
            return self.step_answers(Answer::Inconclusive);
        }
        self.cells().filter(|cell| cell.is_undecided()).count()
    }

    fn step_answers(&self, answer: Answer) -> usize {
        let checks = self.programs.iter().flat_map(|change| self.step_gate.checks(change));
        checks.filter(|check| check.answer == answer).count()
    }

    /// Whether a case fails the gate. All the devices of a trace share the answer for its steps.
    pub fn fails(&self, row: &Row<'_>, set: usize) -> bool {
        if !self.step_gate.is_on() {
            return row.cells[set].is_alarm();
        }
        let own = self.programs.iter().filter(|change| change.set == set);
        own.flat_map(|change| self.step_gate.checks(change)).any(|check| check.answer == Answer::Failed)
    }

    /// How many alarms are of a change that follows the host, and can be nothing else's.
    pub fn alarms_of_host(&self) -> usize {
        let alarms = self.cells().filter(|cell| cell.is_alarm());
        alarms.filter(|cell| cell.following.is_some_and(|following| following.is_of_host_alone())).count()
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        let obstacle = self
            .nothing_in_common()
            .or_else(|| self.unfit_baseline())
            .or_else(|| self.mixed_origins())
            .or_else(|| self.partial_trace());
        // An alarm stands whatever else went unjudged.
        if obstacle.is_some() || self.alarms() > 0 {
            return obstacle;
        }
        if self.step_gate.is_on() {
            let of_steps =
                self.programs.iter().find_map(|change| self.step_gate.obstacle(change, &self.names));
            return of_steps.map(Obstacle::Steps).or_else(|| self.own_results());
        }
        self.saved_twice()
            .or_else(|| self.unfinished_set())
            .or_else(|| self.unread.first().map(|what| Obstacle::Unread { what: what.to_string() }))
            .or_else(|| self.cases_with(has_failed).map(|cases| Obstacle::FailedCases { cases }))
            .or_else(|| self.nothing_ran())
            .or_else(|| self.no_figure_to_gate())
            .or_else(|| self.too_few_samples())
            .or_else(|| self.all_resized())
            .or_else(|| self.own_results())
    }

    pub fn gaps(&self) -> Vec<Gap> {
        let mut gaps = Vec::new();
        if self.step_gate.is_on() {
            return gaps;
        }
        gaps.extend(self.cases_with(|cell| cell.change == Change::New).map(Gap::NotInBaseline));
        if self.tolerance.is_some() {
            gaps.extend(self.cases_with(is_resized).map(Gap::Resized));
            gaps.extend(self.cases_with(is_timed_in_one_run).map(Gap::OneRun));
        }
        if let Some(cases) = self.cases_with(|cell| cell.is_undecided()) {
            let runs_to_settle = self.cells().filter_map(|cell| cell.runs_to_settle).max();
            gaps.push(Gap::Undecided { cases, runs_to_settle });
        }
        gaps
    }

    /// Whether every result that a set shares with the baseline is the baseline's own, so that no
    /// difference could have been found.
    pub fn repeats_baseline(&self, set: usize) -> bool {
        let is_same_place = self.sets[set].home() == self.sets[0].home();
        let mut shared = 0;
        for row in &self.rows {
            let Some(base) = row.base() else { continue };
            if !row.cells[set].entry.is_some_and(|new| is_same_result(base, new, is_same_place)) {
                return false;
            }
            shared += 1;
        }
        shared > 0
    }

    fn own_results(&self) -> Option<Obstacle> {
        let is_all_own = self.sets.len() > 1 && (1..self.sets.len()).all(|set| self.repeats_baseline(set));
        is_all_own.then(|| Obstacle::OwnResults { baseline: self.names[0].clone() })
    }

    fn nothing_ran(&self) -> Option<Obstacle> {
        let set = (1..self.sets.len()).find(|&set| !self.column(set).any(is_judged))?;
        Some(Obstacle::NothingRan { set: self.names[set].clone() })
    }

    fn partial_trace(&self) -> Option<Obstacle> {
        for (set, name) in self.names.iter().enumerate() {
            let mut cases = self.column(set).filter_map(|cell| cell.entry);
            if let Some(why) = cases.find_map(|entry| entry.case.missing_work.first()) {
                return Some(Obstacle::PartialTrace { set: name.clone(), why: why.clone() });
            }
        }
        None
    }

    fn no_figure_to_gate(&self) -> Option<Obstacle> {
        match self.tolerance {
            None => self.cases_with(lacks_verdict).map(|cases| Obstacle::NoVerdict { cases }),
            Some(_) => self.cases_with(lacks_span).map(|cases| Obstacle::NoSpan { cases }),
        }
    }

    fn saved_twice(&self) -> Option<Obstacle> {
        for (set, name) in self.sets.iter().zip(&self.names) {
            let mut seen = HashSet::new();
            if let Some(again) = set.records.iter().find(|record| !seen.insert(&record.experiment.name)) {
                return Some(Obstacle::SavedTwice {
                    set: name.clone(),
                    experiment: again.experiment.name.clone(),
                });
            }
        }
        None
    }

    fn unfit_baseline(&self) -> Option<Obstacle> {
        let baseline = self.names[0].clone();
        if !self.column(0).any(Cell::has_run) {
            return Some(Obstacle::EmptyBaseline { baseline });
        }
        let (experiment, shortfall) = self.first_unfinished(0)?;
        Some(Obstacle::UnfinishedBaseline { baseline, experiment, shortfall })
    }

    fn unfinished_set(&self) -> Option<Obstacle> {
        (1..self.sets.len()).find_map(|set| {
            let (experiment, shortfall) = self.first_unfinished(set)?;
            Some(Obstacle::UnfinishedSet { set: self.names[set].clone(), experiment, shortfall })
        })
    }

    fn first_unfinished(&self, set: usize) -> Option<(String, Shortfall)> {
        let mut records = self.sets[set].records.iter();
        records.find_map(|record| Some((record.experiment.name.clone(), record.shortfall()?)))
    }

    fn nothing_in_common(&self) -> Option<Obstacle> {
        let set = (1..self.sets.len()).find(|&set| {
            let mut records = self.sets[set].records.iter();
            records.all(|record| self.left_out[set].contains(record.experiment.name.as_str()))
        })?;
        Some(Obstacle::NothingInCommon { set: self.names[set].clone() })
    }

    fn mixed_origins(&self) -> Option<Obstacle> {
        for row in &self.rows {
            let Some(base) = row.base() else { continue };
            for (cell, name) in row.cells.iter().zip(&self.names) {
                let Some(new) = cell.entry else { continue };
                if new.record.origin != base.record.origin {
                    return Some(Obstacle::MixedOrigins {
                        experiment: base.record.experiment.name.clone(),
                        baseline: self.names[0].clone(),
                        base_origin: base.record.origin,
                        set: name.clone(),
                        origin: new.record.origin,
                    });
                }
            }
        }
        None
    }

    fn too_few_samples(&self) -> Option<Obstacle> {
        let need = self.cells().filter_map(|cell| cell.need).max()?;
        let cases = self.cases_with(|cell| cell.need.is_some())?;
        let mut blind = self.cells().filter(|cell| cell.need.is_some()).filter_map(|cell| cell.entry);
        Some(match need {
            Need::Runs(needed) => Obstacle::TooFewRuns { cases, needed },
            Need::Trials(needed) => {
                let is_imported = blind.any(|entry| entry.record.origin == Origin::Imported);
                Obstacle::TooFewTrials { cases, needed, is_imported }
            }
        })
    }

    fn all_resized(&self) -> Option<Obstacle> {
        if self.tolerance.is_none() || self.cells().any(|cell| cell.span().is_some()) {
            return None;
        }
        self.cases_with(is_resized).map(|cases| Obstacle::AllResized { cases })
    }

    /// The cases that have such a cell, if any has.
    fn cases_with(&self, test: fn(&Cell<'_>) -> bool) -> Option<Cases> {
        let mut cases = Cases { total: 0, first_names: Vec::new() };
        for row in self.rows.iter().filter(|row| row.cells.iter().any(test)) {
            cases.total += 1;
            if cases.total <= MOST_NAMED {
                let Entry { record, case } = row.first;
                cases.first_names.push(format!("{} {}", record.experiment.name, case.label()));
            }
        }
        (cases.total > 0).then_some(cases)
    }
}

fn has_failed(cell: &Cell<'_>) -> bool {
    cell.change != Change::Baseline && cell.entry.is_some_and(|entry| entry.case.status == Status::Failed)
}

/// Whether it ran both in this set and in the baseline.
fn is_judged(cell: &Cell<'_>) -> bool {
    cell.has_run() && !matches!(cell.change, Change::Baseline | Change::New)
}

fn lacks_verdict(cell: &Cell<'_>) -> bool {
    let verdict = cell.entry.and_then(Entry::summary).map(|summary| summary.verdict);
    is_judged(cell) && verdict == Some(Verdict::Unknown)
}

fn lacks_span(cell: &Cell<'_>) -> bool {
    is_judged(cell) && !is_resized(cell) && cell.span().is_none_or(|span| span.after <= 0.0)
}

fn is_resized(cell: &Cell<'_>) -> bool {
    cell.resized.is_some()
}

fn is_timed_in_one_run(cell: &Cell<'_>) -> bool {
    let is_measured = cell.entry.is_some_and(|entry| entry.record.origin == Origin::Measured);
    is_measured && cell.span().is_some_and(|span| span.rests_on_one_run())
}

/// No two measurements agree in every trial, so those that do are copies. Two predictions may.
fn is_same_result(base: Entry<'_>, new: Entry<'_>, is_same_place: bool) -> bool {
    // A trace's provenance is of its import.
    (base.record.origin == Origin::Imported || base.record.provenance == new.record.provenance)
        && base.case.summary == new.case.summary
        && (is_same_place || base.record.origin != Origin::Predicted)
}
