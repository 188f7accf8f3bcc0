//! The time and the memory that `analyze` takes for a job of 1,024 ranks with 2,000 operations each.
//!
//! `cargo bench --bench ranks` fails if either is over its limit, or the answer is wrong. It writes about 1 GB
//! to the temporary folder.

#[path = "../tests/jobs/made_up.rs"]
mod made_up;

use std::{mem, process::Command, time::Instant};

use made_up::{Fault, Job};

const MOST_SECONDS: f64 = 30.0;
const MOST_BYTES: f64 = 2e9;
const SLOW_RANK: usize = 613;

fn main() {
    let job = Job {
        tensor: 8,
        stages: 4,
        steps: 10,
        layers: 4,
        kernels_per_layer: 11,
        fault: Fault::Host { rank: SLOW_RANK, time: 60_000.0 },
        skew: 60e6,
        drift: 50e-6,
        ..Job::data_parallel(1, 32)
    };
    let folder = tempfile::tempdir().unwrap();
    let ops = job.write(folder.path());

    let start = Instant::now();
    let output =
        Command::new(env!("CARGO_BIN_EXE_concbench")).arg("analyze").arg(folder.path()).output().unwrap();
    let (seconds, bytes) = (start.elapsed().as_secs_f64(), most_bytes_of_a_child());
    let text = String::from_utf8_lossy(&output.stdout);
    println!("{text}{}", String::from_utf8_lossy(&output.stderr));
    println!("{} ranks, {ops} operations: {seconds:.1} s, {:.2} GB", job.ranks(), bytes / 1e9);
    println!("the true gain is {:.2}×", job.true_gain());

    assert!(text.lines().take(6).any(|line| line.contains(&format!("rank {SLOW_RANK}"))));
    assert!(seconds <= MOST_SECONDS && bytes <= MOST_BYTES);
}

fn most_bytes_of_a_child() -> f64 {
    // SAFETY: all zeros are a valid `rusage`, which the call then fills.
    let usage = unsafe {
        let mut usage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    1024.0 * usage.ru_maxrss as f64
}
