//! Things to take away: an experiment from a trace, and a CUDA program from an experiment.

pub mod draft;
mod fold;
pub mod repro;

/// A name with only what an identifier may hold, in TOML and in C++.
fn identifier(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").chars().take(48).collect()
}
