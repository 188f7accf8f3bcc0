//! Where a program's time goes: its steps and phases, and its critical path.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    figures::{percent, times},
    table::{Chart, Table, Tone},
};
use crate::{
    base::units::{Ns, count, show_time},
    graph::{Forecast, Kind, Part},
    report::text::shorten,
};

/// Times are given for a step if one phase has this share of the span.
const ONE_PHASE: f64 = 0.9;
/// The same where there is no other phase: a profiler's span also has its first and last, partial steps.
const LONE_PHASE: f64 = 0.75;
const MOST_PHASES: usize = 3;
const MOST_KINDS: usize = 4;
/// A smaller share would be printed as 0%.
const LEAST_SHARE: f64 = 0.005;
/// The profiler's cost is told from this share of the span.
const LEAST_COST: f64 = 0.01;
const LONGEST_LOCATION: usize = 50;
/// A long place leaves this much room for the function, which gets that in any case.
const SHORTEST_FUNCTION: usize = 20;

/// What a forecast's times are given for.
#[derive(Clone, Copy)]
pub struct Scale {
    unit: Unit,
    /// What a time of the whole span is multiplied by.
    factor: f64,
    /// The share of the span in which the program had work, which is all of it except for a server.
    working: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Step,
    Request,
    /// Steps of several kinds have no one time.
    AllPhases,
    Span,
}

impl Scale {
    pub fn of(forecast: &Forecast) -> Self {
        let span = forecast.traced_ns.max(1) as f64;
        let working = (1.0 - forecast.idle_ns.unwrap_or(0) as f64 / span).max(f64::EPSILON);
        let least = if forecast.phases.len() == 1 { LONE_PHASE } else { ONE_PHASE };
        match forecast.main_phase() {
            Some(phase) if phase.steps > 0 && phase.span_ns as f64 >= least * span => Self {
                unit: if forecast.idle_ns.is_some() { Unit::Request } else { Unit::Step },
                factor: phase.step_ns as f64 / span,
                working,
            },
            Some(_) => Self { unit: Unit::AllPhases, factor: 1.0, working },
            None => Self { unit: Unit::Span, factor: 1.0, working },
        }
    }

    pub fn time(self, time: Ns) -> String {
        show_time((time as f64 * self.factor).round() as Ns)
    }

    /// `12.5 ms a step`.
    pub fn each(self, time: Ns) -> String {
        let each = match self.unit {
            Unit::Step => " a step",
            Unit::Request => " a request",
            Unit::AllPhases => " in all",
            Unit::Span => "",
        };
        self.time(time) + each
    }

    /// To head a column.
    pub fn noun(self) -> &'static str {
        match self.unit {
            Unit::Step => "step",
            Unit::Request => "request",
            Unit::AllPhases | Unit::Span => "span",
        }
    }

    /// A share of the span, as one of the time that the program had work.
    pub fn of_work(self, share: f64) -> f64 {
        (share / self.working).min(1.0)
    }

    /// `79% of a step`.
    pub fn share(self, share: f64) -> String {
        let whole = match self.unit {
            Unit::Step => "a step",
            Unit::Request => "a request",
            Unit::AllPhases | Unit::Span if self.working < 1.0 => "the requests' time",
            Unit::AllPhases | Unit::Span => "the span",
        };
        format!("{} of {whole}", percent(self.of_work(share)))
    }
}

/// `rank 1, train.py:18, torch.save`, in about `most` characters. Empty if none of it is known.
pub fn location(rank: Option<u32>, place: Option<&str>, inside: Option<&str>, most: usize) -> String {
    let mut words: Vec<String> = rank.map(|rank| format!("rank {rank}")).into_iter().collect();
    let inside = inside.filter(|&inside| Some(inside) != place);
    let room = most - inside.map_or(0, |inside| inside.chars().count().min(SHORTEST_FUNCTION));
    words.extend(place.map(|place| shorten(in_users_words(place, room), room)));
    if let Some(inside) = inside {
        let taken: usize = words.iter().map(|word| word.chars().count() + 2).sum();
        let room = most.saturating_sub(taken).max(SHORTEST_FUNCTION);
        words.push(shorten(in_users_words(inside, room), room));
    }
    words.join(", ")
}

/// What the user wrote, where PyTorch's name for it would not tell them.
fn in_users_words(name: &str, room: usize) -> &str {
    const BOTH: &str = "aten::_local_scalar_dense, which .item() calls";
    match name {
        "aten::_local_scalar_dense" if room >= BOTH.len() => BOTH,
        "aten::_local_scalar_dense" => ".item()",
        _ => name,
    }
}

/// The steps as they were traced, and what is left out of them.
pub fn steps(forecast: &Forecast) -> String {
    let scale = Scale::of(forecast);
    let unprofiled = forecast.baseline_ns + forecast.idle_ns.unwrap_or(0);
    let mut cost = String::new();
    if (forecast.traced_ns - unprofiled) as f64 >= LEAST_COST * forecast.traced_ns as f64 {
        cost = format!(" ({} without the cost of tracing)", scale.time(unprofiled));
    }
    let span = show_time(forecast.traced_ns);
    let mut text = match (scale.unit, forecast.main_phase()) {
        (Unit::Request, Some(phase)) => {
            format!(
                "A request every {}, for {}{cost}.",
                scale.time(forecast.traced_ns),
                count(phase.steps, "request")
            )
        }
        (Unit::Step, Some(phase)) => {
            format!("{}, for {}{cost}.", scale.each(forecast.traced_ns), count(phase.steps, scale.noun()))
        }
        (Unit::AllPhases, _) => format!("{span}{cost}, with {}.", phases(forecast)),
        _ => format!("{span}{cost}, with no step that repeats."),
    };

    let set_up = forecast.set_up_ns.unwrap_or(0);
    let steady: Ns = forecast.phases.iter().map(|phase| phase.span_ns).sum();
    let share = set_up as f64 / (set_up + steady.max(forecast.traced_ns)) as f64;
    if share >= LEAST_SHARE {
        text +=
            &format!(" Set-up took {}, {} of the run, and is left out.", show_time(set_up), percent(share));
    }
    text
}

/// The longest, in time order.
fn phases(forecast: &Forecast) -> String {
    let mut longest: Vec<_> = forecast.phases.iter().collect();
    longest.sort_by_key(|phase| Reverse(phase.span_ns));
    longest.truncate(MOST_PHASES);
    longest.sort_by_key(|phase| phase.from_ns);

    let all: Ns = forecast.phases.iter().map(|phase| phase.span_ns).sum();
    let mut texts = Vec::new();
    for phase in &longest {
        let share = percent(phase.span_ns as f64 / all.max(forecast.traced_ns).max(1) as f64);
        texts.push(format!(
            "{} a step, for {} ({share})",
            show_time(phase.step_ns),
            count(phase.steps, "step")
        ));
    }
    if forecast.phases.len() > longest.len() {
        texts.push(format!("and {} more", forecast.phases.len() - longest.len()));
    }
    format!("{}: {}", count(forecast.phases.len(), "phase"), texts.join("; "))
}

/// Each kind's share of the path, the greatest first.
pub fn kinds(forecast: &Forecast) -> Vec<(Kind, f64)> {
    let mut shares = BTreeMap::<Kind, f64>::new();
    for part in &forecast.path {
        *shares.entry(part.kind).or_default() += part.share;
    }
    let mut shares: Vec<_> = shares.into_iter().collect();
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    shares
}

/// To follow "is".
pub fn meaning(kind: Kind) -> &'static str {
    match kind {
        Kind::Kernel => "kernels",
        Kind::Copy => "copies",
        Kind::Collective => "collectives",
        Kind::HostFunction => "host functions",
        Kind::GpuLatency => "gaps on the GPU",
        Kind::CudaCall => "CUDA calls",
        Kind::Host => "host code",
        Kind::Io => "reading or writing",
        Kind::Gil => "waiting for Python's lock",
        Kind::Gc => "collecting garbage",
        Kind::Preempted => "waiting for a core",
        Kind::Waiting => "waiting for others",
        Kind::Profiler => "the profiler's own stalls",
    }
}

pub fn is_pooled(part: &Part) -> bool {
    part.place.is_none() && part.inside.is_none()
}

pub fn part_location(part: &Part, most: usize) -> String {
    location(part.rank, part.place.as_deref(), part.inside.as_deref(), most)
}

/// What the span would be if something with this `gain_without` took no time.
pub fn span_without(forecast: &Forecast, gain: f64) -> Ns {
    (forecast.baseline_ns as f64 / gain) as Ns
}

/// The path's greatest parts, in `most` rows.
pub fn path(forecast: &Forecast, most: usize) -> Option<Chart> {
    let scale = Scale::of(forecast);
    let without = format!("{} without it", scale.noun());
    let mut table = Table::new(&["kind", "where"], &["time", "share", &without]);
    let mut bars = Vec::new();
    for part in forecast.path.iter().take(most).filter(|part| scale.of_work(part.share) >= LEAST_SHARE) {
        let without = part
            .gain_without
            .map(|gain| format!("{} ({})", scale.time(span_without(forecast, gain)), times(gain)));
        let mut place = part_location(part, LONGEST_LOCATION);
        if is_pooled(part) {
            place += if place.is_empty() { "(at no one line)" } else { " (at no one line)" };
        }
        table.push([
            part.kind.to_string(),
            place,
            scale.time(part.time_ns),
            percent(part.share),
            without.unwrap_or_default(),
        ]);
        bars.push((part.share, if part.kind.is_on_gpu() { Tone::Gpu } else { Tone::Host }));
    }

    let kinds = kinds(forecast).into_iter().take(MOST_KINDS).filter(|&(_, share)| share >= LEAST_SHARE);
    let kinds: Vec<String> =
        kinds.map(|(kind, share)| format!("{} {}", percent(share), meaning(kind))).collect();
    let caption = format!("The critical path: {}", kinds.join(", "));
    (!bars.is_empty()).then(|| Chart { caption, table: table.without_empty_columns(), bars })
}
