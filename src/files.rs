//! Reading text as people save it, and writing files that are never half there.

use std::{
    fs::{File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::{
    error::{Error, Result},
    units::write_size,
};

/// Reads UTF-8 or UTF-16 of at most `limit` bytes, and gives it with no BOM and with LF line ends.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    read.map_err(|e| Error::reading(path, &e))?;
    if bytes.len() as u64 > limit {
        return Err(Error::Input(format!(
            "{} is over the size limit of {}",
            path.display(),
            write_size(limit)
        )));
    }
    decode(bytes).ok_or_else(|| Error::Input(format!("{} is not text: save it as UTF-8", path.display())))
}

fn decode(bytes: Vec<u8>) -> Option<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let units: Vec<u16> = pairs.iter().map(|pair| unit(*pair)).collect();
        String::from_utf16(&units).ok().filter(|_| rest.is_empty())
    };
    let text = match bytes[..] {
        [0xFF, 0xFE, ..] | [1..0x80, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..0x80, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).ok()?,
    };
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    (!text.contains('\0')).then_some(text)
}

/// Writes `path` whole or not at all, replacing what is there.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    // A device or a pipe, such as /dev/stdout, cannot be renamed over.
    let written = if path.metadata().is_ok_and(|meta| !meta.is_file()) {
        std::fs::write(path, contents)
    } else {
        stage(&target, contents).and_then(|staged| staged.persist(&target).map(drop).map_err(|e| e.error))
    };
    written.map_err(|e| Error::writing(path, &e))
}

/// Writes `path` whole or not at all. Gives `false`, and changes nothing, if it exists.
pub fn create(path: &Path, contents: &[u8]) -> Result<bool> {
    let staged = stage(path, contents).map_err(|e| Error::writing(path, &e))?;
    match staged.persist_noclobber(path) {
        Ok(_) => Ok(true),
        Err(e) if e.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(e) => Err(Error::writing(path, &e.error)),
    }
}

/// If `path` has something other than `contents`, copies that to the first free `PATH.N.bak`.
pub fn back_up(path: &Path, contents: &[u8]) -> Result<Option<PathBuf>> {
    let old =
        if path.is_file() { std::fs::read(path).map_err(|e| Error::reading(path, &e))? } else { Vec::new() };
    for number in (1..).take_while(|_| !old.is_empty() && old != contents) {
        let mut backup = path.as_os_str().to_owned();
        backup.push(format!(".{number}.bak"));
        if create(backup.as_ref(), &old)? {
            return Ok(Some(backup.into()));
        }
    }
    Ok(None)
}

fn stage(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let permissions = path.metadata().map_or(Permissions::from_mode(0o666), |meta| meta.permissions());
    let mut staged =
        tempfile::Builder::new().prefix(".concbench-").permissions(permissions).tempfile_in(folder)?;
    staged.as_file_mut().write_all(contents)?;
    staged.as_file().sync_all()?;
    Ok(staged)
}
