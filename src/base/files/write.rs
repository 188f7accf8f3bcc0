//! Writing files that are never half there.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use tempfile::NamedTempFile;

use crate::base::{
    error::{Error, Result},
    os,
};

/// That of any new file, before the umask. A temporary file's own would let only its owner read it.
const NEW_FILE_MODE: u32 = 0o666;

pub fn gzip(contents: &[u8]) -> Vec<u8> {
    let mut zipped = GzEncoder::new(Vec::new(), Compression::default());
    zipped.write_all(contents).and_then(|()| zipped.finish()).expect("memory takes any write")
}

/// Writes `path` whole or not at all, replacing what is there.
pub(super) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    os::uninterrupted(|| {
        stage(path, contents)?.persist(path).map_err(|e| e.error)?;
        Ok(())
    })
}

/// Writes `path` whole or not at all. Gives `false`, and changes nothing, if it exists.
pub fn create(path: &Path, contents: &[u8]) -> Result<bool> {
    if path.symlink_metadata().is_ok() {
        return Ok(false);
    }
    os::uninterrupted(|| create_if_free(path, contents)).map_err(|e| Error::writing(path, &e))
}

fn create_if_free(path: &Path, contents: &[u8]) -> io::Result<bool> {
    match stage(path, contents)?.persist_noclobber(path) {
        Ok(_) => Ok(true),
        Err(e) if e.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(e) => Err(e.error),
    }
}

/// Writes the first free `PATH.N.ENDING`, and gives its name.
pub fn create_beside(path: &Path, ending: &str, contents: &[u8]) -> Result<PathBuf> {
    let mut number = 1;
    loop {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".{number}.{ending}"));
        if create(name.as_ref(), contents)? {
            return Ok(name.into());
        }
        number += 1;
    }
}

/// Makes a file in `folder` and removes it again, to learn whether that can be done.
pub(super) fn try_folder(folder: &Path) -> io::Result<()> {
    os::uninterrupted(|| {
        temporary_in(folder)?;
        Ok(())
    })
}

/// A hidden file in `folder`, which is removed unless it is persisted.
fn temporary_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".concbench-")
        .permissions(Permissions::from_mode(NEW_FILE_MODE))
        .tempfile_in(folder)
}

/// A temporary file beside `path` that has `contents`, and the owner and mode of the file that is there.
fn stage(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut staged = temporary_in(folder)?;
    if let Ok(old) = path.metadata() {
        // Only a member may give a file to a group, only root to an owner, and some file systems have no modes.
        let _ = fchown(staged.as_file(), None, Some(old.gid()));
        let _ = fchown(staged.as_file(), Some(old.uid()), None);
        let _ = staged.as_file().set_permissions(old.permissions());
    }
    staged.as_file_mut().write_all(contents)?;
    staged.as_file().sync_all()?;
    Ok(staged)
}
