//! Long recordings, in which most launches were only counted.

use crate::{
    common::Sandbox,
    recording::{Launch, READ, Recording, assert_near, assert_path_adds_up, epochs, gain, launch},
};

const SECOND: i64 = 1_000_000;
/// A step of `train` takes this long, and one of `validate` that.
const TRAINING: i64 = 10_030;
const VALIDATING: i64 = 9_030;

fn train(run: &mut Recording, steps: usize) {
    for _ in 0..steps {
        run.kernels(10, launch("k", 1000));
        run.item(READ);
    }
}

fn validate(run: &mut Recording, steps: usize) {
    for _ in 0..steps {
        run.work(8000, "t.py:40 in load");
        run.kernels(2, Launch { place: "t.py:41 in validate", ..launch("validate", 500) });
        run.item("t.py:42 in validate");
    }
}

fn count_training(run: &mut Recording, steps: usize) {
    (0..steps / 25).for_each(|_| run.count(25 * TRAINING, 250));
}

#[test]
fn a_pause_in_a_burst_counts_once() {
    let mut run = Recording::default();
    train(&mut run, 50);
    count_training(&mut run, 100);
    train(&mut run, 20);
    run.work(5 * SECOND, "t.py:80 in save");
    train(&mut run, 20);
    count_training(&mut run, 800);
    train(&mut run, 10);
    let report = run.report();
    assert_near(gain(&report, "host_work"), 15.03 / 10.03, 0.02);
    assert_path_adds_up(&report);
}

/// Only the first of four validations is recorded.
fn with_validations(steps_after: usize) -> Recording {
    let mut run = Recording::default();
    train(&mut run, 50);
    validate(&mut run, 100);
    train(&mut run, 25);
    for _ in 0..3 {
        count_training(&mut run, 200);
        (0..4).for_each(|_| run.count(25 * VALIDATING, 50));
    }
    count_training(&mut run, steps_after);
    train(&mut run, 25);
    run
}

#[test]
fn a_phase_that_was_only_counted_is_known_by_its_pace() {
    let report = with_validations(100).report();
    let whole = (800 * TRAINING + 400 * VALIDATING) as f64;
    assert_near(report["span_us"].as_f64().unwrap(), whole, 0.01);
    assert_near(gain(&report, "host_work"), whole / (whole - 400.0 * 8000.0), 0.02);
    assert_path_adds_up(&report);

    let sandbox = Sandbox::new();
    sandbox.write("short", with_validations(100).text());
    sandbox.write("long", with_validations(2000).text());
    for sets in ["short long", "long short"] {
        sandbox
            .run(&format!("compare {sets} --check --tolerance 2%"))
            .exits(0)
            .says("0 alarms and 0 inconclusive");
    }
}

#[test]
fn a_long_wait_for_the_gpu_between_bursts_is_no_host_work() {
    let mut run = Recording::default();
    let slow_steps = |run: &mut Recording| {
        for _ in 0..10 {
            run.kernels(3, launch("k", 30_000));
            run.item(READ);
        }
    };
    slow_steps(&mut run);
    for _ in 0..30 {
        run.count(30, 3);
        run.count(90_000, 0);
        run.now -= 90_000;
        run.work(90_000, READ);
    }
    slow_steps(&mut run);
    assert_eq!(run.report()["fix"], "none");
}

#[test]
fn compare_takes_recording_s_cost_out_as_analyze_does() {
    let recording = |launches| {
        let mut run = Recording::default();
        for _ in 0..3 {
            for _ in 0..100 {
                run.kernels(20, Launch { after: 16, blocks: 1, ..launch("k", 3) });
                run.item(READ);
            }
            run.count(16 * launches as i64, launches);
        }
        run
    };
    let report = recording(50_000).report();
    let step = report["replay"]["baseline_span_us"].as_f64().unwrap() / report["steps"].as_f64().unwrap();
    let sandbox = Sandbox::new();
    sandbox.write("before", recording(50_000).text());
    sandbox.write("after", recording(60_000).text());
    let compared = sandbox.run("compare before after --format json").exits(0).json();
    assert_near(compared["programs"][0]["phases"][0]["before"]["step_us"].as_f64().unwrap(), step, 0.03);
}

#[test]
fn a_pause_needs_no_calls_around_it() {
    let text = epochs(3, SECOND).text();
    let kept = text.lines().filter(|line| !line.starts_with("call ") && !line.starts_with("link "));
    let sandbox = Sandbox::new();
    sandbox.write("trace", kept.map(|line| format!("{line}\n")).collect::<String>());
    sandbox.run("analyze trace --out saved").exits(0);
}
