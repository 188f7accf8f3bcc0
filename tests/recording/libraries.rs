//! What NVIDIA's libraries need of the recorder, by their release notes and their headers.

use crate::{Machine, common::Ran};

#[test]
fn an_older_cupti_is_neither_flushed_nor_switched_off_while_the_program_runs() {
    let machine = Machine::new(
        "
while not os.path.exists('page.html'):
    cuda.cudaLaunchKernel(0, 1000)
    cuda.cudaStreamSynchronize(0)
print('ran to its end')
",
    );
    let mut command = machine.recorder("--duration 3s --html page.html");
    machine.finish(command.env("FAKE_CUPTI", "26")).exits(0).says("ran to its end").says("gpu0");
}

#[test]
fn a_buffer_past_the_limit_is_given_and_its_records_are_counted() {
    let machine =
        Machine::new("for _ in range(2100): cuda.cudaLaunchKernel(0, 1)\ncuda.cudaDeviceSynchronize()");
    let mut command = machine.recorder("");
    command.env("FAKE_CUPTI", "26").env("FAKE_WASTES_BUFFERS", "1");
    // One more record is the context's.
    machine.finish(&mut command).exits(0).says("dropped 53 records");
}

#[test]
fn a_cupti_that_lacks_the_gpu_is_passed_over() {
    let machine = Machine::new("cuda.cudaLaunchKernel(0, 1); item()");
    let on_volta = |version| {
        let mut command = machine
            .install(machine.command("record -- env CONCBENCH_RECORD_CAPABILITIES=70 python3 train.py"));
        machine.finish(command.env("FAKE_CUPTI", version))
    };
    on_volta("130001").exits(3).says("for sm_70").says("pip install nvidia-cuda-cupti-cu12");
    on_volta("28").exits(0);
}

#[test]
fn ranges_are_opened_and_closed_with_payloads_too() {
    let machine = Machine::new(
        "
import ctypes
def work(kernels):
    for _ in range(kernels): cuda.cudaLaunchKernel(0, 1)
    cuda.cudaDeviceSynchronize()
nvtx(1, 9, b'plain'); work(2); cuda.fake_nvtx_payload(4, None, None, None)
work(4)
named = payloads(b'text', 1 << 10, 75, ctypes.create_string_buffer(b'named'))
cuda.fake_nvtx_payload(3, None, named, ctypes.c_size_t(1)); work(3); nvtx(1, 11)
work(4)
",
    );
    machine.record("--trace t").exits(0);
    for (range, kernels) in [("plain", "2"), ("named", "3")] {
        assert_eq!(machine.rows(&format!("analyze t --range {range}"))[0]["kernels"], kernels);
    }
}

#[test]
fn the_user_s_own_library_for_nvtx_is_not_replaced_without_a_word() {
    let machine = Machine::new("with nvtx_range('job'): cuda.cudaLaunchKernel(0, 1); item()");
    for mut command in [machine.recorder(""), machine.command("run program --range job --runs 1 -- true")] {
        Ran::of(command.env("NVTX_INJECTION64_PATH", "own.so")).says("NVTX_INJECTION64_PATH is replaced");
    }
}
