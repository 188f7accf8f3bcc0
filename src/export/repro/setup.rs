//! What a case needs before its first trial: its variables, its environment, and `prepare()`.

use std::collections::{BTreeSet, HashSet};

use super::{
    calls::{Allocator, Calls, Scratch, serial_stream},
    kernels::Entry,
    syntax::{function, indent},
};
use crate::{
    base::ids::Id,
    export::fold::Line,
    hardware::device::SHARED_WITHOUT_ASKING,
    plan::{Action, Plan},
    report::clean,
    trace::{EventId, StreamId, StreamKind},
};

/// The kernels that `measure.cu` launches to align the clocks.
const CLOCK_KERNELS: usize = 2;
/// How many streams a comment names.
const MOST_NAMES: usize = 12;

pub fn declarations(plan: &Plan, calls: &Calls) -> String {
    let mut text = constants(plan, calls);
    text += &format!("cudaStream_t s[SERIAL + 1];  // {} and one for serial()\n", stream_names(plan));
    text += &array("cudaEvent_t event", plan.events as usize);
    text += &array("cudaGraphExec_t graph", plan.graphs.len());
    text += &array("void *buffer", plan.buffers.len());
    text += &array("Lock locks", plan.locks.len());
    if plan.threads.len() > 1 {
        text += &array("std::atomic<int> ready, gate", plan.barriers as usize);
    }
    if !plan.graphs.is_empty() {
        text += "cudaGraph_t captured;\ncudaEvent_t edge;\n";
    }
    if !plan.rebuilt.is_empty() {
        text += &array("cudaGraph_t source", plan.graphs.len());
        text += "thread_local cudaGraphExecUpdateResultInfo updated;\n";
    }
    if !calls.scratch.is_empty() {
        let pointers: Vec<String> = calls.scratch.keys().map(|name| format!("*{name}")).collect();
        text += &format!("void {};\n", pointers.join(", "));
    }
    text
}

/// The slots of `stamps` are, in order: two for each op, since one in a graph is issued again in the
/// serial control; the clock kernels'; a spare one for warming up; and the work-queue counters.
fn constants(plan: &Plan, calls: &Calls) -> String {
    let spare = 2 * plan.ops.len() + CLOCK_KERNELS;
    let counters = calls.launchers.iter().map(|launcher| launcher.counter + 1).max().unwrap_or(0);
    let slots = spare + 1 + counters as usize;
    format!("const int SPARE = {spare}, SLOTS = {slots}, SERIAL = {};\n", serial_stream(plan))
}

fn stream_names(plan: &Plan) -> String {
    let mut names: Vec<&str> = plan.streams.iter().take(MOST_NAMES).map(|s| s.name.as_str()).collect();
    if plan.streams.len() > MOST_NAMES {
        names.push("...");
    }
    clean(&names.join(", "))
}

/// C++ has no empty arrays.
fn array(declaration: &str, length: usize) -> String {
    if length == 0 { String::new() } else { format!("{declaration}[{length}];\n") }
}

pub fn set_environment(plan: &Plan) -> String {
    let mut body = String::new();
    for (name, value) in &plan.environment.variables {
        body += &format!("setenv({name:?}, {value:?}, 1);\n");
    }
    if body.is_empty() {
        return "void set_environment() {}\n".to_owned();
    }
    format!("void set_environment() {{\n{}}}\n", indent(&body))
}

/// `captures` are the lines that build the graphs.
pub fn prepare(plan: &Plan, calls: &Calls, captures: Vec<Line>) -> String {
    let mut lines = Vec::new();
    for (id, stream) in plan.streams.with_ids() {
        lines.push(create_stream(id, stream.kind, stream.priority));
    }
    lines.push(create_stream(serial_stream(plan), StreamKind::Blocking, 0));
    lines.extend(create_events(plan));
    for (name, scratch) in &calls.scratch {
        lines.push(allocate(name, scratch));
    }
    lines.extend(allow_large_shared_memory(calls));
    if !plan.graphs.is_empty() {
        lines.push(Line::plain("CHECK(cudaEventCreateWithFlags(&edge, cudaEventDisableTiming));"));
    }
    lines.extend(captures);
    function("prepare", &lines)
}

fn create_stream(id: StreamId, kind: StreamKind, priority: i32) -> Line {
    let flags = match kind {
        StreamKind::Legacy => return Line::new("s[#] = cudaStreamLegacy;", &[id.index()]),
        StreamKind::PerThread => return Line::new("s[#] = cudaStreamPerThread;", &[id.index()]),
        StreamKind::NonBlocking => "cudaStreamNonBlocking",
        StreamKind::Blocking | StreamKind::Unknown => "cudaStreamDefault",
    };
    let text = if priority == 0 {
        format!("CHECK(cudaStreamCreateWithFlags(&s[#], {flags}));")
    } else {
        format!("CHECK(cudaStreamCreateWithPriority(&s[#], {flags}, {priority}));")
    };
    Line::new(text, &[id.index()])
}

fn create_events(plan: &Plan) -> Vec<Line> {
    let mut with_timing = HashSet::new();
    for call in &plan.calls {
        if let Action::Record { event, timing: true, .. } = call.action {
            with_timing.insert(event);
        }
    }

    let mut lines = Vec::new();
    for event in EventId::range(plan.events as usize) {
        let flags = if with_timing.contains(&event) { "cudaEventDefault" } else { "cudaEventDisableTiming" };
        let text = format!("CHECK(cudaEventCreateWithFlags(&event[#], {flags}));");
        lines.push(Line::new(text, &[event.index()]));
    }
    lines
}

fn allocate(name: &str, scratch: &Scratch) -> Line {
    let bytes = scratch.bytes;
    Line::plain(match scratch.allocator {
        Allocator::Pageable => format!("{name} = new char[{bytes}]();"),
        Allocator::Pinned => format!("CHECK(cudaMallocHost(&{name}, {bytes}));"),
        Allocator::Device => format!("CHECK(cudaMalloc(&{name}, {bytes}));"),
    })
}

/// The sizes go up, so that a function that several kernels share is left with the largest.
fn allow_large_shared_memory(calls: &Calls) -> Vec<Line> {
    let mut needs = BTreeSet::new();
    for launcher in calls.launchers.iter() {
        let bytes = launcher.kernel.config.shared;
        if bytes > SHARED_WITHOUT_ASKING {
            needs.insert((bytes, Entry::of(&launcher.kernel).to_string()));
        }
    }

    let mut lines = Vec::new();
    for (bytes, entry) in needs {
        lines.push(Line::plain(format!(
            "CHECK(cudaFuncSetAttribute(({entry}), cudaFuncAttributeMaxDynamicSharedMemorySize, {bytes}));"
        )));
    }
    lines
}
