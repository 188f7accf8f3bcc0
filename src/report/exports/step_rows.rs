//! What a comparison of traces adds to its CSV and its JSON. Programs rely on these fields, so they are only ever
//! added to.

use serde_json::{Value, json};

use super::fields::{Fields, fields_of};
use crate::{
    base::units::{US, tidy},
    report::content::before_after::{finding, notes},
    results::compare::{
        Comparison,
        steps::{Moved, Phase, PhaseChange, ProgramChange},
    },
    stats::estimate::Estimate,
};

fn micros(time: f64) -> f64 {
    tidy(time / US as f64)
}

fn gain(ratio: Option<Estimate>) -> Fields {
    let (low, high) = ratio.and_then(|ratio| ratio.interval).unzip();
    fields_of(json!({
        "gain": ratio.map(|ratio| tidy(ratio.median)),
        "gain_lo": low.map(tidy),
        "gain_hi": high.map(tidy),
    }))
}

/// The last columns of each of a set's rows. The step is that of the longest phase.
pub fn columns(comparison: &Comparison<'_>, set: usize) -> Fields {
    let change = comparison.programs.iter().find(|change| change.set == set.max(1));
    let (main, side) = (change.and_then(ProgramChange::main_phase), set.min(1));
    let syncs = main.and_then(|main| main.syncs.as_ref());
    let mut fields = fields_of(json!({
        "step_us": main.map(|main| micros(main.times()[side])),
        "step_syncs": syncs.map(|syncs| tidy([syncs.before, syncs.after][side])),
    }));
    fields.extend(gain(change.filter(|_| set > 0).and_then(ProgramChange::ratio)));
    fields
}

/// An object for each trace after the first.
pub fn programs(comparison: &Comparison<'_>) -> Vec<Fields> {
    comparison.programs.iter().map(|change| program(comparison, change)).collect()
}

fn program(comparison: &Comparison<'_>, change: &ProgramChange<'_>) -> Fields {
    let names = [&comparison.names[0], &comparison.names[change.set]].map(String::as_str);
    let mut checks = Vec::new();
    for check in comparison.step_gate.checks(change) {
        let text = finding(comparison, change, check);
        checks.push(
            json!({ "phase": check.phase + 1, "rule": check.rule, "answer": check.answer, "text": text }),
        );
    }
    let forecasts = change.before.cases.iter().filter_map(|case| case.forecast.as_ref());
    let best = forecasts.max_by_key(|forecast| forecast.baseline_ns).and_then(|forecast| forecast.best_fix());

    let mut fields = fields_of(json!({ "set": names[1] }));
    fields.extend(gain(change.ratio()));
    fields.extend(fields_of(json!({
        "predicted": best.map(|best| json!({ "fix": best.name(), "gain": best.gain })),
        "phases": change.phases.iter().map(phase).collect::<Vec<_>>(),
        "phases_went": change.went.iter().map(side).collect::<Vec<_>>(),
        "phases_came": change.came.iter().map(side).collect::<Vec<_>>(),
        "checks": checks,
        "notes": notes(change, names),
    })));
    fields
}

fn side(phase: &Phase<'_>) -> Value {
    json!({
        "steps": phase.steps().round() as u64,
        "step_us": micros(phase.time()),
        "runs_us": phase.run_times().into_iter().map(micros).collect::<Vec<_>>(),
    })
}

fn phase(phase: &PhaseChange<'_>) -> Fields {
    let syncs = phase.syncs.as_ref();
    let mut sides = [side(&phase.before), side(&phase.after)];
    for (index, (side, work)) in sides.iter_mut().zip(phase.work).enumerate() {
        side["kernels"] = json!(tidy(work.kernels));
        side["threads"] = json!(work.threads.round());
        side["bytes"] = json!(work.bytes.round());
        side["syncs"] = json!(syncs.map(|syncs| tidy([syncs.before, syncs.after][index])));
    }
    let mut fields = gain(Some(phase.ratio));
    fields.extend(fields_of(json!({
        "before": sides[0],
        "after": sides[1],
        "fold": tidy(phase.fold),
        "same_work": !phase.does_other_work(),
        "path": phase.path.iter().map(moved).collect::<Vec<_>>(),
        "syncs": syncs.map(|syncs| syncs.places.iter().map(moved).collect::<Vec<_>>()),
    })));
    fields
}

fn moved(moved: &Moved<'_>) -> Fields {
    let mut fields = fields_of(json!({
        "change": moved.trend(),
        "place": moved.place,
        "earlier_place": moved.earlier_place,
        "inside": moved.inside,
        "rank": moved.rank,
    }));
    fields.extend(fields_of(match moved.kind {
        Some(kind) => {
            json!({ "kind": kind, "before_us": micros(moved.before), "after_us": micros(moved.after) })
        }
        None => json!({ "before": tidy(moved.before), "after": tidy(moved.after) }),
    }));
    fields
}
