//! How often a serial control runs. It can take a hundred times as long as its case, and most controls
//! take the same time in every run, so running those in every round would tell nothing more.

use crate::{
    base::units::Ns,
    trace::{Trace, intervals},
};

/// A control is steady once this many runs agree. Those are the runs that its other rounds use in turn,
/// so that their spread stays in the intervals.
const AGREEING_RUNS: usize = 3;
/// Two are enough if kernels fill this share of the span, since it is the host and the bus that scatter.
const KERNEL_PACED_SHARE: f64 = 0.97;
/// They agree if the longest span is at most this many times the shortest: a quarter of a tight interval.
const STEADY_RATIO: f64 = 1.005;
/// A steady control still runs once in this many rounds, in case the machine has drifted.
const CHECK_EVERY: usize = 10;

/// The runs of one control.
#[derive(Default)]
pub struct ControlRuns {
    /// How long those of its kernels take that run for a set time. No run can be shorter.
    least_span: Ns,
    /// Of every run.
    spans: Vec<Ns>,
    /// Of the latest runs, the oldest first.
    traces: Vec<Trace>,
    round: usize,
    has_run_this_round: bool,
}

impl ControlRuns {
    pub fn new(least_span: Ns) -> Self {
        Self { least_span, ..Self::default() }
    }

    /// Whether a run took as little time as one can. Then nothing held it up, even if it was cold, and no other
    /// run could tell more.
    pub fn is_undisturbed(&self, run: &Trace) -> bool {
        agree(&[self.least_span, intervals::length(run.span())])
    }

    pub fn begin_round(&mut self) {
        self.round += 1;
        self.has_run_this_round = false;
    }

    /// Whether it has to run before [`Self::for_this_round`].
    pub fn is_due(&self) -> bool {
        let is_known = matches!(&self.traces[..], [only] if self.is_undisturbed(only));
        !self.has_run_this_round && !is_known && (!self.is_steady() || self.round.is_multiple_of(CHECK_EVERY))
    }

    pub fn add(&mut self, trace: Trace) {
        self.spans.push(intervals::length(trace.span()));
        if self.traces.len() == AGREEING_RUNS {
            self.traces.remove(0);
        }
        self.traces.push(trace);
        self.has_run_this_round = true;
    }

    /// A warm-up that agrees with the first run paid for nothing, so it counts as a run before that one.
    pub fn add_warm_up(&mut self, trace: Trace) {
        let span = intervals::length(trace.span());
        if let [first] = self.spans[..]
            && agree(&[span, first])
        {
            self.spans.insert(0, span);
            self.traces.insert(0, trace);
        }
    }

    pub fn for_this_round(&self) -> &Trace {
        let latest = self.traces.len() - 1;
        &self.traces[if self.has_run_this_round { latest } else { self.round % self.traces.len() }]
    }

    fn is_steady(&self) -> bool {
        let are_enough = match &self.traces[..] {
            [first, second] => is_paced_by_kernels(first) && is_paced_by_kernels(second),
            runs => runs.len() == AGREEING_RUNS,
        };
        are_enough && agree(&self.spans)
    }
}

fn is_paced_by_kernels(control: &Trace) -> bool {
    let in_kernels: Ns = control.ops.iter().filter(|op| op.is_kernel()).map(|op| op.end - op.start).sum();
    in_kernels as f64 >= KERNEL_PACED_SHARE * intervals::length(control.span()) as f64
}

fn agree(spans: &[Ns]) -> bool {
    let shortest = spans.iter().min().copied().unwrap_or(0);
    let longest = spans.iter().max().copied().unwrap_or(0);
    longest as f64 <= STEADY_RATIO * shortest as f64
}
