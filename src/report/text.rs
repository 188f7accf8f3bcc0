//! Small helpers for text, in any format.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
};

/// File systems allow 255 bytes, and a number and an extension must fit too.
const LONGEST_STEM: usize = 120;

/// Whether a terminal would obey this character, or XML refuse it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// One line, with spaces in place of unprintable characters.
pub fn clean(text: &str) -> String {
    text.replace(is_unprintable, " ")
}

/// Cuts text to `most` characters, with a mark if anything is lost.
pub fn shorten(text: &str, most: usize) -> String {
    if text.chars().count() <= most {
        text.to_owned()
    } else {
        text.chars().take(most - 1).chain(['…']).collect()
    }
}

/// The same, where the end tells as much as the beginning.
pub fn shorten_middle(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.to_owned();
    }
    let head = (most - 1) / 2;
    let tail = text.chars().skip(length - (most - 1 - head));
    text.chars().take(head).chain(['…']).chain(tail).collect()
}

/// `gpu0, gpu1, gpu2, gpu3 and 60 more`.
pub fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    const MOST: usize = 4;
    let more = names.len().saturating_sub(MOST);
    let first = names.take(MOST).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{first} and {more} more") } else { first }
}

/// Each value once, in order of appearance.
pub fn distinct<T: Clone + Eq + Hash>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    let mut kept = Vec::new();
    for value in values {
        if seen.insert(value.clone()) {
            kept.push(value);
        }
    }
    kept
}

/// Gives names that are safe in a path or a link, and that differ from each other.
#[derive(Default)]
pub struct Slugs {
    /// In small letters, since some file systems ignore case.
    taken: HashSet<String>,
    /// How many names each stem has tried.
    tries: HashMap<String, usize>,
}

impl Slugs {
    pub fn unique(&mut self, text: &str) -> String {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let mut stem = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        stem.truncate(LONGEST_STEM);
        let stem = if stem.is_empty() { "unnamed" } else { &stem };

        let tries = self.tries.entry(stem.to_ascii_lowercase()).or_default();
        loop {
            *tries += 1;
            let name = if *tries == 1 { stem.to_owned() } else { format!("{stem}-{tries}") };
            if self.taken.insert(name.to_ascii_lowercase()) {
                return name;
            }
        }
    }
}
