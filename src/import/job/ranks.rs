//! Which ranks a recording has, and which it lacks.

use std::collections::{BTreeMap, BTreeSet};

use crate::import::{
    messages::{JobRefusal, JobWarning},
    recording::Recording,
};

/// A process that did no GPU work may only have inherited its rank, as a data loader's workers do.
pub fn forget_idle_processes(recording: &mut Recording) {
    if !recording.ranks.is_empty() {
        let working: BTreeSet<i64> = recording.ops.iter().map(|op| op.process()).collect();
        recording.ranks.retain(|process, _| working.contains(process));
    }
}

/// Each file comes with its name.
pub fn check_one_job(files: &[(String, Recording)]) -> Result<(), JobRefusal> {
    let mut first_world: Option<(&String, u32)> = None;
    let mut holders = BTreeMap::<u32, &String>::new();
    for (file, recording) in files {
        for world in recording.ranks.values().filter_map(|rank| rank.world) {
            let (first, its_world) = *first_world.get_or_insert((file, world));
            if its_world != world && first != file {
                return Err(JobRefusal::DifferentWorlds {
                    files: [first.clone(), file.clone()],
                    worlds: [its_world, world],
                });
            }
        }
        let ranks: BTreeSet<u32> = recording.ranks.values().map(|rank| rank.rank).collect();
        for rank in ranks {
            if let Some(first) = holders.insert(rank, file) {
                return Err(JobRefusal::RankTwice { rank, files: [first.clone(), file.clone()] });
            }
        }
    }
    Ok(())
}

/// The ranks that the job has and the recording has not.
pub fn missing(recording: &Recording) -> Option<JobWarning> {
    let present: BTreeSet<u32> = recording.ranks.values().map(|rank| rank.rank).collect();
    let stated = recording.ranks.values().filter_map(|rank| rank.world).max();
    let world = stated.max(present.last().map(|last| last.saturating_add(1)))?;
    // Files that do not say their ranks may be the others.
    let unranked =
        recording.ops.iter().map(|op| op.process()).filter(|process| !recording.ranks.contains_key(process));
    if present.len() + unranked.collect::<BTreeSet<_>>().len() >= world as usize {
        return None;
    }

    let mut runs = Vec::new();
    let mut next = 0;
    for &rank in present.iter().chain([&world]) {
        if rank > next {
            runs.push(next..=rank - 1);
        }
        next = rank.saturating_add(1);
    }
    Some(JobWarning::MissingRanks { runs, world })
}
