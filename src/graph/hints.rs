//! Where the kernels themselves are the trouble. Each hint picks operations by what the trace shows of them, and
//! is given if they have enough of the critical path.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    account::{Hint, HintName, Kind},
    link::{Graph, HostId, tolerances::JITTER},
    path::{self, Item, OpTime, Path},
    replay::Replay,
    sharing,
    timings::Basis,
};
use crate::{
    base::{
        ids::{Id, IdVec},
        keyword::Keyword,
        units::{MIB, Ns, tidy},
    },
    hardware::device::{DeviceProps, LaunchConfig},
    import::meanings::{self, Awaited, KernelFamily},
    trace::{CallKind, Direction, NameId, Op, OpId, OpKind, Trace},
};

/// A hint is given from this share of the span on.
const LEAST_SHARE: f64 = 0.3;
/// The bus sets the pace from this share on.
const PACING_SHARE: f64 = 0.5;
/// Kernels leave the GPU mostly empty if they take less than this share of it.
const MOSTLY_EMPTY: f64 = 0.25;
/// Uploads and downloads are the same amount if they differ by less than this share.
const SAME_AMOUNT: f64 = 0.1;
/// The first compute capability with tensor cores.
const TENSOR_CORES_FROM: u32 = 70;
const MOST_PLACES: usize = 3;

type Picked = IdVec<OpId, bool>;

pub fn find(path: &Path, replay: &Replay<'_>, span: Ns, baseline: Ns) -> Vec<Hint> {
    let basis = replay.basis;
    let trace = basis.trace();
    let families: IdVec<NameId, KernelFamily> =
        trace.names.iter().map(|name| meanings::kernel_family(name)).collect();
    // A server's idle time is no loss.
    let busy = (span - replay.idle()).max(1) as f64;

    let mut hints = Vec::new();
    for &name in HintName::ALL {
        // A server's batch is what its requests bring.
        if name == HintName::LargerBatch && replay.idle() > 0 {
            continue;
        }
        let Some((picked, least_share)) = pick(name, basis, &families, busy) else { continue };
        let time_of = |op: OpId| {
            let OpTime { on_gpu, issuing, preparing } = path.by_op[op];
            f64::from(match name {
                HintName::LargerBatch => issuing,
                HintName::Fuse => preparing + issuing + on_gpu,
                HintName::TensorCores | HintName::LargerGrid | HintName::LessTransfer => on_gpu,
            })
        };
        let ops = || trace.ops.ids().filter(|&op| picked[op]);
        let staging = if name == HintName::LessTransfer { staging(path, trace, &picked) } else { Vec::new() };
        let time =
            ops().map(time_of).sum::<f64>() + staging.iter().map(|&(_, time)| time as f64).sum::<f64>();
        if time < least_share * busy {
            continue;
        }

        let mut places = FxHashMap::<NameId, f64>::default();
        let mut examples = FxHashMap::<NameId, (f64, OpId)>::default();
        for op in ops() {
            if let Some(place) = Item::of_op(trace, &trace.ops[op]).place {
                *places.entry(place).or_default() += time_of(op);
            }
            examples.entry(trace.ops[op].name).or_insert((0.0, op)).0 += time_of(op);
        }
        let mut places: Vec<_> = places.into_iter().collect();
        places.sort_by_key(|&(place, time)| (Reverse(time as Ns), place));
        let example = examples.into_values().max_by_key(|&(time, op)| (time as Ns, op));
        hints.push(Hint {
            name,
            places: places.iter().take(MOST_PLACES).map(|&(place, _)| trace.name(place).to_owned()).collect(),
            example: example.map(|(_, op)| trace.describe(&trace.ops[op])).unwrap_or_default(),
            share: tidy(time / span as f64),
            gain_without: gain_without(name, &picked, &staging, replay, baseline),
        });
    }
    hints.sort_by(|a, b| b.share.total_cmp(&a.share));
    hints
}

/// The operations that a hint is about, and the share that they need.
fn pick(
    name: HintName,
    basis: &Basis<'_>,
    families: &IdVec<NameId, KernelFamily>,
    span: f64,
) -> Option<(Picked, f64)> {
    let trace = basis.trace();
    let is = |op: &Op, family| op.is_kernel() && families[op.name] == family;
    let all = |holds: &dyn Fn(&Op) -> bool| trace.ops.iter().map(holds).collect::<Picked>();
    match name {
        HintName::Fuse => Some((chains(basis, families), LEAST_SHARE)),
        HintName::TensorCores => {
            let has_them = trace.device.as_ref()?.capability >= TENSOR_CORES_FROM;
            has_them.then(|| (all(&|op| is(op, KernelFamily::PlainF32Product)), LEAST_SHARE))
        }
        HintName::LargerBatch => (gpu_used(basis, sharing::load_of) < MOSTLY_EMPTY * span)
            .then(|| (all(&Op::is_kernel), LEAST_SHARE)),
        HintName::LargerGrid => {
            let few = (MOSTLY_EMPTY * f64::from(trace.device.as_ref()?.sms)) as u64;
            let is_narrow = |op: &Op| trace.config(op).is_some_and(|config| config.blocks < few);
            let picked = all(&|op| op.length() > JITTER && is_narrow(op) && !trace.is_collective(op));
            (gpu_used(basis, sharing::sms_of) < MOSTLY_EMPTY * span).then_some((picked, LEAST_SHARE))
        }
        HintName::LessTransfer => {
            let bytes = |wanted| {
                let copies = trace
                    .ops
                    .iter()
                    .filter(|op| matches!(op.kind, OpKind::Copy { direction, .. } if direction == wanted));
                copies.map(|op| op.bytes as f64).sum::<f64>()
            };
            let (up, down) = (bytes(Direction::H2d), bytes(Direction::D2h));
            let least_share = if (up - down).abs() < SAME_AMOUNT * up { LEAST_SHARE } else { PACING_SHARE };
            // Smaller copies take their time in latency, and not on the bus.
            Some((all(&|op| op.kind.uses_copy_engine() && op.bytes >= MIB / 4), least_share))
        }
    }
}

/// The time for which the kernels would take all of one GPU.
fn gpu_used(basis: &Basis<'_>, share_of: fn(&LaunchConfig, &DeviceProps) -> f64) -> f64 {
    let trace = basis.trace();
    let loads: Vec<f64> =
        trace.configs.iter().map(|config| share_of(config, &basis.hardware.device)).collect();
    let load = |op: &Op| op.config.map_or(1.0, |config| loads[config.index()]);
    let used: f64 =
        trace.ops.iter().filter(|op| op.is_kernel()).map(|op| load(op) * op.length() as f64).sum();
    let devices = trace.stream_devices.iter().collect::<FxHashSet<_>>().len().max(1);
    let (start, end) = trace.span();
    let recorded = (end - start - trace.counted_time((start, end))).max(1) as f64;
    used / devices as f64 * (end - start) as f64 / recorded
}

/// The kernels that could be fused with the one before or after them in their stream.
fn chains(basis: &Basis<'_>, families: &IdVec<NameId, KernelFamily>) -> Picked {
    let (graph, ops) = (basis.graph, &basis.trace().ops);
    let (mut eager, mut compiled) = (Vec::new(), Vec::new());
    for stream in &graph.activity.order {
        let kernels = stream.iter().copied().filter(|&op| ops[op].is_kernel());
        for (one, next) in kernels.clone().zip(kernels.skip(1)) {
            match (families[ops[one].name], families[ops[next].name]) {
                (KernelFamily::Fusable, KernelFamily::Fusable) => eager.push([one, next]),
                (KernelFamily::Compiled, KernelFamily::Compiled) if are_of_two_programs(graph, one, next) => {
                    compiled.push([one, next]);
                }
                _ => {}
            }
        }
    }
    // A step that is one program meets the next all the same.
    if compiled.len() <= basis.step_starts.len() {
        compiled.clear();
    }
    let mut picked = Picked::filled(false, ops.len());
    eager.into_iter().chain(compiled).flatten().for_each(|op| picked[op] = true);
    picked
}

/// JAX records an event at the end of each program that XLA has compiled.
fn are_of_two_programs(graph: &Graph<'_>, one: OpId, next: OpId) -> bool {
    let between = (graph.submitter[one].index()..graph.submitter[next].index()).map(HostId::new);
    between
        .filter_map(|id| graph.call(id))
        .any(|call| matches!(call.kind, CallKind::Record | CallKind::TimingRecord))
}

/// JAX moves the bytes through host buffers of its own, which takes far longer than the bus does. These are the parts
/// of the path that it spends on that, in the reads that made the picked copies.
fn staging(path: &Path, trace: &Trace, picked: &Picked) -> Vec<(Item, Ns)> {
    let is_read = |inside: NameId| meanings::awaited_in(trace.name(inside)) == Some(Awaited::Gpu);
    let calls = trace.ops.ids().filter(|&op| picked[op]).filter_map(|op| trace.call(&trace.ops[op]));
    let reads: FxHashSet<_> =
        calls.filter(|call| call.inside.is_some_and(is_read)).map(|call| (call.place, call.inside)).collect();
    let is_staging = |item: &Item| item.kind != Kind::Copy && reads.contains(&(item.place, item.inside));
    path.parts.iter().filter(|(item, ..)| is_staging(item)).map(|&(item, time, _)| (item, time)).collect()
}

fn gain_without(
    name: HintName,
    picked: &Picked,
    staging: &[(Item, Ns)],
    replay: &Replay<'_>,
    baseline: Ns,
) -> Option<f64> {
    let span = replay.span_after(|timings| {
        for &(item, _) in staging {
            path::remove(item, replay.basis.graph, timings);
        }
        for op in timings.ops.iter_mut().filter(|op| picked[op.op]) {
            if name != HintName::LargerBatch {
                (op.length, op.gap) = (0, 0);
            }
            if !matches!(name, HintName::TensorCores | HintName::LargerGrid) {
                let call = &mut timings.calls[op.call];
                (call.issuing, call.cost, call.rest) = (0, 0, call.rest.min(0));
            }
        }
    })?;
    Some(tidy(baseline as f64 / (span + replay.pauses.work as f64).max(1.0)))
}
