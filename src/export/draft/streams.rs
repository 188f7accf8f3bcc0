//! A trace's streams, as an experiment's groups of like streams.

use std::collections::BTreeMap;

use crate::{
    base::ids::IdVec,
    graph::Fix,
    hardware::device::DeviceProps,
    trace::{Stream, StreamId, StreamKind},
};

/// Enough for two kinds of stream at each of six priorities. None is `e`, which names the events.
const GROUP_NAMES: &str = "stuvwxyzabcd";

pub struct Streams {
    /// The legacy stream is in no group.
    members: IdVec<StreamId, Option<Member>>,
    /// A `[streams.NAME]` table for each group.
    pub declarations: String,
}

#[derive(Clone, Copy)]
struct Member {
    group: char,
    number: usize,
}

/// What the streams of a group have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    is_fenced: bool,
    /// The opposite of CUDA's priority, so that ordinary streams come first.
    urgency: i32,
}

impl Streams {
    pub fn new(all: &IdVec<StreamId, Stream>, device: &DeviceProps, fixes: &[Fix]) -> Self {
        let mut groups = BTreeMap::<Group, Vec<StreamId>>::new();
        for (id, stream) in all.with_ids() {
            if stream.kind != StreamKind::Legacy {
                let urgency = -stream.priority.clamp(device.top_priority, 0);
                groups.entry(Group { is_fenced: stream.kind.is_fenced(), urgency }).or_default().push(id);
            }
        }

        let mut members = IdVec::filled(None, all.len());
        let mut declarations = String::new();
        for ((group, streams), name) in groups.into_iter().zip(GROUP_NAMES.chars()) {
            declarations += &group.declaration(name, streams.len(), fixes);
            for (number, stream) in streams.into_iter().enumerate() {
                members[stream] = Some(Member { group: name, number });
            }
        }
        Self { members, declarations }
    }

    /// A stream's name in quotes, for the text of a line. Its number is added to that line's `numbers`.
    pub fn mention(&self, stream: StreamId, numbers: &mut Vec<usize>) -> String {
        let Some(Member { group, number }) = self.members[stream] else {
            return format!("\"{}\"", StreamKind::Legacy);
        };
        numbers.push(number);
        format!("\"{group}#\"")
    }
}

impl Group {
    fn declaration(&self, name: char, count: usize, fixes: &[Fix]) -> String {
        let kind = if !self.is_fenced {
            StreamKind::NonBlocking.to_string()
        } else if fixes.contains(&Fix::NonBlocking) {
            format!("{{{} ? 'non_blocking' : 'blocking'}}", Fix::NonBlocking)
        } else {
            StreamKind::Blocking.to_string()
        };

        let mut table = format!("\n[streams.{name}]\ncount = {count}\nkind = \"{kind}\"\n");
        if self.urgency > 0 {
            table += &format!("priority = {}\n", -self.urgency);
        }
        table
    }
}
