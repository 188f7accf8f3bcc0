use serde_json::{Value, json};

use crate::{Desk, HOSTILE, assert_has, case, repository};

const NAME: &str = "pageable_memcpy";

/// A desk with the sets `base` and `new`, of which `new` has been edited.
fn pair(edit: impl FnOnce(&mut Value)) -> Desk {
    let desk = Desk::new();
    desk.measured("base", NAME, |_| {});
    desk.measured("new", NAME, edit);
    desk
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
fn the_committed_sets_differ_in_bandwidth_and_only_in_the_verdicts_that_the_docs_list() {
    let desk = Desk::new();
    std::os::unix::fs::symlink(repository("results"), desk.path("results")).unwrap();
    let found = desk.run(0, "compare results/h100 results/h200 --format json").out;
    let found: Value = serde_json::from_str(&found).unwrap();
    let page = std::fs::read_to_string(repository("docs/results.md")).unwrap();
    let section = page.split("### The committed sets").nth(1).unwrap().split("\n#").next().unwrap();
    let listed: Vec<&str> =
        section.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    let name = |row: &Value| {
        ["experiment", "variant", "params"].map(|key| row[key].as_str().unwrap()).join(" ").trim().to_owned()
    };
    assert_eq!(
        found["rows"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["alarm"] == true)
            .map(name)
            .collect::<Vec<_>>(),
        listed
    );
    let is_wanted = |row: &&Value| {
        row["experiment"] == "memory_bandwidth" && row["variant"] == "reduction" && row["set"] == "h200"
    };
    let bandwidth = &found["rows"].as_array().unwrap().iter().find(is_wanted).unwrap()["effects"][1];
    assert_eq!([&bandwidth["metric"], &bandwidth["shift"]], ["gb_per_s", "higher"]);
    let table = desk.run(0, "compare results/h100 results/h200").out;
    assert!(table.lines().all(|line| line.chars().count() <= 100), "{table}");
}

#[test]
fn a_changed_verdict_fails_the_gate_in_every_format() {
    let desk = pair(serialize);
    desk.run(0, "compare base new");
    assert_has(&desk.run(0, "compare base base --check").err, &["check passed"]);
    let change = "concurrent, none → serialized, pageable_copy";
    for format in ["table", "csv", "json", "markdown"] {
        assert_has(
            &desk.run(1, &format!("compare base new --check --format {format} --junit j.xml")).out,
            &[change],
        );
    }
    assert_has(
        &desk.read("j.xml"),
        &["failures=\"1\"", &format!("name=\"pinned\"><failure message=\"{change}")],
    );
    let csv = desk.run(0, "compare base new --format csv").out;
    assert!(csv.lines().nth(1).unwrap().starts_with("pageable_memcpy,pinned,"), "differences come first");
}

#[test]
fn a_case_that_stops_running_fails_the_gate_and_a_new_one_does_not() {
    for status in ["skipped", "failed"] {
        let desk = pair(|record| {
            let case = case(record, "pinned");
            (case["status"], case["summary"], case["reasons"]) =
                (json!(status), Value::Null, json!(["no luck"]));
        });
        assert_has(
            &desk.run(1, "compare base new --check").out,
            &[&format!("concurrent → {status}: no luck")],
        );
        desk.run(0, "compare new base --check");
    }
    let desk = pair(|_| {});
    desk.measured("base", "mps", |_| {});
    assert_has(&desk.run(1, "compare base new --check").out, &["→ missing"]);
    desk.run(0, "compare new base --check");
}

#[test]
fn timing_is_gated_only_on_request_and_beyond_doubt() {
    let desk = Desk::new();
    desk.measured("base", NAME, |record| set_spans(record, 1000.0, 1.0));
    desk.measured("slow", NAME, |record| set_spans(record, 1200.0, 1.0));
    desk.measured("noisy", NAME, |record| set_spans(record, 500.0, 100.0));
    assert_has(
        &desk.run(0, "compare base slow --check").out,
        &["slower span µs 1007 → 1207, 1.20× [1.19, 1.21]"],
    );
    assert_has(&desk.run(1, "compare base slow --check --tolerance 5%").out, &["slower !"]);
    desk.run(0, "compare base slow --check --tolerance 0.25");
    assert_has(&desk.run(0, "compare slow base --check --tolerance 5%").out, &["faster"]);
    assert_has(
        &desk.run(0, "compare base noisy --check --tolerance 5%").err,
        &["0 alarms and 1 inconclusive"],
    );
    for (name, first) in [("paced", 1000.0), ("wandered", 1200.0), ("doubled", 2000.0)] {
        desk.measured(name, NAME, |record| {
            set_spans(record, first, 1.0);
            case(record, "pinned")["summary"]["cause"] = json!("launch_bound");
        });
    }
    assert_has(&desk.run(0, "compare paced wandered --check --tolerance 5%").err, &["1 inconclusive"]);
    desk.run(1, "compare paced doubled --check --tolerance 5%");
    for bad in ["5", "-1%", "nan%", "soon"] {
        assert_has(&desk.run(2, &format!("compare base slow --tolerance={bad}")).err, &["such as 5%"]);
    }
}

#[test]
fn what_else_differs_is_said_in_every_format() {
    let desk = pair(|record| {
        record["provenance"]["driver"] = json!("999.1");
        record["provenance"]["variables"]["CUDA_LAUNCH_BLOCKING"] = json!("1");
        record["experiment"]["text"] = json!("other");
    });
    for format in ["table", "csv", "json", "markdown"] {
        let ran = desk.run(0, &format!("compare base new --format {format}"));
        assert_has(
            &(ran.out + &ran.err),
            &["→ 999.1", "CUDA_LAUNCH_BLOCKING: none → 1", "text changed: pageable_memcpy"],
        );
    }
}

#[test]
fn the_gate_refuses_what_it_cannot_judge() {
    let desk = pair(|record| record["cases"] = json!([]));
    desk.run(0, "run pageable_memcpy --backend model --out model");
    assert_has(&desk.run(0, "compare base model").out, &["serialized (predicted)", "not like for like"]);
    let refused = desk.run(2, "compare base model --check --junit j.xml");
    assert_has(&refused.err, &["measured in base but predicted in model"]);
    assert_has(&desk.read("j.xml"), &["<error", "pinned (predicted)"]);
    desk.run(0, "compare model model --check --tolerance 0%");
    assert_has(&desk.run(2, "compare new base --check").err, &["no case ran in the baseline"]);
    desk.run(2, "compare new new --check");
    desk.run(1, "compare base new --check");
    assert_has(&desk.run(2, "compare base --check").err, &["only result set"]);
    assert_has(&desk.run(2, "compare . base --check").err, &["needs one baseline"]);
    desk.run(2, "compare base nowhere");
}

#[test]
fn the_baseline_is_the_folder_itself_and_every_later_run_is_judged() {
    let desk = pair(|_| {});
    desk.measured("base/run-2", NAME, serialize);
    assert_has(&desk.run(0, "compare base new --check").err, &["without the 1 set under it"]);
    assert_has(&desk.run(1, "compare base base/run-2 --check").out, &["1 set against"]);
    desk.run(1, "compare base --check");
    desk.run(1, "compare new base --check");
}

#[test]
fn two_hundred_sets_fit_a_terminal() {
    let desk = Desk::new();
    for set in 1..=200 {
        desk.measured(&format!("all/node-{set}"), NAME, |record| {
            if (7..=9).contains(&set) {
                serialize(record)
            }
        });
    }
    let table = desk.run(1, "compare all/node-1 all --check").out;
    assert_has(&table, &["199 sets against", "pinned #7-9 verdict !", "pinned CCCCCCSSSC", "#151 to #200"]);
    assert!(table.lines().all(|line| line.chars().count() <= 100), "{table}");
}

#[test]
fn hostile_names_stay_text() {
    let desk = Desk::new();
    desk.hostile("a");
    let markdown = desk.run(0, "compare a a --format markdown --junit j.xml").out;
    assert_has(&markdown, &["&lt;script&gt;", "a\\|b"]);
    assert!(!markdown.contains("<script") && !desk.read("j.xml").contains("<script"));
    let csv = desk.run(0, "compare a a --format csv").out;
    for row in csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap) {
        assert_eq!(row[0], format!("'{HOSTILE}"));
        assert!(row.iter().all(|cell| !cell.starts_with('=')));
    }
}
