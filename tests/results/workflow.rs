//! The scripts in ci/, with the model in place of a GPU.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use crate::common::{BINARY, Ran, Sandbox, assert_has, committed, repository};

fn script(sandbox: &Sandbox, path: &str, arguments: &str) -> Command {
    let mut command = sandbox.program(repository(path));
    command.arg(BINARY).args(arguments.split(' ')).env("GITHUB_STEP_SUMMARY", "step.md");
    command
}

#[test]
fn the_workflows_use_only_actions_that_run_on_node_24() {
    let first_on_node_24 =
        [("actions/checkout", 5), ("actions/upload-artifact", 6), ("actions/download-artifact", 7)];
    let workflows = committed(".github/workflows/release.yml") + &committed("ci/gpu-matrix.yml");
    let used: Vec<&str> = workflows.lines().filter_map(|line| Some(line.split_once("uses: ")?.1)).collect();
    assert!(!used.is_empty());
    for action in used {
        let (name, version) = action.split_once("@v").unwrap();
        let (_, first) = first_on_node_24.iter().find(|(known, _)| *known == name).unwrap();
        assert!(version.parse::<u32>().unwrap() >= *first, "{action}");
    }
}

#[test]
fn the_matrix_s_scripts_run_end_to_end() {
    let sandbox = Sandbox::new();
    let measure = |folder: &str, gpu: &str| {
        script(
            &sandbox,
            "ci/gpu-measure.sh",
            &format!("{folder}/{gpu} pageable_memcpy --backend model --gpu {gpu}"),
        )
    };
    let compare = |folder: &str| {
        script(&sandbox, "ci/gpu-compare.sh", &format!("base {folder} out-{folder} h100 h200"))
    };
    for (folder, gpu) in [("base", "h100"), ("base", "h200"), ("good", "h100"), ("good", "h200")] {
        Ran::of(&mut measure(folder, gpu)).exits(0);
    }
    assert_has(&Ran::of(&mut measure("good", "h100")).exits(2).err, &["is not empty"]);
    Ran::of(compare("good").env("TOLERANCE", "5%")).exits(0);
    assert_has(
        &sandbox.read("step.md"),
        &["## h100: passed", "## h200: passed", "| pageable_memcpy | pinned |"],
    );
    assert_has(&sandbox.read("out-good/index.html"), &["not measured [h100]", "not measured [h200]"]);
    assert_has(&sandbox.read("out-good/h200.xml"), &["failures=\"0\""]);
    assert_eq!(sandbox.json("out-good/benchmark.json")[0]["unit"], "us");

    Ran::of(&mut script(&sandbox, "ci/gpu-measure.sh", "bad/h100 launch_blocking --backend model")).exits(0);
    Ran::of(&mut compare("bad")).exits(1);
    assert_has(
        &sandbox.read("out-bad/summary.md"),
        &["## h100: failed", "→ missing", "no results arrived from h200"],
    );
    assert!(sandbox.path("out-bad/index.html").exists());
}

#[test]
fn a_cancelled_measurement_ends_its_run_and_fails_the_gate() {
    let sandbox = Sandbox::new();
    Ran::of(&mut script(
        &sandbox,
        "ci/gpu-measure.sh",
        "base/h100 pageable_memcpy many_small_jobs --backend model",
    ))
    .exits(0);
    let mut measure = script(&sandbox, "ci/gpu-measure.sh", "cut/h100 --all --backend model");
    let mut shell = measure.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(shell.stderr.take().unwrap()).lines();
    progress.next().unwrap().unwrap();

    // As a CI system does it: to the shell alone.
    assert!(Command::new("kill").arg(shell.id().to_string()).status().unwrap().success());
    assert_eq!(shell.wait().unwrap().code(), Some(143));
    Ran::of(&mut script(&sandbox, "ci/gpu-compare.sh", "base cut out h100")).exits(1);
    assert_has(&sandbox.read("out/summary.md"), &["## h100: failed"]);
}

#[test]
fn a_measurement_takes_six_runs_unless_it_is_given_a_number() {
    let sandbox = Sandbox::new();
    let given = [("", "6"), ("--runs=2 ", "2"), ("--trials 4 ", "4")];
    for (options, runs) in given {
        let arguments = format!("out-{runs} program {options}-- true --runs 9");
        Ran::of(&mut script(&sandbox, "ci/gpu-measure.sh", &arguments)).exits(0);
        assert_eq!(sandbox.rows(&format!("show out-{runs}"))[0]["runs"], runs);
    }
}

#[test]
fn runs_that_share_a_folder_never_collide() {
    let sandbox = Sandbox::new();
    sandbox
        .run_at_once(vec!["run pageable_memcpy launch_blocking --backend model --out shared".to_owned(); 6]);
    assert_has(&sandbox.run("compare shared --check").exits(0).out, &["5 sets against"]);
}
