//! What the host's threads do in a trial: `issue()` for the first, and `worker(i)` for the others.

use std::collections::{BTreeSet, HashSet};

use super::{
    calls::{Calls, serial_stream},
    syntax::{LOOP_INDICES, block, function, indent},
};
use crate::{
    base::ids::{Id, IdVec},
    export::fold::{Line, Node, fold},
    plan::{Action, BarrierId, MemoryKind, Plan, Setting},
    trace::ThreadId,
};

/// In a worker, `i` is the number of the thread.
const WORKER_LOOP_INDICES: [char; 3] = ['j', 'k', 'l'];

pub fn issue(plan: &Plan, calls: &mut Calls) -> String {
    let mut lines = thread_lines(plan, &actions_by_thread(plan)[ThreadId::FIRST], calls);

    if !plan.arrivals.is_empty() {
        lines.insert(0, Line::plain("began = std::chrono::steady_clock::now();"));
    }

    let workers = plan.threads.len() - 1;
    if workers > 0 {
        lines.insert(0, start_workers(workers));
        lines.push(Line::plain("for (auto &thread : threads) thread.join();"));
    }
    lines.extend(clean_up(plan).into_iter().filter_map(|action| calls.line(plan, action)));
    lines.extend(restore_settings(plan));
    function("issue", &lines)
}

fn start_workers(count: usize) -> Line {
    Line::plain(format!(
        "move_to_core(0);\n\
         ready = 0;\n\
         for (auto &count : gate) count = 0;\n\
         std::vector<std::thread> threads;\n\
         for (int i = 0; i < {count}; i++) threads.emplace_back(worker, i);\n\
         while (ready < {count}) {{}}"
    ))
}

/// Frees what the plan leaves allocated, since the next trial allocates it again.
fn clean_up(plan: &Plan) -> Vec<Action> {
    let mut freed = HashSet::new();
    for call in &plan.calls {
        if let Action::Free { buffer, .. } = call.action {
            freed.insert(buffer);
        }
    }

    let mut actions = Vec::new();
    for (id, buffer) in plan.buffers.with_ids() {
        if !freed.contains(&id) {
            let stream = (buffer.memory == MemoryKind::Pool).then_some(serial_stream(plan));
            actions.push(Action::Free { buffer: id, stream });
        }
    }
    if !actions.is_empty() {
        actions.insert(0, Action::SyncDevice);
    }
    actions
}

/// Every trial starts with CUDA's defaults.
fn restore_settings(plan: &Plan) -> Vec<Line> {
    let mut lines = BTreeSet::new();
    for call in &plan.calls {
        let Action::Set(setting) = call.action else { continue };
        lines.insert(match setting {
            Setting::ReleaseThreshold(_) => "set_release_threshold(0);",
            Setting::SyncMode(_) => "CHECK(cudaSetDeviceFlags(cudaDeviceScheduleAuto));",
            Setting::KernelAttribute(_) => continue,
        });
    }
    lines.into_iter().map(Line::plain).collect()
}

/// Nothing, if the other threads have nothing to do.
pub fn worker(plan: &Plan, calls: &mut Calls) -> String {
    let mut workers = Vec::new();
    for actions in actions_by_thread(plan).iter().skip(1) {
        workers.push(thread_lines(plan, actions, calls));
    }
    if workers.iter().all(Vec::is_empty) {
        return String::new();
    }

    let mut start = "move_to_core(1 + i);\n".to_owned();
    if let Some(count) = submits_of_each_worker(plan) {
        start += &format!("reserved = issued.fetch_add({count});\n");
    }
    start += "warm_up();\nready++;\n";
    format!("void worker(int i) {{\n{}{}}}\n", indent(&start), worker_body(&workers))
}

/// One body for all if they differ only in their numbers, and otherwise a branch for each.
fn worker_body(workers: &[Vec<Line>]) -> String {
    if let [only] = workers {
        return block(only, &fold(only, &WORKER_LOOP_INDICES));
    }

    // If their lines, one worker after another, are a loop with a round for each, its index is `i`.
    let all = workers.concat();
    let are_equally_long = workers.iter().all(|lines| lines.len() == workers[0].len());
    if let [Node::Loop { count, body, .. }] = &fold(&all, &LOOP_INDICES)[..]
        && *count == workers.len()
        && are_equally_long
    {
        return block(&all, body);
    }

    let mut branches = String::new();
    for (number, lines) in workers.iter().enumerate() {
        let body = block(lines, &fold(lines, &WORKER_LOOP_INDICES));
        branches += &format!("if (i == {number}) {{\n{body}}}\n");
    }
    indent(&branches)
}

/// How many ops a worker submits, if that is the same for all. Each can then take its slots for
/// stamps at once, and not contend for a counter at every launch.
fn submits_of_each_worker(plan: &Plan) -> Option<usize> {
    let mut submits: IdVec<ThreadId, usize> = IdVec::filled(0, plan.threads.len());
    for call in &plan.calls {
        if matches!(call.action, Action::Submit(_)) {
            submits[call.thread] += 1;
        }
    }
    let mut of_workers = submits.into_iter().skip(1);
    let first = of_workers.next()?;
    of_workers.all(|count| count == first).then_some(first)
}

fn thread_lines(plan: &Plan, actions: &[Action], calls: &mut Calls) -> Vec<Line> {
    actions.iter().filter_map(|&action| calls.line(plan, action)).collect()
}

/// Without the signals that nothing waits for.
fn actions_by_thread(plan: &Plan) -> IdVec<ThreadId, Vec<Action>> {
    let mut awaited: HashSet<BarrierId> = HashSet::new();
    for call in &plan.calls {
        if let Action::Await { barrier, count: 1.. } = call.action {
            awaited.insert(barrier);
        }
    }

    let mut by_thread = IdVec::filled(Vec::new(), plan.threads.len());
    for call in &plan.calls {
        if !matches!(call.action, Action::Signal(barrier) if !awaited.contains(&barrier)) {
            by_thread[call.thread].push(call.action);
        }
    }
    by_thread
}
