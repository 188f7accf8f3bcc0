//! The SMs, which run kernels, memsets and device copies.
//!
//! Each process has a context with its own clock, which runs only while it has the GPU. They take turns
//! in time slices. Under MPS all share one context.

mod context;
mod flows;
mod placement;

use self::{context::Context, placement::SmRange};
use super::{profile::Profile, timeline::Timeline};
use crate::{
    base::{
        ids::{Id, IdVec},
        units::Ns,
    },
    measure::outcome::Stop,
    plan::Plan,
    trace::{OpId, Preemption, ProcessId, StreamId},
};

/// A context with nothing to run gives way after this many of the usual gaps between two kernels.
const IDLE_GAPS_BEFORE_SWITCH: Ns = 4;

pub struct Sms<'a> {
    plan: &'a Plan,
    profile: &'a Profile,
    contexts: IdVec<ProcessId, Context<'a>>,
    usable: IdVec<StreamId, SmRange>,
    priorities: IdVec<OpId, i32>,
    /// The context that has the GPU, or is getting it.
    active: ProcessId,
    turn_start: Ns,
    /// Up to when the active context has been run.
    run_until: Ns,
    /// When each context was switched out with work still running.
    preempted_at: IdVec<ProcessId, Option<Ns>>,
}

impl<'a> Sms<'a> {
    pub fn new(plan: &'a Plan, profile: &'a Profile) -> Result<Self, Stop> {
        let count = if plan.environment.mps { 1 } else { plan.processes() as usize };
        Ok(Self {
            plan,
            profile,
            contexts: (0..count).map(|_| Context::new(plan, profile)).collect(),
            usable: placement::usable_sms(plan, &profile.device)?,
            priorities: plan.priorities(),
            active: ProcessId::FIRST,
            turn_start: 0,
            run_until: 0,
            preempted_at: IdVec::filled(None, count),
        })
    }

    /// The next context after the active one that has work.
    fn rival(&self) -> Option<ProcessId> {
        let count = self.contexts.len();
        let mut others = (1..count).map(|step| ProcessId::new((self.active.index() + step) % count));
        others.find(|&other| !self.contexts[other].is_idle())
    }

    /// When the active context gives way: at the end of its slice, or soon after it has nothing to run.
    fn switch_time(&self) -> Option<Ns> {
        self.rival()?;
        let context = &self.contexts[self.active];
        let latencies = &self.profile.device_ns;
        let mut time = self.turn_start + latencies.time_slice;
        if context.is_idle() {
            let idle_since = self.run_until - context.idle_for();
            time = time.min(idle_since + IDLE_GAPS_BEFORE_SWITCH * latencies.gap);
        }
        Some(time.max(self.run_until))
    }

    pub fn next_change(&self) -> Option<Ns> {
        let own = self.contexts[self.active].time_to_change().map(|time| self.run_until + time);
        own.into_iter().chain(self.switch_time()).min()
    }

    /// A measure of the work that the last step took.
    pub fn effort(&self) -> usize {
        self.contexts[self.active].effort()
    }

    fn catch_up(&mut self, now: Ns) {
        if now > self.run_until {
            self.contexts[self.active].advance(now - self.run_until);
            self.run_until = now;
        }
    }

    pub fn arrive(&mut self, op: OpId, timeline: &mut Timeline) {
        self.catch_up(timeline.now);
        let stream = self.plan.ops[op].stream;
        let owner =
            if self.plan.environment.mps { ProcessId::FIRST } else { self.plan.streams[stream].process };
        self.contexts[owner].add(op, self.usable[stream], self.priorities[op], timeline.now);
        if owner == self.active && timeline.now >= self.turn_start {
            self.contexts[owner].place_blocks(timeline, 0);
        }
    }

    /// Makes the change of [`Self::next_change`], which is due now, and adds what ends to `ended`.
    pub fn step(&mut self, timeline: &mut Timeline, ended: &mut Vec<OpId>) {
        self.catch_up(timeline.now);
        let is_switch_due = self.switch_time() == Some(timeline.now);
        self.contexts[self.active].settle(timeline, ended);
        if is_switch_due && let Some(next) = self.rival() {
            self.switch_to(next, timeline);
        }
    }

    fn switch_to(&mut self, next: ProcessId, timeline: &mut Timeline) {
        if !self.contexts[self.active].is_idle() {
            self.preempted_at[self.active] = Some(timeline.now);
        }
        self.active = next;
        self.turn_start = timeline.now + self.profile.device_ns.context_switch;
        self.run_until = self.turn_start;
        if let Some(start) = self.preempted_at[next].take() {
            timeline.preemptions.push(Preemption { process: next, start, end: self.turn_start });
        }
    }
}
