//! Whose code a thread is in: the user's own line, and the library function that the line has called.
//!
//! The pair is a *site*. In Python it is named here. In native code it is a list of addresses, which the
//! parent names.

pub mod native;
pub mod python;

use std::{cell::RefCell, cmp::Reverse, sync::atomic::Ordering::Relaxed};

use self::python::Interpreter;
use crate::{
    journal::{Journal, NO_NAME, Site, Thread},
    os::Ns,
};

/// A library's thread that has made no call for this long may have been given other work.
const NEW_TASK_GAP: Ns = 100_000;
/// No more threads are asked whether they gave it.
const MOST_CAUSES: usize = 4;

#[derive(Default)]
struct Caches {
    python: python::Cache,
    native: native::Cache,
}

thread_local! {
    static CACHES: RefCell<Caches> = RefCell::default();
}

/// Whether the process runs a Python whose frames cannot be read. Its native frames would name the
/// interpreter, and not the user's code. The first call needs the loader's lock.
pub fn is_python_hidden() -> bool {
    python::is_present() && Interpreter::get().is_none()
}

/// The site from which the calling thread, which is `thread`, has called CUDA, `gap` after its last call.
pub fn of_caller(thread: &Thread, gap: Ns) -> Site {
    CACHES.try_with(|caches| find(thread, gap, &mut caches.borrow_mut())).unwrap_or(NO_NAME)
}

fn find(thread: &Thread, gap: Ns, caches: &mut Caches) -> Site {
    if is_python_hidden() {
        return NO_NAME;
    }
    let Some(interpreter) = Interpreter::get() else {
        return native::site_of_this(thread, &mut caches.native);
    };
    let state = interpreter.state_of_this_thread();
    thread.python.store(state, Relaxed);
    let own = interpreter.find_this(state, &mut caches.python);
    if own.is_none() {
        thread.is_helper.store(true, Relaxed);
    }
    let site = own.map_or(NO_NAME, |found| found.site);
    if site != NO_NAME || !thread.is_helper.load(Relaxed) {
        return site;
    }

    if gap >= NEW_TASK_GAP {
        thread.cause.store(cause(interpreter, &mut caches.python), Relaxed);
    }
    match thread.cause.load(Relaxed) {
        NO_NAME if own.is_none() => native::site_of_this(thread, &mut caches.native),
        cause => cause,
    }
}

/// The site that a library's own thread works for: that of a thread in a backward pass, or else that of the
/// thread which last used CUDA.
fn cause(interpreter: &Interpreter, cache: &mut python::Cache) -> Site {
    let mut threads = Journal::current().threads();
    threads.retain(|thread| thread.python.load(Relaxed) != 0 && !thread.is_helper.load(Relaxed));
    threads.sort_by_cached_key(|thread| Reverse(thread.last_call.load(Relaxed)));
    let mut cause = NO_NAME;
    for thread in threads.iter().take(MOST_CAUSES) {
        match interpreter.find_other(thread.python.load(Relaxed), cache) {
            Some(found) if found.is_in_backward => return found.site,
            Some(found) if cause == NO_NAME => cause = found.site,
            _ => {}
        }
    }
    cause
}
