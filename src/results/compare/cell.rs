//! A case across the sets, and what the gate makes of it in each.

use super::{
    change::Change,
    effect::{Effect, Shift},
    entry::Entry,
    host::Following,
    noise::Need,
};
use crate::{hardware::host::HostSizing, stats::Metric};

/// One case, with a cell for each set.
pub struct Row<'a> {
    /// Where it first appears.
    pub first: Entry<'a>,
    pub cells: Vec<Cell<'a>>,
}

impl<'a> Row<'a> {
    pub fn base(&self) -> Option<Entry<'a>> {
        self.cells[0].entry
    }
}

/// The gate's answer for one cell.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Judgement {
    Passed,
    /// It can be neither passed nor failed.
    Undecided,
    Alarm,
}

#[derive(Clone)]
pub struct Cell<'a> {
    pub entry: Option<Entry<'a>>,
    pub change: Change,
    /// Of the span, and then of the experiment's own columns.
    pub effects: Vec<Effect>,
    /// Where timing is gated and no slowdown could fail with so few trials or runs.
    pub need: Option<Need>,
    /// Where gated timing is inconclusive: about how many runs a side would settle it.
    pub runs_to_settle: Option<usize>,
    /// Its sizes over the baseline's, where the hosts made them differ. Its figures are then not compared.
    pub resized: Option<HostSizing>,
    /// What the change in its span follows, if that is the host's speed.
    pub following: Option<Following>,
    /// Whether its experiment was written differently from the first in the row.
    pub is_rewritten: bool,
    judgement: Judgement,
}

impl<'a> Cell<'a> {
    /// The cell of a set that lacks the case.
    pub(super) fn absent() -> Self {
        Self {
            entry: None,
            change: Change::Absent,
            effects: Vec::new(),
            need: None,
            runs_to_settle: None,
            resized: None,
            following: None,
            is_rewritten: false,
            judgement: Judgement::Passed,
        }
    }

    pub fn has_run(&self) -> bool {
        self.entry.and_then(Entry::summary).is_some()
    }

    pub fn is_alarm(&self) -> bool {
        self.judgement == Judgement::Alarm
    }

    pub fn is_undecided(&self) -> bool {
        self.judgement == Judgement::Undecided
    }

    pub fn span(&self) -> Option<&Effect> {
        self.effects.iter().find(|effect| effect.metric == Metric::Span)
    }

    pub fn moved(&self) -> impl Iterator<Item = &Effect> {
        self.effects.iter().filter(|effect| effect.has_moved())
    }

    pub fn differs(&self) -> bool {
        self.change > Change::Same || self.moved().next().is_some()
    }

    /// Finds what became of the verdict, and how far each figure moved.
    pub(super) fn set_against(&mut self, base: Option<Entry<'a>>) {
        self.change = Change::between(base, self.entry);
        let (Some(base), Some(new)) = (base, self.entry) else { return };
        if base.summary().is_none() || new.summary().is_none() {
            return;
        }
        let [before, after] = [base, new].map(|entry| entry.case.host_sizing.unwrap_or(HostSizing::USUAL));
        self.resized = after.against(before);
        if self.resized.is_none() {
            self.effects = Effect::all(base, new);
            self.following = Following::find([base, new]);
        }
    }

    /// Call this once the effects' p-values are corrected for the set's `tests`. If timing is gated,
    /// `band` is the tolerance.
    pub(super) fn judge(&mut self, band: f64, is_timing_gated: bool, tests: usize) {
        let mut timing = Shift::Same;
        for effect in &mut self.effects {
            if is_timing_gated && effect.metric == Metric::Span {
                effect.judge_gated(band);
                timing = effect.shift;
                self.need = effect.noise.need(tests);
                if timing == Shift::Inconclusive && self.need.is_none() {
                    self.runs_to_settle = effect.runs_to_settle(band, tests);
                }
            } else {
                effect.judge(band);
            }
        }

        let is_in_doubt = self.change == Change::Inconclusive
            || timing == Shift::Inconclusive
            || self.need.is_some()
            || (is_timing_gated && self.resized.is_some());
        self.judgement = if self.change.fails_gate() || timing == Shift::Higher {
            Judgement::Alarm
        } else if is_in_doubt {
            Judgement::Undecided
        } else {
            Judgement::Passed
        };
    }
}
