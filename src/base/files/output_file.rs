//! An output: where its name leads, and writing to it.

use std::{
    borrow::Cow,
    fmt,
    fs::{self, File},
    io::{self, Write},
    path::{Component, Path, PathBuf},
};

use super::{
    identity::Identity,
    kind::Kind,
    read::has_ending,
    standard::{is_standard, print},
    write,
};
use crate::base::error::{Error, Result};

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
