//! `concbench analyze`, on recorded traces and on damaged ones.

use serde_json::{Value, json};

use crate::{
    common::{Ran, Sandbox, number},
    fixture, unzipped, with_fixtures, zipped,
};

fn parsed(name: &str) -> Value {
    serde_json::from_slice(&unzipped(name)).unwrap()
}

fn analyze(name: &str, options: &str) -> Ran {
    with_fixtures().run(&format!("analyze {} {options}", fixture(name)))
}

/// The first device's report on a recorded trace.
#[track_caller]
fn report(name: &str, options: &str) -> Value {
    analyze(name, &format!("{options} --format json")).exits(0).json()[0].take()
}

/// The first device's report on a file of this name and contents.
#[track_caller]
fn report_on(file: &str, contents: impl AsRef<[u8]>) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write(file, contents);
    sandbox.run(&format!("analyze {file} --format json")).exits(0).json()[0].take()
}

fn kernel(device: u32, stream: u32, start: u32, length: i32) -> Value {
    json!({"ph": "X", "cat": "kernel", "name": "k", "ts": start, "dur": length, "args": {"device": device, "stream": stream}})
}

#[test]
fn figures_match_an_independent_reading() {
    for (name, kernels, copies, span, busy, overlap) in [
        ("nsys_connections", 48, 0, 8147.4, 8147.4, 0.955),
        ("nsys_free", 4, 0, 8266.2, 8023.6, 0.0),
        ("nsys_legacy", 12, 4, 9979.5, 9944.6, 0.302),
        ("nsys_pageable", 4, 4, 8121.4, 8030.6, 0.0),
        ("nsys_pinned", 4, 4, 2089.4, 2080.8, 0.988),
        ("torch_device_sync", 6, 0, 12289.8, 12035.3, 0.0),
        ("torch_full_grids", 6, 0, 4243.5, 4243.5, 0.038),
        ("torch_graphs", 640, 0, 1820.1, 1542.2, 0.34),
        ("torch_launch_bound", 640, 0, 11866.5, 1933.3, 0.0),
        ("torch_pageable_d2h", 6, 6, 12456.5, 12045.6, 0.0),
        ("torch_pinned_d2h", 6, 6, 6385.5, 6380.3, 0.941),
    ] {
        let row = &analyze(name, "--format csv").exits(0).rows()[0];
        assert_eq!((&*row["origin"], &*row["device"]), ("imported", "0"));
        assert_eq!(
            (number(row, "kernels"), number(row, "copies")),
            (kernels.into(), copies.into()),
            "{name}"
        );
        for (column, expected, digit) in
            [("span_us", span, 0.1), ("busy_us", busy, 0.1), ("overlap", overlap, 0.001)]
        {
            assert!(
                (number(row, column) - expected).abs() <= 0.6 * digit,
                "{name}: {column} is {}",
                row[column]
            );
        }
    }
}

#[test]
fn each_program_gets_the_cause_that_it_was_written_to_have() {
    for (name, cause) in [
        ("nsys_connections", "work_queue"),
        ("nsys_event_sync", "host_sync"),
        ("nsys_event_wait", "event_wait"),
        ("nsys_free", "implicit_sync"),
        ("nsys_full_grids", "sm_full"),
        ("nsys_graph", "none"),
        ("nsys_graph_whole", "none"),
        ("nsys_legacy", "legacy_stream"),
        ("nsys_pageable", "pageable_copy"),
        ("nsys_per_thread", "none"),
        ("nsys_pinned", "none"),
        ("torch_carveout", "carveout"),
        ("torch_copy_engine", "copy_engine"),
        ("torch_device_sync", "host_sync"),
        ("torch_empty_cache", "implicit_sync"),
        ("torch_event_wait", "event_wait"),
        ("torch_full_grids", "sm_full"),
        ("torch_item", "host_sync"),
        ("torch_launch_bound", "launch_bound"),
        ("torch_launch_queue", "launch_queue"),
        ("torch_lazy_loading", "lazy_loading"),
        ("torch_legacy_stream", "legacy_stream"),
        ("torch_pageable_d2h", "pageable_copy"),
        ("torch_pinned_d2h", "none"),
        ("torch_threads", "none"),
    ] {
        assert_eq!(report(name, "")["cause"], cause, "{name}");
    }
}

#[test]
fn a_finding_names_the_kernel_the_call_the_operator_and_the_fix() {
    let text = analyze("torch_pageable_d2h", "--format markdown").exits(0).out;
    for part in ["spin_kernel on stream", "cudaMemcpyAsync (aten::copy", "concbench run pageable_memcpy"] {
        assert!(text.contains(part), "no {part} in {text}");
    }
}

#[test]
fn a_wait_is_observed_only_where_the_trace_names_its_event() {
    let mut trace = parsed("torch_event_wait");
    let events = trace["traceEvents"].as_array_mut().unwrap();
    let field = |part: &str, key: &str| -> Vec<Value> {
        let named = events.iter().filter(|event| event["name"].as_str().unwrap().contains(part));
        named.map(|event| event["args"][key].clone()).collect()
    };
    let streams = field("spin_kernel", "stream");
    let pairs = field("cudaEventRecord", "correlation").into_iter().zip(field("WaitEvent", "correlation"));
    events.extend(pairs.enumerate().map(|(i, (record, wait))| {
        let args = json!({"correlation": wait, "stream": streams[1 - i % 2], "wait_on_stream": streams[i % 2],
                          "wait_on_cuda_event_record_corr_id": record});
        json!({"ph": "X", "cat": "cuda_sync", "args": args})
    }));
    let (blind, named) = (report("torch_event_wait", ""), report_on("t.json", trace.to_string()));
    assert_eq!(
        (&blind["findings"][0]["evidence"], &named["findings"][0]["evidence"]),
        (&json!("inferred"), &json!("observed"))
    );
    let mentions = |report: &Value| report["notes"].to_string().contains("enable_cuda_sync_events");
    assert!(mentions(&blind) && !mentions(&named));
    assert_eq!(report("nsys_event_wait", "")["findings"][0]["evidence"], "observed");
}

#[test]
fn a_stream_is_not_taken_for_blocking_where_the_profiler_left_calls_out() {
    let text = String::from_utf8(unzipped("torch_legacy_stream"))
        .unwrap()
        .replace("cudaDeviceSynchronize", "INVALID");
    assert_ne!(report_on("t.json", text)["cause"].as_str().unwrap(), "legacy_stream");
}

#[test]
fn with_one_stream_the_idle_time_is_accounted_for() {
    let mut trace = parsed("torch_device_sync");
    let events = trace["traceEvents"].as_array_mut().unwrap();
    events
        .iter_mut()
        .filter(|event| event["cat"] == "kernel")
        .for_each(|event| event["args"]["stream"] = json!(7));
    let report = report_on("t.json", trace.to_string());
    assert!(report["notes"].to_string().contains("one stream"), "{report}");
    let path = report["path"].as_array().unwrap().iter();
    let idle: f64 =
        path.filter(|part| part["kind"] != "kernel").map(|part| part["time_us"].as_f64().unwrap()).sum();
    assert!((250.0..260.0).contains(&idle), "{idle}");
}

#[test]
fn a_window_selects_by_time_or_by_range() {
    let trace = "torch_event_wait";
    assert_eq!(report(trace, "--from 1ms --to 7ms")["kernels"], 3);
    assert_eq!(report(trace, "--range stage4")["kernels"], 1);
    assert_eq!(report("torch_pageable_d2h", "--range aten::copy_ --occurrence 6")["copies"], 1);
    analyze(trace, "--range stage9").refuses("did you mean");
    analyze(trace, "--range stage1 --occurrence 2").refuses("only 1 time");
    analyze(trace, "--from 1s").refuses("the window has no GPU work");
    analyze(trace, "--from 2ms --to 1ms").refuses("before");
}

#[test]
fn each_device_has_a_row_and_impossible_records_are_counted() {
    let sandbox = Sandbox::new();
    let events =
        json!([kernel(0, 1, 10, 100), kernel(0, 2, 60, 100), kernel(3, 1, 10, 30), kernel(3, 1, 90, -5)]);
    sandbox.write("t.json", events.to_string());
    let all = sandbox.rows("analyze t.json");
    let figures: Vec<_> =
        all.iter().map(|row| (&*row["device"], &*row["span_us"], &*row["overlap"])).collect();
    assert_eq!(figures, [("0", "150", "0.5"), ("3", "30", "0")]);
    assert!(all[1]["warnings"].contains("1 record had impossible times"));
    assert_eq!(sandbox.rows("analyze t.json --device 3"), all[1..]);
    sandbox.run("analyze t.json --device 1").refuses("these have: 0, 3");
}

#[test]
fn nsys_processes_keep_their_own_correlations_and_ranges() {
    let (sandbox, name) = (Sandbox::new(), "two ?#%.sqlite");
    sandbox.write(name, unzipped("nsys_pageable"));
    let path = sandbox.path(name);
    // A second process does the same on device 1, a second later, with the same correlations.
    let mut sql = "CREATE TABLE NVTX_EVENTS (start, end, text, globalTid);
        INSERT INTO NVTX_EVENTS SELECT start, end, 'fetch, op_id = 7', globalTid FROM CUPTI_ACTIVITY_KIND_RUNTIME;"
        .to_owned();
    let on_device = "globalPid = globalPid + (1 << 24), deviceId = 1";
    for (table, change) in
        [("KERNEL", on_device), ("MEMCPY", on_device), ("RUNTIME", "globalTid = globalTid + (1 << 24)")]
    {
        sql += &format!(
            "CREATE TEMP TABLE t AS SELECT * FROM CUPTI_ACTIVITY_KIND_{table};
             UPDATE t SET start = start + 1000000000, end = end + 1000000000, {change};
             INSERT INTO CUPTI_ACTIVITY_KIND_{table} SELECT * FROM t; DROP TABLE t;"
        );
    }
    rusqlite::Connection::open(&path).unwrap().execute_batch(&sql).unwrap();
    for (device, culprit) in [("0", "cudaMemcpyAsync (fetch)"), ("1", "cudaMemcpyAsync")] {
        let ran = Ran::of(sandbox.command(&format!("analyze --format json --device {device}")).arg(&path));
        assert_eq!(ran.exits(0).json()[0]["findings"][0]["culprit"], culprit);
    }
}

#[test]
fn the_encoding_and_the_name_do_not_matter() {
    // It is larger than one piece of the reader, in every encoding.
    let text = format!(
        "\u{feff}{}",
        String::from_utf8(unzipped("torch_launch_bound")).unwrap().replace('\n', "\r\n")
    );
    let wide = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let expected = report("torch_launch_bound", "");
    assert!(expected["findings"][0].is_object(), "{expected}");
    for contents in [text.clone().into_bytes(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
        assert_eq!(report_on("t.sqlite", contents)["findings"], expected["findings"]);
    }
}

#[test]
fn a_value_may_be_cut_anywhere_by_the_end_of_a_piece() {
    let tail = r#""n": -12.5e+3, "traceEvents": [{"x": [1.5, true], "ph": "X", "cat": "kernel", "ts": 1.25, "dur": 20.5}]}"#;
    for shift in 0..tail.len() {
        let text = format!("{{{}{tail}", " ".repeat((256 << 10) - 1 - shift));
        assert_eq!(report_on("t.json", text)["span_us"], 20.5, "shift {shift}");
    }
}

#[test]
fn what_is_not_a_whole_trace_is_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    let (json, sqlite) = (unzipped("torch_item"), unzipped("nsys_free"));
    let zipped = zipped("torch_item");
    let cases: [(&str, &[u8], &str); 9] = [
        ("report.nsys-rep", b"anything", "nsys export --type sqlite"),
        ("empty.json", b"", "it is empty"),
        ("notes.json", b"hello", "neither a PyTorch profiler trace"),
        ("other.json", b"{\"a\": 1}", "no `traceEvents`"),
        ("cpu.json", b"{\"traceEvents\": []}", "no GPU work"),
        ("cut.json", &json[..json.len() / 2], "cut off"),
        ("cut.json.gz", &zipped[..zipped.len() - 4], "cut off"),
        ("cut.sqlite", &sqlite[..sqlite.len() - 100], "cut off"),
        ("twice.json", &json.repeat(2), "more after the trace"),
    ];
    for (name, contents, why) in cases {
        sandbox.write(name, contents);
        sandbox.run(&format!("analyze {name}")).refuses(why);
    }
    rusqlite::Connection::open(sandbox.path("other.sqlite"))
        .unwrap()
        .execute_batch("CREATE TABLE t (a)")
        .unwrap();
    sandbox.run("analyze other.sqlite").refuses("not an Nsight Systems export");
    sandbox.run("analyze absent.json").refuses("cannot read");
}

#[test]
fn absurd_numbers_never_panic() {
    let sandbox = Sandbox::new();
    let absurd = [
        json!(0),
        json!(-1),
        json!(i64::MAX),
        json!(i64::MIN),
        json!(1e300),
        json!(2e15),
        json!(u32::MAX),
        json!(7),
    ];
    fn damage(value: &mut Value, rng: &mut fastrand::Rng, absurd: &[Value]) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| damage(item, rng, absurd)),
            Value::Object(fields) => fields.values_mut().for_each(|field| damage(field, rng, absurd)),
            Value::Number(_) if rng.u32(0..25) == 0 => *value = rng.choice(absurd).unwrap().clone(),
            _ => {}
        }
    }
    let mut drafted = 0;
    for seed in 0..200 {
        let name = ["torch_event_wait", "torch_full_grids", "torch_item", "torch_threads"][seed % 4];
        let mut trace = parsed(name);
        damage(&mut trace, &mut fastrand::Rng::with_seed(seed as u64), &absurd);
        sandbox.write("t.json", trace.to_string());
        let ran = sandbox.run("analyze t.json --draft draft.toml");
        assert!(matches!(ran.code, Some(0 | 2)), "seed {seed}: {}", ran.err);
        drafted += usize::from(ran.code == Some(0));
    }
    assert!(drafted >= 20, "only {drafted} traces got as far as a draft");
}

#[test]
fn the_page_has_the_findings_and_never_replaces_the_trace() {
    let sandbox = Sandbox::new();
    sandbox.write("t.json", unzipped("torch_item"));
    sandbox.write("page.html", "");
    sandbox.run("analyze t.json --html page.html").exits(0);
    assert!(sandbox.read("page.html").contains("cudaStreamSynchronize"));
    std::os::unix::fs::symlink(sandbox.path("t.json"), sandbox.path("link")).unwrap();
    for option in ["--html", "--draft"] {
        sandbox.run(&format!("analyze t.json {option} link")).refuses("the trace itself");
    }
    assert_eq!(sandbox.read("t.json").as_bytes(), unzipped("torch_item"));
}
