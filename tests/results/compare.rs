use serde_json::{Value, json};

use crate::{
    HOSTILE, case,
    common::{Sandbox, assert_fits_a_terminal, assert_has, committed},
    measured_later,
};

const NAME: &str = "pageable_memcpy";

/// A sandbox with the sets `base` and `new`, of which `new` has been edited.
fn pair(edit: impl FnOnce(&mut Value)) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.measured("base", NAME, |_| {});
    sandbox.measured("new", NAME, |record| {
        measured_later(record);
        edit(record);
    });
    sandbox
}

fn serialize(record: &mut Value) {
    case(record, "pinned")["summary"] = case(record, "pageable")["summary"].clone();
}

/// Gives a case the spans `first`, `first + step` and so on, in 15 trials.
fn set_spans(record: &mut Value, first: f64, step: f64) {
    let spans: Vec<f64> = (0..15).map(|trial| first + step * f64::from(trial)).collect();
    let summary = &mut case(record, "pinned")["summary"];
    summary["estimates"]["span_us"] = json!({ "median": spans[7], "interval": [spans[3], spans[11]] });
    summary["samples"]["span_us"] = json!(spans);
}

#[test]
fn the_committed_sets_differ_in_bandwidth_and_agree_in_every_verdict() {
    let sandbox = Sandbox::new().linking("results");
    let found = sandbox.run("compare results/h100 results/h200 --format json").exits(0).json();
    let is_in_both = |row: &&Value| row["verdict"].is_string() && row["baseline_verdict"].is_string();
    let rows: Vec<&Value> = found["rows"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["set"] == "h200")
        .filter(is_in_both)
        .collect();
    for row in &rows {
        assert_eq!(row["verdict"], row["baseline_verdict"], "{row}");
    }
    assert_has(&committed("docs/results.md"), &[&format!("the verdicts agree in all {}", rows.len())]);
    let is_wanted = |row: &&&Value| row["experiment"] == "memory_bandwidth" && row["variant"] == "reduction";
    let bandwidth = &rows.iter().find(is_wanted).unwrap()["effects"][1];
    assert_eq!([&bandwidth["metric"], &bandwidth["shift"]], ["gb_per_s", "higher"]);
    let table = sandbox.run("compare results/h100 results/h200").exits(0).out;
    assert_fits_a_terminal(&table);
}

#[test]
fn a_changed_verdict_fails_the_gate_in_every_format() {
    let sandbox = pair(serialize);
    sandbox.run("compare base new").exits(0);
    sandbox.measured("rerun", NAME, measured_later);
    assert_has(&sandbox.run("compare base rerun --check").exits(0).err, &["check passed"]);
    let change = "concurrent, none → serialized, pageable_copy";
    for format in ["table", "csv", "json", "markdown"] {
        assert_has(
            &sandbox.run(&format!("compare base new --check --format {format} --junit j.xml")).exits(1).out,
            &[change],
        );
    }
    assert_has(
        &sandbox.read("j.xml"),
        &["failures=\"1\"", &format!("name=\"pinned\"><failure message=\"{change}")],
    );
    let csv = sandbox.run("compare base new --format csv").exits(0).out;
    assert!(csv.lines().nth(1).unwrap().starts_with("pageable_memcpy,pinned,"), "differences come first");
}

#[test]
fn a_case_that_stops_running_fails_the_gate_and_a_new_one_does_not() {
    for status in ["skipped", "failed"] {
        let sandbox = pair(|record| {
            let case = case(record, "pinned");
            (case["status"], case["summary"], case["reasons"]) =
                (json!(status), Value::Null, json!(["no luck"]));
        });
        assert_has(
            &sandbox.run("compare base new --check").exits(1).out,
            &[&format!("concurrent → {status}: no luck")],
        );
        sandbox.run("compare new base --check").exits(0);
    }
    let sandbox = pair(|_| {});
    sandbox.measured("base", "mps", |_| {});
    assert_has(&sandbox.run("compare base new --check").exits(1).out, &["→ missing"]);
    sandbox.run("compare new base --check").exits(0);
}

#[test]
fn timing_is_gated_only_on_request_and_beyond_doubt() {
    let sandbox = Sandbox::new();
    sandbox.measured("base", NAME, |record| set_spans(record, 1000.0, 1.0));
    sandbox.measured("slow", NAME, |record| set_spans(record, 1200.0, 1.0));
    sandbox.measured("noisy", NAME, |record| set_spans(record, 500.0, 100.0));
    assert_has(
        &sandbox.run("compare base slow --check").exits(0).out,
        &["slower span µs 1007 → 1207, 1.20× [1.19, 1.21]"],
    );
    assert_has(&sandbox.run("compare base slow --check --tolerance 5%").exits(1).out, &["slower !"]);
    sandbox.run("compare base slow --check --tolerance 0.25").exits(0);
    assert_has(&sandbox.run("compare slow base --check --tolerance 5%").exits(0).out, &["faster"]);
    assert_has(
        &sandbox.run("compare base noisy --check --tolerance 5%").exits(0).err,
        &["0 alarms and 1 inconclusive"],
    );
    for (name, first) in [("paced", 1000.0), ("wandered", 1200.0), ("doubled", 2000.0)] {
        sandbox.measured(name, NAME, |record| {
            set_spans(record, first, 1.0);
            case(record, "pinned")["summary"]["cause"] = json!("launch_bound");
        });
    }
    assert_has(
        &sandbox.run("compare paced wandered --check --tolerance 5%").exits(0).err,
        &["1 inconclusive"],
    );
    sandbox.run("compare paced doubled --check --tolerance 5%").exits(1);
    for bad in ["5", "-1%", "nan%", "soon"] {
        assert_has(
            &sandbox.run(&format!("compare base slow --tolerance={bad}")).exits(2).err,
            &["such as 5%"],
        );
    }
}

#[test]
fn what_else_differs_is_said_in_every_format() {
    let sandbox = pair(|record| {
        record["provenance"]["driver"] = json!("999.1");
        record["provenance"]["variables"]["CUDA_LAUNCH_BLOCKING"] = json!("1");
        record["experiment"]["text"] = json!("other");
    });
    for format in ["table", "csv", "json", "markdown"] {
        let ran = sandbox.run(&format!("compare base new --format {format}")).exits(0);
        assert_has(
            &(ran.out + &ran.err),
            &["→ 999.1", "CUDA_LAUNCH_BLOCKING: none → 1", "text changed: pageable_memcpy"],
        );
    }
}

#[test]
fn the_gate_refuses_what_it_cannot_judge() {
    let sandbox = pair(|record| record["cases"] = json!([]));
    sandbox.run("run pageable_memcpy --backend model --out model").exits(0);
    assert_has(
        &sandbox.run("compare base model").exits(0).out,
        &["serialized (predicted)", "not like for like"],
    );
    let refused = sandbox.run("compare base model --check --junit j.xml").exits(2);
    assert_has(&refused.err, &["measured in base but predicted in model"]);
    assert_has(&sandbox.read("j.xml"), &["<error", "pinned (predicted)"]);
    sandbox.run("run pageable_memcpy --backend model --out again").exits(0);
    sandbox.run("compare model again --check --tolerance 0%").exits(0);
    assert_has(&sandbox.run("compare new base --check").exits(2).err, &["no case ran in the baseline"]);
    sandbox.run("compare new new --check").exits(2);
    sandbox.run("compare base new --check").exits(1);
    assert_has(&sandbox.run("compare base --check").exits(2).err, &["only result set"]);
    assert_has(&sandbox.run("compare . base --check").exits(2).err, &["needs one baseline"]);
    sandbox.run("compare base nowhere").exits(2);
}

#[test]
fn the_baseline_is_the_folder_itself_and_every_later_run_is_judged() {
    let sandbox = pair(|_| {});
    sandbox.measured("base/run-2", NAME, serialize);
    assert_has(&sandbox.run("compare base new --check").exits(0).err, &["without the 1 set under it"]);
    assert_has(&sandbox.run("compare base base/run-2 --check").exits(1).out, &["1 set against"]);
    sandbox.run("compare base --check").exits(1);
    sandbox.run("compare new base --check").exits(1);
}

#[test]
fn two_hundred_sets_fit_a_terminal() {
    let sandbox = Sandbox::new();
    for set in 1..=200 {
        sandbox.measured(&format!("all/node-{set}"), NAME, |record| {
            if (7..=9).contains(&set) {
                serialize(record)
            }
        });
    }
    let table = sandbox.run("compare all/node-1 all --check").exits(1).out;
    assert_has(&table, &["199 sets against", "pinned #7-9 verdict !", "pinned CCCCCCSSSC", "#151 to #200"]);
    assert_fits_a_terminal(&table);
}

#[test]
fn hostile_names_stay_text() {
    let sandbox = Sandbox::new();
    sandbox.hostile("a");
    let markdown = sandbox.run("compare a a --format markdown --junit j.xml").exits(0).out;
    assert_has(&markdown, &["&lt;script&gt;", "a\\|b"]);
    assert!(!markdown.contains("<script") && !sandbox.read("j.xml").contains("<script"));
    let csv = sandbox.run("compare a a --format csv").exits(0).out;
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect();
    assert!(!rows.is_empty());
    for row in rows {
        assert_eq!(row[0], format!("'{HOSTILE}"));
        assert!(row.iter().all(|cell| !cell.starts_with('=')));
    }
}

#[test]
fn cases_pair_off_by_value_however_it_was_spelled() {
    let sandbox = Sandbox::new();
    let run = |length: &str, out: &str| {
        sandbox.run(&format!("run launch_gaps --backend model --set length={length} --out {out}")).exits(0)
    };
    run("100us", "base");
    run("0.1ms", "same");
    run("101us", "other");
    sandbox.run("compare base same --check").exits(0);
    sandbox.run("compare base other --check").exits(1);
    sandbox.write("doc.md", "<!-- concbench: same params=length=100µs -->\n<!-- /concbench -->\n");
    sandbox.run("cite doc.md").exits(0);
    assert_has(&sandbox.read("doc.md"), &["four_graphs"]);
}

#[test]
fn no_output_replaces_saved_results() {
    let (sandbox, record) = (pair(|_| {}), format!("base/{NAME}.json"));
    let before = sandbox.read(&record);
    for command in ["report base --html", "report base --bencher-json", "compare base new --junit"] {
        sandbox.run(&format!("{command} {record}")).exits(2).says("does not replace it");
    }
    assert_eq!(sandbox.read(&record), before);
}

#[test]
fn files_are_grouped_by_their_folder() {
    let sandbox = pair(serialize);
    for set in ["base", "new", "same"] {
        sandbox.measured(set, "mps", |_| {});
    }
    sandbox.measured("same", NAME, measured_later);
    let files = |set: &str| format!("{set}/mps.json {set}/{NAME}.json");
    let csv = |paths: &str| sandbox.run(&format!("compare {paths} --check --format csv")).exits(1).out;
    let by_folder = csv("base new");
    assert_eq!(csv(&format!("{} {}", files("base"), files("new"))), by_folder);
    assert_eq!(csv(&format!("{} new", files("base"))), by_folder);
    assert_eq!(csv(&format!("base/mps.json new/mps.json ./base/{NAME}.json new/{NAME}.json")), by_folder);
    sandbox.run(&format!("compare {} {} --check", files("base"), files("same"))).exits(0);
    sandbox.run(&format!("compare {} --check", files("base"))).refuses("files from one folder are one set");
}

#[test]
fn two_files_are_two_sets() {
    let sandbox = pair(serialize);
    sandbox.measured("base", "mps", |_| {});
    sandbox.write("base/later.json", sandbox.read(&format!("new/{NAME}.json")));
    let found = sandbox.run(&format!("compare base/{NAME}.json new/{NAME}.json --check --format json"));
    assert_eq!(
        found.exits(1).json()["sets"],
        json!([format!("base/{NAME}.json"), format!("new/{NAME}.json")])
    );
    sandbox.run(&format!("compare base/{NAME}.json base/later.json --check")).exits(1).says("1 alarm");
    sandbox.run(&format!("compare base/{NAME}.json base/mps.json")).exits(0);
}
