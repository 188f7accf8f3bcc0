//! Seeded random plans. The orderings are worked out here afresh, from the plan alone.

use super::{Profile, simulation::Simulation, timeline::Hold};
use std::collections::BTreeMap;

use crate::{
    base::{
        ids::IdVec,
        units::{Ns, US},
    },
    experiment::{Experiment, source::Source},
    graph::{self, causes::losses},
    plan::{Action, Graph, Plan, Task},
    trace::{Call, Cause, Direction, EventId, OpId, StreamId, StreamKind, ThreadId, Trace},
};

fn random_steps(rng: &mut fastrand::Rng, count: usize, streams: usize, in_graph: bool) -> String {
    let (mut steps, mut events) = (Vec::new(), 0);
    for index in 0..count {
        let stream = match rng.usize(0..24) {
            0 if !in_graph => "legacy".to_owned(),
            1 => "per_thread".to_owned(),
            2 => "urgent".to_owned(),
            n => format!("{}{}", if n < 16 { "s" } else { "n" }, rng.usize(0..streams)),
        };
        let (direction, host) =
            (["h2d", "d2h"][rng.usize(0..2)], ["pinned", "pinned", "pageable"][rng.usize(0..3)]);
        steps.push(match rng.usize(0..if in_graph { 16 } else { 26 }) {
            12 | 13 => {
                events += 1;
                format!(
                    "{{ record = 'e{events}', stream = '{stream}', timing = {} }}",
                    !in_graph && rng.bool()
                )
            }
            14 | 15 if events > 0 => {
                format!("{{ wait = 'e{}', stream = '{stream}' }}", rng.usize(1..=events))
            }
            16..=18 => format!(
                "{{ copy = '{direction}', size = '{}MiB', host = '{host}', stream = '{stream}' }}",
                1 << rng.u32(0..6)
            ),
            19 => format!("{{ copy = '{direction}', size = '1MiB', host = '{host}', blocking = true }}"),
            20 => format!("{{ sync = '{}' }}", if rng.bool() { "device" } else { &stream }),
            21 => format!("{{ alloc = 'b{index}', size = 64 }}, {{ free = 'b{index}' }}"),
            22 => format!("{{ host_func = '400us', stream = '{stream}' }}"),
            23 => format!("{{ memset = '1MiB', stream = '{stream}' }}, {{ host_work = '150us' }}"),
            24 => format!("{{ graph = '{stream}', steps = [{}] }}", random_steps(rng, 5, streams, true)),
            _ => format!("{{ launch = 'k{}', stream = '{stream}' }}", rng.usize(0..4)),
        });
    }
    steps.join(",\n")
}

fn random_plan(seed: u64, profile: &Profile) -> (String, Plan) {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let (count, streams) = (rng.usize(3..25), rng.usize(1..6));
    let body = format!("{}, {{ launch = 'k0', stream = 's0' }}", random_steps(rng, count, streams, false));
    let steps = match rng.usize(0..8) {
        0 => format!("{{ processes = 2, steps = [{body}] }}"),
        1 => format!("{{ threads = 2, steps = [{body}] }}"),
        _ => body,
    };
    let mut text = format!(
        "title = 't'\nsteps = [{steps}]\nenv.CUDA_DEVICE_MAX_CONNECTIONS = {}\n",
        [1, 2, 8, 8, 32][rng.usize(0..5)]
    );
    text += "streams = { s.count = 6, n = { count = 6, kind = 'non_blocking' }, urgent.priority = 'high' }\n";
    for kernel in 0..4 {
        let (blocks, threads) =
            (["1", "1", "8", "sms", "wave / 2", "wave", "2 * wave"][rng.usize(0..7)], 32 << rng.u32(0..6));
        let (shared, time) = ([0, 0, 0, 16 << 10][rng.usize(0..4)], rng.u32(300..1500));
        text += &format!(
            "kernels.k{kernel} = {{ kind = 'occupancy', duration = '{time}us', blocks = '{blocks}', threads = {threads}, shared = {shared} }}\n"
        );
    }
    let experiment = Experiment::parse("random", Source::new("random", &*text)).unwrap();
    let plan = experiment.plan(&[], &profile.machine()).unwrap().remove(0).remove(0).plan;
    (text, std::sync::Arc::unwrap_or_clone(plan))
}

fn require(holds: bool, what: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(what) }
}

/// Goes through one thread's calls with, for each stream, the time before which nothing more may start.
struct OrderCheck<'a> {
    plan: &'a Plan,
    trace: &'a Trace,
    tails: IdVec<StreamId, Ns>,
    events: IdVec<EventId, Ns>,
}

impl OrderCheck<'_> {
    /// The latest tail among a stream and those that the legacy fence orders it with.
    fn earliest_start(&self, own: StreamId) -> Ns {
        let kind = self.plan.streams[own].kind;
        let mut earliest = self.tails[own];
        for (other, stream) in self.plan.streams.with_ids() {
            let is_ordered = (kind == StreamKind::Legacy && stream.kind.is_fenced())
                || (stream.kind == StreamKind::Legacy && kind.is_fenced());
            if is_ordered {
                earliest = earliest.max(self.tails[other]);
            }
        }
        earliest
    }

    /// Gives the operation's end.
    fn check_op(&self, op: OpId, call: &Call, earliest: Ns) -> Result<Ns, &'static str> {
        let ran = &self.trace.ops[op];
        require(call.start.max(earliest) <= ran.start && ran.start < ran.end, "work started too early")?;
        if let Task::Copy { direction, blocking: true, pageable, .. } = self.plan.ops[op].task {
            let is_staged = pageable && direction == Direction::H2d;
            require(is_staged || call.end >= ran.end, "a plain copy returned early")?;
        }
        Ok(ran.end)
    }

    /// Gives the graph's end.
    fn check_graph(&mut self, graph: &Graph, call: &Call, earliest: Ns) -> Result<Ns, &'static str> {
        let mut branches: IdVec<StreamId, Ns> = IdVec::filled(earliest, self.tails.len());
        for &node in &graph.nodes {
            let branch = &mut branches[self.plan.stream_of(node).unwrap()];
            match node {
                Action::Submit(op) => *branch = self.check_op(op, call, *branch)?,
                Action::Record { event, .. } => self.events[event] = *branch,
                Action::Wait { event, .. } => *branch = self.events[event].max(*branch),
                _ => unreachable!(),
            }
        }
        Ok(branches.into_iter().max().unwrap())
    }

    fn check_call(&mut self, action: Action, call: &Call) -> Result<(), &'static str> {
        let Some(stream) = self.plan.stream_of(action) else {
            let has_drained = self.tails.iter().all(|&tail| call.end >= tail);
            return require(action != Action::SyncDevice || has_drained, "a device sync returned early");
        };
        let earliest = self.earliest_start(stream);
        self.tails[stream] = match action {
            Action::Submit(op) => self.check_op(op, call, earliest)?,
            Action::Graph { graph } => self.check_graph(&self.plan.graphs[graph], call, earliest)?,
            Action::Record { event, .. } => {
                self.events[event] = earliest;
                earliest
            }
            Action::Wait { event, .. } => earliest.max(self.events[event]),
            Action::SyncStream { .. } => {
                return require(call.end >= self.tails[stream], "a stream sync returned early");
            }
            _ => earliest,
        };
        Ok(())
    }
}

fn check_thread(plan: &Plan, trace: &Trace, thread: ThreadId) -> Result<(), String> {
    let tails = IdVec::filled(0, plan.streams.len());
    let mut check = OrderCheck { plan, trace, tails, events: IdVec::filled(0, plan.events as usize) };
    for (planned, call) in plan.calls.iter().zip(&trace.calls) {
        if planned.thread == thread {
            check
                .check_call(planned.action, call)
                .map_err(|what| format!("line {}: {what}", planned.line))?;
        }
    }
    Ok(())
}

fn check_orderings(plan: &Plan, trace: &Trace) -> Result<(), String> {
    plan.threads.ids().try_for_each(|thread| check_thread(plan, trace, thread))
}

struct Simulated {
    text: String,
    plan: Plan,
    trace: Trace,
    holds: IdVec<OpId, Hold>,
}

fn simulations() -> impl Iterator<Item = Simulated> {
    let profile = Profile::find(Profile::DEFAULT.as_ref()).unwrap();
    (0..1500).map(move |seed| {
        let (text, plan) = random_plan(seed, &profile);
        let timeline = Simulation::new(&plan, &profile).unwrap().run().unwrap();
        Simulated { text, holds: timeline.holds.clone(), trace: profile.trace_of(&plan, timeline), plan }
    })
}

#[test]
fn no_documented_ordering_is_broken() {
    let mut caught = 0;
    for Simulated { text, plan, mut trace, .. } in simulations() {
        assert_eq!(check_orderings(&plan, &trace), Ok(()), "{text}");
        // The check itself must be able to fail.
        let last = trace.ops.last_mut().unwrap();
        last.start = trace.calls[last.call.unwrap()].start;
        caught += usize::from(check_orderings(&plan, &trace).is_err());
    }
    assert!(caught > 500, "{caught}");
}

#[test]
fn it_is_deterministic() {
    assert!(simulations().zip(simulations()).take(100).all(|(a, b)| a.trace == b.trace));
}

/// For every operation that the model held for long, the analysis should end its wait with the same cause.
#[test]
fn the_inferred_cause_is_the_models_own() {
    // By the model's cause and the analysis's.
    let mut pairs = BTreeMap::<(Cause, Cause), u32>::new();
    for Simulated { trace, holds, .. } in simulations() {
        let losses = losses(&graph::Graph::link(&trace));
        for (op, hold) in holds.with_ids() {
            if hold.length <= 100 * US || hold.cause == Cause::None {
                continue;
            }
            let waits = losses.iter().filter(|loss| loss.op == op && loss.time.1 <= trace.ops[op].start);
            let long_waits = waits.filter(|loss| loss.time.1 - loss.time.0 > 40 * US);
            if let Some(last) = long_waits.max_by_key(|loss| loss.time.1) {
                *pairs.entry((hold.cause, last.blame.cause)).or_default() += 1;
            }
        }
    }
    let all: u32 = pairs.values().sum();
    let same: u32 = pairs.iter().filter(|((own, inferred), _)| own == inferred).map(|(_, n)| n).sum();
    let unknown: u32 =
        pairs.iter().filter(|((_, inferred), _)| *inferred == Cause::Unknown).map(|(_, n)| n).sum();
    println!("{same} of {all} agree, and {unknown} are unknown: {pairs:?}");
    assert!(pairs.keys().filter(|(own, inferred)| own == inferred).count() >= 10 && all > 3000);
    assert!(f64::from(same) >= 0.95 * f64::from(all), "{same} of {all}: {pairs:?}");
}
