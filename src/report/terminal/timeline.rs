//! A small text timeline.

use anstyle::{AnsiColor, Style};

use super::screen::{FAINT, Screen};
use crate::{
    base::units::{Ns, count, show_time},
    graph::CloseUp,
    report::{
        content::{
            lanes::{Lane, Mark, stream_lanes, thread_lanes},
            pictures::{Picture, Step, clip, predicted_caption, predicted_lanes},
        },
        text::{clean, shorten},
    },
    trace::intervals::{Interval, length},
};

const NAME_WIDTH: usize = 14;
/// The names, the space around them, and a margin at the right.
const BESIDE_COLUMNS: usize = NAME_WIDTH + 6;
const MOST_THREADS: usize = 2;
const MOST_STREAMS: usize = 6;
/// A column that kernels cover less of than this is drawn pale.
const MOSTLY_BUSY: f64 = 0.5;
/// What a bar of no length covers, so that it is seen.
const LEAST_COVER: f64 = 1e-9;

/// The share of a column that each mark covers.
type Cover = [f64; Mark::ALL.len()];

#[derive(Clone, Copy, PartialEq)]
struct Glyph {
    symbol: char,
    meaning: &'static str,
    style: Style,
}

const IDLE: Glyph = Glyph { symbol: ' ', meaning: "", style: Style::new() };
const KERNEL: Glyph = Glyph { symbol: '█', meaning: "kernel", style: AnsiColor::Cyan.on_default() };
const COPY: Glyph = Glyph { symbol: '▒', meaning: "copy or memset", style: AnsiColor::Yellow.on_default() };
const PARTLY_BUSY: Glyph = Glyph { symbol: '░', meaning: "partly busy", style: KERNEL.style };
const HOST_FUNC: Glyph =
    Glyph { symbol: 'f', meaning: "host function", style: AnsiColor::Green.on_default() };
const PREEMPTED: Glyph = Glyph { symbol: '·', meaning: "off the GPU", style: FAINT };
const CALL: Glyph = Glyph { symbol: '|', meaning: "call", style: Style::new() };
const HELD: Glyph = Glyph { symbol: '=', meaning: "host held", style: AnsiColor::Red.on_default() };
const HOST_WORK: Glyph = Glyph { symbol: '~', meaning: "host work", style: AnsiColor::Magenta.on_default() };
const GLYPHS: [Glyph; 8] = [KERNEL, COPY, PARTLY_BUSY, HOST_FUNC, PREEMPTED, CALL, HELD, HOST_WORK];

/// Draws timelines, and remembers which glyphs they had.
pub struct Timelines {
    screen: Screen,
    used: Vec<Glyph>,
}

/// What every glyph means.
pub fn whole_key(between: &str) -> String {
    Timelines { screen: Screen::PLAIN, used: GLYPHS.to_vec() }.key(between)
}

impl Timelines {
    pub fn new(screen: Screen) -> Self {
        Self { screen, used: Vec::new() }
    }

    pub fn draw(&mut self, picture: &Picture<'_>) -> String {
        self.draw_both(picture, &thread_lanes(picture.trace), &stream_lanes(picture.trace))
    }

    /// One step with its wait underlined, and then as the fix would make it.
    pub fn draw_step(&mut self, step: &Step<'_>, close_up: &CloseUp) -> String {
        let picture = &step.picture;
        let threads = clip(thread_lanes(picture.trace), picture);
        let streams = clip(stream_lanes(picture.trace), picture);
        let predicted = clip(predicted_lanes(picture.trace, close_up), picture);

        let caption = format!(
            "As traced (the width is {}, and ^ marks what the fix changes)",
            show_time(picture.length)
        );
        let mut out = self.screen.wrap("  ", &caption);
        out += &self.draw_both(picture, &threads, &streams);
        out += &self.underline(picture, step.wait);
        out += &self.screen.wrap("  ", &predicted_caption(picture, close_up));
        out + &self.draw_both(picture, &[], &predicted)
    }

    fn draw_both(&mut self, picture: &Picture<'_>, threads: &[Lane], streams: &[Lane]) -> String {
        let threads = self.draw_lanes(picture, threads, MOST_THREADS, "more thread");
        threads + &self.draw_lanes(picture, streams, MOST_STREAMS, "more stream")
    }

    fn underline(&self, picture: &Picture<'_>, wait: Interval) -> String {
        let columns = self.screen.width - BESIDE_COLUMNS;
        let first = (position(picture, wait.0, columns) as usize).min(columns - 1);
        let end = (position(picture, wait.1, columns).round() as usize).clamp(first + 1, columns);
        let marks = self.screen.paint(HELD.style, &"^".repeat(end - first));
        format!("  {:>NAME_WIDTH$}  {:first$}{marks}\n", show_time(length(wait)), "")
    }

    /// What the glyphs so far mean.
    pub fn key(&self, between: &str) -> String {
        let mut entries = Vec::new();
        for glyph in GLYPHS.iter().filter(|glyph| self.used.contains(glyph)) {
            entries.push(format!("{} {}", glyph.symbol, glyph.meaning));
        }
        entries.join(between)
    }

    fn draw_lanes(&mut self, picture: &Picture<'_>, lanes: &[Lane], most: usize, noun: &str) -> String {
        // To say that one lane is hidden would take as much room as to draw it.
        if lanes.len() <= most + 1 {
            return lanes.iter().map(|lane| self.draw_lane(picture, lane)).collect();
        }

        let mut out: String = lanes[..most - 1].iter().map(|lane| self.draw_lane(picture, lane)).collect();
        out += &format!("  {:NAME_WIDTH$}  ({})\n", "", count(lanes.len() - most, noun));
        // The last lane is often the one that waited.
        out + &self.draw_lane(picture, &lanes[lanes.len() - 1])
    }

    fn draw_lane(&mut self, picture: &Picture<'_>, lane: &Lane) -> String {
        let columns = self.screen.width - BESIDE_COLUMNS;
        let glyphs: Vec<Glyph> = covers(picture, lane, columns).iter().map(column_glyph).collect();

        let name = shorten(&clean(&lane.name), NAME_WIDTH);
        let mut line = format!("  {name:>NAME_WIDTH$}  ");
        for run in glyphs.chunk_by(PartialEq::eq) {
            let symbols: String = run.iter().map(|glyph| glyph.symbol).collect();
            line += &self.screen.paint(run[0].style, &symbols);
            if !self.used.contains(&run[0]) {
                self.used.push(run[0]);
            }
        }
        format!("{}\n", line.trim_end())
    }
}

fn covers(picture: &Picture<'_>, lane: &Lane, columns: usize) -> Vec<Cover> {
    let mut covers = vec![Cover::default(); columns];
    for bar in &lane.bars {
        let from = position(picture, bar.start, columns);
        let to = position(picture, bar.end, columns);
        let first = (from as usize).min(columns - 1);
        let last = (to as usize).min(columns - 1);
        for (cover, column) in covers[first..=last].iter_mut().zip(first..) {
            let left = column as f64;
            cover[bar.mark.index()] += (to.min(left + 1.0) - from.max(left)).max(LEAST_COVER);
        }
    }
    covers
}

/// In columns from the left edge.
fn position(picture: &Picture<'_>, time: Ns, columns: usize) -> f64 {
    (time - picture.start) as f64 / picture.length as f64 * columns as f64
}

fn column_glyph(cover: &Cover) -> Glyph {
    let present = Mark::ALL.into_iter().filter(|mark| cover[mark.index()] > 0.0);
    match present.max_by(|a, b| cover[a.index()].total_cmp(&cover[b.index()])) {
        None => IDLE,
        Some(Mark::Call) => CALL,
        Some(Mark::HostWork) => HOST_WORK,
        Some(Mark::Held) => HELD,
        Some(Mark::Kernel) if cover.iter().sum::<f64>() < MOSTLY_BUSY => PARTLY_BUSY,
        Some(Mark::Kernel) => KERNEL,
        Some(Mark::Copy) => COPY,
        Some(Mark::HostFunc) => HOST_FUNC,
        Some(Mark::Preempted) => PREEMPTED,
    }
}
