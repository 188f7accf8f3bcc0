//! The user's command, in which `{name}` stands for a param.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use crate::{
    base::error::{Error, Result, suggest},
    experiment::is_identifier,
};

#[derive(Clone)]
pub struct Template {
    /// There is at least one.
    words: Vec<String>,
    /// The names that are filled into a script too. Its other braces are its own.
    script_names: BTreeSet<String>,
}

/// A part of a word.
enum Piece<'a> {
    Text(&'a str),
    /// `{name}`
    Name(&'a str),
}

impl Template {
    /// `None` if there is no word.
    pub fn new(words: Vec<String>, script_names: BTreeSet<String>) -> Option<Self> {
        (!words.is_empty()).then_some(Self { words, script_names })
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.words
            .iter()
            .flat_map(|word| pieces(word))
            .any(|piece| matches!(piece, Piece::Name(n) if n == name))
    }

    /// An unknown name is a mistake, except in a script.
    pub fn fill(&self, params: &BTreeMap<String, String>) -> Result<Vec<String>> {
        let mut filled_words = Vec::new();
        for word in &self.words {
            let is_script = is_script(word);
            let mut filled = String::new();
            for piece in pieces(word) {
                match piece {
                    Piece::Text(text) => filled += text,
                    Piece::Name(name) => match params.get(name) {
                        Some(value) if !is_script || self.script_names.contains(name) => filled += value,
                        None if !is_script => return Err(unknown_name(name, params)),
                        _ => filled += &format!("{{{name}}}"),
                    },
                }
            }
            filled_words.push(filled);
        }
        Ok(filled_words)
    }

    /// Those of `params` that a script names, and that are not filled in there.
    pub fn left_in_scripts(&self, params: &BTreeMap<String, String>) -> Vec<&str> {
        let mut names = Vec::new();
        for piece in self.words.iter().filter(|word| is_script(word)).flat_map(|word| pieces(word)) {
            if let Piece::Name(name) = piece
                && params.contains_key(name)
                && !self.script_names.contains(name)
            {
                names.push(name);
            }
        }
        names
    }

    /// The words as a record may show them. An absolute path could name a user, so only its last part stays.
    pub fn shown(&self) -> Vec<String> {
        self.words.iter().map(|word| without_folder(word)).collect()
    }
}

/// Whether a word is code for a shell or an interpreter, which has braces of its own.
fn is_script(word: &str) -> bool {
    word.contains(|c: char| c.is_whitespace() || c == ';' || c == '(')
}

/// Whether a script has a variable of this name: `copy = 2`, or `for copy in`.
pub fn assigns(word: &str, name: &str) -> bool {
    word.match_indices(name).any(|(at, _)| {
        let (before, after) = (&word[..at], word[at + name.len()..].trim_start());
        let is_whole = !before.ends_with(|c: char| c.is_alphanumeric() || "_-".contains(c));
        let is_set = after.starts_with('=') && !after.starts_with("={");
        is_whole && (is_set || (before.ends_with("for ") && after.starts_with("in ")))
    })
}

fn unknown_name(name: &str, params: &BTreeMap<String, String>) -> Error {
    let help = suggest(name, params.keys().map(String::as_str));
    Error::Input(format!(
        "the command has {{{name}}}, and there is no such param; {help}\n\
         --set {name}=VALUE defines it, and {{{{{name}}}}} passes the braces on"
    ))
}

/// Braces around anything but a name are text, and so is a shell's `${name}`. `{{name}}` gives `{name}`.
fn pieces(word: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut done = 0;
    for (open, _) in word.match_indices('{') {
        let Some((name, after)) = word[open + 1..].split_once('}') else { break };
        let before = &word[done..open];
        if !is_identifier(name) || before.ends_with('$') {
            continue;
        }
        let end = word.len() - after.len();
        if let Some(before) = before.strip_suffix('{')
            && after.starts_with('}')
        {
            pieces.extend([Piece::Text(before), Piece::Text(&word[open..end])]);
            done = end + 1;
        } else {
            pieces.extend([Piece::Text(before), Piece::Name(name)]);
            done = end;
        }
    }
    pieces.push(Piece::Text(&word[done..]));
    pieces
}

/// Of `/a/b` or `--flag=/a/b`.
fn without_folder(word: &str) -> String {
    let (flag, value) = word.split_at(word.find("=/").map_or(0, |at| at + 1));
    match Path::new(value).file_name() {
        Some(name) if value.starts_with('/') => format!("{flag}{}", name.display()),
        _ => word.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(word: &str) -> Template {
        Template::new(vec![word.to_owned()], BTreeSet::from(["n".to_owned()])).unwrap()
    }

    #[test]
    fn only_names_of_params_are_filled_in() {
        let params = BTreeMap::from([("n".to_owned(), "8".to_owned()), ("unset".to_owned(), "1".to_owned())]);
        for (word, filled) in [
            ("--size={n}x{n}", "--size=8x8"),
            ("{{n}}{n}", "{n}8"),
            ("${n}", "${n}"),
            (r#"{"a":{"b":{n}}}"#, r#"{"a":{"b":8}}"#),
            ("print(f'{x} {n}')", "print(f'{x} 8')"),
            ("é{}{", "é{}{"),
            ("--batch={unset}", "--batch=1"),
            ("unset=64;print(f'{unset}')", "unset=64;print(f'{unset}')"),
            ("print(f'{{x}} {{n}} {{unset}}')", "print(f'{x} {n} {unset}')"),
        ] {
            assert_eq!(template(word).fill(&params).unwrap(), [filled]);
        }
        assert!(template("--size={m}").fill(&params).is_err());
    }

    #[test]
    fn a_record_shows_no_absolute_path() {
        for (word, shown) in
            [("/home/a/s.py", "s.py"), ("--in=/home/a/x", "--in=x"), ("src/s.py", "src/s.py")]
        {
            assert_eq!(template(word).shown(), [shown]);
        }
    }
}
