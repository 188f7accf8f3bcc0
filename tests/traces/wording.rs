//! How a diagnosis is worded. Each test shows a saved record whose forecast it has written itself.

use serde_json::{Value, json};

use crate::{
    common::{Sandbox, assert_has, unwrapped},
    made_up::{call, file, kernel},
};

const MS: i64 = 1_000_000;
const TORCH_KERNEL: &str = "vectorized_elementwise_kernel";

/// A saved program of ten steps of 100 ms, whose one kernel has this name. `changes` go into its forecast.
fn saved(kernel_name: &str, changes: Value) -> Sandbox {
    let mut work = kernel(0, 7, 1, 10, 1000);
    work["name"] = json!(kernel_name);
    let sandbox = Sandbox::new();
    sandbox.write("t", file(vec![call(1, "cudaLaunchKernel", 1, 0, 5), work]));
    sandbox.run("analyze t --out saved").exits(0);

    let mut forecast = json!({
        "traced_ns": 1000 * MS, "replayed_ns": 1000 * MS, "baseline_ns": 1000 * MS, "unexplained_ns": 0,
        "host_times": "as_traced", "gains": [], "sites": [], "pinned_rates": [], "copy_engines": null,
        "phases": [{"from_ns": 0, "span_ns": 1000 * MS, "steps": 10, "step_ns": 100 * MS}],
        "path": [part("kernel", "net.py:7", "softmax", 0.6), part("host", "train.py:18", "torch.save", 0.4)],
    });
    forecast.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let mut record = sandbox.json("saved/t.json");
    record["cases"][0]["forecast"] = forecast;
    sandbox.write("saved/t.json", record.to_string());
    sandbox
}

fn shown(kernel_name: &str, changes: Value) -> String {
    saved(kernel_name, changes).run("show saved").exits(0).out
}

fn first_lines(text: &str, count: usize) -> String {
    text.lines().take(count).collect::<Vec<_>>().join("\n")
}

fn part(kind: &str, place: &str, inside: &str, share: f64) -> Value {
    json!({"kind": kind, "place": place, "inside": inside, "rank": null, "time_ns": (share * 1e9) as i64,
           "share": share, "gain_without": 1.0 / (1.0 - share)})
}

fn gain(fixes: &str, gain: f64) -> Value {
    json!({"fixes": fixes.split('+').collect::<Vec<_>>(), "gain": gain, "span_ns": (1e9 / gain) as i64,
           "range": [0.9 * gain, 1.1 * gain]})
}

fn site(fix: &str, function: Option<&str>, inside: Option<&str>, kind: Option<&str>) -> Value {
    json!({"fix": fix, "function": function, "place": "train.py:18", "inside": inside, "kind": kind,
           "count": 10, "time_ns": 800 * MS})
}

fn hint(name: &str) -> Value {
    json!({"name": name, "places": ["net.py:7 in forward", "net.py:9 in forward"], "example": "softmax",
           "share": 0.6, "gain_without": 2.5})
}

#[test]
fn the_answer_leads_with_the_rank_and_the_line_in_every_format() {
    let mut slow = site("host_work", None, Some("torch.save"), Some("io"));
    slow["rank"] = json!(1);
    let changes = json!({"gains": [gain("host_work", 1.6)], "sites": [slow], "set_up_ns": 3000 * MS});
    let sandbox = saved(TORCH_KERNEL, changes);
    let text = sandbox.run("show saved").exits(0).out;
    assert!(text.lines().nth(3).unwrap().starts_with("rank 1, train.py:18, torch.save: 1.60×."), "{text}");

    sandbox.run("report saved --html page.html").exits(0);
    let markdown = sandbox.run("show saved --format markdown").exits(0).out;
    for text in [first_lines(&text, 30), markdown, sandbox.read("page.html")] {
        assert_has(
            &text,
            &[
                "Predicted for host_work: 100 ms → 62.5 ms a step (range 1.44× to 1.76×).",
                "Save asynchronously",
                "100 ms a step, for 10 steps. Set-up took 3.00 s, 75% of the run",
                "The critical path: 60% kernels, 40% host code",
                "40.0 ms (2.50×)",
            ],
        );
        assert!(!text.contains("an error of"), "{text}");
    }
}

#[test]
fn rows_have_the_steps_the_path_the_hints_and_what_blocks_a_fix() {
    let mut graph = gain("graph", 2.0);
    graph["blocked_by"] = json!([{"place": "net.py:7", "inside": "aten::nonzero", "why": "sync"}]);
    let sandbox = saved("k", json!({"gains": [graph, gain("pinned", 1.25)], "hints": [hint("fuse")]}));
    let row = &sandbox.rows("show saved")[0];
    assert_eq!([&row["steps"], &row["step_us"], &row["fix"]], ["10", "100000", "pinned"]);

    let rows: Value = serde_json::from_str(&sandbox.run("show saved --format json").exits(0).out).unwrap();
    let row = &rows[0];
    assert_eq!(row["phases"], json!([{"from_us": 0.0, "span_us": 1e6, "steps": 10, "step_us": 1e5}]));
    assert_eq!((&row["path"][0]["kind"], &row["path"][0]["time_us"]), (&json!("kernel"), &json!(6e5)));
    assert_eq!(
        row["hints"],
        json!([{"name": "fuse", "place": "net.py:7 in forward", "share": 0.6, "gain_without": 2.5}])
    );
    let [graph, pinned] = [0, 1].map(|rank| &row["fixes"][rank]);
    assert_eq!([&graph["gain_lo"], &graph["gain_hi"]], [1.8, 2.2]);
    assert_eq!(graph["blocked_by"][0]["why"], "waits for the GPU");
    assert_eq!(pinned["blocked_by"], json!([]));
}

#[test]
fn a_crowded_diagnosis_keeps_its_fixes_and_hints_in_20_lines_and_its_path_in_30() {
    let fixes = ["graph", "host_work", "no_sync", "pinned"];
    let mut gains = vec![gain(&fixes.join("+"), 12.0)];
    gains.extend(fixes.iter().zip([2.0, 1.8, 1.5, 1.2]).map(|(fix, times)| gain(fix, times)));
    let sites = fixes.map(|fix| site(fix, None, Some("GenerationMixin.generate"), None));
    let path: Vec<Value> = (0..10).map(|line| part("kernel", &format!("net.py:{line}"), "k", 0.1)).collect();
    let hints = [hint("fuse"), hint("larger_batch")];
    let text = shown(TORCH_KERNEL, json!({"gains": gains, "sites": sites, "hints": hints, "path": path}));
    assert_has(
        &first_lines(&text, 20),
        &["pinned 1.20×", "together 12.0×", "Hint, fuse", "Hint, larger_batch"],
    );
    assert_has(&first_lines(&text, 30), &["kernel net.py:3, k"]);
}

#[test]
fn a_busy_gpu_is_told_its_kernels_and_a_hint_is_no_prediction() {
    let text = shown(TORCH_KERNEL, json!({"gains": [gain("graph", 1.01)], "hints": [hint("fuse")]}));
    assert_has(
        &first_lines(&text, 10),
        &["busy for 60% of a step, most of all net.py:7, softmax (60%)", "torch.compile"],
    );
    let (_, block) = text.split_once("1. a hint: fuse").expect(&text);
    let block = block.split("\n\n").next().unwrap();
    assert_has(block, &["net.py:9", "No trace can say what that gains", "40.0 ms a step"]);
    assert!(
        !block.contains("redict") && !text.contains("Nothing to gain") && !text.contains(". graph"),
        "{text}"
    );
}

#[test]
fn a_blocked_fix_says_first_what_must_change() {
    let mut graph = gain("graph", 3.0);
    graph["blocked_by"] = json!([{"place": "net.py:7", "inside": "aten::nonzero", "why": "sync"}]);
    let text = shown(TORCH_KERNEL, json!({"gains": [graph]}));
    assert!(
        text.lines().nth(3).unwrap().starts_with("First change this: net.py:7, aten::nonzero waits"),
        "{text}"
    );
    assert_has(&text, &["blocked by net.py:7", "1. graph first Change what blocks it: net.py:7"]);
}

#[test]
fn a_fix_that_gains_only_in_the_combination_is_told_there() {
    let gains =
        [gain("no_sync+pinned", 3.0), gain("pinned", 1.5), gain("no_sync", 1.0), gain("copy_stream", 1.0)];
    let text =
        shown("k", json!({"gains": gains, "sites": [site("no_sync", Some("cudaMemcpy"), None, None)]}));
    assert_has(&text, &["1. pinned", "2. together: no_sync+pinned fix no_sync, at train.py:18: Issue all"]);
    assert!(!text.contains("\n3. "), "{text}");
    assert_eq!(unwrapped(&text).matches("See `concbench run").count(), 2);
}

#[test]
fn a_server_s_gain_is_of_a_request_s_time() {
    let mut graph = gain("graph", 4.0);
    graph["span_ns"] = json!(50 * MS);
    let mut fuse = hint("fuse");
    fuse["share"] = json!(0.1);
    let text =
        shown("k", json!({"gains": [graph], "idle_ns": 800 * MS, "baseline_ns": 200 * MS, "hints": [fuse]}));
    assert_has(
        &text,
        &[
            "20.0 ms → 5.00 ms a request",
            "The rate of requests does not change",
            "80% of the time",
            "50% of a request is chains",
            "A request every 100 ms",
        ],
    );
    assert!(!text.contains("profiler's cost"), "{text}");
}

#[test]
fn a_read_that_host_work_follows_is_named_in_the_answer() {
    let mut read = site("no_sync", Some("cudaMemcpy"), None, None);
    read["place"] = json!("sim.py:12");
    let text = shown("k", json!({"gains": [gain("host_work", 2.0)], "reads_before_work": [read]}));
    assert_has(
        &first_lines(&text, 8),
        &["the read at sim.py:12: if it needs that result, it cannot overlap"],
    );
}

#[test]
fn each_phase_has_its_own_step() {
    let phases = json!([{"from_ns": 0, "span_ns": 600 * MS, "steps": 6, "step_ns": 100 * MS},
                        {"from_ns": 600 * MS, "span_ns": 400 * MS, "steps": 20, "step_ns": 20 * MS}]);
    assert_has(
        &shown("k", json!({"gains": [gain("no_sync", 2.0)], "phases": phases})),
        &["1.00 s → 500 ms in all", "100 ms a step, for 6 steps (60%); 20.0 ms a step, for 20 steps (40%)"],
    );
}

#[test]
fn a_dataset_s_own_code_on_the_launching_thread_needs_workers() {
    let mut sample = site("host_work", None, Some("Compose.__call__"), Some("host"));
    sample["place"] = json!("data.py:12 in __getitem__");
    sample["time_ns"] = json!(300 * MS);
    let text = shown(TORCH_KERNEL, json!({"gains": [gain("host_work", 8.0)], "sites": [sample]}));
    assert_has(&text, &["about num_workers=8,"]);
}

#[test]
fn advice_follows_the_library_and_the_function() {
    const LOADER: &str = "_BaseDataLoaderIter.__next__";
    // The program's kernel, the fix, the CUDA function, the library's, the host's state, and what is and is not said.
    let cases = [
        (TORCH_KERNEL, "host_work", "", LOADER, "host", "num_workers=5", "has workers"),
        (TORCH_KERNEL, "host_work", "", LOADER, "waiting", "has workers", "num_workers"),
        (TORCH_KERNEL, "host_work", "", "Trainer.fit", "", "another thread", "num_workers"),
        (TORCH_KERNEL, "host_work", "", "Trainer.fit", "waiting", "about 5× as many", "num_workers"),
        (TORCH_KERNEL, "host_work", "", "", "gc", "gc.freeze()", "num_workers"),
        (
            TORCH_KERNEL,
            "no_free",
            "cudaFree",
            "torch.cuda.empty_cache",
            "",
            "empty_cache() out of",
            "cudaMallocAsync",
        ),
        (
            TORCH_KERNEL,
            "no_free",
            "cudaFree",
            "LlamaModel.forward",
            "",
            "It is LlamaModel.forward",
            "empty_cache",
        ),
        (
            TORCH_KERNEL,
            "no_free",
            "cudaFree",
            "aten::add",
            "",
            "PYTORCH_NO_CUDA_MEMORY_CACHING",
            "empty_cache",
        ),
        (
            TORCH_KERNEL,
            "no_sync",
            "cudaStreamSynchronize",
            "GCNConv.forward",
            "",
            "inside GCNConv.forward",
            ".item()",
        ),
        (TORCH_KERNEL, "overlap_collectives", "", "", "", "bucket_cap_mb", "FSDP"),
        ("loop_add_fusion", "graph", "cuLaunchKernel", "", "", "jax.jit", "cudaStreamBeginCapture"),
        ("k", "no_sync", "cuStreamSynchronize", "jax.device_get", "", "JAX arrays", "cudaMemcpyAsync"),
        ("cupy_add__float32", "pinned", "cudaMemcpy", "", "", "cupyx.empty_pinned", "cudaMallocHost"),
        ("_ZN6cudapy8__main__3addE", "no_free", "cuMemFree", "", "", "cuda.device_array", "cudaMallocAsync"),
        ("k", "no_sync", "cudaMemcpyAsync", "cublasDdot", "", "CUBLAS_POINTER_MODE_DEVICE", "with events"),
        ("k", "no_sync", "cudaStreamSynchronize", "thrust::sort", "", "par_nosync", "with events"),
        ("k", "no_free", "cudaFreeHost", "", "", "pinned buffers once", "cudaMallocAsync"),
        ("k", "reuse", "cuModuleLoadData", "cufftPlan2d", "", "cuFFT plan once", "warm up"),
        ("k", "reuse", "cudaGraphInstantiate", "", "", "cudaGraphExecUpdate", "cuFFT"),
    ];
    let given = |text: &'static str| (!text.is_empty()).then_some(text);
    for (kernel_name, fix, function, inside, kind, said, unsaid) in cases {
        let site = site(fix, given(function), given(inside), given(kind));
        let text = shown(kernel_name, json!({"gains": [gain(fix, 5.0)], "sites": [site]}));
        assert_has(&first_lines(&text, 10), &[said]);
        assert!(!unwrapped(&text).contains(unsaid), "{text}");
    }
}
