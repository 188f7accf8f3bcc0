//! A recording from start to end, and the thread that writes its log as the program runs.

use std::{
    env, fs,
    path::Path,
    sync::{
        Condvar, Mutex, PoisonError,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::{
    activity::Activity,
    calls::{Calls, Following, gate},
    cupti::{Cupti, find, why_refused},
    demangle,
    driver::Driver,
    guarded,
    journal::Journal,
    log::Log,
    os::{self, Ns, lock},
    places::{self, python::Interpreter},
    sampler::{self, Sampler},
    turns::{self, LAUNCHES, Schedule},
    variables,
};

/// A crash or `_exit` loses about this much.
const WRITE_EVERY: Duration = Duration::from_millis(50);
/// How long a program that exits waits for the last records.
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(5);
/// A callback costs a quick attribute 0.2 µs. So many between two writes, with no slow one, would cost the
/// program 1%, and then attributes are left alone for a while.
const MANY_QUICK_ATTRIBUTES: u32 = 2500;
const REST_FOR_ATTRIBUTES: Ns = 1000 * os::MS;
const ATTEMPTS_TO_SWITCH_OFF: usize = 4;
/// About five million records. It bounds the disk, and the memory of the analysis.
const MOST_LOG_BYTES: usize = 256 << 20;
/// A program that has retired this many graphs since its last burst began makes them all the time. Following
/// their nodes would slow it while it is only counted, and they would be gone by the next burst.
const MANY_RETIRED_GRAPHS: u32 = 8;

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
    sampler: Option<&'static Mutex<Sampler>>,
    /// `None` if everything is to be recorded.
    schedule: Option<Schedule>,
    follows_graph_nodes: bool,
    attributes_rest_until: Option<Ns>,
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
        let calls =
            Calls::subscribe(cupti, driver.as_ref().map(|driver| driver.library)).map_err(why_refused)?;
        let activity = Activity::prepare(cupti).map_err(why_refused)?;
        demangle::prepare();
        let mut session = Self {
            activity,
            calls,
            driver,
            log: Log::new(folder),
            from: Some(number_in(variables::RECORD_FROM).unwrap_or(0)),
            until: number_in(variables::RECORD_UNTIL),
            has_described_devices: false,
            sampler: None,
            schedule: env::var_os(variables::RECORD_WHOLE).is_none().then(Schedule::new),
            follows_graph_nodes: false,
            attributes_rest_until: None,
        };
        session.describe_process(cupti);
        // The thread that starts CUDA may leave all its calls to a library's threads.
        if let Some(interpreter) = Interpreter::get() {
            Journal::current()
                .with_thread(|thread| thread.python.store(interpreter.state_of_this_thread(), Relaxed));
        }
        // Graphs are made long before a delayed recording begins.
        session.follow_graph_nodes(true);
        session.begin_if_due()?;
        // From here on the parent knows of this process, however soon it ends.
        let _ = session.log.write();
        Ok(session)
    }

    fn describe_process(&mut self, cupti: &Cupti) {
        let log = &mut self.log;
        log.line(format_args!("cupti {}", cupti.version()));
        if let Some(connections) = number_in("CUDA_DEVICE_MAX_CONNECTIONS") {
            log.line(format_args!("connections {connections}"));
        }
        if let Some(percent) = number_in("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") {
            log.line(format_args!("share {percent}"));
        }
        if let Some((rank, size)) =
            variables::RANKS.iter().find_map(|[rank, size]| Some((number_in(rank)?, size)))
        {
            let size = number_in(size).map_or("-".to_owned(), |size| size.to_string());
            let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
            log.line(format_args!("rank {rank} {size} {}", host.trim()));
        }
        if places::is_python_hidden() {
            log.line(format_args!("hidden lines"));
        }
        if !sampler::can_see_states() {
            log.line(format_args!("hidden states"));
        }
        if !self.activity.is_sturdy {
            log.line(format_args!("hidden cost"));
        }
    }

    fn begin_if_due(&mut self) -> Result<(), String> {
        if self.from.take_if(|from| *from <= os::now()).is_some() {
            self.calls.follow(Following::Everything);
            let switched = gate::while_closed(|| self.activity.switch_on());
            switched.unwrap_or_else(|| self.activity.switch_on()).map_err(why_refused)?;
            self.sampler = Some(sampler::start());
        }
        Ok(())
    }

    fn follow_graph_nodes(&mut self, is_on: bool) {
        if std::mem::replace(&mut self.follows_graph_nodes, is_on) != is_on {
            self.calls.follow_graph_nodes(is_on);
        }
    }

    fn spare_quick_attributes(&mut self) {
        let now = os::now();
        let following = if self.calls.take_quick_attributes() >= MANY_QUICK_ATTRIBUTES {
            self.attributes_rest_until = Some(now + REST_FOR_ATTRIBUTES);
            Following::AllButAttributes
        } else if self.attributes_rest_until.take_if(|until| *until <= now).is_some() {
            Following::Everything
        } else {
            return;
        };
        if !turns::is_counting() {
            gate::while_closed(|| self.calls.follow(following));
        }
    }

    fn take_turns(&mut self) -> Result<(), String> {
        let (Some(schedule), Some(sampler)) = (&mut self.schedule, self.sampler) else { return Ok(()) };
        let bytes = self.log.bytes_written;
        if schedule.is_change_due(bytes) {
            let has_changed =
                if turns::is_counting() { self.begin_burst(sampler)? } else { self.end_burst(sampler) };
            if let Some(schedule) = self.schedule.as_mut().filter(|_| has_changed) {
                schedule.note_change(bytes);
            }
        }
        if turns::is_counting()
            && self.follows_graph_nodes
            && self.calls.retired_graphs() >= MANY_RETIRED_GRAPHS
        {
            gate::while_closed(|| self.follow_graph_nodes(false));
        }
        Ok(())
    }

    /// Says whether it could. The time of the switch is outside the burst.
    fn begin_burst(&mut self, sampler: &Mutex<Sampler>) -> Result<bool, String> {
        let switched = gate::while_closed(|| {
            self.calls.follow(Following::Everything);
            self.follow_graph_nodes(true);
            self.activity.switch_on().map_err(why_refused)?;
            if let Some(correlations) = self.calls.correlations() {
                self.activity.remember_burst(correlations);
            }
            self.calls.begin_burst();
            let mut sampler = lock(sampler);
            sampler.end_turn();
            for thread in Journal::current().threads() {
                thread.idle_since.store(os::now(), Relaxed);
            }
            LAUNCHES.end_counting();
            Ok(())
        });
        switched.transpose().map(|switched| switched.is_some())
    }

    fn end_burst(&mut self, sampler: &Mutex<Sampler>) -> bool {
        let switched = gate::while_closed(|| {
            let mut sampler = lock(sampler);
            sampler.end_turn();
            LAUNCHES.begin_counting();
            drop(sampler);
            self.activity.switch_off();
            self.calls.follow(Following::Launches);
        });
        switched.is_some()
    }

    /// For a program that runs on. If it is never between calls, CUPTI stays on, and its records are thrown away.
    fn switch_off(&mut self) {
        for _ in 0..ATTEMPTS_TO_SWITCH_OFF {
            let switched = gate::while_closed(|| {
                self.activity.switch_off();
                self.calls.follow(Following::Nothing);
                self.follow_graph_nodes(false);
            });
            if switched.is_some() {
                return;
            }
            std::thread::sleep(WRITE_EVERY);
        }
    }

    fn run(mut self) {
        guarded(|| self.follow());
        Journal::current().is_closed.store(true, Relaxed);
        self.activity.discard_from_now_on();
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
            self.activity.flush();
            self.collect();
            if self.log.write().is_err() {
                break "disk";
            }
            self.spare_quick_attributes();
            if let Err(problem) = self.begin_if_due().and_then(|()| self.take_turns()) {
                self.log.line(format_args!("problem {problem}"));
                break "problem";
            }
        };
        let time = os::now();
        LAUNCHES.log_last();
        if let Some(sampler) = self.sampler {
            lock(sampler).end_turn();
        }
        if ending != "exit" {
            self.switch_off();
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
        let calls = self.calls;
        self.activity.drain(&mut self.log, || calls.correlations());
        self.log.drain(journal);
    }
}

/// Waits until the next write is due, or the program exits. That is at a round time of day, so that the ranks of
/// a job switch together.
fn is_exiting_soon() -> bool {
    let wait = WRITE_EVERY - Duration::from_nanos(os::time_of_day() % WRITE_EVERY.as_nanos() as Ns);
    let waited = STAGE_CHANGED.wait_timeout_while(lock(&STAGE), wait, |stage| *stage == Stage::Running);
    *waited.unwrap_or_else(PoisonError::into_inner).0 == Stage::Exiting
}
