//! The copy engines: one for each direction, which runs a copy to its end, and a bus that they share.

use std::collections::{HashMap, VecDeque};

use super::{
    profile::Profile,
    timeline::{Due, EngineId, Timeline},
};
use crate::{
    base::{
        ids::{Id, IdVec},
        units::Ns,
    },
    plan::{Plan, Task},
    trace::{Cause, Direction, OpId, StreamId},
};

#[derive(Default, Clone)]
struct Engine {
    waiting: VecDeque<OpId>,
    /// From taking a copy until it is free for the next.
    is_taken: bool,
    last_stream: Option<StreamId>,
    running: Option<RunningCopy>,
}

#[derive(Clone)]
struct RunningCopy {
    op: OpId,
    /// The time that it still needs if it has the bus to itself.
    time_left: f64,
    is_pinned: bool,
}

/// The part of an upload from pageable memory that its call put in the staging buffer.
pub struct Staged {
    pub bytes: u64,
    pub done_at: Ns,
}

pub struct CopyEngines<'a> {
    plan: &'a Plan,
    profile: &'a Profile,
    /// For uploads, and for downloads.
    engines: IdVec<EngineId, Engine>,
    staged: HashMap<OpId, Staged>,
    /// The share of its own rate at which each copy has run since `pace_since`.
    pace: f64,
    pace_since: Ns,
    /// Counts the changes of pace. An end that was scheduled before the last one is void.
    version: u32,
}

impl<'a> CopyEngines<'a> {
    pub fn new(plan: &'a Plan, profile: &'a Profile) -> Self {
        let engines = IdVec::filled(Engine::default(), 2);
        Self { plan, profile, engines, staged: HashMap::new(), pace: 0.0, pace_since: 0, version: 0 }
    }

    pub fn note_staged(&mut self, op: OpId, staged: Staged) {
        self.staged.insert(op, staged);
    }

    pub fn arrive(&mut self, op: OpId, direction: Direction, timeline: &mut Timeline) {
        let has_own_engine = direction == Direction::D2h && self.profile.copy_engines > 1;
        let engine = EngineId::new(usize::from(has_own_engine));
        self.engines[engine].waiting.push_back(op);
        if !self.engines[engine].is_taken {
            self.start_next(engine, timeline);
        }
    }

    pub fn start_next(&mut self, engine: EngineId, timeline: &mut Timeline) {
        let next = self.take_next(engine);
        self.engines[engine].is_taken = next.is_some();
        let Some(op) = next else { return };
        let Task::Copy { direction, bytes, pageable, .. } = self.plan.ops[op].task else { return };
        self.engines[engine].last_stream = Some(self.plan.ops[op].stream);
        let latency = self.profile.device_ns.copy as f64;
        let time_left = match self.staged.remove(&op) {
            Some(staged) => self.staged_upload_time(bytes, &staged, timeline.now) + latency,
            None => bytes as f64 / self.rate(direction, pageable) + latency,
        };
        timeline.start_after_waiting(op, Cause::CopyEngine);
        self.catch_up(timeline.now);
        self.engines[engine].running = Some(RunningCopy { op, time_left, is_pinned: !pageable });
        self.schedule_ends(timeline);
    }

    /// An engine stays with a stream for as long as that has a copy ready.
    fn take_next(&mut self, engine: EngineId) -> Option<OpId> {
        let Engine { waiting, last_stream, .. } = &mut self.engines[engine];
        let of_same_stream = waiting.iter().rposition(|&op| Some(self.plan.ops[op].stream) == *last_stream);
        waiting.remove(of_same_stream.unwrap_or(0))
    }

    /// In bytes a nanosecond, which are gigabytes a second.
    fn rate(&self, direction: Direction, pageable: bool) -> f64 {
        let rates = &self.profile.gb_per_s;
        match (direction, pageable) {
            (Direction::H2d, _) => rates.upload,
            (_, true) => rates.pageable_download,
            (_, false) => rates.download,
        }
    }

    fn staged_upload_time(&self, bytes: u64, staged: &Staged, now: Ns) -> f64 {
        let rates = &self.profile.gb_per_s;
        let first_part = (staged.done_at - now).max(0) as f64;
        let rest = (bytes - staged.bytes) as f64 / rates.pageable_upload;
        (first_part + rest).max(bytes as f64 / rates.upload)
    }

    /// Gives the copy that has ended, unless this end is void.
    pub fn end_copy(&mut self, engine: EngineId, version: u32, timeline: &mut Timeline) -> Option<OpId> {
        if version != self.version {
            return None;
        }
        self.catch_up(timeline.now);
        let ended = self.engines[engine].running.take();
        self.schedule_ends(timeline);
        let op = ended?.op;
        timeline.ops[op].end = timeline.now;
        Some(op)
    }

    pub fn free_soon(&self, engine: EngineId, timeline: &mut Timeline) {
        timeline.schedule_in(self.profile.device_ns.gap, Due::EngineIsFree(engine));
    }

    fn catch_up(&mut self, now: Ns) {
        let done = (now - self.pace_since) as f64 * self.pace;
        for copy in self.engines.iter_mut().filter_map(|engine| engine.running.as_mut()) {
            copy.time_left -= done;
        }
        self.pace_since = now;
    }

    /// After a copy has started or ended: works out anew when those that run will end.
    fn schedule_ends(&mut self, timeline: &mut Timeline) {
        let rates = &self.profile.gb_per_s;
        let fill_the_bus =
            self.engines.iter().all(|engine| engine.running.as_ref().is_some_and(|copy| copy.is_pinned));
        self.pace =
            if fill_the_bus { (rates.both_ways / (rates.upload + rates.download)).min(1.0) } else { 1.0 };
        self.version = self.version.wrapping_add(1);
        for (id, engine) in self.engines.with_ids() {
            if let Some(copy) = &engine.running {
                let end = Due::CopyEnds { engine: id, version: self.version };
                timeline.schedule_in((copy.time_left / self.pace) as Ns, end);
            }
        }
    }
}
