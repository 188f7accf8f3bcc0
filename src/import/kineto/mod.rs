//! PyTorch's profiler: Chrome trace events, as Kineto writes them.

mod collectives;
mod collector;
mod event;
mod ranks;
mod salvage;

use collector::Collector;
use salvage::Skipped;

use super::{
    foreign::ForeignFormat,
    input::{Importer, Input},
    json::{self, Fault, JsonStream},
    messages::{JsonProblem, Refusal},
    recording::Recording,
};

pub const IMPORTER: Importer = Importer { recognizes: |_| true, read };

const EVENTS_KEY: &str = "traceEvents";
const DEVICES_KEY: &str = "deviceProperties";
const JOB_KEY: &str = "distributedInfo";

fn read(input: Input<'_>) -> Result<Recording, Refusal> {
    let mut json = JsonStream::new(input.reader);
    let in_object = match json.peek()? {
        Some(b'{') => true,
        Some(b'[') => false,
        _ => return Err(Refusal::NotATrace),
    };
    json.advance(1);

    let mut document = Document {
        json,
        in_object,
        has_events: false,
        collector: Collector::default(),
        skipped: Skipped::default(),
    };
    document.read()?;
    document.finish()
}

/// The structure of the file, which is read past any damage that leaves a way on.
struct Document<'a> {
    json: JsonStream<'a>,
    /// Whether the events are a member of an object, and not the whole document.
    in_object: bool,
    has_events: bool,
    collector: Collector,
    skipped: Skipped,
}

impl Document<'_> {
    /// Reads from after the opening bracket.
    fn read(&mut self) -> Result<(), Fault> {
        if self.in_object {
            self.read_members()?;
        } else {
            self.read_events()?;
        }

        // What follows is either a second document, or the rest of the events after a stray bracket.
        while !matches!(self.json.peek()?, None | Some(b'{' | b'[')) {
            if !self.resume_events()? {
                break;
            }
            if self.in_object {
                self.json.skip(b',')?;
                self.read_members()?;
            }
        }
        Ok(())
    }

    /// Reads the object at the top. Damage in a member other than the events costs only that member.
    fn read_members(&mut self) -> Result<(), Fault> {
        while !self.json.skip(b'}')? {
            let damage = match self.read_member() {
                Ok(()) => continue,
                Err(Fault::Damaged(damage)) => damage,
                Err(fatal) => return Err(fatal),
            };
            if self.resume_events()? {
                self.json.skip(b',')?;
                continue;
            }

            let found_key = salvage::seek_key(&mut self.json, &[EVENTS_KEY, DEVICES_KEY, JOB_KEY])?;
            if !found_key && !self.has_events {
                return Err(Fault::Damaged(damage));
            }
            self.skipped.add_member(damage);
            if !found_key {
                break;
            }
        }
        Ok(())
    }

    fn read_member(&mut self) -> Result<(), Fault> {
        let key: String = self.json.read_value()?;
        self.json.expect(b':')?;
        match key.as_str() {
            EVENTS_KEY => {
                self.json.expect(b'[')?;
                self.read_events()?;
            }
            DEVICES_KEY => self.collector.add_gpus(&self.json.read_value()?),
            JOB_KEY => self.collector.rank = collectives::rank(&self.json.read_value()?),
            _ => {
                self.collector.suspect(ForeignFormat::of_key(&key));
                self.json.pass_value()?;
            }
        }
        self.json.pass_separator(b'}')
    }

    /// A stray `]` seems to close the events. This reads on if there are more, and says whether there were.
    fn resume_events(&mut self) -> Result<bool, Fault> {
        if !self.has_events {
            return Ok(false);
        }
        let has_more = self.skipped.pass_stray_bracket(&mut self.json)?;
        if has_more {
            self.read_events()?;
        }
        Ok(has_more)
    }

    /// Reads events up to their closing bracket.
    fn read_events(&mut self) -> Result<(), Fault> {
        self.has_events = true;
        loop {
            // Some profilers leave a comma after the last event.
            while self.json.skip(b',')? {}
            if self.json.skip(b']')? {
                return Ok(());
            }
            match self.json.attempt(0, |text| read_event(text, &mut self.collector))? {
                Ok(length) => self.json.advance(length),
                Err(error) => self.skipped.pass_events(&mut self.json, &error, self.in_object)?,
            }
        }
    }

    fn finish(mut self) -> Result<Recording, Refusal> {
        // Reading to the end also checks gzip's checksum.
        let next = self.json.peek()?;
        if !self.has_events {
            if next == Some(b'{') {
                self.collector.suspect(Some(ForeignFormat::OtherExport("an export as lines of JSON")));
            }
            return Err(self.collector.suspected_format.map_or(Refusal::OtherJson, Refusal::Foreign));
        }
        if next.is_some() {
            return Err(self.json.fault(JsonProblem::MoreAfterTrace).into());
        }

        if self.collector.recording.ops.is_empty() {
            if let Some(format) = self.collector.foreign_format() {
                return Err(Refusal::Foreign(format));
            }
            self.skipped.refuse_if_work_was_lost()?;
        }
        self.collector.recording.warnings.extend(self.skipped.warnings());
        self.collector.finish()
    }
}

/// Collects the event at the start of `text`, and gives its length.
fn read_event(text: &[u8], collector: &mut Collector) -> serde_json::Result<usize> {
    let (event, length) = json::parse(text)?;
    collector.add_event(event);
    Ok(length)
}
