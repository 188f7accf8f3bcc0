//! What a case should find, and whether it did.

use super::{
    cases::Case,
    expr::{Comparison, Value},
    keys::{self, Key},
    node::Field,
    scope::Scope,
    source::{Checked, problem},
};
use crate::{
    base::{
        keyword::Keyword,
        units::{micros, significant},
    },
    stats::{Metric, Summary, Unit, Verdict},
    trace::Cause,
};

/// Gives a metric of the variant with this name, at the same sweep point.
type OtherVariants<'a> = &'a dyn Fn(&str, Metric) -> Option<f64>;

/// Stands for another variant's result, when a bound is checked before anything has run.
const STAND_IN_RESULT: f64 = 1.0;

/// The keys of an `expect` table.
pub fn keys() -> Vec<Key> {
    let mut keys = vec![Key::scalar("verdict", "The verdict."), Key::scalar("cause", "The cause.")];
    for metric in Metric::ALL {
        keys.push(Key::scalar(metric.word(), metric.about()));
    }
    keys.push(keys::WHEN);
    keys
}

#[derive(Debug, Clone)]
pub enum Expectation {
    Verdict(Verdict),
    Cause(Cause),
    Bound(Bound),
}

impl Expectation {
    /// Whether it is a bound that names one of these variants.
    pub fn rests_on(&self, variants: &[String], scope: &Scope) -> bool {
        let Self::Bound(bound) = self else { return false };
        let without_them =
            |variant: &str, _: Metric| variants.iter().all(|name| name != variant).then_some(STAND_IN_RESULT);
        bound.evaluate(scope, &without_them).is_err()
    }

    /// Says how `found` falls short, if it does.
    pub fn miss(&self, scope: &Scope, found: &Summary, others: OtherVariants<'_>) -> Option<String> {
        match self {
            Self::Verdict(verdict) if *verdict == found.verdict => None,
            Self::Verdict(verdict) => Some(format!("expected verdict {verdict}, found {}", found.verdict)),
            Self::Cause(cause) if *cause == found.cause => None,
            Self::Cause(cause) => Some(format!("expected cause {cause}, found {}", found.cause)),
            Self::Bound(bound) => bound.miss(scope, found, others),
        }
    }
}

/// Such as `speedup = ">= 1.8"`.
#[derive(Debug, Clone)]
pub struct Bound {
    metric: Metric,
    comparison: Comparison,
    /// It may name another variant's metric, so it is evaluated when the results are in.
    limit: Field,
}

impl Bound {
    /// Reads `32` or `>= 1.8`, which is part of `field`.
    fn read(metric: Metric, text: &str, field: &Field) -> Self {
        let (comparison, limit) = Comparison::split_from(text).unwrap_or((Comparison::Equal, text));
        Self { metric, comparison, limit: Field { value: Value::Text(limit.into()), ..field.clone() } }
    }

    /// The limit, in the metric's unit.
    fn evaluate(&self, scope: &Scope, others: OtherVariants<'_>) -> Checked<f64> {
        match scope.value_with(&self.limit, &|name| other_result(name, others))? {
            Value::Number(n) => Ok(n),
            Value::Time(ns) if self.metric.unit() == Unit::Microseconds => Ok(micros(ns as i64)),
            other => {
                let message = format!("`{other}` is no bound for `{}`", self.metric);
                problem(&self.limit.span, message, "write it like \">= 1.8\"")
            }
        }
    }

    fn miss(&self, scope: &Scope, found: &Summary, others: OtherVariants<'_>) -> Option<String> {
        let written = self.limit.value.to_string();
        let written = written.trim();
        let wanted = format!("expected {} {} {written}", self.metric, self.comparison);
        let (Some(value), Ok(limit)) = (found.median(self.metric), self.evaluate(scope, others)) else {
            return Some(format!("{wanted}, but there is no such result to check"));
        };
        if self.comparison.holds(value, limit) {
            return None;
        }

        let mut miss = format!("{wanted}, found {}", significant(value));
        let is_plain_number = written.parse::<f64>().is_ok();
        if !is_plain_number {
            miss += &format!(" against {}", significant(limit));
        }
        Some(miss)
    }
}

/// What `variant.metric` stands for in a bound.
fn other_result(name: &str, others: OtherVariants<'_>) -> Option<Value> {
    let (variant, metric) = name.rsplit_once('.')?;
    others(variant, Metric::from_word(metric)?).map(Value::Number)
}

impl Case<'_> {
    pub fn expectations(&self) -> Checked<Vec<Expectation>> {
        let mut all = Vec::new();
        for table in self.experiment.expect.iter().chain(&self.variant.expect) {
            if !self.scope.admits(table.get("when"))? {
                continue;
            }
            for field in &table.list {
                if field.key == "verdict" {
                    all.push(Expectation::Verdict(self.scope.word(field)?));
                } else if field.key == "cause" {
                    all.push(Expectation::Cause(self.scope.word(field)?));
                } else if let Some(metric) = Metric::from_word(&field.key) {
                    all.extend(self.bounds(metric, field)?);
                }
            }
        }
        Ok(all)
    }

    /// Reads one bound, or several joined by `and`.
    fn bounds(&self, metric: Metric, field: &Field) -> Checked<Vec<Expectation>> {
        let text = self.scope.text(field)?.replace('≥', ">=").replace('≤', "<=");
        let mut bounds = Vec::new();
        for part in text.split(" and ") {
            let bound = Bound::read(metric, part.trim(), field);
            // A mistake in it should be found now, and not after the run.
            bound
                .evaluate(&self.scope, &|variant, _| self.has_variant(variant).then_some(STAND_IN_RESULT))?;
            bounds.push(Expectation::Bound(bound));
        }
        Ok(bounds)
    }

    fn has_variant(&self, name: &str) -> bool {
        self.experiment.variants.iter().any(|variant| variant.name == name)
    }
}
