//! A case's trace in Chrome's trace event format, for Perfetto.

use serde_json::{Value, json};

use crate::{
    base::{
        ids::{Id, IdVec},
        units::{Ns, micros},
    },
    graph::{Graph, causes::losses},
    report::content::{
        advice::{Advice, advice},
        cases::labels,
        lanes::{Bar, Lane, Mark, Subject, stream_lanes, thread_lanes},
        source::origin,
    },
    results::{CaseResult, Record},
    trace::{
        CallId, OpId, Trace,
        intervals::{Intervals, length},
    },
};

/// Each case takes this many process ids: its host's, its GPU's and its findings'.
const PIDS_PER_CASE: u32 = 3;
const FIRST_PID: u32 = 1;

/// The host and the GPU are shown as two processes, and each lane as a thread.
pub fn trace(record: &Record, case: &CaseResult, trace: &Trace) -> String {
    let mut writer = Writer::new(trace, FIRST_PID, 0);
    writer.case(record, case);
    document(record, &case.label(), &writer.entries)
}

/// Every case of a record, each with a third process whose slices are its findings and what its fixes change.
pub fn with_findings(record: &Record) -> String {
    let mut entries = Vec::new();
    let mut host_pid = FIRST_PID;
    let mut arrows = 0;
    for (index, case) in record.cases.iter().enumerate() {
        let Some(trace) = case.trace() else { continue };
        let mut writer = Writer::new(trace, host_pid, arrows);
        writer.case(record, case);
        writer.findings(case, &advice(record, index));
        entries.extend(writer.entries);
        host_pid += PIDS_PER_CASE;
        arrows += trace.ops.len();
    }
    document(record, &labels(record).join(", "), &entries)
}

fn document(record: &Record, cases: &str, entries: &[String]) -> String {
    let about = json!({ "experiment": record.experiment.name, "case": cases, "origin": origin(record) });
    let entries = entries.join(",\n");
    format!("{{\"displayTimeUnit\":\"ns\",\"otherData\":{about},\"traceEvents\":[\n{entries}\n]}}\n")
}

/// Where a slice begins, in the format's own words.
#[derive(Clone, Copy)]
struct Anchor {
    pid: u32,
    tid: u32,
    ts: f64,
}

struct Writer<'a> {
    trace: &'a Trace,
    start: Ns,
    /// As text, which takes far less memory than values.
    entries: Vec<String>,
    host_pid: u32,
    last_tid: u32,
    /// The id of the first operation's arrow.
    first_arrow: usize,
    call_anchors: IdVec<CallId, Option<Anchor>>,
}

impl<'a> Writer<'a> {
    fn new(trace: &'a Trace, host_pid: u32, first_arrow: usize) -> Self {
        let (start, _) = trace.extent();
        let call_anchors = IdVec::filled(None, trace.calls.len());
        Self { trace, start, entries: Vec::new(), host_pid, last_tid: 0, first_arrow, call_anchors }
    }

    fn case(&mut self, record: &Record, case: &CaseResult) {
        let device_pid = self.host_pid + 1;
        let device = if case.device.is_some() { &case.variant } else { &record.provenance.device };
        self.name("process_name", self.host_pid, 0, &format!("host ({})", record.origin));
        self.name("process_name", device_pid, 0, &format!("{device} ({})", record.origin));
        for lane in thread_lanes(self.trace) {
            self.lane(self.host_pid, "host", &lane);
        }
        for lane in stream_lanes(self.trace) {
            self.lane(device_pid, "device", &lane);
        }
    }

    /// A lane for each block. Its slices are the waits of its causes, or else a call that its fix changes.
    fn findings(&mut self, case: &CaseResult, advice: &[Advice<'_>]) {
        let pid = self.host_pid + PIDS_PER_CASE - 1;
        self.name("process_name", pid, 0, &format!("findings on {}", case.variant));
        let losses = losses(&Graph::link(self.trace));
        for (block, rank) in advice.iter().zip(1..) {
            let mut times = Vec::new();
            for finding in &block.findings {
                times.extend(finding.example.and_then(|example| example.time_in(self.trace)));
                let of_cause = losses.iter().filter(|loss| loss.blame.cause == finding.cause);
                times.extend(of_cause.map(|loss| loss.time));
            }
            if times.is_empty() {
                let close_ups = case.close_ups.iter().filter(|close_up| block.fixes.contains(&close_up.fix));
                times.extend(close_ups.map(|close_up| close_up.marked));
            }
            self.marked_lane(pid, &format!("{rank}. {}", block.title), block, &times.into_iter().collect());
        }
    }

    /// The longest slice has the block's text, which in all would swell the file.
    fn marked_lane(&mut self, pid: u32, name: &str, block: &Advice<'_>, times: &Intervals) {
        self.last_tid += 1;
        let tid = self.last_tid;
        self.name("thread_name", pid, tid, name);
        let longest = times.parts().iter().max_by_key(|&&time| length(time));
        for time in times.parts() {
            let mut slice = json!({
                "ph": "X", "name": block.title, "cat": "finding",
                "pid": pid, "tid": tid, "ts": micros(time.0 - self.start), "dur": micros(length(*time)),
            });
            if Some(time) == longest {
                // Of several lines with one label, the first stands.
                slice["args"] = block
                    .lines
                    .iter()
                    .rev()
                    .map(|line| (line.label.to_string(), line.text.clone()))
                    .collect();
            }
            self.push(slice);
        }
    }

    fn push(&mut self, entry: Value) {
        self.entries.push(entry.to_string());
    }

    fn name(&mut self, what: &str, pid: u32, tid: u32, name: &str) {
        self.push(json!({ "ph": "M", "name": what, "pid": pid, "tid": tid, "args": { "name": name } }));
    }

    fn lane(&mut self, pid: u32, category: &str, lane: &Lane) {
        self.last_tid += 1;
        let tid = self.last_tid;
        self.name("thread_name", pid, tid, &lane.name);
        for bar in &lane.bars {
            let anchor = Anchor { pid, tid, ts: micros(bar.start - self.start) };
            self.slice(bar, category, anchor);
            match bar.subject {
                Subject::Call(call) => self.call_anchors[call] = Some(anchor),
                Subject::Op(op) if bar.mark != Mark::Preempted && bar.start == self.trace.ops[op].start => {
                    self.arrow(op, anchor)
                }
                Subject::Op(_) => {}
            }
        }
    }

    fn slice(&mut self, bar: &Bar, category: &str, Anchor { pid, tid, ts }: Anchor) {
        let args: Value = bar.facts(self.trace).into_iter().collect();
        self.push(json!({
            "ph": "X", "name": bar.name(self.trace), "cat": category,
            "pid": pid, "tid": tid, "ts": ts, "dur": micros(bar.duration()), "args": args,
        }));
    }

    /// An arrow to the start of `op`, from the call that issued it.
    fn arrow(&mut self, op: OpId, head: Anchor) {
        let Some(call) = self.trace.ops[op].call else { return };
        let Some(tail) = self.call_anchors[call] else { return };
        for (phase, Anchor { pid, tid, ts }) in [("s", tail), ("f", head)] {
            self.push(json!({
                "ph": phase, "name": "issue", "cat": "issue", "id": self.first_arrow + op.index(), "bp": "e",
                "pid": pid, "tid": tid, "ts": ts,
            }));
        }
    }
}
