//! What the replays of one trace found. Records save it.

use serde::{Deserialize, Serialize};

use super::{
    account::{Hint, Kind, Part, Phase},
    fixes::{Blocker, Fix},
    hardware::{Rate, Source},
};
use crate::base::{
    keyword::{Keyword, keywords},
    units::Ns,
};

/// A fix that gains less is not worth making.
pub const WORTH_MAKING: f64 = 1.05;
/// If the unchanged replay is further from the trace than this, its gains are not to be trusted.
const MOST_ERROR: f64 = 0.10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// The trace's span, and that of its replay with nothing changed.
    pub traced_ns: Ns,
    pub replayed_ns: Ns,
    /// The span that gains are measured from: the replay's, less what the profiler cost the host.
    pub baseline_ns: Ns,
    /// The time for which the replay holds some operation back only because the trace did.
    pub unexplained_ns: Ns,
    pub host_times: HostTimes,
    /// Every fix that applies, and each combination that beats its parts. The greatest gain is first.
    pub gains: Vec<Gain>,
    /// For each fix that applies, the places with the most to change.
    pub sites: Vec<Site>,
    /// The rates that `pinned` was given. Empty if it does not apply.
    pub pinned_rates: Vec<Rate>,
    /// `None` if nothing is copied over the bus.
    pub copy_engines: Option<(u32, Source)>,
    /// In time order. The rest is only for a program, and not for an experiment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<Phase>,
    /// The time of a recording, from its first GPU work to its last, that happens once and is in no phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_up_ns: Option<Ns>,
    /// The time in which a server waited for requests. It is in the span, but neither in the baseline nor in
    /// any gain, which are then of the requests' own time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle_ns: Option<Ns>,
    /// The critical path, greatest part first. The times add up to `traced_ns`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<Part>,
    /// The greatest share first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
    /// The reads from the GPU that long host work follows. If that work needs the result, neither `host_work`
    /// nor `no_sync` can hide it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads_before_work: Vec<Site>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Gain {
    /// In alphabetical order.
    pub fixes: Vec<Fix>,
    /// The span without the change, over the span with it.
    pub gain: f64,
    pub span_ns: Ns,
    /// The least and the greatest gain of the ways in which the trace can be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<(f64, f64)>,
    /// What must change before this can be done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked_by: Vec<Blocker>,
}

/// Calls of one function from one place, which a fix changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub fix: Fix,
    /// The CUDA function. `None` for a stretch of the host's own work.
    pub function: Option<String>,
    /// The line, operator or range that the host was in.
    pub place: Option<String>,
    /// The library function that the place had called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside: Option<String>,
    /// What the thread was doing, in a stretch of its own work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    pub count: usize,
    /// How long those calls, copies or stretches took in the trace. It is not what changing them gains.
    pub time_ns: Ns,
}

keywords! {
    /// How far the host's times in the replay are those of the program with no profiler.
    pub enum HostTimes {
        /// No profiler slowed the host, or the GPU sets the pace so that it does not matter.
        AsTraced = "as_traced",
        /// The host sets the pace, and a profiler slowed it by an unknown amount.
        Inflated = "inflated",
        /// The profiler's cost has been taken out.
        Corrected = "corrected",
        /// No speed of the host gives the unprofiled span, so the replay comes only as near as it can.
        Unreached = "unreached",
    }
}

impl Gain {
    /// `graph+no_sync`.
    pub fn name(&self) -> String {
        self.fixes.iter().map(|fix| fix.word()).collect::<Vec<_>>().join("+")
    }

    pub fn assumes(&self) -> String {
        self.fixes.iter().map(|fix| fix.assumes()).collect::<Vec<_>>().join("; ")
    }

    pub fn is_worth_making(&self) -> bool {
        self.gain >= WORTH_MAKING
    }
}

impl Forecast {
    /// That of one fix alone, if it applies.
    pub fn gain_of(&self, fix: Fix) -> Option<&Gain> {
        self.gains.iter().find(|gain| gain.fixes == [fix])
    }

    /// The phase that takes longest.
    pub fn main_phase(&self) -> Option<&Phase> {
        self.phases.iter().max_by_key(|phase| phase.span_ns)
    }

    /// The best single fix that nothing blocks, if any is worth making.
    pub fn best_fix(&self) -> Option<&Gain> {
        let mut singles = self.gains.iter().filter(|gain| gain.fixes.len() == 1);
        singles.find(|gain| gain.is_worth_making() && gain.blocked_by.is_empty())
    }

    /// The best combination, if it is worth making beyond the best single fix. One with fewer fixes is
    /// preferred where the further ones would not be worth making.
    pub fn best_combination(&self) -> Option<&Gain> {
        let best_single = self.best_fix().map_or(1.0, |best| best.gain);
        let worthy =
            self.gains.iter().filter(|gain| gain.fixes.len() > 1 && gain.gain >= WORTH_MAKING * best_single);
        let greatest = worthy.clone().next()?.gain;
        worthy.filter(|gain| WORTH_MAKING * gain.gain > greatest).min_by_key(|gain| gain.fixes.len())
    }

    /// The fixes that are so by themselves, the best first, and then those that are only in the best
    /// combination. Each has the gain that makes it so.
    pub fn worth_making(&self) -> Vec<(Fix, &Gain)> {
        let singles = self.gains.iter().filter(|gain| gain.fixes.len() == 1 && gain.is_worth_making());
        let mut found: Vec<(Fix, &Gain)> = Vec::new();
        for gain in singles.chain(self.best_combination()) {
            for &fix in &gain.fixes {
                if found.iter().all(|&(other, _)| other != fix) {
                    found.push((fix, gain));
                }
            }
        }
        found
    }

    /// How much longer the unchanged replay is than the trace, as a share of the trace's span.
    pub fn error(&self) -> f64 {
        (self.replayed_ns - self.traced_ns) as f64 / self.traced_ns.max(1) as f64
    }

    pub fn is_trustworthy(&self) -> bool {
        self.error().abs() <= MOST_ERROR
    }
}
