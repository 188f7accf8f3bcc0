//! The tables of an export, and what each row adds to a recording.

use std::collections::{HashMap, HashSet};

use super::{
    codes::{copy_kind, event_type, memory_kind, migration_cause, severity, stream_flag},
    database::{Database, Row},
};
use crate::{
    base::{ids::Id, units::Ns},
    hardware::device::LaunchConfig,
    import::{
        messages::{Severity, Warning},
        names,
        recording::{
            CallTarget, LazyLoad, LocalId, MISSING, RawCall, RawMigration, RawOp, Recording, StreamProps,
        },
        values::{self, ReportedGpu},
    },
    trace::{Direction, Migration, OpKind, ProcessId, StreamKind, Trigger, intervals::Interval},
};

pub const STRINGS: &str = "StringIds";
pub const DIAGNOSTICS: &str = "DIAGNOSTIC_EVENT";

/// A global id packs the process above the thread, in this many bits each.
const ID_BITS: u32 = 24;
const ID_MASK: i64 = (1 << ID_BITS) - 1;
const WARP_SIZE: i64 = 32;

pub fn read(database: &Database) -> rusqlite::Result<Recording> {
    let mut reader = Reader::default();
    database.read_rows(STRINGS, |row| reader.add_string(row))?;
    database.read_rows(DIAGNOSTICS, |row| reader.add_diagnostic(row))?;

    database.read_rows("TARGET_INFO_CUDA_DEVICE", |row| reader.add_visible_device(row))?;
    reader.choose_device_numbers();
    database.read_rows("TARGET_INFO_GPU", |row| reader.add_gpu(row))?;
    database.read_rows("TARGET_INFO_CUDA_GPU", |row| reader.add_cuda_gpu(row))?;
    database.read_rows("TARGET_INFO_CUDA_STREAM", |row| reader.add_stream(row))?;
    database.read_rows("TARGET_INFO_CUDA_CONTEXT_INFO", |row| reader.add_legacy_stream(row))?;
    database.read_rows("TARGET_INFO_CUDA_NULL_STREAM", |row| reader.add_legacy_stream(row))?;

    database.read_rows("CUPTI_ACTIVITY_KIND_KERNEL", |row| reader.add_kernel(row))?;
    database.read_rows("CUPTI_ACTIVITY_KIND_MEMCPY", |row| reader.add_copy(row))?;
    database.read_rows("CUPTI_ACTIVITY_KIND_MEMSET", |row| reader.add_op(row, OpKind::Memset, "memset"))?;
    let ops_without_graphs = reader.recording.ops.len();
    database.read_rows("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", |row| reader.add_whole_graph(row))?;
    if reader.recording.ops.len() > ops_without_graphs {
        reader.recording.warnings.push(Warning::GraphsTracedWhole);
    }

    database.read_rows("CUPTI_ACTIVITY_KIND_RUNTIME", |row| reader.add_call(row))?;
    database.read_rows("NVTX_EVENTS", |row| reader.add_range(row))?;
    database.read_rows("CUPTI_ACTIVITY_KIND_OVERHEAD", |row| reader.add_lazy_load(row))?;
    database.read_rows("PROFILER_OVERHEAD", |row| reader.add_lazy_load(row))?;
    database.read_rows("CUPTI_ACTIVITY_KIND_CUDA_EVENT", |row| reader.add_call_target(row))?;
    database.read_rows("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", |row| reader.add_call_target(row))?;
    super::ranks::read(database, &mut reader.recording)?;
    Ok(reader.recording)
}

/// Each `add_` method gives `None` for a row that it leaves out.
#[derive(Default)]
struct Reader {
    recording: Recording,
    strings: HashMap<i64, String>,
    /// The machine's number for each CUDA device of each process.
    machine_numbers: HashMap<LocalId, i64>,
    /// CUDA's number for each of the machine's, if all processes agree on them. Otherwise it is empty, and
    /// devices go by the machine's numbers.
    cuda_numbers: HashMap<i64, i64>,
}

impl Reader {
    fn add_string(&mut self, row: &Row<'_>) -> Option<()> {
        self.strings.insert(row.number("id")?, row.text("value")?);
        Some(())
    }

    fn string(&self, row: &Row<'_>, column: &str) -> Option<String> {
        self.strings.get(&row.number(column)?).cloned()
    }

    fn time(&mut self, row: &Row<'_>) -> Option<Interval> {
        self.recording.accept_time(row.number("start"), row.number("end"))
    }

    fn add_diagnostic(&mut self, row: &Row<'_>) -> Option<()> {
        let severity = match row.number("severity")? {
            severity::WARNING => Severity::Warning,
            severity::ERROR => Severity::Error,
            _ => return None,
        };
        self.recording.diagnostics.add(severity, &row.text("text")?);
        Some(())
    }

    fn add_visible_device(&mut self, row: &Row<'_>) -> Option<()> {
        let device = LocalId::new(row.number("pid")?, row.number("cudaId")?);
        self.machine_numbers.insert(device, row.number("gpuId")?);
        Some(())
    }

    /// A program knows its devices by CUDA's numbers, but CUDA_VISIBLE_DEVICES can give each process its own.
    fn choose_device_numbers(&mut self) {
        let pairs: HashSet<(i64, i64)> =
            self.machine_numbers.iter().map(|(cuda, &machine)| (machine, cuda.number)).collect();
        let cuda_numbers: HashMap<i64, i64> = pairs.iter().copied().collect();
        let distinct: HashSet<i64> = cuda_numbers.values().copied().collect();

        let is_one_to_one = distinct.len() == pairs.len();
        if is_one_to_one {
            self.cuda_numbers = cuda_numbers;
        }
    }

    fn device(&self, row: &Row<'_>) -> Option<i64> {
        let cuda_number = row.number("deviceId").filter(|&device| device >= 0)?;
        if !self.cuda_numbers.is_empty() {
            return Some(cuda_number);
        }
        let machine_number = self.machine_numbers.get(&LocalId::new(process(row), cuda_number));
        Some(machine_number.copied().unwrap_or(cuda_number))
    }

    /// The report's number for the GPU that a row describes. Up to 2021 the column was `deviceId`.
    fn gpu_number(&self, row: &Row<'_>) -> Option<i64> {
        let number = row.number("id").or(row.number("deviceId"))?;
        if self.cuda_numbers.is_empty() { Some(number) } else { self.cuda_numbers.get(&number).copied() }
    }

    fn add_gpu(&mut self, row: &Row<'_>) -> Option<()> {
        let number = self.gpu_number(row)?;
        let name = row.text("name");
        let gpu = ReportedGpu {
            name: name.as_deref(),
            major: row.number("computeMajor"),
            minor: row.number("computeMinor"),
            sms: row.number("smCount"),
            threads_per_sm: row.number("maxWarpsPerSm").map(|warps| warps.saturating_mul(WARP_SIZE)),
            blocks_per_sm: row.number("maxBlocksPerSm"),
            registers_per_sm: row.number("maxRegistersPerSm"),
            shared_per_sm: row.number("maxShmemPerSm"),
            shared_per_block: row.number("maxShmemPerBlockOptin"),
            copy_engines: row.number("asyncEngines"),
        };
        self.recording.gpus.insert(number, gpu.checked());
        Some(())
    }

    /// Older exports keep the limits in a table of their own, under the names of CUPTI's device record.
    fn add_cuda_gpu(&mut self, row: &Row<'_>) -> Option<()> {
        let number = self.gpu_number(row)?;
        let name = row.text("name");
        let major = row.number("computeCapabilityMajor");
        let minor = row.number("computeCapabilityMinor");
        let reported = ReportedGpu {
            name: name.as_deref(),
            major,
            minor,
            sms: row.number("numMultiprocessors"),
            threads_per_sm: row
                .number("maxWarpsPerMultiprocessor")
                .map(|warps| warps.saturating_mul(WARP_SIZE)),
            blocks_per_sm: row.number("maxBlocksPerMultiprocessor"),
            registers_per_sm: row.number("maxRegistersPerMultiprocessor"),
            shared_per_sm: row
                .number("maxSharedMemoryPerMultiprocessor")
                .or_else(|| shared_per_sm(major?, minor?)),
            // Its `maxSharedMemoryPerBlock` is only what a kernel gets without asking for more.
            shared_per_block: None,
            copy_engines: row.number("numMemcpyEngines"),
        }
        .checked();

        let gpu = self.recording.gpus.entry(number).or_default();
        gpu.name = reported.name.or(gpu.name.take());
        gpu.props = gpu.props.take().or(reported.props);
        gpu.copy_engines = gpu.copy_engines.or(reported.copy_engines);
        Some(())
    }

    fn add_stream(&mut self, row: &Row<'_>) -> Option<()> {
        let kind = match row.number("flag")? {
            stream_flag::BLOCKING => StreamKind::Blocking,
            stream_flag::NON_BLOCKING => StreamKind::NonBlocking,
            stream_flag::LEGACY => StreamKind::Legacy,
            _ => return None,
        };
        // A negative priority is written as an unsigned 32-bit number.
        let priority = row.number("priority").unwrap_or(0) as i32;
        let stream = LocalId::new(row.number("processId")?, row.number("streamId")?);
        self.recording.streams.insert(stream, StreamProps { kind, priority });
        Some(())
    }

    fn add_legacy_stream(&mut self, row: &Row<'_>) -> Option<()> {
        let number = row.number("nullStreamId").or(row.number("streamId"))?;
        let stream = LocalId::new(row.number("processId")?, number);
        self.recording.streams.insert(stream, StreamProps { kind: StreamKind::Legacy, priority: 0 });
        Some(())
    }

    fn add_kernel(&mut self, row: &Row<'_>) -> Option<()> {
        let name = self.string(row, "demangledName").or_else(|| self.string(row, "shortName"));
        self.add_op(row, OpKind::Kernel, name.as_deref().unwrap_or("a kernel"))
    }

    fn add_whole_graph(&mut self, row: &Row<'_>) -> Option<()> {
        self.add_op(row, OpKind::Kernel, "a whole graph")
    }

    fn add_copy(&mut self, row: &Row<'_>) -> Option<()> {
        let source = row.number("srcDeviceId");
        let destination = row.number("dstDeviceId");
        let is_between_gpus = source.is_some() && destination.is_some() && source != destination;
        let peer_copy = values::peer_copy(row.number("deviceId"), destination);

        let kind = match row.number("copyKind") {
            Some(copy_kind::UNIFIED_TO_DEVICE) => return self.add_migration(row, Direction::H2d),
            Some(copy_kind::UNIFIED_TO_HOST) => return self.add_migration(row, Direction::D2h),
            Some(copy_kind::UNIFIED_TO_PEER) => return self.add_migration(row, Direction::D2d),
            Some(copy_kind::PEER_TO_PEER) => peer_copy,
            Some(copy_kind::DEVICE_TO_DEVICE) if is_between_gpus => peer_copy,
            Some(copy_kind::HOST_TO_DEVICE | copy_kind::HOST_TO_ARRAY | copy_kind::HOST_TO_HOST) => {
                OpKind::Copy { direction: Direction::H2d, pageable: is_pageable(row, "srcKind") }
            }
            Some(copy_kind::DEVICE_TO_HOST | copy_kind::ARRAY_TO_HOST) => {
                OpKind::Copy { direction: Direction::D2h, pageable: is_pageable(row, "dstKind") }
            }
            None if row.has_column("copyKind") => {
                self.recording.damaged_records += 1;
                return None;
            }
            _ => OpKind::Copy { direction: Direction::D2d, pageable: false },
        };
        self.add_op(row, kind, "copy")
    }

    fn add_migration(&mut self, row: &Row<'_>, direction: Direction) -> Option<()> {
        let (start, end) = self.time(row)?;
        let trigger = match row.number("migrationCause") {
            Some(migration_cause::USER_PREFETCH | migration_cause::ACCESS_COUNTERS) => Trigger::Prefetch,
            Some(migration_cause::EVICTION) => Trigger::Eviction,
            _ => Trigger::Fault,
        };
        let bytes = values::bytes(row.number("bytes"));
        self.recording.migrations.push(RawMigration {
            device: self.device(row).unwrap_or(0),
            process: process(row),
            migration: Migration { process: ProcessId::FIRST, direction, trigger, start, end, bytes },
        });
        Some(())
    }

    fn add_op(&mut self, row: &Row<'_>, kind: OpKind, name: &str) -> Option<()> {
        let process = row.number("globalPid").map_or(MISSING, |global| unpack_id(global).process);
        let op = RawOp {
            time: self.time(row)?,
            device: self.device(row).unwrap_or(MISSING),
            stream: LocalId::new(process, row.number("streamId").unwrap_or(MISSING)),
            correlation: row.number("correlationId"),
            kind,
            name: self.recording.names.id(name),
            config: launch_config(row),
            place: None,
            inside: None,
            repeats: None,
            bytes: values::bytes(row.number("bytes")),
        };
        self.recording.ops.push(op);
        Some(())
    }

    fn add_call(&mut self, row: &Row<'_>) -> Option<()> {
        let name = row.number("nameId").and_then(|id| self.strings.get(&id));
        let has_thread = row.number("globalTid").is_some() || !row.has_column("globalTid");
        let (Some(name), true) = (name, has_thread) else {
            self.recording.damaged_records += 1;
            return None;
        };

        let call = RawCall {
            place: None,
            inside: None,
            name: self.recording.names.id(names::short_function(name)),
            time: self.time(row)?,
            thread: thread(row),
            correlation: row.number("correlationId"),
        };
        self.recording.calls.push(call);
        Some(())
    }

    fn add_range(&mut self, row: &Row<'_>) -> Option<()> {
        let start = row.number("start")?;
        let end = match (row.number("end"), row.number("eventType")) {
            (Some(end), _) => end,
            // A range that was still open when the recording stopped has no end, like a mark.
            (None, Some(event_type::PUSH_POP_RANGE | event_type::START_END_RANGE)) => Ns::MAX,
            (None, _) => return None,
        };
        let name = row.text("text").or_else(|| self.string(row, "textId"))?;
        self.recording.add_range(thread(row), names::short_range(&name), (start, end));
        Some(())
    }

    fn add_lazy_load(&mut self, row: &Row<'_>) -> Option<()> {
        if !names::is_lazy_loading(&self.string(row, "nameId")?) {
            return None;
        }
        let time = self.time(row)?;
        let LocalId { process, number } = thread(row);
        self.recording.lazy_loads.push(LazyLoad { process, thread: Some(number), time });
        Some(())
    }

    fn add_call_target(&mut self, row: &Row<'_>) -> Option<()> {
        let correlation = LocalId::new(process(row), row.number("correlationId")?);
        let target = CallTarget {
            device: self.device(row),
            stream: values::stream(row.number("streamId")),
            event: row.number("eventId"),
        };
        self.recording.call_targets.insert(correlation, target);
        Some(())
    }
}

/// By compute capability, as the programming guide lists it, for the GPUs of the older exports' time.
fn shared_per_sm(major: i64, minor: i64) -> Option<i64> {
    let kibibytes = match (major, minor) {
        (5, 0 | 3) | (6, 0 | 2) | (7, 5) => 64,
        (5, 2) | (6, 1) | (7, 0 | 2) => 96,
        (8, 6) => 100,
        (8, 0 | 7) => 164,
        _ => return None,
    };
    Some(kibibytes << 10)
}

fn unpack_id(global: i64) -> LocalId {
    LocalId::new((global >> ID_BITS) & ID_MASK, global & ID_MASK)
}

fn process(row: &Row<'_>) -> i64 {
    unpack_id(row.number("globalPid").unwrap_or(0)).process
}

pub fn thread(row: &Row<'_>) -> LocalId {
    unpack_id(row.number("globalTid").unwrap_or(0))
}

fn is_pageable(row: &Row<'_>, column: &str) -> bool {
    row.number(column) == Some(memory_kind::PAGEABLE)
}

fn launch_config(row: &Row<'_>) -> Option<LaunchConfig> {
    let grid = [row.number("gridX")?, row.number("gridY")?, row.number("gridZ")?];
    let block = [row.number("blockX")?, row.number("blockY")?, row.number("blockZ")?];
    let static_shared = row.number("staticSharedMemory").unwrap_or(0);
    let dynamic_shared = row.number("dynamicSharedMemory").unwrap_or(0);
    let shared = static_shared.saturating_add(dynamic_shared);
    values::launch_config(grid, block, row.number("registersPerThread"), Some(shared))
}
