//! Which cause leads where an event and something else both cost time.
//!
//! A stream that waits for the busiest one's results loses much time and lengthens nothing. What
//! lengthens the span is whatever holds the busiest stream itself.

use std::collections::BTreeMap;

use super::{finding::Finding, loss::Loss};
use crate::{
    base::units::Ns,
    trace::{Activity, Cause, intervals::Intervals},
};

/// If `event_wait` leads, puts before it the cause for which the busiest stream stood still for most of
/// `slack`, its idle time.
pub fn put_before_events(
    findings: &mut [Finding],
    activity: &Activity<'_>,
    losses: &BTreeMap<Cause, Vec<Loss>>,
    slack: Ns,
) {
    if findings.first().is_none_or(|first| first.cause != Cause::EventWait) {
        return;
    }
    let Some(busiest) = activity.streams.ids().max_by_key(|&id| activity.streams[id].length()) else {
        return;
    };
    for (position, finding) in findings.iter().enumerate() {
        let own = losses[&finding.cause].iter().filter(|loss| activity.trace.ops[loss.op].stream == busiest);
        let lost = own.map(|loss| loss.time).collect::<Intervals>().length();
        if 2 * lost > slack && 2 * finding.lost_ns > findings[0].lost_ns {
            return findings[..=position].rotate_right(1);
        }
    }
}
