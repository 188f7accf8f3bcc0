//! Putting the files of a job on one clock.
//!
//! Hosts' clocks differ by more than a step, and each file may begin at another collective. But the kernels of
//! one collective end together. So take one kernel of a file, suppose in turn that it is each like kernel of
//! another file, and see how closely all the other ends then coincide. Steps repeat, so a shift by a whole
//! step fits roughly too; only the true one also repeats each step's jitter. The best fits join the files in
//! a tree.

use std::collections::{BTreeSet, HashMap};

use super::{
    kernels::{Channel, Kernel, Lane, SLACK, spread},
    links::Sets,
};
use crate::base::{
    quantile::median_time,
    units::{Ns, US},
};

/// Quartz is specified to 50 parts in a million, and each host has its own.
const MOST_DRIFT: f64 = 100e-6;
/// No two ends count as closer than this, which is what older profilers round to.
const RESOLUTION: Ns = US;
/// Ranks that do the same work keep in step to about this, however long their collectives are.
const STEP_JITTER: Ns = 300 * US;
/// These bound the work. Every shift is tried on a few kernels, and the best shifts on many.
const MOST_LANES: usize = 31;
const PROBES: usize = 3;
const FEW_KERNELS: usize = 16;
const BEST_SHIFTS: usize = 12;
const MANY_KERNELS: usize = 256;
/// In a larger job, a file that names no communicator is not tried against every other.
const SMALL_JOB: usize = 16;
/// A fit that explains this share of the kernels ends that search.
const CONVINCING_SHARE: f64 = 0.8;

/// What to add to a file's times.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Clock {
    /// The time, in the file, at which `offset` is exact.
    at: Ns,
    offset: Ns,
    drift: f64,
}

impl Clock {
    pub fn ahead_by(offset: Ns) -> Self {
        Self { offset, ..Self::default() }
    }

    pub fn convert(self, time: Ns) -> Ns {
        // A range that was never closed has no end on any clock.
        if time == Ns::MAX {
            return time;
        }
        let drifted = (self.drift * time.saturating_sub(self.at) as f64) as Ns;
        time.saturating_add(self.offset).saturating_add(drifted)
    }

    fn then(self, next: Self) -> Self {
        let offset = next.convert(self.convert(self.at)) - self.at;
        Self { at: self.at, offset, drift: self.drift + next.drift }
    }

    fn inverse(self) -> Self {
        Self { at: self.at + self.offset, offset: -self.offset, drift: -self.drift }
    }
}

/// A file's clock in terms of that of `root`, the first file that collectives tie it to.
#[derive(Debug, Clone, Copy)]
pub struct Placed {
    pub root: usize,
    pub clock: Clock,
}

struct Fit {
    clock: Clock,
    score: f64,
    /// How much of the file it explains.
    share: f64,
}

struct Tie {
    file: usize,
    reference: usize,
    /// The files name a communicator that they share.
    is_named: bool,
    fit: Fit,
}

/// `files` has the lanes of each file, in the order of their ranks.
pub fn align(files: &[Vec<Lane>]) -> Vec<Placed> {
    let mut ties = find_ties(files);
    ties.sort_by(|a, b| b.is_named.cmp(&a.is_named).then(b.fit.score.total_cmp(&a.fit.score)));

    let mut sets = Sets::new(files.len());
    let mut neighbours = vec![Vec::new(); files.len()];
    for tie in ties {
        if sets.join(tie.file, tie.reference) {
            neighbours[tie.reference].push((tie.file, tie.fit.clock));
            neighbours[tie.file].push((tie.reference, tie.fit.clock.inverse()));
        }
    }

    let mut placed: Vec<Option<Placed>> = vec![None; files.len()];
    for root in 0..files.len() {
        let mut to_place = vec![(root, Clock::default())];
        while let Some((file, clock)) = to_place.pop() {
            if placed[file].is_none() {
                placed[file] = Some(Placed { root, clock });
                to_place.extend(neighbours[file].iter().map(|&(next, to_file)| (next, to_file.then(clock))));
            }
        }
    }
    placed.into_iter().flatten().collect()
}

fn find_ties(files: &[Vec<Lane>]) -> Vec<Tie> {
    let ends: Vec<Ends<'_>> = files.iter().map(|lanes| Ends::new(lanes)).collect();
    let mut first_users = HashMap::<Channel, usize>::new();
    let mut ties = Vec::new();

    for (file, lanes) in files.iter().enumerate() {
        let channels = lanes.iter().filter_map(|lane| lane.channel);
        let named: BTreeSet<usize> = channels
            .map(|channel| *first_users.entry(channel).or_insert(file))
            .filter(|&first| first != file)
            .collect();
        let is_named = !named.is_empty();
        let references = if is_named { named.into_iter().collect() } else { likely_peers(file, files.len()) };

        for reference in references {
            let Some(fit) = fit(lanes, &ends[reference]) else { continue };
            let is_enough = !is_named && files.len() > SMALL_JOB && fit.share >= CONVINCING_SHARE;
            ties.push(Tie { file, reference, is_named, fit });
            if is_enough {
                break;
            }
        }
    }
    ties
}

/// The ranks of a communicator lie at a fixed stride, which is mostly a power of two.
fn likely_peers(file: usize, files: usize) -> Vec<usize> {
    if files <= SMALL_JOB || file == 0 {
        return (0..file).collect();
    }
    let strides = (0..usize::BITS).map(|power| 1 << power).take_while(|&stride| stride < file);
    [0].into_iter().chain(strides.map(|stride| file - stride)).collect()
}

/// A file's kernels by signature, and then by end.
struct Ends<'a>(Vec<&'a Kernel>);

impl<'a> Ends<'a> {
    fn new(lanes: &'a [Lane]) -> Self {
        let mut kernels: Vec<&Kernel> = lanes.iter().flat_map(|lane| &lane.kernels).collect();
        kernels.sort_by_key(|kernel| (kernel.signature, kernel.time.1));
        // The ranks of one host repeat each other.
        kernels.dedup_by(|b, a| a.signature == b.signature && b.time.1 - a.time.1 <= RESOLUTION);
        Self(kernels)
    }

    fn like(&self, kernel: &Kernel) -> &[&'a Kernel] {
        let from = self.0.partition_point(|other| other.signature < kernel.signature);
        let to = self.0.partition_point(|other| other.signature <= kernel.signature);
        &self.0[from..to]
    }
}

/// A kernel, and those of the other file that it may belong with.
#[derive(Clone, Copy)]
struct Sample<'a> {
    kernel: &'a Kernel,
    like: &'a [&'a Kernel],
}

/// Two kernels that end together under some shift.
struct Coincidence {
    time: Ns,
    /// The other file's end less this file's.
    offset: Ns,
    /// How much of that neither the shift nor drift explains.
    error: Ns,
    shorter_length: Ns,
    /// The shorter lane's kernels over the longer one's. A collective that follows another at once ends a fixed
    /// time after it, and only this tells the two apart.
    likeness: f64,
}

/// By the lane that fits best. The others may serve communicators that the other file has no part in.
fn fit(lanes: &[Lane], reference: &Ends<'_>) -> Option<Fit> {
    let mut shared: Vec<Vec<Sample<'_>>> = Vec::new();
    for lane in lanes {
        let samples = lane.kernels.iter().map(|kernel| Sample { kernel, like: reference.like(kernel) });
        shared.push(samples.filter(|sample| !sample.like.is_empty()).collect());
    }
    // The root of a broadcast may be done before the others begin.
    if shared.iter().flatten().any(|sample| !sample.kernel.pattern.has_root()) {
        shared.iter_mut().for_each(|lane| lane.retain(|sample| !sample.kernel.pattern.has_root()));
    }
    shared.retain(|lane| !lane.is_empty());

    let fits: Vec<Fit> = spread(&shared, MOST_LANES).filter_map(|lane| fit_lane(lane)).collect();
    let least_share = fits.iter().map(|fit| fit.share).fold(1.0, f64::min);
    let least_score = fits.iter().map(|fit| fit.score).fold(f64::MAX, f64::min);
    let best = fits.into_iter().max_by(|a, b| a.score.total_cmp(&b.score))?;
    Some(Fit { share: least_share.min(least_score / best.score), ..best })
}

fn fit_lane(lane: &[Sample<'_>]) -> Option<Fit> {
    let few: Vec<Sample<'_>> = spread(lane, FEW_KERNELS).copied().collect();
    let mut shifts = Vec::new();
    for probe in spread(lane, PROBES) {
        for other in probe.like {
            let shift =
                Clock { at: probe.kernel.time.1, offset: other.time.1 - probe.kernel.time.1, drift: 0.0 };
            shifts.push((score(&coincidences(&few, shift), few.len()), shift));
        }
    }
    // Of shifts that fit alike, the least is the likeliest.
    shifts.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.offset.abs().cmp(&b.1.offset.abs())));

    let many: Vec<Sample<'_>> = spread(lane, MANY_KERNELS).copied().collect();
    let mut best: Option<(f64, Vec<Coincidence>)> = None;
    for &(_, mut shift) in shifts.iter().take(BEST_SHIFTS) {
        // The probe's own two ends were not exactly together.
        shift.offset +=
            median_time(coincidences(&few, shift).iter().map(|found| found.error).collect()).unwrap_or(0);
        let found = coincidences(&many, shift);
        let score = score(&found, many.len());
        if best.as_ref().is_none_or(|(highest, _)| score > *highest) {
            best = Some((score, found));
        }
    }
    let (score, found) = best?;
    Some(Fit { score, share: found.len() as f64 / many.len() as f64, clock: line_through(found)? })
}

/// Goes outwards from where the shift is exact, and follows the clocks as far as they can have drifted.
fn coincidences(samples: &[Sample<'_>], shift: Clock) -> Vec<Coincidence> {
    let (before, after) = samples.split_at(samples.partition_point(|sample| sample.kernel.time.1 < shift.at));
    let mut found = Vec::with_capacity(samples.len());
    follow(before.iter().rev(), shift, &mut found);
    follow(after.iter(), shift, &mut found);
    found
}

fn follow<'a>(samples: impl Iterator<Item = &'a Sample<'a>>, mut shift: Clock, found: &mut Vec<Coincidence>) {
    for &Sample { kernel, like } in samples {
        let time = kernel.time.1;
        let expected = time + shift.offset;
        let next = like.partition_point(|other| other.time.1 < expected);
        let around = like[next.saturating_sub(1)..].iter().take(2);
        let Some(nearest) = around.min_by_key(|other| (other.time.1 - expected).abs()) else { continue };

        let most_drifted = (MOST_DRIFT * (time - shift.at).abs() as f64) as Ns;
        let drifted = (nearest.time.1 - expected).clamp(-most_drifted, most_drifted);
        let error = nearest.time.1 - expected - drifted;
        let shorter_length = kernel.length().min(nearest.length());
        if error.abs() <= shorter_length + SLACK {
            let (a, b) = (f64::from(kernel.lane_length), f64::from(nearest.lane_length));
            let likeness = a.min(b) / a.max(b);
            found.push(Coincidence { time, offset: nearest.time.1 - time, error, shorter_length, likeness });
            shift = Clock { at: time, offset: shift.offset + drifted, drift: 0.0 };
        }
    }
}

/// The logarithm of how unlikely it is that two ends lie so close by chance, as a mean over those that were
/// tried. The closest is left out, since any two ends can be made to coincide.
fn score(found: &[Coincidence], tried: usize) -> f64 {
    let (mut sum, mut closest) = (0.0, 0.0);
    for each in found {
        let by_chance = (each.shorter_length + SLACK).min(STEP_JITTER);
        let closeness = (by_chance as f64 / each.error.abs().max(RESOLUTION) as f64).ln_1p()
            * each.likeness.sqrt().sqrt();
        (sum, closest) = (sum + closeness, closeness.max(closest));
    }
    (sum - closest) / tried as f64
}

/// Through the medians of the first and the last half. It is level unless they differ by more than the noise.
fn line_through(mut found: Vec<Coincidence>) -> Option<Clock> {
    found.sort_by_key(|each| each.time);
    let middle = |part: &[Coincidence]| {
        let at = median_time(part.iter().map(|each| each.time).collect())?;
        Some(Clock { at, offset: median_time(part.iter().map(|each| each.offset).collect())?, drift: 0.0 })
    };
    let (early, late) = found.split_at(found.len() / 2);
    let noise = median_time(found.iter().map(|each| each.error.abs()).collect())?.max(RESOLUTION);

    if let (Some(early), Some(late)) = (middle(early), middle(late))
        && (late.offset - early.offset).abs() > 2 * noise
    {
        let drift = (late.offset - early.offset) as f64 / (late.at - early.at).max(1) as f64;
        if drift.abs() <= 2.0 * MOST_DRIFT {
            return Some(Clock { drift, ..early });
        }
    }
    middle(&found)
}
