//! Profiler traces of other programs.
//!
//! An [`Importer`] turns one format into a [`Recording`], in the profiler's own ids and times. From there
//! on all formats are alike: [`assemble`] cuts the recording into one trace for each device.

mod assemble;
mod foreign;
mod input;
mod job;
mod json;
mod kineto;
pub mod meanings;
mod messages;
mod names;
mod nsys;
mod own_cost;
mod recorder;
mod recording;
mod values;

use std::{io::Read, path::Path};

pub use assemble::{DeviceTrace, JobTrace, Traces, Window, traces};
use foreign::ForeignFormat;
use input::{Importer, Input};
use job::TraceFile;
pub use job::trace_files;
use messages::Refusal;
pub use names::is_query;
pub use recorder::file as recorder_file;
use recording::Recording;

use crate::base::{
    error::{Error, Result},
    files,
};

/// The first that recognizes an input reads it. JSON has no fixed first bytes, so Kineto takes what is left.
const IMPORTERS: &[Importer] = &[recorder::IMPORTER, nsys::IMPORTER, kineto::IMPORTER];

/// Reads the part that is in `window` of a trace file, or of the files of one job.
pub fn open(files: &[TraceFile], window: &Window) -> Result<Traces> {
    let recording = job::open(files)?;
    let is_merged = recording.files.len() > 1;
    traces(recording, window).map_err(|refusal| match files {
        [file] => refused(&file.path, &refusal),
        _ if is_merged => job::refused(&refusal),
        _ => refused(files[0].path.parent().unwrap_or(&files[0].path), &refusal),
    })
}

/// The outer error is that of a file that cannot be opened.
fn read_path(path: &Path) -> Result<Result<Recording, Refusal>> {
    let file = files::open(path).map_err(|e| Error::reading(path, &e))?;
    let input = Input::of_file(file, path).map_err(|e| Error::reading(path, &e))?;
    Ok(read_file(input, path))
}

fn refused(path: &Path, refusal: &Refusal) -> Error {
    Error::Input(format!("cannot analyze {}: {refusal}", path.display()))
}

/// Reads the part of a trace that is in `window`, from bytes that have no file.
pub fn from_reader(reader: impl Read, window: &Window) -> Result<Traces, Refusal> {
    traces(parse(reader)?, window)
}

/// The first half of that, which fails only if no window of the trace could be analyzed.
pub fn parse(reader: impl Read) -> Result<Recording, Refusal> {
    read(Input::new(reader)?)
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

fn read(input: Input<'_>) -> Result<Recording, Refusal> {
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
