//! Keeping what a run on the GPU gave, when it could not go where the user asked.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::{command_line::CommandLine, console::tell};
use crate::{
    base::{
        error::{Error, Result},
        files,
    },
    results::{Record, destination},
};

pub fn recording(text: &str) {
    let zipped = files::gzip(text.as_bytes());
    let save = |folder: &Path| files::create_beside(&folder.join("concbench-recording"), "trace.gz", &zipped);
    keep("the recording", "analyze", &save);
}

pub fn results(records: &[Record]) {
    let save = |parent: &Path| {
        let folder = tempfile::Builder::new().prefix("concbench-results-").tempdir_in(parent);
        let folder = folder.map_err(|e| Error::writing(parent, &e))?;
        destination::create_all(folder.path(), records)?;
        Ok(folder.keep())
    };
    keep("the measurement", "show", &save);
}

/// Tries the current folder, and then the temporary one, which may be on another disk.
fn keep(what: &str, verb: &str, save: &dyn Fn(&Path) -> Result<PathBuf>) {
    match save(Path::new(".")).or_else(|_| save(&env::temp_dir())) {
        Ok(path) => {
            let command = CommandLine::new(verb, &path.to_string_lossy());
            tell(&format!("{what} is kept in {}, and `{command}` reads it", path.display()));
        }
        Err(error) => tell(&format!("{what} could not be kept here or in TMPDIR: {error}")),
    }
}
