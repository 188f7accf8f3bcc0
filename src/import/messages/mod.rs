//! Everything that an import says to the user.

mod diagnostics;
mod job;
mod note;
mod recorder;
mod refusal;
mod warning;

pub use diagnostics::{Diagnostics, Severity};
pub use job::{JobNote, JobRefusal};
pub use note::{MigratedBytes, Note};
pub use recorder::{CostBasis, Hidden, RecorderNote, RecorderRefusal, RecorderWarning};
pub use refusal::{JsonDamage, JsonProblem, Refusal};
pub use warning::{JobWarning, Warning};
