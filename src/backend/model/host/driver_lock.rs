//! The driver's lock, which some calls keep until they return. The other threads of the process can
//! then issue nothing.

use std::collections::VecDeque;

use crate::{
    backend::model::timeline::{Due, Timeline},
    base::units::{Ns, US},
    plan::{Action, Plan, Task},
    trace::{Direction, StreamKind, ThreadId},
};

/// A thread that waits for the lock sleeps, and takes this long to wake.
const WAKE: Ns = 45 * US;

#[derive(Clone, Copy, PartialEq)]
pub enum LockUse {
    None,
    /// The call needs the lock for a moment.
    Passes,
    Keeps,
}

impl LockUse {
    pub fn of(action: Action, plan: &Plan) -> Self {
        match action {
            Action::Submit(op) => {
                let op = &plan.ops[op];
                let is_legacy = plan.streams[op.stream].kind == StreamKind::Legacy;
                if is_legacy && holds_the_host(op.task) { Self::Keeps } else { Self::Passes }
            }
            Action::Alloc { stream: None, .. } | Action::Free { stream: None, .. } => Self::Keeps,
            Action::Alloc { .. }
            | Action::Free { .. }
            | Action::Graph { .. }
            | Action::Rebuild { .. }
            | Action::Record { .. }
            | Action::Wait { .. }
            | Action::Set(_)
            | Action::LookUp { .. } => Self::Passes,
            Action::SyncDevice
            | Action::SyncStream { .. }
            | Action::SyncEvent { .. }
            | Action::HostWork { .. }
            | Action::Lock(_)
            | Action::Unlock(_)
            | Action::Arrive { .. }
            | Action::Signal(_)
            | Action::Await { .. } => Self::None,
        }
    }
}

fn holds_the_host(task: Task) -> bool {
    matches!(task, Task::Copy { direction, pageable, blocking, .. }
        if direction != Direction::D2d && (pageable || blocking))
}

#[derive(Clone, Default)]
pub struct DriverLock {
    keeper: Option<ThreadId>,
    /// The threads that will keep it, in turn. The first stays here while it wakes.
    to_keep: VecDeque<ThreadId>,
    to_pass: Vec<ThreadId>,
}

impl DriverLock {
    /// Whether a thread's call can go on. If not, [`Due::LockIsFree`] has it ask again.
    pub fn enter(&mut self, thread: ThreadId, lock_use: LockUse) -> bool {
        match lock_use {
            LockUse::None => true,
            LockUse::Passes => {
                self.to_pass.extend(self.keeper.map(|_| thread));
                self.keeper.is_none()
            }
            LockUse::Keeps => {
                let is_next = self.to_keep.front().is_none_or(|&next| next == thread);
                if self.keeper.is_some() || !is_next {
                    self.to_keep.push_back(thread);
                    return false;
                }
                self.to_keep.pop_front();
                self.keeper = Some(thread);
                true
            }
        }
    }

    /// The thread's call has returned.
    pub fn leave(&mut self, thread: ThreadId, timeline: &mut Timeline) {
        if self.keeper != Some(thread) {
            return;
        }
        self.keeper = None;
        for waiter in self.to_pass.drain(..).chain(self.to_keep.front().copied()) {
            timeline.schedule_in(WAKE, Due::LockIsFree(waiter));
        }
    }
}
