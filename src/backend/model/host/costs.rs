//! How long each call takes the host when nothing holds it.

use super::memory::allocation_time;
use crate::{
    backend::model::profile::{HostCosts, Profile},
    base::{ids::IdVec, units::Ns},
    hardware::variables::MODULE_LOADING,
    plan::{Action, Build, Graph, GraphCall, GraphId, Op, Plan, Task},
    trace::StreamId,
};

pub struct CallCosts<'a> {
    plan: &'a Plan,
    costs: &'a HostCosts,
    has_had_launch: IdVec<StreamId, bool>,
    pub loads_lazily: bool,
}

impl<'a> CallCosts<'a> {
    pub fn new(plan: &'a Plan, profile: &'a Profile) -> Self {
        Self {
            plan,
            costs: &profile.host_ns,
            has_had_launch: IdVec::filled(false, plan.streams.len()),
            loads_lazily: plan.environment.variables.get(MODULE_LOADING).is_none_or(|mode| mode != "EAGER"),
        }
    }

    /// The cost of a call that is being made.
    pub fn charge(&mut self, action: Action) -> Ns {
        match action {
            Action::Submit(op) => self.charge_submit(&self.plan.ops[op]),
            Action::Graph { graph } => self.graph_launch(&self.plan.graphs[graph]) + self.upload(graph),
            Action::Rebuild { graph, call } => self.rebuild(&self.plan.graphs[graph], call),
            Action::Alloc { buffer, .. } => allocation_time(&self.plan.buffers[buffer], self.costs),
            Action::LookUp { .. } if self.loads_lazily => self.costs.load_kernel,
            Action::HostWork { duration } => duration,
            Action::Signal(_)
            | Action::Await { .. }
            | Action::Lock(_)
            | Action::Unlock(_)
            | Action::Arrive { .. } => 0,
            Action::Record { .. }
            | Action::Wait { .. }
            | Action::SyncDevice
            | Action::SyncStream { .. }
            | Action::SyncEvent { .. }
            | Action::Free { .. }
            | Action::Set(_)
            | Action::LookUp { .. } => self.costs.event,
        }
    }

    fn charge_submit(&mut self, op: &Op) -> Ns {
        match op.task {
            Task::Launch { .. } if !self.has_had_launch[op.stream] => {
                self.has_had_launch[op.stream] = true;
                self.costs.first_launch
            }
            Task::Launch { kernel } if self.plan.kernels[kernel].code.waits => self.costs.dependent_launch,
            Task::Launch { .. } | Task::HostFunc { .. } => self.costs.launch,
            Task::Copy { .. } | Task::Memset { .. } => self.costs.copy,
        }
    }

    fn rebuild(&self, graph: &Graph, call: GraphCall) -> Ns {
        let for_each_node = match call {
            GraphCall::Destroy => self.costs.destroy_node,
            GraphCall::Instantiate => self.costs.instantiate_node,
            GraphCall::Update => self.costs.update_node,
        };
        for_each_node * graph.ops().count() as Ns
    }

    /// A graph that is built before the trial has been launched in its warm-up.
    fn upload(&self, launch: GraphId) -> Ns {
        match self.plan.executable(launch) {
            (Build::Instantiate, _) => self.costs.upload_node * self.plan.graphs[launch].ops().count() as Ns,
            (Build::Once | Build::Update, _) => 0,
        }
    }

    fn graph_launch(&self, graph: &Graph) -> Ns {
        let roots = self.plan.predecessors(graph).iter().filter(|(_, before)| before.is_empty()).count();
        self.costs.graph_launch + self.costs.graph_branch * (roots as Ns - 1)
    }
}

/// Whether a call holds the driver's lock for a part of its time, as those that add to a stream do.
pub fn takes_driver_lock(action: Action) -> bool {
    matches!(action, Action::Submit(_) | Action::Graph { .. } | Action::Record { .. } | Action::Wait { .. })
}
