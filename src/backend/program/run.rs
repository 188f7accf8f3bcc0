//! One run of one case: fresh copies of the program, from their start to their end.

use std::{
    env,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use super::{
    copies::{Copies, Ending},
    jobs::{self, Job, Tally},
    library::{Library, NVTX_INJECTION},
    settings::{Gpu, Settings},
    variables,
};
use crate::{
    backend::gpu::mps::{self, Daemon, VISIBLE_DEVICES},
    base::{
        os,
        units::{MIB, count},
    },
    hardware::variables::THREAD_PERCENTAGE,
    measure::outcome::Stop,
    plan::Plan,
    stats::Metric,
};

/// How often the GPU's memory is read, and the MPS server asked for clients that it has not had yet.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Copies that have waited this long for another are worth a word.
const LONG_WAIT: Duration = Duration::from_secs(60);

/// What all the runs share.
pub struct Bench {
    pub settings: Settings,
    pub gpu: Option<Gpu>,
    /// It is there if jobs are ranges.
    pub library: Option<Library>,
}

/// What one run gave.
pub struct Measured {
    pub tally: Tally,
    pub throttled_by: Option<&'static str>,
}

pub fn run(bench: &Bench, plan: &Plan) -> Result<Measured, Stop> {
    let mut run = Run::new(bench, plan)?;
    let endings = run.start().and_then(|()| run.watch());
    run.stop();
    let endings = endings?;
    run.check_attached()?;

    let mut tally = run.tally(&endings)?;
    if let (Some(before), Some(most)) = (run.memory_before, run.most_memory) {
        tally.metrics.insert(Metric::GpuMemory, (most.saturating_sub(before) / MIB) as f64);
    }
    Ok(Measured { tally, throttled_by: run.throttled_by })
}

struct Run<'a> {
    bench: &'a Bench,
    plan: &'a Plan,
    copies: Copies,
    /// Each run has its own, so that no server holds the GPU while other cases run.
    daemon: Option<Daemon>,
    /// It has the gate, and a folder of logs for each copy.
    folder: TempDir,
    /// While this is locked, each copy waits at its first job.
    gate: Option<File>,
    most_clients: usize,
    memory_before: Option<u64>,
    most_memory: Option<u64>,
    throttled_by: Option<&'static str>,
}

impl<'a> Run<'a> {
    fn new(bench: &'a Bench, plan: &'a Plan) -> Result<Self, Stop> {
        let memory_before = bench.gpu.as_ref().and_then(Gpu::memory_used);
        let daemon = if plan.environment.mps { Some(start_daemon(bench)?) } else { None };
        Ok(Self {
            bench,
            plan,
            copies: Copies::new(),
            daemon,
            folder: tempfile::Builder::new().prefix("concbench-jobs-").tempdir().map_err(no_files)?,
            gate: None,
            most_clients: 0,
            memory_before,
            most_memory: None,
            throttled_by: None,
        })
    }

    fn count(&self) -> usize {
        self.plan.program_copies.len()
    }

    fn gate_path(&self) -> PathBuf {
        self.folder.path().join("gate")
    }

    fn logs_of(&self, copy: usize) -> PathBuf {
        self.folder.path().join(copy.to_string())
    }

    fn start(&mut self) -> Result<(), Stop> {
        if self.bench.settings.range.is_some() {
            self.gate = Some(locked(&self.gate_path()).map_err(no_files)?);
        }
        for copy in 0..self.count() {
            fs::create_dir(self.logs_of(copy)).map_err(no_files)?;
            let mut command = self.command(copy)?;
            if let Err(error) = self.copies.start(&mut command) {
                let program = Path::new(command.get_program()).file_name().unwrap_or_default();
                return Err(Stop::Failed(format!("cannot run {}: {error}", program.display())));
            }
        }
        Ok(())
    }

    fn command(&self, copy: usize) -> Result<Command, Stop> {
        let settings = &self.bench.settings;
        let words = settings.command.fill(&self.plan.program_copies[copy].params);
        let words = words.map_err(|error| Stop::Failed(error.to_string()))?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(&self.plan.environment.variables);

        if let (Some(range), Some(library)) = (&settings.range, &self.bench.library) {
            command.env(NVTX_INJECTION, library.path()).env(variables::JOBS_RANGE, range);
            command
                .env(variables::JOBS_FOLDER, self.logs_of(copy))
                .env(variables::JOBS_GATE, self.gate_path());
        }
        if let Some(daemon) = &self.daemon {
            // The daemon has already applied CUDA_VISIBLE_DEVICES, and renumbered the devices.
            command.envs(mps::variables(&daemon.directory)).env_remove(VISIBLE_DEVICES);
        }
        if let Some(percent) = self.plan.thread_percentages.get(&self.plan.program_copies[copy].process) {
            command.env(THREAD_PERCENTAGE, percent.to_string());
        }
        if let Some(device) = settings.device {
            let inherited = env::var(VISIBLE_DEVICES).ok().filter(|_| self.daemon.is_none());
            let entry = inherited.as_deref().and_then(|list| list.split(',').nth(device as usize));
            command.env(VISIBLE_DEVICES, entry.map_or(device.to_string(), str::to_owned));
        }
        Ok(command)
    }

    /// Returns when all have ended well, or as soon as the run is lost.
    fn watch(&mut self) -> Result<Vec<Ending>, Stop> {
        let began = Instant::now();
        let mut looked = began;
        let mut tell_after = Some(LONG_WAIT);
        let mut endings = Vec::new();
        while endings.len() < self.count() {
            let ending = self.copies.next_ending();
            self.check_may_go_on(began)?;
            if let Some(ending) = ending {
                self.check_ending(&ending)?;
                endings.push(ending);
            }

            let waiting = self.waiting_at_gate();
            if waiting == self.count() {
                self.look();
                looked = Instant::now();
                self.gate = None;
            } else if waiting > 0 && tell_after.take_if(|wait| began.elapsed() > *wait).is_some() {
                let tell = self.bench.settings.tell;
                tell(&format!("only {waiting} of {} copies have reached their first job", self.count()));
            }
            if looked.elapsed() > LOOK_EVERY {
                self.look();
                looked = Instant::now();
            }
        }
        Ok(endings)
    }

    fn check_may_go_on(&self, began: Instant) -> Result<(), Stop> {
        if os::interrupted().is_some() {
            return Err(Stop::Abandoned);
        }
        match self.bench.settings.timeout {
            Some(timeout) if began.elapsed() > timeout => {
                Err(Stop::Failed(format!("the program was still running after the --timeout of {timeout:?}")))
            }
            _ => Ok(()),
        }
    }

    fn check_ending(&self, ending: &Ending) -> Result<(), Stop> {
        if let Some(failure) = ending.failure() {
            return Err(Stop::Failed(format!("the program {failure}")));
        }
        match &self.bench.settings.range {
            Some(range) if !self.has_reached_gate(ending.copy) => Err(no_range(range)),
            _ => Ok(()),
        }
    }

    fn has_reached_gate(&self, copy: usize) -> bool {
        jobs::logs(&self.logs_of(copy)).is_ok_and(|logs| !logs.is_empty())
    }

    fn waiting_at_gate(&self) -> usize {
        if self.gate.is_none() {
            return 0;
        }
        (0..self.count()).filter(|&copy| self.has_reached_gate(copy)).count()
    }

    fn look(&mut self) {
        if let Some(gpu) = &self.bench.gpu {
            self.most_memory = self.most_memory.max(gpu.memory_used());
            self.throttled_by = self.throttled_by.or_else(|| gpu.throttling());
        }
        if let Some(daemon) = &self.daemon
            && self.most_clients < self.count()
        {
            self.most_clients = self.most_clients.max(daemon.clients().map_or(0, |clients| clients.len()));
        }
    }

    /// Ends whatever still runs: after a good run, that is what the copies left in the background.
    fn stop(&mut self) {
        if let Some(daemon) = &self.daemon
            && !self.copies.release_from(daemon)
        {
            let tell = self.bench.settings.tell;
            tell("the MPS server would not stop the program, so it may end by itself; an interrupt kills it");
            self.gate = None;
            self.copies.outwait();
        }
        self.copies.stop();
    }

    /// A client that cannot reach the daemon runs without it, and says nothing.
    fn check_attached(&self) -> Result<(), Stop> {
        match &self.daemon {
            Some(daemon) if self.most_clients < self.count() => Err(Stop::Skipped(format!(
                "MPS failed at attaching a client: the server had {} for {}{}",
                count(self.most_clients, "client"),
                count(self.count(), "copy"),
                daemon.log()
            ))),
            _ => Ok(()),
        }
    }

    fn tally(&self, endings: &[Ending]) -> Result<Tally, Stop> {
        let tally = match &self.bench.settings.range {
            Some(range) => jobs::tally_ranges(&self.ranges(range)?),
            None => jobs::tally_processes(&endings.iter().map(whole_process).collect::<Vec<_>>()),
        };
        let why = "no job ran at a time when every copy had jobs; give the program more of them";
        tally.ok_or_else(|| Stop::Failed(why.to_owned()))
    }

    /// The jobs of each copy.
    fn ranges(&self, range: &str) -> Result<Vec<Vec<Job>>, Stop> {
        let mut all = Vec::new();
        for (index, copy) in self.plan.program_copies.iter().enumerate() {
            let jobs = jobs::read(&self.logs_of(index), copy.jobs_per_range).map_err(Stop::Failed)?;
            if jobs.is_empty() {
                return Err(no_range(range));
            }
            all.push(jobs);
        }
        Ok(all)
    }
}

fn start_daemon(bench: &Bench) -> Result<Daemon, Stop> {
    if bench.gpu.is_none() {
        return Err(Stop::Skipped("MPS needs a GPU".to_owned()));
    }
    let daemon = Daemon::start(None).map_err(|why| Stop::Skipped(format!("MPS failed at {why}")))?;
    if bench.settings.range.is_none() {
        // Start-up is timed, and in real use the server is there before its clients.
        daemon.start_server();
    }
    Ok(daemon)
}

fn locked(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    file.lock()?;
    Ok(file)
}

fn whole_process(ending: &Ending) -> Job {
    Job { start: ending.started, end: ending.ended, weight: 1 }
}

fn no_files(error: io::Error) -> Stop {
    Stop::Failed(format!("cannot make temporary files: {}", error.kind()))
}

fn no_range(range: &str) -> Stop {
    Stop::Failed(format!(
        "the program finished no NVTX range named `{range}`; put one around each job, or leave out --range"
    ))
}
