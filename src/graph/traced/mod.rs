//! A trace as a plan, in which every call and operation keeps its own time.
//!
//! [`runs`] finds each operation's length alone, [`sequence`] puts the calls in order, [`reader`] turns
//! them into [`steps`], and this puts the plan together. A wait that none of the model's rules explains
//! stays as that operation's own latency.

mod clues;
mod feeding;
mod reader;
mod runs;
mod sequence;
mod shares;
mod steps;
mod tails;
mod threads;
mod usual;

use std::collections::HashSet;

use self::{
    clues::Clues,
    reader::Reader,
    steps::{Provenance, Steps},
};
pub use self::{
    feeding::waits_for_loader,
    usual::{JITTER, Usual, leads},
};
use super::{hardware::Hardware, replay::Replay};
use crate::{
    backend::model::{Profile, timings::Timings},
    base::{ids::IdVec, units::Ns},
    hardware::variables::{CONNECTIONS, MOST_CONNECTIONS},
    plan::{Action, Environment},
    trace::{Activity, Call, CallId, Cause, OpId, StreamId, Trace, intervals::peak},
};

/// Two replays agree if their spans differ by no more than one part in this many.
const SAME_SPAN_PART: Ns = 1000;

pub struct Traced<'a> {
    pub trace: &'a Trace,
    pub hardware: &'a Hardware,
    /// For the model, when it runs the replay.
    pub profile: Profile,
    pub replay: Replay,
    pub usual: Usual,
    /// The host's usual time between two calls, and the shortest that is work of its own.
    pub usual_lead: Ns,
    pub long_stretch: Ns,
    pub unexplained: Ns,
    /// The operations that waited for a work queue or for their kernel to load.
    pub kept_waits: Vec<(OpId, Cause)>,
    calls: IdVec<CallId, Provenance>,
}

impl<'a> Traced<'a> {
    /// `sleeping` names the kernels that are known to take room and nothing else.
    pub fn new(trace: &'a Trace, hardware: &'a Hardware, sleeping: &[&str]) -> Self {
        let activity = Activity::new(trace);
        let usual = Usual::new(&activity, &hardware.profile);
        let sleeping = trace.names.iter().map(|name| sleeping.contains(&name.as_str())).collect();
        let runs = runs::runs(trace, &hardware.profile, &sleeping);
        let clues = Clues::new(&activity);
        let sequence = sequence::in_order(&activity);
        let read = Reader::new(&activity, &runs, &clues, usual, &sequence).read();

        let mut timings = Timings { ops: read.ops, edges: read.edges, ..Timings::default() };
        timings.edges.sort_unstable();
        // Each stream gets a work queue of its own. What the traced queues held up is kept as a wait.
        timings.skips_queues = trace.streams.len() > MOST_CONNECTIONS as usize;
        let (plan, calls) = Steps::into_plan(read.steps, trace, environment(trace), &mut timings);
        let mut leads = Vec::new();
        for (call, timing) in timings.calls.with_ids() {
            let is_launch = calls[call].begins_call && matches!(plan.calls[call].action, Action::Submit(_));
            if is_launch && !is_own_code(timing.lead, calls[call], trace) {
                leads.push(timing.lead);
            }
        }
        let (usual_lead, long_stretch) = usual::leads(leads);
        let mut traced = Self {
            trace,
            hardware,
            profile: replay_profile(trace, hardware),
            replay: Replay { plan, timings, is_pinned: false, is_inflated: false },
            usual,
            usual_lead,
            long_stretch,
            unexplained: read.unexplained,
            kept_waits: clues.kept_waits,
            calls,
        };
        traced.share_queues();
        traced
    }

    /// Work queues that held nothing up may still limit what a fix gains. So the replay gets the trace's own
    /// number of them, provided that it then runs as before.
    fn share_queues(&mut self) {
        let usual = Environment { mps: self.replay.plan.environment.mps, ..Environment::default() };
        let connections = self.trace.connections.unwrap_or(usual.connections());
        let busy_streams: HashSet<StreamId> = self.trace.ops.iter().map(|op| op.stream).collect();
        let has_waited = self.kept_waits.iter().any(|&(_, cause)| cause == Cause::WorkQueue);
        if has_waited || busy_streams.len() <= connections as usize {
            return;
        }

        let mut shared = self.replay.clone();
        shared.use_queues(connections);
        if let (Some(before), Some(after)) = (self.replay.span(&self.profile), shared.span(&self.profile))
            && SAME_SPAN_PART * (after - before).abs() <= before
        {
            self.replay = shared;
        }
    }

    /// Whether the replay has fewer work queues than it could, for more streams.
    pub fn shares_queues(&self) -> bool {
        self.replay.plan.environment.connections() < MOST_CONNECTIONS
    }

    /// The traced call that a call of the plan is, or is a part of.
    pub fn origin(&self, call: CallId) -> Option<&'a Call> {
        self.calls[call].origin.map(|origin| &self.trace.calls[origin])
    }

    pub fn begins_traced_call(&self, call: CallId) -> bool {
        self.calls[call].begins_call
    }

    /// What held the host in this call, if anything did.
    pub fn held_by(&self, call: CallId) -> Option<Cause> {
        self.calls[call].held_by
    }

    pub fn op_of(&self, call: CallId) -> Option<OpId> {
        if let Action::Submit(op) = self.replay.plan.calls[call].action { Some(op) } else { None }
    }

    /// Whether the thread was busy before this call, and not waiting to be started or to be given work.
    pub fn is_lead_own_work(&self, call: CallId) -> bool {
        self.calls[call].is_lead_own_work
    }

    /// Whether the host's time before this call is more than the cost of issuing it.
    pub fn follows_long_stretch(&self, call: CallId) -> bool {
        self.is_lead_own_work(call) && self.is_long_stretch(call, self.replay.timings.calls[call].lead)
    }

    /// Whether `lead` would be one, before this call.
    pub fn is_long_stretch(&self, call: CallId, lead: Ns) -> bool {
        let is_own_code = is_own_code(lead, self.calls[call], self.trace);
        lead >= if is_own_code { usual::SHORTEST_LONG_STRETCH } else { self.long_stretch }
    }

    /// What the trace says that the host was doing before this call.
    pub fn host_work_before(&self, call: CallId) -> Option<&'a Call> {
        self.calls[call].host_work.map(|work| &self.trace.calls[work])
    }
}

/// Whether the trace names the program's own code in the time before a call.
fn is_own_code(lead: Ns, call: Provenance, trace: &Trace) -> bool {
    let work = call.host_work.map(|work| &trace.calls[work]);
    // Work that outlasts the lead went on beside a partner thread's calls.
    work.is_some_and(|work| trace.is_own_code(work) && work.length() <= lead + JITTER)
}

fn environment(trace: &Trace) -> Environment {
    let variables = [(CONNECTIONS.to_owned(), MOST_CONNECTIONS.to_string())].into();
    Environment { variables, mps: trace.mps == Some(true) }
}

/// The traced times have in them what the profile would add between copies, and for a shared bus.
fn replay_profile(trace: &Trace, hardware: &Hardware) -> Profile {
    let mut profile = hardware.profile.clone();
    profile.device_ns.gap = 0;
    profile.gb_per_s.both_ways = profile.gb_per_s.upload + profile.gb_per_s.download;
    // A launch queue is at least as deep as the trace shows.
    let pending = trace.ops.iter().filter_map(|op| Some((trace.call(op)?.start, op.start)));
    profile.launch_queue = profile.launch_queue.max(peak(pending) as u32 + 2);
    profile
}
