//! Opening the GPU that a command names.

use std::time::Duration;

use super::options::Hardware;
use crate::{
    backend::gpu::{Session, Settings, Unavailable},
    base::{error::Error, os},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// From here on Ctrl-C is only noted, so that the command can stop its workers before it exits.
pub fn open(hardware: &Hardware, trials: Option<usize>, audit: bool) -> Result<Session, Unavailable> {
    os::catch_interrupts();
    let device = hardware.device.unwrap_or(0);
    let timeout = hardware.timeout.map_or(DEFAULT_TIMEOUT, |timeout| Duration::from_nanos(timeout as u64));
    Session::open(Settings { device, trials, timeout, audit })
}

impl From<Unavailable> for Error {
    fn from(unavailable: Unavailable) -> Self {
        Self::Machine(match unavailable {
            Unavailable::Absent(why) => format!("there is no GPU to measure on: {why}"),
            Unavailable::Broken(why) => format!("the GPU cannot be used: {why}"),
        })
    }
}
