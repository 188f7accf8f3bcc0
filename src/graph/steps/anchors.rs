//! Which launch marks the steps.
//!
//! One that comes at regular distances is an *anchor*, and a step runs from one of its launches to the next. Loops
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
    /// How many launches lie in steps of about that distance, and from where to where.
    covered: usize,
    extent: Range<usize>,
}

impl Anchor {
    fn new(kind: u32, positions: Vec<usize>) -> Option<Self> {
        let distances = positions.windows(2).map(|pair| (pair[1] - pair[0]) as Ns).collect();
        let distance = median_time(distances)? as usize;
        let mut anchor = Self { kind, positions, distance, covered: distance, extent: 0..0 };
        let regular: Vec<&[usize]> =
            anchor.positions.windows(2).filter(|pair| anchor.is_regular(pair)).collect();
        let (extent, count) = (regular.first()?[0]..regular.last()?[1] + distance, regular.len());
        anchor.covered += regular.iter().map(|pair| pair[1] - pair[0]).sum::<usize>();
        anchor.extent = extent;
        (count + 1 >= FEWEST_STEPS).then_some(anchor)
    }

    /// A launch that comes twice in a step has a short distance after each long one.
    fn once_in_each_step(&self) -> Option<Self> {
        let after_long = self.positions.windows(2).filter(|pair| 2 * (pair[1] - pair[0]) >= self.distance);
        Self::new(self.kind, [self.positions[0]].into_iter().chain(after_long.map(|pair| pair[1])).collect())
    }

    fn is_regular(&self, pair: &[usize]) -> bool {
        let distance = pair[1] - pair[0];
        3 * distance >= 2 * self.distance && 2 * distance <= 3 * self.distance + 1
    }

    /// Whether this is of a loop around most of `inner`'s.
    fn encloses(&self, inner: &Self) -> bool {
        let start = self.extent.start.saturating_sub(self.distance).max(inner.extent.start);
        let shared = self.extent.end.min(inner.extent.end).saturating_sub(start);
        2 * self.distance > 3 * inner.distance && 4 * shared >= 3 * inner.extent.len()
    }
}

pub fn anchors(lane: &[Launch]) -> Vec<Anchor> {
    let mut positions = FxHashMap::<u32, Vec<usize>>::default();
    for (position, launch) in lane.iter().enumerate() {
        positions.entry(launch.kind).or_default().push(position);
    }
    let mut anchors: Vec<Anchor> =
        positions.into_iter().filter_map(|(kind, at)| Anchor::new(kind, at)).collect();
    anchors.sort_by_key(|anchor| anchor.positions[0]);
    anchors
}

/// From the innermost loop that covers much of the lane, outwards until one is a step.
pub fn choose(anchors: &[Anchor], lane: &[Launch]) -> Option<Anchor> {
    let most = anchors.iter().map(|anchor| anchor.covered).max()?;
    let candidates: Vec<&Anchor> = anchors.iter().filter(|anchor| 2 * anchor.covered >= most).collect();
    let mut inner = best_of_innermost(candidates.iter().copied())?;
    while let Some(outer) =
        best_of_innermost(candidates.iter().copied().filter(|outer| outer.encloses(inner)))
    {
        if is_step(inner, outer, anchors, lane) {
            break;
        }
        inner = outer;
    }
    inner.once_in_each_step()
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
    let steps: Vec<&[Launch]> = inner
        .positions
        .windows(2)
        .filter(|pair| inner.is_regular(pair))
        .map(|pair| &lane[pair[0]..pair[1]])
        .collect();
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
    for (index, pair) in anchor.positions.windows(2).enumerate().filter(|(_, pair)| anchor.is_regular(pair)) {
        match (runs.last_mut(), last_regular) {
            (Some(run), Some(last))
                if pair[0] - anchor.positions[last] <= STEPS_IN_HOLE * anchor.distance =>
            {
                run.extend(&anchor.positions[last + 1..=index + 1]);
            }
            _ => runs.push(pair.to_vec()),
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
