use crate::{CHECKABLE, Machine, TWO, common::column};

/// The first variant meets the fault, fails for this reason, and the second still runs.
#[track_caller]
fn fails_alone(experiment: &str, fault: &str, reason: &str) {
    let machine = Machine::new(experiment).with("FAKE_FAULT", fault);
    let rows = machine.run("run e.toml --trials 3 --timeout 2s --format csv").exits(3).rows();
    assert_eq!(column(&rows, "status"), ["failed", "ok"]);
    assert!(rows[0]["reason"].contains(reason), "{}", rows[0]["reason"]);
    assert_eq!((&*rows[0]["verdict"], &*rows[0]["span_us"]), ("", ""));
}

fn reductions() -> String {
    TWO.replace("busy_sleep", "reduction")
        .replace("duration", "size")
        .replace("111us", "16000")
        .replace("222us", "32000")
}

#[test]
fn out_of_memory() {
    fails_alone(&reductions(), "cuMemAlloc_v2 bytes=16000=>2", "out of memory");
}

#[test]
fn a_wrong_sum() {
    fails_alone(&reductions(), "reduction work=1000 =>wrong_sum", "and the host to");
}

#[test]
fn a_launch_error() {
    fails_alone(TWO, "work=111000=>719", "line 4: cuLaunchKernel failed with status 719");
}

#[test]
fn an_unknown_status_code() {
    fails_alone(TWO, "work=111000=>4000000000", "status 4000000000 (unknown status code)");
}

#[test]
fn a_kernel_that_meets_its_deadline() {
    fails_alone(TWO, "work=111000=>overrun", "`k` met its deadline");
}

#[test]
fn a_worker_that_dies() {
    fails_alone(TWO, "work=111000=>die", "died (signal: 6");
}

#[test]
fn a_worker_that_hangs() {
    fails_alone(TWO, "work=111000=>hang", "stuck in cudaLaunchKernel of `k` at line 4");
}

#[test]
fn one_of_several_processes_dies_or_hangs() {
    let step = r#"{ processes = 2, as = "p", steps = [{ launch = "k", stream = "s", when = "p == 1" }] }"#;
    let experiment = TWO.replace(r#"{ launch = "k", stream = "s" }"#, step);
    fails_alone(&experiment, "work=111000=>die", "died");
    fails_alone(&experiment, "work=111000=>hang", "stuck in cudaLaunchKernel");
}

#[test]
fn a_missing_symbol_skips_the_case_that_needs_it() {
    let rows = Machine::new("").rows("run green_contexts --trials 1");
    assert_eq!(rows[1]["status"], "skipped");
    assert!(
        rows[1]["reason"].contains("too old to have cuDeviceGetDevResource")
            && !rows[0]["verdict"].is_empty()
    );
}

#[test]
fn an_older_gpu_skips_what_it_lacks_and_check_tells() {
    let experiment =
        TWO.replace(r#"stream = "s" }"#, r#"stream = "s", dependent = "length == 111us" }"#) + CHECKABLE;
    let machine = Machine::new(&experiment).with("FAKE_MAJOR", "8");
    assert_eq!(
        column(
            &machine.run("run e.toml --trials 1 --format csv").exits(0).says("needs sm_90").rows(),
            "status"
        ),
        ["skipped", "ok"]
    );
    machine.run("run e.toml --trials 1 --check").exits(1);
    machine.run("run e.toml --trials 1 --check --allow-skipped").exits(0);
    machine.run("run e.toml --set length=111us --check --allow-skipped").exits(3);
}

#[test]
fn a_broken_driver_is_not_papered_over_with_predictions() {
    for (name, value, reason) in [
        ("FAKE_FAULT", "cuInit=>803", "803"),
        ("FAKE_FAULT", "cuInit=>die", "died"),
        ("FAKE_VERSION", "11080", "CUDA 12.0"),
    ] {
        assert_eq!(Machine::new(TWO).with(name, value).run("run e.toml").exits(3).says(reason).out, "");
    }
    let machine = Machine::new(TWO);
    machine.run("run e.toml --device 5").exits(3).says("no device 5");
    machine.sandbox.write("lib/libcuda.so.1", "not a library");
    let folder = machine.sandbox.path("lib");
    machine
        .with("LD_LIBRARY_PATH", folder.to_str().unwrap())
        .run("run e.toml")
        .exits(3)
        .says("does not load");
}

#[test]
fn a_driver_with_no_device_gives_predictions() {
    let machine = Machine::new(TWO).with("FAKE_FAULT", "cuInit=>100");
    assert_eq!(column(&machine.rows("run e.toml"), "origin"), ["predicted"; 2]);
}

#[test]
fn a_library_that_prints_in_the_worker_disturbs_nothing() {
    let machine = Machine::new(TWO).with("FAKE_FAULT", "cuInit=>print");
    let output = machine.command("run e.toml --trials 3 --format csv").output().unwrap();
    let rows = crate::common::parse_rows(&String::from_utf8(output.stdout).unwrap());
    assert_eq!(column(&rows, "status"), ["ok", "ok"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("tool"));
}
