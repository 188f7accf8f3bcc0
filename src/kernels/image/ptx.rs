//! The entries of a PTX module. The driver checks the rest of it.
//!
//! A kernel's static shared memory is counted as ptxas counts it: every variable that the kernel or a
//! function that it reaches declares, used or not, and those of the module that any of them names.

use std::collections::{HashMap, HashSet};

use super::{Bounds, Entry};

pub fn entries(text: &str) -> Vec<Entry> {
    let tokens = tokens(text);
    let module = Module::read(&tokens);
    module.kernels.iter().filter_map(|kernel| module.entry(kernel)).collect()
}

type Tokens<'a> = &'a [&'a str];

/// An `.entry` or a `.func` that has a body.
struct Function<'a> {
    symbol: &'a str,
    /// What lies between its name and its body.
    head: Tokens<'a>,
    body: Tokens<'a>,
}

#[derive(Default)]
struct Module<'a> {
    kernels: Vec<Function<'a>>,
    functions: HashMap<&'a str, Function<'a>>,
    shared: HashMap<&'a str, Variable<'a>>,
}

#[derive(Clone, Copy)]
struct Variable<'a> {
    name: &'a str,
    alignment: u32,
    /// `None` if the size is not a plain number.
    bytes: Option<u32>,
}

impl<'a> Module<'a> {
    fn read(mut tokens: Tokens<'a>) -> Self {
        let mut module = Self::default();
        while let [token, rest @ ..] = tokens {
            tokens = rest;
            match *token {
                ".entry" | ".func" => {
                    let Some((function, after)) = Function::read(rest) else { continue };
                    tokens = after;
                    if *token == ".entry" {
                        module.kernels.push(function);
                    } else {
                        module.functions.insert(function.symbol, function);
                    }
                }
                _ if is_shared_space(token) => {
                    module.shared.extend(declared(rest).into_iter().map(|one| (one.name, one)));
                }
                _ => {}
            }
        }
        module
    }

    /// `None` for a malformed one.
    fn entry(&self, kernel: &Function<'a>) -> Option<Entry> {
        let mut parameters = Vec::new();
        if let ["(", rest @ ..] = kernel.head {
            for parameter in until(rest, ")").split(|&token| token == ",").filter(|tokens| !tokens.is_empty())
            {
                parameters.push(declared(parameter).first()?.bytes?);
            }
        }
        let bounds = Bounds {
            threads: dimensions(kernel.head, ".reqntid"),
            most_threads: dimensions(kernel.head, ".maxntid"),
            cluster: dimensions(kernel.head, ".reqnctapercluster"),
        };
        Some(Entry {
            bounds,
            static_shared: self.static_shared(kernel),
            ..Entry::new(kernel.symbol, parameters)
        })
    }

    fn static_shared(&self, kernel: &Function<'a>) -> Option<u32> {
        let mut variables = Vec::new();
        let mut seen = HashSet::new();
        let mut unread = vec![kernel];
        let mut calls_through_pointer = false;
        while let Some(function) = unread.pop() {
            let own = function.shared_variables();
            for &token in function.body {
                calls_through_pointer |= token == ".callprototype" || token == ".calltargets";
                let name = token.split('.').next().unwrap_or(token);
                if !own.iter().any(|variable| variable.name == name) && seen.insert(name) {
                    variables.extend(self.shared.get(name).filter(|variable| variable.bytes != Some(0)));
                    unread.extend(self.functions.get(name));
                }
            }
            variables.extend(own);
        }

        let mut unreached = self.functions.values().filter(|function| !seen.contains(function.symbol));
        if calls_through_pointer && unreached.any(|function| self.has_shared_memory(function)) {
            return None;
        }
        variables.iter().try_fold(0, |end: u32, variable: &Variable<'_>| {
            end.checked_next_multiple_of(variable.alignment)?.checked_add(variable.bytes?)
        })
    }

    fn has_shared_memory(&self, function: &Function<'_>) -> bool {
        function.body.iter().any(|token| is_shared_space(token) || self.shared.contains_key(token))
    }
}

impl<'a> Function<'a> {
    /// Reads what follows `.entry` or `.func`, and gives the rest too. `None` if it is only declared.
    fn read(mut tokens: Tokens<'a>) -> Option<(Self, Tokens<'a>)> {
        // A function's attributes and results come before its name.
        while let [".attribute", "(", rest @ ..] | ["(", rest @ ..] = tokens {
            tokens = rest.get(closing(rest, "(", ")")? + 1..)?;
        }
        let (symbol, tokens) = tokens.split_first()?;

        let mut is_in_pragma = false;
        for (at, &token) in tokens.iter().enumerate() {
            match token {
                ".pragma" => is_in_pragma = true,
                ";" if is_in_pragma => is_in_pragma = false,
                ";" | ".entry" | ".func" => return None,
                "{" => {
                    let rest = &tokens[at + 1..];
                    let (body, after) = rest.split_at(closing(rest, "{", "}").unwrap_or(rest.len()));
                    return Some((Self { symbol, head: &tokens[..at], body }, after));
                }
                _ => {}
            }
        }
        None
    }

    fn shared_variables(&self) -> Vec<Variable<'a>> {
        let starts = (0..self.body.len()).filter(|&at| is_shared_space(self.body[at]));
        starts.flat_map(|at| declared(&self.body[at + 1..])).collect()
    }
}

fn is_shared_space(token: &str) -> bool {
    matches!(token, ".shared" | ".shared::cta")
}

/// The variables of `.align 8 .v2 .f32 a[4][2], b;`.
fn declared<'a>(tokens: Tokens<'a>) -> Vec<Variable<'a>> {
    let mut tokens = until(tokens, ";");
    let (mut alignment, mut lanes, mut lane_bytes) = (None, 1, None);
    while let [directive, rest @ ..] = tokens
        && directive.starts_with('.')
    {
        tokens = rest;
        match (*directive, rest) {
            (".align", [bytes, after @ ..]) => (alignment, tokens) = (number(bytes), after),
            (".v2", _) => lanes = 2,
            (".v4", _) => lanes = 4,
            (".v8", _) => lanes = 8,
            _ => lane_bytes = lane_bytes.or_else(|| bytes_of_type(directive)),
        }
    }

    let element = lane_bytes.map(|bytes| bytes * lanes);
    let alignment = alignment.or(element).unwrap_or(1);
    let mut variables = Vec::new();
    for variable in tokens.split(|&token| token == ",") {
        let [name, sizes @ ..] = variable else { continue };
        let bytes = element.zip(elements(sizes)).and_then(|(bytes, count)| bytes.checked_mul(count));
        variables.push(Variable { name, alignment, bytes });
    }
    variables
}

fn bytes_of_type(directive: &str) -> Option<u32> {
    match directive {
        ".f16x2" | ".bf16x2" => Some(4),
        ".bf16" => Some(2),
        ".texref" | ".samplerref" | ".surfref" => Some(8),
        _ => Some(directive[1..].strip_prefix(['b', 's', 'u', 'f'])?.parse::<u8>().ok()? as u32 / 8),
    }
}

/// Of `[4][2]`. Dynamic shared memory, which is `[]`, has none.
fn elements(sizes: Tokens<'_>) -> Option<u32> {
    match sizes {
        [] => Some(1),
        ["[", "]", ..] => Some(0),
        ["[", size, "]", rest @ ..] => number(size)?.checked_mul(elements(rest)?),
        _ => None,
    }
}

/// The one to three numbers after a directive.
fn dimensions(head: Tokens<'_>, directive: &str) -> Option<[u32; 3]> {
    let after = &head[head.iter().position(|&token| token == directive)? + 1..];
    let numbers = after.iter().filter(|&&token| token != ",").map_while(|token| number(token));
    let mut sizes = [1; 3];
    for (size, number) in sizes.iter_mut().zip(numbers) {
        *size = number;
    }
    Some(sizes)
}

/// As C writes it.
fn number(token: &str) -> Option<u32> {
    let (digits, radix) = match token.trim_end_matches('U') {
        text if text.starts_with("0x") || text.starts_with("0X") => (&text[2..], 16),
        text if text.starts_with("0b") || text.starts_with("0B") => (&text[2..], 2),
        text if text.starts_with('0') => (text, 8),
        text => (text, 10),
    };
    u32::from_str_radix(digits, radix).ok()
}

fn until<'a>(tokens: Tokens<'a>, end: &str) -> Tokens<'a> {
    &tokens[..tokens.iter().position(|&token| token == end).unwrap_or(tokens.len())]
}

/// Where a bracket that was opened just before `tokens` is closed.
fn closing(tokens: Tokens<'_>, open: &str, close: &str) -> Option<usize> {
    let mut depth = 1;
    tokens.iter().position(|&token| {
        depth += i32::from(token == open) - i32::from(token == close);
        depth == 0
    })
}

/// Words, directives and single marks, with no comment and no string. An instruction keeps its suffixes,
/// so that `ld.shared.u32` declares nothing.
fn tokens(mut text: &str) -> Vec<&str> {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '%');
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let rest = &text[first.len_utf8()..];
        if text.starts_with("//") {
            text = rest.split_once('\n').map_or("", |(_, after)| after);
        } else if let Some(comment) = text.strip_prefix("/*") {
            text = comment.split_once("*/").map_or("", |(_, after)| after);
        } else if first == '"' {
            text = rest.split_once(['"', '\n']).map_or("", |(_, after)| after);
        } else if first.is_whitespace() {
            text = rest;
        } else {
            let after = match first {
                '.' => rest.trim_start_matches(|c| is_in_word(c) || c == ':'),
                _ if is_in_word(first) => rest.trim_start_matches(|c| is_in_word(c) || c == '.'),
                _ => rest,
            };
            tokens.push(&text[..text.len() - after.len()]);
            text = after;
        }
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_read_as_compilers_and_people_write_them() {
        let text = r#"
            // .entry old(.param .u32 n) {
            .file 1 "src/*old//k.cu .entry x {"
            .visible .entry _ZN2ns1tIfEEvPT_c1P(
                .param .u64 .ptr .shared .align 1 a, /* a flag, (or not) */
                .param.u8 b,
                .param .align 8 .b8 c[0x38]
            ) .maxntid 256, 1, 1 .pragma "nounroll"; { ret; }
            .extern .entry elsewhere(.param .u32 n);
            .entry/**/f .pragma "a", "b"; .reqntid 8, 4 { { ret; } }"#;
        let [first, second] = &entries(text)[..] else { panic!("{:?}", entries(text)) };
        assert_eq!((&*first.name, &*first.parameters), ("ns::t<float>", &[8, 1, 56][..]));
        assert_eq!((first.static_shared, first.bounds.most_threads), (Some(0), Some([256, 1, 1])));
        assert_eq!((&*second.name, second.bounds.threads), ("f", Some([8, 4, 1])));
    }

    /// The sizes are those that `ptxas -v` prints, before it rounds them up to 16.
    #[test]
    fn static_shared_memory_is_counted_as_ptxas_counts_it() {
        let text = "
            .shared .align 4 .b8 table[1000];
            .shared .align 4 .b8 unused[20000];
            .extern .shared .align 16 .b8 dynamic[];
            .func (.param .b32 result) helper() { .shared .b8 own[200]; st.shared.u32 [table+4], r; call helper; }
            .entry idle() { .shared .b8 x[4000]; .shared .b8 y[40]; st.shared::cta.u32 [y], r; }
            .entry caller() { call (r), helper; }
            .entry aligned() { .shared .b8 x[1]; .shared .align 128 .b8 y[0x10]; .shared .v4 .f32 z[2][3], w; }
            .entry both() { .shared .b8 x[4]; mov.u32 r, table; st.shared.u32 [dynamic], r; }
            .entry shadow() { .shared .b8 table[8]; mov.u32 r, table; }
            .entry pointer() { p: .callprototype _ (); call r, p; }
            .entry formula() { .shared .b8 x[4 * 100]; }";
        let found: Vec<_> = entries(text).into_iter().map(|entry| entry.static_shared).collect();
        assert_eq!(found, [Some(4040), Some(1200), Some(256), Some(1004), Some(8), None, None]);
    }
}
