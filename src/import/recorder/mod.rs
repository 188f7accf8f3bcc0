//! What `concbench record` saves: a record a line, as docs/recorder.md describes.

mod fields;
mod graphs;
mod host_work;
mod orders;
mod process;
mod repeats;
mod whole;

use std::io::{BufRead, BufReader, Read};

use self::{fields::Fields, process::Process, whole::Whole};
use super::{
    input::{Importer, Input},
    messages::{RecorderRefusal, RecorderWarning, Refusal, Warning},
    recording::Recording,
};
use crate::base::files::RECORDING_MARK;

pub const IMPORTER: Importer = Importer { recognizes, read };

/// The format that this version writes.
const VERSION: u32 = 2;
/// The last line, by which a file is known to be whole.
const LAST_LINE: &str = "done";
const LONGEST_LINE: usize = 1 << 20;
const BUFFER_BYTES: usize = 128 << 10;
/// Tells apart processes that had the same id. Real ids are smaller.
const REUSED_ID: i64 = 1_000_000_000;

struct Reader {
    version: u32,
    process: Option<Process>,
    whole: Whole,
    /// The runs before the one that is being read.
    earlier: Vec<Whole>,
}

/// A whole file, from the lines of the processes' logs.
pub fn file(lines: &str, warning: Option<&str>) -> String {
    let warning = warning.map_or(String::new(), |text| format!("warning {text}\n"));
    format!("{RECORDING_MARK} {VERSION}\n{lines}{warning}{LAST_LINE}\n")
}

fn recognizes(head: &[u8]) -> bool {
    String::from_utf8_lossy(head).trim_start_matches('\u{feff}').starts_with(RECORDING_MARK)
}

fn read(input: Input<'_>) -> Result<Recording, Refusal> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input.reader);
    let mut line = Vec::new();
    read_line(&mut input, &mut line)?;
    let version = check_version(&String::from_utf8_lossy(&line)).map_err(Refusal::Recorder)?;
    let mut reader = Reader { version, process: None, whole: Whole::default(), earlier: Vec::new() };
    while read_line(&mut input, &mut line)? {
        reader.take_line(&line);
        // The whole lines that the buffer has are read where they lie.
        let buffered = input.buffer();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', buffered) {
            reader.take_line(&buffered[start..=end]);
            start = end + 1;
        }
        input.consume(start);
        reader.whole.recording.check_size()?;
    }
    reader.finish_process();
    reader.earlier.push(reader.whole);
    of_runs(reader.earlier).map_err(Refusal::Recorder)
}

/// A later run that has nothing to analyze does not cost the others.
fn of_runs(runs: Vec<Whole>) -> Result<Recording, RecorderRefusal> {
    let mut runs = runs.into_iter().map(Whole::finish);
    let mut first = runs.next().expect("a file has a run")?;
    for (run, number) in runs.zip(2..) {
        match run {
            Ok(run) => first.later_runs.push(run),
            Err(why) => {
                let text = format!("run {number} is left out: {why}");
                first.warnings.push(Warning::Recorder(RecorderWarning::Saved(text)));
            }
        }
    }
    Ok(first)
}

/// Says whether there was one.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> Result<bool, Refusal> {
    line.clear();
    let length = input.take(LONGEST_LINE as u64).read_until(b'\n', line)?;
    Ok(length > 0)
}

fn check_version(first_line: &str) -> Result<u32, RecorderRefusal> {
    match first_line.split_whitespace().nth(1).map(str::parse::<u32>) {
        Some(Ok(version @ 1..=VERSION)) => Ok(version),
        Some(Ok(version)) if version > VERSION => Err(RecorderRefusal::Newer { version, known: VERSION }),
        _ => Err(RecorderRefusal::NoVersion),
    }
}

impl Reader {
    /// A line with no end may have been cut off, unless it is the last of a whole file.
    #[inline]
    fn take_line(&mut self, line: &[u8]) {
        let is_readable = line.ends_with(b"\n") || line.trim_ascii() == LAST_LINE.as_bytes();
        if is_readable && self.take(Fields::new(line)).is_none() {
            self.whole.recording.damaged_records += 1;
        }
    }

    /// `None` means that the line is damaged.
    fn take(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let whole = &mut self.whole;
        match fields.word() {
            None => {}
            Some(b"process") => self.begin_process(fields.number()?),
            Some(b"launch_cost") => whole.facts.own_cost.calibrate(fields.number()?, fields.number()?)?,
            Some(b"warning") => whole.warn(RecorderWarning::Saved(fields.rest())),
            Some(b"problem") => {
                whole.problems.insert(fields.rest());
            }
            Some(word) if word == LAST_LINE.as_bytes() => whole.has_last_line = true,
            Some(word) if word == RECORDING_MARK.as_bytes() => {
                self.version = fields.number().filter(|version| (1..=VERSION).contains(version))?;
                self.finish_process();
                self.earlier.push(std::mem::take(&mut self.whole));
            }
            Some(word) => self.process.as_mut()?.take(word, fields, whole)?,
        }
        Some(())
    }

    fn begin_process(&mut self, id: u32) {
        self.finish_process();
        let ids = &mut self.whole.process_ids;
        let mut id = i64::from(id);
        if ids.contains(&id) {
            id += REUSED_ID * ids.len() as i64;
        }
        ids.insert(id);
        self.process = Some(Process::new(id, self.version, &mut self.whole.recording));
    }

    fn finish_process(&mut self) {
        if let Some(process) = self.process.take() {
            process.finish(&mut self.whole);
        }
    }
}
