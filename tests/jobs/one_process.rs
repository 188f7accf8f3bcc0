//! What links the devices of one process, and the ranks of Nsight Systems' exports.

use serde_json::{Value, json};

use crate::{common::Sandbox, gain, is_near, rows};

fn call(thread: i64, name: &str, correlation: i64, start: i64, length: i64) -> Value {
    json!({"ph": "X", "cat": "cuda_runtime", "name": name, "pid": 1, "tid": thread, "ts": start, "dur": length,
           "args": {"correlation": correlation}})
}

fn kernel(device: i64, correlation: i64, start: i64, length: i64) -> Value {
    json!({"ph": "X", "cat": "kernel", "name": "k", "ts": start, "dur": length,
           "args": {"device": device, "stream": 7 + 10 * device, "correlation": correlation}})
}

/// A thread for each of two GPUs, and `more`.
fn are_linked(more: &[Value]) -> bool {
    let mut events = vec![call(1, "cudaLaunchKernel", 1, 0, 5), kernel(0, 1, 10, 1000)];
    events.extend([call(2, "cudaLaunchKernel", 2, 100, 5), kernel(1, 2, 1015, 500)]);
    events.extend_from_slice(more);
    let sandbox = Sandbox::new();
    sandbox.write("trace", json!(events).to_string());
    let rows = rows(&sandbox, "trace");
    rows[0]["path"] == rows[1]["path"]
}

#[test]
fn a_peer_copy_an_event_or_a_thread_links_two_devices() {
    assert!(!are_linked(&[]));
    assert!(are_linked(&[call(1, "cudaLaunchKernel", 3, 200, 5), kernel(1, 3, 1520, 10)]));

    let copy = json!({"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy PtoP (Device -> Device)", "ts": 1011, "dur": 3,
        "args": {"inDevice": 0, "fromDevice": 0, "toDevice": 1, "stream": 7, "correlation": 3, "bytes": 4096}});
    assert!(are_linked(&[call(1, "cudaMemcpyAsync", 3, 10, 5), copy]));

    let wait = json!({"ph": "X", "cat": "cuda_sync", "name": "Stream Wait Event", "ts": 50, "dur": 1,
        "args": {"device": 1, "stream": 17, "correlation": 4, "wait_on_stream": 7, "wait_on_cuda_event_record_corr_id": 3}});
    assert!(are_linked(&[
        call(1, "cudaEventRecord", 3, 10, 2),
        call(2, "cudaStreamWaitEvent", 4, 50, 2),
        wait
    ]));
}

#[test]
fn a_thread_that_waits_for_each_gpu_in_turn_is_told_what_not_waiting_gains() {
    let mut events = Vec::new();
    for turn in 0..40 {
        let start = 1020 * turn;
        events.extend([
            call(1, "cudaLaunchKernel", 2 * turn, start, 5),
            kernel(turn % 2, 2 * turn, start + 8, 1000),
        ]);
        events.push(call(1, "cudaDeviceSynchronize", 2 * turn + 1, start + 10, 1003));
    }
    let sandbox = Sandbox::new();
    sandbox.write("trace", json!(events).to_string());
    let rows = rows(&sandbox, "trace");
    assert!(rows.iter().all(|row| is_near(gain(row, "no_sync"), 2.0)), "{}", rows[0]["fixes"]);
}

#[test]
fn exports_of_nsight_systems_are_one_job_by_their_environments() {
    let sandbox = Sandbox::new();
    for (file, rank) in [("a.sqlite", 1), ("b.sqlite", 0)] {
        let mut sql = format!(
            r#"CREATE TABLE StringIds (id, value);
            INSERT INTO StringIds VALUES (1, 'cudaLaunchKernel'), (2, 'cudaDeviceSynchronize'), (3, 'work'),
                (4, 'ncclDevKernel_AllReduce_Sum_f32_RING_LL');
            CREATE TABLE META_DATA_CAPTURE (name, value);
            INSERT INTO META_DATA_CAPTURE VALUES ('PROCESS_0:ENVIRONMENT_VARIABLE', 'RANK="{rank}"'),
                ('PROCESS_0:ENVIRONMENT_VARIABLE', 'WORLD_SIZE="2"'), ('PROCESS_0:ENVIRONMENT_VARIABLE', 'LOCAL_RANK="0"');
            CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, correlationId, nameId, globalTid DEFAULT 16777217);
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, correlationId, demangledName, streamId DEFAULT 7,
                deviceId DEFAULT 0, globalPid DEFAULT 16777216);"#
        );
        // Rank 1 has three times the work. Each export's clock starts with its own capture.
        for step in 0..10_i64 {
            let at = |us: i64| 1000 * (70_000 * rank + 3300 * step + us + 1);
            let (id, worked) = (3 * step, 1010 + 2000 * rank);
            let calls = [(0, 5, id, 1), (8, 13, id + 1, 1), (16, 3290, id + 2, 2)];
            let kernels = [(10, worked, id, 3), (worked + 2, 3285, id + 1, 4)];
            for (table, rows) in [
                ("RUNTIME (start, end, correlationId, nameId)", &calls[..]),
                ("KERNEL (start, end, correlationId, demangledName)", &kernels),
            ] {
                for &(start, end, id, name) in rows {
                    sql += &format!(
                        "INSERT INTO CUPTI_ACTIVITY_KIND_{table} VALUES ({}, {}, {id}, {name});",
                        at(start),
                        at(end)
                    );
                }
            }
        }
        rusqlite::Connection::open(sandbox.path(file))
            .unwrap()
            .execute_batch(&format!("BEGIN; {sql} COMMIT;"))
            .unwrap();
    }
    let rows = rows(&sandbox, "a.sqlite b.sqlite");
    assert_eq!((&rows[0]["rank"], &rows[0]["ranks"][0]["waits_for"]["rank"]), (&0.into(), &1.into()));
    assert!(is_near(gain(&rows[0], "balance"), 3300.0 / 2300.0), "{}", rows[0]["fixes"]);
}
