//! What `record` says about programs that end well.

use std::fs;

use crate::{
    Machine,
    common::{assert_has, number},
};

const READS_EACH_RESULT: &str = "
print('hello')
streams = [cuda.cudaStreamCreate(1), cuda.cudaStreamCreate(1)]
def step(stream):
    cuda.cudaGetDevice()
    cuda.cudaLaunchKernel(stream, 20000)
    item(stream)
for _ in range(3):
    with nvtx_range('round'):
        for stream in streams * 2:
            step(stream)
";

#[test]
fn a_finding_names_the_users_line_and_the_saved_trace_gives_the_same_rows() {
    let machine = Machine::new(READS_EACH_RESULT);
    let recorded = machine.record("--trace t --format csv").exits(0);
    assert_has(&recorded.err, &["hello"]);
    assert_eq!(recorded.rows(), machine.rows("analyze t"));
    assert_eq!(recorded.rows()[0]["verdict"], "serialized");
    assert_eq!((machine.count("kernel"), machine.count("copy"), machine.count("call")), (12, 12, 36));
    let table = machine.run("analyze t --range round --occurrence 2 --verbose").exits(0).out;
    assert_has(&table, &["cudaMemcpyAsync (train.py:7 in step)", "scale", "Fake GPU", "estimated"]);
    assert!(!machine.read("t").contains(machine.path("").to_str().unwrap()), "a path can name a user");
}

#[test]
fn perfetto_gets_a_recording_s_work_and_findings() {
    let machine = Machine::new(READS_EACH_RESULT);
    machine.record("--from 0s --perfetto p.json").exits(0).says("wrote p.json");
    let exported = machine.json("p.json");
    let events = exported["traceEvents"].as_array().unwrap();
    let count = |category: &str| events.iter().filter(|event| event["cat"] == category).count();
    assert_eq!(count("device"), 24);
    assert!(count("finding") > 0);
}

#[test]
fn the_kinds_of_streams_and_the_events_are_observed() {
    let fenced = "
own = cuda.cudaStreamCreate(0)
for stream in [own, 0] * 3:
    cuda.cudaLaunchKernel(stream, 100000)
cuda.cudaDeviceSynchronize()
";
    assert_has(&Machine::new(fenced).record("").exits(0).out, &["[legacy_stream, observed]"]);
    let chained = "
first, second = cuda.cudaStreamCreate(1), cuda.cudaStreamCreate(1)
cuda.cudaLaunchKernel(first, 400000)
cuda.cudaEventRecord(5, first)
cuda.cudaStreamWaitEvent(second, 5)
cuda.cudaLaunchKernel(second, 400000)
cuda.cudaDeviceSynchronize()
";
    assert_has(&Machine::new(chained).record("").exits(0).out, &["[event_wait, observed]"]);
}

#[test]
fn a_long_gap_is_named_and_start_up_is_left_out() {
    let machine = Machine::new(
        "
def load_batch():
    time.sleep(0.05)
cuda.cudaLaunchKernel(0, 10); item()
time.sleep(3)
for _ in range(20):
    load_batch()
    cuda.cudaLaunchKernel(0, 100)
    item()
",
    );
    let table = machine.record("--trace t").exits(0).out;
    assert_has(
        &table,
        &["its own code (train.py:3 in load_batch)", "a step, for 20 steps", "Set-up took 3."],
    );
    let steady = number(&machine.rows("analyze t")[0], "span_us");
    let whole = number(&machine.rows("analyze t --from 0s")[0], "span_us");
    assert!(whole - steady > 3e6 && steady > 0.7e6, "{steady} of {whole}");
}

#[test]
fn child_processes_overlap_only_under_mps_and_each_gpu_is_its_own() {
    let machine = Machine::new(
        "
if len(sys.argv) == 1:
    child = subprocess.Popen([sys.executable, 'train.py', 'child'], stdout=subprocess.PIPE,
                             env=os.environ | {'FAKE_GPU': os.environ.get('CHILD_GPU', '0')})
    child.stdout.readline()
else:
    print(flush=True)
cuda.cudaLaunchKernel(0, 1500000)
cuda.cudaDeviceSynchronize()
os.wait() if len(sys.argv) == 1 else 0
",
    );
    let sliced = machine.record("--format csv").exits(0).rows();
    assert_eq!((sliced.len(), number(&sliced[0], "overlap")), (1, 0.0));
    let shared = machine.finish(machine.recorder("--format csv").env("FAKE_MPS", "1")).exits(0).rows();
    assert!(number(&shared[0], "overlap") > 0.3, "{shared:?}");
    let apart = machine.finish(machine.recorder("--format csv").env("CHILD_GPU", "1")).exits(0).rows();
    assert_eq!(apart.len(), 2);
}

#[test]
fn native_code_is_named_by_its_function() {
    let machine = Machine::new("");
    machine.write(
        "solver.c",
        "int cuInit(int), cudaLaunchKernel(int, int), cudaMemcpyAsync(int, int), cudaStreamCreate(int);
         __attribute__((noinline)) int solve(int stream) { return cudaLaunchKernel(stream, 50000) + 1; }
         __attribute__((noinline)) int fetch(int stream) { return cudaMemcpyAsync(stream, 4) + 1; }
         int main() {
             cuInit(0);
             int streams[] = {cudaStreamCreate(1), cudaStreamCreate(1)};
             for (int i = 0; i < 6; i++) { solve(streams[i % 2]); fetch(streams[i % 2]); }
         }",
    );
    let compile = ["-O2", "solver.c", "-Ldriver", "-l:libcuda.so.1", "-o", "solver"];
    assert!(machine.program("cc").args(compile).status().unwrap().success());
    let ran = machine.finish(&mut machine.install(machine.command("record -- ./solver"))).exits(0);
    assert_has(&ran.out, &["(solve())", "cudaMemcpyAsync (fetch())"]);
}

#[test]
fn polling_is_a_sync_and_does_not_flood_the_log() {
    let machine = Machine::new(
        "
cuda.cudaLaunchKernel(0, 200000)
polls = 0
while cuda.cudaStreamQuery(0):
    polls += 1
open('polls', 'w').write(str(polls))
",
    );
    machine.record("--trace t").exits(0);
    // Two at most in each 50 µs.
    assert!(
        (2..8100).contains(&machine.count("call")),
        "{} of {}",
        machine.count("call"),
        machine.read("polls")
    );
}

#[test]
fn cupti_is_found_in_a_virtual_environment_and_by_doctor() {
    let machine = Machine::new(READS_EACH_RESULT);
    let mut found = machine.recorder("");
    machine.finish(found.env_remove("CONCBENCH_CUPTI").env("VIRTUAL_ENV", machine.path("venv"))).exits(0);
    assert_has(&machine.finish(&mut machine.install(machine.command("doctor"))).out, &["ok CUPTI"]);

    fs::remove_file(machine.path(Machine::CUPTI)).unwrap();
    machine.record("").exits(3).says("pip install 'nvidia-cuda-cupti==13.0.*'");
    assert_has(
        &machine.finish(&mut machine.install(machine.command("doctor"))).out,
        &["!! CUPTI", "pip install"],
    );
}

#[test]
fn repeats_get_streams_only_if_their_arguments_show_that_none_needs_the_last() {
    let fix_with = |buffers: &str| {
        let machine = Machine::new(&format!(
            "for _ in range(6):\n    for i in range(8): cuda.fake_launch_on(0, 5000, {buffers})\n    item()"
        ));
        let fix = machine.record("--trace t --format csv").exits(0).rows()[0]["fix"].clone();
        assert!((1..=32).contains(&machine.count("repeat")), "only the first launches are compared");
        fix
    };
    let [apart, shared_input] = ["1 + i, 11 + i", "1, 11 + i"].map(fix_with);
    assert_eq!([apart, shared_input], ["streams"; 2]);
    assert_eq!(["1, 2", "1 + i % 2, 2 - i % 2", "1 + i, 2 + i"].map(fix_with), ["none"; 3]);
}
