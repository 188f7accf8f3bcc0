//! What a comparison says.

pub mod differences;
pub mod outline;
pub mod part;
pub mod tables;
pub mod wording;
