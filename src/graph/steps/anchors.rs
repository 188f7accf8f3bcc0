//! Which launch marks the steps.
//!
//! One that comes regularly is an *anchor*, and a step runs from one of its launches to the next. Loops
//! nest, so there are anchors of several distances: a layer, a step, a log line now and then. The step is the
//! innermost of those that is a loop of the program's own.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::launches::Launch;
use crate::base::{quantile::median_time, units::Ns};

/// Fewer repeats may be chance.
pub const FEWEST_STEPS: usize = 3;
/// A stretch of this many steps' launches without a regular step may hold another phase.
const STEPS_IN_HOLE: usize = 4;
/// An outer loop is the step if it has one launch in this many to itself.
const OUTER_PART: usize = 10;

/// A kind of launch that recurs.
pub struct Anchor {
    pub kind: u32,
    positions: Vec<usize>,
    /// The median number of launches from one to the next.
    distance: usize,
    /// For each position but the last, whether a step lies between it and the next.
    is_regular: Vec<bool>,
    /// How many launches lie in those steps, and from where to where.
    covered: usize,
    extent: Range<usize>,
}

/// The launches of one thread, or of threads that take turns.
pub struct Lane<'a> {
    launches: &'a [Launch],
    /// For each position, how many launches up to and with it meet the host.
    meetings: Vec<u32>,
}

impl<'a> Lane<'a> {
    pub fn new(launches: &'a [Launch]) -> Self {
        let meetings = launches.iter().scan(0, |count, launch| {
            *count += u32::from(launch.meets_host);
            Some(*count)
        });
        Self { launches, meetings: meetings.collect() }
    }

    /// What stays the same in a step whose length follows its input: how often it meets the host, and its last
    /// launch. `None` for one that does not meet the host.
    fn outline(&self, pair: &[usize]) -> Option<(u32, u32)> {
        let meetings = self.meetings[pair[1]] - self.meetings[pair[0]];
        (meetings > 0).then(|| (meetings, self.launches[pair[1] - 1].kind))
    }
}

impl Anchor {
    fn new(kind: u32, positions: Vec<usize>, lane: &Lane<'_>) -> Option<Self> {
        let pairs = positions.windows(2);
        let distance = median_time(pairs.clone().map(|pair| (pair[1] - pair[0]) as Ns).collect())? as usize;
        let is_near = |pair: &[usize]| {
            let own = pair[1] - pair[0];
            3 * own >= 2 * distance && 2 * own <= 3 * distance + 1
        };
        let typical = pairs.clone().min_by_key(|pair| (pair[1] - pair[0]).abs_diff(distance));
        let outline = typical.and_then(|pair| lane.outline(pair));
        let is_alike = |pair: &[usize]| {
            outline.is_some()
                && lane.outline(pair) == outline
                && pair[1] - pair[0] <= STEPS_IN_HOLE * distance
        };
        let is_regular = pairs.map(|pair| is_near(pair) || is_alike(pair)).collect();

        let mut anchor = Self { kind, positions, distance, is_regular, covered: distance, extent: 0..0 };
        let steps: Vec<Range<usize>> = anchor.steps().map(|(_, step)| step).collect();
        anchor.extent = steps.first()?.start..steps.last()?.end + distance;
        anchor.covered += steps.iter().map(Range::len).sum::<usize>();
        (steps.len() + 1 >= FEWEST_STEPS).then_some(anchor)
    }

    /// The launches of each regular step, with the index of its position.
    fn steps(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let all = self.positions.windows(2).map(|pair| pair[0]..pair[1]).enumerate();
        all.filter(|&(index, _)| self.is_regular[index])
    }

    /// A launch that comes twice in a step has a short distance after each long one.
    fn once_in_each_step(&self, lane: &Lane<'_>) -> Option<Self> {
        let pairs = self.positions.windows(2).zip(&self.is_regular);
        let after_long =
            pairs.filter(|&(pair, &is_regular)| is_regular || 2 * (pair[1] - pair[0]) >= self.distance);
        let positions = [self.positions[0]].into_iter().chain(after_long.map(|(pair, _)| pair[1]));
        Self::new(self.kind, positions.collect(), lane)
    }

    /// Whether this is of a loop around most of `inner`'s.
    fn encloses(&self, inner: &Self) -> bool {
        let start = self.extent.start.saturating_sub(self.distance).max(inner.extent.start);
        let shared = self.extent.end.min(inner.extent.end).saturating_sub(start);
        2 * self.distance > 3 * inner.distance && 4 * shared >= 3 * inner.extent.len()
    }

    /// Whether most of its rounds hold the same number of `inner`'s, and several.
    fn goes_steadily_around(&self, inner: &Self) -> bool {
        let before = |position: usize| inner.positions.partition_point(|&own| own < position) as Ns;
        let counts: Vec<Ns> =
            self.positions.windows(2).map(|pair| before(pair[1]) - before(pair[0])).collect();
        let usual = median_time(counts.clone()).unwrap_or(0);
        // Among many, a few more or less do not matter.
        let alike = counts.iter().filter(|&&count| 4 * (count - usual).abs() <= usual).count();
        usual > 1 && 4 * alike >= 3 * counts.len()
    }
}

pub fn anchors(lane: &Lane<'_>) -> Vec<Anchor> {
    let mut positions = FxHashMap::<u32, Vec<usize>>::default();
    for (position, launch) in lane.launches.iter().enumerate() {
        positions.entry(launch.kind).or_default().push(position);
    }
    let mut anchors: Vec<Anchor> =
        positions.into_iter().filter_map(|(kind, at)| Anchor::new(kind, at, lane)).collect();
    anchors.sort_by_key(|anchor| anchor.positions[0]);
    anchors
}

/// From the innermost loop that covers much of the lane, outwards until one is a step.
pub fn choose(anchors: &[Anchor], lane: &Lane<'_>) -> Option<Anchor> {
    let most = anchors.iter().map(|anchor| anchor.covered).max()?;
    let candidates: Vec<&Anchor> = anchors.iter().filter(|anchor| 2 * anchor.covered >= most).collect();
    let mut inner = best_of_innermost(candidates.iter().copied())?;
    while let Some(outer) = loop_around(inner, &candidates, lane) {
        if is_step(inner, outer, anchors, lane.launches) {
            break;
        }
        inner = outer;
    }
    inner.once_in_each_step(lane)
}

/// A kernel that only some inputs need comes in steps here and there, and is no loop around them.
fn loop_around<'a>(inner: &Anchor, candidates: &[&'a Anchor], lane: &Lane<'_>) -> Option<&'a Anchor> {
    let meetings = inner.steps().filter(|(_, step)| lane.outline(&[step.start, step.end]).is_some()).count();
    let may_be_step = 4 * meetings >= 3 * inner.steps().count();
    let around = candidates.iter().copied().filter(|outer| outer.encloses(inner));
    best_of_innermost(around.filter(|outer| !may_be_step || outer.goes_steadily_around(inner)))
}

/// Of the anchors of the least distance, those of one phase cover alike, and a launch that several phases have
/// covers more. This is the first anchor of the greatest phase, so its steps begin where the program's do.
fn best_of_innermost<'a>(anchors: impl Iterator<Item = &'a Anchor> + Clone) -> Option<&'a Anchor> {
    let least = anchors.clone().map(|anchor| anchor.distance).min()?;
    let mut level: Vec<&Anchor> = anchors.filter(|anchor| 2 * anchor.distance <= 3 * least).collect();
    level.sort_by_key(|anchor| anchor.covered);
    let alike = level.chunk_by(|a, b| 20 * a.covered >= 19 * b.covered);
    let phase = alike.max_by_key(|alike| alike.iter().map(|anchor| anchor.covered).sum::<usize>())?;
    phase.iter().copied().min_by_key(|anchor| anchor.extent.start)
}

/// A loop of the program's own goes through several of its lines. It is the step, and not a part of one, if the
/// loop around it adds little: a log line, or anything that is rare beside steps that each meet the host.
fn is_step(inner: &Anchor, outer: &Anchor, anchors: &[Anchor], lane: &[Launch]) -> bool {
    let steps: Vec<&[Launch]> = inner.steps().map(|(_, step)| &lane[step]).collect();
    let in_most =
        |holds: fn(&[Launch]) -> bool| 4 * steps.iter().filter(|step| holds(step)).count() >= 3 * steps.len();
    let has_several_places = in_most(|step| step.iter().any(|launch| launch.place != step[0].place));
    let meets_host = in_most(|step| step.iter().any(|launch| launch.meets_host));

    let added = anchors.iter().filter(|anchor| anchor.encloses(inner) && !anchor.encloses(outer));
    let added_kernels = added.clone().filter(|anchor| lane[anchor.positions[0]].is_kernel).count();
    let adds_much = OUTER_PART * added.count() >= outer.distance;
    let is_rarely_interrupted = inner.distance > 1 && outer.distance >= OUTER_PART * inner.distance;
    if meets_host && !has_several_places {
        return is_rarely_interrupted && added_kernels < 2;
    }
    has_several_places && !adds_much && (meets_host || added_kernels < 2)
}

/// The anchor's positions, cut where a long stretch has no regular step.
pub fn runs(anchor: &Anchor) -> Vec<Vec<usize>> {
    let mut runs: Vec<Vec<usize>> = Vec::new();
    let mut last_regular = None;
    for (index, step) in anchor.steps() {
        match (runs.last_mut(), last_regular) {
            (Some(run), Some(last))
                if step.start - anchor.positions[last] <= STEPS_IN_HOLE * anchor.distance =>
            {
                run.extend(&anchor.positions[last + 1..=index + 1]);
            }
            _ => runs.push(vec![step.start, step.end]),
        }
        last_regular = Some(index + 1);
    }
    runs.retain(|run| run.len() >= FEWEST_STEPS);
    runs
}

/// The launches of a run. Its last step goes on for as long as it launches what the one before did, and is
/// left out if that is not half of it.
pub fn last_step_end(
    lane: &[Launch],
    anchors: &[Anchor],
    anchor: &Anchor,
    positions: &[usize],
) -> Range<usize> {
    let [.., before, last] = *positions else { return 0..0 };
    let known: FxHashSet<u32> = lane[before..last].iter().map(|launch| launch.kind).collect();
    let recurs = |launch: &Launch| anchors.iter().any(|anchor| anchor.kind == launch.kind);
    let step = &lane[last..lane.len().min(last + anchor.distance.max(last - before))];
    let own = step.iter().take_while(|launch| known.contains(&launch.kind) || !recurs(launch));
    let length =
        step[..own.count()].iter().rposition(|launch| known.contains(&launch.kind)).map_or(0, |at| at + 1);
    positions[0]..if 2 * length >= anchor.distance { last + length } else { last }
}
