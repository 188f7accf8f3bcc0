//! Writes made-up recordings of one process on one GPU. Times are in microseconds.

use std::{collections::HashMap, fmt::Write};

use serde_json::Value;

use crate::made_up::reports;

pub const STEP: &str = "t.py:10 in step";
pub const READ: &str = "t.py:20 in step";
/// A grid of this many blocks fills the GPU.
pub const FULL: u32 = 1056;

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub kernel: &'a str,
    pub length: i64,
    /// The host's time before the call.
    pub after: i64,
    pub blocks: u32,
    pub stream: u32,
    pub place: &'a str,
}

pub fn launch(kernel: &str, length: i64) -> Launch<'_> {
    Launch { kernel, length, after: 3, blocks: FULL, stream: 7, place: STEP }
}

#[derive(Default)]
pub struct Recording {
    text: String,
    names: HashMap<String, usize>,
    pub busy_until: HashMap<u32, i64>,
    correlation: u32,
    /// The time of the thread that is making calls.
    pub now: i64,
    pub thread: u32,
}

fn ns(time: i64) -> i64 {
    1_000_000_000 + 1000 * time
}

impl Recording {
    pub fn line(&mut self, line: &str) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn name(&mut self, text: &str) -> usize {
        let next = self.names.len() + 1;
        let number = *self.names.entry(text.to_owned()).or_insert(next);
        if number == next {
            self.line(&format!("name {number} {text}"));
        }
        number
    }

    pub fn call(&mut self, function: &str, length: i64, place: &str) {
        let (function, place) = (self.name(function), self.name(place));
        self.correlation += 1;
        let (start, end, thread) = (ns(self.now), ns(self.now + length), 100 + self.thread);
        self.line(&format!("call {start} {end} {thread} {} {function} {place} 0", self.correlation));
        self.now += length;
    }

    /// Says what the last call was about.
    pub fn link(&mut self, stream: Option<u32>, event: Option<u32>) {
        let [stream, event] = [stream, event].map(|id| id.map_or("-".to_owned(), |id| id.to_string()));
        self.line(&format!("link {} 0 {stream} {event}", self.correlation));
    }

    pub fn free_at(&self, stream: u32) -> i64 {
        self.busy_until.get(&stream).copied().unwrap_or(0)
    }

    fn occupy(&mut self, stream: u32, ready: i64, length: i64) -> String {
        let start = ready.max(self.free_at(stream) + 1);
        self.busy_until.insert(stream, start + length);
        format!("{} {} 0 {stream}", ns(start), ns(start + length))
    }

    pub fn launch(&mut self, Launch { kernel, length, after, blocks, stream, place }: Launch<'_>) {
        self.now += after;
        self.call("cudaLaunchKernel", 4, place);
        let (work, kernel) = (self.occupy(stream, self.now + 2, length), self.name(kernel));
        self.line(&format!("kernel {work} {} {kernel} {blocks} 1 1 256 1 1 32 0", self.correlation));
    }

    /// Each has a name of its own.
    pub fn kernels(&mut self, count: usize, like: Launch<'_>) {
        for index in 0..count {
            self.launch(Launch { kernel: &format!("{}{index}", like.kernel), ..like });
        }
    }

    /// A copy of pageable memory holds the host, and one of pinned memory does not.
    pub fn copy(&mut self, length: i64, bytes: u64, direction: &str, is_pageable: bool, place: &str) {
        let work = self.occupy(7, self.now + 5, length);
        self.call("cudaMemcpyAsync", if is_pageable { self.free_at(7) + 3 - self.now } else { 4 }, place);
        self.line(&format!("copy {work} {} {bytes} {direction} {}", self.correlation, u8::from(is_pageable)));
    }

    pub fn sync_stream(&mut self, stream: u32, place: &str) {
        self.now += 2;
        self.call("cudaStreamSynchronize", (self.free_at(stream) - self.now).max(0) + 3, place);
        self.link(Some(stream), None);
    }

    pub fn sync(&mut self) {
        self.sync_stream(7, READ);
    }

    pub fn item(&mut self, place: &str) {
        self.copy(2, 4, "d2h", true, place);
        self.sync_stream(7, place);
    }

    pub fn work(&mut self, length: i64, place: &str) {
        let (from, to, place) = (ns(self.now + 50), ns(self.now + length - 50), self.name(place));
        self.line(&format!("seen {from} {to} {} {place}", 100 + self.thread));
        self.now += length;
    }

    /// A stretch between two bursts.
    pub fn count(&mut self, length: i64, launches: usize) {
        self.line(&format!("counted {} {} {launches}", ns(self.now), ns(self.now + length)));
        self.now += length;
    }

    pub fn text(&self) -> String {
        let end = self.busy_until.values().copied().fold(self.now, i64::max) + 1000;
        format!(
            "concbench-trace 1\nprocess 100\ncupti 130001\nstream 7 legacy 0\n\
             device 0 1000 0 9 0 132 2048 32 65536 233472 232448 NVIDIA H200\n\
             {}end {} exit\nlaunch_cost 4000 4000\ndone\n",
            self.text,
            ns(end)
        )
    }

    pub fn report(&self) -> Value {
        reports(self.text())[0].take()
    }
}

/// The recording of a program that repeats `step`.
pub fn looping(steps: usize, mut step: impl FnMut(&mut Recording, usize)) -> Recording {
    let mut recording = Recording::default();
    (0..steps).for_each(|index| step(&mut recording, index));
    recording
}

/// Each epoch trains for 0.5 s, saves for `pause`, and validates for 0.3 s.
pub fn epochs(count: usize, pause: i64) -> Recording {
    looping(count, |run, _| {
        for _ in 0..50 {
            run.kernels(10, launch("k", 1000));
            run.item(READ);
        }
        if pause > 0 {
            run.work(pause, "t.py:35 in save");
        }
        for _ in 0..50 {
            run.kernels(6, Launch { place: "t.py:41 in validate", ..launch("validate", 1000) });
            run.item("t.py:42 in validate");
        }
    })
}

pub fn fix<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["fixes"].as_array().unwrap().iter().find(|fix| fix["name"] == name).unwrap_or(&Value::Null)
}

/// One that is not listed gains nothing.
pub fn gain(report: &Value, name: &str) -> f64 {
    fix(report, name)["gain"].as_f64().unwrap_or(1.0)
}

pub fn hints(report: &Value) -> Vec<&str> {
    report["hints"].as_array().unwrap().iter().map(|hint| hint["name"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, share: f64) {
    assert!((found / expected - 1.0).abs() <= share, "{found} is not within {share} of {expected}");
}

#[track_caller]
pub fn assert_path_adds_up(report: &Value) {
    let time: f64 =
        report["path"].as_array().unwrap().iter().map(|part| part["time_us"].as_f64().unwrap()).sum();
    assert_near(time, report["span_us"].as_f64().unwrap(), 1e-4);
}
