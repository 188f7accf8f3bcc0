//! Page migrations, peer copies and copy engines.

use serde_json::{Value, json};

use crate::{
    common::{Sandbox, assert_has, number},
    made_up::{CALLS, KERNELS, call, export, reports},
    recording::{gain, launch, looping},
};

const MIGRATIONS: &str = "INSERT INTO copies (start, end, copyKind, migrationCause) VALUES";
const COPIES: &str = "INSERT INTO copies (start, end, streamId, correlationId, copyKind) VALUES";

fn report(sql: &str) -> Value {
    reports(export(sql))[0].take()
}

#[test]
fn page_faults_are_no_stream_and_no_overlap() {
    let report = report(&format!(
        "{CALLS} (0, 5, 1, 1); {KERNELS} (10, 5010, 7, 1);
         {MIGRATIONS} (100, 1100, 11, 2), (2000, 4000, 11, 3), (7000, 7300, 12, 2)"
    ));
    assert_eq!((&report["verdict"], &report["cause"]), (&json!("serialized"), &json!("page_migration")));
    assert_eq!((&report["copies"], &report["span_us"]), (&json!(0), &json!(5000.0)));
    assert_eq!(report["findings"][0]["lost_ns"], 3_000_000);
    assert_eq!(report["findings"][0]["culprit"], "2MiB of unified memory");
    let notes = ["one stream", "2MiB to the GPU", "1MiB to the host", "cudaMemPrefetchAsync"];
    assert_has(&report["notes"].to_string(), &notes);
}

#[test]
fn a_migration_is_blamed_only_for_what_it_held_up() {
    let queued =
        format!("{CALLS} (0, 5, 1, 1), (6, 9, 2, 1); {KERNELS} (10, 1000, 7, 1), (4000, 5000, 7, 2)");
    let late = queued.replace("(6, 9, 2, 1)", "(3990, 3995, 2, 1)");
    let alone = format!("{CALLS} (0, 5, 1, 1); {KERNELS} (10, 5000, 7, 1)");
    for (work, migration, cause) in [
        (&queued, "11, 1", "page_migration"),
        (&late, "12, 2", "page_migration"),
        (&late, "11, 1", "launch_bound"),
        (&alone, "11, 1", "none"),
        (&alone, "12, 2", "none"),
        (&alone, "12, 4", "page_migration"),
    ] {
        assert_eq!(
            report(&format!("{work}; {MIGRATIONS} (1010, 3980, {migration})"))["cause"],
            cause,
            "{migration}"
        );
    }
    let elsewhere = "UPDATE copies SET globalPid = 2 << 24";
    assert_eq!(report(&format!("{alone}; {MIGRATIONS} (1010, 3980, 11, 2); {elsewhere}"))["cause"], "none");
}

#[test]
fn with_one_copy_engine_both_directions_take_turns() {
    for (engines, cause) in [(1, "copy_engine"), (2, "unknown")] {
        let report = report(&format!(
            "INSERT INTO TARGET_INFO_GPU (asyncEngines) VALUES ({engines}); {CALLS} (0, 5, 1, 2), (10, 15, 2, 2);
             {COPIES} (10, 8010, 13, 1, 2), (8011, 16011, 14, 2, 1)"
        ));
        assert_eq!(report["cause"], cause);
    }
}

/// Peer copies of 256 MiB, each in its own stream, that start at these times.
fn peer_copies(starts: &[i64], length: i64) -> String {
    let mut events = Vec::new();
    for (&start, id) in starts.iter().zip(1..) {
        events.push(call(9, "cudaMemcpyPeerAsync", id, 6 * i64::from(id), 5));
        events.push(
            json!({"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy PtoP (Device -> Device)", "pid": 0,
            "ts": start, "dur": length, "args": {"fromDevice": 0, "inDevice": 0, "toDevice": 1,
            "stream": 20 + id, "correlation": id, "bytes": 1 << 28}}),
        );
    }
    json!(events).to_string()
}

#[test]
fn peer_copies_use_a_copy_engine_and_move_their_bytes_once() {
    let in_turn = format!(
        "{CALLS} (0, 5, 1, 2), (10, 15, 2, 2); {COPIES} (10, 8010, 13, 1, 10), (8011, 16011, 14, 2, 10)"
    );
    let by_its_ends = format!("{in_turn}; UPDATE copies SET copyKind = 8, srcDeviceId = 0, dstDeviceId = 1");
    let torch = reports(peer_copies(&[20, 10_722], 10_700))[0].take();
    assert!((torch["gb_per_s"].as_f64().unwrap() - 25.09).abs() < 0.01, "{torch}");
    for report in [torch, report(&in_turn), report(&by_its_ends)] {
        assert_eq!(report["cause"], "copy_engine");
        assert_has(report["findings"][0]["culprit"].as_str().unwrap(), &["peer copy"]);
    }
}

#[test]
fn a_draft_keeps_the_time_and_the_overlap_of_peer_copies() {
    for (starts, length) in
        [(&[20, 10_722][..], 10_700), (&[20, 50_022], 50_000), (&[20, 25, 30, 35], 10_700)]
    {
        let sandbox = Sandbox::new();
        sandbox.write("t.json", peer_copies(starts, length));
        let traced = sandbox.rows("analyze t.json --draft draft.toml").remove(0);
        let drafted = sandbox.rows("run draft.toml --backend model").remove(0);
        let ratio = number(&drafted, "span_us") / number(&traced, "span_us");
        assert!((ratio - 1.0).abs() < 0.05, "{starts:?}: {ratio}");
        assert_eq!((&drafted["verdict"], &drafted["cause"]), (&traced["verdict"], &traced["cause"]));
    }
}

#[test]
fn small_copies_within_the_gpu_are_batched_too() {
    let report = looping(50, |run, _| {
        run.launch(launch("propagate", 50));
        (0..100).for_each(|_| run.copy(1, 4, "d2d", false, "record.cu:9"));
    })
    .report();
    assert_eq!(report["fix"], "batch_copies");
    assert!(gain(&report, "batch_copies") > 5.0, "{}", report["fixes"]);
}
