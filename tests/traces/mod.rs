//! What the tests of `analyze` and of its drafts share.

use std::{collections::HashMap, process::Output};

pub type Row = HashMap<String, String>;

pub fn fixture(name: &str) -> String {
    let extension = if name.starts_with("nsys") { "sqlite" } else { "json" };
    format!("{}/tests/traces/{name}.{extension}.gz", env!("CARGO_MANIFEST_DIR"))
}

fn concbench(args: &[&str]) -> Output {
    std::process::Command::new(env!("CARGO_BIN_EXE_concbench")).args(args).output().unwrap()
}

/// What a command that must succeed prints.
pub fn printed(args: &[&str]) -> String {
    let output = concbench(args);
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn assert_refused(args: &[&str], why: &str) {
    let output = concbench(args);
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{args:?}: {message}");
    assert!(message.contains(why) && output.stdout.is_empty(), "{args:?}: {message}");
}

pub fn rows(args: &[&str]) -> Vec<Row> {
    let text = printed(&[args, &["--format", "csv"]].concat());
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

pub fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

/// A file of this name and contents in `folder`.
pub fn write(folder: &tempfile::TempDir, name: &str, contents: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    path.to_str().unwrap().to_owned()
}
