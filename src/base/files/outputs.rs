//! The one place that decides whether an output may be written.
//!
//! A command claims all of its outputs before it writes any, and as far as it knows their names,
//! before its slow work. Only a claimed [`OutputFile`] can replace a file.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
};

use super::{
    identity::Identity, kind::Kind, output_file::OutputFile, read::has_ending, standard::is_standard, write,
};
use crate::base::error::{Error, Result};

/// A name with one of these promises a packing that is not written.
const UNWRITTEN_ENDINGS: [&str; 6] = ["bz2", "lz4", "tgz", "xz", "zip", "zst"];

/// The inputs and outputs of one command. An output's `owner` is its flag, or other words for it.
#[derive(Default)]
pub struct Outputs {
    /// With what to say of each.
    inputs: HashMap<Identity, &'static str>,
    owners: HashMap<Identity, String>,
    /// The folders that outputs are in, with the owner of one such output.
    folders: HashMap<PathBuf, String>,
    writable: HashSet<PathBuf>,
}

impl Outputs {
    /// Keeps every output from an input, whatever that holds. `why` follows its name in the refusal.
    pub fn protect(&mut self, input: &Path, why: &'static str) {
        if let Some(identity) = Identity::of_input(input) {
            self.inputs.insert(identity, why);
        }
    }

    /// Claims `path`, which may be free, empty, or concbench's own earlier file of this kind.
    pub fn claim(&mut self, owner: &str, path: &Path, kind: Kind) -> Result<OutputFile> {
        let file = OutputFile::new(path, Some(kind))?;
        if let Some(why) = self.as_input(&file) {
            return Err(Error::Input(format!("{file} {why}: {owner} must write to another file")));
        }
        if let Some(why) = file.reason_to_keep()? {
            return Err(Error::Input(format!(
                "{file} {why}, so {owner} does not replace it: remove it, or choose another name"
            )));
        }
        if let Some(ending) = UNWRITTEN_ENDINGS.iter().find(|ending| has_ending(path, ending)) {
            return Err(Error::Input(format!(
                "{owner} cannot write a .{ending} file: end the name with .gz"
            )));
        }
        self.take(owner, &file)?;
        self.check_writable(&file)?;
        Ok(file)
    }

    /// What was said of the input that `file` is, if it is one.
    fn as_input(&self, file: &OutputFile) -> Option<&'static str> {
        let on_disk = file.resolved().unwrap_or(file.path());
        if is_standard(file.path()) || !on_disk.is_file() {
            return None;
        }
        self.inputs.get(&Identity::of_resolved(on_disk)).copied()
    }

    /// Claims the file of a flag, if the flag was given.
    pub fn optional(&mut self, flag: &str, path: Option<&Path>, kind: Kind) -> Result<Option<OutputFile>> {
        path.map(|path| self.claim(flag, path, kind)).transpose()
    }

    /// Claims a file in the folder of a flag. The folder `-` is stdout, which has room for one file.
    pub fn claim_in(&mut self, flag: &str, folder: &Path, name: &str, kind: Kind) -> Result<OutputFile> {
        if !is_standard(folder) {
            return self.claim(flag, &folder.join(name), kind);
        }
        if self.flag_with_stdout() == Some(flag) {
            return Err(Error::Input(format!("{flag} has several files to write: give it a folder, not -")));
        }
        self.claim(flag, folder, kind)
    }

    /// Claims a document that the command has read, and writes back with its changes.
    pub fn claim_to_edit(&mut self, owner: &str, path: &Path) -> Result<OutputFile> {
        let file = OutputFile::new(path, None)?;
        self.take(owner, &file)?;
        self.check_writable(&file)?;
        Ok(file)
    }

    /// Claims a folder for files whose names are not known yet.
    pub fn claim_folder(&mut self, owner: &str, folder: &Path) -> Result<()> {
        let file = OutputFile::new(&folder.join("*.json"), None)?;
        self.take(owner, &file)?;
        self.check_writable(&file)
    }

    /// Keeps the other outputs from one that is not written this time.
    pub fn keep(&mut self, owner: &str, path: &Path) -> Result<()> {
        self.take(owner, &OutputFile::new(path, None)?)
    }

    pub fn flag_with_stdout(&self) -> Option<&str> {
        self.owners.get(&Identity::Stdout).map(String::as_str)
    }

    /// Makes sure that no other output is this file, or is inside it, or is a folder of it.
    fn take(&mut self, owner: &str, file: &OutputFile) -> Result<()> {
        let Some(identity) = file.identity() else { return Ok(()) };
        let earlier_owner = self.owners.insert(identity, owner.to_owned());
        if let Some(other) = earlier_owner {
            return Err(Error::Input(format!("{other} and {owner} name the same file, {file}")));
        }
        let Some(resolved) = file.resolved() else { return Ok(()) };
        if let Some(other) = self.folders.get(resolved) {
            return Err(Error::Input(format!("{file} is a folder for {other}, and a file for {owner}")));
        }
        for folder in resolved.ancestors().skip(1) {
            if let Some(other) = self.owners.get(&Identity::Future(folder.to_owned())) {
                return Err(Error::Input(format!("{owner} writes {file} inside what is a file for {other}")));
            }
            self.folders.entry(folder.to_owned()).or_insert_with(|| owner.to_owned());
        }
        Ok(())
    }

    /// Tries the nearest folder that exists, so that a mistyped path is found before the work is done.
    fn check_writable(&mut self, file: &OutputFile) -> Result<()> {
        let Some(resolved) = file.resolved() else { return Ok(()) };
        let Some(folder) = resolved.ancestors().skip(1).find(|folder| folder.exists()) else { return Ok(()) };
        if self.writable.contains(folder) {
            return Ok(());
        }
        if let Err(error) = write::try_folder(folder) {
            // The error's own text would name the temporary file.
            let why = format!("no file can be made in {}: {}", folder.display(), error.kind());
            return Err(Error::writing(file.path(), &io::Error::new(error.kind(), why)));
        }
        self.writable.insert(folder.to_owned());
        Ok(())
    }
}
