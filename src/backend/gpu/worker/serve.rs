//! A worker's life: it opens the device, greets its parent, and answers requests.

use std::{
    collections::HashMap,
    io,
    sync::{
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc::{self, Sender},
    },
    thread,
    time::Duration,
};

use serde::Serialize;

use super::{
    cache::WorkerCache,
    clocks::align_clocks,
    host::measure_host,
    prepare::{IS_MPS_CLIENT, is_mps_client, prepare},
    prepared::Prepared,
    sizing::rounds_for,
    trial::run_trial,
};
use crate::{
    backend::gpu::{
        channel,
        mps::CLIENT_GRACE,
        protocol::{Assignment, Granted, Greeting, Hello, Refusal, Request, SubjectId},
        shared_state::{self, SharedState},
    },
    base::os::{self, SharedWords},
    cuda::{Context, Device},
    hardware::stand_ins::{self, StandIn},
    kernels::{Dialect, OLDEST_CAPABILITY},
    measure::outcome::Stop,
};

const OLDEST_CUDA: u32 = 12_000;
/// How long a worker outside MPS has to end by itself once its input has closed.
const GRACE: Duration = Duration::from_secs(1);

static IN_TRIAL: AtomicBool = AtomicBool::new(false);

pub fn serve(device: u32, mps: bool) -> io::Result<()> {
    let shared = SharedState::new(SharedWords::inherited(shared_state::LENGTH)?);
    let (sender, requests) = mpsc::channel();
    IS_MPS_CLIENT.store(mps, SeqCst);
    thread::spawn(move || listen(sender, shared));

    let (cache, hello) = match open(device) {
        Ok(opened) => opened,
        Err(refusal) => return reply(&Greeting::Err(refusal)),
    };
    IS_MPS_CLIENT.fetch_or(hello.info.mps == Some(true), SeqCst);
    let mut worker = Worker { prepared: HashMap::new(), cache, shared };

    // A reply that cannot be written means that the parent is gone, and the input ends next.
    let _ = reply(&Greeting::Ok(hello));
    for line in requests {
        let _ = worker.answer(serde_json::from_str(&line)?);
    }

    if !is_mps_client() {
        // The kernel driver frees everything faster than the library's exit handlers do.
        os::exit_now(0);
    }
    Ok(())
}

struct Worker {
    /// Dropped before the cache, whose memory its kernels use.
    prepared: HashMap<SubjectId, Prepared>,
    cache: WorkerCache,
    shared: SharedState,
}

impl Worker {
    fn answer(&mut self, request: Request) -> io::Result<()> {
        match request {
            Request::MeasureHost => reply(&measure_host(&self.cache)),
            Request::Size(kernel) => reply(&rounds_for(&kernel, &mut self.cache)),
            Request::Inspect(function) => reply(&self.cache.user.attributes(&function).map_err(Stop::from)),
            Request::Prepare(assignment) => reply(&self.prepare(*assignment)),
            Request::Trial(id) => {
                IN_TRIAL.store(true, SeqCst);
                let report = run_trial(&self.prepared[&id], &self.cache, self.shared);
                IN_TRIAL.store(false, SeqCst);
                reply(&report)
            }
            Request::Release => {
                // In this order, the buffers of this batch stay for the next.
                self.cache.evict();
                self.prepared.clear();
                reply(&Ok::<(), Stop>(()))
            }
        }
    }

    fn prepare(&mut self, assignment: Assignment) -> Result<Granted, Stop> {
        let id = assignment.id;
        let prepared = prepare(assignment, &mut self.cache)?;
        Ok(self.prepared.entry(id).or_insert(prepared).granted.clone())
    }
}

fn open(ordinal: u32) -> Result<(WorkerCache, Hello), Refusal> {
    let stand_ins = stand_ins::chosen().map_err(Refusal::Other)?;
    let count = Device::count()?;
    if ordinal >= count {
        return Err(Refusal::NoSuchDevice(count));
    }

    let device = Device::open(ordinal)?;
    let context = Context::primary(device)?;
    let info = device.info()?;
    if info.cuda_version < OLDEST_CUDA || info.limits.capability < OLDEST_CAPABILITY {
        let found = format!("CUDA {} and sm_{}", info.cuda_release(), info.limits.capability);
        return Err(Refusal::Other(format!(
            "measuring needs CUDA 12.0 and sm_{OLDEST_CAPABILITY} or later; this machine has {found}"
        )));
    }

    let mut dialect = Dialect::of(info.limits.capability);
    dialect.sm_60 |= stand_ins.contains(&StandIn::Sm60);
    dialect.coarse_timer = stand_ins.contains(&StandIn::CoarseTimer);

    let cache = WorkerCache::new(context.with_dialect(dialect), info.limits.clone())?;
    let tick = align_clocks(&cache)?.tick;
    Ok((cache, Hello { info, tick }))
}

/// Reads requests on a thread of its own, which sleeps during trials and notices the parent's end
/// even if the main thread is stuck in the driver.
fn listen(requests: Sender<String>, shared: SharedState) {
    channel::forward_lines(io::stdin().lock(), requests);
    if IN_TRIAL.load(SeqCst) {
        shared.abandon();
    }
    thread::sleep(if is_mps_client() { CLIENT_GRACE } else { GRACE });
    os::exit_now(1)
}

fn reply(value: &impl Serialize) -> io::Result<()> {
    channel::send(&channel::to_parent()?, value)
}
