//! GPUs, drivers and modes that lack something.

use crate::{CHECKABLE, Machine, TWO, common::column};

fn with_first(keys: &str) -> String {
    TWO.replace("name = \"first\"", &format!("name = \"first\"\n{keys}")) + CHECKABLE
}

#[track_caller]
fn first_is_unsupported(machine: &Machine, reason: &str) {
    let rows = machine.rows("run e.toml --trials 1 --check");
    assert_eq!(column(&rows, "status"), ["unsupported", "ok"]);
    assert!(rows[0]["reason"].contains(reason), "{}", rows[0]["reason"]);
}

/// The fake driver takes a folder with this file for a running daemon's.
fn under_its_own_mps(machine: Machine) -> Machine {
    machine.sandbox.write("site/control", "");
    let folder = machine.sandbox.path("site").display().to_string();
    machine.with("CUDA_MPS_PIPE_DIRECTORY", &folder)
}

#[test]
fn requires_sees_the_real_device() {
    let machine = Machine::new(&with_first("requires = 'memory >= 12GiB'")).with("FAKE_MIB", "4096");
    first_is_unsupported(&machine, "memory >= 12GiB");
    assert!(!machine.has_logged("work=111000"));
}

#[test]
fn the_reason_gives_this_gpu_s_count_of_sms() {
    first_is_unsupported(&Machine::new(&with_first("requires = 'sms >= 1000'")), "; here sms is ");
}

#[test]
fn pascal_is_measured_and_maxwell_is_refused() {
    Machine::new(TWO).with("FAKE_MAJOR", "6").run("run e.toml --trials 1").exits(0);
    Machine::new(TWO).with("FAKE_MAJOR", "5").run("run e.toml --trials 1").exits(3).says("sm_60");
}

#[test]
fn a_driver_that_cannot_prove_mps() {
    let machine = Machine::new(&with_first("mps = true")).with("FAKE_VERSION", "12020");
    first_is_unsupported(&machine, "CUDA 12.3");
    machine.run("doctor").says("CUDA 12.3").says("CUDA 12.5");
}

#[test]
fn exclusive_mode_starts_no_second_context() {
    let machine =
        Machine::new(&with_first("env = { CUDA_LAUNCH_BLOCKING = '1' }")).with("FAKE_COMPUTE_MODE", "3");
    first_is_unsupported(&machine, "second context");
    assert_eq!(machine.calls().iter().filter(|call| call.starts_with("cuInit")).count(), 1);
}

#[test]
fn the_daemon_serves_only_the_chosen_gpu() {
    let machine = Machine::new(&with_first("mps = true"));
    machine.run("run e.toml --trials 1 --check").exits(0);
    assert!(machine.has_logged("daemon sees GPU-abababab-abab-abab-abab-abababababab"));

    let machine = machine.with("FAKE_OTHER_BUS", "1");
    machine.run("run e.toml --trials 1 --check").exits(1).says("another GPU");
}

#[test]
fn the_machines_own_mps_has_no_time_slicing() {
    let machine = under_its_own_mps(Machine::new(&with_first("expect = { cause = 'time_slicing' }")));
    first_is_unsupported(&machine, "time slicing");
}

#[test]
fn the_machines_own_mps_needs_no_second_daemon() {
    let machine = under_its_own_mps(Machine::new(&with_first("mps = true")));
    machine.run("run e.toml --trials 1 --check").exits(0);
    assert!(machine.has_logged("work=111000") && !machine.has_logged("mps start"));
}

#[test]
fn a_stand_in_is_saved_with_the_results_and_a_misspelled_one_is_refused() {
    let machine = Machine::new(TWO).with("CONCBENCH_STAND_IN", "sm_60, slow_calls");
    machine.run("run e.toml --trials 1 --out saved").exits(0);
    let saved = std::fs::read_to_string(machine.sandbox.path("saved/e.json")).unwrap();
    assert!(saved.contains("sm_60, slow_calls"));

    machine.with("CONCBENCH_STAND_IN", "sm60").run("run e.toml").exits(3).says("did you mean `sm_60`");
}
