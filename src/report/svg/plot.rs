//! A metric against a swept param, with a line for each variant.

use maud::{Markup, html};

use super::drawing::{AXIS_HEIGHT, Drawing, HALF_TEXT, gutter_label, label, percent, round_step};
use crate::{
    report::{
        content::{cases::estimate, figures::with_interval},
        text::shorten,
    },
    results::CaseResult,
    stats::{Metric, estimate::Estimate},
};

const HEIGHT: usize = 170;
const TOP_MARGIN: f64 = 8.0;
const VALUES_BASELINE: usize = HEIGHT + 24;
const TOTAL_HEIGHT: usize = HEIGHT + 12 + AXIS_HEIGHT;
const MOST_LABELS: usize = 6;
const LONGEST_LABEL: usize = 10;
/// Bounds on the upright axis's range, so that a flat or absurd series still has round steps.
const LEAST_RANGE: f64 = 1e-3;
const MOST_RANGE: f64 = 1e18;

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

/// A case's place in a plot: its variant's line, and its value's place along the axis.
pub struct Point<'a> {
    pub series: usize,
    pub position: usize,
    pub case: &'a CaseResult,
}

/// The upright axis includes zero, and runs from one whole step to another.
struct Axes {
    step: f64,
    lowest_step: f64,
    highest_step: f64,
    positions: usize,
}

impl Axes {
    fn fitting(points: &[Point<'_>], metric: Metric, positions: usize) -> Option<Self> {
        let mut estimates = points.iter().filter_map(|point| estimate(point.case, metric)).peekable();
        estimates.peek()?;
        let mut least = 0.0f64;
        let mut most = 0.0f64;
        for (low, high) in estimates.map(ends) {
            least = least.min(low);
            most = most.max(high);
        }

        let range = (most - least).clamp(LEAST_RANGE, MOST_RANGE);
        let step = round_step(range);
        let lowest_step = (least / step).floor();
        let highest_step = ((least + range) / step).ceil();
        Some(Self { step, lowest_step, highest_step, positions })
    }

    fn steps(&self) -> f64 {
        self.highest_step - self.lowest_step
    }

    fn x(&self, position: usize) -> String {
        percent(100.0 * (position as f64 + 0.5) / self.positions as f64)
    }

    fn y(&self, value: f64) -> f64 {
        TOP_MARGIN + HEIGHT as f64 * (self.highest_step - value / self.step) / self.steps()
    }

    fn draw(&self, values: &[&String]) -> Markup {
        html! {
            @for index in 0..=self.steps() as usize {
                (self.rule((self.lowest_step + index as f64) * self.step))
            }
            @for (position, value) in values.iter().enumerate().step_by(values.len().div_ceil(MOST_LABELS)) {
                (label("middle", self.x(position), VALUES_BASELINE, &shorten(value, LONGEST_LABEL)))
            }
        }
    }

    fn rule(&self, value: f64) -> Markup {
        let y = self.y(value);
        // Three steps of 0.1 are not quite 0.3.
        let rounded = (value * 1e6).round() / 1e6;
        html! {
            line class="rule" x2="100%" y1=(pixels(y)) y2=(pixels(y)) {}
            (gutter_label((y + HALF_TEXT as f64) as usize, &rounded.to_string()))
        }
    }
}

/// `points` go line by line, from left to right. There is no plot if none has the metric.
pub fn draw(points: &[Point<'_>], values: &[&String], metric: Metric) -> Option<Drawing> {
    let axes = Axes::fitting(points, metric, values.len())?;
    let mut shapes = vec![axes.draw(values)];
    let mut previous: Option<(&Point<'_>, f64)> = None;
    for point in points {
        let Some(estimate) = estimate(point.case, metric) else { continue };
        let x = axes.x(point.position);
        let y = axes.y(estimate.median);
        // A value with no result leaves a gap in the line.
        if let Some((left, left_y)) = previous
            && left.series == point.series
            && left.position + 1 == point.position
        {
            shapes.push(line(point.series, &axes.x(left.position), left_y, &x, y));
        }

        let (low, high) = ends(estimate);
        shapes.push(line(point.series, &x, axes.y(low), &x, axes.y(high)));
        let tooltip = format!("{}: {}", point.case.label(), with_interval(estimate, ""));
        shapes.push(marker(point.series, &x, y, &tooltip));
        previous = Some((point, y));
    }
    Some(Drawing { body: html! { @for shape in shapes { (shape) } }, height: TOTAL_HEIGHT })
}

fn ends(estimate: &Estimate) -> (f64, f64) {
    estimate.interval.unwrap_or((estimate.median, estimate.median))
}

/// The marker of a series, centred on `x` and `y`. When the shapes run out, they come again hollow.
pub fn marker(series: usize, x: &str, y: f64, tooltip: &str) -> Markup {
    let shape = series % MARKERS.len();
    let is_hollow = series / MARKERS.len() % 2 == 1;
    html! {
        svg x=(x) y=(pixels(y)) {
            path class={ "marker s" (shape) @if is_hollow { " hollow" } } d=(MARKERS[shape]) { title { (tooltip) } }
        }
    }
}

fn line(series: usize, x1: &str, y1: f64, x2: &str, y2: f64) -> Markup {
    html! { line class={ "s" (series % MARKERS.len()) } x1=(x1) y1=(pixels(y1)) x2=(x2) y2=(pixels(y2)) {} }
}

fn pixels(y: f64) -> String {
    format!("{y:.1}")
}
