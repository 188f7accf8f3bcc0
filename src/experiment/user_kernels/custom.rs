//! A kernel from one of the user's files: its entry and its grid.

use super::{
    Surroundings,
    arguments::{Written, argument, check_arguments},
    compile::{Module, Request},
};
use crate::{
    experiment::{
        kernels::{MOST_BLOCK_THREADS, MOST_SHARED_BYTES, WARP_THREADS, grid_size},
        limits,
        node::{Definition, Field},
        scope::Scope,
        source::{Checked, problem},
    },
    hardware::device::LaunchConfig,
    kernels::{BASE_REGISTERS, image::Entry},
    plan::{Custom, CustomFunction, UserKernel},
};

// CUDA's limits on each dimension.
const MOST_THREADS: [u64; 3] = [MOST_BLOCK_THREADS, MOST_BLOCK_THREADS, 64];
const MOST_BLOCKS: [u64; 3] = [limits::BLOCKS, 65_535, 65_535];

pub fn define(
    definition: &Definition,
    scope: &mut Scope,
    around: &Surroundings<'_>,
) -> Checked<(UserKernel, LaunchConfig)> {
    let threads = threads(definition, scope)?;
    let shared = match definition.fields.get("shared") {
        Some(field) => scope.size(field, 0, MOST_SHARED_BYTES)? as u32,
        None => 0,
    };
    let mut config =
        LaunchConfig { blocks: 1, threads: threads.iter().product(), registers: BASE_REGISTERS, shared };
    let arguments = definition.items("args").iter().map(|item| argument(item, scope, around));
    let arguments: Vec<Written<'_>> = arguments.collect::<Checked<_>>()?;

    let request = request(definition, scope, around)?;
    let (image, entry) = match around.files.module(&request) {
        Ok(Module::Ready { image, entries }) => (image, find_entry(&entries, &request, definition, scope)?),
        Ok(Module::Uncompiled { why, may_have_shared }) => {
            (config.blocks, _) = blocks(definition, around.device.wave(&config), scope)?;
            return Ok((UserKernel::Uncompiled { why, may_have_shared }, config));
        }
        Err(refusal) => return problem(definition.span_of("file"), refusal.message, refusal.help),
    };
    check_arguments(&arguments, &entry, definition)?;
    check_threads(threads, &entry, definition)?;

    config.registers = entry.registers.unwrap_or(config.registers);
    let function = CustomFunction { image, symbol: entry.symbol.clone(), threads, dynamic_shared: shared };
    let wave = ask_driver(&function, entry.static_shared.unwrap_or(0), &mut config, definition, around)?;
    let (total, blocks) = blocks(definition, wave, scope)?;
    check_clusters(blocks, &entry, definition)?;
    let arguments = arguments.into_iter().map(|written| written.argument).collect();
    let custom = Custom { function, blocks, arguments, is_shared_known: entry.static_shared.is_some() };
    Ok((UserKernel::Custom(custom), LaunchConfig { blocks: total, ..config }))
}

fn check_threads(threads: [u32; 3], entry: &Entry, definition: &Definition) -> Checked<()> {
    let (name, span) = (&entry.name, definition.span_of("threads"));
    if let Some(required) = entry.bounds.threads.filter(|&required| required != threads) {
        let message = format!(
            "`{name}` was compiled for blocks of {} threads, not {}",
            shape(required),
            shape(threads)
        );
        return problem(span, message, format!("its `.reqntid` needs threads = {}", shape(required)));
    }
    let total = |sizes: [u32; 3]| sizes.into_iter().fold(1, u32::saturating_mul);
    if let Some(most) = entry.bounds.most_threads.map(total).filter(|&most| total(threads) > most) {
        let message = format!("`{name}` takes at most {most} threads a block, and has {}", total(threads));
        return problem(span, message, "use fewer, or raise its `__launch_bounds__`");
    }
    Ok(())
}

fn check_clusters(blocks: [u32; 3], entry: &Entry, definition: &Definition) -> Checked<()> {
    let Some(cluster) = entry.bounds.cluster else { return Ok(()) };
    if blocks.into_iter().zip(cluster).all(|(blocks, size)| blocks.is_multiple_of(size)) {
        return Ok(());
    }
    let message =
        format!("`{}` runs in clusters of {}, and has {} blocks", entry.name, shape(cluster), shape(blocks));
    problem(definition.span_of("blocks"), message, "use a multiple of its `__cluster_dims__`")
}

/// As an experiment writes it.
fn shape(sizes: [u32; 3]) -> String {
    match sizes {
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("[{x}, {y}]"),
        [x, y, z] => format!("[{x}, {y}, {z}]"),
    }
}

fn request(definition: &Definition, scope: &Scope, around: &Surroundings<'_>) -> Checked<Request> {
    let mut options = Vec::new();
    for item in definition.items("options") {
        options.push(scope.text(&item.field("options")?)?);
    }
    let entry = definition.fields.get("entry").map(|field| scope.text(field)).transpose()?;
    Ok(Request {
        file: scope.text(definition.required("file", "\"kernels.cu\"")?)?,
        options,
        instance: entry.filter(|entry| entry.contains('<')),
        capability: around.device.capability,
    })
}

/// With no `entry`, it is the one of the kernel's own name.
fn find_entry(
    entries: &[Entry],
    request: &Request,
    definition: &Definition,
    scope: &Scope,
) -> Checked<Entry> {
    let name = match definition.fields.get("entry") {
        Some(field) => scope.text(field)?,
        None => definition.name.clone(),
    };
    let mut found: Vec<&Entry> = entries.iter().filter(|entry| entry.symbol == name).collect();
    if found.is_empty() {
        found = entries.iter().filter(|entry| entry.name == name).collect();
    }
    if found.is_empty() {
        found = entries.iter().filter(|entry| entry.is_called(&name)).collect();
    }

    let file = &request.file;
    let span = definition.span_of("entry");
    match found[..] {
        [entry] => Ok(entry.clone()),
        [] => {
            let mut names: Vec<&str> = entries.iter().map(|entry| entry.name.as_str()).collect();
            names.sort_unstable();
            let help = if names.is_empty() {
                "it has no kernel at all".to_owned()
            } else {
                format!("its entries are: {}", names.join(", "))
            };
            let help = format!("{help}\na template needs its arguments: entry = \"scale<float>\"");
            problem(span, format!("{file} has no entry `{name}`"), help)
        }
        _ => {
            let mut help = "set `entry` to the symbol of one:".to_owned();
            for entry in found {
                let types = entry.parameter_types().unwrap_or_default().join(", ");
                help += &format!("\n{} is {}({types})", entry.symbol, entry.name);
            }
            problem(span, format!("{file} has several entries named `{name}`"), help)
        }
    }
}

/// Puts the driver's figures in `config`, if there is a driver, and gives the blocks of one wave.
fn ask_driver(
    function: &CustomFunction,
    static_shared: u32,
    config: &mut LaunchConfig,
    definition: &Definition,
    around: &Surroundings<'_>,
) -> Checked<u64> {
    let device = around.device;
    // A block that is too large for this GPU skips its case, and is no mistake in the file.
    let can_fit = device.occupancy(config).blocks > 0 && config.shared <= device.shared_per_block;
    match if can_fit { (around.inspect)(function) } else { Ok(None) } {
        Ok(Some(attributes)) => {
            config.registers = attributes.registers;
            config.shared = attributes.shared;
            Ok(u64::from(attributes.blocks_per_sm) * u64::from(device.sms))
        }
        Ok(None) => {
            config.shared = config.shared.saturating_add(static_shared);
            Ok(device.wave(config))
        }
        Err(why) => {
            problem(definition.span_of("file"), format!("the driver refuses `{}`", definition.name), why)
        }
    }
}

/// One field, or up to three in a list.
fn dimensions(definition: &Definition, key: &str) -> Checked<Vec<Field>> {
    let Some(list) = definition.list(key) else {
        return Ok(Vec::from_iter(definition.fields.get(key).cloned()));
    };
    let items = list.list(key)?;
    if !(1..=3).contains(&items.len()) {
        return problem(
            &list.span,
            format!("`{key}` has {} dimensions", items.len()),
            "write [x, y] or [x, y, z]",
        );
    }
    items.iter().map(|item| item.field(key)).collect()
}

fn threads(definition: &Definition, scope: &Scope) -> Checked<[u32; 3]> {
    let mut threads = [WARP_THREADS, 1, 1];
    for (axis, field) in dimensions(definition, "threads")?.iter().enumerate() {
        threads[axis] = scope.count(field, 1, MOST_THREADS[axis])? as u32;
    }
    check_total(threads, MOST_BLOCK_THREADS, "threads", definition)?;
    Ok(threads)
}

/// How many there are in all, and on each axis.
fn blocks(definition: &Definition, wave: u64, scope: &mut Scope) -> Checked<(u64, [u32; 3])> {
    let mut blocks = [1; 3];
    for (axis, field) in dimensions(definition, "blocks")?.iter().enumerate() {
        blocks[axis] = grid_size(field, wave, MOST_BLOCKS[axis], scope)? as u32;
    }
    Ok((check_total(blocks, limits::BLOCKS, "blocks", definition)?, blocks))
}

fn check_total(sizes: [u32; 3], limit: u64, key: &str, definition: &Definition) -> Checked<u64> {
    let total: u64 = sizes.map(u64::from).iter().product();
    if total > limit {
        let message = format!("`{key}` comes to {total}, over the limit of {limit}");
        return problem(definition.span_of(key), message, format!("use at most {limit} in all"));
    }
    Ok(total)
}
