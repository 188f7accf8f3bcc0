//! The library that is loaded into a user's program. It uses nothing but the standard library:
//! `build.rs` compiles it with plain `rustc`, and the binary embeds it.
//!
//! The variables in [`variables`] choose one of two modes.
//! - **Recording.** The driver loads the library through `CUDA_INJECTION64_PATH`. It follows the
//!   program through CUPTI and NVTX, and writes the log that docs/recorder.md describes.
//! - **Timing jobs.** NVTX loads it through `NVTX_INJECTION64_PATH`, and CUPTI stays out. See [`jobs`].
//!
//! It is a guest. It prints nothing, installs no signal handler, takes no lock of the program's, reads no
//! file inside a callback, lets no panic out, and bounds whatever it keeps.
#![cfg(target_os = "linux")]

mod activity;
mod calls;
mod cupti;
mod demangle;
mod driver;
mod jobs;
mod journal;
mod log;
mod nvtx;
mod os;
mod places;
mod sampler;
mod session;
mod turns;
mod variables;

use std::{
    ffi::c_int,
    panic::{self, AssertUnwindSafe, catch_unwind},
    sync::Once,
};

/// Runs what an entry point does. A panic loses a record, and not the user's program.
fn guarded<T: Default>(body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_default()
}

/// The hook is that of this library's own copy of `std`, so a program in Rust keeps its own.
fn silence_panics() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| panic::set_hook(Box::new(|_| {})));
}

/// The driver calls this while it initializes.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    silence_panics();
    guarded(session::start);
    1
}

/// Each copy of NVTX in the program calls this on its first use.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtx2(export_table: nvtx::GetExportTable) -> c_int {
    silence_panics();
    c_int::from(guarded(|| nvtx::attach(export_table)))
}

/// And this on the first use of each of its extensions.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtxExtension(module: Option<&nvtx::payloads::ModuleInfo>) -> c_int {
    silence_panics();
    c_int::from(guarded(|| module.is_some_and(nvtx::payloads::attach)))
}
