//! A saved trace's lines, read as docs/recorder.md describes them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The lines of a trace of one process, split into fields.
pub struct Lines {
    lines: Vec<Vec<String>>,
    /// What a `name` or a `site` line defines. A site is `PLACE | INSIDE`.
    meanings: HashMap<String, String>,
}

impl Lines {
    pub fn new(text: &str) -> Self {
        let lines: Vec<Vec<String>> =
            text.lines().map(|line| line.split(' ').map(str::to_owned).collect()).collect();
        let mut meanings = HashMap::from([("0".to_owned(), "-".to_owned())]);
        for fields in &lines {
            let meaning = match fields[0].as_str() {
                "name" => fields[2..].join(" "),
                "site" => format!("{} | {}", meanings[&fields[2]], meanings[&fields[3]]),
                _ => continue,
            };
            meanings.insert(fields[1].clone(), meaning);
        }
        Self { lines, meanings }
    }

    pub fn of(&self, kind: &str) -> Vec<&[String]> {
        self.lines.iter().filter(|fields| fields[0] == kind).map(Vec::as_slice).collect()
    }

    /// The numbers in one field of the lines of a kind.
    pub fn numbers(&self, kind: &str, field: usize) -> Vec<u64> {
        self.of(kind).iter().map(|fields| fields[field].parse().unwrap()).collect()
    }

    /// `FUNCTION at PLACE | INSIDE`, for each call.
    pub fn calls(&self) -> BTreeSet<String> {
        let describe =
            |fields: &&[String]| format!("{} at {}", self.meanings[&fields[5]], self.meanings[&fields[6]]);
        self.of("call").iter().map(describe).collect()
    }

    /// The milliseconds for each `STATE at PLACE | INSIDE`.
    pub fn seen(&self) -> BTreeMap<String, f64> {
        let mut times = BTreeMap::new();
        for fields in self.of("seen") {
            let what = format!("{} at {}", fields[5], self.meanings[&fields[4]]);
            *times.entry(what).or_default() += fields[2].parse::<f64>().unwrap() / 1e6;
        }
        times
    }

    #[track_caller]
    pub fn assert_calls(&self, wanted: &[&str]) {
        let calls = self.calls();
        for call in wanted {
            assert!(calls.contains(*call), "`{call}` is not among {calls:#?}");
        }
    }

    /// What starts with `what` was seen for at least so long.
    #[track_caller]
    pub fn assert_seen(&self, what: &str, milliseconds: f64) {
        let seen = self.seen();
        let time: f64 = seen.iter().filter(|(key, _)| key.starts_with(what)).map(|(_, time)| time).sum();
        assert!(time >= milliseconds, "`{what}` has {time} ms in {seen:#?}");
    }
}
