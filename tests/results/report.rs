use serde_json::json;

use crate::{
    case,
    common::{Sandbox, assert_has},
    pack, trace_of,
};

#[test]
fn a_prediction_is_marked_in_every_file() {
    let sandbox = Sandbox::new();
    sandbox.run("run pageable_memcpy --backend model --out model").exits(0);
    sandbox
        .run("report model --html r.html --svg . --chrome . --benchmark-json g.json --bencher-json b.json")
        .exits(0);
    for file in ["r.html", "pageable_memcpy-predicted.svg"] {
        assert_has(
            &sandbox.read(file),
            &["pageable: serialized, cause pageable_copy (predicted)", "not measured"],
        );
    }
    assert_has(&sandbox.read("pageable_memcpy-pinned-predicted.trace.json"), &["host (predicted)"]);
    let github = sandbox.json("g.json");
    let name = github[0]["name"].as_str().unwrap();
    assert!(name.ends_with(", predicted)") && github[0]["range"].is_null());
    assert!(sandbox.json("b.json")[name]["latency"]["value"].is_number());
}

#[test]
fn exports_carry_the_record_s_figures() {
    let sandbox = Sandbox::new();
    sandbox.measured("a", "pageable_memcpy", |record| {
        let case = case(record, "pageable");
        case["summary"]["estimates"]["span_us"] = json!({ "median": 5.0, "interval": [4.0, 7.0] });
        case["trace"] = pack(&trace_of(3));
    });
    sandbox.run("report a --chrome . --benchmark-json g.json --bencher-json b.json").exits(0);
    let first = &sandbox.json("g.json")[0];
    assert_eq!(
        [&first["value"], &first["unit"], &first["range"]],
        [&json!(5.0), &json!("us"), &json!("± 1.500")]
    );
    let latency = json!({ "value": 5000.0, "lower_value": 4000.0, "upper_value": 7000.0 });
    assert_eq!(sandbox.json("b.json")[first["name"].as_str().unwrap()]["latency"], latency);
    let events = |variant: &str, phase: &str| {
        let trace = sandbox.json(&format!("pageable_memcpy-{variant}.trace.json"));
        let events = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == phase);
        events.map(|event| (event["ts"].as_f64().unwrap(), event["dur"].as_f64())).collect::<Vec<_>>()
    };
    assert_eq!(events("pageable", "X"), [0.0, 2.0, 4.0].map(|start| (start, Some(1.0))));
    assert_eq!(
        [events("pinned", "s").len(), events("pinned", "f").len()],
        [4, 4],
        "two kernels and two copies"
    );
}

#[test]
fn a_long_trace_makes_a_small_page_that_still_shows_its_idle_time() {
    let sandbox = Sandbox::new();
    sandbox.measured("a", "pageable_memcpy", |record| {
        case(record, "pinned")["trace"] = pack(&trace_of(100_000))
    });
    sandbox.run("report a --html r.html").exits(0);
    let page = sandbox.read("r.html");
    assert!(page.len() < 300_000, "{} bytes", page.len());
    let merged = page.split("opacity=\"0.50\"><title>").skip(1);
    assert_eq!(
        merged.map(|rest| rest.split(' ').next().unwrap().parse::<usize>().unwrap()).sum::<usize>(),
        100_000
    );
}

#[test]
fn a_hostile_name_cannot_choose_where_a_file_goes() {
    let sandbox = Sandbox::new();
    sandbox.measured("a", "pageable_memcpy", |record| record["experiment"]["name"] = json!("../up"));
    sandbox.run("report a --svg out").exits(0);
    assert!(sandbox.path("out/up.svg").exists() && !sandbox.path("up.svg").exists());
}

#[test]
fn bad_input_is_an_error_and_a_damaged_trace_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.measured("a", "pageable_memcpy", |record| {
        record["cases"].as_array_mut().unwrap().iter_mut().for_each(|case| case["trace"] = json!("damaged"));
    });
    sandbox.run("report a").exits(2);
    sandbox.run("report nowhere --html r.html").exits(2);
    sandbox.run("report a --html a").exits(2);
    assert_has(&sandbox.run("report a --svg out").exits(2).err, &["no case of these results has a trace"]);
    sandbox.run("report a --html r.html").exits(0);
    assert_has(&sandbox.read("r.html"), &["its saved trace is corrupt"]);
}

#[test]
fn an_export_says_which_trace_it_left_out() {
    let sandbox = Sandbox::new();
    sandbox
        .measured("set", "pageable_memcpy", |record| crate::case(record, "pinned")["trace"] = "AAAA".into());
    sandbox.run("report set --chrome out").exits(0).says("pinned is corrupt").says("wrote 3 files");
}

#[test]
fn a_variant_that_is_confined_to_some_sms_is_not_called_slower() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("run green_contexts instruments --backend model --out out").exits(0);
    assert!(!ran.out.contains("as fast as shared_sms"), "{}", ran.out);
    assert!(ran.out.contains("its span is not compared. But longest_wait"), "{}", ran.out);
    sandbox.run("report out --html page.html").exits(0);
    let page = sandbox.read("page.html");
    let (_, grid) = page.split_once("class=\"grid\"").unwrap();
    assert!(!grid.split_once("#experiment-instruments").unwrap().0.contains('×'));
}
