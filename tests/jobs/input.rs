//! Files that are not one whole job.

use std::fs;

use crate::{
    common::{Sandbox, assert_has},
    gain,
    made_up::{Fault, Job},
    real::{edited, is_collective},
    rows, with_traces,
};

#[test]
fn files_of_different_jobs_are_refused_with_the_cause() {
    let sandbox = with_traces();
    Job::data_parallel(1, 4).write(&sandbox.path("four"));
    Job::data_parallel(2, 4).write(&sandbox.path("again"));
    let refuses = |files: &str, why: &str| sandbox.run(&format!("analyze {files}")).refuses(why);

    refuses("traces/even traces/slow_rank/rank1.json.gz", "rank 1 is given twice")
        .says("traces/even/rank1.json.gz");
    refuses("traces/even/rank0.json.gz four/rank1.json", "has 2 ranks, and that of four/rank1.json has 4");
    refuses("traces/even/rank0.json.gz traces/one_bucket/rank1.json.gz", "collectives do not match")
        .says("of size 6297600");
    // These run the same collectives, at another pace.
    refuses("traces/even/rank0.json.gz traces/slow_rank/rank1.json.gz", "different jobs, runs or steps");
    refuses("traces/one_bucket.trace.gz traces/slow_rank.trace.gz", "share no collective");
    edited(|events| events.retain(|event| !is_collective(event)))
        .run("analyze job")
        .refuses("share no collective");
}

#[test]
fn a_lost_collective_is_named_and_the_others_still_match() {
    let sandbox = edited(|events| {
        let twentieth = (0..events.len()).filter(|&at| is_collective(&events[at])).nth(20);
        events.remove(twentieth.unwrap());
    });
    let rows = rows(&sandbox, "job");
    assert_has(
        rows[0]["warnings"].as_str().unwrap(),
        &["1 collective did not match", "AllReduce", "on rank 0"],
    );
    assert_eq!(rows[0]["ranks"][0]["waits_for"]["rank"], 1);
}

#[test]
fn missing_ranks_are_named_and_no_gain_depends_on_them() {
    for is_named in [true, false] {
        let sandbox = Sandbox::new();
        let job = Job { fault: Fault::Host { rank: 0, time: 5000.0 }, is_named, ..Job::data_parallel(1, 8) };
        job.write(&sandbox.path("job"));
        assert!(gain(&rows(&sandbox, "job")[0], "host_work") > 1.5);

        for rank in [1, 4, 5, 6] {
            fs::remove_file(sandbox.path(&format!("job/rank{rank}.json"))).unwrap();
        }
        let rows = rows(&sandbox, "job");
        assert_eq!(
            rows.iter().map(|row| row["device"].as_str().unwrap()).collect::<Vec<_>>(),
            ["0", "2", "3", "7"]
        );
        assert_eq!(rows[0]["fix"], "none");
        let text = sandbox.run("analyze job").exits(0).out;
        assert_has(
            &text.lines().take(12).collect::<Vec<_>>().join("\n"),
            &["ranks 1, 4 to 6 of 8 are missing"],
        );
    }
}

#[test]
fn a_lone_rank_says_what_it_cannot_tell() {
    for rank in [0, 1] {
        let rows = rows(&with_traces(), &format!("traces/slow_rank/rank{rank}.json.gz"));
        assert_has(
            rows[0]["warnings"].as_str().unwrap(),
            &[&format!("only rank {rank} of 2"), "cannot tell"],
        );
        assert_eq!(rows[0]["fix"], "none");
    }
}

#[test]
fn a_folder_may_hold_other_things_but_no_damaged_trace() {
    let sandbox = Sandbox::new();
    sandbox.write("job/config.json", r#"{"lr": 0.1}"#);
    sandbox.write("job/slurm-7.out", "[rank0] starting");
    sandbox.run("analyze job").refuses("none of its files is a trace");

    Job::data_parallel(1, 2).write(&sandbox.path("job"));
    fs::copy(sandbox.path("job/rank0.json"), sandbox.path("job/rank0.json.1.bak")).unwrap();
    for _ in 0..2 {
        let rows = rows(&sandbox, "job/ --html job/page.html --perfetto job/timeline.json");
        assert_eq!((rows.len(), &rows[0]["experiment"]), (2, &"job".into()));
    }
    let whole = sandbox.read("job/rank1.json");
    sandbox.run("analyze job --perfetto job/rank1.json").exits(2);
    assert_eq!(sandbox.read("job/rank1.json"), whole);

    sandbox.write("job/rank1.json", "");
    sandbox.run("analyze job").refuses("job/rank1.json: it is empty");
    fs::create_dir(sandbox.path("empty")).unwrap();
    sandbox.run("analyze empty").refuses("it holds no file");
}

#[test]
fn one_device_of_a_job_keeps_the_jobs_answer() {
    let sandbox = with_traces();
    let (all, one) = (rows(&sandbox, "traces/slow_rank"), rows(&sandbox, "traces/slow_rank --device 0"));
    assert_eq!((one.len(), &one[0]["fixes"]), (1, &all[0]["fixes"]));
}
