//! What recording cost the host, for each call.
//!
//! It has two parts. The recorder timed its own search for each call's place. The rest is spent inside CUPTI
//! and the driver. That is taken as the same share of the program's usual launch as it was of a test launch,
//! because a program whose launches are slow from cold caches pays more for CUPTI too.

use crate::{
    base::units::{Ns, US},
    trace::intervals::Interval,
};

/// CUPTI's share of a recorded launch where no test launch was timed. It was measured on an H100's host.
const ASSUMED_SHARE: f64 = 0.4;
/// There, a launch that takes longer than this is taken to have waited for something else.
const SLOWEST_FREE_LAUNCH: Ns = 12 * US;

/// A search that takes longer is the first, which loads the unwinder, and is a part of the set-up.
const SLOWEST_SEARCH: Ns = 1000 * US;

#[derive(Debug)]
struct TimedCall {
    time: Interval,
    search: Ns,
    is_launch: bool,
}

#[derive(Debug, Default)]
pub struct OwnCost {
    calls: Vec<TimedCall>,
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
    pub fn add_call(&mut self, time: Interval, search: u32, is_launch: bool) {
        self.calls.push(TimedCall { time, search: Ns::from(search).min(time.1 - time.0), is_launch });
    }

    pub fn calibrate(&mut self, unrecorded: u32, recorded: u32) -> Option<()> {
        (recorded > 0).then(|| self.test_launch = Some((unrecorded.min(recorded).into(), recorded.into())))
    }

    /// The mean cost of the calls that began in an interval.
    pub fn during(&self, (from, to): Interval) -> Option<Cost> {
        let mut calls: Vec<&TimedCall> =
            self.calls.iter().filter(|call| (from..=to).contains(&call.time.0)).collect();
        calls.retain(|call| call.search < SLOWEST_SEARCH);
        let search = calls.iter().map(|call| call.search).sum::<Ns>().checked_div(calls.len() as Ns)?;
        let launches = calls.iter().filter(|call| call.is_launch);
        let mut lengths: Vec<Ns> = launches.map(|call| call.time.1 - call.time.0 - call.search).collect();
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
