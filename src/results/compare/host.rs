//! Whether a change in a case's span follows a change in the host's speed.

use std::fmt;

use super::entry::Entry;
use crate::{
    base::{
        keyword::keywords,
        units::{KIB, micros, significant},
    },
    hardware::{host::HostSpeed, variables::effect_of},
    measure::Provenance,
    stats::Metric,
    trace::{
        Cause, Direction, Op, OpKind,
        intervals::{self, Intervals},
    },
};

/// A host's figure, or a span, has changed if it is this many times the other.
const LEAST_CHANGE: f64 = 1.05;
/// A resource paces a case if it takes this share of the span.
const PACING_SHARE: f64 = 0.25;
/// A change fits if its logarithm is at least this share of what the host would explain,
const LEAST_FIT: f64 = 0.5;
/// and at most this many times that.
const MOST_FIT: f64 = 1.3;
/// A smaller copy takes its time from latency, and not from a rate.
const LEAST_PACED_COPY: u64 = 256 * KIB;

keywords! {
    /// What a host gives at a speed of its own.
    pub enum Resource {
        Launches = "launch_cost",
        Bus = "bus_rate",
        Pageable = "pageable_rate",
    }
}

/// A change that follows one of the host's figures.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Following {
    pub resource: Resource,
    /// The figure in the baseline and in the other set: microseconds a launch, or GB/s.
    figures: [f64; 2],
    /// What else changed that can move this figure.
    rival: Option<Rival>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Rival {
    Driver,
    Gpu,
}

impl Following {
    /// The resource that explains why the span went from the first of `both` to the second, if one does.
    pub(super) fn find(both: [Entry<'_>; 2]) -> Option<Self> {
        let [base, new] = both.map(|entry| &entry.record.provenance);
        let hosts = [base.host?, new.host?];
        // A variable such as CUDA_LAUNCH_BLOCKING changes what the host's figures mean.
        if driver_variables(base) != driver_variables(new) {
            return None;
        }
        let ratio = both[1].case.median(Metric::Span)? / both[0].case.median(Metric::Span)?;
        if ratio.max(1.0 / ratio) < LEAST_CHANGE {
            return None;
        }

        for resource in [Resource::Launches, Resource::Bus, Resource::Pageable] {
            let Some(demand) = Demand::of(resource, both, hosts) else { continue };
            if demand.explains(ratio) {
                return Some(Self { resource, figures: demand.figures, rival: rival(resource, base, new) });
            }
        }
        None
    }

    /// Whether nothing but the host can have moved the figure.
    pub fn is_of_host_alone(&self) -> bool {
        self.rival.is_none()
    }
}

impl fmt::Display for Following {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] = self.figures.map(significant);
        let (name, unit) = match self.resource {
            Resource::Launches => ("launch cost", "µs"),
            Resource::Bus => ("bus rate", "GB/s"),
            Resource::Pageable => ("rate of pageable copies", "GB/s"),
        };
        let change = format!("{before} → {after} {unit}");
        match self.rival {
            None => write!(f, "follows the host's {name}, {change}"),
            Some(Rival::Driver) => {
                write!(f, "follows the {name}, {change}, which is the host's or the driver's")
            }
            Some(Rival::Gpu) => write!(f, "follows the {name}, {change}, which is the host's or the card's"),
        }
    }
}

/// How much of its span a case spends on a resource, and how fast that is, in each of two sets.
struct Demand {
    shares: [f64; 2],
    figures: [f64; 2],
    /// How many times as long the resource takes in the second.
    cost: f64,
}

impl Demand {
    fn of(resource: Resource, both: [Entry<'_>; 2], hosts: [HostSpeed; 2]) -> Option<Self> {
        if resource == Resource::Launches {
            let figures = hosts.map(|host| micros(host.launch_ns));
            return Some(Self { shares: both.map(launch_share), figures, cost: figures[1] / figures[0] });
        }
        let pageable = resource == Resource::Pageable;
        let trace = both[0].case.trace()?;
        let copies: Vec<&Op> = trace.ops.iter().filter(|op| is_paced_copy(op, pageable)).collect();
        if copies.is_empty() {
            return None;
        }
        let figures = hosts.map(|host| mean_rate(&copies, &host));
        let shares = [copy_share(both[0], pageable)?, copy_share(both[1], pageable)?];
        Some(Self { shares, figures, cost: figures[0] / figures[1] })
    }

    /// Whether the span's ratio has the direction and about the size that the change in cost would give.
    fn explains(&self, ratio: f64) -> bool {
        let [before, after] = self.shares;
        let (fast_share, slow_share, cost, ratio) = if self.cost >= 1.0 {
            (before, after, self.cost, ratio)
        } else {
            (after, before, 1.0 / self.cost, 1.0 / ratio)
        };
        // A case that the faster host does not hold back has room to spare, so each side gives its own answer.
        let from_fast = 1.0 + fast_share * (cost - 1.0);
        let from_slow = 1.0 / (1.0 - slow_share * (1.0 - 1.0 / cost));
        let fitting = LEAST_FIT * from_fast.min(from_slow).ln()..=MOST_FIT * from_fast.max(from_slow).ln();
        cost >= LEAST_CHANGE && slow_share >= PACING_SHARE && fitting.contains(&ratio.ln())
    }
}

/// Whether the host's threads set a good part of the span: by launching, by staging copies, or by leaving
/// the GPU idle.
pub(super) fn is_paced_by_host(entry: Entry<'_>) -> bool {
    let case = entry.case;
    let busy =
        case.median(Metric::Busy).zip(case.median(Metric::Span)).map_or(1.0, |(busy, span)| busy / span);
    launch_share(entry).max(1.0 - busy) >= PACING_SHARE
        || (case.copies > 0 && copy_share(entry, true).is_some_and(|share| share >= PACING_SHARE))
}

/// Launches that keep ahead of the GPU pace nothing, however long they take.
fn launch_share(entry: Entry<'_>) -> f64 {
    let case = entry.case;
    let (Some(Cause::LaunchBound), Some(span)) = (entry.cause(), case.median(Metric::Span)) else {
        return 0.0;
    };
    let launching = case.kernels as f64 * case.median(Metric::Launch).unwrap_or(0.0);
    let finding = case.findings.iter().find(|finding| finding.cause == Cause::LaunchBound);
    let lost = finding.map_or(0.0, |finding| micros(finding.lost_ns));
    (launching.max(lost) / span).min(1.0)
}

fn copy_share(entry: Entry<'_>, pageable: bool) -> Option<f64> {
    let trace = entry.case.trace()?;
    let copies = trace.ops.iter().filter(|op| is_paced_copy(op, pageable));
    let copying: Intervals = copies.map(Op::interval).collect();
    Some(copying.length() as f64 / intervals::length(trace.span()).max(1) as f64)
}

fn is_paced_copy(op: &Op, pageable: bool) -> bool {
    let crosses_bus = matches!(op.kind, OpKind::Copy { direction: Direction::H2d | Direction::D2h, .. });
    crosses_bus && op.is_pageable() == pageable && op.bytes >= LEAST_PACED_COPY
}

/// The rate at which this host would make these copies, one after another.
fn mean_rate(copies: &[&Op], host: &HostSpeed) -> f64 {
    let mut bytes = 0.0;
    let mut time = 0.0;
    for copy in copies {
        let is_upload = matches!(copy.kind, OpKind::Copy { direction: Direction::H2d, .. });
        let rate = match (is_upload, copy.is_pageable()) {
            (true, false) => host.upload,
            (false, false) => host.download,
            (true, true) => host.pageable_upload,
            (false, true) => host.pageable_download,
        };
        bytes += copy.bytes as f64;
        time += copy.bytes as f64 / rate;
    }
    bytes / time
}

/// A launch and a pageable copy are mostly the driver's code, and the bus ends in the card.
fn rival(resource: Resource, base: &Provenance, new: &Provenance) -> Option<Rival> {
    match resource {
        Resource::Launches | Resource::Pageable => {
            (base.driver != new.driver || base.cuda != new.cuda).then_some(Rival::Driver)
        }
        Resource::Bus => (base.device != new.device).then_some(Rival::Gpu),
    }
}

fn driver_variables(provenance: &Provenance) -> Vec<(&String, &String)> {
    provenance
        .variables
        .iter()
        .filter(|(name, _)| name.starts_with("CUDA_") && effect_of(name).is_some())
        .collect()
}
