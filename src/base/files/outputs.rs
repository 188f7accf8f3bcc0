//! The one place that decides whether an output may be written.
//!
//! A command claims all of its outputs before it writes any, and as far as it knows their names,
//! before its slow work. Only a claimed [`OutputFile`] can replace a file.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    fmt,
    fs::{self, File, Metadata},
    io::{self, Write},
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::{Component, Path, PathBuf},
};

use super::{is_standard, kind::Kind, print, read::has_ending, write};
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

/// As many links as Linux follows in one path.
const MOST_LINKS: usize = 40;

/// An output that may be written.
#[derive(Debug)]
pub struct OutputFile {
    /// As the user gave it.
    path: PathBuf,
    target: Target,
    /// `None` for a document that the command has read, and writes back.
    kind: Option<Kind>,
}

impl OutputFile {
    pub(super) fn new(path: &Path, kind: Option<Kind>) -> Result<Self> {
        let target = Target::of(path).map_err(|e| Error::writing(path, &e))?;
        Ok(Self { path: path.to_owned(), target, kind })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A stream has none, since any number of outputs can be added to it.
    pub(super) fn identity(&self) -> Option<Identity> {
        match &self.target {
            Target::Stream => None,
            Target::Stdout => Some(Identity::Stdout),
            Target::File(resolved) => Some(Identity::of_resolved(resolved)),
        }
    }

    /// Where it is on disk, unless it is a stream.
    pub fn resolved(&self) -> Option<&Path> {
        match &self.target {
            Target::File(resolved) => Some(resolved),
            Target::Stdout | Target::Stream => None,
        }
    }

    /// Whether writing it would replace a file.
    pub fn exists(&self) -> bool {
        self.resolved().is_some_and(Path::exists)
    }

    /// Why what is in the file now must not give way, in words that follow its name.
    pub(super) fn reason_to_keep(&self) -> Result<Option<&'static str>> {
        let (Some(kind), Some(resolved)) = (self.kind, self.resolved()) else { return Ok(None) };
        if !self.has_contents() {
            return Ok(None);
        }
        let is_own = kind.is_in(resolved).map_err(|e| Error::reading(&self.path, &e))?;
        Ok((!is_own).then_some(kind.why_kept()))
    }

    pub fn has_contents(&self) -> bool {
        self.resolved().and_then(|resolved| resolved.metadata().ok()).is_some_and(|file| file.len() > 0)
    }

    /// A file is written whole or not at all, and keeps its mode.
    pub fn write(&self, contents: &str) -> Result<()> {
        // The name may have been taken since it was claimed, as by the program that was recorded.
        if let Some(why) = self.reason_to_keep()? {
            return Err(Error::Input(format!("{self} {why}, so it is not replaced")));
        }
        let contents = self.encoded(contents);
        let written = match &self.target {
            Target::Stdout => return print(&contents),
            Target::Stream => File::options()
                .append(true)
                .open(&self.path)
                .and_then(|mut stream| stream.write_all(&contents)),
            Target::File(resolved) => write::replace(resolved, &contents),
        };
        written.map_err(|e| Error::writing(&self.path, &e))
    }

    /// Writes it unless that would replace a file, and says whether it did.
    pub fn create(&self, contents: &str) -> Result<bool> {
        match self.resolved() {
            Some(resolved) => write::create(resolved, &self.encoded(contents)),
            None => self.write(contents).map(|()| true),
        }
    }

    /// If the file has something other than `contents`, copies that to the first free `PATH.N.bak`.
    pub fn back_up(&self, contents: &str) -> Result<Option<PathBuf>> {
        let Some(resolved) = self.resolved().filter(|_| self.has_contents()) else { return Ok(None) };
        let old = fs::read(resolved).map_err(|e| Error::reading(&self.path, &e))?;
        if old == *self.encoded(contents) {
            return Ok(None);
        }
        write::create_beside(&self.path, "bak", &old).map(Some)
    }

    fn encoded<'a>(&self, contents: &'a str) -> Cow<'a, [u8]> {
        if self.kind.is_some() && has_ending(&self.path, "gz") {
            write::gzip(contents.as_bytes()).into()
        } else {
            contents.as_bytes().into()
        }
    }
}

impl fmt::Display for OutputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_standard(&self.path) { f.write_str("stdout") } else { self.path.display().fmt(f) }
    }
}

#[derive(Debug)]
enum Target {
    Stdout,
    /// A device, a pipe or the log that stderr goes to. It is added to, so nothing in it is lost.
    Stream,
    /// A file, by its resolved path.
    File(PathBuf),
}

impl Target {
    fn of(path: &Path) -> io::Result<Self> {
        if is_standard(path) {
            return Ok(Self::Stdout);
        }
        if let Ok(metadata) = path.metadata() {
            let identity = Some(Identity::existing(&metadata));
            if metadata.is_file() && identity == Identity::of_stream(io::stdout()) {
                return Ok(Self::Stdout);
            }
            if !metadata.is_dir() && (!metadata.is_file() || identity == Identity::of_stream(io::stderr())) {
                return Ok(Self::Stream);
            }
        }
        let mut links_left = MOST_LINKS;
        let resolved = resolve(path, &mut links_left)?;
        if resolved.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        Ok(Self::File(resolved))
    }
}

/// The absolute path with no link, `.` or `..` in it. Unlike `canonicalize`, it needs none of it to exist.
fn resolve(path: &Path, links_left: &mut usize) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if let Ok(target) = resolved.read_link() {
            if *links_left == 0 {
                return Err(io::Error::new(io::ErrorKind::NotFound, "its links go round in a circle"));
            }
            *links_left -= 1;
            resolved.pop();
            resolved = resolve(&resolved.join(target), links_left)?;
        }
    }
    Ok(resolved)
}

/// What two names have in common if they name one file. It holds no descriptor, because a command can
/// have more outputs than a process may open, and opening a named pipe waits for its other end.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    Stdout,
    Existing { device: u64, inode: u64 },
    Future(PathBuf),
}

impl Identity {
    pub fn existing(metadata: &Metadata) -> Self {
        Self::Existing { device: metadata.dev(), inode: metadata.ino() }
    }

    pub fn of_resolved(path: &Path) -> Self {
        path.metadata().map_or_else(|_| Self::Future(path.to_owned()), |metadata| Self::existing(&metadata))
    }

    pub fn of_stream(stream: impl AsFd) -> Option<Self> {
        let file = File::from(stream.as_fd().try_clone_to_owned().ok()?);
        Some(Self::existing(&file.metadata().ok()?))
    }

    pub fn of_input(path: &Path) -> Option<Self> {
        if is_standard(path) {
            return Self::of_stream(io::stdin());
        }
        Some(Self::existing(&path.metadata().ok()?))
    }
}

/// Whether two inputs are one file.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    Identity::of_input(a).is_some_and(|a| Some(a) == Identity::of_input(b))
}
