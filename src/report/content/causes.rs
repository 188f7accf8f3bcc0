//! Each cause in plain words: why work waited, what to do, and the fixes that can end such a wait.

use crate::{
    base::{
        keyword::Keyword,
        units::{count, show_time},
    },
    graph::{
        Fix,
        causes::{Circumstance, Finding, Stage},
    },
    report::text::{shorten, shorten_middle},
    results::CaseResult,
    trace::{CallKind, Cause},
};

/// The name of a C++ template's kernel can fill a screen.
const LONGEST_KERNEL_NAME: usize = 48;
const LONGEST_OPERATION: usize = 120;
/// Parts of the names of the calls with which a program loads code itself. No setting of
/// `CUDA_MODULE_LOADING` moves those.
pub const EXPLICIT_LOADS: &[&str] = &["ModuleLoad", "LibraryLoad"];
pub const WARM_UP: &str =
    "The program loads this code itself: warm up, by loading it before the work that counts.";
pub const LOAD_EAGERLY: &str = "Launch each kernel once beforehand, or set CUDA_MODULE_LOADING=EAGER.";

#[derive(Clone, Copy)]
pub struct Words {
    /// `{by}` stands for the culprit, and `{resource}` for what ran out.
    why: &'static str,
    pub remedy: &'static str,
    /// The catalogue's experiment that shows it.
    pub experiment: Option<&'static str>,
    /// Those that can end such a wait. Empty if no replay tries its remedy.
    pub fixes: &'static [Fix],
}

impl Words {
    fn new(why: &'static str, remedy: &'static str) -> Self {
        Self { why, remedy, experiment: None, fixes: &[] }
    }

    fn shown_by(self, experiment: &'static str) -> Self {
        Self { experiment: Some(experiment), ..self }
    }

    fn ended_by(self, fixes: &'static [Fix]) -> Self {
        Self { fixes, ..self }
    }
}

pub fn words(finding: &Finding, case: &CaseResult) -> Words {
    let usual = of_cause(finding, case);
    let Some(circumstance) = finding.circumstance else { return usual };
    // The experiment on launch gaps shows none of the other things that make a host late.
    let experiment = usual.experiment.filter(|_| finding.cause != Cause::LaunchBound);
    Words { experiment, ..in_circumstance(circumstance, usual) }
}

fn of_cause(finding: &Finding, case: &CaseResult) -> Words {
    let has_culprit = finding.culprit.is_some();
    match finding.cause {
        Cause::None => Words::new("the trace does not show why", "Nothing needs fixing."),
        Cause::Unknown => Words::new(
            if has_culprit {
                "the host was in one slow call, {by}, and the trace does not show why"
            } else {
                "the trace does not show why"
            },
            "None is known. The timeline shows what ran meanwhile.",
        ),
        Cause::PageableCopy => Words::new(
            "the host was held in a copy of pageable memory, {by}",
            "Use pinned host memory (cudaMallocHost, pin_memory).",
        )
        .shown_by("pageable_memcpy")
        .ended_by(&[Fix::Pinned, Fix::NoSync, Fix::BatchCopies]),
        Cause::HostSync => Words::new(
            "the host was waiting for the GPU in {by}",
            "Issue all the work before waiting, or order it with events.",
        )
        .shown_by("launch_blocking")
        .ended_by(&[Fix::NoSync]),
        Cause::ImplicitSync => Words::new(
            "the host was held in {by}, which waits for the whole device",
            "Free after the work, or use cudaMallocAsync and cudaFreeAsync.",
        )
        .shown_by("implicit_sync")
        .ended_by(&[Fix::NoFree, Fix::Reuse]),
        Cause::Allocation => Words::new(
            "the host was in {by}, which is slow but waits for no GPU work",
            "Allocate once beforehand, and reuse the buffers.",
        )
        .ended_by(&[Fix::NoFree, Fix::Reuse]),
        Cause::LegacyStream => Words::new(
            if finding.stage == Stage::Late {
                "the host was held in {by}, behind the legacy stream's fence"
            } else {
                "the legacy default stream's fence put it behind {by}"
            },
            "Give that work a stream, or create the streams non-blocking.",
        )
        .shown_by("default_stream")
        .ended_by(&[Fix::OwnStream, Fix::NonBlocking]),
        Cause::EventWait => Words::new(
            "an event put it behind {by}",
            "Wait only where the data needs it, or split the work into chunks.",
        )
        .shown_by("copy_compute_pipeline"),
        Cause::LaunchBound => if has_culprit {
            Words::new(
                "the host spent most of that in one slow call, {by}",
                "Make such calls beforehand; for the other launches, capture a graph or fuse kernels.",
            )
        } else {
            Words::new(
                "the host had not issued it yet, being busy with other calls or its own work",
                "Capture a graph, fuse kernels, or move host work off this thread.",
            )
        }
        .shown_by("launch_gaps")
        .ended_by(&[Fix::HostWork, Fix::Graph, Fix::Reuse, Fix::BatchCopies]),
        Cause::LaunchQueue => Words::new(
            "the launch queue was full, which held the host in {by}",
            "Interleave the streams' launches, or capture a graph.",
        )
        .shown_by("launch_queue_depth")
        .ended_by(&[Fix::Graph]),
        Cause::WorkQueue => Words::new(
            "it shares a hardware work queue, which was stalled at {by}",
            "Issue round by round, or raise CUDA_DEVICE_MAX_CONNECTIONS if it is under 32.",
        )
        .shown_by("work_queues")
        .ended_by(&[Fix::MoreConnections]),
        Cause::SmFull => Words::new(
            if has_culprit {
                "the SMs ran out of {resource} beside {by}"
            } else {
                "the SMs that it may use ran out of {resource}"
            },
            "More streams cannot help: make the grids smaller, or give urgent work priority.",
        )
        .shown_by("sm_resources"),
        Cause::Carveout => Words::new(
            "{by} had set every SM to a smaller shared-memory carve-out",
            "Launch the kernel with more shared memory first.",
        )
        .shown_by("shared_memory_carveout"),
        Cause::GridLimit => {
            Words::new("the GPU already held the most kernels that it can", "Use fewer, larger launches.")
                .shown_by("resident_grids")
        }
        Cause::CopyEngine => Words::new(
            "the copy engine was busy with {by}",
            "Copies that share an engine take turns: split large ones, or send urgent ones first.",
        )
        .shown_by("copy_engines"),
        Cause::HostFunction => Words::new(
            if has_culprit {
                "host functions run one at a time, and {by} was running"
            } else {
                "the driver had to wake its thread for host functions"
            },
            "Keep host functions short, and hand long work to your own threads.",
        )
        .shown_by("host_functions")
        .ended_by(&[Fix::SideCallback]),
        Cause::LazyLoading => if loads_code_itself(finding, case) {
            Words::new("the host was loading code, in {by}", WARM_UP)
        } else {
            Words::new("a kernel was loaded on first use, in {by}", LOAD_EAGERLY)
        }
        .shown_by("lazy_loading")
        .ended_by(&[Fix::Preloaded, Fix::Reuse]),
        Cause::TimeSlicing => {
            Words::new("another process had the GPU", "Use one process, or MPS.").shown_by("mps")
        }
        Cause::PageMigration => Words::new(
            match finding.stage {
                Stage::Late => "the host's page faults brought {by} back from the GPU",
                Stage::Slower => "page faults on the GPU moved {by}",
                Stage::Ordered | Stage::Resource => "{by} was migrating",
            },
            if finding.stage == Stage::Resource {
                "Call cudaMemPrefetchAsync earlier, in a stream of its own."
            } else {
                "Move the pages beforehand with cudaMemPrefetchAsync, or use device memory and copies."
            },
        ),
        Cause::Contention => Words::new(
            "it shared bandwidth or arithmetic units with {by}",
            "Overlap work that needs different parts of the GPU.",
        )
        .shown_by("bandwidth_contention"),
        Cause::DriverLock => Words::new(
            "its thread waited for the driver's lock, which another thread kept in {by}",
            "Make that copy asynchronous with pinned memory, or give it a stream of its own.",
        ),
        Cause::PoolRelease => Words::new(
            "{by} was giving a memory pool's unused memory back to the system",
            "Raise the pool's cudaMemPoolAttrReleaseThreshold.",
        ),
        Cause::MpsLimit => Words::new(
            "its MPS client may use only a part of the SMs",
            "Raise CUDA_MPS_ACTIVE_THREAD_PERCENTAGE, unless other clients need those SMs.",
        ),
    }
}

/// The words that replace a cause's usual ones, where those would not fit the case at hand.
fn in_circumstance(circumstance: Circumstance, usual: Words) -> Words {
    let remedied = |remedy| Words::new(usual.why, remedy);
    match circumstance {
        Circumstance::HostWork => Words::new(
            "the host spent most of that in {by}",
            "Move that work off this thread, or issue the GPU's work before it.",
        )
        .ended_by(&[Fix::HostWork, Fix::Reuse]),
        Circumstance::HostWorkAfterSync => Words::new(
            "the host waited for the GPU, and then left it idle during {by}",
            "Drop that sync, so that the host works while the GPU does, or move the work off this thread.",
        )
        .ended_by(&[Fix::NoSync, Fix::HostWork]),
        Circumstance::NoCalls => Words::new(
            "its thread made no CUDA call for most of that time",
            "Find what the host does then, such as loading data, and move it off this thread.",
        )
        .ended_by(usual.fixes),
        Circumstance::OtherThreads => {
            Words::new("its thread was waiting for other threads", "Issue that work before waiting for them.")
        }
        Circumstance::OwnLock => Words::new(
            "its thread was waiting for {by}",
            "Do less under the lock, batch the jobs, or use processes.",
        ),
        Circumstance::NoJob => Words::new("its job had not arrived yet", "Nothing needs fixing."),
        Circumstance::LargeGraph => {
            remedied("Launch the graph earlier, or give it fewer nodes and branches.")
        }
        Circumstance::AfterGraph => Words::new(
            "it follows a graph in its own stream, which ended with {by}",
            "If the two are independent, launch them in different streams.",
        ),
        Circumstance::MemoryCall => {
            remedied("Allocate once beforehand, or use cudaMallocAsync and cudaFreeAsync.")
                .ended_by(usual.fixes)
        }
        Circumstance::FunctionAttribute => Words::new(
            "its thread was setting a kernel's attribute, which waited for another thread's pageable copy in {by}",
            "Set the attribute once beforehand, or pin the memory of that copy.",
        ),
        Circumstance::Cooperative => Words::new(
            "a cooperative grid starts whole, and {by} held some of the room that it needs",
            "Size the grid for the room that is left, or launch it as an ordinary one.",
        ),
        Circumstance::Loading => remedied("Load modules before the threads start."),
        Circumstance::PoolGrowth => {
            remedied("The pool had to grow: fill it beforehand, and raise its release threshold.")
        }
        Circumstance::TimingEvents => Words::new(
            "too many timing events were pending behind host functions, which held the host in {by}",
            "Create the events with cudaEventDisableTiming, or keep fewer pending.",
        ),
        Circumstance::HasPriority => remedied(
            "It has priority already, but that stops no running block: leave some SMs free, or shorten the blocks.",
        ),
        Circumstance::ResidentGrid => {
            remedied("More streams cannot help, and priority stops no running block: leave some SMs free.")
        }
        Circumstance::DriverKernel => Words::new(
            "{by} runs as a kernel, and had filled the SMs",
            "Issue urgent work before it, or split it.",
        ),
        Circumstance::ShortFunctions => remedied(
            "Each one costs about 50 µs, however short it is: use fewer, or order the work with events.",
        ),
    }
}

/// Whether the load that fills most of the finding's example is a call of the program's own.
fn loads_code_itself(finding: &Finding, case: &CaseResult) -> bool {
    let Some(trace) = case.trace() else { return false };
    let Some((from, to)) = finding.example.and_then(|example| example.time_in(trace)) else { return false };
    let loads = trace.calls.iter().filter(|call| call.kind == CallKind::Load);
    let meanwhile = loads.filter(|call| call.start < to && call.end > from);
    let longest = meanwhile.max_by_key(|call| call.end.min(to) - call.start.max(from));
    longest.is_some_and(|call| EXPLICIT_LOADS.iter().any(|load| trace.name(call.name).contains(load)))
}

/// What was delayed, for how long, and by what.
pub fn sentence(finding: &Finding, case: &CaseResult) -> String {
    let by = shorten_middle(finding.culprit.as_deref().unwrap_or("other work"), LONGEST_OPERATION);
    let resource = finding.resource.map_or("room".to_owned(), |resource| resource.word().replace('_', " "));
    let why = words(finding, case).why.replace("{resource}", &resource).replace("{by}", &by);
    let Finding { cause, evidence, .. } = finding;
    let victim = victim(finding, case);
    format!("{victim} {}: {why} [{cause}, {evidence}].{}", what_happened(finding), total(finding))
}

/// A long kernel's name gives way, so that its stream and its place stay.
fn victim(finding: &Finding, case: &CaseResult) -> String {
    let mut victim = finding.victim.clone();
    if victim.len() > LONGEST_KERNEL_NAME
        && let Some(trace) = case.trace()
        && let Some(op) = finding.example.and_then(|example| trace.ops.get(example.op))
    {
        let name = trace.name(op.name);
        victim = victim.replacen(name, &shorten(name, LONGEST_KERNEL_NAME), 1);
    }
    shorten_middle(&victim, LONGEST_OPERATION)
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
