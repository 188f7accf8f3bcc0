//! The time between being ready and starting, and time by which an operation ran slower than alone.
//!
//! Each such stretch raises a question about one moment. All are answered in one sweep through the trace.

use std::cell::OnceCell;

use super::{
    host::Host,
    loss::{Blame, Circumstance, Culprit, Loss, Stage},
    moment::{JITTER, Moment},
    slower::{Baseline, Slowdown, why_slower},
    waiting::why_waiting,
};
use crate::{
    base::{
        ids::IdVec,
        units::{Ns, US},
    },
    graph::link::tolerances::LATENCY,
    trace::{Activity, Cause, OpId, OpKind, Trace, intervals::Interval},
};

/// Switching the GPU to another process, or waking the thread that runs host functions, can take this long.
const HANDOVER: Ns = 500 * US;
/// A wait is cut in at most this many places, to bound the cost.
const MOST_CUTS: usize = 3;
/// A slow operation's company is looked at when this part, one in so many, of its time alone has passed.
const EARLY_ONE_IN: Ns = 4;

/// These sort by the moment that they ask about.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Question {
    at: Ns,
    op: OpId,
    why: Why,
    lost: Interval,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Why {
    Waiting,
    Slower,
}

pub fn explain(activity: &Activity<'_>, host: &Host<'_>, ready: &IdVec<OpId, Ns>, losses: &mut Vec<Loss>) {
    add_plain_losses(activity, ready, losses);

    let questions = questions(activity, ready);
    if questions.is_empty() {
        return;
    }
    let mut moment = Moment::new(activity, host, ready);
    for question in questions {
        moment.advance(question.at);
        let loss = match question.why {
            Why::Waiting => answer_waiting(&moment, &question),
            Why::Slower => answer_slower(&moment, &question),
        };
        if let Some(loss) = loss {
            losses.push(loss);
        }
    }
}

/// The losses that need no look at what else ran.
fn add_plain_losses(activity: &Activity<'_>, ready: &IdVec<OpId, Ns>, losses: &mut Vec<Loss>) {
    for (id, op) in activity.trace.ops.with_ids() {
        for time in activity.absent(op).within(op.interval()) {
            let blame = Blame::observed(Cause::TimeSlicing, Culprit::Nothing);
            losses.push(Loss { op: id, time, stage: Stage::Resource, blame });
        }
        // Without its call, there is no telling when an operation was ready.
        if op.call.is_none() && op.start - ready[id] > JITTER {
            let blame = Blame::inferred(Cause::Unknown, Culprit::Nothing);
            losses.push(Loss { op: id, time: (ready[id], op.start), stage: Stage::Late, blame });
        }
    }
}

fn questions(activity: &Activity<'_>, ready: &IdVec<OpId, Ns>) -> Vec<Question> {
    let trace = activity.trace;
    let baseline = Baseline::new(activity);
    let changes = OnceCell::new();

    let mut questions = Vec::new();
    for (id, op) in trace.ops.with_ids() {
        if op.call.is_some() && op.start - ready[id] > LATENCY {
            let changes = changes.get_or_init(|| change_times(trace));
            ask_about_wait(id, (ready[id], op.start), changes, &mut questions);
        }
        if let Some(Slowdown { alone, excess }) = baseline.slowdown(op) {
            let at = op.start + alone / EARLY_ONE_IN;
            questions.push(Question { at, op: id, why: Why::Slower, lost: (op.end - excess, op.end) });
        }
    }
    questions.sort();
    questions
}

/// Every time at which something starts or stops running, in order.
fn change_times(trace: &Trace) -> Vec<Ns> {
    let mut times = Vec::with_capacity(2 * (trace.ops.len() + trace.preemptions.len()));
    for op in &trace.ops {
        times.extend([op.start, op.end]);
    }
    for preemption in &trace.preemptions {
        times.extend([preemption.start, preemption.end]);
    }
    times.sort();
    times
}

/// A long wait can have several reasons in turn. This cuts it at the last change in what runs, and
/// at a few others, into stretches that are each longer than jitter, and asks about each.
fn ask_about_wait(op: OpId, (from, to): Interval, changes: &[Ns], questions: &mut Vec<Question>) {
    let inside = &changes[changes.partition_point(|&time| time <= from + JITTER)..];
    let inside = &inside[..inside.partition_point(|&time| time < to - JITTER)];
    let step = inside.len().div_ceil(MOST_CUTS).max(1);

    let mut end = to;
    for &cut in inside.iter().rev().step_by(step) {
        if end - cut > JITTER {
            questions.push(Question { at: cut.midpoint(end), op, why: Why::Waiting, lost: (cut, end) });
            end = cut;
        }
    }
    questions.push(Question { at: from.midpoint(end), op, why: Why::Waiting, lost: (from, end) });
}

fn answer_waiting(moment: &Moment<'_>, question: &Question) -> Option<Loss> {
    let &Question { op, lost: time, .. } = question;
    let length = time.1 - time.0;
    let is_brief = length <= JITTER;
    // With the number of queues unknown, a start just after another's is the only sign, and jitter gives it too.
    let queue_is_doubtful = is_brief && moment.trace.connections.is_none();
    let blame = match why_waiting(moment, op) {
        Some(blame) if blame.cause == Cause::WorkQueue && queue_is_doubtful => return None,
        Some(blame) => blame,
        None if is_brief => return None,
        None => Blame::inferred(cause_with_no_culprit(moment, op, length), Culprit::Nothing),
    };
    let is_short_function = blame.cause == Cause::HostFunction && !is_behind_long_function(moment, blame);
    let blame = if is_short_function { blame.given(Circumstance::ShortFunctions) } else { blame };
    Some(Loss { op, time, stage: Stage::Resource, blame })
}

fn is_behind_long_function(moment: &Moment<'_>, blame: Blame) -> bool {
    matches!(blame.by, Culprit::Op(by) if moment.op(by).length() > JITTER)
}

/// A short wait while nothing is in the way may be a handover.
fn cause_with_no_culprit(moment: &Moment<'_>, op: OpId, wait: Ns) -> Cause {
    if wait > HANDOVER {
        return Cause::Unknown;
    }
    match moment.op(op).kind {
        OpKind::HostFunc => Cause::HostFunction,
        kind if kind.runs_on_sms() && moment.takes_turns => Cause::TimeSlicing,
        OpKind::Kernel | OpKind::Copy { .. } | OpKind::PeerCopy { .. } | OpKind::Memset => Cause::Unknown,
    }
}

fn answer_slower(moment: &Moment<'_>, question: &Question) -> Option<Loss> {
    let &Question { op, lost: time, .. } = question;
    let blame = match why_slower(moment, op) {
        Some(blame) => blame,
        None if time.1 - time.0 <= JITTER => return None,
        None => Blame::inferred(Cause::Unknown, Culprit::Nothing),
    };
    Some(Loss { op, time, stage: Stage::Slower, blame })
}
