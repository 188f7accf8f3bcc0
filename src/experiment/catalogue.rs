//! Finding experiments: the embedded ones by name, and the user's own by path.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::{limits, source::Source, types::Experiment, user_kernels::Ending};
use crate::base::{
    error::{Error, Result, Suggestion, suggest},
    files,
};

/// The name and the text of each file in `experiments/`.
const EMBEDDED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));

fn embedded((name, text): &(&str, &str)) -> Result<Experiment> {
    Experiment::parse(name, Source::new(format!("{name}.toml"), *text))
}

pub fn all() -> Result<Vec<Experiment>> {
    EMBEDDED.iter().map(embedded).collect()
}

/// Whether this is one of the embedded experiments, unchanged.
pub fn has(experiment: &Experiment) -> bool {
    EMBEDDED.contains(&(&experiment.name, &experiment.source.text))
}

/// The same, under any name.
pub fn has_text(experiment: &Experiment) -> bool {
    EMBEDDED.iter().any(|(_, text)| *text == experiment.source.text)
}

/// The experiments that `target` names: a file, a folder of files, or one of the catalogue.
pub fn find(target: &Path) -> Result<Vec<Experiment>> {
    if files::is_standard(target) {
        return Ok(vec![load(target)?]);
    }
    if target.is_dir() {
        let paths = toml_files(target)?;
        if !paths.is_empty() {
            return paths.iter().map(|path| load(path)).collect();
        }
    }

    // A folder with no experiments, or a file such as a program, does not hide the catalogue's name.
    if let Some(entry) = EMBEDDED.iter().find(|(name, _)| Path::new(name) == target) {
        return Ok(vec![embedded(entry)?]);
    }
    if target.is_dir() {
        return Err(Error::Input(format!("{} holds no .toml file", target.display())));
    }
    if !target.exists() {
        return Err(not_found(target));
    }
    Ok(vec![load(target)?])
}

/// The `.toml` files in the folders beneath `target`, which [`find`] does not take.
pub fn beneath(target: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut unread = if files::is_standard(target) { Vec::new() } else { vec![target.to_owned()] };
    while let Some(folder) = unread.pop() {
        // A link may lead back up.
        if !folder.canonicalize().is_ok_and(|resolved| seen.insert(resolved)) {
            continue;
        }
        for path in visible_paths(&folder).unwrap_or_default() {
            if path.is_dir() {
                unread.push(path);
            } else if folder != target && files::has_ending(&path, "toml") {
                found.push(path);
            }
        }
    }
    found.sort();
    found
}

fn toml_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = visible_paths(folder)?;
    paths.retain(|path| files::has_ending(path, "toml") && !path.is_dir());
    Ok(paths)
}

/// In order of name, and without hidden files, which editors and archives leave behind.
fn visible_paths(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = folder.read_dir().map_err(|error| Error::reading(folder, &error))?;
    let mut paths = Vec::new();
    for entry in listing.flatten() {
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn not_found(target: &Path) -> Error {
    let stem = target.file_stem().unwrap_or_default().to_string_lossy();
    let help = match suggest(&stem, EMBEDDED.iter().map(|(name, _)| *name)) {
        nearest @ Suggestion::Nearest(_) => nearest.to_string(),
        Suggestion::Choices(_) | Suggestion::NoneDefined => "`concbench list` shows the catalogue".to_owned(),
    };
    Error::Input(format!("no file or catalogue experiment is named {}: {help}", target.display()))
}

fn load(path: &Path) -> Result<Experiment> {
    if Ending::of(path).is_some() {
        return Err(Error::Input(format!(
            "{} is a kernel's file: give a .toml experiment that names it as the `file` of a kernel with \
             `kind = \"custom\"`",
            path.display()
        )));
    }
    let text = files::read_text(path, limits::FILE_BYTES)?;
    let name = files::named(path).file_stem().unwrap_or_default().to_string_lossy();
    let mut experiment = Experiment::parse(&name, Source::new(path.display().to_string(), text))?;
    experiment.files.folder = path.parent().unwrap_or(path).to_owned();
    Ok(experiment)
}
