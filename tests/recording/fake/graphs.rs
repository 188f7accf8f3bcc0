//! The fake's graphs: one capture at a time, of kernels, and one graph, whose nodes run one after the other.

use std::{collections::BTreeMap, sync::Mutex};

use crate::{
    cupti::{self, DRIVER, Work, traced},
    submit,
};

const CREATED: u32 = 13;
const DEPENDENCY_CREATED: u32 = 15;
const CLONED: u32 = 20;
/// A node that runs is a copy, whose id is this much greater.
const COPY: u64 = 1 << 32;

struct Capture {
    /// For each stream and each event that has joined it, the nodes that the next must wait for.
    streams: BTreeMap<usize, Vec<u64>>,
    events: BTreeMap<usize, Vec<u64>>,
    /// A node's id is one more than its position.
    lengths: Vec<u64>,
}

static CAPTURE: Mutex<Capture> =
    Mutex::new(Capture { streams: BTreeMap::new(), events: BTreeMap::new(), lengths: Vec::new() });

/// Says whether the stream is being captured.
pub fn capture_kernel(stream: usize, microseconds: u64) -> bool {
    let Capture { streams, lengths, .. } = &mut *CAPTURE.lock().unwrap();
    let Some(earlier) = streams.get_mut(&stream) else { return false };
    lengths.push(microseconds);
    let node = lengths.len() as u64;
    cupti::note_node(CREATED, node, 0, 0);
    for dependency in std::mem::replace(earlier, vec![node]) {
        cupti::note_node(DEPENDENCY_CREATED, node, 0, dependency);
    }
    true
}

pub fn capture_record(event: usize, stream: usize) {
    let Capture { streams, events, .. } = &mut *CAPTURE.lock().unwrap();
    events.extend(streams.get(&stream).map(|nodes| (event, nodes.clone())));
}

pub fn capture_wait(stream: usize, event: usize) {
    let Capture { streams, events, .. } = &mut *CAPTURE.lock().unwrap();
    if let Some(nodes) = events.get(&event) {
        streams.entry(stream).or_default().extend(nodes);
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture(stream: u32) -> u32 {
    traced(DRIVER, c"cuStreamBeginCapture_v2", [stream as usize], |_| {
        let streams = BTreeMap::from([(stream as usize, Vec::new())]);
        *CAPTURE.lock().unwrap() = Capture { streams, events: BTreeMap::new(), lengths: Vec::new() };
        0
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: u32) -> u32 {
    traced(DRIVER, c"cuStreamEndCapture", [stream as usize], |_| {
        let Capture { streams, events, .. } = &mut *CAPTURE.lock().unwrap();
        streams.clear();
        events.clear();
        0
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiate() -> u32 {
    traced(DRIVER, c"cuGraphInstantiateWithFlags", [0], |_| {
        for node in 1..=CAPTURE.lock().unwrap().lengths.len() as u64 {
            cupti::note_node(CREATED, COPY + node, 0, 0);
            cupti::note_node(CLONED, COPY + node, node, 0);
        }
        0
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(stream: u32) -> u32 {
    traced(DRIVER, c"cuGraphLaunch", [1, stream as usize], |correlation| {
        for (node, &length) in (1..).zip(&CAPTURE.lock().unwrap().lengths) {
            submit(stream as usize, length, correlation, Work::Kernel(COPY + node));
        }
        0
    })
}
