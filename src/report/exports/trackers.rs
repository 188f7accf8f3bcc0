//! Spans as the JSON that benchmark trackers read.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::{
    base::units::{US, tidy},
    report::content::{cases::estimate, source::origin},
    results::{Record, compare::steps::phases_of_runs, store::ResultSet},
    stats::{Metric, estimate::Estimate},
};

struct Benchmark<'a> {
    /// It stays the same from run to run. It has the GPU and the origin, so that a tracker never joins two
    /// GPUs, or a prediction and a measurement, in one series.
    name: String,
    record: &'a Record,
    span: Estimate,
}

fn benchmarks(sets: &[ResultSet]) -> Vec<Benchmark<'_>> {
    let mut benchmarks = Vec::new();
    let mut times_seen: HashMap<String, usize> = HashMap::new();
    for record in sets.iter().flat_map(|set| &set.records) {
        let cases = record.cases.iter();
        let spans = cases
            .filter_map(|case| Some((case.label(), record.device(case), *estimate(case, Metric::Span)?)));
        // A trace's span depends on how much was traced, and a step's time does not.
        let steps = phases_of_runs(&record.mean_steps).into_iter().zip(1..).map(|(phase, number)| {
            let time = Estimate { median: tidy(phase.time() / US as f64), interval: None };
            (format!("step of phase {number}"), record.provenance.device.as_str(), time)
        });
        for (label, device, span) in spans.chain(steps) {
            let mut name = format!("{}/{label} ({device}, {})", record.experiment.name, record.origin);

            let times = times_seen.entry(name.clone()).or_default();
            *times += 1;
            if *times > 1 {
                name += &format!(" #{times}");
            }
            benchmarks.push(Benchmark { name, record, span });
        }
    }
    benchmarks
}

/// For github-action-benchmark's tool `customSmallerIsBetter`.
pub fn github(sets: &[ResultSet]) -> String {
    let mut entries = Vec::new();
    for Benchmark { name, record, span } in benchmarks(sets) {
        let mut entry = json!({ "name": name, "unit": "us", "value": span.median, "extra": origin(record) });
        if span.interval.is_some() {
            entry["range"] = json!(format!("± {:.3}", span.margin()));
        }
        entries.push(entry);
    }
    format!("{:#}\n", Value::Array(entries))
}

/// The Bencher Metric Format, whose `latency` is in nanoseconds.
pub fn bencher(sets: &[ResultSet]) -> String {
    let mut entries = Map::new();
    for Benchmark { name, span, .. } in benchmarks(sets) {
        let mut latency = json!({ "value": nanoseconds(span.median) });
        if let Some((low, high)) = span.interval {
            latency["lower_value"] = nanoseconds(low);
            latency["upper_value"] = nanoseconds(high);
        }
        entries.insert(name, json!({ "latency": latency }));
    }
    format!("{:#}\n", Value::Object(entries))
}

fn nanoseconds(micros: f64) -> Value {
    json!((micros * 1e3).round())
}
