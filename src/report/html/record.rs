//! A record's document on the page.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::elements::{bullets, chart, folded, inline, key_entry, marks_key, swatch, table};
use crate::{
    base::units::{count, show_time},
    graph::ranks::Job,
    report::{
        content::{
            advice::Advice,
            lanes::{Mark, stream_lanes, thread_lanes},
            pictures::{Picture, Step, clip, predicted_caption, predicted_lanes, step},
            remarks::Remark,
        },
        document::{self, Block, Detail, Panel},
        svg::{blocks, plot, ranks, sweep, timeline},
    },
    results::Record,
};

/// A case's bars are shared among this many close-ups, each of which has two timelines.
const TIMELINES_IN_CLOSE_UPS: usize = 4;
const LEAST_BARS: usize = 200;

pub fn body(record: &Record, most_bars: usize) -> Markup {
    html! {
        @for part in document::sections(record, Detail::Full).into_iter().flatten() {
            (block(record, part, most_bars))
        }
        code.faint { (record.provenance.command) }
    }
}

fn block(record: &Record, block: Block<'_>, most_bars: usize) -> Markup {
    match block {
        Block::Heading(text) => html! { h2 { (text) } },
        Block::Answer(text) => html! { p.answer { (text) } },
        Block::Text(text) => html! { p { (text) } },
        Block::Aside(text) => html! { p.faint { (text) } },
        Block::Warning(text) => html! { p.doubt { "Warning: " (text) "." } },
        Block::Brackets(meaning) => html! { p.faint { "In brackets: " (meaning) } },
        Block::Table(whole, _) => table(&whole),
        Block::Fixes(bars) | Block::Path(bars) => chart(&bars),
        Block::Remarks(remarks) => {
            let (doubts, notes): (Vec<_>, Vec<_>) = remarks.into_iter().partition(Remark::is_essential);
            html! {
                (bullets(&doubts))
                @if !notes.is_empty() { (folded(&count(notes.len(), "note"), bullets(&notes))) }
            }
        }
        Block::Advice(number, advice, whole) => html! {
            figure.wide {
                figcaption { (number) ". " (advice.title) }
                (lines(&advice))
                @if let Some(whole) = whole && let Some(step) = step(&whole, &advice) {
                    (close_up(&whole, &step, (most_bars / TIMELINES_IN_CLOSE_UPS).max(LEAST_BARS)))
                }
            }
        },
        Block::Ranks(job) => side_by_side(job),
        Block::Plots => plots(record),
        Block::Cases(panels) => timelines(record, &panels, most_bars),
    }
}

fn side_by_side(job: &Job) -> Markup {
    let caption = if job.draws_step { "One step of each rank" } else { "Each rank, over the whole span" };
    html! {
        figure.wide {
            figcaption { (caption) }
            (inline(&ranks::draw(job), caption))
            p.key { @for (class, meaning) in ranks::KEY { (key_entry(swatch(class), meaning)) } }
        }
    }
}

fn lines(advice: &Advice<'_>) -> Markup {
    html! { dl.advice { @for line in &advice.lines { dt { (line.label) } dd { (line.text) } } } }
}

fn close_up(whole: &Picture<'_>, step: &Step<'_>, most_bars: usize) -> Markup {
    let picture = &step.picture;
    let threads = clip(thread_lanes(picture.trace), picture);
    let streams = clip(stream_lanes(picture.trace), picture);
    let traced = timeline::draw_lanes(picture, threads, streams, most_bars).marking(picture, step.wait);
    let predicted = step.prediction.map(|close_up| {
        let streams = clip(predicted_lanes(picture.trace, close_up), picture);
        (predicted_caption(picture, close_up), timeline::draw_lanes(picture, Vec::new(), streams, most_bars))
    });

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

fn plots(record: &Record) -> Markup {
    let plots = sweep::plots(record);
    html! {
        @if !plots.is_empty() {
            p.key {
                @for (series, variant) in sweep::variants(record).into_iter().enumerate() {
                    (key_entry(plot::marker(series, "8", 5.0, variant), variant))
                }
            }
            div.figures {
                @for plot in &plots {
                    figure { figcaption { (plot.title) } (inline(&plot.drawing, &plot.title)) }
                }
            }
        }
    }
}

fn timelines(record: &Record, panels: &[Panel<'_>], most_bars: usize) -> Markup {
    let mut figures = Vec::new();
    let mut marks = BTreeSet::new();
    for panel in panels {
        let Some(picture) = &panel.picture else { continue };
        let timeline = timeline::draw(picture, most_bars);
        let caption = timeline::caption(record, picture);
        figures.push(html! {
            figure {
                figcaption { (caption) }
                @if !picture.case.about.is_empty() { p.faint { (picture.case.about) } }
                (inline(&timeline.drawing, &format!("Timeline of {caption}")))
                @if let Some(blocks) = blocks::draw(picture) {
                    p.faint { "Blocks by SM" }
                    (inline(&blocks, &format!("Blocks by SM of {caption}")))
                }
                @for advice in &panel.advice { (lines(advice)) }
            }
        });
        marks.extend(timeline.marks);
    }

    html! {
        @if !figures.is_empty() {
            (marks_key(&marks))
            div.figures { @for figure in figures { (figure) } }
        }
    }
}
