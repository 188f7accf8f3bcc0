//! What a case needs of the machine, and why it is unsupported where that is lacking.

use super::{cases::Case, expect::Expectation, expr::Value, facts, scope::SMS, source::Checked};
use crate::{
    cuda::cublas::can_time_products,
    hardware::machine::{CUDA_TO_PROVE_MPS, Machine, Sharing},
    plan::{Environment, Plan},
    trace::Cause,
};

/// The first `requires` of the file or the variant that is false.
pub fn unmet(case: &Case<'_>, machine: &Machine) -> Checked<Option<String>> {
    for condition in case.experiment.requires.iter().chain(&case.variant.requires) {
        let text = condition.value.to_string();
        // Here `memory` is the device's, even in a file that has a param of that name.
        let mut facts = facts::of(machine, &text);
        facts.push((SMS, Value::Number(machine.device.sms.into())));
        let mut scope = case.scope.clone();
        for (name, value) in &facts {
            scope.push(name, value.clone());
        }

        if !scope.flag(Some(condition))? {
            let mut why = format!("it requires {}{}", text.trim(), values_here(&text, &facts));
            if machine.is_real
                && facts::mentions(&text, facts::CUBLAS)
                && let Err(missing) = can_time_products(machine.device.capability)
            {
                why += &format!(": {missing}");
            }
            return Ok(Some(why));
        }
    }
    Ok(None)
}

/// `; here capability is 80`.
fn values_here(condition: &str, facts: &[facts::Fact]) -> String {
    let mut values = Vec::new();
    for (name, value) in facts {
        if facts::mentions(condition, name) {
            values.push(format!("{name} is {value}"));
        }
    }
    if values.is_empty() { String::new() } else { format!("; here {}", values.join(", ")) }
}

/// What a case needs without saying so.
pub fn implied(plan: &Plan, expectations: &[Expectation], machine: &Machine) -> Option<String> {
    if plan.runs_program() {
        // No worker holds a context then, and the daemon itself is asked for its clients.
        return None;
    }
    if plan.environment.mps && machine.cuda_version < CUDA_TO_PROVE_MPS {
        return Some(format!(
            "proving that a client attached to MPS needs CUDA {}; here cuda is {}",
            facts::release(CUDA_TO_PROVE_MPS),
            facts::release(machine.cuda_version)
        ));
    }

    let needs_second_context = plan.processes() > 1 || plan.environment != Environment::default();
    let needs_time_slicing =
        expectations.iter().any(|expected| matches!(expected, Expectation::Cause(Cause::TimeSlicing)));
    let why = match machine.sharing {
        Sharing::Exclusive if needs_second_context => {
            "it needs a second context, and the GPU's compute mode allows only one"
        }
        Sharing::Mps { .. } if needs_time_slicing => {
            "it needs time slicing, and this machine's own MPS daemon joins all processes"
        }
        Sharing::TimeSlices | Sharing::Exclusive | Sharing::Mps { .. } => return None,
    };
    Some(why.to_owned())
}
