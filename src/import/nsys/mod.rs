//! Nsight Systems: the database that `nsys export --type sqlite` writes.

mod codes;
mod database;
mod ranks;
mod tables;

use std::path::Path;

use database::Database;

use super::{
    foreign::ForeignFormat,
    input::{Importer, Input},
    messages::Refusal,
    names,
    recording::Recording,
};

pub const IMPORTER: Importer = Importer { recognizes: is_export, read };

pub fn is_export(head: &[u8]) -> bool {
    head.starts_with(b"SQLite format 3\0")
}

/// A report is what `nsys profile` writes. It must be exported before it can be read.
pub fn is_report(head: &[u8]) -> bool {
    head.starts_with(b"NVIDIA Tegra Profiler Report")
}

pub fn is_named_like_report(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "nsys-rep" || extension == "qdrep")
}

fn read(input: Input<'_>) -> Result<Recording, Refusal> {
    let database = match input.path {
        Some(path) => Database::open(path)?,
        None => Database::unpack(input.reader)?,
    };

    // The export of a recording that failed may hold only its diagnostics.
    if !database.has_table(tables::STRINGS)? && !database.has_table(tables::DIAGNOSTICS)? {
        let format = database.table_names()?.iter().find_map(|table| ForeignFormat::of_table(table));
        return Err(format.map_or(Refusal::OtherDatabase, Refusal::Foreign));
    }
    let recording = tables::read(&database)?;
    if has_only_calls(&recording) {
        let launches = count_launches(&recording);
        return Err(Refusal::CallsWithoutWork { calls: recording.calls.len(), launches });
    }
    Ok(recording)
}

/// CUDA was traced, no work was, and neither damage nor a message of Nsight Systems explains that.
fn has_only_calls(recording: &Recording) -> bool {
    recording.ops.is_empty()
        && !recording.calls.is_empty()
        && recording.mistimed_records + recording.damaged_records == 0
        && recording.diagnostics.reasons_for_no_work().is_empty()
}

fn count_launches(recording: &Recording) -> usize {
    let functions = recording.names.list::<str>();
    let kinds = recording.calls.iter().map(|call| names::call_kind(functions[call.name]));
    kinds.filter(|kind| kind.submits_work()).count()
}
