//! The kinds of output, and how concbench knows its own earlier file of each.
//!
//! A mark must outlast changes to what follows it, and a released mark is known for good:
//! `tests/formats` keeps a sample of each.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use flate2::read::MultiGzDecoder;
use serde_json::{Map, Value};

use super::read::{GZIP, decode_lossy};
use crate::base::units::MIB;

/// What a page names as its `generator`.
pub const GENERATOR: &str = "concbench";
/// A draft's first line.
pub const DRAFT_MARK: &str = "# Drafted by `concbench analyze`.";
/// How a recording begins, before its version.
pub const RECORDING_MARK: &str = "concbench-trace";

/// Pages and drafts of version 0.1.0 have no mark, and begin with these.
const UNMARKED_PAGE: &str = "<!DOCTYPE html><html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" \
    content=\"width=device-width, initial-scale=1\"><meta http-equiv=\"Content-Security-Policy\" \
    content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\"><link rel=\"icon\" href=\"data:,\">\
    <title>concbench: ";
const UNMARKED_DRAFT: &str = "title = \"A profiler trace, mimicked";

/// A picture can take no mark, since `cite --check` compares its bytes. That also keeps these the same.
const PICTURE_HEAD: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="800" height=""#;
const PICTURE_PAPER: &str = r#"<rect class="paper" width="100%" height="100%"/>"#;
const CHROME_HEAD: &str = r#"{"displayTimeUnit":"ns","otherData":{"experiment":"#;
const JUNIT_HEAD: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"concbench\">";
const RECORD_KEY: &str = r#""concbench_format""#;
/// How a benchmark's name ends, but for the ` #2` of one that came before.
const BENCHMARK_ENDINGS: [&str; 3] = [", measured)", ", predicted)", ", imported)"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Page,
    Picture,
    ChromeTrace,
    Junit,
    GithubBenchmarks,
    BencherBenchmarks,
    Draft,
    Recording,
    Record,
    /// It is a measurement, and nothing says to overwrite it. So it replaces only an empty file.
    Profile,
}

impl Kind {
    /// Whether the file is one of these that concbench wrote, gzipped or not.
    pub fn is_in(self, path: &Path) -> io::Result<bool> {
        let mut bytes = Vec::new();
        File::open(path)?.take(self.searched_bytes()).read_to_end(&mut bytes)?;
        Ok(self.recognizes(&bytes))
    }

    pub fn recognizes(self, bytes: &[u8]) -> bool {
        let mut head = Vec::new();
        let reader: Box<dyn Read> =
            if bytes.starts_with(GZIP) { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
        // What comes out before an error is enough to know it by.
        let _ = reader.take(self.searched_bytes()).read_to_end(&mut head);
        self.marks(&decode_lossy(&head))
    }

    fn searched_bytes(self) -> u64 {
        // A tool may have sorted a record's keys, and every benchmark of a file is looked at.
        let has_no_head = matches!(self, Self::Record | Self::GithubBenchmarks | Self::BencherBenchmarks);
        if has_no_head { 64 * MIB } else { MIB }
    }

    fn marks(self, text: &str) -> bool {
        match self {
            Self::Page => is_page(text),
            Self::Picture => text.starts_with(PICTURE_HEAD) && text.contains(PICTURE_PAPER),
            Self::ChromeTrace => text.starts_with(CHROME_HEAD),
            Self::Junit => text.starts_with(JUNIT_HEAD),
            Self::GithubBenchmarks => serde_json::from_str(text).is_ok_and(|all: Vec<Value>| {
                all.iter()
                    .all(|entry| entry["unit"] == "us" && entry["name"].as_str().is_some_and(is_benchmark))
            }),
            Self::BencherBenchmarks => serde_json::from_str(text).is_ok_and(|all: Map<String, Value>| {
                all.iter().all(|(name, measures)| is_benchmark(name) && measures["latency"].is_object())
            }),
            Self::Draft => text.starts_with(DRAFT_MARK) || text.starts_with(UNMARKED_DRAFT),
            Self::Recording => is_recording(text),
            Self::Record => text.trim_start().starts_with('{') && text.contains(RECORD_KEY),
            Self::Profile => false,
        }
    }

    /// Why a file that is not of this kind is kept, in words that follow its name.
    pub(super) fn why_kept(self) -> &'static str {
        match self {
            Self::Page => "is not a page that concbench wrote",
            Self::Picture => "is not a picture that concbench wrote",
            Self::ChromeTrace => "is not a timeline that concbench wrote",
            Self::Junit => "is not a JUnit file that concbench wrote",
            Self::GithubBenchmarks => "is not a file that concbench wrote for github-action-benchmark",
            Self::BencherBenchmarks => "is not a file that concbench wrote for Bencher",
            Self::Draft => "is not a draft that concbench wrote",
            Self::Recording => "is not a recording that concbench wrote",
            Self::Record => "is not a result that concbench wrote",
            Self::Profile => "exists",
        }
    }
}

/// Another page may quote the mark, or hold one of ours in its body.
fn is_page(text: &str) -> bool {
    let mark = format!(r#"<meta name="generator" content="{GENERATOR}">"#);
    let before_body = text.split("<body").next().unwrap_or_default();
    text.starts_with(UNMARKED_PAGE) || (text.starts_with("<!DOCTYPE html>") && before_body.contains(&mark))
}

fn is_recording(text: &str) -> bool {
    let version = text.lines().next().and_then(|line| line.strip_prefix(RECORDING_MARK));
    version.is_some_and(|version| version.trim().parse::<u32>().is_ok())
}

/// `mps/alone (NVIDIA H200, measured)`. The trackers' formats have no room for a mark.
fn is_benchmark(name: &str) -> bool {
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches(" #");
    name.contains('/') && BENCHMARK_ENDINGS.iter().any(|ending| name.ends_with(ending))
}
