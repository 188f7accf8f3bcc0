//! From a graph to its forecast.

use std::{cmp::Reverse, panic, thread};

use rustc_hash::FxHashMap;

use super::{
    account::{Kind, Part},
    causes,
    close_up::{self, CloseUp},
    doubts::Doubts,
    fixes::{self, Changed, Fix},
    forecast::{Forecast, Gain, Site, WORTH_MAKING},
    hardware::{Hardware, Rate},
    hints,
    link::Graph,
    link::HostId,
    path::{self, Item, Path},
    replay::{HostOverhead, NoForecast, REPLAYS_AT_ONCE, RUN_TO_RUN, Replay},
    search,
    steps::Steps,
    stretches::{self, Stretch},
    timings::CallTiming,
    timings::{Basis, Reading, Timings},
    window::Window,
};
use crate::{
    base::ids::IdVec,
    base::{
        keyword::Keyword,
        os, parallel,
        units::{Ns, tidy},
    },
    trace::{Cause, Direction, NameId, OpId, OpKind, Trace, intervals::length},
};

/// How many places are kept for each fix.
const MOST_SITES: usize = 3;
/// How many parts of the path are replayed without.
const MOST_REPLAYED_PARTS: usize = 6;
/// This share of the time that a fix takes away may stay: the code around a graph, or a batch's way from a worker.
const MAY_STAY: f64 = 0.1;

/// What is known beside the graph.
pub struct Known<'a> {
    pub hardware: &'a Hardware,
    pub overhead: HostOverhead,
    /// The operations that waited for a work queue or for their kernel to load, from their causes.
    pub kept_waits: &'a [(OpId, Cause)],
    /// For an experiment: the kernels that only sleep, and so slow no other down. It gets no path and no hints.
    pub sleeping: Option<&'a [&'a str]>,
    /// How many of the best fixes will be drawn.
    pub most_close_ups: usize,
}

pub struct Prediction {
    pub forecast: Forecast,
    pub close_ups: Vec<CloseUp>,
}

pub fn predict(graph: &Graph<'_>, window: &Window, known: &Known<'_>) -> Result<Prediction, NoForecast> {
    if window.parts.is_empty() {
        return Err(NoForecast::CannotReplay);
    }
    thread::scope(|scope| {
        let path = known.sleeping.is_none().then(|| scope.spawn(|| path::find(graph, window)));
        let sleeping = known.sleeping.unwrap_or_default();
        let basis = Basis::new(graph, known.hardware, known.kept_waits, sleeping, window.steps.starts());
        let stretches = stretches::choose(graph, window);
        let reading = Reading { issuing_limit: graph.gaps.issuing.limit, keeps_idle_time: false };
        let mut uncorrected = Replay::new(&basis, window, &stretches, reading);
        uncorrected.share_work_queues();
        let mut replay = uncorrected.clone();
        let host_times = replay.correct(known.overhead)?;
        let baseline_ns = replay.span_with(&[]).ok_or(NoForecast::CannotReplay)?;

        let idle = replay.idle();
        let replayed = if idle > 0 || replay.total(|timings| timings.stalled) > 0.0 {
            Replay::new(&basis, window, &stretches, Reading { keeps_idle_time: true, ..reading }).span()
        } else {
            uncorrected.span()
        };
        let error = replayed.ok_or(NoForecast::CannotReplay)? / replay.traced();

        let doubts = Doubts { replay: &replay, uncorrected: &uncorrected, overhead: known.overhead };
        let (gains, sites) = gains(&replay, &doubts, baseline_ns, known.sleeping.is_none())?;
        let trace = graph.trace;
        let uses_bus = trace.ops.iter().any(|op| op.kind.uses_copy_engine());
        let mut forecast = Forecast {
            traced_ns: window.span(),
            replayed_ns: (window.span() as f64 * error).round() as Ns,
            baseline_ns,
            unexplained_ns: replay.total(|timings| timings.unexplained) as Ns,
            host_times,
            gains,
            sites,
            pinned_rates: pinned_rates(trace, known.hardware),
            copy_engines: uses_bus.then(|| known.hardware.copy_engines.clone()),
            phases: window.steps.phases(trace),
            set_up_ns: window.steps.set_up,
            idle_ns: (idle > 0).then_some(idle),
            path: Vec::new(),
            hints: Vec::new(),
            reads_before_work: Vec::new(),
        };
        if let Some(path) = path {
            let path = path.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
            forecast.path = parts(&path, &replay, window, baseline_ns);
            if trace.ranks.len() > 1 {
                put_hidden_work_last(&mut forecast);
            }
            forecast.hints = hints::find(&path, &replay, window.span(), baseline_ns);
            forecast.reads_before_work =
                sites_of(Fix::HostWork, &replay, Vec::new(), fixes::reads_before_work);
        }
        let close_ups = close_up::of_best(&forecast, &replay, known.most_close_ups);
        Ok(Prediction { forecast, close_ups })
    })
}

/// The gains of all of a trace, with its times as they are, as for an experiment.
pub fn predict_whole(graph: &Graph<'_>, hardware: &Hardware, sleeping: &[&str]) -> Option<Forecast> {
    let kept_waits = causes::attribute(graph, 0).kept_waits();
    let known = Known {
        hardware,
        overhead: HostOverhead::None,
        kept_waits: &kept_waits,
        sleeping: Some(sleeping),
        most_close_ups: 0,
    };
    predict(graph, &Window::new(graph, Steps::default()), &known).ok().map(|prediction| prediction.forecast)
}

/// For each call, how much sooner `host_work` lets its thread get through it, and how much of that is the work
/// before it. The rest comes from warm caches.
pub fn host_work_savings(graph: &Graph<'_>, hardware: &Hardware) -> IdVec<HostId, (Ns, Ns)> {
    let basis = Basis::new(graph, hardware, &[], &[], Vec::new());
    let whole =
        Stretch { nodes: 0..graph.nodes.len(), measured_from: 0, between: None, weight: 1.0, anchor: None };
    let before = Timings::new(
        &basis,
        &whole,
        Reading { issuing_limit: graph.gaps.issuing.limit, keeps_idle_time: false },
    );
    let mut after = before.clone();
    fixes::make(Fix::HostWork, &basis, &mut after);
    let savings = |(before, after): (&CallTiming, &CallTiming)| {
        let work = graph.work_before(before.node);
        (work + before.own_time() - after.own_time(), work)
    };
    before.calls.iter().zip(&after.calls).map(savings).collect()
}

/// The greatest gain first.
fn gains(
    replay: &Replay<'_>,
    doubts: &Doubts<'_>,
    baseline: Ns,
    can_be_blocked: bool,
) -> Result<(Vec<Gain>, Vec<Site>), NoForecast> {
    let sites = parallel::map(Fix::ALL, REPLAYS_AT_ONCE, |&fix| sites_of_fix(fix, replay, doubts)).concat();
    let mut applicable: Vec<Fix> = sites.iter().map(|site| site.fix).collect();
    applicable.dedup();

    let spans = search::worth_telling(&applicable, baseline, |fixes| replay.span_with(fixes));
    if os::interrupted().is_some() && spans.len() < applicable.len() {
        return Err(NoForecast::CannotReplay);
    }
    let mut readings = vec![Vec::new(); spans.len()];
    for other in doubts.readings() {
        os::return_freed_memory();
        let sets = [&[][..]].into_iter().chain(spans.iter().map(|(fixes, _)| &fixes[..]));
        let others = parallel::map(sets, REPLAYS_AT_ONCE, |fixes| other.span_with(fixes));
        for (gains, span) in readings.iter_mut().zip(&others[1..]) {
            gains.extend(others[0].zip(*span).map(|(before, after)| ratio(before, after)));
        }
    }

    let mut gains = Vec::new();
    for ((fixes, span_ns), readings) in spans.into_iter().zip(readings) {
        let gain = ratio(baseline, span_ns);
        let (least, most) = readings
            .into_iter()
            .fold((gain, gain), |(least, most), other| (other.min(least), other.max(most)));
        let blocked_by = if can_be_blocked { replay.blockers(&fixes) } else { Vec::new() };
        gains.push(Gain { fixes, gain: tidy(gain), span_ns, range: Some(widened(least, most)), blocked_by });
    }
    gains.sort_by_key(|gain| gain.span_ns);
    put_before_no_sync(Fix::Reuse, &mut gains);
    if replay.basis.trace().ranks.len() > 1 {
        put_before_no_sync(Fix::HostWork, &mut gains);
    }
    Ok((gains, sites))
}

/// Not waiting for the GPU only hides set-up that is repeated, or a straggler's work. So the fix that takes that away
/// comes first, if its gain is within the other's range.
fn put_before_no_sync(fix: Fix, gains: &mut [Gain]) {
    let position = |fix: Fix| gains.iter().position(|gain| gain.fixes == [fix] && gain.is_worth_making());
    if let Some((no_sync, own)) = position(Fix::NoSync).zip(position(fix))
        && no_sync < own
        && gains[no_sync].range.is_some_and(|(least, _)| gains[own].gain >= least)
    {
        gains[no_sync..=own].rotate_right(1);
    }
}

/// A fix that applies only in another reading has its sites from there, if it is worth making there.
fn sites_of_fix(fix: Fix, replay: &Replay<'_>, doubts: &Doubts<'_>) -> Vec<Site> {
    let sites_in = |replay: &Replay<'_>| {
        let paused = if fix == Fix::HostWork { replay.paused_work() } else { Vec::new() };
        sites_of(fix, replay, paused, |basis, timings| fixes::make(fix, basis, &mut timings.clone()))
    };
    let found = sites_in(replay);
    if found.is_empty() && matches!(fix, Fix::Graph | Fix::HostWork) {
        let gains = |other: &Replay<'_>| gain_in(other, &[fix]).is_some_and(|gain| gain >= WORTH_MAKING);
        return doubts.readings().find(gains).map(|other| sites_in(&other)).unwrap_or_default();
    }
    found
}

/// The changed program is another run, and a fix is never made quite as it is replayed. The more of the span
/// that it takes away, the more that shows.
fn widened(least: f64, most: f64) -> (f64, f64) {
    let margin = |gain: f64| 1.0 + RUN_TO_RUN * (1.0 + 2.0 * (1.0 - 1.0 / gain).max(0.0));
    let in_part = 1.0 / (1.0 / least + MAY_STAY * (1.0 - 1.0 / least));
    (tidy(in_part.min(least / margin(least))), tidy(most * margin(most)))
}

fn ratio(before: Ns, after: Ns) -> f64 {
    before as f64 / after.max(1) as f64
}

fn gain_in(replay: &Replay<'_>, fixes: &[Fix]) -> Option<f64> {
    Some(ratio(replay.span_with(&[])?, replay.span_with(fixes)?))
}

fn parts(path: &Path, replay: &Replay<'_>, window: &Window, baseline: Ns) -> Vec<Part> {
    let graph = replay.basis.graph;
    let is_server = replay.idle() > 0;
    let paused = replay.paused_work();
    parallel::map(path.parts.iter().enumerate(), REPLAYS_AT_ONCE, |(index, &(item, time_ns, is_pool))| {
        let is_no_loss = item.kind == Kind::Profiler || (item.kind == Kind::Waiting && is_server);
        let mut gain_without = None;
        if index < MOST_REPLAYED_PARTS && !is_pool && !is_no_loss {
            let paused: Ns =
                paused.iter().filter(|pause| !pause.item.is_like(item)).map(|pause| length(pause.time)).sum();
            let span = replay.span_after(|timings| path::remove(item, graph, timings));
            let span = span.and_then(|span| {
                if item.kind == Kind::Waiting { Some(span) } else { replay.behind_producers(span) }
            });
            gain_without = span.map(|span| tidy(ratio(baseline, span as Ns + paused)));
        }
        Part {
            kind: item.kind,
            place: graph.trace.text_of(item.place),
            inside: graph.trace.text_of(item.inside),
            rank: item.rank,
            time_ns,
            share: tidy(time_ns as f64 / window.span() as f64),
            gain_without,
        }
    })
}

/// A rank that would have waited anyway may have the most host work, and that costs the job nothing.
fn put_hidden_work_last(forecast: &mut Forecast) {
    let Forecast { sites, path, .. } = forecast;
    let on_path = |site: &Site| {
        let is_it = |part: &&Part| {
            Some(part.kind) == site.kind && part.place == site.place && part.inside == site.inside
        };
        let is_its_rank = |part: &&Part| site.rank.zip(part.rank).is_none_or(|(a, b)| a == b);
        path.iter().filter(is_it).filter(is_its_rank).map(|part| part.time_ns).sum::<Ns>()
    };
    for sites in sites.chunk_by_mut(|a, b| a.fix == b.fix).filter(|sites| sites[0].fix == Fix::HostWork) {
        sites.sort_by_cached_key(|site| Reverse(on_path(site)));
    }
}

fn pinned_rates(trace: &Trace, hardware: &Hardware) -> Vec<Rate> {
    let mut rates = Vec::new();
    for direction in [Direction::H2d, Direction::D2h] {
        if trace.ops.iter().any(|op| op.kind == OpKind::Copy { direction, pageable: true }) {
            rates.push(hardware.pinned_rate(direction).clone());
        }
    }
    rates
}

/// Groups the repeats of one call, and keeps the groups that took longest.
fn sites_of(
    fix: Fix,
    replay: &Replay<'_>,
    paused: Vec<Changed>,
    changes: impl Fn(&Basis<'_>, &Timings) -> Vec<Changed>,
) -> Vec<Site> {
    let graph = replay.basis.graph;
    let mut groups = FxHashMap::<(Option<NameId>, Item), (f64, f64)>::default();
    let mut add = |change: Changed, weight: f64| {
        let (count, time) = groups.entry((change.function, change.item)).or_default();
        *count += weight;
        *time += weight * length(change.time) as f64;
    };
    for (timings, weight) in replay.timings.iter().zip(replay.weights()) {
        let lead_in = timings.ops[..timings.measured_from]
            .last()
            .and_then(|op| replay.basis.call(&timings.calls[op.call]));
        for change in changes(replay.basis, timings) {
            add(change, if lead_in.is_some_and(|call| change.time.1 <= call.end) { 0.0 } else { weight });
        }
    }
    for change in paused {
        add(change, 1.0);
    }

    let add = |a: (f64, f64), b: (f64, f64)| (a.0 + b.0, a.1 + b.1);
    let groups = path::pool_ranks(graph.trace, groups, |(_, item)| &mut item.rank, |&(_, time)| time, add);
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|&(names, (_, time))| (Reverse(time as Ns), names));
    let site = |((function, item), (count, time)): ((Option<NameId>, Item), (f64, f64))| Site {
        fix,
        function: graph.trace.text_of(function),
        place: graph.trace.text_of(item.place),
        inside: graph.trace.text_of(item.inside),
        kind: function.is_none().then_some(item.kind),
        rank: item.rank,
        count: count.round() as usize,
        time_ns: time as Ns,
    };
    groups.into_iter().take(MOST_SITES).map(site).collect()
}
