//! The measuring path, end to end, against a fake driver and a fake MPS daemon.

#[path = "../common/mod.rs"]
mod common;
mod faults;
mod measuring;
mod mechanisms;
mod mps;
mod other_gpus;
mod programs;
mod runs;
mod saving;
mod stopping;
mod user_kernels;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, MutexGuard, OnceLock},
    time::{Duration, Instant},
};

use common::{Ran, Row, Sandbox, repository};

/// Two variants that are told apart in the driver's log by their kernels' lengths.
const TWO: &str = r#"
title = "t"
steps = [
  { launch = "k", stream = "s" },
]
[streams.s]
[kernels.k]
kind = "busy_sleep"
duration = "length"
[[variants]]
name = "first"
params = { length = "111us" }
[[variants]]
name = "second"
params = { length = "222us" }
"#;

/// Ends [`TWO`], to give `--check` something to check.
const CHECKABLE: &str = "expect = { span_us = '> 200' }\n";

fn build_driver() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("driver");
    fs::create_dir_all(&folder).unwrap();
    let scratch = tempfile::tempdir_in(&folder).unwrap();
    let built = scratch.path().join("libcuda.so");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-Copt-level=1", "-o"]).arg(&built);
    assert!(rustc.arg(repository("tests/machine/fake/driver.rs")).status().unwrap().success());
    fs::rename(built, folder.join("libcuda.so.1")).unwrap();
    folder
}

/// A sandbox with a fake GPU. Only one exists at a time, since workers spin and are timed.
struct Machine {
    sandbox: Sandbox,
    variables: Vec<(&'static str, String)>,
    _turn: MutexGuard<'static, ()>,
}

impl Machine {
    fn new(experiment: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        static DRIVER: OnceLock<PathBuf> = OnceLock::new();
        let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let sandbox = Sandbox::new();
        sandbox.write("e.toml", experiment);
        fs::create_dir(sandbox.path("tmp")).unwrap();
        let text = |path: &Path| path.display().to_string();
        let driver = DRIVER.get_or_init(build_driver);
        let variables = vec![
            ("LD_LIBRARY_PATH", text(driver)),
            ("CONCBENCH_CUPTI", text(&driver.join("libcuda.so.1"))),
            ("CONCBENCH_CUBLAS", text(&driver.join("libcuda.so.1"))),
            ("PATH", format!("{}:/usr/bin:/bin", text(&repository("tests/machine/fake")))),
            ("FAKE_LOG", text(&sandbox.path("log"))),
            ("TMPDIR", text(&sandbox.path("tmp"))),
        ];
        Self { sandbox, variables, _turn }
    }

    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.sandbox.command(arguments);
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Runs to the end, after which nothing may be left.
    fn run(&self, arguments: &str) -> Ran {
        let ran = Ran::of(&mut self.command(arguments));
        assert_eq!(self.leftovers(), Vec::<String>::new());
        ran
    }

    #[track_caller]
    fn rows(&self, arguments: &str) -> Vec<Row> {
        self.run(&format!("{arguments} --format csv")).exits(0).rows()
    }

    /// Process and call.
    fn log(&self) -> Vec<(u32, String)> {
        let text = fs::read_to_string(self.sandbox.path("log")).unwrap_or_default();
        text.lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(pid, call)| (pid.parse().unwrap(), call.to_owned()))
            .collect()
    }

    fn calls(&self) -> Vec<String> {
        self.log().into_iter().map(|(_, call)| call).collect()
    }

    fn has_logged(&self, text: &str) -> bool {
        self.calls().iter().any(|call| call.contains(text))
    }

    /// Workers and daemons that still run, and temporary files.
    fn leftovers(&self) -> Vec<String> {
        let pids: std::collections::BTreeSet<u32> = self.log().into_iter().map(|(pid, _)| pid).collect();
        let running = pids.iter().filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/stat")).ok());
        let files = fs::read_dir(self.sandbox.path("tmp"))
            .unwrap()
            .map(|entry| format!("{:?}", entry.unwrap().path()));
        running.filter(|stat| !stat.contains(") Z ")).chain(files).collect()
    }
}

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}
