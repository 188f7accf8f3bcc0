//! No mistake costs a recording, new or old.

use std::fs;

use crate::{
    Machine,
    common::{BINARY, Ran, gunzip},
    endings::WORK,
};

#[test]
fn a_recording_with_no_work_replaces_nothing() {
    let machine = Machine::new(WORK);
    machine.record("--trace t").exits(0);
    let good = machine.read("t");
    for (command, code) in [("python3 trian.py", 3), ("true", 2), ("./absent", 2)] {
        machine
            .finish(&mut machine.install(machine.command(&format!("record --trace t -- {command}"))))
            .exits(code);
        assert_eq!(machine.read("t"), good);
    }
    machine.write("train.py", "from fake_cuda import *; cuda.cuInit(0); cuda.cudaLaunchKernel(0, 1)");
    machine.finish(machine.recorder("--trace t").env("FAKE_SUBSCRIBED", "1")).exits(3);
    machine.write("train.py", "import os, time; os.kill(os.getppid(), 2); time.sleep(100)");
    machine.record("--trace t").exits(130).says("t is left as it was");
    assert_eq!(machine.read("t"), good);
}

#[test]
fn a_run_that_fails_leaves_the_whole_recording_beside_its_own() {
    let machine = Machine::new(&format!("{WORK}sys.exit(os.path.exists('t'))"));
    machine.record("--trace t").exits(0);
    let good = machine.read("t");
    machine.record("--trace t").exits(3).says("t.1.bak");
    assert_eq!(machine.read("t.1.bak"), good);
    machine.run("compare t.1.bak t --check").exits(2).says("exited with code 1");
}

#[test]
fn several_runs_go_in_one_file_and_a_run_that_fails_is_the_last() {
    let counted = "open('runs', 'a').write('.'); sys.exit(os.path.getsize('runs') == 5)";
    let machine = Machine::new(&format!("{WORK}{counted}"));
    machine.record("--runs 3").exits(2).says("--trace FILE");
    machine.record("--runs 3 --trace good -v").exits(0).says("the first of 3 runs");
    machine.record("--runs 3 --trace bad").exits(3).says("in run 2, the program exited with code 1");
    assert_eq!(machine.read("runs").len(), 5);
    assert_eq!(["good", "bad"].map(|name| machine.read(name).matches("\ndone\n").count()), [3, 2]);
    machine.run("compare good bad --check --no-new-syncs").exits(2).says("lacks some of its program's work");
}

#[test]
fn a_mistyped_option_or_a_failed_output_keeps_the_recording_and_says_where() {
    let machine = Machine::new(WORK);
    machine.record("").exits(0);
    let mistakes = [("--range jbo", 2), ("--device 7", 2), ("--html /dev/full", 3), ("--trace /dev/full", 3)];
    for (index, (options, code)) in mistakes.into_iter().enumerate() {
        let kept = format!("concbench-recording.{}.trace.gz", index + 1);
        machine.record(options).exits(code).says(&kept);
        assert_eq!(machine.rows(&format!("analyze {kept} --from 0s"))[0]["kernels"], "10");
    }
}

#[test]
fn a_failed_output_costs_no_other() {
    let machine = Machine::new(WORK);
    let ran = machine.record("--html /dev/full --perfetto p.json --format csv").exits(3);
    assert!(ran.rows().len() == 1 && machine.json("p.json")["traceEvents"].is_array());
}

#[test]
fn a_file_that_the_program_made_meanwhile_is_not_replaced() {
    let machine = Machine::new(&format!("{WORK}open('t', 'w').write('weights')"));
    machine.record("--trace t").exits(2).says("the recording is kept in");
    assert_eq!(machine.read("t"), "weights");
}

#[test]
fn a_name_that_ends_in_gz_gets_gzip() {
    let machine = Machine::new(WORK);
    for _ in 0..2 {
        machine.record("--trace t.trace.gz").exits(0);
        assert!(gunzip(&fs::read(machine.path("t.trace.gz")).unwrap()).starts_with(b"concbench-trace 2"));
    }
}

/// A limit on a file's size stands in for the disk. It has room for the recorder's library.
#[test]
fn a_full_temporary_folder_is_named_and_fails() {
    let library_bytes = fs::metadata(concat!(env!("OUT_DIR"), "/recorder.so")).unwrap().len();
    let machine = Machine::new(&format!(
        "for _ in range({}): cuda.cudaLaunchKernel(0, 1)\ncuda.cudaDeviceSynchronize()",
        library_bytes / 30
    ));
    let script =
        format!(r#"ulimit -f {}; exec "$0" record --to 1ms -- python3 train.py"#, library_bytes / 512 + 1);
    let ran = Ran::of(machine.install(machine.program("sh")).args(["-c", &script, BINARY]));
    assert!(!ran.exits(3).says("the disk of the temporary folder is full").out.contains("crash"));
}
