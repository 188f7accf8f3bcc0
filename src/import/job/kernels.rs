//! The kernels of collectives, as the clocks and the matching see them.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
};

use crate::{
    base::{
        ids::IdVec,
        units::{Ns, US},
    },
    import::{
        names::{self, Pattern},
        recording::{Communication, LocalId, Peers, RawNameId, Recording},
    },
    trace::{OpKind, intervals::Interval},
};

/// The error of two aligned clocks, with a network's latency. On the 8 GPUs of one host the ends of a
/// collective were mostly within 7 µs of each other.
pub const SLACK: Ns = 20 * US;
/// A collective's ends lie within one part in this many of its transfer. Over loopback, the worst was a sixth.
const ENDS_APART: Ns = 3;

/// What takes part in a collective: a process, on one of its devices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Member {
    pub process: i64,
    pub device: i64,
}

/// Kernels that all its members run in one order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Channel {
    communicator: u64,
    /// From which rank to which, for sends and their receives.
    pair: Option<(u32, u32)>,
}

#[derive(Debug, Clone, Copy)]
pub struct Kernel {
    /// Its position in the recording's operations.
    pub op: usize,
    pub time: Interval,
    pub pattern: Pattern,
    /// The same for all the kernels of one collective.
    pub signature: u64,
    pub is_send: Option<bool>,
    /// How many kernels its lane has.
    pub lane_length: u32,
}

/// One member's kernels in a channel or, where the profiler names none, in a stream. In order of their ends.
#[derive(Debug)]
pub struct Lane {
    pub member: Member,
    pub channel: Option<Channel>,
    /// How many members the channel has.
    pub size: Option<u32>,
    pub kernels: Vec<Kernel>,
}

impl Kernel {
    pub fn length(&self) -> Ns {
        self.time.1 - self.time.0
    }

    /// Whether they ran at the same time, as two that wait for each other must.
    pub fn meets(&self, other: &Self) -> bool {
        self.time.0.max(other.time.0) <= self.time.1.min(other.time.1) + SLACK
    }

    pub fn ends_with(&self, other: &Self) -> bool {
        (self.time.1 - other.time.1).abs() <= self.length().min(other.length()) / ENDS_APART + SLACK
    }
}

pub fn lanes(recording: &Recording, names: &[impl AsRef<str>]) -> Vec<Lane> {
    let patterns: IdVec<RawNameId, Option<Pattern>> =
        names.iter().map(|name| names::collective_pattern(name.as_ref())).collect();
    let mut lanes = BTreeMap::new();

    for (position, op) in recording.ops.iter().enumerate() {
        let (OpKind::Kernel, Some(pattern)) = (op.kind, patterns[op.name]) else { continue };
        let member = Member { process: op.process(), device: op.device };
        let facts =
            op.correlation.and_then(|id| recording.communications.get(&LocalId::new(op.process(), id)));
        let rank = recording.ranks.get(&op.process()).map(|rank| rank.rank);
        let known = facts.and_then(|facts| Some((facts, channel(facts, rank)?)));

        let mut kernel = Kernel {
            op: position,
            time: op.time,
            pattern,
            signature: hash(pattern),
            is_send: None,
            lane_length: 0,
        };
        let mut lane = Lane { member, channel: None, size: None, kernels: Vec::new() };
        if let Some((facts, channel)) = known {
            // Each rank of an all-to-all has sizes of its own, and sends are not counted alike on both sides.
            let is_pair = channel.pair.is_some();
            let size = facts.size.filter(|_| is_pair || pattern != Pattern::SendRecv);
            kernel.signature = hash((channel, pattern, size, facts.sequence.filter(|_| !is_pair)));
            kernel.is_send = is_pair.then_some(matches!(facts.peers, Peers::To(_)));
            lane.channel = Some(channel);
            lane.size = if is_pair { Some(2) } else { facts.members };
        }
        let stream = lane.channel.is_none().then_some(op.stream.number);
        lanes.entry((member, lane.channel, stream)).or_insert(lane).kernels.push(kernel);
    }

    let mut lanes: Vec<Lane> = lanes.into_values().collect();
    for lane in &mut lanes {
        lane.kernels.sort_by_key(|kernel| kernel.time.1);
        let length = lane.kernels.len() as u32;
        lane.kernels.iter_mut().for_each(|kernel| kernel.lane_length = length);
    }
    lanes
}

/// The recorder counts each communicator's collectives itself. Should two ranks have no number in common, as when
/// one began to count later, only the times can match them.
pub fn are_numbered_alike(lanes: &[Lane]) -> bool {
    let mut first_members = HashMap::new();
    let mut named = lanes.iter().filter(|lane| lane.channel.is_some());
    named.any(|lane| {
        lane.kernels
            .iter()
            .any(|kernel| *first_members.entry(kernel.signature).or_insert(lane.member) != lane.member)
    })
}

fn channel(facts: &Communication, rank: Option<u32>) -> Option<Channel> {
    let pair = match facts.peers {
        Peers::All => None,
        Peers::To(peer) => Some((rank?, peer)),
        Peers::From(peer) => Some((peer, rank?)),
        Peers::Unknown => return None,
    };
    Some(Channel { communicator: facts.communicator, pair })
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// At most `most` of the items, evenly spread.
pub fn spread<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> {
    let count = most.min(items.len());
    (0..count).map(move |index| &items[(2 * index + 1) * items.len() / (2 * count)])
}

/// A kernel, and the lane that it is in.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub lane: &'a Lane,
    pub index: usize,
}

impl<'a> Part<'a> {
    pub fn kernel(self) -> &'a Kernel {
        &self.lane.kernels[self.index]
    }
}

/// The kernels that are known so far to be one collective.
pub struct Found<'a> {
    pub parts: Vec<Part<'a>>,
    /// The lanes that should each have a part in it.
    pub group: &'a [&'a Lane],
}

impl<'a> Found<'a> {
    /// The kernel that waited least.
    pub fn last_to_start(&self) -> &'a Kernel {
        let kernels = self.parts.iter().map(|part| part.kernel());
        kernels.max_by_key(|kernel| kernel.time.0).expect("a collective has a kernel")
    }

    pub fn is_named(&self) -> bool {
        self.group[0].channel.is_some()
    }

    pub fn has(&self, member: Member) -> bool {
        self.parts.iter().any(|part| part.lane.member == member)
    }
}

pub fn extent(lane: &Lane) -> Interval {
    (lane.kernels[0].time.0, lane.kernels[lane.kernels.len() - 1].time.1)
}
