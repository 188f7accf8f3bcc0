//! Which thread waited for which.
//!
//! An experiment's trace has its barriers and locks. A program's has only silences, and a silence is either a
//! wait or work. That matters: a wait ends sooner when the other thread does, and work does not. A recorded
//! state settles it. Without one, the pattern of the launches must.

use std::collections::HashMap;

use super::{
    Graph, HostId, Wait,
    gaps::Silence,
    tolerances::{
        BACKGROUND_RATIO, CROWD, FEWEST_WAITS, HANDOVER, LAUNCHES_PER_TURN, LEAST_WOKEN_SHARE, LONG_SILENCE,
        MOST_OVERLAPPING, RELEASE, SIMULTANEOUS,
    },
};
use crate::{
    base::{ids::IdVec, units::Ns},
    trace::{Call, CallKind, ProcessId, ThreadId, intervals::length},
};

/// A call that ends a silence in which another thread of its process made calls.
struct Handover {
    to: HostId,
    thread: ThreadId,
    /// The last of those calls.
    from: HostId,
    other: ThreadId,
    silence: Silence,
    length: Ns,
    /// The time from that call to this.
    lag: Ns,
    start: Ns,
}

#[derive(Clone, Copy, Default)]
struct Thread {
    launches: usize,
    handovers: usize,
    /// Those of them that come at once after a long silence,
    prompt: usize,
    /// and those whose silence the trace lays to the program's own code.
    after_own_code: usize,
}

impl Thread {
    fn is_behind(&self, other: &Self) -> bool {
        BACKGROUND_RATIO * self.launches < other.launches
    }

    fn is_fed(&self) -> bool {
        self.prompt >= FEWEST_WAITS && self.prompt as f64 >= LEAST_WOKEN_SHARE * self.handovers as f64
    }

    fn has_own_work(&self) -> bool {
        2 * self.after_own_code > self.handovers
    }
}

pub fn link(graph: &mut Graph<'_>) {
    if graph.trace.threads.len() < 2 || link_barriers_and_locks(graph) {
        return;
    }
    let trace = graph.trace;
    let mut threads = IdVec::<ThreadId, Thread>::filled(Thread::default(), trace.threads.len());
    let mut turns = HashMap::<ProcessId, Turns>::new();
    for id in graph.nodes.ids().filter(|&id| !graph.ops(id).is_empty()) {
        let Some(call) = graph.call(id) else { continue };
        threads[call.thread].launches += 1;
        turns.entry(trace.threads[call.thread].process).or_default().add(call);
    }
    let handovers = handovers(graph, &threads);
    for handover in &handovers {
        let thread = &mut threads[handover.thread];
        thread.handovers += 1;
        thread.prompt += usize::from(handover.length >= LONG_SILENCE && handover.lag <= HANDOVER);
        thread.after_own_code += usize::from(handover.silence == Silence::InOwnCode);
    }

    let at_barrier = at_barriers(&handovers, threads.iter().filter(|thread| thread.launches > 0).count());
    for (Handover { to, thread, from, other, silence, length, lag, .. }, at_barrier) in
        handovers.into_iter().zip(at_barrier)
    {
        let take_turns = turns[&trace.threads[thread].process].are_taken();
        let (thread, other) = (&threads[thread], &threads[other]);
        let is_woken = match silence {
            _ if at_barrier => true,
            Silence::Idle => true,
            Silence::Working => false,
            Silence::Waiting => take_turns || lag <= LONG_SILENCE || thread.is_behind(other),
            // A thread that waits in a library's call, as in a backward pass, is at its own line all the while.
            Silence::InOwnCode => take_turns && lag <= LONG_SILENCE && !other.has_own_work(),
            Silence::Unexplained if take_turns => true,
            Silence::Unexplained if length < LONG_SILENCE => false,
            Silence::Unexplained if thread.is_behind(other) => !other.is_fed(),
            Silence::Unexplained => other.is_behind(thread) && thread.is_fed() && lag <= HANDOVER,
        };
        graph.nodes[to].woken_by = Some(from).filter(|_| is_woken);
    }
    link_new_threads(graph);
}

/// A program that starts threads for each round starts them once those of the last round have ended. So a thread
/// whose first call comes just after another's last is behind that.
fn link_new_threads(graph: &mut Graph<'_>) {
    let trace = graph.trace;
    let mut last_calls = IdVec::<ThreadId, Option<HostId>>::filled(None, trace.threads.len());
    let mut first_calls = Vec::new();
    for id in graph.nodes.ids() {
        if let Some(call) = graph.call(id)
            && last_calls[call.thread].replace(id).is_none()
        {
            first_calls.push((id, call));
        }
    }
    let ending = |id: HostId| graph.call(id).map(|call| (trace.threads[call.thread].process, call.end, id));
    let mut endings: Vec<_> = last_calls.iter().filter_map(|&id| ending(id?)).collect();
    endings.sort_unstable();
    for (id, call) in first_calls {
        let process = trace.threads[call.thread].process;
        let earlier =
            &endings[..endings.partition_point(|&(own, end, _)| (own, end) <= (process, call.start))];
        if let Some(&(own, end, last)) = earlier.last()
            && own == process
            && call.start - end <= LONG_SILENCE
            && last < id
        {
            graph.nodes[id].woken_by = Some(last);
        }
    }
}

/// Threads that spin at a barrier look busy. But they fall silent one by one, and most of them then go on together,
/// just after a call of the last.
fn at_barriers(handovers: &[Handover], threads: usize) -> Vec<bool> {
    let mut at_barrier = Vec::new();
    for together in handovers.chunk_by(|a, b| b.start - a.start <= HANDOVER) {
        let is_prompt =
            together[0].lag <= HANDOVER && together.iter().any(|handover| handover.length >= LONG_SILENCE);
        let is_brief = together[together.len() - 1].start - together[0].start <= LONG_SILENCE;
        let are_most = together.len() >= FEWEST_WAITS && 2 * together.len() >= threads;
        at_barrier.extend(together.iter().map(|_| is_prompt && is_brief && are_most));
    }
    at_barrier
}

/// Only threads that launch work are taken to wake each other.
fn handovers(graph: &Graph<'_>, threads: &IdVec<ThreadId, Thread>) -> Vec<Handover> {
    let mut handovers = Vec::new();
    let mut recent = HashMap::<ProcessId, Vec<(HostId, &Call)>>::new();
    let beginning = graph.trace.extent().0;
    for (to, node) in graph.nodes.with_ids() {
        let Some(call) = graph.call(to).filter(|call| threads[call.thread].launches > 0) else { continue };
        let recent = recent.entry(graph.trace.threads[call.thread].process).or_default();
        // Threads that are woken together are still in their first calls.
        let last = recent.iter().rev().take(CROWD).find(|(_, other)| other.end <= call.start).copied();
        recent.push((to, call));
        let Some((from, last)) = last else { continue };
        let since =
            node.previous.and_then(|previous| graph.call(previous)).map_or(beginning, |call| call.end);
        let time = (since, call.start);
        if last.thread != call.thread && length(time) >= RELEASE && (since..=call.start).contains(&last.end) {
            handovers.push(Handover {
                to,
                thread: call.thread,
                from,
                other: last.thread,
                silence: graph.gaps.silence(call.thread, time, last.end),
                length: length(time),
                lag: call.start - last.end,
                start: call.start,
            });
        }
    }
    handovers
}

/// Counts how the threads of one process alternate, from their launches in order.
#[derive(Clone, Default)]
pub struct Turns {
    launches: usize,
    changes: usize,
    overlapping: usize,
    last: Option<(ThreadId, Ns)>,
}

impl Turns {
    pub fn add(&mut self, launch: &Call) {
        self.launches += 1;
        if let Some((thread, end)) = self.last.replace((launch.thread, launch.end))
            && thread != launch.thread
        {
            self.changes += 1;
            self.overlapping += usize::from(launch.start < end);
        }
    }

    pub fn are_taken(&self) -> bool {
        self.launches >= LAUNCHES_PER_TURN * self.changes
            && self.overlapping as f64 <= MOST_OVERLAPPING * self.launches as f64
    }
}

/// A wait at a barrier ends with the last other thread to come to one, and a wait for a lock with its release.
/// Gives whether the trace has barriers.
fn link_barriers_and_locks(graph: &mut Graph<'_>) -> bool {
    let mut last_signal = None;
    let mut has_barriers = false;
    let mut last_unlocks = HashMap::new();
    for id in graph.nodes.ids() {
        let Some(call) = graph.call(id) else { continue };
        has_barriers |= call.kind == CallKind::Barrier;
        let awaited = match call.kind {
            CallKind::Barrier if call.length() <= 2 * SIMULTANEOUS => {
                last_signal = Some((id, call));
                None
            }
            CallKind::Barrier => last_signal.filter(|(_, signal)| signal.end > call.start),
            CallKind::Unlock => {
                last_unlocks.insert(call.name, (id, call));
                None
            }
            CallKind::Lock => last_unlocks.get(&call.name).copied(),
            _ => None,
        };
        if let Some((other, _)) = awaited.filter(|(_, other)| other.thread != call.thread) {
            graph.nodes[id].waits_for = Wait::Call(other);
        }
    }
    has_barriers
}
