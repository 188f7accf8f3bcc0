//! Two jobs, step for step.

use crate::{
    common::Sandbox,
    made_up::{Fault, Job, SLOW_RANGE},
};

#[test]
fn a_straggler_fails_the_gate_with_its_rank_whatever_the_lengths() {
    let sandbox = Sandbox::new();
    let even = Job { steps: 20, ..Job::data_parallel(1, 4) };
    let straggling = Job { steps: 12, fault: Fault::Host { rank: 2, time: 5000.0 }, ..even };
    even.write(&sandbox.path("even"));
    Job { steps: 30, ..even }.write(&sandbox.path("longer"));
    straggling.write(&sandbox.path("straggling"));

    let gate = "--check --tolerance 5% --no-new-syncs";
    sandbox.run(&format!("compare even longer {gate}")).exits(0).says("0 alarms and 0 inconclusive");
    sandbox.run(&format!("compare even straggling {gate}")).exits(1).says(&format!("rank 2, {SLOW_RANGE}"));
    let json = sandbox.run("compare straggling even --format json").exits(0).json();
    let step = |job: Job| Job { steps: 200, ..job }.span();
    let error = json["programs"][0]["gain"].as_f64().unwrap() / (step(straggling) / step(even));
    assert!((error - 1.0).abs() < 0.03, "{error}");
}

#[test]
fn a_job_that_lacks_one_of_the_baseline_s_ranks_does_not_pass() {
    let sandbox = Sandbox::new();
    let job = Job { steps: 20, ..Job::data_parallel(1, 4) };
    job.write(&sandbox.path("whole"));
    Job { steps: 24, ..job }.write(&sandbox.path("part"));
    let file = sandbox.path("part").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::remove_file(file).unwrap();
    sandbox.run("compare whole part --check --no-new-syncs").exits(2).says("lacks some of its job's ranks");
}
