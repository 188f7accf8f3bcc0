//! A thread that waits on a queue or a socket: for requests, or for what another thread makes.

use serde_json::Value;

use crate::{
    made_up::{printed, reports},
    recording::{assert_near, gain},
};

const NAMES: &str = "concbench-trace 2\nprocess 100\ncupti 130001\nstream 7 legacy 0 1\n\
    device 0 1000 0 9 0 132 2048 32 65536 233472 232448 NVIDIA H200\n\
    name 1 cudaLaunchKernel\nname 2 cudaStreamSynchronize\nname 3 k\nname 4 q.py:3 in main\nname 5 Queue.get\n\
    name 6 q.py:5 in prepare\nname 7 q.py:7 in main\nname 8 q.py:20 in produce\nname 9 Queue.put\n\
    site 1 4 5\nsite 2 6 0\nsite 3 7 0\nsite 4 8 0\nsite 5 8 9\nshape 1 3 1056 1 1 256 1 1 32 0\n";
const OWN_WORK: &str = "q.py:5 in prepare";

/// In each step the main thread waits, works, and then waits for a kernel. A producer, if it has any work, does
/// that and is then kept waiting by its queue. Times are in microseconds.
fn program([wait, work, kernel]: [i64; 3], producing: i64) -> String {
    let step = wait + work + kernel + 20;
    let mut text = NAMES.to_owned();
    for number in 1..=50 {
        let time = |from: i64, length: i64| format!("{} {}", 1000 * (step * number + from), 1000 * length);
        let stretches = [
            (0, wait, "100 1 waiting"),
            (wait, work, "100 2 running"),
            (0, producing, "101 4 running"),
            (producing, if producing > 0 { step - producing } else { 0 }, "101 5 waiting"),
        ];
        for (from, length, what) in stretches.into_iter().filter(|&(_, length, _)| length > 0) {
            text += &format!("seen {} {what}\n", time(from, length));
        }
        let (launch, sync, at) = (2 * number, 2 * number + 1, wait + work);
        text += &format!("call {} 100 {launch} 1 3 0\n", time(at, 4));
        text += &format!("kernel {} 0 7 {launch} 0 1\n", time(at + 7, kernel));
        text += &format!("call {} 100 {sync} 2 3 0\nlink {sync} 0 7 -\n", time(at + 7, kernel + 5));
    }
    text + &format!("end {} exit\ndone\n", 1000 * step * 52)
}

fn gain_without(report: &Value, place: &str) -> f64 {
    let part = report["path"].as_array().unwrap().iter().find(|part| part["place"] == place).unwrap();
    part["gain_without"].as_f64().unwrap()
}

#[test]
fn a_server_s_own_work_is_not_laid_to_its_wait_for_requests() {
    let server = program([20_000, 2000, 2000], 0);
    let text = printed(&server, "");
    assert!(text.contains(&format!("\n{OWN_WORK}: ")), "{text}");
    assert_near(gain_without(&reports(&server)[0], OWN_WORK), 2.0, 0.03);
}

#[test]
fn work_that_is_hidden_behind_a_slow_producer_gains_nothing() {
    let starved = program([4000, 8000, 3000], 15_020);
    assert_near(gain_without(&reports(&starved)[0], OWN_WORK), 1.0, 0.01);
    let text = printed(&starved, "");
    assert!(text.contains("\nq.py:3 in main, Queue.get: "), "{text}");
}

#[test]
fn no_fix_outruns_a_producer_that_was_only_just_ahead() {
    let report = &reports(program([0, 8000, 10_000], 15_000))[0];
    for found in [gain(report, "no_sync"), gain(report, "host_work"), gain_without(report, OWN_WORK)] {
        assert_near(found, 18.0 / 15.0, 0.03);
    }
}
