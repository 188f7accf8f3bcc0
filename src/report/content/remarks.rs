//! The reasons, warnings and notes beneath a record's tables.

use std::{collections::HashMap, fmt};

use super::cases::{labels, reading_order};
use crate::{
    base::units::count,
    hardware::variables::effect_of,
    report::text::some_of,
    results::{Record, Status},
};

/// A note that more cases than this share gives their number in place of their names.
const MOST_NAMED_IN_NOTE: usize = 4;
/// No more remarks of a kind are told that are about only some of a job's ranks.
const MOST_OF_SOME_RANKS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    /// Why a case has this status.
    Reason(Status),
    Warning,
    /// A note that says which part of a trace the figures are of.
    Window,
    Note,
}

impl Kind {
    fn rank(self) -> u8 {
        match self {
            Self::Reason(_) => 0,
            Self::Warning => 1,
            Self::Window => 2,
            Self::Note => 3,
        }
    }
}

pub struct Remark {
    kind: Kind,
    /// The cases that it is about, unless that is all of them.
    cases: Option<String>,
    text: String,
}

impl Remark {
    fn warning(cases: Option<String>, text: String) -> Self {
        Self { kind: Kind::Warning, cases, text }
    }

    pub fn casts_doubt(&self) -> bool {
        matches!(self.kind, Kind::Reason(_) | Kind::Warning)
    }

    /// Whether the figures would be misread without it.
    pub fn is_essential(&self) -> bool {
        self.kind != Kind::Note
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Reason(status) => write!(f, "{status}")?,
            Kind::Warning => write!(f, "warning")?,
            Kind::Window | Kind::Note => write!(f, "note")?,
        }
        if let Some(cases) = &self.cases {
            write!(f, " ({cases})")?;
        }
        write!(f, ": {}", self.text)
    }
}

/// What casts doubt on the record, and then what its cases have to say.
pub fn remarks(record: &Record) -> Vec<Remark> {
    let labels = labels(record);
    let mut remarks = record_warnings(record, &labels);
    let mut of_some = HashMap::<Kind, usize>::new();
    for SharedRemark { kind, text, labels } in case_remarks(record, &labels) {
        let cases = if labels.len() == record.cases.len() {
            None
        } else if !record.jobs.is_empty() {
            // Each of a thousand ranks may say the same thing with a figure of its own.
            let seen = of_some.entry(kind).or_default();
            *seen += 1;
            if *seen > MOST_OF_SOME_RANKS {
                continue;
            }
            Some(some_of(labels.into_iter()))
        } else if kind == Kind::Note && labels.len() > MOST_NAMED_IN_NOTE {
            Some(count(labels.len(), "case"))
        } else {
            Some(labels.join(", "))
        };
        remarks.push(Remark { kind, cases, text: text.to_owned() });
    }
    for kind in [Kind::Warning, Kind::Note] {
        if let Some(&seen) = of_some.get(&kind).filter(|&&seen| seen > MOST_OF_SOME_RANKS) {
            let more = seen - MOST_OF_SOME_RANKS;
            let text = format!("and {more} more about single devices, which --format json has");
            remarks.insert(
                remarks.partition_point(|remark| remark.kind.rank() <= kind.rank()),
                Remark { kind, cases: None, text },
            );
        }
    }
    remarks
}

fn record_warnings(record: &Record, labels: &[String]) -> Vec<Remark> {
    let mut warnings = Vec::new();
    if let Some(shortfall) = record.shortfall() {
        warnings.push(Remark::warning(None, format!("the run was {shortfall}")));
    }
    for (case, label) in record.cases.iter().zip(labels) {
        if let Some(packed) = &case.trace
            && let Err(why) = packed.get()
        {
            warnings.push(Remark::warning(Some(label.clone()), format!("its saved trace {why}")));
        }
    }
    for (name, value) in &record.provenance.variables {
        if effect_of(name).is_some() {
            warnings.push(Remark::warning(None, format!("every case inherited {name}={value}")));
        }
    }
    warnings
}

/// A text, and the labels of the cases that have it.
struct SharedRemark<'a> {
    kind: Kind,
    text: &'a str,
    labels: Vec<&'a str>,
}

/// Each distinct remark of the cases: reasons, then warnings, then notes.
fn case_remarks<'a>(record: &'a Record, labels: &'a [String]) -> Vec<SharedRemark<'a>> {
    let mut remarks: Vec<SharedRemark<'_>> = Vec::new();
    let mut positions = HashMap::new();
    for index in reading_order(record) {
        let case = &record.cases[index];
        let lists = [
            (Kind::Reason(case.status), &case.reasons),
            (Kind::Warning, &case.warnings),
            (Kind::Note, &case.notes),
        ];
        for (kind, texts) in lists {
            // That is told beside the answer.
            let caveat = record.job(case).and_then(|job| job.caveat.as_ref());
            for text in texts.iter().filter(|&text| Some(text) != caveat) {
                let kind = if case.window.as_ref() == Some(text) { Kind::Window } else { kind };
                let position = *positions.entry((kind, text)).or_insert(remarks.len());
                if position == remarks.len() {
                    remarks.push(SharedRemark { kind, text, labels: Vec::new() });
                }
                remarks[position].labels.push(&labels[index]);
            }
        }
    }
    remarks.sort_by_key(|remark| remark.kind.rank());
    remarks
}
