//! Spans as the JSON that benchmark trackers read.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::{
    report::content::{cases::estimate, source::origin},
    results::{Record, store::ResultSet},
    stats::{Metric, estimate::Estimate},
};

struct Benchmark<'a> {
    /// It stays the same from run to run. It has the GPU and the origin, so that a tracker never joins two
    /// GPUs, or a prediction and a measurement, in one series.
    name: String,
    record: &'a Record,
    span: &'a Estimate,
}

fn benchmarks(sets: &[ResultSet]) -> Vec<Benchmark<'_>> {
    let mut benchmarks = Vec::new();
    let mut times_seen: HashMap<String, usize> = HashMap::new();
    for record in sets.iter().flat_map(|set| &set.records) {
        for case in &record.cases {
            let Some(span) = estimate(case, Metric::Span) else { continue };
            let device = record.device(case);
            let mut name =
                format!("{}/{} ({device}, {})", record.experiment.name, case.label(), record.origin);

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
