//! A recording from start to end, and the thread that writes its log as the program runs.

use std::{
    env,
    path::Path,
    sync::{
        Condvar, Mutex, PoisonError,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::{
    activity::Activity,
    calls::Calls,
    cupti::{Cupti, find, why_refused},
    driver::Driver,
    guarded,
    journal::Journal,
    log::Log,
    os::{self, Ns, lock},
    places, sampler, variables,
};

/// A crash or `_exit` loses about this much.
const WRITE_EVERY: Duration = Duration::from_millis(50);
/// How long a program that exits waits for the last records.
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(5);
/// About four million records. It bounds the disk, and the memory of the analysis.
const MOST_LOG_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Running,
    Exiting,
    Finished,
}

static STAGE: Mutex<Stage> = Mutex::new(Stage::Running);
static STAGE_CHANGED: Condvar = Condvar::new();
/// The process that has the session. Its forks inherit the exit handler, but not the thread.
static OWNER: AtomicU32 = AtomicU32::new(0);

struct Session {
    activity: Activity,
    calls: &'static Calls,
    driver: Option<Driver>,
    log: Log,
    /// When to begin, if that is still to come.
    from: Option<Ns>,
    until: Option<Ns>,
    has_described_devices: bool,
}

/// Says whether a recording has begun.
pub fn start() -> bool {
    let Some(folder) = env::var_os(variables::RECORD_FOLDER) else { return false };
    if OWNER.compare_exchange(0, std::process::id(), Relaxed, Relaxed).is_err() {
        return false;
    }
    match Session::open(Path::new(&folder)) {
        Ok(session) => os::spawn("concbench-log", || session.run()) && os::atexit(on_exit) == 0,
        Err(problem) => {
            Journal::current().is_closed.store(true, Relaxed);
            let mut log = Log::new(Path::new(&folder));
            log.line(format_args!("problem {problem}"));
            let _ = log.write();
            false
        }
    }
}

/// Has the session's thread finish the log. It does not wait for ever, since the driver may be stuck.
extern "C" fn on_exit() {
    if OWNER.load(Relaxed) != std::process::id() {
        return;
    }
    let mut stage = lock(&STAGE);
    if *stage == Stage::Running {
        *stage = Stage::Exiting;
        STAGE_CHANGED.notify_all();
        drop(STAGE_CHANGED.wait_timeout_while(stage, PATIENCE_AT_EXIT, |stage| *stage != Stage::Finished));
    }
}

fn number_in(variable: &str) -> Option<u64> {
    env::var(variable).ok()?.parse().ok()
}

impl Session {
    fn open(folder: &Path) -> Result<Self, String> {
        let driver = Driver::load();
        let capabilities = env::var(variables::RECORD_CAPABILITIES).unwrap_or_default();
        let target = find::Target {
            driver_version: driver.as_ref().and_then(Driver::version),
            capabilities: capabilities.split(' ').filter_map(|number| number.parse().ok()).collect(),
        };
        let Some(cupti) = Cupti::load(&target) else {
            return Err(find::CUPTI.why_not(&target));
        };
        let cupti: &'static Cupti = Box::leak(Box::new(cupti));
        let calls = Calls::subscribe(cupti).map_err(why_refused)?;
        let activity = Activity::prepare(cupti).map_err(why_refused)?;
        places::prepare();
        let mut session = Self {
            activity,
            calls,
            driver,
            log: Log::new(folder),
            from: Some(number_in(variables::RECORD_FROM).unwrap_or(0)),
            until: number_in(variables::RECORD_UNTIL),
            has_described_devices: false,
        };
        session.log.line(format_args!("cupti {} {}", cupti.version(), cupti.path.display()));
        if let Some(connections) = number_in("CUDA_DEVICE_MAX_CONNECTIONS") {
            session.log.line(format_args!("connections {connections}"));
        }
        session.begin_if_due()?;
        // From here on the parent knows of this process, however soon it ends.
        let _ = session.log.write();
        Ok(session)
    }

    fn begin_if_due(&mut self) -> Result<(), String> {
        if self.from.take_if(|from| *from <= os::now()).is_some() {
            self.calls.switch(true);
            self.activity.switch_on().map_err(why_refused)?;
            sampler::start();
        }
        Ok(())
    }

    fn run(mut self) {
        guarded(|| self.follow());
        Journal::current().is_closed.store(true, Relaxed);
        *lock(&STAGE) = Stage::Finished;
        STAGE_CHANGED.notify_all();
    }

    fn follow(&mut self) {
        let ending = loop {
            if is_exiting_soon() {
                break "exit";
            }
            if self.until.is_some_and(|until| until <= os::now()) {
                break "duration";
            }
            if self.log.bytes_written > MOST_LOG_BYTES {
                break "limit";
            }
            if let Err(problem) = self.begin_if_due() {
                self.log.line(format_args!("problem {problem}"));
                break "problem";
            }
            self.activity.flush();
            self.collect();
            if self.log.write().is_err() {
                break "disk";
            }
        };
        let time = os::now();
        if ending != "exit" {
            self.calls.switch(false);
            self.activity.switch_off();
        }
        self.activity.flush_last();
        self.collect();
        self.log.line(format_args!("end {time} {ending}"));
        let _ = self.log.write();
    }

    fn collect(&mut self) {
        let journal = Journal::current();
        // A call that has returned shows that the driver has finished initializing.
        if !self.has_described_devices
            && self.calls.has_seen_one()
            && let Some(driver) = &self.driver
        {
            self.has_described_devices = true;
            for device in driver.describe_devices() {
                self.log.line(format_args!("device {device}"));
            }
        }
        self.activity.drain(&mut self.log);
        self.log.drain(journal);
    }
}

/// Waits until the next write is due, or the program exits.
fn is_exiting_soon() -> bool {
    let waited =
        STAGE_CHANGED.wait_timeout_while(lock(&STAGE), WRITE_EVERY, |stage| *stage == Stage::Running);
    *waited.unwrap_or_else(PoisonError::into_inner).0 == Stage::Exiting
}
