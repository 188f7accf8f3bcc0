//! Taking turns at recording and at only counting.

use crate::{Machine, lines::Lines};

/// 120,000 launches, with a pause after 90,000 of them.
const LONG_JOB: &str = "
for step in range(1200):
    with nvtx_range('step'):
        for kernel in range(100): cuda.cudaLaunchKernel(0, kernel % 2)
        cuda.cudaStreamSynchronize(0)
    if step == 900: time.sleep(1)
";

fn sum(numbers: Vec<u64>) -> u64 {
    numbers.into_iter().sum()
}

#[test]
fn a_long_job_is_covered_in_bursts_and_every_launch_is_accounted_for() {
    let machine = Machine::new(LONG_JOB);
    machine.finish(machine.recorder("--trace t").env("FAKE_COST", "20000")).exits(0);
    let lines = Lines::new(&machine.read("t"));
    let (recorded, counted) = (lines.of("kernel").len() as u64, sum(lines.numbers("counted", 3)));
    assert!(
        counted > 20_000 && (119_980..=120_020).contains(&(recorded + counted)),
        "{recorded} and {counted}"
    );

    // Each burst has its calls and its work, and there is one after the opening.
    let calls: std::collections::HashSet<u64> = lines.numbers("call", 4).into_iter().collect();
    assert!(lines.numbers("kernel", 5).iter().filter(|correlation| !calls.contains(correlation)).count() < 5);
    assert!(lines.numbers("kernel", 1).last() > lines.numbers("counted", 1).first());
    assert!(lines.of("open").len() as u64 <= recorded / 100 + 50);
    lines.assert_seen("waiting at train.py:6", 900.0);

    // Its launches are all alike, so each is a step.
    let report = &machine.run("analyze t --from 0s --format json").exits(0).json()[0];
    assert!((119_000..=121_000).contains(&report["steps"].as_u64().unwrap()), "{}", report["phases"]);
    assert!(report["notes"].to_string().contains("recorded in bursts"));
}

#[test]
fn a_rare_pause_between_bursts_is_a_stretch_of_its_own() {
    // The log shows when a count has begun that is far from its end.
    let machine = Machine::new(
        "
import glob
log = open(glob.glob(os.environ['CONCBENCH_RECORD_FOLDER'] + '/*.log')[0]); counts = 0
while counts < 8 or cuda.fake_records_kernels():
    for _ in range(100): cuda.cudaLaunchKernel(0, 0)
    counts += log.read().count('counted ')
time.sleep(1)
cuda.cudaLaunchKernel(0, 0); item()
",
    );
    machine.record("--trace t").exits(0);
    let lines = Lines::new(&machine.read("t"));
    let stretches = lines.numbers("counted", 2).into_iter().zip(lines.numbers("counted", 3));
    assert_eq!(stretches.filter(|&(length, launches)| launches == 0 && length > 950_000_000).count(), 1);
    lines.assert_seen("waiting at train.py:7", 900.0);
}

#[test]
fn a_window_that_is_asked_for_has_every_operation() {
    let machine = Machine::new(&LONG_JOB.replace("1200", "450"));
    for options in ["--range step", "--to 1ms", "--duration 100s"] {
        machine.record(&format!("--trace t {options}")).exits(0);
        assert_eq!((machine.count("kernel"), machine.count("counted")), (45_000, 0), "{options}");
    }
}
