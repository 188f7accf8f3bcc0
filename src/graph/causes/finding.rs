//! Adds losses up by cause, and keeps the causes that are worth telling.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    attribute::Attribution,
    late::SharedLoss,
    loss::{Circumstance, Culprit, Evidence, Loss, PAGE, Stage},
};
use crate::{
    base::{
        ids::Id,
        quantile::middle_by_weight,
        units::{MS, Ns, show_size},
    },
    hardware::device::Resource,
    trace::{
        Activity, CallId, Cause, OpId, ProcessId, StreamId, Trace,
        intervals::{Interval, Intervals},
    },
};

/// A stream that is busy for this share of the span sets the span.
const SETS_THE_SPAN: f64 = 0.8;
/// There are findings only if the greatest cause cost this share of the span.
const WORTH_TELLING: f64 = 0.05;
/// The same where waits are free, and only running slower counts.
const WORTH_TELLING_IF_CONCURRENT: f64 = 0.20;
/// Beside a cause that is worth telling, others are told down to this many times less.
const LESSER_CAUSES: f64 = 5.0;
/// A wait is inherited if, for this share of it, the stream that it waited for was itself waiting.
const INHERITED: f64 = 0.8;
/// A wait that is no finding is still told if it is this long,
const LONG_LATENCY: Ns = MS;
/// and this many times as long as the operation itself.
const LATENCY_PER_RUN_TIME: Ns = 10;

/// All the losses to one cause, with a typical one as the example.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub cause: Cause,
    pub stage: Stage,
    pub evidence: Evidence,
    /// The time during which it held at least one stream up.
    pub lost_ns: Ns,
    pub operations: usize,
    pub victim: String,
    pub delay_ns: Ns,
    pub culprit: Option<String>,
    pub resource: Option<Resource>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub example: Option<Example>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub circumstance: Option<Circumstance>,
}

/// Where a finding's example is in the trace.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Example {
    pub op: OpId,
    /// Counted from the operation's start, which holds in a trace of any window.
    pub time_ns: Interval,
}

impl Example {
    /// `None` if it is not of this trace.
    pub fn time_in(self, trace: &Trace) -> Option<Interval> {
        let start = trace.ops.get(self.op)?.start;
        Some((start.checked_add(self.time_ns.0)?, start.checked_add(self.time_ns.1)?))
    }
}

pub struct Findings {
    /// The causes that held work for a share of the span worth telling. The longest is first, unless it
    /// only follows from another.
    pub ranked: Vec<Finding>,
    /// The longest wait of a short operation, for any other cause.
    pub latency: Option<Finding>,
}

/// Only the first `own` operations have findings, and only at the times that `count`. Any others can only be
/// to blame.
pub fn findings(
    activity: &Activity<'_>,
    attribution: Attribution,
    own: usize,
    counts: &Intervals,
    concurrent: bool,
) -> Findings {
    let span = counts.length();
    let busy = |stream: &Intervals| counts.parts().iter().map(|&part| stream.length_within(part)).sum::<Ns>();
    let busiest = activity.streams.iter().map(busy).max().unwrap_or(0);
    let Attribution { mut losses, mut shared } = attribution;
    let mut long_waits: Vec<Loss> = losses
        .iter()
        .filter(|loss| loss.op.index() < own && is_long_latency(activity, loss))
        .copied()
        .collect();

    // The streams overlap and the busiest sets the span: whatever waited, waited for free.
    let waits_are_free = concurrent && share(busiest, span) >= SETS_THE_SPAN;
    if waits_are_free {
        losses.retain(|loss| loss.stage == Stage::Slower);
        shared.clear();
    }

    losses.retain(|loss| loss.op.index() < own);
    let by_cause = by_cause(clipped(losses, counts));

    let mut findings = Vec::new();
    for losses in by_cause.values() {
        findings.extend(add_up(activity, losses, &shared, span - busiest));
    }
    let least = if waits_are_free { WORTH_TELLING_IF_CONCURRENT } else { WORTH_TELLING };
    let mut ranked = worth_telling(findings, span, least);
    put_roots_first(activity.trace, &mut ranked, &by_cause);
    put_before_events(&mut ranked, activity, &by_cause, span - busiest);
    put_before_lateness(&mut ranked, activity.trace, &by_cause, span);

    count_no_time_twice(activity.trace, &mut ranked, &by_cause);
    ranked.retain(|finding| share(finding.lost_ns, span) >= least / LESSER_CAUSES);

    long_waits.retain(|loss| ranked.iter().all(|finding| finding.cause != loss.blame.cause));
    let longest = long_waits.into_iter().max_by_key(Loss::length);
    Findings { ranked, latency: longest.and_then(|loss| add_up(activity, &[loss], &[], span)) }
}

/// The parts of the losses that lie in `times`. There can be millions, so they stay where they are.
fn clipped(mut losses: Vec<Loss>, times: &Intervals) -> Vec<Loss> {
    let mut later_parts = Vec::new();
    losses.retain_mut(|loss| {
        let mut parts = times.within(loss.time);
        let first = parts.next();
        later_parts.extend(parts.map(|time| Loss { time, ..*loss }));
        first.map(|time| loss.time = time).is_some()
    });
    losses.append(&mut later_parts);
    losses
}

fn by_cause(mut losses: Vec<Loss>) -> BTreeMap<Cause, Vec<Loss>> {
    let mut by_cause = BTreeMap::<Cause, Vec<Loss>>::new();
    // The one in the middle is most likely of the commonest cause, whose losses keep the list.
    let Some(kept) = losses.get(losses.len() / 2).map(|loss| loss.blame.cause) else { return by_cause };
    for loss in losses.extract_if(.., |loss| loss.blame.cause != kept) {
        by_cause.entry(loss.blame.cause).or_default().push(loss);
    }
    by_cause.insert(kept, losses);
    by_cause
}

/// One wait can hold up two streams of a process, each for a cause of its own. It then counts for the cause that leads.
fn count_no_time_twice(trace: &Trace, ranked: &mut [Finding], by_cause: &BTreeMap<Cause, Vec<Loss>>) {
    if ranked.len() < 2 {
        return;
    }
    let mut counted = BTreeMap::<ProcessId, Intervals>::new();
    for finding in ranked {
        let mut own = BTreeMap::<ProcessId, Vec<Interval>>::new();
        for loss in &by_cause[&finding.cause] {
            own.entry(trace.stream(&trace.ops[loss.op]).process).or_default().push(loss.time);
        }
        let mut new_time = 0;
        for (process, times) in own {
            let counted = counted.entry(process).or_default();
            new_time -= counted.length();
            *counted = counted.parts().iter().copied().chain(times).collect();
            new_time += counted.length();
        }
        finding.lost_ns = finding.lost_ns.min(new_time);
    }
}

/// A typical wait of the place that cost most: the one at the middle of that place's time.
fn typical(trace: &Trace, losses: &[Loss]) -> Option<Loss> {
    let place_of = |loss: &Loss| {
        let call = match loss.blame.by {
            Culprit::Call(call) => Some(&trace.calls[call]),
            Culprit::Nothing | Culprit::Op(_) | Culprit::Pages(_) => None,
        };
        (call.map(|call| (call.name, call.place)), loss.stage, loss.blame.circumstance)
    };
    let mut totals = FxHashMap::<_, Ns>::default();
    for loss in losses {
        *totals.entry(place_of(loss)).or_default() += loss.length();
    }
    let (costliest, _) = totals.into_iter().max_by_key(|&(place, time)| (time, Reverse(place)))?;
    middle_by_weight(losses.iter().filter(|loss| place_of(loss) == costliest).collect(), |loss| loss.length())
        .copied()
}

/// A wait for an event was asked for, and work that was submitted late was not waiting on the GPU.
fn is_long_latency(activity: &Activity<'_>, loss: &Loss) -> bool {
    matches!(loss.stage, Stage::Ordered | Stage::Resource)
        && !matches!(loss.blame.cause, Cause::EventWait | Cause::Unknown)
        && loss.length() >= LONG_LATENCY
        && loss.length() >= LATENCY_PER_RUN_TIME * activity.run_time(&activity.trace.ops[loss.op])
}

/// Moves a cause ahead of any that only passes its waits on to another stream.
fn put_roots_first(trace: &Trace, findings: &mut [Finding], by_cause: &BTreeMap<Cause, Vec<Loss>>) {
    for index in 0..findings.len() {
        if findings[index].stage != Stage::Ordered {
            continue;
        }
        let losses = &by_cause[&findings[index].cause];
        let later = &findings[index + 1..];
        if let Some(root) = later.iter().position(|root| inherits(trace, losses, &by_cause[&root.cause])) {
            findings[index..=index + 1 + root].rotate_right(1);
        }
    }
}

/// Whether `losses` were mostly spent behind streams that were themselves standing still in `roots`.
fn inherits(trace: &Trace, losses: &[Loss], roots: &[Loss]) -> bool {
    let mut waits = HashMap::<StreamId, Vec<Interval>>::new();
    for root in roots.iter().filter(|root| root.stage != Stage::Slower) {
        waits.entry(trace.ops[root.op].stream).or_default().push(root.time);
    }
    let waits: HashMap<StreamId, Intervals> =
        waits.into_iter().map(|(stream, times)| (stream, times.into_iter().collect())).collect();

    let mut inherited = 0;
    for loss in losses {
        if let Culprit::Op(ahead) = loss.blame.by
            && let Some(waits) = waits.get(&trace.ops[ahead].stream)
        {
            inherited += waits.length_within(loss.time);
        }
    }
    share(inherited, losses.iter().map(Loss::length).sum()) >= INHERITED
}

fn share(time: Ns, span: Ns) -> f64 {
    time as f64 / span.max(1) as f64
}

fn worth_telling(mut findings: Vec<Finding>, span: Ns, least_share: f64) -> Vec<Finding> {
    findings.sort_by_key(|finding| Reverse(finding.lost_ns));
    if findings.first().is_some_and(|greatest| share(greatest.lost_ns, span) < least_share) {
        return Vec::new();
    }
    findings.retain(|finding| share(finding.lost_ns, span) >= least_share / LESSER_CAUSES);
    findings
}

/// `losses` all have one cause. `slack` is how much of the span the busiest stream leaves.
fn add_up(activity: &Activity<'_>, losses: &[Loss], shared: &[SharedLoss], slack: Ns) -> Option<Finding> {
    let example = &typical(activity.trace, losses)?;
    let cause = example.blame.cause;
    let shared: Vec<&SharedLoss> = shared.iter().filter(|loss| loss.cause == cause).collect();

    let mut victims: Vec<OpId> = losses.iter().map(|loss| loss.op).collect();
    victims.extend(shared.iter().map(|loss| loss.op));
    victims.sort_unstable();
    victims.dedup();

    let held: Intervals = losses.iter().map(|loss| loss.time).collect();
    let lost_ns = if cause == Cause::LaunchBound {
        gain_from_issuing_sooner(activity, &held, &victims).min(slack)
    } else {
        held.length()
    };

    let victim_start = activity.trace.ops[example.op].start;
    Some(Finding {
        cause,
        stage: example.stage,
        evidence: example.blame.evidence,
        lost_ns,
        operations: victims.len(),
        victim: name_op(activity.trace, example.op),
        delay_ns: whole_delay(example, losses, &shared),
        culprit: name_culprit(activity.trace, example.blame.by),
        resource: example.blame.resource,
        example: Some(Example {
            op: example.op,
            time_ns: (example.time.0 - victim_start, example.time.1 - victim_start),
        }),
        circumstance: example.blame.circumstance,
    })
}

/// A stream that the host seldom uses is not waiting all the while. Issuing sooner could fill the
/// GPU's idle time, and hide the late work, and no more.
fn gain_from_issuing_sooner(activity: &Activity<'_>, held: &Intervals, victims: &[OpId]) -> Ns {
    let busy: Ns = held.parts().iter().map(|&part| activity.device.length_within(part)).sum();
    let late_work: Ns = victims.iter().map(|&op| activity.run_time(&activity.trace.ops[op])).sum();
    held.length() - (busy - late_work).max(0)
}

/// All that the operation of `example` lost at that stage.
fn whole_delay(example: &Loss, losses: &[Loss], shared: &[&SharedLoss]) -> Ns {
    let mut delay = 0;
    for loss in losses {
        if loss.op == example.op && loss.stage == example.stage {
            delay += loss.length();
        }
    }
    for loss in shared {
        if loss.op == example.op && example.stage == Stage::Late {
            delay += loss.length;
        }
    }
    delay
}

fn name_culprit(trace: &Trace, culprit: Culprit) -> Option<String> {
    match culprit {
        Culprit::Nothing => None,
        Culprit::Pages(pages) => Some(format!("{} of unified memory", show_size(u64::from(pages) * PAGE))),
        Culprit::Op(op) => Some(name_op(trace, op)),
        Culprit::Call(call) => {
            Some(format!("{}{}", trace.name(trace.calls[call].name), place(trace, Some(call))))
        }
    }
}

fn name_op(trace: &Trace, op: OpId) -> String {
    let op = &trace.ops[op];
    format!("{} on {}{}", trace.describe(op), trace.stream(op).name, place(trace, op.call))
}

/// Where a call came from, to follow a name; empty if that is not known.
fn place(trace: &Trace, call: Option<CallId>) -> String {
    let call = call.map(|call| &trace.calls[call]);
    match call.and_then(|call| call.place.filter(|&place| place != call.name)) {
        Some(place) => format!(" ({})", trace.name(place)),
        None => String::new(),
    }
}

/// If `event_wait` leads, puts before it the cause for which the busiest stream stood still for most of
/// `slack`, its idle time. A stream that waits for the busiest one's results loses much time and lengthens nothing.
fn put_before_events(
    findings: &mut [Finding],
    activity: &Activity<'_>,
    losses: &BTreeMap<Cause, Vec<Loss>>,
    slack: Ns,
) {
    if findings.first().is_none_or(|first| first.cause != Cause::EventWait) {
        return;
    }
    let Some(busiest) = activity.streams.ids().max_by_key(|&id| activity.streams[id].length()) else {
        return;
    };
    for (position, finding) in findings.iter().enumerate() {
        let own = losses[&finding.cause].iter().filter(|loss| activity.trace.ops[loss.op].stream == busiest);
        let lost = own.map(|loss| loss.time).collect::<Intervals>().length();
        if 2 * lost > slack && 2 * finding.lost_ns > findings[0].lost_ns {
            return findings[..=position].rotate_right(1);
        }
    }
}

/// If `launch_bound` leads, puts before it what the last operation waited for on the GPU, if that wait was long. The
/// host had then issued everything well before it could run, and issuing sooner would not have ended the span sooner.
fn put_before_lateness(
    findings: &mut [Finding],
    trace: &Trace,
    losses: &BTreeMap<Cause, Vec<Loss>>,
    span: Ns,
) {
    if findings.first().is_none_or(|first| first.cause != Cause::LaunchBound) {
        return;
    }
    let Some(last) = trace.ops.ids().max_by_key(|&op| trace.ops[op].end) else { return };
    let held_last = |finding: &Finding| {
        let waits =
            losses[&finding.cause].iter().filter(|loss| loss.op == last && loss.stage == Stage::Resource);
        share(waits.map(Loss::length).sum(), span) >= WORTH_TELLING
    };
    if let Some(position) = findings.iter().position(held_last) {
        findings[..=position].rotate_right(1);
    }
}
