//! Intervals and the timing gate over simulated runs, each of which has a speed of its own.

use fastrand::Rng;

use super::{Cell, Comparison, Shift};
use crate::{
    measure::Provenance,
    results::{About, CaseResult, Origin, Record, store::ResultSet},
    stats::{Metric, Summary, Trial, Verdict, runs::ADVISED_RUNS},
    trace::Cause,
};

const TOLERANCE: f64 = 0.05;
const SPAN: f64 = 1000.0;
/// A simulated catalogue has this many cases. The first are paced by the GPU, and the rest by the host.
const CASES: usize = 230;
const GPU_PACED: usize = 170;

/// Gives the factor by which all the trials of one run are slower.
type Luck = fn(&mut Rng) -> f64;

const HOSTS: [(&str, Luck); 5] = [
    ("even", even),
    ("normal", bell),
    ("skewed", skewed),
    ("two speeds", two_speeds),
    ("outliers", disturbed),
];

fn normal(rng: &mut Rng) -> f64 {
    (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0
}

fn steady(rng: &mut Rng) -> f64 {
    1.0 + 0.005 * normal(rng)
}

fn even(rng: &mut Rng) -> f64 {
    1.0 + 0.07 * rng.f64()
}

fn bell(rng: &mut Rng) -> f64 {
    1.0 + 0.03 * normal(rng)
}

fn skewed(rng: &mut Rng) -> f64 {
    1.0 - 0.03 * (1.0 - rng.f64()).ln()
}

fn two_speeds(rng: &mut Rng) -> f64 {
    steady(rng) + if rng.bool() { 0.07 } else { 0.0 }
}

/// One run in ten is a quarter slower.
fn disturbed(rng: &mut Rng) -> f64 {
    even(rng) * if rng.u8(..10) == 0 { 1.25 } else { 1.0 }
}

fn run(rng: &mut Rng, factor: f64, trials: usize) -> Summary {
    let mut all = Vec::new();
    for _ in 0..trials {
        let metrics = [(Metric::Span, SPAN * factor * (1.0 + 0.01 * (rng.f64() - 0.5)))].into();
        all.push(Trial { metrics, verdict: Verdict::Concurrent, findings: Vec::new(), latency: None });
    }
    Summary::new(&all).unwrap()
}

fn together(runs: &[Summary]) -> Summary {
    Summary::of_runs(&runs.iter().collect::<Vec<_>>()).unwrap()
}

/// `factor` takes a case and a run. A run of one trial stands for a median, to keep the tests quick.
fn measure(
    rng: &mut Rng,
    cases: usize,
    runs: usize,
    factor: &dyn Fn(&mut Rng, usize, usize) -> f64,
) -> ResultSet {
    let mut record = Record::new(Origin::Measured, Provenance::default(), String::new(), About::default());
    for index in 0..cases {
        let mut each = Vec::new();
        for number in 0..runs {
            let factor = factor(rng, index, number);
            each.push(run(rng, factor, 1));
        }
        let mut summary = together(&each);
        let mut case = CaseResult::new(&format!("v{index}"), Vec::new());
        if index >= GPU_PACED {
            summary.cause = Cause::LaunchBound;
            summary.estimates.insert(Metric::Launch, summary.estimates[&Metric::Span]);
            case.kernels = 1;
        }
        case.summary = Some(summary);
        record.cases.push(case);
    }
    ResultSet { folder: "set".into(), records: vec![record] }
}

/// With `slower` as a further factor.
fn catalogue(rng: &mut Rng, host: Luck, runs: usize, slower: fn(usize, usize) -> f64) -> ResultSet {
    measure(rng, CASES, runs, &|rng, case, run| {
        slower(case, run) * if case < GPU_PACED { steady(rng) } else { host(rng) }
    })
}

/// How often the interval of so many runs holds the median of all that could be made.
fn coverage(luck: Luck, runs: usize) -> f64 {
    const ROUNDS: usize = 6000;
    let mut rng = Rng::with_seed(1);
    let mut all: Vec<f64> = (0..100_001).map(|_| SPAN * luck(&mut rng)).collect();
    let truth = crate::base::quantile::median(&mut all).unwrap();

    let mut held = 0;
    for _ in 0..ROUNDS {
        let factors: Vec<f64> = (0..runs).map(|_| luck(&mut rng)).collect();
        let each: Vec<Summary> = factors.iter().map(|&factor| run(&mut rng, factor, 7)).collect();
        let (low, high) = together(&each).estimates[&Metric::Span].interval.unwrap();
        held += usize::from((low..=high).contains(&truth));
    }
    held as f64 / ROUNDS as f64
}

#[test]
fn intervals_over_runs_hold_the_median_of_all_runs() {
    for (name, luck) in HOSTS {
        let [one, three, five, six] = [1, 3, 5, ADVISED_RUNS].map(|runs| coverage(luck, runs));
        println!("{name}: {one:.3} of 1 run, {three:.3} of 3, {five:.3} of 5, {six:.3} of 6");
        assert!(one < 0.5 && three >= 0.72 && five >= 0.93 && six >= 0.95, "{name}");
    }
}

/// How many reruns fail, with each of some sets as the baseline of all the later ones.
fn failed_reruns(sets: &[ResultSet]) -> usize {
    let mut failed = 0;
    for first in 0..sets.len() - 1 {
        let compared = Comparison::new(&sets[first..], Some(TOLERANCE));
        assert_eq!(compared.obstacle(), None);
        failed += (1..compared.sets.len()).filter(|&set| compared.column(set).any(Cell::is_alarm)).count();
    }
    failed
}

#[test]
fn reruns_of_a_catalogue_raise_no_alarm() {
    let mut rng = Rng::with_seed(2);
    for runs in [5, ADVISED_RUNS] {
        for host in [even, bell, skewed, disturbed] {
            let sets: Vec<ResultSet> = (0..10).map(|_| catalogue(&mut rng, host, runs, |_, _| 1.0)).collect();
            assert_eq!(failed_reruns(&sets), 0, "{runs} runs");
        }
    }
}

/// If all the baseline's runs are fast and all the others slow, no test can tell that from a slowdown. For
/// six runs and 60 cases that choose independently, that is so in 1.5% of reruns.
#[test]
fn two_speeds_raise_no_more_alarms_than_they_must() {
    let mut rng = Rng::with_seed(2);
    let sets: Vec<_> = (0..25).map(|_| catalogue(&mut rng, two_speeds, ADVISED_RUNS, |_, _| 1.0)).collect();
    let failed = failed_reruns(&sets);
    println!("{failed} of 300 reruns failed");
    assert!(failed <= 9, "{failed} of 300");
}

#[test]
fn one_slowdown_of_a_tenth_is_caught_in_a_catalogue_even_with_a_disturbed_run_on_each_side() {
    let mut rng = Rng::with_seed(3);
    for runs in [5, ADVISED_RUNS] {
        for _ in 0..20 {
            let base = catalogue(&mut rng, even, runs, |_, run| if run == 1 { 1.3 } else { 1.0 });
            let slowed = |case, run| (if case == 0 { 1.1 } else { 1.0 }) * if run == 3 { 1.3 } else { 1.0 };
            let sets = [base, catalogue(&mut rng, even, runs, slowed)];
            let compared = Comparison::new(&sets, Some(TOLERANCE));
            assert!(compared.rows[0].cells[1].is_alarm() && compared.alarms() == 1, "{runs} runs");
        }
    }
}

#[test]
fn a_launch_bound_case_needs_no_allowance() {
    let mut rng = Rng::with_seed(4);
    let base = catalogue(&mut rng, even, ADVISED_RUNS, |_, _| 1.0);
    let new = catalogue(&mut rng, even, ADVISED_RUNS, |case, _| if case == GPU_PACED { 1.2 } else { 1.0 });
    assert!(Comparison::new(&[base, new], Some(TOLERANCE)).rows[GPU_PACED].cells[1].is_alarm());
}

#[test]
fn two_runs_are_refused_and_three_can_fail() {
    let mut rng = Rng::with_seed(5);
    let mut doubled =
        |runs| [1.0, 2.0].map(|factor| measure(&mut rng, 1, runs, &|rng, _, _| factor * steady(rng)));
    let why = Comparison::new(&doubled(2), Some(TOLERANCE)).obstacle().unwrap().to_string();
    assert!(why.contains("needs 3 runs"), "{why}");
    assert_eq!(Comparison::new(&doubled(3), Some(TOLERANCE)).alarms(), 1);
}

#[test]
fn scattered_runs_are_inconclusive_until_there_are_as_many_as_the_gate_asks_for() {
    let mut rng = Rng::with_seed(6);
    let mut scattered = |runs| {
        [1.0, 1.15].map(|factor| measure(&mut rng, 1, runs, &|_, _, run| factor * [0.9, 1.0, 1.1][run % 3]))
    };
    let sets = scattered(3);
    let compared = Comparison::new(&sets, Some(TOLERANCE));
    let cell = &compared.rows[0].cells[1];
    assert_eq!(cell.span().unwrap().shift, Shift::Inconclusive);
    assert_eq!(Comparison::new(&scattered(cell.runs_to_settle.unwrap()), Some(TOLERANCE)).alarms(), 1);
}
