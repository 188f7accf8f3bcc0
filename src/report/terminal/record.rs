//! A record's document in the terminal.

use anstyle::Style;

use super::{
    legend::{define, legend},
    screen::{DOUBT, FAINT, STRONG, Screen},
    table,
    timeline::Timelines,
};
use crate::{
    base::units::show_time,
    report::{
        content::{
            advice::Advice,
            pictures::{Picture, step},
            remarks::Remark,
            source::{self, subtitle},
        },
        document::{self, Block, Detail, Panel},
    },
    results::{Origin, Record},
};

const LABEL_WIDTH: usize = 6;

/// How tables for people are laid out.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub screen: Screen,
    pub is_verbose: bool,
}

impl Layout {
    pub fn record(self, record: &Record) -> String {
        let about = &record.experiment;
        let mut parts = vec![
            self.screen.paragraph(STRONG, &format!("{}: {}", about.name, about.title))
                + &self.screen.paragraph(FAINT, &subtitle(record)),
        ];
        let mut writer =
            Writer { record, layout: self, timelines: Timelines::new(self.screen), has_close_up: false };
        for section in document::sections(record, if self.is_verbose { Detail::Full } else { Detail::Brief })
        {
            parts.push(section.into_iter().map(|block| writer.block(block)).collect());
        }
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }

    /// What follows the last record.
    pub fn ending(self, records: &[Record]) -> String {
        if self.is_verbose {
            legend(records, self.screen)
        } else if records.iter().all(|record| record.is_program) {
            String::new()
        } else if let Some(runs) = source::runs(records) {
            let text =
                format!("Intervals are from {runs} (--runs). --verbose has every figure, and a legend.");
            self.screen.paragraph(FAINT, &text)
        } else {
            self.screen.paragraph(FAINT, "--verbose has every figure, timeline and note, and a legend.")
        }
    }
}

struct Writer<'a> {
    record: &'a Record,
    layout: Layout,
    timelines: Timelines,
    /// Whether one has been drawn for the device at hand.
    has_close_up: bool,
}

impl Writer<'_> {
    fn block(&mut self, block: Block<'_>) -> String {
        let screen = self.layout.screen;
        match block {
            Block::Heading(text) => screen.paragraph(STRONG, &format!("{text}:")),
            Block::Answer(text) => screen.paragraph(STRONG, &text),
            Block::Text(text) => screen.wrap("", &text),
            Block::Aside(text) => screen.paragraph(FAINT, &text),
            Block::Warning(text) => screen.paint(DOUBT, &screen.wrap("* ", &format!("warning: {text}"))),
            Block::Brackets(meaning) => define("[low, high]", &meaning, screen),
            Block::Table(mut whole, spare_headings) => {
                table::narrow_to_fit(&mut whole, &spare_headings, screen);
                table::draw(&whole, screen)
            }
            Block::Fixes(chart) => table::draw(&chart.table, screen),
            Block::Path(chart) => {
                screen.wrap("", &format!("{}.", chart.caption)) + &table::draw(&chart.table, screen)
            }
            Block::Remarks(remarks) => remarks.iter().map(|remark| self.remark(remark)).collect(),
            Block::Advice(number, advice, whole) => {
                let mut out =
                    screen.paragraph(STRONG, &format!("{number}. {}", advice.title)) + &self.lines(&advice);
                self.has_close_up &= number > 1;
                // One close-up is all that a screen has room for.
                if !self.has_close_up
                    && let Some(step) = whole.and_then(|whole| step(&whole, &advice))
                    && let Some(close_up) = step.prediction
                {
                    self.has_close_up = true;
                    out += &format!("\n{}{}", self.timelines.draw_step(&step, close_up), self.key());
                }
                out
            }
            Block::Plots | Block::Ranks(_) => String::new(),
            Block::Cases(panels) => {
                let drawn: Vec<String> = panels.iter().filter_map(|panel| self.panel(panel)).collect();
                drawn.join("\n") + &self.key()
            }
        }
    }

    fn lines(&self, advice: &Advice<'_>) -> String {
        let mut out = String::new();
        for line in &advice.lines {
            let lead = format!("  {:LABEL_WIDTH$} ", line.label);
            let wrapped = self.layout.screen.wrap(&lead, &line.text);
            out += &self.layout.screen.paint(FAINT, &lead);
            out += &wrapped[lead.len()..];
        }
        out
    }

    fn panel(&mut self, panel: &Panel<'_>) -> Option<String> {
        let timeline = self.timeline(panel.picture.as_ref()?, &panel.label);
        Some(panel.advice.iter().fold(timeline, |out, advice| out + &self.lines(advice)))
    }

    fn timeline(&mut self, picture: &Picture<'_>, label: &str) -> String {
        let screen = self.layout.screen;
        let predicted = if self.record.origin == Origin::Predicted { "predicted, " } else { "" };
        let mut out =
            screen.wrap("", &format!("{label} ({predicted}the width is {})", show_time(picture.length)));
        if !picture.case.about.is_empty() {
            out += &screen.wrap("  ", &picture.case.about);
        }
        out + &self.timelines.draw(picture)
    }

    fn remark(&self, remark: &Remark) -> String {
        let screen = self.layout.screen;
        let style = if remark.casts_doubt() { DOUBT } else { Style::new() };
        remark.to_string().lines().map(|line| screen.paint(style, &screen.wrap("* ", line))).collect()
    }

    /// Verbose output has it in the legend.
    fn key(&self) -> String {
        let key = self.timelines.key(", ");
        if self.layout.is_verbose || key.is_empty() {
            return String::new();
        }
        self.layout.screen.paragraph(FAINT, &key)
    }
}
