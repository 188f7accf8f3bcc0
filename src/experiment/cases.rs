//! Every variant at every point of the sweep.

use std::str::FromStr;

use super::{
    Experiment, Step, Variant,
    expr::Value,
    limits,
    scope::Scope,
    source::{Checked, problem},
};

/// `--set name=value`.
#[derive(Debug, Clone)]
pub struct Override {
    pub name: String,
    pub value: String,
}

impl FromStr for Override {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
            Some((name, value)) if !name.is_empty() && !value.is_empty() => {
                Ok(Self { name: name.to_owned(), value: value.to_owned() })
            }
            _ => Err("write it as name=value".to_owned()),
        }
    }
}

impl Override {
    /// The values of a swept param, which are separated by commas.
    fn values(&self) -> Vec<Value> {
        let mut depth = 0;
        let is_separator = |c: char| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        };
        let mut seen = std::collections::HashSet::new();
        self.value.split(is_separator).map(str::trim).filter(|text| seen.insert(*text)).map(typed).collect()
    }
}

fn typed(text: &str) -> Value {
    text.parse().ok().filter(|n: &f64| n.is_finite()).map_or_else(|| Value::Text(text.into()), Value::Number)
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
        self.variant.steps.as_ref().unwrap_or(&self.experiment.steps)
    }
}

impl Experiment {
    /// The names that `--set` can change.
    pub fn param_names(&self) -> impl Iterator<Item = &str> {
        let variants = self.variants.iter().flat_map(|variant| &variant.params);
        self.params
            .iter()
            .chain(self.sweep.iter().map(|axis| &axis[0]))
            .chain(variants)
            .map(|p| p.key.as_str())
    }

    /// The cases of each point of the sweep, on a device of `sms` SMs.
    pub fn cases(&self, overrides: &[Override], sms: u32) -> Checked<Vec<Vec<Case<'_>>>> {
        let last = |name: &str| overrides.iter().rfind(|set| set.name == name);
        let mut points: Vec<Vec<(&str, Value)>> = vec![Vec::new()];
        for axis in &self.sweep {
            let name = axis[0].key.as_str();
            let values =
                last(name).map_or_else(|| axis.iter().map(|f| f.value.clone()).collect(), Override::values);
            if points.len() * values.len() * self.variants.len() > limits::CASES {
                let message = format!("the sweep is over the limit of {} cases", limits::CASES);
                return problem(&axis[0].span, message, "sweep fewer values");
            }
            let extend = |point: &Vec<_>, value: &Value| [&point[..], &[(name, value.clone())]].concat();
            points =
                points.iter().flat_map(|point| values.iter().map(|value| extend(point, value))).collect();
        }
        if self.variants.len() > limits::CASES {
            return problem(
                &(0..0),
                format!("the variants are over the limit of {}", limits::CASES),
                "use fewer",
            );
        }
        let mut batches = Vec::new();
        for mut point in points {
            for name in self.param_names() {
                if let Some(set) = last(name).filter(|_| point.iter().all(|(known, _)| *known != name)) {
                    point.push((name, typed(&set.value)));
                }
            }
            let mut batch = Vec::new();
            for variant in &self.variants {
                let mut scope = Scope::default();
                scope.push("sms", Value::Number(sms.into()));
                self.params.iter().chain(&variant.params).for_each(|p| scope.push(&p.key, p.value.clone()));
                point.iter().for_each(|(name, value)| scope.push(name, value.clone()));
                if scope.admits(variant.when.as_ref())? {
                    let params =
                        point.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
                    batch.push(Case { experiment: self, variant, params, scope });
                }
            }
            batches.extend((!batch.is_empty()).then_some(batch));
        }
        if batches.is_empty() {
            let span = self.variants[0].when.as_ref().map_or(0..0, |when| when.span.clone());
            return problem(&span, "no case is left to run", "every variant's `when` is false");
        }
        Ok(batches)
    }
}
