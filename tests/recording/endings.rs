//! Programs that end badly, do nothing, or cannot be recorded.

use std::{os::unix::process::CommandExt, path::Path};

use crate::{
    Machine,
    common::{Ran, assert_has, start},
    wait_until,
};

/// Ten kernels, which are in the log when this is over.
pub const WORK: &str = "
import glob
for _ in range(10):
    cuda.cudaLaunchKernel(0, 100)
cuda.cudaDeviceSynchronize()
while open(glob.glob(os.environ['CONCBENCH_RECORD_FOLDER'] + '/*.log')[0]).read().count('\\nkernel ') < 10:
    time.sleep(0.01)
";
const WAIT: &str =
    "open('pid.new', 'w').write(str(os.getpid())); os.rename('pid.new', 'pid'); time.sleep(100)";

#[test]
fn what_was_recorded_is_analysed_however_the_program_ends() {
    for (ending, code, said) in [
        ("sys.exit(7)", 3, "exited with code 7"),
        ("os.kill(os.getpid(), signal.SIGSEGV)", 3, "was ended by signal 11"),
        ("os._exit(0)", 0, "stops short"),
        ("cuda.cudaLaunchKernel(0, 60000000)", 0, "no times for 1 operation"),
        ("cuda.fake_drop_records(12)", 0, "dropped 12 records"),
        ("os.fork() or sys.exit(0); os.wait()", 0, "gpu0"),
        ("os.closerange(3, 1000); open('own', 'w')", 0, "gpu0"),
    ] {
        let machine = Machine::new(&format!("{WORK}{ending}"));
        let ran = machine.record("--trace t").exits(code);
        assert_has(&format!("{}{}", ran.out, ran.err), &[said, "gpu0"]);
        assert_eq!(
            machine.read("t").matches("\nkernel ").count() - machine.read("t").matches("\nkernel 0 ").count(),
            10
        );
    }
}

fn signal(process: i32, signal: i32) {
    // SAFETY: the call takes only numbers.
    assert_eq!(unsafe { libc::kill(process, signal) }, 0);
}

#[track_caller]
fn assert_gone(machine: &Machine) {
    let status = std::fs::read_to_string(Path::new("/proc").join(machine.read("pid")).join("stat"));
    assert!(status.is_err() || status.unwrap().contains(") Z "), "the program still runs");
    machine.assert_clean();
}

#[test]
fn an_interrupt_stops_the_program_and_its_children_and_gives_the_analysis() {
    for (to_group, number) in [(true, libc::SIGINT), (false, libc::SIGINT), (false, libc::SIGTERM)] {
        let machine = Machine::new(&format!("{WORK}{WAIT}"));
        machine.write("launcher", "python3 train.py; true");
        let child = start(machine.install(machine.command("record -- sh launcher")).process_group(0));
        wait_until(|| machine.path("pid").exists());
        signal(if to_group { -(child.id() as i32) } else { child.id() as i32 }, number);
        assert_has(&Ran::from(child).exits(128 + number).out, &["gpu0"]);
        assert_gone(&machine);
    }
}

#[test]
fn a_second_interrupt_kills_a_program_that_ignores_the_first() {
    let stubborn = "signal.signal(signal.SIGTERM, lambda *_: open('asked', 'w'))";
    let machine = Machine::new(&format!("{WORK}{stubborn}\n{WAIT}"));
    let child = start(&mut machine.recorder(""));
    wait_until(|| machine.path("pid").exists());
    signal(child.id() as i32, libc::SIGTERM);
    wait_until(|| machine.path("asked").exists());
    signal(child.id() as i32, libc::SIGTERM);
    Ran::from(child).exits(143).says("gpu0");
    assert_gone(&machine);
}

#[test]
fn a_duration_gives_the_results_while_the_program_runs_on() {
    let machine = Machine::new(
        "
stream = cuda.cudaStreamCreate(0)
while not os.path.exists('page.html'):
    cuda.cudaLaunchKernel(stream, 1000)
    cuda.cudaStreamSynchronize(stream)
print('ran to its end')
",
    );
    let ran =
        machine.record("--delay 3s --duration 2s --from 0s --trace t --html page.html --format csv").exits(0);
    assert_has(&ran.err, &["ran to its end"]);
    assert!(crate::common::number(&ran.rows()[0], "span_us") < 2.9e6);
    assert_has(&machine.read("t"), &["stream 13 blocking"]);
}

#[test]
fn nothing_to_analyse_gets_a_plain_message() {
    let machine = Machine::new("");
    machine.record("").refuses("did no CUDA work while it was recorded");
    machine
        .finish(&mut machine.install(machine.command("record -- true")))
        .refuses("no process of it initialized CUDA");
    machine
        .finish(&mut machine.install(machine.command("record -- false")))
        .exits(3)
        .says("exited with code 1");
    machine
        .finish(&mut machine.install(machine.command("record -- ./absent")))
        .refuses("cannot run ./absent");
    machine.run("record").exits(2);
}

#[test]
fn another_profiler_gets_a_plain_message() {
    let machine = Machine::new(&format!(
        "{WORK}cuda.fake_start_profiler()\nfor _ in range(50): cuda.cudaLaunchKernel(0, 1)"
    ));
    machine.record("").refuses("another profiler in the program");
    let machine = Machine::new(&format!("{WORK}from torch.profiler import profiler; profiler.stop(cuda)"));
    let profiler = format!("{}/torch/profiler/profiler.py", Machine::PACKAGES);
    machine.write(&profiler, "def stop(cuda): cuda.cudaDeviceSynchronize()");
    assert_has(&machine.record("").exits(0).out, &["runs another profiler"]);
    let machine = Machine::new("cuda.cudaLaunchKernel(0, 1)");
    machine.finish(machine.recorder("").env("FAKE_SUBSCRIBED", "1")).exits(3).says("another profiler");
    machine.finish(machine.recorder("").env("CUDA_INJECTION64_PATH", "nsys.so")).refuses("another profiler");
}

#[test]
fn bad_options_are_found_before_the_program_runs() {
    let machine = Machine::new("open('ran', 'w')");
    machine.write("old.json", r#"{"traceEvents": []}"#);
    machine.record("--trace old.json").refuses("is not a recording");
    machine.record("--trace t --html t").refuses("name the same file");
    machine.record("--trace train.py").refuses("is part of the command");
    machine.record("--from 2s --to 1s").refuses("--from must be before --to");
    machine.record("--duration 0s").exits(2);
    assert!(!machine.path("ran").exists());
}

#[test]
fn the_trace_is_saved_even_if_the_window_is_mistyped() {
    let machine = Machine::new("with nvtx_range('round'): cuda.cudaLaunchKernel(0, 1); item()");
    machine.record("--trace t --range rond").refuses("did you mean `round`?");
    machine.run("analyze t --range round").exits(0);
    machine.run("analyze t --html t").exits(2);
    machine.record("--trace t").exits(0);
}
