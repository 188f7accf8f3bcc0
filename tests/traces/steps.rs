//! Steps, phases and set-up, and answers that hold for the whole run.

use serde_json::Value;

use crate::common::{Ran, Sandbox, assert_has};
use crate::made_up::printed;
use crate::recording::{
    Launch, READ, Recording, assert_near, assert_path_adds_up, epochs, fix, gain, launch, looping,
};

fn phases(report: &Value) -> Vec<u64> {
    report["phases"].as_array().unwrap().iter().map(|phase| phase["steps"].as_u64().unwrap()).collect()
}

fn tiny(kernel: &str) -> Launch<'_> {
    Launch { after: 16, blocks: 1, ..launch(kernel, 3) }
}

#[test]
fn a_starved_phase_is_not_hidden_by_a_busy_one() {
    let mut run = looping(200, |run, _| {
        run.work(100_000, "t.py:5 in load_batch");
        run.kernels(5, launch("k", 200));
        run.item(READ);
    });
    for _ in 0..50 {
        run.kernels(100, launch("eval", 100));
        run.sync();
    }
    let report = run.report();
    assert_eq!(
        (phases(&report), &report["steps"], &report["fix"]),
        (vec![200, 50], &200.into(), &"host_work".into())
    );
    assert_near(gain(&report, "host_work"), 29.0, 0.02);
    assert_near(report["step_us"].as_f64().unwrap(), 101_020.0, 0.01);
    assert_eq!(report["path"][0]["place"], "t.py:5 in load_batch");
    assert_path_adds_up(&report);
}

#[test]
fn a_short_phase_does_not_speak_for_a_long_one_whose_kernels_keep_changing() {
    let mut run = looping(300, |run, step| {
        run.launch(launch(&format!("gemm_shape{}", step / 3), 1000));
        run.kernels(9, launch("k", 1000));
        run.sync();
    });
    for _ in 0..60 {
        run.kernels(50, tiny("tiny"));
        run.item(READ);
    }
    let report = run.report();
    assert_eq!((&report["fix"], &report["steps"]), (&"none".into(), &300.into()));
}

/// It is too long to replay whole, so this also holds the stretches to their weights.
#[test]
fn pauses_that_recur_belong_to_their_phase() {
    let report = looping(300, |run, step| {
        run.kernels(250, launch("k", 80));
        run.sync();
        if step % 100 == 99 && step < 299 {
            run.work(5_000_000, "t.py:80 in save_checkpoint");
        }
    })
    .report();
    assert_near(gain(&report, "host_work"), 16.08 / 6.08, 0.01);
    assert_eq!(phases(&report), [300]);
    assert_path_adds_up(&report);
}

#[test]
fn a_run_that_slows_down_is_weighted_by_time() {
    let report = looping(200, |run, step| {
        run.kernels(400, launch("k", 50));
        run.sync();
        run.now += if (60..199).contains(&step) { 100_000 } else { 0 };
    })
    .report();
    assert_near(gain(&report, "host_work"), (200.0 * 20.42 + 13_900.0) / (200.0 * 20.42), 0.01);
}

#[test]
fn set_up_before_and_between_phases_is_told_and_counts_in_no_gain() {
    let mut run = looping(40, |run, _| run.copy(500, 1 << 22, "h2d", true, "t.py:2 in load_weights"));
    run.work(3_000_000, "t.py:3 in compile");
    for kernel in ["train", "validate"] {
        for step in 0..30 {
            run.launch(launch(kernel, 100));
            if step == 0 {
                run.work(2_000_000, "t.py:4 in autotune");
            }
            run.kernels(9, launch(kernel, 1000));
            run.item(READ);
        }
    }
    let report = run.report();
    assert_eq!((phases(&report), &report["fix"]), (vec![29, 29], &"none".into()));
    assert_near(report["span_us"].as_f64().unwrap(), 58.0 * 9125.0, 0.01);
    assert_path_adds_up(&report);
    assert!(crate::made_up::printed(run.text(), "").contains("93% of the run"));
}

#[test]
fn a_step_is_neither_a_layer_nor_the_time_between_two_log_lines() {
    let report = looping(60, |run, step| {
        run.kernels(2, Launch { place: "t.py:8 in embed", ..launch("embed", 50) });
        for _ in 0..24 {
            run.launch(Launch { place: "t.py:30 in attend", ..launch("attend", 50) });
            run.launch(Launch { place: "t.py:31 in mlp", ..launch("mlp", 50) });
        }
        if step % 10 == 9 {
            run.item("t.py:40 in log");
        }
    })
    .report();
    assert_eq!(phases(&report), [60]);
}

#[test]
fn epochs_alternate_between_two_phases() {
    let report = looping(4, |run, _| {
        for (kernel, steps) in [("train", 30), ("validate", 20)] {
            for _ in 0..steps {
                run.kernels(10, launch(kernel, 100));
                run.item(READ);
            }
        }
    })
    .report();
    assert_eq!(phases(&report), [30, 20].repeat(4));
}

#[test]
fn a_program_that_repeats_little_is_taken_whole() {
    let mut run = Recording::default();
    run.kernels(5, launch("solve", 100_000));
    (0..4).for_each(|_| run.launch(launch("check", 10)));
    let report = run.report();
    assert_eq!((phases(&report), &report["kernels"]), (vec![], &9.into()));
}

#[test]
fn a_pool_of_threads_gains_what_one_thread_does() {
    for threads in [1, 2, 32, 120] {
        let report = looping(120, |run, step| {
            run.thread = step as u32 % threads;
            run.kernels(50, tiny("k"));
            run.item(READ);
            run.now += 50;
        })
        .report();
        assert_eq!((&report["fix"], fix(&report, "streams")), (&"graph".into(), &Value::Null), "{threads}");
        assert_near(gain(&report, "graph"), 5.2, 0.02);
    }
}

#[test]
fn threads_with_work_of_their_own_do_not_wait_for_each_other() {
    let mut free_at = [0, 2000];
    let report = looping(120, |run, _| {
        let thread = usize::from(free_at[1] < free_at[0]);
        (run.thread, run.now) = (thread as u32, free_at[thread]);
        run.work(4000, "t.py:5 in prepare");
        run.kernels(20, Launch { after: 40, blocks: 1, ..launch("k", 5) });
        run.item(READ);
        free_at[thread] = run.now;
    })
    .report();
    assert!((1.1..=1.22).contains(&gain(&report, "graph")), "{}", report["fixes"]);
    assert_near(gain(&report, "host_work"), 5.4, 0.05);
}

#[test]
fn no_answer_jumps_with_the_length_of_a_gap_and_one_that_could_be_either_gets_both() {
    let report =
        |after| looping(200, |run, _| run.launch(Launch { after, blocks: 1, ..launch("k", 50) })).report();
    for gap in [200, 300, 400, 500, 600, 750, 900, 1000] {
        let [shorter, longer] = [gap - 5, gap + 5].map(report);
        for name in ["graph", "host_work"] {
            assert!((1.0 / gain(&shorter, name) - 1.0 / gain(&longer, name)).abs() < 0.1, "{name} at {gap}");
        }
    }
    let [launching, either, working] = [80, 450, 990].map(report);
    assert_eq!([&launching["fix"], &working["fix"]], ["graph", "host_work"]);
    assert!(fix(&launching, "host_work").is_null() && fix(&working, "graph").is_null());
    for name in ["graph", "host_work"] {
        let range = ["gain_lo", "gain_hi"].map(|end| fix(&either, name)[end].as_f64().unwrap());
        assert!(range[0] < 1.2 && range[1] > 4.0, "{name}: {range:?}");
    }
}

#[test]
fn a_trace_that_the_memory_cannot_hold_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("trace", looping(300_000, |run, _| run.launch(launch("k", 5))).text());
    let mut limited = sandbox.program("sh");
    limited.args(["-c", "ulimit -v 300000; exec \"$0\" analyze trace", env!("CARGO_BIN_EXE_concbench")]);
    Ran::of(&mut limited).refuses("over 512000 calls");
}

/// Training takes 400 ms at the GPU's pace. Validation is paced by the host, and takes 200 ms while it is recorded,
/// 150 ms while as many launches are counted, and 200 ms again.
#[test]
fn a_count_stands_for_the_loop_that_it_interrupts_and_no_other() {
    let mut run = looping(20, |run, _| {
        run.kernels(10, launch("train", 2000));
        run.sync();
    });
    let validate = |run: &mut Recording| {
        for _ in 0..200 {
            run.kernels(
                50,
                Launch { after: 16, blocks: 1, place: "t.py:30 in validate", ..launch("check", 3) },
            );
            run.sync();
        }
    };
    validate(&mut run);
    run.count(150_000, 10_000);
    validate(&mut run);

    let report = run.report();
    assert_eq!(phases(&report), [20, 600]);
    assert_near(report["span_us"].as_f64().unwrap(), 950_000.0, 0.02);
    // Counting is taken to cost the most that it can, 2 µs a launch.
    assert_near(report["replay"]["baseline_span_us"].as_f64().unwrap(), 400_000.0 + 3.0 * 130_000.0, 0.03);
}

#[test]
fn a_launch_that_comes_twice_in_a_step_marks_it_once() {
    for steps in [40, 41] {
        let run = looping(steps, |run, _| {
            for (kernel, place) in [
                ("fft", "t.cu:8"),
                ("fft", "t.cu:8"),
                ("filter", "t.cu:9"),
                ("fft", "t.cu:10"),
                ("fft", "t.cu:10"),
                ("copy", "t.cu:11"),
                ("copy", "t.cu:11"),
            ] {
                run.launch(Launch { place, ..launch(kernel, 100) });
            }
        });
        assert_near(run.report()["step_us"].as_f64().unwrap(), 707.0, 0.02);
    }
}

#[test]
fn steps_whose_launches_follow_their_input_are_each_counted() {
    for (seed, has_own_names) in (0..12).map(|seed| (seed, seed % 2 == 0)) {
        let mut random = fastrand::Rng::with_seed(seed);
        let report = looping(100, |run, _| {
            run.work(3000, "t.py:5 in load_batch");
            run.launch(launch("embed", 200));
            for index in 0..random.usize(5..=40) {
                run.launch(launch(&format!("cell{}", if has_own_names { index } else { 0 }), 200));
            }
            run.item(READ);
        })
        .report();
        let steps = report["steps"].as_f64().unwrap();
        assert!(steps >= 90.0, "seed {seed}: {:?}", phases(&report));
        assert_near(report["step_us"].as_f64().unwrap(), report["span_us"].as_f64().unwrap() / steps, 0.03);
    }
}

#[test]
fn a_pause_between_phases_that_comes_again_counts_the_first_time_too() {
    let report = epochs(4, 1_000_000).report();
    assert_near(gain(&report, "host_work"), 7.21 / 3.21, 0.01);
}

#[test]
fn a_thread_in_the_background_takes_no_blame_and_hides_no_gain() {
    let mut run = looping(100, |run, _| {
        run.work(5000, "t.py:5 in load_batch");
        run.kernels(10, Launch { blocks: 64, ..launch("k", 1000) });
        run.item(READ);
    });
    let end = std::mem::take(&mut run.now);
    run.thread = 1;
    run.line("stream 8 non_blocking 0");
    while run.now < end + 2000 {
        run.launch(Launch { stream: 8, blocks: 1, place: "m.py:3 in monitor", ..launch("heartbeat", 5) });
        run.now += 2000;
    }
    let report = run.report();
    assert_eq!(report["path"][0]["place"], "t.py:5 in load_batch");
    assert_near(report["path"][0]["gain_without"].as_f64().unwrap(), 1.5, 0.02);
    assert!(!report["fixes"].to_string().contains("monitor"), "{}", report["fixes"]);
}

#[test]
fn no_graph_serves_steps_of_many_lengths() {
    let mut random = fastrand::Rng::with_seed(1);
    let report = looping(100, |run, _| {
        run.kernels(20, tiny("first"));
        (0..random.usize(20..60)).for_each(|_| run.launch(tiny("again")));
        run.item(READ);
    })
    .report();
    assert!(
        fix(&report, "graph")["blocked_by"].to_string().contains("shapes that vary"),
        "{}",
        report["fixes"]
    );
}

#[test]
fn a_gain_that_takes_dropping_several_waits_names_them() {
    let run = looping(50, |run, _| {
        run.work(3000, "t.py:5 in load_batch");
        run.kernels(10, launch("k", 500));
        run.item(READ);
        run.item("t.py:21 in step");
    });
    assert_has(&printed(run.text(), ""), &["dropping the wait at t.py:21 in step too"]);
}
