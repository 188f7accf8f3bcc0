//! Result sets side by side, each judged against the first. No I/O.

mod change;
pub mod context;
mod effect;

use std::collections::HashMap;

pub use change::Change;
pub use effect::{Effect, Shift};

use crate::{
    analysis::{Metric, Summary, stats},
    experiment::expr::canonical,
    record::{CaseResult, Origin, Record, store::ResultSet},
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
}

/// One case, with a cell for each set.
pub struct Row<'a> {
    /// Where it first appears.
    pub first: Entry<'a>,
    pub cells: Vec<Cell<'a>>,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub record: &'a Record,
    pub case: &'a CaseResult,
}

#[derive(Clone)]
pub struct Cell<'a> {
    pub entry: Option<Entry<'a>>,
    pub change: Change,
    /// Of the span, and then of the experiment's own columns.
    pub effects: Vec<Effect>,
    /// Whether this fails the gate.
    pub is_alarm: bool,
    /// Whether the gate can neither pass nor fail it.
    pub is_undecided: bool,
}

impl<'a> Entry<'a> {
    pub fn summary(self) -> Option<&'a Summary> {
        self.case.summary.as_ref()
    }
}

impl Cell<'_> {
    pub fn span(&self) -> Option<&Effect> {
        self.effects.iter().find(|effect| effect.metric == Metric::Span)
    }

    pub fn moved(&self) -> impl Iterator<Item = &Effect> {
        self.effects.iter().filter(|effect| matches!(effect.shift, Shift::Higher | Shift::Lower))
    }

    pub fn differs(&self) -> bool {
        self.change > Change::Same || self.moved().next().is_some()
    }
}

impl<'a> Row<'a> {
    pub fn base(&self) -> Option<Entry<'a>> {
        self.cells[0].entry
    }

    /// Whether the cell's experiment was written differently from the first in the row.
    pub fn is_rewritten(&self, cell: &Cell<'_>) -> bool {
        cell.entry.is_some_and(|entry| entry.record.experiment.text != self.first.record.experiment.text)
    }
}

impl<'a> Comparison<'a> {
    pub fn new(sets: &'a [ResultSet], tolerance: Option<f64>) -> Self {
        let mut this = Self { sets, names: context::names(sets), rows: align(sets), tolerance };
        (1..sets.len()).for_each(|set| this.judge(set));
        this
    }

    pub fn band(&self) -> f64 {
        self.tolerance.unwrap_or(NOISE_BAND)
    }

    pub fn column(&self, set: usize) -> impl Iterator<Item = &Cell<'a>> {
        self.rows.iter().map(move |row| &row.cells[set])
    }

    fn judge(&mut self, set: usize) {
        for row in &mut self.rows {
            let (base, cell) = (row.base(), &mut row.cells[set]);
            cell.change = Change::between(base, cell.entry);
            cell.effects = base.zip(cell.entry).map_or(Vec::new(), |(base, new)| Effect::all(base, new));
        }
        let effects = self.rows.iter_mut().flat_map(|row| &mut row.cells[set].effects);
        stats::correct(effects.filter_map(|effect| effect.p.as_mut()).collect());
        let band = self.band();
        for cell in self.rows.iter_mut().map(|row| &mut row.cells[set]) {
            cell.effects.iter_mut().for_each(|effect| effect.judge(band));
            let timing = self.tolerance.and(cell.span()).map(|span| span.shift);
            cell.is_alarm = cell.change >= Change::Verdict || timing == Some(Shift::Higher);
            cell.is_undecided = !cell.is_alarm
                && (cell.change == Change::Inconclusive || timing == Some(Shift::Inconclusive));
        }
    }

    pub fn alarms(&self) -> usize {
        self.rows.iter().flat_map(|row| &row.cells).filter(|cell| cell.is_alarm).count()
    }

    /// How many results the gate could neither pass nor fail.
    pub fn undecided(&self) -> usize {
        self.rows.iter().flat_map(|row| &row.cells).filter(|cell| cell.is_undecided).count()
    }

    /// Why passing the gate would mean nothing, if it would.
    pub fn obstacle(&self) -> Option<String> {
        let base = &self.names[0];
        if !self.column(0).any(|cell| cell.entry.and_then(Entry::summary).is_some()) {
            return Some(format!("no case ran in the baseline, {base}"));
        }
        let origin = |cell: &Cell<'_>| cell.entry.map(|entry| entry.record.origin);
        let mixed = |row: &Row<'_>| {
            let before: Origin = origin(&row.cells[0])?;
            row.cells.iter().zip(&self.names).find_map(|(cell, name)| {
                let after = origin(cell).filter(|after| *after != before)?;
                let experiment = &row.first.record.experiment.name;
                Some(format!("{experiment} is {before} in {base} but {after} in {name}"))
            })
        };
        self.rows.iter().find_map(mixed)
    }
}

/// A row for each case of any set, grouped by experiment and variant in order of appearance.
fn align(sets: &[ResultSet]) -> Vec<Row<'_>> {
    let blank = Cell {
        entry: None,
        change: Change::Absent,
        effects: Vec::new(),
        is_alarm: false,
        is_undecided: false,
    };
    let (mut rows, mut places) = (Vec::<Row<'_>>::new(), HashMap::<_, Vec<usize>>::new());
    for (set, records) in sets.iter().map(|set| &set.records).enumerate() {
        for (record, case) in records.iter().flat_map(|record| record.cases.iter().map(move |x| (record, x)))
        {
            let entry = Entry { record, case };
            let mut params: Vec<_> =
                case.params.iter().map(|(name, value)| (name, canonical(value))).collect();
            params.sort();
            // Cases that share a name pair off in order.
            let namesakes = places.entry((&record.experiment.name, &case.variant, params)).or_default();
            let free = namesakes.iter().copied().find(|&row| rows[row].cells[set].entry.is_none());
            let row = free.unwrap_or_else(|| {
                namesakes.push(rows.len());
                rows.push(Row { first: entry, cells: vec![blank.clone(); sets.len()] });
                rows.len() - 1
            });
            rows[row].cells[set] = Cell { entry: Some(entry), change: Change::Baseline, ..blank.clone() };
        }
    }
    let mut firsts = HashMap::new();
    let keys = |row: &Row<'_>| {
        let name = &row.first.record.experiment.name;
        [(name.clone(), None), (name.clone(), Some(row.first.case.variant.clone()))]
    };
    for (index, key) in rows.iter().flat_map(keys).enumerate() {
        firsts.entry(key).or_insert(index);
    }
    rows.sort_by_cached_key(|row| keys(row).map(|key| firsts[&key]));
    rows
}
