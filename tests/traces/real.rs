//! Recordings of real programs, against what their fixes were timed to gain.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    common::{Row, assert_has, committed, number, parse_rows},
    gains::is_near_true_gain,
    recording::{assert_path_adds_up, fix, gain, hints},
    with_fixtures,
};

fn is_blocked(fix: &Value) -> bool {
    fix["blocked_by"].as_array().is_some_and(|blockers| !blockers.is_empty())
}

fn holds(row: &Row, report: &Value, text: &str) -> bool {
    let name = row["name"].as_str();
    match row["check"].as_str() {
        "gain" => is_near_true_gain(gain(report, name), number(row, "value")),
        "not" => {
            let mut named =
                report["fixes"].as_array().unwrap().iter().filter(|fix| name == "any" || fix["name"] == name);
            named.all(|fix| is_blocked(fix) || fix["gain"].as_f64().unwrap() < 1.1)
        }
        "blocked" => is_blocked(fix(report, name)),
        "hint" => hints(report).contains(&name),
        "step" => (report["step_us"].as_f64().unwrap() / number(row, "value") - 1.0).abs() <= 0.1,
        "says" => text.lines().take(30).any(|line| line.contains(&row["value"])),
        "never" => !text.contains(&row["value"]),
        other => panic!("no check is called {other}"),
    }
}

fn misses(folder: &str) -> Vec<String> {
    let sandbox = with_fixtures();
    let rows = parse_rows(&committed(&format!("tests/traces/{folder}/expected.csv")));
    let mut misses = Vec::new();
    for file in rows.iter().map(|row| &row["file"]).collect::<BTreeSet<_>>() {
        let analyze = format!("analyze traces/{folder}/{file}");
        let report = &sandbox.run(&format!("{analyze} --format json")).exits(0).json()[0];
        let text = sandbox.run(&analyze).exits(0).out;
        assert_path_adds_up(report);
        let lost: f64 =
            report["findings"].as_array().unwrap().iter().map(|one| one["lost_ns"].as_f64().unwrap()).sum();
        assert!(lost / 1e3 <= report["span_us"].as_f64().unwrap(), "{file} counts some time twice");
        for row in rows.iter().filter(|row| &row["file"] == file && !holds(row, report, &text)) {
            misses.push(format!("{file} {} {} {}", row["check"], row["name"], row["value"]));
        }
    }
    misses
}

#[test]
fn native_programs_get_their_answers() {
    assert_eq!(misses("native"), [""; 0]);
}

/// docs/accuracy.md tells of the one miss.
#[test]
fn programs_on_frameworks_get_their_answers() {
    assert_eq!(misses("frameworks"), ["offload.plain.trace.gz gain pinned 2.38"]);
    assert!(gain(&report("frameworks/offload.plain.trace.gz"), "pinned") > 1.85);
}

#[test]
fn scored_programs_get_their_answers() {
    assert_eq!(misses("scored"), [""; 0]);
}

/// Its streams were timed to gain 3.79×.
#[test]
fn threads_that_are_started_for_each_round_follow_those_of_the_last() {
    let report = report("scored/camera_blur.plain.trace.gz");
    let range = ["gain_lo", "gain_hi"].map(|end| fix(&report, "streams")[end].as_f64().unwrap());
    assert!(range[0] <= 3.79 && 3.79 <= range[1], "{range:?}");
}

#[test]
fn set_up_that_is_repeated_comes_before_a_wait_that_would_only_hide_it() {
    assert_eq!(report("native/regraph.plain.trace.gz")["fix"], "reuse");
}

#[test]
fn a_step_under_jit_is_not_told_to_fuse() {
    assert_eq!(hints(&report("frameworks/flax_mlp.jit.trace.gz")), [""; 0]);
}

#[test]
fn a_graph_that_tracing_broke_is_named_with_a_way_around_it() {
    let text = with_fixtures().run("analyze traces/scored/broken_graph.trace.gz").exits(0).out;
    assert_has(&text, &["only a part of the run's work", "never ended", "xla_gpu_enable_command_buffer"]);
}

fn report(file: &str) -> Value {
    with_fixtures().run(&format!("analyze traces/{file} --format json")).exits(0).json()[0].take()
}

#[test]
fn a_finding_quotes_the_place_that_cost_most() {
    assert_eq!(
        report("native/cg.plain.trace.gz")["findings"][0]["culprit"],
        "cudaStreamSynchronize (iterate_host())"
    );
}

#[test]
fn an_upload_that_the_fence_protects_moves_before_the_fence_goes() {
    let report = report("native/to_symbol.plain.trace.gz");
    assert!(report["fix"] == "own_stream" && is_blocked(fix(&report, "non_blocking")));
}

#[test]
fn a_profilers_stall_is_on_the_path_and_in_no_gain_and_no_finding() {
    let report = report("faults/profiler_stall.json.gz");
    assert_eq!([&report["fix"], &report["cause"], &report["path"][0]["kind"]], ["none", "none", "profiler"]);
    assert!(report["path"][0]["gain_without"].is_null());
}

#[test]
fn a_sync_for_a_shape_blocks_a_graph() {
    let report = report("faults/nonzero.json.gz");
    assert_eq!(
        [&fix(&report, "graph")["blocked_by"][0]["inside"], &report["fix"]],
        ["aten::nonzero", "none"]
    );
}
