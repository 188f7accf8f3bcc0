//! Taking turns at recording everything, in bursts, and at only counting launches.
//!
//! That serves two ends. The program's pace while it is only counted shows what recording costs it. And a
//! job of any length is covered from start to end in a small log: the time between bursts grows with the
//! job's age, so the log grows with the logarithm of that.
//!
//! [`Launches`] is what the program's threads keep up. [`Schedule`] decides, on the session's thread.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use crate::{
    journal::{Entry, Journal},
    os::{self, MS, Ns, lock},
};

/// A program that logs less is recorded whole. It is about 27,000 launches.
const OPENING_BYTES: usize = 2560 << 10;
const BURST_BYTES: usize = 640 << 10;
/// The log grows by about this much each time that the job gets e times as old.
const BYTES_FOR_EACH_AGE: f64 = (3 << 20) as f64;
/// A burst holds whole steps, up to this many launches each.
const STEPS_IN_BURST: u64 = 2;
const LONGEST_STEP: u64 = 50_000;
/// A pause is a time with no launch that is this long, and twice as long as any that came thrice in a burst.
pub const SHORTEST_PAUSE: Ns = 20 * MS;
const USUAL_GAPS: usize = 3;
/// After this many pauses between two bursts, only those of twice the length are still rare.
const RARE_PAUSES: u32 = 32;
/// A count is logged this often at first, and this many times in the job's age later.
const SHORTEST_COUNT: Ns = 250 * MS;
const COUNTS_IN_AGE: u64 = 64;
const KERNEL_SLOTS: usize = 1 << 13;
const MOST_PROBES: usize = 8;

/// It goes up at each change: even while everything is recorded, and odd while launches are counted.
static TURN: AtomicU32 = AtomicU32::new(0);

pub fn current() -> u32 {
    TURN.load(Relaxed)
}

pub fn is_counting() -> bool {
    current() % 2 == 1
}

/// When a kernel was last launched, and how long before that, both in launches.
struct KernelSlot {
    handle: AtomicUsize,
    last: AtomicU64,
    distance: AtomicU64,
}

struct Count {
    /// Since when, and since which launch, nothing has been logged.
    start: Ns,
    launches_before: u64,
    pauses: u32,
    /// The burst's longest times with no launch, the shortest of them first.
    longest_gaps: [Ns; USUAL_GAPS],
}

pub struct Launches {
    total: AtomicU64,
    pub last: AtomicU64,
    pub shortest_pause: AtomicU64,
    pub last_pause_end: AtomicU64,
    count: Mutex<Count>,
    kernels: [KernelSlot; KERNEL_SLOTS],
    /// The most launches after which some kernel has come back twice in a row.
    step: AtomicU64,
    has_new_kernel: AtomicBool,
}

pub static LAUNCHES: Launches = Launches {
    total: AtomicU64::new(0),
    last: AtomicU64::new(0),
    shortest_pause: AtomicU64::new(SHORTEST_PAUSE),
    last_pause_end: AtomicU64::new(0),
    count: Mutex::new(Count { start: 0, launches_before: 0, pauses: 0, longest_gaps: [0; USUAL_GAPS] }),
    kernels: [const {
        KernelSlot { handle: AtomicUsize::new(0), last: AtomicU64::new(0), distance: AtomicU64::new(0) }
    }; KERNEL_SLOTS],
    step: AtomicU64::new(0),
    has_new_kernel: AtomicBool::new(false),
};

impl Launches {
    /// Counts a launch of the kernel with this handle, or of a graph.
    pub fn add(&self, kernel: Option<usize>) {
        let now = os::now();
        let before = self.last.swap(now, Relaxed);
        if before != 0 && now.saturating_sub(before) >= SHORTEST_PAUSE / 2 {
            self.add_gap(before, now);
        }
        let number = self.total.fetch_add(1, Relaxed);
        if let Some(handle) = kernel {
            self.add_kernel(handle, number);
        }
    }

    fn add_gap(&self, start: Ns, end: Ns) {
        let mut count = lock(&self.count);
        if !is_counting() {
            count.longest_gaps[0] = count.longest_gaps[0].max(end - start);
            count.longest_gaps.sort_unstable();
        } else if end - start >= self.shortest_pause.load(Relaxed) {
            self.log_until(&mut count, start, 0);
            Journal::current().shared.push(Entry::Counted { start: count.start.min(end), end, launches: 0 });
            count.start = end;
            self.last_pause_end.store(end, Relaxed);
            count.pauses += 1;
            if count.pauses.is_multiple_of(RARE_PAUSES) {
                self.shortest_pause.store(2 * self.shortest_pause.load(Relaxed), Relaxed);
            }
        }
    }

    /// Threads may race here, which at worst makes a burst come sooner or last longer.
    fn add_kernel(&self, handle: usize, number: u64) {
        let first = os::scramble(handle as u64) as usize;
        for probe in 0..MOST_PROBES {
            let slot = &self.kernels[first.wrapping_add(probe) % KERNEL_SLOTS];
            let holder = slot.handle.load(Relaxed);
            if holder == 0 {
                slot.handle.store(handle, Relaxed);
                self.has_new_kernel.store(true, Relaxed);
            } else if holder != handle {
                continue;
            }
            let distance = number.wrapping_sub(slot.last.load(Relaxed));
            if distance == slot.distance.load(Relaxed)
                && distance > self.step.load(Relaxed)
                && distance <= LONGEST_STEP
            {
                self.step.store(distance, Relaxed);
            }
            slot.last.store(number, Relaxed);
            slot.distance.store(distance, Relaxed);
            return;
        }
    }

    /// The last `kept` launches are left for the next stretch. Only a pause is logged with none.
    fn log_until(&self, count: &mut Count, end: Ns, kept: u64) {
        let launches = (self.total.load(Relaxed) - count.launches_before).saturating_sub(kept);
        if end > count.start && launches > 0 {
            Journal::current().shared.push(Entry::Counted { start: count.start, end, launches });
            count.start = end;
            count.launches_before += launches;
        }
    }

    fn log_so_far(&self) {
        self.log_until(&mut lock(&self.count), self.last.load(Relaxed), 1);
    }

    /// The recording ends. What follows the last launch is no part of a count.
    pub fn log_last(&self) {
        if is_counting() {
            self.log_until(&mut lock(&self.count), self.last.load(Relaxed), 0);
        }
    }

    pub fn begin_counting(&self) {
        let mut count = lock(&self.count);
        let start = os::now();
        self.shortest_pause.store(SHORTEST_PAUSE.max(2 * count.longest_gaps[0]), Relaxed);
        self.has_new_kernel.store(false, Relaxed);
        self.last.store(start, Relaxed);
        let launches_before = self.total.load(Relaxed);
        *count = Count { start, launches_before, pauses: 0, longest_gaps: [0; USUAL_GAPS] };
        TURN.fetch_add(1, Relaxed);
    }

    pub fn end_counting(&self) {
        let mut count = lock(&self.count);
        TURN.fetch_add(1, Relaxed);
        self.log_until(&mut count, os::now(), 0);
    }
}

/// How far the program had come.
#[derive(Clone, Copy)]
struct Mark {
    time: Ns,
    launches: u64,
    bytes: usize,
}

impl Mark {
    fn now(bytes: usize) -> Self {
        Self { time: os::now(), launches: LAUNCHES.total.load(Relaxed), bytes }
    }
}

pub struct Schedule {
    burst_start: Mark,
    burst_end: Mark,
    /// When the opening ended. The job's age counts from there, since start-up can take any time.
    opening_end: Option<Ns>,
    /// When the last burst was due, if a new kernel made it come sooner.
    owed_until: Ns,
    step: u64,
    logged_at: Ns,
    /// The time of day, less the monotonic clock.
    clock_offset: Ns,
}

impl Schedule {
    pub fn new() -> Self {
        let start = Mark::now(0);
        Self {
            burst_start: start,
            burst_end: start,
            opening_end: None,
            owed_until: 0,
            step: 0,
            logged_at: 0,
            clock_offset: os::time_of_day().saturating_sub(start.time),
        }
    }

    /// Whether the burst or the count should end, now that the log has this many bytes.
    pub fn is_change_due(&mut self, bytes: usize) -> bool {
        let now = Mark::now(bytes);
        if !is_counting() {
            return self.is_burst_over(now);
        }
        let age = now.time - self.opening_end.unwrap_or(0);
        if now.time - self.logged_at >= SHORTEST_COUNT.max(age / COUNTS_IN_AGE) {
            self.logged_at = now.time;
            LAUNCHES.log_so_far();
        }
        let due = self.next_burst(bytes);
        let is_pausing =
            now.time.saturating_sub(LAUNCHES.last.load(Relaxed)) >= LAUNCHES.shortest_pause.load(Relaxed);
        let is_due = now.time >= due && self.has_counted_enough(now);
        // A new kernel may begin a phase that would be over by then.
        let is_early = LAUNCHES.has_new_kernel.load(Relaxed) && now.time >= self.owed_until;
        !is_pausing && (is_due || is_early)
    }

    pub fn note_change(&mut self, bytes: usize) {
        let now = Mark::now(bytes);
        if !is_counting() {
            self.owed_until = self.next_burst(bytes);
            self.step = LAUNCHES.step.swap(0, Relaxed);
            self.burst_start = now;
            return;
        }
        if self.opening_end.is_none() {
            self.opening_end = Some(now.time);
            // The first count is as long as a burst would be.
            self.burst_start.launches = now.launches - now.launches * BURST_BYTES as u64 / bytes as u64;
        }
        self.burst_end = now;
    }

    fn is_burst_over(&self, now: Mark) -> bool {
        let bytes = if self.opening_end.is_none() { OPENING_BYTES } else { BURST_BYTES };
        let step = self.step.max(LAUNCHES.step.load(Relaxed));
        let launches = now.launches - self.burst_start.launches;
        let logged = now.bytes - self.burst_start.bytes;
        // A program that has gone on to other work than launches may never finish its steps.
        let has_steps = launches >= STEPS_IN_BURST * step || logged >= 4 * OPENING_BYTES;
        logged >= bytes && has_steps && now.launches > 0
    }

    /// As much as the last burst had, in launches or in time.
    fn has_counted_enough(&self, now: Mark) -> bool {
        let (start, end) = (self.burst_start, self.burst_end);
        now.launches - end.launches >= end.launches - start.launches
            || now.time - end.time >= end.time - start.time
    }

    /// It is a round time of day, so that the ranks of a job tend to record together.
    fn next_burst(&self, bytes: usize) -> Ns {
        let age = self.burst_end.time - self.opening_end.unwrap_or(0);
        let wait = (age as f64 * (bytes - self.burst_start.bytes) as f64 / BYTES_FOR_EACH_AGE) as Ns;
        let earliest = self.burst_end.time.max(self.owed_until) + wait / 2;
        (earliest + self.clock_offset).next_multiple_of(wait.next_power_of_two()) - self.clock_offset
    }
}
