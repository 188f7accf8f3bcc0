//! What the standard library lacks: a clock that processes share, shared memory, cores, signals and other processes.

mod c_output;
mod clock;
mod cores;
mod disk;
pub mod processes;
mod shared_memory;
mod signals;

pub use c_output::flush_c_output;
pub use clock::{now, spin_until};
pub use cores::move_to_core;
pub use disk::is_disk_full;
pub use shared_memory::SharedWords;
pub use signals::{
    catch_interrupts, exit_if_interrupted, exit_now, exit_on_interrupt, ignore_size_limit_signal,
    interrupted, interruptible, restore_interrupt, take_interrupt, uninterrupted,
};
