//! Findings in plain words: what was delayed, by what, for how long, and the remedy.

use super::{
    changes::{WARM_UP, is_explicit_load},
    circumstances,
};
use crate::{
    base::{
        keyword::Keyword,
        units::{count, show_time},
    },
    graph::causes::{Finding, Stage},
    report::text::shorten,
    trace::Cause,
};

/// The name of a C++ template's kernel can fill a screen.
const LONGEST_KERNEL_NAME: usize = 48;
const LONGEST_CULPRIT: usize = 160;

pub fn sentence(finding: &Finding) -> String {
    let Finding { victim, cause, evidence, .. } = finding;
    let victim = with_short_name(victim);
    format!("{victim} {}: {} [{cause}, {evidence}].{}", what_happened(finding), why(finding), total(finding))
}

/// Cuts the name in `NAME on STREAM (PLACE)`, and keeps the rest if that can be.
fn with_short_name(operation: &str) -> String {
    let text = match operation.split_once(" on ") {
        Some((name, rest)) => format!("{} on {rest}", shorten(name, LONGEST_KERNEL_NAME)),
        None => operation.to_owned(),
    };
    shorten(&text, LONGEST_CULPRIT)
}

fn what_happened(finding: &Finding) -> String {
    let delay = show_time(finding.delay_ns);
    match finding.stage {
        Stage::Late => format!("was submitted {delay} late"),
        Stage::Ordered => format!("started {delay} late"),
        Stage::Resource => format!("was ready but waited {delay}"),
        Stage::Slower if finding.cause == Cause::PageMigration => {
            format!("ran for {delay} while pages were migrating")
        }
        Stage::Slower => format!("ran {delay} longer than it does alone"),
    }
}

/// How many more waited like it. What ending the waits would gain is for the replay to say.
fn total(finding: &Finding) -> String {
    let operations = count(finding.operations, "operation");
    if finding.operations == 1 {
        String::new()
    } else if finding.cause == Cause::LaunchBound {
        format!(" In all, the host was late with {operations}.")
    } else {
        format!(" In all, this held {operations} for {}.", show_time(finding.lost_ns))
    }
}

fn why(finding: &Finding) -> String {
    let by = with_short_name(finding.culprit.as_deref().unwrap_or("other work"));
    let resource = finding.resource.map_or("room".to_owned(), |resource| resource.word().replace('_', " "));
    if let Some(why) = finding.circumstance.and_then(|circumstance| circumstances::why(circumstance, &by)) {
        return why;
    }
    match (finding.cause, finding.stage) {
        (Cause::PageableCopy, _) => format!("the host was held in a copy of pageable memory, {by}"),
        (Cause::HostSync, _) => format!("the host was waiting for the GPU in {by}"),
        (Cause::ImplicitSync, _) => format!("the host was held in {by}, which waits for the whole device"),
        (Cause::LegacyStream, Stage::Late) => {
            format!("the host was held in {by}, behind the legacy stream's fence")
        }
        (Cause::LegacyStream, _) => format!("the legacy default stream's fence put it behind {by}"),
        (Cause::EventWait, _) => format!("an event put it behind {by}"),
        (Cause::LaunchBound, _) if finding.culprit.is_some() => {
            format!("the host spent most of that in one slow call, {by}")
        }
        (Cause::LaunchBound, _) => {
            "the host had not issued it yet, being busy with other calls or its own work".to_owned()
        }
        (Cause::LaunchQueue, _) => format!("the launch queue was full, which held the host in {by}"),
        (Cause::WorkQueue, _) => format!("it shares a hardware work queue, which was stalled at {by}"),
        (Cause::SmFull, _) if finding.culprit.is_none() => {
            format!("the SMs that it may use ran out of {resource}")
        }
        (Cause::SmFull, _) => format!("the SMs ran out of {resource} beside {by}"),
        (Cause::Carveout, _) => format!("{by} had set every SM to a smaller shared-memory carve-out"),
        (Cause::GridLimit, _) => "the GPU already held the most kernels that it can".to_owned(),
        (Cause::CopyEngine, _) => format!("the copy engine was busy with {by}"),
        (Cause::HostFunction, _) if finding.culprit.is_none() => {
            "the driver had to wake its thread for host functions".to_owned()
        }
        (Cause::HostFunction, _) => format!("host functions run one at a time, and {by} was running"),
        (Cause::LazyLoading, _) if is_explicit_load(&by) => format!("the host was loading code, in {by}"),
        (Cause::LazyLoading, _) => format!("a kernel was loaded on first use, in {by}"),
        (Cause::TimeSlicing, _) => "another process had the GPU".to_owned(),
        (Cause::PageMigration, Stage::Late) => {
            format!("the host's page faults brought {by} back from the GPU")
        }
        (Cause::PageMigration, Stage::Slower) => format!("page faults on the GPU moved {by}"),
        (Cause::PageMigration, _) => format!("{by} was migrating"),
        (Cause::Contention, _) => format!("it shared bandwidth or arithmetic units with {by}"),
        (Cause::DriverLock, _) => {
            format!("its thread waited for the driver's lock, which another thread kept in {by}")
        }
        (Cause::Allocation, _) => format!("the host was in {by}, which is slow but waits for no GPU work"),
        (Cause::PoolRelease, _) => {
            format!("{by} was giving a memory pool's unused memory back to the system")
        }
        (Cause::MpsLimit, _) => "its MPS client may use only a part of the SMs".to_owned(),
        (Cause::Unknown, _) if finding.culprit.is_some() => {
            format!("the host was in one slow call, {by}, and the trace does not show why")
        }
        (Cause::None | Cause::Unknown, _) => "the trace does not show why".to_owned(),
    }
}

/// What to do about a cause, and the catalogue experiment that shows it.
pub fn remedy(finding: &Finding) -> (&'static str, Option<&'static str>) {
    let (advice, experiment) = remedy_for_cause(finding);
    match finding.circumstance.map(circumstances::advice) {
        Some(advice) => (advice, experiment.filter(|_| finding.cause != Cause::LaunchBound)),
        None => (advice, experiment),
    }
}

fn remedy_for_cause(finding: &Finding) -> (&'static str, Option<&'static str>) {
    let (advice, experiment) = match finding.cause {
        Cause::None => return ("Nothing needs fixing.", None),
        Cause::Unknown => return ("None is known. The timeline shows what ran meanwhile.", None),
        Cause::PageMigration if finding.stage == Stage::Resource => {
            return ("Call cudaMemPrefetchAsync earlier, in a stream of its own.", None);
        }
        Cause::PageMigration => {
            let advice =
                "Move the pages beforehand with cudaMemPrefetchAsync, or use device memory and copies.";
            return (advice, None);
        }
        Cause::DriverLock => {
            return ("Make that copy asynchronous with pinned memory, or give it a stream of its own.", None);
        }
        Cause::Allocation => return ("Allocate once beforehand, and reuse the buffers.", None),
        Cause::PoolRelease => return ("Raise the pool's cudaMemPoolAttrReleaseThreshold.", None),
        Cause::MpsLimit => {
            return ("Raise CUDA_MPS_ACTIVE_THREAD_PERCENTAGE, unless other clients need those SMs.", None);
        }
        Cause::PageableCopy => ("Use pinned host memory (cudaMallocHost, pin_memory).", "pageable_memcpy"),
        Cause::HostSync => ("Issue all the work before waiting, or order it with events.", "launch_blocking"),
        Cause::ImplicitSync => {
            ("Free after the work, or use cudaMallocAsync and cudaFreeAsync.", "implicit_sync")
        }
        Cause::LegacyStream => {
            ("Give that work a stream, or create the streams non-blocking.", "default_stream")
        }
        Cause::EventWait => {
            ("Wait only where the data needs it, or split the work into chunks.", "copy_compute_pipeline")
        }
        Cause::LaunchBound if finding.culprit.is_some() => (
            "Make such calls beforehand; for the other launches, capture a graph or fuse kernels.",
            "launch_gaps",
        ),
        Cause::LaunchBound => {
            ("Capture a graph, fuse kernels, or move host work off this thread.", "launch_gaps")
        }
        Cause::LaunchQueue => ("Interleave the streams' launches, or capture a graph.", "launch_queue_depth"),
        Cause::WorkQueue => {
            ("Issue round by round, or raise CUDA_DEVICE_MAX_CONNECTIONS if it is under 32.", "work_queues")
        }
        Cause::SmFull => (
            "More streams cannot help: make the grids smaller, or give urgent work priority.",
            "sm_resources",
        ),
        Cause::Carveout => ("Launch the kernel with more shared memory first.", "shared_memory_carveout"),
        Cause::GridLimit => ("Use fewer, larger launches.", "resident_grids"),
        Cause::CopyEngine => (
            "Copies that share an engine take turns: split large ones, or send urgent ones first.",
            "copy_engines",
        ),
        Cause::HostFunction => {
            ("Keep host functions short, and hand long work to your own threads.", "host_functions")
        }
        Cause::LazyLoading if finding.culprit.as_deref().is_some_and(is_explicit_load) => {
            (WARM_UP, "lazy_loading")
        }
        Cause::LazyLoading => {
            ("Launch each kernel once beforehand, or set CUDA_MODULE_LOADING=EAGER.", "lazy_loading")
        }
        Cause::TimeSlicing => ("Use one process, or MPS.", "mps"),
        Cause::Contention => ("Overlap work that needs different parts of the GPU.", "bandwidth_contention"),
    };
    (advice, Some(experiment))
}
