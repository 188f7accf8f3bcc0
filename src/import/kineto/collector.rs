//! What each of Kineto's events adds to a recording.

use serde_json::Value;

use super::{
    collectives,
    event::{Arguments, Category, Loose, TraceEvent, dimensions, integer, nanoseconds, text},
    ranks::{self, DeviceRecord},
};
use crate::{
    base::units::Ns,
    hardware::device::LaunchConfig,
    import::{
        foreign::ForeignFormat,
        messages::Refusal,
        names,
        recording::{CallTarget, Communication, LazyLoad, LocalId, MISSING, Rank, RawCall, RawOp, Recording},
        values::{self, ReportedGpu},
    },
    trace::{Direction, OpKind, intervals::Interval},
};

/// The process of everything in a file that has only one.
const ONLY_PROCESS: i64 = 0;
/// The phases of an event with a start and a duration, and of one that names a process or a thread.
const COMPLETE_PHASE: &[u8] = b"X";
const METADATA_PHASE: &[u8] = b"M";

/// What a `cuda_sync` event says about a sync or a wait.
struct SyncRecord {
    process: i64,
    correlation: i64,
    start: Option<Ns>,
    target: CallTarget,
    /// The stream in which the awaited event was recorded.
    recorded_in: Option<i64>,
    calls_before: usize,
}

#[derive(Default)]
pub struct Collector {
    pub recording: Recording,
    /// The format that the file seems to have, should it turn out not to be Kineto's.
    pub suspected_format: Option<ForeignFormat>,
    pub rank: Option<Rank>,
    has_unknown_events: bool,
    /// Each with the position of its kernel.
    communications: Vec<(usize, Communication)>,
    syncs: Vec<SyncRecord>,
    /// For each operation, how many calls come before it in the file.
    calls_before: Vec<usize>,
}

impl Collector {
    /// The first sign of another format stands.
    pub fn suspect(&mut self, format: Option<ForeignFormat>) {
        self.suspected_format = self.suspected_format.or(format);
    }

    /// For a file with no GPU work: its format, if that is not Kineto's.
    pub fn foreign_format(&self) -> Option<ForeignFormat> {
        let recording = &self.recording;
        if !recording.calls.is_empty() || !recording.ranges.is_empty() {
            return None;
        }
        let is_other_chrome_trace = self.has_unknown_events && recording.mistimed_records == 0;
        self.suspected_format.or(is_other_chrome_trace.then_some(ForeignFormat::ChromeTrace))
    }

    pub fn add_gpus(&mut self, devices: &Value) {
        let Some(devices) = devices.as_array() else { return };
        for (position, device) in (0..).zip(devices) {
            let gpu = ReportedGpu {
                name: device["name"].as_str(),
                major: property(device, "computeMajor"),
                minor: property(device, "computeMinor"),
                sms: property(device, "numSms"),
                threads_per_sm: property(device, "maxThreadsPerMultiprocessor"),
                blocks_per_sm: None,
                registers_per_sm: property(device, "regsPerMultiprocessor"),
                shared_per_sm: property(device, "sharedMemPerMultiprocessor"),
                shared_per_block: property(device, "sharedMemPerBlockOptin"),
                copy_engines: None,
            };
            self.recording.gpus.insert(property(device, "id").unwrap_or(position), gpu.checked());
        }
    }

    pub fn add_event(&mut self, mut event: TraceEvent<'_>) {
        let args = event.args.take().unwrap_or_default();
        let phase = event.phase.bytes();
        let category = Category::of(event.category.bytes());

        if phase == METADATA_PHASE && event.name.bytes() == b"process_name" {
            self.suspect(text(args.name).and_then(ForeignFormat::of_process));
        }
        if phase.is_empty() && category.is_op() {
            self.recording.damaged_records += 1;
        }
        if phase != COMPLETE_PHASE {
            return;
        }

        let name = String::from_utf8_lossy(event.name.bytes());
        match category {
            Category::Kernel => self.add_op(&event, &args, &name, OpKind::Kernel),
            Category::Copy => self.add_op(&event, &args, &name, copy_kind(&name, &args)),
            Category::Memset => self.add_op(&event, &args, &name, OpKind::Memset),
            Category::Call => self.add_call(&event, &args, &name),
            Category::Range => self.add_range(&event, &name),
            Category::Overhead => self.add_overhead(&event, &name),
            Category::Sync => self.add_sync(&event, &args),
            Category::Unused => self.look_for_other_format(&event),
            Category::Unknown => {
                self.look_for_other_format(&event);
                self.has_unknown_events = true;
            }
        }
    }

    fn look_for_other_format(&mut self, event: &TraceEvent<'_>) {
        self.suspect(ForeignFormat::of_category(event.category.bytes()));
        self.suspect(text(event.pid).and_then(ForeignFormat::of_process));
    }

    /// The number of a process or a thread, which may be a name.
    fn number(&mut self, field: Loose<'_>) -> i64 {
        match integer(field) {
            Some(number) => number,
            None => self.recording.number_for_name(text(field).unwrap_or_default()),
        }
    }

    fn thread(&mut self, event: &TraceEvent<'_>) -> LocalId {
        LocalId::new(self.number(event.pid), self.number(event.tid))
    }

    fn time(&mut self, event: &TraceEvent<'_>) -> Option<Interval> {
        let (start, end) = event.time().unzip();
        self.recording.accept_time(start, end)
    }

    fn add_op(&mut self, event: &TraceEvent<'_>, args: &Arguments<'_>, name: &str, kind: OpKind) {
        let Some(time) = self.time(event) else { return };
        let device = [args.device, args.in_device, event.pid].into_iter().find_map(integer);
        let stream = [args.stream, event.tid].into_iter().find_map(integer);

        self.communications
            .extend(collectives::communication(args).map(|facts| (self.recording.ops.len(), facts)));
        self.recording.ops.push(RawOp {
            time,
            device: device.filter(|&device| device >= 0).unwrap_or(MISSING),
            stream: LocalId::new(ONLY_PROCESS, stream.unwrap_or(MISSING)),
            correlation: integer(args.correlation),
            kind,
            name: self.recording.names.id(name),
            config: if kind == OpKind::Kernel { launch_config(args) } else { None },
            bytes: values::bytes(integer(args.bytes)),
            place: None,
            inside: None,
            repeats: None,
        });
        self.calls_before.push(self.recording.calls.len());
    }

    fn add_call(&mut self, event: &TraceEvent<'_>, args: &Arguments<'_>, name: &str) {
        let Some(time) = self.time(event) else { return };
        let thread = self.thread(event);
        let name = self.recording.names.id(names::short_function(name));
        self.recording.calls.push(RawCall {
            thread,
            correlation: integer(args.correlation),
            name,
            time,
            place: None,
            inside: None,
        });
    }

    fn add_range(&mut self, event: &TraceEvent<'_>, name: &str) {
        let Some(time) = event.time() else {
            self.recording.mistimed_records += 1;
            return;
        };
        let thread = self.thread(event);
        self.recording.add_range(thread, name, time);
    }

    fn add_overhead(&mut self, event: &TraceEvent<'_>, name: &str) {
        if names::is_lazy_loading(name) {
            let Some(time) = self.time(event) else { return };
            // It names no process, but stands among the calls of its own.
            let process = self.recording.calls.last().map_or(ONLY_PROCESS, RawCall::process);
            self.recording.lazy_loads.push(LazyLoad { process, thread: None, time });
        } else if name.starts_with("Activity Buffer") {
            let Some(time) = self.time(event) else { return };
            let process = self.recording.calls.last().map_or(ONLY_PROCESS, RawCall::process);
            self.recording.profiler_stalls.push((process, time));
        }
    }

    /// A wait names the call that recorded its event, so that call's correlation serves as the event's number.
    fn add_sync(&mut self, event: &TraceEvent<'_>, args: &Arguments<'_>) {
        let Some(correlation) = integer(args.correlation) else { return };
        let target = CallTarget {
            device: integer(args.device),
            stream: values::stream(integer(args.stream)),
            event: integer(args.record).filter(|&record| record >= 0),
        };
        self.syncs.push(SyncRecord {
            process: ONLY_PROCESS,
            correlation,
            start: nanoseconds(event.ts),
            target,
            recorded_in: values::stream(integer(args.wait_on_stream)),
            calls_before: self.recording.calls.len(),
        });
    }

    pub fn finish(mut self) -> Result<Recording, Refusal> {
        let is_merged = self.recording.calls.windows(2).any(|pair| pair[0].process() != pair[1].process());
        if is_merged {
            self.split_into_processes()?;
        } else {
            self.put_all_in_one_process();
            self.recording.ranks.extend(self.rank.map(|rank| (ONLY_PROCESS, rank)));
        }
        for &(position, facts) in &self.communications {
            let op = &self.recording.ops[position];
            self.recording
                .communications
                .extend(op.correlation.map(|id| (LocalId::new(op.process(), id), facts)));
        }

        let targets = &mut self.recording.call_targets;
        for sync in &self.syncs {
            targets.insert(LocalId::new(sync.process, sync.correlation), sync.target);
            if let Some(event) = sync.target.event {
                let of_record = CallTarget { device: None, stream: sync.recorded_in, event: Some(event) };
                targets.insert(LocalId::new(sync.process, event), of_record);
            }
        }
        Ok(self.recording)
    }

    fn put_all_in_one_process(&mut self) {
        for call in &mut self.recording.calls {
            call.thread.process = ONLY_PROCESS;
        }
        for range in &mut self.recording.ranges {
            range.thread.process = ONLY_PROCESS;
        }
        for (process, _) in &mut self.recording.profiler_stalls {
            *process = ONLY_PROCESS;
        }
        for load in &mut self.recording.lazy_loads {
            load.process = ONLY_PROCESS;
        }
    }

    /// Puts each operation and each sync in the process that issued it.
    fn split_into_processes(&mut self) -> Result<(), Refusal> {
        let records = self.device_records();
        let owners = ranks::owners(&self.recording, &records)?;
        self.recording.warnings.extend(owners.warnings);

        let (of_ops, of_syncs) = owners.processes.split_at(self.recording.ops.len());
        for (op, &process) in self.recording.ops.iter_mut().zip(of_ops) {
            op.stream.process = process;
        }
        for (sync, &process) in self.syncs.iter_mut().zip(of_syncs) {
            sync.process = process;
        }
        Ok(())
    }

    /// The operations, and then the syncs.
    fn device_records(&self) -> Vec<DeviceRecord> {
        let mut records = Vec::new();
        for (op, &calls_before) in self.recording.ops.iter().zip(&self.calls_before) {
            records.push(DeviceRecord {
                device: op.device,
                correlation: op.correlation,
                kind: Some(op.kind),
                start: Some(op.time.0),
                calls_before,
            });
        }
        for sync in &self.syncs {
            records.push(DeviceRecord {
                device: sync.target.device.unwrap_or(MISSING),
                correlation: Some(sync.correlation),
                kind: None,
                start: sync.start,
                calls_before: sync.calls_before,
            });
        }
        records
    }
}

pub fn property(device: &Value, key: &str) -> Option<i64> {
    match &device[key] {
        Value::String(text) => values::parse_integer(text),
        number => values::whole(number.as_f64()?),
    }
}

fn launch_config(args: &Arguments<'_>) -> Option<LaunchConfig> {
    let grid = dimensions(args.grid)?;
    let block = dimensions(args.block)?;
    values::launch_config(grid, block, integer(args.registers), integer(args.shared))
}

/// From a name such as `Memcpy DtoH (Device -> Pageable)`.
fn copy_kind(name: &str, args: &Arguments<'_>) -> OpKind {
    let direction = if name.contains("Hto") {
        Direction::H2d
    } else if name.contains("toH") {
        Direction::D2h
    } else {
        Direction::D2d
    };

    let source = integer(args.from_device);
    let destination = integer(args.to_device);
    let is_between_gpus = source.is_some() && destination.is_some() && source != destination;
    if name.contains("PtoP") || direction == Direction::D2d && is_between_gpus {
        return values::peer_copy(integer(args.in_device).or(integer(args.device)), destination);
    }
    OpKind::Copy { direction, pageable: name.contains("Pageable") }
}
