//! A program before and after a change, step for step, and the gate on that.

use serde_json::{Value, json};

use crate::{
    common::{Sandbox, assert_fits_a_terminal, assert_has, column},
    recording::{Launch, READ, Recording, assert_near, epochs, launch, looping},
};

const GATE: &str = "--check --tolerance 5% --no-new-syncs";

/// Each step is 2 ms of kernels, after `own_work` µs on the host, and then some `.item()`.
fn training(steps: usize, own_work: i64, reads: usize) -> Recording {
    looping(steps, |r, _| {
        if own_work > 0 {
            r.work(own_work, "t.py:5 in load_batch");
        }
        r.kernels(10, launch("k", 200));
        (0..reads).for_each(|read| r.item(&format!("t.py:{} in step", 20 + read)));
    })
}

/// The host sets the pace, with `gap` µs before each launch.
fn host_paced(gap: i64) -> String {
    let step = |r: &mut Recording, _| {
        r.kernels(20, Launch { after: gap, blocks: 1, ..launch("k", 3) });
        r.item(READ);
    };
    looping(50, step).text()
}

fn pair(before: &Recording, after: &Recording) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("before", before.text());
    sandbox.write("after", after.text());
    sandbox
}

fn program(sandbox: &Sandbox) -> Value {
    sandbox.run("compare before after --format json").exits(0).json()["programs"][0].take()
}

fn gain(of: &Value) -> f64 {
    of["gain"].as_f64().unwrap()
}

/// Each as `came t.py:5 in f`.
fn changes(list: &Value) -> Vec<String> {
    let text =
        |part: &Value| format!("{} {}", part["change"].as_str().unwrap(), part["place"].as_str().unwrap());
    list.as_array().unwrap().iter().map(text).collect()
}

#[test]
fn the_ratio_is_of_steps_and_not_of_spans() {
    let sandbox = pair(&training(40, 6000, 1), &training(150, 0, 1));
    let text = sandbox.run("compare before after").exits(0).out;
    assert_has(
        &text,
        &["after is 3.96× as fast as before", "best fix before was host_work", "one run of each"],
    );
    assert_fits_a_terminal(&text);
    let phase = &program(&sandbox)["phases"][0];
    assert_eq!(changes(&phase["path"]), ["went t.py:5 in load_batch"]);
    assert_near(phase["path"][0]["before_us"].as_f64().unwrap(), 6000.0, 0.02);
    assert_eq!(phase["same_work"], true);
    sandbox.run(&format!("compare before after {GATE}")).exits(0);
}

#[test]
fn a_shorter_recording_of_the_same_program_passes() {
    let sandbox = pair(&training(90, 0, 1), &training(150, 0, 1));
    for sets in ["before after", "after before"] {
        sandbox.run(&format!("compare {sets} {GATE}")).exits(0).says("0 alarms and 0 inconclusive");
    }
    assert_near(gain(&program(&sandbox)), 1.0, 1e-3);
    sandbox.run(&format!("compare before before {GATE}")).exits(2).says("compared with themselves");
}

#[test]
fn a_slower_step_fails_the_tolerance_and_only_that() {
    let sandbox = pair(&training(150, 0, 1), &training(150, 300, 1));
    let ran = sandbox.run("compare before after --check --tolerance 5%").exits(1);
    assert_has(&ran.err, &["+14.", "more at t.py:5 in load_batch", "check failed: 1 alarm"]);
    sandbox.run("compare before after --check --tolerance 20%").exits(0);
    sandbox.run("compare before after --check --no-new-syncs").exits(0);
    sandbox.run("compare before after --tolerance 5%").exits(0);
}

#[test]
fn a_new_sync_fails_with_its_line_in_every_format() {
    let sandbox = pair(&training(150, 0, 1), &training(150, 0, 2));
    sandbox.run("compare before after --check --tolerance 5%").exits(0);
    sandbox.run("compare after before --check --no-new-syncs").exits(0);

    let files = "--junit j.xml --html p.html --benchmark-json b.json";
    let ran = sandbox.run(&format!("compare before after {GATE} {files} --format markdown")).exits(1);
    for text in [&ran.out, &ran.err, &sandbox.read("j.xml"), &sandbox.read("p.html")] {
        assert_has(text, &["go from 1 to 2", "1 more at t.py:21 in step"]);
    }
    assert_has(&sandbox.read("j.xml"), &[r#"tests="2" failures="1" errors="0""#]);
    assert_has(&sandbox.read("b.json"), &["program/step of phase 1"]);
    let rows = sandbox.run(&format!("compare before after {GATE} --format csv")).exits(1).rows();
    assert_eq!(column(&rows, "alarm"), ["false", "true"]);
    assert_eq!(column(&rows, "step_syncs"), ["1.0", "2.0"]);

    sandbox.run("analyze before --out saved").exits(0);
    sandbox.run("compare saved after --check --no-new-syncs").exits(1).says("t.py:21 in step");
}

#[test]
fn lines_are_followed_when_they_move_and_when_their_file_is_renamed() {
    let version = |file: &str, shift: u32, has_new_read: bool| {
        let line = |number: u32| format!("{file}:{} in step", number + shift);
        looping(50, |r, _| {
            r.kernels(5, Launch { place: &line(10), ..launch("forward", 200) });
            if has_new_read {
                r.item(&line(11));
            }
            let pushed = u32::from(has_new_read);
            r.kernels(5, Launch { place: &line(11 + pushed), ..launch("backward", 200) });
            r.item(&line(20 + pushed));
        })
    };
    for file in ["t.py", "fixed.py"] {
        // The new read lands on the number that the old one had.
        let phase = &program(&pair(&version("t.py", 0, false), &version(file, 9, true)))["phases"][0];
        assert_eq!(changes(&phase["syncs"]), [format!("came {file}:20 in step")]);
        assert_eq!(phase["path"], json!([]));
    }
    let sandbox = pair(&version("t.py", 0, false), &version("t.py", 30, false));
    assert_eq!(program(&sandbox)["phases"][0]["syncs"], json!([]));
}

#[test]
fn a_rare_sync_is_no_alarm_where_only_one_recording_is_long_enough_to_have_it() {
    let logging = |steps, every| {
        looping(steps, |r, step| {
            r.kernels(10, launch("k", 200));
            r.item(READ);
            if step % every == every - 1 {
                r.item("t.py:30 in log");
            }
        })
    };
    pair(&logging(90, 100), &logging(350, 100)).run("compare before after --check --no-new-syncs").exits(0);
    let sandbox = pair(&logging(90, 100), &logging(350, 20));
    sandbox.run("compare before after --check --no-new-syncs").exits(1).says("t.py:30 in log");
}

#[test]
fn each_phase_is_judged_by_itself() {
    let job = |steps, validation, validation_steps| {
        let mut r = training(steps, 0, 1);
        for _ in 0..validation_steps {
            r.kernels(30, Launch { place: "t.py:50 in validate", ..launch("eval", validation) });
            r.sync();
        }
        r
    };
    let sandbox = pair(&job(100, 50, 40), &job(60, 100, 70));
    let phases = &program(&sandbox)["phases"];
    assert_near(gain(&phases[0]), 1.0, 0.01);
    assert_near(gain(&phases[1]), 0.51, 0.02);
    assert_has(&sandbox.run(&format!("compare before after {GATE}")).exits(1).err, &["phase 2", "1 alarm"]);
    sandbox.write("after", job(100, 50, 0).text());
    sandbox.run(&format!("compare before after {GATE}")).exits(2).says("record a new baseline");
}

#[test]
fn a_larger_batch_is_told_as_different_work() {
    let larger = looping(50, |r, _| {
        r.kernels(10, Launch { blocks: 2112, ..launch("k", 380) });
        r.item(READ);
    });
    let sandbox = pair(&training(50, 0, 1), &larger);
    let text = sandbox.run("compare before after").exits(0).out;
    assert_has(&text, &["a step. The steps do different work.", "2703360 → 5406720 threads"]);
}

#[test]
fn a_loop_that_is_cut_elsewhere_is_compared_for_equal_work() {
    let reading_every = |steps: usize| {
        looping(240, |r, step| {
            r.kernels(10, launch("k", 200));
            if step % steps == 0 {
                r.item(READ);
            }
        })
    };
    let sandbox = pair(&reading_every(1), &reading_every(4));
    assert_near(gain(&program(&sandbox)), 1.0, 0.02);
    sandbox.run("compare before after --check --no-new-syncs").exits(0);
    sandbox.run("compare after before --check --no-new-syncs").exits(1);
}

#[test]
fn an_inner_loop_that_is_gone_has_no_ratio_with_the_loop_around_it() {
    let validating = |classes| {
        looping(12, |r, _| {
            r.kernels(5, launch("forward", 1000));
            for _ in 0..classes {
                r.kernels(3, Launch { place: "t.py:15 in count", ..launch("count", 5) });
                r.item("t.py:16 in count");
            }
            r.sync();
        })
    };
    let sandbox = pair(&validating(200), &validating(0));
    sandbox.run("compare before after").exits(0).says("whole spans");
    assert_eq!(program(&sandbox)["phases"], json!([]));
    sandbox.run(&format!("compare before after {GATE}")).exits(2).says("record a new baseline");
}

#[test]
fn more_layers_are_no_other_cut_of_the_loop() {
    let model = |layers| {
        looping(40, |r, _| {
            r.launch(Launch { place: "t.py:9 in step", ..launch("embed", 20) });
            (0..layers).for_each(|_| r.kernels(3, launch("layer", 200)));
            r.item(READ);
        })
    };
    pair(&model(2), &model(4)).run(&format!("compare before after {GATE}")).exits(1).says("7 → 13 kernels");
}

#[test]
fn steps_that_overtake_each_other_in_several_streams_keep_their_mean_time() {
    let in_streams = |streams: u32| {
        looping(200, |r, step| {
            let stream = 7 + step as u32 % streams;
            r.launch(Launch {
                stream,
                blocks: 1,
                ..launch("k", if stream == 7 && streams > 1 { 1000 } else { 990 })
            });
        })
    };
    assert_near(gain(&program(&pair(&in_streams(1), &in_streams(4)))), 3.97, 0.03);
}

#[test]
fn only_several_runs_can_fail_a_small_change_in_the_hosts_pace() {
    let sandbox = Sandbox::new();
    let runs = |gaps: &[i64]| gaps.iter().map(|&gap| host_paced(gap)).collect::<String>();
    for (name, gaps) in [
        ("one", &[100][..]),
        ("one_slower", &[114]),
        ("one_slow", &[140]),
        ("steady", &[100, 101, 99, 100]),
        ("steady_slower", &[114, 115, 113, 114]),
        ("scattered", &[114, 98, 110, 104]),
        ("wild", &[100, 400]),
    ] {
        sandbox.write(name, runs(gaps));
    }
    let gate = |sets: &str| sandbox.run(&format!("compare {sets} --check --tolerance 5%"));
    assert_has(
        &gate("one one_slower").exits(0).says("1 inconclusive").out,
        &["not show how processes differ"],
    );
    gate("one one_slow").exits(1);
    gate("steady steady_slower").exits(1).says("over 4 runs and 4");
    gate("steady scattered").exits(0).says("1 inconclusive");
    gate("steady wild").exits(2).says("too scattered");
}

#[test]
fn no_gate_passes_where_there_are_no_steps() {
    let once = |length| looping(1, |r, _| r.kernels(10, launch("k", length)));
    let sandbox = pair(&once(200), &once(400));
    sandbox.run("compare before after").exits(0).says("whole spans").says("0.50× as fast");
    for gate in ["--tolerance 5%", "--no-new-syncs"] {
        sandbox.run(&format!("compare before after --check {gate} --junit j")).exits(2).says("no steps");
        assert_has(&sandbox.read("j"), &[r#"errors="1""#]);
    }
    sandbox.run("run pageable_memcpy --out model").exits(0);
    sandbox.run("compare model model --no-new-syncs").refuses("for comparing traces");
}

#[test]
fn a_program_whose_process_ends_by_exit_can_be_gated() {
    let sandbox = pair(&training(90, 0, 1), &training(90, 0, 1));
    for (reads, code) in [(1, 0), (2, 1)] {
        let whole = training(150, 0, reads).text();
        let last_write = whole[..whole.len() * 9 / 10].rfind('\n').unwrap();
        sandbox.write("after", format!("{}\ndone\n", &whole[..last_write]));
        sandbox.run(&format!("compare before after {GATE}")).exits(code).says("stops short");
    }
}

#[test]
fn a_pause_between_phases_is_judged_whatever_the_number_of_epochs() {
    let sandbox = pair(&epochs(4, 0), &epochs(4, 1_000_000));
    sandbox.run(&format!("compare before after {GATE}")).exits(1).says("t.py:35 in save");
    assert_near(gain(&program(&sandbox)), 3.21 / 7.21, 0.01);

    let sandbox = pair(&epochs(2, 1_000_000), &epochs(6, 1_000_000));
    for sets in ["before after", "after before"] {
        sandbox.run(&format!("compare {sets} {GATE}")).exits(0).says("0 alarms and 0 inconclusive");
    }
}

#[test]
fn a_long_phase_that_the_baseline_lacks_does_not_pass() {
    let mut after = training(100, 0, 1);
    for _ in 0..10 {
        after.kernels(6, launch("validate", 20_000));
        after.item("t.py:42 in validate");
    }
    let sandbox = pair(&training(100, 0, 1), &after);
    sandbox
        .run(&format!("compare before after {GATE}"))
        .exits(2)
        .says("the baseline has no steps to compare");
}

#[test]
fn loops_in_other_proportions_are_told_beside_the_ratio() {
    let solver = |iterations: usize| {
        looping(30, |run, round| {
            run.launch(launch("assemble", 2000));
            for _ in 0..iterations * (2 + round * 7 % 5) / 4 {
                run.kernels(3, launch("iterate", 100));
                run.item(READ);
            }
        })
    };
    let agent = |updates: usize| {
        looping(10, |run, _| {
            for (kernel, steps) in [("act", 60), ("update", updates)] {
                for _ in 0..steps {
                    run.kernels(6, Launch { place: kernel, ..launch(kernel, 300) });
                    run.item(kernel);
                }
            }
        })
    };
    let text = |before, after| pair(&before, &after).run("compare before after").exits(0).out;
    assert_has(&text(solver(30), solver(60)), &["assemble came once in 31 steps, and now comes once in 62"]);
    assert_has(&text(agent(20), agent(40)), &["phase 2 has 2.0× as many steps for each of phase 1's"]);
    assert!(!text(epochs(3, 0), epochs(6, 0)).contains("proportions"));
}
