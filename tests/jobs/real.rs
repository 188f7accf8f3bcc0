//! Jobs that ran real NCCL, against the gains that were timed with no profiler.

use std::fs;

use serde_json::Value;

use crate::{
    common::{Sandbox, assert_fits_a_terminal, assert_has, committed, gunzip, number, parse_rows, unwrapped},
    gain, is_near, rows, with_traces,
};

#[test]
fn each_fault_gets_its_rank_its_line_and_its_gain() {
    let sandbox = with_traces();
    let checks = parse_rows(&committed("tests/jobs/traces/expected.csv"));
    for checks in checks.chunk_by(|a, b| a["file"] == b["file"]) {
        let trace = format!("traces/{}", checks[0]["file"]);
        let rows = rows(&sandbox, &trace);
        for field in ["fixes", "hints", "path"] {
            assert!(rows.iter().all(|row| row[field] == rows[0][field]), "{trace}: {field}");
        }
        for check in checks {
            let predicted = gain(&rows[0], &check["name"]);
            match check["check"].as_str() {
                "gain" => assert!(is_near(predicted, number(check, "value")), "{check:?}: {predicted}"),
                "not" => assert!(predicted < 1.1, "{check:?}: {predicted}"),
                "says" => {
                    let text = sandbox.run(&format!("analyze {trace}")).exits(0).out;
                    assert_fits_a_terminal(&text);
                    let answer: Vec<&str> = text.lines().take(8).collect();
                    assert_has(&answer.join("\n"), &[&check["value"].replace('\\', "")]);
                }
                other => panic!("no such check: {other}"),
            }
        }
    }
}

#[test]
fn communication_is_split_into_exposed_and_hidden_and_its_waiting_is_laid_to_a_rank() {
    let sandbox = with_traces();
    let one_bucket = sandbox.rows("analyze traces/one_bucket");
    assert!(one_bucket.iter().all(|row| number(row, "hidden_us") < 0.01 * number(row, "exposed_us")));
    let even = sandbox.rows("analyze traces/even");
    assert!(even.iter().all(|row| number(row, "hidden_us") > number(row, "exposed_us")));

    let slow = rows(&sandbox, "traces/slow_rank");
    let [waiting, slow] = [0, 1].map(|rank| &slow[rank]["ranks"][0]);
    assert_eq!((&waiting["waits_for"]["rank"], &waiting["collectives"]), (&1.into(), &48.into()));
    assert!(waiting["waiting_us"].as_f64().unwrap() > 100.0 * slow["waiting_us"].as_f64().unwrap());
}

#[test]
fn the_page_shows_who_waited_for_whom_and_a_saved_record_still_does() {
    let sandbox = with_traces();
    let text = sandbox.run("analyze traces/slow_rank --html page.html --out saved").exits(0).out;
    assert_has(&text, &["Communication takes", "exposed", "hidden", "for rank 1"]);
    sandbox.run("report saved --html again.html").exits(0);
    for page in ["page.html", "again.html"] {
        assert_has(&sandbox.read(page), &["One step of each rank", "waits for rank 1"]);
        assert!(!sandbox.read(page).contains("waits for rank 0"));
    }
}

/// Writes rank 0 of `slow_rank` as it is, and rank 1 after an edit of its events.
pub fn edited(edit: impl Fn(&mut Vec<Value>)) -> Sandbox {
    let sandbox = with_traces();
    let file = |rank: u32| fs::read(sandbox.path(&format!("traces/slow_rank/rank{rank}.json.gz"))).unwrap();
    sandbox.write("job/rank0.json.gz", file(0));
    let mut trace: Value = serde_json::from_slice(&gunzip(&file(1))).unwrap();
    edit(trace["traceEvents"].as_array_mut().unwrap());
    sandbox.write("job/rank1.json", trace.to_string());
    sandbox
}

pub fn is_collective(event: &Value) -> bool {
    event["cat"] == "kernel" && event["name"].as_str().unwrap().starts_with("nccl")
}

#[test]
fn another_clock_a_later_start_and_no_names_leave_the_gain() {
    let sandbox = edited(|events| {
        events.retain(|event| event["ph"] == "X");
        let first =
            events.iter().filter(|event| is_collective(event)).map(|event| event["ts"].as_f64().unwrap());
        let from = first.fold(f64::MAX, f64::min) + 90e3;
        events.retain(|event| event["ts"].as_f64().unwrap() > from);
        for event in events {
            event["ts"] = (event["ts"].as_f64().unwrap() - 30.0 * 86_400e6).into();
            event["args"].as_object_mut().map(|args| args.remove("Collective name"));
        }
    });
    let rows = rows(&sandbox, "job");
    assert!(is_near(gain(&rows[0], "host_work"), 1.48), "{}", rows[0]["fixes"]);
    assert_eq!(rows[0]["ranks"][0]["collectives"], 36);
    assert_has(
        &unwrapped(&rows[0]["notes"].to_string()),
        &["leaves out 12 collectives", "aligned by the ends"],
    );
}

/// The recording of `slow_rank` as the recorder writes it now: with ranks, on one GPU, and with each rank's
/// collectives numbered from its own entry of `first_numbers`.
fn on_one_gpu(first_numbers: [u64; 2]) -> Sandbox {
    let sandbox = with_traces();
    let old =
        String::from_utf8(gunzip(&fs::read(sandbox.path("traces/slow_rank.trace.gz")).unwrap())).unwrap();
    let (mut text, mut collectives, mut number) = (String::new(), Vec::new(), 0);
    for line in old.lines() {
        text +=
            &line.replacen("device 0 1 0 ", "device 0 1 1 ", 1).replacen("device 0 2 0 ", "device 0 1 1 ", 1);
        text.push('\n');
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["process", id] => {
                let rank = usize::from(id == "810");
                (collectives, number) = (Vec::new(), first_numbers[rank]);
                text += &format!("rank {rank} 2 node\nshare 40\n");
            }
            ["name", id, name, ..] if name.starts_with("ncclDevKernel") => collectives.push(id),
            ["kernel", _, _, _, _, correlation, name, ..] if collectives.contains(&name) => {
                number += 1;
                text += &format!("collective {correlation} 77 {number}\n");
            }
            _ => {}
        }
    }
    sandbox.write("trace", text);
    sandbox
}

#[test]
fn ranks_that_share_a_gpu_are_one_job_however_their_collectives_are_numbered() {
    for first_numbers in [[0, 0], [0, 1000]] {
        let rows = rows(&on_one_gpu(first_numbers), "trace");
        assert_eq!((rows.len(), &rows[0]["ranks"][0]["waits_for"]["rank"]), (1, &1.into()));
        assert!(is_near(gain(&rows[0], "host_work"), 1.48), "{}", rows[0]["fixes"]);
    }
}

#[test]
fn recordings_of_two_hosts_are_one_job() {
    let sandbox = with_traces();
    let text =
        String::from_utf8(gunzip(&fs::read(sandbox.path("traces/slow_rank.trace.gz")).unwrap())).unwrap();
    let (first_line, processes) = text.split_once("process ").unwrap();
    let (slow, waiting) = processes.split_once("\nprocess ").unwrap();
    sandbox.write("job/node9.trace", format!("{first_line}process {waiting}"));
    sandbox.write("job/node10.trace", format!("{first_line}process {slow}\ndone\n"));

    let rows = rows(&sandbox, "job");
    assert!(is_near(gain(&rows[1], "host_work"), 1.48), "{}", rows[1]["fixes"]);
    // The line and the generator on it are one part.
    let greatest = &rows[0]["path"][0];
    assert!(greatest["place"] == "ranks.py:18 in augment" && greatest["rank"] == 1, "{greatest}");
    assert_has(&rows[0]["notes"].to_string(), &["numbered in the order of the files"]);
}

/// The recording, as if each rank had only counted its launches for a time. Those times differ by half a step.
fn with_a_count() -> Sandbox {
    let sandbox = with_traces();
    let bytes = gunzip(&fs::read(sandbox.path("traces/slow_rank.trace.gz")).unwrap());
    let text = String::from_utf8(bytes).unwrap();
    let start_of = |line: &str| line.split(' ').nth(1).and_then(|word| word.parse::<u64>().ok());
    let last = text.lines().filter(|line| line.starts_with("kernel ")).filter_map(start_of).max().unwrap();
    let (mut from, mut launches) = (last - 1_100_000_000, 0);
    let mut kept = String::new();
    for line in text.lines() {
        let (word, counted) = (line.split(' ').next().unwrap(), from..from + 500_000_000);
        if ["call", "kernel", "copy", "memset", "seen"].contains(&word)
            && counted.contains(&start_of(line).unwrap())
        {
            launches += usize::from(word == "kernel");
            continue;
        }
        if word == "end" {
            kept += &format!("counted {} {} {launches}\n", counted.start, counted.end);
            (from, launches) = (from + 30_000_000, 0);
        }
        kept += &format!("{line}\n");
    }
    sandbox.write("trace", kept);
    sandbox
}

#[test]
fn bursts_that_the_ranks_begin_at_different_times_leave_the_steps_and_the_gain() {
    let (whole, bursts) =
        (&rows(&with_traces(), "traces/slow_rank.trace.gz")[0], &rows(&with_a_count(), "trace")[0]);
    assert_has(&bursts["notes"].to_string(), &["recorded in bursts"]);
    let ratio = |of: fn(&Value) -> f64| of(bursts) / of(whole);
    for ratio in [ratio(|row| gain(row, "host_work")), ratio(|row| row["step_us"].as_f64().unwrap())] {
        assert!((ratio - 1.0).abs() < 0.05, "{ratio}: {}", bursts["fixes"]);
    }
}
