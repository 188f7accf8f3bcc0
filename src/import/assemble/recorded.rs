//! What a trace gains from being recorded by concbench itself.

use std::collections::BTreeSet;

use crate::{
    base::units::Ns,
    import::{
        messages::{CostBasis, RecorderNote, RecorderWarning},
        recording::RecorderFacts,
    },
    trace::{CallKind, Trace, turns},
};

/// Says how the trace's processes shared the GPU, and how many work queues they had.
pub fn add_facts(trace: &mut Trace, facts: &RecorderFacts, processes: BTreeSet<i64>) {
    trace.is_counting_slowed = facts.is_counting_traced;
    let are_clients: Option<Vec<bool>> =
        processes.iter().map(|process| facts.mps.get(process).copied()).collect();
    trace.mps = are_clients.map(|are_clients| !are_clients.contains(&false));
    let shares: Option<u32> = processes.iter().map(|process| facts.shares.get(process)).sum();
    trace.has_sms_apart = trace.mps == Some(true) && shares.is_some_and(|percent| percent <= 100);
    if trace.mps == Some(false) && processes.len() > 1 {
        trace.preemptions = turns::preemptions(trace);
    }

    let connections: BTreeSet<Option<u32>> =
        processes.iter().map(|process| facts.connections.get(process).copied()).collect();
    if connections.len() == 1 {
        trace.connections = connections.first().copied().flatten();
    }
}

/// Whether the program's own pace between bursts shows what recording cost it.
fn is_cost_measured(trace: &Trace) -> bool {
    !trace.is_counting_slowed && trace.counted.iter().any(|counted| counted.launches > 0)
}

pub fn note_on_cost(trace: &Trace, per_call: Ns, is_calibrated: bool) -> RecorderNote {
    if is_cost_measured(trace) {
        return RecorderNote::Bursts {
            launches: trace.counted.iter().fold(0, |sum, counted| counted.launches.saturating_add(sum)),
        };
    }
    let basis = match (is_calibrated, trace.is_counting_slowed) {
        (true, _) => CostBasis::TestLaunch,
        (false, true) => CostBasis::OlderCupti,
        (false, false) => CostBasis::NoTurns,
    };
    RecorderNote::Cost { per_call, basis }
}

/// The recorder's estimate of its cost is for single launches. For a graph it grows with the nodes.
pub fn graph_warning(trace: &Trace) -> Option<RecorderWarning> {
    let calls = trace.ops.iter().filter_map(|op| trace.call(op));
    let in_graphs = calls.filter(|call| call.kind == CallKind::GraphLaunch).count();
    (2 * in_graphs > trace.ops.len() && !is_cost_measured(trace)).then_some(RecorderWarning::TracedGraphs)
}
