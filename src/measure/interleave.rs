//! Measures cases together. Each round has one trial of every case, so that drift in the machine
//! falls on all alike.

use std::time::Instant;

use super::{
    outcome::Stop,
    stopping::{EXTRA_TIME, StoppingRule},
};
use crate::{stats::Trial, trace::Trace};

/// A case keeps its trials' traces, to choose a typical one, until they hold this many ops.
const KEPT_OPS: usize = 500_000;

/// Anything that gives trials of a number of cases, which count from 0.
pub trait TrialSource {
    fn cases(&self) -> usize;

    /// Called for each case before any trial. A case that fails here gets none.
    fn begin_case(&mut self, _case: usize) -> Result<(), Stop> {
        Ok(())
    }

    /// What the cases of a round share, such as a control, is stale from here on.
    fn begin_round(&mut self) {}

    /// An error ends this case, and no other.
    fn trial(&mut self, case: usize) -> Result<(Trial, Trace), Stop>;

    /// Called once, when the machine has been under load for the least number of rounds.
    fn check_machine(&mut self) {}
}

/// What was measured of one case.
#[derive(Default)]
pub struct Samples {
    pub trials: Vec<Trial>,
    /// Those of the first trials.
    pub traces: Vec<Trace>,
}

impl Samples {
    fn add(&mut self, trial: Trial, trace: Trace) {
        self.trials.push(trial);
        if self.traces.len() * trace.ops.len() < KEPT_OPS {
            self.traces.push(trace);
        }
    }
}

/// Takes trials until every case has met the rule or stopped. Gives a result for each case.
pub fn interleave(source: &mut impl TrialSource, rule: StoppingRule) -> Vec<Result<Samples, Stop>> {
    let mut results = Vec::new();
    for case in 0..source.cases() {
        results.push(source.begin_case(case).map(|()| Samples::default()));
    }

    let mut unfinished: Vec<usize> = (0..results.len()).filter(|&case| results[case].is_ok()).collect();
    let mut rounds = 0;
    let mut extra_time_began = None;
    while !unfinished.is_empty() {
        let round_began = Instant::now();
        run_round(source, &unfinished, &mut results);
        let time_of_a_case = round_began.elapsed() / unfinished.len() as u32;
        rounds += 1;
        if rounds == rule.least_rounds() {
            source.check_machine();
            extra_time_began = Some(Instant::now());
        }

        let goes_on = |case: usize, out_of_time| {
            results[case].as_ref().is_ok_and(|samples| !rule.is_met(&samples.trials, out_of_time))
        };
        unfinished.retain(|&case| goes_on(case, false));
        let next_round = time_of_a_case * unfinished.len() as u32;
        if extra_time_began.is_some_and(|began| began.elapsed() + next_round > EXTRA_TIME) {
            unfinished.retain(|&case| goes_on(case, true));
        }
        // No case always follows the same one.
        unfinished.reverse();
    }
    results
}

fn run_round(source: &mut impl TrialSource, order: &[usize], results: &mut [Result<Samples, Stop>]) {
    source.begin_round();
    for &case in order {
        let Ok(samples) = &mut results[case] else { continue };
        match source.trial(case) {
            Ok((trial, trace)) => samples.add(trial, trace),
            Err(stop) => results[case] = Err(stop),
        }
    }
}
