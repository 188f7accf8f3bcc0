//! The user's own headers: where the compiler looks for them, and those that a file includes.

use std::path::{Path, PathBuf};

use crate::{base::files, experiment::limits};

const INCLUDE_OPTIONS: [&str; 2] = ["--include-path", "-I"];

pub struct Header {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

/// The `options` of a kernel's file, taken apart.
pub struct Options {
    /// The file's own folder, and those of `-I`, which are found from it.
    pub folders: Vec<PathBuf>,
    pub others: Vec<String>,
}

impl Options {
    pub fn new(path: &Path, written: &[String]) -> Self {
        let own_folder = Path::new(".").join(path.parent().unwrap_or(path));
        let mut options = Self { folders: vec![own_folder.clone()], others: Vec::new() };
        let mut written = written.iter();
        while let Some(option) = written.next() {
            let Some(rest) = INCLUDE_OPTIONS.iter().find_map(|start| option.strip_prefix(start)) else {
                options.others.push(option.clone());
                continue;
            };
            let folder = match rest.trim_start_matches(['=', ' ']) {
                "" => written.next().map_or("", String::as_str),
                folder => folder,
            };
            options.folders.push(own_folder.join(folder));
        }
        options
    }
}

/// Those that `text` includes, and those that they include, whatever `#if` they are under.
pub fn headers(path: &Path, text: &str, folders: &[PathBuf]) -> Vec<Header> {
    let mut headers: Vec<Header> = Vec::new();
    let mut unread = included(path, text, folders);
    while let Some(path) = unread.pop() {
        if headers.iter().any(|header| header.path == path) {
            continue;
        }
        // The compiler reads a header itself, and takes any bytes in a comment.
        if let Ok(bytes) = files::read_bytes(&path, limits::KERNEL_FILE_BYTES) {
            unread.extend(included(&path, &String::from_utf8_lossy(&bytes), folders));
            headers.push(Header { path, bytes });
        }
    }
    headers
}

pub struct Include<'a> {
    pub name: &'a str,
    is_quoted: bool,
}

pub fn includes(text: &str) -> impl Iterator<Item = Include<'_>> {
    text.lines().filter_map(|line| {
        let operand = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
        let name = operand.split(['"', '<', '>']).nth(1)?;
        Some(Include { name, is_quoted: operand.trim_start().starts_with('"') })
    })
}

fn included(path: &Path, text: &str, folders: &[PathBuf]) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for Include { name, is_quoted } in includes(text) {
        let mut places = Vec::new();
        if is_quoted {
            places.push(path.with_file_name(name));
        }
        places.extend(folders.iter().map(|folder| folder.join(name)));
        found.extend(places.iter().find(|place| place.is_file()).and_then(|file| file.canonicalize().ok()));
    }
    found
}
