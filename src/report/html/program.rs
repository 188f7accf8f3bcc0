//! A program's part of the page: what each fix gains, where the time goes, and each finding close up.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::elements::{advice_lines, folded, inline, key_entry, marks_key, remark_lists, swatch, table};
use crate::{
    base::units::show_time,
    graph::{CloseUp, Forecast, Gain},
    report::{
        content::{
            advice::{Advice, advice},
            close_ups::{Step, clip, predicted_caption, predicted_lanes, step},
            doubts::doubts,
            forecast,
            lanes::{Mark, stream_lanes, thread_lanes},
            pictures::{Picture, pictures},
            tables::tables,
            time_use::time_use,
        },
        svg::timeline::{self, Timeline},
    },
    results::Record,
};

/// A case's bars are shared among this many close-ups, each of which has two timelines.
const TIMELINES_IN_CLOSE_UPS: usize = 4;
const LEAST_BARS: usize = 200;

pub fn section(record: &Record, most_bars: usize) -> Markup {
    html! {
        @for picture in pictures(record) {
            @if record.cases.len() > 1 { h2 { (picture.case.variant) } }
            (device(record, &picture, most_bars))
        }
        h2 { "Figures" }
        @for results in tables(record) { (table(&results)) }
        (remark_lists(record))
        code.faint { (record.provenance.command) }
    }
}

fn device(record: &Record, whole: &Picture<'_>, most_bars: usize) -> Markup {
    let forecast = whole.case.forecast.as_ref();
    let timeline = timeline::draw(whole, most_bars);
    let bars_in_close_up = (most_bars / TIMELINES_IN_CLOSE_UPS).max(LEAST_BARS);
    html! {
        @if let Some(headline) = forecast::headline(whole.case) { p.answer { (headline) } }
        @for doubt in doubts(whole.case) { p.doubt { "Warning: " (doubt) "." } }
        div.figures {
            @if let Some(forecast) = forecast { (gains(forecast)) }
            (where_time_goes(whole))
        }
        @for (block, rank) in advice(record, whole.index).iter().zip(1..) {
            (finding(whole, block, rank, bars_in_close_up))
        }
        figure.wide {
            figcaption { "The whole span" }
            (inline(&timeline.drawing, &format!("Timeline of {}", timeline::caption(record, whole))))
            (marks_key(&timeline.marks))
            @if let Some(forecast) = forecast { p.faint { (forecast::basis(forecast)) } }
        }
    }
}

/// Each bar is the span, so a shorter one is better.
fn gains(forecast: &Forecast) -> Markup {
    let main = forecast::main_gains(forecast);
    let all = forecast::all_gains(forecast);
    let needless = forecast.gains.iter().filter(|gain| gain.fixes.len() == 1 && !gain.is_worth_making());
    html! {
        figure {
            figcaption { "Predicted span with each fix" }
            div.chart {
                span { "as it is" }
                span.track { i.before style="width:100%" {} }
                span.n { (show_time(forecast.baseline_ns)) }
                span {}
                @for gain in main.into_iter().chain(needless) { (gain_bar(gain)) }
            }
            @if !all.is_empty() { (folded("What each assumes", table(&forecast::gains_table(&all)))) }
        }
    }
}

fn gain_bar(gain: &Gain) -> Markup {
    let width = format!("width:{:.1}%", (100.0 / gain.gain).min(100.0));
    html! {
        span { (gain.name().replace('+', " + ")) }
        span.track { i.after[gain.is_worth_making()].before[!gain.is_worth_making()] style=(width) {} }
        span.n { (show_time(gain.span_ns)) }
        span.n.gain[gain.is_worth_making()] { (forecast::gain_text(gain)) }
    }
}

fn where_time_goes(whole: &Picture<'_>) -> Markup {
    let parts = time_use(whole.trace);
    let span = parts.iter().map(|part| part.time).sum::<i64>().max(1);
    let mut rectangles = Vec::new();
    let mut left = 0.0;
    for part in &parts {
        let width = 100.0 * part.time as f64 / span as f64;
        let class = part.mark.map_or("well rule", timeline::class);
        rectangles.push(html! {
            rect class=(class) x=(format!("{left:.2}%")) width=(format!("{width:.2}%")) height="26" {}
        });
        left += width;
    }

    html! {
        figure {
            figcaption { "Where the GPU's " (show_time(span)) " go" }
            svg.stack width="100%" height="26" role="img" aria-label="The parts of the span, as listed below" {
                @for rectangle in rectangles { (rectangle) }
            }
            div.parts {
                @for part in &parts {
                    (key_entry(swatch(part.mark.map_or("well rule", timeline::class)), part.meaning))
                    span.n { (show_time(part.time)) }
                    span.n { (format!("{:.0}%", 100.0 * part.time as f64 / span as f64)) }
                }
            }
        }
    }
}

fn finding(whole: &Picture<'_>, block: &Advice<'_>, rank: usize, most_bars: usize) -> Markup {
    html! {
        figure.wide {
            figcaption { (rank) ". " (block.title) }
            (advice_lines(block))
            @if let Some(step) = step(whole, block) { (close_up(whole, &step, most_bars)) }
        }
    }
}

fn close_up(whole: &Picture<'_>, step: &Step<'_>, most_bars: usize) -> Markup {
    let picture = &step.picture;
    let threads = clip(thread_lanes(picture.trace), picture);
    let streams = clip(stream_lanes(picture.trace), picture);
    let traced = timeline::draw_lanes(picture, threads, streams, most_bars).marking(picture, step.wait);
    let predicted = step.prediction.map(|close_up| predicted(picture, close_up, most_bars));

    let mut marks: BTreeSet<Mark> = traced.marks.clone();
    marks.extend(predicted.iter().flat_map(|(_, timeline)| &timeline.marks));
    let caption = format!("As traced, from {}", show_time(picture.start - whole.start));
    html! {
        p.faint { (caption) }
        (inline(&traced.drawing, &caption))
        @if let Some((caption, timeline)) = predicted {
            p.faint { (caption) }
            (inline(&timeline.drawing, &caption))
        }
        (marks_key(&marks))
    }
}

/// The caption and the timeline.
fn predicted(picture: &Picture<'_>, close_up: &CloseUp, most_bars: usize) -> (String, Timeline) {
    let streams = clip(predicted_lanes(picture.trace, close_up), picture);
    (predicted_caption(picture, close_up), timeline::draw_lanes(picture, Vec::new(), streams, most_bars))
}
