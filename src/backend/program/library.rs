//! The library of `recorder/`, which the binary embeds.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::base::error::{Error, Result};

const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/recorder.so"));
/// The recorder knows its own frames by this name.
const FILE_NAME: &str = "libconcbench_recorder.so";

/// The variables by which the driver and NVTX load a library.
pub const CUDA_INJECTION: &str = "CUDA_INJECTION64_PATH";
pub const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";

/// What to tell a user who has a library of their own for NVTX, which loads only one.
pub fn warning_on_nvtx() -> Option<String> {
    std::env::var_os(NVTX_INJECTION).filter(|path| !path.is_empty())?;
    Some(format!(
        "warning: {NVTX_INJECTION} is replaced for this run, so the library that it names gets no ranges: NVTX \
         loads only one"
    ))
}

/// The library in a private temporary folder, which goes when this is dropped. Catch interrupts first.
pub struct Library {
    folder: TempDir,
}

impl Library {
    pub fn unpack() -> Result<Self> {
        if !cfg!(all(target_os = "linux", target_env = "gnu")) {
            return Err(Error::Machine(
                "this needs concbench built for Linux with glibc, as CUDA is".to_owned(),
            ));
        }
        let temporary = std::env::temp_dir();
        let folder = tempfile::Builder::new().prefix("concbench-").tempdir();
        let library = Self { folder: folder.map_err(|e| unusable(&temporary, &e.kind()))? };
        fs::write(library.path(), BYTES).map_err(|e| unusable(&temporary, &e))?;
        // The driver says nothing if it cannot load it, as on a file system that is mounted `noexec`.
        library.load().map_err(|e| unusable(&temporary, &e))?;
        Ok(library)
    }

    /// It has room for what the library writes, too.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self) -> PathBuf {
        self.folder().join(FILE_NAME)
    }

    fn load(&self) -> Result<libloading::Library, libloading::Error> {
        // SAFETY: the library does nothing until one of its functions is called.
        unsafe { libloading::Library::new(self.path()) }
    }
}

/// Whether a log that the library wrote could have been longer. The library has no way to say that a write
/// failed, so this tries one, which spoils the log.
pub fn can_grow(log: &Path) -> bool {
    /// More than is left in a file's last block.
    const TRIED_BYTES: usize = 64 << 10;
    File::options().append(true).open(log).and_then(|mut log| log.write_all(&[0; TRIED_BYTES])).is_ok()
}

pub fn no_room(what: &str) -> String {
    format!(
        "the disk of the temporary folder is full, so {what} stops early: set TMPDIR to a folder with room"
    )
}

fn unusable(folder: &Path, why: &dyn std::fmt::Display) -> Error {
    let folder = folder.display();
    Error::Machine(format!("cannot load the recorder from {folder}: {why}. Set TMPDIR to another folder"))
}
