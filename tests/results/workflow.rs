//! The scripts in ci/, with the model in place of a GPU.

use std::process::{Command, Stdio};

use crate::{BINARY, Desk, assert_has, repository};

fn script(name: &str, arguments: &str) -> Command {
    let mut command = Command::new(repository(&format!("ci/{name}")));
    command.arg(BINARY).args(arguments.split(' ')).env("GITHUB_STEP_SUMMARY", "step.md");
    command
}

#[test]
fn the_matrix_s_scripts_run_end_to_end() {
    let desk = Desk::new();
    let measure = |folder: &str, gpu: &str| {
        script("gpu-measure.sh", &format!("{folder}/{gpu} pageable_memcpy --backend model --gpu {gpu}"))
    };
    let compare = |folder: &str| script("gpu-compare.sh", &format!("base {folder} out-{folder} h100 h200"));
    for (folder, gpu) in [("base", "h100"), ("base", "h200"), ("good", "h100"), ("good", "h200")] {
        desk.expect(0, &mut measure(folder, gpu));
    }
    assert_has(&desk.expect(2, &mut measure("good", "h100")).err, &["is not empty"]);
    desk.expect(0, compare("good").env("TOLERANCE", "5%"));
    assert_has(
        &desk.read("step.md"),
        &["## h100: passed", "## h200: passed", "| pageable_memcpy | pinned |"],
    );
    assert_has(&desk.read("out-good/index.html"), &["not measured [h100]", "not measured [h200]"]);
    assert_has(&desk.read("out-good/h200.xml"), &["failures=\"0\""]);
    assert_eq!(desk.json("out-good/benchmark.json")[0]["unit"], "us");

    desk.expect(0, &mut script("gpu-measure.sh", "bad/h100 launch_blocking --backend model"));
    desk.expect(1, &mut compare("bad"));
    assert_has(
        &desk.read("out-bad/summary.md"),
        &["## h100: failed", "→ missing", "no results arrived from h200"],
    );
    assert!(desk.path("out-bad/index.html").exists());
}

#[test]
fn the_gate_trial_stops_in_time_and_resumes() {
    let desk = Desk::new();
    let trial = |limit: &str| {
        let mut command = script("gate-trial.sh", "trial 2");
        command.env("RUN_ARGS", "pageable_memcpy --backend model").env("TIME_LIMIT", limit);
        command
    };
    desk.expect(75, &mut trial("0"));
    let resumed = desk.expect(0, &mut trial("600"));
    assert!(!resumed.err.contains("baseline:"), "{}", resumed.err);
    let counts =
        ["reruns, --check: 0 of 2 runs failed the gate, 2 passed", "CUDA_LAUNCH_BLOCKING=1, --check:"];
    assert_has(&resumed.out, &counts);
    assert_has(&desk.read("trial/compared/rerun-2.timing.txt"), &["check passed"]);
}

#[test]
fn runs_that_share_a_folder_never_collide() {
    let desk = Desk::new();
    let start = |_| {
        let mut command = Command::new(BINARY);
        command
            .args("run pageable_memcpy launch_blocking --backend model --out".split(' '))
            .arg(desk.path("shared"));
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let runs: Vec<_> = (0..6).map(start).collect();
    runs.into_iter().for_each(|mut run| assert!(run.wait().unwrap().success()));
    assert_has(&desk.run(0, "compare shared --check").out, &["5 sets against"]);
}
