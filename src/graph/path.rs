//! The critical path: from the last operation back to the first, each time to whatever released it last.
//!
//! It follows the traced times, and each stretch of the span is passed once, so its parts add up to the span.

use std::{cmp::Reverse, hash::Hash};

use rustc_hash::FxHashMap;

use super::{
    account::Kind,
    link::{
        Graph, HostId, Wait,
        gaps::Label,
        tolerances::{JITTER, LATENCY, LONG_SILENCE, SIMULTANEOUS},
    },
    timings::{NEVER, Timings},
    window::{Part, Window},
};
use crate::{
    base::{ids::IdVec, units::Ns},
    trace::{
        Call, CallKind, NameId, Op, OpId, OpKind, ThreadId, Trace,
        intervals::{Interval, length},
    },
};

/// A part that has less than this share of the span is pooled with the other such of its kind.
const LEAST_SHARE: f64 = 0.002;

/// Up to this many ranks stand out if each other one has less than one part in this many of the most.
const MOST_CHIEF_RANKS: usize = 3;
const STANDS_OUT: f64 = 4.0;

/// What time is spent on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Item {
    pub kind: Kind,
    pub place: Option<NameId>,
    pub inside: Option<NameId>,
    pub rank: Option<u32>,
}

impl Item {
    fn unnamed(kind: Kind) -> Self {
        Self { kind, place: None, inside: None, rank: None }
    }

    /// Whether they differ only in their ranks.
    pub fn is_like(self, other: Self) -> bool {
        Self { rank: other.rank, ..self } == other
    }

    fn on_thread(trace: &Trace, thread: ThreadId, kind: Kind, names: [Option<NameId>; 2]) -> Self {
        let place = names[0];
        Self { kind, place, inside: names[1], rank: trace.rank_of(trace.threads[thread].process) }
    }

    pub fn of_op(trace: &Trace, op: &Op) -> Self {
        let kind = match op.kind {
            OpKind::Kernel if trace.is_collective(op) => Kind::Collective,
            OpKind::Kernel | OpKind::Memset => Kind::Kernel,
            OpKind::Copy { .. } | OpKind::PeerCopy { .. } => Kind::Copy,
            OpKind::HostFunc => Kind::HostFunction,
        };
        let call = trace.call(op);
        let place = op.place.or(call.and_then(|call| call.place));
        let function = op.inside.or(call.map(|call| call.inside.unwrap_or(call.name)));
        let inside = if op.is_kernel() { Some(op.name) } else { function };
        Self { kind, place, inside, rank: trace.rank_of(trace.stream(op).process) }
    }

    fn of_latency(trace: &Trace, op: &Op) -> Self {
        Self { kind: Kind::GpuLatency, inside: None, ..Self::of_op(trace, op) }
    }

    pub fn of_call(trace: &Trace, call: &Call) -> Self {
        Self::on_thread(trace, call.thread, Kind::CudaCall, [call.place, call.inside.or(Some(call.name))])
    }

    pub fn of_label(trace: &Trace, thread: ThreadId, label: Option<&Label>) -> Self {
        match label {
            Some(label) => Self::on_thread(trace, thread, label.kind(), [label.place, label.inside]),
            None => Self::on_thread(trace, thread, Kind::Host, [None, None]),
        }
    }

    /// Cuts a time before a call into what it was spent on. A short one that the trace does not name was spent on
    /// getting to the call.
    pub fn before_call(graph: &Graph<'_>, id: HostId, time: Interval, mut each: impl FnMut(Interval, Self)) {
        let (Some(call), Some(thread)) = (graph.call(id), graph.thread_before(id)) else { return };
        let previous = graph.nodes[id].previous.and_then(|previous| graph.call(previous));
        let is_the_calls =
            length(time) < LONG_SILENCE || previous.is_some_and(|previous| previous.place == call.place);
        graph.gaps.pieces(thread, time, |piece, label| match label {
            None if is_the_calls => {
                each(piece, Self::on_thread(graph.trace, thread, Kind::Host, [call.place, call.inside]))
            }
            label => each(piece, Self::of_label(graph.trace, thread, label)),
        });
    }
}

pub struct Path {
    /// The greatest first. Each has whether it is a pool of small ones.
    pub parts: Vec<(Item, Ns, bool)>,
    pub by_op: IdVec<OpId, OpTime>,
}

/// The time that the path spends on one operation.
#[derive(Clone, Copy, Default)]
pub struct OpTime {
    pub on_gpu: f32,
    /// In its call, and in a short gap before that.
    pub issuing: f32,
    /// In a long gap before its call, at the same line.
    pub preparing: f32,
}

pub fn find(graph: &Graph<'_>, window: &Window) -> Path {
    let ops = graph.trace.ops.len();
    let collectives = graph.trace.collectives.iter();
    let mut walk = Walk {
        graph,
        last_to_start: (collectives
            .filter_map(|all| Some((all, *all.ops.iter().max_by_key(|&&op| graph.trace.ops[op].start)?))))
        .flat_map(|(all, last)| all.ops.iter().map(move |&op| (op, last)))
        .collect(),
        times: FxHashMap::default(),
        by_op: IdVec::filled(OpTime::default(), ops),
        beginning: 0,
        now: 0,
        weight: 1.0,
        next_op: None,
        thread: None,
    };
    for part in &window.parts {
        walk.through(part);
    }
    for &(thread, time) in &window.pauses {
        graph.gaps.pieces(thread, time, |piece, label| {
            *walk.times.entry(Item::of_label(graph.trace, thread, label)).or_default() +=
                length(piece) as f64;
        });
    }
    let times = pool_ranks(graph.trace, walk.times, |item| &mut item.rank, |&time| time, |a, b| a + b);
    Path { parts: pooled(times, window.span()), by_op: walk.by_op }
}

/// What a few ranks spend far more time on than the others keeps its ranks. Anything else is the whole job's,
/// as a straggler is that moves from rank to rank, and loses them. `rank_of` leads to the rank in a key.
pub fn pool_ranks<K: Copy + Eq + Hash, V>(
    trace: &Trace,
    by_rank: FxHashMap<K, V>,
    rank_of: impl Fn(&mut K) -> &mut Option<u32>,
    time_of: impl Fn(&V) -> f64,
    add: impl Fn(V, V) -> V,
) -> FxHashMap<K, V> {
    let mut alike = FxHashMap::<K, Vec<(K, V)>>::default();
    for (key, value) in by_rank {
        let mut of_job = key;
        *rank_of(&mut of_job) = None;
        alike.entry(of_job).or_default().push((key, value));
    }
    let mut pooled = FxHashMap::default();
    for (of_job, ranks) in alike {
        let most = ranks.iter().map(|(_, value)| time_of(value)).fold(0.0, f64::max);
        let chief = ranks.iter().filter(|(_, value)| STANDS_OUT * time_of(value) >= most).count();
        if trace.ranks.len() > 1 && chief <= MOST_CHIEF_RANKS && 2 * chief <= trace.ranks.len() {
            pooled.extend(ranks);
        } else {
            pooled
                .extend(ranks.into_iter().map(|(_, value)| value).reduce(&add).map(|value| (of_job, value)));
        }
    }
    pooled
}

fn pooled(times: FxHashMap<Item, f64>, span: Ns) -> Vec<(Item, Ns, bool)> {
    let mut parts = Vec::new();
    let mut pools = FxHashMap::<Kind, Ns>::default();
    for (item, time) in times {
        if time < LEAST_SHARE * span as f64 {
            *pools.entry(item.kind).or_default() += time.round() as Ns;
        } else {
            parts.push((item, time.round() as Ns, false));
        }
    }
    parts.extend(pools.into_iter().map(|(kind, time)| (Item::unnamed(kind), time, true)));
    parts.sort_by_key(|&(item, time, _)| (Reverse(time), item));
    parts
}

#[derive(Clone, Copy)]
enum At {
    Op(OpId),
    Return(HostId),
    Effect(HostId),
}

struct Walk<'a> {
    graph: &'a Graph<'a>,
    /// For each kernel of a collective, that of the rank which came last.
    last_to_start: FxHashMap<OpId, OpId>,
    times: FxHashMap<Item, f64>,
    by_op: IdVec<OpId, OpTime>,
    /// Of the part that is being walked: where it begins, how far back the walk has come, and what its time counts.
    beginning: Ns,
    now: Ns,
    weight: f64,
    /// The kernel that the host launches next.
    next_op: Option<OpId>,
    /// That of the call which it passed last.
    thread: Option<ThreadId>,
}

impl Walk<'_> {
    fn through(&mut self, part: &Part) {
        let graph = self.graph;
        (self.beginning, self.now) = part.time;
        self.weight = part.real_time as f64 / length(part.time) as f64;
        let ops = &graph.submitted[graph.op_positions(part.nodes.clone())];
        let last = ops.iter().max_by_key(|&&op| (!graph.is_in_background(op), graph.trace.ops[op].end));
        let mut at = last.map(|&op| At::Op(op));
        // Times that contradict each other could lead in a circle.
        for _ in 0..2 * (graph.nodes.len() + graph.submitted.len()) {
            at = match at.filter(|_| self.now > self.beginning) {
                Some(At::Op(op)) => self.through_op(op),
                Some(At::Return(call)) => Some(self.through_wait(call)),
                Some(At::Effect(call)) => self.through_call(call),
                None => break,
            };
        }
        self.spend(Item::unnamed(Kind::GpuLatency), self.beginning);
    }

    /// Goes back to `since`, and gives the time that this counts for.
    fn spend(&mut self, item: Item, since: Ns) -> f32 {
        let since = since.max(self.beginning);
        if since >= self.now {
            return 0.0;
        }
        let thread = self.thread.filter(|_| !item.kind.is_on_gpu());
        let stalled = thread.map_or(0, |thread| self.graph.gaps.stalled(thread, (since, self.now)));
        if stalled > 0 {
            *self.times.entry(Item::unnamed(Kind::Profiler)).or_default() += self.weight * stalled as f64;
        }
        let time = self.weight * (self.now - since - stalled) as f64;
        *self.times.entry(item).or_default() += time;
        self.now = since;
        time as f32
    }

    fn through_op(&mut self, own: OpId) -> Option<At> {
        let (graph, trace) = (self.graph, self.graph.trace);
        let id = self.last_to_start.get(&own).copied().unwrap_or(own);
        let op = &trace.ops[id];
        self.by_op[own].on_gpu += self.spend(Item::of_op(trace, &trace.ops[own]), op.start);

        let node = graph.submitter[id];
        let submitted = graph.call(node).map(|_| graph.times(node).effect);
        let followed = graph.follows[id].map(|edge| (edge.from, trace.ops[edge.from].end));
        let ready = submitted.max(followed.map(|(_, end)| end)).unwrap_or(self.beginning);
        let head_start = graph.typical.latency.unwrap_or(0) - graph.typical.gap.unwrap_or(0);
        let (released, at) = match (self.rival(op, ready), followed) {
            (Some(rival), _) => (trace.ops[rival].end, Some(At::Op(rival))),
            (None, Some((from, end))) if submitted.is_none_or(|time| end >= time + head_start) => {
                (end, Some(At::Op(from)))
            }
            _ => (submitted.unwrap_or(self.beginning), submitted.map(|_| At::Effect(node))),
        };
        self.by_op[id].on_gpu += self.spend(Item::of_latency(trace, op), released);
        at
    }

    /// What had the device while an operation was ready and did not start: what ended just before it did, or else
    /// what ran all the while, or else what ended last.
    fn rival(&self, op: &Op, ready: Ns) -> Option<OpId> {
        let (graph, trace) = (self.graph, self.graph.trace);
        if op.start - ready <= LATENCY + graph.typical.gap.unwrap_or(0) {
            return None;
        }
        let competes = |&other: &OpId| {
            let other = &trace.ops[other];
            other.start < op.start && trace.device_of(other.stream) == trace.device_of(op.stream)
        };
        let ended = (graph
            .ended_by(trace.stream(op).process, op.start + SIMULTANEOUS)
            .take_while(|&other| trace.ops[other].end > ready + LATENCY))
        .find(competes);
        let running = || {
            let shares =
                |other: &Op| other.kind.runs_on_sms() == op.kind.runs_on_sms() && !trace.is_collective(other);
            let mut running = graph.ended_after(trace.stream(op).process, op.start).filter(competes);
            running.find(|&other| trace.ops[other].start <= ready + JITTER && shares(&trace.ops[other]))
        };
        let just_ended = ended.filter(|&other| op.start - trace.ops[other].end <= JITTER);
        just_ended.or_else(|| running().filter(|_| op.start - ready > JITTER)).or(ended)
    }

    /// What a call waited for, and until when.
    fn awaited(&self, id: HostId) -> Option<(Ns, At)> {
        let node = &self.graph.nodes[id];
        match node.waits_for {
            Wait::Call(other) => Some((self.graph.times(other).end, At::Return(other))),
            _ => node.last_awaited.map(|op| (self.graph.trace.ops[op].end, At::Op(op))),
        }
    }

    fn spend_in_call(&mut self, id: HostId, since: Ns) {
        if let Some(call) = self.graph.call(id) {
            self.thread = Some(call.thread);
            let time = self.spend(Item::of_call(self.graph.trace, call), since);
            self.next_op = self
                .graph
                .ops(id)
                .first()
                .copied()
                .filter(|&op| self.graph.trace.ops[op].is_kernel())
                .or(self.next_op);
            if let Some(op) =
                self.next_op.filter(|_| call.kind != CallKind::Sync && !call.kind.does_own_work())
            {
                self.by_op[op].issuing += time;
            }
        }
    }

    fn through_wait(&mut self, id: HostId) -> At {
        let effect = self.graph.times(id).effect;
        let awaited =
            self.awaited(id).filter(|&(until, _)| !self.graph.nodes[id].waits_first && until > effect);
        let (since, at) = awaited.unwrap_or((effect, At::Effect(id)));
        self.spend_in_call(id, since);
        at
    }

    fn through_call(&mut self, id: HostId) -> Option<At> {
        let graph = self.graph;
        let node = &graph.nodes[id];
        let start = graph.times(id).start;
        if let Some((until, at)) = self.awaited(id).filter(|&(until, _)| node.waits_first && until > start) {
            self.spend_in_call(id, until);
            return Some(at);
        }
        self.spend_in_call(id, start);

        let gap = graph.gap(id).unwrap_or((self.beginning.min(start), start));
        let mut pieces = Vec::new();
        Item::before_call(graph, id, gap, |piece, item| pieces.push((piece.0, item)));
        let place = self.next_op.and_then(|op| graph.trace.call(&graph.trace.ops[op])?.place);
        for (since, item) in pieces.into_iter().rev() {
            let time = self.spend(item, since);
            let Some(op) = self.next_op.filter(|_| item.kind == Kind::Host) else { continue };
            if length(gap) <= graph.gaps.issuing.limit {
                self.by_op[op].issuing += time;
            } else if item.place == place {
                self.by_op[op].preparing += time;
            }
        }
        node.woken_by.or(node.previous).map(At::Return)
    }
}

/// Lets one part of the path take no time, wherever it occurs, and on every rank.
pub fn remove(item: Item, graph: &Graph<'_>, timings: &mut Timings) {
    let trace = graph.trace;
    let is_it = |other: Item| other.is_like(item);
    if item.kind.is_on_gpu() {
        for timing in &mut timings.ops {
            let op = &trace.ops[timing.op];
            if is_it(Item::of_op(trace, op)) {
                timing.length = 0;
            } else if is_it(Item::of_latency(trace, op)) {
                (timing.latency, timing.gap) = (0, 0);
            }
        }
        return;
    }
    for timing in &mut timings.calls {
        if graph.call(timing.node).is_some_and(|call| is_it(Item::of_call(trace, call))) {
            (timing.cost, timing.rest) = (0, timing.rest.min(0));
        }
        // A straggler may be at its work before its first call.
        let before_first = || (timing.work > 0).then(|| (timings.start, graph.times(timing.node).start));
        let gap = graph.gap(timing.node).or_else(before_first);
        let Some(gap) = gap.filter(|&gap| item.kind != Kind::CudaCall && length(gap) > 0) else {
            continue;
        };
        let (mut removed, mut waited) = (0, 0);
        Item::before_call(graph, timing.node, gap, |piece, own| {
            removed += if is_it(own) { length(piece) } else { 0 };
            waited += if own.kind == Kind::Waiting { length(piece) } else { 0 };
        });
        // Input comes when it did, unless it is the wait for it that goes.
        if timing.awaits_input && item.kind == Kind::Waiting {
            timing.not_before = if 2 * removed > waited { NEVER } else { timing.not_before };
            continue;
        }
        let own_time = length(gap) - if timing.begins_request || timing.awaits_input { waited } else { 0 };
        let left = (1.0 - removed as f64 / own_time.max(1) as f64).max(0.0);
        timing.issuing = (timing.issuing as f64 * left) as Ns;
        timing.work = (timing.work as f64 * left) as Ns;
    }
}
