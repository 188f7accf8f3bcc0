use std::fs;

use crate::common::{Ran, Sandbox, column, committed, parse_rows, repository};

/// Each folder of `tests/formats` has files as a release saved them, and the rows that it printed.
#[test]
fn every_released_format_opens_whole() {
    let sandbox = Sandbox::new().linking("tests/formats");
    let folders: Vec<_> = fs::read_dir(sandbox.path("formats"))
        .unwrap()
        .map(|entry| format!("formats/{}", entry.unwrap().file_name().display()))
        .collect();
    assert!(!folders.is_empty());
    for folder in folders {
        let now = sandbox.rows(&format!("show {folder}"));
        let then = parse_rows(&sandbox.read(&format!("{folder}/rows.csv")));
        assert_eq!(now.len(), then.len());
        assert!(
            now.iter().zip(&then).all(|(now, then)| then.iter().all(|(name, value)| now[name] == *value))
        );
        assert!(!sandbox.run(&format!("show {folder}")).exits(0).says("████").out.contains("corrupt"));
        sandbox.run(&format!("run {folder} --backend model --gpu {folder}/profile")).exits(0);
    }
}

#[test]
fn out_never_overwrites_unasked() {
    let sandbox = Sandbox::new();
    sandbox.run("run pageable_memcpy --out out").exits(0);
    let first = sandbox.read("out/pageable_memcpy.json");
    sandbox.run("run mps pageable_memcpy --gpu h200 --out out").exits(0).says("out/run-2");
    assert_eq!(sandbox.read("out/pageable_memcpy.json"), first);
    assert!(!sandbox.path("out/mps.json").exists() && sandbox.path("out/run-2/mps.json").exists());
    sandbox.run("run pageable_memcpy --gpu h200 --out out --overwrite").exits(0);
    sandbox.run("show out/pageable_memcpy.json").exits(0).says("H200");
    sandbox.run("run mps --out out/pageable_memcpy.json").exits(2).says("cannot write");
}

#[test]
fn runs_that_write_to_one_folder_at_once_all_keep_their_results() {
    let sandbox = Sandbox::new();
    sandbox.run_at_once((1..=8).map(|n| format!("run pageable_memcpy mps --set size={n} --out out")));
    let rows = sandbox.rows("show out");
    assert_eq!(rows.len(), 8 * 8);
    assert!((1..=8).all(|n| column(&rows, "params").contains(&format!("size={n}").as_str())));
}

#[test]
fn corrupt_and_newer_files_say_so() {
    let sandbox = Sandbox::new();
    sandbox.run("run mps --out out").exits(0);
    let whole = sandbox.read("out/mps.json");
    let damages = [
        (whole[..whole.len() / 2].to_owned(), 2, "mps.json is corrupt"),
        (String::new(), 2, "mps.json is corrupt"),
        (whole.replace("\"concbench_format\":1", "\"concbench_format\":99"), 2, "newer concbench"),
        (whole.replace("\"trace\":\"H4sI", "\"trace\":\"AAAA"), 0, "trace is corrupt"),
        ("{}".to_owned(), 2, "holds no results"),
    ];
    for (text, code, message) in damages {
        sandbox.write("out/mps.json", text);
        sandbox.run("show out").exits(code).says(message);
    }
    sandbox.run("show nowhere").exits(2).says("cannot read");
}

/// Whether they are of today's experiments is for `tools/check-results.py` to say, before a release.
#[test]
fn the_committed_results_are_whole_and_small() {
    let sandbox = Sandbox::new().linking("results");
    let mut not_ok = Vec::new();
    for gpu in ["h100", "h200"] {
        let folder = format!("results/{gpu}");
        let rows = sandbox.rows(&format!("show {folder}"));
        assert!(!rows.is_empty());
        assert!(rows.iter().all(|row| row["origin"] == "measured"));
        not_ok.extend(
            rows.iter().filter(|row| row["status"] != "ok").map(|row| format!("{gpu} {}", row["variant"])),
        );

        let mut bytes = 0;
        for entry in fs::read_dir(repository(&folder)).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            assert!(column(&rows, "experiment").contains(&name), "{name} gave no rows");
            bytes += fs::metadata(&path).unwrap().len();
        }
        assert!(bytes <= 2_000_000);
    }
    // docs/results.md tells of these. Their saved traces give the expected causes, as another test checks.
    assert_eq!(not_ok, ["h200 pageable_upload", "h200 136_kernels"]);
}

#[test]
fn the_release_check_names_what_is_stale() {
    let sandbox = Sandbox::new();
    let text = committed("experiments/mps.toml");
    for name in ["edited", "kept", "removed"] {
        sandbox.write(&format!("experiments/{name}.toml"), &text);
    }
    sandbox.run("run experiments --backend model --out results/gpu").exits(0);
    let mut check = sandbox.program(repository("tools/check-results.py"));
    check.args(["results", "experiments"]);
    Ran::of(&mut check).exits(0).says("all 3 experiments are fresh on gpu");

    sandbox.write("experiments/edited.toml", format!("{text}# A comment.\n"));
    fs::rename(sandbox.path("experiments/removed.toml"), sandbox.path("experiments/added.toml")).unwrap();
    let ran = Ran::of(&mut check)
        .exits(1)
        .says("gpu: added has not been measured")
        .says("gpu: edited has changed since it was measured")
        .says("gpu: removed is no longer in the catalogue");
    assert!(!ran.out.contains("kept"));

    sandbox.write("results/gpu/kept.json", "{}");
    Ran::of(&mut check).refuses("kept.json is not a saved result");
}

#[test]
fn the_release_check_names_an_expected_verdict_that_is_near_a_threshold() {
    let sandbox = Sandbox::new();
    let mut check = sandbox.program(repository("tools/check-results.py"));
    check.args(["results", "experiments"]);
    // Two kernels of 1 ms, the second of which is launched this much later.
    for (delay, expect, code) in [
        ("500us", "verdict = 'partial'", 0),
        ("250us", "verdict = 'partial'", 1),
        ("950us", "verdict = 'serialized'", 1),
        ("950us", "peak = 2", 0),
    ] {
        let steps = format!(
            "{{ launch = 'k', stream = 's0' }}, {{ host_work = '{delay}' }}, {{ launch = 'k', stream = 's1' }}"
        );
        let rest = "streams.s.count = 2\nkernels.k = { kind = 'busy_sleep', duration = '1ms' }";
        sandbox.write(
            "experiments/e.toml",
            format!("title = 't'\nsteps = [{steps}]\nexpect = {{ {expect} }}\n{rest}"),
        );
        sandbox.run("run experiments --backend model --out results/gpu --overwrite").exits(0);
        let said =
            if code == 0 { "No expected verdict lies within 0.06" } else { "within 0.06 of the threshold" };
        Ran::of(&mut check).exits(code).says(said);
    }
}

/// The check's own rule, on what the model predicts of today's experiments.
#[test]
fn the_catalogue_is_predicted_to_have_room_from_the_thresholds() {
    let sandbox = Sandbox::new().linking("experiments");
    sandbox.run("run --all --backend model --out results/gpu").exits(0);
    Ran::of(sandbox.program(repository("tools/check-results.py")).args(["results", "experiments"])).exits(0);
}

#[test]
fn a_draft_keeps_the_file_that_it_replaces() {
    let sandbox = Sandbox::new().linking("tests/traces");
    let command = "analyze traces/torch_item.json.gz --draft mine.toml";
    sandbox.run(command).exits(0);
    let edited = sandbox.read("mine.toml").replace("A profiler trace", "Mine");
    sandbox.write("mine.toml", &edited);
    sandbox.run(command).exits(0).says("kept as mine.toml.1.bak");
    sandbox.run(command).exits(0);
    assert_eq!(sandbox.read("mine.toml.1.bak"), edited);
    assert!(!sandbox.path("mine.toml.2.bak").exists());
}

#[test]
fn a_report_of_one_folders_files_does_not_compare_them() {
    let sandbox = Sandbox::new();
    sandbox.run("run mps pageable_memcpy --out out").exits(0);
    sandbox.run("report out/mps.json out/pageable_memcpy.json --html page.html").exits(0);
    let page = sandbox.read("page.html");
    assert!(
        page.contains("time_sliced") && page.contains("no_copy") && !page.contains("against the baseline")
    );
}
