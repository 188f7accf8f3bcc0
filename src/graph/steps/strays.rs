//! Phases that came and went between two bursts, as a validation does. Only their pace of launches shows them.

use super::Loop;
use crate::trace::{Trace, intervals::Interval};

/// While only counted, a loop's launches take between these shares of their recorded time.
const QUICKEST: f64 = 0.6;
const SLOWEST: f64 = 1.15;

/// A count that has the pace of another loop than the one it lies in.
#[derive(Clone, Copy)]
pub struct Stray {
    pub time: Interval,
    pub launches: u64,
    pub anchor: u32,
}

pub fn find(loops: &[Loop], trace: &Trace) -> Vec<Stray> {
    let pace_of = |found: &Loop| found.step.max(1) as f64 / found.kernels_per_step;
    let mut strays = Vec::new();
    for counted in trace.counted.iter().filter(|counted| counted.launches > 0) {
        let Some(own) = loops[..loops.partition_point(|found| found.starts[0] <= counted.start)].last()
        else {
            continue;
        };
        let pace = (counted.end - counted.start) as f64 / counted.launches as f64;
        if (QUICKEST..=SLOWEST).contains(&(pace / pace_of(own)))
            || counted.start >= loops[loops.len() - 1].end
        {
            continue;
        }
        let distance = |found: &Loop| (pace / pace_of(found)).ln().abs();
        let nearest = loops.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
        if let Some(other) = nearest.filter(|other| other.anchor != own.anchor) {
            strays.push(Stray {
                time: (counted.start, counted.end),
                launches: counted.launches,
                anchor: other.anchor,
            });
        }
    }
    strays
}
