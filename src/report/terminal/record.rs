//! A record in the terminal: the answer first, and the rest only if it is asked for.

use anstyle::Style;

use super::{
    legend::{define, legend},
    screen::{DOUBT, FAINT, STRONG, Screen},
    table,
    timeline::Timelines,
};
use crate::{
    base::units::show_time,
    graph::Forecast,
    report::content::{
        advice::{Advice, Label, advice},
        cases::labels,
        close_ups::step,
        conclusion::conclusion,
        doubts::doubts,
        forecast, intervals,
        pictures::{Picture, pictures, pictures_of},
        program,
        remarks::remarks,
        source::subtitle,
        tables,
    },
    results::{CaseResult, Origin, Record},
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
        let mut writer = Writer { record, layout: self, timelines: Timelines::new(self.screen) };
        let mut parts = vec![writer.title()];
        if record.origin == Origin::Imported {
            parts.extend(writer.program());
        } else if record.is_program {
            parts.extend(writer.timed_program());
        } else {
            parts.extend(writer.experiment());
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
        } else if let Some(runs) = intervals::runs(records) {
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
}

impl<'a> Writer<'a> {
    fn title(&self) -> String {
        let screen = self.layout.screen;
        let about = &self.record.experiment;
        screen.paragraph(STRONG, &format!("{}: {}", about.name, about.title))
            + &screen.paragraph(FAINT, &subtitle(self.record))
    }

    /// The table, what it comes to, and the timelines that show that.
    fn experiment(&mut self) -> Vec<String> {
        let record = self.record;
        let mut parts = self.tables();
        let Some(conclusion) = conclusion(record) else { return [parts, vec![self.remarks()]].concat() };
        parts.push(self.layout.screen.paragraph(STRONG, &conclusion.text) + &self.remarks());

        let labels = labels(record);
        let shown =
            if self.layout.is_verbose { pictures(record) } else { pictures_of(record, conclusion.cases) };
        let mut drawn = Vec::new();
        for picture in shown {
            let mut part = self.timeline(&picture, &labels[picture.index]);
            let mut blocks = self.advice(picture.index);
            if !self.layout.is_verbose {
                // A later picture is there for contrast, and only a wait in it needs a word.
                blocks.retain(|block| drawn.is_empty() || !block.findings.is_empty());
                // The chief wait, and if that has no fix, the first that has.
                let first_fix = blocks.iter().position(|block| block.fix.is_some());
                let kept =
                    blocks.into_iter().enumerate().filter(|&(rank, _)| rank == 0 || Some(rank) == first_fix);
                blocks = kept.map(|(_, block)| block).collect();
            }
            for block in blocks {
                part += &self.block(&block);
            }
            // Verbose output has it among the notes.
            if !self.layout.is_verbose
                && drawn.is_empty()
                && let Some(how) = picture.case.in_turn()
            {
                part += &self.layout.screen.wrap(&format!("  {:LABEL_WIDTH$} ", "note"), &format!("{how}."));
            }
            drawn.push(part);
        }
        parts.push(drawn.join("\n") + &self.key());
        parts
    }

    /// It has its own legend and all its remarks, and its conclusion comes last.
    fn timed_program(&self) -> Vec<String> {
        let screen = self.layout.screen;
        let mut parts: Vec<String> =
            tables::tables(self.record).iter().map(|whole| table::draw(whole, screen)).collect();
        parts.push(self.remarks());
        parts.extend(program::spread(self.record).map(|spread| define("[low, high]", &spread, screen)));
        parts.extend(program::conclusion(self.record).map(|sentence| screen.paragraph(STRONG, &sentence)));
        parts
    }

    /// For each device the fixes and their blocks. The figures of all come last, and the timelines of those
    /// that have no close-up.
    fn program(&mut self) -> Vec<String> {
        let record = self.record;
        let labels = labels(record);
        let wholes = pictures(record);
        let mut parts = Vec::new();
        for (index, label) in labels.iter().enumerate() {
            let lead = if labels.len() > 1 { format!("{label}: ") } else { String::new() };
            parts.extend(self.device(index, wholes.iter().find(|whole| whole.index == index), &lead));
        }
        parts.extend(self.tables());
        parts.push(self.remarks());

        let mut drawn = Vec::new();
        for whole in &wholes {
            if self.layout.is_verbose || whole.case.close_ups.is_empty() {
                drawn.push(self.timeline(whole, &labels[whole.index]));
            }
        }
        if !drawn.is_empty() {
            parts.push(drawn.join("\n") + &self.key());
        }
        parts
    }

    /// `lead` tells the device from the others.
    fn device(&mut self, index: usize, whole: Option<&Picture<'_>>, lead: &str) -> Vec<String> {
        let screen = self.layout.screen;
        let case = &self.record.cases[index];
        let mut parts = Vec::new();
        parts.extend(forecast::headline(case).map(|text| screen.paragraph(STRONG, &format!("{lead}{text}"))));
        parts.extend(case.forecast.as_ref().map(|forecast| self.gains(case, forecast)));
        for (block, rank) in self.advice(index).iter().zip(1..) {
            let title = screen.paragraph(STRONG, &format!("{lead}{rank}. {}", block.title));
            parts.push(title + &self.block(block));
            if rank == 1
                && let Some(step) = whole.and_then(|whole| step(whole, block))
                && let Some(close_up) = step.prediction
            {
                parts.push(self.timelines.draw_step(&step, close_up) + &self.key());
            }
        }
        parts.extend(
            case.forecast.as_ref().map(|forecast| screen.paragraph(FAINT, &forecast::basis(forecast))),
        );
        parts
    }

    fn tables(&self) -> Vec<String> {
        let screen = self.layout.screen;
        if self.layout.is_verbose {
            return tables::tables(self.record).iter().map(|whole| table::draw(whole, screen)).collect();
        }
        let mut brief = tables::brief(self.record);
        table::narrow_to_fit(&mut brief, &tables::spare_headings(self.record), screen);
        if brief.rows.is_empty() { Vec::new() } else { vec![table::draw(&brief, screen)] }
    }

    fn gains(&self, case: &CaseResult, forecast: &Forecast) -> String {
        let screen = self.layout.screen;
        let gains = if self.layout.is_verbose {
            forecast::all_gains(forecast)
        } else {
            forecast::main_gains(forecast)
        };
        let mut out = String::new();
        if !gains.is_empty() {
            out += &table::draw(&forecast::gains_table(&gains), screen);
        }
        if let Some(needless) = forecast::needless(forecast) {
            out += &screen.wrap("", &needless);
        }
        for doubt in doubts(case) {
            out += &screen.paint(DOUBT, &screen.wrap("* ", &format!("warning: {doubt}")));
        }
        out
    }

    fn advice(&self, index: usize) -> Vec<Advice<'a>> {
        let mut blocks = advice(self.record, index);
        if !self.layout.is_verbose {
            blocks.retain(|block| !block.is_minor(&self.record.cases[index]));
            for block in &mut blocks {
                // The conclusion has compared the variants already.
                block.lines.retain(|line| line.label != Label::Variant);
            }
        }
        blocks
    }

    fn block(&self, block: &Advice<'_>) -> String {
        let mut out = String::new();
        for line in &block.lines {
            let lead = format!("  {:LABEL_WIDTH$} ", line.label);
            let wrapped = self.layout.screen.wrap(&lead, &line.text);
            out += &self.layout.screen.paint(FAINT, &lead);
            out += &wrapped[lead.len()..];
        }
        out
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

    fn remarks(&self) -> String {
        let screen = self.layout.screen;
        let mut list = String::new();
        for remark in remarks(self.record) {
            if self.layout.is_verbose
                || self.record.is_program
                || remark.casts_doubt()
                || remark.names_window()
            {
                let style = if remark.casts_doubt() { DOUBT } else { Style::new() };
                for line in remark.to_string().lines() {
                    list += &screen.paint(style, &screen.wrap("* ", line));
                }
            }
        }
        list
    }

    /// Verbose output has it in the legend.
    fn key(&self) -> String {
        let key = self.timelines.key();
        if self.layout.is_verbose || key.is_empty() {
            return String::new();
        }
        self.layout.screen.paragraph(FAINT, &key.replace("  ", ", "))
    }
}
