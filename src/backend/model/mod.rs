//! Predicting with no GPU: a deterministic simulation that turns a plan into a trace.
//!
//! [`host`] makes the calls, [`order`] holds operations back until their stream, fences, events and work
//! queue allow them, and [`copies`], [`host_funcs`] and [`sms`] run them. Each writes to the [`timeline`],
//! and [`simulation`] moves the clock. General rules and a [`Profile`] drive them all.

mod copies;
mod host;
mod host_funcs;
mod order;
mod profile;
mod simulation;
mod sms;
#[cfg(test)]
mod tests;
mod timeline;

pub use profile::{HostCosts, Latencies, Profile, Rates};
