//! Steps as TOML, with what repeats folded into loops.

use std::collections::HashMap;

use super::{
    kernels::Kernels,
    peers::StandIn,
    script::Script,
    step::{Entry, Event, LONG_PAUSE, Step},
    streams::Streams,
    syntax::{host_work, nest, rounded_time},
};
use crate::{
    base::units::{Ns, write_size},
    export::fold::{Line, Node, fold},
    graph::Fix,
    trace::{Direction, OpId, OpKind, Trace},
};

const LOOP_INDICES: [char; 4] = ['i', 'j', 'k', 'l'];
/// A graph may stand inside loops, so its own have other names.
const GRAPH_LOOP_INDICES: [char; 3] = ['m', 'n', 'o'];

pub struct Writer<'a> {
    pub trace: &'a Trace,
    pub script: &'a Script,
    pub kernels: &'a Kernels,
    pub peers: &'a HashMap<OpId, StandIn>,
    pub streams: &'a Streams,
    /// Those that the draft has variants for.
    pub fixes: &'a [Fix],
}

/// The events that a list of steps has recorded so far, numbered in order.
type EventNumbers = HashMap<Event, usize>;

impl Writer<'_> {
    /// The steps of every thread or process.
    pub fn lanes(&self, lanes: &[Vec<Entry>]) -> String {
        if let [only] = lanes {
            return self.lane(only);
        }

        let mut text = String::new();
        for (number, entries) in lanes.iter().enumerate() {
            text += &nest(&format!("repeat = 1, when = \"lane == {number}\""), &self.lane(entries));
        }
        let verb = if self.script.lanes_are_processes { "processes" } else { "threads" };
        nest(&format!("{verb} = {}, as = \"lane\"", lanes.len()), &text)
    }

    /// The steps of one thread.
    fn lane(&self, entries: &[Entry]) -> String {
        let mut listing = Listing::default();
        let mut events = EventNumbers::new();
        for entry in entries {
            if self.tries(Fix::HostWork) && entry.own_work > 0 {
                listing.push_long_pause(Pause { time: entry.own_work, can_move: true });
                listing.push(entry.pause, self.line(&entry.step, &mut events));
            } else {
                listing.push(entry.own_work + entry.pause, self.line(&entry.step, &mut events));
            }
        }
        listing.folded(&LOOP_INDICES)
    }

    fn graph_body(&self, steps: &[Step]) -> String {
        let mut listing = Listing::default();
        let mut events = EventNumbers::new();
        for step in steps {
            listing.push(0, self.line(step, &mut events));
        }
        listing.folded(&GRAPH_LOOP_INDICES)
    }

    /// `None` for an empty graph, and for a wait on an event that was recorded in another graph, which has ended by then.
    fn line(&self, step: &Step, events: &mut EventNumbers) -> Option<Line> {
        let mut numbers = Vec::new();
        let text = match *step {
            Step::Submit { op, stream, blocking } => {
                self.submit(op, blocking, &self.streams.mention(stream, &mut numbers))
            }
            Step::Graph { stream, ref steps } => {
                if steps.is_empty() {
                    return None;
                }
                let stream = self.streams.mention(stream, &mut numbers);
                nest(&format!("graph = {stream}"), &self.graph_body(steps))
            }
            Step::Stall { op, stream } => {
                let stream = self.streams.mention(stream, &mut numbers);
                let is_load = self.script.stalls[&op].is_load;
                let when = if is_load { self.unless(Fix::Preloaded) } else { String::new() };
                format!("{{ launch = \"{}\", stream = {stream}{when} }},\n", self.kernels.stalls[&op])
            }
            Step::Record { event, stream } => {
                let unused = events.len();
                let number = *events.entry(event).or_insert(unused);
                numbers.push(number);
                let stream = self.streams.mention(stream, &mut numbers);
                format!("{{ record = \"e#\", stream = {stream} }},\n")
            }
            Step::Wait { event, stream } => {
                numbers.push(*events.get(&event)?);
                let stream = self.streams.mention(stream, &mut numbers);
                format!("{{ wait = \"e#\", stream = {stream} }},\n")
            }
            Step::SyncEvent(event) => {
                numbers.push(*events.get(&event)?);
                self.sync("\"e#\"")
            }
            Step::SyncStream(stream) => self.sync(&self.streams.mention(stream, &mut numbers)),
            Step::SyncDevice => self.sync("\"device\""),
            Step::Free => {
                let when = self.unless(Fix::NoFree);
                format!("{{ alloc = \"b\", size = \"1MiB\"{when} }},\n{{ free = \"b\"{when} }},\n")
            }
            Step::Memory(time) => host_work(rounded_coarsely(time), &self.unless(Fix::NoFree)),
            Step::Load(time) => host_work(time, &self.unless(Fix::Preloaded)),
        };
        Some(Line::new(text, &numbers))
    }

    fn tries(&self, fix: Fix) -> bool {
        self.fixes.contains(&fix)
    }

    /// The key that leaves a step out where `fix` is switched on.
    fn unless(&self, fix: Fix) -> String {
        if self.tries(fix) { when_not(fix) } else { String::new() }
    }

    fn sync(&self, target: &str) -> String {
        format!("{{ sync = {target}{} }},\n", self.unless(Fix::NoSync))
    }

    fn submit(&self, id: OpId, blocking: bool, stream: &str) -> String {
        if let Some(&stand_in) = self.peers.get(&id) {
            return peer_copy(stand_in, stream);
        }

        let op = &self.trace.ops[id];
        let size = write_size(op.bytes.max(1));
        let keys = match op.kind {
            OpKind::Kernel | OpKind::PeerCopy { .. } => format!("launch = \"{}\"", self.kernels.names[id]),
            OpKind::Memset => format!("memset = \"{size}\""),
            OpKind::HostFunc => format!("host_func = \"{}\"", rounded_time(op.end - op.start)),
            OpKind::Copy { direction, pageable } => {
                let host = self.host_key(id, direction, pageable);
                let blocking = self.blocking_key(blocking);
                format!("copy = \"{direction}\", size = \"{size}\"{host}{blocking}")
            }
        };
        format!("{{ {keys}, stream = {stream} }},\n")
    }

    fn host_key(&self, op: OpId, direction: Direction, pageable: bool) -> String {
        if direction == Direction::D2d {
            return String::new();
        }
        if !pageable {
            return ", host = \"pinned\"".to_owned();
        }

        let mut pinned_by = Vec::new();
        if self.tries(Fix::Pinned) {
            pinned_by.push(Fix::Pinned.to_string());
        }
        // A read into pageable memory would hold the host, with or without its sync.
        if self.tries(Fix::NoSync) && self.script.reads.contains(&op) {
            pinned_by.push(Fix::NoSync.to_string());
        }
        if pinned_by.is_empty() {
            return ", host = \"pageable\"".to_owned();
        }
        format!(", host = \"{{{} ? 'pinned' : 'pageable'}}\"", pinned_by.join(" or "))
    }

    fn blocking_key(&self, blocking: bool) -> String {
        if !blocking {
            String::new()
        } else if self.tries(Fix::NoSync) {
            format!(", blocking = \"not {}\"", Fix::NoSync)
        } else {
            ", blocking = true".to_owned()
        }
    }
}

/// No two calls take the same time, and lines that differ would not fold into loops.
fn rounded_coarsely(time: Ns) -> Ns {
    let unit = 1 << time.max(1).ilog2().saturating_sub(1);
    (time + unit / 2) / unit * unit
}

fn when_not(fix: Fix) -> String {
    format!(", when = \"not {fix}\"")
}

fn peer_copy(stand_in: StandIn, stream: &str) -> String {
    let pieces = stand_in.pieces();
    let direction = stand_in.direction;
    let size = write_size(stand_in.bytes / pieces);
    let step =
        format!("{{ copy = \"{direction}\", size = \"{size}\", host = \"pinned\", stream = {stream} }},");
    if pieces == 1 { format!("{step}\n") } else { format!("{{ repeat = {pieces}, steps = [{step}] }},\n") }
}

/// Lines, each with the host work that comes before it. Pauses are kept out of the lines' text,
/// since no two are equal: a line of a loop gets the mean of its rounds' pauses.
#[derive(Default)]
struct Listing {
    lines: Vec<Line>,
    pauses: Vec<Pause>,
}

#[derive(Clone, Copy)]
struct Pause {
    time: Ns,
    /// The fix `host_work` takes it away.
    can_move: bool,
}

impl Listing {
    fn push(&mut self, mut time: Ns, line: Option<Line>) {
        if time >= LONG_PAUSE {
            self.push_long_pause(Pause { time, can_move: false });
            time = 0;
        }
        self.pauses.push(Pause { time, can_move: false });
        self.lines.push(line.unwrap_or_default());
    }

    /// A mean would smear a long pause over the rounds, so it gets an empty line of its own, which only
    /// pauses of like length and kind can share.
    fn push_long_pause(&mut self, pause: Pause) {
        let class = 2 * (1 + pause.time.ilog2()) + u32::from(pause.can_move);
        self.lines.push(Line { class, ..Line::default() });
        self.pauses.push(pause);
    }

    fn folded(&self, indices: &[char]) -> String {
        self.write(&fold(&self.lines, indices))
    }

    fn write(&self, nodes: &[Node]) -> String {
        let mut text = String::new();
        for node in nodes {
            match node {
                Node::Line { members, numbers } => {
                    let numbers: Vec<String> = numbers.iter().map(|number| in_a_name(number)).collect();
                    text += &self.mean_pause(members);
                    text += &self.lines[members[0]].fill(&numbers);
                }
                Node::Loop { count, index, uses_index, body } => {
                    let mut keys = format!("repeat = {count}");
                    if *uses_index {
                        keys += &format!(", as = \"{index}\"");
                    }
                    text += &nest(&keys, &self.write(body));
                }
            }
        }
        text
    }

    fn mean_pause(&self, members: &[usize]) -> String {
        let mean = members.iter().map(|&member| self.pauses[member].time).sum::<Ns>() / members.len() as Ns;
        if self.pauses[members[0]].can_move {
            host_work(mean, &when_not(Fix::HostWork))
        } else {
            host_work(mean, "")
        }
    }
}

/// In a name, all but a plain number goes in braces: `s3`, but `s{i + 1}`.
fn in_a_name(expression: &str) -> String {
    if expression.parse::<u32>().is_ok() { expression.to_owned() } else { format!("{{{expression}}}") }
}
