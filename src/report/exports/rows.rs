//! CSV and JSON: a row for each case. Programs rely on these fields, so they are only ever added to.

use serde_json::{Number, Value, json};

use super::fields::{Fields, fields_of, to_csv};
use crate::{
    base::{
        keyword::Keyword,
        units::{micros, tidy},
    },
    graph::{
        Blocker, Forecast, Gain, Hint, Part, Phase,
        causes::Finding,
        ranks::{Job, Member},
    },
    report::content::{advice::remedy, cases::estimate, causes::sentence},
    results::{CaseResult, Origin, Record},
    stats::{Metric, estimate::Estimate},
};

/// The metrics whose interval has columns.
const WITH_INTERVAL: [Metric; 3] = [Metric::Span, Metric::Overlap, Metric::Speedup];

pub fn csv(records: &[Record]) -> String {
    let Some(first) = records.first() else { return String::new() };
    let header = row(first, &CaseResult::new("", Vec::new()), None);
    to_csv(&header, records.iter().flat_map(rows), shortest)
}

fn rows(record: &Record) -> impl Iterator<Item = Fields> {
    record.cases.iter().zip(record.vs_first()).map(|(case, vs_first)| row(record, case, vs_first))
}

/// `2` for 2.0, and never an exponent.
fn shortest(number: Number) -> String {
    number.as_f64().unwrap_or_default().to_string()
}

/// The CSV's rows, each with its findings, fixes, phases, path, hints, notes and provenance too.
pub fn json(records: &[Record]) -> String {
    let mut objects = Vec::new();
    for record in records {
        for (case, mut row) in record.cases.iter().zip(rows(record)) {
            let explained = |finding| explained(finding, record, case);
            row.insert("title".to_owned(), json!(record.experiment.title));
            row.insert("findings".to_owned(), case.findings.iter().map(explained).collect());
            row.insert("notes".to_owned(), json!(case.notes));
            row.insert("provenance".to_owned(), json!(record.provenance));
            let forecast = case.forecast.as_ref();
            let gains = forecast.iter().flat_map(|forecast| &forecast.gains);
            row.insert("fixes".to_owned(), gains.map(fix).collect());
            row.insert("replay".to_owned(), json!(forecast.map(replay)));
            row.insert("latency".to_owned(), json!(case.latency.as_ref().map(explained)));
            row.insert("phases".to_owned(), forecast.iter().flat_map(|all| &all.phases).map(phase).collect());
            row.insert("path".to_owned(), forecast.iter().flat_map(|all| &all.path).map(part).collect());
            row.insert("hints".to_owned(), forecast.iter().flat_map(|all| &all.hints).map(hint).collect());
            row.insert(
                "ranks".to_owned(),
                members(record, case).map(|(job, own)| member(job, own)).collect(),
            );
            objects.push(Value::Object(row));
        }
    }
    format!("{:#}\n", Value::Array(objects))
}

fn fix(gain: &Gain) -> Value {
    let (low, high) = gain.range.unzip();
    json!({
        "name": gain.name(),
        "gain": gain.gain,
        "span_us": micros(gain.span_ns),
        "assumes": gain.assumes(),
        "gain_lo": low,
        "gain_hi": high,
        "blocked_by": gain.blocked_by.iter().map(blocker).collect::<Value>(),
    })
}

fn blocker(blocker: &Blocker) -> Value {
    json!({ "place": blocker.place, "inside": blocker.inside, "why": blocker.why.describe() })
}

fn phase(phase: &Phase) -> Value {
    json!({
        "from_us": micros(phase.from_ns),
        "span_us": micros(phase.span_ns),
        "steps": phase.steps,
        "step_us": micros(phase.step_ns),
    })
}

fn part(part: &Part) -> Value {
    json!({
        "kind": part.kind,
        "place": part.place,
        "inside": part.inside,
        "rank": part.rank,
        "time_us": micros(part.time_ns),
        "share": part.share,
        "gain_without": part.gain_without,
    })
}

/// Those that ran on the case's device.
fn members<'a>(record: &'a Record, case: &'a CaseResult) -> impl Iterator<Item = (&'a Job, &'a Member)> {
    let job = record.job(case).zip(case.device.as_deref());
    job.into_iter().flat_map(|(job, device)| job.on_device(device).map(move |member| (job, member)))
}

fn member(job: &Job, member: &Member) -> Value {
    let awaited = member.waits_for.and_then(|position| job.members.get(position));
    json!({
        "rank": member.rank,
        "collectives": member.collectives,
        "exposed_us": micros(member.exposed_ns),
        "hidden_us": micros(member.hidden_ns),
        "waiting_us": micros(member.waiting_ns),
        "waited_for_us": micros(job.mean_wait_for(member)),
        "waits_for": awaited.map(|other| json!({ "rank": other.rank, "device": other.device.to_string() })),
    })
}

fn hint(hint: &Hint) -> Value {
    json!({
        "name": hint.name,
        "place": hint.places.first(),
        "share": hint.share,
        "gain_without": hint.gain_without,
    })
}

/// The replay with nothing changed.
fn replay(forecast: &Forecast) -> Value {
    json!({
        "traced_span_us": micros(forecast.traced_ns),
        "span_us": micros(forecast.replayed_ns),
        "error": tidy(forecast.error()),
        "trusted": forecast.is_trustworthy(),
        "baseline_span_us": micros(forecast.baseline_ns),
        "unexplained_us": micros(forecast.unexplained_ns),
        "host_times": forecast.host_times,
    })
}

fn explained(finding: &Finding, record: &Record, case: &CaseResult) -> Value {
    let mut value = json!(finding);
    value["text"] = json!(sentence(finding, case));
    value["remedy"] = json!(remedy(finding, record, case));
    value
}

fn row(record: &Record, case: &CaseResult, vs_first: Option<Estimate>) -> Fields {
    let summary = case.summary.as_ref();
    let traced = summary.filter(|_| !record.is_program);
    let measured = summary.filter(|_| record.origin == Origin::Measured);
    let mut row = fields_of(json!({
        "experiment": record.experiment.name,
        "variant": case.variant,
        "params": case.params_text(),
        "origin": record.origin,
        "device": record.device(case),
        "status": case.status,
        "verdict": summary.map(|summary| summary.verdict),
        "cause": summary.map(|summary| summary.cause),
        "trials": measured.map(|summary| summary.verdicts.len()),
        "agreeing": measured.map(|summary| summary.agreeing),
        "kernels": traced.map(|_| case.kernels),
        "copies": traced.map(|_| case.copies),
    }));
    for &metric in Metric::ALL.iter().filter(|&&metric| metric != Metric::GpuMemory) {
        let estimate = estimate(case, metric);
        row.insert(metric.to_string(), json!(estimate.map(|estimate| tidy(estimate.median))));
        if WITH_INTERVAL.contains(&metric) {
            let (low, high) = estimate.and_then(|estimate| estimate.interval).unzip();
            row.insert(format!("{metric}_lo"), json!(low));
            row.insert(format!("{metric}_hi"), json!(high));
        }
    }
    row.insert("reason".to_owned(), json!(case.reasons.join("; ")));
    row.insert("warnings".to_owned(), json!(case.warnings.join("; ")));

    // With no fix worth making, the program stays as it is, which gains 1.
    let best = case.forecast.as_ref().map(Forecast::best_fix);
    let (low, high) = vs_first.and_then(|ratio| ratio.interval).unzip();
    row.extend(fields_of(json!({
        "fix": best.map(|best| best.map_or("none".to_owned(), Gain::name)),
        "gain": best.map(|best| best.map_or(1.0, |best| best.gain)),
        "vs_first": vs_first.map(|ratio| tidy(ratio.median)),
        "vs_first_lo": low.map(tidy),
        "vs_first_hi": high.map(tidy),
    })));
    // The first release had no such column, so it follows those that it had.
    row.insert(Metric::GpuMemory.to_string(), json!(case.median(Metric::GpuMemory)));
    row.insert("runs".to_owned(), json!(record.runs_of(case)));
    let phase = case.forecast.as_ref().and_then(Forecast::main_phase);
    row.insert("steps".to_owned(), json!(phase.map(|phase| phase.steps)));
    row.insert("step_us".to_owned(), json!(phase.map(|phase| micros(phase.step_ns))));
    let mut members = members(record, case).map(|(_, member)| member);
    let only = members.next().filter(|_| members.next().is_none());
    row.extend(fields_of(json!({
        "rank": only.map(|member| member.rank),
        "exposed_us": only.map(|member| micros(member.exposed_ns)),
        "hidden_us": only.map(|member| micros(member.hidden_ns)),
        "waiting_us": only.map(|member| micros(member.waiting_ns)),
    })));
    row
}
