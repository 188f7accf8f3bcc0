//! What a draft says of itself: what it should agree with, and where it departs from the trace.

use std::collections::HashSet;

use super::script::Script;
use crate::{
    backend::model::Profile,
    base::units::{Ns, show_time},
    graph::{Forecast, Graph, Hardware},
    stats::Summary,
    trace::{CallId, CallKind, Direction, Op, OpKind, Trace},
};

/// A difference in the copies' time is worth telling from one part in this many of the span.
const WORTH_TELLING_ONE_IN: Ns = 20;

pub fn about(subject: Subject<'_>, script: &Script, profile: &Profile) -> String {
    let (trace, summary) = (subject.graph.trace, subject.summary);
    let (start, end) = trace.span();
    let mut text = format!(
        "In the trace this was {}, with the cause {} and a span of {}.\n\
         Trust the other variants only as far as as_traced agrees with that. Each kernel holds its traced room\n\
         for its traced time and moves no data, so a fix that adds overlap may gain less in the real\n\
         program. Each copy has its traced size, and takes as long as it does on this machine.",
        summary.verdict,
        summary.cause,
        show_time(end - start)
    );

    let CopyTimes { traced, modelled } = copy_times(trace, profile);
    if WORTH_TELLING_ONE_IN * (traced - modelled).abs() >= end - start {
        text += &format!(
            "\nUploads and downloads took {} in the trace, and take about {} in the model of the\n\
             {}. There the spans differ from the trace's, and so do the gains.",
            show_time(traced),
            show_time(modelled),
            profile.name
        );
    }
    if trace.ops.iter().any(Op::is_peer_copy) {
        text += &format!(
            "\nAn experiment has one GPU, so a peer copy is a pinned copy, sized to take its traced time on the\n\
             {}. One that ran beside other copies may be a sleeping kernel.",
            profile.name
        );
    }
    if trace.copy_engines == Some(1) && trace.ops.iter().any(|op| op.kind.uses_copy_engine()) {
        text +=
            "\nThe traced GPU has one copy engine. On a GPU with more, uploads and downloads can overlap.";
    }
    if !trace.migrations.is_empty() {
        text += "\nUnified memory does not migrate here: the time that it took is in the kernels and the \
                 host work.";
    }
    if !script.stalls.is_empty() {
        let total = show_time(script.stalls.values().map(|stall| stall.length).sum());
        text += &format!(
            "\nWork waited for {total} for something that an experiment lacks, or that the trace does not show.\n\
             The sleeping kernels wait0 and so on keep those waits, and count as work in the verdict."
        );
    }
    if script.merges_threads {
        text += "\nThreads that shared a stream, an event or a process are written as one.";
    }
    if trace.calls.iter().any(|call| call.kind == CallKind::Wait && call.event.is_none()) {
        text += "\nThe trace did not name its events, so only the waits that delayed something are here.";
    }
    if has_copy_calls_with_no_op(trace) {
        text += "\nThe host's time in copies for another device or window is host work, which no fix \
                 removes.";
    }
    text
}

#[derive(Default)]
struct CopyTimes {
    traced: Ns,
    /// At a profile's rates.
    modelled: Ns,
}

fn copy_times(trace: &Trace, profile: &Profile) -> CopyTimes {
    let rates = &profile.gb_per_s;
    let mut times = CopyTimes::default();
    for op in &trace.ops {
        let OpKind::Copy { direction, pageable } = op.kind else { continue };
        let bytes_per_ns = match (direction, pageable) {
            (Direction::H2d, false) => rates.upload,
            (Direction::H2d, true) => rates.pageable_upload,
            (Direction::D2h, false) => rates.download,
            (Direction::D2h, true) => rates.pageable_download,
            (Direction::D2d, _) => continue,
        };
        times.traced += op.length();
        times.modelled += profile.device_ns.copy + (op.bytes as f64 / bytes_per_ns) as Ns;
    }
    times
}

fn has_copy_calls_with_no_op(trace: &Trace) -> bool {
    let with_ops: HashSet<CallId> = trace.ops.iter().filter_map(|op| op.call).collect();
    for (id, call) in trace.calls.with_ids() {
        if matches!(call.kind, CallKind::Copy | CallKind::BlockingCopy) && !with_ops.contains(&id) {
            return true;
        }
    }
    false
}

/// A trace, with what has been found out about it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub graph: &'a Graph<'a>,
    pub hardware: &'a Hardware,
    pub summary: &'a Summary,
    /// With none, no fix is tried.
    pub forecast: Option<&'a Forecast>,
}
