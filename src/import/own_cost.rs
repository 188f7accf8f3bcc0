//! An estimate of what recording cost the host for each launch, for a run that took no turns at counting.
//!
//! It has two parts. The recorder timed its own search for each call's place. The rest is spent inside CUPTI
//! and the driver. That is taken as a share of the program's usual launch, because a program whose launches
//! are slow from cold caches pays more for CUPTI too. Format 1 has that share from a test launch.

use crate::{
    base::units::{Ns, US},
    trace::intervals::Interval,
};

/// CUPTI's cost over a recorded launch's length, where no test launch was timed. Some of it falls outside the call.
/// It is fitted to 23 short runs on H100 hosts.
const ASSUMED_SHARE: f64 = 0.7;
/// There, a launch that takes longer than this is taken to have waited for something else.
const SLOWEST_FREE_LAUNCH: Ns = 12 * US;
/// Of more calls than this, an even sample is kept.
const MOST_CALLS: usize = 1 << 17;

/// A search that takes longer is the first, which loads the unwinder, and is a part of the set-up.
const SLOWEST_SEARCH: Ns = 1000 * US;

#[derive(Debug)]
struct TimedCall {
    start: Ns,
    search: Ns,
    /// The rest of its length, if it is a launch.
    launch: Option<Ns>,
}

impl TimedCall {
    /// It goes by scrambled times, so that it falls in with no loop's rhythm.
    fn is_in_sample(&self, halvings: u32) -> bool {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        (self.start as u64).wrapping_mul(GOLDEN_RATIO).leading_zeros() >= halvings
    }
}

#[derive(Debug, Default)]
pub struct OwnCost {
    calls: Vec<TimedCall>,
    halvings: u32,
    /// The time of a test launch, unrecorded and recorded.
    test_launch: Option<(Ns, Ns)>,
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub per_call: Ns,
    /// Whether a test launch was timed.
    pub is_calibrated: bool,
}

impl OwnCost {
    #[inline]
    pub fn add_call(&mut self, (start, end): Interval, search: u32, is_launch: bool) {
        let search = Ns::from(search).min(end - start);
        let call = TimedCall { start, search, launch: is_launch.then_some(end - start - search) };
        if call.is_in_sample(self.halvings) {
            self.calls.push(call);
        }
        if self.calls.len() > MOST_CALLS {
            self.halvings += 1;
            self.calls.retain(|call| call.is_in_sample(self.halvings));
        }
    }

    pub fn calibrate(&mut self, unrecorded: u32, recorded: u32) -> Option<()> {
        (recorded > 0).then(|| self.test_launch = Some((unrecorded.min(recorded).into(), recorded.into())))
    }

    pub fn starts_mut(&mut self) -> impl Iterator<Item = &mut Ns> {
        self.calls.iter_mut().map(|call| &mut call.start)
    }

    /// Adds another host's calls. The first test launch stands for all hosts.
    pub fn append(&mut self, other: Self) {
        self.calls.extend(other.calls);
        self.halvings = self.halvings.max(other.halvings);
        while self.calls.len() > MOST_CALLS && self.halvings < u64::BITS {
            self.halvings += 1;
            self.calls.retain(|call| call.is_in_sample(self.halvings));
        }
        self.test_launch = self.test_launch.or(other.test_launch);
    }

    /// The mean cost of the calls that began in an interval.
    pub fn during(&self, (from, to): Interval) -> Option<Cost> {
        let mut calls: Vec<&TimedCall> =
            self.calls.iter().filter(|call| (from..=to).contains(&call.start)).collect();
        if calls.is_empty() && self.halvings > 0 {
            calls.extend(&self.calls);
        }
        calls.retain(|call| call.search < SLOWEST_SEARCH);
        let search = calls.iter().map(|call| call.search).sum::<Ns>().checked_div(calls.len() as Ns)?;
        let mut lengths: Vec<Ns> = calls.iter().filter_map(|call| call.launch).collect();
        lengths.sort_unstable();
        let usual_launch = lengths.get(lengths.len() / 2).copied().unwrap_or(0);
        let inside_cupti = match self.test_launch {
            Some((unrecorded, recorded)) => {
                // A launch that is slower than the test's waited for something else.
                usual_launch.min(recorded) as f64 * (recorded - unrecorded) as f64 / recorded as f64
            }
            None => usual_launch.min(SLOWEST_FREE_LAUNCH) as f64 * ASSUMED_SHARE,
        };
        Some(Cost { per_call: search + inside_cupti as Ns, is_calibrated: self.test_launch.is_some() })
    }
}
