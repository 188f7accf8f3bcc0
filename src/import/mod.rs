//! Profiler traces of other programs.
//!
//! An [`input::Importer`] turns one format into a [`Recording`], in the profiler's own ids and times. From there
//! on all formats are alike: [`assemble`] cuts the recording into one trace for each device.

mod assemble;
mod foreign;
mod formats;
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

use std::io::Read;

pub use assemble::{DeviceTrace, JobTrace, Traces, Window, traces};
use formats::{read, refused};
use input::Input;
use job::TraceFile;
pub use job::trace_files;
use messages::Refusal;
pub use names::is_query;
pub use recorder::file as recorder_file;
use recording::Recording;

use crate::base::error::Result;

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

/// Reads the part of a trace that is in `window`, from bytes that have no file.
pub fn from_reader(reader: impl Read, window: &Window) -> Result<Traces, Refusal> {
    traces(parse(reader)?, window)
}

/// The first half of that, which fails only if no window of the trace could be analyzed.
pub fn parse(reader: impl Read) -> Result<Recording, Refusal> {
    read(Input::new(reader)?)
}
