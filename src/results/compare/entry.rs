//! One case of one set.

use crate::{
    results::{CaseResult, Record},
    stats::{Metric, Summary},
    trace::Cause,
};

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub record: &'a Record,
    pub case: &'a CaseResult,
}

impl<'a> Entry<'a> {
    pub fn summary(self) -> Option<&'a Summary> {
        self.case.summary.as_ref()
    }

    pub(super) fn cause(self) -> Option<Cause> {
        Some(self.summary()?.cause)
    }

    pub(super) fn samples(self, metric: Metric) -> &'a [f64] {
        self.summary().and_then(|summary| summary.samples.get(&metric)).map_or(&[], Vec::as_slice)
    }

    /// Empty if there was only one run. Each trial of a program is a run.
    pub(super) fn run_medians(self, metric: Metric) -> &'a [f64] {
        if self.record.is_program {
            return self.samples(metric);
        }
        self.summary().and_then(|summary| summary.run_medians.get(&metric)).map_or(&[], Vec::as_slice)
    }
}
