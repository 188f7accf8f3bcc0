//! The timing gate's power: a planted slowdown is caught, or the gate says that it cannot judge.

use fastrand::Rng;

use super::Comparison;
use crate::{
    measure::Provenance,
    results::{About, CaseResult, Origin, Record, store::ResultSet},
    stats::{Metric, Summary, Trial, Verdict},
};

const TOLERANCE: f64 = 0.05;
const SLOWDOWN: f64 = 1.5;
const CASES: [usize; 5] = [1, 10, 30, 166, 1000];

/// Gives a trial's span, about 1,000 µs.
type Noise = fn(&mut Rng) -> f64;

/// Within 4%, on a timer so coarse that most trials tie with another.
fn steady(rng: &mut Rng) -> f64 {
    1000.0 + 5.0 * f64::from(rng.u8(..8))
}

/// One trial in ten is held up for as long again, or longer.
fn disturbed(rng: &mut Rng) -> f64 {
    let delay = if rng.u8(..10) == 0 { 1000.0 * (1.0 + rng.f64()) } else { 0.0 };
    1000.0 + 40.0 * rng.f64() + delay
}

/// A measured set whose first `slowed` cases are slower.
fn measure(rng: &mut Rng, noise: Noise, trials: usize, cases: usize, slowed: usize) -> ResultSet {
    let mut record = Record::new(Origin::Measured, Provenance::default(), String::new(), About::default());
    for index in 0..cases {
        let factor = if index < slowed { SLOWDOWN } else { 1.0 };
        let mut all = Vec::new();
        for _ in 0..trials {
            let metrics = [(Metric::Span, factor * noise(rng))].into();
            all.push(Trial { metrics, verdict: Verdict::Concurrent, findings: Vec::new(), latency: None });
        }
        let mut case = CaseResult::new(&format!("v{index}"), Vec::new());
        case.summary = Summary::new(&all);
        record.cases.push(case);
    }
    ResultSet { folder: "set".into(), records: vec![record] }
}

fn baseline_and_rerun(
    rng: &mut Rng,
    noise: Noise,
    trials: usize,
    cases: usize,
    slowed: usize,
) -> [ResultSet; 2] {
    [measure(rng, noise, trials, cases, 0), measure(rng, noise, trials, cases, slowed)]
}

/// The least n for which two of the C(2n, n) orders of the trials, times the cases, is under 5% of them.
fn fewest_trials(cases: usize) -> usize {
    match cases {
        ..=23 => 6,
        24..=85 => 7,
        86..=321 => 8,
        _ => 9,
    }
}

#[test]
fn a_slowdown_is_caught_or_the_gate_asks_for_the_trials_that_would_catch_it() {
    let mut rng = Rng::with_seed(1);
    let mut sizes: Vec<(usize, usize)> = (6..=60).map(|trials| (trials, 3)).collect();
    for cases in CASES {
        sizes.extend([6, 7, 8, 9, 10, 15, 21, 60].map(|trials| (trials, cases)));
    }
    for (trials, cases) in sizes {
        for slowed in [1, cases] {
            let sets = baseline_and_rerun(&mut rng, steady, trials, cases, slowed);
            let compared = Comparison::new(&sets, Some(TOLERANCE));
            let what = format!("{slowed} of {cases} cases at {trials} trials");
            if trials >= fewest_trials(cases) {
                assert_eq!(compared.obstacle(), None, "{what}");
                assert_eq!(compared.alarms(), slowed, "{what}");
                assert!(compared.column(1).take(slowed).all(|cell| cell.is_alarm()), "{what}");
            } else {
                let why = compared.obstacle().expect(&what).to_string();
                assert!(why.contains(&format!("--trials {} ", fewest_trials(cases))), "{what}: {why}");
            }
        }
    }
}

#[test]
fn among_outliers_a_slowdown_never_passes_as_unchanged_and_noise_raises_no_alarm() {
    let mut rng = Rng::with_seed(2);
    for cases in CASES {
        for trials in [6, 8, 10, 30, 60] {
            let slowed = cases.div_ceil(2);
            let sets = baseline_and_rerun(&mut rng, disturbed, trials, cases, slowed);
            let compared = Comparison::new(&sets, Some(TOLERANCE));
            let what = format!("{cases} cases at {trials} trials");
            for (index, cell) in compared.column(1).enumerate() {
                if index < slowed {
                    assert!(cell.is_alarm() || cell.is_undecided(), "{what}: case {index} passed");
                } else {
                    assert!(!cell.is_alarm(), "{what}: case {index} raised a false alarm");
                }
            }
            if trials == 60 {
                assert!(compared.alarms() * 100 >= slowed * 99, "{what}: {} alarms", compared.alarms());
            }
        }
    }
}
