use crate::{
    Machine, TWO,
    common::{column, number},
};

#[test]
fn a_run_is_measured_saved_and_shown_again() {
    let machine = Machine::new("").with("CUDA_CACHE_PATH", "/home/someone/cache");
    let run = machine.run("run pageable_memcpy --set duration=20ms --out out --format csv").exits(0);
    let rows = run.rows();
    assert_eq!(column(&rows, "origin"), ["measured"; 4]);
    assert_eq!(
        (&*rows[0]["verdict"], &*rows[0]["cause"], &*rows[1]["verdict"]),
        ("serialized", "pageable_copy", "concurrent")
    );
    assert!(
        rows.iter().all(
            |row| number(row, "trials") >= 9.0 && number(row, "speedup_lo") <= number(row, "speedup_hi")
        )
    );
    assert!(
        (40_000.0..50_000.0).contains(&number(&rows[0], "span_us")),
        "the clocks are not aligned: {rows:?}"
    );

    assert_eq!(machine.sandbox.run("show out --format csv").exits(0).out, run.out);
    let saved = machine.sandbox.read("out/pageable_memcpy.json");
    assert!(
        saved.contains("CUDA_CACHE_PATH")
            && !saved.contains("someone")
            && saved.contains("\"timer_tick_ns\":32")
    );
}

#[test]
fn a_trial_makes_exactly_the_planned_calls() {
    let machine = Machine::new(
        r#"
        title = "t"
        steps = [
          { launch = "k", stream = "a" },
          { record = "e", stream = "a" },
          { wait = "e", stream = "b" },
          { launch = "k", stream = "b", dependent = true },
          { copy = "d2h", size = 64, stream = "b" },
          { alloc = "m", size = 1000 },
          { launch = "k", stream = "legacy" },
          { launch = "cold", stream = "per_thread" },
          { host_work = "10us" },
          { graph = "a", steps = [{ launch = "k" }] },
          { memset = 128, stream = "a" },
          { sync = "e" },
          { free = "m" },
          { sync = "b" },
        ]
        streams = { a = {}, b = { kind = "non_blocking", priority = "high" } }
        kernels.k = { kind = "busy_sleep", duration = "7us" }
        kernels.cold = { kind = "busy_sleep", duration = "8us", cold = true }
        "#,
    );
    machine.run("run e.toml --trials 1").exits(0);
    let calls = machine.calls();
    assert!(calls.contains(&"cuStreamCreateWithPriority flags=1 priority=-5".to_owned()));
    // A trial begins when the clocks have been aligned, and ends with a sync of the device.
    let first = calls.iter().position(|call| call.contains("work=7000")).unwrap();
    let start = first + calls[first..].iter().position(|call| call.contains("echo")).unwrap() + 2;
    let trial: Vec<&str> =
        calls[start..].iter().map(String::as_str).take_while(|call| *call != "cuCtxSynchronize").collect();
    let stream = |call: &str| call.rsplit('=').next().unwrap().to_owned();
    let (a, b) = (stream(trial[0]), stream(trial[2]));
    let planned = [
        format!("cuLaunchKernel busy_sleep work=7000 stream={a}"),
        format!("cuEventRecord stream={a}"),
        format!("cuStreamWaitEvent stream={b}"),
        format!("cuLaunchKernelEx busy_sleep work=7000 stream={b}"),
        format!("cuMemcpyDtoHAsync_v2 bytes=64 stream={b}"),
        format!("cuEventRecord stream={b}"), // times the copy
        "cuMemAlloc_v2 bytes=1000".to_owned(),
        "cuLaunchKernel busy_sleep work=7000 stream=1".to_owned(),
        "cuModuleGetFunction".to_owned(),
        "cuLaunchKernel busy_sleep work=8000 stream=2".to_owned(),
        format!("cuGraphLaunch stream={a}"),
        format!("cuEventRecord stream={a}"), // these two time the memset
        format!("cuMemsetD8Async bytes=128 stream={a}"),
        format!("cuEventRecord stream={a}"),
        "cuEventSynchronize".to_owned(),
        "cuMemFree_v2".to_owned(),
        format!("cuStreamSynchronize stream={b}"),
    ];
    assert_ne!(a, b);
    assert_eq!(trial, planned);
}

#[test]
fn the_trials_of_variants_are_interleaved() {
    let machine = Machine::new(TWO);
    machine.run("run e.toml --trials 8").exits(0);
    let mut order: Vec<bool> = machine
        .calls()
        .iter()
        .filter(|call| call.contains("=111000") || call.contains("=222000"))
        .map(|call| call.contains("=111000"))
        .collect();
    order.dedup();
    assert!(order.len() > 8, "{order:?}");
}

#[test]
fn each_environment_and_process_has_its_own_worker() {
    let machine = Machine::new(
        r#"
        title = "t"
        steps = [{ processes = "n", steps = [{ threads = 2, steps = [{ launch = "k", stream = "per_thread" }] }] }]
        kernels.k = { kind = "work_queue", duration = "5us", items = 9 }
        variants = [
          { name = "a", params = { n = 2 } },
          { name = "b", params = { n = 1 }, env = { CUDA_DEVICE_MAX_CONNECTIONS = 1 } },
        ]
        "#,
    );
    let rows = machine.rows("run e.toml --trials 3");
    assert_eq!(column(&rows, "kernels"), ["4", "2"]);
    assert_eq!(machine.calls().iter().filter(|call| *call == "cuInit").count(), 3);
}

#[test]
fn check_tells_a_missed_expectation() {
    let machine = Machine::new(&format!("{TWO}expect = {{ kernel_us = '< first.kernel_us' }}"));
    assert_eq!(column(&machine.rows("run e.toml --trials 3"), "status"), ["ok", "unexpected"]);
    machine.run("run e.toml --trials 3 --check").exits(1).says("found 222 against 111");
}

#[test]
fn doctor_reports_each_item_with_advice() {
    let machine = Machine::new("").with("CUDA_LAUNCH_BLOCKING", "1");
    machine
        .run("doctor")
        .exits(0)
        .says("Fake GPU")
        .says("32 ns")
        .says("a client attached")
        .says("!! variables")
        .says("Unset it");
    machine.with("FAKE_UNATTACHED", "1").run("doctor").exits(0).says("!! MPS");
}
