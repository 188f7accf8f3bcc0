//! What an opening marker asks for.

use crate::{
    base::{
        error::suggest,
        keyword::{Keyword, keywords},
    },
    stats::Metric,
};

keywords! {
    pub enum Key {
        Experiments = "experiments",
        Variants = "variants",
        Params = "params",
        Columns = "columns",
        Timeline = "timeline",
    }
}

keywords! {
    pub enum Timeline {
        Text = "text",
        Svg = "svg",
    }
}

/// An empty list of experiments, variants or params means all.
#[derive(Default)]
pub struct Request {
    pub paths: Vec<String>,
    pub experiments: Vec<String>,
    pub variants: Vec<String>,
    /// Each as `name=value`.
    pub params: Vec<String>,
    pub columns: Option<Vec<Metric>>,
    pub timeline: Option<Timeline>,
}

impl Request {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut request = Self::default();
        for word in words(text)? {
            let unquoted = word.replace('"', "");
            match unquoted.split_once('=') {
                Some((key, value)) if !word.starts_with('"') => {
                    request.set(keyword(key, "option")?, value)?
                }
                _ => request.paths.push(unquoted),
            }
        }
        if request.paths.is_empty() {
            return Err("the marker names no results".to_owned());
        }
        Ok(request)
    }

    fn set(&mut self, key: Key, value: &str) -> Result<(), String> {
        let items = value.split(',').filter(|item| !item.is_empty());
        match key {
            Key::Experiments => self.experiments.extend(items.map(str::to_owned)),
            Key::Variants => self.variants.extend(items.map(str::to_owned)),
            Key::Params => self.params.extend(items.map(str::to_owned)),
            Key::Columns => {
                let columns: Result<_, _> = items.map(|item| keyword(item, "column")).collect();
                self.columns = Some(columns?);
            }
            Key::Timeline => self.timeline = Some(keyword(value, "timeline")?),
        }
        Ok(())
    }
}

/// Splits at the spaces outside quotation marks, and keeps the marks.
fn words(text: &str) -> Result<Vec<&str>, String> {
    let mut words = Vec::new();
    let mut start = 0;
    let mut is_quoted = false;
    for (offset, c) in text.char_indices() {
        if c == '"' {
            is_quoted = !is_quoted;
        } else if c.is_whitespace() && !is_quoted {
            words.push(&text[start..offset]);
            start = offset + c.len_utf8();
        }
    }
    if is_quoted {
        return Err("a quotation mark has no partner".to_owned());
    }
    words.push(&text[start..]);
    words.retain(|word| !word.is_empty());
    Ok(words)
}

fn keyword<K: Keyword>(text: &str, noun: &str) -> Result<K, String> {
    K::from_word(text).ok_or_else(|| format!("there is no {noun} `{text}`; {}", suggest(text, K::words())))
}
