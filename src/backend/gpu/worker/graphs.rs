//! Captures a planned graph.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use super::prepared::{Captured, ColdKernels, Prepared};
use crate::{
    cuda::{
        self, Event, Stream,
        activity::{NodeIndex, Tracer},
    },
    plan::{self, Action, Build, GraphId},
    trace::{EventId, OpId, StreamId},
};

/// Captures on streams of its own, since the default ones cannot be captured. Every branch forks at
/// the graph's start and joins at its end.
pub fn capture(prepared: &Prepared, id: GraphId, tracer: Option<&Tracer>) -> cuda::Result<Captured> {
    let Prepared { plan, context, .. } = prepared;
    let graph = &plan.graphs[id];
    let capture = Capture::new(prepared, graph)?;
    capture.run_each_product()?;
    let mut last_nodes = Vec::new();
    let issue = || capture.issue(tracer, &mut last_nodes);
    let source = context.capture(&capture.origin, issue)?;

    let (build, first) = plan.executable(id);
    let is_made_now = build != Build::Instantiate && first == id;
    let executable = is_made_now.then(|| context.instantiate(&source, graph.node_priority)).transpose()?;
    Ok(Captured { executable, source: (build != Build::Once).then_some(source), last_nodes })
}

struct Branch {
    stream: Stream,
    join: Event,
}

/// The streams and events that last only for the capture.
struct Capture<'a> {
    prepared: &'a Prepared,
    graph: &'a plan::Graph,
    events: HashMap<EventId, Event>,
    branches: HashMap<StreamId, Branch>,
    fork: Event,
    origin: Stream,
}

impl<'a> Capture<'a> {
    fn new(prepared: &'a Prepared, graph: &'a plan::Graph) -> cuda::Result<Self> {
        let context = prepared.context;
        let origin = context.non_blocking_stream(0)?;
        let fork = context.plain_event()?;
        let mut capture =
            Self { prepared, graph, events: HashMap::new(), branches: HashMap::new(), fork, origin };

        for &node in &graph.nodes {
            let planned = capture.planned_stream(node);
            if let Entry::Vacant(entry) = capture.branches.entry(planned) {
                let stream = context.non_blocking_stream(prepared.plan.streams[planned].priority)?;
                entry.insert(Branch { stream, join: context.plain_event()? });
            }
            if let Action::Record { event, .. } = node {
                capture.events.insert(event, context.plain_event()?);
            }
        }
        Ok(capture)
    }

    fn planned_stream(&self, node: Action) -> StreamId {
        self.prepared.plan.stream_of(node).unwrap_or(self.graph.stream)
    }

    /// At its first product of a kind cuBLAS loads modules, and may make calls that a capture forbids.
    fn run_each_product(&self) -> cuda::Result {
        let Prepared { plan, context, .. } = self.prepared;
        let mut seen = HashSet::new();
        for op in self.graph.ops() {
            if plan.kernel(&plan.ops[op]).is_some_and(|kernel| kernel.is_gemm() && seen.insert(kernel)) {
                // SAFETY: it has ended when the sync returns.
                unsafe { self.prepared.submit(op, &self.origin, &ColdKernels::new())? };
                context.sync_stream(&self.origin)?;
            }
        }
        Ok(())
    }

    fn issue(&self, tracer: Option<&Tracer>, last_nodes: &mut Vec<Option<NodeIndex>>) -> cuda::Result {
        let context = self.prepared.context;
        context.record(&self.fork, &self.origin)?;
        for branch in self.branches.values() {
            context.wait(&self.fork, &branch.stream)?;
        }

        for &node in &self.graph.nodes {
            let stream = &self.branches[&self.planned_stream(node)].stream;
            self.issue_node(node, stream)?;
            if let (Action::Submit(_), Some(tracer)) = (node, tracer) {
                last_nodes.push(tracer.last_node(context, stream)?);
            }
        }

        for branch in self.branches.values() {
            context.record(&branch.join, &branch.stream)?;
            context.wait(&branch.join, &self.origin)?;
        }
        Ok(())
    }

    fn issue_node(&self, node: Action, stream: &Stream) -> cuda::Result {
        let context = self.prepared.context;
        match node {
            Action::Record { event, .. } => context.record(&self.events[&event], stream),
            Action::Wait { event, .. } => context.wait(&self.events[&event], stream),
            Action::Submit(op) => self.submit_with_timers(op, stream),
            // A plan puts none of these in a graph.
            Action::Graph { .. }
            | Action::SyncDevice
            | Action::SyncStream { .. }
            | Action::SyncEvent { .. }
            | Action::Alloc { .. }
            | Action::Free { .. }
            | Action::Rebuild { .. }
            | Action::LookUp { .. }
            | Action::HostWork { .. }
            | Action::Set(_)
            | Action::Lock(_)
            | Action::Unlock(_)
            | Action::Arrive { .. }
            | Action::Signal(_)
            | Action::Await { .. } => Ok(()),
        }
    }

    fn submit_with_timers(&self, op: OpId, stream: &Stream) -> cuda::Result {
        let context = self.prepared.context;
        let timers = &self.prepared.packed.timers[op];
        if let Some(before) = &timers.before {
            context.record_as_node(before, stream)?;
        }
        // SAFETY: the op is only captured. It runs when a trial of `prepared` launches the graph.
        unsafe { self.prepared.submit(op, stream, &ColdKernels::new())? };
        if let Some(after) = &timers.after {
            context.record_as_node(after, stream)?;
        }
        Ok(())
    }
}
