//! Host threads: what each call does, and when it blocks.

mod costs;
mod driver_lock;
mod locks;
mod memory;
mod thread;

use std::{collections::VecDeque, mem};

use self::{
    costs::{CallCosts, takes_driver_lock},
    driver_lock::{DriverLock, LockUse},
    locks::Locks,
    memory::{Pool, free_time},
    thread::{Blocked, Thread},
};
use super::{
    copies::{CopyEngines, Staged},
    order::Order,
    profile::Profile,
    timeline::{Due, Hold, NodeId, Timeline},
};
use crate::{
    base::{ids::IdVec, units::Ns},
    hardware::variables::LAUNCH_BLOCKING,
    plan::{Action, BarrierId, BufferId, GraphId, KernelId, Plan, Setting, SyncMode, Task},
    trace::{CallId, Cause, Direction, OpId, ProcessId, StreamId, StreamKind, ThreadId},
};

/// What a call can act on.
pub struct Outside<'a, 'plan> {
    pub order: &'a mut Order<'plan>,
    pub copies: &'a mut CopyEngines<'plan>,
    pub timeline: &'a mut Timeline,
}

/// What a thread does once its call has taken effect.
enum Next {
    Return,
    /// It returns this long from now.
    ReturnIn(Ns),
    /// It returns `wake` after `node` has ended, or at once if that has.
    Block {
        node: Option<NodeId>,
        cause: Cause,
        wake: Ns,
    },
    /// The call could not take effect, and is tried again when what it waits for changes.
    Retry,
}

#[derive(Clone, Default)]
struct Barrier {
    signals: u32,
    waiting: Vec<ThreadId>,
}

pub struct Host<'a> {
    plan: &'a Plan,
    profile: &'a Profile,
    costs: CallCosts<'a>,
    threads: IdVec<ThreadId, Thread>,
    driver_lock_free_at: IdVec<ProcessId, Ns>,
    driver_locks: IdVec<ProcessId, DriverLock>,
    pools: IdVec<ProcessId, Pool>,
    barriers: IdVec<BarrierId, Barrier>,
    /// The uploads that may still be in the staging buffer, and their sizes.
    staged: IdVec<StreamId, VecDeque<(OpId, u64)>>,
    /// The kernels that have been looked up, and whose loading waits for their first launch.
    loading: Vec<(ProcessId, KernelId)>,
    launches_block: bool,
    locks: Locks,
    sync_modes: IdVec<ProcessId, SyncMode>,
    /// The threads that wait to set a kernel's attribute.
    setting_attributes: Vec<ThreadId>,
}

impl<'a> Host<'a> {
    pub fn new(plan: &'a Plan, profile: &'a Profile) -> Self {
        let mut threads: IdVec<ThreadId, _> = IdVec::filled(Thread::default(), plan.threads.len());
        for (id, call) in plan.calls.with_ids() {
            threads[call.thread].calls.push_back(id);
        }
        Self {
            plan,
            profile,
            costs: CallCosts::new(plan, profile),
            threads,
            driver_lock_free_at: IdVec::filled(0, plan.processes() as usize),
            driver_locks: IdVec::filled(DriverLock::default(), plan.processes() as usize),
            pools: IdVec::filled(Pool::default(), plan.processes() as usize),
            barriers: IdVec::filled(Barrier::default(), plan.barriers as usize),
            staged: IdVec::filled(VecDeque::new(), plan.streams.len()),
            loading: Vec::new(),
            launches_block: plan.environment.number(LAUNCH_BLOCKING) == Some(1.0),
            locks: Locks::default(),
            sync_modes: IdVec::filled(SyncMode::Auto, plan.processes() as usize),
            setting_attributes: Vec::new(),
        }
    }

    fn current_call(&self, thread: ThreadId) -> Option<CallId> {
        self.threads[thread].calls.front().copied()
    }

    pub fn begin_call(&mut self, thread: ThreadId, timeline: &mut Timeline) {
        let Some(call) = self.current_call(thread) else { return };
        timeline.calls[call].start = timeline.now;
        self.enter_driver(thread, timeline);
    }

    /// Has a thread pay for its call, as soon as no other keeps the driver's lock.
    pub fn enter_driver(&mut self, thread: ThreadId, timeline: &mut Timeline) {
        let Some(call) = self.current_call(thread) else { return };
        let action = self.plan.calls[call].action;
        let lock = &mut self.driver_locks[self.plan.threads[thread].process];
        if !lock.enter(thread, LockUse::of(action, self.plan)) {
            self.threads[thread]
                .blocked
                .get_or_insert(Blocked { cause: Cause::DriverLock, since: timeline.now });
            return;
        }
        self.threads[thread].unblock(timeline.now);
        if matches!(action, Action::Alloc { .. }) {
            self.threads[thread].blocked = Some(Blocked { cause: Cause::Allocation, since: timeline.now });
        }
        let cost = self.costs.charge(action);
        let mut start = timeline.now;
        if takes_driver_lock(action) {
            let free_at = &mut self.driver_lock_free_at[self.plan.threads[thread].process];
            start = start.max(*free_at);
            *free_at = start + cost.min(self.profile.host_ns.launch_lock);
        }
        timeline.schedule_at(start + cost, Due::CallTakesEffect(thread));
    }

    pub fn take_effect(&mut self, thread: ThreadId, outside: &mut Outside<'_, '_>) {
        let Some(call) = self.current_call(thread) else { return };
        let next = self.act(thread, self.plan.calls[call].action, outside);
        let Outside { order, timeline, .. } = outside;
        match next {
            Next::Return => self.end_call(thread, order, timeline),
            Next::ReturnIn(time) => timeline.schedule_in(time, Due::CallReturns(thread)),
            Next::Block { node: Some(node), cause, wake } if !order.has_ended(node) => {
                self.threads[thread].blocked = Some(Blocked { cause, since: timeline.now });
                let sync_mode = self.sync_modes[self.plan.threads[thread].process];
                if sync_mode == SyncMode::Blocking && cause == Cause::HostSync {
                    self.threads[thread].asleep_since = Some(timeline.now);
                }
                order.wake_after(node, thread, wake, timeline.now);
            }
            Next::Block { cause, wake, .. } => {
                // A free takes its time even if there is nothing to wait for.
                let time = if cause == Cause::ImplicitSync { wake } else { 0 };
                timeline.schedule_in(time, Due::CallReturns(thread));
            }
            Next::Retry => {}
        }
    }

    fn act(&mut self, thread: ThreadId, action: Action, outside: &mut Outside<'_, '_>) -> Next {
        let process = self.plan.threads[thread].process;
        let now = outside.timeline.now;
        match action {
            Action::Submit(op) => return self.submit(thread, op, outside),
            Action::Graph { graph } => return self.launch_graph(thread, graph, outside),
            Action::Record { event, stream, timing } => {
                let oldest = outside.order.record(event, stream, timing, now);
                if oldest.is_some() {
                    return Next::Block { node: oldest, cause: Cause::LaunchQueue, wake: 0 };
                }
            }
            Action::Alloc { buffer, stream: Some(_) } => {
                return Next::ReturnIn(self.pools[process].allocate(self.plan.buffers[buffer].bytes));
            }
            Action::Free { buffer, stream: Some(stream) } => {
                self.pools[process].free(self.plan.buffers[buffer].bytes, outside.order.tail(stream));
            }
            Action::Wait { event, stream } => outside.order.wait(event, stream, now),
            Action::SyncDevice => return self.sync(outside.order.all_work(process, now)),
            Action::SyncStream { stream } => return self.sync(outside.order.tail_for_sync(stream, now)),
            Action::SyncEvent { event } => return self.sync(outside.order.recorded(event)),
            Action::Free { buffer, stream: None } => {
                return self.free(buffer, outside.order.all_work(process, now));
            }
            Action::LookUp { kernel } if self.costs.loads_lazily => self.loading.push((process, kernel)),
            Action::Signal(barrier) => self.signal(barrier, outside.timeline),
            Action::Await { barrier, count } if self.barriers[barrier].signals < count => {
                self.barriers[barrier].waiting.push(thread);
                return Next::Retry;
            }
            Action::Set(Setting::ReleaseThreshold(bytes)) => self.pools[process].release_threshold = bytes,
            Action::Set(Setting::SyncMode(mode)) => self.sync_modes[process] = mode,
            Action::Set(Setting::KernelAttribute(_)) if self.is_in_pageable_copy(process) => {
                self.setting_attributes.push(thread);
                self.threads[thread].blocked.get_or_insert(Blocked { cause: Cause::DriverLock, since: now });
                return Next::Retry;
            }
            Action::Lock(lock) => {
                if !self.locks.take(process, lock, thread) {
                    return Next::Retry;
                }
            }
            Action::Unlock(lock) => {
                if let Some(next) = self.locks.release(process, lock) {
                    outside.timeline.schedule_in(0, Due::CallTakesEffect(next));
                }
            }
            Action::Arrive { at } if now < at => {
                outside.timeline.schedule_at(at, Due::CallTakesEffect(thread));
                return Next::Retry;
            }
            Action::Alloc { .. }
            | Action::Set(Setting::KernelAttribute(_))
            | Action::Arrive { .. }
            | Action::Rebuild { .. }
            | Action::LookUp { .. }
            | Action::HostWork { .. }
            | Action::Await { .. } => {}
        }
        Next::Return
    }

    /// Whether some thread of the process is held in a copy of pageable memory.
    fn is_in_pageable_copy(&self, process: ProcessId) -> bool {
        for (id, thread) in self.threads.with_ids() {
            if self.plan.threads[id].process == process
                && thread.blocked.is_some_and(|blocked| blocked.cause == Cause::PageableCopy)
            {
                return true;
            }
        }
        false
    }

    fn sync(&self, node: Option<NodeId>) -> Next {
        Next::Block { node, cause: Cause::HostSync, wake: self.profile.host_ns.wake }
    }

    fn free(&self, buffer: BufferId, all_work: Option<NodeId>) -> Next {
        let wake = free_time(&self.plan.buffers[buffer], &self.profile.host_ns);
        Next::Block { node: all_work, cause: Cause::ImplicitSync, wake }
    }

    fn signal(&mut self, barrier: BarrierId, timeline: &mut Timeline) {
        let barrier = &mut self.barriers[barrier];
        barrier.signals += 1;
        for thread in barrier.waiting.drain(..) {
            timeline.schedule_in(0, Due::CallTakesEffect(thread));
        }
    }

    fn launch_graph(&mut self, thread: ThreadId, graph: GraphId, outside: &mut Outside<'_, '_>) -> Next {
        let graph = &self.plan.graphs[graph];
        let end = outside.order.submit_graph(graph, outside.timeline);
        self.blame_host(thread, &graph.nodes, outside.timeline);
        if self.launches_block { self.sync(end) } else { Next::Return }
    }

    fn submit(&mut self, thread: ThreadId, op: OpId, outside: &mut Outside<'_, '_>) -> Next {
        let now = outside.timeline.now;
        if let Some(queue) = outside.order.full_queue(op, now) {
            outside.order.wait_for_room(queue, thread);
            self.threads[thread].blocked.get_or_insert(Blocked { cause: Cause::LaunchQueue, since: now });
            return Next::Retry;
        }
        self.threads[thread].unblock(now);
        self.blame_host(thread, &[Action::Submit(op)], outside.timeline);

        let task = self.plan.ops[op].task;
        if let Task::Launch { kernel } = task {
            self.finish_loading(kernel, self.plan.ops[op].stream, outside);
        }
        let node = Some(outside.order.submit(op, outside.timeline));
        match task {
            Task::Copy { direction: Direction::H2d, pageable: true, bytes, blocking } => {
                if self.stage(op, bytes, blocking, outside) {
                    self.threads[thread].blocked = Some(Blocked { cause: Cause::PageableCopy, since: now });
                    Next::ReturnIn(self.staging_time(bytes))
                } else {
                    Next::Block { node, cause: Cause::PageableCopy, wake: 0 }
                }
            }
            Task::Copy { direction: Direction::D2h, pageable: true, .. } => {
                Next::Block { node, cause: Cause::PageableCopy, wake: self.profile.host_ns.wake }
            }
            Task::Copy { direction: Direction::H2d | Direction::D2h, blocking: true, .. } => self.sync(node),
            Task::Launch { .. } | Task::Copy { .. } | Task::Memset { .. } if self.launches_block => {
                self.sync(node)
            }
            Task::Launch { .. } | Task::Copy { .. } | Task::Memset { .. } | Task::HostFunc { .. } => {
                Next::Return
            }
        }
    }

    /// The first launch of a kernel that loads lazily waits for all its process's earlier work.
    fn finish_loading(&mut self, kernel: KernelId, stream: StreamId, outside: &mut Outside<'_, '_>) {
        let process = self.plan.streams[stream].process;
        let Some(position) = self.loading.iter().position(|&loading| loading == (process, kernel)) else {
            return;
        };
        self.loading.remove(position);
        let now = outside.timeline.now;
        let earlier_work = outside.order.all_work(process, now);
        outside.order.follow(stream, earlier_work, Cause::LazyLoading, now);
    }

    /// An upload from pageable memory goes through a staging buffer. What does not fit must wait for the
    /// stream to take what is ahead of it. Gives whether the call can return once its bytes are there.
    fn stage(&mut self, op: OpId, bytes: u64, blocking: bool, outside: &mut Outside<'_, '_>) -> bool {
        let stream = self.plan.ops[op].stream;
        let earlier = &mut self.staged[stream];
        while earlier.front().is_some_and(|&(upload, _)| outside.order.op_has_ended(upload)) {
            earlier.pop_front();
        }
        let taken: u64 = earlier.iter().map(|(_, bytes)| bytes).sum();
        let room = if blocking { 0 } else { self.profile.staging_bytes.saturating_sub(taken) };
        let at_once = bytes.min(room);
        let done_at = outside.timeline.now + self.staging_time(at_once);
        outside.copies.note_staged(op, Staged { bytes: at_once, done_at });

        let can_return = at_once == bytes && !self.launches_block;
        if can_return {
            self.staged[stream].push_back((op, bytes));
        }
        can_return
    }

    fn staging_time(&self, bytes: u64) -> Ns {
        (bytes as f64 / self.profile.gb_per_s.pageable_upload) as Ns
    }

    /// Until something else holds them, the operations of a call were held by whatever held its thread.
    fn blame_host(&mut self, thread: ThreadId, actions: &[Action], timeline: &mut Timeline) {
        let thread = &mut self.threads[thread];
        let hold = thread.longest_hold.take().unwrap_or(Hold { cause: Cause::LaunchBound, length: 0 });
        let was_fencing = mem::take(&mut thread.was_fencing);
        for action in actions {
            let Action::Submit(op) = *action else { continue };
            let is_fenced = self.plan.streams[self.plan.ops[op].stream].kind.is_fenced();
            let cause = if was_fencing && is_fenced { Cause::LegacyStream } else { hold.cause };
            timeline.holds[op] = Hold { cause, ..hold };
        }
    }

    /// A sync that has waited goes on to empty the pool. Gives whether it does.
    fn releases_pool(&mut self, id: ThreadId, order: &Order<'_>, timeline: &mut Timeline) -> bool {
        let action = self.current_call(id).map(|call| self.plan.calls[call].action);
        if !matches!(action, Some(Action::SyncDevice | Action::SyncStream { .. } | Action::SyncEvent { .. }))
        {
            return false;
        }
        let time = self.pools[self.plan.threads[id].process].release(order);
        if time > 0 {
            self.threads[id].unblock(timeline.now);
            self.threads[id].blocked = Some(Blocked { cause: Cause::PoolRelease, since: timeline.now });
            timeline.schedule_in(time, Due::CallReturns(id));
        }
        time > 0
    }

    pub fn end_call(&mut self, id: ThreadId, order: &Order<'_>, timeline: &mut Timeline) {
        if let Some(time) = self.threads[id].wake(timeline.now) {
            return timeline.schedule_in(time, Due::CallReturns(id));
        }
        if self.releases_pool(id, order, timeline) {
            return;
        }
        self.driver_locks[self.plan.threads[id].process].leave(id, timeline);
        let thread = &mut self.threads[id];
        let Some(call) = thread.calls.pop_front() else { return };
        if let (Action::Submit(op), Some(blocked)) = (self.plan.calls[call].action, &mut thread.blocked) {
            thread.was_fencing = self.plan.streams[self.plan.ops[op].stream].kind == StreamKind::Legacy;
            // A copy that the legacy fence held has held its thread for that reason.
            if order.op_has_ended(op) && order.last_followed_for(op) == Cause::LegacyStream {
                blocked.cause = Cause::LegacyStream;
            }
        }
        thread.unblock(timeline.now);
        timeline.calls[call].end = timeline.now;
        for waiting in self.setting_attributes.drain(..) {
            timeline.schedule_in(0, Due::CallTakesEffect(waiting));
        }
        self.begin_call(id, timeline);
    }
}
