//! The variables that a plan's processes start with.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::hardware::variables::{CONNECTIONS, MOST_CONNECTIONS, THREAD_PERCENTAGE, default_connections};

// The driver's work queues for each process.

/// What a process is started with. The driver reads it once, so each one needs its own worker.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    pub mps: bool,
}

impl Environment {
    pub fn number(&self, variable: &str) -> Option<f64> {
        self.variables.get(variable)?.trim().parse().ok()
    }

    /// The same, with `inherited` variables wherever it sets none.
    pub fn over(&self, inherited: &BTreeMap<String, String>) -> Self {
        let mut variables = inherited.clone();
        variables.extend(self.variables.clone());
        Self { variables, mps: self.mps }
    }

    /// A warning, if it sets a thread percentage that only an MPS client would heed.
    pub fn idle_percentage(&self) -> Option<String> {
        let percent = self.variables.get(THREAD_PERCENTAGE).filter(|_| !self.mps)?;
        Some(format!(
            "{THREAD_PERCENTAGE}={percent} has no effect, since no MPS daemon runs; `mps = true` starts one"
        ))
    }

    /// The number of work queues of each process. MPS lowers the default.
    pub fn connections(&self) -> u32 {
        match self.number(CONNECTIONS) {
            Some(asked) if asked >= 1.0 => (asked as u32).min(MOST_CONNECTIONS),
            _ => default_connections(self.mps),
        }
    }
}
