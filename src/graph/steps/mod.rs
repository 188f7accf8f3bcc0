//! Finds what a program repeats: its steps, the phases that they form, and its set-up.
//!
//! The [`launches`] are searched for the one of their [`anchors`] that marks a step. What that does not cover is
//! searched again.

mod anchors;
mod launches;
mod strays;

use rustc_hash::{FxHashMap, FxHashSet};

use self::{
    anchors::{FEWEST_STEPS, Lane, anchors, choose, last_step_end, runs},
    launches::{Launch, launches},
    strays::Stray,
};
use super::{account::Phase, link::threads::Turns};
use crate::{
    base::{quantile::median_time, units::Ns},
    trace::{
        ProcessId, ThreadId, Trace,
        intervals::{self, Interval, Intervals},
    },
};

/// No more loops are looked for, and no deeper, which keeps the cost linear.
const MOST_LOOPS: usize = 1000;
const DEEPEST_SEARCH: usize = 12;
/// A loop that takes less than one part in this many of all the loops' time, or of their launches, is minor.
const MINOR_PART: Ns = 50;
/// A step is slow if it takes this many times the median.
const SLOW_STEP: f64 = 1.5;
/// Warming up takes at most one step in this many.
const WARM_UP_PART: usize = 4;
/// A loop of up to this many steps, before a longer one, warms up for that.
const MOST_WARM_UP_STEPS: usize = 3;
/// The phases stand for the run only if they have one part in this many of its kernels' time.
const SMALLEST_PART: Ns = 3;

/// One phase.
#[derive(Clone)]
pub(super) struct Loop {
    /// When each step's first call began, and when the last step's calls were over.
    pub starts: Vec<Ns>,
    pub end: Ns,
    /// What lies between it and the next recurs, or is short, and so belongs to it.
    pub joins_next: bool,
    pub anchor: u32,
    launches: usize,
    /// When its work ran.
    time: Interval,
    step: Ns,
    /// The launches of a step, of the kind that a recording counts between its bursts.
    kernels_per_step: f64,
    /// Most of its time is in steps that load code.
    mostly_loads: bool,
    /// Most of its launches are those of a compiler that tries kernels out.
    is_tuning: bool,
    has_kernels: bool,
    /// It only copies, or is of one line that mostly does, or that allocates and never frees.
    fills_memory: bool,
    meets_host: bool,
}

impl Loop {
    /// What lies between two phases, beyond the step that any change of phase may take. Where launches were only
    /// counted meanwhile, it is the longest time without any.
    fn pause_until(&self, next: &Self, trace: &Trace) -> Interval {
        let (from, to) = (self.time.1, next.time.0);
        if trace.counted_time((from, to)) == 0 {
            return (from, (to - self.step.max(next.step)).max(from));
        }
        let pauses = trace
            .counted
            .iter()
            .filter(|counted| counted.launches == 0 && (from..to).contains(&counted.start));
        let times = pauses.map(|pause| (pause.start, pause.end));
        times.max_by_key(|&time| intervals::length(time)).unwrap_or((from, from))
    }

    fn warms_up_for(&self, later: &Self) -> bool {
        let is_brief = self.starts.len() <= MOST_WARM_UP_STEPS && later.starts.len() > self.starts.len();
        let is_lesser = self.launches < later.launches && (self.mostly_loads || self.fills_memory);
        // What comes before a loop's first whole step can look like a loop itself, as the layers of one pass do.
        let is_part_of_step = intervals::length(self.time) < later.step;
        !later.fills_memory && (is_brief || is_lesser || is_part_of_step || self.is_tuning)
    }
}

#[derive(Default)]
pub struct Steps {
    /// In time order.
    pub(super) loops: Vec<Loop>,
    /// When the file's first work ran, on the trace's clock.
    origin: Ns,
    /// The time that has been left out as set-up.
    pub(super) set_up: Option<Ns>,
    /// Where these are the phases of one loop: the pause that follows each, if such pauses recur.
    pub(super) pauses: Vec<Interval>,
    /// In time order.
    pub(super) strays: Vec<Stray>,
}

impl Steps {
    /// `offset` is the time from the first work in the file to the first in this trace.
    pub fn find(trace: &Trace, offset: Ns) -> Self {
        let launches = launches(trace);
        let counted = trace.counted.iter().map(|counted| (counted.start, counted.end)).collect();
        let mut finder = Finder { trace, pacer: pacer(trace, &launches), counted, loops: Vec::new() };
        finder.search(&launches, 0);
        let mut loops = finder.loops;
        loops.sort_by_key(|found| found.starts[0]);
        drop_set_up_loops(&mut loops);
        let mut loops = join(loops, trace);
        if !covers_the_run(&loops, &launches) {
            loops.clear();
        }
        // A phase that was under way when the last burst ended goes on through the count after it.
        if let Some((last, (_, to))) = loops.last_mut().zip(trace.last_count())
            && launches.iter().rev().take_while(|launch| launch.issued >= last.end).count()
                * last.starts.len()
                <= 2 * last.launches
        {
            (last.end, last.time.1) = (last.end.max(to), last.time.1.max(to));
        }
        Self {
            strays: strays::find(&loops, trace),
            loops,
            origin: trace.span().0 - offset,
            ..Self::default()
        }
    }

    /// When the work of the phases was issued. `None` if there are none.
    pub fn issued(&self) -> Option<Intervals> {
        let ends = self.loops.iter().enumerate().map(|(index, found)| match self.loops.get(index + 1) {
            Some(next) if found.joins_next => next.starts[0],
            _ => found.end,
        });
        let times: Intervals = self.loops.iter().map(|found| found.starts[0]).zip(ends).collect();
        (!self.loops.is_empty()).then_some(times)
    }

    /// Cuts the trace down to the phases. One without any stays whole.
    pub fn leave_out_set_up(&mut self, trace: &mut Trace) {
        let Some(issued) = self.issued() else { return };
        let whole = intervals::length(trace.span());
        let shift = trace.cut(&issued);
        self.origin -= shift;
        for found in &mut self.loops {
            found.starts.iter_mut().for_each(|start| *start -= shift);
            found.end -= shift;
            found.time = (found.time.0 - shift, found.time.1 - shift);
        }
        for stray in &mut self.strays {
            stray.time = (stray.time.0 - shift, stray.time.1 - shift);
        }
        let between = self.loops.windows(2).filter(|pair| !pair[0].joins_next);
        let between: Ns = between.map(|pair| (pair[1].time.0 - pair[0].time.1).max(0)).sum();
        self.set_up = Some(whole - intervals::length(trace.span()) + between);
    }

    /// When the work of a step of the median length ran, in the phase that has most launches.
    pub fn typical_step(&self, trace: &Trace) -> Option<Interval> {
        let starts = &self.loops.iter().max_by_key(|found| found.launches)?.starts;
        // Where the host runs ahead, its steps do not begin when the GPU's do.
        let mut began = vec![None; starts.len()];
        for op in &trace.ops {
            if let Ok(step) = starts.binary_search(&trace.issued(op)) {
                began[step].get_or_insert(op.start);
            }
        }
        let mut steps: Vec<Interval> = began.windows(2).filter_map(|pair| pair[0].zip(pair[1])).collect();
        steps.retain(|&step| step.0 < step.1 && trace.counted_time(step) == 0);
        steps.sort_by_key(|&step| intervals::length(step));
        steps.get(steps.len().saturating_sub(1) / 2).copied()
    }

    /// For each loop of the program, the phases in which it runs, with all else as set-up.
    pub(super) fn of_each_loop(&self, trace: &Trace) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for (index, found) in self.loops.iter().enumerate() {
            let known =
                all.iter().position(|steps| steps.loops[0].anchor == found.anchor).unwrap_or(all.len());
            if known == all.len() {
                let strays = self.strays.clone();
                all.push(Self { origin: self.origin, set_up: Some(0), strays, ..Self::default() });
            }
            all[known].loops.push(Loop { joins_next: false, ..found.clone() });
            let next = self.loops.get(index + 1).filter(|_| found.joins_next);
            all[known].pauses.extend(next.map(|next| found.pause_until(next, trace)));
        }
        // The last phase has none after it, as a shorter recording must not make the pauses seem rarer.
        for steps in all.iter_mut().filter(|steps| !steps.pauses.is_empty()) {
            let mut by_length = steps.pauses.clone();
            by_length.sort_by_key(|&pause| intervals::length(pause));
            steps.pauses.resize(steps.loops.len(), by_length[(by_length.len() - 1) / 2]);
        }
        all
    }

    pub fn starts(&self) -> Vec<Ns> {
        self.loops.iter().flat_map(|found| &found.starts).copied().collect()
    }

    /// The anchor of the loop in which all of a time lies. A run with no loops is one phase.
    pub(super) fn loop_during(&self, (from, to): Interval) -> Option<u32> {
        let at = |time: Ns| self.loops.partition_point(|found| found.starts[0] <= time).saturating_sub(1);
        (at(from) == at(to)).then(|| self.loops.get(at(from)).map_or(0, |found| found.anchor))
    }

    /// The counts in a time that are of other loops.
    pub(super) fn strays_in(&self, (from, to): Interval) -> &[Stray] {
        let before = |time: Ns| self.strays.partition_point(|stray| stray.time.0 < time);
        &self.strays[before(from)..before(to).max(before(from))]
    }

    /// The phase of its own loop that is nearest to it.
    fn home_of(&self, stray: &Stray) -> Option<usize> {
        let own = self.loops.iter().enumerate().filter(|(_, found)| found.anchor == stray.anchor);
        own.min_by_key(|(_, found)| found.starts[0].abs_diff(stray.time.0)).map(|(index, _)| index)
    }

    /// The steps that were only counted are among a phase's, and its pauses in their time.
    pub fn phases(&self, trace: &Trace) -> Vec<Phase> {
        let mut taken_in = vec![0; self.loops.len()];
        for stray in &self.strays {
            if let Some(home) = self.home_of(stray) {
                taken_in[home] += intervals::length(stray.time);
            }
        }
        let mut phases = Vec::new();
        for (index, found) in self.loops.iter().enumerate() {
            let next = self.loops.get(index + 1).filter(|_| found.joins_next);
            let time = (found.time.0, next.map_or(found.time.1, |next| next.time.0.max(found.time.0)));
            let issued = (found.starts[0], next.map_or(found.end, |next| next.starts[0]));
            let (mut counted, paused) = counted_in(trace, issued);
            let mut span = intervals::length(time) + taken_in[index];
            for stray in self.strays_in(issued) {
                counted -= stray.launches as f64;
                span -= intervals::length(stray.time);
            }
            counted += found.kernels_per_step * taken_in[index] as f64 / found.step.max(1) as f64;
            let mut steps = found.starts.len();
            if counted > 0.0 {
                let recorded = trace
                    .calls
                    .iter()
                    .filter(|call| call.is_counted() && (issued.0..issued.1).contains(&call.start));
                steps = steps
                    .max(((recorded.count() as f64 + counted) / found.kernels_per_step).round() as usize);
            }
            phases.push(Phase {
                from_ns: time.0 - self.origin,
                span_ns: span,
                steps,
                step_ns: if counted > 0.0 { span / steps as Ns } else { found.step + paused / steps as Ns },
            });
        }
        phases
    }
}

/// How many launches were only counted in a time, and how long the pauses among those were.
fn counted_in(trace: &Trace, (from, to): Interval) -> (f64, Ns) {
    let counted = trace.counted.iter().filter(|counted| (from..to).contains(&counted.start));
    let pauses = counted.clone().filter(|counted| counted.launches == 0);
    (counted.map(|counted| counted.launches as f64).sum(), pauses.map(|pause| pause.end - pause.start).sum())
}

#[derive(Clone, Copy)]
struct Length {
    time: Ns,
    is_recorded: bool,
}

/// The lowest rank of those that launch much. In a pipeline, that one begins each step.
fn pacer(trace: &Trace, launches: &[Launch]) -> Option<ProcessId> {
    let mut counts = FxHashMap::<ProcessId, usize>::default();
    for launch in launches.iter().filter(|launch| trace.ranks.len() > 1 && launch.call.is_some()) {
        *counts.entry(trace.threads[launch.thread].process).or_default() += 1;
    }
    let most = *counts.values().max()?;
    let busy =
        trace.ranks.iter().filter(|(process, _)| counts.get(process).is_some_and(|&count| 2 * count >= most));
    busy.min_by_key(|(_, rank)| rank).map(|&(process, _)| process)
}

struct Finder<'a> {
    trace: &'a Trace,
    /// In a job, the rank whose steps stand for all.
    pacer: Option<ProcessId>,
    counted: Intervals,
    loops: Vec<Loop>,
}

impl Finder<'_> {
    fn search(&mut self, region: &[Launch], depth: usize) {
        if region.len() < FEWEST_STEPS || depth > DEEPEST_SEARCH || self.loops.len() >= MOST_LOOPS {
            return;
        }
        let own_lane = self.busiest_lane(region);
        let lane = own_lane.as_deref().unwrap_or(region);
        let outlined = Lane::new(lane);
        let anchors = anchors(&outlined);
        let Some(anchor) = choose(&anchors, &outlined) else { return };

        let mut rest = region;
        for positions in runs(&anchor) {
            let whole = last_step_end(lane, &anchors, &anchor, &positions);
            let (from, to) =
                (lane[whole.start].issued, lane.get(whole.end).map_or(Ns::MAX, |next| next.issued));
            // Where the lane ends, the other threads' work goes on for about a step.
            let last = lane[whole.end - 1];
            let step = last.issued - lane[positions[positions.len() - 2]].issued;
            let to = to.min(last.time.1.max(last.issued + step) + 1);
            let (before, others) = rest.split_at(rest.partition_point(|launch| launch.issued < from));
            let (inside, after) = others.split_at(others.partition_point(|launch| launch.issued < to));
            self.search(before, depth + 1);
            let starts: Vec<&Launch> =
                positions.iter().filter(|&&at| at < whole.end).map(|&at| &lane[at]).collect();
            self.loops.extend(self.settled(anchor.kind, &starts, inside));
            rest = after;
        }
        self.search(rest, depth + 1);
    }

    /// The launches of the busiest process, if its threads take turns, and else of its busiest thread.
    /// `None` if those are all.
    fn busiest_lane(&self, region: &[Launch]) -> Option<Vec<Launch>> {
        let threads = &self.trace.threads;
        let mut counts = FxHashMap::<ThreadId, usize>::default();
        for launch in region {
            *counts.entry(launch.thread).or_default() += 1;
        }
        let all = counts.len();
        counts.retain(|&thread, _| self.pacer.is_none_or(|pacer| threads[thread].process == pacer));
        let Some((&busiest, _)) = counts.iter().max_by_key(|&(&thread, &count)| (count, thread)) else {
            return Some(Vec::new());
        };
        if all == 1 {
            return None;
        }
        let process = threads[busiest].process;
        let mut lane: Vec<Launch> =
            region.iter().filter(|launch| threads[launch.thread].process == process).copied().collect();
        let mut turns = Turns::default();
        for call in lane.iter().filter_map(|launch| launch.call) {
            turns.add(&self.trace.calls[call]);
        }
        if !turns.are_taken() {
            lane.retain(|launch| launch.thread == busiest);
        }
        Some(lane)
    }

    /// The time from each start to the next, and the kernels of a step. A time that was in part only counted
    /// is that of several steps, and this is their mean.
    fn lengths<'b>(
        &self,
        starts: &[&Launch],
        launches: impl Fn(usize) -> &'b [Launch],
    ) -> Option<(Vec<Length>, f64)> {
        let steps = 0..starts.len().checked_sub(1)?;
        // Steps that go to several streams in turn need not begin in the order of their calls.
        let mut began: Vec<Ns> = starts.iter().map(|launch| launch.time.0).collect();
        began.sort_unstable();
        let time = |step: usize| (began[step], began[step + 1]);
        let kernels = |step: usize| launches(step).iter().filter(|launch| launch.is_kernel).count() as Ns;
        let is_recorded =
            |&step: &usize| self.counted.length_within((starts[step].issued, starts[step + 1].issued)) == 0;
        let per_step = median_time(steps.clone().filter(is_recorded).map(kernels).collect())?.max(1) as f64;

        let length = |step: usize| {
            if is_recorded(&step) {
                return Length { time: intervals::length(time(step)), is_recorded: true };
            }
            let (counted, paused) = counted_in(self.trace, (starts[step].issued, starts[step + 1].issued));
            let count = ((kernels(step) as f64 + counted) / per_step).max(1.0);
            Length {
                time: ((intervals::length(time(step)) - paused).max(0) as f64 / count) as Ns,
                is_recorded: false,
            }
        };
        Some((steps.map(length).collect(), per_step))
    }

    /// The loop without its warm-up. `starts` are the anchor's launches among `launches`.
    fn settled(&self, anchor: u32, starts: &[&Launch], launches: &[Launch]) -> Option<Loop> {
        let from = |launch: &Launch| launches.partition_point(|other| other.issued < launch.issued);
        let own_launches = |step: usize| &launches[from(starts[step])..from(starts[step + 1])];
        let (lengths, kernels_per_step) = self.lengths(starts, own_launches)?;
        let times = |lengths: &[Length]| lengths.iter().map(|length| length.time).collect::<Vec<Ns>>();
        let slow = (SLOW_STEP * median_time(times(&lengths))? as f64) as Ns;

        // A slow step near the start is warming up if it shows that, or if nothing like it comes again.
        let early = (lengths.len() / WARM_UP_PART).max(1).min(lengths.len() - 1);
        let slowest_later = times(&lengths[early..]).into_iter().max()?;
        let is_warm_up = |&step: &usize| {
            let sets_up =
                own_launches(step).iter().any(|launch| launch.is_first_of_kernel || launch.follows_load);
            let length = lengths[step].time;
            length > slow && (length > 2 * slowest_later || (sets_up && length > slowest_later))
        };
        let first = (0..early).rfind(is_warm_up).map_or(0, |step| step + 1);

        let own = launches.get(from(starts[first])..).filter(|own| !own.is_empty())?;
        let loading = (first..lengths.len())
            .filter(|&step| own_launches(step).iter().any(|launch| launch.follows_load));
        let mostly_loads =
            2 * loading.map(|step| lengths[step].time).sum::<Ns>() > times(&lengths[first..]).iter().sum();
        let mut lengths = lengths[first..].to_vec();
        if lengths.iter().any(|length| length.is_recorded) {
            lengths.retain(|length| length.is_recorded);
        }
        let count = |is: fn(&Launch) -> bool| launches.iter().filter(|launch| is(launch)).count();
        let has_one_place = launches.iter().all(|launch| launch.place == launches[0].place);
        let has_kernels = launches.iter().any(|launch| launch.is_kernel);
        let grows = count(|launch| launch.follows_alloc) > 0 && count(|launch| launch.follows_free) == 0;
        Some(Loop {
            starts: starts[first..].iter().map(|launch| launch.issued).collect(),
            end: own[own.len() - 1].issued + 1,
            joins_next: false,
            anchor,
            launches: own.len(),
            time: intervals::hull(own.iter().map(|launch| launch.time)),
            step: times(&lengths).iter().sum::<Ns>() / lengths.len() as Ns,
            kernels_per_step,
            mostly_loads,
            is_tuning: 2 * count(|launch| launch.is_trial) > launches.len(),
            has_kernels,
            fills_memory: !has_kernels
                || (has_one_place && (grows || 2 * count(|launch| launch.is_kernel) < launches.len())),
            meets_host: 2 * count(|launch| launch.meets_host) >= starts.len(),
        })
    }
}

/// Loading weights and filling them are loops too.
fn drop_set_up_loops(loops: &mut Vec<Loop>) {
    // So are the few steps that warm a model up before it is captured, and compiling its parts one by one.
    let mut seen = FxHashSet::default();
    let is_new: Vec<bool> = loops.iter().map(|found| seen.insert(found.anchor)).collect();
    let mut warm_ups = (0..loops.len())
        .map(|index| {
            let mut later = (index + 1..loops.len()).map(|other| (&loops[other], is_new[other]));
            let is_once =
                is_new[index] && later.clone().all(|(other, _)| other.anchor != loops[index].anchor);
            is_once && later.any(|(other, is_new)| is_new && loops[index].warms_up_for(other))
        })
        .collect::<Vec<bool>>()
        .into_iter();
    loops.retain(|_| warm_ups.next() == Some(false));

    let mut totals = FxHashMap::<u32, (Ns, Ns)>::default();
    for found in loops.iter() {
        let total = totals.entry(found.anchor).or_default();
        *total = (total.0 + intervals::length(found.time), total.1 + found.launches as Ns);
    }
    let Some(main) = loops.iter().max_by_key(|found| (found.has_kernels, found.launches)) else { return };
    let main = main.anchor;
    let kept = loops.iter().filter(|found| found.anchor == main || !found.fills_memory);
    let (time, launches) =
        kept.fold((0, 0), |sum, found| (sum.0 + intervals::length(found.time), sum.1 + found.launches as Ns));
    let busy_elsewhere = |found: &Loop| MINOR_PART * totals[&found.anchor].0 < time;
    let is_idle_filler = |found: &Loop| !found.meets_host && MINOR_PART * totals[&found.anchor].1 < launches;
    loops.retain(|found| {
        found.anchor == main || !(found.fills_memory || busy_elsewhere(found) || is_idle_filler(found))
    });
}

/// What lies before a loop is set-up if that loop is new, unless it comes again. Two runs of one loop are one phase.
fn join(loops: Vec<Loop>, trace: &Trace) -> Vec<Loop> {
    let mut joined: Vec<Loop> = Vec::new();
    let mut seen = FxHashSet::default();
    for found in loops {
        let is_new = seen.insert(found.anchor);
        let Some(last) = joined.last_mut() else {
            joined.push(found);
            continue;
        };
        let between = found.time.0 - last.time.1;
        if last.anchor == found.anchor {
            let (steps, more) = (last.starts.len() as Ns, found.starts.len() as Ns);
            let recorded = between - trace.counted_time((last.time.1, found.time.0));
            last.step = (last.step * steps + recorded + found.step * more) / (steps + more);
            last.starts.extend(found.starts);
            (last.end, last.time.1) = (found.end, found.time.1);
            last.launches += found.launches;
            continue;
        }
        let was_counted = trace.counted_time((last.time.1, found.time.0)) > 0;
        last.joins_next = !is_new || was_counted || between <= last.step.max(found.step);
        joined.push(found);
    }
    for index in 1..joined.len() {
        joined[index - 1].joins_next |= comes_again(&joined, index);
    }
    joined
}

/// Whether a later phase of the same loop also has such a time before it.
fn comes_again(loops: &[Loop], index: usize) -> bool {
    let before = |index: usize| loops[index].time.0 - loops[index - 1].time.1;
    let mut later = (index + 1..loops.len()).filter(|&later| loops[later].anchor == loops[index].anchor);
    later.any(|later| 2 * before(later) >= before(index))
}

fn covers_the_run(loops: &[Loop], launches: &[Launch]) -> bool {
    let issued: Intervals = loops.iter().map(|found| (found.starts[0], found.end)).collect();
    let kernels = launches.iter().filter(|launch| launch.is_kernel);
    let inside = kernels.clone().filter(|launch| issued.contains(launch.issued));
    let busy = |launch: &Launch| intervals::length(launch.time);
    SMALLEST_PART * inside.map(busy).sum::<Ns>() >= kernels.map(busy).sum()
}
