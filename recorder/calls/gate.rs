//! Holding the program's threads for the moment that it takes to switch CUPTI.
//!
//! CUPTI is not safe to switch in the middle of another thread's call: 13.0 then crashes now and again, or
//! makes no further callback. So the gate first closes, and each thread stops as its call returns. Once none
//! is submitting work, the switch is made. A thread that enters a call just then stops too, and its function
//! stays followed. No thread is held for long: past a limit it goes on, and the switch is put off.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU8, AtomicU32, Ordering::SeqCst},
    thread::{sleep, yield_now},
    time::Duration,
};

use super::functions::Function;
use crate::os::{self, MS, Ns};

const OPEN: u8 = 0;
const CLOSING: u8 = 1;
const SWITCHING: u8 = 2;

/// A thread that has made no call in this long is not about to.
const QUIET: Ns = MS;
/// How long a thread is held for another's call to return, and how long the switch waits if none is held.
const PATIENCE_OF_PROGRAM: Ns = 2 * MS;
const PATIENCE_OF_SWITCH: Ns = 1000 * MS;
/// A thread goes on even in the middle of a switch after this long, in case the switch is waiting for it.
const LONGEST_HOLD: Ns = 200 * MS;
const LOOK_EVERY: Duration = Duration::from_micros(20);

static STATE: AtomicU8 = AtomicU8::new(OPEN);
/// The calls under way that submit work, of the threads that are not held.
static SUBMITTING: AtomicU32 = AtomicU32::new(0);
static HELD: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// The outermost function that the thread has been seen to enter, and the one inside that.
    static ENTERED: Cell<[Option<&'static Function>; 2]> = const { Cell::new([None; 2]) };
}

pub fn enter(function: &'static Function) {
    let [outer, inner] = ENTERED.get();
    if inner.is_some() {
        return;
    }
    function.callers.fetch_add(1, SeqCst);
    if outer.is_some() {
        return ENTERED.set([outer, Some(function)]);
    }
    ENTERED.set([Some(function), None]);
    if function.submits_work {
        SUBMITTING.fetch_add(1, SeqCst);
    }
    if STATE.load(SeqCst) == SWITCHING {
        hold();
    }
}

pub fn leave(function: &'static Function) {
    let is_this =
        |entered: &Option<&Function>| entered.is_some_and(|entered| std::ptr::eq(entered, function));
    let [outer, inner] = ENTERED.get();
    if !is_this(&inner) && !is_this(&outer) {
        return;
    }
    if let Some(inner) = inner {
        inner.callers.fetch_sub(1, SeqCst);
    }
    if is_this(&inner) {
        return ENTERED.set([outer, None]);
    }
    ENTERED.set([None; 2]);
    function.callers.fetch_sub(1, SeqCst);
    if function.submits_work {
        SUBMITTING.fetch_sub(1, SeqCst);
    }
    if STATE.load(SeqCst) != OPEN {
        hold();
    }
}

fn hold() {
    let until = os::now() + LONGEST_HOLD;
    HELD.fetch_add(1, SeqCst);
    while STATE.load(SeqCst) != OPEN && os::now() < until {
        yield_now();
    }
    HELD.fetch_sub(1, SeqCst);
}

/// A child has only the thread that forked, and nobody to open the gate.
pub extern "C" fn open_after_fork() {
    STATE.store(OPEN, SeqCst);
}

/// Runs `switch` while no thread submits work. `None` if no such moment came.
pub fn while_closed<T>(switch: impl FnOnce() -> T) -> Option<T> {
    let result = close().then(switch);
    STATE.store(OPEN, SeqCst);
    result
}

fn close() -> bool {
    STATE.store(CLOSING, SeqCst);
    let start = os::now();
    let mut deadline = start + PATIENCE_OF_SWITCH;
    loop {
        let now = os::now();
        let is_any_held = HELD.load(SeqCst) > 0;
        if is_any_held {
            deadline = deadline.min(now + PATIENCE_OF_PROGRAM);
        }
        if SUBMITTING.load(SeqCst) == 0 && (is_any_held || now - start >= QUIET) {
            STATE.store(SWITCHING, SeqCst);
            if SUBMITTING.load(SeqCst) == 0 {
                return true;
            }
            // The thread that got in first is held before its call, or will be after it.
            STATE.store(CLOSING, SeqCst);
        }
        if now >= deadline {
            return false;
        }
        sleep(LOOK_EVERY);
    }
}
