//! From a trace to its forecast.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use super::{
    changes::{self, Changed},
    fix::Fix,
    forecast::{Forecast, Gain, Rate, Site},
    hardware::Hardware,
    overhead::{self, HostOverhead},
    search,
    traced::Traced,
};
use crate::{
    backend::model::Profile,
    base::{
        keyword::Keyword,
        os,
        units::{Ns, tidy},
    },
    plan::{Plan, Workload},
    trace::{Direction, NameId, OpKind, Trace},
};

/// How many places are kept for each fix.
const MOST_SITES: usize = 3;
/// This many ranges whose names differ only in a last number are repeats of one.
const FEWEST_NUMBERED: usize = 3;

/// What is known beside the trace.
#[derive(Default)]
pub struct Known<'a> {
    /// The traced GPU's name.
    pub gpu: Option<&'a str>,
    /// Its profile, if that is not a shipped one which its name finds.
    pub profile: Option<&'a Profile>,
    /// The plan that gave the trace. It tells which kernels only sleep, and so slow no other down.
    pub plan: Option<&'a Plan>,
    pub overhead: HostOverhead,
}

/// `None` if the trace has no span, the model cannot replay it, or the user has interrupted.
pub fn predict(trace: &Trace, known: &Known<'_>) -> Option<Forecast> {
    let (start, end) = trace.span();
    if end <= start {
        return None;
    }
    let hardware = Hardware::new(trace, known.gpu, known.profile);
    let traced = Traced::new(trace, &hardware, &sleeping_kernels(known.plan));
    let replayed_ns = traced.replay.span(&traced.profile)?;
    let (baseline, host_times) = overhead::correct(&traced, replayed_ns, known.overhead);
    let is_unchanged = matches!(known.overhead, HostOverhead::None | HostOverhead::Unknown);
    let baseline_ns = if is_unchanged { replayed_ns } else { baseline.span(&traced.profile)? };

    let mut applicable = Vec::new();
    let mut sites = Vec::new();
    for &fix in Fix::ALL {
        let changed = changes::make(fix, &traced, &mut baseline.clone());
        if !changed.is_empty() {
            applicable.push(fix);
            sites.extend(sites_of(fix, &changed, trace, known.plan.is_none()));
        }
    }
    let spans = search::worth_telling(&applicable, baseline_ns, |fixes| {
        os::interrupted()
            .is_none()
            .then(|| changes::make_all(fixes, &traced, &baseline).span(&traced.profile))?
    });
    if os::interrupted().is_some() && spans.len() < applicable.len() {
        return None;
    }
    let mut gains = Vec::new();
    for (fixes, span_ns) in spans {
        gains.push(Gain {
            fixes,
            gain: tidy(baseline_ns as f64 / span_ns.max(1) as f64),
            span_ns,
            range: None,
            blocked_by: Vec::new(),
        });
    }
    gains.sort_by_key(|gain| gain.span_ns);

    let uses_bus = trace.ops.iter().any(|op| op.kind.uses_copy_engine());
    Some(Forecast {
        traced_ns: end - start,
        replayed_ns,
        baseline_ns,
        unexplained_ns: traced.unexplained,
        host_times,
        gains,
        sites,
        pinned_rates: pinned_rates(trace, &hardware),
        copy_engines: uses_bus.then(|| hardware.copy_engines.clone()),
        phases: Vec::new(),
        set_up_ns: None,
        idle_ns: None,
        path: Vec::new(),
        hints: Vec::new(),
        reads_before_work: Vec::new(),
    })
}

fn sleeping_kernels(plan: Option<&Plan>) -> Vec<&str> {
    let mut names = Vec::new();
    for kernel in plan.iter().flat_map(|plan| &plan.kernels) {
        let waits =
            matches!(kernel.workload, Workload::Time(_) | Workload::Cycles(_) | Workload::Items { .. });
        if waits && kernel.user.is_none() {
            names.push(kernel.name.as_str());
        }
    }
    names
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
fn sites_of(fix: Fix, changed: &[Changed], trace: &Trace, has_named_ranges: bool) -> Vec<Site> {
    let places = place_names(changed, trace, has_named_ranges);
    let mut groups = HashMap::<(Option<NameId>, Option<&String>), (usize, Ns)>::new();
    for change in changed {
        let place = change.place.map(|place| &places[&place]);
        let (count, time) = groups.entry((change.function, place)).or_default();
        *count += 1;
        *time += change.time;
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|&(names, (_, time))| (Reverse(time), names));
    let mut sites = Vec::new();
    for ((function, place), (count, time_ns)) in groups.into_iter().take(MOST_SITES) {
        let function = function.map(|name| trace.name(name).to_owned());
        sites.push(Site {
            fix,
            function,
            place: place.cloned(),
            inside: None,
            kind: None,
            rank: None,
            count,
            time_ns,
        });
    }
    sites
}

/// Ranges that a program numbers, as in `step 17`, are one place, `step N`. An experiment's lines are not.
fn place_names(changed: &[Changed], trace: &Trace, has_named_ranges: bool) -> HashMap<NameId, String> {
    let places: HashSet<NameId> = changed.iter().filter_map(|change| change.place).collect();
    let mut with_stem = HashMap::<&str, usize>::new();
    for &place in &places {
        *with_stem.entry(without_number(trace.name(place))).or_default() += 1;
    }

    let mut names = HashMap::new();
    for place in places {
        let stem = without_number(trace.name(place));
        let is_numbered = has_named_ranges && with_stem[stem] >= FEWEST_NUMBERED;
        names.insert(place, if is_numbered { format!("{stem}N") } else { trace.name(place).to_owned() });
    }
    names
}

fn without_number(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit())
}
