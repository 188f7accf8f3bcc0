//! A whole window, ready to be replayed: its stretches, with a profiler's cost taken out.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, OnceLock},
};

use super::{
    fixes::{self, Blocker, Changed, Fix},
    forecast::HostTimes,
    link::gaps::{Label, Split},
    path::Item,
    schedule::schedule,
    stretches::Stretch,
    timings::{Action, Awaits, Basis, CallTiming, Reading, Timings},
    window::Window,
};
use crate::{
    base::{
        os, parallel,
        units::{Ns, show_time},
    },
    hardware::variables::default_connections,
    import::meanings,
    trace::{CallKind, Cause},
};

/// PyTorch's profiler makes issuing work up to twice as slow.
const USUAL_SCALE: f64 = 0.5;
/// No profiler makes it more than ten times as slow.
const LEAST_SCALE: f64 = 0.1;
/// Counting launches costs a program this share of what recording then adds, and at most so many nanoseconds a
/// call. Both are fitted to four programs on an H100.
const COUNTING_SHARE: f64 = 0.45;
const DEAREST_COUNT: f64 = 2000.0;
/// CUPTI follows each node as a graph is captured, instantiated and launched. Unrecorded, that took this share of
/// its time, for a graph of 100 kernels on an H100.
const GRAPH_SCALE: f64 = 0.4;
/// Most of what recording costs a launch is CUPTI's timing of its kernel. Any other call costs this share of that.
const OTHER_CALLS_SHARE: f64 = 0.35;
const FITTING_STEPS: usize = 10;
/// Runs of one program differ by this share.
pub const RUN_TO_RUN: f64 = 0.05;
/// No profiler changes a span by more than this factor beyond what the host's speed explains.
const MOST_UNEXPLAINED: f64 = 2.0;
/// Recording a copy keeps the next operation of its stream back by this much. It is the difference between
/// recorded and plain runs of 128 small uploads in a row, on an H100.
const RECORDED_COPY: Ns = 1500;
/// Two replays agree if their spans differ by no more than this share.
const SAME_SPAN: f64 = 0.001;

/// Each replay that is under way holds a copy of its stretch, so more would only trade memory for time.
pub const REPLAYS_AT_ONCE: usize = 2;

/// What is known of how much the tracing slowed the host.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum HostOverhead {
    /// It did not: the work timed itself.
    #[default]
    None,
    /// A profiler did, by an unknown amount.
    Unknown,
    /// Each traced launch, with the host's own time before it, is estimated to have taken this much longer.
    /// Stretches that were only counted take the place of that estimate.
    PerCall(Ns),
    /// The window has this span with no profiler.
    Unprofiled(Ns),
}

#[derive(Debug, PartialEq)]
pub enum NoForecast {
    /// The trace has no span, its times contradict each other, or the user has interrupted.
    CannotReplay,
    Unprofiled {
        given: Ns,
        least: Ns,
        traced: Ns,
    },
}

impl fmt::Display for NoForecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::CannotReplay => f.write_str("the trace cannot be replayed"),
            Self::Unprofiled { given, least, traced } => write!(
                f,
                "--unprofiled {} cannot be the time of this window. It took {} as traced, and would take {} with \
                 a host ten times as fast. Time the same steps that the window has",
                show_time(given),
                show_time(traced),
                show_time(least)
            ),
        }
    }
}

/// How the host's times are corrected.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Correction {
    Scale(f64),
    PerCall(Ns),
}

#[derive(Clone)]
pub struct Replay<'a> {
    pub basis: &'a Basis<'a>,
    window: &'a Window,
    stretches: Vec<Stretch>,
    /// Those of each stretch.
    pub timings: Vec<Arc<Timings>>,
    pub pauses: Split,
    /// What its producer threads take. Only making those quicker gets a span below that.
    producing: f64,
    pub correction: Correction,
    /// The span with no edit, once this or an unchanged copy has found it.
    unedited: Arc<OnceLock<Option<f64>>>,
}

impl<'a> Replay<'a> {
    pub fn new(basis: &'a Basis<'a>, window: &'a Window, stretches: &[Stretch], reading: Reading) -> Self {
        let mut pauses = Split::default();
        for &(thread, time) in &window.pauses {
            let split = basis.graph.gaps.split(thread, time, reading.issuing_limit);
            pauses.request += split.request;
            pauses.work += split.work + split.input + split.issuing;
        }
        let recorded = window.recorded();
        let producing =
            basis.graph.gaps.producing(basis.trace(), &recorded) as f64 / recorded.length().max(1) as f64;
        let timings = stretches.iter().map(|stretch| Timings::new(basis, stretch, reading).into()).collect();
        Self {
            basis,
            window,
            stretches: stretches.to_vec(),
            timings,
            pauses,
            producing: producing * window.span_without_pauses() as f64,
            correction: Correction::Scale(1.0),
            unedited: Arc::default(),
        }
    }

    /// The same stretches, uncorrected, with another length at which a gap is work.
    pub fn with_issuing_limit(&self, issuing_limit: Ns) -> Self {
        Self::new(self.basis, self.window, &self.stretches, Reading { issuing_limit, keeps_idle_time: false })
    }

    pub fn timings_mut(&mut self) -> impl Iterator<Item = &mut Timings> {
        self.unedited = Arc::default();
        self.timings.iter_mut().map(Arc::make_mut)
    }

    pub fn weights(&self) -> impl Iterator<Item = f64> {
        self.stretches.iter().map(|stretch| stretch.weight)
    }

    /// A figure of each stretch, added up by their weights.
    pub fn total(&self, of: impl Fn(&Timings) -> Ns) -> f64 {
        self.timings.iter().zip(self.weights()).map(|(timings, weight)| weight * of(timings) as f64).sum()
    }

    /// The stretches' span in the trace.
    pub fn traced(&self) -> f64 {
        self.total(|timings| timings.span(timings.ops.iter().map(|op| op.traced)))
    }

    /// The stretches' span, without the pauses between bursts.
    pub fn span(&self) -> Option<f64> {
        *self.unedited.get_or_init(|| self.add_up(replayed_span))
    }

    pub fn span_after(&self, edit: impl Fn(&mut Timings)) -> Option<f64> {
        self.add_up(|timings| {
            let mut timings = timings.clone();
            edit(&mut timings);
            replayed_span(&timings)
        })
    }

    fn add_up(&self, span_of: impl Fn(&Timings) -> Option<f64>) -> Option<f64> {
        let mut span = 0.0;
        for (timings, weight) in self.timings.iter().zip(self.weights()) {
            if os::interrupted().is_some() {
                return None;
            }
            span += weight * span_of(timings)?;
        }
        Some(span)
    }

    /// Producers that were ahead in the trace set the pace once the rest has become quicker than they are.
    pub fn behind_producers(&self, span: f64) -> Option<f64> {
        Some(if span < self.producing { self.producing.min(self.span()?).max(span) } else { span })
    }

    pub fn span_with(&self, fixes: &[Fix]) -> Option<Ns> {
        let paused = if fixes.contains(&Fix::HostWork) { 0 } else { self.pauses.work };
        let span = match fixes {
            [] => self.span(),
            _ => self.span_after(|timings| fixes::make_all(fixes, self.basis, timings)),
        };
        let awaits_input =
            || self.timings.iter().flat_map(|timings| &timings.calls).any(|call| call.awaits_input);
        let span = if fixes.contains(&Fix::HostWork) && awaits_input() {
            span
        } else {
            self.behind_producers(span?)
        };
        Some(span?.round() as Ns + paused)
    }

    /// What would keep these fixes from being made together, in the stretch that stands for most of the work.
    pub fn blockers(&self, fixes: &[Fix]) -> Vec<Blocker> {
        let all = self.timings.iter().zip(self.weights());
        let heaviest = all.max_by_key(|(timings, weight)| (timings.ops.len() as f64 * weight) as u64);
        heaviest.map_or_else(Vec::new, |(timings, _)| fixes::blockers(fixes, self.basis, timings))
    }

    /// The pauses between bursts, as what `host_work` takes away.
    pub fn paused_work(&self) -> Vec<Changed> {
        let graph = self.basis.graph;
        let mut changed = Vec::new();
        for &(thread, time) in &self.window.pauses {
            graph.gaps.pieces(thread, time, |time, label| {
                if !label.is_some_and(Label::is_request) {
                    changed.push(Changed {
                        function: None,
                        item: Item::of_label(graph.trace, thread, label),
                        time,
                    });
                }
            });
        }
        changed
    }

    /// The time for which the program waits for requests.
    pub fn idle(&self) -> Ns {
        self.total(|timings| timings.idle) as Ns + self.pauses.request
    }

    /// Work queues that held nothing up may still limit what a fix gains. So a stretch gets the trace's own
    /// number of them, provided that it then runs as before.
    pub fn share_work_queues(&mut self) {
        let trace = self.basis.trace();
        let queues = trace.connections.unwrap_or(default_connections(trace.mps == Some(true))) as usize;
        for timings in self.timings_mut() {
            let mut streams: Vec<_> = timings.ops.iter().map(|op| op.stream).collect();
            streams.sort_unstable();
            streams.dedup();
            if streams.len() <= queues || timings.ops.iter().any(|op| op.kept_wait == Some(Cause::WorkQueue))
            {
                continue;
            }
            let mut shared = timings.clone();
            shared.work_queues = Some(queues);
            let spans = parallel::map([&*timings, &shared], REPLAYS_AT_ONCE, replayed_span);
            if spans[0]
                .zip(spans[1])
                .is_some_and(|(before, after)| (after - before).abs() <= SAME_SPAN * before)
            {
                *timings = shared;
            }
        }
    }

    /// Takes the profiler's cost out, as far as that is known.
    pub fn correct(&mut self, overhead: HostOverhead) -> Result<HostTimes, NoForecast> {
        let (correction, host_times) = match overhead {
            HostOverhead::None => return Ok(HostTimes::AsTraced),
            HostOverhead::Unknown => {
                let is_inflated = self.is_shorter_at(USUAL_SCALE)?;
                return Ok(if is_inflated { HostTimes::Inflated } else { HostTimes::AsTraced });
            }
            HostOverhead::PerCall(cost) => (
                self.measured_scale()?.map_or(Correction::PerCall(cost), Correction::Scale),
                HostTimes::Corrected,
            ),
            HostOverhead::Unprofiled(given) => self.reach(given)?,
        };
        self.apply(correction);
        Ok(host_times)
    }

    pub fn apply(&mut self, correction: Correction) {
        self.correction = correction;
        let basis = self.basis;
        for timings in self.timings_mut() {
            correct(basis, timings, correction);
        }
    }

    fn span_at(&self, scale: f64) -> Result<f64, NoForecast> {
        let span = match scale {
            1.0 => self.span(),
            _ => self.span_after(|timings| correct(self.basis, timings, Correction::Scale(scale))),
        };
        span.ok_or(NoForecast::CannotReplay)
    }

    /// Whether a host that issues work in this share of the time shortens the span by more than runs differ.
    fn is_shorter_at(&self, scale: f64) -> Result<bool, NoForecast> {
        let spans = parallel::map([scale, 1.0], REPLAYS_AT_ONCE, |scale| self.span_at(scale));
        let spans: Vec<f64> = spans.into_iter().collect::<Result<_, _>>()?;
        Ok(spans[0] < (1.0 - RUN_TO_RUN) * spans[1])
    }

    /// Whether the span tells how fast the host is. A server's is set by its requests.
    fn sets_pace(&self) -> Result<bool, NoForecast> {
        Ok(self.idle() == 0 && self.is_shorter_at(LEAST_SCALE)?)
    }

    /// How much of its recorded time the host takes unrecorded. Only loops whose launches were also counted can
    /// tell, and of those, only the ones in which the host sets the pace.
    fn measured_scale(&self) -> Result<Option<f64>, NoForecast> {
        let paces = self.window.parts.iter().filter_map(|part| part.pace);
        let mut telling = Vec::new();
        for anchor in paces.clone().map(|pace| pace.anchor).collect::<BTreeSet<u32>>() {
            if self.of_loops(&[anchor]).sets_pace()? {
                telling.push(anchor);
            }
        }
        if telling.is_empty() {
            return Ok(None);
        }
        let (mut recorded, mut counted, mut calls) = (0.0, 0.0, 0.0);
        for pace in paces.filter(|pace| telling.contains(&pace.anchor)) {
            recorded += pace.recorded;
            counted += pace.counted;
            calls += pace.counted_calls;
        }
        let counting = (COUNTING_SHARE * (recorded - counted)).clamp(0.0, DEAREST_COUNT * calls);
        let loops = self.of_loops(&telling);
        loops.fit_scale(loops.traced() * (counted - counting) / recorded).map(Some)
    }

    fn of_loops(&self, anchors: &[u32]) -> Self {
        let all = self.stretches.iter().zip(&self.timings);
        let own = all.filter(|(stretch, _)| stretch.anchor.is_some_and(|anchor| anchors.contains(&anchor)));
        let (stretches, timings) = own.map(|(stretch, timings)| (stretch.clone(), timings.clone())).unzip();
        Self { stretches, timings, unedited: Arc::default(), ..*self }
    }

    fn reach(&self, given: Ns) -> Result<(Correction, HostTimes), NoForecast> {
        let left_out = (self.idle() + self.pauses.work) as f64;
        let wanted = given as f64 - left_out;
        let (least, traced) = (self.span_at(LEAST_SCALE)?, self.span_at(1.0)?);
        if MOST_UNEXPLAINED * wanted < least || wanted > MOST_UNEXPLAINED * self.traced() {
            let least = (least + left_out) as Ns;
            return Err(NoForecast::Unprofiled { given, least, traced: self.window.span() });
        }
        // Where the GPU sets the pace, the span does not tell the scale.
        let scale = if wanted < traced && least > wanted { USUAL_SCALE } else { self.fit_scale(wanted)? };
        let is_near = (self.span_at(scale)? - wanted).abs() <= RUN_TO_RUN * wanted;
        Ok((Correction::Scale(scale), if is_near { HostTimes::Corrected } else { HostTimes::Unreached }))
    }

    /// The scale of the host's times at which the span is nearest to `wanted`.
    fn fit_scale(&self, wanted: f64) -> Result<f64, NoForecast> {
        if wanted >= self.span_at(1.0)? {
            return Ok(1.0);
        }
        let (mut too_fast, mut too_slow) = (LEAST_SCALE, 1.0);
        for _ in 0..FITTING_STEPS {
            let scale = f64::midpoint(too_fast, too_slow);
            if self.span_at(scale)? > wanted { too_slow = scale } else { too_fast = scale }
        }
        Ok(f64::midpoint(too_fast, too_slow))
    }
}

fn replayed_span(timings: &Timings) -> Option<f64> {
    Some(timings.span(schedule(timings)?.into_iter()) as f64)
}

/// A profiler slows the issuing of work. The host's own work makes no calls, and a call that waits is as long as
/// its wait, so both stay.
fn correct(basis: &Basis<'_>, timings: &mut Timings, correction: Correction) {
    let Timings { calls, ops, .. } = timings;
    if correction != Correction::Scale(1.0) {
        for op in ops.iter_mut().filter(|op| basis.op(op).kind.uses_copy_engine()) {
            let from_gap = op.gap.clamp(0, RECORDED_COPY);
            op.gap -= from_gap;
            op.length -= (RECORDED_COPY - from_gap).min(op.length / 2);
        }
    }
    for call in calls {
        let is_of_graph =
            || basis.call(call).is_some_and(|call| meanings::is_of_graph(basis.trace().name(call.name)));
        let correction = match correction {
            Correction::PerCall(cost) if cost > 0 && is_of_graph() => Correction::Scale(GRAPH_SCALE),
            other => other,
        };
        match correction {
            Correction::Scale(scale) => {
                let scaled = |time: Ns| (time as f64 * scale) as Ns;
                call.issuing = scaled(call.issuing);
                if only_issues(basis, call, ops.get(call.ops.start).is_some_and(|op| op.is_pageable)) {
                    (call.cost, call.rest) = (scaled(call.cost), scaled(call.rest));
                }
                // It also keeps a graph's nodes apart.
                if matches!(call.action, Action::Graph(_)) {
                    for op in &mut ops[call.ops.clone()] {
                        op.gap = scaled(op.gap).max(op.gap.min(0));
                    }
                }
            }
            Correction::PerCall(cost) => {
                let is_launch = basis.call(call).is_some_and(|call| call.kind == CallKind::Launch);
                let mut left = if is_launch { cost } else { (OTHER_CALLS_SHARE * cost as f64) as Ns };
                for time in [&mut call.cost, &mut call.issuing, &mut call.rest] {
                    let taken = left.min((*time as f64 * (1.0 - USUAL_SCALE)) as Ns).max(0);
                    *time -= taken;
                    left -= taken;
                }
            }
        }
    }
}

fn only_issues(basis: &Basis<'_>, call: &CallTiming, next_op_is_pageable: bool) -> bool {
    let does_own_work =
        basis.call(call).is_none_or(|call| call.kind.does_own_work() && call.kind != CallKind::SetUp);
    let stages_bytes = next_op_is_pageable && !call.ops.is_empty();
    !stages_bytes && !does_own_work && call.awaits == Awaits::Nothing
}
