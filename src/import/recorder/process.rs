//! One process's lines. Its ids, and the numbers of its names, are its own.
//!
//! Its calls and operations go straight into the recording, and are put right there when it is finished.

use std::collections::{BTreeMap, HashMap, HashSet};

use rustc_hash::FxHashMap;

use super::{
    fields::Fields,
    graphs::{Graphs, Site},
    host_work,
    orders::{Order, Orders},
    repeats,
    whole::Whole,
};
use crate::{
    base::{
        keyword::Keyword,
        units::{Ns, US},
    },
    hardware::device::LaunchConfig,
    import::{
        messages::{Hidden, RecorderWarning},
        names,
        recording::{
            CallTarget, Communication, Gpu, LazyLoad, LocalId, Peers, Rank, RawCall, RawHostTime, RawNameId,
            RawOp, Recording, StreamProps,
        },
        values::{self, ReportedGpu},
    },
    trace::{
        CallKind, Counted, Direction, HostState, OWN_CODE, OpKind, Repeats, StreamKind, intervals::Interval,
    },
};

/// A few launches may have failed.
const FEWEST_TAKEN_LAUNCHES: usize = 8;
/// In format 1, a sample stands for about this much time on either side.
const SAMPLE_REACH: Ns = 300 * US;
/// More than any GPU launches in the longest stretch that can be read.
const MOST_COUNTED: u64 = 1 << 40;

struct Device {
    identity: u32,
    is_mps: Option<bool>,
    gpu: Gpu,
}

struct Name {
    text: String,
    /// Once it has been used.
    id: Option<(RawNameId, CallKind)>,
}

#[derive(Clone, Copy)]
struct Shape {
    name: RawNameId,
    config: Option<LaunchConfig>,
}

/// The names of what has none of its own.
struct FixedNames {
    unnamed: RawNameId,
    copy: RawNameId,
    memset: RawNameId,
}

pub struct Process {
    id: i64,
    version: u32,
    fixed: FixedNames,
    /// Where its own begin in the recording's lists.
    first_op: usize,
    first_call: usize,
    first_host_time: usize,
    first_count: usize,
    lines: Lines,
}

/// What is kept until the process is finished.
#[derive(Default)]
struct Lines {
    names: FxHashMap<u32, Name>,
    sites: FxHashMap<u32, Site>,
    shapes: FxHashMap<u32, Shape>,
    /// By the process's own numbers, which its work and its links have too until it is finished.
    devices: HashMap<i64, Device>,
    call_targets: Vec<(i64, CallTarget)>,
    aliases: FxHashMap<i64, i64>,
    /// The positions of the calls that may have been captured.
    captured: Vec<usize>,
    /// By correlation.
    host_functions: FxHashMap<i64, Interval>,
    repeats: FxHashMap<i64, Repeats>,
    graphs: Graphs,
    orders: Orders,
    loads: Vec<LazyLoad>,
    /// By id, each with its thread, its name and its start.
    range_starts: BTreeMap<u64, (i64, u32, Ns)>,
    range_ends: HashMap<u64, Ns>,
    /// The last correlation that CUPTI gave any work for.
    last_with_work: Option<i64>,
    has_profiler: bool,
    dropped: usize,
    untimed: usize,
    has_untimed_graph: bool,
    ending: Option<String>,
}

impl Process {
    pub fn new(id: i64, version: u32, recording: &mut Recording) -> Self {
        let [unnamed, copy, memset] = ["", "copy", "memset"].map(|name| recording.names.id(name));
        Self {
            id,
            version,
            fixed: FixedNames { unnamed, copy, memset },
            first_op: recording.ops.len(),
            first_call: recording.calls.len(),
            first_host_time: recording.host_times.len(),
            first_count: recording.counted.len(),
            lines: Lines::default(),
        }
    }

    /// Takes the line that starts with `word`. `None` means that it is damaged.
    pub fn take(&mut self, word: &[u8], mut fields: Fields<'_>, whole: &mut Whole) -> Option<()> {
        let recording = &mut whole.recording;
        match word {
            b"call" => self.take_call(fields, whole).map(drop),
            b"kernel" | b"copy" | b"peer" | b"memset" => self.take_work(word, fields, recording),
            b"captured" => {
                let position = self.take_call(fields, whole)?;
                self.lines.captured.extend(position);
                Some(())
            }
            b"seen" | b"load" | b"stall" | b"function" | b"counted" => {
                let (start, end) = self.start_and_end(&mut fields)?;
                // What a long job does between bursts can last for days.
                let time = if matches!(word, b"seen" | b"counted") {
                    recording.accept_long_time(start, end)
                } else {
                    recording.accept_time(Some(start), Some(end))
                };
                time.map_or(Some(()), |time| self.take_stretch(word, time, fields, recording))
            }
            b"name" | b"site" | b"shape" | b"node" | b"clone" | b"edge" => {
                self.take_definition(word, fields, recording)
            }
            _ => self.take_other(word, fields, whole),
        }
    }

    /// Format 1 has an end where format 2 has a length.
    #[inline]
    fn start_and_end(&self, fields: &mut Fields<'_>) -> Option<Interval> {
        let (start, second): Interval = (fields.number()?, fields.number()?);
        Some((start, if self.version == 1 { second } else { start.saturating_add(second) }))
    }

    /// The name that the next field refers to, and its kind if it is a function's.
    #[inline]
    fn name(&mut self, fields: &mut Fields<'_>, recording: &mut Recording) -> Option<(RawNameId, CallKind)> {
        let Name { text, id } = self.lines.names.get_mut(&fields.number()?)?;
        Some(*id.get_or_insert_with(|| (recording.names.id(text.as_str()), names::call_kind(text))))
    }

    /// Format 1 has only a place.
    #[inline]
    fn site(&mut self, fields: &mut Fields<'_>, recording: &mut Recording) -> Site {
        if self.version == 1 {
            return Site { place: self.name(fields, recording).map(|name| name.0), inside: None };
        }
        fields.number().and_then(|number| self.lines.sites.get(&number)).copied().unwrap_or_default()
    }

    #[inline]
    fn shape(&mut self, fields: &mut Fields<'_>, recording: &mut Recording) -> Option<Shape> {
        let name = self.name(fields, recording).map_or(self.fixed.unnamed, |name| name.0);
        let grid = [fields.number()?, fields.number()?, fields.number()?];
        let block = [fields.number()?, fields.number()?, fields.number()?];
        Some(Shape { name, config: values::launch_config(grid, block, fields.number(), fields.number()) })
    }

    fn take_definition(
        &mut self,
        word: &[u8],
        mut fields: Fields<'_>,
        recording: &mut Recording,
    ) -> Option<()> {
        match word {
            b"name" => {
                self.lines.names.insert(fields.number()?, Name { text: fields.rest(), id: None });
            }
            b"site" => {
                let number = fields.number()?;
                let [place, inside] = [(); 2].map(|()| self.name(&mut fields, recording).map(|name| name.0));
                self.lines.sites.insert(number, Site { place, inside });
            }
            b"shape" => {
                let (number, shape) = (fields.number()?, self.shape(&mut fields, recording)?);
                self.lines.shapes.insert(number, shape);
            }
            b"node" => {
                let (node, site) = (fields.wide_id()?, self.site(&mut fields, recording));
                self.lines.graphs.sites.insert(node, site);
            }
            b"clone" => {
                self.lines.graphs.originals.insert(fields.wide_id()?, fields.wide_id()?);
            }
            _ => self.lines.graphs.edges.push((fields.wide_id()?, fields.wide_id()?)),
        }
        Some(())
    }

    fn take_work(&mut self, word: &[u8], mut fields: Fields<'_>, recording: &mut Recording) -> Option<()> {
        let (start, end) = self.start_and_end(&mut fields)?;
        let device = fields.id()?;
        let stream = LocalId::new(self.id, fields.id()?);
        let correlation = Some(fields.id()?);
        let node = if self.version == 1 { 0 } else { fields.wide_id()? };
        self.lines.last_with_work = self.lines.last_with_work.max(correlation);
        if start == 0 || end == 0 {
            self.lines.untimed += 1;
            self.lines.has_untimed_graph |= node != 0;
            return Some(());
        }
        let Some(time) = recording.accept_time(Some(start), Some(end)) else { return Some(()) };

        let mut shape = Shape { name: self.fixed.copy, config: None };
        let mut bytes = 0;
        let kind = if word == b"kernel" {
            shape = if self.version == 1 {
                self.shape(&mut fields, recording)?
            } else {
                let known = self.lines.shapes.get(&fields.number()?).copied();
                known.unwrap_or(Shape { name: self.fixed.unnamed, config: None })
            };
            OpKind::Kernel
        } else {
            bytes = values::bytes(Some(fields.number()?));
            match word {
                b"memset" => {
                    shape.name = self.fixed.memset;
                    OpKind::Memset
                }
                b"peer" => values::peer_copy(Some(device), fields.id()),
                _ => OpKind::Copy {
                    direction: Direction::from_word(fields.keyword()?)?,
                    pageable: fields.word()? == b"1",
                },
            }
        };
        if node != 0 {
            self.lines.graphs.ops.push((recording.ops.len(), node));
        }
        let Shape { name, config } = shape;
        recording.ops.push(RawOp {
            device,
            stream,
            correlation,
            time,
            kind,
            name,
            config,
            bytes,
            place: None,
            inside: None,
            repeats: None,
        });
        Some(())
    }

    /// Gives the call's position, unless its time cannot be.
    fn take_call(&mut self, mut fields: Fields<'_>, whole: &mut Whole) -> Option<Option<usize>> {
        let recording = &mut whole.recording;
        let (start, end) = self.start_and_end(&mut fields)?;
        let Some(time) = recording.accept_time(Some(start), Some(end)) else { return Some(None) };
        let thread = LocalId::new(self.id, fields.id()?);
        let correlation = Some(fields.id()?);
        let (name, kind) = self.name(&mut fields, recording)?;
        let Site { place, inside } = self.site(&mut fields, recording);
        whole.facts.own_cost.add_call(time, fields.number()?, kind == CallKind::Launch);
        recording.calls.push(RawCall { thread, correlation, name, time, place, inside });
        Some(Some(recording.calls.len() - 1))
    }

    fn take_stretch(
        &mut self,
        word: &[u8],
        time: Interval,
        mut fields: Fields<'_>,
        recording: &mut Recording,
    ) -> Option<()> {
        match word {
            b"seen" => {
                let thread = LocalId::new(self.id, fields.id()?);
                let Site { place, inside } = self.site(&mut fields, recording);
                let state = if self.version == 1 {
                    HostState::Unknown
                } else {
                    HostState::from_word(fields.keyword()?)?
                };
                recording.host_times.push(RawHostTime { thread, time, state, place, inside });
            }
            b"load" => self.lines.loads.push(LazyLoad { process: self.id, thread: Some(fields.id()?), time }),
            b"stall" => recording.profiler_stalls.push((self.id, time)),
            b"function" => {
                self.lines.host_functions.insert(fields.id()?, time);
            }
            _ => {
                let launches = fields.number().filter(|&launches| launches <= MOST_COUNTED)?;
                recording
                    .counted
                    .push((self.id, Counted { start: time.0, end: time.1, launches, process: None }));
            }
        }
        Some(())
    }

    fn take_other(&mut self, word: &[u8], mut fields: Fields<'_>, whole: &mut Whole) -> Option<()> {
        let lines = &mut self.lines;
        match word {
            b"link" => {
                let correlation = fields.id()?;
                let target = CallTarget { device: fields.id(), stream: fields.id(), event: fields.number() };
                lines.call_targets.push((correlation, target));
            }
            b"order" => {
                let (correlation, is_wait) = (fields.id()?, fields.word()? == b"wait");
                let (device, stream, context) = (fields.id(), fields.id(), fields.id());
                let target = CallTarget { device, stream, event: Some(fields.number()?) };
                lines.orders.of_calls.entry(correlation).or_default().push(Order {
                    is_wait,
                    target,
                    context,
                });
            }
            b"alias" => {
                lines.aliases.insert(fields.id()?, fields.id()?);
            }
            b"repeat" => {
                lines.repeats.insert(fields.id()?, Repeats::from_word(fields.keyword()?)?);
            }
            b"collective" => {
                let correlation = LocalId::new(self.id, fields.id()?);
                let (communicator, sequence) = (fields.wide_id()?, Some(fields.wide_id()?));
                let facts =
                    Communication { communicator, members: None, peers: Peers::All, size: None, sequence };
                whole.recording.communications.insert(correlation, facts);
            }
            b"stream" => {
                let stream = fields.id()?;
                let props = StreamProps {
                    kind: StreamKind::from_word(fields.keyword()?)?,
                    priority: fields.number()?,
                };
                whole.recording.streams.insert(LocalId::new(self.id, stream), props);
                lines.orders.contexts.extend(fields.id().map(|context| (stream, context)));
            }
            b"open" => {
                let start = fields.number()?;
                lines.range_starts.insert(fields.wide_id()?, (fields.id()?, fields.number()?, start));
            }
            b"close" => {
                let end = fields.number()?;
                lines.range_ends.insert(fields.wide_id()?, end);
            }
            b"device" => self.take_device(fields)?,
            b"rank" => {
                let (rank, world) = (fields.number()?, fields.number());
                let host = Some(fields.rest()).filter(|host| !host.is_empty());
                whole.recording.ranks.insert(self.id, Rank { rank, world, host });
            }
            b"share" => _ = whole.facts.shares.insert(self.id, fields.number::<u32>()?.min(100)),
            b"connections" => {
                whole.facts.connections.insert(self.id, fields.number::<u32>()?.clamp(1, 32));
            }
            b"hidden" => match fields.word()? {
                b"lines" => _ = whole.hidden.insert(Hidden::Lines),
                b"states" => _ = whole.hidden.insert(Hidden::States),
                b"cost" => whole.facts.is_counting_traced = true,
                _ => return None,
            },
            b"dropped" => lines.dropped += fields.number::<u32>()? as usize,
            b"end" => {
                fields.word()?;
                lines.ending = Some(fields.rest());
            }
            b"profiler" => lines.has_profiler = true,
            b"cupti" => {}
            _ => return None,
        }
        Some(())
    }

    fn take_device(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let ordinal = fields.id()?;
        let identity = fields.number()?;
        let is_mps = fields.id().map(|flag| flag != 0);
        let reported = ReportedGpu {
            name: None,
            copy_engines: None,
            major: fields.number(),
            minor: fields.number(),
            sms: fields.number(),
            threads_per_sm: fields.number(),
            blocks_per_sm: fields.number(),
            registers_per_sm: fields.number(),
            shared_per_sm: fields.number(),
            shared_per_block: fields.number(),
        };
        let gpu = ReportedGpu { name: Some(&fields.rest()), ..reported }.checked();
        self.lines.devices.insert(ordinal, Device { identity, is_mps, gpu });
        Some(())
    }

    pub fn finish(mut self, whole: &mut Whole) {
        let recording = &mut whole.recording;
        if !self.lines.aliases.is_empty() {
            for op in &mut recording.ops[self.first_op..] {
                op.correlation =
                    op.correlation.map(|inner| *self.lines.aliases.get(&inner).unwrap_or(&inner));
            }
        }
        repeats::mark(
            &self.lines.repeats,
            &recording.calls[self.first_call..],
            &mut recording.ops[self.first_op..],
        );
        self.name_captured_calls(recording);
        self.warn(whole);
        self.add_host_functions(&mut whole.recording);
        self.renumber_devices(whole);

        let recording = &mut whole.recording;
        let Lines { names, graphs, orders, loads, range_starts, range_ends, .. } = self.lines;
        let counted = recording.counted[self.first_count..].iter().map(|(_, count)| (count.start, count.end));
        graphs.finish(&counted.collect(), recording);
        orders.expand(self.id, self.first_call, self.first_op, recording);
        for (id, (thread, name, start)) in range_starts {
            let end = range_ends.get(&id).copied().unwrap_or(Ns::MAX);
            if let Some(name) = names.get(&name) {
                recording.add_range(
                    LocalId::new(self.id, thread),
                    names::short_range(&name.text),
                    (start, end),
                );
            }
        }
        let times = &mut recording.host_times[self.first_host_time..];
        untangle(times, if self.version == 1 { SAMPLE_REACH } else { 0 });
        let own_code = recording.names.id(OWN_CODE);
        let work = host_work::find(&recording.calls[self.first_call..], &loads, times, own_code);
        recording.calls.extend(work);
        recording.lazy_loads.extend(loads);
    }

    /// A call that has work was in a stream outside the capture.
    fn name_captured_calls(&mut self, recording: &mut Recording) {
        if self.lines.captured.is_empty() {
            return;
        }
        let with_work: HashSet<Option<i64>> =
            recording.ops[self.first_op..].iter().map(|op| op.correlation).collect();
        let mut renamed = HashMap::new();
        for name in self.lines.names.values() {
            if let Some((id, kind)) = name.id
                && (kind.submits_work() || kind.orders_streams() || kind == CallKind::HostFunc)
            {
                renamed.insert(id, names::captured(&name.text));
            }
        }
        for &position in &self.lines.captured {
            let call = &mut recording.calls[position];
            if let Some(name) = renamed.get(&call.name).filter(|_| !with_work.contains(&call.correlation)) {
                call.name = recording.names.id(name.as_str());
            }
        }
    }

    fn add_host_functions(&mut self, recording: &mut Recording) {
        for &(correlation, target) in &self.lines.call_targets {
            if let Some((device, stream)) = target.device.zip(target.stream)
                && let Some(time) = self.lines.host_functions.remove(&correlation)
            {
                let name = recording.names.id(names::HOST_FUNCTION);
                recording.ops.push(RawOp {
                    device,
                    stream: LocalId::new(self.id, stream),
                    correlation: Some(correlation),
                    kind: OpKind::HostFunc,
                    name,
                    time,
                    config: None,
                    bytes: 0,
                    place: None,
                    inside: None,
                    repeats: None,
                });
            }
        }
    }

    /// Gives its work and its links the numbers that their devices have in the report.
    fn renumber_devices(&mut self, whole: &mut Whole) {
        let mut numbers = FxHashMap::<i64, i64>::default();
        for position in self.first_op..whole.recording.ops.len() {
            let ordinal = whole.recording.ops[position].device;
            let number = *numbers.entry(ordinal).or_insert_with(|| self.register_device(ordinal, whole));
            whole.recording.ops[position].device = number;
        }
        // A device on which the process did no work is none of the report's.
        let renumber = |target: &mut CallTarget| {
            target.device = target.device.map(|ordinal| numbers.get(&ordinal).copied().unwrap_or(-1));
        };
        for (correlation, mut target) in std::mem::take(&mut self.lines.call_targets) {
            renumber(&mut target);
            whole.recording.call_targets.insert(LocalId::new(self.id, correlation), target);
        }
        for order in self.lines.orders.of_calls.values_mut().flatten() {
            renumber(&mut order.target);
        }
    }

    fn register_device(&self, ordinal: i64, whole: &mut Whole) -> i64 {
        let Some(device) = self.lines.devices.get(&ordinal) else { return ordinal };
        let number = whole.gpu_number(device.identity, ordinal as u32);
        whole.recording.gpus.insert(number, device.gpu.clone());
        whole.facts.mps.extend(device.is_mps.map(|is_mps| (self.id, is_mps)));
        number
    }

    fn warn(&self, whole: &mut Whole) {
        let (process, lines) = (self.id, &self.lines);
        if lines.dropped > 0 {
            whole.warn(RecorderWarning::Dropped { process, records: lines.dropped });
        }
        let has_calls = whole.recording.calls.len() > self.first_call;
        match lines.ending.as_deref() {
            Some("exit") if lines.has_untimed_graph && lines.graphs.ops.is_empty() => {
                whole.warn(RecorderWarning::FirstGraphUnended { process })
            }
            Some("exit") if lines.untimed > 0 => {
                whole.warn(RecorderWarning::Untimed { process, ops: lines.untimed })
            }
            Some("limit") => whole.warn(RecorderWarning::ReachedLimit { process }),
            Some("disk") => whole.warn(RecorderWarning::CouldNotWrite { process }),
            None if has_calls => whole.warn(RecorderWarning::StopsShort { process }),
            _ => {}
        }

        whole.has_profiler |= lines.has_profiler;
        let taken = self.count_taken_launches(&whole.recording);
        let is_flushed = lines.ending.as_deref().is_some_and(|why| why != "disk") && lines.dropped == 0;
        if is_flushed && (taken >= FEWEST_TAKEN_LAUNCHES || lines.last_with_work.is_none()) {
            whole.taken_launches += taken;
        }
    }

    /// The launches after the last that has work. Format 1 does not say which were captured, so there only
    /// those count that the program waited for before it made a graph.
    fn count_taken_launches(&self, recording: &Recording) -> usize {
        let kinds: HashMap<RawNameId, CallKind> =
            self.lines.names.values().filter_map(|name| name.id).collect();
        let mut late: Vec<&RawCall> = recording.calls[self.first_call..]
            .iter()
            .filter(|call| call.correlation > self.lines.last_with_work)
            .collect();
        late.sort_by_key(|call| call.time);
        let may_be_captured = self.version == 1 && !self.lines.has_profiler;
        let (mut taken, mut doubtful) = (0, 0);
        for call in late {
            match kinds.get(&call.name) {
                Some(CallKind::Launch) if may_be_captured => doubtful += 1,
                Some(CallKind::Launch) => taken += 1,
                Some(CallKind::SetUp) => doubtful = 0,
                Some(CallKind::Sync | CallKind::BlockingCopy) => taken += std::mem::take(&mut doubtful),
                _ => {}
            }
        }
        taken
    }
}

/// Sorts them by thread and time, and widens each by `reach`, so that no two of a thread's overlap.
fn untangle(times: &mut [RawHostTime], reach: Ns) {
    times.sort_by_key(|time| (time.thread.number, time.time));
    for of_thread in times.chunk_by_mut(|a, b| a.thread == b.thread) {
        let mut free_from = Ns::MIN;
        for index in 0..of_thread.len() {
            let (start, end) = of_thread[index].time;
            let limit =
                of_thread.get(index + 1).map_or(Ns::MAX, |next| next.time.0.min(end.midpoint(next.time.0)));
            let start = (start - reach).max(free_from);
            free_from = (end + reach).min(limit).max(start);
            of_thread[index].time = (start, free_from);
        }
    }
}
