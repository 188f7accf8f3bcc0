//! What the host's time between two calls was: the cost of issuing, work of its own, a wait, or the profiler.
//!
//! What the trace recorded decides. Where it has nothing, only the length can, and a length near the limit
//! counts in part as each, so that no answer jumps.

use rustc_hash::FxHashMap;

use super::{
    Graph, HostId, median_up_to,
    tolerances::{
        FEWEST_WAITS, JITTER, LEAST_ISSUING_LIMIT, LONG_SILENCE, MEAN_LAUNCHES_IN_WORK, MOST_ISSUING_LIMIT,
        OPERATOR_ISSUING_LIMIT, PACING_PART, SLOWEST_OPERATOR, SURELY_ISSUING, USUAL_GAPS_IN_WORK,
    },
};
use crate::{
    base::{ids::IdVec, quantile::median_time, units::Ns},
    graph::account::Kind,
    import::meanings::{self, Awaited},
    trace::{
        Call, CallKind, Direction, HostState, HostTime, NameId, Op, OpKind, Thread, ThreadId, Trace,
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
    /// An operator of the framework, or a function that submits work from this line. It has its own limit
    /// of issuing.
    Operator(Ns),
    Work,
    /// A library's wait for a result from the GPU, which makes no CUDA call.
    Read,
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
    /// It is a library's thread, which only does what the program's own give it.
    Idle,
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
    /// The part of `issuing` in which a library waits for a result from the GPU.
    pub read: Ns,
    pub work: Ns,
    /// A wait for a loader that sets the pace. Time that a fix saves before it only makes it longer.
    pub input: Ns,
    pub request: Ns,
    pub stalled: Ns,
}

pub struct Gaps {
    /// For each thread, in time order.
    labels: IdVec<ThreadId, Vec<Label>>,
    /// For a thread that the recorder mostly saw outside the user's code, the one of its process that it saw there most.
    works_for: IdVec<ThreadId, Option<ThreadId>>,
    pub stalls: Intervals,
    /// Those of each thread's own process.
    own_stalls: IdVec<ThreadId, Intervals>,
    pub issuing: Issuing,
    /// From [`issuing_limits`].
    limits: FxHashMap<Function, Ns>,
}

/// A line of the user's, and the library function that it called.
type Function = (Option<NameId>, Option<NameId>);

impl Gaps {
    pub fn new(trace: &Trace) -> Self {
        let mut labels = IdVec::<ThreadId, Vec<Label>>::filled(Vec::new(), trace.threads.len());
        let working =
            trace.host_times.iter().filter(|time| matches!(time.state, HostState::Running | HostState::Io));
        let working: Intervals =
            working.filter(|time| time.place.is_some()).map(|time| (time.start, time.end)).collect();
        let limits = issuing_limits(trace);
        for time in &trace.host_times {
            let limit = limits.get(&(time.place, time.inside)).copied();
            labels[time.thread].push(sampled(trace, time, limit, &working));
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
        let mut stalls = trace.stalls.clone();
        stalls.sort_unstable();
        let of_process = |process| {
            let rest = stalls[stalls.partition_point(|stall| stall.0 < process)..].iter();
            rest.take_while(|stall| stall.0 == process).map(|stall| stall.1).collect()
        };
        Self {
            labels,
            works_for: library_threads(trace),
            own_stalls: trace.threads.iter().map(|thread| of_process(thread.process)).collect(),
            stalls: stalls.iter().map(|stall| stall.1).collect(),
            issuing: Issuing::default(),
            limits,
        }
    }

    /// For how much of a time the profiler held the thread's process.
    pub fn stalled(&self, thread: ThreadId, time: Interval) -> Ns {
        self.own_stalls[thread].length_within(time)
    }

    /// For how long the threads that make no CUDA call and keep a queue full were at work in these times, on average.
    pub fn producing(&self, trace: &Trace, times: &Intervals) -> Ns {
        let is_ahead = |label: &Label| {
            label.state == HostState::Waiting
                && label.inside.is_some_and(|inside| meanings::hands_over(trace.name(inside)))
        };
        let mut busy = Vec::new();
        let is_producer = |thread: ThreadId| {
            self.labels[thread].iter().any(is_ahead) && trace.calls.iter().all(|call| call.thread != thread)
        };
        for labels in
            trace.threads.ids().filter(|&thread| is_producer(thread)).map(|thread| &self.labels[thread])
        {
            let working =
                labels.iter().filter(|label| matches!(label.state, HostState::Running | HostState::Io));
            busy.push(working.map(|label| times.length_within(label.time)).sum::<Ns>());
        }
        busy.iter().sum::<Ns>() / busy.len().max(1) as Ns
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
            Some(Label { state: HostState::Unknown, meaning: Meaning::Operator(_), .. }) | None => {}
            Some(Label { state: HostState::Unknown, .. }) => in_own_code += length(piece),
            Some(Label { state: HostState::Waiting, .. }) => waiting += length(piece),
            Some(_) => working += length(piece),
        });
        let half = (other_ended - time.0) / 2;
        if working > half {
            Silence::Working
        } else if self.works_for[thread].is_some() {
            Silence::Idle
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
        self.split_with(thread, time, limit, Meaning::Open)
    }

    /// `unplaced` is the meaning of the time at which the thread was seen at no line, or not seen.
    fn split_with(&self, thread: ThreadId, time: Interval, limit: Ns, unplaced: Meaning) -> Split {
        let stalled = self.stalled(thread, time);
        let mut split = Split { stalled, ..Split::default() };
        let mut rest = length(time) - stalled;
        let (mut in_operator, mut operator_limit) = (0, OPERATOR_ISSUING_LIMIT);
        let usual = self.issuing.usual;
        if rest > SURELY_ISSUING {
            self.pieces(thread, time, |piece, label| {
                let piece = length(piece).min(rest - usual);
                let label = label.filter(|label| label.place.is_some() || label.meaning != Meaning::Open);
                match label.map_or(unplaced, |label| label.meaning) {
                    Meaning::Open => return,
                    Meaning::Operator(limit) => {
                        (in_operator, operator_limit) = (in_operator + piece, limit.max(operator_limit))
                    }
                    Meaning::Work => split.work += piece,
                    Meaning::Read => split.read += piece,
                    Meaning::Input => split.input += piece,
                    Meaning::Request => split.request += piece,
                }
                rest -= piece;
            });
        }
        let work = work_in(rest, usual, limit) + work_in(in_operator, 0, operator_limit);
        split.work += work;
        split.issuing = rest + in_operator + split.read - work;
        split
    }
}

/// From none of a time at two thirds of the limit, to all but the `usual` gap at one and a half times.
fn work_in(time: Ns, usual: Ns, limit: Ns) -> Ns {
    let share = ((6 * time - 4 * limit) as f64 / (5 * limit) as f64).clamp(0.0, 1.0);
    let work = (share * (time - usual) as f64) as Ns;
    if work > JITTER { work } else { 0 }
}

impl Graph<'_> {
    /// How much of the time before a call was not the cost of issuing it.
    pub fn work_before(&self, id: HostId) -> Ns {
        let Some((thread, gap)) = self.thread_before(id).zip(self.gap(id)) else { return 0 };
        let split = self.split_before(id, thread, gap, self.gaps.issuing.limit);
        split.work + split.input
    }

    /// The waits for requests in a time before a call.
    pub fn requests_before(&self, id: HostId, time: Interval) -> Intervals {
        let mut waits = Vec::new();
        if let Some(thread) = self.thread_before(id) {
            self.gaps.pieces(thread, time, |piece, label| {
                waits.extend(label.filter(|label| label.is_request()).map(|_| piece))
            });
        }
        waits.into_iter().collect()
    }

    /// Between two calls from one line, a thread is at that line unless it was seen elsewhere.
    pub fn split_before(&self, id: HostId, thread: ThreadId, time: Interval, limit: Ns) -> Split {
        let node = &self.nodes[id];
        let calls = node.woken_by.or(node.previous).and_then(|before| self.call(before)).zip(self.call(id));
        let own_limit = calls
            .filter(|(before, call)| length(time) > SURELY_ISSUING && before.place == call.place)
            .and_then(|(_, call)| self.gaps.limits.get(&(call.place, call.inside)));
        self.gaps.split_with(
            thread,
            time,
            limit,
            own_limit.map_or(Meaning::Open, |&own| Meaning::Operator(own)),
        )
    }

    /// The thread that says what the time before a call was. Until a woken thread is running, that is its waker.
    /// A library's thread wakes it for the one that it works for.
    pub fn thread_before(&self, id: HostId) -> Option<ThreadId> {
        let own = self.call(id)?.thread;
        let Some((waker, gap)) = self.nodes[id].woken_by.zip(self.gap(id)) else { return Some(own) };
        let is_at_work = matches!(self.gaps.silence(own, gap, gap.1), Silence::Working | Silence::InOwnCode);
        let waker = self.call(waker)?.thread;
        Some(if is_at_work { own } else { self.gaps.works_for[waker].unwrap_or(waker) })
    }
}

pub fn issuing(graph: &Graph<'_>) -> Issuing {
    let launches = graph.nodes.ids().filter(|&id| !graph.ops(id).is_empty());
    let gaps: Vec<Ns> = launches.filter_map(|id| graph.gap(id).map(length)).collect();
    let limit = USUAL_GAPS_IN_WORK * median_time(gaps.clone()).unwrap_or(0).min(MOST_ISSUING_LIMIT);
    let usual = median_up_to(gaps, SURELY_ISSUING).unwrap_or(0);
    Issuing { usual, limit: limit.clamp(LEAST_ISSUING_LIMIT, MOST_ISSUING_LIMIT) }
}

fn library_threads(trace: &Trace) -> IdVec<ThreadId, Option<ThreadId>> {
    let mut in_users_code = IdVec::<ThreadId, Ns>::filled(0, trace.threads.len());
    let mut outside = in_users_code.clone();
    for time in trace.host_times.iter().filter(|time| time.state != HostState::Unknown) {
        let total = if time.place.is_some() { &mut in_users_code } else { &mut outside };
        total[time.thread] += time.end - time.start;
    }
    let mut main_threads = FxHashMap::default();
    for (id, thread) in trace.threads.with_ids().filter(|&(id, _)| in_users_code[id] > 0) {
        let main = main_threads.entry(thread.process).or_insert(id);
        *main = if in_users_code[id] > in_users_code[*main] { id } else { *main };
    }
    let main_of = |(id, thread): (ThreadId, &Thread)| {
        main_threads
            .get(&thread.process)
            .copied()
            .filter(|&main| main != id && in_users_code[id] <= outside[id])
    };
    trace.threads.with_ids().map(main_of).collect()
}

/// For each function that submits work from a line: the limit of its issuing. A library that traces every
/// operation, as eager JAX does, takes milliseconds for each, and no other thread could do that for it.
fn issuing_limits(trace: &Trace) -> FxHashMap<Function, Ns> {
    let mut totals = FxHashMap::<_, (Ns, Ns)>::default();
    for time in
        trace.host_times.iter().filter(|time| time.place.is_some() && time.state == HostState::Running)
    {
        totals.entry((time.place, time.inside)).or_default().0 += time.end - time.start;
    }
    if !totals.is_empty() {
        // A function that only copies to the host, as in saving a model, is at work between its copies.
        let computes =
            |op: &&Op| op.is_kernel() || matches!(op.kind, OpKind::Copy { direction: Direction::D2d, .. });
        for call in trace.ops.iter().filter(computes).filter_map(|op| trace.call(op)) {
            totals.entry((call.place, call.inside)).and_modify(|total| total.1 += 1);
        }
    }
    let limit = |(time, launches): (Ns, Ns)| {
        let mean = time.checked_div(launches).filter(|&mean| mean <= SLOWEST_OPERATOR)?;
        Some((MEAN_LAUNCHES_IN_WORK * mean).max(OPERATOR_ISSUING_LIMIT))
    };
    totals.into_iter().filter_map(|(function, total)| Some((function, limit(total)?))).collect()
}

/// `limit` is from [`issuing_limits`]. `working` is when any thread ran the user's code.
fn sampled(trace: &Trace, sample: &HostTime, limit: Option<Ns>, working: &Intervals) -> Label {
    let &HostTime { start, end, state, place, inside, .. } = sample;
    let time = (start, end);
    let meaning = match (state, inside.and_then(|inside| meanings::awaited_in(trace.name(inside)))) {
        (HostState::Io | HostState::Gc, _) => Meaning::Work,
        (_, Some(Awaited::Gpu)) => Meaning::Read,
        (HostState::Waiting, Some(Awaited::Workers)) => Meaning::Input,
        // A queue that the program's own threads are busy filling brings input. Any other brings requests.
        (HostState::Waiting, Some(Awaited::Message)) if 2 * working.length_within(time) > end - start => {
            Meaning::Input
        }
        (HostState::Waiting, Some(Awaited::Message)) => Meaning::Request,
        (HostState::Running | HostState::Gil | HostState::Waiting, _) => {
            limit.map_or(Meaning::Open, Meaning::Operator)
        }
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
            (HostState::Unknown, Meaning::Operator(OPERATOR_ISSUING_LIMIT))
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
