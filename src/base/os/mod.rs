//! What the standard library lacks: a clock that processes share, cores, shared and large memory, the room on a disk,
//! signals and other processes.

pub mod processes;
mod signals;

use std::{
    fs::File,
    io,
    mem::MaybeUninit,
    os::{
        fd::{AsRawFd, RawFd},
        unix::process::CommandExt,
    },
    path::Path,
    process::Command,
    sync::atomic::AtomicU32,
};

use memmap2::MmapOptions;

use super::units::{Ns, SECOND};
pub use signals::{
    catch_interrupts, exit_if_interrupted, exit_now, exit_on_interrupt, ignore_size_limit_signal,
    interrupted, interruptible, restore_interrupt, take_interrupt, uninterrupted,
};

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
#[cfg(target_os = "linux")]
pub fn move_to_core(n: usize) {
    const SET_BYTES: usize = size_of::<libc::cpu_set_t>();

    // SAFETY: a set of cores is plain bits, and each call is given its size.
    unsafe {
        let mut allowed = std::mem::zeroed();
        libc::sched_getaffinity(0, SET_BYTES, &mut allowed);
        let cores: Vec<usize> = (0..8 * SET_BYTES).filter(|&core| libc::CPU_ISSET(core, &allowed)).collect();
        let Some(&core) = cores.iter().rev().cycle().nth(n) else { return };

        let mut only_that_core = std::mem::zeroed();
        libc::CPU_SET(core, &mut only_that_core);
        libc::sched_setaffinity(0, SET_BYTES, &only_that_core);
        libc::sched_setaffinity(0, SET_BYTES, &allowed);
    }
}

#[cfg(not(target_os = "linux"))]
pub fn move_to_core(_n: usize) {}

/// An empty list with room for `capacity` items. The allocator maps a large one afresh each time, and faulting that
/// in by small pages would take a sixth of a large job's replays.
pub fn large_vec<T>(capacity: usize) -> Vec<T> {
    const HUGE_PAGE: usize = 2 << 20;
    const LEAST_BYTES: usize = 32 << 20;

    let mut list = Vec::<T>::with_capacity(capacity);
    let (start, bytes) = (list.as_mut_ptr().cast::<u8>(), capacity * size_of::<T>());
    if bytes >= LEAST_BYTES {
        let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        // SAFETY: the range lies in the list's own memory, and this advice changes none of it.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(start.add(skipped).cast(), bytes - skipped, libc::MADV_HUGEPAGE)
        };
    }
    list
}

/// glibc keeps what many small lists have freed, and has no use for it when large ones follow.
pub fn return_freed_memory() {
    // SAFETY: it touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// The descriptor at which a child finds the file.
const INHERITED: RawFd = 3;

/// Shared words. Their file has no name, so nothing can be left behind.
pub struct SharedWords {
    file: File,
    words: &'static [AtomicU32],
}

impl SharedWords {
    pub fn new(length: usize) -> io::Result<Self> {
        let file = tempfile::tempfile_in("/dev/shm").or_else(|_| tempfile::tempfile())?;
        file.set_len((length * size_of::<AtomicU32>()) as u64)?;
        let words = map(file.as_raw_fd(), length)?;
        Ok(Self { file, words })
    }

    /// In a child: the words that the parent gave it with [`Self::share_with`].
    pub fn inherited(length: usize) -> io::Result<&'static [AtomicU32]> {
        map(INHERITED, length)
    }

    pub fn words(&self) -> &'static [AtomicU32] {
        self.words
    }

    pub fn share_with(&self, command: &mut Command) {
        let descriptor = self.file.as_raw_fd();
        // SAFETY: between fork and exec it makes only calls that are safe there.
        unsafe { command.pre_exec(move || pass_on(descriptor)) };
    }
}

/// Makes `descriptor` outlast an exec, as [`INHERITED`].
fn pass_on(descriptor: RawFd) -> io::Result<()> {
    // SAFETY: both calls take only descriptors.
    let failed =
        unsafe { libc::dup2(descriptor, INHERITED) < 0 || libc::fcntl(INHERITED, libc::F_SETFD, 0) < 0 };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The mapping lasts until the process ends.
fn map(descriptor: RawFd, length: usize) -> io::Result<&'static [AtomicU32]> {
    let mapping = MmapOptions::new().len(length * size_of::<AtomicU32>()).map_raw(descriptor)?;
    let mapping = Box::leak(Box::new(mapping));
    // SAFETY: the mapping is page-aligned and never unmapped, and is only used through atomics.
    Ok(unsafe { std::slice::from_raw_parts(mapping.as_mut_ptr().cast(), length) })
}

/// Whether the file system of `folder` has no block left. One that does not count its blocks is never full.
pub fn is_disk_full(folder: &Path) -> bool {
    let Ok(folder) = File::open(folder) else { return false };
    let mut figures = MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the descriptor is open, and the figures are read only if the call has filled them in.
    unsafe {
        libc::fstatvfs(folder.as_raw_fd(), figures.as_mut_ptr()) == 0 && {
            let figures = figures.assume_init();
            figures.f_blocks > 0 && figures.f_bavail == 0
        }
    }
}

/// A kernel's `printf` goes there, and a worker ends without the handlers that would write it out.
pub fn flush_c_output() {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// The bytes that this process may have: the least of the machine's memory, `ulimit -v`, and its container's limit.
pub fn memory_limit() -> u64 {
    let mut address_space = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `getrlimit` writes one `rlimit`, and `sysconf` takes no pointer.
    let (pages, page_size) = unsafe {
        libc::getrlimit(libc::RLIMIT_AS, &raw mut address_space);
        (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE))
    };
    let container =
        std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| text.trim().parse().ok());
    (pages as u64)
        .saturating_mul(page_size as u64)
        .min(address_space.rlim_cur)
        .min(container.unwrap_or(u64::MAX))
}
