//! Where one run saves its records.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Origin, Record,
    json::to_json,
    slot::{FLAG, Slot, remove, replaceable},
};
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
