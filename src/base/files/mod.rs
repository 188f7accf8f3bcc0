//! Reading files as people save them, and writing files without losing any.

mod kind;
mod outputs;
mod read;
mod write;

use std::{
    io::{self, Write},
    path::Path,
};

use super::error::{Error, Result};
pub use kind::{DRAFT_MARK, GENERATOR, Kind, RECORDING_MARK};
pub use outputs::{OutputFile, Outputs, is_same_file};
pub use read::{GZIP, decode_text, has_ending, open, read_bytes, read_source, read_text};
pub use write::{create, create_beside, gzip};

/// Whether this is `-`, which means stdin as an input and stdout as an output.
pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// The path from which to name what was read: `-` is no name for an experiment or a picture.
pub fn named(path: &Path) -> &Path {
    if is_standard(path) { Path::new("stdin") } else { path }
}

/// Writes to stdout. A reader that has gone, as `head` does, is no error.
pub fn print(contents: &[u8]) -> Result<()> {
    match io::stdout().write_all(contents).and_then(|()| io::stdout().flush()) {
        Err(e) if e.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Machine(format!("cannot write the output: {e}")))
        }
        _ => Ok(()),
    }
}
