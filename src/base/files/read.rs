//! Reading inputs.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::AsFd,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::is_standard;
use crate::base::{
    error::{Error, Result},
    units::write_size,
};

/// How a gzipped file begins.
pub const GZIP: &[u8] = b"\x1f\x8b";

pub fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(ending))
}

/// Opens an input.
pub fn open(path: &Path) -> io::Result<File> {
    static STDIN_IS_TAKEN: AtomicBool = AtomicBool::new(false);
    if !is_standard(path) {
        return File::open(path);
    }
    let was_taken = STDIN_IS_TAKEN.swap(true, Relaxed);
    if was_taken {
        return Err(io::Error::other("stdin can be only one of a command's inputs"));
    }
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Reads an input of at most `limit` bytes.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    read.map_err(|e| Error::reading(path, &e))?;
    if bytes.len() as u64 > limit {
        return Err(Error::Input(format!(
            "{} is over the size limit of {}",
            path.display(),
            write_size(limit)
        )));
    }
    Ok(bytes)
}

/// Reads UTF-8 or UTF-16 of at most `limit` bytes, and gives it with no BOM and with LF line ends.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    decode_text(path, &read_bytes(path, limit)?)
}

/// The same, of bytes that were read from `path`.
pub fn decode_text(path: &Path, bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_without_bom(bytes).decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err(not_text(path, bytes));
    }
    Ok(normalized(&text))
}

/// Reads a program's source, in whose comments compilers take any bytes. It may end with a C string's zero.
pub fn read_source(path: &Path, limit: u64) -> Result<String> {
    let bytes = read_bytes(path, limit)?;
    let text = decode_lossy(&bytes);
    match text.split_once('\0') {
        None => Ok(text),
        Some((code, after)) if after.trim_matches(['\0', '\n']).is_empty() => Ok(code.to_owned()),
        Some(_) => Err(not_text(path, &bytes)),
    }
}

fn not_text(path: &Path, bytes: &[u8]) -> Error {
    let why = if bytes.starts_with(GZIP) { "is gzipped: unpack it" } else { "is not text: save it as UTF-8" };
    Error::Input(format!("{} {why}", path.display()))
}

pub(super) fn decode_lossy(bytes: &[u8]) -> String {
    normalized(&encoding_without_bom(bytes).decode(bytes).0)
}

fn normalized(text: &str) -> String {
    // A file that was converted can have two BOMs, and decoding takes only the first.
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// encoding_rs knows UTF-16 only by its BOM. Version 0.1.0 opened it without one too, by the zero half of
/// its first character, and what a release opened must still open.
fn encoding_without_bom(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [first, 0, ..] if first.is_ascii() => UTF_16LE,
        [0, first, ..] if first.is_ascii() => UTF_16BE,
        _ => UTF_8,
    }
}
