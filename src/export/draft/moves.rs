//! The fixes that move work to another stream: `own_stream` and `copy_stream`.

use std::collections::{HashMap, HashSet};

use super::step::{Entry, Event, Step};
use crate::{
    base::ids::IdVec,
    graph::SMALL_COPY,
    trace::{Direction, OpId, OpKind, Stream, StreamId, StreamKind, Trace},
};

/// An upload moves to the stream that the lane submits to next. Other work moves to the one that it last did,
/// or with none yet, to the first that it will.
pub fn off_legacy_stream(trace: &Trace, entries: &[Entry]) -> Vec<Entry> {
    let Some(mut current) = entries.iter().find_map(|entry| ordinary_stream(trace, &entry.step)) else {
        return entries.to_vec();
    };
    let mut moved = Vec::new();
    let mut next = vec![None; entries.len() + 1];
    for (position, entry) in entries.iter().enumerate().rev() {
        next[position] = ordinary_stream(trace, &entry.step).or(next[position + 1]);
    }
    for (mut entry, next) in entries.iter().cloned().zip(next) {
        let is_upload = bus_direction(trace, &entry.step) == Some(Direction::H2d);
        current = ordinary_stream(trace, &entry.step).or(next.filter(|_| is_upload)).unwrap_or(current);
        if let Step::Submit { op, blocking, .. } = &mut entry.step {
            *blocking &= !(is_upload && trace.ops[*op].bytes <= SMALL_COPY);
        }
        replace_legacy(trace, &mut entry.step, current);
        if let Step::Submit { op, stream, blocking: true } = entry.step {
            push_awaited_copy(&mut moved, entry, op, stream);
        } else {
            moved.push(entry);
        }
    }
    moved
}

/// The stream that a step submits work to, unless that is the legacy one.
fn ordinary_stream(trace: &Trace, step: &Step) -> Option<StreamId> {
    step.work_stream().filter(|&stream| trace.streams[stream].kind != StreamKind::Legacy)
}

fn replace_legacy(trace: &Trace, step: &mut Step, target: StreamId) {
    if let Some(stream) = step.stream_mut()
        && trace.streams[*stream].kind == StreamKind::Legacy
    {
        *stream = target;
    }
    if let Step::Graph { steps, .. } = step {
        for inner in steps {
            replace_legacy(trace, inner, target);
        }
    }
}

/// Only the legacy stream has a blocking copy. In any other it is a copy and a sync.
fn push_awaited_copy(entries: &mut Vec<Entry>, entry: Entry, op: OpId, stream: StreamId) {
    entries.push(Entry { step: Step::Submit { op, stream, blocking: false }, ..entry });
    entries.push(Entry::at_once(Step::SyncStream(stream)));
}

/// The streams that copies move to.
pub struct SideStreams {
    /// The trace's streams, and then these.
    pub all: IdVec<StreamId, Stream>,
    by_origin: HashMap<(StreamId, Direction), StreamId>,
}

impl SideStreams {
    pub fn new(trace: &Trace) -> Self {
        Self { all: trace.streams.clone(), by_origin: HashMap::new() }
    }

    fn beside(&mut self, own: StreamId, direction: Direction) -> StreamId {
        let side = Stream { kind: StreamKind::NonBlocking, ..self.all[own].clone() };
        *self.by_origin.entry((own, direction)).or_insert_with(|| self.all.push(side))
    }
}

/// Kernels still wait for the uploads before them, and downloads for the kernels before them.
pub fn copies_to_side_streams(
    trace: &Trace,
    entries: &[Entry],
    side_streams: &mut SideStreams,
) -> Vec<Entry> {
    let with_other_work = streams_with_other_work(trace, entries);
    // Those that have waited for an event since their last op. A copy that moved would lose that order.
    let mut have_waited = HashSet::new();
    // Where a stream's last op went, if it moved. A record or a sync after it is for that copy.
    let mut just_moved = HashMap::new();

    let mut moved = Vec::new();
    for mut entry in entries.iter().cloned() {
        if let Some(own) = entry.step.work_stream() {
            just_moved.remove(&own);
            let has_waited = have_waited.remove(&own);
            if let Some(direction) = bus_direction(trace, &entry.step)
                && with_other_work.contains(&own)
                && !has_waited
            {
                let side = side_streams.beside(own, direction);
                just_moved.insert(own, side);
                push_moved_copy(&mut moved, entry, direction, side);
                continue;
            }
        } else if let Step::Wait { stream, .. } = entry.step {
            have_waited.insert(stream);
        } else if let Some(stream) = entry.step.stream_mut()
            && let Some(&side) = just_moved.get(stream)
        {
            *stream = side;
        }
        moved.push(entry);
    }
    moved
}

fn streams_with_other_work(trace: &Trace, entries: &[Entry]) -> HashSet<StreamId> {
    let others = entries.iter().filter(|entry| bus_direction(trace, &entry.step).is_none());
    others.filter_map(|entry| entry.step.work_stream()).collect()
}

fn bus_direction(trace: &Trace, step: &Step) -> Option<Direction> {
    let Step::Submit { op, .. } = *step else { return None };
    let OpKind::Copy { direction, .. } = trace.ops[op].kind else { return None };
    (direction != Direction::D2d).then_some(direction)
}

fn push_moved_copy(entries: &mut Vec<Entry>, entry: Entry, direction: Direction, side: StreamId) {
    let Step::Submit { op, stream: own, blocking } = entry.step else { return };
    let copy = Step::Submit { op, stream: side, blocking: false };
    if direction == Direction::H2d {
        let event = Event::After(op);
        entries.push(Entry { step: copy, ..entry });
        entries.push(Entry::at_once(Step::Record { event, stream: side }));
        entries.push(Entry::at_once(Step::Wait { event, stream: own }));
    } else {
        let event = Event::Before(op);
        entries.push(Entry { step: Step::Record { event, stream: own }, ..entry });
        entries.push(Entry::at_once(Step::Wait { event, stream: side }));
        entries.push(Entry::at_once(copy));
    }
    if blocking {
        entries.push(Entry::at_once(Step::SyncStream(side)));
    }
}
