//! Made-up jobs, whose collectives, stragglers and gains are known.

use serde_json::Value;

use crate::{
    common::{Sandbox, assert_fits_a_terminal, assert_has},
    gain, is_near,
    made_up::{Fault, Job, SLOW_RANGE},
    rows,
};

/// Tensor-parallel ranks, stages and replicas.
const SHAPES: [(usize, usize, usize); 10] = [
    (1, 1, 2),
    (1, 2, 1),
    (1, 1, 3),
    (1, 4, 1),
    (2, 1, 2),
    (1, 2, 2),
    (2, 2, 2),
    (1, 1, 16),
    (2, 4, 4),
    (4, 4, 4),
];

/// Every shape, with and without names, on clocks that are up to a minute off.
fn jobs(first_seed: u64, fault: impl Fn(&Job, usize) -> Fault) -> Vec<Job> {
    let mut jobs = Vec::new();
    for (tensor, stages, replicas) in SHAPES {
        for is_named in [true, false] {
            let seed = first_seed + jobs.len() as u64;
            let job = Job {
                tensor,
                stages,
                is_named,
                skew: 60e6,
                drift: 50e-6,
                ..Job::data_parallel(seed, replicas)
            };
            jobs.push(Job { fault: fault(&job, fastrand::Rng::with_seed(seed).usize(..job.ranks())), ..job });
        }
    }
    jobs
}

/// The first device's row, of a job that is matched whole and replays as it ran.
fn analyzed(job: &Job) -> Value {
    let sandbox = Sandbox::new();
    job.write(&sandbox.path("job"));
    let mut rows = rows(&sandbox, "job");
    assert_eq!(rows.len(), job.ranks(), "{job:?}");
    assert!(
        !rows[0]["warnings"].as_str().unwrap().contains("did not match"),
        "{job:?}: {}",
        rows[0]["warnings"]
    );
    assert!(rows[0]["replay"]["error"].as_f64().unwrap().abs() < 0.02, "{job:?}: {}", rows[0]["replay"]);
    rows.swap_remove(0)
}

#[track_caller]
fn assert_gain(job: &Job, row: &Value, fix: &str) {
    let (predicted, truth) = (gain(row, fix), job.true_gain());
    assert!(truth > 1.1 && is_near(predicted, truth), "{job:?}: {predicted} for {truth}");
}

fn assert_slow_host_is_found(job: &Job) {
    let Fault::Host { rank, .. } = job.fault else { unreachable!() };
    let row = analyzed(job);
    assert_gain(job, &row, "host_work");
    let slow = row["path"].as_array().unwrap().iter().find(|part| part["place"] == SLOW_RANGE);
    assert_eq!(slow.map(|part| &part["rank"]), Some(&rank.into()), "{job:?}");
}

#[test]
fn a_slow_host_is_found_with_its_gain() {
    jobs(100, |_, rank| Fault::Host { rank, time: 12_000.0 }).iter().for_each(assert_slow_host_is_found);
}

#[test]
fn so_it_is_where_each_trace_covers_another_stretch_and_sends_end_early() {
    for job in
        jobs(200, |_, rank| Fault::Host { rank, time: 12_000.0 }).into_iter().filter(|job| job.ranks() <= 16)
    {
        assert_slow_host_is_found(&Job { cut: 20_000.0, sends_early: job.is_named, steps: 16, ..job });
    }
}

#[test]
fn a_gain_does_not_depend_on_where_traces_or_stretches_are_cut() {
    let pipeline = Job {
        tensor: 2,
        stages: 4,
        fault: Fault::Host { rank: 1, time: 30_000.0 },
        ..Job::data_parallel(7, 2)
    };
    let short = Job { steps: 7, cut: 40_000.0, ..pipeline };
    let long = Job { steps: 16, layers: 4, kernels_per_layer: 11, ..pipeline };
    for job in [short, long] {
        let predicted = gain(&analyzed(&job), "host_work");
        assert!(
            (predicted / job.steady_gain() - 1.0).abs() < 0.03,
            "{job:?}: {predicted} for {}",
            job.steady_gain()
        );
    }
}

#[test]
fn a_straggler_that_moves_from_rank_to_rank_gets_its_whole_gain() {
    for job in jobs(300, |_, _| Fault::MovingHost { time: 12_000.0 }).iter().filter(|job| job.ranks() <= 16) {
        assert_gain(job, &analyzed(job), "host_work");
    }
}

#[test]
fn a_rank_with_more_gpu_work_gets_the_gain_of_balance() {
    for job in jobs(400, |_, rank| Fault::Gpu { rank, factor: 2.5 }).iter().filter(|job| job.ranks() <= 16) {
        assert_gain(job, &analyzed(job), "balance");
    }
}

#[test]
fn a_healthy_job_has_no_straggler_and_nor_has_one_whose_host_work_is_hidden() {
    for job in jobs(500, |_, _| Fault::None).iter().filter(|job| job.ranks() <= 16) {
        let row = analyzed(job);
        assert!(gain(&row, "host_work") < 1.02 && gain(&row, "balance") < 1.05, "{job:?}: {}", row["fixes"]);
    }
    // The last stage waits longer than this for its first input anyway.
    let job = Job { stages: 4, fault: Fault::Host { rank: 3, time: 4000.0 }, ..Job::data_parallel(1, 2) };
    let row = analyzed(&job);
    assert!(job.true_gain() < 1.001 && gain(&row, "host_work") < 1.02, "{}", row["fixes"]);
    assert!(!row["path"].to_string().contains(SLOW_RANGE));
}

#[test]
fn the_text_does_not_grow_with_the_ranks() {
    let lines = |ranks: usize| {
        let sandbox = Sandbox::new();
        let fault = Fault::Host { rank: ranks - 3, time: 5000.0 };
        Job { fault, steps: 4, layers: 1, ..Job::data_parallel(1, ranks) }.write(&sandbox.path("job"));
        let text = sandbox.run("analyze job").exits(0).out;
        assert_fits_a_terminal(&text);
        assert_has(&text.lines().take(6).collect::<Vec<_>>().join("\n"), &[&format!("rank {}", ranks - 3)]);
        text.lines().count()
    };
    let (few, many) = (lines(8), lines(200));
    assert!(many <= few + 3 && many <= 60, "{few} lines, and {many}");
}

#[test]
fn a_stall_before_the_last_step_counts() {
    for (steps, rank) in [(5, 0), (5, 2), (10, 0)] {
        let job = Job {
            steps,
            fault: Fault::RareHost { rank, time: 100_000.0, every: 5 },
            ..Job::data_parallel(1, 4)
        };
        let sandbox = Sandbox::new();
        job.write(&sandbox.path("job"));
        let (found, truth) = (
            gain(&rows(&sandbox, "job")[0], "host_work"),
            job.span() / Job { fault: Fault::None, ..job }.span(),
        );
        assert!(is_near(found, truth), "{steps} steps, rank {rank}: {found} for {truth}");
    }
}

#[test]
fn a_gain_that_takes_mending_two_ranks_names_both() {
    let sandbox = Sandbox::new();
    Job { fault: Fault::TwoHosts { ranks: [1, 2], time: 5000.0 }, ..Job::data_parallel(1, 4) }
        .write(&sandbox.path("job"));
    sandbox.run("analyze job").exits(0).says("ranks 1 and 2, augment: ");
}
