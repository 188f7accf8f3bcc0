//! Making one recording of several, whose names, processes and devices each have numbers of their own.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::{
    base::{
        ids::{Id, IdVec},
        units::Ns,
    },
    import::{
        messages::{JobWarning, Warning},
        recording::{FIRST_NAMED, LocalId, RawNameId, Recording},
    },
    trace::intervals::Interval,
};

/// A process whose id another file has too gets a number from here up. Real ids are smaller.
const FIRST_RENUMBERED: i64 = 1 << 52;
/// No more files' own warnings are told, so that a report on a thousand stays readable.
const MOST_WARNINGS: usize = 4;

/// Puts every time on another clock.
pub fn retime(recording: &mut Recording, convert: impl Fn(Ns) -> Ns) {
    let both = |time: &mut Interval| *time = (convert(time.0), convert(time.1));
    recording.ops.iter_mut().for_each(|op| both(&mut op.time));
    recording.calls.iter_mut().for_each(|call| both(&mut call.time));
    recording.ranges.iter_mut().for_each(|range| both(&mut range.time));
    recording.host_times.iter_mut().for_each(|host| both(&mut host.time));
    recording.lazy_loads.iter_mut().for_each(|load| both(&mut load.time));
    recording.profiler_stalls.iter_mut().for_each(|(_, time)| both(time));
    for (_, counted) in &mut recording.counted {
        (counted.start, counted.end) = (convert(counted.start), convert(counted.end));
    }
    for migration in recording.migrations.iter_mut().map(|raw| &mut raw.migration) {
        (migration.start, migration.end) = (convert(migration.start), convert(migration.end));
    }
    if let Some(facts) = &mut recording.recorder {
        facts.own_cost.starts_mut().for_each(|start| *start = convert(*start));
    }
}

/// The files are on one clock, and each comes with its name.
pub fn merge(files: Vec<(String, Recording)>) -> Recording {
    let device_numbers = device_numbers(&files);
    let mut merged = Recording::default();
    merged.ops.reserve_exact(files.iter().map(|(_, file)| file.ops.len()).sum());
    merged.calls.reserve_exact(files.iter().map(|(_, file)| file.calls.len()).sum());
    let mut warnings = Vec::new();

    for ((name, mut file), devices) in files.into_iter().zip(device_numbers) {
        warnings.extend(file.warnings.drain(..).map(|warning| (name.clone(), warning)));
        merged.files.push(name);
        let names = file.names.list::<str>().into_iter().map(|name| merged.names.id(name)).collect();
        let mut numbers = Numbers { names, devices, processes: HashMap::new() };
        for process in processes(&file) {
            let mut number = numbers.named(process);
            if merged.process_files.contains_key(&number) {
                number = FIRST_RENUMBERED + merged.process_files.len() as i64;
            }
            merged.process_files.insert(number, merged.files.len() - 1);
            numbers.processes.insert(process, number);
        }
        append(&mut merged, file, &numbers);
    }
    merged.warnings = first_warnings(warnings);
    merged
}

fn processes(file: &Recording) -> BTreeSet<i64> {
    let mut processes = BTreeSet::new();
    processes.extend(file.ops.iter().map(|op| op.process()));
    processes.extend(file.calls.iter().map(|call| call.process()));
    processes.extend(file.ranges.iter().map(|range| range.thread.process));
    processes.extend(file.host_times.iter().map(|host| host.thread.process));
    processes
}

/// Devices keep their numbers if no two files use the same. Otherwise each takes that of its rank, or is counted.
fn device_numbers(files: &[(String, Recording)]) -> Vec<BTreeMap<i64, i64>> {
    let mut ranks_by_file = Vec::new();
    for (_, file) in files {
        let mut ranks = BTreeMap::new();
        for op in &file.ops {
            ranks
                .entry(op.device)
                .or_insert_with(|| file.ranks.get(&op.process()).map(|rank| i64::from(rank.rank)));
        }
        ranks_by_file.push(ranks);
    }
    let all = ranks_by_file.iter().flatten();
    let count = all.clone().count();
    let keeps_numbers = all.clone().map(|(device, _)| device).collect::<HashSet<_>>().len() == count;
    let takes_ranks = all.filter_map(|(_, rank)| *rank).collect::<HashSet<_>>().len() == count;

    let mut counted = -1;
    let mut number = |device: i64, rank: Option<i64>| {
        counted += 1;
        if keeps_numbers { device } else { rank.filter(|_| takes_ranks).unwrap_or(counted) }
    };
    let renumbered = |ranks: BTreeMap<_, _>| {
        ranks.into_iter().map(|(device, rank)| (device, number(device, rank))).collect()
    };
    ranks_by_file.into_iter().map(renumbered).collect()
}

/// The merged recording's numbers for those of one file.
struct Numbers {
    names: IdVec<RawNameId, RawNameId>,
    /// Of the devices that have work.
    devices: BTreeMap<i64, i64>,
    processes: HashMap<i64, i64>,
}

impl Numbers {
    fn name(&self, name: Option<RawNameId>) -> Option<RawNameId> {
        name.map(|name| self.names[name])
    }

    /// A process or a thread may have a name in place of a number.
    fn named(&self, number: i64) -> i64 {
        let index = number.checked_sub(FIRST_NAMED).and_then(|index| u32::try_from(index).ok());
        match index.and_then(|index| self.names.get(RawNameId::new(index as usize))) {
            Some(name) => FIRST_NAMED + name.index() as i64,
            None => number,
        }
    }

    fn process(&self, process: i64) -> Option<i64> {
        self.processes.get(&process).copied()
    }

    fn id(&self, id: LocalId) -> Option<LocalId> {
        Some(LocalId::new(self.process(id.process)?, id.number))
    }

    fn thread(&self, thread: LocalId) -> LocalId {
        LocalId::new(self.processes[&thread.process], self.named(thread.number))
    }

    fn by_process<T>(&self, items: impl IntoIterator<Item = (i64, T)>) -> impl Iterator<Item = (i64, T)> {
        items.into_iter().filter_map(|(process, item)| Some((self.process(process)?, item)))
    }

    fn by_id<T>(&self, items: HashMap<LocalId, T>) -> impl Iterator<Item = (LocalId, T)> {
        items.into_iter().filter_map(|(id, item)| Some((self.id(id)?, item)))
    }
}

fn append(merged: &mut Recording, file: Recording, numbers: &Numbers) {
    // Every field is named, so that a new one cannot be forgotten.
    let Recording {
        names: _,
        warnings: _,
        files: _,
        process_files: _,
        job_notes: _,
        later_runs: _,
        ops,
        calls,
        ranges,
        host_times,
        counted,
        graph_edges,
        ranks,
        communications,
        lazy_loads,
        migrations,
        profiler_stalls,
        mut call_targets,
        streams,
        gpus,
        records,
        mistimed_records,
        damaged_records,
        diagnostics,
        recorder,
    } = file;

    let first_op = merged.ops.len();
    merged
        .graph_edges
        .extend(graph_edges.into_iter().map(|(before, after)| (first_op + before, first_op + after)));
    for mut op in ops {
        op.device = numbers.devices[&op.device];
        op.stream.process = numbers.processes[&op.stream.process];
        (op.name, op.place, op.inside) =
            (numbers.names[op.name], numbers.name(op.place), numbers.name(op.inside));
        merged.ops.push(op);
    }
    for mut call in calls {
        call.thread = numbers.thread(call.thread);
        (call.name, call.place, call.inside) =
            (numbers.names[call.name], numbers.name(call.place), numbers.name(call.inside));
        merged.calls.push(call);
    }
    for mut range in ranges {
        (range.thread, range.name) = (numbers.thread(range.thread), numbers.names[range.name]);
        merged.ranges.push(range);
    }
    for mut host in host_times {
        (host.thread, host.place, host.inside) =
            (numbers.thread(host.thread), numbers.name(host.place), numbers.name(host.inside));
        merged.host_times.push(host);
    }
    for mut load in lazy_loads {
        let Some(process) = numbers.process(load.process) else { continue };
        load.process = process;
        merged.lazy_loads.push(load);
    }
    for mut raw in migrations {
        let (Some(process), Some(&device)) = (numbers.process(raw.process), numbers.devices.get(&raw.device))
        else {
            continue;
        };
        (raw.process, raw.device) = (process, device);
        merged.migrations.push(raw);
    }
    for target in call_targets.values_mut() {
        // A device on which the file has no work is none of the report's.
        target.device = target.device.map(|device| numbers.devices.get(&device).copied().unwrap_or(-1));
    }

    merged.call_targets.extend(numbers.by_id(call_targets));
    merged.streams.extend(numbers.by_id(streams));
    merged.communications.extend(numbers.by_id(communications));
    merged.counted.extend(numbers.by_process(counted));
    merged.ranks.extend(numbers.by_process(ranks));
    merged
        .gpus
        .extend(gpus.into_iter().filter_map(|(device, gpu)| Some((*numbers.devices.get(&device)?, gpu))));
    merged.profiler_stalls.extend(numbers.by_process(profiler_stalls));
    merged.records += records;
    merged.mistimed_records += mistimed_records;
    merged.damaged_records += damaged_records;
    merged.diagnostics.append(diagnostics);
    if let Some(facts) = recorder {
        let all = merged.recorder.get_or_insert_default();
        all.own_cost.append(facts.own_cost);
        all.is_counting_traced |= facts.is_counting_traced;
        all.shares.extend(numbers.by_process(facts.shares));
        all.mps.extend(numbers.by_process(facts.mps));
        all.connections.extend(numbers.by_process(facts.connections));
    }
}

/// Those that mean missing work come first, so that none hides them.
fn first_warnings(mut warnings: Vec<(String, Warning)>) -> Vec<Warning> {
    warnings.sort_by_key(|(_, warning)| !warning.means_missing_work());
    let left_out = warnings.len().saturating_sub(MOST_WARNINGS);
    let mut first = Vec::new();
    for (path, warning) in warnings.into_iter().take(MOST_WARNINGS) {
        // A saved record holds no path, which could name a user.
        let file = path.rsplit('/').next().unwrap_or_default().to_owned();
        first.push(Warning::Job(JobWarning::InFile { file, warning: Box::new(warning) }));
    }
    if left_out > 0 {
        first.push(Warning::Job(JobWarning::MoreInFiles(left_out)));
    }
    first
}
