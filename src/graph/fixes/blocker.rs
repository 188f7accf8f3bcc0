//! What keeps a fix from being made as the program stands.

use crate::base::keyword::keywords;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Blocker {
    pub place: Option<String>,
    /// The library function, or else the CUDA function or the kernel.
    pub inside: Option<String>,
    pub why: Obstacle,
}

keywords! {
    /// What keeps a fix from being made. All but the last break the capture of a graph.
    pub enum Obstacle {
        Sync = "sync",
        PageableCopy = "pageable_copy",
        VaryingShapes = "varying_shapes",
        NotCapturable = "not_capturable",
        ReliesOnFence = "relies_on_fence",
    }
}

impl Obstacle {
    /// To follow the name of a place or a function.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Sync => "waits for the GPU",
            Self::PageableCopy => "copies pageable memory",
            Self::VaryingShapes => "has shapes that vary from step to step",
            Self::ReliesOnFence => {
                "uploads data that only the default stream's fence keeps ahead of its kernels"
            }
            Self::NotCapturable => "makes a call that cannot be captured",
        }
    }
}
