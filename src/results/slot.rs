//! The file that one experiment of a run is saved in, and when it may replace earlier results.

use std::{collections::HashSet, fs};

use super::{CaseResult, Origin, Record, Status, store};
use crate::base::{
    error::{Error, Result},
    files::{self, Kind, OutputFile, Outputs},
};

pub const FLAG: &str = "--out";

/// The file of one experiment.
pub struct Slot {
    pub file: OutputFile,
    /// This run made the file, to claim its name. Otherwise only a whole record is written to it.
    pub is_new: bool,
    /// Where part of a record is kept, beside the earlier one that it must not replace.
    pub part: Option<OutputFile>,
    /// The record's progress when it was last saved, in either place, and what that will come to.
    pub saved: usize,
    pub planned: usize,
    /// Its place in the run.
    pub position: usize,
}

impl Slot {
    /// Whether the file was made only to claim its name, and has no results.
    pub fn is_placeholder(&self) -> bool {
        self.is_new && self.saved == 0
    }

    pub fn write(&mut self, record: &Record, json: &str) -> Result<()> {
        if self.is_new || !self.file.exists() {
            self.file.write(json)?;
        } else if self.gives_way_to(record) {
            self.file.write(json)?;
            if let Some(part) = self.part.take() {
                remove(&part);
            }
        } else if let Some(part) = &self.part {
            part.write(json)?;
        } else {
            let path = files::create_beside(self.file.path(), "part", json.as_bytes())?;
            self.part = Some(Outputs::default().claim(FLAG, &path, Kind::Record)?);
        }
        self.saved = record.progress();
        Ok(())
    }

    fn gives_way_to(&self, record: &Record) -> bool {
        if !record.is_complete() {
            return false;
        }
        // It is read again, because another run may have saved a measurement here since it was claimed.
        match replaceable(&self.file, record) {
            Ok(Some(old)) => !falls_short(record, &old),
            Ok(None) => true,
            Err(_) => false,
        }
    }
}

/// Whether a run that got to its end is still only a part: a case of `old` failed in it, or none ran.
fn falls_short(new: &Record, old: &Record) -> bool {
    let ran_before: HashSet<String> =
        old.cases.iter().filter(|case| case.summary.is_some()).map(CaseResult::label).collect();
    let mut failed = new.cases.iter().filter(|case| case.status == Status::Failed);
    let none_ran = new.cases.iter().all(|case| case.summary.is_none());
    failed.any(|case| ran_before.contains(&case.label())) || (none_ran && !ran_before.is_empty())
}

/// The record in `file`, if it has one, which `new` may replace. A measurement gives way only to a
/// measurement of the same experiment.
pub fn replaceable(file: &OutputFile, new: &Record) -> Result<Option<Record>> {
    let Some(path) = file.resolved().filter(|path| path.exists()) else { return Ok(None) };
    if !Kind::Record.is_in(path).map_err(|e| Error::reading(file.path(), &e))? {
        return Ok(None);
    }
    let why = match store::read(path) {
        Ok(Some(old)) if old.origin == Origin::Predicted => return Ok(Some(old)),
        Ok(Some(_)) if new.origin == Origin::Predicted => {
            "holds a measurement, which a prediction never replaces".to_owned()
        }
        Ok(Some(old)) if old.experiment.name != new.experiment.name => {
            format!("holds a measurement of another experiment, {}", old.experiment.name.escape_debug())
        }
        Ok(Some(old)) => return Ok(Some(old)),
        Ok(None) | Err(_) => "holds saved results that are damaged or in a newer format".to_owned(),
    };
    Err(Error::Input(format!("{file} {why}: give {FLAG} another folder, or remove the file")))
}

pub fn remove(file: &OutputFile) {
    if let Some(path) = file.resolved() {
        let _ = fs::remove_file(path);
    }
}
