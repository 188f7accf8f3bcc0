//! From the definitions under `[kernels]` to the plan's kernels.

use std::collections::HashMap;

use super::{
    expr::Value,
    limits,
    node::{Definition, Field, Fields},
    scope::{Scope, WAVE, if_defined},
    source::{Checked, problem},
    user_kernels::{self, Surroundings, UserKind},
};
use crate::{
    base::{
        error::suggest,
        keyword::Keyword,
        units::{KIB, MIB, Ns, write_time},
    },
    hardware::device::{DeviceProps, LaunchConfig},
    kernels::{Code, KernelKind, granted_registers},
    plan::{Kernel, Workload},
};

// CUDA's numbers, on every supported GPU.
pub(super) const WARP_THREADS: u32 = 32;
pub(super) const MOST_BLOCK_THREADS: u64 = 1024;
const MOST_THREAD_REGISTERS: u64 = 255;
const MOST_BLOCK_REGISTERS: u32 = 65_536;
/// A block's registers are counted in eights for each thread, and for four warps at a time.
const REGISTER_GRANULE: u32 = 8;
const THREAD_GRANULE: u32 = 4 * WARP_THREADS;
/// More than any GPU gives a block. A device's own limit is checked when the case runs.
pub(super) const MOST_SHARED_BYTES: u64 = 256 * KIB;

const DEFAULT_REDUCTION_BYTES: u64 = 64 * MIB;
/// A reduction reads vectors of this size.
const REDUCTION_VECTOR_BYTES: u64 = 16;
/// What a reduction needs for its block's sum.
const REDUCTION_SHARED_BYTES: u32 = 16;

/// The keys that say how much a kernel does. Each kind takes some of them.
const AMOUNT_KEYS: [&str; 4] = ["duration", "cycles", "size", "items"];

/// The kernels that one case can launch.
pub struct Kernels<'a> {
    definitions: &'a [Definition],
    pub around: Surroundings<'a>,
    /// Those that depend on no loop's index, and so are resolved only once.
    fixed: HashMap<&'a str, Kernel>,
}

impl<'a> Kernels<'a> {
    pub fn define(definitions: &'a [Definition], params: &Scope, around: Surroundings<'a>) -> Checked<Self> {
        let mut scope = params.clone();
        let mut fixed = HashMap::new();
        for definition in definitions {
            if let Some(kernel) = if_defined(kernel(definition, &mut scope, &around))? {
                fixed.insert(definition.name.as_str(), kernel);
            }
        }
        Ok(Self { definitions, around, fixed })
    }

    /// The kernel that `field` names.
    pub fn resolve(&self, field: &Field, scope: &mut Scope) -> Checked<Kernel> {
        let name = scope.text(field)?;
        if let Some(kernel) = self.fixed.get(name.as_str()) {
            return Ok(kernel.clone());
        }
        let Some(definition) = self.definitions.iter().find(|definition| definition.name == name) else {
            let known = self.definitions.iter().map(|definition| definition.name.as_str());
            let help = format!("{}\nkernels are defined under [kernels.NAME]", suggest(&name, known));
            return problem(&field.span, format!("unknown kernel `{name}`"), help);
        };
        kernel(definition, scope, &self.around)
    }
}

fn kernel(definition: &Definition, scope: &mut Scope, around: &Surroundings<'_>) -> Checked<Kernel> {
    let Definition { name, fields, .. } = definition;
    let kinds = || KernelKind::words().chain(UserKind::words());
    let Some(field) = fields.get("kind") else {
        let help = format!("add one of {}", Vec::from_iter(kinds()).join(", "));
        return problem(&fields.span, format!("the kernel `{name}` has no `kind`"), help);
    };
    let word = scope.text(field)?;
    if let Some(kind) = UserKind::from_word(&word) {
        return user_kernels::kernel(kind, definition, scope, around);
    }
    if KernelKind::from_word(&word).is_none() && scope.get(&word).is_none() {
        return problem(&field.span, format!("`{word}` is not a choice for `kind`"), suggest(&word, kinds()));
    }
    let kind = scope.word(field)?;
    user_kernels::refuse_their_keys(kind, definition)?;
    own_kernel(kind, definition, scope, around.device)
}

fn own_kernel(
    kind: KernelKind,
    definition: &Definition,
    scope: &mut Scope,
    device: &DeviceProps,
) -> Checked<Kernel> {
    let Definition { name, fields, .. } = definition;
    let workload = workload(kind, fields, scope)?;
    let mut config = one_block(kind, fields, scope)?;
    if let Some(blocks) = fields.get("blocks") {
        config.blocks = grid_size(blocks, device.wave(&config), limits::BLOCKS, scope)?;
    }

    let triggers = scope.flag(fields.get("trigger"))?;
    let kernel = Kernel {
        name: name.clone(),
        code: Code { kind, registers: config.registers, waits: false, triggers },
        config,
        workload,
        cold: scope.flag(fields.get("cold"))?,
        cooperative: false,
        stamp_blocks: scope.flag(fields.get("stamp_blocks"))?,
        user: None,
    };
    if kernel.launch_time(device) > limits::KERNEL_DURATION {
        let limit = write_time(limits::KERNEL_DURATION as f64);
        let message = format!("`{name}` would run past the limit of {limit}");
        return problem(&fields.span, message, "give it less to do, or a grid that fits the work");
    }
    Ok(kernel)
}

pub(super) fn grid_size(blocks: &Field, wave: u64, limit: u64, scope: &mut Scope) -> Checked<u64> {
    let outer_depth = scope.depth();
    scope.push(WAVE, Value::Number(wave.max(1) as f64));
    let count = scope.rounded(blocks, limit);
    scope.truncate(outer_depth);
    count
}

fn workload(kind: KernelKind, fields: &Fields, scope: &Scope) -> Checked<Workload> {
    check_amount_keys(kind, fields)?;
    if let Some(cycles) = fields.get("cycles") {
        if fields.get("duration").is_some() {
            return problem(&cycles.span, "the kernel has both `duration` and `cycles`", "remove one");
        }
        return Ok(Workload::Cycles(scope.count(cycles, 0, limits::CYCLES)?));
    }

    match kind {
        KernelKind::BusySleep | KernelKind::Occupancy => Ok(Workload::Time(duration(kind, fields, scope)?)),
        KernelKind::Compute => Ok(Workload::Arithmetic(duration(kind, fields, scope)?)),
        KernelKind::Reduction => {
            let bytes = match fields.get("size") {
                Some(size) => scope.size(size, 1, limits::BYTES)?,
                None => DEFAULT_REDUCTION_BYTES,
            };
            Ok(Workload::Sum(bytes.next_multiple_of(REDUCTION_VECTOR_BYTES)))
        }
        KernelKind::WorkQueue => {
            let each = duration(kind, fields, scope)?;
            let items = required(kind, fields, "items", "1000")?;
            Ok(Workload::Items { each, count: scope.count(items, 1, limits::ITEMS)? })
        }
    }
}

fn check_amount_keys(kind: KernelKind, fields: &Fields) -> Checked<()> {
    let own: &[&str] = match kind {
        KernelKind::BusySleep => &["duration", "cycles"],
        KernelKind::Compute | KernelKind::Occupancy => &["duration"],
        KernelKind::Reduction => &["size"],
        KernelKind::WorkQueue => &["duration", "items"],
    };
    for key in AMOUNT_KEYS {
        match fields.get(key) {
            Some(field) if !own.contains(&key) => {
                let help = format!("its length comes from `{}`", own.join("` and `"));
                return problem(&field.span, format!("a {kind} kernel has no `{key}`"), help);
            }
            _ => {}
        }
    }
    Ok(())
}

fn duration(kind: KernelKind, fields: &Fields, scope: &Scope) -> Checked<Ns> {
    scope.duration(required(kind, fields, "duration", "\"1ms\"")?)
}

fn required<'a>(kind: KernelKind, fields: &'a Fields, key: &str, example: &str) -> Checked<&'a Field> {
    let Some(field) = fields.get(key) else {
        let message = format!("this {kind} kernel has no `{key}`");
        return problem(&fields.span, message, format!("add `{key} = {example}`"));
    };
    Ok(field)
}

/// The config of a grid of one block.
fn one_block(kind: KernelKind, fields: &Fields, scope: &Scope) -> Checked<LaunchConfig> {
    let threads = match fields.get("threads") {
        Some(field) => scope.count(field, 1, MOST_BLOCK_THREADS)? as u32,
        None => WARP_THREADS,
    };
    let registers = match fields.get("registers") {
        Some(field) => granted_registers(scope.count(field, 1, MOST_THREAD_REGISTERS)? as u32),
        None => granted_registers(1),
    };
    let mut shared = match fields.get("shared") {
        Some(field) => scope.size(field, 0, MOST_SHARED_BYTES)? as u32,
        None => 0,
    };

    let block_registers =
        threads.next_multiple_of(THREAD_GRANULE) * registers.next_multiple_of(REGISTER_GRANULE);
    if block_registers > MOST_BLOCK_REGISTERS {
        let message =
            format!("{threads} threads of {registers} registers are over the limit of 65,536 for a block");
        return problem(fields.span_of("registers"), message, "use fewer threads or fewer registers");
    }
    if kind == KernelKind::Reduction {
        if !threads.is_multiple_of(WARP_THREADS) {
            let help = format!("use a multiple of {WARP_THREADS} threads");
            return problem(fields.span_of("threads"), "a reduction needs whole warps", help);
        }
        shared = shared.max(REDUCTION_SHARED_BYTES);
    }
    Ok(LaunchConfig { blocks: 1, threads, registers, shared })
}
