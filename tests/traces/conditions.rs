//! When each fix and each hint applies, and when it must not.

use serde_json::Value;

use crate::recording::{Launch, READ, Recording, assert_near, fix, gain, hints, launch, looping};

fn tiny(kernel: &str) -> Launch<'_> {
    Launch { after: 16, blocks: 1, ..launch(kernel, 3) }
}

fn blockers(run: &Recording) -> Vec<String> {
    let report = run.report();
    let blockers = fix(&report, "graph")["blocked_by"].as_array().unwrap().iter();
    blockers
        .map(|one| format!("{} {}", one["place"].as_str().unwrap(), one["why"].as_str().unwrap()))
        .collect()
}

#[test]
fn a_step_s_input_and_result_block_no_graph_and_a_read_in_its_midst_does() {
    let step = |run: &mut Recording, reads_in_midst| {
        run.copy(5, 4096, "h2d", true, "t.py:6 in step");
        run.kernels(25, tiny("forward"));
        if reads_in_midst {
            run.item("t.py:15 in clip");
        }
        run.kernels(25, tiny("backward"));
        run.item(READ);
    };
    assert_eq!(blockers(&looping(20, |run, _| step(run, false))), [""; 0]);
    assert_eq!(blockers(&looping(20, |run, _| step(run, true))), ["t.py:15 in clip waits for the GPU"]);
}

#[test]
fn shapes_that_vary_block_a_graph_and_a_short_last_batch_does_not() {
    let with_blocks = |blocks: fn(usize) -> usize| {
        looping(20, |run, step| {
            run.launch(Launch { blocks: blocks(step) as u32, place: "t.py:7 in embed", ..tiny("embed") });
            run.kernels(30, tiny("k"));
            run.item(READ);
        })
    };
    assert_eq!(
        blockers(&with_blocks(|step| 1 + step)),
        ["t.py:7 in embed has shapes that vary from step to step"]
    );
    assert_eq!(blockers(&with_blocks(|step| 1 + step % 10 / 9)), [""; 0]);
}

#[test]
fn a_sync_after_each_tiny_copy_is_the_syncs_fault() {
    let report = looping(20, |run, _| {
        for _ in 0..15 {
            run.copy(1, 64, "h2d", false, "t.py:6 in step");
            run.sync_stream(7, "t.py:6 in step");
            run.launch(Launch { after: 90, ..launch("k", 100) });
            run.now += 90;
        }
    })
    .report();
    assert!(gain(&report, "copy_stream") < 1.02 && gain(&report, "pinned") < 1.02, "{}", report["fixes"]);
}

#[test]
fn what_is_asked_in_every_step_is_reused_and_what_is_asked_once_is_not() {
    let asking = |every| {
        looping(40, |run, step| {
            run.kernels(4, launch("k", 50));
            run.sync();
            if step % every == 20 % every {
                run.call("cudaMemGetInfo", 440, "t.py:30 in step");
            }
        })
        .report()
    };
    assert_near(gain(&asking(1), "reuse"), 3.0, 0.05);
    assert_eq!(fix(&asking(40), "reuse"), &Value::Null);
}

#[test]
fn queued_repeats_of_a_small_grid_get_streams_and_those_of_a_full_one_do_not() {
    let repeating = |blocks| {
        looping(10, |run, _| {
            (0..8).for_each(|_| run.launch(Launch { blocks, ..launch("k", 1000) }));
            run.sync();
        })
        .report()
    };
    assert_near(gain(&repeating(8), "streams"), 7.6, 0.05);
    assert_eq!(fix(&repeating(1056), "streams"), &Value::Null);
}

#[test]
fn each_hint_has_its_evidence_and_a_good_program_gets_none() {
    let of = |step: &dyn Fn(&mut Recording)| {
        let report = looping(20, |run, _| {
            step(run);
            run.sync();
        })
        .report();
        hints(&report).join(" ")
    };
    assert_eq!(of(&|run| run.kernels(10, launch("nvjet_tst_", 500))), "");
    assert_eq!(of(&|run| run.kernels(10, launch("triton_poi_fused_softmax_", 500))), "");
    assert_eq!(of(&|run| run.kernels(10, launch("sm90_xmma_gemm_f32f32_tf32f32_f32_", 500))), "");
    assert_eq!(of(&|run| run.kernels(10, launch("vectorized_elementwise_kernel", 500))), "fuse");
    assert_eq!(of(&|run| run.kernels(10, launch("ampere_sgemm_", 500))), "tensor_cores");
    assert_eq!(of(&|run| run.kernels(50, tiny("k"))), "larger_batch");
    assert_eq!(of(&|run| run.launch(Launch { blocks: 1, ..launch("scan", 5000) })), "larger_grid");
    let uploading = |run: &mut Recording| {
        run.copy(2000, 100 << 20, "h2d", false, "t.py:6 in step");
        run.launch(launch("k", 100));
    };
    assert_eq!(of(&uploading), "less_transfer");
}
