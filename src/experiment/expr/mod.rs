//! Expressions: `0.75 * wave`, `i % 4 == 0`, `total / chunks`, `pinned ? 'a' : 'b'`.

mod cursor;
mod evaluator;
mod operator;
#[cfg(test)]
mod tests;
mod value;

pub use evaluator::{Evaluator, canonical};
pub use operator::Comparison;
pub use value::{Fault, Value};
