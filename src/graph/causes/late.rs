//! Splitting the time for which an operation was not yet submitted by what its thread was doing.
//!
//! With many streams, every one of them waits through the same calls. So that the cost does not
//! grow as calls times streams, such a call is listed for the first operation that waited through
//! it, and for the others only added up.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
};

use super::{
    host::{Held, Host},
    loss::{Loss, Stage},
    own_time::OwnTime,
};
use crate::{
    base::{
        ids::{Id, IdVec},
        units::{Ns, US},
    },
    trace::{Call, Cause, JobId, OpId, ThreadId, Trace, intervals::Interval},
};

/// A call that begins this soon after another's end follows it directly.
const STRAIGHT_AFTER: Ns = 2 * US;

/// Time that an operation lost to calls which are listed among another operation's losses.
pub struct SharedLoss {
    pub op: OpId,
    pub cause: Cause,
    pub length: Ns,
}

/// The calls in which one thread was held, in time order.
struct ThreadHolds {
    calls: Vec<Held>,
    /// For each cause, the time that it took within the first so many of those calls, and between them.
    totals: BTreeMap<Cause, Vec<Ns>>,
    /// The positions of the calls that [`Lateness::share`] has not listed yet.
    unlisted: BTreeSet<usize>,
    /// When each of the thread's calls that submitted work began.
    submits: Vec<Ns>,
}

/// The time from the end of one held call to the end of the next.
struct Stretch {
    own_work: Interval,
    held: Interval,
}

impl Stretch {
    fn between(before: &Held, call: &Held) -> Self {
        let start = call.start.max(before.end);
        Self { own_work: (before.end, start), held: (start, call.end) }
    }
}

impl ThreadHolds {
    fn new(calls: Vec<Held>) -> Self {
        let mut totals = BTreeMap::<Cause, Vec<Ns>>::new();
        for index in 1..calls.len() {
            let Stretch { own_work, held } = Stretch::between(&calls[index - 1], &calls[index]);
            for (cause, (from, to)) in [(Cause::LaunchBound, own_work), (calls[index].blame.cause, held)] {
                let total = totals.entry(cause).or_insert_with(|| vec![0; calls.len() + 1]);
                total[index + 1] += to - from;
            }
        }
        for total in totals.values_mut() {
            for index in 1..total.len() {
                total[index] += total[index - 1];
            }
        }
        Self { unlisted: (0..calls.len()).collect(), calls, totals, submits: Vec::new() }
    }

    fn count_ended_by(&self, time: Ns) -> usize {
        self.calls.partition_point(|held| held.end <= time)
    }

    /// The position of the first hold that only the operation of `call` waited through, in a wait
    /// that ends at `until`. Those are the holds since the thread last submitted work.
    fn first_own(&self, call: &Call, until: Ns) -> usize {
        let earlier = &self.submits[..self.submits.partition_point(|&time| time < call.start)];
        let last_submit = earlier.last().copied().unwrap_or(Ns::MIN);
        self.count_ended_by(last_submit.min(until).min(call.start - STRAIGHT_AFTER))
    }

    fn take_unlisted(&mut self, range: Range<usize>) -> Vec<usize> {
        let taken: Vec<usize> = self.unlisted.range(range).copied().collect();
        for index in &taken {
            self.unlisted.remove(index);
        }
        taken
    }
}

pub struct Lateness<'a> {
    trace: &'a Trace,
    own_time: OwnTime,
    threads: IdVec<ThreadId, ThreadHolds>,
    /// Only so many operations are explained, from when the first of them started.
    own: usize,
    since: Ns,
    /// No operation is late before its job has arrived.
    arrivals: HashMap<JobId, Ns>,
    pub shared: Vec<SharedLoss>,
}

impl<'a> Lateness<'a> {
    pub fn new(trace: &'a Trace, host: &Host<'_>, own: usize) -> Self {
        let mut threads: IdVec<ThreadId, _> = host.held_times().into_iter().map(ThreadHolds::new).collect();
        for call in trace.ops.iter().filter_map(|op| trace.call(op)) {
            threads[call.thread].submits.push(call.start);
        }
        for thread in &mut threads {
            thread.submits.sort_unstable();
        }
        Self {
            trace,
            own_time: OwnTime::new(trace),
            threads,
            own,
            since: trace.span_of(own).0,
            arrivals: trace.arrival_times().map(|(arrival, time)| (arrival.job, time)).collect(),
            shared: Vec::new(),
        }
    }

    /// Lays a time for which `op` was not yet submitted to its thread's holds, and to the work between them.
    pub fn explain(&mut self, op: OpId, (from, to): Interval, losses: &mut Vec<Loss>) {
        let mut from = from.max(self.since);
        let Some(own_call) = self.trace.call(&self.trace.ops[op]) else { return };
        if let Some(&arrival) = own_call.job.and_then(|job| self.arrivals.get(&job)) {
            from = from.max(arrival);
        }
        if from >= to || op.index() >= self.own {
            return;
        }
        let thread = own_call.thread;

        let mut index = self.threads[thread].count_ended_by(from);
        while let Some(&call) = self.threads[thread].calls.get(index) {
            if call.start >= to {
                break;
            }
            // A launch straight after a hold would have been hidden without the hold.
            let next = self.threads[thread].calls.get(index + 1);
            let is_last = next.is_none_or(|next| next.start >= to);
            let hides_launch = is_last && own_call.start - call.end < STRAIGHT_AFTER;
            let end = if hides_launch { to } else { call.end.clamp(from, to) };
            self.lose_to_own_work(op, thread, (from, call.start), losses);
            Loss { op, time: (call.start.max(from), end), stage: Stage::Late, blame: call.blame }
                .add_to(losses);
            from = end;
            index += 1;

            let first_own = self.threads[thread].first_own(own_call, to);
            if index < first_own {
                self.share(op, thread, index..first_own, losses);
                from = self.threads[thread].calls[first_own - 1].end;
                index = first_own;
            }
        }
        self.lose_to_own_work(op, thread, (from, to), losses);
    }

    /// Explains holds that other operations may have waited through too.
    fn share(&mut self, op: OpId, thread: ThreadId, range: Range<usize>, losses: &mut Vec<Loss>) {
        let unlisted = self.threads[thread].take_unlisted(range.clone());
        let holds = &self.threads[thread];

        let first_listed = losses.len();
        for index in unlisted {
            let call = &holds.calls[index];
            let Stretch { own_work, held } = Stretch::between(&holds.calls[index - 1], call);
            self.lose_to_own_work(op, thread, own_work, losses);
            Loss { op, time: held, stage: Stage::Late, blame: call.blame }.add_to(losses);
        }

        for (&cause, total) in &holds.totals {
            let listed = losses[first_listed..].iter().filter(|loss| loss.blame.cause == cause);
            let length = total[range.end] - total[range.start] - listed.map(Loss::length).sum::<Ns>();
            if length > 0 {
                self.shared.push(SharedLoss { op, cause, length });
            }
        }
    }

    fn lose_to_own_work(&self, op: OpId, thread: ThreadId, time: Interval, losses: &mut Vec<Loss>) {
        let blame = self.own_time.blame(thread, time);
        Loss { op, time, stage: Stage::Late, blame }.add_to(losses);
    }
}
