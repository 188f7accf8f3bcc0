//! The text of reproducers. `ci/check-reproducers.py` compiles and runs them.

use crate::common::{Ran, Sandbox};

fn repro(args: &str) -> Ran {
    Sandbox::new().run(&format!("repro {args}"))
}

#[track_caller]
fn program(args: &str) -> String {
    repro(args).exits(0).out
}

#[test]
fn a_program_has_its_case_and_no_more() {
    for (args, present, absent) in [
        ("pageable_memcpy --variant pageable", "pageable_out = new char[4096]", "cudaMallocHost"),
        (
            "pageable_memcpy --variant pinned --set size=1MiB",
            "cudaMallocHost(&pinned_out, 1048576)",
            "new char",
        ),
        ("multi_dataset_pipeline --variant library_on_default", "= cudaStreamLegacy;", "std::thread>"),
        ("launch_gaps --variant four_streams", "for (int j = 0; j < 4; j++) run_small(j);", "TIMED"),
        (
            "launch_gaps --variant four_graphs",
            "i < 4; i++) CHECK(cudaGraphLaunch(graph[i], s[i]));",
            "chained",
        ),
        (
            "launch_gaps --variant dependent --set length=10us",
            "launch_dependent(chained<true, true>",
            "take_items",
        ),
        ("launch_gaps --variant four_threads --set kernels=200", "j < 50; j++) run_small(i);", "if (i == 0)"),
        (
            "shared_work_queue --variant starved_queue",
            "setenv(\"CUDA_DEVICE_MAX_CONNECTIONS\", \"1\", 1)",
            "TIMED",
        ),
        (
            "graph_update --variant updated",
            "cudaGraphExecUpdate(graph[0], source[i], &updated)",
            "ExecDestroy",
        ),
        ("graph_update --variant instantiated", "cudaGraphExecDestroy(graph[0])", "ExecUpdate("),
        ("launch_gaps --variant four_threads", "issued.fetch_add(125)", "heavy"),
        ("sm_resources --variant registers", "heavy<", "chained"),
        ("many_small_jobs --variant sequence", "host_work(100000);", "if (i == 0)"),
    ] {
        let text = program(args);
        assert!(text.contains(present) && !text.contains(absent), "{args}:\n{text}");
    }
}

#[test]
fn more_work_makes_no_longer_program() {
    let lines =
        |jobs: u32| program(&format!("many_small_jobs --variant streams --set jobs={jobs}")).lines().count();
    assert_eq!(lines(8), lines(800));
}

#[test]
fn the_time_to_write_it_does_not_grow_as_the_square_of_its_kernels() {
    let sandbox = Sandbox::new();
    let text = r#"title = "t"
steps = [{ repeat = 40000, as = "i", steps = [{ set_attribute = "k" }, { launch = "k", stream = "s" }] }]
streams.s = {}
kernels.k = { kind = "busy_sleep", duration = "10us + i * 1ns" }
"#;
    sandbox.write("e.toml", text);
    // In seconds of CPU time. Searching the kernels so far for each takes several minutes.
    let script = r#"ulimit -t 30 && exec "$0" repro e.toml"#;
    let ran = Ran::of(sandbox.program("sh").args(["-c", script, crate::common::BINARY])).exits(0);
    assert_eq!(ran.out.matches("void run_k").count(), 40_000);
}

#[test]
fn what_it_cannot_express_is_refused_by_name() {
    for (args, why) in [
        ("many_small_jobs --variant processes", "several processes"),
        ("shared_work_queue --variant mps", "MPS"),
        ("host_functions", "host functions"),
        ("memory_bandwidth --variant reduction", "reduction kernels"),
        ("pageable_memcpy --variant pined", "did you mean `pinned`"),
    ] {
        repro(args).refuses(why);
    }
}
