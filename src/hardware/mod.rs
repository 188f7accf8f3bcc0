//! What a GPU has, what fits on it, and the variables that change how its driver schedules work.

pub mod device;
pub mod host;
pub mod machine;
pub mod stand_ins;
pub mod variables;
