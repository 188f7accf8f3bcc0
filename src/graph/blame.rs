//! What is to blame for a wait.

use crate::{
    base::keyword::keywords,
    hardware::device::Resource,
    trace::{CallId, Cause, OpId},
};

keywords! {
    pub enum Evidence {
        /// The trace shows the call or the dependency that held the operation.
        Observed = "observed",
        /// It follows from the device's limits and from what ran at the time.
        Inferred = "inferred",
    }
}

keywords! {
    /// What sets a loss apart from others of its cause, where that changes what to do about it.
    pub enum Circumstance {
        /// The host was at its own work,
        HostWork = "host_work",
        /// which the GPU could have run beside but for the sync just before it.
        HostWorkAfterSync = "host_work_after_sync",
        /// The thread made no call, and the trace does not say what it did.
        NoCalls = "no_calls",
        /// The thread was waiting for others of the program.
        OtherThreads = "other_threads",
        /// It was waiting for a lock of the program's own.
        OwnLock = "own_lock",
        /// It was waiting for a job to arrive.
        NoJob = "no_job",
        LargeGraph = "large_graph",
        /// What it waited for was no event, but a graph that was launched in its own stream.
        AfterGraph = "after_graph",
        /// The driver's lock was kept by an allocation or a free,
        MemoryCall = "memory_call",
        /// or by the loading of a module.
        Loading = "loading",
        /// The call that waited for the lock set a function's attribute.
        FunctionAttribute = "function_attribute",
        /// The allocation was from a pool, which had to grow.
        PoolGrowth = "pool_growth",
        /// What filled the launch queue was timing events behind host functions.
        TimingEvents = "timing_events",
        /// The operation was more urgent than what filled the SMs.
        HasPriority = "has_priority",
        /// What filled the SMs had started all its blocks, so no priority could have passed it.
        ResidentGrid = "resident_grid",
        /// There was room for some of its blocks, but the launch was cooperative.
        Cooperative = "cooperative",
        /// What filled the SMs was a memset or a device copy.
        DriverKernel = "driver_kernel",
        /// The host functions are so short that their number is what costs.
        ShortFunctions = "short_functions",
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Blame {
    pub cause: Cause,
    pub evidence: Evidence,
    pub by: Culprit,
    /// What the SMs ran out of.
    pub resource: Option<Resource>,
    pub circumstance: Option<Circumstance>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Culprit {
    Nothing,
    Call(CallId),
    Op(OpId),
    /// This many pages of unified memory.
    Pages(u32),
}

impl Blame {
    pub fn observed(cause: Cause, by: Culprit) -> Self {
        Self { cause, evidence: Evidence::Observed, by, resource: None, circumstance: None }
    }

    pub fn inferred(cause: Cause, by: Culprit) -> Self {
        Self { cause, evidence: Evidence::Inferred, by, resource: None, circumstance: None }
    }

    pub fn given(self, circumstance: Circumstance) -> Self {
        Self { circumstance: Some(circumstance), ..self }
    }

    pub fn sm_full(by: Culprit, resource: Resource) -> Self {
        Self { resource: Some(resource), ..Self::inferred(Cause::SmFull, by) }
    }
}
