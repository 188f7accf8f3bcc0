//! What a step is, and the state in which steps are planned.

use std::collections::{HashMap, HashSet};

use crate::{
    base::keyword::Keyword,
    experiment::{
        kernels::Kernels,
        keys::{self, Key, Kind},
        limits::{self, Budget},
        node::{Field, Fields},
        scope::Scope,
        source::{Checked, problem},
        streams::Streams,
    },
    plan::{Action, BufferId, Builder, KernelId, Task},
    trace::{EventId, OpId, ProcessId, StreamId, StreamKind, ThreadId},
};

/// A kind of step: all that the reader, the schema and the planner know of it.
#[derive(Debug)]
pub struct Verb {
    /// The key that says what the step does.
    pub key: Key,
    /// The keys that go with it, besides `when`.
    pub options: &'static [Key],
    /// Whether it may stand among a graph's steps.
    pub can_be_captured: bool,
    pub plan: fn(&mut Planner<'_>, &Step) -> Checked<()>,
}

impl Verb {
    pub fn keys(&self) -> Vec<Key> {
        let mut keys = vec![self.key.required()];
        keys.extend(self.options);
        keys.push(keys::WHEN);
        keys
    }

    pub fn has_steps(&self) -> bool {
        self.options.iter().any(|key| matches!(key.kind, Kind::Steps))
    }
}

#[derive(Debug)]
pub struct Step {
    pub verb: &'static Verb,
    /// The value of the verb's own key.
    pub subject: Field,
    pub fields: Fields,
    pub steps: Vec<Step>,
    pub line: u32,
}

impl Step {
    /// What tells it from the file's other steps, even from those on its line.
    pub(super) fn place(&self) -> usize {
        self.subject.span.start
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Allocation {
    pub buffer: BufferId,
    /// The stream that allocated it, for pool memory.
    pub stream: Option<StreamId>,
}

/// What names mean at one point of one thread. A thread sees what was bound before it was
/// released, and its parent sees what it bound once it is joined.
#[derive(Clone, Default)]
pub(super) struct Bindings {
    pub events: HashMap<String, EventId>,
    pub buffers: HashMap<String, Allocation>,
    /// The cold kernels that have been looked up.
    pub loaded: Vec<KernelId>,
}

/// Unrolls the steps of one case into a plan.
pub struct Planner<'a> {
    pub builder: Builder,
    pub streams: Streams,
    pub budget: Budget,
    pub(super) kernels: Kernels<'a>,
    pub(super) params: &'a Scope,
    /// The params, and the indices of the loops around the current step.
    pub(super) scope: Scope,
    pub(super) bindings: Bindings,
    pub(super) freed: HashSet<BufferId>,
    pub(super) stamped_blocks: u64,
    /// How many `threads` and `processes` are around the current step.
    pub(super) fork_depth: usize,
    pub(super) threads_by_name: HashMap<(ProcessId, String), ThreadId>,
    pub(super) holds_lock: bool,
    /// For each `job` with a rate, by its place: how many seconds its arrivals take on average.
    pub(super) arrival_seconds: HashMap<usize, f64>,
    pub(super) arrivals: u64,
}

impl<'a> Planner<'a> {
    pub fn new(
        builder: Builder,
        params: &'a Scope,
        kernels: Kernels<'a>,
        streams: Streams,
        budget: Budget,
    ) -> Self {
        Self {
            builder,
            streams,
            budget,
            kernels,
            params,
            scope: params.clone(),
            bindings: Bindings::default(),
            freed: HashSet::new(),
            stamped_blocks: 0,
            fork_depth: 0,
            threads_by_name: HashMap::new(),
            holds_lock: false,
            arrival_seconds: HashMap::new(),
            arrivals: 0,
        }
    }

    pub fn plan_steps(&mut self, steps: &[Step]) -> Checked<()> {
        for step in steps {
            let issued_before = self.builder.issued();
            if self.scope.admits(step.fields.get("when"))? {
                self.plan_step(step)?;
            }
            if self.builder.issued() == issued_before {
                self.budget.count_idle_step();
            }
            self.budget.check(&step.subject.span, self.builder.issued(), 0)?;
        }
        Ok(())
    }

    fn plan_step(&mut self, step: &Step) -> Checked<()> {
        if self.is_capturing() && !step.verb.can_be_captured {
            let message = format!("a `{}` step cannot be captured in a graph", step.verb.key.name);
            return problem(&step.subject.span, message, "move it out of the graph's steps");
        }
        (step.verb.plan)(self, step)
    }

    pub(super) fn is_capturing(&self) -> bool {
        self.builder.capturing().is_some()
    }

    pub(super) fn issue(&mut self, step: &Step, action: Action) {
        self.builder.issue(action, step.line);
    }

    /// Submits `task` to the step's stream.
    pub(super) fn submit(&mut self, step: &Step, task: Task) -> Checked<()> {
        let stream = self.stream_of(step)?;
        self.builder.submit(task, stream, step.line);
        Ok(())
    }

    /// The same, for a task with arrays. `per_stream` says whether one of them has a copy for each stream.
    pub(super) fn submit_with_arrays(&mut self, step: &Step, task: Task, per_stream: bool) -> Checked<OpId> {
        let stream = self.stream_of(step)?;
        let op = self.builder.submit(task, stream, step.line);
        if per_stream {
            self.builder.use_arrays_of(op, self.streams.named_after(stream));
        }
        Ok(op)
    }

    /// The stream that the step's `stream` names, or the default one.
    pub(super) fn stream_of(&mut self, step: &Step) -> Checked<StreamId> {
        if let Some(field) = step.fields.get("stream") {
            return self.stream_named(field);
        }
        match self.builder.capturing() {
            Some(origin) => Ok(origin),
            None => {
                self.streams.resolve(StreamKind::Legacy.word().to_owned(), &step.subject, &mut self.builder)
            }
        }
    }

    pub(super) fn stream_named(&mut self, field: &Field) -> Checked<StreamId> {
        let name = self.scope.text(field)?;
        self.streams.resolve(name, field, &mut self.builder)
    }

    /// The bytes that the step's `size` gives.
    pub(super) fn size_of(&self, step: &Step) -> Checked<u64> {
        let Some(size) = step.fields.get("size") else {
            let message = format!("this `{}` has no `size`", step.verb.key.name);
            return problem(&step.fields.span, message, "add `size = \"1MiB\"`");
        };
        self.scope.size(size, 1, limits::BYTES)
    }
}
