//! What the host's time between two calls was: the cost of issuing, work of its own, a wait, or the profiler.
//!
//! What the trace recorded decides. Where it has nothing, only the length can, and a length near the limit
//! counts in part as each, so that no answer jumps.

use super::{
    Graph, HostId, median_up_to,
    tolerances::{
        FEWEST_WAITS, JITTER, LEAST_ISSUING_LIMIT, LONG_SILENCE, MOST_ISSUING_LIMIT, OPERATOR_ISSUING_LIMIT,
        PACING_PART, SURELY_ISSUING, USUAL_GAPS_IN_WORK,
    },
};
use crate::{
    base::{ids::IdVec, quantile::median_time, units::Ns},
    graph::account::Kind,
    import::meanings::{self, Awaited},
    trace::{
        Call, CallKind, HostState, HostTime, NameId, ThreadId, Trace,
        intervals::{Interval, Intervals, length},
    },
};

/// What the trace says that a thread was doing for a while.
#[derive(Debug, Clone, Copy)]
pub struct Label {
    time: Interval,
    state: HostState,
    pub place: Option<NameId>,
    pub inside: Option<NameId>,
    meaning: Meaning,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Meaning {
    /// It may be issuing or work.
    Open,
    /// An operator of the framework.
    Operator,
    Work,
    /// A wait for other threads or processes that prepare the input.
    Input,
    Request,
}

impl Label {
    pub fn kind(&self) -> Kind {
        match self.state {
            HostState::Unknown | HostState::Running => Kind::Host,
            HostState::Io => Kind::Io,
            HostState::Gil => Kind::Gil,
            HostState::Gc => Kind::Gc,
            HostState::Preempted => Kind::Preempted,
            HostState::Waiting => Kind::Waiting,
        }
    }

    pub fn is_request(&self) -> bool {
        self.meaning == Meaning::Request
    }
}

/// What a thread did while another made calls.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Silence {
    Working,
    Waiting,
    /// It was at a line or in a range of the program's own, in a state that is not known.
    InOwnCode,
    Unexplained,
}

/// How the program issues its work.
#[derive(Debug, Clone, Copy, Default)]
pub struct Issuing {
    /// The usual time before a launch.
    pub usual: Ns,
    /// The length at about which a gap is work.
    pub limit: Ns,
}

/// The parts of a gap.
#[derive(Debug, Clone, Copy, Default)]
pub struct Split {
    pub issuing: Ns,
    pub work: Ns,
    /// A wait for a loader that sets the pace. Time that a fix saves before it only makes it longer.
    pub input: Ns,
    pub request: Ns,
    pub stalled: Ns,
}

pub struct Gaps {
    /// For each thread, in time order.
    labels: IdVec<ThreadId, Vec<Label>>,
    pub stalls: Intervals,
    pub issuing: Issuing,
}

impl Gaps {
    pub fn new(trace: &Trace) -> Self {
        let mut labels = IdVec::<ThreadId, Vec<Label>>::filled(Vec::new(), trace.threads.len());
        let working =
            trace.host_times.iter().filter(|time| matches!(time.state, HostState::Running | HostState::Io));
        let working: Intervals =
            working.filter(|time| time.place.is_some()).map(|time| (time.start, time.end)).collect();
        for time in &trace.host_times {
            labels[time.thread].push(sampled(trace, time, &working));
        }
        let is_sampled: IdVec<ThreadId, bool> = labels.iter().map(|labels| !labels.is_empty()).collect();
        for call in
            trace.calls.iter().filter(|call| call.kind == CallKind::HostWork && !is_sampled[call.thread])
        {
            labels[call.thread].push(named(trace, call));
        }
        let span = length(trace.span());
        for labels in &mut labels {
            labels.sort_by_key(|label| label.time.1);
            forget_input_unless_pacing(labels, span);
        }
        Self { labels, stalls: trace.stalls.iter().copied().collect(), issuing: Issuing::default() }
    }

    /// Cuts a time of a thread's into pieces, each with its label if it has one.
    pub fn pieces(
        &self,
        thread: ThreadId,
        (from, to): Interval,
        mut each: impl FnMut(Interval, Option<&Label>),
    ) {
        let labels = &self.labels[thread];
        let mut reached = from;
        for label in &labels[labels.partition_point(|label| label.time.1 <= from)..] {
            if label.time.0 >= to || reached >= to {
                break;
            }
            let start = label.time.0.max(reached);
            if start > reached {
                each((reached, start), None);
            }
            reached = label.time.1.min(to);
            each((start, reached), Some(label));
        }
        if reached < to {
            each((reached, to), None);
        }
    }

    /// `other_ended` is when the other thread's last call ended.
    pub fn silence(&self, thread: ThreadId, time: Interval, other_ended: Ns) -> Silence {
        let (mut working, mut waiting, mut in_own_code) = (0, 0, 0);
        self.pieces(thread, (time.0, other_ended), |piece, label| match label {
            Some(Label { state: HostState::Unknown, meaning: Meaning::Operator, .. }) | None => {}
            Some(Label { state: HostState::Unknown, .. }) => in_own_code += length(piece),
            Some(Label { state: HostState::Waiting, .. }) => waiting += length(piece),
            Some(_) => working += length(piece),
        });
        let half = (other_ended - time.0) / 2;
        if working > half {
            Silence::Working
        } else if waiting > half {
            Silence::Waiting
        } else if in_own_code > half {
            Silence::InOwnCode
        } else {
            Silence::Unexplained
        }
    }

    /// `limit` takes the place of the trace's own limit of issuing.
    pub fn split(&self, thread: ThreadId, time: Interval, limit: Ns) -> Split {
        let stalled = self.stalls.length_within(time);
        let mut split = Split { stalled, ..Split::default() };
        let mut rest = length(time) - stalled;
        let mut limit = limit;
        let usual = self.issuing.usual;
        if rest > SURELY_ISSUING {
            self.pieces(thread, time, |piece, label| {
                let piece = length(piece).min(rest - usual);
                match label.map_or(Meaning::Open, |label| label.meaning) {
                    Meaning::Open => return,
                    Meaning::Operator => return limit = OPERATOR_ISSUING_LIMIT,
                    Meaning::Work => split.work += piece,
                    Meaning::Input => split.input += piece,
                    Meaning::Request => split.request += piece,
                }
                rest -= piece;
            });
        }
        // From none of it at two thirds of the limit, to all of it at one and a half times.
        let share = ((6 * rest - 4 * limit) as f64 / (5 * limit) as f64).clamp(0.0, 1.0);
        let work = (share * (rest - usual) as f64) as Ns;
        let work = if work > JITTER { work } else { 0 };
        split.work += work;
        split.issuing = rest - work;
        split
    }
}

impl Graph<'_> {
    /// How much of the time before a call was not the cost of issuing it.
    pub fn work_before(&self, id: HostId) -> Ns {
        let Some((thread, gap)) = self.thread_before(id).zip(self.gap(id)) else { return 0 };
        let split = self.gaps.split(thread, gap, self.gaps.issuing.limit);
        split.work + split.input
    }

    /// The thread that says what the time before a call was. Until a woken thread is running, that is its waker.
    pub fn thread_before(&self, id: HostId) -> Option<ThreadId> {
        let own = self.call(id)?.thread;
        let Some((waker, gap)) = self.nodes[id].woken_by.zip(self.gap(id)) else { return Some(own) };
        let is_at_work = matches!(self.gaps.silence(own, gap, gap.1), Silence::Working | Silence::InOwnCode);
        Some(if is_at_work { own } else { self.call(waker)?.thread })
    }
}

pub fn issuing(graph: &Graph<'_>) -> Issuing {
    let launches = graph.nodes.ids().filter(|&id| !graph.ops(id).is_empty());
    let gaps: Vec<Ns> = launches.filter_map(|id| graph.gap(id).map(length)).collect();
    let limit = USUAL_GAPS_IN_WORK * median_time(gaps.clone()).unwrap_or(0).min(MOST_ISSUING_LIMIT);
    let usual = median_up_to(gaps, SURELY_ISSUING).unwrap_or(0);
    Issuing { usual, limit: limit.clamp(LEAST_ISSUING_LIMIT, MOST_ISSUING_LIMIT) }
}

/// `working` is when any thread ran the user's code.
fn sampled(trace: &Trace, sample: &HostTime, working: &Intervals) -> Label {
    let &HostTime { start, end, state, place, inside, .. } = sample;
    let time = (start, end);
    let meaning = match (state, inside.and_then(|inside| meanings::awaited_in(trace.name(inside)))) {
        (HostState::Io | HostState::Gc, _) => Meaning::Work,
        (HostState::Waiting, Some(Awaited::Workers)) => Meaning::Input,
        // A queue that the program's own threads are busy filling brings input. Any other brings requests.
        (HostState::Waiting, Some(Awaited::Message)) if 2 * working.length_within(time) > end - start => {
            Meaning::Input
        }
        (HostState::Waiting, Some(Awaited::Message)) => Meaning::Request,
        _ => Meaning::Open,
    };
    Label { time, state, place, inside, meaning }
}

fn named(trace: &Trace, work: &Call) -> Label {
    let name = work.place.map_or("", |place| trace.name(place));
    let (state, meaning) =
        if meanings::awaited_in(name) == Some(Awaited::Workers) && work.length() >= LONG_SILENCE {
            (HostState::Waiting, Meaning::Input)
        } else if trace.is_own_code(work) {
            (HostState::Unknown, Meaning::Work)
        } else if meanings::is_operator(name) {
            (HostState::Unknown, Meaning::Operator)
        } else {
            (HostState::Unknown, Meaning::Open)
        };
    Label { time: (work.start, work.end), state, place: work.place, inside: work.inside, meaning }
}

/// A few waits for input, as at the start of an epoch, begin sooner when the work before them ends sooner.
fn forget_input_unless_pacing(labels: &mut [Label], span: Ns) {
    let waits = labels.iter().filter(|label| label.meaning == Meaning::Input);
    let waited: Ns = waits.clone().map(|label| length(label.time)).sum();
    if waited > 0 && (waits.count() < FEWEST_WAITS || PACING_PART * waited < span) {
        for label in labels.iter_mut().filter(|label| label.meaning == Meaning::Input) {
            label.meaning = Meaning::Work;
        }
    }
}
