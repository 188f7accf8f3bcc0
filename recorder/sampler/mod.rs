//! Notes where a thread is and what it does while it makes no CUDA call.
//!
//! It looks from outside, with no signal and without the interpreter's lock, and so never holds a thread up.
//! Looks that agree make one stretch. The kernel says only "running" of a thread that wants a core, or that
//! copies to the page cache, so a running stretch is divided by the thread's totals when it ends.

mod kernel;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    thread::sleep,
    time::Duration,
};

use self::kernel::{Blocked, Doing, Usage};
use crate::{
    journal::{Entry, Journal, NO_NAME, Site, Thread},
    os::{self, MS, Ns, lock},
    places::{
        native::{self, Glimpse},
        python::{self, Interpreter},
    },
    turns::{self, LAUNCHES, SHORTEST_PAUSE},
};

const PERIOD: Ns = MS / 2;
const PERIOD_WHILE_COUNTING: Ns = 4 * MS;
/// A long gap gets this many looks for each time that it gets e times as long, and no fewer than the longest
/// period gives.
const LOOKS_IN_GAP: u64 = 100;
const LONGEST_PERIOD: Ns = 100 * MS;
/// A thread that made a call more recently than this is in no gap.
const SHORTEST_GAP: Ns = 100_000;
const FIND_THREADS_EVERY: Ns = 20 * MS;
/// A smaller part of a running stretch is the scheduler's noise.
const SHORTEST_PART: Ns = 50_000;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Unknown,
    Running,
    Io,
    Gil,
    Gc,
    Preempted,
    Waiting,
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Running => "running",
            Self::Io => "io",
            Self::Gil => "gil",
            Self::Gc => "gc",
            Self::Preempted => "preempted",
            Self::Waiting => "waiting",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Sight {
    state: State,
    site: Site,
}

struct Stretch {
    start: Ns,
    sight: Sight,
    /// At its start, if it is a running one.
    usage: Usage,
}

struct Watch {
    thread: Arc<Thread>,
    /// When the gap began that is being watched.
    since: Ns,
    looked_at: Ns,
    time_on_core: Option<Ns>,
    /// It has been blocked since that time on a core.
    is_blocked: bool,
    glimpse: Glimpse,
    open: Option<Stretch>,
    closed: Vec<Entry>,
}

#[derive(Default)]
pub struct Sampler {
    /// By the threads' ids.
    watches: BTreeMap<u32, Watch>,
    cache: python::Cache,
    found_threads_at: Ns,
    turn_start: Ns,
    /// While launches are counted: the last one, since which a pause may have begun.
    last_launch: Ns,
}

/// Whether this system says what its threads are blocked on.
pub fn can_see_states() -> bool {
    kernel::doing(os::thread_id()).is_some()
}

/// Starts its thread, which ends with the recording.
pub fn start() -> &'static Mutex<Sampler> {
    let sampler = &*Box::leak(Box::new(Mutex::new(Sampler { turn_start: os::now(), ..Sampler::default() })));
    os::spawn("concbench-sample", move || {
        while !Journal::current().is_closed.load(Relaxed) {
            sleep(Duration::from_nanos(if turns::is_counting() { PERIOD_WHILE_COUNTING } else { PERIOD }));
            lock(sampler).look();
        }
    });
    sampler
}

impl Sampler {
    /// Ends every stretch. The caller then changes the turn, or ends the recording.
    pub fn end_turn(&mut self) {
        let now = os::now();
        if turns::is_counting() {
            self.end_pause(now);
        }
        for watch in self.watches.values_mut() {
            watch.end_gap(now);
            watch.log();
        }
        self.turn_start = now;
        self.last_launch = 0;
    }

    fn look(&mut self) {
        let now = os::now();
        if turns::is_counting() {
            return self.look_for_pause(now);
        }
        self.find_threads(now);
        for watch in self.watches.values_mut() {
            let since = watch.thread.idle_since.load(Relaxed);
            if since != watch.since {
                watch.end_gap(now);
            }
            if since != Thread::IN_CALL && now.saturating_sub(since) >= SHORTEST_GAP {
                watch.since = since;
                watch.thread.gap_end.store(Thread::WATCHED, Relaxed);
                let is_same_gap = |thread: &Thread| thread.idle_since.load(Relaxed) == since;
                watch.look(since.max(self.turn_start), &mut self.cache, is_same_gap);
            }
            watch.log();
        }
    }

    /// What is seen is kept only if the time with no launch turns out to be a rare pause.
    fn look_for_pause(&mut self, now: Ns) {
        let last_launch = LAUNCHES.last.load(Relaxed);
        if last_launch != self.last_launch {
            self.end_pause(now);
            self.last_launch = last_launch;
        }
        if now.saturating_sub(last_launch) >= SHORTEST_PAUSE / 4 {
            self.find_threads(now);
            for watch in self.watches.values_mut() {
                watch.look(last_launch, &mut self.cache, |_| LAUNCHES.last.load(Relaxed) == last_launch);
            }
        }
    }

    fn end_pause(&mut self, now: Ns) {
        let end = LAUNCHES.last_pause_end.load(Relaxed);
        for watch in self.watches.values_mut() {
            if end > self.last_launch {
                watch.close(end.min(now));
                watch.log();
            }
            watch.open = None;
            watch.closed.clear();
        }
    }

    /// Those that have called CUDA, and the other threads of Python, which may be feeding them.
    fn find_threads(&mut self, now: Ns) {
        let journal = Journal::current();
        if !journal.has_new_thread.swap(false, Relaxed) && now - self.found_threads_at < FIND_THREADS_EVERY {
            return;
        }
        self.found_threads_at = now;
        let mut threads: BTreeMap<u32, Arc<Thread>> =
            journal.threads().into_iter().map(|thread| (thread.id, thread)).collect();
        let mut known = threads.values().filter(|thread| !thread.is_helper.load(Relaxed));
        let state = known.find_map(|thread| Some(thread.python.load(Relaxed)).filter(|&state| state != 0));
        if let Some((interpreter, state)) = Interpreter::get().zip(state) {
            for (id, state) in interpreter.threads_beside(state) {
                let watched = self.watches.get(&id).map(|watch| Arc::clone(&watch.thread));
                let thread =
                    threads.entry(id).or_insert_with(|| watched.unwrap_or_else(|| Arc::new(Thread::new(id))));
                thread.python.store(state, Relaxed);
            }
        }

        self.watches.retain(|id, watch| {
            let stays = threads.get(id).is_some_and(|thread| Arc::ptr_eq(thread, &watch.thread));
            if !stays && !turns::is_counting() {
                watch.close(watch.looked_at);
                watch.log();
            }
            stays
        });
        for (id, thread) in threads {
            self.watches.entry(id).or_insert_with(|| Watch::new(thread));
        }
    }
}

impl Watch {
    fn new(thread: Arc<Thread>) -> Self {
        Self {
            thread,
            since: 0,
            looked_at: 0,
            time_on_core: None,
            is_blocked: false,
            glimpse: Glimpse::default(),
            open: None,
            closed: Vec::new(),
        }
    }

    fn look(&mut self, gap_start: Ns, cache: &mut python::Cache, is_same_gap: impl Fn(&Thread) -> bool) {
        let now = os::now();
        let time_on_core = kernel::time_on_core(self.thread.id);
        let has_run = time_on_core != self.time_on_core;
        if self.open.is_some() {
            if self.is_blocked && !has_run {
                self.looked_at = now;
                return;
            }
            let period = (now.saturating_sub(gap_start) / LOOKS_IN_GAP).min(LONGEST_PERIOD);
            if !self.is_blocked && now - self.looked_at < period {
                return;
            }
        }
        // It has ended.
        if time_on_core.is_none() && self.time_on_core.is_some() {
            return self.close(self.looked_at);
        }

        let doing = kernel::doing(self.thread.id);
        let sight = self.sight(doing, has_run && self.open.is_some(), cache);
        if !is_same_gap(&self.thread) {
            return;
        }
        let start = match &self.open {
            Some(open) if open.sight == sight => None,
            Some(_) => Some(self.looked_at.midpoint(now)),
            None => Some(gap_start),
        };
        if let Some(start) = start {
            self.close(start);
            let usage =
                if sight.state == State::Running { kernel::usage(self.thread.id) } else { Usage::default() };
            self.open = Some(Stretch { start, sight, usage });
        }
        self.looked_at = now;
        self.time_on_core = time_on_core;
        self.is_blocked = matches!(doing, Some(Doing::Blocked { .. }));
    }

    fn sight(&mut self, doing: Option<Doing>, has_run: bool, cache: &mut python::Cache) -> Sight {
        let thread = &*self.thread;
        let python = thread.python.load(Relaxed);
        let interpreter = Interpreter::get().filter(|_| python != 0);
        let (mut state, stack_pointer) = match doing {
            None if has_run => (State::Running, None),
            None => (State::Unknown, None),
            Some(Doing::Running) => (State::Running, None),
            Some(Doing::Blocked { on, stack_pointer }) => (state_when(on), stack_pointer),
        };
        if state == State::Running && interpreter.is_some_and(|interpreter| interpreter.is_collecting(python))
        {
            state = State::Gc;
        }

        let found = interpreter.and_then(|interpreter| interpreter.find_other(python, cache));
        let mut site = found.map_or(NO_NAME, |found| found.site);
        if site == NO_NAME && thread.is_helper.load(Relaxed) {
            // A library's thread that waits has no task, and its time is nobody's.
            site = if state == State::Waiting { NO_NAME } else { thread.cause.load(Relaxed) };
        } else if found.is_none() {
            site = native::site_of_other(thread, stack_pointer, &mut self.glimpse).unwrap_or(NO_NAME);
        }
        Sight { state, site }
    }

    /// A call has ended the gap, at some time up to `now`.
    fn end_gap(&mut self, now: Ns) {
        let end = self.thread.gap_end.swap(0, Relaxed);
        self.close(if end > Thread::WATCHED { end } else { now });
        self.glimpse = Glimpse::default();
    }

    fn close(&mut self, end: Ns) {
        let Some(Stretch { mut start, sight: Sight { state, site }, usage: before }) = self.open.take()
        else {
            return;
        };
        let mut parts = [(State::Preempted, 0), (State::Io, 0)];
        if state == State::Running {
            let after = kernel::usage(self.thread.id);
            parts[0].1 = after.preempted_since(&before);
            parts[1].1 = after.io_since(&before);
        }
        let parts = parts.into_iter().filter(|part| part.1 >= SHORTEST_PART);
        for (state, length) in parts.chain([(state, Ns::MAX)]) {
            let part_end = start.saturating_add(length).min(end);
            if part_end > start {
                self.closed.push(Entry::Seen { start, end: part_end, thread: self.thread.id, site, state });
                start = part_end;
            }
        }
    }

    fn log(&mut self) {
        for entry in self.closed.drain(..) {
            Journal::current().shared.push(entry);
        }
    }
}

fn state_when(blocked: Blocked) -> State {
    match blocked {
        Blocked::OnFutex(futex) if Interpreter::get().is_some_and(|python| python.is_own_lock(futex)) => {
            State::Gil
        }
        Blocked::OnFutex(_) | Blocked::OnOther => State::Waiting,
        Blocked::OnFile => State::Io,
        Blocked::InKernel => State::Running,
    }
}
