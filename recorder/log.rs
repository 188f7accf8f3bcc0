//! A process's log: one record a line, as docs/recorder.md describes.

use std::{
    env,
    ffi::OsStr,
    fmt::{self, Write as _},
    fs::{self, File},
    io::{self, Write as _},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::atomic::Ordering::Relaxed,
};

use crate::{
    demangle::demangle,
    journal::{Call, Definition, Entry, Journal, Thread},
    os::{self, lock},
};

pub struct Log {
    path: PathBuf,
    /// The lines that are not in the file yet.
    pending: String,
    /// Swapped with a thread's entries, so that the thread does not have to grow a new list.
    spare: Vec<Entry>,
    pub bytes_written: usize,
}

/// A number, or `-`.
struct Optional<T>(Option<T>);

impl<T: fmt::Display> fmt::Display for Optional<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(f),
            None => f.write_str("-"),
        }
    }
}

impl Log {
    pub fn new(folder: &Path) -> Self {
        let process = std::process::id();
        // A process keeps its id across `exec`, and ids come round again.
        let path = folder.join(format!("{process}-{}.log", os::now()));
        Self { path, pending: format!("process {process}\n"), spare: Vec::new(), bytes_written: 0 }
    }

    pub fn line(&mut self, line: fmt::Arguments<'_>) {
        let _ = writeln!(self.pending, "{line}");
    }

    pub fn dropped(&mut self, count: u64) {
        if count > 0 {
            self.line(format_args!("dropped {count}"));
        }
    }

    /// Takes what the program's threads have noted.
    pub fn drain(&mut self, journal: &Journal) {
        for thread in journal.threads_to_write() {
            self.drain_thread(&thread);
        }
        self.drain_thread(&journal.shared);
        if journal.has_seen_profiler.swap(false, Relaxed) {
            self.line(format_args!("profiler"));
        }
        self.dropped(journal.dropped.swap(0, Relaxed));
    }

    fn drain_thread(&mut self, thread: &Thread) {
        let mut entries = std::mem::take(&mut self.spare);
        std::mem::swap(&mut entries, &mut lock(&thread.entries));
        for entry in entries.drain(..) {
            self.entry(thread.id, entry);
        }
        self.spare = entries;
        self.dropped(thread.dropped.swap(0, Relaxed));
    }

    fn entry(&mut self, thread: u32, entry: Entry) {
        match entry {
            Entry::Call(Call { start, end, correlation, function, site, own, is_captured }) => {
                let word = if is_captured { "captured" } else { "call" };
                let length = end - start;
                self.line(format_args!(
                    "{word} {start} {length} {thread} {correlation} {function} {site} {own}"
                ));
            }
            Entry::Order { correlation, is_wait, device, stream, context, event } => {
                let word = if is_wait { "wait" } else { "record" };
                let (device, stream, context) = (Optional(device), Optional(stream), Optional(context));
                self.line(format_args!("order {correlation} {word} {device} {stream} {context} {event}"));
            }
            Entry::Collective { correlation, communicator, number } => {
                self.line(format_args!("collective {correlation} {communicator} {number}"));
            }
            Entry::Repeat { correlation, is_chained } => {
                self.line(format_args!(
                    "repeat {correlation} {}",
                    if is_chained { "chained" } else { "apart" }
                ));
            }
            Entry::HostFunction { start, end, correlation } => {
                self.line(format_args!("function {start} {} {correlation}", end - start));
            }
            Entry::Node { node, site } => self.line(format_args!("node {node} {site}")),
            Entry::Clone { node, original } => self.line(format_args!("clone {node} {original}")),
            Entry::Edge { from, to } => self.line(format_args!("edge {from} {to}")),
            Entry::Counted { start, end, launches } => {
                self.line(format_args!("counted {start} {} {launches}", end - start));
            }
            Entry::Link { correlation, device, stream, event } => {
                let (device, stream, event) = (Optional(device), Optional(stream), Optional(event));
                self.line(format_args!("link {correlation} {device} {stream} {event}"));
            }
            Entry::Alias { inner, outer } => self.line(format_args!("alias {inner} {outer}")),
            Entry::RangeOpened { time, id, name } => {
                self.line(format_args!("open {time} {id} {thread} {name}"))
            }
            Entry::RangeClosed { time, id } => self.line(format_args!("close {time} {id}")),
            Entry::Seen { start, end, thread, site, state } => {
                self.line(format_args!("seen {start} {} {thread} {site} {}", end - start, state.word()))
            }
        }
    }

    /// Appends the pending lines to the file, behind the names that they use.
    pub fn write(&mut self) -> io::Result<()> {
        let mut text = String::new();
        if self.bytes_written == 0 {
            let first_line = self.pending.find('\n').map_or(0, |end| end + 1);
            text.extend(self.pending.drain(..first_line));
        }
        for (kind, number, bytes) in Journal::current().take_new_definitions() {
            let (word, meaning) = match kind {
                Definition::Name => ("name", demangle(&bytes)),
                Definition::Module => ("module", whole_path(&bytes)),
                Definition::Site => ("site", String::from_utf8_lossy(&bytes).into_owned()),
                Definition::Shape => ("shape", String::from_utf8_lossy(&bytes).into_owned()),
                Definition::Stack => ("stack", String::from_utf8_lossy(&bytes).into_owned()),
            };
            let _ = writeln!(text, "{word} {number} {}", meaning.replace(char::is_control, " "));
        }
        text += &self.pending;
        self.pending.clear();
        if text.is_empty() {
            return Ok(());
        }
        self.bytes_written += text.len();
        // The file is not kept open: a program may close descriptors that it does not know, and reuse them.
        File::options().create(true).append(true).open(&self.path)?.write_all(text.as_bytes())
    }
}

/// The loader gives the program itself no path, and others the one that they were opened by.
fn whole_path(module: &[u8]) -> String {
    let path =
        if module.is_empty() { env::current_exe() } else { fs::canonicalize(OsStr::from_bytes(module)) };
    path.map_or_else(|_| String::from_utf8_lossy(module).into_owned(), |path| path.display().to_string())
}
