//! Reading an expression's text from left to right, and its numbers with their units: `5e7`, `2 ms`, `4KiB`.

use super::value::{Outcome, Value, finite, invalid};
use crate::base::units::{GIB, KIB, MIB, MS, Ns, SECOND, US};

/// A name may have dots, as `variant.metric` does.
pub fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '.'
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    /// What has not been read.
    pub rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start();
    }

    /// Passes `token` if it comes next, and says whether it did.
    #[inline]
    pub fn eat(&mut self, token: &str) -> bool {
        // Most tries fail at the first byte, and planning makes millions. A byte outside ASCII may
        // begin a no-break space.
        self.rest = self.rest.trim_ascii_start();
        match self.rest.as_bytes() {
            [first, ..] if *first == token.as_bytes()[0] || !first.is_ascii() => self.eat_whole(token),
            _ => false,
        }
    }

    fn eat_whole(&mut self, token: &str) -> bool {
        let Some(after) = self.rest.trim_start().strip_prefix(token) else { return false };
        let begins_longer_name = token.starts_with(is_in_name) && after.starts_with(is_in_name);
        if begins_longer_name {
            return false;
        }
        self.rest = after;
        true
    }

    /// Passes the first of `spellings` that comes next, and gives what it means.
    pub fn eat_any<T: Copy>(&mut self, spellings: &[(&str, T)]) -> Option<T> {
        if self.rest.is_empty() {
            return None;
        }
        for (token, meaning) in spellings {
            if self.eat(token) {
                return Some(*meaning);
            }
        }
        None
    }

    pub fn expect(&mut self, token: &str) -> Outcome<()> {
        if self.eat(token) { Ok(()) } else { invalid(format!("a `{token}` is missing")) }
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let length = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }
}

/// Times are rounded to the picosecond, so that 0.002s is exactly 2ms.
const PICOSECONDS_PER_NS: f64 = 1e3;

#[derive(Clone, Copy)]
enum Unit {
    /// So many nanoseconds.
    Time(Ns),
    /// So many bytes.
    Size(u64),
}

impl Unit {
    fn named(lower_case: &str) -> Option<Self> {
        match lower_case {
            "ns" => Some(Self::Time(1)),
            "us" | "µs" | "μs" => Some(Self::Time(US)),
            "ms" => Some(Self::Time(MS)),
            "s" => Some(Self::Time(SECOND)),
            "b" | "byte" | "bytes" => Some(Self::Size(1)),
            "kb" | "kib" => Some(Self::Size(KIB)),
            "mb" | "mib" => Some(Self::Size(MIB)),
            "gb" | "gib" => Some(Self::Size(GIB)),
            "tb" | "tib" => Some(Self::Size(KIB * GIB)),
            _ => None,
        }
    }

    fn times(self, n: f64) -> Outcome {
        match self {
            Self::Time(ns) => {
                let picoseconds = (n * ns as f64 * PICOSECONDS_PER_NS).round();
                finite(picoseconds / PICOSECONDS_PER_NS).map(Value::Time)
            }
            Self::Size(bytes) => finite(n * bytes as f64).map(Value::Number),
        }
    }
}

/// Reads a number, with a unit or without.
pub fn read_quantity(cursor: &mut Cursor<'_>) -> Outcome {
    let n = number(cursor)?;
    match unit(cursor)? {
        Some(unit) => unit.times(n),
        None => finite(n).map(Value::Number),
    }
}

fn number(cursor: &mut Cursor<'_>) -> Outcome<f64> {
    let start = cursor.rest;
    let mantissa = cursor.take_while(|c| c.is_ascii_digit() || c == '.' || c == '_');
    let has_exponent = skip_exponent(cursor);

    // Most numbers are small integers, which need no copy.
    if let (false, Ok(n)) = (has_exponent, mantissa.parse::<u32>()) {
        return Ok(n.into());
    }
    let digits = start[..start.len() - cursor.rest.len()].replace('_', "");
    digits.parse().or_else(|_| invalid(format!("`{digits}` is not a number")))
}

/// Passes the `e-3` of `2e-3`, and says whether there was one.
fn skip_exponent(cursor: &mut Cursor<'_>) -> bool {
    let Some(signed) = cursor.rest.strip_prefix(['e', 'E']) else { return false };
    let digits = signed.strip_prefix(['-', '+']).unwrap_or(signed);
    if !digits.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    cursor.rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
    true
}

fn unit(cursor: &mut Cursor<'_>) -> Outcome<Option<Unit>> {
    if cursor.rest.is_empty() {
        return Ok(None);
    }
    let mut ahead = *cursor;
    ahead.skip_spaces();
    let word = ahead.take_while(char::is_alphabetic);
    let lower_case = word.to_lowercase();
    if matches!(lower_case.as_str(), "" | "and" | "or") {
        return Ok(None);
    }

    let Some(unit) = Unit::named(&lower_case) else {
        return invalid(format!("`{word}` is not a unit: there are ns, us, ms, s, B, KiB, MiB and GiB"));
    };
    *cursor = ahead;
    Ok(Some(unit))
}
