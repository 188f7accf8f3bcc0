//! Running a program under the recorder, and joining its processes' logs into one trace.

use std::{
    env,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    library::{self, CUDA_INJECTION, Library, NVTX_INJECTION},
    native_sites::{Modules, Namer},
    running::Running,
    variables,
};
use crate::{
    backend::gpu::Monitor,
    base::{
        error::{Error, Result},
        os,
        units::{MS, Ns, SECOND},
    },
    cuda::cupti::find,
};

/// After `--duration`, the processes get this long to finish their logs.
const TIME_TO_FINISH: Ns = SECOND;
/// How often the disk is looked at. The processes write their logs less often.
const LOOK_EVERY: Ns = 10 * MS;
/// Ends a log that could not take such a line itself.
const END_ON_FULL_DISK: &str = "end 0 disk\n";

/// Which part of the program's run to record, counted from its start.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub delay: Option<Ns>,
    pub duration: Option<Ns>,
    /// A window has been asked for, so there can be no turns at only counting launches.
    pub is_whole: bool,
}

pub struct Recording {
    pub program: Running,
    library: Library,
    until: Option<Ns>,
    /// The program may free the room again before it ends.
    was_disk_full: bool,
}

/// The processes' logs, one after the other.
#[derive(Default)]
pub struct Logs {
    pub lines: String,
    /// Some process could not be recorded.
    pub has_problem: bool,
    /// Some process could not write all of its log.
    lacked_room: bool,
}

impl Recording {
    /// Interrupts must be being caught.
    pub fn start(words: &[OsString], schedule: Schedule, tell: &dyn Fn(&str)) -> Result<Self> {
        if env::var_os(CUDA_INJECTION).is_some_and(|path| !path.is_empty()) {
            return Err(Error::Input(format!(
                "{CUDA_INJECTION} is set, so another profiler has the program already. The driver loads only \
                 one: run without it"
            )));
        }
        if let Some(warning) = library::warning_on_nvtx() {
            tell(&warning);
        }
        let library = Library::unpack()?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env(CUDA_INJECTION, library.path()).env(NVTX_INJECTION, library.path());
        command.env(variables::RECORD_FOLDER, library.folder());
        if let Some(prefix) = find::own_prefix() {
            command.env(find::PREFIX_VARIABLE, prefix);
        }
        let capabilities: Vec<String> = Monitor::new().capabilities().iter().map(u32::to_string).collect();
        command.env(variables::RECORD_CAPABILITIES, capabilities.join(" "));
        if schedule.is_whole {
            command.env(variables::RECORD_WHOLE, "1");
        }
        let from = os::now() + schedule.delay.unwrap_or(0);
        let until = schedule.duration.map(|duration| from + duration);
        command.env(variables::RECORD_FROM, from.to_string());
        if let Some(until) = until {
            command.env(variables::RECORD_UNTIL, until.to_string());
        }
        Ok(Self { program: Running::start(&mut command)?, library, until, was_disk_full: false })
    }

    /// Waits until the program ends or the duration is over.
    pub fn wait(&mut self, tell: &dyn Fn(&str)) {
        let end = self.until.map_or(Ns::MAX, |until| until + TIME_TO_FINISH);
        loop {
            self.program.wait(Some(end.min(os::now() + LOOK_EVERY)), tell);
            self.was_disk_full |= os::is_disk_full(self.library.folder());
            if self.program.has_ended() || os::now() >= end {
                return;
            }
        }
    }

    pub fn collect(&mut self) -> Result<Logs> {
        let folder = self.library.folder();
        let unreadable = |e| Error::Machine(format!("cannot read the recorder's logs: {e}"));
        let mut logs = Logs::default();
        let mut modules = Modules::default();
        for path in log_paths(folder).map_err(unreadable)? {
            let bytes = fs::read(&path).map_err(unreadable)?;
            let log = String::from_utf8_lossy(&bytes);
            // A process may have died, or still be running, in the middle of a line.
            let log = &log[..log.rfind('\n').map_or(0, |end| end + 1)];
            logs.append(log, &mut modules);
            let last_line = log.lines().next_back().unwrap_or_default();
            if last_line.starts_with("end ") || last_line.starts_with("problem ") {
                logs.lacked_room |= last_line.starts_with("end ") && last_line.ends_with(" disk");
            } else if self.was_disk_full || !library::can_grow(&path) {
                logs.lacked_room = true;
                logs.lines += if log.is_empty() { "" } else { END_ON_FULL_DISK };
            }
        }
        Ok(logs)
    }

    /// Removes the library and the logs.
    pub fn into_program(self) -> Running {
        self.program
    }
}

/// In the order in which the processes began to use CUDA.
fn log_paths(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut logs = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some((_, time)) = name.strip_suffix(".log").and_then(|stem| stem.split_once('-')) {
            logs.push((time.parse::<u64>().ok(), entry.path()));
        }
    }
    logs.sort();
    Ok(logs.into_iter().map(|(_, path)| path).collect())
}

impl Logs {
    pub fn check_room(&self) -> Result<()> {
        if self.lacked_room { Err(Error::Machine(library::no_room("the recording"))) } else { Ok(()) }
    }

    fn append(&mut self, log: &str, modules: &mut Modules) {
        let mut namer = Namer::new(modules);
        for line in log.split_inclusive('\n') {
            self.has_problem |= line.starts_with("problem ");
            namer.take(line, &mut self.lines);
        }
    }
}
