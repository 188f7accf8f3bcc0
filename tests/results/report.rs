use serde_json::json;

use crate::{Desk, assert_has, case, pack, trace_of};

#[test]
fn a_prediction_is_marked_in_every_file() {
    let desk = Desk::new();
    desk.run(0, "run pageable_memcpy --backend model --out model");
    desk.run(
        0,
        "report model --html r.html --svg . --chrome . --benchmark-json g.json --bencher-json b.json",
    );
    for file in ["r.html", "pageable_memcpy-predicted.svg"] {
        assert_has(
            &desk.read(file),
            &["pageable: serialized, cause pageable_copy (predicted)", "not measured"],
        );
    }
    assert_has(&desk.read("pageable_memcpy-pinned-predicted.trace.json"), &["host (predicted)"]);
    let github = desk.json("g.json");
    let name = github[0]["name"].as_str().unwrap();
    assert!(name.ends_with(", predicted)") && github[0]["range"].is_null());
    assert!(desk.json("b.json")[name]["latency"]["value"].is_number());
}

#[test]
fn exports_carry_the_record_s_figures() {
    let desk = Desk::new();
    desk.measured("a", "pageable_memcpy", |record| {
        let case = case(record, "pageable");
        case["summary"]["estimates"]["span_us"] = json!({ "median": 5.0, "interval": [4.0, 7.0] });
        case["trace"] = pack(&trace_of(3));
    });
    desk.run(0, "report a --chrome . --benchmark-json g.json --bencher-json b.json");
    let first = &desk.json("g.json")[0];
    assert_eq!(
        [&first["value"], &first["unit"], &first["range"]],
        [&json!(5.0), &json!("us"), &json!("± 1.500")]
    );
    let latency = json!({ "value": 5000.0, "lower_value": 4000.0, "upper_value": 7000.0 });
    assert_eq!(desk.json("b.json")[first["name"].as_str().unwrap()]["latency"], latency);
    let events = |variant: &str, phase: &str| {
        let trace = desk.json(&format!("pageable_memcpy-{variant}.trace.json"));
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
    let desk = Desk::new();
    desk.measured("a", "pageable_memcpy", |record| {
        case(record, "pinned")["trace"] = pack(&trace_of(100_000))
    });
    desk.run(0, "report a --html r.html");
    let page = desk.read("r.html");
    assert!(page.len() < 300_000, "{} bytes", page.len());
    let merged = page.split("opacity=\"0.50\"><title>").skip(1);
    assert_eq!(
        merged.map(|rest| rest.split(' ').next().unwrap().parse::<usize>().unwrap()).sum::<usize>(),
        100_000
    );
}

#[test]
fn a_hostile_name_cannot_choose_where_a_file_goes() {
    let desk = Desk::new();
    desk.measured("a", "pageable_memcpy", |record| record["experiment"]["name"] = json!("../up"));
    desk.run(0, "report a --svg out");
    assert!(desk.path("out/up.svg").exists() && !desk.path("up.svg").exists());
}

#[test]
fn bad_input_is_an_error_and_a_damaged_trace_a_warning() {
    let desk = Desk::new();
    desk.measured("a", "pageable_memcpy", |record| {
        record["cases"].as_array_mut().unwrap().iter_mut().for_each(|case| case["trace"] = json!("damaged"));
    });
    desk.run(2, "report a");
    desk.run(2, "report nowhere --html r.html");
    desk.run(2, "report a --html a");
    assert_has(&desk.run(2, "report a --svg out").err, &["no case of these results has a trace"]);
    desk.run(0, "report a --html r.html");
    assert_has(&desk.read("r.html"), &["its saved trace is corrupt"]);
}
