//! Experiment files: reading them, and the cases that they describe.

mod arrays;
mod cases;
pub mod catalogue;
mod expect;
pub mod expr;
mod facts;
mod kernels;
pub mod keys;
pub mod limits;
mod node;
mod planned;
mod read;
mod requires;
pub mod schema;
pub mod scope;
pub mod source;
mod steps;
mod streams;
mod types;
mod user_kernels;

pub use cases::{Case, Override};
#[cfg(test)]
pub use expect::Expectation;
pub use planned::Planned;
pub use scope::is_identifier;
pub use types::Experiment;
pub use user_kernels::{Inspect, NO_DRIVER};
