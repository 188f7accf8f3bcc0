//! How much an experiment may ask for. Each limit is far above real use, and is checked before
//! anything is allocated or run.

use super::source::{Checked, Span, problem};
use crate::{
    base::units::{GIB, MIB, Ns, SECOND},
    plan::limits::OPERATIONS,
};

pub const FILE_BYTES: u64 = 16 * MIB;
pub const KERNEL_FILE_BYTES: u64 = 64 * MIB;
/// Steps within steps.
pub const NESTING: usize = 16;
/// Parentheses, and params that refer to params.
pub const EXPRESSION_DEPTH: usize = 32;
/// Terms in one expression, counting the params that it refers to.
pub const EXPRESSION_TERMS: usize = 2_000;
/// Of text whose `{expressions}` are filled in.
pub const TEXT_BYTES: usize = 4_096;
/// Variants times sweep points.
pub const CASES: usize = 10_000;
/// In all the cases of one experiment.
const ALL_OPERATIONS: u64 = 20_000_000;
/// Steps that make no call, such as those that `when` leaves out, in all the cases of one experiment.
const IDLE_STEPS: u64 = 4_000_000;
/// Each operation allows this many more of them.
const IDLE_STEPS_PER_OPERATION: u64 = 32;
/// In one case.
pub const STREAMS: u64 = 4_096;
pub const PROCESSES: u64 = 32;
/// Of one block, one piece of host work or one host function.
pub const DURATION: Ns = 10 * SECOND;
/// Of one launch, with all its waves.
pub const KERNEL_DURATION: Ns = 60 * SECOND;
/// Of one block: the longest duration, at 2 GHz.
pub const CYCLES: u64 = 2 * DURATION as u64;
/// In one work queue.
pub const ITEMS: u64 = 1_000_000_000;
/// A device's own limits on these two are checked when the case runs.
pub const GREEN_CONTEXT_SMS: u64 = 4_096;
pub const TOP_PRIORITY: f64 = -100.0;
pub const BLOCKS: u64 = 100_000_000;
/// In one case.
pub const STAMPED_BLOCKS: u64 = 1_000_000;
/// Of one buffer.
pub const BYTES: u64 = 256 * GIB;
pub const TRIALS: u64 = 100_000;
pub const RUNS: u64 = 1000;

/// What the cases of one experiment have used so far.
#[derive(Debug, Clone, Copy, Default)]
pub struct Budget {
    /// Of the cases before the one that is being planned.
    earlier_operations: u64,
    idle_steps: u64,
}

impl Budget {
    pub fn end_case(&mut self, operations: u64) {
        self.earlier_operations += operations;
    }

    /// A step or a round of a loop that made no call.
    pub fn count_idle_step(&mut self) {
        self.idle_steps += 1;
    }

    /// Refuses the step at `span` if the case's `operations` pass a limit, or will with those `to_come`.
    pub fn check(&self, span: &Span, operations: u64, to_come: u64) -> Checked<()> {
        if operations.saturating_add(to_come) > OPERATIONS {
            let message = format!("the case is over the limit of {OPERATIONS} operations");
            return problem(span, message, "repeat less");
        }
        let all_operations = self.earlier_operations + operations;
        if all_operations > ALL_OPERATIONS {
            let message = format!("the cases together are over the limit of {ALL_OPERATIONS} operations");
            return problem(span, message, "sweep fewer values, or repeat less");
        }
        if self.idle_steps > IDLE_STEPS + IDLE_STEPS_PER_OPERATION * all_operations {
            let message = format!("the steps that make no call are over the limit of {IDLE_STEPS}");
            return problem(span, message, "put `when` on the loop, or repeat less");
        }
        Ok(())
    }
}
