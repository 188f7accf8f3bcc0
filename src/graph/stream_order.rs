//! The order that CUDA itself keeps: streams, and the legacy stream's fence.
//!
//! It depends on the order of the calls, which a fix can change among threads. So linking and scheduling
//! both ask this, each with its own idea of a node.

use std::collections::HashMap;

use super::link::EdgeKind;
use crate::{
    base::ids::IdVec,
    trace::{StreamId, StreamKind, Trace},
};

#[derive(Debug, Clone, Copy)]
pub struct StreamRole {
    pub kind: StreamKind,
    /// Numbers the process's context on the stream's device.
    pub context: usize,
}

pub fn roles(trace: &Trace) -> IdVec<StreamId, StreamRole> {
    let mut contexts = HashMap::new();
    let mut roles = IdVec::new();
    for (id, stream) in trace.streams.with_ids() {
        let next = contexts.len();
        let context = *contexts.entry((stream.process, trace.device_of(id))).or_insert(next);
        roles.push(StreamRole { kind: stream.kind, context });
    }
    roles
}

#[derive(Clone)]
struct Stream<N> {
    role: StreamRole,
    last: Option<N>,
    /// The last node of each other branch of the graph that was last launched here.
    branches: Vec<(StreamId, N)>,
    /// Whether it is in its context's lists.
    is_ahead_of_fence: bool,
    is_unsynced: bool,
}

#[derive(Clone)]
struct Context<N> {
    legacy: Option<StreamId>,
    /// The blocking streams that have been used since that was.
    ahead_of_fence: Vec<StreamId>,
    last_sync: Option<N>,
    /// The streams that have been used since that.
    unsynced: Vec<StreamId>,
}

pub struct StreamOrder<N> {
    streams: IdVec<StreamId, Stream<N>>,
    contexts: Vec<Context<N>>,
}

impl<N: Copy> StreamOrder<N> {
    pub fn new(roles: &[StreamRole]) -> Self {
        let stream = |&role| Stream {
            role,
            last: None,
            branches: Vec::new(),
            is_ahead_of_fence: false,
            is_unsynced: false,
        };
        let context =
            Context { legacy: None, ahead_of_fence: Vec::new(), last_sync: None, unsynced: Vec::new() };
        let contexts = roles.iter().map(|role| role.context + 1).max().unwrap_or(0);
        Self { streams: roles.iter().map(stream).collect(), contexts: vec![context; contexts] }
    }

    pub fn last(&self, stream: StreamId) -> Option<N> {
        self.streams[stream].last
    }

    /// What a sync of the stream waits for.
    pub fn pending(&self, id: StreamId, mut follow: impl FnMut(N, EdgeKind)) {
        let stream = &self.streams[id];
        if let Some(last) = stream.last {
            follow(last, EdgeKind::Stream);
        }
        for &(_, branch) in &stream.branches {
            follow(branch, EdgeKind::GraphNode);
        }
        if stream.role.kind == StreamKind::Legacy {
            for &other in &self.contexts[stream.role.context].ahead_of_fence {
                self.follow_as_fence(other, &mut follow);
            }
        }
    }

    fn follow_as_fence(&self, id: StreamId, mut follow: impl FnMut(N, EdgeKind)) {
        let stream = &self.streams[id];
        for node in stream.last.into_iter().chain(stream.branches.iter().map(|&(_, node)| node)) {
            follow(node, EdgeKind::LegacyFence);
        }
    }

    /// What the stream's next action follows, whether that is work, a record or a wait. It must then be pushed.
    pub fn enter(&mut self, id: StreamId, mut follow: impl FnMut(N, EdgeKind)) {
        self.pending(id, &mut follow);
        self.streams[id].branches.clear();
        let role = self.streams[id].role;
        let context = &mut self.contexts[role.context];
        if role.kind == StreamKind::Legacy {
            for other in context.ahead_of_fence.drain(..) {
                self.streams[other].is_ahead_of_fence = false;
            }
        } else if let Some(legacy) = context.legacy.filter(|_| role.kind.is_fenced()) {
            self.follow_as_fence(legacy, follow);
        }
    }

    pub fn push(&mut self, id: StreamId, node: N) {
        let stream = &mut self.streams[id];
        let context = &mut self.contexts[stream.role.context];
        stream.last = Some(node);
        if stream.role.kind == StreamKind::Legacy {
            context.legacy = Some(id);
        } else if stream.role.kind.is_fenced() && !stream.is_ahead_of_fence {
            stream.is_ahead_of_fence = true;
            context.ahead_of_fence.push(id);
        }
        if !stream.is_unsynced {
            stream.is_unsynced = true;
            context.unsynced.push(id);
        }
    }

    /// A node of a graph that was launched in `launched_in`, whose later work waits for all the branches.
    pub fn push_graph_node(&mut self, id: StreamId, launched_in: StreamId, node: N) {
        self.push(id, node);
        if id != launched_in {
            let branches = &mut self.streams[launched_in].branches;
            branches.retain(|&(branch, _)| branch != id);
            branches.push((id, node));
        }
    }

    /// What a sync of the stream's whole device waits for. [`Self::synced`] must follow.
    pub fn drain_device(&mut self, of: StreamId, mut follow: impl FnMut(N)) {
        let context = &mut self.contexts[self.streams[of].role.context];
        context.last_sync.into_iter().for_each(&mut follow);
        for id in context.unsynced.drain(..) {
            self.streams[id].is_unsynced = false;
            self.streams[id].last.into_iter().for_each(&mut follow);
        }
    }

    /// `node` stands for all that was drained, which another thread's sync may still have to wait for.
    pub fn synced(&mut self, of: StreamId, node: Option<N>) {
        self.contexts[self.streams[of].role.context].last_sync = node;
    }
}
