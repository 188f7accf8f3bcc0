//! Turns written values into checked ones, given the params and loop variables in force.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    expr::{Evaluator, Fault, Value},
    facts::Fact,
    limits,
    node::Field,
    source::{Checked, Problem, problem},
};
use crate::base::{
    error::suggest,
    keyword::Keyword,
    units::{Ns, write_size, write_time},
};

/// In a kernel's `blocks`, how many of its blocks fill the device.
pub const WAVE: &str = "wave";
/// How many SMs the device has.
pub const SMS: &str = "sms";
/// These already mean something in an expression.
pub const RESERVED_NAMES: [&str; 7] = [SMS, WAVE, "true", "false", "and", "or", "not"];
/// A count may be this far from a whole number, as `0.1 * 30` is.
const WHOLE_NUMBER_TOLERANCE: f64 = 1e-6;
/// A message leaves out a number above this, which may not fit a `u64`.
const LARGEST_QUOTED_NUMBER: f64 = 1e18;

pub(super) fn is_param_name(name: &str) -> bool {
    is_identifier(name) && !RESERVED_NAMES.contains(&name)
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// Later names hide earlier ones.
    names: Vec<(String, Value)>,
    /// The machine's names, which all the others hide.
    facts: Arc<[Fact]>,
}

impl Scope {
    pub fn over(facts: Vec<Fact>) -> Self {
        Self { names: Vec::new(), facts: facts.into() }
    }

    pub fn push(&mut self, name: &str, value: Value) {
        self.names.push((name.to_owned(), value));
    }

    /// Forgets all but the first `depth` names.
    pub fn truncate(&mut self, depth: usize) {
        self.names.truncate(depth);
    }

    /// Changes the value of the name that was pushed last.
    pub fn set_last(&mut self, value: Value) {
        if let Some((_, last)) = self.names.last_mut() {
            *last = value;
        }
    }

    pub fn depth(&self) -> usize {
        self.names.len()
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        if let Some((_, value)) = self.names.iter().rfind(|(known, _)| known == name) {
            return Some(value.clone());
        }
        self.facts.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone())
    }

    /// Each name in force, and its value as text.
    pub fn texts(&self) -> BTreeMap<String, String> {
        let named = self.names.iter().filter(|(name, _)| !name.is_empty());
        named.map(|(name, value)| (name.clone(), value.to_string())).collect()
    }

    /// The number, time or flag that a field comes to. `extra` gives names that the scope does not have.
    pub fn value_with(&self, field: &Field, extra: &dyn Fn(&str) -> Option<Value>) -> Checked<Value> {
        let value =
            Evaluator::new(&|name| self.get(name).or_else(|| extra(name))).resolve(field.value.clone());
        value.or_else(|fault| self.refuse(field, fault))
    }

    fn value(&self, field: &Field) -> Checked<Value> {
        self.value_with(field, &|_| None)
    }

    /// Words what went wrong in a field's expression.
    fn refuse<T>(&self, field: &Field, fault: Fault) -> Checked<T> {
        let key = &field.key;
        match fault {
            Fault::UnknownName(name) => Err(Box::new(Problem {
                message: format!("unknown name `{name}` in `{key}`"),
                help: self.help_for_unknown(&name),
                span: field.span.clone(),
                is_unknown_name: true,
            })),
            Fault::Invalid(why) => {
                let help = "values look like 4, \"2ms\", \"4KiB\", \"n * 2\" or \"s{i % 4}\"";
                problem(&field.span, format!("cannot read `{key}`: {why}"), help)
            }
        }
    }

    fn help_for_unknown(&self, name: &str) -> String {
        if name == WAVE {
            return "`wave` belongs to a kernel: use it in that kernel's `blocks`".to_owned();
        }
        let own = self.names.iter().map(|(known, _)| known.as_str());
        suggest(name, own.chain(self.facts.iter().map(|(known, _)| *known))).to_string()
    }

    /// A field as text, with each `{expression}` filled in.
    pub fn text(&self, field: &Field) -> Checked<String> {
        let Value::Text(text) = &field.value else { return Ok(field.value.to_string()) };
        let filled = Evaluator::new(&|name| self.get(name)).interpolate(text.trim());
        filled.or_else(|fault| self.refuse(field, fault))
    }

    pub fn word<W: Keyword>(&self, field: &Field) -> Checked<W> {
        let text = self.text(field)?;
        if let Some(word) = W::from_word(&text) {
            return Ok(word);
        }

        let is_param = self.get(&text).is_some();
        let help = if is_param {
            format!("to use the param, write \"{{{text}}}\"")
        } else {
            suggest(&text, W::words()).to_string()
        };
        problem(&field.span, format!("`{text}` is not a choice for `{}`", field.key), help)
    }

    pub fn word_or<W: Keyword>(&self, field: Option<&Field>, default: W) -> Checked<W> {
        field.map_or(Ok(default), |field| self.word(field))
    }

    /// A condition or a switch; false if it is not there.
    pub fn flag(&self, field: Option<&Field>) -> Checked<bool> {
        let Some(field) = field else { return Ok(false) };
        let holds = Evaluator::new(&|name| self.get(name)).condition(field.value.clone());
        holds.or_else(|fault| self.refuse(field, fault))
    }

    /// Whether something with this `when` is there.
    pub fn admits(&self, when: Option<&Field>) -> Checked<bool> {
        Ok(when.is_none() || self.flag(when)?)
    }

    pub fn number(&self, field: &Field) -> Checked<f64> {
        match self.value(field)? {
            Value::Number(n) => Ok(n),
            other => {
                let message = format!("`{}` takes a number, not `{other}`", field.key);
                problem(&field.span, message, "write a number")
            }
        }
    }

    /// A whole number from `least` to `limit`.
    pub fn count(&self, field: &Field, least: u64, limit: u64) -> Checked<u64> {
        let n = self.number(field)?;
        if (n - n.round()).abs() > WHOLE_NUMBER_TOLERANCE {
            let message = format!("`{}` is {n}, which is not a whole number", field.key);
            return problem(&field.span, message, "divide with `//`, or use floor() or ceil()");
        }
        within(field, n.round(), least, limit, |n| n.to_string())
    }

    /// A number of things that is rounded, so that it can be a share of something: `0.3 * wave`.
    pub fn rounded(&self, field: &Field, limit: u64) -> Checked<u64> {
        if matches!(field.value, Value::Number(_)) {
            return self.count(field, 1, limit);
        }
        let n = self.number(field)?;
        // However small a share is, it is one thing.
        let rounded = if n > 0.0 { n.round().max(1.0) } else { n };
        within(field, rounded, 1, limit, |n| n.to_string())
    }

    pub fn size(&self, field: &Field, least: u64, limit: u64) -> Checked<u64> {
        within(field, self.number(field)?.round(), least, limit, write_size)
    }

    pub fn duration(&self, field: &Field) -> Checked<Ns> {
        let Value::Time(ns) = self.value(field)? else {
            let message = format!("`{}` is a duration and has no unit of time", field.key);
            return problem(&field.span, message, "add ns, us, ms or s, in quotes: \"2ms\"");
        };
        let ns = within(field, ns.round(), 0, limits::DURATION as u64, |ns| write_time(ns as f64))?;
        Ok(ns as Ns)
    }
}

/// Gives `None` for a definition that needs a name that is not in scope here.
pub fn if_defined<T>(checked: Checked<T>) -> Checked<Option<T>> {
    match checked {
        Err(problem) if problem.is_unknown_name => Ok(None),
        other => other.map(Some),
    }
}

/// Checks that `n` is from `least` to `limit`. `show` writes such a number for a message.
fn within(field: &Field, n: f64, least: u64, limit: u64, show: fn(u64) -> String) -> Checked<u64> {
    let key = &field.key;
    if n < least as f64 {
        return problem(
            &field.span,
            format!("`{key}` is too small"),
            format!("the least is {}", show(least)),
        );
    }
    if n > limit as f64 {
        let asked = if n < LARGEST_QUOTED_NUMBER { format!("{}, ", show(n as u64)) } else { String::new() };
        let message = format!("`{key}` is {asked}over the limit of {}", show(limit));
        return problem(&field.span, message, format!("use at most {}", show(limit)));
    }
    Ok(n as u64)
}
