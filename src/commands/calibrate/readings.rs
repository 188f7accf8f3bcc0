//! Reads a device profile off the results of `profiles/calibration.toml`.

use std::path::Path;

use crate::{
    backend::model::{HostCosts, Latencies, Profile, Rates},
    base::{
        ids::Id,
        quantile::median,
        units::{MS, Ns, US, tidy},
    },
    cuda::DeviceInfo,
    results::{CaseResult, Record, Status},
    stats::Metric,
    trace::{CallKind, ProcessId, Trace, intervals::hull},
};

pub const EXPERIMENT: &str = include_str!("../../../profiles/calibration.toml");

// What the experiment's cases are made of.
const FIRST_LAUNCH_KERNEL: Ns = 20 * US;
const BRANCHES: Ns = 17;
const REBUILT_NODES: Ns = 50;
const WAVES: Ns = 50;
const WAVE_TIME: Ns = 10 * US;
const SWARM_THOUSANDS_OF_BLOCKS: Ns = 200;
const SATURATING_KERNEL_US: f64 = 1000.0;
const SATURATING_KERNEL_WARPS: f64 = 12.0;
const MEMORY_READERS: f64 = 32.0 * 256.0;
const CACHE_READERS: f64 = 2.0 * 256.0;

/// A call that takes longer than this was held by the kernel ahead of it.
const HELD: Ns = 2 * MS;

/// In `calibrated`, it comes before the figures that are not this GPU's.
pub const BORROWED: &str = "from the default profile";
/// The variants that need a second context or time slicing, and what they measure.
const MAY_BE_UNSUPPORTED: [(&str, &str); 2] =
    [("load", "load_kernel"), ("slices", "time_slice, context_switch")];

fn default_profile() -> Reading<Profile> {
    Profile::find(Path::new(Profile::DEFAULT)).map_err(|error| error.to_string())
}

struct Readings<'a>(&'a Record);

type Reading<T> = Result<T, String>;

fn middle(times: impl Iterator<Item = Ns>) -> Ns {
    median(&mut times.map(|time| time as f64).collect::<Vec<_>>()).unwrap_or(0.0).max(0.0) as Ns
}

impl Readings<'_> {
    fn case(&self, variant: &str) -> Reading<&CaseResult> {
        let case = self
            .0
            .cases
            .iter()
            .find(|case| case.variant == variant)
            .ok_or(format!("`{variant}` did not run"))?;
        if case.summary.is_some() {
            Ok(case)
        } else {
            Err(format!("`{variant}` {}: {}", case.status, case.reasons.join("; ")))
        }
    }

    fn is_unsupported(&self, variant: &str) -> bool {
        self.0.cases.iter().any(|case| case.variant == variant && case.status == Status::Unsupported)
    }

    /// Nothing if every figure was measured.
    fn borrowed_figures(&self) -> String {
        let unsupported = MAY_BE_UNSUPPORTED.iter().filter(|(variant, _)| self.is_unsupported(variant));
        let figures: Vec<&str> = unsupported.map(|(_, figures)| *figures).collect();
        if figures.is_empty() { String::new() } else { format!("; {BORROWED}: {}", figures.join(", ")) }
    }

    fn load_kernel(&self) -> Reading<Ns> {
        if self.is_unsupported("load") {
            return Ok(default_profile()?.host_ns.load_kernel);
        }
        self.call("load", "cuModuleGetFunction")
    }

    fn metric(&self, variant: &str, metric: Metric) -> Reading<f64> {
        self.case(variant)?.median(metric).ok_or(format!("`{variant}` gave no {metric}"))
    }

    fn time(&self, variant: &str, metric: Metric) -> Reading<Ns> {
        Ok((self.metric(variant, metric)? * US as f64) as Ns)
    }

    fn trace(&self, variant: &str) -> Reading<&Trace> {
        self.case(variant)?.trace().ok_or(format!("`{variant}` gave no trace"))
    }

    /// The median length of the calls of one API function.
    fn call(&self, variant: &str, name: &str) -> Reading<Ns> {
        let trace = self.trace(variant)?;
        Ok(middle(
            trace.calls.iter().filter(|call| trace.name(call.name) == name).map(|call| call.end - call.start),
        ))
    }

    /// The span for each operation, where the host sets the pace.
    fn pace(&self, variant: &str) -> Reading<Ns> {
        Ok(self.time(variant, Metric::Span)? / self.trace(variant)?.ops.len() as Ns)
    }

    /// How many operations were submitted before the first call that held the host for long.
    fn accepted(&self, variant: &str) -> Reading<usize> {
        let calls = &self.trace(variant)?.calls;
        Ok(calls.iter().position(|call| call.end - call.start > HELD).unwrap_or(calls.len()))
    }

    fn host(&self) -> Reading<HostCosts> {
        let launch = self.pace("launch")?;
        let host_funcs = &self.trace("host_func")?.ops;
        Ok(HostCosts {
            launch,
            first_launch: self.first_launch()?,
            dependent_launch: (launch - self.saved_by_dependent_launch()?).max(launch / 2),
            launch_lock: self.pace("threads")?.min(launch),
            graph_launch: self.call("graphs", "cudaGraphLaunch")?,
            graph_branch: self.graph_branch()?,
            instantiate_node: self.call("instantiate", "cudaGraphInstantiateWithFlags")? / REBUILT_NODES,
            update_node: self.call("update", "cudaGraphExecUpdate")? / REBUILT_NODES,
            destroy_node: self.call("instantiate", "cudaGraphExecDestroy")? / REBUILT_NODES,
            upload_node: self.graph_upload()? / REBUILT_NODES,
            copy: self.copy_with_its_events()?,
            event: self.call("events", "cudaEventRecord")?,
            wake: self.wake()?,
            alloc: self.call("memory", "cudaMalloc")?,
            free: self.call("memory", "cudaFree")?,
            alloc_pinned: self.call("memory", "cudaMallocHost")?,
            load_kernel: self.load_kernel()?,
            host_func_wake: middle(host_funcs.windows(2).map(|pair| pair[1].start - pair[0].end)),
        })
    }

    fn first_launch(&self) -> Reading<Ns> {
        let later_launches = self.trace("first_launch")?.ops.len() as Ns - 1;
        Ok((self.time("first_launch", Metric::Span)? - FIRST_LAUNCH_KERNEL) / later_launches)
    }

    /// Nothing on a GPU before Hopper, which has no dependent launch.
    fn saved_by_dependent_launch(&self) -> Reading<Ns> {
        let plain = self.time("gap", Metric::Launch)?;
        Ok(plain - self.time("dependent", Metric::Launch).unwrap_or(plain))
    }

    fn graph_upload(&self) -> Reading<Ns> {
        Ok((self.call("instantiate", "cudaGraphLaunch")? - self.call("update", "cudaGraphLaunch")?).max(0))
    }

    fn graph_branch(&self) -> Reading<Ns> {
        let (first, last) = hull(self.trace("branches")?.ops.iter().map(|op| (op.start, op.start)));
        Ok((last - first) / (BRANCHES - 1))
    }

    /// From the end of the call before a copy to the start of the one after it.
    fn copy_with_its_events(&self) -> Reading<Ns> {
        let calls = self.trace("small_copies")?.calls.windows(3);
        let around_copies = calls.filter(|calls| calls[1].kind == CallKind::Copy);
        Ok(middle(around_copies.map(|calls| calls[2].start - calls[0].end)))
    }

    fn wake(&self) -> Reading<Ns> {
        let trace = self.trace("sync")?;
        let syncs = trace.calls.iter().filter(|call| call.kind == CallKind::Sync);
        Ok(middle(syncs.zip(&trace.ops).map(|(sync, kernel)| sync.end - kernel.end)))
    }

    fn device(&self) -> Reading<Latencies> {
        let sync = self.trace("sync")?;
        let gap = self.time("gap", Metric::Gap)?;
        let (time_slice, context_switch) = self.slice_and_switch()?;
        let copies = self.trace("small_copies")?.ops.iter().filter(|op| op.is_copy());
        Ok(Latencies {
            start: middle(sync.ops.iter().filter_map(|op| Some(op.start - sync.call(op)?.end))),
            gap,
            graph_gap: self.time("graphs", Metric::Gap)?,
            // A GPU before Hopper has no dependent launch, and its plans that use one are skipped.
            dependent_gap: self.time("dependent", Metric::Gap).unwrap_or(gap),
            triggered_gap: self.time("triggered", Metric::Gap).unwrap_or(gap),
            turnover: (self.time("waves", Metric::Span)? / WAVES - WAVE_TIME).max(0),
            thousand_blocks: self.time("swarm", Metric::Span)? / SWARM_THOUSANDS_OF_BLOCKS,
            copy: (middle(copies.map(|op| op.end - op.start)) - gap).max(0),
            time_slice,
            context_switch,
        })
    }

    /// One of two processes is off the GPU for the other's slice and two switches.
    fn slice_and_switch(&self) -> Reading<(Ns, Ns)> {
        if self.is_unsupported("slices") {
            let usual = default_profile()?.device_ns;
            return Ok((usual.time_slice, usual.context_switch));
        }
        let all = self.trace("slices")?.preemptions.iter();
        let own: Vec<_> = all.filter(|preemption| preemption.process == ProcessId::FIRST).collect();
        let slice = middle(own.windows(2).map(|pair| pair[1].start - pair[0].end));
        let off_the_gpu = middle(own.iter().map(|preemption| preemption.end - preemption.start));
        Ok((slice, (off_the_gpu - slice).max(0) / 2))
    }

    /// To two decimals.
    fn rate(&self, variant: &str) -> Reading<f64> {
        Ok((self.metric(variant, Metric::Bandwidth)? * 100.0).round() / 100.0)
    }

    fn rates(&self) -> Reading<Rates> {
        Ok(Rates {
            upload: self.rate("upload")?,
            download: self.rate("download")?,
            both_ways: self.rate("both_ways")?,
            pageable_upload: self.rate("pageable_upload")?,
            pageable_download: self.rate("pageable_download")?,
            memory_read: self.rate("memory_read")?,
            device_copy: self.rate("device_copy")?,
            memset: self.rate("memset")?,
            thread_read: tidy(self.rate("thread_read")? / MEMORY_READERS),
            thread_read_cached: tidy(self.rate("thread_read_cached")? / CACHE_READERS),
        })
    }

    fn staging_bytes(&self) -> Reading<u64> {
        let accepted = self.trace("staging")?.ops.iter().take(self.accepted("staging")?);
        Ok(accepted.map(|op| op.bytes).sum::<u64>().max(1))
    }

    /// Of two equal kernels, the older runs at full speed and the younger gets what is left. To one decimal.
    fn saturating_warps(&self) -> Reading<f64> {
        let together = self.metric("saturating", Metric::Span)? / SATURATING_KERNEL_US;
        let younger_speed = 2.0 - together.clamp(1.0, 2.0);
        Ok((10.0 * SATURATING_KERNEL_WARPS * (1.0 + younger_speed)).round() / 10.0)
    }
}

/// An error says which measurement is missing or absurd.
pub fn profile(info: &DeviceInfo, record: &Record) -> Result<Profile, String> {
    let readings = Readings(record);
    let provenance = &record.provenance;
    let profile = Profile {
        name: info.name.clone(),
        calibrated: format!(
            "{}, driver {}{}",
            provenance.date,
            provenance.driver.as_deref().unwrap_or("unknown"),
            readings.borrowed_figures()
        ),
        sm_clock_mhz: provenance.sm_clock_mhz.unwrap_or(info.sm_clock_mhz),
        l2_bytes: info.l2_bytes,
        memory_bytes: info.memory_bytes,
        timer_tick_ns: provenance.timer_tick_ns,
        cuda_version: Some(info.cuda_version),
        copy_engines: info.copy_engines,
        launch_queue: readings.accepted("launch_queue")? as u32,
        staging_bytes: readings.staging_bytes()?,
        saturating_warps: readings.saturating_warps()?,
        device: info.limits.clone(),
        host_ns: readings.host()?,
        device_ns: readings.device()?,
        gb_per_s: readings.rates()?,
    };
    profile.check()?;
    Ok(profile)
}
