use crate::{Machine, TWO, common::column};

fn first_under_mps() -> String {
    TWO.replace("name = \"first\"", "name = \"first\"\nmps = true")
}

#[track_caller]
fn is_skipped(machine: &Machine, reasons: &[&str]) {
    let rows = machine.run("run e.toml --trials 1 --format csv --check").exits(1).rows();
    assert_eq!(column(&rows, "status"), ["skipped", "ok"]);
    assert!(reasons.iter().all(|reason| rows[0]["reason"].contains(reason)), "{}", rows[0]["reason"]);
}

#[test]
fn the_daemon_is_private_and_is_stopped() {
    let machine = Machine::new(&first_under_mps()).with("CUDA_MPS_PIPE_DIRECTORY", "/someone/elses");
    machine.run("run e.toml --trials 1 --verbose").exits(0).says("2 work queues");
    let requests: Vec<String> = machine.calls().into_iter().filter(|call| call.starts_with("mps")).collect();
    assert!(requests.iter().all(|request| request.contains("/concbench-mps-")), "{requests:?}");
    assert!(requests[0].starts_with("mps start") && requests.last().unwrap().starts_with("mps quit"));
}

#[test]
fn the_daemon_speaks_protocol_2_whatever_the_user_s_shell_asks_for() {
    let machine = Machine::new(&first_under_mps()).with("CUDA_MPS_PROTOCOL_VERSION", "3");
    assert_eq!(column(&machine.rows("run e.toml --trials 1"), "status"), ["ok", "ok"]);
    assert!(machine.has_logged("mps quit"));
}

#[test]
fn a_missing_program() {
    is_skipped(
        &Machine::new(&first_under_mps()).with("PATH", "/nonexistent"),
        &["finding its program", "not on the PATH"],
    );
}

#[test]
fn a_daemon_that_will_not_start() {
    is_skipped(
        &Machine::new(&first_under_mps()).with("FAKE_MPS_REFUSES", "1"),
        &["starting the daemon", "another user's server"],
    );
}

#[test]
fn a_client_that_silently_runs_without_it() {
    let machine = Machine::new(&first_under_mps()).with("FAKE_UNATTACHED", "1");
    is_skipped(&machine, &["attaching a client"]);
    assert!(!machine.has_logged("work=111000"));
}

#[test]
fn a_stuck_client_is_released_by_the_server_before_it_is_killed() {
    let machine = Machine::new(&first_under_mps()).with("FAKE_FAULT", "work=111000=>hang");
    machine.run("run e.toml --trials 1 --timeout 1s").exits(3).says("stuck in cudaLaunchKernel");
    let (client, _) = machine.log().into_iter().find(|(_, call)| call.contains("work=111000")).unwrap();
    assert!(machine.has_logged(&format!("terminate_client 4242 {client}")));
}
