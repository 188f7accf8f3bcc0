//! Working out an expression while it is read. A param's value may be an expression too, so the
//! evaluator and its parser call each other.

use std::cell::Cell;

use super::{
    cursor::{self, Cursor, is_in_name},
    operator::{Arithmetic, Comparison, Logic},
    value::{Fault, Outcome, Value, invalid},
};
use crate::{base::units::write_time, experiment::limits};

/// Numbers that differ by less than this share are equal, as `0.1 * 3` and `0.3` are.
const ROUNDING_ERROR: f64 = 1e-14;
/// Each pair of parentheses nests twice: it is a term, and it holds an expression.
const MOST_NESTED: usize = 2 * limits::EXPRESSION_DEPTH;
/// Stands for the value of a branch that is not taken. Nothing reads it.
const SKIPPED: Value = Value::Flag(false);

/// One spelling for all those of a value: `0.1 ms` and `100µs`, or `D2H` and `d2h`.
pub fn canonical(text: &str) -> String {
    match resolve_without_names(Value::Text(text.into())) {
        Ok(Value::Time(ns)) => write_time(ns.round()),
        Ok(value) => value.to_string(),
        Err(_) => text.to_lowercase(),
    }
}

fn resolve_without_names(value: Value) -> Outcome {
    Evaluator::new(&|_| None).resolve(value)
}

/// Evaluates expressions over the names that `lookup` knows.
pub struct Evaluator<'a> {
    lookup: &'a dyn Fn(&str) -> Option<Value>,
    depth: Cell<usize>,
    terms: Cell<usize>,
}

impl<'a> Evaluator<'a> {
    pub fn new(lookup: &'a dyn Fn(&str) -> Option<Value>) -> Self {
        Self { lookup, depth: Cell::new(0), terms: Cell::new(0) }
    }

    /// Replaces each `{expression}` in `text` with its value.
    pub fn interpolate(&self, text: &str) -> Outcome<String> {
        let mut filled = String::new();
        let mut rest = text;
        while let Some((before, opened)) = rest.split_once('{') {
            let Some((inside, after)) = opened.split_once('}') else { return invalid("a `{` has no `}`") };
            filled += before;
            filled += &self.evaluate(inside)?.to_string();
            if filled.len() > limits::TEXT_BYTES {
                return invalid("the text is over the limit of 4,096 bytes");
            }
            rest = after;
        }
        Ok(filled + rest)
    }

    /// Reads text as an expression, until what is left is a number, a time or a flag.
    pub fn resolve(&self, value: Value) -> Outcome {
        let (Value::Text(text) | Value::Quoted(text)) = value else { return Ok(value) };
        self.nested(|| self.resolve(self.evaluate(&self.interpolate(&text)?)?))
    }

    /// Reads `text` once, so the result may be text again.
    pub fn evaluate(&self, text: &str) -> Outcome {
        let mut parser = Parser { evaluator: self, cursor: Cursor { rest: text }, is_skipping: false };
        let value = parser.expression()?;
        match parser.cursor.rest.trim() {
            "" => Ok(value),
            rest if rest.starts_with('=') => invalid("a comparison is written `==`"),
            rest => invalid(format!("unexpected `{rest}`")),
        }
    }

    pub fn condition(&self, value: Value) -> Outcome<bool> {
        match self.resolve(value)? {
            Value::Flag(flag) => Ok(flag),
            Value::Number(n) => Ok(n != 0.0),
            other => invalid(format!("`{other}` is not true or false")),
        }
    }

    /// All recursion passes through here, so that no expression can exhaust the stack or run for ever.
    fn nested(&self, inner: impl FnOnce() -> Outcome) -> Outcome {
        self.terms.set(self.terms.get() + 1);
        if self.depth.get() >= MOST_NESTED || self.terms.get() > limits::EXPRESSION_TERMS {
            return invalid(
                "the expression is over the limit of its size or depth; does a param refer to itself?",
            );
        }

        self.depth.set(self.depth.get() + 1);
        let outcome = inner();
        self.depth.set(self.depth.get() - 1);
        outcome
    }

    fn value_of(&self, name: &str) -> Outcome {
        match (self.lookup)(name) {
            Some(Value::Text(text)) if text.contains('{') => Ok(Value::Text(self.interpolate(&text)?.into())),
            Some(value) => Ok(value),
            None => Err(Fault::UnknownName(name.to_owned())),
        }
    }

    fn compare(&self, comparison: Comparison, a: Value, b: Value) -> Outcome {
        match comparison {
            Comparison::Equal => Ok(Value::Flag(self.equal(a, b))),
            Comparison::NotEqual => Ok(Value::Flag(!self.equal(a, b))),
            Comparison::AtMost | Comparison::AtLeast | Comparison::Less | Comparison::Greater => {
                comparison.apply(&self.resolve(a)?, &self.resolve(b)?)
            }
        }
    }

    /// Words compare as words, in any letter case, and quantities by their value.
    fn equal(&self, a: Value, b: Value) -> bool {
        let a = self.simplified(a);
        let b = self.simplified(b);
        if as_word(&a) == as_word(&b) {
            return true;
        }
        match (self.quantity(a), self.quantity(b)) {
            (Some(Value::Number(x)), Some(Value::Number(y)))
            | (Some(Value::Time(x)), Some(Value::Time(y))) => (x - y).abs() <= ROUNDING_ERROR * x.abs(),
            (Some(a), Some(b)) => a == b,
            _ => false,
        }
    }

    /// Works out a param that is an expression, such as `big ? 'pinned' : 'pageable'`, but stops at a word.
    fn simplified(&self, value: Value) -> Value {
        match &value {
            Value::Text(text) if !text.chars().all(is_in_name) => {
                self.nested(|| Ok(self.simplified(self.evaluate(text)?))).unwrap_or(value)
            }
            _ => value,
        }
    }

    /// The number, time or flag that one side of a comparison stands for.
    fn quantity(&self, value: Value) -> Option<Value> {
        match value {
            Value::Quoted(_) => resolve_without_names(value).ok(),
            _ => self.resolve(value).ok(),
        }
    }
}

/// A value in one spelling, as fixed words are read: in lower case, with `_` for `-` between letters.
fn as_word(value: &Value) -> String {
    let text = value.to_string().trim().to_lowercase();
    if text.starts_with(char::is_alphabetic) { text.replace('-', "_") } else { text }
}

/// Has a method for each level of the grammar, from the loosest to the tightest.
struct Parser<'a> {
    evaluator: &'a Evaluator<'a>,
    cursor: Cursor<'a>,
    /// In a branch that is not taken, which is read but not computed.
    is_skipping: bool,
}

/// One of the parser's levels.
type Level<'a> = fn(&mut Parser<'a>) -> Outcome;

impl<'a> Parser<'a> {
    fn expression(&mut self) -> Outcome {
        self.evaluator.nested(|| self.choice())
    }

    /// `condition ? yes : no`
    fn choice(&mut self) -> Outcome {
        let first = self.disjunction()?;
        if !self.cursor.eat("?") {
            return Ok(first);
        }

        let holds = self.holds(first)?;
        let yes = self.branch(holds, Self::expression)?;
        self.cursor.expect(":")?;
        let no = self.branch(!holds, Self::expression)?;
        Ok(if holds { yes } else { no })
    }

    fn disjunction(&mut self) -> Outcome {
        self.logic_chain(Logic::Or, Self::conjunction)
    }

    fn conjunction(&mut self) -> Outcome {
        self.logic_chain(Logic::And, Self::comparison)
    }

    fn comparison(&mut self) -> Outcome {
        if self.cursor.eat("not") {
            let inner = self.evaluator.nested(|| self.comparison())?;
            return Ok(Value::Flag(!self.holds(inner)?));
        }

        let mut left = self.sum()?;
        while let Some(comparison) = self.cursor.eat_any(Comparison::SPELLINGS) {
            let right = self.sum()?;
            left =
                if self.is_skipping { SKIPPED } else { self.evaluator.compare(comparison, left, right)? };
        }
        Ok(left)
    }

    fn sum(&mut self) -> Outcome {
        self.arithmetic_chain(Arithmetic::OF_SUMS, Self::product)
    }

    fn product(&mut self) -> Outcome {
        self.arithmetic_chain(Arithmetic::OF_PRODUCTS, Self::operand)
    }

    fn operand(&mut self) -> Outcome {
        self.evaluator.nested(|| self.term())
    }

    fn term(&mut self) -> Outcome {
        self.cursor.skip_spaces();
        let Some(first) = self.cursor.rest.chars().next() else { return invalid("a value is missing") };
        match first {
            '0'..='9' | '.' => cursor::read_quantity(&mut self.cursor),
            '(' => {
                self.cursor.expect("(")?;
                let value = self.expression()?;
                self.cursor.expect(")")?;
                Ok(value)
            }
            '-' => {
                self.cursor.expect("-")?;
                let value = self.operand()?;
                self.compute(Arithmetic::Multiply, value, Value::Number(-1.0))
            }
            '!' => {
                self.cursor.expect("!")?;
                let value = self.operand()?;
                Ok(Value::Flag(!self.holds(value)?))
            }
            '\'' => self.quoted("'"),
            '"' => self.quoted("\""),
            c if is_in_name(c) => self.name(),
            c => invalid(format!("unexpected `{c}`")),
        }
    }

    fn quoted(&mut self, quote: &str) -> Outcome {
        self.cursor.expect(quote)?;
        let text = self.cursor.take_while(|c| !quote.starts_with(c));
        self.cursor.expect(quote)?;
        Ok(Value::Quoted(text.into()))
    }

    /// A flag, a function with its arguments, or a param.
    fn name(&mut self) -> Outcome {
        let name = self.cursor.take_while(is_in_name);
        if name.eq_ignore_ascii_case("true") {
            Ok(Value::Flag(true))
        } else if name.eq_ignore_ascii_case("false") {
            Ok(Value::Flag(false))
        } else if self.cursor.eat("(") {
            self.function(name)
        } else if self.is_skipping {
            Ok(SKIPPED)
        } else {
            self.evaluator.value_of(name)
        }
    }

    /// Reads on from the `(` after a function's name.
    fn function(&mut self, name: &str) -> Outcome {
        let mut value = self.expression()?;
        match Function::named(name)? {
            Function::Reduce(operator) => {
                while self.cursor.eat(",") {
                    let next = self.expression()?;
                    value = self.compute(operator, value, next)?;
                }
                self.cursor.expect(")")?;
                Ok(value)
            }
            Function::Round(rounding) => {
                self.cursor.expect(")")?;
                if self.is_skipping {
                    return Ok(SKIPPED);
                }
                match self.evaluator.resolve(value)? {
                    Value::Number(n) => Ok(Value::Number(rounding.apply(n))),
                    other => invalid(format!("`{name}` takes a number, not `{other}`")),
                }
            }
        }
    }

    /// `a or b or c`, in which what follows the side that settles it is skipped.
    fn logic_chain(&mut self, logic: Logic, side: Level<'a>) -> Outcome {
        let mut left = side(self)?;
        while self.cursor.eat_any(logic.spellings()).is_some() {
            let left_holds = self.holds(left)?;
            let is_settled = logic.is_settled_by(left_holds);
            let right = self.branch(!is_settled, side)?;
            left = Value::Flag(if is_settled { left_holds } else { self.holds(right)? });
        }
        Ok(left)
    }

    /// `a + b - c`, from left to right.
    fn arithmetic_chain(&mut self, operators: &[(&str, Arithmetic)], side: Level<'a>) -> Outcome {
        let mut left = side(self)?;
        while let Some(operator) = self.cursor.eat_any(operators) {
            let right = side(self)?;
            left = self.compute(operator, left, right)?;
        }
        Ok(left)
    }

    fn branch(&mut self, is_taken: bool, read: Level<'a>) -> Outcome {
        let was_skipping = self.is_skipping;
        self.is_skipping = was_skipping || !is_taken;
        let value = read(self);
        self.is_skipping = was_skipping;
        value
    }

    fn holds(&self, value: Value) -> Outcome<bool> {
        Ok(!self.is_skipping && self.evaluator.condition(value)?)
    }

    fn compute(&self, operator: Arithmetic, a: Value, b: Value) -> Outcome {
        if self.is_skipping {
            return Ok(SKIPPED);
        }
        operator.apply(&self.evaluator.resolve(a)?, &self.evaluator.resolve(b)?)
    }
}

#[derive(Clone, Copy)]
pub enum Function {
    /// Takes one number.
    Round(Rounding),
    /// Takes any number of values, and combines them two at a time.
    Reduce(Arithmetic),
}

impl Function {
    pub fn named(name: &str) -> Outcome<Self> {
        match name {
            "min" => Ok(Self::Reduce(Arithmetic::Min)),
            "max" => Ok(Self::Reduce(Arithmetic::Max)),
            "floor" => Ok(Self::Round(Rounding::Down)),
            "ceil" => Ok(Self::Round(Rounding::Up)),
            "round" => Ok(Self::Round(Rounding::Nearest)),
            _ => invalid(format!("`{name}` is not a function: there are min, max, floor, ceil and round")),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Rounding {
    Down,
    Up,
    Nearest,
}

impl Rounding {
    pub fn apply(self, n: f64) -> f64 {
        match self {
            Self::Down => n.floor(),
            Self::Up => n.ceil(),
            Self::Nearest => n.round(),
        }
    }
}
