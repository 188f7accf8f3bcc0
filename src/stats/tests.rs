//! Today's analysis, on the real traces of `results/`.

use std::{collections::BTreeSet, path::Path};

use super::{Metric, Trial};
use crate::{
    base::ids::IdVec,
    experiment::{Expectation, Experiment, source::Source},
    results::{Record, store},
    trace::{Op, StreamId, Trace},
};

fn records() -> impl Iterator<Item = Record> {
    store::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("results"))
        .unwrap()
        .into_iter()
        .flat_map(|set| set.records)
        .filter(|record| !record.is_program)
}

#[test]
fn every_planted_cause_is_found() {
    let mut checked = 0;
    for record in records() {
        let experiment = Experiment::parse("saved", Source::new("saved", &*record.experiment.text)).unwrap();
        let machine =
            crate::backend::model::Profile::shipped_for(&record.provenance.device).unwrap().machine();
        let cases = experiment.cases(&[], &machine).unwrap().concat();
        for (case, saved) in cases.iter().zip(&record.cases) {
            for expectation in case.expectations().unwrap() {
                let Expectation::Cause(planted) = expectation else { continue };
                let found = Trial::new(&mut saved.trace().unwrap().clone(), None).cause();
                assert_eq!(
                    found,
                    planted,
                    "{} {} on {}",
                    record.experiment.name,
                    saved.label(),
                    record.provenance.device
                );
                checked += 1;
            }
        }
    }
    assert!(checked > 200, "{checked}");
}

/// What runs at one moment.
fn running(trace: &Trace, time: i64) -> impl Iterator<Item = &Op> {
    let is_off = move |process| {
        trace.preemptions.iter().any(|off| off.process == process && (off.start..off.end).contains(&time))
    };
    trace.ops.iter().filter(move |op| {
        (op.start..op.end).contains(&time) && !(op.is_kernel() && is_off(trace.stream(op).process))
    })
}

#[test]
fn metrics_match_their_definitions_by_brute_force() {
    let mut checked = 0;
    for record in records() {
        for mut trace in record
            .cases
            .iter()
            .map(|case| case.trace().expect("every saved trace unpacks").clone())
            .filter(|trace| trace.ops.len() <= 150)
        {
            let ends = trace
                .ops
                .iter()
                .map(|op| [op.start, op.end])
                .chain(trace.preemptions.iter().map(|off| [off.start, off.end]));
            let mut times: Vec<i64> = ends.flatten().collect();
            times.sort_unstable();
            let mut streams = IdVec::<StreamId, f64>::filled(0.0, trace.streams.len());
            let mut busy = 0.0;
            let mut peak = 0;
            for pair in times.windows(2) {
                let active: BTreeSet<StreamId> = running(&trace, pair[0]).map(|op| op.stream).collect();
                for &stream in &active {
                    streams[stream] += (pair[1] - pair[0]) as f64;
                }
                busy += if active.is_empty() { 0.0 } else { (pair[1] - pair[0]) as f64 };
                peak = peak.max(running(&trace, pair[0]).filter(|op| op.is_kernel()).count());
            }
            let (sum, most) = (streams.iter().sum::<f64>(), streams.iter().copied().fold(0.0, f64::max));
            let overlap = if sum > most { (sum - busy) / (sum - most) } else { 0.0 };
            let metrics = Trial::new(&mut trace, None).metrics;
            assert_eq!(
                [Metric::Busy, Metric::Overlap, Metric::Peak].map(|metric| metrics[&metric]),
                [busy / 1e3, overlap, peak as f64]
            );
            checked += 1;
        }
    }
    assert!(checked > 200, "{checked}");
}
