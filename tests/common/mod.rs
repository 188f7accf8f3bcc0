//! Running the real binary in a folder of its own, and reading what it printed.
#![allow(dead_code, reason = "each test binary compiles this module and uses a part of it")]

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    io::{Read, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_concbench");

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The text of a file of the repository.
#[track_caller]
pub fn committed(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(bytes).unwrap();
    zipped.finish().unwrap()
}

#[track_caller]
pub fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

/// A folder to work in. Names are paths from there.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Makes a folder of the repository readable under its last name, so that a command need not
    /// hold the repository's path, which may have spaces.
    pub fn linking(self, folder: &str) -> Self {
        let target = repository(folder);
        std::os::unix::fs::symlink(&target, self.0.path().join(target.file_name().unwrap())).unwrap();
        self
    }

    /// Any program, started in this folder. It sees no real GPU.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env("CUDA_VISIBLE_DEVICES", "-1")
            .env_remove("COLUMNS")
            .env_remove("CLICOLOR_FORCE");
        command
    }

    /// The binary with these arguments, which are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// The rows of a command that must succeed.
    #[track_caller]
    pub fn rows(&self, arguments: &str) -> Vec<Row> {
        self.run(&format!("{arguments} --format csv")).exits(0).rows()
    }

    /// Starts all of these commands before it waits for any. Each must succeed.
    #[track_caller]
    pub fn run_at_once(&self, commands: impl IntoIterator<Item = String>) {
        let children: Vec<_> = commands.into_iter().map(|line| start(&mut self.command(&line))).collect();
        for child in children {
            Ran::from(child).exits(0);
        }
    }
}

/// Starts a command in the background. `Ran::from` waits for it.
pub fn start(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

pub type Row = BTreeMap<String, String>;

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl From<Child> for Ran {
    fn from(child: Child) -> Self {
        child.wait_with_output().unwrap().into()
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code) && !self.err.contains("panicked"), "wanted {code}: {self:#?}");
        self
    }

    /// The text is on either stream. [`assert_has`] checks one.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.err.contains(text) || self.out.contains(text),
            "wanted {text:?}:\n{}\n{}",
            self.out,
            self.err
        );
        self
    }

    /// The input was refused: the reason is on stderr, and nothing is on stdout.
    #[track_caller]
    pub fn refuses(self, why: &str) -> Self {
        assert!(self.err.contains(why) && self.out.is_empty(), "wanted only {why:?}: {self:#?}");
        self.exits(2)
    }

    pub fn rows(&self) -> Vec<Row> {
        parse_rows(&self.out)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

/// The text with one space for each run of white space, so that wrapping and padding do not matter.
pub fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Each part is in the [`unwrapped`] text.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    let text = unwrapped(text);
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

#[track_caller]
pub fn assert_fits_a_terminal(text: &str) {
    assert_eq!(text.lines().find(|line| line.chars().count() > 100), None);
}

pub fn parse_rows(csv: &str) -> Vec<Row> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[track_caller]
pub fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

pub fn column<'a>(rows: &'a [Row], name: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[name].as_str()).collect()
}
