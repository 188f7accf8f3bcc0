//! Threads that only keep a program company, as a monitor does.
//!
//! Such a thread goes on for as long as the program does, so it would seem to keep any fix from gaining.

use rustc_hash::FxHashMap;

use super::{Graph, HostId, Wait, tolerances::BACKGROUND_PART};
use crate::{
    base::{ids::IdVec, units::Ns},
    trace::{OpId, ThreadId, intervals::length},
};

/// Those that have next to none of their process's GPU work, do not outlast the thread that has most, and neither
/// wait for another thread nor are waited for.
pub fn threads(graph: &Graph<'_>) -> IdVec<ThreadId, bool> {
    let trace = graph.trace;
    let mut busy = IdVec::<ThreadId, Ns>::filled(0, trace.threads.len());
    let mut ends = IdVec::<ThreadId, Ns>::filled(Ns::MIN, trace.threads.len());
    for op in &trace.ops {
        if let Some(call) = trace.call(op) {
            busy[call.thread] += op.length();
            ends[call.thread] = ends[call.thread].max(op.end);
        }
    }
    let mut busiest = FxHashMap::default();
    for (id, thread) in trace.threads.with_ids() {
        let most = busiest.entry(thread.process).or_insert(id);
        *most = if busy[id] > busy[*most] { id } else { *most };
    }

    let slack = length(trace.span()) / BACKGROUND_PART;
    let is_minor = |id: ThreadId| {
        let main = busiest[&trace.threads[id].process];
        busy[id] > 0 && busy[id] < busy[main] / BACKGROUND_PART && ends[id] <= ends[main] + slack
    };
    let mut is_background: IdVec<ThreadId, bool> = trace.threads.ids().map(is_minor).collect();
    if is_background.contains(&true) {
        for_each_wait(graph, |one, other| {
            let threads =
                graph.call(one).zip(graph.call(other)).map(|(one, other)| (one.thread, other.thread));
            if let Some((one, other)) = threads.filter(|(one, other)| one != other) {
                (is_background[one], is_background[other]) = (false, false);
            }
        });
        for call in trace.ops.iter().filter(|op| trace.is_collective(op)).filter_map(|op| trace.call(op)) {
            is_background[call.thread] = false;
        }
    }
    is_background
}

/// Each two calls of which one, or its work, waited for the other. A sync of the device means no call in particular.
fn for_each_wait(graph: &Graph<'_>, mut each: impl FnMut(HostId, HostId)) {
    let submitter = |op: OpId| graph.submitter[op];
    for (id, node) in graph.nodes.with_ids() {
        let awaited = match node.waits_for {
            Wait::Event(other) | Wait::InStream(other) | Wait::Call(other) => Some(other),
            Wait::Stream(_) | Wait::Op(_) => node.last_awaited.map(submitter),
            Wait::Device(_) | Wait::Nothing => None,
        };
        awaited.into_iter().chain(node.woken_by).for_each(|other| each(id, other));
    }
    for edge in graph.follows.iter().flatten() {
        each(submitter(edge.to), submitter(edge.from));
    }
}
