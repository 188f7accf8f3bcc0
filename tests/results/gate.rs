//! A gate that could not have failed does not pass.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::{
    case,
    common::{Ran, Sandbox, assert_has, committed, gzip, repository},
    measured_later,
};

const NAME: &str = "pageable_memcpy";

/// Keeps the first `trials` trials of a case, at most 11, and multiplies its spans by `factor`.
fn cut(case: &mut Value, trials: usize, factor: f64) {
    let summary = &mut case["summary"];
    summary["verdicts"].as_array_mut().unwrap().truncate(trials);
    for (metric, samples) in summary["samples"].as_object().unwrap().clone() {
        let factor = if metric == "span_us" { factor } else { 1.0 };
        let kept = samples.as_array().unwrap().iter().take(trials);
        let mut values: Vec<f64> = kept.map(|value| factor * value.as_f64().unwrap()).collect();
        summary["samples"][&metric] = json!(values);
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let interval = match values.len() {
            ..6 => Value::Null,
            6..9 => json!([values[0], values[last]]),
            _ => json!([values[1], values[last - 1]]),
        };
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        summary["estimates"][&metric] = json!({ "median": median, "interval": interval });
    }
}

/// Saves the committed catalogue as `base`, and with every span tripled as `slow`.
fn tripled_catalogue(trials: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    for file in repository("results/h200").read_dir().unwrap() {
        let path = file.unwrap().path();
        for (set, factor) in [("base", 1.0), ("slow", 3.0)] {
            sandbox.measured(set, path.file_stem().unwrap().to_str().unwrap(), |record| {
                for case in record["cases"].as_array_mut().unwrap() {
                    cut(case, trials, factor);
                }
            });
        }
    }
    sandbox
}

fn last_line(ran: &Ran) -> &str {
    ran.err.lines().last().unwrap()
}

#[test]
fn tripled_spans_fail_at_ten_trials() {
    let ran = tripled_catalogue(10).run("compare base slow --check --tolerance 5% --format csv").exits(1);
    let slow: Vec<_> = ran.rows().into_iter().filter(|row| row["set"] == "slow").collect();
    assert!(slow.len() > 100);
    assert_eq!(slow.iter().find(|row| row["alarm"] != "true"), None);
}

#[test]
fn too_few_trials_are_refused_with_a_number_that_is_enough() {
    for trials in [1, 5, 8] {
        let sandbox = tripled_catalogue(trials);
        let ran = sandbox.run("compare base slow --check --tolerance 5% --junit j.xml").exits(2);
        assert_has(last_line(&ran), &["no slowdown could fail", "--trials 9 or more"]);
        assert_has(&sandbox.read("j.xml"), &["<error", "needs 9 trials"]);
        sandbox.run("compare base slow --check").exits(0);
    }
    tripled_catalogue(9).run("compare base slow --check --tolerance 5%").exits(1);
}

#[test]
fn one_case_with_too_few_trials_stops_a_pass_but_hides_no_alarm() {
    let sandbox = Sandbox::new();
    sandbox.measured("base", NAME, |_| {});
    sandbox.measured("short", NAME, |record| cut(case(record, "pinned"), 5, 1.0));
    sandbox.measured("slow", NAME, |record| {
        cut(case(record, "pinned"), 5, 1.0);
        cut(case(record, "pageable"), 10, 2.0);
    });
    let ran = sandbox.run("compare base short --check --tolerance 5%").exits(2);
    assert_has(last_line(&ran), &["1 case (pageable_memcpy pinned)", "--trials 6"]);
    let ran = sandbox.run("compare base slow --check --tolerance 5%").exits(1);
    assert_has(&ran.err, &["cannot judge 1 case (pageable_memcpy pinned)", "1 alarm and 1 inconclusive"]);
}

#[test]
fn traces_that_were_saved_without_steps_cannot_gate_timing() {
    let sandbox = Sandbox::new();
    for (set, factor) in [("base", 1.0), ("slow", 3.0)] {
        sandbox.measured(set, NAME, |record| {
            record["origin"] = json!("imported");
            cut(case(record, "pinned"), 1, factor);
        });
    }
    sandbox.run("compare base slow --check --tolerance 5%").exits(2).says("has no steps to compare");
}

#[test]
fn an_unfinished_baseline_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.measured("part", NAME, |record| record["cases"].as_array_mut().unwrap().truncate(1));
    sandbox.measured("whole", NAME, |_| {});
    let ran = sandbox.run("compare part whole --check").exits(2);
    assert_has(last_line(&ran), &["part, is unfinished", "pageable_memcpy was stopped after 1 of"]);
    sandbox.run("compare part whole").exits(0);
    sandbox.run("compare whole part --check").exits(1);

    // A run that stopped between two experiments leaves no mark in the files that it saved.
    sandbox.measured("more", NAME, measured_later);
    sandbox.measured("more", "mps", |_| {});
    sandbox.run("compare whole more --check").exits(0).says("the baseline has no result to check against");
}

#[test]
fn results_compared_with_themselves_do_not_pass() {
    let sandbox = Sandbox::new();
    sandbox.measured("a", NAME, |_| {});
    sandbox.measured("copy", NAME, |_| {});
    sandbox.measured("rerun", NAME, |record| cut(case(record, "pinned"), 8, 1.0));
    std::os::unix::fs::symlink("a", sandbox.path("link")).unwrap();
    for folder in ["model", "model_again"] {
        sandbox.run(&format!("run {NAME} --backend model --out {folder}")).exits(0);
    }
    for sets in ["a a", "a ./a/", "a link", "a copy", "a/pageable_memcpy.json a", "model model"] {
        let ran = sandbox.run(&format!("compare {sets} --check --junit j.xml")).exits(2);
        assert_has(last_line(&ran), &["nothing was checked"]);
        assert_has(&sandbox.read("j.xml"), &["nothing was checked"]);
    }
    for sets in ["a rerun", "a a rerun", "model model_again"] {
        let ran = sandbox.run(&format!("compare {sets} --check")).exits(0);
        assert!(last_line(&ran).starts_with("check passed"), "{sets}: {}", ran.err);
    }
}

#[test]
fn every_junit_suite_has_the_counts_that_the_schema_requires() {
    let sandbox = Sandbox::new();
    sandbox.measured("empty", NAME, |record| record["cases"] = json!([]));
    sandbox.measured("new", NAME, |_| {});
    sandbox.run("compare empty new --junit j.xml").exits(0);
    let xml = sandbox.read("j.xml");
    let suites: Vec<&str> = xml.split("<testsuite ").skip(1).collect();
    assert_eq!(suites.len(), 2);
    for suite in suites {
        for (attribute, tag) in [("tests", "<testcase "), ("failures", "<failure "), ("errors", "<error ")] {
            assert_has(suite, &[&format!(" {attribute}=\"{}\"", suite.matches(tag).count())]);
        }
    }
}

fn regress(record: &mut Value) {
    let summary = case(record, "pageable")["summary"].clone();
    case(record, "pinned")["summary"] = summary;
}

#[test]
fn a_stale_copy_of_a_record_cannot_hide_an_alarm() {
    let sandbox = Sandbox::new();
    sandbox.measured("base", NAME, |_| {});
    sandbox.measured("new", NAME, regress);
    sandbox.run("compare base new --check").exits(1);

    sandbox.write(&format!("new/{NAME}.bak.json"), sandbox.read(&format!("base/{NAME}.json")));
    sandbox.run("compare base new --check").exits(2).says("new has two records of pageable_memcpy");
}

#[test]
fn a_set_in_which_no_case_ran_does_not_pass() {
    let sandbox = Sandbox::new();
    let text = committed(&format!("experiments/{NAME}.toml"));
    for (set, capability) in [("base", 60), ("new", 999)] {
        sandbox.write("e.toml", format!("requires = 'capability >= {capability}'\n{text}"));
        sandbox.run(&format!("run e.toml --backend model --out {set}")).exits(0);
    }
    let ran = sandbox.run("compare base new --check").exits(2);
    assert_has(last_line(&ran), &["nothing was checked in new"]);
}

#[test]
fn what_a_folder_s_reader_passes_over_is_named_and_stops_a_pass() {
    let sandbox = Sandbox::new();
    sandbox.measured("base", NAME, |_| {});
    sandbox.measured("fleet/good", NAME, |_| {});
    sandbox.write("fleet/crashed/log.txt", "no driver");
    symlink("gone", sandbox.path("fleet/good/mps.json")).unwrap();
    sandbox.write("fleet/zipped/r.json.gz", gzip(sandbox.read(&format!("base/{NAME}.json")).as_bytes()));

    let said = sandbox.run("compare base fleet --check").exits(2).err;
    assert_has(
        &said,
        &[
            "Mend or remove it",
            "crashed holds no results",
            "mps.json is a link to nothing",
            "r.json.gz is gzipped",
        ],
    );
    sandbox.run("show fleet/zipped/r.json.gz").refuses("is gzipped: unpack it");

    sandbox.measured("fleet/upper", NAME, regress);
    let upper = sandbox.path(&format!("fleet/upper/{NAME}.json"));
    fs::rename(&upper, upper.with_extension("JSON")).unwrap();
    sandbox.run("compare base fleet --check").exits(1);
}

#[test]
fn an_experiment_in_a_hidden_file_is_saved_where_readers_find_it() {
    let sandbox = Sandbox::new();
    sandbox.write(".e.toml", committed(&format!("experiments/{NAME}.toml")));
    sandbox.run("run .e.toml --backend model --out saved").exits(0);
    assert_eq!(sandbox.rows("show saved").len(), 4);
}

#[test]
fn a_tolerance_needs_a_span_in_both_sets() {
    let sandbox = Sandbox::new();
    sandbox.measured("whole", NAME, |_| {});
    sandbox.measured("spanless", NAME, |record| {
        for part in ["samples", "estimates"] {
            case(record, "pinned")["summary"][part].as_object_mut().unwrap().remove("span_us");
        }
    });
    for sets in ["whole spanless", "spanless whole"] {
        sandbox.run(&format!("compare {sets} --check --tolerance 5%")).exits(2).says("needs a `span_us`");
        sandbox.run(&format!("compare {sets} --check")).exits(0);
    }
}

#[test]
fn a_case_that_fails_does_not_pass_for_having_failed_before() {
    let sandbox = Sandbox::new();
    sandbox.measured("mended", NAME, |record| cut(case(record, "pageable"), 10, 1.0));
    for (set, trials) in [("base", 11), ("new", 10)] {
        sandbox.measured(set, NAME, |record| {
            cut(case(record, "pageable"), trials, 1.0);
            let pinned = case(record, "pinned");
            (pinned["status"], pinned["summary"]) = (json!("failed"), Value::Null);
        });
    }
    sandbox.run("compare base new --check").exits(2).says("(pageable_memcpy pinned) failed");
    sandbox.run("compare base mended --check").exits(0);
}
