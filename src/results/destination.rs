//! Where one run saves its records, and when they may replace earlier ones.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{CaseResult, Origin, Record, Status, json::to_json, store};
use crate::base::{
    error::{Error, Result},
    files::{self, Kind, OutputFile, Outputs},
    os,
};

/// A save writes the whole record, so after one the run goes on for this many times as long before the
/// next. Saving then takes a fixed share of the run, however many points the sweep has.
const RUNNING_PER_SAVING: u32 = 10;
/// How long a prediction may take to be saved after Ctrl-C. A measurement is always saved.
const SAVING_GRACE: Duration = Duration::from_secs(1);

/// The default saves nothing.
#[derive(Default)]
pub struct Destination {
    /// The folder that the user gave, and the one that is used.
    asked: PathBuf,
    folder: PathBuf,
    /// By experiment.
    slots: HashMap<String, Slot>,
    /// Until then, progress is not saved.
    next_save: Option<Instant>,
    /// Ctrl-C came during a save that took too long to wait for.
    has_given_up: bool,
}

fn file_name(record: &Record) -> String {
    let name = &record.experiment.name;
    // Readers pass over hidden files.
    if name.starts_with('.') { format!("_{name}.json") } else { format!("{name}.json") }
}

/// Saves records in a folder that was made for them.
pub fn create_all(folder: &Path, records: &[Record]) -> Result<()> {
    for record in records {
        files::create(&folder.join(file_name(record)), to_json(record).as_bytes())?;
    }
    Ok(())
}

impl Destination {
    /// Claims a file for each of `empty`, the records before their first case. If `folder` has one
    /// of them already, from an earlier run or one beside this, it takes `run-2` in it, and so on.
    pub fn claim(folder: &Path, empty: &[Record], overwrite: bool, outputs: &mut Outputs) -> Result<Self> {
        let mut this = Self::default();
        this.asked = folder.to_owned();
        this.folder = folder.to_owned();
        if overwrite || files::is_standard(folder) {
            this.claim_to_overwrite(empty, outputs)?;
            return Ok(this);
        }
        fs::create_dir_all(folder).map_err(|e| Error::writing(folder, &e))?;
        while !this.claim_new(empty, outputs)? {
            this.release();
            this.folder = create_run_folder(folder)?;
        }
        Ok(this)
    }

    /// Gives `false` if one of the names is taken.
    fn claim_new(&mut self, empty: &[Record], outputs: &mut Outputs) -> Result<bool> {
        for record in empty {
            let path = self.folder.join(file_name(record));
            // Making the file comes first: it is what settles a race with another run.
            if !files::create(&path, to_json(record).as_bytes())? {
                *outputs = Outputs::default();
                return Ok(false);
            }
            self.add(record, outputs.claim(FLAG, &path, Kind::Record)?, true);
        }
        Ok(true)
    }

    fn claim_to_overwrite(&mut self, empty: &[Record], outputs: &mut Outputs) -> Result<()> {
        let mut claimed = Vec::new();
        for record in empty {
            let file = outputs.claim_in(FLAG, &self.folder, &file_name(record), Kind::Record)?;
            replaceable(&file, record)?;
            claimed.push(file);
        }
        for (record, file) in empty.iter().zip(claimed) {
            let is_new = file.resolved().is_some() && file.create(&to_json(record))?;
            self.add(record, file, is_new);
        }
        Ok(())
    }

    fn add(&mut self, record: &Record, file: OutputFile, is_new: bool) {
        let position = self.slots.len();
        let slot = Slot { file, is_new, part: None, saved: 0, planned: record.planned_progress(), position };
        self.slots.insert(record.experiment.name.clone(), slot);
    }

    /// Removes the files that were made to claim their names, and have no results.
    fn release(&mut self) {
        for (_, slot) in self.slots.drain() {
            if slot.is_placeholder() {
                remove(&slot.file);
            }
        }
    }

    /// A run that stops between two experiments would look whole. The next one's empty record stays, to
    /// show that it is not.
    fn keep_mark_of_early_stop(&mut self) {
        let saved: Vec<&Slot> = self.slots.values().filter(|slot| slot.saved > 0).collect();
        let looks_whole = !saved.is_empty() && saved.iter().all(|slot| slot.saved >= slot.planned);
        let not_begun = self.slots.iter().filter(|(_, slot)| slot.is_placeholder());
        let next = not_begun.min_by_key(|(_, slot)| slot.position).map(|(name, _)| name.clone());
        if looks_whole && let Some(name) = next {
            self.slots.remove(&name);
        }
    }

    /// Saves the cases so far, if it is time to, so that they outlast a process that is killed.
    pub fn save_progress(&mut self, record: &Arc<Record>) -> Result<()> {
        let start = Instant::now();
        let is_due = self.next_save.is_none_or(|time| start >= time);
        let is_on_disk =
            self.slots.get(&record.experiment.name).is_some_and(|slot| slot.file.resolved().is_some());
        if is_due && is_on_disk && !record.is_complete() {
            self.save(record)?;
            self.next_save = Some(Instant::now() + start.elapsed() * RUNNING_PER_SAVING);
        }
        Ok(())
    }

    /// Saves a record that will get no more cases.
    pub fn finish(&mut self, record: &Arc<Record>) -> Result<()> {
        self.next_save = None;
        self.save(record)
    }

    fn save(&mut self, record: &Arc<Record>) -> Result<()> {
        let Some(slot) = self.slots.get_mut(&record.experiment.name) else { return Ok(()) };
        if record.progress() == slot.saved || self.has_given_up {
            return Ok(());
        }
        let json = if record.origin == Origin::Predicted {
            let record = Arc::clone(record);
            os::interruptible(SAVING_GRACE, move || to_json(&record))
        } else {
            Some(to_json(record))
        };
        match json {
            Some(json) => slot.write(record, &json)?,
            None => self.has_given_up = true,
        }
        Ok(())
    }

    /// Whether all that a record has is saved.
    pub fn has_saved(&self, record: &Record) -> bool {
        self.slots.get(&record.experiment.name).is_some_and(|slot| slot.saved == record.progress())
    }

    /// Where the results are, for the user.
    pub fn summary(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for Slot { file, part, .. } in self.slots.values() {
            if let Some(part) = part {
                lines.push(format!(
                    "{file} is kept, since this run of it is not whole; what ran is in {part}"
                ));
            }
        }
        lines.sort();
        let is_saved = self.slots.values().any(|slot| slot.saved > 0 && slot.part.is_none());
        if is_saved && !files::is_standard(&self.folder) {
            let beside = ", beside the earlier results (--overwrite replaces those)";
            let moved = if self.folder == self.asked { "" } else { beside };
            lines.push(format!("saved in {}{moved}", self.folder.display()));
        }
        lines
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        self.keep_mark_of_early_stop();
        self.release();
    }
}

/// Makes the first of `run-2`, `run-3` and so on that is free.
fn create_run_folder(parent: &Path) -> Result<PathBuf> {
    let mut number = 2;
    loop {
        let folder = parent.join(format!("run-{number}"));
        match fs::create_dir(&folder) {
            Ok(()) => return Ok(folder),
            Err(e) if e.kind() == io::ErrorKind::AlreadyExists => number += 1,
            Err(e) => return Err(Error::writing(&folder, &e)),
        }
    }
}

const FLAG: &str = "--out";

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
fn replaceable(file: &OutputFile, new: &Record) -> Result<Option<Record>> {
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
