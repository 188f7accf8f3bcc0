//! The recorder and `record`, end to end, against a fake driver and a fake CUPTI.

#[path = "../common/mod.rs"]
mod common;
mod endings;
mod findings;
mod installed;
mod jobs;
mod keeping;
mod libraries;
mod lines;
mod ordering;
mod saved;
mod sites;
mod states;
mod turns;

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
    time::{Duration, Instant},
};

use common::{Ran, Sandbox, repository};

const PYTHON_PRELUDE: &str =
    "from fake_cuda import *; import os, signal, subprocess, sys, time; cuda.cuInit(0)";

/// Compiles a library into a folder of the tests' own, and gives its path.
fn build_library(source: &str, name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("recording");
    fs::create_dir_all(&folder).unwrap();
    let scratch = tempfile::tempdir_in(&folder).unwrap();
    let built = scratch.path().join("library.so");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-o"]).arg(&built).arg(repository(source));
    assert!(rustc.status().unwrap().success());
    fs::rename(built, folder.join(name)).unwrap();
    folder.join(name)
}

/// A sandbox with a fake GPU. Its CUPTI is installed as pip would, in a virtual environment.
struct Machine(Sandbox);

impl std::ops::Deref for Machine {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Machine {
    const PACKAGES: &str = "venv/lib/python3.12/site-packages";
    const CUPTI: &str = "venv/lib/python3.12/site-packages/nvidia/cu13/lib/libcupti.so.13";

    /// `program` becomes `train.py`. Its first line is line 2 there.
    fn new(program: &str) -> Self {
        static FAKE: OnceLock<PathBuf> = OnceLock::new();
        let fake = FAKE.get_or_init(|| build_library("tests/recording/fake/cuda.rs", "libcuda.so.1"));
        let sandbox = Sandbox::new();
        sandbox.write("train.py", format!("{PYTHON_PRELUDE}\n{}", program.trim_start_matches('\n')));
        sandbox.write(&format!("{}/fake_cuda.py", Self::PACKAGES), include_str!("fake/fake_cuda.py"));
        fs::create_dir(sandbox.path("tmp")).unwrap();
        // Another test's process may replace the built file, and the two names must stay one library.
        let own = sandbox.path("libfake.so");
        fs::copy(fake, &own).unwrap();
        for link in [sandbox.path("driver/libcuda.so.1"), sandbox.path(Self::CUPTI)] {
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            symlink(&own, link).unwrap();
        }
        Self(sandbox)
    }

    fn install(&self, mut command: Command) -> Command {
        command.env("LD_LIBRARY_PATH", self.path("driver")).env("TMPDIR", self.path("tmp"));
        command.env("PYTHONPATH", self.path(Self::PACKAGES)).env("CONCBENCH_CUPTI", self.path(Self::CUPTI));
        command
    }

    /// `concbench record OPTIONS -- python3 train.py`
    fn recorder(&self, options: &str) -> Command {
        self.install(self.command(&format!("record {options} -- python3 train.py")))
    }

    fn record(&self, options: &str) -> Ran {
        self.finish(&mut self.recorder(options))
    }

    #[track_caller]
    fn finish(&self, command: &mut Command) -> Ran {
        let ran = Ran::of(command);
        self.assert_clean();
        ran
    }

    #[track_caller]
    fn assert_clean(&self) {
        assert_eq!(fs::read_dir(self.path("tmp")).unwrap().count(), 0, "a temporary file is left");
    }

    /// How many lines of a kind the saved trace `t` has.
    fn count(&self, kind: &str) -> usize {
        self.read("t").lines().filter(|line| line.split(' ').next() == Some(kind)).count()
    }
}

#[track_caller]
fn wait_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}
