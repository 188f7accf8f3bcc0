use serde_json::json;

use super::{
    ControlRuns, Executor, Readiness, StoppingRule, TrialSource, interleave,
    outcome::{Stop, all_or_cause},
    run_warm,
    stopping::{LEAST_TRIALS, MOST_TRIALS},
};
use crate::{
    base::units::Ns,
    stats::{Metric, Trial},
    trace::{Trace, intervals},
};

fn trial_with_span(span: f64) -> Trial {
    let mut trial = Trial::new(&mut Trace::default(), None);
    trial.metrics.insert(Metric::Span, span);
    trial
}

/// Three steady cases.
#[derive(Default)]
struct MadeUp {
    skipped: Option<usize>,
    failing: Option<usize>,
    /// The cases that each round ran.
    rounds: Vec<Vec<usize>>,
    checked_after: Vec<usize>,
}

impl TrialSource for MadeUp {
    fn cases(&self) -> usize {
        3
    }

    fn begin_case(&mut self, case: usize) -> Result<(), Stop> {
        if self.skipped == Some(case) { Err(Stop::Skipped("old".to_owned())) } else { Ok(()) }
    }

    fn begin_round(&mut self) {
        self.rounds.push(Vec::new());
    }

    fn trial(&mut self, case: usize) -> Result<(Trial, Trace), Stop> {
        self.rounds.last_mut().unwrap().push(case);
        if self.failing == Some(case) {
            return Err(Stop::Failed("broken".to_owned()));
        }
        Ok((trial_with_span(100.0), Trace::default()))
    }

    fn check_machine(&mut self) {
        self.checked_after.push(self.rounds.len());
    }
}

#[test]
fn every_other_round_runs_backwards() {
    let mut source = MadeUp::default();
    interleave(&mut source, StoppingRule::Exactly(3));
    assert_eq!(source.rounds, [[0, 1, 2], [2, 1, 0], [0, 1, 2]]);
    assert_eq!(source.checked_after, [3]);
}

#[test]
fn a_case_that_stops_leaves_the_others_running() {
    let mut source = MadeUp { skipped: Some(0), failing: Some(1), ..MadeUp::default() };
    let results = interleave(&mut source, StoppingRule::Exactly(2));
    assert_eq!(source.rounds, [vec![1, 2], vec![2]]);
    assert!(matches!(results[..2], [Err(Stop::Skipped(_)), Err(Stop::Failed(_))]));
    assert_eq!(results[2].as_ref().unwrap().trials.len(), 2);
}

#[test]
fn steady_cases_stop_at_the_least_number_of_trials() {
    let mut source = MadeUp::default();
    interleave(&mut source, StoppingRule::UntilTight);
    assert_eq!(source.rounds.len(), LEAST_TRIALS);
}

#[test]
fn a_noisy_case_goes_on_until_time_or_trials_run_out() {
    let noisy: Vec<Trial> = (1..=MOST_TRIALS).map(|span| trial_with_span(span as f64)).collect();
    let rule = StoppingRule::UntilTight;
    assert!(!rule.is_met(&noisy[..LEAST_TRIALS - 1], true));
    assert!(!rule.is_met(&noisy[..LEAST_TRIALS], false));
    assert!(rule.is_met(&noisy[..LEAST_TRIALS], true));
    assert!(rule.is_met(&noisy, false));
}

struct Counter {
    readiness: Readiness,
    runs: usize,
}

impl Executor for Counter {
    type Output = usize;

    fn prepare(&mut self) -> Result<Readiness, Stop> {
        Ok(self.readiness)
    }

    fn execute(&mut self) -> Result<usize, Stop> {
        self.runs += 1;
        Ok(self.runs)
    }
}

#[test]
fn only_what_is_cold_is_warmed_up() {
    for (readiness, run_that_counts) in [(Readiness::Warm, 1), (Readiness::Cold, 2)] {
        assert_eq!(run_warm(&mut Counter { readiness, runs: 0 }), Ok(run_that_counts));
    }
}

#[test]
fn a_failure_is_reported_before_the_parts_that_it_abandoned() {
    let failure = Stop::Failed("broken".to_owned());
    assert_eq!(all_or_cause(vec![Err(Stop::Abandoned), Ok(1), Err(failure.clone())]), Err(failure));
}

fn one_op(kind: &str, length: Ns) -> Trace {
    let op = json!({
        "kind": kind, "name": 0, "stream": 0, "start": 0, "end": length, "timing": "stamps", "bytes": 0,
    });
    let mut trace = Trace::default();
    trace.ops.push(serde_json::from_value(op).unwrap());
    trace
}

/// Over fifteen rounds: those in which a control ran, and the span that each round used.
fn control_rounds(kind: &str, warm_up: Ns, span_in_round: impl Fn(Ns) -> Ns) -> (Vec<Ns>, Vec<Ns>) {
    let mut runs = ControlRuns::default();
    let mut ran = Vec::new();
    let mut used = Vec::new();
    for round in 1..=15 {
        runs.begin_round();
        if runs.is_due() {
            runs.add(one_op(kind, span_in_round(round)));
            ran.push(round);
        }
        if round == 1 {
            runs.add_warm_up(one_op(kind, warm_up));
        }
        assert!(!runs.is_due(), "the next case of the round shares it");
        used.push(intervals::length(runs.for_this_round().span()));
    }
    (ran, used)
}

const COLD: Ns = 120_000;

#[test]
fn a_control_s_warm_up_counts_if_it_agrees_with_the_first_run() {
    let (ran, used) = control_rounds("memset", 100_000, |round| 100_000 + round);
    assert_eq!(ran, [1, 2, 10]);
    assert_eq!(used[..5], [100_001, 100_002, 100_000, 100_001, 100_002]);
}

#[test]
fn two_runs_that_agree_are_enough_of_a_control_that_is_all_kernels() {
    assert_eq!(control_rounds("kernel", 100_000, |round| 100_000 + round).0, [1, 10]);
    assert_eq!(control_rounds("kernel", COLD, |round| 100_000 + round).0, [1, 2, 10]);
}

#[test]
fn a_control_that_takes_the_least_time_that_it_can_runs_once() {
    for (span, runs_again) in [(100_400, false), (100_600, true)] {
        let mut runs = ControlRuns::new(100_000);
        runs.begin_round();
        runs.add(one_op("kernel", span));
        for _ in 0..20 {
            runs.begin_round();
            assert_eq!(runs.is_due(), runs_again);
        }
    }
}

#[test]
fn only_a_steady_control_sits_out_rounds() {
    let (ran, used) = control_rounds("memset", COLD, |round| 100_000 + round);
    assert_eq!(ran, [1, 2, 3, 10]);
    assert_eq!(used[3..6], [100_002, 100_003, 100_001]);

    let (ran, _) = control_rounds("memset", COLD, |round| 100_000 + 1000 * (round % 2));
    assert_eq!(ran.len(), 15);

    let (ran, used) = control_rounds("memset", COLD, |round| if round < 8 { 100_000 } else { 110_000 });
    assert_eq!(ran, [1, 2, 3, 10, 11, 12, 13, 14, 15]);
    assert_eq!(used[9..], [110_000; 6]);
}
