//! TOML values that remember where they were written.

use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

use super::{
    expr::Value,
    keys::Key,
    source::{Checked, Span, WHOLE_FILE, problem},
};
use crate::base::error::suggest;

/// The help for a `steps` that was written below a table, and so became one of its keys.
pub const MOVE_STEPS_UP: &str =
    "in TOML a key belongs to the last [table] above it: move `steps` above the first one";

#[derive(Debug, Clone)]
pub struct Node {
    pub span: Span,
    pub data: Data,
}

#[derive(Debug, Clone)]
pub enum Data {
    Scalar(Value),
    List(Vec<Node>),
    Table(Vec<Entry>),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub node: Node,
}

/// A single value as written, which may be an expression.
#[derive(Debug, Clone)]
pub struct Field {
    pub key: String,
    pub value: Value,
    pub span: Span,
}

/// The single values of one table.
#[derive(Debug, Clone)]
pub struct Fields {
    pub span: Span,
    pub list: Vec<Field>,
}

/// A table under `[streams]`, `[buffers]` or `[kernels]`.
#[derive(Debug)]
pub struct Definition {
    pub name: String,
    pub fields: Fields,
    /// The keys that hold lists.
    pub lists: Vec<Entry>,
}

impl Definition {
    pub fn list(&self, key: &str) -> Option<&Node> {
        self.lists.iter().find(|entry| entry.key == key).map(|entry| &entry.node)
    }

    pub fn required(&self, key: &str, example: &str) -> Checked<&Field> {
        let Some(field) = self.fields.get(key) else {
            let message = format!("`{}` has no `{key}`", self.name);
            return problem(&self.fields.span, message, format!("add `{key} = {example}`"));
        };
        Ok(field)
    }

    /// The items under a key that holds a list, if it is there.
    pub fn items(&self, key: &str) -> &[Node] {
        self.list(key).and_then(|list| list.list(key).ok()).unwrap_or_default()
    }

    /// Where `key` is written, or else where the table is.
    pub fn span_of(&self, key: &str) -> &Span {
        self.list(key).map_or(self.fields.span_of(key), |list| &list.span)
    }

    /// Each of its keys, and where its value is.
    pub fn keys(&self) -> impl Iterator<Item = (&str, &Span)> {
        let single = self.fields.list.iter().map(|field| (field.key.as_str(), &field.span));
        single.chain(self.lists.iter().map(|entry| (entry.key.as_str(), &entry.node.span)))
    }
}

impl Fields {
    /// Where `key` is written, or else where the table is.
    pub fn span_of(&self, key: &str) -> &Span {
        self.get(key).map_or(&self.span, |field| &field.span)
    }

    pub fn get(&self, key: &str) -> Option<&Field> {
        self.list.iter().find(|field| field.key == key)
    }
}

pub fn parse(text: &str) -> Checked<Node> {
    let error = match DeTable::parse(text) {
        Ok(table) => return convert(&DeValue::Table(table.into_inner()), WHOLE_FILE),
        Err(error) => error,
    };

    let span = error.span().unwrap_or(WHOLE_FILE);
    let offset = error.span().map_or(text.len(), |span| span.start);
    if is_too_deep(text, offset) {
        return problem(&span, "the nesting is over the limit", "use fewer levels");
    }
    let line = text.lines().nth(text.as_bytes()[..offset].iter().filter(|&&byte| byte == b'\n').count());
    problem(&span, format!("not valid TOML: {}", error.message()), syntax_help(line.unwrap_or_default()))
}

/// What a line picks up when it is copied from a web page is hard to see.
fn syntax_help(line: &str) -> &'static str {
    if line.starts_with("```") {
        "remove the Markdown fence around the file"
    } else if line.contains('\u{a0}') {
        "this line has a no-break space: type a plain one"
    } else if line.contains(['“', '”', '‘', '’']) {
        "this line has curly quotes: type straight ones"
    } else {
        "text and values with units go in quotes: \"2ms\""
    }
}

fn convert(value: &DeValue<'_>, span: Span) -> Checked<Node> {
    let data = match value {
        DeValue::String(text) => Data::Scalar(Value::Text(text.as_ref().into())),
        DeValue::Boolean(flag) => Data::Scalar(Value::Flag(*flag)),
        DeValue::Integer(written) => {
            let parsed = i64::from_str_radix(written.as_str(), written.radix()).ok();
            number(parsed.map(|n| n as f64), &span)?
        }
        DeValue::Float(written) => number(written.as_str().parse().ok(), &span)?,
        DeValue::Datetime(_) => return problem(&span, "a date has no meaning here", "put it in quotes"),
        DeValue::Array(items) => {
            let mut nodes = Vec::new();
            for item in items.iter() {
                nodes.push(convert(item.get_ref(), item.span())?);
            }
            Data::List(nodes)
        }
        DeValue::Table(table) => {
            let mut entries = Vec::new();
            for (key, item) in table {
                let node = convert(item.get_ref(), item.span())?;
                entries.push(Entry { key: key.get_ref().to_string(), key_span: key.span(), node });
            }
            Data::Table(entries)
        }
    };
    Ok(Node { span, data })
}

fn number(parsed: Option<f64>, span: &Span) -> Checked<Data> {
    match parsed {
        Some(n) if n.is_finite() => Ok(Data::Scalar(Value::Number(n))),
        _ => problem(span, "this number is past the limit of what can be read", "write a smaller one"),
    }
}

fn has_key(keys: &[Key], name: &str) -> bool {
    keys.iter().any(|key| key.name == name)
}

impl Entry {
    pub fn field(&self) -> Checked<Field> {
        self.node.field(&self.key)
    }
}

impl Node {
    pub fn field(&self, key: &str) -> Checked<Field> {
        match &self.data {
            Data::Scalar(value) => {
                Ok(Field { key: key.to_owned(), value: value.clone(), span: self.span.clone() })
            }
            _ => problem(&self.span, format!("`{key}` takes one value"), "for several values, use [sweep]"),
        }
    }

    pub fn text(&self, key: &str) -> Checked<String> {
        match &self.data {
            Data::Scalar(Value::Text(text)) => Ok(text.trim().to_owned()),
            _ => problem(&self.span, format!("`{key}` takes text"), "put it in quotes"),
        }
    }

    pub fn list(&self, key: &str) -> Checked<&[Node]> {
        match &self.data {
            Data::List(items) => Ok(items),
            _ => problem(&self.span, format!("`{key}` takes a list"), format!("write `{key} = [ … ]`")),
        }
    }

    pub fn entries(&self, what: &str) -> Checked<&[Entry]> {
        match &self.data {
            Data::Table(entries) => Ok(entries),
            _ => problem(&self.span, format!("{what} must be a table"), "write `{ key = value }`"),
        }
    }

    /// The entries of a table that may have only `keys`.
    pub fn known_entries(&self, what: &str, keys: &[Key]) -> Checked<&[Entry]> {
        let entries = self.entries(what)?;
        let Some(odd) = entries.iter().find(|entry| !has_key(keys, &entry.key)) else {
            return Ok(entries);
        };

        // In a table that takes `when`, such as a step, `steps` was more likely put there on purpose.
        let help = if odd.key == "steps" && !has_key(keys, "when") {
            MOVE_STEPS_UP.to_owned()
        } else {
            suggest(&odd.key, keys.iter().map(|key| key.name)).to_string()
        };
        problem(&odd.key_span, format!("unknown key `{}` in {what}", odd.key), help)
    }

    /// The values of a table that may have only `keys`, apart from its `steps`.
    pub fn fields(&self, what: &str, keys: &[Key]) -> Checked<Fields> {
        let mut list = Vec::new();
        for entry in self.known_entries(what, keys)? {
            if entry.key != "steps" {
                list.push(entry.field()?);
            }
        }
        Ok(Fields { span: self.span.clone(), list })
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let Data::Table(entries) = &self.data else { return None };
        entries.iter().find(|entry| entry.key == key).map(|entry| &entry.node)
    }
}

/// The library reads this many brackets within brackets, and this many parts of a dotted key.
const MOST_LEVELS: usize = 80;

/// Whether what begins at or before the byte `offset` is nested past what the library reads. It has one error
/// for that and for what is not TOML.
fn is_too_deep(text: &str, offset: usize) -> bool {
    let mut open_brackets = 0_usize;
    let mut key_parts = 1;
    for token in toml_parser::Source::new(text).lex() {
        if token.span().start() > offset {
            break;
        }
        match token.kind() {
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => open_brackets += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                open_brackets = open_brackets.saturating_sub(1);
            }
            TokenKind::Dot => key_parts += 1,
            TokenKind::Equals | TokenKind::Comma | TokenKind::Newline => key_parts = 1,
            _ => {}
        }
        if open_brackets > MOST_LEVELS || key_parts > MOST_LEVELS {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_deep_is_what_the_library_refuses() {
        for levels in [MOST_LEVELS, MOST_LEVELS + 1] {
            let lists = format!("a = {}{}", "[".repeat(levels), "]".repeat(levels));
            let dotted = format!("{} = 1", vec!["a"; levels].join("."));
            let quoted = format!("a = '{0}' # {0}", "[.".repeat(levels));
            for text in [lists, dotted, quoted] {
                assert_eq!(
                    is_too_deep(&text, text.len()),
                    toml::de::DeTable::parse(&text).is_err(),
                    "{text}"
                );
            }
        }
    }
}
