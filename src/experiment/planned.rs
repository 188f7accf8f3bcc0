//! Planning all the cases of an experiment.
//!
//! Planning them for the usual host too shows which of them this host's speed has given other sizes, however
//! the file's expressions are written.

use std::{collections::HashMap, sync::Arc};

use super::{
    arrays::Arrays,
    cases::{Case, Override},
    expect::Expectation,
    expr::Value,
    facts,
    kernels::Kernels,
    limits::Budget,
    requires,
    source::{Checked, Problem, problem},
    steps::{Planner, check_only_program},
    streams::Streams,
    types::Experiment,
    user_kernels::{Inspect, NO_DRIVER, Surroundings},
};
use crate::{
    base::{error::Result, units::tidy},
    hardware::{
        device::DeviceProps,
        host::{HostSizing, HostSpeed},
        machine::Machine,
        variables::THREAD_PERCENTAGE,
    },
    plan::{Action, Builder, Environment, Plan, Task},
    stats::{Metric, Summary},
};

/// A case that is ready to run.
pub struct Planned<'a> {
    pub case: Case<'a>,
    /// It is empty if a `requires` is false, since the steps may make no sense on such a machine.
    pub plan: Arc<Plan>,
    /// What the machine lacks for it.
    pub unsupported: Option<String>,
    /// See [`Experiment::note_host_sizing`].
    pub host_sizing: Option<HostSizing>,
    expectations: Vec<Expectation>,
}

impl Planned<'_> {
    pub fn has_expectations(&self) -> bool {
        !self.expectations.is_empty()
    }

    /// Drops the expectations if `--set` has made this a case that the file itself does not have.
    pub fn expect_only_as_written(&mut self) {
        if !self.case.is_as_written() {
            self.expectations.clear();
        }
    }

    /// How `found` falls short of what the case expects. `other` gives a metric of another variant at
    /// the same sweep point.
    pub fn misses(&self, found: &Summary, other: &dyn Fn(&str, Metric) -> Option<f64>) -> Vec<String> {
        let scope = &self.case.scope;
        self.expectations.iter().filter_map(|expectation| expectation.miss(scope, found, other)).collect()
    }
}

impl Experiment {
    /// Plans every case, so that a mistake in the last is found before the first runs. The cases of one
    /// sweep point form a batch, and are measured together.
    pub fn plan(&self, overrides: &[Override], machine: &Machine) -> Result<Vec<Vec<Planned<'_>>>> {
        self.plan_with_driver(overrides, machine, NO_DRIVER)
    }

    /// The same, where a driver can say what the user's kernels take of an SM.
    pub fn plan_with_driver(
        &self,
        overrides: &[Override],
        machine: &Machine,
        inspect: Inspect<'_>,
    ) -> Result<Vec<Vec<Planned<'_>>>> {
        self.plan_batches(overrides, machine, inspect).map_err(|problem| self.source.explain(&problem))
    }

    fn plan_batches(
        &self,
        overrides: &[Override],
        machine: &Machine,
        inspect: Inspect<'_>,
    ) -> Checked<Vec<Vec<Planned<'_>>>> {
        let mut budget = Budget::default();
        let mut batches = Vec::new();
        for cases in self.cases(overrides, machine)? {
            let mut batch = Vec::new();
            for case in cases {
                let planned = plan_case(&case, machine, inspect, &mut budget);
                batch.push(planned.map_err(|problem| name_the_case(problem, &case))?);
            }
            drop_bounds_on_unsupported(&mut batch);
            batches.push(batch);
        }
        Ok(batches)
    }
}

/// A variant that is unsupported has no result for another to be held against.
fn drop_bounds_on_unsupported(batch: &mut [Planned<'_>]) {
    let unsupported = batch.iter().filter(|planned| planned.unsupported.is_some());
    let variants: Vec<String> = unsupported.map(|planned| planned.case.variant.name.clone()).collect();
    if variants.is_empty() {
        return;
    }
    for Planned { case, expectations, .. } in batch {
        expectations.retain(|expectation| !expectation.rests_on(&variants, &case.scope));
    }
}

fn plan_case<'a>(
    case: &Case<'a>,
    machine: &Machine,
    inspect: Inspect<'_>,
    budget: &mut Budget,
) -> Checked<Planned<'a>> {
    if let Some(why) = requires::unmet(case, machine)? {
        let plan = Arc::new(Builder::new(Environment::default()).finish());
        return Ok(Planned {
            case: case.clone(),
            plan,
            unsupported: Some(why),
            host_sizing: None,
            expectations: Vec::new(),
        });
    }

    let device = &machine.device;
    let mut planner = unroll(case, device, inspect, *budget, false)?;
    if planner.streams.has_clash {
        // A stream's name turned out to mean two things, so its first use must change too.
        planner = unroll(case, device, inspect, *budget, true)?;
    }
    *budget = planner.budget;
    budget.end_case(planner.builder.issued());

    let plan = Arc::new(planner.builder.finish());
    if case.experiment.needs_command() {
        check_only_program(&plan, &case.steps()[0].fields.span)?;
    } else if plan.ops.is_empty() {
        let message = format!("the variant `{}` gives the GPU nothing to do", case.variant.name);
        return problem(&case.steps()[0].fields.span, message, "add a launch, a copy or a memset");
    }
    let expectations = case.expectations()?;
    let unsupported = requires::implied(&plan, &expectations, machine);
    Ok(Planned { case: case.clone(), plan, unsupported, host_sizing: None, expectations })
}

fn unroll<'a>(
    case: &'a Case<'_>,
    device: &'a DeviceProps,
    inspect: Inspect<'a>,
    budget: Budget,
    has_clash: bool,
) -> Checked<Planner<'a>> {
    let arrays = Arrays::define(&case.experiment.buffers, &case.scope)?;
    let around = Surroundings { arrays, files: &case.experiment.files, device, inspect };
    let kernels = Kernels::define(&case.experiment.kernels, &case.scope, around)?;
    let builder = Builder::new(environment(case)?);
    let mut streams = Streams::declare(&case.experiment.streams, &case.scope, device)?;
    streams.has_clash = has_clash;

    let mut planner = Planner::new(builder, &case.scope, kernels, streams, budget);
    planner.plan_steps(case.steps())?;
    Ok(planner)
}

fn environment(case: &Case<'_>) -> Checked<Environment> {
    let mut environment = Environment::default();
    for field in case.experiment.env.iter().chain(&case.variant.env) {
        let text = match field.value {
            Value::Flag(flag) => u8::from(flag).to_string(),
            _ => case.scope.text(field)?,
        };
        if text.contains(char::is_control) {
            return problem(&field.span, format!("`{}` has a control character", field.key), "remove it");
        }
        environment.variables.insert(field.key.clone(), text);
    }

    match &case.variant.mps {
        Some(percent) if percent.key == "threads_percent" => {
            let percent = case.scope.count(percent, 1, 100)?;
            environment.variables.insert(THREAD_PERCENTAGE.to_owned(), percent.to_string());
            environment.mps = true;
        }
        switch => environment.mps = case.scope.flag(switch.as_ref())?,
    }
    Ok(environment)
}

/// Where there are several cases, a line of the file may be wrong in only some of them.
fn name_the_case(mut problem: Box<Problem>, case: &Case<'_>) -> Box<Problem> {
    if case.experiment.variants.len() > 1 || !case.params.is_empty() {
        let params: String = case.params.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        let label = format!("{}{params}", case.variant.name);
        problem.message += &format!(" (in {})", label.trim_end());
    }
    problem
}

impl Experiment {
    /// `batches` were planned with these overrides, for this machine.
    pub fn note_host_sizing(
        &self,
        batches: &mut [Vec<Planned<'_>>],
        overrides: &[Override],
        machine: &Machine,
    ) {
        let mut texts = overrides.iter().map(|set| &set.value).chain([&self.source.text]);
        if !texts.any(|text| facts::may_name_host(text)) {
            return;
        }
        // A file that makes sense only on other hosts has no usual sizes.
        let Ok(usual) = self.plan(overrides, &Machine { host: HostSpeed::USUAL, ..machine.clone() }) else {
            return;
        };
        let mut usual_plans = HashMap::new();
        for planned in usual.iter().flatten().filter(|planned| planned.unsupported.is_none()) {
            usual_plans.insert((&planned.case.variant.name, &planned.case.params), &planned.plan);
        }

        for planned in batches.iter_mut().flatten().filter(|planned| planned.unsupported.is_none()) {
            let Some(usual) = usual_plans.get(&(&planned.case.variant.name, &planned.case.params)) else {
                continue;
            };
            let ratio = size(&planned.plan, &machine.device).against(size(usual, &machine.device));
            planned.host_sizing =
                ratio.map(|ratio| HostSizing { time: tidy(ratio.time), bytes: tidy(ratio.bytes) });
        }
    }
}

/// In nanoseconds and bytes. Neither is zero, so both can divide.
fn size(plan: &Plan, device: &DeviceProps) -> HostSizing {
    let mut time = 0.0;
    let mut moved = 0.0;
    for op in &plan.ops {
        match op.task {
            Task::Launch { kernel } => time += plan.kernels[kernel].launch_time(device) as f64,
            Task::HostFunc { duration } => time += duration as f64,
            Task::Copy { bytes, .. } | Task::Memset { bytes } => moved += bytes as f64,
        }
    }
    for call in &plan.calls {
        if let Action::HostWork { duration } = call.action {
            time += duration as f64;
        }
    }
    HostSizing { time: f64::max(time, 1.0), bytes: f64::max(moved, 1.0) }
}
