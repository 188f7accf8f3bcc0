//! The room that is left on a disk.

use std::{fs::File, mem::MaybeUninit, os::fd::AsRawFd, path::Path};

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
