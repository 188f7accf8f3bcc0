//! What a program's owner is told to change, and what that is said to gain.

use serde_json::{Value, json};

use crate::{
    common::{Sandbox, assert_has, number, unwrapped},
    fixture,
    made_up::{CALLS, KERNELS, call, export, file, kernel, printed, range, reports},
    with_fixtures,
};

const LOADER: &str = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__";

fn upload(stream: u32, correlation: u32, start: i64, length: i64, bytes: u64) -> Value {
    json!({"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy HtoD (Pinned -> Device)", "pid": 0, "tid": stream,
           "ts": start, "dur": length,
           "args": {"device": 0, "stream": stream, "correlation": correlation, "bytes": bytes}})
}

/// Four steps, in each of which the host is in the range `name(step)` for `loading` µs, and then waits for a
/// kernel of 10 ms.
fn training(loading: i64, name: fn(u32) -> String) -> String {
    let mut events = Vec::new();
    for step in 0..4 {
        let start = i64::from(step) * (loading + 10_100);
        let launch = start + loading + 20;
        events.extend([
            range(&format!("ProfilerStep#{step}"), start, loading + 10_090),
            range("train_step", start + 2, loading + 10_080),
            range(&name(step), start + 5, loading),
            range("aten::stack", start + 10, loading * 3 / 4),
            call(1, "cudaLaunchKernel", 2 * step + 1, launch, 5),
            kernel(0, 7, 2 * step + 1, launch + 10, 10_000),
            call(1, "cudaStreamSynchronize", 2 * step + 2, launch + 8, 10_010),
        ]);
    }
    file(events)
}

fn slow_loader() -> String {
    training(50_000, |_| LOADER.to_owned())
}

#[test]
fn a_slow_loader_is_named_and_its_fix_comes_first() {
    let text = printed(slow_loader(), "");
    let first_lines: Vec<&str> = text.lines().take(8).collect();
    assert_has(&first_lines.join("\n"), &[&format!("{LOADER}: 4.7"), "Predicted for host_work"]);
    for text in [text, printed(slow_loader(), "--format markdown").replace('\\', "")] {
        assert_has(&text, &["3 times, 150 ms)", "num_workers="]);
        assert!(!text.contains("graph") && !text.contains("ProfilerStep"), "{text}");
    }
}

#[test]
fn numbered_ranges_are_one_place_and_a_whole_step_is_none() {
    assert_has(
        &printed(training(50_000, |step| format!("load {step}")), ""),
        &["load N (host code, 3 times, 150 ms)"],
    );

    let mut events = vec![range("ProfilerStep#1", 0, 30_000)];
    for (launch, start) in [(1, 10), (2, 20_000)] {
        events.extend([call(1, "cudaLaunchKernel", launch, start, 5), kernel(0, 7, launch, start + 10, 100)]);
    }
    assert_has(&printed(file(events), ""), &["in no named range (host code, once, 20.0 ms)"]);
}

#[test]
fn rows_have_the_fixes_and_the_replays_error() {
    let report = &reports(slow_loader())[0];
    let gains: Vec<f64> =
        report["fixes"].as_array().unwrap().iter().map(|fix| fix["gain"].as_f64().unwrap()).collect();
    assert!(gains.len() > 1 && gains.is_sorted_by(|a, b| a >= b), "{gains:?}");
    let best = &report["fixes"][0];
    assert_eq!((&report["fix"], &report["gain"]), (&json!("host_work"), &best["gain"]));
    let span = report["replay"]["span_us"].as_f64().unwrap();
    assert!((span / best["span_us"].as_f64().unwrap() - gains[0]).abs() < 1e-3);
    assert!(report["replay"]["error"].as_f64().unwrap().abs() < 0.02);

    let rows = with_fixtures().rows(&format!("analyze {}", fixture("torch_full_grids")));
    assert_eq!((rows[0]["fix"].as_str(), number(&rows[0], "gain")), ("none", 1.0));
}

#[test]
fn a_wait_that_a_side_stream_inherits_counts_once_for_its_root() {
    let report = &reports(file(vec![
        call(1, "cudaLaunchKernel", 1, 0, 5),
        kernel(0, 9, 1, 10, 10),
        call(1, "cudaLaunchKernel", 2, 10, 5),
        kernel(0, 7, 2, 20, 100),
        call(1, "cudaLaunchKernel", 3, 45, 5),
        kernel(0, 7, 3, 30_000, 100),
        call(1, "cudaEventRecord", 4, 55, 2),
        call(1, "cudaStreamWaitEvent", 5, 60, 2),
        call(1, "cudaLaunchKernel", 6, 65, 5),
        kernel(0, 9, 6, 30_103, 97),
    ]))[0];
    let causes: Vec<_> = report["findings"].as_array().unwrap().iter().map(|one| &one["cause"]).collect();
    assert_eq!(causes, ["unknown"]);
}

#[test]
fn a_finding_promises_no_gain_of_its_own() {
    let mut events = Vec::new();
    for step in 0..4 {
        let start = 10_000 * i64::from(step);
        events.extend([
            call(1, "cudaLaunchKernel", 2 * step + 1, start, 5),
            kernel(0, 7, 2 * step + 1, start + 10, 5990),
            call(1, "cudaLaunchKernel", 2 * step + 2, start + 5990, 5),
            kernel(0, 9, 2 * step + 2, start + 6000, 3000),
        ]);
    }
    let trace = file(events);
    let report = &reports(&trace)[0];
    let sentence = report["findings"][0]["text"].as_str().unwrap();
    assert!(sentence.contains("[launch_bound") && !sentence.contains("gain") && !sentence.contains("cost"));
    let predicted = format!("gain {:.2}× predicted for host_work", report["gain"].as_f64().unwrap());
    assert_has(&printed(trace, ""), &[&predicted]);
}

#[test]
fn a_sync_between_long_kernels_gains_nothing() {
    let mut events = Vec::new();
    for step in 0..6 {
        let start = 5020 * i64::from(step);
        events.extend([
            call(1, "cudaLaunchKernel", 2 * step + 1, start, 5),
            kernel(0, 7, 2 * step + 1, start + 10, 5000),
            call(1, "cudaStreamSynchronize", 2 * step + 2, start + 8, 5007),
        ]);
    }
    assert_has(
        &printed(file(events), ""),
        &[
            "Kernels keep the GPU busy for 100% of a step, most of all k",
            "No fix is predicted",
            "to gain alone: no_sync (1.00×)",
        ],
    );
}

#[test]
fn a_small_upload_behind_a_large_one_is_told_as_latency() {
    let trace = file(vec![
        call(1, "cudaLaunchKernel", 1, 0, 5),
        kernel(0, 20, 1, 10, 200_000),
        call(1, "cudaMemcpyAsync", 2, 10, 5),
        upload(21, 2, 20, 5000, 256 << 20),
        call(1, "cudaMemcpyAsync", 3, 20, 5),
        upload(22, 3, 5022, 2, 4096),
    ]);
    let report = &reports(&trace)[0];
    assert_eq!((&report["cause"], &report["latency"]["cause"]), (&json!("none"), &json!("copy_engine")));
    assert_has(
        &printed(trace, ""),
        &["1. latency", "the 4KiB h2d copy on stream 22 was ready but waited 5.00 ms"],
    );
}

#[test]
fn a_module_that_the_program_loads_itself_needs_a_warm_up() {
    let trace = export(&format!(
        "INSERT INTO StringIds VALUES (4, 'cuModuleLoadData');
         {CALLS} (0, 5, 1, 1), (20, 1020, 2, 4), (1030, 1035, 3, 1);
         {KERNELS} (10, 20, 7, 1), (1040, 1050, 7, 3)"
    ));
    for options in ["--verbose", "--format json"] {
        let text = unwrapped(&printed(&trace, options));
        assert!(text.contains("warm up") && !text.contains("EAGER"), "{text}");
    }
}

#[test]
fn advice_is_in_the_programs_own_terms() {
    let sandbox = with_fixtures();
    let text = |name| sandbox.run(&format!("analyze {}", fixture(name))).exits(0).out;
    assert_has(
        &text("torch_pageable_d2h"),
        &["pin_memory=True", "pinned downloads at", "From the profile of"],
    );
    assert_has(&text("nsys_pageable"), &["cudaMallocHost"]);
    assert_has(&text("torch_launch_bound"), &["torch.cuda.graph", "overstated", "--unprofiled"]);
}

#[test]
fn a_replay_that_is_far_off_or_blind_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write("t", slow_loader());
    assert!(!sandbox.run("analyze t --out saved").exits(0).out.contains("warning"));
    let mut record = sandbox.json("saved/t.json");
    let forecast = &mut record["cases"][0]["forecast"];
    forecast["replayed_ns"] = json!(forecast["traced_ns"].as_i64().unwrap() * 6 / 5);
    forecast["unexplained_ns"] = json!(forecast["traced_ns"].as_i64().unwrap() / 2);
    sandbox.write("saved/t.json", record.to_string());

    sandbox.run("report saved --html page.html").exits(0);
    let [table, markdown] =
        ["table", "markdown"].map(|format| sandbox.run(&format!("show saved --format {format}")).out);
    for text in [table, markdown, sandbox.read("page.html")] {
        assert_has(
            &text,
            &["20% off the trace, so its gains are not to be trusted", "50% of the span, work waited"],
        );
    }
}

#[test]
fn a_saved_analysis_shows_the_same_and_is_never_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.write("t", slow_loader());
    let first = sandbox.run("analyze t --out saved --html direct.html").exits(0).says("saved in saved");
    assert_eq!(sandbox.run("show saved").exits(0).out, first.out);
    sandbox.run("report saved --html later.html").exits(0);
    assert_eq!(sandbox.read("later.html"), sandbox.read("direct.html"));
    sandbox.run("analyze t --out saved").exits(0).says("saved/run-2");
    sandbox.run("analyze t --out t").refuses("cannot write");
}

#[test]
fn two_traces_compare_as_before_and_after() {
    let sandbox = Sandbox::new();
    sandbox.write("before", slow_loader());
    sandbox.write("after", training(100, |_| LOADER.to_owned()));
    let text = sandbox.run("compare before after").exits(0).out;
    assert_has(
        &text,
        &["after is 5.89× as fast as before", "60.1 ms → 10.2 ms a step", "before was host_work"],
    );
    assert!(!text.contains("missing") && !text.contains("same work"), "{text}");
    sandbox.run("compare before after --range train_step").exits(0).says("1.00× as fast");

    sandbox.run("analyze before --out saved").exits(0);
    sandbox.run("compare saved after").exits(0).says("5.89× as fast");
    sandbox.run("run pageable_memcpy --out model").exits(0);
    sandbox.run("compare model model --range step").refuses("for comparing traces");
}

#[test]
fn the_page_shows_a_step_as_traced_and_as_predicted() {
    let sandbox = Sandbox::new();
    sandbox.write("t", slow_loader());
    sandbox.run("analyze t --html page.html --out saved").exits(0);
    let page = sandbox.read("page.html");
    let parts =
        ["Predicted time with each fix", "The critical path", "As traced", "As predicted with host_work"];
    assert!(parts.map(|part| page.find(part).expect(part)).is_sorted());

    let close_up = &sandbox.json("saved/t.json")["cases"][0]["close_ups"][0];
    let time = |value: &Value, end: usize| value[end].as_i64().unwrap() / 1000;
    assert!((50_000..50_200).contains(&(time(&close_up["marked"], 1) - time(&close_up["marked"], 0))));
    let predicted = close_up["predicted"].as_array().unwrap();
    assert!(predicted.len() > 1);
    for pair in predicted.windows(2) {
        assert!((0..100).contains(&(time(&pair[1]["time"], 0) - time(&pair[0]["time"], 1))), "{pair:?}");
    }
}

#[test]
fn perfetto_gets_the_findings_as_slices() {
    let sandbox = Sandbox::new();
    sandbox.write("t", slow_loader());
    for _ in 0..2 {
        sandbox.run("analyze t --perfetto p.json").exits(0).says("wrote p.json");
    }
    let exported = sandbox.json("p.json");
    let events = exported["traceEvents"].as_array().unwrap();
    assert_eq!(events.iter().filter(|event| event["cat"] == "device").count(), 4);
    let waits: Vec<&Value> =
        events.iter().filter(|event| event["cat"] == "finding" && event["name"] == "host_work").collect();
    assert_eq!(waits.iter().filter(|wait| wait["dur"].as_f64() > Some(50_000.0)).count(), 3);
    assert!(
        waits.iter().any(|wait| wait["args"]["fix"].as_str().is_some_and(|fix| fix.contains("num_workers")))
    );
    sandbox.run("analyze t --perfetto t").refuses("is the trace itself");
}

#[test]
fn the_terminal_draws_the_best_fix_s_step_as_traced_and_as_predicted() {
    let text = printed(slow_loader(), "");
    let mut lines = text.lines().skip_while(|line| !line.contains("As traced"));
    let mut lane = |name: &str| lines.find(|line| line.contains(name)).expect(&text).to_owned();
    let [traced, wait, predicted] = [lane("stream 7"), lane("^^"), lane("stream 7")];
    assert!(wait.trim_start().starts_with("50.1 ms"), "{text}");
    let idle: String =
        traced.chars().zip(wait.chars()).filter(|pair| pair.1 == '^').map(|pair| pair.0).collect();
    assert!(idle.matches(' ').count() + 2 >= idle.chars().count(), "{text}");
    assert!(predicted.matches('█').count() > traced.matches('█').count(), "{text}");
}

#[test]
fn an_idle_gpu_is_never_said_to_have_nothing_to_gain() {
    let text = printed(
        file(vec![
            call(1, "cudaLaunchKernel", 1, 0, 5),
            kernel(0, 7, 1, 10, 100),
            call(1, "cudaMalloc", 2, 120, 2_000_000),
            call(1, "cudaLaunchKernel", 3, 2_000_125, 5),
            kernel(0, 7, 3, 2_000_135, 100),
        ]),
        "",
    );
    assert_has(&text, &["100% of the span is CUDA calls, most of all cudaMalloc", "cannot be predicted"]);
    assert!(!text.contains("Nothing to gain") && !text.contains("latency"), "{text}");
}

#[test]
fn a_combination_comes_last_and_has_no_fix_that_adds_little() {
    let sandbox = with_fixtures();
    let text = sandbox.run("analyze traces/workloads/pageable_batches.json.gz").exits(0).out;
    let rows: Vec<&str> = text.lines().skip_while(|line| !line.starts_with('─')).skip(1).collect();
    assert!(rows[0].starts_with("pinned"), "{text}");
    assert_has(&text, &["together", "copy_stream+pinned"]);
    assert!(!text.contains("torch.cuda.graph"), "{text}");
}

#[test]
fn a_read_is_placed_at_the_call_that_waits_and_in_the_user_s_words() {
    let sandbox = with_fixtures();
    let text = |name| sandbox.run(&format!("analyze traces/{name}.json.gz")).exits(0).out;
    assert_has(&text("torch_item"), &["which .item() calls (5 times"]);
    assert_has(
        &text("programs/embeddings_to_host"),
        &["issues nothing meanwhile. where cudaMemcpyAsync in aten::copy_"],
    );
}

/// Two streams that a sync keeps from overlapping. Every kernel has this grid.
fn in_turn(grid: Value) -> String {
    let mut events = Vec::new();
    for step in 0..4 {
        let start = 5020 * i64::from(step);
        let mut work = kernel(0, 13 + step % 2, 2 * step + 1, start + 10, 5000);
        work["args"]["grid"] = grid.clone();
        events.extend([
            call(1, "cudaLaunchKernel", 2 * step + 1, start, 5),
            work,
            call(1, "cudaStreamSynchronize", 2 * step + 2, start + 8, 5007),
        ]);
    }
    file(events)
}

#[test]
fn a_grid_may_be_text_and_a_missing_one_casts_doubt_on_the_gains() {
    let clean = printed(in_turn(json!([1, 1, 1])), "");
    assert!(clean.contains("Predicted for no_sync") && !clean.contains("warning"), "{clean}");
    assert_eq!(printed(in_turn(json!(["1", "1", "1"])), ""), clean);
    assert_has(&printed(in_turn(Value::Null), ""), &["warning: the trace lacks the grid of 4 kernels"]);
}

#[test]
fn a_fix_that_worked_is_no_alarm() {
    let [before, after] = ["torch_pageable_d2h", "torch_pinned_d2h"].map(fixture);
    let text = with_fixtures().run(&format!("compare {before} {after}")).exits(0).out;
    assert_has(&text, &["1.95× as fast", "The verdict goes from serialized to concurrent."]);
    assert!(!text.contains("alarm") && !text.contains("gate"), "{text}");
}
