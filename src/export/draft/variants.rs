//! A draft's variants: the trace as it was, and a variant for each fix that its replay found to apply.

use std::collections::HashSet;

use super::{
    capture::Capture,
    moves::{self, SideStreams},
    script::Script,
    step::Entry,
};
use crate::{
    base::units::show_time,
    graph::{Fix, Forecast},
    hardware::variables::CONNECTIONS,
    trace::Trace,
};

pub struct Variant {
    pub name: String,
    pub about: String,
    pub fixes: Vec<Fix>,
}

/// How a fix's variant differs from the traced one.
pub enum Change {
    /// A param with the fix's name is true. The steps and streams that depend on it say so.
    Switch,
    /// An environment variable is set.
    Variable { name: &'static str, value: &'static str },
    /// It has steps of its own.
    Steps,
}

impl Change {
    /// `None` for a fix that a draft has no variant for.
    pub fn of(fix: Fix) -> Option<Self> {
        Some(match fix {
            Fix::HostWork | Fix::NoFree | Fix::NoSync | Fix::NonBlocking | Fix::Pinned | Fix::Preloaded => {
                Self::Switch
            }
            Fix::MoreConnections => Self::Variable { name: CONNECTIONS, value: "32" },
            Fix::CopyStream | Fix::Graph | Fix::OwnStream => Self::Steps,
            Fix::Balance
            | Fix::BatchCopies
            | Fix::OverlapCollectives
            | Fix::Reuse
            | Fix::SideCallback
            | Fix::Streams => return None,
        })
    }
}

/// The greatest gain first.
pub fn fixes_that_apply(forecast: Option<&Forecast>) -> Vec<Fix> {
    let gains = forecast.iter().flat_map(|forecast| &forecast.gains);
    gains
        .filter(|gain| gain.fixes.len() == 1)
        .map(|gain| gain.fixes[0])
        .filter(|&fix| Change::of(fix).is_some())
        .collect()
}

/// The trace as it was, each fix alone, and then the fixes together.
pub fn all(trace: &Trace, forecast: Option<&Forecast>) -> Vec<Variant> {
    let (start, end) = trace.span();
    let about = format!("The trace's span was {}.", show_time(end - start));
    let mut variants = vec![Variant { name: "as_traced".to_owned(), about, fixes: Vec::new() }];
    let Some(forecast) = forecast else { return variants };

    for gain in &forecast.gains {
        if let [fix] = gain.fixes[..]
            && Change::of(fix).is_some()
        {
            let about = format!("{} The trace's replay predicts {:.2}×.", describe(fix), gain.gain);
            variants.push(Variant { name: fix.to_string(), about, fixes: vec![fix] });
        }
    }

    // A graph asks far more of a program than the others do, so they are also tried together without it.
    let mut fixes = fixes_that_apply(Some(forecast));
    // Work that moves to another stream can wait longer there, which would hide what the others gain.
    fixes.retain(|&fix| !matches!(fix, Fix::CopyStream | Fix::OwnStream) || helps(fix, forecast));
    let without_graph: Vec<Fix> = fixes.iter().copied().filter(|&fix| fix != Fix::Graph).collect();
    if without_graph.len() > 1 {
        variants.push(Variant::combination("combined", without_graph));
    }
    if forecast.gains.iter().any(|gain| gain.fixes.len() > 1 && gain.fixes.contains(&Fix::Graph)) {
        variants.push(Variant::combination("combined_graph", fixes));
    }
    variants
}

/// Whether it gains anything, alone or with others.
fn helps(fix: Fix, forecast: &Forecast) -> bool {
    forecast.gains.iter().any(|gain| gain.fixes.contains(&fix) && gain.is_worth_making())
}

impl Variant {
    fn combination(name: &str, fixes: Vec<Fix>) -> Self {
        let names: Vec<String> = fixes.iter().map(Fix::to_string).collect();
        let about = format!("These together: {}. It assumes what each of them does.", names.join(", "));
        Self { name: name.to_owned(), about, fixes }
    }

    /// Its lanes, if it has steps of its own.
    pub fn own_lanes(
        &self,
        trace: &Trace,
        script: &Script,
        side_streams: &mut SideStreams,
    ) -> Option<Vec<Vec<Entry>>> {
        if !self.fixes.iter().any(|&fix| matches!(Change::of(fix), Some(Change::Steps))) {
            return None;
        }
        let fixes: HashSet<Fix> = self.fixes.iter().copied().collect();
        let mut lanes = script.lanes.clone();
        for lane in &mut lanes {
            if fixes.contains(&Fix::OwnStream) {
                *lane = moves::off_legacy_stream(trace, lane);
            }
            if fixes.contains(&Fix::CopyStream) {
                *lane = moves::copies_to_side_streams(trace, lane, side_streams);
            }
            // It comes last, since each of the others can remove something that would end a graph.
            if fixes.contains(&Fix::Graph) {
                let streams = &side_streams.all;
                *lane = Capture { trace, script, streams, fixes: &fixes }.lane(lane);
            }
        }
        Some(lanes)
    }
}

fn describe(fix: Fix) -> &'static str {
    match fix {
        Fix::CopyStream => {
            "Uploads and downloads have streams of their own. Assumes that the data allows it: each copy needs \
             a buffer of its own."
        }
        Fix::Graph => {
            "The work between two waits of the host is one graph, and a thread's graphs run in turn. Assumes \
             that the data allows it: shapes and addresses must be fixed, the host's short gaps must be only \
             the cost of issuing, and streams may rely on no order but that in this file."
        }
        Fix::HostWork => {
            "The host's long stretches of other work are gone from the issuing thread. Assumes that other \
             threads or processes can do that work, and keep up."
        }
        Fix::MoreConnections => "There are 32 work queues. This needs nothing of the data.",
        Fix::NoFree => "Memory is freed after the work. Assumes that there is room to keep it until then.",
        Fix::NoSync => {
            "The host does not wait for the GPU. Assumes that the data allows it: what is issued next must \
             not need the results."
        }
        Fix::NonBlocking => {
            "The streams are non-blocking. Assumes that the data allows it: nothing may rely on the default \
             stream's fence for its order."
        }
        Fix::OwnStream => {
            "Work in the legacy stream moves to the stream of the work issued before it. Assumes that the data \
             allows it: that work may depend on no other stream."
        }
        Fix::Pinned => {
            "The host buffers are pinned. Assumes that the data allows it: the host must leave a buffer alone \
             until its copy has ended."
        }
        Fix::Balance
        | Fix::BatchCopies
        | Fix::OverlapCollectives
        | Fix::Reuse
        | Fix::SideCallback
        | Fix::Streams => fix.assumes(),
        Fix::Preloaded => "Every kernel is loaded beforehand. This needs nothing of the data.",
    }
}
