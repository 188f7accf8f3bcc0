//! Reasons not to trust a replay's gains.

use crate::{
    base::units::{Ns, count, show_time},
    graph::{HostTimes, waits_for_loader},
    results::CaseResult,
    trace::{
        Op, Trace, in_one_stream,
        intervals::{Intervals, length},
    },
};

/// Waits with no known cause, kernels with no known grid, and collectives are told from this share of the span.
const MUCH_UNEXPLAINED: f64 = 0.10;
/// How the names of NCCL's kernels begin.
const NCCL: &str = "nccl";

pub fn doubts(case: &CaseResult) -> Vec<String> {
    let Some(forecast) = &case.forecast else { return Vec::new() };
    let mut doubts = Vec::new();
    if !forecast.is_trustworthy() {
        let error = 100.0 * forecast.error().abs();
        doubts.push(format!(
            "the unchanged replay is {error:.0}% off the trace, so its gains are not to be trusted"
        ));
    }
    let unexplained = forecast.unexplained_ns as f64 / forecast.traced_ns.max(1) as f64;
    if unexplained >= MUCH_UNEXPLAINED {
        doubts.push(format!(
            "for {}, {:.0}% of the span, work waited for no reason that the replay knows. It keeps those \
             waits, so a fix that ends them gains more than is predicted",
            show_time(forecast.unexplained_ns),
            100.0 * unexplained
        ));
    }
    if let Some(trace) = case.trace() {
        doubts.extend(
            [unknown_grids(trace), paced_by_loader(trace), paced_by_ranks(trace)].into_iter().flatten(),
        );
    }
    match forecast.host_times {
        HostTimes::AsTraced | HostTimes::Corrected => {}
        HostTimes::Inflated => doubts.push(
            "the host sets the pace, and a profiler slows it by up to 2×, so the gain of graph is overstated, \
             and the others may be understated. To correct that, give the span with no profiler as --unprofiled TIME"
                .to_owned(),
        ),
        HostTimes::Unreached => doubts.push(format!(
            "no speed of the host gives the --unprofiled span, so gains are measured from the nearest, {}. \
             Check that it is the time of this same window",
            show_time(forecast.baseline_ns)
        )),
    }
    doubts
}

/// The replay promises nothing from overlapping a kernel whose size it does not know.
fn unknown_grids(trace: &Trace) -> Option<String> {
    let kernels: Vec<&Op> = trace.ops.iter().filter(|op| op.is_kernel()).collect();
    let unknown: Vec<&&Op> = kernels.iter().filter(|op| trace.config(op).is_none()).collect();
    let time: Ns = unknown.iter().map(|op| op.length()).sum();
    let could_overlap = !in_one_stream(kernels.iter().copied());
    (could_overlap && time as f64 >= MUCH_UNEXPLAINED * length(trace.span()) as f64).then(|| {
        format!(
            "the trace lacks the grid of {}, which the replay therefore takes to fill the GPU. If it has room \
             to spare, a fix that lets kernels overlap gains more than is predicted",
            count(unknown.len(), "kernel")
        )
    })
}

fn paced_by_loader(trace: &Trace) -> Option<String> {
    let waits = waits_for_loader(trace);
    let time: Ns = waits.iter().map(|&wait| trace.calls[wait].length()).sum();
    (!waits.is_empty()).then(|| {
        format!(
            "the host waited {} for a DataLoader's workers, so only host_work makes a batch come sooner in the \
             replay. If that time went on unpacking batches, the other fixes gain more than is predicted",
            show_time(time)
        )
    })
}

/// A collective's kernel runs until the last rank has joined it.
fn paced_by_ranks(trace: &Trace) -> Option<String> {
    let collectives = trace.ops.iter().filter(|op| op.is_kernel() && trace.name(op.name).starts_with(NCCL));
    let time = collectives.map(Op::interval).collect::<Intervals>().length();
    let share = time as f64 / length(trace.span()).max(1) as f64;
    (share >= MUCH_UNEXPLAINED).then(|| {
        format!(
            "NCCL's kernels run for {:.0}% of the span, which includes waiting for other ranks. The gains hold \
             only if every rank gets as much faster: analyze the slowest rank's trace",
            100.0 * share
        )
    })
}
