//! From a profiler's trace to its findings and its draft, and from an experiment to a reproducer.

mod advice;
mod analyze;
mod blame;
mod bursts;
#[path = "../common/mod.rs"]
mod common;
mod compare;
mod conditions;
mod damage;
mod draft;
mod gains;
mod made_up;
mod pacing;
mod processes;
mod queues;
mod random;
mod real;
mod recording;
mod repro;
mod steps;
mod transfers;
mod wording;

use std::{fs, io::Read};

use common::Sandbox;

/// A sandbox in which each [`fixture`] can be read.
fn with_fixtures() -> Sandbox {
    Sandbox::new().linking("tests/traces")
}

/// The path of a recorded trace in such a sandbox.
fn fixture(name: &str) -> String {
    let extension = if name.starts_with("nsys") { "sqlite" } else { "json" };
    format!("traces/{name}.{extension}.gz")
}

fn zipped(name: &str) -> Vec<u8> {
    fs::read(with_fixtures().path(&fixture(name))).unwrap()
}

fn unzipped(name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&zipped(name)[..]).read_to_end(&mut bytes).unwrap();
    bytes
}
