//! Names that are one place: ranges that a program numbers, as in `step 17`, and the frames of one line.

use std::collections::BTreeMap;

use crate::{
    base::ids::IdVec,
    trace::{NameId, Trace},
};

/// This many names that differ only in a last number are repeats of one.
const FEWEST_NUMBERED: usize = 3;

pub fn merge_numbered(trace: &mut Trace) {
    let mut is_place = IdVec::<NameId, bool>::filled(false, trace.names.len());
    for place in trace.calls.iter().filter_map(|call| call.place) {
        is_place[place] = true;
    }
    let mut by_stem = BTreeMap::<String, Vec<NameId>>::new();
    for (id, name) in trace.names.with_ids().filter(|&(id, _)| is_place[id]) {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        // A number after a colon is a line.
        if stem.len() < name.len() && !stem.ends_with(':') {
            by_stem.entry(stem.to_owned()).or_default().push(id);
        }
    }

    let mut merged: IdVec<NameId, NameId> = trace.names.ids().collect();
    for (stem, places) in by_stem.into_iter().filter(|(_, places)| places.len() >= FEWEST_NUMBERED) {
        let name = trace.names.push(format!("{stem}N"));
        places.into_iter().for_each(|place| merged[place] = name);
    }
    for call in &mut trace.calls {
        call.place = call.place.map(|place| merged[place]);
    }
}

/// Python runs a generator or a lambda in a frame of its own, which has the line and no function.
pub fn merge_frames_of_a_line(trace: &mut Trace) {
    let with_function =
        trace.names.with_ids().filter_map(|(id, name)| Some((name.split_once(" in ")?.0, id)));
    let with_function: BTreeMap<&str, NameId> =
        with_function.filter(|(line, _)| line.contains(".py:")).collect();
    if with_function.is_empty() {
        return;
    }
    let merged: IdVec<NameId, NameId> = trace
        .names
        .with_ids()
        .map(|(id, name)| with_function.get(name.as_str()).copied().unwrap_or(id))
        .collect();
    let calls = trace.calls.iter_mut().map(|call| &mut call.place);
    let ops = trace.ops.iter_mut().map(|op| &mut op.place);
    for place in calls.chain(ops).chain(trace.host_times.iter_mut().map(|time| &mut time.place)) {
        *place = place.map(|place| merged[place]);
    }
}
