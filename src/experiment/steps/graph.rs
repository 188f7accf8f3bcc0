//! Capturing and launching graphs.

use std::mem;

use super::planner::{Planner, Step, Verb};
use crate::{
    experiment::{
        keys::{Key, STEPS},
        source::{Checked, problem},
    },
    plan::{Action, Build, GraphCall, GraphId},
};

pub const VERBS: &[Verb] = &[Verb {
    key: Key::scalar("graph", "Captures the steps before the trial, and launches them into this stream."),
    options: &[
        Key::scalar(
            "node_priority",
            "Keeps the priorities of its branches. The default is true; CUDA's is false.",
        ),
        Key::scalar(
            "build",
            "`once`, before the trial, is the default. `instantiate` and `update` do that before each launch.",
        ),
        STEPS.required(),
    ],
    can_be_captured: false,
    plan: graph,
}];

fn graph(planner: &mut Planner<'_>, step: &Step) -> Checked<()> {
    let stream = planner.stream_named(&step.subject)?;
    let node_priority = planner.scope.admits(step.fields.get("node_priority"))?;
    let build = step.fields.get("build").map_or(Ok(Build::Once), |field| planner.scope.word(field))?;

    // An event orders nothing across a graph's border.
    let outer_events = mem::take(&mut planner.bindings.events);
    planner.builder.begin_capture(stream, node_priority);
    planner.plan_steps(&step.steps)?;
    let captured = match build {
        Build::Once => planner.builder.end_capture(step.place()),
        Build::Instantiate | Build::Update => planner.builder.end_capture_to_rebuild(step.place(), build),
    };
    planner.bindings.events = outer_events;

    if let Some(graph) = captured {
        for &call in calls_before_launch(planner, step, graph)? {
            planner.issue(step, Action::Rebuild { graph, call });
        }
        planner.issue(step, Action::Graph { graph });
    }
    Ok(())
}

fn calls_before_launch(planner: &Planner<'_>, step: &Step, graph: GraphId) -> Checked<&'static [GraphCall]> {
    let plan = planner.builder.plan();
    match plan.executable(graph) {
        (Build::Once, _) => Ok(&[]),
        (Build::Instantiate, first) if first == graph => Ok(&[GraphCall::Instantiate]),
        (Build::Instantiate, _) => Ok(&[GraphCall::Destroy, GraphCall::Instantiate]),
        (Build::Update, first) if plan.can_update(first, graph) => Ok(&[GraphCall::Update]),
        (Build::Update, _) => problem(
            &step.subject.span,
            "this graph has other steps than at its first launch, so it cannot be updated",
            "change only its kernels' arguments and grids, or use build = \"instantiate\"",
        ),
    }
}
