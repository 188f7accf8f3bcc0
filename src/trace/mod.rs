//! What happened in one trial: device operations and host calls, on one clock.
//!
//! A trace stands without the plan that made it, so measured, predicted and imported ones get the
//! same analysis. Things refer to each other by id.

mod activity;
mod call;
mod cause;
mod cut;
mod host;
mod ids;
pub mod intervals;
mod job;
mod op;
mod packed;
mod sound;
mod stream;
pub mod turns;
mod whole;

pub use activity::{Activity, RunTimes};
pub use call::{Arrival, Call, CallKind, OWN_CODE, Thread};
pub use cause::Cause;
pub use host::{Counted, HostState, HostTime};
pub use ids::{CallId, ConfigId, EventId, JobId, NameId, OpId, PlannedOpId, ProcessId, StreamId, ThreadId};
pub use job::Collective;
pub use op::{Block, Direction, Migration, Op, OpKind, Preemption, Repeats, Timing, Trigger, in_one_stream};
pub use packed::Packed;
pub use stream::{Stream, StreamKind};
pub use whole::Trace;
