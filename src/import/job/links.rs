//! Which devices hold each other up, and so must be replayed together.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::matching::Matched;
use crate::{
    import::{
        messages::JobNote,
        recording::{LocalId, Rank, Recording},
    },
    trace::OpKind,
};

/// Disjoint sets of the numbers below a count.
pub struct Sets(Vec<usize>);

impl Sets {
    pub fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    /// The least number of its set.
    fn find(&mut self, mut item: usize) -> usize {
        while self.0[item] != item {
            self.0[item] = self.0[self.0[item]];
            item = self.0[item];
        }
        item
    }

    /// Says whether they were apart.
    pub fn join(&mut self, a: usize, b: usize) -> bool {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
        a != b
    }
}

/// What two devices may share.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shared {
    Collective(usize),
    /// The ranks of a job, whose communicators a short trace need not all show.
    Job,
    /// The profilers do not all say which other device a peer copy had, but it is one of the process's.
    PeerCopies(i64),
    Event(LocalId),
    Thread(LocalId),
}

/// Every one of `devices` is in one list, alone if nothing links it. `threads` has each thread with each
/// device that it gave work to.
pub fn linked_devices(
    recording: &Recording,
    matched: &Matched,
    devices: &[i64],
    threads: impl Iterator<Item = (LocalId, i64)>,
) -> Vec<Vec<i64>> {
    if devices.len() == 1 {
        return vec![devices.to_vec()];
    }
    let mut sets = Sets::new(devices.len());
    let mut first_users = FxHashMap::<Shared, usize>::default();
    let mut uses = |device: i64, shared: Shared| {
        if let Ok(index) = devices.binary_search(&device) {
            sets.join(index, *first_users.entry(shared).or_insert(index));
        }
    };

    for collective in &matched.collectives {
        for op in collective.ops.iter().map(|&position| &recording.ops[position]) {
            uses(op.device, Shared::Collective(collective.after.unwrap_or(collective.ops[0])));
            if recording.ranks.contains_key(&op.process()) {
                uses(op.device, Shared::Job);
            }
        }
    }

    let peer_copies = recording.ops.iter().filter(|op| matches!(op.kind, OpKind::PeerCopy { .. }));
    let mut copying: Vec<i64> = peer_copies.map(|op| op.process()).collect();
    copying.sort_unstable();
    copying.dedup();
    let mut stream_devices = FxHashMap::default();
    for op in &recording.ops {
        stream_devices.insert(op.stream, op.device);
        if copying.binary_search(&op.process()).is_ok() {
            uses(op.device, Shared::PeerCopies(op.process()));
        }
    }
    threads.for_each(|(thread, device)| uses(device, Shared::Thread(thread)));

    for (call, target) in &recording.call_targets {
        let in_stream =
            target.stream.and_then(|stream| stream_devices.get(&LocalId::new(call.process, stream)));
        if let (Some(event), Some(device)) = (target.event, target.device.or(in_stream.copied())) {
            uses(device, Shared::Event(LocalId::new(call.process, event)));
        }
    }

    let mut linked = BTreeMap::<usize, Vec<i64>>::new();
    for (index, &device) in devices.iter().enumerate() {
        linked.entry(sets.find(index)).or_default().push(device);
    }
    linked.into_values().collect()
}

/// Gives the free ranks to the processes that run collectives with others and do not say their own. A launcher
/// starts its ranks in order, and the files are in the order of their names.
pub fn number_unranked(recording: &mut Recording, matched: &Matched) -> Option<JobNote> {
    let mut unranked = BTreeSet::new();
    for collective in &matched.collectives {
        let processes = collective.ops.iter().chain(&collective.after).map(|&op| recording.ops[op].process());
        let first = recording.ops[collective.ops[0]].process();
        if processes.clone().any(|process| process != first) {
            unranked.extend(processes.filter(|process| !recording.ranks.contains_key(process)));
        }
    }
    let mut unranked: Vec<i64> = unranked.into_iter().collect();
    unranked.sort_by_key(|process| recording.process_files.get(process));

    let taken: BTreeSet<u32> = recording.ranks.values().map(|rank| rank.rank).collect();
    for (&process, rank) in unranked.iter().zip((0..).filter(|rank| !taken.contains(rank))) {
        recording.ranks.insert(process, Rank { rank, ..Rank::default() });
    }
    (!unranked.is_empty()).then_some(JobNote::RanksNumbered { by_file: recording.files.len() > 1 })
}
