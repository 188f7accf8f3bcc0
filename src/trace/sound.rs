//! Whether a trace that was read from a file is safe to analyse.

use super::{call::Call, op::Op, whole::Trace};
use crate::base::{
    ids::{Id, IdVec},
    units::Ns,
};

/// Times beyond this, about four years, are damage. It keeps sums of times far from overflow.
const LATEST: Ns = 1 << 57;

/// Whether every id points at something, and every interval runs forwards.
pub fn is_sound(trace: &Trace) -> bool {
    trace.calls.iter().all(|call| is_sound_call(trace, call))
        && trace.ops.iter().all(|op| is_sound_op(trace, op))
        && trace.edges.iter().all(|&(before, after)| has(&trace.ops, before) && has(&trace.ops, after))
        && trace.blocks.iter().all(|block| has(&trace.ops, block.op) && runs_forwards(block.start, block.end))
        && trace.preemptions.iter().all(|preemption| runs_forwards(preemption.start, preemption.end))
        && trace.migrations.iter().all(|migration| runs_forwards(migration.start, migration.end))
        && trace.arrivals.iter().all(|arrival| is_sound_arrival(trace, arrival))
        && trace.host_times.iter().all(|time| is_sound_host_time(trace, time))
        && trace.stalls.iter().all(|&(_, (start, end))| runs_forwards(start, end))
        && trace.counted.iter().all(|counted| runs_forwards(counted.start, counted.end))
        && trace
            .collectives
            .iter()
            .flat_map(|all| all.ops.iter().chain(&all.after))
            .all(|&op| has(&trace.ops, op))
        && (trace.stream_devices.is_empty() || trace.stream_devices.len() == trace.streams.len())
}

fn is_sound_host_time(trace: &Trace, time: &super::HostTime) -> bool {
    has(&trace.threads, time.thread)
        && has_names(trace, [time.place, time.inside])
        && runs_forwards(time.start, time.end)
}

fn has_names(trace: &Trace, names: [Option<super::NameId>; 2]) -> bool {
    names.into_iter().flatten().all(|name| has(&trace.names, name))
}

fn is_sound_arrival(trace: &Trace, arrival: &super::Arrival) -> bool {
    has(&trace.jobs, arrival.job) && has(&trace.calls, arrival.call) && runs_forwards(0, arrival.after)
}

fn is_sound_call(trace: &Trace, call: &Call) -> bool {
    has(&trace.names, call.name)
        && has(&trace.threads, call.thread)
        && has_names(trace, [call.place, call.inside])
        && call.job.is_none_or(|job| has(&trace.jobs, job))
        && call.stream.is_none_or(|stream| has(&trace.streams, stream))
        && runs_forwards(call.start, call.end)
}

fn is_sound_op(trace: &Trace, op: &Op) -> bool {
    has(&trace.names, op.name)
        && has_names(trace, [op.place, op.inside])
        && has(&trace.streams, op.stream)
        && op.call.is_none_or(|call| has(&trace.calls, call))
        && op.config.is_none_or(|config| has(&trace.configs, config))
        && runs_forwards(op.start, op.end)
}

fn has<I: Id, T>(list: &IdVec<I, T>, id: I) -> bool {
    list.get(id).is_some()
}

fn runs_forwards(start: Ns, end: Ns) -> bool {
    -LATEST < start && start <= end && end < LATEST
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{Direction, Migration, ProcessId, Trigger};

    fn with_migration(start: Ns, end: Ns) -> Trace {
        let process = ProcessId::FIRST;
        let migration = Migration {
            process,
            direction: Direction::H2d,
            trigger: Trigger::Fault,
            start,
            end,
            bytes: 4096,
        };
        Trace { migrations: vec![migration], ..Trace::default() }
    }

    #[test]
    fn a_migration_must_run_forwards_and_within_range() {
        assert!(is_sound(&with_migration(10, 20)));
        assert!(!is_sound(&with_migration(20, 10)));
        assert!(!is_sound(&with_migration(10, Ns::MAX)));
    }
}
