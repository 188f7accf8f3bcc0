//! The part of a recording to analyze.

use std::collections::{HashMap, HashSet};

use crate::{
    base::{error::suggest, units::Ns},
    import::{
        messages::{Note, Refusal},
        recording::{NamedRange, RawNames},
    },
    trace::intervals::{Interval, hull},
};

#[derive(Debug, Clone, Default)]
pub struct Window {
    /// The work that starts between these times, counted from the first work in the file.
    pub from: Option<Ns>,
    pub to: Option<Ns>,
    /// The work that was issued during a range of this name, and which of those, from 1.
    pub range: Option<(String, usize)>,
}

/// A window, placed in one recording.
pub struct Selection<'a> {
    pub window: &'a Window,
    /// When the recording's first work starts.
    pub origin: Ns,
    range: Option<ChosenRange>,
}

struct ChosenRange {
    /// When each process was in it.
    times: HashMap<i64, Interval>,
    /// How often the process that has it most often has it.
    occurrences: usize,
}

impl Window {
    /// Whether the user chose none.
    pub fn is_open(&self) -> bool {
        self.from.is_none() && self.to.is_none() && self.range.is_none()
    }

    /// `ranges` are in time order.
    pub(super) fn select(
        &self,
        origin: Ns,
        ranges: &[NamedRange],
        names: &RawNames,
    ) -> Result<Selection<'_>, Refusal> {
        let range = match &self.range {
            Some((name, occurrence)) => Some(choose_range(name, *occurrence, ranges, names)?),
            None => None,
        };
        Ok(Selection { window: self, origin, range })
    }
}

impl Selection<'_> {
    /// Whether work is in the window, by when its process issued it and when it started.
    pub fn contains(&self, process: i64, issued: Ns, start: Ns) -> bool {
        let Window { from, to, .. } = *self.window;
        let start = start - self.origin;
        if from.is_some_and(|from| start < from) || to.is_some_and(|to| start >= to) {
            return false;
        }

        let Some(range) = &self.range else { return true };
        range.times.get(&process).is_some_and(|&(opened, closed)| (opened..=closed).contains(&issued))
    }

    /// From when the first process entered the chosen range until the last left it.
    pub fn range_time(&self) -> Option<Interval> {
        Some(hull(self.range.as_ref()?.times.values().copied()))
    }

    /// Says which occurrence of the range this is, if there are others.
    pub fn note(&self) -> Option<Note> {
        let (name, chosen) = self.window.range.as_ref()?;
        let of = self.range.as_ref()?.occurrences;
        (of > 1).then(|| Note::Occurrence { range: name.clone(), chosen: *chosen, of })
    }
}

fn choose_range(
    name: &str,
    occurrence: usize,
    ranges: &[NamedRange],
    names: &RawNames,
) -> Result<ChosenRange, Refusal> {
    let mut seen_by_process = HashMap::<i64, usize>::new();
    let mut times = HashMap::new();
    for range in ranges.iter().filter(|range| names[range.name] == name) {
        let seen = seen_by_process.entry(range.thread.process).or_default();
        *seen += 1;
        if *seen == occurrence {
            times.insert(range.thread.process, range.time);
        }
    }

    let Some(occurrences) = seen_by_process.into_values().max() else {
        let suggestion = suggest(name, names_longest_first(ranges, names));
        return Err(Refusal::NoSuchRange { name: name.to_owned(), suggestion });
    };
    if occurrence > occurrences {
        return Err(Refusal::TooFewOccurrences { name: name.to_owned(), occurrences });
    }
    Ok(ChosenRange { times, occurrences })
}

/// A list of choices is cut short, and a long range is the likelier to be wanted.
fn names_longest_first<'a>(ranges: &[NamedRange], names: &'a RawNames) -> Vec<&'a str> {
    let mut longest_first: Vec<&NamedRange> = ranges.iter().collect();
    longest_first.sort_by_key(|range| range.time.0.saturating_sub(range.time.1));

    let mut seen = HashSet::new();
    let mut distinct = Vec::new();
    for range in longest_first {
        if seen.insert(range.name) {
            distinct.push(names[range.name].as_str());
        }
    }
    distinct
}
