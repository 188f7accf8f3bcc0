//! What the processes of one run have in common.

use crate::import::{
    messages::{Hidden, RecorderRefusal, RecorderWarning, Warning},
    recording::{RecorderFacts, Recording},
};
use std::collections::{BTreeMap, BTreeSet, HashSet};

#[derive(Default)]
pub struct Whole {
    pub(super) recording: Recording,
    pub(super) facts: RecorderFacts,
    pub(super) process_ids: HashSet<i64>,
    pub(super) hidden: BTreeSet<Hidden>,
    /// The number that each GPU has in the report, by its identity.
    pub(super) gpu_numbers: BTreeMap<u32, i64>,
    /// Why some of the program's work is missing.
    pub(super) problems: BTreeSet<String>,
    /// How many launches left no record of their work, when another profiler took it.
    pub(super) taken_launches: usize,
    /// The program runs a profiler of its own, which got nothing.
    pub(super) has_profiler: bool,
    pub(super) has_last_line: bool,
}

impl Whole {
    /// A GPU keeps the number that the first process to use it gave it, unless another GPU has that.
    pub(super) fn gpu_number(&mut self, identity: u32, ordinal: u32) -> i64 {
        if let Some(&number) = self.gpu_numbers.get(&identity) {
            return number;
        }
        let mut number = i64::from(ordinal);
        if self.recording.gpus.contains_key(&number) {
            number = self.recording.gpus.keys().next_back().map_or(0, |last| last + 1);
        }
        self.gpu_numbers.insert(identity, number);
        number
    }

    pub(super) fn warn(&mut self, warning: RecorderWarning) {
        self.recording.warnings.push(Warning::Recorder(warning));
    }

    pub(super) fn finish(mut self) -> Result<Recording, RecorderRefusal> {
        let launches = self.taken_launches;
        // What is left is then only the start-up, and would be taken for the program.
        if launches > self.recording.ops.len() {
            return Err(RecorderRefusal::OtherProfiler { launches });
        }
        if self.recording.ops.is_empty()
            && self.recording.damaged_records + self.recording.mistimed_records == 0
        {
            return Err(self.why_no_work());
        }

        if launches > 0 {
            self.warn(RecorderWarning::OtherProfiler { launches });
        } else if self.has_profiler {
            self.warn(RecorderWarning::ProfilerShutOut);
        }
        for problem in std::mem::take(&mut self.problems) {
            self.warn(RecorderWarning::Unrecorded { problem });
        }
        for hidden in std::mem::take(&mut self.hidden) {
            self.warn(RecorderWarning::Hidden(hidden));
        }
        if !self.has_last_line {
            self.warn(RecorderWarning::CutOff);
        }
        self.recording.recorder = Some(self.facts);
        Ok(self.recording)
    }

    pub(super) fn why_no_work(&self) -> RecorderRefusal {
        match self.problems.first() {
            Some(problem) => RecorderRefusal::Problem(problem.clone()),
            None if !self.has_last_line => RecorderRefusal::CutOff,
            None if self.process_ids.is_empty() => RecorderRefusal::NoCuda,
            None => RecorderRefusal::NoWork,
        }
    }
}
