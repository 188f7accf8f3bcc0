//! Drafts of the recorded traces, run in the model.

use serde_json::{Value, json};

use crate::{
    common::{Row, Sandbox, number},
    fixture,
    made_up::{CALLS, KERNELS, call, export, kernel},
    with_fixtures,
};

/// A trace's row, and its draft's text and rows.
fn drafted(name: &str, options: &str) -> (Row, String, Vec<Row>) {
    let sandbox = with_fixtures();
    let traced = sandbox.rows(&format!("analyze {} --draft draft.toml {options}", fixture(name))).remove(0);
    (traced, sandbox.read("draft.toml"), sandbox.rows("run draft.toml --backend model"))
}

fn span(rows: &[Row], variant: &str) -> f64 {
    number(
        rows.iter().find(|row| row["variant"] == variant).unwrap_or_else(|| panic!("no {variant}")),
        "span_us",
    )
}

fn is_near(a: f64, b: f64) -> bool {
    (a / b - 1.0).abs() <= 0.15
}

/// The draft of a made-up trace, and its rows.
fn draft_of(trace: impl AsRef<[u8]>) -> (String, Vec<Row>) {
    let sandbox = Sandbox::new();
    sandbox.write("trace", trace);
    sandbox.run("analyze trace --draft draft.toml").exits(0);
    (sandbox.read("draft.toml"), sandbox.rows("run draft.toml --backend model"))
}

/// Holds each variant against the gain that its `about` quotes from the trace's replay.
fn assert_gains_as_replayed(name: &str, text: &str, rows: &[Row]) {
    let variants: Vec<&str> = text.split("[[variants]]").skip(1).collect();
    assert_eq!(variants.len(), rows.len());
    for (variant, row) in variants.into_iter().zip(rows).skip(1) {
        let fix = &row["variant"];
        if !fix.starts_with("combined") {
            let quoted = variant.split_once("replay predicts ").unwrap().1.split_once('×').unwrap().0;
            let gain = number(row, "vs_first");
            assert!(is_near(gain, quoted.parse().unwrap()), "{name}: {fix} gains {gain}, not {quoted}");
        }
    }
}

#[test]
fn a_draft_repeats_its_trace_and_its_fix_gains() {
    for (name, fix) in [
        ("nsys_connections", Some("more_connections")),
        ("nsys_event_sync", Some("no_sync")),
        ("nsys_event_wait", None),
        ("nsys_free", Some("no_free")),
        ("nsys_full_grids", None),
        ("nsys_graph", None),
        ("nsys_per_thread", None),
        ("nsys_legacy", Some("non_blocking")),
        ("nsys_pageable", Some("pinned")),
        ("nsys_pinned", None),
        ("torch_device_sync", Some("no_sync")),
        ("torch_empty_cache", Some("no_free")),
        ("torch_event_wait", None),
        ("torch_full_grids", None),
        ("torch_graphs", None),
        ("torch_item", Some("no_sync")),
        ("torch_launch_bound", Some("graph")),
        ("torch_launch_queue", Some("graph")),
        ("torch_legacy_stream", Some("non_blocking")),
        ("torch_legacy_stream", Some("own_stream")),
        ("torch_pageable_d2h", Some("pinned")),
        ("torch_threads", None),
    ] {
        let (traced, text, rows) = drafted(name, "");
        assert_gains_as_replayed(name, &text, &rows);
        assert_eq!(rows[0]["variant"], "as_traced");
        for column in ["verdict", "cause", "kernels", "copies"] {
            assert_eq!(rows[0][column], traced[column], "{name}: {column}");
        }
        let as_traced = span(&rows, "as_traced");
        assert!(is_near(as_traced, number(&traced, "span_us")), "{name}: {as_traced}");
        assert!(fix.is_none_or(|fix| 1.5 * span(&rows, fix) < as_traced), "{name}");
    }
}

/// A draft's copies take the time of the machine that runs it, and not the traced one.
const WITH_OTHER_COPY_RATES: [&str; 1] = ["pageable_batches.json.gz"];

#[test]
fn a_draft_of_every_real_program_gains_as_its_replay_does() {
    let sandbox = with_fixtures();
    let mut checked = 0;
    for folder in ["traces/workloads", "traces/programs", "traces/native"] {
        for entry in std::fs::read_dir(sandbox.path(folder)).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            if name.ends_with(".gz") && !WITH_OTHER_COPY_RATES.contains(&name.as_str()) {
                sandbox.run(&format!("analyze {folder}/{name} --draft {name}.toml")).exits(0);
                let rows = sandbox.rows(&format!("run {name}.toml --backend model"));
                assert_gains_as_replayed(&name, &sandbox.read(&format!("{name}.toml")), &rows);
                checked += 1;
            }
        }
    }
    assert!(checked >= 27, "{checked}");
}

#[test]
fn pinning_in_a_draft_gives_what_pinning_the_program_gave() {
    for (pageable, pinned) in [("nsys_pageable", "nsys_pinned"), ("torch_pageable_d2h", "torch_pinned_d2h")] {
        let real = number(&with_fixtures().rows(&format!("analyze {}", fixture(pinned)))[0], "span_us");
        assert!(is_near(span(&drafted(pageable, "").2, "pinned"), real), "{pageable}");
    }
}

#[test]
fn a_draft_is_short_and_private_and_states_its_assumptions() {
    let (_, text, _) = drafted("torch_launch_bound", "");
    // 640 operations, written once as traced and once as a graph for each of their four streams.
    assert!(text.lines().count() < 110 && text.contains("repeat = "), "{text}");
    assert!(!text.contains("sgemm") && text.contains("Assumes that the data allows it"), "{text}");
    assert!(drafted("torch_launch_bound", "--kernel-names").1.contains("sgemm"));
    assert!(drafted("torch_threads", "").1.contains("threads = 2, as"));
}

#[test]
fn a_draft_has_only_the_window() {
    assert_eq!(drafted("torch_item", "--to 5ms").2[0]["kernels"], "3");
}

#[test]
fn what_an_experiment_cannot_hold_is_refused_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    let minute = json!([{"ph": "X", "cat": "kernel", "name": "k", "ts": 1, "dur": 60_000_000}]);
    sandbox.write("t.json", minute.to_string());
    sandbox.write("draft.toml", "");
    sandbox.run("analyze t.json").exits(0);
    sandbox.run("analyze t.json --draft draft.toml").exits(2).says("Pick a window").says("gpu0");
    assert_eq!(sandbox.read("draft.toml"), "");
}

#[test]
fn uploads_overlap_in_their_own_stream_and_a_slow_loader_moves_off_the_thread() {
    let mut events: Vec<Value> = Vec::new();
    for round in 0..6 {
        let id = 2 * round + 1;
        let start = 5000 * i64::from(round);
        events.push(call(1, "cudaMemcpyAsync", id, start, 5));
        events.push(json!({"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy HtoD (Pinned -> Device)",
            "ts": start + 8, "dur": 1000, "args": {"device": 0, "stream": 7, "correlation": id, "bytes": 55_000_000}}));
        events.push(call(1, "cudaLaunchKernel", id + 1, start + 10, 5));
        events.push(kernel(0, 7, id + 1, start + 1010, 1000));
    }
    let (text, rows) = draft_of(json!(events).to_string());
    assert_gains_as_replayed("loader", &text, &rows);
    assert!(is_near(span(&rows, "as_traced"), 27_000.0), "{text}");
    assert!(is_near(span(&rows, "copy_stream"), 27_000.0), "{text}");
    assert!(is_near(span(&rows, "host_work"), 12_000.0), "{text}");
    assert!(is_near(span(&rows, "combined"), 7000.0), "{text}");
}

#[test]
fn a_graph_keeps_the_fence_of_the_legacy_stream() {
    let (_, _, rows) = drafted("nsys_legacy", "");
    assert!(is_near(span(&rows, "graph"), span(&rows, "as_traced")));
}

#[test]
fn timing_events_in_the_legacy_stream_do_not_keep_other_streams_out_of_a_graph() {
    let (text, rows) = draft_of(export(&format!(
        "INSERT INTO StringIds VALUES (4, 'cudaEventRecord_v3020'), (5, 'cudaEventSynchronize_v3020');
         {CALLS} (0, 5, 1, 1), (100, 105, 2, 1), (200, 205, 3, 1), (300, 305, 4, 1), (310, 312, 5, 4), (315, 345, 6, 5);
         {KERNELS} (10, 40, 13, 1), (110, 140, 14, 2), (210, 240, 13, 3), (310, 340, 14, 4);
         CREATE TABLE CUPTI_ACTIVITY_KIND_CUDA_EVENT (deviceId, contextId, streamId, correlationId, globalPid, eventId);
         INSERT INTO CUPTI_ACTIVITY_KIND_CUDA_EVENT VALUES (0, 1, 7, 5, 16777216, 1);
         CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION
             (start, end, deviceId, contextId, streamId, correlationId, globalPid, syncType, eventId);
         INSERT INTO CUPTI_ACTIVITY_KIND_SYNCHRONIZATION VALUES (316000, 344000, 0, 1, 4294967295, 6, 16777216, 1, 1);
         CREATE TABLE TARGET_INFO_CUDA_STREAM (streamId, processId, contextId, priority, flag);
         INSERT INTO TARGET_INFO_CUDA_STREAM VALUES (7, 1, 1, 0, 3), (13, 1, 1, 0, 1), (14, 1, 1, 0, 1)"
    )));
    assert!(text.contains(r#"record = "e0", stream = "legacy""#), "{text}");
    assert!(3.0 * span(&rows, "graph") < span(&rows, "as_traced"), "{text}");
}

#[test]
fn a_wait_with_no_known_cause_is_kept_in_a_stream_and_in_a_graph() {
    let kernels = |second| [kernel(0, 7, 1, 10, 1000), kernel(0, 7, second, 51_010, 1000)];
    let launches = vec![call(1, "cudaLaunchKernel", 1, 0, 5), call(1, "cudaLaunchKernel", 2, 10, 5)];
    let graph = vec![call(1, "cudaGraphLaunch", 1, 0, 5)];
    for (mut events, second) in [(launches, 2), (graph, 1)] {
        events.extend(kernels(second));
        let (text, rows) = draft_of(json!(events).to_string());
        assert!(is_near(span(&rows, "as_traced"), 52_000.0), "{text}");
        assert!(
            text.contains("as_traced should take 52.0 ms") && text.contains("waited for 50.0 ms"),
            "{text}"
        );
    }
}

#[test]
fn a_kernel_that_loads_inside_its_launch_can_be_preloaded() {
    let (text, rows) = draft_of(export(&format!(
        "INSERT INTO StringIds VALUES (4, 'cuModuleGetLoadingMode');
         {CALLS} (0, 1, 1, 4), (5, 10, 2, 2), (20, 220, 3, 1), (225, 230, 4, 1), (232, 237, 5, 1), (239, 244, 6, 1);
         {KERNELS} (225, 230, 13, 3), (233, 238, 14, 4), (240, 245, 13, 5), (247, 252, 14, 6);
         INSERT INTO copies (start, end, streamId, correlationId, copyKind, bytes) VALUES (12, 60, 13, 2, 1, 2097152)"
    )));
    assert!(3.0 * span(&rows, "preloaded") < span(&rows, "as_traced"), "{text}");
}

#[test]
fn the_wait_of_the_gpu_for_a_load_is_kept_until_it_is_preloaded() {
    let (traced, text, rows) = drafted("torch_lazy_loading", "");
    assert!(is_near(span(&rows, "as_traced"), number(&traced, "span_us")), "{text}");
    assert!(1.5 * span(&rows, "preloaded") < span(&rows, "as_traced"), "{text}");
}

#[test]
fn a_draft_says_when_its_copies_take_another_time() {
    assert!(drafted("torch_copy_engine", "").1.contains("Uploads and downloads took"));
    assert!(!drafted("nsys_pinned", "").1.contains("Uploads and downloads took"));
}
