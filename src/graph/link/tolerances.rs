//! Every figure by which linking infers what a trace does not say. Unless one says otherwise, it leaves a
//! margin of some times what H100 and H200 hosts took in the catalogue's saved results.

use crate::base::units::{MS, Ns, US};

// Clocks, and what counts as "just after".

/// A profiler's clocks for the host and the GPU agree to about this.
pub const SKEW: Ns = 10 * US;
/// Two times on the GPU that are this close may have come in either order.
pub const SIMULTANEOUS: Ns = US;
/// A ready operation takes about this long to start.
pub const LATENCY: Ns = 4 * US;
/// A wait up to this length needs no reason. An operation that starts within it of another's start or end
/// may have been released by that.
pub const JITTER: Ns = 25 * US;
/// A call that returns this soon after something ends was released by it. A call that is shorter than this
/// shows nothing by returning then.
pub const RELEASE: Ns = 100 * US;
/// No launch that is not held takes longer.
pub const SLOWEST_LAUNCH: Ns = 20 * US;
/// No more of the things that end at about one time are examined, which keeps the cost linear.
pub const CROWD: usize = 64;

// Threads. PyTorch's main and autograd threads hand over in 50 to 300 µs.

/// A thread that makes a call this soon after another thread's was woken by it.
pub const HANDOVER: Ns = 300 * US;
/// Threads take turns if a turn has this many launches on average, and no more than this share of the
/// launches begin during another thread's.
pub const LAUNCHES_PER_TURN: usize = 4;
pub const MOST_OVERLAPPING: f64 = 0.02;
/// A thread is in the background if its process's busiest makes this many times as many launches.
pub const BACKGROUND_RATIO: usize = 8;
/// A thread is fed by another if that ends this share of its long silences.
pub const LEAST_WOKEN_SHARE: f64 = 0.75;
/// A silence is long from this on, which is also how far the recorder's samples can misplace its end.
pub const LONG_SILENCE: Ns = MS;
/// Fewer waits for a producer or a loader may be chance, or a start-up.
pub const FEWEST_WAITS: usize = 3;
/// A loader sets the pace if waiting for it takes one part in this many of the span.
pub const PACING_PART: Ns = 10;

// The host's time between two calls. Eager frameworks take 5 to 100 µs to issue an operation, and a few
// hundred between steps.

/// The length about which a gap turns from the cost of issuing into work is this many usual gaps,
pub const USUAL_GAPS_IN_WORK: Ns = 25;
/// within these bounds. They are also the two other ways in which a trace is read.
pub const LEAST_ISSUING_LIMIT: Ns = 200 * US;
pub const MOST_ISSUING_LIMIT: Ns = 600 * US;
/// The same length, where a framework's own operator is known to fill the gap.
pub const OPERATOR_ISSUING_LIMIT: Ns = 1500 * US;
/// Or this many times what the function takes for each operation that it submits, if that is more.
pub const MEAN_LAUNCHES_IN_WORK: Ns = 5;
/// A function that takes longer than this for each is mostly doing something else. Eager JAX takes up to 2 ms.
pub const SLOWEST_OPERATOR: Ns = 3 * MS;
/// Whatever is known of a gap, up to this much of it may be the cost of issuing.
pub const SURELY_ISSUING: Ns = 100 * US;

// Calls that were held.

/// The launch queue holds about a thousand entries; with fewer than this pending it is not full.
pub const FULL_QUEUE: usize = 500;
/// Only 56 timing events can be pending behind host functions; with fewer than this there is room.
pub const FULL_OF_HOST_FUNCS: usize = 48;

/// A call of a kind that can block did so, if it took longer than this many quick launches.
pub const LAUNCHES_IF_BLOCKED: Ns = 2;
/// Any other call needs a reason only if it took longer than this many.
pub const LAUNCHES_IF_SLOW: Ns = 3;
/// The quickest launches, one in this many, show what a launch costs when nothing holds it.
pub const QUICKEST_ONE_IN: usize = 10;
/// The bounds on that cost, since every launch of a trace may have been held.
pub const QUICK_LAUNCH_LEAST: Ns = US;
pub const QUICK_LAUNCH_MOST: Ns = 20 * US;
/// The cost where a trace has no launch.
pub const QUICK_LAUNCH_USUAL: Ns = 5 * US;

/// A tiny operation can end within a call this short by chance.
pub const CHANCE_OVERLAP: Ns = 10 * US;
/// A call that waited for its own operation is at most this many times as long as the operation.
pub const MOST_CALL_OVER_OP: Ns = 3;
/// A pageable upload's call returns when its last part has been staged: within one part in this many of its end.
pub const LAST_STAGED_ONE_IN: Ns = 4;
/// Work that ends this soon after a call begins is too early to have held it.
pub const ENTRY_SLACK: Ns = 2 * US;
/// The clocks of the host and the GPU differ, so work can seem to end this long after the call
/// that waited for it.
pub const RETURN_SLACK: Ns = 5 * US;

// The driver's lock.

/// Only calls longer than this are taken to keep the lock, or to wait for it.
pub const LEAST_WAIT: Ns = 50 * US;
/// A thread sleeps while it waits, and gets on at most this long after the lock is free,
pub const LONGEST_WAKE: Ns = 200 * US;
/// or this long before the call that kept it has returned.
pub const LONGEST_OVERTAKE: Ns = 50 * US;
/// Neither is more than this part, one in so many, of the wait.
pub const SLACK_ONE_IN: Ns = 3;
/// A thread in the background has less than one part in this many of the busiest one's GPU time, and ends within that
/// part of the span of it.
pub const BACKGROUND_PART: Ns = 50;
