//! What Linux tells one thread about another of its process. It takes no signal and no privilege.

use std::{fs::File, io::Read, str::SplitAsciiWhitespace};

use crate::os::{self, Ns};

/// The numbers of system calls on x86-64, and on Arm's 64 bits.
const IS_X86: bool = cfg!(target_arch = "x86_64");
const FUTEX: i64 = if IS_X86 { 202 } else { 98 };
/// Those whose first argument is a descriptor that they read or write.
const TRANSFERS: &[i64] = if IS_X86 {
    &[0, 1, 17, 18, 19, 20, 40, 295, 296, 327, 328]
} else {
    &[63, 64, 65, 66, 67, 68, 69, 70, 71, 286, 287]
};
/// Those that open, list, sync or otherwise work on files, and the waits for asynchronous I/O.
const FILE_CALLS: &[i64] = if IS_X86 {
    &[
        2, 3, 4, 5, 6, 26, 74, 75, 76, 77, 82, 83, 87, 162, 208, 217, 257, 258, 262, 263, 264, 277, 285, 316,
        326, 332,
    ]
} else {
    &[4, 34, 35, 38, 45, 46, 47, 56, 57, 61, 79, 80, 81, 82, 83, 84, 227, 276, 285, 291]
};
/// Those in which the kernel or the driver works for the thread: on memory, `ioctl`, and starting a process.
const WORKING_CALLS: &[i64] = if IS_X86 {
    &[9, 10, 11, 12, 16, 25, 28, 56, 57, 435]
} else {
    &[29, 214, 215, 216, 220, 222, 226, 233, 435]
};
/// A thread that is blocked outside any call is reading a page in.
const NO_CALL: i64 = -1;

/// A thread's clocks, by the low bits of their ids. The first two go by the scheduler's ticks.
const USER_AND_SYSTEM_TIME: i32 = 0;
const USER_TIME: i32 = 1;
const EXACT_TIME: i32 = 2;

#[derive(Clone, Copy)]
pub enum Blocked {
    OnFutex(usize),
    OnFile,
    InKernel,
    /// A pipe, a socket, a timer or a child.
    OnOther,
}

#[derive(Clone, Copy)]
pub enum Doing {
    /// It has a core, or wants one.
    Running,
    Blocked {
        on: Blocked,
        stack_pointer: Option<usize>,
    },
}

/// Running totals.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    without_core: Ns,
    on_core: Ns,
    /// These two go by ticks, and so give only a share.
    ticked: Ns,
    ticked_in_user: Ns,
    bytes_moved: u64,
}

impl Usage {
    pub fn preempted_since(&self, before: &Self) -> Ns {
        self.without_core.saturating_sub(before.without_core)
    }

    /// Its time in the kernel, if it read or wrote enough for that to be why it was there.
    pub fn io_since(&self, before: &Self) -> Ns {
        /// That is 50 MB/s.
        const SLOWEST_BYTE: Ns = 20;
        let ticked = self.ticked.saturating_sub(before.ticked);
        let in_kernel = ticked.saturating_sub(self.ticked_in_user.saturating_sub(before.ticked_in_user));
        let share = in_kernel as f64 / ticked.max(1) as f64;
        let time = (share * self.on_core.saturating_sub(before.on_core) as f64) as Ns;
        if self.bytes_moved.saturating_sub(before.bytes_moved) >= time / SLOWEST_BYTE { time } else { 0 }
    }
}

/// No file is kept open: a program may close descriptors that it does not know, and reuse them.
fn with_words<T>(
    thread: u32,
    file: &str,
    body: impl FnOnce(SplitAsciiWhitespace<'_>) -> Option<T>,
) -> Option<T> {
    let mut bytes = [0; 512];
    let length = File::open(format!("/proc/self/task/{thread}/{file}")).ok()?.read(&mut bytes).ok()?;
    body(str::from_utf8(&bytes[..length]).ok()?.split_ascii_whitespace())
}

fn clock(thread: u32, which: i32) -> Option<Ns> {
    const PER_THREAD: i32 = 4;
    os::read_clock(!(thread as i32) << 3 | PER_THREAD | which)
}

pub fn time_on_core(thread: u32) -> Option<Ns> {
    clock(thread, EXACT_TIME)
}

/// `None` where a sandbox hides it.
pub fn doing(thread: u32) -> Option<Doing> {
    with_words(thread, "syscall", |mut words| {
        let Ok(call) = words.next()?.parse::<i64>() else { return Some(Doing::Running) };
        // Its arguments, if it is a call, then the stack pointer and the program counter.
        let values: Vec<usize> =
            words.filter_map(|word| usize::from_str_radix(word.trim_start_matches("0x"), 16).ok()).collect();
        let on = match call {
            FUTEX => Blocked::OnFutex(*values.first()?),
            _ if call == NO_CALL || FILE_CALLS.contains(&call) => Blocked::OnFile,
            _ if TRANSFERS.contains(&call) && is_file(*values.first()?) => Blocked::OnFile,
            _ if WORKING_CALLS.contains(&call) => Blocked::InKernel,
            _ => Blocked::OnOther,
        };
        Some(Doing::Blocked { on, stack_pointer: values.iter().nth_back(1).copied() })
    })
}

fn is_file(descriptor: usize) -> bool {
    use std::os::unix::fs::FileTypeExt;
    let metadata = std::fs::metadata(format!("/proc/self/fd/{}", descriptor as u32));
    metadata.is_ok_and(|metadata| metadata.is_file() || metadata.file_type().is_block_device())
}

pub fn usage(thread: u32) -> Usage {
    let number = |words: &mut SplitAsciiWhitespace<'_>| words.nth(1)?.parse::<u64>().ok();
    Usage {
        without_core: with_words(thread, "schedstat", |mut words| number(&mut words)).unwrap_or(0),
        on_core: time_on_core(thread).unwrap_or(0),
        ticked: clock(thread, USER_AND_SYSTEM_TIME).unwrap_or(0),
        ticked_in_user: clock(thread, USER_TIME).unwrap_or(0),
        bytes_moved: with_words(thread, "io", |mut words| Some(number(&mut words)? + number(&mut words)?))
            .unwrap_or(0),
    }
}
