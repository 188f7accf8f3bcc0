//! Reading the files of one job.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    clocks::{self, Clock, Placed},
    kernels::{self, Lane},
    merge, ranks,
};
use crate::{
    base::{
        error::{Error, Result},
        files::has_ending,
        parallel,
    },
    import::{
        assemble::remove_damaged_ops,
        formats::{self, read_path},
        messages::{JobNote, JobRefusal, Refusal},
        recording::Recording,
    },
};

/// In a folder, a file that ends so and cannot be read is a rank's trace that has come to harm.
const TRACE_ENDINGS: [&str; 4] = ["json", "sqlite", "trace", "gz"];
/// Each holds one file's text while it reads.
const MOST_READERS: usize = 8;

pub struct TraceFile {
    pub path: PathBuf,
    /// The user named its folder, which may hold other things too.
    is_in_folder: bool,
}

/// The files that are named, and those in the folders that are.
pub fn trace_files(paths: &[PathBuf]) -> Result<Vec<TraceFile>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(TraceFile { path: path.clone(), is_in_folder: false });
            continue;
        }
        let mut inside = Vec::new();
        for entry in fs::read_dir(path).map_err(|e| Error::reading(path, &e))? {
            let entry = entry.map_err(|e| Error::reading(path, &e))?;
            let path = entry.path();
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            // A link that leads nowhere is kept, for its error.
            if !is_hidden && !has_ending(&path, "bak") && (path.is_file() || !path.exists()) {
                inside.push(path);
            }
        }
        if inside.is_empty() {
            return Err(no_trace_in(path, None));
        }
        // rank9 comes before rank10.
        inside.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
        files.extend(inside.into_iter().map(|path| TraceFile { path, is_in_folder: true }));
    }
    Ok(files)
}

fn no_trace_in(folder: &Path, first_reason: Option<Error>) -> Error {
    let why = match first_reason {
        Some(reason) => format!("none of its files is a trace. For one, {reason}"),
        None => "it holds no file, and the folders inside it are not searched".to_owned(),
    };
    Error::Input(format!("cannot analyze {}: {why}", folder.display()))
}

/// One recording of all the files, on one clock.
pub fn open(files: &[TraceFile]) -> Result<Recording> {
    let mut recordings = Vec::new();
    let mut passed_over = Vec::new();
    for (file, read) in files.iter().zip(read_all(files)) {
        match read {
            Ok(Ok(recording)) => recordings.push((file.path.display().to_string(), recording)),
            Ok(Err(refusal)) if file.is_in_folder && is_something_else(&file.path, &refusal) => {
                passed_over.push((&file.path, refusal));
            }
            Ok(Err(refusal)) => return Err(formats::refused(&file.path, &refusal)),
            Err(error) => return Err(error),
        }
    }
    if recordings.is_empty() {
        // A format that is known has the more useful message.
        let (path, refusal) =
            passed_over.iter().find(|(_, why)| !matches!(why, Refusal::NotATrace)).unwrap_or(&passed_over[0]);
        return Err(no_trace_in(path.parent().unwrap_or(path), Some(formats::refused(path, refusal))));
    }
    if recordings.len() == 1 {
        return Ok(recordings.remove(0).1);
    }
    let later_runs = take_later_runs(&mut recordings)?;
    let join = |files| join(files).map_err(|refusal| refused(&Refusal::Job(refusal)));
    let mut first = join(recordings)?;
    first.later_runs = later_runs.into_iter().map(join).collect::<Result<_>>()?;
    Ok(first)
}

/// The files' parts of each run after the first, for as many as all of them have.
fn take_later_runs(files: &mut [(String, Recording)]) -> Result<Vec<Vec<(String, Recording)>>> {
    let count = files.iter().map(|(_, first)| first.later_runs.len()).min().unwrap_or(0);
    let mut runs: Vec<Vec<_>> = (0..count).map(|_| Vec::new()).collect();
    for (name, first) in files {
        for (run, own) in runs.iter_mut().zip(std::mem::take(&mut first.later_runs)) {
            run.push((
                name.clone(),
                tidied(own).map_err(|refusal| formats::refused(Path::new(name), &refusal))?,
            ));
        }
    }
    Ok(runs)
}

pub fn refused(refusal: &Refusal) -> Error {
    Error::Input(format!("cannot analyze these files as one job: {refusal}"))
}

fn is_something_else(path: &Path, refusal: &Refusal) -> bool {
    use Refusal::{Foreign, NotATrace, NsysReport, OtherDatabase, OtherJson};
    matches!(refusal, NotATrace | Foreign(_) | NsysReport { .. } | OtherDatabase | OtherJson)
        || !TRACE_ENDINGS.iter().any(|ending| has_ending(path, ending))
}

fn read_all(files: &[TraceFile]) -> Vec<Result<Result<Recording, Refusal>>> {
    parallel::map(files, MOST_READERS, |file| read_path(&file.path).map(|read| read.and_then(tidied)))
}

/// Damage is judged file by file, since another host's clock may be days away.
fn tidied(mut recording: Recording) -> Result<Recording, Refusal> {
    remove_damaged_ops(&mut recording)?;
    ranks::forget_idle_processes(&mut recording);
    recording.ops.shrink_to_fit();
    recording.calls.shrink_to_fit();
    recording.ranges.shrink_to_fit();
    Ok(recording)
}

fn join(mut files: Vec<(String, Recording)>) -> Result<Recording, JobRefusal> {
    ranks::check_one_job(&files)?;
    files.sort_by_key(|(_, recording)| {
        recording.ranks.values().map(|rank| rank.rank).min().unwrap_or(u32::MAX)
    });

    let mut lanes = lanes_of(&files);
    // Two profilers do not name a communicator alike.
    if lanes.iter().any(|lanes| !lanes.is_empty() && lanes.iter().all(|lane| lane.channel.is_none())) {
        files.iter_mut().for_each(|(_, recording)| recording.communications.clear());
        lanes = lanes_of(&files);
    }
    let mut placed = clocks::align(&lanes);
    if placed.iter().any(|placed| placed.root != 0) && files.iter().all(|(_, file)| file.recorder.is_some()) {
        // As in `kernels::are_numbered_alike`.
        files.iter_mut().for_each(|(_, recording)| recording.communications.clear());
        lanes = lanes_of(&files);
        placed = clocks::align(&lanes);
    }
    check_tied(&files, &lanes, &placed)?;
    drop(lanes);

    // Files that nothing ties are taken to begin together.
    let starts: Vec<_> =
        files.iter().map(|(_, file)| file.ops.iter().map(|op| op.time.0).min().unwrap_or(0)).collect();
    let mut furthest = 0;
    for (((_, recording), placed), start) in files.iter_mut().zip(&placed).zip(&starts) {
        let to_first = Clock::ahead_by(starts[0] - starts[placed.root]);
        merge::retime(recording, |time| to_first.convert(placed.clock.convert(time)));
        furthest = furthest.max((placed.clock.convert(*start) - start).abs());
    }

    let is_tied = placed.iter().all(|placed| placed.root == 0);
    let mut merged = merge::merge(files);
    merged.job_notes.push(if is_tied {
        JobNote::ClocksAligned { furthest }
    } else {
        JobNote::ClocksNotAligned
    });
    Ok(merged)
}

fn lanes_of(files: &[(String, Recording)]) -> Vec<Vec<Lane>> {
    files.iter().map(|(_, recording)| kernels::lanes(recording, &recording.names.list::<str>())).collect()
}

/// Files that no collective ties are one job only by their ranks, and only if that explains why none does.
fn check_tied(
    files: &[(String, Recording)],
    lanes: &[Vec<Lane>],
    placed: &[Placed],
) -> Result<(), JobRefusal> {
    let ranks = files.iter().flat_map(|(_, recording)| recording.ranks.values());
    let lacks_ranks =
        ranks.clone().any(|rank| rank.world.is_some_and(|world| world as usize > ranks.clone().count()));
    let all_have_ranks = files.iter().all(|(_, recording)| !recording.ranks.is_empty());
    let has_collectives = lanes.iter().any(|lanes| !lanes.is_empty());
    let first_kernel = |file: usize, lane: &Lane| files[file].1.describe_collective(lane.kernels[0].op);

    for file in (1..files.len()).filter(|&file| placed[file].root == file) {
        let names = |other: usize| [files[other].0.clone(), files[file].0.clone()];
        for other in 0..file {
            for lane in lanes[file].iter().filter(|lane| lane.channel.is_some()) {
                if let Some(theirs) = lanes[other].iter().find(|theirs| theirs.channel == lane.channel) {
                    let kernels = [first_kernel(other, theirs), first_kernel(file, lane)];
                    return Err(JobRefusal::DifferentCollectives { files: names(other), kernels });
                }
            }
        }
        if !all_have_ranks || has_collectives && !lacks_ranks {
            return Err(match (lanes[0].first(), lanes[file].first()) {
                (Some(a), Some(b)) => JobRefusal::DifferentCollectives {
                    files: names(0),
                    kernels: [first_kernel(0, a), first_kernel(file, b)],
                },
                _ => JobRefusal::NothingShared { files: names(0) },
            });
        }
    }
    Ok(())
}
