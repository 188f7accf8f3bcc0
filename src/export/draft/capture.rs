//! The fix `graph`: the work between two waits of the host becomes one graph.

use std::{
    collections::{BTreeSet, HashSet},
    mem,
};

use super::{
    script::Script,
    step::{Entry, Event, LONG_PAUSE, Step},
};
use crate::{
    base::{ids::IdVec, units::Ns},
    graph::{Fix, GRAPH_LAUNCH_IN_LAUNCHES, LEAST_KERNELS},
    trace::{OpId, Stream, StreamId, StreamKind, Trace},
};

pub struct Capture<'a> {
    pub trace: &'a Trace,
    pub script: &'a Script,
    /// The trace's, and those that other fixes added.
    pub streams: &'a IdVec<StreamId, Stream>,
    /// All that the variant makes. A step that one of them removes ends no graph.
    pub fixes: &'a HashSet<Fix>,
}

impl Capture<'_> {
    pub fn lane(&self, entries: &[Entry]) -> Vec<Entry> {
        let Some(stream) = self.launch_stream(entries) else { return entries.to_vec() };
        // Streams that nothing orders keep graphs of their own. Otherwise all go through one.
        let is_unordered = |entry: &Entry| match entry.step {
            Step::Record { .. } | Step::Wait { .. } | Step::Graph { .. } => false,
            ref step => step.work_stream().is_none_or(|stream| !self.streams[stream].kind.is_fenced()),
        };
        let origin = Some(stream).filter(|_| !entries.iter().all(is_unordered));

        let mut captured = Vec::new();
        let mut run = Vec::new();
        for mut entry in entries.iter().cloned() {
            if self.fixes.contains(&Fix::HostWork) {
                entry.own_work = 0;
            }
            let fits = self.fits(&entry.step);
            if !fits
                || entry.own_work > 0
                || entry.pause >= LONG_PAUSE
                || (origin.is_none() && leaves_stream(&run, &entry))
            {
                self.end_run(mem::take(&mut run), origin, &mut captured);
            }
            if fits {
                run.push(entry);
            } else {
                captured.push(outside_graphs(entry, origin));
            }
        }
        self.end_run(run, origin, &mut captured);
        captured
    }

    fn end_run(&self, run: Vec<Entry>, origin: Option<StreamId>, captured: &mut Vec<Entry>) {
        let is_kernel =
            |entry: &&Entry| matches!(entry.step, Step::Submit { op, .. } if self.trace.ops[op].is_kernel());
        let is_worth_it = run.iter().filter(is_kernel).count() >= LEAST_KERNELS;
        match origin.or(run.iter().find_map(|entry| entry.step.work_stream()).filter(|_| is_worth_it)) {
            Some(origin) => captured.extend(self.graph(run, origin)),
            None => captured.extend(run),
        }
    }

    fn is_legacy(&self, stream: StreamId) -> bool {
        self.streams[stream].kind == StreamKind::Legacy
    }

    /// The legacy stream if it has work, since it can be no other branch of a graph.
    fn launch_stream(&self, entries: &[Entry]) -> Option<StreamId> {
        let used = entries.iter().filter_map(|entry| entry.step.work_stream());
        used.min_by_key(|&stream| !self.is_legacy(stream))
    }

    /// A graph holds nothing that the host waits for.
    fn fits(&self, step: &Step) -> bool {
        let no_sync = self.fixes.contains(&Fix::NoSync);
        match *step {
            Step::Submit { op, blocking, .. } => {
                let is_pinned =
                    self.fixes.contains(&Fix::Pinned) || (no_sync && self.script.reads.contains(&op));
                let is_staged = self.trace.ops[op].is_pageable() && !is_pinned;
                !is_staged && (no_sync || !blocking)
            }
            Step::Graph { .. } | Step::Record { .. } | Step::Wait { .. } | Step::Stall { .. } => true,
            Step::SyncDevice | Step::SyncStream(_) | Step::SyncEvent(_) => no_sync,
            Step::Free | Step::Memory(_) => self.fixes.contains(&Fix::NoFree),
            Step::Load(_) => self.fixes.contains(&Fix::Preloaded),
        }
    }

    /// The launch of a graph that does what `run` does.
    fn graph(&self, run: Vec<Entry>, origin: StreamId) -> Option<Entry> {
        let Entry { mut pause, own_work, .. } = *run.first()?;
        if pause < LONG_PAUSE {
            // Finding its way to the first kernel is part of what a framework does to issue them.
            pause = pause.min(self.script.usual_pause);
        }

        // To launch it takes as long as the replay has it.
        let launches = run.iter().filter(|entry| entry.step.work_stream().is_some()).count().max(1);
        let issuing: Ns = run.iter().skip(1).map(|entry| entry.pause).sum();
        pause = pause.max((GRAPH_LAUNCH_IN_LAUNCHES * issuing as f64 / launches as f64) as Ns);
        let mut steps = Vec::new();
        let mut fence = Fence::default();
        for entry in run {
            match entry.step {
                Step::Submit { op, stream, .. } => {
                    if !self.fixes.contains(&Fix::NonBlocking) {
                        steps.extend(fence.edges_to(op, stream, self.streams[stream].kind));
                    }
                    steps.push(Step::Submit { op, stream, blocking: false });
                }
                Step::Graph { steps: inner, .. } => steps.extend(inner),
                // Such as the events that time a program. With no work there, they order nothing.
                Step::Record { stream, .. } | Step::Wait { stream, .. }
                    if self.is_legacy(stream) && stream != origin => {}
                Step::Record { .. } | Step::Wait { .. } | Step::Stall { .. } => steps.push(entry.step),
                // Another of the variant's fixes removes these.
                Step::SyncDevice
                | Step::SyncStream(_)
                | Step::SyncEvent(_)
                | Step::Free
                | Step::Memory(_)
                | Step::Load(_) => {}
            }
        }
        if !steps.iter().any(|step| matches!(step, Step::Submit { .. })) {
            steps.clear();
        }
        Some(Entry { pause, own_work, step: Step::Graph { stream: origin, steps } })
    }
}

/// The stream or event that a step named is now a part of the graphs in `origin`.
fn outside_graphs(entry: Entry, origin: Option<StreamId>) -> Entry {
    let Some(origin) = origin else { return entry };
    let step = match entry.step {
        Step::Submit { op, blocking, .. } => Step::Submit { op, stream: origin, blocking },
        Step::SyncStream(_) | Step::SyncEvent(_) => Step::SyncStream(origin),
        other => other,
    };
    Entry { step, ..entry }
}

/// Whether an entry's work goes to another stream than a graph's worth of launches before it.
fn leaves_stream(run: &[Entry], entry: &Entry) -> bool {
    let Some(next) = entry.step.work_stream() else { return false };
    let last: Vec<StreamId> =
        run.iter().rev().filter_map(|entry| entry.step.work_stream()).take(LEAST_KERNELS).collect();
    last.len() == LEAST_KERNELS && last[0] != next && last.iter().all(|&stream| stream == last[0])
}

/// The legacy stream's fence, as edges. A graph has none, and would seem to gain what `non_blocking` does.
#[derive(Default)]
struct Fence {
    /// The last op of the legacy stream, and whether an event is recorded behind it.
    legacy: Option<(OpId, StreamId)>,
    is_recorded: bool,
    /// The blocking streams that have had work since.
    active: BTreeSet<StreamId>,
}

impl Fence {
    fn edges_to(&mut self, op: OpId, stream: StreamId, kind: StreamKind) -> Vec<Step> {
        let mut steps = Vec::new();
        if kind == StreamKind::Legacy {
            for other in mem::take(&mut self.active) {
                let event = Event::Fence(op, other);
                steps.push(Step::Record { event, stream: other });
                steps.push(Step::Wait { event, stream });
            }
            self.legacy = Some((op, stream));
            self.is_recorded = false;
        } else if kind.is_fenced() && !self.active.contains(&stream) {
            self.active.insert(stream);
            if let Some((before, legacy)) = self.legacy {
                let event = Event::Fence(before, legacy);
                if !self.is_recorded {
                    steps.push(Step::Record { event, stream: legacy });
                    self.is_recorded = true;
                }
                steps.push(Step::Wait { event, stream });
            }
        }
        steps
    }
}
