//! What the program's threads did, kept in memory until the session's thread writes it.
//!
//! Each thread appends to a list of its own, so a call never waits for another thread or for a file.

use std::{
    cell::RefCell,
    collections::HashMap,
    ptr,
    sync::{
        Arc, Mutex, Once,
        atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering::*},
    },
};

use crate::{
    os::{self, Ns, lock},
    places::native::Stack,
    sampler::State,
};

/// A thread that gets this far ahead of the log loses entries, which are counted.
const MOST_ENTRIES: usize = 1 << 17;
const MOST_THREADS: usize = 1024;
const MOST_NAME_BYTES: usize = 32 << 20;
/// What the table spends on a name beside its text.
const BYTES_FOR_A_NAME: usize = 64;

/// A text's number in the log.
pub type Name = u32;
/// The number of a [`Definition::Site`] or a [`Definition::Stack`].
pub type Site = Name;
pub const NO_NAME: Name = 0;

/// What is written once, and then goes by its number.
#[derive(Clone, Copy)]
pub enum Definition {
    Name,
    /// A place and a library function.
    Site,
    /// A kernel with its grid, its block and its needs.
    Shape,
    /// The path of a loaded file, and return addresses in such files. The parent makes sites of these.
    Module,
    Stack,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub start: Ns,
    pub end: Ns,
    pub correlation: u32,
    pub function: Name,
    pub site: Site,
    /// How much of the call went on finding its site.
    pub own: u32,
    pub is_captured: bool,
}

#[derive(Clone, Copy)]
pub enum Entry {
    Call(Call),
    /// What a record, a wait or a sync was about.
    Link {
        correlation: u32,
        device: Option<u32>,
        stream: Option<u32>,
        event: Option<usize>,
    },
    /// One of the waits or records that a call stands for, in a stream or in all of a context's.
    Order {
        correlation: u32,
        is_wait: bool,
        device: Option<u32>,
        stream: Option<u32>,
        context: Option<u32>,
        event: usize,
    },
    /// A launch was the collective with this number among its communicator's.
    Collective {
        correlation: u32,
        communicator: u64,
        number: u64,
    },
    /// A launch followed one of the same kernel, and went on with its data or had its own.
    Repeat {
        correlation: u32,
        is_chained: bool,
    },
    HostFunction {
        start: Ns,
        end: Ns,
        correlation: u32,
    },
    Node {
        node: u64,
        site: Site,
    },
    Clone {
        node: u64,
        original: u64,
    },
    Edge {
        from: u64,
        to: u64,
    },
    Counted {
        start: Ns,
        end: Ns,
        launches: u64,
    },
    /// The runtime's call into the driver had a correlation of its own.
    Alias {
        inner: u32,
        outer: u32,
    },
    RangeOpened {
        time: Ns,
        id: u64,
        name: Name,
    },
    RangeClosed {
        time: Ns,
        id: u64,
    },
    /// Between two calls, a thread was seen at this site and in this state.
    Seen {
        start: Ns,
        end: Ns,
        thread: u32,
        site: Site,
        state: State,
    },
}

#[derive(Default)]
pub struct Thread {
    pub id: u32,
    pub entries: Mutex<Vec<Entry>>,
    pub dropped: AtomicU64,
    /// When its last call ended, or [`Self::IN_CALL`].
    pub idle_since: AtomicU64,
    pub last_call: AtomicU64,
    /// The sampler sets it to [`Self::WATCHED`], and the next call to its own start.
    pub gap_end: AtomicU64,
    /// The address of its state in Python, or zero.
    pub python: AtomicUsize,
    /// In a Python program, it is a library's own thread, which works for the site `cause`.
    pub is_helper: AtomicBool,
    pub cause: AtomicU32,
    pub last_stack: Mutex<Option<Arc<Stack>>>,
    pub has_ended: AtomicBool,
}

impl Thread {
    pub const IN_CALL: Ns = 0;
    pub const WATCHED: Ns = 1;

    pub fn new(id: u32) -> Self {
        Self { id, idle_since: AtomicU64::new(os::now()), ..Self::default() }
    }

    /// A call begins. Gives the time since the last one.
    pub fn end_gap(&self, now: Ns) -> Ns {
        let is_first = self.last_call.load(Relaxed) == 0;
        let since = self.idle_since.load(Relaxed);
        if self.gap_end.load(Relaxed) == Self::WATCHED {
            self.gap_end.store(now, Relaxed);
        }
        self.idle_since.store(Self::IN_CALL, Relaxed);
        self.last_call.store(now, Relaxed);
        if is_first { Ns::MAX } else { now.saturating_sub(since) }
    }

    pub fn push(&self, entry: Entry) {
        let mut entries = lock(&self.entries);
        if entries.len() < MOST_ENTRIES {
            entries.push(entry);
        } else {
            self.dropped.fetch_add(1, Relaxed);
        }
    }
}

#[derive(Default)]
struct Names {
    /// For each kind of definition.
    numbers: [HashMap<Box<[u8]>, Name>; 5],
    count: Name,
    bytes: usize,
    unwritten: Vec<(Definition, Name, Box<[u8]>)>,
}

#[derive(Default)]
pub struct Journal {
    threads: Mutex<Vec<Arc<Thread>>>,
    pub has_new_thread: AtomicBool,
    /// For the entries that say whose they are.
    pub shared: Thread,
    names: Mutex<Names>,
    /// What is lost because there are too many threads.
    pub dropped: AtomicU64,
    /// The program runs a profiler of its own.
    pub has_seen_profiler: AtomicBool,
    /// The recording is over, or will never start.
    pub is_closed: AtomicBool,
}

static CURRENT: AtomicPtr<Journal> = AtomicPtr::new(ptr::null_mut());

/// A child starts afresh: the parent's entries are not its own, and their locks may be held for good.
extern "C" fn forget_after_fork() {
    CURRENT.store(ptr::null_mut(), Release);
}

/// A thread's place in a journal.
struct Membership {
    journal: &'static Journal,
    thread: Arc<Thread>,
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.thread.has_ended.store(true, Release);
    }
}

thread_local! {
    static MEMBERSHIP: RefCell<Option<Membership>> = const { RefCell::new(None) };
}

impl Journal {
    /// This process's journal.
    pub fn current() -> &'static Self {
        static WATCH_FORKS: Once = Once::new();
        if CURRENT.load(Acquire).is_null() {
            WATCH_FORKS.call_once(|| {
                os::pthread_atfork(None, None, Some(forget_after_fork));
            });
            let _ = CURRENT.compare_exchange(ptr::null_mut(), Box::into_raw(Box::default()), AcqRel, Acquire);
        }
        // SAFETY: it was set above, and a journal is never freed.
        unsafe { &*CURRENT.load(Acquire) }
    }

    /// Calls `body` with the calling thread's part of the journal.
    pub fn with_thread(&'static self, body: impl FnOnce(&Thread)) {
        // The storage is gone in a thread that is ending, and in exit handlers.
        let _ = MEMBERSHIP.try_with(|membership| {
            let Ok(mut membership) = membership.try_borrow_mut() else { return };
            if !membership.as_ref().is_some_and(|known| ptr::eq(known.journal, self)) {
                *membership = self.join();
            }
            if let Some(membership) = &*membership {
                body(&membership.thread);
            }
        });
    }

    fn join(&'static self) -> Option<Membership> {
        let mut threads = lock(&self.threads);
        if threads.len() >= MOST_THREADS {
            self.dropped.fetch_add(1, Relaxed);
            return None;
        }
        let thread = Arc::new(Thread::new(os::thread_id()));
        threads.push(Arc::clone(&thread));
        self.has_new_thread.store(true, Relaxed);
        Some(Membership { journal: self, thread })
    }

    pub fn threads(&self) -> Vec<Arc<Thread>> {
        lock(&self.threads).iter().filter(|thread| !thread.has_ended.load(Acquire)).cloned().collect()
    }

    /// The threads that may have entries. One that has ended is given for the last time.
    pub fn threads_to_write(&self) -> Vec<Arc<Thread>> {
        let mut threads = lock(&self.threads);
        let all = threads.clone();
        threads.retain(|thread| !thread.has_ended.load(Acquire));
        all
    }

    pub fn name(&self, text: &[u8]) -> Name {
        self.define(Definition::Name, text)
    }

    /// The number of a text, or [`NO_NAME`] once the table is full.
    pub fn define(&self, kind: Definition, text: &[u8]) -> Name {
        let mut names = lock(&self.names);
        if let Some(&name) = names.numbers[kind as usize].get(text) {
            return name;
        }
        if names.bytes > MOST_NAME_BYTES {
            return NO_NAME;
        }
        names.count += 1;
        let name = names.count;
        names.bytes += text.len() + BYTES_FOR_A_NAME;
        names.numbers[kind as usize].insert(text.into(), name);
        names.unwritten.push((kind, name, text.into()));
        name
    }

    pub fn take_new_definitions(&self) -> Vec<(Definition, Name, Box<[u8]>)> {
        std::mem::take(&mut lock(&self.names).unwritten)
    }
}
