//! A GPU that is open for measuring.

use std::{collections::HashMap, thread, time::Duration};

use super::{
    batch::Batch,
    environment::inherited_variables,
    monitor::Monitor,
    pool::{Pool, WorkerKey},
    protocol::{Hello, Refusal, Request, reason},
};
use crate::{
    base::units::Ns,
    cuda::{DeviceInfo, FunctionAttributes},
    hardware::host::HostSpeed,
    measure::{
        self, Provenance, StoppingRule,
        outcome::{Outcome, Stop},
    },
    plan::{CustomFunction, Environment, Plan},
};

#[derive(Debug, Clone)]
pub struct Settings {
    pub device: u32,
    /// Exactly this many trials, in place of the stopping rule.
    pub trials: Option<usize>,
    pub timeout: Duration,
    /// Time every case without its instruments too, not only those that use events.
    pub audit: bool,
}

pub enum Unavailable {
    /// There is no driver or no device.
    Absent(String),
    Broken(String),
}

impl Unavailable {
    fn new(refusal: Refusal, device: u32) -> Self {
        match refusal {
            Refusal::Driver(error) if error.means_no_gpu() => Self::Absent(error.to_string()),
            Refusal::Driver(error) => Self::Broken(error.to_string()),
            Refusal::NoSuchDevice(0) => Self::Absent("the driver sees no device".to_owned()),
            Refusal::NoSuchDevice(count) => {
                Self::Broken(format!("there is no device {device}; the last is {}", count - 1))
            }
            Refusal::Other(why) => Self::Broken(why),
        }
    }
}

pub struct Session {
    settings: Settings,
    pool: Pool,
    hello: Hello,
    host: HostSpeed,
    monitor: Monitor,
    inspected: HashMap<CustomFunction, FunctionAttributes>,
}

impl Session {
    pub fn open(settings: Settings) -> Result<Self, Unavailable> {
        let mut pool = new_pool(&settings)?;

        // NVML and the driver are both slow to start, so they start side by side.
        let monitor = thread::spawn(|| Monitor::new().attached());
        let hello = pool.open().map_err(|refusal| Unavailable::new(refusal, settings.device))?;
        let monitor = monitor.join().map_err(|_| Unavailable::Broken("NVML crashed".to_owned()))?;

        let host = pool
            .ask(&WorkerKey::default(), &Request::MeasureHost, "measuring the host")
            .map_err(|stop| Unavailable::new(stop.into(), settings.device))?;
        Ok(Self { settings, pool, hello, host, monitor, inspected: HashMap::new() })
    }

    /// Ends every worker, and begins again as a new command would.
    pub fn restart(&mut self) -> Result<(), Unavailable> {
        // The old workers go first, since a GPU in exclusive mode has room for only one.
        self.pool = new_pool(&self.settings)?;
        *self = Self::open(self.settings.clone())?;
        Ok(())
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.hello.info
    }

    /// Ends the workers.
    pub fn into_monitor(self) -> Monitor {
        self.monitor
    }

    pub fn host(&self) -> HostSpeed {
        self.host
    }

    pub fn tick(&self) -> Ns {
        self.hello.tick
    }

    /// How many processes on the GPU are not this tool's, if NVML can tell.
    pub fn neighbours(&self) -> Option<usize> {
        self.monitor.neighbours(&self.info().bus, self.pool.own_processes())
    }

    pub fn throttling(&self) -> Option<&'static str> {
        self.monitor.throttling(&self.info().bus)
    }

    /// Starts the private daemon and one client of it.
    pub fn try_mps(&mut self) -> Result<(), Stop> {
        let environment = Environment { mps: true, ..Environment::default() };
        self.pool.hello(&WorkerKey { environment, ..WorkerKey::default() })?;
        Ok(())
    }

    /// Has the driver load one of the user's kernels. The error is why it would not.
    pub fn inspect(&mut self, function: &CustomFunction) -> Result<FunctionAttributes, String> {
        if let Some(&attributes) = self.inspected.get(function) {
            return Ok(attributes);
        }
        let request = Request::Inspect(function.clone());
        let attributes =
            self.pool.ask(&WorkerKey::default(), &request, "loading the kernel").map_err(reason)?;
        self.inspected.insert(function.clone(), attributes);
        Ok(attributes)
    }

    pub fn provenance(&self) -> Provenance {
        let info = self.info();
        Provenance {
            device: info.name.clone(),
            compute_capability: Some(format!(
                "{}.{}",
                info.limits.capability / 10,
                info.limits.capability % 10
            )),
            sms: Some(info.limits.sms),
            driver: self.monitor.driver(),
            cuda: Some(info.cuda_release()),
            sm_clock_mhz: self.monitor.sm_clock_mhz(&info.bus).or(Some(info.sm_clock_mhz)),
            memory_clock_mhz: Some(info.memory_clock_mhz),
            timer_tick_ns: Some(self.hello.tick),
            host: Some(self.host),
            variables: inherited_variables(),
            ..Provenance::default()
        }
    }

    /// Gets ready to measure all these, in whatever batches.
    pub fn start_workers(&mut self, plans: &[&Plan]) {
        self.pool.start_ahead(plans);
    }

    /// Measures plans together, each against its serial control.
    pub fn measure(&mut self, plans: &[&Plan]) -> Vec<Outcome> {
        let rule = self.settings.trials.map_or(StoppingRule::UntilTight, StoppingRule::Exactly);
        let mut batch = Batch::start(plans, &mut self.pool, &self.hello, &self.monitor, self.settings.audit);
        let samples = measure::interleave(&mut batch, rule);
        batch.finish(samples)
    }
}

fn new_pool(settings: &Settings) -> Result<Pool, Unavailable> {
    Pool::new(settings.device, settings.timeout)
        .map_err(|e| Unavailable::Broken(format!("cannot make shared memory: {e}")))
}
