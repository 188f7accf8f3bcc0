//! A JSON document of any size, one value at a time.
//!
//! Parsing from a slice is several times as fast as from a reader, so this keeps a piece of the
//! input in memory, and reads more when a value runs past its end.

use std::io::Read;

use serde::Deserialize;

use super::unreadable;
use crate::units::{KIB, MIB, write_size};

const PIECE: u64 = 256 * KIB;
const LARGEST_VALUE: u64 = 64 * MIB;

/// For UTF-16: how two bytes make a unit.
type Unit = fn([u8; 2]) -> u16;

pub struct Json<'a> {
    input: &'a mut dyn Read,
    wide: Option<Unit>,
    buffer: Vec<u8>,
    at: usize,
    /// How many bytes came before the buffer.
    passed: usize,
    ended: bool,
}

/// The value at the start of `text`, and its length.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a [u8]) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    let value = values.next().unwrap_or_else(|| serde_json::from_slice(b""))?;
    Ok((value, values.byte_offset()))
}

impl<'a> Json<'a> {
    /// `head` is a copy of the input's first bytes.
    pub fn new(input: &'a mut dyn Read, head: &[u8]) -> Self {
        let (wide, mark): (Option<Unit>, _) = match head {
            [0xFF, 0xFE, ..] => (Some(u16::from_le_bytes), true),
            [0xFE, 0xFF, ..] => (Some(u16::from_be_bytes), true),
            _ => (None, head.starts_with("\u{feff}".as_bytes())),
        };
        let at = if mark { '\u{feff}'.len_utf8() } else { 0 };
        Self { input, wide, buffer: Vec::new(), at, passed: 0, ended: false }
    }

    fn refill(&mut self) -> Result<(), String> {
        let used = self.at.min(self.buffer.len());
        self.buffer.drain(..used);
        (self.at, self.passed) = (self.at - used, self.passed + used);
        let kept = self.buffer.len();
        if kept as u64 > LARGEST_VALUE {
            return Err(format!("one JSON value in it is over the limit of {}", write_size(LARGEST_VALUE)));
        }
        let piece = PIECE.max(2 * kept as u64);
        self.ended = self.input.take(piece).read_to_end(&mut self.buffer).map_err(unreadable)? == 0;
        if let Some(unit) = self.wide {
            let units: Vec<u16> = self.buffer[kept..].as_chunks().0.iter().map(|pair| unit(*pair)).collect();
            self.buffer.truncate(kept);
            self.buffer.extend(String::from_utf16_lossy(&units).bytes());
        }
        Ok(())
    }

    /// The next byte that is not white space; `None` at the end.
    pub fn peek(&mut self) -> Result<Option<u8>, String> {
        loop {
            match self.buffer.get(self.at) {
                Some(byte) if byte.is_ascii_whitespace() => self.at += 1,
                None if !self.ended => self.refill()?,
                byte => return Ok(byte.copied()),
            }
        }
    }

    fn skip(&mut self, mark: u8) -> Result<bool, String> {
        let found = self.peek()? == Some(mark);
        self.at += usize::from(found);
        Ok(found)
    }

    fn expect(&mut self, mark: u8) -> Result<(), String> {
        if self.skip(mark)? { Ok(()) } else { Err(self.fault(&format!("expected `{}`", mark as char))) }
    }

    pub fn fault(&self, what: &str) -> String {
        if self.ended && self.at >= self.buffer.len() {
            format!("it is cut off: the JSON ends early, after {} bytes", self.passed + self.at)
        } else {
            format!("its JSON is damaged at byte {}: {what}", self.passed + self.at)
        }
    }

    /// Gives `read` the text from the next value on, until there is enough for it to say the value's length.
    pub fn value(&mut self, mut read: impl FnMut(&[u8]) -> serde_json::Result<usize>) -> Result<(), String> {
        self.peek()?;
        loop {
            // serde_json takes a number that is cut after its point or its sign for a wrong one.
            let text = self.buffer.get(self.at..).unwrap_or_default();
            let cut = text.iter().rev().take_while(|byte| b".eE+-".contains(byte)).count();
            match read(&text[..text.len() - cut]) {
                Ok(length) => {
                    self.at += length;
                    return Ok(());
                }
                Err(error) if error.is_eof() && self.ended => {
                    self.at = self.buffer.len();
                    return Err(self.fault(""));
                }
                Err(error) if error.is_eof() => self.refill()?,
                Err(error) => {
                    return Err(self.fault(error.to_string().split(" at line").next().unwrap_or_default()));
                }
            }
        }
    }

    pub fn owned<T: for<'de> Deserialize<'de> + Default>(&mut self) -> Result<T, String> {
        let mut found = T::default();
        self.value(|text| {
            let (value, length) = parse(text)?;
            found = value;
            // A number that reaches the end of the piece may go on in the next.
            let may_go_on = length == text.len() && text.last().is_some_and(u8::is_ascii_digit);
            if may_go_on { parse::<()>(b"").map(|_| 0) } else { Ok(length) }
        })?;
        Ok(found)
    }

    /// Calls `each` at every element of an array. Some profilers leave a comma after the last.
    pub fn array(&mut self, each: impl FnMut(&mut Self) -> Result<(), String>) -> Result<(), String> {
        self.list(b'[', b']', each)
    }

    /// Calls `each` with every key of an object, at its value.
    pub fn object(
        &mut self,
        mut each: impl FnMut(&mut Self, &str) -> Result<(), String>,
    ) -> Result<(), String> {
        self.list(b'{', b'}', |json| {
            let key: String = json.owned()?;
            json.expect(b':')?;
            each(json, &key)
        })
    }

    fn list(
        &mut self,
        open: u8,
        close: u8,
        mut each: impl FnMut(&mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        self.expect(open)?;
        while !self.skip(close)? {
            each(self)?;
            if self.peek()? != Some(close) {
                self.expect(b',')?;
            }
        }
        Ok(())
    }
}
