//! One trial's metrics, verdict and findings.

use super::{
    control,
    metric::{Metric, Metrics},
    metrics::measure,
    true_starts,
};
use crate::{
    base::{
        keyword::keywords,
        units::{Ns, micros},
    },
    graph::{
        Graph, Window,
        causes::{self, Attribution, Finding, Findings},
    },
    trace::{
        Activity, Cause, RunTimes, Trace,
        intervals::{self, Intervals},
    },
};

/// Work is serialized up to this overlap.
const SERIALIZED_OVERLAP: f64 = 0.10;
/// Work is contended if it runs this many times slower than alone,
const CONTENDED_SLOWDOWN: f64 = 1.25;
/// and running together gains less than this.
const CONTENDED_SPEEDUP: f64 = 1.25;
/// Work is concurrent from this overlap on,
const CONCURRENT_OVERLAP: f64 = 0.80;
/// if the GPU is busy at most this many times as long as its busiest stream. Many streams can have a
/// high overlap and still run in several rounds.
const CONCURRENT_STRETCH: f64 = 1.25;

keywords! {
    pub enum Verdict {
        Serialized = "serialized",
        Contended = "contended",
        Concurrent = "concurrent",
        Partial = "partial",
        Inconclusive = "inconclusive",
        /// There is no trace to judge, as when a program is only timed.
        Unknown = "unknown",
    }
}

#[derive(Debug, Clone)]
pub struct Trial {
    pub metrics: Metrics,
    pub verdict: Verdict,
    /// By time lost, the most first, but a root before what follows from it.
    pub findings: Vec<Finding>,
    /// A long wait that is none of those.
    pub latency: Option<Finding>,
}

impl Trial {
    /// Analyses a trace. If there is a serial `control`, each operation first gets its time there.
    pub fn new(trace: &mut Trace, control: Option<&Trace>) -> Self {
        let ratios = control.map(|control| match_with_control(trace, control));
        let graph = Graph::link(trace);
        let mut metrics = measure(&graph.activity);
        metrics.extend(ratios.unwrap_or_default());
        let attribution = causes::attribute(&graph, trace.ops.len());
        Self::judge(metrics, &graph, &graph, attribution, &Intervals::from_iter([trace.span()]))
    }

    /// Analyses the window of a program. `surrounded` has its operations, and then those that ran around them, and
    /// `attribution` is of that.
    pub fn of_window(
        graph: &Graph<'_>,
        window: &Window,
        surrounded: &Graph<'_>,
        attribution: Attribution,
    ) -> Self {
        let mut metrics = measure(&graph.activity);
        let shift = surrounded.trace.span_of(graph.trace.ops.len()).0 - graph.trace.span().0;
        let recorded: Intervals =
            window.recorded().parts().iter().map(|&(from, to)| (from + shift, to + shift)).collect();
        // Set-up between phases is no part of the span, and a burst stands for the launches that were only counted.
        if recorded.length() != intervals::length(graph.trace.span()) {
            let busy = window.weight() * graph.activity.device.length() as f64;
            let busy = (busy as Ns).min(window.span());
            metrics.insert(Metric::Span, micros(window.span()));
            metrics.insert(Metric::Busy, micros(busy));
            metrics.insert(Metric::BusyShare, busy as f64 / window.span().max(1) as f64);
        }
        // What waited for the profiler waited for no fault of the program's.
        let counts = recorded.parts().iter().flat_map(|&part| surrounded.gaps.stalls.outside(part)).collect();
        let mut trial = Self::judge(metrics, graph, surrounded, attribution, &counts);
        let scale = window.span_without_pauses() as f64 / recorded.length().max(1) as f64;
        for finding in &mut trial.findings {
            finding.lost_ns = (finding.lost_ns as f64 * scale) as Ns;
        }
        trial
    }

    fn judge(
        metrics: Metrics,
        graph: &Graph<'_>,
        surrounded: &Graph<'_>,
        attribution: Attribution,
        counts: &Intervals,
    ) -> Self {
        let verdict = verdict(&metrics, &graph.activity);
        let own = graph.trace.ops.len();
        let Findings { ranked, latency } =
            causes::findings(&surrounded.activity, attribution, own, counts, verdict == Verdict::Concurrent);
        Self { metrics, verdict, findings: ranked, latency }
    }

    pub fn cause(&self) -> Cause {
        self.findings.first().map_or(Cause::None, |finding| finding.cause)
    }
}

/// Gives each operation its time in the control, and returns the metrics that need both traces.
fn match_with_control(trace: &mut Trace, control: &Trace) -> Metrics {
    let mut comparison = control::compare(&RunTimes::new(trace), &RunTimes::new(control));
    for (op, alone) in trace.ops.iter_mut().zip(&comparison.alone) {
        op.alone = *alone;
    }
    if true_starts::skip_waits_for_room(trace) {
        comparison = control::compare(&RunTimes::new(trace), &RunTimes::new(control));
    }

    let speedup = intervals::length(control.span()) as f64 / intervals::length(trace.span()) as f64;
    let mut ratios = Metrics::from([(Metric::Speedup, speedup), (Metric::Slowdown, comparison.slowdown)]);
    ratios.retain(|_, ratio| ratio.is_finite());
    ratios
}

fn verdict(metrics: &Metrics, activity: &Activity<'_>) -> Verdict {
    let overlap = metrics.get(&Metric::Overlap);
    let runs_slower = metrics.get(&Metric::Slowdown).is_some_and(|&ratio| ratio >= CONTENDED_SLOWDOWN);
    let gains_little = metrics.get(&Metric::Speedup).is_some_and(|&ratio| ratio < CONTENDED_SPEEDUP);
    let is_one_round =
        activity.device.length() as f64 <= CONCURRENT_STRETCH * activity.busiest_stream() as f64;

    if overlap.is_some_and(|&overlap| overlap <= SERIALIZED_OVERLAP) {
        Verdict::Serialized
    } else if runs_slower && gains_little {
        Verdict::Contended
    } else if overlap.is_some_and(|&overlap| overlap >= CONCURRENT_OVERLAP) && is_one_round {
        Verdict::Concurrent
    } else {
        Verdict::Partial
    }
}
