//! What differs between two steps: their paths, their calls that wait for the GPU, and their work.

use std::collections::BTreeMap;

use super::{lines::Moves, phases::Phase};
use crate::{
    base::keyword::keywords,
    graph::{Kind, MeanStep},
};

/// A part of the path has changed if it moved by this share of the shorter step,
const LEAST_OF_STEP: f64 = 0.02;
/// and by this share of its own time.
const LEAST_OF_PART: f64 = 0.05;
/// A count that depends on the data has changed if it moved by this many standard errors.
const ERRORS: f64 = 3.0;
const ROUNDING: f64 = 1e-6;
/// Two steps do the same work if no measure of it differs by more than this share.
const SAME_WORK: f64 = 0.05;

keywords! {
    pub enum Trend {
        Came = "came",
        Grew = "grew",
        Shrank = "shrank",
        Went = "went",
    }
}

/// Something at one place, of which a step has more or less than it had.
#[derive(Debug, Clone, Default)]
pub struct Moved<'a> {
    /// `None` for a call that waits.
    pub kind: Option<Kind>,
    /// As it is now, unless it went.
    pub place: Option<&'a str>,
    /// Where its line has moved.
    pub earlier_place: Option<&'a str>,
    pub inside: Option<&'a str>,
    pub rank: Option<u32>,
    /// A time in nanoseconds, or a count.
    pub before: f64,
    pub after: f64,
    /// How far apart those two can be in one program.
    doubt: f64,
}

impl Moved<'_> {
    pub fn rise(&self) -> f64 {
        self.after - self.before
    }

    pub fn trend(&self) -> Trend {
        match (self.before > 0.0, self.after > 0.0) {
            (false, _) => Trend::Came,
            (_, false) => Trend::Went,
            _ if self.rise() > 0.0 => Trend::Grew,
            _ => Trend::Shrank,
        }
    }

    fn is_beyond_doubt(&self) -> bool {
        self.rise().abs() > self.doubt + ROUNDING
    }
}

/// A place as it is now, or else the line that is gone.
type Place<'a> = Result<Option<&'a str>, Option<&'a str>>;

/// Both sides' figures for the same things.
struct Tally<'a>(BTreeMap<(Option<Kind>, Place<'a>, Option<&'a str>), Moved<'a>>);

impl<'a> Tally<'a> {
    /// `moves` are for a place of the earlier side.
    fn entry(
        &mut self,
        kind: Option<Kind>,
        (place, inside, rank): (Option<&'a str>, Option<&'a str>, Option<u32>),
        moves: Option<&Moves<'a>>,
    ) -> &mut Moved<'a> {
        let now = moves.map_or(Ok(place), |moves| moves.follow(place).ok_or(place));
        let shown = now.unwrap_or(place);
        let earlier_place = place.filter(|_| place != shown);
        let new = Moved { kind, place: shown, earlier_place, inside, rank, ..Moved::default() };
        let moved = self.0.entry((kind, now, inside)).or_insert(new);
        moved.rank = moved.rank.filter(|_| moved.rank == rank);
        moved
    }
}

fn greatest_first(mut moved: Vec<Moved<'_>>) -> Vec<Moved<'_>> {
    moved.sort_by(|a, b| b.rise().abs().total_cmp(&a.rise().abs()));
    moved
}

/// Each side is the mean of its runs. `fold` is how many steps of `before` one of `after` is worth.
pub fn path<'a>(before: &Phase<'a>, after: &Phase<'a>, fold: f64, moves: &Moves<'a>) -> Vec<Moved<'a>> {
    let mut tally = Tally(BTreeMap::new());
    for (phase, moves) in [(before, Some(moves)), (after, None)] {
        let steps: f64 = phase.loops.iter().map(|&(_, step, worth)| step.steps as f64 * worth).sum();
        for &(_, step, _) in &phase.loops {
            let is_own = |kind| kind != Kind::Profiler && !(kind == Kind::Waiting && step.is_request);
            for part in step.path.iter().filter(|part| is_own(part.kind)) {
                let names = (part.place.as_deref(), part.inside.as_deref(), part.rank);
                let time = part.time * step.steps as f64 / steps;
                let moved = tally.entry(Some(part.kind), names, moves);
                if moves.is_some() { moved.before += time } else { moved.after += time / fold }
            }
        }
    }
    let shorter = before.time().min(after.time() / fold);
    let has_changed = |moved: &Moved<'_>| {
        moved.rise().abs() >= (LEAST_OF_STEP * shorter).max(LEAST_OF_PART * moved.before.max(moved.after))
    };
    greatest_first(tally.0.into_values().filter(has_changed).collect())
}

/// The calls of a step that wait for the GPU.
pub struct SyncChange<'a> {
    pub before: f64,
    pub after: f64,
    pub places: Vec<Moved<'a>>,
    /// A step has more than it had. One that has only gone to another line does not count.
    pub has_more: bool,
}

impl<'a> SyncChange<'a> {
    /// `None` if a trace lacks the host's calls.
    pub fn new(before: &'a MeanStep, after: &'a MeanStep, fold: f64, moves: &Moves<'a>) -> Option<Self> {
        let scale = before.ranks as f64 / after.ranks as f64 / fold;
        // A call that only some steps make may fall just inside one trace, and just outside the other.
        let edges = 1.0 / before.whole_steps as f64 + 1.0 / (after.whole_steps as f64 * fold);
        let mut tally = Tally(BTreeMap::new());
        for (step, moves, scale) in [(before, Some(moves), 1.0), (after, None, scale)] {
            for syncs in step.syncs.as_ref()? {
                let moved =
                    tally.entry(None, (syncs.place.as_deref(), Some(&syncs.inside), syncs.rank), moves);
                let scale = if syncs.rank.is_some() && moves.is_none() { 1.0 / fold } else { scale };
                if moves.is_some() {
                    moved.before += syncs.count
                } else {
                    moved.after += syncs.count * scale
                }
                let scatter = if moved.before > 0.0 { ERRORS * syncs.error * scale } else { 0.0 };
                moved.doubt = moved.doubt.hypot(scatter.max(syncs.swing * edges));
            }
        }

        let all: Vec<Moved<'_>> = tally.0.into_values().collect();
        let counted = || all.iter().filter(|moved| moved.is_beyond_doubt() || moved.after == 0.0);
        let doubt = counted().map(|moved| moved.doubt.powi(2)).sum::<f64>().sqrt();
        Some(Self {
            before: all.iter().map(|moved| moved.before).sum(),
            after: all.iter().map(|moved| moved.after).sum(),
            has_more: counted().map(Moved::rise).sum::<f64>() > doubt + ROUNDING,
            places: greatest_first(all.into_iter().filter(Moved::is_beyond_doubt).collect()),
        })
    }

    pub fn risen(&self) -> impl Iterator<Item = &Moved<'a>> {
        self.places.iter().filter(|moved| moved.rise() > 0.0)
    }
}

/// What one rank does in a step.
#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
pub struct Amount {
    pub kernels: f64,
    /// In all their grids.
    pub threads: f64,
    /// Copied or set.
    pub bytes: f64,
}

impl Amount {
    pub fn of(step: &MeanStep, fold: f64) -> Self {
        let scale = 1.0 / (step.ranks as f64 * fold);
        let mut amount = Self::default();
        for work in &step.work {
            if work.is_kernel {
                amount.kernels += scale * work.count;
                amount.threads += scale * work.size;
            } else {
                amount.bytes += scale * work.size;
            }
        }
        amount
    }

    /// Whether the kernels, the threads and the bytes each differ. Reading a few numbers is no work.
    pub fn differences(self, other: Self) -> [bool; 3] {
        const FEW_BYTES: f64 = 4096.0;
        let differ = |a: f64, b: f64, least: f64| (a - b).abs() > least.max(SAME_WORK * a.max(b));
        [
            differ(self.kernels, other.kernels, 0.0),
            differ(self.threads, other.threads, 0.0),
            differ(self.bytes, other.bytes, FEW_BYTES),
        ]
    }
}
