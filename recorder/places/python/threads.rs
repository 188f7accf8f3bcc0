//! What CPython's own state says of its threads: which there are, and who wants or holds its lock.

use std::ops::Range;

use super::{Interpreter, layout::*};
use crate::{cupti::SharedObject, os};

const MOST_THREADS: usize = 256;
/// Before 3.13, the collector's state is within this much of the interpreter's.
const SEARCHED_BYTES: usize = 2048;

pub struct Runtime {
    /// `_PyRuntime`, which has the interpreter's lock in it.
    addresses: Range<usize>,
    /// The address of the flag that is set during a collection.
    collecting: Option<usize>,
    /// Up to 3.11 it gives the state of the thread that holds the lock, to any thread that asks.
    holder: Option<extern "C" fn() -> usize>,
}

impl Runtime {
    pub fn find(layout: &Layout) -> Self {
        let program = SharedObject::PROGRAM;
        let start = program.address(c"_PyRuntime").unwrap_or(0);
        let addresses = start..start + os::size_of_symbol(start).unwrap_or(0);
        // SAFETY: those are the functions' types, and neither needs the lock.
        let (main, holder) = unsafe {
            let main = program.function::<extern "C" fn() -> usize>(c"PyInterpreterState_Main");
            (main, program.function(c"_PyThreadState_UncheckedGet"))
        };
        let collecting = main.and_then(|main| find_collecting(layout, addresses.start, main()));
        Self { addresses, collecting, holder }
    }
}

/// Its offset changes within a minor version, so it is looked up, or found by a pointer that lies near it.
fn find_collecting(layout: &Layout, runtime: usize, interpreter: usize) -> Option<usize> {
    if let &[collector, flag] = layout.debug_collector {
        let [collector, flag] = os::read_words([runtime + collector, runtime + flag])?;
        return Some(interpreter.wrapping_add(collector).wrapping_add(flag));
    }
    let mut addresses = (interpreter + GENERATIONS_BEFORE_POINTER..interpreter + SEARCHED_BYTES).step_by(8);
    let pointer = addresses.find(|&at| os::read_words([at]) == Some([at - GENERATIONS_BEFORE_POINTER]))?;
    Some(pointer + COLLECTING_AFTER_POINTER)
}

impl Interpreter {
    /// Whether a thread that waits on this futex wants the interpreter's lock.
    pub fn is_own_lock(&self, futex: usize) -> bool {
        self.runtime.addresses.contains(&futex)
    }

    /// Whether the thread with this state is collecting garbage.
    pub fn is_collecting(&self, state: usize) -> bool {
        let flag = self.runtime.collecting.and_then(|flag| os::read_words([flag]));
        if flag.is_none_or(|[flag]| flag as u32 == 0) {
            return false;
        }
        match self.layout.state_status {
            Some(status) => {
                os::read_words([state + status]).is_some_and(|[status]| status & STATUS_ACTIVE != 0)
            }
            None => self.runtime.holder.is_some_and(|holder| holder() == state),
        }
    }

    /// The id and the state of each thread in the same list as this state's. Python 3.10 keeps no such ids.
    pub fn threads_beside(&self, known: usize) -> Vec<(u32, usize)> {
        let mut threads = Vec::new();
        let (Some(id_at), Some([interpreter])) =
            (self.layout.state_thread_id, os::read_words([known + STATE_INTERPRETER]))
        else {
            return threads;
        };
        for link in [STATE_PREVIOUS, STATE_NEXT] {
            let mut state = known;
            while threads.len() < MOST_THREADS
                && let Some([next]) = os::read_words([state.wrapping_add(link)])
                && let Some([owner, id]) =
                    os::read_words([STATE_INTERPRETER, id_at].map(|at| next.wrapping_add(at)))
                && owner == interpreter
            {
                threads.push((id as u32, next));
                state = next;
            }
        }
        threads
    }
}
