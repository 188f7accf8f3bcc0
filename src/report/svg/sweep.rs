//! Which plots a sweep gets, and which cases go into each.

use std::collections::HashMap;

use super::{
    drawing::Drawing,
    plot::{self, Point},
};
use crate::{
    report::{content::figures::heading, text::distinct},
    results::{CaseResult, Record},
    stats::Metric,
};

const MOST_PLOTS: usize = 8;

pub struct Plot {
    pub title: String,
    pub drawing: Drawing,
}

/// The cases that share the values of every param but the plotted one.
struct Facet<'a> {
    /// Those values, as `, size=4KiB`.
    fixed: String,
    /// Line by line, from left to right.
    points: Vec<Point<'a>>,
}

/// In the order of their lines.
pub fn variants(record: &Record) -> Vec<&String> {
    distinct(record.cases.iter().map(|case| &case.variant))
}

/// Speedup, and the experiment's first column or the span, against the param with the most values:
/// a pair of plots for each combination of the other params.
pub fn plots(record: &Record) -> Vec<Plot> {
    let Some(param) = swept_param(record) else { return Vec::new() };
    let values = values(record, param);
    let metrics = [Metric::Speedup, record.experiment.columns.first().copied().unwrap_or(Metric::Span)];

    let mut plots = Vec::new();
    for Facet { fixed, points } in facets(record, param, &values) {
        for metric in metrics {
            if plots.len() == MOST_PLOTS {
                return plots;
            }
            if let Some(drawing) = plot::draw(&points, &values, metric) {
                let title = format!("{} by {param}{fixed} ({})", heading(metric), record.origin);
                plots.push(Plot { title, drawing });
            }
        }
    }
    plots
}

/// The first of the params with the most values, if that is more than one.
fn swept_param(record: &Record) -> Option<&String> {
    let params = distinct(record.cases.iter().flat_map(|case| &case.params).map(|(name, _)| name));
    let param = params.into_iter().rev().max_by_key(|param| values(record, param).len())?;
    (values(record, param).len() > 1).then_some(param)
}

fn value<'a>(case: &'a CaseResult, param: &str) -> Option<&'a String> {
    case.params.iter().find(|(name, _)| name == param).map(|(_, value)| value)
}

fn values<'a>(record: &'a Record, param: &str) -> Vec<&'a String> {
    distinct(record.cases.iter().filter_map(|case| value(case, param)))
}

fn positions<'a>(names: &[&'a String]) -> HashMap<&'a String, usize> {
    names.iter().copied().zip(0..).collect()
}

fn facets<'a>(record: &'a Record, param: &str, values: &[&String]) -> Vec<Facet<'a>> {
    let series_of = positions(&variants(record));
    let position_of = positions(values);

    let mut facets: Vec<Facet<'_>> = Vec::new();
    let mut facet_of = HashMap::new();
    for case in &record.cases {
        let Some(value) = value(case, param) else { continue };
        let others = case.params.iter().filter(|(name, _)| name != param);
        let fixed: String = others.map(|(name, value)| format!(", {name}={value}")).collect();
        let index = *facet_of.entry(fixed.clone()).or_insert(facets.len());
        if index == facets.len() {
            facets.push(Facet { fixed, points: Vec::new() });
        }
        facets[index].points.push(Point {
            series: series_of[&case.variant],
            position: position_of[value],
            case,
        });
    }

    for facet in &mut facets {
        facet.points.sort_by_key(|point| (point.series, point.position));
    }
    facets
}
