//! The part of the page that compares sets and experiments.

use maud::{Markup, html};

use super::elements::{bullets, folded, table};
use crate::{
    base::units::count,
    report::content::{
        before_after,
        comparison::{
            differences::{chief_differences, differences},
            outline::outline,
            part::Part,
            tables, wording,
        },
    },
    results::compare::Comparison,
};

/// The chief differences of this many experiments stand in the open, and the rest are folded away.
const MOST_OPEN_DIFFERENCES: usize = 5;

pub fn summary(compared: &Comparison<'_>) -> Markup {
    let differences = differences(compared);
    let notes = wording::notes(compared);
    html! {
        p.answer { (wording::headline(compared)) }
        @for ratio in before_after::of_timed_programs(compared) { p { (ratio) } }
        @if !differences.rows.is_empty() {
            ul.differences {
                @for row in chief_differences(compared).rows.iter().take(MOST_OPEN_DIFFERENCES) {
                    li {
                        b { (row[0].text) } " " (row[1].text)
                        br;
                        @for cell in &row[2..] { span { (cell.text) } " " }
                    }
                }
            }
            (folded(&format!("All {}", count(differences.rows.len(), "difference")), html! {
                div.tall { (table(&differences)) }
                p.faint { (wording::key(compared)) }
            }))
        }
        (folded("The sets, and what else differs", html! {
            div.tall { (table(&tables::sets(compared))) }
            (bullets(&notes))
        }))
    }
}

/// All that the other formats say of two traces.
pub fn of_programs(compared: &Comparison<'_>) -> Markup {
    html! {
        @for part in outline(compared) {
            @match part {
                Part::Heading(text) => h3 { (text) },
                Part::Answer(text) => p.answer { (text) },
                Part::Paragraph(text) => p { (text) },
                Part::List(items) => (bullets(&items)),
                Part::Table(whole) | Part::Cases(whole) => (table(&whole)),
            }
        }
    }
}

pub fn matrix(compared: &Comparison<'_>) -> Markup {
    folded("Verdict and span of every case", html! { div.tall { (table(&tables::matrix(compared))) } })
}
