//! Telling a file's format, and handing it to its importer.

use std::path::Path;

use super::{
    foreign::ForeignFormat,
    input::{Importer, Input},
    kineto,
    messages::Refusal,
    nsys, recorder,
    recording::Recording,
};
use crate::base::{
    error::{Error, Result},
    files,
};

/// The first that recognizes an input reads it. JSON has no fixed first bytes, so Kineto takes what is left.
const IMPORTERS: &[Importer] = &[recorder::IMPORTER, nsys::IMPORTER, kineto::IMPORTER];

/// The outer error is that of a file that cannot be opened.
pub fn read_path(path: &Path) -> Result<Result<Recording, Refusal>> {
    let file = files::open(path).map_err(|e| Error::reading(path, &e))?;
    let input = Input::of_file(file, path).map_err(|e| Error::reading(path, &e))?;
    Ok(read_file(input, path))
}

pub fn refused(path: &Path, refusal: &Refusal) -> Error {
    Error::Input(format!("cannot analyze {}: {refusal}", path.display()))
}

/// The content decides the format. A file's name only helps to say why it cannot be read.
fn read_file(input: Input<'_>, path: &Path) -> Result<Recording, Refusal> {
    if input.path.is_some() && nsys::is_export(&input.head) {
        return read(input);
    }
    if nsys::is_report(&input.head) || nsys::is_named_like_report(path) {
        return Err(Refusal::NsysReport { path: Some(path.to_owned()) });
    }
    read(input).map_err(|refusal| ForeignFormat::of_extension(path).map_or(refusal, Refusal::Foreign))
}

pub fn read(input: Input<'_>) -> Result<Recording, Refusal> {
    let input = input.unzipped()?;
    if input.head.is_empty() {
        return Err(Refusal::Empty);
    }
    if nsys::is_report(&input.head) {
        return Err(Refusal::NsysReport { path: None });
    }
    if let Some(format) = ForeignFormat::of_first_bytes(&input.head) {
        return Err(Refusal::Foreign(format));
    }

    let importer = IMPORTERS.iter().find(|importer| (importer.recognizes)(&input.head));
    let recording = (importer.ok_or(Refusal::NotATrace)?.read)(input)?;
    recording.check_size()?;
    Ok(recording)
}
