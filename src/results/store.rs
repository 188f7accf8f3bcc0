//! Folders of records: `NAME.json` for each experiment. One folder is one result set.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::IgnoredAny};

use super::{FORMAT, Record, newer};
use crate::base::{
    error::{Error, Result},
    files::{self, Kind, has_ending},
    units::GIB,
};

pub const LARGEST_RECORD_BYTES: u64 = 4 * GIB;
/// Deep enough for any layout of results, and a stop for a link that leads back up.
const DEEPEST_FOLDER: usize = 8;

#[derive(Debug, Clone)]
pub struct ResultSet {
    pub folder: PathBuf,
    pub records: Vec<Record>,
}

impl ResultSet {
    /// The path that it was read from, however that was spelled.
    pub fn home(&self) -> PathBuf {
        resolved(&self.folder)
    }
}

#[derive(Default)]
pub struct Found {
    pub sets: Vec<ResultSet>,
    pub unread: Vec<Unread>,
}

/// What a folder has where results would be expected.
pub enum Unread {
    Gzipped(PathBuf),
    BrokenLink(PathBuf),
    /// In a folder of sets, as a machine that failed leaves it.
    EmptyFolder(PathBuf),
}

impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gzipped(path) => write!(f, "{} is gzipped, and is left out: unpack it", path.display()),
            Self::BrokenLink(path) => write!(f, "{} is a link to nothing, and is left out", path.display()),
            Self::EmptyFolder(path) => write!(f, "{} holds no results, and is left out", path.display()),
        }
    }
}

pub(super) fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Reads one file. Gives `None` for JSON that is not a record, such as a report beside them.
pub(super) fn read(path: &Path) -> Result<Option<Record>> {
    parse(path, &files::read_bytes(path, LARGEST_RECORD_BYTES)?)
}

fn parse(path: &Path, bytes: &[u8]) -> Result<Option<Record>> {
    let text = files::decode_text(path, bytes)?;
    let Some(format) = format_of(&text).map_err(|e| corrupt(path, &e))? else { return Ok(None) };
    if format > FORMAT.into() {
        return Err(Error::Input(format!(
            "{} has format {format}, from a newer concbench; this one reads up to {FORMAT}. Upgrade to open it",
            path.display()
        )));
    }
    match serde_json::from_str(&text) {
        Ok(record) => Ok(Some(record)),
        Err(error) => newer::read(&text).map(Some).ok_or_else(|| corrupt(path, &error)),
    }
}

/// The version of the format, or `None` for JSON that is not a record.
fn format_of(text: &str) -> serde_json::Result<Option<u64>> {
    #[derive(Deserialize)]
    struct Head {
        concbench_format: Option<u64>,
    }
    if text.trim_start().starts_with('[') {
        serde_json::from_str::<IgnoredAny>(text)?;
        return Ok(None);
    }
    Ok(serde_json::from_str::<Head>(text)?.concbench_format)
}

fn corrupt(path: &Path, error: &serde_json::Error) -> Error {
    Error::Input(format!("{} is corrupt, or is not a results file: {error}", path.display()))
}

/// Every result set at or under `path`, which may also be one record's file.
pub fn load(path: &Path) -> Result<Vec<ResultSet>> {
    let sets = search(path)?.sets;
    if sets.is_empty() { Err(no_results(path)) } else { Ok(sets) }
}

/// The same, with what was passed over. A folder may have no set.
pub fn search(path: &Path) -> Result<Found> {
    if !path.is_dir() || files::is_standard(path) {
        let set = set_of_file(path, &files::read_bytes(path, LARGEST_RECORD_BYTES)?)?;
        return Ok(Found { sets: vec![set], unread: Vec::new() });
    }
    let mut found = Found::default();
    walk(path, DEEPEST_FOLDER, false, &mut found)?;
    Ok(found)
}

/// The set of one record, from the bytes that were read from `path`.
pub fn set_of_file(path: &Path, bytes: &[u8]) -> Result<ResultSet> {
    let record = if Kind::Record.recognizes(bytes) { parse(path, bytes)? } else { None };
    Ok(ResultSet { folder: path.to_owned(), records: vec![record.ok_or_else(|| no_results(path))?] })
}

pub fn no_results(path: &Path) -> Error {
    Error::Input(format!(
        "{} holds no results: `concbench run --out DIR` saves them, and `concbench analyze` reads a trace",
        path.display()
    ))
}

/// A folder inside a set is the user's own business, and need hold no results.
fn walk(folder: &Path, levels_left: usize, is_in_set: bool, found: &mut Found) -> Result<()> {
    let paths = visible_paths(folder)?;
    let mut records = Vec::new();
    for path in &paths {
        if has_ending(path, "json") && path.is_file() {
            records.extend(read(path)?);
        } else if has_ending(path, "json") && !path.exists() {
            found.unread.push(Unread::BrokenLink(path.clone()));
        } else if has_ending(path, "gz") && path.is_file() && Kind::Record.is_in(path).unwrap_or(false) {
            found.unread.push(Unread::Gzipped(path.clone()));
        }
    }
    let is_in_set = is_in_set || !records.is_empty();
    if !records.is_empty() {
        found.sets.push(ResultSet { folder: folder.to_owned(), records });
    }

    for path in paths.into_iter().filter(|path| levels_left > 0 && path.is_dir()) {
        let sets_before = found.sets.len();
        walk(&path, levels_left - 1, is_in_set, found)?;
        if !is_in_set && found.sets.len() == sets_before {
            found.unread.push(Unread::EmptyFolder(path));
        }
    }
    Ok(())
}

fn visible_paths(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir().map_err(|e| Error::reading(folder, &e))?.flatten() {
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort_by_cached_key(|path| NaturalOrder::of(path));
    Ok(paths)
}

/// Sorts `run-2` before `run-10`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NaturalOrder {
    before_number: String,
    length: usize,
    whole: String,
}

impl NaturalOrder {
    fn of(path: &Path) -> Self {
        let whole = path.to_string_lossy().into_owned();
        let before_number = whole.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        Self { before_number, length: whole.len(), whole }
    }
}

/// The set that the files of one folder are joining.
struct Joining {
    index: usize,
    experiments: HashSet<String>,
}

/// Makes one set of the files from one folder. A set holds an experiment once, so a second file of
/// the same experiment begins another. A file that stays alone keeps its own path.
pub fn join_siblings(sets: impl IntoIterator<Item = ResultSet>) -> Vec<ResultSet> {
    let mut joined: Vec<ResultSet> = Vec::new();
    let mut open_in: HashMap<PathBuf, Joining> = HashMap::new();
    for set in sets {
        if !set.folder.is_file() {
            joined.push(set);
            continue;
        }
        let parent = set.folder.parent().filter(|parent| !parent.as_os_str().is_empty());
        let folder = parent.unwrap_or(Path::new(".")).to_owned();
        let experiment = set.records[0].experiment.name.clone();
        match open_in.get_mut(&resolved(&folder)) {
            Some(open) if !open.experiments.contains(&experiment) => {
                open.experiments.insert(experiment);
                joined[open.index].folder = folder;
                joined[open.index].records.extend(set.records);
            }
            _ => {
                let open = Joining { index: joined.len(), experiments: HashSet::from([experiment]) };
                open_in.insert(resolved(&folder), open);
                joined.push(set);
            }
        }
    }
    joined
}
