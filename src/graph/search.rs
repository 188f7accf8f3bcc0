//! Which sets of fixes to replay. There are too many to try all, and most could not beat their parts.

use std::collections::HashMap;

use super::{fixes::Fix, replay::REPLAYS_AT_ONCE};
use crate::base::{parallel, units::Ns};

/// A combination beats a part of itself if it is at least this many times as fast.
const BEATS: f64 = 1.01;
/// No combination of more fixes is tried, apart from that of all that help.
const LARGEST_COMBINATION: usize = 3;

/// Fixes in alphabetical order.
type Set = Vec<Fix>;

struct Search<F> {
    replay: F,
    spans: HashMap<Set, Option<Ns>>,
}

/// Every one of `fixes` alone, and each combination that beats its parts, with its span.
pub fn worth_telling(
    fixes: &[Fix],
    baseline: Ns,
    replay: impl Fn(&[Fix]) -> Option<Ns> + Sync,
) -> Vec<(Set, Ns)> {
    let mut search = Search { replay, spans: HashMap::from([(Vec::new(), Some(baseline))]) };
    let mut sets: Vec<Set> = fixes.iter().map(|&fix| vec![fix]).collect();
    search.prepare([&sets[..], &[fixes.to_vec()]].concat());
    let helpful = search.those_that_help(fixes);
    for size in 2..=LARGEST_COMBINATION.min(helpful.len()) {
        let mut hopeful = subsets(&helpful, size);
        // A part that all the fixes together cannot beat is not beaten by fewer, which saves a replay.
        hopeful.retain(|set| set.iter().all(|&fix| search.beats(&helpful, &without(set, fix))));
        search.prepare(hopeful.clone());
        sets.extend(hopeful.into_iter().filter(|set| search.beats_its_parts(set)));
    }
    let all = search.without_the_needless(helpful);
    if all.len() > LARGEST_COMBINATION {
        sets.push(all);
    }
    sets.into_iter().filter_map(|set| search.span(&set).map(|span| (set, span))).collect()
}

impl<F: Fn(&[Fix]) -> Option<Ns> + Sync> Search<F> {
    /// Replays side by side what is sure to be asked for.
    fn prepare(&mut self, mut sets: Vec<Set>) {
        sets.sort_unstable();
        sets.dedup();
        sets.retain(|set| !self.spans.contains_key(set));
        let spans = parallel::map(&sets, REPLAYS_AT_ONCE, |set| (self.replay)(set));
        self.spans.extend(sets.into_iter().zip(spans));
    }

    fn span(&mut self, set: &[Fix]) -> Option<Ns> {
        *self.spans.entry(set.to_vec()).or_insert_with(|| (self.replay)(set))
    }

    fn beats(&mut self, set: &[Fix], other: &[Fix]) -> bool {
        match (self.span(set), self.span(other)) {
            (Some(span), Some(other)) => other as f64 >= BEATS * span as f64,
            (span, _) => span.is_some(),
        }
    }

    /// The fixes that gain something alone or on top of all the others. Two that do the same thing hide
    /// each other there, so each is also tried on top of those already found.
    fn those_that_help(&mut self, fixes: &[Fix]) -> Set {
        let idle_alone = fixes.iter().filter(|&&fix| !self.beats(&[fix], &[]));
        let others = idle_alone.map(|&fix| without(fixes, fix)).collect();
        self.prepare(others);
        let mut helpful = Vec::new();
        for &fix in fixes {
            if self.beats(&[fix], &[]) || self.beats(fixes, &without(fixes, fix)) {
                helpful.push(fix);
            }
        }
        let certain = helpful.clone();
        if self.beats(fixes, &certain) {
            for &fix in fixes.iter().filter(|fix| !certain.contains(fix)) {
                if self.beats(&with(&certain, fix), &certain) {
                    helpful = with(&helpful, fix);
                }
            }
        }
        helpful
    }

    fn beats_its_parts(&mut self, set: &[Fix]) -> bool {
        set.iter().all(|&fix| self.beats(set, &without(set, fix)) && self.beats(set, &[fix]))
    }

    fn without_the_needless(&mut self, mut set: Set) -> Set {
        while set.len() > LARGEST_COMBINATION
            && let Some(needless) = set.iter().copied().find(|&fix| !self.beats(&set, &without(&set, fix)))
        {
            set = without(&set, needless);
        }
        set
    }
}

fn without(set: &[Fix], fix: Fix) -> Set {
    set.iter().copied().filter(|&other| other != fix).collect()
}

fn with(set: &[Fix], fix: Fix) -> Set {
    let mut larger = [set, &[fix]].concat();
    larger.sort_unstable();
    larger
}

fn subsets(fixes: &[Fix], size: usize) -> Vec<Set> {
    if size == 0 {
        return vec![Vec::new()];
    }
    let mut all = Vec::new();
    for (index, &last) in fixes.iter().enumerate() {
        for smaller in subsets(&fixes[..index], size - 1) {
            all.push(with(&smaller, last));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fixes_that_gain_only_together_are_found_and_needless_ones_left_out() {
        let fixes = [Fix::CopyStream, Fix::Graph, Fix::NoSync, Fix::Pinned];
        let found = worth_telling(&fixes, 1000, |set| {
            let overlaps = set.contains(&Fix::CopyStream) && set.contains(&Fix::NoSync);
            Some(1000 - 300 * Ns::from(overlaps) - 400 * Ns::from(set.contains(&Fix::Pinned)))
        });
        let combinations: Vec<_> = found.iter().filter(|(set, _)| set.len() > 1).cloned().collect();
        let together = vec![Fix::CopyStream, Fix::NoSync];
        assert_eq!(combinations, [(together.clone(), 700), (with(&together, Fix::Pinned), 300)]);
        assert_eq!(found.len(), fixes.len() + 2);
    }
}
