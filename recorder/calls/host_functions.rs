//! Timing the program's host functions, of which CUPTI before 13.1 has no record.
//!
//! The driver is given a function of ours that calls the program's. A captured one is left alone, since its
//! graph would keep ours, and show it to the program.

use std::{
    ffi::c_int,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{arguments::Arguments, functions::Role};
use crate::{
    guarded,
    journal::{Entry, Journal},
    os,
};

/// One whose call failed never runs, and is never freed.
const MOST_PENDING: usize = 1 << 16;

static PENDING: AtomicUsize = AtomicUsize::new(0);

struct Original {
    function: usize,
    data: usize,
    correlation: u32,
}

/// Takes the driver's call as it is entered. `correlation` is that of the program's own call.
pub fn wrap(call: Arguments<'_>, correlation: u32) {
    let wrapper = match call.function.role {
        Role::HostFunction => run_host_function as *const (),
        Role::StreamCallback => run_stream_callback as *const (),
        _ => return,
    };
    // SAFETY: both take a stream, a function and its data, and the struct is the call's own copy of them.
    unsafe {
        let original = Original { function: call.word(1), data: call.word(2), correlation };
        if original.function == 0 || PENDING.load(Relaxed) >= MOST_PENDING {
            return;
        }
        PENDING.fetch_add(1, Relaxed);
        let words = call.data.function_params.cast::<usize>().cast_mut();
        *words.add(1) = wrapper as usize;
        *words.add(2) = Box::into_raw(Box::new(original)) as usize;
    }
}

fn timed(original: &Original, body: impl FnOnce()) {
    let start = os::now();
    body();
    let entry = Entry::HostFunction { start, end: os::now(), correlation: original.correlation };
    PENDING.fetch_sub(1, Relaxed);
    guarded(|| Journal::current().shared.push(entry));
}

extern "C" fn run_host_function(original: Box<Original>) {
    // SAFETY: that is the type of what the program gave.
    let function = unsafe { std::mem::transmute::<usize, extern "C" fn(usize)>(original.function) };
    timed(&original, || function(original.data));
}

extern "C" fn run_stream_callback(stream: usize, status: c_int, original: Box<Original>) {
    // SAFETY: that is the type of what the program gave.
    let function =
        unsafe { std::mem::transmute::<usize, extern "C" fn(usize, c_int, usize)>(original.function) };
    timed(&original, || function(stream, status, original.data));
}
