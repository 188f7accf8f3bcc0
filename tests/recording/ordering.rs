//! What orders work: graphs, host functions, and the waits that are not for one stream's event.

use crate::{Machine, common::assert_has, lines::Lines};

const STREAMS: &str = "first, second = cuda.cudaStreamCreate(1), cuda.cudaStreamCreate(1)\n";

#[test]
fn every_kind_of_wait_is_followed() {
    for order in [
        "cuda.cudaEventRecord(5, first); cuda.cuCtxWaitEvent(1, 5)",
        "cuda.cuCtxRecordEvent(1, 5); cuda.cudaStreamWaitEvent(second, 5)",
        "second = cuda.cuGreenCtxStreamCreate(7); cuda.cudaEventRecord(5, first); cuda.cuGreenCtxWaitEvent(7, 5)",
        "cuda.cuStreamBatchMemOp(first, 800, 808); cuda.cuStreamBatchMemOp(second, 808, 816)",
        "cuda.cuSignalExternalSemaphoresAsync(9, first); cuda.cuWaitExternalSemaphoresAsync(9, second)",
    ] {
        let launch = |stream| format!("cuda.cudaLaunchKernel({stream}, 300000)");
        let (before, after) = (launch("first"), launch("second"));
        let machine =
            Machine::new(&format!("{STREAMS}{before}\n{order}\n{after}\ncuda.cudaDeviceSynchronize()"));
        assert_eq!(machine.record("--format csv").exits(0).rows()[0]["cause"], "event_wait", "{order}");
    }
}

#[test]
fn a_program_that_ends_in_a_capture_is_not_blamed_on_another_profiler() {
    let machine = Machine::new(&format!(
        "{STREAMS}cuda.cudaLaunchKernel(first, 10); cuda.cudaDeviceSynchronize(); cuda.cuStreamBeginCapture(first)
for _ in range(100): cuda.cudaLaunchKernel(first, 10)"
    ));
    assert!(!machine.record("--trace t").exits(0).out.contains("another profiler"));
    assert_eq!(machine.count("captured"), 100);

    // Format 1 does not mark them.
    let mut text =
        "concbench-trace 1\nprocess 5\nname 1 cudaLaunchKernel\nname 2 cudaDeviceSynchronize\n".to_owned();
    text += "kernel 1500 1900 0 7 1 0 4 1 1 128 1 1 32 0\n";
    text.extend((1..100).map(|call| format!("call {call}000 {call}400 5 {call} 1 0 0\n")));
    machine.write("old", format!("{text}end 0 exit\ndone\n"));
    assert!(!machine.run("analyze old").exits(0).out.contains("another profiler"));
    machine.write("old", format!("{text}call 200000 200400 5 200 2 0 0\nend 0 exit\ndone\n"));
    machine.run("analyze old").refuses("another profiler");
}

#[test]
fn a_graph_s_nodes_have_their_lines_and_their_edges() {
    let machine = Machine::new(&format!(
        "{STREAMS}cuda.cuStreamBeginCapture(first)
cuda.cudaLaunchKernel(first, 10); cuda.cudaEventRecord(5, first); cuda.cudaStreamWaitEvent(second, 5)
cuda.cudaLaunchKernel(first, 10)
cuda.cudaLaunchKernel(second, 50000); cuda.cudaLaunchKernel(0, 1)
cuda.cudaEventRecord(6, second); cuda.cudaStreamWaitEvent(first, 6); cuda.cudaLaunchKernel(first, 10)
cuda.cuStreamEndCapture(first); cuda.cuGraphInstantiate()
cuda.cuGraphLaunch(first); cuda.cudaDeviceSynchronize()"
    ));
    machine.record("--trace t").exits(0);
    assert_eq!((machine.count("edge"), machine.count("clone"), machine.count("captured")), (4, 4, 9));
    let report = &machine.run("analyze t --from 0s --format json").exits(0).json()[0];
    assert_eq!((&report["kernels"], &report["path"][0]["place"]), (&5.into(), &"train.py:6".into()));
    assert!(!report["notes"].to_string().contains("edges"), "{}", report["notes"]);
}

#[test]
fn a_host_function_is_timed_and_still_gets_its_data() {
    let machine = Machine::new(&format!(
        "{STREAMS}@ctypes.CFUNCTYPE(None, ctypes.c_size_t)
def publish(data): time.sleep(0.05); print('got', data)
for _ in range(3):
    cuda.cudaLaunchKernel(first, 100); cuda.cuLaunchHostFunc(first, publish, ctypes.c_size_t(42))
cuda.cudaLaunchKernel(first, 100); cuda.cudaDeviceSynchronize()"
    ));
    let ran = machine.record("--trace t --from 0s --perfetto p.json").exits(0);
    assert_eq!(ran.err.matches("got 42").count(), 3);
    let lengths = Lines::new(&machine.read("t")).numbers("function", 2);
    assert!(lengths.len() == 3 && lengths.iter().all(|&length| length > 50_000_000), "{lengths:?}");
    assert_has(&machine.read("p.json"), &["host function"]);
}
