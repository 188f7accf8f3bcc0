//! The words that replace a cause's usual ones, where those would not fit the case at hand.

use crate::graph::causes::Circumstance;

/// `by` is the culprit.
pub fn why(circumstance: Circumstance, by: &str) -> Option<String> {
    Some(match circumstance {
        Circumstance::HostWork => format!("the host spent most of that in {by}"),
        Circumstance::HostWorkAfterSync => {
            format!("the host waited for the GPU, and then left it idle during {by}")
        }
        Circumstance::NoCalls => "its thread made no CUDA call for most of that time".to_owned(),
        Circumstance::OtherThreads => "its thread was waiting for other threads".to_owned(),
        Circumstance::OwnLock => format!("its thread was waiting for {by}"),
        Circumstance::AfterGraph => format!("it follows a graph in its own stream, which ended with {by}"),
        Circumstance::NoJob => "its job had not arrived yet".to_owned(),
        Circumstance::TimingEvents => {
            format!("too many timing events were pending behind host functions, which held the host in {by}")
        }
        Circumstance::DriverKernel => format!("{by} runs as a kernel, and had filled the SMs"),
        Circumstance::FunctionAttribute => format!(
            "its thread was setting a kernel's attribute, which waited for another thread's pageable copy in {by}"
        ),
        Circumstance::Cooperative => {
            format!("a cooperative grid starts whole, and {by} held some of the room that it needs")
        }
        Circumstance::LargeGraph
        | Circumstance::MemoryCall
        | Circumstance::Loading
        | Circumstance::PoolGrowth
        | Circumstance::HasPriority
        | Circumstance::ResidentGrid
        | Circumstance::ShortFunctions => return None,
    })
}

pub fn advice(circumstance: Circumstance) -> &'static str {
    match circumstance {
        Circumstance::HostWork => "Move that work off this thread, or issue the GPU's work before it.",
        Circumstance::HostWorkAfterSync => {
            "Drop that sync, so that the host works while the GPU does, or move the work off this thread."
        }
        Circumstance::NoCalls => {
            "Find what the host does then, such as loading data, and move it off this thread."
        }
        Circumstance::OtherThreads => "Issue that work before waiting for them.",
        Circumstance::OwnLock => "Do less under the lock, batch the jobs, or use processes.",
        Circumstance::NoJob => "Nothing needs fixing.",
        Circumstance::LargeGraph => "Launch the graph earlier, or give it fewer nodes and branches.",
        Circumstance::AfterGraph => "If the two are independent, launch them in different streams.",
        Circumstance::MemoryCall => "Allocate once beforehand, or use cudaMallocAsync and cudaFreeAsync.",
        Circumstance::FunctionAttribute => {
            "Set the attribute once beforehand, or pin the memory of that copy."
        }
        Circumstance::Cooperative => {
            "Size the grid for the room that is left, or launch it as an ordinary one."
        }
        Circumstance::Loading => "Load modules before the threads start.",
        Circumstance::PoolGrowth => {
            "The pool had to grow: fill it beforehand, and raise its release threshold."
        }
        Circumstance::TimingEvents => "Create the events with cudaEventDisableTiming, or keep fewer pending.",
        Circumstance::HasPriority => {
            "It has priority already, but that stops no running block: leave some SMs free, or shorten the blocks."
        }
        Circumstance::ResidentGrid => {
            "More streams cannot help, and priority stops no running block: leave some SMs free."
        }
        Circumstance::DriverKernel => "Issue urgent work before it, or split it.",
        Circumstance::ShortFunctions => {
            "Each one costs about 50 µs, however short it is: use fewer, or order the work with events."
        }
    }
}
