//! The GPU's side of reading: what each operation followed, and the latency with which it then started.

use std::mem;

use crate::{
    backend::model::timings::{Edge, OpTiming},
    base::{ids::IdVec, units::Ns},
    graph::traced::{
        clues::Clues,
        runs::Run,
        tails::Tails,
        usual::{JITTER, SKEW, Usual},
    },
    trace::{Activity, OpId, StreamId, Trace, intervals::Intervals},
};

#[derive(Clone, Default)]
struct Stream {
    /// How many of its operations have been read, and the last of them.
    submitted: usize,
    last: Option<OpId>,
    /// Operations of other streams that its next one should follow.
    to_follow: Vec<OpId>,
}

pub struct Ops<'a> {
    activity: &'a Activity<'a>,
    trace: &'a Trace,
    runs: &'a IdVec<OpId, Run>,
    clues: &'a Clues,
    usual: Usual,
    pub tails: Tails<'a>,
    streams: IdVec<StreamId, Stream>,
    timings: IdVec<OpId, OpTiming>,
    /// As traced, or later where the replay cannot start an operation as soon as the trace did.
    ends: IdVec<OpId, Ns>,
    is_submitted: IdVec<OpId, bool>,
    edges: Vec<Edge>,
    unexplained: Vec<(Ns, Ns)>,
}

impl<'a> Ops<'a> {
    pub fn new(
        activity: &'a Activity<'a>,
        runs: &'a IdVec<OpId, Run>,
        clues: &'a Clues,
        usual: Usual,
    ) -> Self {
        let trace = activity.trace;
        let mut timings = IdVec::new();
        for &Run { length, runs_on, start, .. } in runs {
            timings.push(OpTiming {
                length,
                latency: usual.latency,
                gap: usual.gap,
                runs_on,
                turn: start,
                is_in_graph: false,
            });
        }
        Self {
            activity,
            trace,
            runs,
            clues,
            usual,
            tails: Tails::new(trace),
            streams: IdVec::filled(Stream::default(), trace.streams.len()),
            timings,
            ends: runs.iter().map(|run| run.end).collect(),
            is_submitted: IdVec::filled(false, trace.ops.len()),
            edges: Vec::new(),
            unexplained: Vec::new(),
        }
    }

    /// The timings, the edges, and the time for which some operation waited for no reason that a rule gives.
    pub fn finish(self) -> (IdVec<OpId, OpTiming>, Vec<Edge>, Ns) {
        let (start, end) = self.trace.span();
        let unexplained: Intervals = self.unexplained.into_iter().collect();
        (self.timings, self.edges, unexplained.length_within((start, end)))
    }

    pub fn end(&self, op: OpId) -> Ns {
        self.ends[op]
    }

    /// Whether the stream's next operation started no sooner than `time`.
    pub fn could_next_follow(&self, stream: StreamId, time: Ns) -> bool {
        let next = self.activity.order[stream].get(self.streams[stream].submitted);
        next.is_none_or(|&op| time <= self.runs[op].start + SKEW)
    }

    /// It does only if the trace agrees.
    pub fn make_next_follow(&mut self, stream: StreamId, before: OpId) {
        if self.trace.ops[before].stream != stream {
            self.streams[stream].to_follow.push(before);
        }
    }

    /// Every branch begins after the earlier work of the graph's stream, and its later work follows them all.
    pub fn submit_graph(&mut self, ops: &[OpId], stream: StreamId, time: Ns) {
        let earlier = self.streams[stream].last;
        let mut branches: Vec<StreamId> = ops.iter().map(|&op| self.trace.ops[op].stream).collect();
        branches.sort_unstable();
        branches.dedup();
        for &branch in &branches {
            if let Some(earlier) = earlier {
                self.make_next_follow(branch, earlier);
            }
        }
        for &op in ops {
            self.submit(op, time, true);
        }
        for branch in branches {
            if let Some(last) = self.streams[branch].last {
                self.make_next_follow(stream, last);
            }
        }
    }

    /// Reads an operation that enters its stream at `time`.
    pub fn submit(&mut self, op: OpId, time: Ns, is_in_graph: bool) {
        let stream = self.trace.ops[op].stream;
        let run = self.runs[op];
        let followed_until = self.tails.before_next(stream).max(self.add_edges(op));
        let start = run.start.max(time).max(followed_until);

        // Its wait goes to whichever held it last: its call, or what it follows.
        let timing = &mut self.timings[op];
        timing.is_in_graph = is_in_graph;
        timing.latency = timing.latency.min(start - time);
        timing.gap = timing.gap.min(start - followed_until);
        let ready = (time + timing.latency).max(followed_until + timing.gap);
        // The model makes it wait for as long as its engine, or the room, is taken.
        let arrival = match run.taken_since {
            Some(since) if start - ready > self.usual.gap => (since + 1).clamp(ready, start),
            _ => start,
        };
        if followed_until + timing.gap >= time + timing.latency {
            timing.gap = arrival - followed_until;
        } else {
            timing.latency = arrival - time;
        }
        if arrival - ready > JITTER {
            self.unexplained.push((ready, arrival));
        }

        self.ends[op] = run.end + (start - run.start);
        self.is_submitted[op] = true;
        self.tails.add(stream, self.ends[op]);
        self.streams[stream].submitted += 1;
        self.streams[stream].last = Some(op);
    }

    /// Adds those of the known and guessed edges to `op` that the trace agrees with. Gives their last end.
    fn add_edges(&mut self, op: OpId) -> Ns {
        let guessed = mem::take(&mut self.streams[self.trace.ops[op].stream].to_follow);
        let mut last_end = Ns::MIN;
        for before in self.clues.edges_to(op).iter().map(|edge| edge.before).chain(guessed) {
            if self.is_submitted[before] && self.ends[before] <= self.runs[op].start + SKEW {
                self.edges.push(Edge { follower: op, before });
                last_end = last_end.max(self.ends[before]);
            }
        }
        last_end
    }
}
