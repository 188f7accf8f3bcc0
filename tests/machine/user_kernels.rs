//! Custom kernels, buffers and products. `fake/custom.rs` says what each kernel does.

use std::collections::BTreeSet;

use crate::{
    Machine,
    common::{Row, assert_has, column, number},
};

const PTX: &str = "
.entry add(.param .u64 data, .param .u32 amount) { ret; }
.entry show(.param .u64 data) { ret; }
.entry stray { ret; }
.entry endless { ret; }
.entry unseen { ret; }
";

const DEFINITIONS: &str = r#"
title = "t"
columns = ["kernel_us", "gap_us"]
[streams.s]
count = 2
[buffers.x]
type = "u32"
count = 100
fill = 40
[buffers.y]
type = "u32"
count = 100
per_stream = true
[kernels.add]
kind = "custom"
file = "k.ptx"
blocks = ["wave", 3]
threads = [16, 4, 2]
shared = "64KiB"
args = ["y", { u32 = "1 + 1" }]
[kernels.show_x]
kind = "custom"
file = "k.ptx"
entry = "show"
args = ["x"]
[kernels.show_y]
kind = "custom"
file = "k.ptx"
entry = "show"
args = ["y"]
[kernels.product]
kind = "gemm"
type = "bf16"
m = 8192
n = 2048
k = 3584
[kernels.sleep]
kind = "busy_sleep"
duration = "3ms"
"#;

const PAIR: &str = r#"{ launch = "add", stream = "s0" }, { launch = "add", stream = "s1" }"#;
/// Of each of the fake's custom kernels, and about that of the product.
const LENGTH_US: f64 = 2000.0;

/// A variant for each list of steps. Whatever follows a `|` is more of that variant.
fn machine(variants: &[&str]) -> Machine {
    let mut text = DEFINITIONS.to_owned();
    for name in ["stray", "endless", "unseen"] {
        text += &format!("[kernels.{name}]\nkind = 'custom'\nfile = 'k.ptx'\n");
    }
    for (index, variant) in variants.iter().enumerate() {
        let (steps, more) = variant.split_once('|').unwrap_or((variant, ""));
        text += &format!("[[variants]]\nname = 'v{index}'\nsteps = [{steps}]\n{more}\n");
    }
    let machine = Machine::new(&text);
    machine.sandbox.write("k.ptx", PTX);
    machine
}

fn workers_that_logged(machine: &Machine, text: &str) -> BTreeSet<u32> {
    machine.log().into_iter().filter(|(_, call)| call.contains(text)).map(|(pid, _)| pid).collect()
}

/// The values that the products of this size were called with, for one key.
fn product_values(machine: &Machine, key: &str) -> BTreeSet<String> {
    let traced = workers_that_logged(machine, "cuptiSubscribe");
    let mut values = BTreeSet::new();
    for (pid, call) in machine.log() {
        if traced.contains(&pid) && call.starts_with("cublasGemmEx 8192x2048x3584") {
            values.extend(call.split(' ').find_map(|word| word.strip_prefix(key)).map(str::to_owned));
        }
    }
    values
}

/// What `show` printed in a trial of the one variant, where every trial and control printed the same.
#[track_caller]
fn assert_shows(steps: &str, expected: &[u32]) {
    let ran = machine(&[steps]).run("run e.toml --trials 2 --format csv").exits(0);
    let lines = ran.err.lines().filter_map(|line| line.strip_prefix("shown "));
    let shown: Vec<u32> = lines.map(|number| number.parse().unwrap()).collect();
    assert!(shown.len() > expected.len(), "{}", ran.err);
    for trial in shown.chunks(expected.len()) {
        assert_eq!(trial, expected);
    }
    assert_eq!(column(&ran.rows(), "status"), ["ok"]);
}

#[track_caller]
fn assert_near(row: &Row, column: &str, expected: f64, margin: f64) {
    assert!((number(row, column) - expected).abs() <= margin, "{column} is not {expected}: {row:#?}");
}

#[test]
fn a_pair_is_timed_against_its_control_with_no_events_and_the_cost_is_reported() {
    let machine = machine(&[PAIR]).with("FAKE_MOST_BLOCKS", "2");
    let rows = machine.rows("run e.toml --trials 5");
    assert_eq!(rows[0]["verdict"], "concurrent");
    assert_near(&rows[0], "speedup", 2.0, 0.3);
    // The fake CUPTI's clock alone would give 10 µs more.
    assert_near(&rows[0], "kernel_us", LENGTH_US, 0.1);
    assert!(number(&rows[0], "instrument_cost") > 0.0);

    assert!(machine.has_logged("cuLaunchKernel add grid=[264, 3, 1, 16, 4, 2] shared=65536"));
    assert!(machine.has_logged("cuFuncSetAttribute number=8 value=65536"));
    assert!(!machine.has_logged("cuEventRecord"));
}

#[test]
fn cupti_stays_out_of_the_workers_of_other_cases_and_of_the_audit() {
    let machine = machine(&[PAIR, r#"{ launch = "sleep" }"#]);
    machine.rows("run e.toml --trials 1");
    let traced = workers_that_logged(&machine, "cuptiSubscribe");
    let with_user_kernels = workers_that_logged(&machine, "cuLaunchKernel add");
    assert_eq!((traced.len(), with_user_kernels.len()), (1, 2));
    assert!(traced.is_subset(&with_user_kernels));
    assert!(workers_that_logged(&machine, "work=3000000").is_disjoint(&with_user_kernels));
}

#[test]
fn a_gpu_that_allows_one_context_switches_cupti_off_instead() {
    let machine = machine(&[PAIR, r#"{ launch = "sleep" }"#]).with("FAKE_COMPUTE_MODE", "3");
    assert_eq!(column(&machine.rows("run e.toml --trials 3"), "verdict"), ["concurrent", "serialized"]);
    assert_eq!(workers_that_logged(&machine, "cuInit").len(), 1);
    assert!(machine.has_logged("cuptiActivityDisable"));
}

#[test]
fn our_kernels_and_the_user_s_are_on_one_clock() {
    let steps = r#"{ launch = "sleep" }, { launch = "add" }, { launch = "sleep" }"#;
    let rows = machine(&[steps]).rows("run e.toml --trials 5");
    assert_near(&rows[0], "gap_us", 0.0, 0.1);
    assert_near(&rows[0], "busy_us", 8000.0, 0.1);
}

#[test]
fn each_trial_begins_with_the_fill_and_each_stream_has_its_own_copy() {
    let steps = r#"{ launch = "add", stream = "s0" }, { launch = "add", stream = "s0" },
        { launch = "add", stream = "s1" }, { launch = "show_y", stream = "s0" },
        { launch = "show_y", stream = "s1" }, { launch = "show_x", stream = "s1" }"#;
    assert_shows(steps, &[4, 2, 40]);
}

#[test]
fn copies_and_memsets_use_buffers_and_an_upload_brings_the_fill() {
    let steps = r#"{ copy = "d2d", from = "x", to = "y" }, { launch = "show_y" }, { memset = "x" },
        { launch = "show_x" }, { copy = "d2h", from = "x" }, { copy = "h2d", to = "x", host = "pageable" },
        { launch = "show_x" }"#;
    assert_shows(steps, &[40, 0, 40]);
}

#[test]
fn a_product_is_its_pieces_and_not_the_pause_between_them() {
    let machine = machine(&[&PAIR.replace("add", "product")]);
    let ran = machine.run("run e.toml --trials 3 --out r --verbose").exits(0);
    assert_has(
        &ran.out,
        &[
            "CUPTI timed it, and changed its elapsed time by",
            "cuBLAS 13.1.4 ran product as a memset, then 4096 blocks of 128 threads",
        ],
    );
    let rows = machine.rows("show r");
    assert_near(&rows[0], "kernel_us", LENGTH_US, 5.0);
    assert_near(&rows[0], "slowdown", 1.0, 0.001);

    assert_eq!(product_values(&machine, "type="), ["14".to_owned()].into());
    assert_eq!(product_values(&machine, "c=").len(), 2);
    let workspaces = product_values(&machine, "workspace=");
    assert!(workspaces.len() == 2 && !workspaces.contains("0"), "{workspaces:?}");
}

#[test]
fn a_product_with_no_stream_gets_the_null_one_and_each_thread_has_a_handle() {
    let machine = machine(&[r#"{ threads = 2, steps = [{ launch = "product" }] }"#]);
    assert_eq!(machine.rows("run e.toml --trials 1")[0]["verdict"], "serialized");
    assert!(product_values(&machine, "stream=").contains("0"));
    let traced = workers_that_logged(&machine, "cuptiSubscribe");
    let handles =
        machine.log().into_iter().filter(|(pid, call)| traced.contains(pid) && call == "cublasCreate");
    // The third is the serial control's.
    assert_eq!(handles.count(), 3);
}

#[test]
fn the_nodes_of_a_graph_are_told_apart_in_every_launch() {
    let steps = r#"{ repeat = 3, steps = [{ graph = "s0", steps = [
        { launch = "product", stream = "s1" }, { launch = "sleep" }, { record = "e" },
        { wait = "e", stream = "s1" }, { launch = "add", stream = "s1" }, { launch = "show_x" },
    ] }, { sync = "device" }] }"#;
    let machine = machine(&[steps]);
    let rows = machine.rows("run e.toml --trials 2 --out r");
    assert_near(&rows[0], "slowdown", 1.0, 0.001);
    assert!(number(&rows[0], "overlap") > 0.8, "{rows:#?}");
    machine.run("report r --html r.html").exits(0);
}

#[test]
fn processes_take_turns_unless_they_are_clients_of_mps() {
    let steps =
        r#"{ processes = 2, steps = [{ repeat = 20, steps = [{ launch = "add", stream = "s0" }] }] }"#;
    let machine = machine(&[steps, &format!("{steps}|mps = true")]);
    let rows = machine.rows("run e.toml --trials 3 --out r");
    assert_eq!(number(&rows[0], "overlap"), 0.0);
    assert!(number(&rows[1], "overlap") > 0.5, "{rows:#?}");
    assert_eq!(machine.sandbox.read("r/e.json").matches("that is inferred").count(), 1);
}

#[test]
fn a_kernel_that_faults_never_ends_or_is_not_seen_fails_only_its_own_case() {
    let bad = ["stray", "endless", "unseen"].map(|name| format!("{{ launch = '{name}' }}"));
    let machine = machine(&[PAIR, &bad[0], &bad[1], &bad[2]]);
    let rows = machine.run("run e.toml --trials 3 --timeout 2s --format csv").exits(3).rows();
    assert_eq!(column(&rows, "status"), ["ok", "failed", "failed", "failed"]);
    assert_has(&rows[1]["reason"], &["status 700", "a kernel faulted"]);
    assert_has(&rows[2]["reason"], &["timed out after 2 s"]);
    assert_has(&rows[3]["reason"], &["for one launch of `unseen`, CUPTI recorded nothing"]);
}

#[test]
fn a_fault_under_mps_ends_every_client_and_the_other_case_gets_new_ones() {
    let two_clients = r#"{ processes = 2, steps = [{ launch = "add" }] }|mps = true"#;
    let machine = machine(&[two_clients, "{ launch = 'stray' }|mps = true"]);
    let rows = machine.run("run e.toml --trials 2 --format csv").exits(3).rows();
    assert_eq!(column(&rows, "status"), ["ok", "failed"]);
    // The control's, and both clients twice.
    assert_eq!(workers_that_logged(&machine, "cuptiSubscribe").len(), 5);
}

#[test]
fn a_case_that_cannot_run_a_second_time_says_that_its_cost_is_not_known() {
    let rows = machine(&[PAIR]).with("FAKE_FAULT", "traced=false=>2").rows("run e.toml --trials 2");
    assert_eq!((&*rows[0]["status"], &*rows[0]["instrument_cost"]), ("ok", ""));
    assert_has(&rows[0]["warnings"], &["what timing it costs is not known", "out of memory"]);
}

#[test]
fn a_buffer_that_does_not_fit_fails_only_the_case_that_uses_it() {
    let machine = machine(&[PAIR, "{ launch = 'sleep' }"]).with("FAKE_FAULT", "cuMemAlloc_v2 bytes=400=>2");
    let rows = machine.run("run e.toml --trials 2 --format csv").exits(3).rows();
    assert_eq!(column(&rows, "status"), ["failed", "ok"]);
    assert_has(&rows[0]["reason"], &["out of memory"]);
}

#[test]
fn lost_records_fail_the_case() {
    let machine = machine(&[PAIR]).with("FAKE_FAULT", "NumDroppedRecords=>5");
    machine.run("run e.toml").exits(3).says("CUPTI lost the times of 5");
}

#[test]
fn what_the_driver_refuses_is_refused_before_any_launch() {
    for (name, value, why) in [
        ("FAKE_MOST_THREADS", "64", "allow 64 threads a block, and `threads` is 128"),
        ("FAKE_FAULT", "cuModuleLoadDataEx=>209", "built for another GPU"),
    ] {
        let machine = machine(&[PAIR]).with(name, value);
        machine.run("run e.toml").refuses("the driver refuses `add`").says(why);
        assert!(!machine.has_logged("cuLaunchKernel add"));
    }
}

#[test]
fn a_missing_library_skips_the_cases_that_need_it_and_says_how_to_install_it() {
    let variants = [PAIR, r#"{ launch = "product" }"#, r#"{ launch = "sleep" }"#];
    for (variable, statuses, wheel) in [
        ("CONCBENCH_CUBLAS", ["ok", "skipped", "ok"], "pip install 'nvidia-cublas=="),
        ("CONCBENCH_CUPTI", ["skipped", "skipped", "ok"], "pip install 'nvidia-cuda-cupti=="),
    ] {
        let machine = machine(&variants).with(variable, "none");
        let rows = machine.rows("run e.toml --trials 1");
        assert_eq!(column(&rows, "status"), statuses);
        assert_has(&rows[1]["reason"], &[wheel]);
        assert_has(&machine.run("doctor").out, &[wheel]);

        let rows = machine.rows("run real_gemms library_stream");
        assert!(rows.iter().all(|row| row["status"] == "unsupported" && row["reason"].contains(wheel)));
    }
}

#[test]
fn the_catalogue_s_products_run() {
    let rows = Machine::new("").rows("run real_gemms library_stream --trials 1");
    assert_eq!(rows.len(), 14);
    assert!(rows.iter().all(|row| number(row, "speedup") > 0.0));
}

#[test]
fn compare_notices_that_a_kernel_s_file_changed() {
    let machine = machine(&[PAIR]);
    machine.rows("run e.toml --trials 1 --out before");
    machine.sandbox.write("k.ptx", PTX.replace("ret;", "exit;"));
    machine.rows("run e.toml --trials 1 --out after");
    machine.run("compare before after").says("a kernel's file changed: k.ptx");
}
