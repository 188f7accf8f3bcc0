//! Traces with a damaged event, odd spellings, or another tool's format.

use serde_json::json;

use crate::{
    common::{Sandbox, assert_has},
    made_up::{CALLS, KERNELS, analyze, call, database, export, kernel, reports},
};

fn two_streams() -> Vec<String> {
    let events = [
        call(1, "cudaLaunchKernel", 1, 0, 5),
        kernel(0, 13, 1, 10, 2000),
        call(1, "cudaLaunchKernel", 2, 6, 5),
        kernel(0, 17, 2, 14, 2000),
    ];
    events.iter().map(ToString::to_string).collect()
}

const DAMAGED: [&str; 14] = [
    r#"{"ph": "X", "cat": "python_function", "name": "<eval>{"device": "cpu"}(1): forward", "args": {}}"#,
    r#"{"ph": "X", "cat": "cpu_op", "name": "a 5" disk", "ts": 1, "dur": 1}"#,
    r#"{"ph": "X", "cat": "cpu_op", "name": "f([{"name": "x"}, {"name": "y"}])", "ts": 1, "dur": 1}"#,
    r#"{"ph": "X", "cat": "cpu_op", "name": "C:\Users\", "ts": 1, "dur": 1}"#,
    r#"{"ph": "X", "cat": "gpu_memset", "args": {"grid": [1, 1, 1], "Process Group Description": ,"x":1}}"#,
    r#"{"ph": "X", "cat": "gpu_memset", "args": {"memory bandwidth (GB/s)": inf}}"#,
    r#"{"ph": "X", "cat": "kernel", "ts": NaN, "dur": 1}"#,
    r#"{"ph": "X", "cat": "kernel", "name": null, "args": 5}"#,
    r#"{"ph": "X", "cat": "kernel", "args": {"stream": 7}"#,
    r#"{"ph": "X", "cat": "kernel", "ts": "#,
    r#"{"ph": "X", "cat": "kernel", "ts": 1, "dur": 1, "args": {"device": 0, "stream": "?"}}"#,
    r#"{"cat": "kernel", "ts": 1, "dur": 1, "args": {"device": 0, "stream": 9}}"#,
    "null",
    "\0\0\0\0",
];

#[test]
fn a_damaged_event_costs_only_itself_wherever_it_stands() {
    for damaged in DAMAGED {
        for position in [0, 2, 4] {
            let mut events = two_streams();
            events.insert(position, damaged.to_owned());
            let events = events.join(",\n");
            let text = format!(r#"{{"traceEvents": [{events}], "deviceProperties": [{{"name": "Last"}}]}}"#);
            let report = reports(&text)[0].take();
            assert_eq!((&report["kernels"], &report["verdict"]), (&json!(2), &json!("concurrent")), "{text}");
            assert_has(&report.to_string(), &["left out 1 damaged event", "Last"]);
            assert_eq!(reports(format!("[{events}]"))[0]["kernels"], 2, "{events}");
        }
    }
}

#[test]
fn an_event_with_an_open_bracket_does_not_swallow_the_rest() {
    let events = two_streams().join(",");
    let text = format!(r#"{{"traceEvents": [{{"ph": "X", "args": {{"grid": [1, {events}]}}"#);
    assert_eq!(reports(text)[0]["kernels"], 2);
}

#[test]
fn a_stray_bracket_does_not_end_the_events() {
    for stray in ["]", r#"{"ph": "i", "name": "a"}], "pid": 1}"#, r#"{"ph": "i", "name": "a"}]b", "pid": 1}"#]
    {
        let mut events = two_streams();
        events.insert(2, stray.to_owned());
        let events = events.join(",");
        for text in [format!("[{events}]"), format!(r#"{{"traceEvents": [{events}], "traceName": "a"}}"#)] {
            let report = reports(&text)[0].take();
            assert_eq!(report["kernels"], 2, "{text}");
            assert_has(&report["warnings"].to_string(), &["1 damaged event"]);
        }
    }
}

#[test]
fn damaged_events_are_counted_across_pieces_of_the_file() {
    let pair = format!("{},{},{}", DAMAGED[0], DAMAGED[4], call(1, "cudaGetDevice", 9, 1, 1));
    let text = format!("[{},{}]", vec![pair; 3000].join(","), two_streams().join(","));
    let warnings = reports(text)[0]["warnings"].to_string();
    assert_has(&warnings, &["left out 6000 damaged events", "3000 of them GPU work", "at byte 1:"]);
}

#[test]
fn damage_that_would_take_quadratic_time_is_refused() {
    analyze(format!("[{}", r#"{"x": ["#.repeat(200_000))).refuses("too many places");
}

#[test]
fn damaged_metadata_costs_only_itself() {
    let events = format!(r#""traceEvents": [{}]"#, two_streams().join(","));
    for damaged in [r#""traceName": "C:\Users\a.json""#, r#""distributedInfo": {"backend": , "rank": 0}"#] {
        for text in [format!("{{{damaged}, {events}}}"), format!("{{{events}, {damaged}}}")] {
            assert_has(&reports(text)[0]["warnings"].to_string(), &["1 damaged part"]);
        }
    }
}

#[test]
fn one_stray_time_stamp_costs_one_record() {
    let text = format!("[{},{}]", two_streams().join(","), kernel(0, 13, 9, 1_700_000_000_000_000, 5));
    let report = reports(text)[0].take();
    assert_eq!(report["span_us"], 2004.0);
    assert_has(&report["warnings"].to_string(), &["1 record had impossible times"]);
}

#[test]
fn a_damaged_row_costs_only_itself() {
    let whole = format!("{CALLS} (0, 5, 1, 1), (6, 9, 2, 1); {KERNELS} (10, 900, 7, 1), (900, 2000, 7, 2)");
    for damaged in [
        format!("{KERNELS} (10, 2000, NULL, 3)"),
        format!("{KERNELS} (10, 2000, 'seven', 3)"),
        "INSERT INTO kernels (start, end, streamId, deviceId) VALUES (10, 2000, 7, NULL)".to_owned(),
        "INSERT INTO kernels (start, end, streamId, globalPid) VALUES (10, 2000, 7, x'00')".to_owned(),
        "INSERT INTO copies (start, end, streamId) VALUES (10, 2000, 9)".to_owned(),
        format!("{CALLS} (20, 30, 3, 99)"),
    ] {
        let reports = reports(export(&format!("{whole}; {damaged}")));
        assert_eq!((&reports[0]["kernels"], &reports[0]["verdict"]), (&json!(2), &json!("serialized")));
        assert_has(&reports[0]["warnings"].to_string(), &["left out 1 damaged event"]);
    }
}

#[test]
fn a_whole_number_may_have_a_point() {
    let clean = format!("[{}]", two_streams().join(","));
    let mut floats = clean.replace("[1,1,1]", "[1.0,1.0,1.0]");
    for id in [":13", ":17", "\"correlation\":1", "\"correlation\":2", "\"device\":0"] {
        floats = floats.replace(id, &format!("{id}.0"));
    }
    let [mut of_floats, of_clean] = [floats, clean].map(reports);
    of_floats[0]["provenance"]["date"] = of_clean[0]["provenance"]["date"].clone();
    assert_eq!(of_floats, of_clean);
    let sql = format!("{KERNELS} (10, 2000, 13.0, 1), (10.0, 2000.0, '17', 2)");
    assert_eq!(reports(export(&sql))[0]["verdict"], "concurrent");
}

#[test]
fn labels_are_never_blank_or_negative() {
    let mut events = [
        call(1, "cudaLaunchKernel", 1, 0, 5),
        call(1, "cudaDeviceSynchronize", 2, 30, 85),
        kernel(0, 7, 1, 10, 100),
    ];
    events[0]["tid"] = json!("loader");
    events[1]["tid"] = json!(-2);
    events[2]["name"] = json!("");
    let sandbox = Sandbox::new();
    sandbox.write("t.json", json!({"deviceProperties": [{"name": " "}], "traceEvents": events}).to_string());
    sandbox.run("analyze t.json --html page.html").exits(0).says("an unnamed GPU");
    assert_has(&sandbox.read("page.html"), &["thread loader", "thread #2", "an unnamed kernel"]);
}

#[test]
fn another_tools_file_is_named_with_what_to_do() {
    let xla = r#"{"traceEvents": [{"ph": "M", "name": "process_name", "args": {"name": "/device:GPU:0"}}]}"#;
    let autograd = r#"[{"ph": "X", "name": "add", "pid": "CUDA functions"}]"#;
    let sandbox = Sandbox::new();
    for (name, contents, format, advice) in [
        ("a.json", xla.into(), "XLA", "nsys profile"),
        ("a.xplane.pb", b"\n\x05".to_vec(), "XLA", "nsys profile"),
        ("a.nvvp", database("CREATE TABLE StringTable (value)"), "nvprof", "nsys profile"),
        ("a.log", b"==812== NVPROF is profiling".to_vec(), "nvprof", "nsys profile"),
        ("a.db", database("CREATE TABLE rocpd_op (id)"), "rocprof", "PyTorch"),
        ("a", b"NVR\0".to_vec(), "Nsight Compute", "nsys profile"),
        ("b.json", autograd.into(), "autograd", "torch.profiler"),
        ("c.json", b"{\"Type\": 79}\n{\"Type\": 48}".to_vec(), "lines of JSON", "--type sqlite"),
        ("d.json", br#"[{"ph": "X", "cat": "fee"}]"#.to_vec(), "Chrome trace", "nsys profile"),
        ("a.zip", b"PK\x03\x04".to_vec(), "zip", "Unpack"),
    ] {
        sandbox.write(name, contents);
        sandbox.run(&format!("analyze {name}")).refuses(format).says(advice);
    }
}

#[test]
fn a_capture_speaks_for_itself() {
    let said =
        "INSERT INTO DIAGNOSTIC_EVENT VALUES (1, 'Started.'), (2, 'No NVTX events.'), (3, 'CUPTI failed.')";
    let ran = analyze(export(said)).refuses("CUPTI failed.");
    assert!(!ran.err.contains("Started") && !ran.err.contains("Record with"), "{}", ran.err);
    let warnings = reports(export(&format!("{said}; {KERNELS} (0, 9, 7, 1)")))[0]["warnings"].to_string();
    assert!(warnings.contains("CUPTI failed.") && !warnings.contains("NVTX"), "{warnings}");
}

#[test]
fn calls_with_no_work_are_not_told_to_trace_cuda() {
    let sql = "INSERT INTO calls (start, end, correlationId, nameId) VALUES (0, 4, 1, 1), (5, 9, 2, 1)";
    let ran = analyze(export(sql)).refuses("CUDA was traced, and the program submitted work in 2 calls");
    assert!(!ran.err.contains("--trace"), "{}", ran.err);
}

#[test]
fn an_older_export_gives_its_gpu_s_name_and_limits() {
    let sql = format!(
        "DROP TABLE TARGET_INFO_GPU;
         CREATE TABLE TARGET_INFO_GPU (vmId, deviceId, name, busLocation, isDiscrete);
         INSERT INTO TARGET_INFO_GPU VALUES (0, 0, 'GeForce RTX 3080', '0000:01:00.0', 1);
         CREATE TABLE TARGET_INFO_CUDA_GPU (deviceId, numMultiprocessors, maxWarpsPerMultiprocessor,
             computeCapabilityMajor, computeCapabilityMinor);
         INSERT INTO TARGET_INFO_CUDA_GPU VALUES (0, 68, 48, 8, 6);
         {KERNELS} (0, 9, 7, 1)"
    );
    let sandbox = Sandbox::new();
    sandbox.write("trace", export(&sql));
    sandbox.run("analyze trace --out saved").exits(0).says("RTX 3080");
    assert_has(&sandbox.json("saved/trace.json").to_string(), &[r#""sms":68"#]);
}
