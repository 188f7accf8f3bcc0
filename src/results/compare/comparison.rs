//! The table of cases by set, and judging each of its columns against the first.

use std::collections::{BTreeSet, HashSet};

use super::{
    align::align,
    cell::{Cell, Row},
    names::set_names,
    steps::{ProgramChange, StepGate},
};
use crate::{
    results::store::{ResultSet, Unread},
    stats::estimate,
};

/// The share by which a figure must move to count, where no tolerance is given.
const NOISE_BAND: f64 = 0.05;

pub struct Comparison<'a> {
    /// The first is the baseline.
    pub sets: &'a [ResultSet],
    /// A short name for each set.
    pub names: Vec<String>,
    pub rows: Vec<Row<'a>>,
    /// How much longer a span may become, if timing is gated.
    pub tolerance: Option<f64>,
    /// Where all the sets are traces, each later one against the first.
    pub programs: Vec<ProgramChange<'a>>,
    /// If it is on, it takes the place of the gate on verdicts.
    pub step_gate: StepGate,
    /// What was passed over in the search for the sets.
    pub unread: Vec<Unread>,
    /// For each set, the experiments that are not judged because only it or only the baseline has them.
    pub(super) left_out: Vec<BTreeSet<&'a str>>,
}

impl<'a> Comparison<'a> {
    pub fn new(sets: &'a [ResultSet], tolerance: Option<f64>) -> Self {
        Self::without(vec![BTreeSet::new(); sets.len()], sets, tolerance)
    }

    /// Judges each set only on the experiments that the baseline has too.
    pub fn of_common(sets: &'a [ResultSet], tolerance: Option<f64>) -> Self {
        let of_baseline = experiments(&sets[0]);
        let mut left_out = Vec::new();
        for set in sets {
            left_out.push(experiments(set).symmetric_difference(&of_baseline).copied().collect());
        }
        Self::without(left_out, sets, tolerance)
    }

    fn without(left_out: Vec<BTreeSet<&'a str>>, sets: &'a [ResultSet], tolerance: Option<f64>) -> Self {
        let mut rows = align(sets);
        for row in &mut rows {
            for (cell, left_out) in row.cells.iter_mut().zip(&left_out) {
                if left_out.contains(row.first.record.experiment.name.as_str()) {
                    *cell = Cell::absent();
                }
            }
        }
        rows.retain(|row| {
            let name = row.first.record.experiment.name.as_str();
            let is_shared = row.cells[1..].iter().any(|cell| cell.entry.is_some());
            is_shared || (row.base().is_some() && !is_left_out_of_all(&left_out, name))
        });

        let mut comparison = Self {
            sets,
            names: set_names(sets),
            rows,
            tolerance,
            programs: ProgramChange::all(sets),
            step_gate: StepGate::default(),
            unread: Vec::new(),
            left_out,
        };
        for set in 1..sets.len() {
            comparison.judge(set);
        }
        comparison
    }

    /// Lets the steps of traces decide, if the user asks anything of them.
    pub fn gate_steps(&mut self, no_new_syncs: bool) {
        if !self.programs.is_empty() {
            self.step_gate = StepGate { tolerance: self.tolerance, no_new_syncs };
        }
    }

    pub fn band(&self) -> f64 {
        self.tolerance.unwrap_or(NOISE_BAND)
    }

    pub fn column(&self, set: usize) -> impl Iterator<Item = &Cell<'a>> {
        self.rows.iter().map(move |row| &row.cells[set])
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &Cell<'a>> {
        self.rows.iter().flat_map(|row| &row.cells)
    }

    fn judge(&mut self, set: usize) {
        for row in &mut self.rows {
            if !self.left_out[set].contains(row.first.record.experiment.name.as_str()) {
                let base = row.base();
                row.cells[set].set_against(base);
            }
        }

        // Among many tests some come out significant by chance, so a set's are corrected together.
        let effects = self.rows.iter_mut().flat_map(|row| &mut row.cells[set].effects);
        let p_values: Vec<&mut f64> = effects.filter_map(|effect| effect.p.as_mut()).collect();
        let tests = p_values.len();
        estimate::correct(p_values);

        let band = self.band();
        for row in &mut self.rows {
            row.cells[set].judge(band, self.tolerance.is_some(), tests);
        }
    }
}

fn experiments(set: &ResultSet) -> HashSet<&str> {
    set.records.iter().map(|record| record.experiment.name.as_str()).collect()
}

/// Whether there are sets to judge, and none is judged on this experiment.
fn is_left_out_of_all(left_out: &[BTreeSet<&str>], experiment: &str) -> bool {
    left_out.len() > 1 && left_out[1..].iter().all(|names| names.contains(experiment))
}
