//! A plan with its own times: what a fix changes, and the model runs.

use crate::{
    backend::model::{
        Profile,
        timings::{CallTiming, Timings},
    },
    base::units::Ns,
    hardware::variables::CONNECTIONS,
    plan::{Action, Plan},
    trace::CallId,
};

/// The action of a call that only takes time.
pub const NO_ACTION: Action = Action::HostWork { duration: 0 };

/// Its operations have the ids of the trace's. Its calls do not, and no fix adds or removes one.
#[derive(Clone)]
pub struct Replay {
    pub plan: Plan,
    pub timings: Timings,
    /// What the trace has in pageable memory has been pinned.
    pub is_pinned: bool,
    /// The host sets the pace, and its times have a profiler's unknown cost in them.
    pub is_inflated: bool,
}

impl Replay {
    pub fn span(&self, profile: &Profile) -> Option<Ns> {
        profile.replay(&self.plan, &self.timings)
    }

    pub fn use_queues(&mut self, connections: u32) {
        self.plan.environment.variables.insert(CONNECTIONS.to_owned(), connections.to_string());
        self.timings.skips_queues = false;
    }

    /// Makes a call do nothing and take no time. The host's own time before it stays.
    pub fn drop_call(&mut self, call: CallId) {
        self.plan.calls[call].action = NO_ACTION;
        let timing = &mut self.timings.calls[call];
        *timing = CallTiming { lead: timing.lead, ..CallTiming::default() };
    }

    /// Makes a call return once it has been issued, which takes at most `cost`.
    pub fn make_asynchronous(&mut self, call: CallId, cost: Ns) {
        let timing = &mut self.timings.calls[call];
        *timing = CallTiming { lead: timing.lead, cost: timing.cost.min(cost), ..CallTiming::default() };
    }
}
