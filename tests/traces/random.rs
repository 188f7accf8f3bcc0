//! Seeded random programs. A few lines of arithmetic, which share nothing with the analysis, know each one's
//! critical path, and its span with each fix made.

use std::collections::BTreeMap;

use crate::{
    common::Sandbox,
    recording::{Launch, Recording, assert_path_adds_up, gain, launch},
};

const STREAMS: u32 = 3;

#[derive(Clone)]
enum Action {
    Work(i64),
    Launch {
        stream: u32,
        length: i64,
    },
    /// The second stream waits for what the first has so far.
    Order(u32, u32),
    Sync(u32),
}

/// Each action of a step is on a line of its own.
fn program(rng: &mut fastrand::Rng) -> Vec<(String, Action)> {
    let mut step = vec![Action::Launch { stream: 10, length: 100 }];
    for _ in 0..rng.usize(4..16) {
        let stream = 10 + rng.u32(..STREAMS);
        step.push(match rng.u32(..10) {
            0 | 1 => Action::Work(rng.i64(2000..9000)),
            2 => Action::Order(stream, 10 + (stream - 9) % STREAMS),
            3 | 4 => Action::Sync(stream),
            _ => Action::Launch { stream, length: rng.i64(50..5000) },
        });
    }
    step.push(Action::Launch { stream: 10, length: 100 });
    let lines = step.into_iter().zip(1..).map(|(action, line)| (format!("t.py:{line} in step"), action));
    let lines: Vec<_> = lines.collect();
    lines.iter().cycle().take(lines.len() * rng.usize(5..20)).cloned().collect()
}

fn record(program: &[(String, Action)]) -> Recording {
    let mut run = Recording::default();
    (10..10 + STREAMS).for_each(|stream| run.line(&format!("stream {stream} non_blocking 0")));
    for (place, action) in program {
        match *action {
            Action::Work(length) => run.work(length, place),
            Action::Launch { stream, length } => {
                run.launch(Launch { stream, blocks: 1, place, ..launch("k", length) })
            }
            Action::Sync(stream) => run.sync_stream(stream, place),
            Action::Order(first, second) => {
                for (function, stream) in [("cudaEventRecord", first), ("cudaStreamWaitEvent", second)] {
                    run.call(function, 1, place);
                    run.link(Some(stream), Some(1));
                }
                let free_at = run.free_at(first).max(run.free_at(second));
                run.busy_until.insert(second, free_at);
            }
        }
    }
    run
}

/// A time, with the kernels and the host work that led to it, by line.
#[derive(Clone, Default)]
struct Time(i64, BTreeMap<String, i64>);

impl Time {
    fn after(&self, time: i64, place: Option<&str>) -> Self {
        let mut later = Self(self.0 + time, self.1.clone());
        if let Some(place) = place {
            *later.1.entry(place.to_owned()).or_default() += time;
        }
        later
    }

    fn latest(self, other: Self) -> Self {
        if other.0 > self.0 { other } else { self }
    }
}

/// When the last kernel ends, from when the first starts.
fn run(program: &[(String, Action)], keeps: impl Fn(&str, &Action) -> bool) -> Time {
    let mut host = Time(-9, BTreeMap::new());
    let mut streams = vec![Time(-9, BTreeMap::new()); 10 + STREAMS as usize];
    for (place, action) in program {
        let is_kept = keeps(place, action);
        match *action {
            Action::Work(length) => host = host.after(if is_kept { length } else { 0 }, Some(place)),
            Action::Launch { stream, length } => {
                host = host.after(7, None);
                let start = host.after(2, None).latest(streams[stream as usize].after(1, None));
                streams[stream as usize] = start.after(if is_kept { length } else { 0 }, Some(place));
            }
            Action::Order(first, second) => {
                host = host.after(2, None);
                streams[second as usize] =
                    streams[second as usize].clone().latest(streams[first as usize].clone());
            }
            Action::Sync(stream) if is_kept => {
                host = host.after(2, None).latest(streams[stream as usize].clone()).after(3, None)
            }
            Action::Sync(_) => host = host.after(2, None),
        }
    }
    streams.into_iter().reduce(Time::latest).unwrap()
}

#[test]
fn the_critical_path_and_the_gains_are_the_true_ones() {
    let sandbox = Sandbox::new();
    let mut worth_making = 0;
    for seed in 0..60 {
        let program = program(&mut fastrand::Rng::with_seed(seed));
        sandbox.write("trace", record(&program).text());
        let report = &sandbox.run("analyze trace --from 0s --format json").exits(0).json()[0];
        let Time(span, true_path) = run(&program, |_, _| true);
        let is_near =
            |found: f64, expected: i64| (found - expected as f64).abs() <= (0.01 * span as f64).max(100.0);
        assert!(is_near(report["span_us"].as_f64().unwrap(), span), "seed {seed}");
        assert_path_adds_up(report);

        let parts = report["path"].as_array().unwrap();
        for (place, &time) in &true_path {
            let own = parts.iter().filter(|part| part["place"] == place.as_str());
            let own = own.filter(|part| part["kind"] == "kernel" || part["kind"] == "host");
            let found = own.map(|part| part["time_us"].as_f64().unwrap()).sum();
            assert!(is_near(found, time), "seed {seed}: {place} has {found}, and not {time}");
        }

        let greatest = parts[0]["place"].as_str().unwrap();
        for (found, Time(fixed, _)) in [
            (gain(report, "host_work"), run(&program, |_, action| !matches!(action, Action::Work(_)))),
            (gain(report, "no_sync"), run(&program, |_, action| !matches!(action, Action::Sync(_)))),
            (parts[0]["gain_without"].as_f64().unwrap(), run(&program, |place, _| place != greatest)),
        ] {
            assert!(is_near(span as f64 / found, fixed), "seed {seed}: {found}, and not {span} over {fixed}");
            worth_making += usize::from(found > 1.1);
        }
    }
    assert!(worth_making > 80, "{worth_making}");
}
