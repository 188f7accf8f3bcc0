//! What the sets are called, and what differs between them besides their results.

use std::{collections::BTreeMap, path::Path};

use super::Comparison;
use crate::record::{Record, store::ResultSet};

/// The end of each set's path: as little as tells them apart, so that it names no user.
pub fn names(sets: &[ResultSet]) -> Vec<String> {
    let parts = |path: &Path| {
        let path =
            if path.file_name().is_some() { None } else { path.canonicalize().ok() }.unwrap_or(path.into());
        path.iter().rev().map(|part| part.to_string_lossy().into_owned()).collect()
    };
    let paths: Vec<Vec<String>> = sets.iter().map(|set| parts(&set.folder)).collect();
    let name = |(index, path): (usize, &Vec<String>)| {
        let shared = |other: &Vec<String>| path.iter().zip(other).take_while(|(a, b)| a == b).count();
        let needed = paths.iter().filter(|other| *other != path).map(shared).max().unwrap_or(0) + 1;
        let name = path.iter().take(needed).rev().cloned().collect::<Vec<_>>().join("/");
        match paths[..index].iter().filter(|other| *other == path).count() {
            0 => name,
            earlier => format!("{name} ({})", earlier + 1),
        }
    };
    paths.iter().enumerate().map(name).collect()
}

/// Something that is not the same in some sets as in the baseline.
pub struct Note {
    pub text: String,
    pub sets: Vec<usize>,
}

fn facts(record: &Record) -> BTreeMap<String, String> {
    let provenance = &record.provenance;
    let number = |value: Option<u32>, unit| value.map(|value| format!("{value}{unit}"));
    let facts = [
        ("origin", Some(record.origin.to_string())),
        ("GPU", Some(provenance.device.clone())),
        ("SM count", number(provenance.sms, "")),
        ("driver", provenance.driver.clone()),
        ("CUDA", provenance.cuda.clone()),
        ("SM clock", number(provenance.sm_clock_mhz, " MHz")),
        ("memory clock", number(provenance.memory_clock_mhz, " MHz")),
        ("concbench", Some(provenance.tool_version.clone())),
    ];
    let known = facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    known.chain(provenance.variables.clone()).collect()
}

fn differences(base: &Record, new: &Record) -> Vec<String> {
    let (before, after) = (facts(base), facts(new));
    let differing = |name: &String| {
        let [before, after] = [&before, &after].map(|facts| facts.get(name).map_or("none", String::as_str));
        (before != after).then(|| format!("{name}: {before} → {after}"))
    };
    let mut all: Vec<_> = before.keys().chain(after.keys()).filter_map(differing).collect();
    if base.origin != new.origin {
        all.push(format!(
            "{} results stand beside {} ones: they are not like for like",
            new.origin, base.origin
        ));
    }
    if base.experiment.name == new.experiment.name && base.experiment.text != new.experiment.text {
        all.push(format!("the experiment's text changed: {}", new.experiment.name));
    }
    all
}

impl Comparison<'_> {
    /// Each record against the baseline's record of that experiment, or else against its first.
    pub fn notes(&self) -> Vec<Note> {
        let mut notes: Vec<Note> = Vec::new();
        for (set, record) in
            self.sets.iter().enumerate().flat_map(|(set, x)| x.records.iter().map(move |x| (set, x)))
        {
            let name = &record.experiment.name;
            let bases = &self.sets[0].records;
            let base = bases.iter().find(|base| base.experiment.name == *name).or(bases.first());
            let mut texts = base.map_or(Vec::new(), |base| differences(base, record));
            if record.cases.len() < record.planned_cases {
                texts.push(format!(
                    "{name} was stopped after {} of {} cases",
                    record.cases.len(),
                    record.planned_cases
                ));
            }
            if record.cases.iter().any(|case| !case.warnings.is_empty()) {
                texts.push("some cases carry warnings: see each set's own results".to_owned());
            }
            for text in texts {
                match notes.iter_mut().find(|note| note.text == text) {
                    Some(note) if note.sets.last() == Some(&set) => {}
                    Some(note) => note.sets.push(set),
                    None => notes.push(Note { text, sets: vec![set] }),
                }
            }
        }
        notes
    }
}
