//! Sets of time. An interval includes its start and not its end.

use crate::base::units::Ns;

pub type Interval = (Ns, Ns);

/// Sorted intervals that neither touch nor overlap.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Intervals(Vec<Interval>);

impl FromIterator<Interval> for Intervals {
    fn from_iter<I: IntoIterator<Item = Interval>>(parts: I) -> Self {
        let mut parts: Vec<_> = parts.into_iter().filter(|(start, end)| start < end).collect();
        parts.sort();
        parts.dedup_by(join);
        Self(parts)
    }
}

/// Extends `kept` over `next` if the two touch, and says whether they do.
fn join(next: &mut Interval, kept: &mut Interval) -> bool {
    let touches = next.0 <= kept.1;
    if touches {
        kept.1 = kept.1.max(next.1);
    }
    touches
}

impl Intervals {
    pub const EMPTY: Self = Self(Vec::new());

    pub fn parts(&self) -> &[Interval] {
        &self.0
    }

    pub fn length(&self) -> Ns {
        self.0.iter().copied().map(length).sum()
    }

    /// The pieces of `(start, end)` that are in the set.
    pub fn within(&self, (start, end): Interval) -> impl Iterator<Item = Interval> + Clone + '_ {
        let first = self.0.partition_point(|part| part.1 <= start);
        let touched = self.0[first..].iter().take_while(move |part| part.0 < end && start < end);
        touched.map(move |part| (part.0.max(start), part.1.min(end)))
    }

    pub fn contains(&self, time: Ns) -> bool {
        self.0.get(self.0.partition_point(|part| part.1 <= time)).is_some_and(|part| part.0 <= time)
    }

    pub fn length_within(&self, interval: Interval) -> Ns {
        self.within(interval).map(length).sum()
    }

    /// The pieces of `(start, end)` that are not in the set.
    pub fn outside(&self, (start, end): Interval) -> impl Iterator<Item = Interval> + '_ {
        // Each gap runs from the end of one piece to the start of the next.
        let pieces = self.within((start, end));
        let gap_starts = [start].into_iter().chain(pieces.clone().map(|piece| piece.1));
        let gap_ends = pieces.map(|piece| piece.0).chain([end]);
        gap_starts.zip(gap_ends).filter(|(from, to)| from < to)
    }
}

pub fn length((start, end): Interval) -> Ns {
    end - start
}

/// The least interval that covers all of `parts`; `(0, 0)` if there are none.
pub fn hull(parts: impl Iterator<Item = Interval>) -> Interval {
    parts.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
}

/// The most intervals that hold at one moment.
pub fn peak(parts: impl Iterator<Item = Interval>) -> usize {
    let (mut starts, mut ends): (Vec<Ns>, Vec<Ns>) = parts.filter(|(start, end)| start < end).unzip();
    starts.sort();
    ends.sort();

    let mut peak = 0;
    let mut ended = 0;
    for (index, start) in starts.iter().enumerate() {
        ended += ends[ended..].iter().take_while(|end| *end <= start).count();
        peak = peak.max(index + 1 - ended);
    }
    peak
}

#[cfg(test)]
mod tests {
    use super::*;

    fn depth(parts: &[Interval], time: Ns) -> usize {
        parts.iter().filter(|(start, end)| (*start..*end).contains(&time)).count()
    }

    #[test]
    fn agrees_with_counting_every_nanosecond() {
        for seed in 0..3000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let n = rng.usize(0..12);
            let mut interval = || {
                let start = rng.i64(-20..60);
                (start, start + rng.i64(0..25))
            };
            let parts: Vec<_> = (0..n).map(|_| interval()).collect();
            let window = interval();
            let set: Intervals = parts.iter().copied().collect();
            let inside: Vec<_> = set.within(window).collect();
            let outside: Vec<_> = set.outside(window).collect();

            assert!(set.parts().windows(2).all(|pair| pair[0].1 < pair[1].0), "seed {seed}");
            assert_eq!(set.length() as usize, (-20..90).filter(|&t| depth(&parts, t) > 0).count());
            assert_eq!(peak(parts.iter().copied()), (-20..90).map(|t| depth(&parts, t)).max().unwrap());
            for time in -20..90 {
                let (covered, in_window) = (depth(&parts, time) > 0, depth(&[window], time) > 0);
                assert_eq!(depth(&inside, time), usize::from(in_window && covered), "seed {seed}");
                assert_eq!(depth(&outside, time), usize::from(in_window && !covered), "seed {seed}");
            }
        }
    }
}
