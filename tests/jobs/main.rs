//! Several GPUs as one job: real NCCL traces, seeded made-up jobs, and files that are not one job.

#[path = "../common/mod.rs"]
mod common;
mod compare;
mod input;
mod made_up;
mod one_process;
mod real;
mod seeded;

use common::Sandbox;
use serde_json::Value;

/// A sandbox in which the real jobs are under `traces/`.
fn with_traces() -> Sandbox {
    Sandbox::new().linking("tests/jobs/traces")
}

/// One for each device.
#[track_caller]
fn rows(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let rows = sandbox.run(&format!("analyze {arguments} --format json")).exits(0).json();
    rows.as_array().unwrap().clone()
}

/// 1 for a fix that is absent or blocked.
fn gain(row: &Value, fix: &str) -> f64 {
    let mut fixes = row["fixes"].as_array().unwrap().iter();
    let found = fixes.find(|each| each["name"] == fix && each["blocked_by"].as_array().unwrap().is_empty());
    found.map_or(1.0, |found| found["gain"].as_f64().unwrap())
}

/// Within 20%, and within 8 points in the share of the time that is saved.
fn is_near(gain: f64, truth: f64) -> bool {
    (gain / truth - 1.0).abs() <= 0.2 && (1.0 / gain - 1.0 / truth).abs() <= 0.08
}
