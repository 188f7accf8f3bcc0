//! Which line of a program is which line of its earlier version.
//!
//! A line is known by its function and by what it launches or calls. An edit keeps the order of the lines and moves
//! neighbours alike, so of the ways to pair a file's lines this takes the one in which they are most alike, and
//! their shift changes least.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::graph::MeanStep;

/// What a change of the shift costs, for each factor of e. Two equal lines that are paired earn 1.
const SHIFT_COST: f64 = 0.02;
/// A line is tried with this many others, which keeps a file of a thousand equal lines quick.
const MOST_CANDIDATES: usize = 12;

struct Line<'a> {
    place: &'a str,
    number: i64,
    function: &'a str,
    does: BTreeSet<&'a str>,
}

/// For each place of `before` that is a line, its place in `after`, if it is still there.
pub struct Moves<'a>(HashMap<&'a str, &'a str>);

impl<'a> Moves<'a> {
    pub fn find(before: &'a MeanStep, after: &'a MeanStep) -> Self {
        let (before, after) = (files(before), files(after));
        let mut moves = HashMap::new();
        for (name, lines) in &before {
            // A file that is gone may have been saved under a new name.
            let is_it =
                |other: &str| other == *name || !(after.contains_key(name) || before.contains_key(other));
            let pairings =
                after.iter().filter(|(other, _)| is_it(other)).map(|(_, other)| pair(lines, other));
            moves.extend(pairings.max_by_key(Vec::len).unwrap_or_default());
        }
        Self(moves)
    }

    /// Where a place of `before` is now. `None` if it is a line that is gone, whose number another may have.
    pub fn follow(&self, place: Option<&'a str>) -> Option<Option<&'a str>> {
        match place {
            Some(place) if split(place).is_some() => self.0.get(place).map(|&moved| Some(moved)),
            other => Some(other),
        }
    }
}

/// `train.py:42 in step`.
fn split(place: &str) -> Option<(&str, i64, &str)> {
    let (line, function) = place.split_once(" in ").unwrap_or((place, ""));
    let (file, number) = line.rsplit_once(':')?;
    Some((file, number.parse::<u32>().ok()?.into(), function))
}

/// Each file's lines, in order.
fn files(step: &MeanStep) -> BTreeMap<&str, Vec<Line<'_>>> {
    let work = step.work.iter().map(|work| (&work.place, work.name.as_str()));
    let syncs = step.syncs.iter().flatten().map(|syncs| (&syncs.place, syncs.inside.as_str()));
    let path = step.path.iter().map(|part| (&part.place, part.inside.as_deref().unwrap_or_default()));
    let mut by_place = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (place, name) in work.chain(syncs).filter_map(|(place, name)| Some((place.as_deref()?, name))) {
        by_place.entry(place).or_default().insert(name);
    }
    // What is on the path depends on times, so it names only the lines that make no such call.
    let calling: BTreeSet<&str> = by_place.keys().copied().collect();
    for (place, name) in path.filter_map(|(place, name)| Some((place.as_deref()?, name))) {
        if !calling.contains(place) {
            by_place.entry(place).or_default().insert(name);
        }
    }

    let mut files = BTreeMap::<&str, Vec<Line<'_>>>::new();
    for (place, does) in by_place {
        if let Some((file, number, function)) = split(place) {
            files.entry(file).or_default().push(Line { place, number, function, does });
        }
    }
    files.values_mut().for_each(|lines| lines.sort_by_key(|line| line.number));
    files
}

/// From 0 to 1. A line that has not moved may do something else now, as a product does in another precision.
fn likeness(a: &Line<'_>, b: &Line<'_>) -> f64 {
    if a.function != b.function {
        return 0.0;
    }
    let shared = a.does.intersection(&b.does).count() as f64 / a.does.union(&b.does).count() as f64;
    if a.number == b.number { shared.max(SHIFT_COST) } else { shared }
}

/// Two lines that may be one, and the best pairing that ends with them.
struct Candidate {
    old: usize,
    new: usize,
    shift: i64,
    score: f64,
    previous: Option<usize>,
}

fn pair<'a>(before: &[Line<'a>], after: &[Line<'a>]) -> Vec<(&'a str, &'a str)> {
    let cost = |change: i64| SHIFT_COST * (change.abs() as f64).ln_1p();
    let mut candidates: Vec<Candidate> = Vec::new();
    for (old, line) in before.iter().enumerate() {
        let mut alike: Vec<(usize, f64)> =
            after.iter().map(|other| likeness(line, other)).enumerate().collect();
        alike.retain(|&(_, likeness)| likeness > 0.0);
        alike.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.abs_diff(old).cmp(&b.0.abs_diff(old))));
        for (new, likeness) in alike.into_iter().take(MOST_CANDIDATES) {
            let shift = after[new].number - line.number;
            let mut best = Candidate { old, new, shift, score: likeness - cost(shift), previous: None };
            for (index, earlier) in candidates.iter().enumerate() {
                let score = earlier.score + likeness - cost(shift - earlier.shift);
                if earlier.old < old && earlier.new < new && score > best.score {
                    (best.score, best.previous) = (score, Some(index));
                }
            }
            candidates.push(best);
        }
    }

    let mut partners = vec![None; before.len()];
    let mut last = candidates.iter().max_by(|a, b| a.score.total_cmp(&b.score));
    while let Some(candidate) = last {
        partners[candidate.old] = Some(candidate.new);
        last = candidate.previous.map(|index| &candidates[index]);
    }
    // A line may also have passed others, as when its function has been moved.
    for (old, line) in before.iter().enumerate() {
        let is_it = |&new: &usize| likeness(line, &after[new]) == 1.0 && !partners.contains(&Some(new));
        partners[old] = partners[old].or_else(|| (0..after.len()).find(is_it));
    }
    before.iter().zip(partners).filter_map(|(line, new)| Some((line.place, after[new?].place))).collect()
}
