//! The replay, on the real traces of `results/`.

use std::{fmt::Write, fs, path::Path};

use super::{Fix, Forecast, Graph, predict_whole};
use crate::{
    backend::model::Profile,
    base::quantile::median,
    experiment::{Experiment, source::Source},
    results::{CaseResult, Record, store},
    stats::Metric,
};

/// Each experiment's broken variant, and the variant that makes one of the fixes to it.
const FIXED_IN_THE_CATALOGUE: [(&str, &str, Fix, &str); 19] = [
    ("pageable_memcpy", "pageable", Fix::Pinned, "pinned"),
    ("pageable_upload", "pageable", Fix::Pinned, "pinned"),
    ("copy_compute_pipeline", "pageable_chunks", Fix::Pinned, "four_chunks"),
    ("memory_bandwidth", "pageable_upload", Fix::Pinned, "pinned_upload"),
    ("default_stream", "legacy", Fix::NonBlocking, "non_blocking"),
    ("multi_dataset_pipeline", "library_on_default", Fix::OwnStream, "library_on_each"),
    ("implicit_sync", "free", Fix::NoFree, "free_async"),
    ("implicit_sync", "free_host", Fix::NoFree, "free_async"),
    ("launch_blocking", "sync_in_loop", Fix::NoSync, "asynchronous"),
    ("launch_blocking", "launch_blocking", Fix::NoSync, "asynchronous"),
    ("launch_gaps", "one_stream", Fix::Graph, "one_graph"),
    ("launch_gaps", "four_streams", Fix::Graph, "four_graphs"),
    ("lazy_loading", "cold", Fix::Preloaded, "warm"),
    ("work_queues", "stream_by_stream", Fix::MoreConnections, "32_connections"),
    ("timing_events", "timing_events", Fix::MoreConnections, "32_connections"),
    ("shared_stream", "one_stream", Fix::Streams, "stream_each"),
    ("graph_update", "instantiated", Fix::Reuse, "updated"),
    ("callback_in_stream", "in_stream", Fix::SideCallback, "side_stream"),
    ("small_copies", "one_by_one", Fix::BatchCopies, "packed"),
];
/// Its kernels are longer than those of its fixed variant, so the two do not do the same work.
const SIZED_FROM_THE_HOST: &str = "four_streams length=5us";

fn repository(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Each case of one GPU's results that has a trace, with its forecast.
fn forecasts(gpu: &str, record: &Record) -> Vec<(CaseResult, Forecast)> {
    let profile = Profile::find(Path::new(gpu)).unwrap();
    let experiment = Experiment::parse("saved", Source::new("saved", &*record.experiment.text)).unwrap();
    let planned = experiment.plan(&[], &profile.machine()).unwrap();
    let mut all = Vec::new();
    for (planned, case) in planned.iter().flatten().zip(&record.cases) {
        let Some(trace) = case.trace() else { continue };
        let hardware = Profile::hardware_for(trace, None, Some(&profile));
        let forecast = predict_whole(&Graph::link(trace), &hardware, &planned.plan.sleeping_kernels());
        all.push((case.clone(), forecast.unwrap()));
    }
    all
}

fn records(gpu: &str) -> Vec<Record> {
    store::load(&repository("results").join(gpu)).unwrap().into_iter().flat_map(|set| set.records).collect()
}

#[test]
fn the_unchanged_replay_gives_every_measured_span() {
    let mut checked = 0;
    let mut misses = Vec::new();
    for gpu in ["h100", "h200"] {
        for record in records(gpu) {
            for (case, forecast) in forecasts(gpu, &record) {
                checked += 1;
                if forecast.error().abs() > 0.02 {
                    misses.push(format!(
                        "{gpu} {} {}: {:.3}",
                        record.experiment.name,
                        case.label(),
                        forecast.error()
                    ));
                }
            }
        }
    }
    assert!(checked > 300 && misses.is_empty(), "of {checked}: {misses:#?}");
}

struct Compared {
    case: String,
    fix: Fix,
    predicted: f64,
    measured: f64,
}

impl Compared {
    fn error(&self) -> f64 {
        self.predicted / self.measured - 1.0
    }
}

fn compare_with_fixed_variants(gpu: &str) -> Vec<Compared> {
    let records = records(gpu);
    let mut all = Vec::new();
    for (name, broken, fix, fixed) in FIXED_IN_THE_CATALOGUE {
        // A set that was measured by an earlier release lacks the newer experiments.
        let Some(record) = records.iter().find(|record| record.experiment.name == name) else { continue };
        for (case, forecast) in forecasts(gpu, record).iter().filter(|(case, _)| case.variant == broken) {
            if case.label() == SIZED_FROM_THE_HOST {
                continue;
            }
            let after =
                record.cases.iter().find(|other| other.variant == fixed && other.params == case.params);
            let measured = case.median(Metric::Span).unwrap() / after.unwrap().median(Metric::Span).unwrap();
            let predicted = forecast.gain_of(fix).map_or(1.0, |gain| gain.gain);
            all.push(Compared { case: format!("{gpu} {name} {}", case.label()), fix, predicted, measured });
        }
    }
    all
}

/// `BLESS=1` writes the figures into the docs.
#[test]
fn each_catalogue_fix_is_predicted_from_the_broken_trace() {
    let all: Vec<Compared> = ["h100", "h200"].into_iter().flat_map(compare_with_fixed_variants).collect();
    let mut errors: Vec<f64> = all.iter().map(|compared| compared.error().abs()).collect();
    let within = errors.iter().filter(|&&error| error <= 0.10).count();
    let middle = median(&mut errors).unwrap();
    let mut text = format!(
        "Over {} pairs the median error is {:.1}%, and {within} are within 10%.\n",
        all.len(),
        100.0 * middle
    );
    if within < all.len() {
        text += "The others:\n\n| Broken case | Fix | Predicted | Measured |\n| --- | --- | --: | --: |\n";
    }
    for Compared { case, fix, predicted, measured } in all.iter().filter(|one| one.error().abs() > 0.10) {
        writeln!(text, "| {case} | `{fix}` | {predicted:.2}× | {measured:.2}× |").unwrap();
    }
    assert!(middle <= 0.05 && 10 * within >= 8 * all.len(), "{text}");

    let path = repository("docs/accuracy.md");
    let doc = fs::read_to_string(&path).unwrap();
    let (before, rest) = doc.split_once("<!-- catalogue -->\n").unwrap();
    let (written, after) = rest.split_once("<!-- /catalogue -->").unwrap();
    if std::env::var_os("BLESS").is_some() {
        fs::write(path, format!("{before}<!-- catalogue -->\n{text}<!-- /catalogue -->{after}")).unwrap();
    } else {
        assert_eq!(written, text, "run this test with BLESS=1");
    }
}
