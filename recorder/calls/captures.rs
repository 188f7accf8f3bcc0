//! The streams that are being captured into graphs. Calls in those run nothing and order nothing.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{arguments::Arguments, functions::Role};
use crate::os::{self, lock};

const STREAM_PER_THREAD: usize = 2;
const MOST_MEMBERS: usize = 1 << 16;

/// The handles of the streams and events that have joined a capture, each with the stream that began it.
static MEMBERS: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());
static IS_ANY_OPEN: AtomicBool = AtomicBool::new(false);

pub fn is_any_open() -> bool {
    IS_ANY_OPEN.load(Relaxed)
}

/// The thread's own stream gets a number that no real handle has.
fn stream_of(call: Arguments<'_>) -> Option<usize> {
    let stream = call.stream_and_event().0?;
    let is_own = stream == STREAM_PER_THREAD || stream == 0 && call.function.is_per_thread;
    Some(if is_own { usize::MAX - os::thread_id() as usize } else { stream })
}

/// Takes a call that has begun or ended a capture. An end that fails is an end all the same.
pub fn begin_or_end(call: Arguments<'_>) {
    let Some(stream) = stream_of(call) else { return };
    let mut members = lock(&MEMBERS);
    if call.function.role == Role::EndCapture {
        members.retain(|&(_, origin)| origin != stream);
    } else if call.has_succeeded() {
        members.push((stream, stream));
    }
    IS_ANY_OPEN.store(!members.is_empty(), Relaxed);
}

/// Whether a call that is returning was captured. Of one that submits work, it only says that it may have
/// been: its stream is not read, and the work itself tells.
pub fn follow(call: Arguments<'_>) -> bool {
    let role = call.function.role;
    if !is_any_open() || matches!(role, Role::BeginCapture | Role::EndCapture) {
        return false;
    }
    let Some(stream) = stream_of(call) else { return call.function.submits_work };
    let event = call.stream_and_event().1;
    let mut members = lock(&MEMBERS);
    let origin_of = |handle| members.iter().rfind(|member| Some(member.0) == handle).map(|member| member.1);
    let (of_stream, of_event) = (origin_of(Some(stream)), origin_of(event));
    let joins = match role {
        Role::EventRecord => {
            members.retain(|member| Some(member.0) != event);
            event.zip(of_stream)
        }
        Role::EventWait if of_stream.is_none() => Some(stream).zip(of_event),
        _ => None,
    };
    if members.len() < MOST_MEMBERS {
        members.extend(joins);
    }
    of_stream.is_some() || joins.is_some()
}
