//! The process that talks to the driver. It serves its parent's requests until its input closes.

mod cache;
mod clocks;
mod collect;
mod gemm;
mod graphs;
mod host;
mod issue;
mod layout;
mod lock;
mod pack;
mod pack_user;
mod prepare;
mod prepared;
mod serve;
mod settings;
mod sizing;
mod stamps;
mod traced;
mod trial;
mod user_cache;

pub use serve::serve;
