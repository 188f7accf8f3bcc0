//! The variables that workers inherit from this process.

use std::collections::BTreeMap;

use crate::{
    hardware::{stand_ins, variables::THREAD_PERCENTAGE},
    plan::Environment,
};

/// The `CUDA_*` variables and the stand-ins, as a result may show them.
pub fn inherited_variables() -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        if let Some(name) = name.to_str()
            && let Some(value) = value.to_str()
            && (name.starts_with("CUDA_") || name == stand_ins::VARIABLE)
        {
            let shown = if is_private(value) { "(set)" } else { value };
            variables.insert(name.to_owned(), shown.to_owned());
        }
    }
    variables
}

/// The same environment to the driver, which more cases can then share a worker for.
pub(super) fn without_defaults(mut environment: Environment) -> Environment {
    if environment.number(THREAD_PERCENTAGE) == Some(100.0) && std::env::var_os(THREAD_PERCENTAGE).is_none() {
        environment.variables.remove(THREAD_PERCENTAGE);
    }
    environment
}

/// A path could name a user, and a UUID a machine.
fn is_private(value: &str) -> bool {
    value.contains('/') || value.contains("GPU-") || value.contains("MIG-")
}
