//! The answer for a program, the fixes and hints behind it, and what those rest on.

use std::collections::HashMap;

use super::{
    account::{self, Scale, location},
    causes,
    figures::{percent, times},
    library::{chief_site, how_to_fix, how_to_try, main_sites},
    table::{Chart, Table, Tone},
};
use crate::{
    base::units::{Ns, count, show_time, significant},
    graph::{Blocker, Fix, Forecast, Gain, Hint, HostTimes, Kind, Source, WORTH_MAKING, causes::Finding},
    report::text::{distinct, shorten},
    results::CaseResult,
    trace::{
        Cause, Direction, NameId, Op, Trace, in_one_stream,
        intervals::{Intervals, length},
    },
};

/// Waits with no known cause, kernels with no known grid, and collectives are told from this share of the span.
const MUCH_OF_THE_SPAN: f64 = 0.10;
const LONGEST_LOCATION: usize = 80;
/// In a table's row, which should not wrap.
const SHORT_LOCATION: usize = 42;
const LONGEST_KERNEL: usize = 60;
/// How many places an answer or a hint's line names, and the least share of any part but the first.
const MOST_NAMED_PARTS: usize = 2;
const LEAST_NAMED_SHARE: f64 = 0.05;

pub struct Answer {
    /// The user's line and the change, and then what that comes to.
    pub headline: Vec<String>,
    /// What to write.
    pub how: Option<String>,
}

pub fn answer(case: &CaseResult) -> Option<Answer> {
    let forecast = case.forecast.as_ref()?;
    let possible = forecast.best_combination().filter(|gain| gain.blocked_by.is_empty());
    let blocked = main_gains(forecast).first().copied();
    let mut answer = match forecast.best_fix().or(possible).or(blocked) {
        Some(gain) => with_fix(gain, forecast, case),
        None => with_no_fix(forecast, case),
    };
    if !forecast.is_trustworthy() {
        answer.headline.push("This is not to be trusted.".to_owned());
    }
    if !case.missing_work.is_empty() {
        answer.headline.push("That is of only a part of the run's work: see the warnings.".to_owned());
    }
    Some(answer)
}

/// The answer as one paragraph.
pub fn headline(case: &CaseResult) -> Option<String> {
    Some(answer(case)?.headline.join(" "))
}

fn with_fix(gain: &Gain, forecast: &Forecast, case: &CaseResult) -> Answer {
    let mut prediction =
        vec![format!("Predicted for {}: {}.", gain.name(), before_and_after(gain, forecast))];
    prediction.extend(other_waits(&gain.fixes, forecast));
    prediction.extend(needed_read(&gain.fixes, forecast));
    prediction.extend(rate_of_requests(forecast));

    // In a combination, one fix may take away what blocks another.
    let mut fixes = gain.fixes.clone();
    fixes.sort_by_key(|&fix| forecast.gain_of(fix).is_some_and(|alone| !alone.blocked_by.is_empty()));
    let changes: Vec<&str> = fixes.iter().map(|fix| fix.change()).collect();
    let changes = format!("{}. {}", times(gain.gain), changes.join(" "));

    let (lead, how) = match gain.blocked_by.first() {
        Some(first) => {
            (format!("First change this: {}. Then {changes}", blocker(first)), first_hint(forecast, case))
        }
        None => {
            let place = fixes.iter().find_map(|&fix| fix_location(fix, forecast, LONGEST_LOCATION));
            let place = place.as_deref().unwrap_or("At no known line");
            (format!("{place}: {changes}"), Some(how_to_fix(fixes[0], forecast, case.trace())))
        }
    };
    Answer { headline: vec![lead, prediction.join(" ")], how }
}

fn first_hint(forecast: &Forecast, case: &CaseResult) -> Option<String> {
    forecast.hints.first().map(|hint| format!("Try {}: {}", hint.name, how_to_try(hint, case.trace())))
}

/// With nothing to reorder, the answer is what takes the time.
fn with_no_fix(forecast: &Forecast, case: &CaseResult) -> Answer {
    let mut none = format!("No fix is predicted to reach {}", times(WORTH_MAKING));
    none += &match case.findings.first() {
        Some(chief) if chief.cause == Cause::Unknown => {
            ", but the trace does not show why work waited most.".to_owned()
        }
        Some(chief) if is_untried(chief, forecast, case) => format!(
            ". Work waited most for {}, and what ending that would gain cannot be predicted.",
            chief.cause
        ),
        _ => ".".to_owned(),
    };
    let account = greatest_parts(forecast).or_else(|| busiest_kernel(case.trace()?));
    Answer { headline: account.into_iter().chain([none]).collect(), how: first_hint(forecast, case) }
}

/// Whether no replay says what ending these waits would gain. The path says it of a host that is only late.
fn is_untried(finding: &Finding, forecast: &Forecast, case: &CaseResult) -> bool {
    let fixes = causes::words(finding, case).fixes;
    fixes.is_empty() || (finding.cause != Cause::LaunchBound && tried_for(fixes, forecast).is_empty())
}

/// The gains of those of these fixes that apply to the trace, the greatest first.
pub fn tried_for<'a>(fixes: &[Fix], forecast: &'a Forecast) -> Vec<&'a Gain> {
    forecast.gains.iter().filter(|gain| matches!(gain.fixes[..], [fix] if fixes.contains(&fix))).collect()
}

fn greatest_parts(forecast: &Forecast) -> Option<String> {
    let scale = Scale::of(forecast);
    // The profiler's own stalls are no part of the program, and a server's wait for requests is no loss.
    let is_loss = |kind| kind != Kind::Profiler && (kind != Kind::Waiting || forecast.idle_ns.is_none());
    let (kind, share) = account::kinds(forecast).into_iter().find(|&(kind, _)| is_loss(kind))?;
    let mut named = Vec::new();
    for part in forecast.path.iter().filter(|part| part.kind == kind && !account::is_pooled(part)) {
        if named.is_empty()
            || (named.len() < MOST_NAMED_PARTS && scale.of_work(part.share) >= LEAST_NAMED_SHARE)
        {
            named.push(format!(
                "{} ({})",
                account::part_location(part, LONGEST_KERNEL),
                percent(scale.of_work(part.share))
            ));
        }
    }
    let mut text = if kind == Kind::Kernel {
        format!("Kernels keep the GPU busy for {}", scale.share(share))
    } else {
        format!("{} is {}", scale.share(share), account::meaning(kind))
    };
    if !named.is_empty() {
        text += &format!(", most of all {}", named.join(" and "));
    }
    Some(text + ".")
}

/// For a record that was saved with no critical path.
fn busiest_kernel(trace: &Trace) -> Option<String> {
    let kernels = || trace.ops.iter().filter(|op| op.is_kernel());
    let mut times = HashMap::<NameId, Ns>::new();
    for op in kernels() {
        *times.entry(op.name).or_default() += op.length();
    }
    let (name, time) = times.into_iter().max_by_key(|&(name, time)| (time, name))?;
    let busy = kernels().map(Op::interval).collect::<Intervals>().length();
    Some(format!(
        "Kernels run for {} of the span, most of all {} ({}).",
        percent(busy as f64 / length(trace.span()).max(1) as f64),
        shorten(trace.name(name), LONGEST_KERNEL),
        show_time(time)
    ))
}

/// `12.5 ms → 6.51 ms a step (range 1.80× to 2.01×)`.
pub fn before_and_after(gain: &Gain, forecast: &Forecast) -> String {
    let scale = Scale::of(forecast);
    let range = range(gain).map(|range| format!(" (range {range})")).unwrap_or_default();
    format!("{} → {}{range}", scale.time(forecast.baseline_ns), scale.each(gain.span_ns))
}

/// `None` if both ends would be printed alike.
fn range(gain: &Gain) -> Option<String> {
    let (low, high) = gain.range.map(|(low, high)| (times(low), times(high)))?;
    (low != high).then(|| format!("{low} to {high}"))
}

/// A gain that is not worth making never rounds up to one that is.
pub fn gain_text(gain: &Gain) -> String {
    let text = times(gain.gain);
    if !gain.is_worth_making() && text == times(WORTH_MAKING) { format!("under {text}") } else { text }
}

/// A short wait takes over the time of a long one before it that is dropped, so the gain needs both gone.
fn other_waits(fixes: &[Fix], forecast: &Forecast) -> Option<String> {
    let chief = chief_site(forecast, Fix::NoSync).filter(|_| fixes.contains(&Fix::NoSync))?;
    let sites = forecast.sites.iter().filter(|site| site.fix == Fix::NoSync && 2 * site.count >= chief.count);
    let mut places: Vec<&str> =
        sites.filter(|site| site.place != chief.place).filter_map(|site| site.place.as_deref()).collect();
    places.dedup();
    let places: Vec<String> =
        places.into_iter().map(|place| location(None, Some(place), None, SHORT_LOCATION)).collect();
    (!places.is_empty()).then(|| format!("That takes dropping the wait at {} too.", places.join(" and at ")))
}

/// No trace shows whether the host's work needs what was read just before it, as a simulator needs its action.
pub fn needed_read(fixes: &[Fix], forecast: &Forecast) -> Option<String> {
    let read = forecast.reads_before_work.first()?;
    if !fixes.iter().any(|fix| matches!(fix, Fix::HostWork | Fix::NoSync)) {
        return None;
    }
    let inside = read.inside.as_deref().or(read.function.as_deref().filter(|_| read.place.is_none()));
    let place = location(read.rank, read.place.as_deref(), inside, SHORT_LOCATION);
    Some(format!("But host work follows the read at {place}: if it needs that result, it cannot overlap."))
}

fn rate_of_requests(forecast: &Forecast) -> Option<String> {
    let idle = percent(forecast.idle_ns? as f64 / forecast.traced_ns.max(1) as f64);
    Some(format!("The rate of requests does not change: the program waits for them {idle} of the time."))
}

/// `model.py:18, aten::nonzero waits for the GPU`.
pub fn blocker(blocker: &Blocker) -> String {
    let place = location(None, blocker.place.as_deref(), blocker.inside.as_deref(), LONGEST_LOCATION);
    format!("{} {}", if place.is_empty() { "the step" } else { &place }, blocker.why.describe())
}

/// Where a fix has most to change, if the trace says.
pub fn fix_location(fix: Fix, forecast: &Forecast, most: usize) -> Option<String> {
    let site = chief_site(forecast, fix)?;
    let inside = site.inside.as_deref().or(site.function.as_deref().filter(|_| site.place.is_none()));
    // The gain is that of mending every rank that has this place.
    let alike = main_sites(forecast, fix)
        .into_iter()
        .filter(|other| other.place == site.place && other.inside == site.inside);
    let mut ranks: Vec<u32> = alike.filter_map(|other| other.rank).collect();
    ranks.sort_unstable();
    ranks.dedup();
    if let [others @ .., last] = &ranks[..]
        && !others.is_empty()
    {
        let others: Vec<String> = others.iter().map(u32::to_string).collect();
        let place = location(None, site.place.as_deref(), inside, most);
        return Some(
            format!("ranks {} and {last}, {place}", others.join(", ")).trim_end_matches(", ").to_owned(),
        );
    }
    Some(location(site.rank, site.place.as_deref(), inside, most)).filter(|place| !place.is_empty())
}

/// The single fixes that are worth making, those that can be made at once first, and then the best combination.
pub fn main_gains(forecast: &Forecast) -> Vec<&Gain> {
    let mut gains: Vec<&Gain> = forecast.gains.iter().filter(|gain| gain.is_worth_making()).collect();
    gains.retain(|gain| gain.fixes.len() == 1);
    gains.sort_by_key(|gain| !gain.blocked_by.is_empty());
    gains.extend(forecast.best_combination());
    gains
}

/// Each bar is the time that is left, so a shorter one is better.
pub fn gains(forecast: &Forecast) -> Option<Chart> {
    let scale = Scale::of(forecast);
    let after = format!("{} after", scale.noun());
    let mut table = Table::new(&["fix", "predicted gain", &after, "where"], &[]);
    let mut bars = Vec::new();
    for gain in main_gains(forecast) {
        let (name, mut place) = match gain.fixes[..] {
            [fix] => (gain.name(), fix_location(fix, forecast, SHORT_LOCATION).unwrap_or_default()),
            _ => ("together".to_owned(), gain.name()),
        };
        if let Some(first) = gain.blocked_by.first() {
            place = match gain.fixes[..] {
                [_] => {
                    let place = first.place.as_deref().or(first.inside.as_deref()).unwrap_or("the step");
                    format!("blocked by {}", location(None, Some(place), None, SHORT_LOCATION))
                }
                _ => format!("blocked: {place}"),
            };
        }
        let range = range(gain).map(|range| format!(" ({})", range.replace('×', ""))).unwrap_or_default();
        table.push([name, times(gain.gain) + &range, scale.time(gain.span_ns), place]);
        bars.push((1.0 / gain.gain, if gain.blocked_by.is_empty() { Tone::Gain } else { Tone::Blocked }));
    }
    let caption = format!("Predicted time with each fix, from {}", scale.each(forecast.baseline_ns));
    (!bars.is_empty()).then(|| Chart { caption, table: table.without_empty_columns(), bars })
}

/// The fixes that apply and are not worth making, on one line.
pub fn needless(forecast: &Forecast) -> Option<String> {
    let singles = forecast.gains.iter().filter(|gain| gain.fixes.len() == 1 && !gain.is_worth_making());
    let names: Vec<String> = singles.map(|gain| format!("{} ({})", gain.name(), gain_text(gain))).collect();
    (!names.is_empty()).then(|| format!("Little to gain alone: {}.", names.join(", ")))
}

/// `79% of a step is chains of elementwise kernels`.
pub fn evidence(hint: &Hint, forecast: &Forecast) -> String {
    format!("{} is {}", Scale::of(forecast).share(hint.share), hint.name.evidence())
}

pub fn hint_line(hint: &Hint, forecast: &Forecast) -> String {
    let places = hint
        .places
        .iter()
        .take(MOST_NAMED_PARTS)
        .map(|place| location(None, Some(place), None, SHORT_LOCATION));
    let places: Vec<String> = places.collect();
    let place = if places.is_empty() { String::new() } else { format!(", at {}", places.join(" and ")) };
    format!("Hint, {}: {}{place}.", hint.name, evidence(hint, forecast))
}

/// How the gains were found, and where the figures of the hardware come from.
pub fn basis(forecast: &Forecast) -> String {
    let mut sentences = vec!["Each gain is predicted, by replaying the trace with that change.".to_owned()];
    if main_gains(forecast).into_iter().any(|gain| range(gain).is_some()) {
        sentences.push("Its range covers the ways in which the trace can be read.".to_owned());
    }
    if forecast.host_times == HostTimes::Corrected && forecast.path.is_empty() {
        sentences
            .push(format!("Without the cost of tracing the span is {}.", show_time(forecast.baseline_ns)));
    }

    let mut figures = Vec::new();
    for rate in &forecast.pinned_rates {
        let copies = if rate.direction == Direction::H2d { "uploads" } else { "downloads" };
        figures
            .push((source(&rate.source), format!("pinned {copies} at {} GB/s", significant(rate.gb_per_s))));
    }
    if let Some((engines, from)) = &forecast.copy_engines {
        figures.push((source(from), count(*engines as usize, "copy engine")));
    }
    for from in distinct(figures.iter().map(|(from, _)| from)) {
        let own = figures.iter().filter(|(other, _)| other == from);
        let own: Vec<&str> = own.map(|(_, figure)| figure.as_str()).collect();
        sentences.push(format!("{from}: {}.", own.join(", ")));
    }
    sentences.join(" ")
}

fn source(source: &Source) -> String {
    match source {
        Source::Trace => "From the trace".to_owned(),
        Source::Profile(name) => format!("From the profile of {name}"),
        Source::Generation => "Assumed for this GPU's generation".to_owned(),
        Source::StandIn(name) => format!("Assumed as on {name}, since the trace does not describe its GPU"),
    }
}

/// Reasons not to trust the gains.
pub fn doubts(forecast: &Forecast, trace: Option<&Trace>) -> Vec<String> {
    let mut doubts = Vec::new();
    if !forecast.is_trustworthy() {
        let error = percent(forecast.error().abs());
        doubts.push(format!(
            "the unchanged replay is {error} off the trace, so its gains are not to be trusted"
        ));
    }
    let unexplained = forecast.unexplained_ns as f64 / forecast.traced_ns.max(1) as f64;
    if unexplained >= MUCH_OF_THE_SPAN {
        doubts.push(format!(
            "for {}, {} of the span, work waited for no reason that the replay knows. It keeps those \
             waits, so a fix that ends them gains more than is predicted",
            show_time(forecast.unexplained_ns),
            percent(unexplained)
        ));
    }
    doubts.extend(trace.and_then(unknown_grids));
    match forecast.host_times {
        HostTimes::AsTraced | HostTimes::Corrected => {}
        HostTimes::Inflated => doubts.push(
            "the host sets the pace, and a profiler slows it by up to 2×, so the gain of graph is overstated, \
             and the others may be understated. To correct that, give the span with no profiler as --unprofiled TIME"
                .to_owned(),
        ),
        HostTimes::Unreached => doubts.push(format!(
            "no speed of the host gives the --unprofiled span, so gains are measured from the nearest, {}. \
             Check that it is the time of this same window",
            show_time(forecast.baseline_ns)
        )),
    }
    doubts
}

/// The replay promises nothing from overlapping a kernel whose size it does not know.
fn unknown_grids(trace: &Trace) -> Option<String> {
    let kernels: Vec<&Op> = trace.ops.iter().filter(|op| op.is_kernel()).collect();
    let unknown: Vec<&&Op> = kernels.iter().filter(|op| trace.config(op).is_none()).collect();
    let time: Ns = unknown.iter().map(|op| op.length()).sum();
    let could_overlap = !in_one_stream(kernels.iter().copied());
    (could_overlap && time as f64 >= MUCH_OF_THE_SPAN * length(trace.span()) as f64).then(|| {
        format!(
            "the trace lacks the grid of {}, which the replay therefore takes to fill the GPU. If it has room \
             to spare, a fix that lets kernels overlap gains more than is predicted",
            count(unknown.len(), "kernel")
        )
    })
}
