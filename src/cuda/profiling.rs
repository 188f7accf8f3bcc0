//! Whether this machine has a CUPTI for the recorder.

use std::{ffi::c_int, path::PathBuf};

use super::cupti::{Cupti, SharedObject, find};

/// The file that a program with no CUPTI of its own would get, or how to install one.
pub fn locate_cupti(capability: Option<u32>) -> Result<PathBuf, String> {
    let target = target(capability);
    Cupti::load(&target).map(|cupti| cupti.path).ok_or_else(|| find::CUPTI.why_not(&target))
}

/// This machine's driver, with a GPU of this compute capability if it is known.
pub(super) fn target(capability: Option<u32>) -> find::Target {
    find::Target { driver_version: driver_version(), capabilities: capability.into_iter().collect() }
}

/// Asking does not initialize CUDA.
fn driver_version() -> Option<i32> {
    let driver = SharedObject::open("libcuda.so.1")?;
    // SAFETY: that is the function's type.
    let get_version: extern "C" fn(&mut c_int) -> c_int = unsafe { driver.function(c"cuDriverGetVersion")? };
    let mut version = 0;
    (get_version(&mut version) == 0).then_some(version)
}
