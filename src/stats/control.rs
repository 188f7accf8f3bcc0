//! Matches a trace with its serial control, by the planned operation that each operation came from.
//!
//! One planned operation can give several, and a library may choose other kernels for it in the
//! control. The two groups still did the same work, so their totals are compared. But no single
//! operation then has a match, and none is given a time alone.

use crate::{
    base::{ids::IdVec, units::Ns},
    trace::{OpId, PlannedOpId, RunTimes, Trace},
};

pub struct Comparison {
    /// For each operation, the run time of its match in the control.
    pub alone: IdVec<OpId, Option<Ns>>,
    /// Run times here over those in the control, for the work that both have.
    pub slowdown: f64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    planned: PlannedOpId,
    op: OpId,
}

pub fn compare(own: &RunTimes<'_>, control: &RunTimes<'_>) -> Comparison {
    let own_members = by_planned_op(own.trace);
    let control_members = by_planned_op(control.trace);

    let mut alone = IdVec::<OpId, _>::filled(None, own.trace.ops.len());
    let mut time_here = 0.0;
    let mut time_alone = 0.0;
    let mut unseen = control_members.as_slice();
    for group in own_members.chunk_by(|a, b| a.planned == b.planned) {
        let serial = take_group(&mut unseen, group[0].planned);
        if serial.is_empty() {
            continue;
        }
        time_here += total_run_time(own, group);
        time_alone += total_run_time(control, serial);

        if pair_off(own.trace, group, control.trace, serial) {
            for (here, there) in group.iter().zip(serial) {
                alone[here.op] = Some(control.of(&control.trace.ops[there.op]));
            }
        }
    }
    Comparison { alone, slowdown: time_here / time_alone }
}

fn by_planned_op(trace: &Trace) -> Vec<Member> {
    let mut members = Vec::with_capacity(trace.ops.len());
    for (id, op) in trace.ops.with_ids() {
        if let Some(planned) = op.planned {
            members.push(Member { planned, op: id });
        }
    }
    members.sort_unstable();
    members
}

/// Takes the members of `planned`, and all before them, off the front of a sorted list.
fn take_group<'a>(sorted: &mut &'a [Member], planned: PlannedOpId) -> &'a [Member] {
    let earlier = sorted.iter().take_while(|member| member.planned < planned).count();
    let size = sorted[earlier..].iter().take_while(|member| member.planned == planned).count();
    let (group, rest) = sorted[earlier..].split_at(size);
    *sorted = rest;
    group
}

fn total_run_time(times: &RunTimes<'_>, group: &[Member]) -> f64 {
    group.iter().map(|member| times.of(&times.trace.ops[member.op]) as f64).sum()
}

/// Whether each operation of a group does what the one at its place in the other does.
fn pair_off(trace: &Trace, group: &[Member], control: &Trace, serial: &[Member]) -> bool {
    let each_is_the_whole = group.len() == 1 && serial.len() == 1;
    each_is_the_whole || names(trace, group).eq(names(control, serial))
}

fn names<'a>(trace: &'a Trace, group: &'a [Member]) -> impl Iterator<Item = &'a str> {
    group.iter().map(|member| trace.name(trace.ops[member.op].name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::ids::Id,
        trace::{Op, OpKind, ProcessId, Stream, StreamId, StreamKind, Timing},
    };

    /// Kernels that run in turn, each given as (planned operation, name, run time).
    fn trace(kernels: &[(usize, &str, Ns)]) -> Trace {
        let mut trace = Trace::default();
        let kind = StreamKind::Blocking;
        trace.streams.push(Stream {
            name: "s".into(),
            process: ProcessId::FIRST,
            kind,
            priority: 0,
            sms: None,
        });
        for &(planned, name, time) in kernels {
            let (_, start) = trace.span();
            let name = trace.names.push(name.to_owned());
            trace.ops.push(Op {
                kind: OpKind::Kernel,
                name,
                stream: StreamId::FIRST,
                start,
                end: start + time,
                timing: Timing::Profiler,
                call: None,
                config: None,
                bytes: 0,
                alone: None,
                items: None,
                sms: None,
                place: None,
                inside: None,
                repeats: None,
                planned: Some(PlannedOpId::new(planned)),
            });
        }
        trace
    }

    fn compared(own: &[(usize, &str, Ns)], control: &[(usize, &str, Ns)]) -> (Vec<Option<Ns>>, f64) {
        let comparison = compare(&RunTimes::new(&trace(own)), &RunTimes::new(&trace(control)));
        (comparison.alone.to_vec(), comparison.slowdown)
    }

    #[test]
    fn operations_are_matched_by_origin_and_not_by_position() {
        let own = [(1, "split", 20), (0, "scale", 60), (1, "reduce", 40)];
        let control = [(0, "scale", 30), (1, "split", 10), (1, "reduce", 20)];
        assert_eq!(compared(&own, &control), (vec![Some(10), Some(30), Some(20)], 2.0));
    }

    #[test]
    fn groups_that_differ_are_compared_only_as_wholes() {
        let own = [(0, "split", 50), (0, "reduce", 30), (1, "scale", 10)];
        let expected = (vec![None, None, Some(10)], 1.5);
        assert_eq!(compared(&own, &[(0, "gemm", 50), (1, "scale", 10)]), expected);
        assert_eq!(compared(&own, &[(0, "pack", 5), (0, "gemm", 45), (1, "scale", 10)]), expected);
    }

    #[test]
    fn work_that_one_side_lacks_is_left_out() {
        let own = [(0, "a", 500), (2, "c", 30)];
        assert_eq!(compared(&own, &[(1, "b", 900), (2, "c", 10)]), (vec![None, Some(10)], 3.0));
    }
}
