//! A native thread's stack, as offsets in the files that the process has loaded.
//!
//! Unwinding takes tens of microseconds, so it is done once for each way into CUDA. After that a stack is
//! recognized by its depth, and by the return addresses that lie where they lay before.
//!
//! Another thread's registers cannot be had without a signal. But its last call's return addresses can be
//! looked at again: those still in place are frames that it has not left, and the first that has changed
//! says which call that function has made since.

use std::{
    collections::HashMap,
    ffi::{CStr, c_char, c_int, c_void},
    fmt::Write,
    sync::Arc,
};

use crate::{
    journal::{Definition, Journal, NO_NAME, Name, Site, Thread},
    os::{self, lock},
};

const MOST_FRAMES: usize = 96;
/// Past either limit, new ways into CUDA stay unnamed.
const MOST_STACKS: usize = 8192;
const MOST_AT_ONE_DEPTH: usize = 256;
/// Two return addresses that lie further apart are not in one function.
const LONGEST_FUNCTION: usize = 32 << 10;
/// So much of the stack is watched for signs of life below a frame.
const WATCHED_BYTES: usize = 2048;
const WORD: usize = size_of::<usize>();
const KEEP_UNWINDING: c_int = 0;
const STOP_UNWINDING: c_int = 4;
const PT_LOAD: u32 = 1;

#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_bytes: usize,
    bytes: usize,
    alignment: usize,
}

#[repr(C)]
struct LoadedFile {
    base: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

type VisitFrame = unsafe extern "C" fn(context: *mut c_void, frames: *mut Vec<(usize, usize)>) -> c_int;
type VisitFile = unsafe extern "C" fn(&LoadedFile, usize, frames: *mut Vec<Frame>) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: VisitFrame, frames: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    fn dl_iterate_phdr(visit: VisitFile, frames: *mut c_void) -> c_int;
}

#[derive(Clone, Copy)]
struct Frame {
    /// Where its callee returns to, and where on the stack that lies, if it does.
    address: usize,
    slot: Option<usize>,
    module: Name,
    module_base: usize,
}

pub struct Stack {
    /// The innermost first.
    frames: Vec<Frame>,
    site: Site,
}

#[derive(Default)]
pub struct Cache {
    by_depth: HashMap<usize, Vec<Arc<Stack>>>,
    count: usize,
}

/// # Safety
/// The slot must be in the calling thread's stack, above the current frame.
unsafe fn stack_word(slot: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (slot as *const usize).read_volatile() }
}

#[inline(never)]
pub fn site_of_this(thread: &Thread, cache: &mut Cache) -> Site {
    let marker = 0usize;
    let depth = std::hint::black_box(&raw const marker) as usize;
    let known = cache.by_depth.get(&depth).map_or(&[][..], Vec::as_slice);
    // SAFETY: the slots lay between two frames of this thread's stack, when that was as deep as it is now.
    let is_in_place =
        |frame: &Frame| frame.slot.is_none_or(|slot| unsafe { stack_word(slot) } == frame.address);
    let mut stack = known.iter().find(|stack| stack.frames.iter().all(is_in_place)).cloned();
    if stack.is_none() && known.len() < MOST_AT_ONE_DEPTH && cache.count < MOST_STACKS {
        let new = Arc::new(learn(depth));
        cache.by_depth.entry(depth).or_default().push(Arc::clone(&new));
        cache.count += 1;
        stack = Some(new);
    }
    let site = stack.as_ref().map_or(NO_NAME, |stack| stack.site);
    *lock(&thread.last_stack) = stack;
    site
}

fn learn(depth: usize) -> Stack {
    let mut frames = Vec::new();
    let mut below = depth;
    for (address, stack_pointer) in unwind().into_iter().filter(|frame| frame.1 > depth) {
        // On a stack of its own, as a signal handler or a coroutine has, the rest may not be there to read.
        if stack_pointer < below || stack_pointer - below > 64 << 20 {
            break;
        }
        // SAFETY: it lies between two frames of this thread.
        let slot =
            (below..stack_pointer).step_by(WORD).rev().find(|&slot| unsafe { stack_word(slot) } == address);
        below = stack_pointer;
        frames.push(Frame { address, slot, module: NO_NAME, module_base: 0 });
    }
    // SAFETY: `find_module` takes the list for what it is.
    unsafe { dl_iterate_phdr(find_module, (&raw mut frames).cast()) };
    Stack { site: define(&frames, true), frames }
}

/// Each frame's return address and stack pointer.
fn unwind() -> Vec<(usize, usize)> {
    unsafe extern "C" fn visit(context: *mut c_void, frames: *mut Vec<(usize, usize)>) -> c_int {
        // SAFETY: the context is the unwinder's, and the list is the one below.
        unsafe {
            (*frames).push((_Unwind_GetIP(context), _Unwind_GetCFA(context)));
            if (*frames).len() < MOST_FRAMES { KEEP_UNWINDING } else { STOP_UNWINDING }
        }
    }
    let mut frames: Vec<(usize, usize)> = Vec::with_capacity(MOST_FRAMES);
    // SAFETY: `visit` takes the list for what it is.
    unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
    frames
}

unsafe extern "C" fn find_module(file: &LoadedFile, _: usize, frames: *mut Vec<Frame>) -> c_int {
    // SAFETY: the loader describes a file that stays loaded meanwhile, and the list is the one from `learn`.
    let (segments, path, frames) = unsafe {
        let segments = std::slice::from_raw_parts(file.segments, usize::from(file.segment_count));
        (segments, if file.path.is_null() { c"" } else { CStr::from_ptr(file.path) }, &mut *frames)
    };
    for frame in frames {
        let offset = frame.address.wrapping_sub(file.base);
        if segments.iter().any(|part| part.kind == PT_LOAD && offset.wrapping_sub(part.address) < part.bytes)
        {
            frame.module = Journal::current().define(Definition::Module, path.to_bytes());
            frame.module_base = file.base;
        }
    }
    0
}

/// A stack that is not `is_live` may have been left, all but the last call that the user's function made.
fn define(frames: &[Frame], is_live: bool) -> Site {
    let mut text = String::from(if is_live { "live" } else { "left" });
    for frame in frames.iter().filter(|frame| frame.module != NO_NAME) {
        let _ = write!(text, " {}:{}", frame.module, frame.address.wrapping_sub(frame.module_base));
    }
    Journal::current().define(Definition::Stack, text.as_bytes())
}

/// What a look at a running thread saw below its innermost known frame.
#[derive(Default, PartialEq)]
pub struct Glimpse {
    slot: usize,
    below: Vec<u8>,
}

/// The site of another thread, between two calls. One that is blocked has a known `stack_pointer`. One that
/// runs is known to be inside a frame only if the stack below it has changed since the `last` look.
pub fn site_of_other(thread: &Thread, stack_pointer: Option<usize>, last: &mut Glimpse) -> Option<Site> {
    let stack = lock(&thread.last_stack).clone()?;
    let mut frames = Vec::new();
    for &frame in stack.frames.iter().rev() {
        let Some(slot) = frame.slot else { continue };
        let [address] = os::read_words([slot])?;
        if stack_pointer.is_some_and(|pointer| slot < pointer)
            || address.abs_diff(frame.address) > LONGEST_FUNCTION
        {
            break;
        }
        frames.insert(0, Frame { address, ..frame });
        if address != frame.address {
            break;
        }
    }
    let slot = frames.first()?.slot?;
    let mut is_live = stack_pointer.is_some();
    if !is_live {
        let mut glimpse = Glimpse { slot, below: vec![0; WATCHED_BYTES] };
        os::read_memory(slot.checked_sub(WATCHED_BYTES)?, &mut glimpse.below)?;
        is_live = last.slot == slot && *last != glimpse;
        *last = glimpse;
    }
    Some(define(&frames, is_live))
}
