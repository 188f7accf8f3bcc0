//! Embeds every file of `experiments/`, so that adding one takes no Rust.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=experiments");
    let mut names = Vec::new();
    for entry in fs::read_dir("experiments")? {
        let file = entry?.file_name();
        names.extend(file.to_string_lossy().strip_suffix(".toml").map(str::to_owned));
    }
    names.sort();
    let entries: String = names
        .iter()
        .map(|name| {
            let file = format!("/experiments/{name}.toml");
            format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {file:?}))),\n")
        })
        .collect();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("catalogue.rs"), format!("&[\n{entries}]"))
}
