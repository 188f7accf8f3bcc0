//! A metric against a swept param, with a line for each variant.

use super::{AXIS, Drawing, label, step};
use crate::{
    analysis::{Metric, stats::Estimate},
    record::{CaseResult, Record},
    report::{
        explain::with_interval,
        table::heading,
        text::{distinct, escape_markup, shorten},
    },
};

const HEIGHT: f64 = 170.0;
const MOST_PLOTS: usize = 8;
const MOST_LABELS: usize = 6;

/// Shapes, which tell the lines apart without colour.
const MARKERS: [&str; 7] = [
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "M-3.5-3.5h7v7h-7z",
    "M0-5l5 8.5h-10z",
    "M0-5l5 5-5 5-5-5z",
    "M0 5l5-8.5h-10z",
    "M-4-4l8 8m0-8l-8 8",
    "M-5 0h10M0-5v10",
];

pub struct Plot {
    pub title: String,
    pub drawing: Drawing,
}

/// The marker of the variant at `index` in [`variants`], centred on `x` and `y`.
pub fn marker(index: usize, x: &str, y: f64, title: &str) -> String {
    let (kind, hollow) = (index % MARKERS.len(), if index / MARKERS.len() % 2 == 1 { " hollow" } else { "" });
    format!(
        "<svg x=\"{x}\" y=\"{y:.1}\"><path class=\"marker s{kind}{hollow}\" d=\"{}\"><title>{}</title></path></svg>",
        MARKERS[kind],
        escape_markup(title)
    )
}

pub fn variants(record: &Record) -> Vec<&String> {
    distinct(record.cases.iter().map(|case| &case.variant))
}

fn value<'a>(case: &'a CaseResult, param: &str) -> Option<&'a String> {
    case.params.iter().find(|(name, _)| name == param).map(|(_, value)| value)
}

/// Speedup, and the experiment's first column or the span, against the param with the most values:
/// a pair of plots for each combination of the other params.
pub fn plots(record: &Record) -> Vec<Plot> {
    let values = |param: &str| distinct(record.cases.iter().filter_map(|case| value(case, param)));
    let params = distinct(record.cases.iter().flat_map(|case| &case.params).map(|(name, _)| name));
    let swept = params.into_iter().rev().max_by_key(|param| values(param).len());
    let Some(param) = swept.filter(|param| values(param).len() > 1) else { return Vec::new() };
    let others = |case: &CaseResult| -> String {
        case.params
            .iter()
            .filter(|(name, _)| name != param)
            .map(|(name, value)| format!(", {name}={value}"))
            .collect()
    };
    let metrics = [Metric::Speedup, record.experiment.columns.first().copied().unwrap_or(Metric::Span)];
    let plot = |(fixed, metric): (&String, Metric)| {
        let cases: Vec<_> = record.cases.iter().filter(|case| others(case) == *fixed).collect();
        let drawing = draw(&cases, &variants(record), param, &values(param), metric)?;
        Some(Plot { title: format!("{} by {param}{fixed} ({})", heading(metric), record.origin), drawing })
    };
    let facets = distinct(record.cases.iter().map(others));
    facets
        .iter()
        .flat_map(|fixed| metrics.map(|metric| (fixed, metric)))
        .filter_map(plot)
        .take(MOST_PLOTS)
        .collect()
}

fn draw(
    cases: &[&CaseResult],
    variants: &[&String],
    param: &str,
    values: &[&String],
    metric: Metric,
) -> Option<Drawing> {
    let estimate = |case: &CaseResult| case.summary.as_ref()?.estimates.get(&metric).copied();
    let ends = |estimate: Estimate| estimate.interval.unwrap_or((estimate.median, estimate.median));
    let all = || cases.iter().filter_map(|case| estimate(case)).map(ends);
    let (least, most) = all().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    let (least, range) = (least.min(0.0), (most.max(0.0) - least.min(0.0)).clamp(1e-3, 1e18));
    let step = step(range);
    let (first, last) = ((least / step).floor(), ((least + range) / step).ceil());
    let y = |value: f64| 8.0 + HEIGHT * (last - value / step) / (last - first);
    let x = |index: usize| format!("{:.2}%", 100.0 * (index as f64 + 0.5) / values.len() as f64);

    let mut body = String::new();
    for tick in (0..=(last - first) as usize).map(|index| (first + index as f64) * step) {
        body += &format!("<line class=\"rule\" x2=\"100%\" y1=\"{0:.1}\" y2=\"{0:.1}\"/>", y(tick));
        body += &label("end", "-6", (y(tick) + 4.0) as usize, &((tick * 1e6).round() / 1e6).to_string());
    }
    let labels = values.iter().enumerate().step_by(values.len().div_ceil(MOST_LABELS));
    body.extend(
        labels.map(|(index, text)| label("middle", &x(index), HEIGHT as usize + 24, &shorten(text, 10))),
    );
    for (series, variant) in variants.iter().enumerate() {
        let line = |x1: &str, y1: f64, x2: &str, y2: f64| {
            let class = series % MARKERS.len();
            format!("<line class=\"s{class}\" x1=\"{x1}\" y1=\"{y1:.1}\" x2=\"{x2}\" y2=\"{y2:.1}\"/>")
        };
        let mut before: Option<(String, f64)> = None;
        for (index, wanted) in values.iter().enumerate() {
            let case =
                cases.iter().find(|case| case.variant == **variant && value(case, param) == Some(*wanted));
            let last = before.take();
            let Some((case, estimate)) = case.and_then(|case| Some((case, estimate(case)?))) else {
                continue;
            };
            let (x, middle, (low, high)) = (x(index), y(estimate.median), ends(estimate));
            body.extend(last.map(|(from, height)| line(&from, height, &x, middle)));
            body += &line(&x, y(low), &x, y(high));
            body +=
                &marker(series, &x, middle, &format!("{}: {}", case.label(), with_interval(&estimate, "")));
            before = Some((x, middle));
        }
    }
    Some(Drawing { body, height: HEIGHT as usize + 12 + AXIS })
}
