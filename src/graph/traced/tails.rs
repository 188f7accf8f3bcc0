//! When each stream's work, and each event, has ended in the trace, as its calls are read in order.

use crate::{
    base::{
        ids::{Id, IdVec},
        units::Ns,
    },
    trace::{ProcessId, StreamId, StreamKind, Trace},
};

/// Before every time in a trace, and far from overflow.
const NEVER: Ns = Ns::MIN / 2;

#[derive(Clone, Copy)]
struct Process {
    legacy: Ns,
    blocking: Ns,
    all: Ns,
}

pub struct Tails<'a> {
    trace: &'a Trace,
    streams: IdVec<StreamId, Ns>,
    processes: IdVec<ProcessId, Process>,
}

impl<'a> Tails<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let of_streams = trace.streams.iter().map(|stream| stream.process);
        let last = of_streams.chain(trace.threads.iter().map(|thread| thread.process)).max();
        let processes = last.map_or(0, |last| last.index() + 1);
        let idle = Process { legacy: NEVER, blocking: NEVER, all: NEVER };
        Self {
            trace,
            streams: IdVec::filled(NEVER, trace.streams.len()),
            processes: IdVec::filled(idle, processes),
        }
    }

    /// The end of all that the next action in a stream must follow, the legacy fence included.
    pub fn before_next(&self, id: StreamId) -> Ns {
        let stream = &self.trace.streams[id];
        let process = &self.processes[stream.process];
        match stream.kind {
            StreamKind::Legacy => self.streams[id].max(process.blocking),
            StreamKind::Blocking | StreamKind::PerThread => self.streams[id].max(process.legacy),
            StreamKind::NonBlocking | StreamKind::Unknown => self.streams[id],
        }
    }

    /// The end of what a sync on a stream waits for.
    pub fn of_stream(&self, id: StreamId) -> Ns {
        if self.trace.streams[id].kind == StreamKind::Legacy {
            self.before_next(id)
        } else {
            self.streams[id]
        }
    }

    pub fn of_process(&self, process: ProcessId) -> Ns {
        self.processes[process].all
    }

    /// Adds an action to a stream that ends no sooner than `end`, and gives its end.
    pub fn add(&mut self, id: StreamId, end: Ns) -> Ns {
        let end = end.max(self.before_next(id));
        self.streams[id] = end;
        let stream = &self.trace.streams[id];
        let process = &mut self.processes[stream.process];
        process.all = process.all.max(end);
        if stream.kind == StreamKind::Legacy {
            process.legacy = end;
        } else if stream.kind.is_fenced() {
            process.blocking = process.blocking.max(end);
        }
        end
    }
}
