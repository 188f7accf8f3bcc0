//! Which phase of one run is which phase of another. They are known by the kernels that they launch.

use std::collections::{BTreeMap, BTreeSet};

use super::lines::Moves;
use crate::{
    base::quantile::median,
    graph::{MeanStep, Work},
};

/// Two loops of one program are one phase if they share this much of their work.
const SAME_PHASE: f64 = 0.8;
/// Steps are cut differently if each kernel comes this many times as often in one,
const LEAST_FOLD: f64 = 1.2;
/// to within this share. One that is in nearly every step of neither does not tell.
const FOLD_SLACK: f64 = 0.05;
/// A kernel comes now and then if a step has no more of it than this. A recording's bursts may miss most of those.
const RARE: f64 = 0.25;

/// One phase of a program, from all its runs.
pub struct Phase<'a> {
    /// The position of its device among those that have steps.
    device: usize,
    /// Each with its run, and with how many of the first one's steps a step of it is worth.
    pub loops: Vec<(usize, &'a MeanStep, f64)>,
}

impl<'a> Phase<'a> {
    /// The loop whose lines and work stand for all.
    pub fn first(&self) -> &'a MeanStep {
        self.loops[0].1
    }

    fn runs(&self) -> impl Iterator<Item = (f64, f64)> {
        self.loops.chunk_by(|a, b| a.0 == b.0).map(|loops| {
            let steps = loops.iter().map(|&(_, step, worth)| step.steps as f64 * worth).sum();
            (steps, loops.iter().map(|(_, step, _)| step.steps as f64 * step.time).sum())
        })
    }

    /// A step's time in each run.
    pub fn run_times(&self) -> Vec<f64> {
        self.runs().map(|(steps, time)| time / steps).collect()
    }

    /// The geometric mean of those, as the test of two groups of runs compares them.
    pub fn time(&self) -> f64 {
        let times = self.run_times();
        (times.iter().map(|time| time.ln()).sum::<f64>() / times.len() as f64).exp()
    }

    /// A step's time over its traced time. A request's traced time has the wait for it, and does not tell.
    pub fn correction(&self) -> f64 {
        let steps = || self.loops.iter().map(|&(_, step, _)| step);
        if steps().any(|step| step.is_request) {
            return 1.0;
        }
        steps().map(|step| step.time).sum::<f64>()
            / steps().map(|step| step.traced_time.max(1.0)).sum::<f64>()
    }

    /// In a run.
    pub fn steps(&self) -> f64 {
        self.runs().map(|(steps, _)| steps).sum::<f64>() / self.runs().count() as f64
    }

    pub fn whole_time(&self) -> f64 {
        self.steps() * self.time()
    }
}

/// In the order in which they first come.
pub fn of_runs(runs: &[Vec<MeanStep>]) -> Vec<Phase<'_>> {
    let mut phases: Vec<Phase<'_>> = Vec::new();
    for (run, steps) in runs.iter().enumerate() {
        let devices: BTreeSet<i64> = steps.iter().map(|step| step.device).collect();
        for step in steps.iter().filter(|step| !is_part_of_a_step(step, steps)) {
            let device = devices.range(..step.device).count();
            let own = phases.iter_mut().filter(|phase| phase.device == device);
            let best =
                own.map(|phase| (likeness(phase.first(), step), phase)).max_by(|a, b| a.0.total_cmp(&b.0));
            match best.filter(|&(likeness, _)| likeness >= SAME_PHASE) {
                Some((_, phase)) => phase.loops.push((run, step, fold(phase.first(), step))),
                None => phases.push(Phase { device, loops: vec![(run, step, 1.0)] }),
            }
        }
    }
    phases
}

/// What comes before a phase's first step can look like a loop of its own, as the layers of one pass do.
fn is_part_of_a_step(step: &MeanStep, all: &[MeanStep]) -> bool {
    let whole = step.steps as f64 * step.traced_time;
    all.iter().any(|other| other.device == step.device && whole < other.time && likeness(step, other) > 0.0)
}

/// For each phase of `before`, the position of its phase in `after`.
pub fn pair(before: &[Phase<'_>], after: &[Phase<'_>]) -> Vec<Option<usize>> {
    let count = |phases: &[Phase<'_>], device| phases.iter().filter(|phase| phase.device == device).count();
    let mut candidates = Vec::new();
    for (old, a) in before.iter().enumerate() {
        for (new, b) in after.iter().enumerate().filter(|(_, b)| b.device == a.device) {
            let likeness = likeness(a.first(), b.first());
            // A change such as compiling replaces every kernel, and then only the order is left to go by.
            let is_in_place = count(before, a.device) == count(after, a.device)
                || (is_longest(before, old) && is_longest(after, new));
            if (likeness > 0.0 || is_in_place) && !are_nested(a.first(), b.first()) {
                // The few steps that warm a loop up may be more alike than the loop itself.
                let size = share(before, old).min(share(after, new));
                candidates.push((likeness * likeness * size.sqrt(), old, new));
            }
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut partners = vec![None; before.len()];
    for (_, old, new) in candidates {
        if partners[old].is_none() && !partners.contains(&Some(new)) {
            partners[old] = Some(new);
        }
    }
    partners
}

fn is_longest(phases: &[Phase<'_>], index: usize) -> bool {
    let own = &phases[index];
    phases.iter().all(|other| other.device != own.device || other.whole_time() <= own.whole_time())
}

/// Of the time of all the phases' work.
fn share(phases: &[Phase<'_>], index: usize) -> f64 {
    let busy =
        |phase: &Phase<'_>| phase.steps() * phase.first().work.iter().map(|work| work.time).sum::<f64>();
    busy(&phases[index]) / phases.iter().map(busy).sum::<f64>().max(1.0)
}

/// How often a step of one rank has something, for how long, and with how many threads.
#[derive(Clone, Copy, Default)]
struct Use {
    count: f64,
    time: f64,
    size: f64,
}

type Uses<'a> = BTreeMap<&'a str, Use>;

/// A step's kernels, by `key`.
fn uses<'a>(step: &'a MeanStep, key: impl Fn(&'a Work) -> Option<&'a str>) -> Uses<'a> {
    let mut uses = Uses::new();
    let has_kernels = step.work.iter().any(|work| work.is_kernel);
    for work in step.work.iter().filter(|work| work.is_kernel || !has_kernels) {
        let own = uses.entry(key(work).unwrap_or_default()).or_default();
        own.count += work.count / step.ranks as f64;
        own.time += work.time;
        own.size += work.size / step.ranks as f64;
    }
    uses
}

fn kernels(step: &MeanStep) -> Uses<'_> {
    uses(step, |work| Some(&work.name))
}

fn shared(a: &Uses<'_>, b: &Uses<'_>) -> Vec<(Use, Use)> {
    a.iter().filter_map(|(name, &own)| Some((own, *b.get(name)?))).collect()
}

fn is_most(some: impl Iterator<Item = Use>, all: &Uses<'_>) -> bool {
    2.0 * some.map(|own| own.time).sum::<f64>() >= all.values().map(|own| own.time).sum()
}

/// The share of their launches that two steps have in common, whatever their sizes.
fn likeness(a: &MeanStep, b: &MeanStep) -> f64 {
    let (a, b) = (kernels(a), kernels(b));
    let [all_a, all_b] = [&a, &b].map(|kernels| kernels.values().map(|own| own.count).sum::<f64>());
    shared(&a, &b).iter().map(|(a, b)| (a.count / all_a).min(b.count / all_b)).sum()
}

/// Whether one is a step of an inner loop that the other no longer has, so that most of the other's work comes
/// only now and then in it. Their times have no ratio.
fn are_nested(a: &MeanStep, b: &MeanStep) -> bool {
    let is_around = |outer: &Uses<'_>, inner: &Uses<'_>| {
        let rare =
            shared(outer, inner).into_iter().filter(|(outer, inner)| is_usual(*outer) && inner.count <= RARE);
        is_most(rare.map(|(outer, _)| outer), outer)
    };
    let (a, b) = (kernels(a), kernels(b));
    is_around(&a, &b) || is_around(&b, &a)
}

fn is_usual(own: Use) -> bool {
    own.count >= 1.0 - FOLD_SLACK
}

/// How many steps of `a` a step of `b` does the work of. That is not 1 where the same loop was cut differently, as
/// when a sync that ended each step now ends every tenth.
pub fn fold(a: &MeanStep, b: &MeanStep) -> f64 {
    let (of_a, of_b) = (kernels(a), kernels(b));
    if let Some(fold) = even_ratio(&of_a, &of_b, 1) {
        return fold;
    }
    // A library may choose among its kernels anew in each step. Its lines launch as many all the same.
    let both = shared(&of_a, &of_b);
    if !(is_most(both.iter().map(|both| both.0), &of_a) && is_most(both.iter().map(|both| both.1), &of_b)) {
        return 1.0;
    }
    let moves = Moves::find(a, b);
    let lines = uses(a, |work| moves.follow(work.place.as_deref()).flatten());
    even_ratio(&lines, &uses(b, |work| work.place.as_deref()), 2).unwrap_or(1.0)
}

/// The one ratio in which `b` has all that both have, if that is most of their work and at least `fewest` things.
fn even_ratio(a: &Uses<'_>, b: &Uses<'_>, fewest: usize) -> Option<f64> {
    let mut both = shared(a, b);
    both.retain(|&(a, b)| (is_usual(a) || is_usual(b)) && a.count.min(b.count) > RARE);
    let mut ratios: Vec<f64> = both.iter().map(|(a, b)| b.count / a.count).collect();
    let fold = median(&mut ratios).filter(|_| both.len() >= fewest)?;
    let is_even = ratios.iter().all(|ratio| (ratio / fold - 1.0).abs() <= FOLD_SLACK);
    let are_most = is_most(both.iter().map(|both| both.0), a) && is_most(both.iter().map(|both| both.1), b);
    // Fewer launches of larger grids may be the same work.
    let (size_a, size_b) =
        both.iter().fold((0.0, 0.0), |sum, (a, b)| (sum.0 + a.size * fold, sum.1 + b.size));
    let is_fold =
        fold.max(1.0 / fold) >= LEAST_FOLD && (size_a - size_b).abs() <= (LEAST_FOLD - 1.0) * size_a;
    (is_even && are_most).then_some(if is_fold { fold } else { 1.0 })
}
