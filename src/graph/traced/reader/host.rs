//! The host's side of reading: each thread's clock, and the steps that move it.

use std::collections::HashMap;

use crate::{
    backend::model::timings::CallTiming,
    base::{
        ids::{Id, IdVec},
        units::Ns,
    },
    graph::{
        replay::NO_ACTION,
        traced::{
            feeding::{self, HANDOVER},
            sequence::{Entry, Sequence},
            steps::{Provenance, Step, StepId, Steps},
            usual::SURELY_LONG_STRETCH,
        },
    },
    plan::Action,
    trace::{CallId, CallKind, Cause, OpId, ThreadId, Trace, intervals::Interval},
};

/// A thread is in the background if its process's busiest makes this many times as many calls.
const BACKGROUND_RATIO: usize = 8;
/// Only so many of those are examined for whether they feed the busiest.
const MOST_PRODUCERS: usize = 8;

/// What a call waits for: an operation, or else what its action does.
#[derive(Clone, Copy)]
pub struct Wait {
    pub op: Option<OpId>,
    pub until: Ns,
}

#[derive(Clone, Default)]
struct Thread {
    /// When its last step ended.
    clock: Ns,
    /// Its last step, and the one before.
    last_steps: [Option<StepId>; 2],
    host_work: Option<CallId>,
    /// For a thread in the background, the one whose pace it keeps.
    paced_by: Option<ThreadId>,
    /// The thread that it keeps waiting for, as for the next item of a queue.
    fed_by: Option<ThreadId>,
}

pub struct Host<'a> {
    trace: &'a Trace,
    pub steps: Steps,
    threads: IdVec<ThreadId, Thread>,
    /// Of the call that is being read: its thread, and when its next step starts.
    thread: ThreadId,
    start: Ns,
    provenance: Provenance,
    /// When the job that a call waited for was due, from the start of the trace.
    arrivals: HashMap<CallId, Ns>,
    waits_for_loader: Vec<CallId>,
    /// When the trace starts.
    origin: Ns,
}

impl<'a> Host<'a> {
    pub fn new(trace: &'a Trace, sequence: &Sequence) -> Self {
        let start = trace.extent().0;
        let mut threads: IdVec<ThreadId, Thread> =
            IdVec::filled(Thread { clock: start, ..Thread::default() }, trace.threads.len() + 1);
        for (rank, (thread, busiest)) in background_threads(trace, sequence).into_iter().rev().enumerate() {
            if rank < MOST_PRODUCERS && feeding::feeds(trace, thread, busiest) {
                threads[busiest].fed_by = Some(thread);
            } else {
                threads[thread].paced_by = Some(busiest);
            }
        }
        let thread = trace.threads.next_id();
        let arrivals = trace.arrival_times().map(|(arrival, time)| (arrival.call, time - start)).collect();
        Self {
            trace,
            steps: Steps::default(),
            threads,
            thread,
            start,
            provenance: Provenance::default(),
            arrivals,
            waits_for_loader: feeding::waits_for_loader(trace),
            origin: start,
        }
    }

    /// When the next step of this call starts.
    pub fn now(&self) -> Ns {
        self.start
    }

    /// Submits an operation whose call the trace lacks, before any call is read. Gives the time.
    pub fn submit_before_all(&mut self, op: OpId) -> Ns {
        self.issue(Action::Submit(op), self.start, self.start);
        self.start
    }

    /// Host work is the time before the next call, and no step of its own.
    pub fn note_host_work(&mut self, entry: &Entry) {
        let calls = &self.trace.calls;
        let longest = &mut self.threads[entry.thread].host_work;
        *longest = longest
            .iter()
            .copied()
            .chain([entry.call])
            .max_by_key(|&call| calls[call].end - calls[call].start);
    }

    pub fn begin(&mut self, entry: &Entry, held_by: Option<Cause>) {
        self.thread = entry.thread;
        let start = self.trace.calls[entry.call].start;
        let host_work = self.threads[entry.thread].host_work.take();
        self.keep_pace(start);
        self.await_input(start, host_work);
        let thread = &self.threads[entry.thread];
        let has_begun = thread.last_steps[0].is_some() || host_work.is_some();
        self.start = start.max(thread.clock);
        self.provenance = Provenance {
            origin: Some(entry.call),
            begins_call: true,
            held_by,
            is_lead_own_work: has_begun && thread.paced_by.is_none(),
            host_work,
        };
    }

    /// A thread in the background that was silent for long was waiting to be given work. Its next call,
    /// at `start`, follows what the busiest thread did last.
    fn keep_pace(&mut self, start: Ns) {
        let Thread { clock, paced_by: Some(busiest), .. } = self.threads[self.thread] else { return };
        self.end_silence_after(busiest, (clock, start));
    }

    /// Lets the thread wait for a loader or a producer, if that is why it makes no call until `start`.
    fn await_input(&mut self, start: Ns, host_work: Option<CallId>) {
        let Thread { clock, fed_by, .. } = self.threads[self.thread];
        if host_work.is_some_and(|work| self.waits_for_loader.binary_search(&work).is_ok()) {
            self.start = clock;
            self.provenance = Provenance { origin: host_work, ..Provenance::default() };
            self.wait_until(Action::Arrive { at: start - self.origin }, start);
        } else if let Some(producer) = fed_by {
            self.end_silence_after(producer, (start - HANDOVER, start));
        }
    }

    /// If the thread has been silent for long at `until`, it was waiting for a step of the other that ended
    /// between these times.
    fn end_silence_after(&mut self, other: ThreadId, (since, until): Interval) {
        let clock = self.threads[self.thread].clock;
        let mut ended = self.threads[other].last_steps.into_iter().flatten();
        let last = ended.find(|&step| (since..=until).contains(&self.steps.all[step].end));
        if until - clock >= SURELY_LONG_STRETCH
            && let Some(last) = last
        {
            self.start = clock;
            self.provenance = Provenance::default();
            self.await_step(last);
        }
    }

    /// Waits until another thread has ended a step.
    pub fn await_step(&mut self, other: StepId) {
        let end = self.steps.all[other].end.max(self.start);
        let origin = self.provenance.origin.take();
        let step = self.push(NO_ACTION, CallTiming::default(), end);
        self.steps.all[step].awaits = Some(other);
        self.provenance.origin = origin;
    }

    /// A step whose action does all the waiting, which in the trace lasted until `end`.
    pub fn wait_until(&mut self, action: Action, end: Ns) {
        self.block(action, Wait { op: None, until: end }, end);
    }

    /// No fix makes a job arrive sooner.
    pub fn await_job(&mut self, call: CallId) {
        let at = self.arrivals.get(&call).copied().unwrap_or(0);
        self.wait_until(Action::Arrive { at }, self.trace.calls[call].end);
    }

    /// A step that waits for nothing.
    pub fn issue(&mut self, action: Action, takes_effect: Ns, end: Ns) {
        self.issue_and_block(action, takes_effect, Wait { op: None, until: Ns::MIN }, end);
    }

    /// A step that only waits.
    pub fn block(&mut self, action: Action, wait: Wait, end: Ns) {
        self.issue_and_block(action, self.start, wait, end);
    }

    /// If the wait outlasts the traced `end`, the thread makes that up in its time before the next calls.
    pub fn issue_and_block(&mut self, action: Action, takes_effect: Ns, wait: Wait, end: Ns) {
        let takes_effect = takes_effect.max(self.start);
        let released = takes_effect.max(wait.until);
        let tail = (end - released).max(0);
        let timing = CallTiming { lead: 0, cost: takes_effect - self.start, waits_for: wait.op, tail };
        self.push(action, timing, released + tail);
    }

    fn push(&mut self, action: Action, timing: CallTiming, end: Ns) -> StepId {
        let thread = &mut self.threads[self.thread];
        let step = self.steps.all.push(Step {
            thread: self.thread,
            action,
            awaits: None,
            timing: CallTiming { lead: self.start - thread.clock, ..timing },
            provenance: self.provenance,
            start: self.start,
            end,
        });
        thread.last_steps = [Some(step), thread.last_steps[0]];
        thread.clock = end;
        self.start = end;
        self.provenance.begins_call = false;
        step
    }
}

/// Each thread that makes few of its process's calls, with the one that makes most.
fn background_threads(trace: &Trace, sequence: &Sequence) -> Vec<(ThreadId, ThreadId)> {
    if trace.calls.iter().any(|call| call.kind == CallKind::Barrier) {
        return Vec::new();
    }
    let mut calls: IdVec<ThreadId, usize> = IdVec::filled(0, trace.threads.len());
    for entry in &sequence.entries {
        calls[entry.thread] += 1;
    }
    let mut busiest_last: Vec<ThreadId> = trace.threads.ids().collect();
    busiest_last.sort_by_key(|&id| (trace.threads[id].process.index(), calls[id]));
    let mut background = Vec::new();
    for process in busiest_last.chunk_by(|&a, &b| trace.threads[a].process == trace.threads[b].process) {
        let busiest = process[process.len() - 1];
        for &thread in process {
            if calls[thread] > 0 && BACKGROUND_RATIO * calls[thread] < calls[busiest] {
                background.push((thread, busiest));
            }
        }
    }
    background
}
