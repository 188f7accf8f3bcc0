//! What links the devices of one job.

use serde::{Deserialize, Serialize};

use super::ids::OpId;

/// One collective, or one send with its receive, matched across ranks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Collective {
    /// Its kernel on each rank that the trace has.
    pub ops: Vec<OpId>,
    /// Whether the trace has every rank that takes part.
    pub is_whole: bool,
    /// It is of sends and receives, and no step that a whole group of ranks takes.
    #[serde(default)]
    pub is_send: bool,
    /// The kernel of a sender that was done before these began. They do not end before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<OpId>,
}
