//! Every variant at every point of the sweep.

use std::{collections::HashSet, str::FromStr};

use super::{
    expr::Value,
    facts, limits,
    node::Field,
    scope::{SMS, Scope, is_param_name},
    source::{Checked, WHOLE_FILE, problem},
    steps::{Step, has_program},
    types::{Experiment, Variant},
};
use crate::hardware::machine::Machine;

/// `--set name=value`.
#[derive(Debug, Clone)]
pub struct Override {
    pub name: String,
    pub value: String,
}

impl FromStr for Override {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').unwrap_or_default();
        if name.trim().is_empty() || value.trim().is_empty() {
            return Err("write it as name=value".to_owned());
        }
        Ok(Self { name: name.trim().to_owned(), value: value.trim().to_owned() })
    }
}

impl Override {
    /// The values of a swept param, each once.
    fn values(&self, read: fn(&str) -> Value) -> Vec<Value> {
        let mut seen = HashSet::new();
        let mut values = Vec::new();
        for text in split_at_commas(&self.value) {
            if seen.insert(text) {
                values.push(read(text));
            }
        }
        values
    }
}

/// Leaves the commas between parentheses, as in `min(a, b)`.
fn split_at_commas(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    for (at, c) in text.char_indices() {
        match c {
            '(' => depth += 1,
            ')' => depth -= 1,
            ',' if depth == 0 => {
                parts.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    parts
}

fn number_or_text(text: &str) -> Value {
    match text.parse::<f64>() {
        Ok(n) if n.is_finite() => Value::Number(n),
        _ => Value::Text(text.into()),
    }
}

/// To a command, `3.10` is not `3.1`.
fn as_written(text: &str) -> Value {
    let value = number_or_text(text);
    if value.to_string() == text { value } else { Value::Text(text.into()) }
}

/// Of several overrides of one param, the last counts.
fn override_of<'a>(name: &str, overrides: &'a [Override]) -> Option<&'a Override> {
    overrides.iter().rfind(|set| set.name == name)
}

/// A value for each param that is swept or overridden.
type Point<'a> = Vec<(&'a str, Value)>;

/// Each of `points` with each of the `values` of one more param.
fn cross<'a>(points: &[Point<'a>], name: &'a str, values: &[Value]) -> Vec<Point<'a>> {
    let mut crossed = Vec::new();
    for point in points {
        for value in values {
            let mut longer = point.clone();
            longer.push((name, value.clone()));
            crossed.push(longer);
        }
    }
    crossed
}

fn add_index_names(steps: &[Step], names: &mut HashSet<String>) {
    for step in steps {
        names.extend(step.fields.get("as").map(|index| index.value.to_string().trim().to_owned()));
        add_index_names(&step.steps, names);
    }
}

#[derive(Debug, Clone)]
pub struct Case<'a> {
    pub experiment: &'a Experiment,
    pub variant: &'a Variant,
    /// The swept values and the overrides: with the variant's name, what tells this case from others.
    pub params: Vec<(String, String)>,
    pub scope: Scope,
}

impl<'a> Case<'a> {
    pub fn steps(&self) -> &'a [Step] {
        self.experiment.steps_of(self.variant)
    }

    /// Whether each of its params has a value that the file gives it for this variant.
    pub fn is_as_written(&self) -> bool {
        self.params
            .iter()
            .all(|(name, value)| self.written_values(name).is_none_or(|all| all.contains(value)))
    }

    /// `None` for a param that only other variants have.
    fn written_values(&self, name: &str) -> Option<Vec<String>> {
        if let Some(axis) = self.experiment.sweep.iter().find(|axis| axis[0].key == name) {
            return Some(axis.iter().map(|field| field.value.to_string()).collect());
        }
        let param =
            self.variant.params.iter().chain(&self.experiment.params).find(|param| param.key == name)?;
        Some(vec![param.value.to_string()])
    }
}

impl Experiment {
    /// The names that `--set` can change.
    pub fn param_names(&self) -> impl Iterator<Item = &str> {
        let swept = self.sweep.iter().map(|axis| &axis[0]);
        let of_variants = self.variants.iter().flat_map(|variant| &variant.params);
        self.params.iter().chain(swept).chain(of_variants).map(|param| param.key.as_str())
    }

    /// Those, and the names of its indices.
    pub fn own_names(&self) -> HashSet<String> {
        let mut names: HashSet<String> = self.param_names().map(str::to_owned).collect();
        for variant in &self.variants {
            add_index_names(self.steps_of(variant), &mut names);
        }
        names
    }

    /// The cases of each point of the sweep.
    pub fn cases(&self, overrides: &[Override], machine: &Machine) -> Checked<Vec<Vec<Case<'_>>>> {
        let points = self.sweep_points(overrides)?;
        if self.variants.len() > limits::CASES {
            let message = format!("the variants are over the limit of {}", limits::CASES);
            return problem(&WHOLE_FILE, message, "use fewer");
        }

        let outermost = self.machine_scope(machine);
        let mut batches = Vec::new();
        for mut point in points {
            self.add_overrides(&mut point, overrides);
            let batch = self.cases_at(&point, &outermost)?;
            if !batch.is_empty() {
                batches.push(batch);
            }
        }

        if batches.is_empty() {
            let span = self.variants[0].when.as_ref().map_or(&WHOLE_FILE, |when| &when.span);
            return problem(span, "no case is left to run", "every variant's `when` is false");
        }
        Ok(batches)
    }

    /// A name that the file gives to a param or an index anywhere is the file's everywhere, so that a
    /// definition which needs it is not resolved with the machine's value.
    fn machine_scope(&self, machine: &Machine) -> Scope {
        let own_names = self.own_names();
        let mut facts = facts::of(machine, &self.source.text);
        facts.retain(|(name, _)| !own_names.contains(*name));
        let mut scope = Scope::over(facts);
        scope.push(SMS, Value::Number(machine.device.sms.into()));
        scope
    }

    /// Every combination of the swept values. The last axis changes fastest.
    fn sweep_points(&self, overrides: &[Override]) -> Checked<Vec<Point<'_>>> {
        let mut points = vec![Point::new()];
        for axis in &self.sweep {
            let name = axis[0].key.as_str();
            let values = match override_of(name, overrides) {
                Some(set) if self.needs_command() => set.values(as_written),
                Some(set) => set.values(number_or_text),
                None => axis.iter().map(|field| field.value.clone()).collect(),
            };
            if points.len() * values.len() * self.variants.len() > limits::CASES {
                let message = format!("the sweep is over the limit of {} cases", limits::CASES);
                return problem(&axis[0].span, message, "sweep fewer values");
            }
            points = cross(&points, name, &values);
        }
        Ok(points)
    }

    /// Adds the overrides of params that are not swept.
    fn add_overrides<'a>(&'a self, point: &mut Point<'a>, overrides: &[Override]) {
        for name in self.param_names() {
            let Some(set) = override_of(name, overrides) else { continue };
            if point.iter().all(|(known, _)| *known != name) {
                point.push((name, number_or_text(&set.value)));
            }
        }
    }

    /// A case for each variant whose `when` holds at `point`.
    fn cases_at(&self, point: &Point<'_>, outermost: &Scope) -> Checked<Vec<Case<'_>>> {
        let mut cases = Vec::new();
        for variant in &self.variants {
            let mut scope = outermost.clone();
            for param in self.params.iter().chain(&variant.params) {
                scope.push(&param.key, param.value.clone());
            }
            for (name, value) in point {
                scope.push(name, value.clone());
            }

            if scope.admits(variant.when.as_ref())? {
                let params =
                    point.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
                cases.push(Case { experiment: self, variant, params, scope });
            }
        }
        Ok(cases)
    }
}

impl Experiment {
    pub fn needs_command(&self) -> bool {
        self.variants.iter().any(|variant| has_program(self.steps_of(variant)))
    }

    /// Makes `set` a swept param, so that a command's own flags can be swept with no file.
    pub fn sweep_over(&mut self, set: &Override) {
        let is_swept = self.sweep.iter().any(|axis| axis[0].key == set.name);
        if !is_swept && is_param_name(&set.name) {
            let value = Value::Text(set.value.as_str().into());
            self.sweep.push(vec![Field { key: set.name.clone(), value, span: WHOLE_FILE }]);
        }
    }
}
