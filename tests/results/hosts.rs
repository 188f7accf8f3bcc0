//! Sets from different hosts, and sets with different experiments.

use serde_json::{Value, json};

use crate::{
    case,
    common::{Row, Sandbox, assert_has},
    measured_later,
};

const GATE: &str = "compare base new --check --tolerance 5%";

/// The host that the committed record is given, with one figure multiplied by `factor`.
fn give_host(record: &mut Value, figure: &str, factor: f64) {
    let mut host = json!({
        "launch_ns": 4000, "threaded_launch_ns": 2500,
        "upload": 50.0, "download": 50.0, "pageable_upload": 10.0, "pageable_download": 10.0
    });
    match figure {
        "launch_ns" => host[figure] = json!((4000.0 * factor) as u64),
        _ => (host["upload"], host["download"]) = (json!(50.0 * factor), json!(50.0 * factor)),
    }
    record["provenance"]["host"] = host;
}

fn multiply(value: &mut Value, factor: f64) {
    match value {
        Value::Number(number) => *value = json!(factor * number.as_f64().unwrap()),
        Value::Array(items) => items.iter_mut().for_each(|item| multiply(item, factor)),
        Value::Object(fields) => fields.values_mut().for_each(|field| multiply(field, factor)),
        _ => {}
    }
}

/// Saves `base`, and as `new` a host with another `figure`, on which `variant` takes `slower` times as long.
fn two_hosts(experiment: &str, variant: &str, figure: &str, factor: f64, slower: f64) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.measured("base", experiment, |record| give_host(record, figure, 1.0));
    sandbox.measured("new", experiment, |record| {
        give_host(record, figure, factor);
        let summary = &mut case(record, variant)["summary"];
        for field in ["samples", "estimates", "run_medians"] {
            if let Some(spans) = summary.pointer_mut(&format!("/{field}/span_us")) {
                multiply(spans, slower);
            }
        }
    });
    sandbox
}

fn judged(sandbox: &Sandbox, variant: &str) -> Row {
    let mut rows = sandbox.rows("compare base new").into_iter();
    rows.find(|row| row["set"] == "new" && row["variant"] == variant).unwrap()
}

#[test]
fn a_change_follows_the_host_only_if_its_pace_direction_and_size_fit() {
    let expected = [
        ("launch_gaps", "four_streams", "launch_ns", 1.6, 1.55, "launch_cost"),
        ("launch_gaps", "four_streams", "launch_ns", 0.6, 0.65, "launch_cost"),
        ("launch_gaps", "four_streams", "launch_ns", 0.6, 1.55, ""),
        ("launch_gaps", "four_streams", "launch_ns", 1.2, 2.0, ""),
        ("launch_gaps", "four_streams", "launch_ns", 3.0, 1.1, ""),
        ("launch_gaps", "four_streams", "bus", 0.6, 1.6, ""),
        ("launch_gaps", "fused", "launch_ns", 1.6, 1.55, ""),
        ("copy_engines", "same_direction", "bus", 0.8, 1.24, "bus_rate"),
        ("copy_engines", "same_direction", "launch_ns", 1.25, 1.24, ""),
        ("pageable_memcpy", "pinned", "bus", 0.8, 1.24, ""),
    ];
    for (experiment, variant, figure, factor, slower, follows) in expected {
        let row = judged(&two_hosts(experiment, variant, figure, factor, slower), variant);
        assert_eq!(row["follows"], follows, "{experiment} {variant}: {figure} × {factor}, span × {slower}");
    }
}

#[test]
fn a_slower_host_fails_the_gate_and_is_named_unless_the_driver_changed_too() {
    let sandbox = two_hosts("launch_gaps", "four_streams", "launch_ns", 2.0, 2.0);
    sandbox.run(GATE).exits(1).says("the host's speed, and not the GPU or the driver, explains 1 alarm");
    assert_has(
        &judged(&sandbox, "four_streams")["detail"],
        &["follows the host's launch cost, 4.00 → 8.00 µs"],
    );

    let mut record = sandbox.json("new/launch_gaps.json");
    record["provenance"]["driver"] = json!("999");
    sandbox.write("new/launch_gaps.json", record.to_string());
    assert!(!sandbox.run(GATE).exits(1).err.contains("host"));
    assert_has(&judged(&sandbox, "four_streams")["detail"], &["the host's or the driver's"]);

    record["provenance"]["variables"] = json!({ "CUDA_LAUNCH_BLOCKING": "1" });
    sandbox.write("new/launch_gaps.json", record.to_string());
    assert_eq!(judged(&sandbox, "four_streams")["follows"], "");
}

/// Predicts `new` for a host whose launches take 8 µs, so that `host_scale` is 2.
fn on_a_slow_host(sandbox: &Sandbox, experiments: &str) {
    let profile = crate::committed("profiles/h100.toml");
    let launch = profile.lines().find(|line| line.starts_with("launch = ")).unwrap();
    sandbox.write("slow.toml", profile.replacen(launch, "launch = 8000", 1));
    sandbox.run(&format!("run {experiments} --backend model --out base")).exits(0);
    sandbox.run(&format!("run {experiments} --backend model --gpu slow.toml --out new")).exits(0);
}

#[test]
fn a_case_that_its_host_made_longer_is_no_regression() {
    let sandbox = Sandbox::new();
    on_a_slow_host(&sandbox, "pageable_memcpy default_stream");
    sandbox.run(GATE).exits(0).says("the hosts gave other sizes to 4 cases").says("resized");
    let row = judged(&sandbox, "pinned");
    assert_eq!([&row["resized"], &row["span_ratio"]], ["true", ""]);
    assert_has(&row["detail"], &["2.00× the run time"]);

    let sandbox = Sandbox::new();
    on_a_slow_host(&sandbox, "pageable_memcpy");
    sandbox.run(GATE).exits(2).says("no slowdown could fail");
    sandbox.run("compare base new --check").exits(0);
}

#[test]
fn common_judges_only_the_experiments_that_both_sets_have() {
    let sandbox = Sandbox::new();
    for (set, experiment) in
        [("base", "mps"), ("base", "pageable_memcpy"), ("new", "mps"), ("other", "lazy_loading")]
    {
        sandbox.measured(set, experiment, |_| {});
    }
    sandbox.measured("new", "mps", measured_later);
    sandbox.run("compare base new --check").exits(1);
    sandbox.run("compare base new --check --common").exits(0).says("leaves out 1 experiment");
    assert!(sandbox.rows("compare new base --common").iter().all(|row| row["experiment"] == "mps"));
    sandbox.run("compare base other --check --common").exits(2).says("no experiment in common");

    sandbox.measured("new", "mps", |record| drop(record["cases"].as_array_mut().unwrap().pop()));
    sandbox.run("compare base new --check --common").exits(1).says("missing");
}
