//! One step of each rank, side by side, with who waited for whom.

use maud::{Markup, html};

use super::drawing::{AXIS_HEIGHT, Drawing, HALF_TEXT, gutter_label, label, percent, time_axis, well};
use crate::{
    base::units::{Ns, show_time},
    graph::ranks::{Drawn, Job},
    report::content::ranks::name,
    trace::intervals::Interval,
};

/// The classes of the bars, and what each means.
pub const KEY: [(&str, &str); 3] =
    [(WORK, "other work"), (TRANSFER, "transfer"), (WAIT, "waiting for another rank")];
const WORK: &str = "kernel";
const TRANSFER: &str = "copy";
const WAIT: &str = "held";

/// A rank has a bar of this height for its work, and one beneath that for its collectives.
const BAR: usize = 13;
const LANE: usize = 2 * BAR + 8;
/// A wait of this share of the width has room for the name of the rank that it was for.
const ROOM_FOR_NAME: f64 = 0.08;
/// From this share on, a line leads to that rank.
const WORTH_A_LINE: f64 = 0.02;

pub fn draw(job: &Job) -> Drawing {
    let drawn: Vec<(usize, &Drawn)> = job
        .members
        .iter()
        .enumerate()
        .filter_map(|(position, member)| Some((position, member.drawn.as_ref()?)))
        .collect();
    let length = job.drawn_ns.max(1);
    let share = |time: Ns| time as f64 / length as f64;
    let x = |time: Ns| percent(100.0 * share(time));
    let bar = |class: &str, (start, end): Interval, y: usize, title: Option<String>| {
        html! { rect class=(class) x=(x(start)) y=(y) width=(x(end.saturating_sub(start).max(0))) height=(BAR) { @if let Some(title) = title { title { (title) } } } }
    };

    let (mut bars, mut over): (Vec<Markup>, Vec<Markup>) = Default::default();
    for (lane, &(position, own)) in drawn.iter().enumerate() {
        let (top, below) = (lane * LANE, lane * LANE + BAR + 1);
        let own_name = name(job, &job.members[position]);
        bars.extend([well(top, 2 * BAR + 1), gutter_label(top + BAR + HALF_TEXT, &own_name)]);
        bars.extend(own.work.iter().map(|&time| bar(WORK, time, top, None)));
        bars.extend(own.transfers.iter().map(|&time| bar(TRANSFER, time, below, None)));

        for &((start, end), awaited) in &own.waits {
            let Some(other) = job.members.get(awaited).map(|other| name(job, other)) else { continue };
            let time = end.saturating_sub(start);
            bars.push(bar(
                WAIT,
                (start, end),
                below,
                Some(format!("{own_name} waits {} for {other}", show_time(time))),
            ));
            if share(time) >= ROOM_FOR_NAME {
                over.push(label(
                    "middle over",
                    x(start.midpoint(end)),
                    below + BAR / 2 + HALF_TEXT,
                    &format!("waits for {other}"),
                ));
            }
            // A wait that the picture cuts off has not ended there.
            if share(time) >= WORTH_A_LINE
                && end < length
                && let Some(its_lane) = drawn.iter().position(|&(position, _)| position == awaited)
            {
                let (from, to) = (below + BAR / 2, its_lane * LANE + BAR + 1 + BAR / 2);
                over.push(html! { line.s4 x1=(x(end)) x2=(x(end)) y1=(from) y2=(to) {} circle.s4.marker cx=(x(end)) cy=(to) r="3" {} });
            }
        }
    }

    let bottom = drawn.len() * LANE;
    let body = html! { (time_axis(length, bottom)) @for part in bars.into_iter().chain(over) { (part) } };
    Drawing { body, height: bottom + AXIS_HEIGHT }.noting_hidden(job.members.len() - drawn.len(), "rank")
}
