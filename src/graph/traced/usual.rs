//! What things take in one trace when nothing holds them.

use crate::{
    backend::model::Profile,
    base::units::{MS, Ns, US},
    trace::{Activity, CallKind},
};

/// A wait up to this length needs no reason.
pub const JITTER: Ns = 25 * US;
/// A profiler's two clocks agree to about this.
pub const SKEW: Ns = 10 * US;
/// A call that returns this soon after something ends was released by it.
pub const RELEASE: Ns = 100 * US;

/// A gap between two calls is a long stretch of the host's own work if it is this many times the usual one.
const LONG_STRETCH_GAPS: Ns = 25;
pub const SHORTEST_LONG_STRETCH: Ns = 200 * US;
pub const SURELY_LONG_STRETCH: Ns = MS;
/// No launch that is not held takes longer.
const SLOWEST_LAUNCH: Ns = 20 * US;

#[derive(Debug, Clone, Copy)]
pub struct Usual {
    /// The host's time in a launch.
    pub launch: Ns,
    /// From a launch to its start on an idle stream.
    pub latency: Ns,
    /// Between two kernels of a stream.
    pub gap: Ns,
}

impl Usual {
    pub fn new(activity: &Activity<'_>, profile: &Profile) -> Self {
        let trace = activity.trace;
        let mut launches = Vec::new();
        let mut latencies = Vec::new();
        let mut gaps = Vec::new();
        for stream in &activity.order {
            let mut tail = Ns::MIN;
            for op in stream.iter().map(|&op| &trace.ops[op]) {
                if let Some(call) = trace.call(op).filter(|call| call.kind == CallKind::Launch) {
                    launches.push(call.end - call.start);
                    if tail < call.start {
                        latencies.push((op.start - call.end).max(0));
                    } else if tail > call.end + JITTER {
                        gaps.push((op.start - tail).max(0));
                    }
                }
                tail = op.end;
            }
        }
        Self {
            launch: middle(launches, SLOWEST_LAUNCH).unwrap_or(profile.host_ns.launch),
            latency: middle(latencies, JITTER).unwrap_or(profile.device_ns.start),
            gap: middle(gaps, JITTER).unwrap_or(profile.device_ns.gap),
        }
    }
}

/// From the host's times before its launches: the usual one, and the shortest that is more than the cost
/// of issuing.
pub fn leads(leads: Vec<Ns>) -> (Ns, Ns) {
    let usual = middle(leads, SURELY_LONG_STRETCH).unwrap_or(0);
    (usual, (LONG_STRETCH_GAPS * usual).clamp(SHORTEST_LONG_STRETCH, SURELY_LONG_STRETCH))
}

/// The median of the times up to `most`.
fn middle(mut times: Vec<Ns>, most: Ns) -> Option<Ns> {
    times.retain(|&time| time <= most);
    let half = times.len() / 2;
    (!times.is_empty()).then(|| *times.select_nth_unstable(half).1)
}
