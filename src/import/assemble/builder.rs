//! Builds the trace of one device, or of a job's: picks the calls that matter to it, and gives everything the trace's own ids.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    calls::{HostCall, HostCallId, HostCalls},
    host_work::{HostWork, ThreadRanges},
    pauses, places, recorded,
    samples::{self, GraphEdges},
    stream_kinds,
};
use crate::{
    base::{
        ids::{Id, IdVec, Interner},
        units::{Ns, US},
    },
    hardware::device::LaunchConfig,
    import::{
        meanings, names,
        recording::{
            CallTarget, LocalId, RawHostTime, RawMigration, RawNameId, RawNames, RawOp, Recording, label,
        },
    },
    trace::{
        Call, CallKind, ConfigId, Counted, EventId, HostTime, Migration, NameId, OWN_CODE, Op, OpId, OpKind,
        ProcessId, Stream, StreamId, Thread, ThreadId, Timing, Trace,
        intervals::{Interval, hull},
    },
};

/// Queries and other calls that do nothing on this GPU are kept only if they took this long.
const NOTICEABLE_CALL: Ns = 50 * US;

/// What the traces of all devices are made from.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub recording: &'a Recording,
    pub names: &'a RawNames,
    pub calls: &'a HostCalls,
    pub ranges: &'a ThreadRanges<'a>,
    pub graph_edges: &'a GraphEdges,
}

/// An operation, and the call that submitted it if the recording has that.
#[derive(Clone, Copy)]
pub struct SubmittedOp<'a> {
    pub op: &'a RawOp,
    /// Among the recording's.
    pub position: u32,
    pub call: Option<HostCallId>,
}

impl SubmittedOp<'_> {
    pub fn issued(&self, calls: &HostCalls) -> Ns {
        match self.call {
            Some(call) => calls.list[call].raw.time.0,
            None => self.op.time.0,
        }
    }
}

/// The trace of `ops`, in their order, with its first call or operation at time zero.
pub fn build(sources: Sources<'_>, ops: &[SubmittedOp<'_>], migrations: &[&RawMigration]) -> Trace {
    let scope = Scope::new(sources.calls, ops);
    let gpu = scope.devices.first().and_then(|device| sources.recording.gpus.get(device));
    let gpu = gpu.cloned().unwrap_or_default();
    let mut trace = Trace { device: gpu.props, copy_engines: gpu.copy_engines, ..Trace::default() };

    // The streams that have work get the first ids, in the order of their work.
    let mut ids = TraceIds::default();
    trace.ops = ops.iter().map(|submitted| ids.op(submitted.op)).collect();

    let is_job = scope.processes.len() > 1
        && scope.processes.keys().all(|process| sources.recording.ranks.contains_key(process));
    // A rank may be at its own work while the others have begun.
    let since = is_job.then_some(scope.extent.0);
    let mut gaps: FxHashMap<_, _> =
        scope.issuing_threads.iter().map(|&thread| (thread, sources.ranges.gaps_of(thread, since))).collect();
    let mut submissions = submissions(ops).into_iter().peekable();
    let mut own_ops = Vec::new();
    for id in sources.calls.of_processes(scope.processes.keys().copied()) {
        own_ops.clear();
        own_ops.extend(std::iter::from_fn(|| submissions.next_if(|&(call, _)| call == id)).map(|(_, op)| op));
        // A graph's branches run in streams that the driver makes, later than the one it is launched in.
        let own_streams = own_ops.iter().map(|op| DeviceStream::of(ops[op.index()].op));
        let own_stream = own_streams.min_by_key(|stream| stream.id.number);

        let call = &sources.calls.list[id];
        let Some(kept) = scope.keep(call, own_stream, sources.recording) else { continue };
        if let Some(gaps) = gaps.get_mut(&call.raw.thread)
            && let Some(work) = gaps.before_call((kept.start, call.raw.time.1))
        {
            trace.calls.push(ids.host_work(call.raw.thread, &work, sources.names));
        }
        let call = trace.calls.push(ids.call(&kept));
        for &op in &own_ops {
            trace.ops[op].call = Some(call);
        }
    }

    for raw in migrations.iter().filter(|raw| scope.processes.contains_key(&raw.process)) {
        trace.migrations.push(Migration { process: ids.processes.id(&raw.process), ..raw.migration });
    }

    let processes: Vec<i64> = scope.processes.keys().copied().collect();
    let is_own = |process| processes.binary_search(&process).is_ok();
    let covered =
        if is_job { scope.extent } else { samples::with_last_count(sources.recording, is_own, scope.extent) };
    for &process in &processes {
        trace
            .host_times
            .extend(samples::host_times(sources.recording, process, covered).map(|raw| ids.host_time(raw)));
    }
    trace.counted = if is_job {
        let counted = samples::counted_by_ranks(sources.recording, &processes, scope.extent).into_iter();
        counted
            .map(|(counted, by)| Counted { process: by.map(|by| ids.processes.id(&by)), ..counted })
            .collect()
    } else {
        samples::counted(sources.recording, is_own, covered)
    };
    trace.edges = samples::edges_among(sources.graph_edges, ops.iter().map(|submitted| submitted.op));
    let (first, last) = scope.extent;
    let stalls = sources.recording.profiler_stalls.iter().filter(|&&(process, _)| is_own(process));
    let stalls = stalls.filter(|(_, time)| time.1 > first && time.0 < last);
    trace.stalls = stalls.map(|(process, time)| (ids.processes.id(process), *time)).collect();
    ids.fill_tables(&mut trace, sources, &scope);
    trace.collective_kernels =
        trace.names.ids().filter(|&name| meanings::is_collective(trace.name(name))).collect();
    pauses::settle(&mut trace);
    places::merge_numbered(&mut trace);
    places::merge_frames_of_a_line(&mut trace);
    trace.rebase(scope.extent.0);
    if let Some(facts) = &sources.recording.recorder {
        recorded::add_facts(&mut trace, facts, scope.processes.into_keys().collect());
    }
    trace
}

/// Each operation that has a call, in the order of those.
fn submissions(ops: &[SubmittedOp<'_>]) -> Vec<(HostCallId, OpId)> {
    let with_ids = ops.iter().zip(OpId::range(ops.len()));
    let mut submissions: Vec<_> =
        with_ids.filter_map(|(submitted, op)| Some((submitted.call?, op))).collect();
    submissions.sort_unstable();
    submissions
}

/// Two devices of a process may have streams of one number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct DeviceStream {
    device: i64,
    id: LocalId,
}

impl DeviceStream {
    fn of(op: &RawOp) -> Self {
        Self { device: op.device, id: op.stream }
    }
}

/// Who issued a trace's operations, and when. That decides which calls belong in it.
struct Scope {
    devices: BTreeSet<i64>,
    issuing_threads: FxHashSet<LocalId>,
    /// Each with the first device that it used.
    processes: BTreeMap<i64, i64>,
    stream_devices: FxHashMap<LocalId, i64>,
    /// Covers the operations and their calls.
    extent: Interval,
}

/// A call as one trace sees it.
struct KeptCall<'a> {
    call: &'a HostCall,
    kind: CallKind,
    start: Ns,
    end: Ns,
    stream: Option<DeviceStream>,
    event: Option<i64>,
}

impl Scope {
    fn new(calls: &HostCalls, ops: &[SubmittedOp<'_>]) -> Self {
        let mut scope = Self {
            devices: BTreeSet::new(),
            issuing_threads: FxHashSet::default(),
            processes: BTreeMap::new(),
            stream_devices: FxHashMap::default(),
            extent: hull(ops.iter().map(|submitted| submitted.op.time)),
        };
        for &SubmittedOp { op, call, .. } in ops {
            if scope.stream_devices.insert(op.stream, op.device) != Some(op.device) {
                scope.devices.insert(op.device);
                scope.processes.entry(op.process()).or_insert(op.device);
            }
            let Some(call) = call else { continue };
            let raw = &calls.list[call].raw;
            scope.issuing_threads.insert(raw.thread);
            scope.extent = hull([scope.extent, raw.time].into_iter());
        }
        scope
    }

    /// The call, if it submitted some of the operations or may have held them up.
    fn keep<'a>(
        &self,
        call: &'a HostCall,
        own_stream: Option<DeviceStream>,
        recording: &Recording,
    ) -> Option<KeptCall<'a>> {
        let (first, last) = self.extent;
        let (start, end) = call.raw.time;
        let is_own = own_stream.is_some();
        if !is_own && (end <= first || start > last) {
            return None;
        }

        let target = target_of(call, recording).unwrap_or_default();
        let is_for_other_device = target.device.is_some_and(|device| !self.devices.contains(&device));
        if !is_own && !self.may_have_delayed_ops(call, is_for_other_device) {
            return None;
        }

        let target = if is_for_other_device { CallTarget::default() } else { target };
        let target_stream = || {
            let id = LocalId::new(call.raw.process(), target.stream?);
            let device = target.device.or(self.stream_devices.get(&id).copied());
            Some(DeviceStream { device: device.unwrap_or(self.processes[&id.process]), id })
        };
        Some(KeptCall {
            call,
            kind: if is_own { call.kind } else { bystander_kind(call) },
            start: start.max(first),
            // A pause after the window is not the window's.
            end: if call.kind == CallKind::HostWork { end.min(last) } else { end },
            stream: own_stream.or_else(target_stream),
            event: target.event,
        })
    }

    fn may_have_delayed_ops(&self, call: &HostCall, is_for_other_device: bool) -> bool {
        let is_noticeable = call.raw.duration() >= NOTICEABLE_CALL;
        if call.submitted.is_some() || is_for_other_device {
            // A call for another device, or for work outside the window, matters only if it held the host.
            is_noticeable && self.issuing_threads.contains(&call.raw.thread)
        } else {
            is_noticeable || call.kind != CallKind::Other
        }
    }
}

fn target_of(call: &HostCall, recording: &Recording) -> Option<CallTarget> {
    let correlation = LocalId::new(call.raw.process(), call.raw.correlation?);
    recording.call_targets.get(&correlation).copied()
}

/// A call whose work is not in the trace keeps its kind only if that says why it held the host.
fn bystander_kind(call: &HostCall) -> CallKind {
    match call.submitted {
        Some(OpKind::Copy { pageable: true, .. }) => CallKind::Copy,
        Some(_) if call.kind != CallKind::BlockingCopy => CallKind::Other,
        Some(_) | None => call.kind,
    }
}

/// A name, and what it names: only a kernel's is shortened.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    Kernel(RawNameId),
    Other(RawNameId),
    OwnCode,
}

impl Name {
    fn text(self, raw_names: &RawNames) -> String {
        let (text, if_blank) = match self {
            Self::OwnCode => return OWN_CODE.to_owned(),
            Self::Kernel(name) => (names::short_kernel(&raw_names[name]), "an unnamed kernel"),
            Self::Other(name) => (raw_names[name].clone(), "an unnamed call"),
        };
        if text.trim().is_empty() { if_blank.to_owned() } else { text }
    }
}

/// The trace's ids for the profiler's, given in the order of first use.
#[derive(Default)]
struct TraceIds {
    names: Interner<NameId, Name>,
    configs: Interner<ConfigId, LaunchConfig>,
    processes: Interner<ProcessId, i64>,
    streams: Interner<StreamId, DeviceStream>,
    threads: Interner<ThreadId, LocalId>,
    events: Interner<EventId, LocalId>,
}

impl TraceIds {
    fn call(&mut self, kept: &KeptCall<'_>) -> Call {
        let raw = &kept.call.raw;
        let process = raw.process();
        Call {
            kind: kept.kind,
            name: self.names.id(&Name::Other(raw.name)),
            thread: self.threads.id(&raw.thread),
            start: kept.start,
            end: kept.end,
            stream: kept.stream.map(|stream| self.streams.id(&stream)),
            event: kept.event.map(|event| self.events.id(&LocalId::new(process, event))),
            place: raw.place.or(kept.call.range).map(|place| self.names.id(&Name::Other(place))),
            inside: raw.inside.map(|inside| self.names.id(&Name::Other(inside))),
            job: None,
        }
    }

    fn host_time(&mut self, raw: &RawHostTime) -> HostTime {
        let [place, inside] =
            [raw.place, raw.inside].map(|name| name.map(|name| self.names.id(&Name::Other(name))));
        HostTime {
            thread: self.threads.id(&raw.thread),
            start: raw.time.0,
            end: raw.time.1,
            state: raw.state,
            place,
            inside,
        }
    }

    fn host_work(&mut self, thread: LocalId, work: &HostWork, raw_names: &RawNames) -> Call {
        let place = self.names.id(&Name::Other(work.place));
        Call {
            kind: CallKind::HostWork,
            name: if work.is_own_code(raw_names) { self.names.id(&Name::OwnCode) } else { place },
            thread: self.threads.id(&thread),
            start: work.time.0,
            end: work.time.1,
            stream: None,
            event: None,
            place: Some(place),
            inside: None,
            job: None,
        }
    }

    fn op(&mut self, raw: &RawOp) -> Op {
        let name = if raw.kind == OpKind::Kernel { Name::Kernel(raw.name) } else { Name::Other(raw.name) };
        Op {
            kind: raw.kind,
            name: self.names.id(&name),
            stream: self.streams.id(&DeviceStream::of(raw)),
            start: raw.time.0,
            end: raw.time.1,
            timing: Timing::Profiler,
            call: None,
            config: raw.config.map(|config| self.configs.id(&config)),
            bytes: raw.bytes,
            place: raw.place.map(|place| self.names.id(&Name::Other(place))),
            inside: raw.inside.map(|inside| self.names.id(&Name::Other(inside))),
            repeats: raw.repeats,
            planned: None,
            alone: None,
            items: None,
            sms: None,
        }
    }

    /// Gives the trace the names, configs, streams and threads that these ids stand for.
    fn fill_tables(mut self, trace: &mut Trace, sources: Sources<'_>, scope: &Scope) {
        trace.names = self.names.into_list().iter().map(|name| name.text(sources.names)).collect();
        trace.configs = self.configs.into_list();

        for (id, DeviceStream { device, id: stream }) in self.streams.into_list().with_ids() {
            if scope.devices.len() > 1 {
                trace.stream_devices.push(*device as u32);
            }
            let props = sources.recording.streams.get(stream);
            trace.streams.push(Stream {
                name: format!("stream {}", label(stream.number, id, sources.names)),
                process: self.processes.id(&stream.process),
                kind: props.map_or(stream_kinds::by_number(stream.number), |props| props.kind),
                priority: props.map_or(0, |props| props.priority),
                sms: None,
            });
        }
        for (id, thread) in self.threads.into_list().with_ids() {
            trace.threads.push(Thread {
                name: format!("thread {}", label(thread.number, id, sources.names)),
                process: self.processes.id(&thread.process),
            });
        }

        let processes = self.processes.into_list();
        let rank_of = |(id, process)| Some((id, sources.recording.ranks.get(process)?.rank));
        trace.ranks = processes.with_ids().filter_map(rank_of).collect();
        if scope.processes.len() > 1 {
            put_process_in_names(trace, &processes, sources.names);
        }
    }
}

/// `stream 7` becomes `4182/stream 7`, or `rank 1/stream 7`.
fn put_process_in_names(trace: &mut Trace, processes: &IdVec<ProcessId, i64>, raw_names: &RawNames) {
    let mut labels: IdVec<ProcessId, String> =
        processes.with_ids().map(|(id, &number)| label(number, id, raw_names)).collect();
    for &(process, rank) in &trace.ranks {
        labels[process] = format!("rank {rank}");
    }
    for stream in &mut trace.streams {
        stream.name = format!("{}/{}", labels[stream.process], stream.name);
    }
    for thread in &mut trace.threads {
        thread.name = format!("{}/{}", labels[thread.process], thread.name);
    }
}
