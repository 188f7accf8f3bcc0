//! The worker processes, and running one trial of a plan in them.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;

use super::{
    environment::without_defaults,
    mps::{Daemon, VISIBLE_DEVICES},
    protocol::{Assignment, Granted, Greeting, Hello, Refusal, Report, Request, SubjectId},
    remote::Remote,
    role::Role,
    shared_state::{self, SharedState},
    stuck::stuck_in,
};
use crate::{
    base::{
        ids::{Id, IdVec},
        os::{self, SharedWords},
        units::{GIB, Ns},
    },
    cuda::DeviceInfo,
    measure::outcome::{Stop, all_or_cause},
    plan::{Environment, Kernel, KernelId, Plan, Workload},
    trace::ProcessId,
};

/// Idle workers are kept, since each takes most of a second to start, but each holds a context's memory,
/// up to half a GiB. So there is at most one for each so many bytes of the GPU's.
const MEMORY_PER_IDLE_WORKER: u64 = 3 * GIB;
/// Starting the driver and compiling kernels can be slow, however short a trial's timeout is.
const LEAST_SETUP_TIMEOUT: Duration = Duration::from_secs(60);
/// On top of the timeout, a trial may take this many times as long as its steps one after another.
const TRIAL_SLACK: u32 = 4;
/// How long a dismissed worker has to end by itself.
const TIME_TO_LEAVE: Duration = Duration::from_secs(5);

/// Which worker. The default is the plain one, which has no variables of its own.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct WorkerKey {
    pub environment: Environment,
    pub process: ProcessId,
    pub role: Role,
}

struct Worker {
    remote: Remote,
    hello: Option<Hello>,
    prepared: Vec<SubjectId>,
}

/// A plan, as one thing to prepare and to time.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub id: SubjectId,
    pub plan: &'a Plan,
    pub instrumented: bool,
    /// About how long its steps take one after another.
    pub serial_time: Ns,
}

pub struct Pool {
    device: u32,
    /// What the first worker found that device to be.
    gpu: Option<DeviceInfo>,
    timeout: Duration,
    memory: SharedWords,
    workers: HashMap<WorkerKey, Worker>,
    /// MPS clients that were stuck and could not be ended safely. They end by themselves.
    lingering: Vec<Remote>,
    /// It follows the workers, so that it stops after its clients.
    daemon: Option<Result<Daemon, String>>,
    /// The rounds of arithmetic of each compute kernel that has been sized.
    rounds: HashMap<Kernel, u64>,
    subjects: usize,
}

impl Pool {
    pub fn new(device: u32, timeout: Duration) -> std::io::Result<Self> {
        Ok(Self {
            device,
            gpu: None,
            timeout,
            memory: SharedWords::new(shared_state::LENGTH)?,
            workers: HashMap::new(),
            lingering: Vec::new(),
            daemon: None,
            rounds: HashMap::new(),
            subjects: 0,
        })
    }

    pub fn new_subject_id(&mut self) -> SubjectId {
        self.subjects += 1;
        SubjectId::new(self.subjects)
    }

    /// An upper bound on how many of the GPU's processes are this tool's.
    pub fn own_processes(&self) -> usize {
        self.workers.len() + self.lingering.len() + usize::from(self.running_daemon().is_some())
    }

    fn running_daemon(&self) -> Option<&Daemon> {
        self.daemon.as_ref()?.as_ref().ok()
    }

    /// Starts the plain worker, which tells what the GPU is.
    pub fn open(&mut self) -> Result<Hello, Refusal> {
        let plain = WorkerKey::default();
        self.spawn(&plain)?;
        let hello = self.greeting(&plain)??;
        self.gpu = Some(hello.info.clone());
        Ok(hello)
    }

    /// Then every worker is its client, and no private daemon is needed.
    fn has_machine_mps(&self) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| gpu.mps == Some(true))
    }

    /// What ties the private daemon to the chosen GPU. A MIG instance is already chosen by name.
    fn uuid_for_daemon(&self) -> Option<String> {
        let is_mig = std::env::var(VISIBLE_DEVICES).is_ok_and(|devices| devices.contains("MIG-"));
        self.gpu.as_ref().filter(|_| !is_mig)?.uuid.clone()
    }

    /// One for each process of its plan.
    pub fn workers_of(&self, subject: Subject<'_>) -> Vec<WorkerKey> {
        self.workers_for(subject.plan, subject.instrumented)
    }

    fn workers_for(&self, plan: &Plan, instrumented: bool) -> Vec<WorkerKey> {
        let role = Role::of(plan, instrumented, self.gpu.as_ref());
        let processes = ProcessId::range(plan.processes() as usize);
        processes
            .map(|process| WorkerKey {
                environment: without_defaults(plan.environment_of(process)),
                process,
                role,
            })
            .collect()
    }

    /// Starts the workers that these plans will need, as many as may be kept idle, and waits for them. Side by side
    /// they start sooner than one batch at a time, and none may be starting while a trial runs.
    pub fn start_ahead(&mut self, plans: &[&Plan]) {
        let mut keys = Vec::new();
        for plan in plans {
            for key in [true, false].into_iter().flat_map(|instrumented| self.workers_for(plan, instrumented))
            {
                if !keys.contains(&key) {
                    keys.push(key);
                }
            }
        }
        keys.truncate(self.most_idle_workers());
        // The others need not wait for the MPS daemon.
        keys.sort_by_key(|key| key.environment.mps);

        // A failure is met again, and reported, by the case that needs the worker.
        keys.retain(|key| self.spawn(key).is_ok());
        for key in keys.iter().take_while(|_| os::interrupted().is_none()) {
            let _ = self.greeting(key);
        }
    }

    fn most_idle_workers(&self) -> usize {
        let memory = self.gpu.as_ref().and_then(|gpu| gpu.memory_bytes).unwrap_or(0);
        (memory / MEMORY_PER_IDLE_WORKER) as usize
    }

    /// Starts the workers of all these side by side, and ends idle ones if there are too many.
    pub fn start_workers(&mut self, subjects: &[Subject<'_>]) {
        let mut needed: Vec<WorkerKey> =
            subjects.iter().flat_map(|&subject| self.workers_of(subject)).collect();
        needed.push(WorkerKey::default());

        let idle: Vec<WorkerKey> = self.workers.keys().filter(|key| !needed.contains(key)).cloned().collect();
        if idle.len() > self.most_idle_workers() {
            self.end(&idle);
        }

        for key in &needed {
            // A failure is met again, and reported, by the case that needs the worker.
            let _ = self.spawn(key);
        }
    }

    fn spawn(&mut self, key: &WorkerKey) -> Result<(), Stop> {
        if self.workers.contains_key(key) {
            return Ok(());
        }

        let mut mps_directory = None;
        let mut device = self.device;
        if key.environment.mps && !self.has_machine_mps() {
            let uuid = self.uuid_for_daemon();
            if uuid.is_some() {
                device = 0;
            }
            match self.daemon.get_or_insert_with(|| Daemon::start(uuid.as_deref())) {
                Ok(daemon) => mps_directory = Some(daemon.directory.as_path()),
                Err(why) => return Err(Stop::Skipped(format!("MPS failed at {why}"))),
            }
        }

        let remote = Remote::spawn(device, &key.environment, mps_directory, &self.memory)
            .map_err(|e| Stop::Failed(format!("cannot start a worker process: {e}")))?;
        self.workers.insert(key.clone(), Worker { remote, hello: None, prepared: Vec::new() });
        Ok(())
    }

    fn worker(&mut self, key: &WorkerKey) -> &mut Worker {
        self.workers.get_mut(key).expect("the worker has been started")
    }

    fn greeting(&mut self, key: &WorkerKey) -> Result<Greeting, Stop> {
        if let Some(hello) = &self.worker(key).hello {
            return Ok(Ok(hello.clone()));
        }
        let greeting: Greeting = self.receive(key, "starting the driver")?;
        match &greeting {
            Ok(hello) => self.worker(key).hello = Some(hello.clone()),
            Err(_) => self.end_one(key),
        }
        Ok(greeting)
    }

    /// A running worker, which under MPS has proved that it attached.
    pub fn hello(&mut self, key: &WorkerKey) -> Result<Hello, Stop> {
        self.spawn(key)?;
        let wants_mps = key.environment.mps;
        let why = match self.greeting(key)? {
            Ok(hello) if self.gpu.as_ref().is_some_and(|gpu| gpu.bus != hello.info.bus) => {
                "it opened another GPU than the chosen one".to_owned()
            }
            Ok(hello) if !wants_mps || hello.info.mps == Some(true) => return Ok(hello),
            Ok(hello) if hello.info.mps.is_none() => {
                "this driver cannot tell whether a client attached".to_owned()
            }
            Ok(_) => "the client ran without it".to_owned(),
            Err(Refusal::Driver(error)) => error.to_string(),
            Err(Refusal::NoSuchDevice(_)) => "the GPU is not there".to_owned(),
            Err(Refusal::Other(why)) => why,
        };

        if wants_mps && let Some(daemon) = self.running_daemon() {
            return Err(Stop::Skipped(format!("MPS failed at attaching a client: {why}{}", daemon.log())));
        }
        Err(Stop::Failed(format!("a worker could not start: {why}")))
    }

    /// A reply outside a trial. A worker that gives none is ended.
    fn receive<T: DeserializeOwned>(&mut self, key: &WorkerKey, doing: &str) -> Result<T, Stop> {
        let timeout = self.timeout.max(LEAST_SETUP_TIMEOUT);
        let received = self.worker(key).remote.receive(Instant::now() + timeout);
        if received.is_err() {
            self.end_one(key);
        }
        received.map_err(|error| error.explain(doing, timeout))
    }

    pub fn ask<T: DeserializeOwned>(
        &mut self,
        key: &WorkerKey,
        request: &Request,
        doing: &str,
    ) -> Result<T, Stop> {
        self.hello(key)?;
        self.worker(key).remote.send(request);
        let answer: Result<T, Stop> = self.receive(key, doing)?;
        if let Err(Stop::Failed(_)) = answer {
            self.end_one(key);
        }
        answer
    }

    fn end_one(&mut self, key: &WorkerKey) {
        self.end(std::slice::from_ref(key));
    }

    /// Ends workers. One that does not leave is killed; under MPS, only after the server has let it go.
    fn end(&mut self, keys: &[WorkerKey]) {
        let mut leaving = Vec::new();
        for key in keys {
            if let Some(mut worker) = self.workers.remove(key) {
                worker.remote.dismiss();
                leaving.push((key, worker.remote));
            }
        }

        for (key, mut remote) in leaving {
            if remote.has_ended_within(TIME_TO_LEAVE) {
                continue;
            }
            let is_safe_to_kill = match self.running_daemon() {
                Some(daemon) if key.environment.mps => daemon.terminate(remote.id()),
                _ => !self.has_machine_mps(),
            };
            if is_safe_to_kill {
                remote.kill();
            } else {
                self.lingering.push(remote);
            }
        }
    }

    /// Every worker gets the same amount of arithmetic, sized once in the plain worker.
    fn rounds(&mut self, kernel: &Kernel) -> Result<u64, Stop> {
        if !matches!(kernel.workload, Workload::Arithmetic(_)) {
            return Ok(0);
        }
        let kernel = Kernel { name: "compute".to_owned(), ..kernel.plain() };
        if let Some(&rounds) = self.rounds.get(&kernel) {
            return Ok(rounds);
        }
        let rounds =
            self.ask(&WorkerKey::default(), &Request::Size(kernel.clone()), "sizing a compute kernel")?;
        self.rounds.insert(kernel, rounds);
        Ok(rounds)
    }

    /// Prepares a subject wherever it is not prepared yet. If there was such a worker, gives what the
    /// driver granted there.
    pub fn prepare(&mut self, subject: Subject<'_>) -> Result<Option<Granted>, Stop> {
        let Subject { id, plan, instrumented, .. } = subject;
        let mut first_granted = None;
        for key in self.workers_of(subject) {
            if self.workers.get(&key).is_some_and(|worker| worker.prepared.contains(&id)) {
                continue;
            }

            let mut rounds = IdVec::<KernelId, u64>::new();
            for kernel in &plan.kernels {
                rounds.push(self.rounds(kernel)?);
            }
            let assignment =
                Assignment { id, plan: plan.clone(), process: key.process, rounds, instrumented };
            let granted = self.ask(&key, &Request::Prepare(Box::new(assignment)), "preparing the case")?;
            self.worker(&key).prepared.push(id);
            first_granted.get_or_insert(granted);
        }
        Ok(first_granted)
    }

    /// Runs a prepared subject once, and gives a report for each of its processes.
    pub fn trial(&mut self, subject: Subject<'_>) -> Result<Vec<Report>, Stop> {
        let keys = self.workers_of(subject);
        self.shared_state().clear(subject.plan.barriers);
        for key in &keys {
            self.worker(key).remote.send(&Request::Trial(subject.id));
        }

        let reports = all_or_cause(self.await_reports(subject, &keys));
        if reports.is_err() {
            self.end(&keys);
            if subject.plan.has_user_kernels() && (subject.plan.environment.mps || self.has_machine_mps()) {
                self.end_mps_clients();
            }
        }
        reports
    }

    /// One client's fault is fatal to them all, and their server takes no new one until they have left.
    fn end_mps_clients(&mut self) {
        let mut clients = self.keys();
        clients.retain(|key| key.environment.mps || self.has_machine_mps());
        self.end(&clients);
    }

    /// Polls the workers in turn, so that one's death is seen while the others wait for it.
    fn await_reports(&mut self, subject: Subject<'_>, keys: &[WorkerKey]) -> Vec<Result<Report, Stop>> {
        let shared = self.shared_state();
        let timeout =
            self.timeout + Duration::from_nanos(subject.serial_time as u64).saturating_mul(TRIAL_SLACK);
        let deadline = Instant::now() + timeout;

        let mut answers: Vec<Option<Result<Report, Stop>>> = keys.iter().map(|_| None).collect();
        while answers.iter().any(Option::is_none) {
            for (key, answer) in keys.iter().zip(&mut answers) {
                if answer.is_some() {
                    continue;
                }
                match self.worker(key).remote.poll(deadline) {
                    None => {}
                    Some(Ok(reply)) => *answer = Some(reply),
                    Some(Err(error)) => {
                        let doing = stuck_in(subject.plan, shared, key.process);
                        shared.abandon();
                        *answer = Some(Err(error.explain(&doing, timeout)));
                    }
                }
            }
        }
        answers.into_iter().flatten().collect()
    }

    fn shared_state(&self) -> SharedState {
        SharedState::new(self.memory.words())
    }

    fn keys(&self) -> Vec<WorkerKey> {
        self.workers.keys().cloned().collect()
    }

    /// Drops all that is prepared.
    pub fn release(&mut self) {
        for key in self.keys() {
            let prepared = &mut self.worker(&key).prepared;
            if !prepared.is_empty() {
                prepared.clear();
                let _: Result<(), Stop> = self.ask(&key, &Request::Release, "releasing a case");
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.end(&self.keys());
    }
}
