//! A workload with everything resolved: what each host thread calls, in order.
//!
//! One call is one driver call, and gives no op, one op, or with a graph several. The trace of a
//! trial has the same ids for its calls, ops, streams and threads as its plan, unless a library ran
//! several kernels for one op.

mod array;
mod arrivals;
mod builder;
mod control;
mod demands;
mod environment;
mod graph;
mod kernel;
pub mod limits;
mod skeleton;
#[cfg(test)]
mod tests;
mod types;

pub use array::{Array, Ends, Fill, Scalar};
pub use arrivals::{Pace, Spacing};
pub use builder::{Builder, MAIN_THREAD};
pub use environment::Environment;
pub use kernel::{Argument, Custom, CustomFunction, Gemm, Kernel, UserKernel, Workload};
pub use types::{JobsPerRange, ProgramCopy, *};
