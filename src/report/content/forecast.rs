//! What the replay of a program's trace predicts, and what that rests on.

use super::{changes::fixes_for, figures::times, table::Table};
use crate::{
    base::units::{Ns, show_time, significant},
    graph::{Forecast, Gain, HostTimes, Source, WORTH_MAKING, causes::Finding},
    report::text::distinct,
    results::CaseResult,
    stats::Metric,
    trace::{Cause, Direction, Op, Trace, in_one_stream, intervals::length},
};

/// With no fix, there is nothing to gain only if the GPU is busy for this share of the span.
const MOSTLY_BUSY: f64 = 0.5;
/// Nor is there nothing to gain if a lone stream's grids reach under this share of the SMs.
const MOST_SMS: f64 = 0.5;

/// The answer in a sentence or two.
pub fn headline(case: &CaseResult) -> Option<String> {
    let forecast = case.forecast.as_ref()?;
    let mut text = match (forecast.best_fix(), forecast.best_combination()) {
        (Some(best), None) => format!("The best fix is {}.", with_prediction(best, forecast)),
        (Some(best), Some(together)) => format!(
            "The best fix is {}. Together, {} would be {}.",
            with_prediction(best, forecast),
            together.name(),
            times(together.gain)
        ),
        (None, Some(together)) => {
            format!("No fix gains much alone. The best together are {}.", with_prediction(together, forecast))
        }
        (None, None) => no_fix(case, forecast),
    };
    if !forecast.is_trustworthy() {
        text += " This is not to be trusted.";
    }
    Some(text)
}

/// The replay has no fix for some causes, so it cannot say that there is nothing to gain from ending them.
fn no_fix(case: &CaseResult, forecast: &Forecast) -> String {
    let least = times(WORTH_MAKING);
    let none = format!("No fix is predicted to reach {least}");
    let mut untried = String::new();
    if let Some(chief) = case.findings.first() {
        if chief.cause == Cause::Unknown {
            return format!("{none}, but the trace does not show why work waited most.");
        }
        if tried_for(chief, forecast).is_empty() {
            let cause = chief.cause;
            untried = format!(
                " Work waited most for {cause}, and what ending that would gain cannot be predicted."
            );
        }
        if fixes_for(chief).is_empty() {
            return format!("{none}.{untried}");
        }
    }

    let busy = busy_share(case);
    if let Some(busy) = busy.filter(|&busy| busy < MOSTLY_BUSY) {
        return format!(
            "{none}, although the GPU is idle for {:.0}% of the span. If that is the program starting up, choose a \
             later window with --from or --range.{untried}",
            100.0 * (1.0 - busy)
        );
    }
    if !untried.is_empty() {
        return format!("{none}.{untried}");
    }
    if let Some(sms) = case.trace().and_then(lone_streams_share_of_sms).filter(|&share| share < MOST_SMS) {
        return format!(
            "{none}. But the kernels share one stream, and their grids reach only {:.0}% of the SMs: try \
             streams for those that are independent.",
            100.0 * sms
        );
    }
    match busy {
        Some(busy) => format!(
            "Nothing to gain: no fix is predicted to reach {least}, and the GPU is busy for {:.0}% of the span.",
            100.0 * busy
        ),
        None => format!("{none}."),
    }
}

/// The gains of those fixes for a finding that apply to this trace.
pub fn tried_for<'a>(finding: &Finding, forecast: &'a Forecast) -> Vec<&'a Gain> {
    fixes_for(finding).iter().filter_map(|&fix| forecast.gain_of(fix)).collect()
}

/// The most that the grids can have used on average, if the kernels of one stream take most of the span.
fn lone_streams_share_of_sms(trace: &Trace) -> Option<f64> {
    let sms = f64::from(trace.device.as_ref()?.sms);
    let kernels: Vec<&Op> = trace.ops.iter().filter(|op| op.is_kernel()).collect();
    let running: Ns = kernels.iter().map(|op| op.length()).sum();
    if !in_one_stream(kernels.iter().copied()) || 2 * running < length(trace.span()) {
        return None;
    }
    let mut used = 0.0;
    for op in kernels {
        let share = trace.config(op).map_or(1.0, |config| (config.blocks as f64 / sms).min(1.0));
        used += share * op.length() as f64;
    }
    Some(used / running.max(1) as f64)
}

fn busy_share(case: &CaseResult) -> Option<f64> {
    let span = case.median(Metric::Span).filter(|&span| span > 0.0)?;
    Some(case.median(Metric::Busy)? / span)
}

/// A gain that is not worth making never rounds up to one that is.
pub fn gain_text(gain: &Gain) -> String {
    let text = times(gain.gain);
    if !gain.is_worth_making() && text == times(WORTH_MAKING) { format!("under {text}") } else { text }
}

fn with_prediction(gain: &Gain, forecast: &Forecast) -> String {
    let before = show_time(forecast.baseline_ns);
    format!(
        "{}, predicted to be {} as fast: {before} → {}",
        gain.name(),
        times(gain.gain),
        show_time(gain.span_ns)
    )
}

/// The single fixes that are worth making and then the best combination.
pub fn main_gains(forecast: &Forecast) -> Vec<&Gain> {
    let together = forecast.best_combination();
    let mut gains = all_gains(forecast);
    gains.retain(|&gain| gain.fixes.len() == 1 || Some(gain) == together);
    gains
}

/// The same with every combination. Within each of the two kinds, the greatest gain is first.
pub fn all_gains(forecast: &Forecast) -> Vec<&Gain> {
    let mut gains: Vec<&Gain> = forecast.gains.iter().filter(|gain| gain.is_worth_making()).collect();
    gains.sort_by_key(|gain| gain.fixes.len() > 1);
    gains
}

pub fn gains_table(gains: &[&Gain]) -> Table {
    let combinations = gains.iter().filter(|gain| gain.fixes.len() > 1).count();
    let mut table = Table::new(&["fix", "predicted gain", "span after", "assumes"], &[]);
    for gain in gains {
        let mut name = gain.name();
        let mut assumes = assumptions(gain, gains);
        // Its long name would leave every row's last column little room.
        if gain.fixes.len() > 1 && combinations == 1 {
            assumes = format!("{name}: {assumes}");
            name = "together".to_owned();
        }
        table.push([name, times(gain.gain), show_time(gain.span_ns), assumes]);
    }
    table
}

/// A combination does not repeat what the rows of its parts say.
fn assumptions(gain: &Gain, rows: &[&Gain]) -> String {
    if gain.fixes.len() == 1 {
        return gain.assumes();
    }
    let unlisted = gain.fixes.iter().filter(|&&fix| !rows.iter().any(|row| row.fixes == [fix]));
    let mut parts: Vec<&str> = unlisted.map(|fix| fix.assumes()).collect();
    if parts.len() < gain.fixes.len() {
        parts.insert(0, "as above");
    }
    parts.join("; ")
}

/// The fixes that apply and are not worth making, on one line.
pub fn needless(forecast: &Forecast) -> Option<String> {
    let singles = forecast.gains.iter().filter(|gain| gain.fixes.len() == 1 && !gain.is_worth_making());
    let names: Vec<String> = singles.map(|gain| format!("{} ({})", gain.name(), gain_text(gain))).collect();
    (!names.is_empty()).then(|| format!("Little or nothing to gain alone: {}.", names.join(", ")))
}

/// The replay's error, and where its figures of the hardware come from.
pub fn basis(forecast: &Forecast) -> String {
    let mut sentences = vec![format!(
        "Replayed unchanged, the span is {}: an error of {:.1}%.",
        show_time(forecast.replayed_ns),
        100.0 * forecast.error().abs()
    )];
    if forecast.host_times == HostTimes::Corrected {
        sentences.push(format!("Without the profiler's cost it is {}.", show_time(forecast.baseline_ns)));
    }

    let mut figures = Vec::new();
    for rate in &forecast.pinned_rates {
        let copies = if rate.direction == Direction::H2d { "uploads" } else { "downloads" };
        figures
            .push((source(&rate.source), format!("pinned {copies} at {} GB/s", significant(rate.gb_per_s))));
    }
    if let Some((engines, from)) = &forecast.copy_engines {
        let noun = if *engines == 1 { "copy engine" } else { "copy engines" };
        figures.push((source(from), format!("{engines} {noun}")));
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
