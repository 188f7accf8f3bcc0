//! The one walk over a record. It decides what is told, and in which order; the terminal, Markdown and the
//! page only lay the blocks out, and pass over the pictures that they cannot draw.

use std::cmp::Reverse;

use super::{
    content::{
        account::{self, Scale},
        advice::{self, Advice, Label, advice},
        cases::labels,
        conclusion::conclusion,
        forecast,
        pictures::{Picture, pictures_of, worst_cases},
        program, ranks,
        remarks::{Remark, remarks},
        table::{Chart, Table},
        tables,
    },
    text::some_of,
};
use crate::{
    graph::{Forecast, ranks::Job},
    results::{Origin, Record},
};

/// How many parts of the critical path each detail shows.
const BRIEF_PATH: usize = 6;
const FULL_PATH: usize = 15;
/// A job of more ranks than this is told by those that the others wait for most.
const FEW_RANKS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Brief,
    Full,
}

/// Blocks that belong together. None is empty.
pub type Section<'a> = Vec<Block<'a>>;

pub enum Block<'a> {
    /// The device that the following sections are about.
    Heading(String),
    Answer(String),
    Text(String),
    /// What a reader may pass over.
    Aside(String),
    Warning(String),
    /// What `[low, high]` means in the table above.
    Brackets(String),
    /// With the headings of the columns that it can do without where it is too wide, the least missed first.
    Table(Table, Vec<String>),
    Fixes(Chart),
    Path(Chart),
    Remarks(Vec<Remark>),
    /// With its number, and the picture of the whole case, from which its close-up is cut.
    Advice(usize, Advice<'a>, Option<Picture<'a>>),
    /// A step of each, side by side.
    Ranks(&'a Job),
    /// Those of the record's sweep.
    Plots,
    Cases(Vec<Panel<'a>>),
}

/// A case's timeline, and what is said beneath it.
pub struct Panel<'a> {
    pub label: String,
    pub picture: Option<Picture<'a>>,
    pub advice: Vec<Advice<'a>>,
}

pub fn sections(record: &Record, detail: Detail) -> Vec<Section<'_>> {
    let walk = Walk { record, detail, labels: labels(record) };
    let mut sections = if record.origin == Origin::Imported {
        walk.traced_program()
    } else if record.is_program {
        walk.timed_program()
    } else {
        walk.experiment()
    };
    sections.retain(|section| !section.is_empty());
    sections
}

struct Walk<'a> {
    record: &'a Record,
    detail: Detail,
    labels: Vec<String>,
}

impl<'a> Walk<'a> {
    /// The table, what it comes to, and the timelines that show that.
    fn experiment(&self) -> Vec<Section<'a>> {
        let mut sections = self.tables();
        let Some(conclusion) = conclusion(self.record) else {
            sections.push(self.remarks());
            return sections;
        };
        let answer = Block::Answer(conclusion.text);
        let shown = if self.detail == Detail::Full {
            sections.insert(0, vec![answer]);
            sections.extend([self.remarks(), vec![Block::Plots]]);
            worst_cases(self.record)
        } else {
            sections.push([answer].into_iter().chain(self.remarks()).collect());
            conclusion.cases
        };

        let pictures = pictures_of(self.record, shown.clone());
        let mut panels = Vec::new();
        for index in shown {
            let picture = pictures.iter().find(|picture| picture.index == index).copied();
            let advice = match self.detail {
                Detail::Full => advice(self.record, index),
                Detail::Brief => self.chief_advice(index, panels.is_empty()),
            };
            panels.push(Panel { label: self.labels[index].clone(), picture, advice });
        }
        sections.push(vec![Block::Cases(panels)]);
        sections
    }

    /// The chief wait, and if that has no fix, the first that has.
    fn chief_advice(&self, index: usize, is_first: bool) -> Vec<Advice<'a>> {
        let mut blocks = self.advice(index);
        // A later picture is there for contrast, and only a wait in it needs a word.
        blocks.retain(|block| is_first || !block.findings.is_empty());
        let first_fix = blocks.iter().position(|block| !block.fixes.is_empty());
        let kept = blocks.into_iter().enumerate().filter(|&(rank, _)| rank == 0 || Some(rank) == first_fix);
        let mut blocks: Vec<Advice<'_>> = kept.map(|(_, block)| block).collect();

        // A full report has it among the notes.
        if is_first && let Some(how) = self.record.cases[index].in_turn() {
            let mut note = Advice::default();
            note.add(Label::Note, format!("{how}."));
            blocks.push(note);
        }
        blocks
    }

    /// It has all its remarks at any detail, and its conclusion comes last.
    fn timed_program(&self) -> Vec<Section<'a>> {
        vec![
            tables::tables(self.record).into_iter().map(|table| Block::Table(table, Vec::new())).collect(),
            self.remarks(),
            program::spread(self.record).map(Block::Brackets).into_iter().collect(),
            program::conclusion(self.record).map(Block::Answer).into_iter().collect(),
        ]
    }

    /// For each job or lone device the diagnosis, and then the figures and timelines of all.
    fn traced_program(&self) -> Vec<Section<'a>> {
        let jobs = jobs(self.record);
        let shown: Vec<Vec<usize>> = jobs.iter().map(|job| self.telling_devices(job)).collect();
        let wholes = pictures_of(self.record, shown.concat());
        let mut sections = Vec::new();
        for (job, shown) in jobs.iter().zip(&shown) {
            let mut own = self.diagnosis(shown, &wholes);
            if jobs.len() > 1 {
                own[0]
                    .insert(0, Block::Heading(some_of(job.iter().map(|&index| self.labels[index].as_str()))));
            }
            sections.extend(own);
        }
        // A job's ranks have had a table of their own.
        let has_ranks = self.record.jobs.iter().any(|job| job.members.len() > 1);
        if self.detail == Detail::Full || !has_ranks || jobs.len() > 1 {
            sections.extend(self.tables());
        }
        sections.push(self.remarks());

        let mut panels = Vec::new();
        for whole in wholes {
            let job = jobs.iter().find(|job| job.contains(&whole.index)).expect("each case is in one");
            let has_close_up = job.iter().any(|&index| !self.record.cases[index].close_ups.is_empty());
            if self.detail == Detail::Full || !has_close_up && job.len() == 1 {
                let label = self.labels[whole.index].clone();
                panels.push(Panel { label, picture: Some(whole), advice: Vec::new() });
            }
        }
        if !panels.is_empty() {
            sections.push(vec![Block::Cases(panels)]);
        }
        sections
    }

    /// The few devices of a job that get timelines and findings of their own.
    fn telling_devices(&self, cases: &[usize]) -> Vec<usize> {
        let mut cases = cases.to_vec();
        if let Some(job) = self.record.job(&self.record.cases[cases[0]]) {
            cases.sort_by_cached_key(|&index| {
                let case = &self.record.cases[index];
                let members = job.on_device(case.device.as_deref().unwrap_or_default());
                Reverse((!case.close_ups.is_empty(), members.map(|member| member.awaited_ns).max()))
            });
            cases.truncate(FEW_RANKS);
            cases.sort_unstable();
        }
        cases
    }

    fn ranks(&self, job: &'a Job, forecast: &Forecast) -> Section<'a> {
        let scale = Scale::of(forecast);
        let mut blocks = vec![Block::Text(ranks::summary(job, scale))];
        if job.members.len() > 1 {
            let most = if self.detail == Detail::Full { usize::MAX } else { FEW_RANKS };
            blocks.extend([Block::Ranks(job), Block::Table(ranks::table(job, scale, most), Vec::new())]);
            let more = job.members.len().saturating_sub(most);
            blocks.extend((more > 0).then(|| Block::Aside(format!("and {more} more, waited for less"))));
        }
        blocks
    }

    /// The answer, the fixes, the hints and the path come before anything that could push them off a screen.
    fn diagnosis(&self, job: &[usize], wholes: &[Picture<'a>]) -> Vec<Section<'a>> {
        let index = self.chief_device(job);
        let case = &self.record.cases[index];
        let mut sections = vec![Vec::new()];
        if let Some(answer) = forecast::answer(case) {
            sections[0].extend(answer.headline.into_iter().map(Block::Answer));
            sections[0].extend(answer.how.map(Block::Text));
        }

        let own_job = self.record.job(case);
        sections[0].extend(own_job.and_then(|job| job.caveat.clone()).map(Block::Warning));

        let mut blocks = self.advice(index);
        if let Some(forecast) = &case.forecast {
            let hints = forecast.hints.iter().map(|hint| Block::Text(forecast::hint_line(hint, forecast)));
            sections.push(forecast::gains(forecast).map(Block::Fixes).into_iter().chain(hints).collect());
            sections.push(self.account(forecast));
            sections.extend(own_job.map(|job| self.ranks(job, forecast)));
            let doubts = forecast::doubts(forecast, case.trace());
            sections.push(doubts.into_iter().map(Block::Warning).collect());

            let fixes = blocks.iter().take_while(|block| !block.fixes.is_empty()).count();
            blocks.splice(fixes..fixes, forecast.hints.iter().map(|hint| advice::hint(hint, forecast, case)));
        }
        // The ranks take the room of one device's waits and its close-up.
        let is_short = self.detail == Detail::Brief && own_job.is_some_and(|job| job.members.len() > 1);
        if is_short {
            blocks.truncate(1);
        }
        let mut blocks: Vec<(usize, Advice<'_>)> = blocks.into_iter().map(|block| (index, block)).collect();
        if self.detail == Detail::Full {
            // The other devices have the same fixes, but waits of their own.
            for &other in job.iter().filter(|&&other| other != index) {
                for mut block in self.advice(other).into_iter().filter(|block| block.fixes.is_empty()) {
                    block.title += &format!(", on {}", self.labels[other]);
                    blocks.push((other, block));
                }
            }
        }
        for ((index, block), number) in blocks.into_iter().zip(1..) {
            let whole = wholes.iter().find(|whole| whole.index == index && !is_short).copied();
            sections.push(vec![Block::Advice(number, block, whole)]);
        }

        if let Some(forecast) = &case.forecast {
            let asides = forecast::needless(forecast).into_iter().chain([forecast::basis(forecast)]);
            sections.push(asides.map(Block::Aside).collect());
        }
        sections
    }

    /// The device of a job whose waits show its best fix: the one that has the close-up, or else lost most to
    /// what that fix ends.
    fn chief_device(&self, job: &[usize]) -> usize {
        if let [only] = *job {
            return only;
        }
        let weight = |&index: &usize| {
            let blocks = advice(self.record, index);
            let ended = blocks.first().filter(|block| !block.fixes.is_empty()).map(|block| &block.findings);
            let lost: i64 = ended.into_iter().flatten().map(|finding| finding.lost_ns).sum();
            (!self.record.cases[index].close_ups.is_empty(), lost)
        };
        // Of equals, `max_by_key` takes the last.
        job.iter().rev().copied().max_by_key(weight).expect("a job has a device")
    }

    fn account(&self, forecast: &Forecast) -> Section<'a> {
        let most = if self.detail == Detail::Full { FULL_PATH } else { BRIEF_PATH };
        match account::path(forecast, most) {
            Some(path) => vec![Block::Text(account::steps(forecast)), Block::Path(path)],
            None => Vec::new(),
        }
    }

    fn advice(&self, index: usize) -> Vec<Advice<'a>> {
        let mut blocks = advice(self.record, index);
        if self.detail == Detail::Brief {
            blocks.retain(|block| !block.is_minor);
            for block in &mut blocks {
                // The conclusion has compared the variants already.
                block.lines.retain(|line| line.label != Label::Variant);
            }
        }
        blocks
    }

    fn tables(&self) -> Vec<Section<'a>> {
        let (mut tables, spare) = match self.detail {
            Detail::Full => (tables::tables(self.record), Vec::new()),
            Detail::Brief => (vec![tables::brief(self.record)], tables::spare_headings(self.record)),
        };
        tables.retain(|table| !table.rows.is_empty());
        tables.into_iter().map(|table| vec![Block::Table(table, spare.clone())]).collect()
    }

    fn remarks(&self) -> Section<'a> {
        let mut remarks = remarks(self.record);
        // A program that was saved with no critical path has its window and its idle time only in its notes.
        let has_no_path = self.record.origin == Origin::Imported
            && self
                .record
                .cases
                .iter()
                .filter_map(|case| case.forecast.as_ref())
                .all(|it| it.path.is_empty());
        if self.detail == Detail::Brief && !self.record.is_program && !has_no_path {
            remarks.retain(Remark::is_essential);
        }
        if remarks.is_empty() { Vec::new() } else { vec![Block::Remarks(remarks)] }
    }
}

/// The cases that were replayed together, and so carry one forecast.
fn jobs(record: &Record) -> Vec<Vec<usize>> {
    let mut jobs: Vec<(Option<&Job>, Vec<usize>)> = Vec::new();
    for (index, case) in record.cases.iter().enumerate() {
        let own = record.job(case);
        match jobs.iter_mut().find(|(job, _)| job.zip(own).is_some_and(|(a, b)| std::ptr::eq(a, b))) {
            Some((_, cases)) => cases.push(index),
            None => jobs.push((own, vec![index])),
        }
    }
    jobs.into_iter().map(|(_, cases)| cases).collect()
}
