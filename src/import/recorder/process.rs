//! One process's lines. Its ids, and the numbers of its names, are its own.

use std::collections::{BTreeMap, HashMap};

use super::{
    Reader,
    fields::Fields,
    host_work::{self, Sighting},
};
use crate::{
    base::{keyword::Keyword, units::Ns},
    import::{
        messages::RecorderWarning,
        names,
        recording::{CallTarget, Gpu, LazyLoad, LocalId, RawCall, RawNameId, RawOp, Recording, StreamProps},
        values::{self, ReportedGpu},
    },
    trace::{CallKind, Direction, OWN_CODE, OpKind, StreamKind},
};

/// A few launches may have failed, or gone into a graph that never ran.
const FEWEST_TAKEN_LAUNCHES: usize = 8;

struct Device {
    identity: u32,
    is_mps: Option<bool>,
    gpu: Gpu,
}

#[derive(Default)]
pub struct Process {
    id: i64,
    names: HashMap<u32, String>,
    /// By the process's own numbers, which its work and its links have too until it is finished.
    devices: HashMap<i64, Device>,
    work: Vec<RawOp>,
    call_targets: Vec<(i64, CallTarget)>,
    aliases: HashMap<i64, i64>,
    calls: Vec<RawCall>,
    loads: Vec<LazyLoad>,
    sightings: Vec<Sighting>,
    /// By id, each with its thread, its name and its start.
    range_starts: BTreeMap<u64, (i64, u32, Ns)>,
    range_ends: HashMap<u64, Ns>,
    /// The correlations of its launches, and the last one that CUPTI gave any work for.
    launches: Vec<i64>,
    last_with_work: Option<i64>,
    dropped: usize,
    untimed: usize,
    ending: Option<String>,
}

impl Process {
    pub fn new(id: i64) -> Self {
        Self { id, ..Self::default() }
    }

    /// Takes the line that starts with `word`. `None` means that it is damaged.
    pub fn take(&mut self, word: &str, mut fields: Fields<'_>, reader: &mut Reader) -> Option<()> {
        let recording = &mut reader.recording;
        match word {
            "kernel" | "copy" | "peer" | "memset" => self.take_work(word, fields, recording)?,
            "call" => self.take_call(fields, reader)?,
            "device" => self.take_device(fields)?,
            "name" => {
                self.names.insert(fields.next()?, fields.rest());
            }
            "link" => {
                let correlation = fields.id()?;
                self.call_targets.push((
                    correlation,
                    CallTarget { device: fields.id(), stream: fields.id(), event: fields.next() },
                ));
            }
            "alias" => {
                self.aliases.insert(fields.id()?, fields.id()?);
            }
            "stream" => {
                let stream = LocalId::new(self.id, fields.id()?);
                recording.streams.insert(
                    stream,
                    StreamProps { kind: StreamKind::from_word(fields.word()?)?, priority: fields.next()? },
                );
            }
            "open" => {
                let start = fields.next()?;
                self.range_starts.insert(fields.next()?, (fields.id()?, fields.next()?, start));
            }
            "close" => {
                let end = fields.next()?;
                self.range_ends.insert(fields.next()?, end);
            }
            "seen" => {
                let Some(time) = recording.accept_time(fields.next(), fields.next()) else { return Some(()) };
                let thread = fields.id()?;
                self.sightings.push(Sighting { thread, time, place: self.name(&mut fields, recording)? });
            }
            "load" => {
                let Some(time) = recording.accept_time(fields.next(), fields.next()) else { return Some(()) };
                self.loads.push(LazyLoad { process: self.id, thread: Some(fields.id()?), time });
            }
            "stall" => {
                let time = recording.accept_time(fields.next(), fields.next());
                recording.profiler_stalls.extend(time);
            }
            "connections" => {
                reader.facts.connections.insert(self.id, fields.next::<u32>()?.clamp(1, 32));
            }
            "dropped" => self.dropped += fields.next::<u32>()? as usize,
            "end" => {
                fields.word()?;
                self.ending = Some(fields.rest());
            }
            "profiler" => reader.has_profiler = true,
            "cupti" => {}
            _ => return None,
        }
        Some(())
    }

    /// The recording's id for the name that the next field refers to.
    fn name(&self, fields: &mut Fields<'_>, recording: &mut Recording) -> Option<RawNameId> {
        Some(recording.names.id(self.names.get(&fields.next()?)?))
    }

    fn take_work(&mut self, word: &str, mut fields: Fields<'_>, recording: &mut Recording) -> Option<()> {
        let start: Ns = fields.next()?;
        let end: Ns = fields.next()?;
        let device = fields.id()?;
        let stream = LocalId::new(self.id, fields.id()?);
        let correlation = Some(fields.id()?);
        self.last_with_work = self.last_with_work.max(correlation);
        if start == 0 || end == 0 {
            self.untimed += 1;
            return Some(());
        }
        let Some(time) = recording.accept_time(Some(start), Some(end)) else { return Some(()) };
        let mut work = RawOp {
            device,
            stream,
            correlation,
            time,
            kind: OpKind::Kernel,
            name: recording.names.id(""),
            config: None,
            bytes: 0,
            place: None,
            inside: None,
        };
        if word == "kernel" {
            work.name = self.name(&mut fields, recording).unwrap_or(work.name);
            let grid = [fields.next()?, fields.next()?, fields.next()?];
            let block = [fields.next()?, fields.next()?, fields.next()?];
            work.config = values::launch_config(grid, block, fields.next(), fields.next());
        } else {
            work.name = recording.names.id(if word == "memset" { word } else { "copy" });
            work.bytes = values::bytes(Some(fields.next()?));
            work.kind = match word {
                "memset" => OpKind::Memset,
                "peer" => values::peer_copy(Some(device), fields.id()),
                _ => OpKind::Copy {
                    direction: Direction::from_word(fields.word()?)?,
                    pageable: fields.word()? == "1",
                },
            };
        }
        self.work.push(work);
        Some(())
    }

    fn take_call(&mut self, mut fields: Fields<'_>, reader: &mut Reader) -> Option<()> {
        let recording = &mut reader.recording;
        let Some(time) = recording.accept_time(fields.next(), fields.next()) else { return Some(()) };
        let thread = LocalId::new(self.id, fields.id()?);
        let correlation = fields.id()?;
        let function = self.names.get(&fields.next()?)?;
        let name = recording.names.id(function);
        let place = self.name(&mut fields, recording);
        let is_launch = names::call_kind(function) == CallKind::Launch;
        reader.facts.own_cost.add_call(time, fields.next()?, is_launch);
        if is_launch {
            self.launches.push(correlation);
        }
        self.calls.push(RawCall { thread, correlation: Some(correlation), name, time, place, inside: None });
        Some(())
    }

    fn take_device(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let ordinal = fields.id()?;
        let identity = fields.next()?;
        let is_mps = fields.id().map(|flag| flag != 0);
        let reported = ReportedGpu {
            name: None,
            copy_engines: None,
            major: fields.next(),
            minor: fields.next(),
            sms: fields.next(),
            threads_per_sm: fields.next(),
            blocks_per_sm: fields.next(),
            registers_per_sm: fields.next(),
            shared_per_sm: fields.next(),
            shared_per_block: fields.next(),
        };
        let gpu = ReportedGpu { name: Some(&fields.rest()), ..reported }.checked();
        self.devices.insert(ordinal, Device { identity, is_mps, gpu });
        Some(())
    }

    /// Moves everything into the recording.
    pub fn finish(mut self, reader: &mut Reader) {
        self.warn(reader);
        let mut numbers = HashMap::new();
        for mut work in std::mem::take(&mut self.work) {
            work.device =
                *numbers.entry(work.device).or_insert_with(|| self.register_device(work.device, reader));
            work.correlation = work.correlation.map(|inner| *self.aliases.get(&inner).unwrap_or(&inner));
            reader.recording.ops.push(work);
        }
        let recording = &mut reader.recording;
        for (correlation, link) in self.call_targets {
            // A device on which the process did no work is none of the report's.
            let device = link.device.map(|ordinal| numbers.get(&ordinal).copied().unwrap_or(-1));
            recording.call_targets.insert(LocalId::new(self.id, correlation), CallTarget { device, ..link });
        }
        for (id, (thread, name, start)) in self.range_starts {
            let end = self.range_ends.get(&id).copied().unwrap_or(Ns::MAX);
            if let Some(name) = self.names.get(&name) {
                recording.add_range(LocalId::new(self.id, thread), names::short_range(name), (start, end));
            }
        }
        let own_code = recording.names.id(OWN_CODE);
        recording.calls.extend(host_work::find(&self.calls, &self.loads, self.sightings, own_code));
        recording.calls.extend(self.calls);
        recording.lazy_loads.extend(self.loads);
    }

    /// Gives the number that a device of this process has in the report.
    fn register_device(&self, ordinal: i64, reader: &mut Reader) -> i64 {
        let Some(device) = self.devices.get(&ordinal) else { return ordinal };
        let number = reader.gpu_number(device.identity, ordinal as u32);
        reader.recording.gpus.insert(number, device.gpu.clone());
        reader.facts.mps.extend(device.is_mps.map(|is_mps| (self.id, is_mps)));
        number
    }

    fn warn(&self, reader: &mut Reader) {
        let process = self.id;
        if self.dropped > 0 {
            reader.warn(RecorderWarning::Dropped { process, records: self.dropped });
        }
        match self.ending.as_deref() {
            Some("exit") if self.untimed > 0 => {
                reader.warn(RecorderWarning::Untimed { process, ops: self.untimed })
            }
            Some("limit") => reader.warn(RecorderWarning::ReachedLimit { process }),
            Some("disk") => reader.warn(RecorderWarning::CouldNotWrite { process }),
            None if !self.calls.is_empty() => reader.warn(RecorderWarning::StopsShort { process }),
            _ => {}
        }

        let taken = self.launches.iter().filter(|&&launch| Some(launch) > self.last_with_work).count();
        let is_flushed = self.ending.as_deref().is_some_and(|why| why != "disk") && self.dropped == 0;
        if is_flushed && (taken >= FEWEST_TAKEN_LAUNCHES || self.last_with_work.is_none()) {
            reader.taken_launches += taken;
        }
    }
}
