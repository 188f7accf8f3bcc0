//! What each operation ran on, and how long it would have taken alone. This reads the trace by the rules by
//! which the model runs it, so that an unchanged replay gives the traced times again.

use super::{shares::share_of, usual::JITTER};
use crate::{
    backend::model::{
        Profile,
        sharing::{Occupant, is_full, share_out},
        timings::{RunsOn, Share},
    },
    base::{
        ids::{Id, IdVec},
        units::{Ns, US},
    },
    trace::{Direction, NameId, OpId, OpKind, ProcessId, StreamId, Trace},
};

/// Two copies that overlap by no more than this ran one after the other.
const ENGINE_HANDOVER: Ns = 2 * US;
/// The part of a full grid's time in which its last blocks leave room for the next kernel.
const LAST_WAVE: f64 = 0.25;

#[derive(Debug, Clone, Copy)]
pub struct Run {
    /// As traced, but not before the end of an operation whose last part it only shared.
    pub start: Ns,
    pub end: Ns,
    /// With the GPU to itself.
    pub length: Ns,
    pub runs_on: RunsOn,
    /// If it started just as its copy engine, or room on the SMs, came free: since when that had been taken.
    pub taken_since: Option<Ns>,
}

pub fn runs(trace: &Trace, profile: &Profile, sleeping: &IdVec<NameId, bool>) -> IdVec<OpId, Run> {
    let mut runs = IdVec::new();
    for op in &trace.ops {
        let runs_on = match op.kind {
            OpKind::HostFunc => RunsOn::HostThread,
            OpKind::Copy { direction: Direction::H2d | Direction::D2h, .. } => RunsOn::CopyEngine,
            OpKind::Kernel | OpKind::Memset | OpKind::Copy { .. } | OpKind::PeerCopy { .. } => {
                RunsOn::Sms(share_of(trace, op, &profile.device, sleeping[op.name]))
            }
        };
        runs.push(Run { start: op.start, end: op.end, length: 0, runs_on, taken_since: None });
    }
    let mut by_start: Vec<OpId> = trace.ops.ids().collect();
    by_start.sort_by_key(|&op| trace.ops[op].start);
    keep_stream_order(trace, &by_start, &mut runs);
    find_turns_at_engines(trace, profile, &by_start, &mut runs);
    find_turns_on_sms(trace, &by_start, &mut runs);
    find_lengths_alone(trace, by_start, &mut runs);
    runs
}

/// A dependent launch, or a branch of a graph, starts before the one ahead of it in its stream has ended.
fn keep_stream_order(trace: &Trace, by_start: &[OpId], runs: &mut IdVec<OpId, Run>) {
    let mut tails: IdVec<StreamId, Ns> = IdVec::filled(Ns::MIN, trace.streams.len());
    for &op in by_start {
        let tail = &mut tails[trace.ops[op].stream];
        let run = &mut runs[op];
        run.start = run.start.max(*tail);
        run.end = run.end.max(run.start);
        *tail = run.end;
    }
}

/// What runs one operation at a time.
#[derive(Clone, Copy)]
struct Engine {
    taken_since: Ns,
    free_at: Ns,
}

fn find_turns_at_engines(trace: &Trace, profile: &Profile, by_start: &[OpId], runs: &mut IdVec<OpId, Run>) {
    let idle = Engine { taken_since: Ns::MIN, free_at: Ns::MIN };
    let [mut uploads, mut downloads, mut host_thread] = [idle; 3];
    for &op in by_start {
        let run = &mut runs[op];
        let is_download = matches!(trace.ops[op].kind, OpKind::Copy { direction: Direction::D2h, .. });
        let engine = match run.runs_on {
            RunsOn::CopyEngine if is_download && profile.copy_engines > 1 => &mut downloads,
            RunsOn::CopyEngine => &mut uploads,
            RunsOn::HostThread => &mut host_thread,
            RunsOn::Sms(_) => continue,
        };
        if run.start + ENGINE_HANDOVER < engine.free_at {
            // It ran beside another, so it did not need that engine.
            run.runs_on = RunsOn::Sms(Share::default());
            continue;
        }
        if run.start - JITTER <= engine.free_at {
            run.taken_since = Some(engine.taken_since);
        } else {
            engine.taken_since = run.start;
        }
        engine.free_at = run.end;
    }
}

fn occupant(trace: &Trace, op: OpId, run: &Run) -> Option<Occupant> {
    let RunsOn::Sms(share) = run.runs_on else { return None };
    let has_mps = trace.mps == Some(true);
    let process = if has_mps { ProcessId::FIRST } else { trace.stream(&trace.ops[op]).process };
    Some(Occupant { op, process, share })
}

fn find_turns_on_sms(trace: &Trace, by_start: &[OpId], runs: &mut IdVec<OpId, Run>) {
    // Those that run, or ended within `JITTER`.
    let mut recent: Vec<Occupant> = Vec::new();
    // When an operation last started without having to wait for room.
    let mut last_free_start = Ns::MIN;
    for &op in by_start {
        let Some(own) = occupant(trace, op, &runs[op]) else { continue };
        let Run { start, end, .. } = runs[op];
        recent.retain(|other| runs[other.op].end > start - JITTER);
        if own.share.waits_for_room && is_full(recent.iter(), own.process) {
            match last_to_fill(&recent, runs, own.process, start).map(|other| runs[other]) {
                None => {
                    runs[op].taken_since =
                        was_just_full(&recent, runs, own.process).then_some(last_free_start)
                }
                Some(other) if other.end < end && is_in_last_wave(&other, start) => {
                    runs[op].start = other.end;
                    runs[op].taken_since = Some(last_free_start);
                }
                // It ran all the same, by its priority or because the others took less than they seem to.
                Some(_) => runs[op].runs_on = RunsOn::Sms(Share { waits_for_room: false, ..own.share }),
            }
        }
        if own.share.room > 0.0 {
            if runs[op].taken_since.is_none() {
                last_free_start = start;
            }
            recent.push(own);
        }
    }
}

/// If the SMs are full at `time`: the operation whose end leaves room.
fn last_to_fill(recent: &[Occupant], runs: &IdVec<OpId, Run>, process: ProcessId, time: Ns) -> Option<OpId> {
    let mut running: Vec<Occupant> =
        recent.iter().copied().filter(|other| runs[other.op].end > time).collect();
    running.sort_by_key(|other| -runs[other.op].end);
    let mut last = None;
    while is_full(running.iter(), process) {
        last = running.pop();
    }
    last.map(|other| other.op)
}

/// Whether, at the end of any of these, those that were running together filled the SMs.
fn was_just_full(recent: &[Occupant], runs: &IdVec<OpId, Run>, process: ProcessId) -> bool {
    recent.iter().any(|ending| {
        let time = runs[ending.op].end;
        is_full(
            recent.iter().filter(|other| runs[other.op].start < time && time <= runs[other.op].end),
            process,
        )
    })
}

fn is_in_last_wave(run: &Run, time: Ns) -> bool {
    (run.end - time) as f64 <= LAST_WAVE * (run.end - run.start) as f64
}

/// An operation that shared the GPU would have been quicker alone.
fn find_lengths_alone(trace: &Trace, mut by_start: Vec<OpId>, runs: &mut IdVec<OpId, Run>) {
    by_start.sort_by_key(|&op| runs[op].start);
    let mut sweep = Sweep { time: 0, running: Vec::new(), done: Vec::new(), speeds: Vec::new() };
    for op in by_start {
        let run = runs[op];
        match occupant(trace, op, &run) {
            Some(occupant) => {
                sweep.run_until(run.start, runs);
                sweep.running.push(occupant);
                sweep.done.push(0.0);
            }
            None => runs[op].length = run.end - run.start,
        }
    }
    sweep.run_until(Ns::MAX, runs);
}

struct Sweep {
    time: Ns,
    running: Vec<Occupant>,
    /// For each that runs, the time that its work so far would have taken alone.
    done: Vec<f64>,
    speeds: Vec<f64>,
}

impl Sweep {
    fn run_until(&mut self, until: Ns, runs: &mut IdVec<OpId, Run>) {
        while let Some(first) = (0..self.running.len()).min_by_key(|&index| runs[self.running[index].op].end)
        {
            let op = self.running[first].op;
            let next = runs[op].end.min(until);
            share_out(&self.running, &mut self.speeds);
            for (done, speed) in self.done.iter_mut().zip(&self.speeds) {
                *done += speed * (next - self.time) as f64;
            }
            self.time = next;
            if runs[op].end > until {
                break;
            }
            self.running.swap_remove(first);
            runs[op].length = self.done.swap_remove(first).round() as Ns;
        }
        self.time = until;
    }
}
