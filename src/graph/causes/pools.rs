//! Syncs that gave a pool's memory back to the system.
//!
//! Unless its release threshold is raised, a pool does that at every sync. The sign is a sync that
//! outlasts the work it waited for, after a free to a pool and before an allocation that is slow again.

use std::collections::HashMap;

use crate::{
    base::units::{Ns, US},
    trace::{Call, CallId, CallKind, ProcessId, StreamId, StreamKind, Trace},
};

/// Unmapping or mapping a pool's least amount takes longer than this, and waking a thread does not.
const LEAST_MAPPING: Ns = 50 * US;

/// For each sync that released memory, when it began to.
pub fn releases(trace: &Trace) -> HashMap<CallId, Ns> {
    let mut releases = HashMap::new();
    if !trace.calls.iter().any(|call| is_pool_free(trace, call)) {
        return releases;
    }
    let ends = Ends::new(trace);
    let mut calls: Vec<CallId> = trace.calls.ids().collect();
    calls.sort_by_key(|&call| trace.calls[call].start);

    let mut pools = HashMap::<ProcessId, Pool>::new();
    for id in calls {
        let call = &trace.calls[id];
        let pool = pools.entry(trace.threads[call.thread].process).or_default();
        if is_pool_free(trace, call) {
            pool.has_unused_memory = true;
        } else if call.kind == CallKind::Pool {
            // A quick allocation found the memory still there.
            if let Some(sync) = pool.released_by.take().filter(|_| call.length() <= LEAST_MAPPING) {
                releases.remove(&sync);
            }
        } else if call.kind == CallKind::Sync && pool.has_unused_memory {
            let waited_until = ends.last_during(trace, call);
            if call.end - waited_until > LEAST_MAPPING {
                releases.insert(id, waited_until);
                *pool = Pool { has_unused_memory: false, released_by: Some(id) };
            }
        }
    }
    releases
}

#[derive(Default)]
struct Pool {
    has_unused_memory: bool,
    /// The sync that has emptied it since the last allocation.
    released_by: Option<CallId>,
}

fn is_pool_free(trace: &Trace, call: &Call) -> bool {
    call.kind == CallKind::Pool && trace.name(call.name).contains("Free")
}

/// When operations ended, in time order.
#[derive(Default)]
struct Ends {
    by_stream: HashMap<StreamId, Vec<Ns>>,
    by_process: HashMap<ProcessId, Vec<Ns>>,
}

impl Ends {
    fn new(trace: &Trace) -> Self {
        let mut ends = Self::default();
        for op in &trace.ops {
            ends.by_stream.entry(op.stream).or_default().push(op.end);
            ends.by_process.entry(trace.stream(op).process).or_default().push(op.end);
        }
        for times in ends.by_stream.values_mut().chain(ends.by_process.values_mut()) {
            times.sort_unstable();
        }
        ends
    }

    /// The last end of work that a sync can have waited for, or else its own start.
    fn last_during(&self, trace: &Trace, sync: &Call) -> Ns {
        let times = match sync.stream.filter(|&stream| trace.streams[stream].kind != StreamKind::Legacy) {
            Some(stream) => self.by_stream.get(&stream),
            None => self.by_process.get(&trace.threads[sync.thread].process),
        };
        let times = times.map_or(&[][..], Vec::as_slice);
        let ended = &times[..times.partition_point(|&end| end <= sync.end)];
        ended.last().map_or(sync.start, |&end| end.max(sync.start))
    }
}
