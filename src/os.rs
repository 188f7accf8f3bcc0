//! What the standard library lacks: a clock that processes share, shared memory, and signals.

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::process::CommandExt},
    process::Command,
    sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed},
};

use crate::units::{Ns, SECOND};

/// The monotonic clock, which reads the same in every process.
#[inline]
pub fn now() -> Ns {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local of the right type.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec * SECOND + time.tv_nsec
}

/// Stays busy until `time`, and gives the reading that ended the wait.
pub fn spin_until(time: Ns) -> Ns {
    loop {
        let now = now();
        if now >= time {
            return now;
        }
    }
}

/// Moves the calling thread to the `n`th core that it may use, and leaves it free to move on. New
/// threads often start on one core, where one that spins keeps the others waiting for milliseconds.
pub fn move_to_core(n: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: a set of cores is plain bits, and each call is given its size.
    unsafe {
        let (mut allowed, mut one, size) =
            (std::mem::zeroed(), std::mem::zeroed(), size_of::<libc::cpu_set_t>());
        libc::sched_getaffinity(0, size, &mut allowed);
        let cores: Vec<usize> = (0..8 * size).filter(|&core| libc::CPU_ISSET(core, &allowed)).collect();
        if let Some(&core) = cores.iter().rev().cycle().nth(n) {
            libc::CPU_SET(core, &mut one);
            libc::sched_setaffinity(0, size, &one);
            libc::sched_setaffinity(0, size, &allowed);
        }
    }
}

static SIGNAL: AtomicI32 = AtomicI32::new(0);

extern "C" fn note_signal(signal: i32) {
    SIGNAL.store(signal, Relaxed);
}

/// From now on Ctrl-C, `kill` and a closed terminal only set [`interrupted`].
pub fn catch_interrupts() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic.
        unsafe {
            let before = libc::signal(signal, note_signal as extern "C" fn(i32) as libc::sighandler_t);
            if signal == libc::SIGHUP && before == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN); // under nohup
            }
        }
    }
}

/// The signal that asked this process to stop.
pub fn interrupted() -> Option<i32> {
    Some(SIGNAL.load(Relaxed)).filter(|&signal| signal != 0)
}

/// Makes a write past the file size limit an error, as on a full disk, and not the process's end.
pub fn ignore_size_limit_signal() {
    // SAFETY: ignoring a signal runs no code.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// Ends the process without running any library's exit handlers, which can wait for a hung driver.
pub fn exit_now(code: i32) -> ! {
    // SAFETY: it does not return.
    unsafe { libc::_exit(code) }
}

/// Words that a process shares with its children. Their file has no name, so nothing can be left behind.
pub struct SharedWords {
    file: File,
    words: &'static [AtomicU32],
}

impl SharedWords {
    /// The descriptor at which a child finds the file.
    const INHERITED: i32 = 3;

    pub fn new(length: usize) -> io::Result<Self> {
        let file = tempfile::tempfile_in("/dev/shm").or_else(|_| tempfile::tempfile())?;
        file.set_len(4 * length as u64)?;
        Ok(Self { words: map(file.as_raw_fd(), length)?, file })
    }

    /// In a child: the words that the parent gave it with [`Self::share_with`].
    pub fn inherited(length: usize) -> io::Result<&'static [AtomicU32]> {
        map(Self::INHERITED, length)
    }

    pub fn words(&self) -> &'static [AtomicU32] {
        self.words
    }

    pub fn share_with(&self, command: &mut Command) {
        let descriptor = self.file.as_raw_fd();
        let pass_on = move || {
            // SAFETY: both calls take only descriptors.
            let failed = unsafe {
                libc::dup2(descriptor, Self::INHERITED) < 0
                    || libc::fcntl(Self::INHERITED, libc::F_SETFD, 0) < 0
            };
            if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
        };
        // SAFETY: between fork and exec it makes only calls that are safe there.
        unsafe { command.pre_exec(pass_on) };
    }
}

fn map(descriptor: i32, length: usize) -> io::Result<&'static [AtomicU32]> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the mapping is new, page-aligned and never unmapped, and is only used through atomics.
    unsafe {
        match libc::mmap(std::ptr::null_mut(), 4 * length, access, libc::MAP_SHARED, descriptor, 0) {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(std::slice::from_raw_parts(start.cast(), length)),
        }
    }
}
