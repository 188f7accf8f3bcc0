//! Calls that order work otherwise than by one event and one stream.
//!
//! A batch of memory operations, a list of semaphores, and a wait or a record for a whole context each stand
//! for several plain waits and records. Such a call is replaced by those, which share its time.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::{
    base::units::Ns,
    import::{
        names,
        recording::{CallTarget, LocalId, RawCall, Recording},
    },
    trace::CallKind,
};

/// No call is replaced by more, which keeps the cost linear.
const MOST_PARTS: usize = 256;
/// The parts' correlations start past CUPTI's.
const FIRST_OWN_CORRELATION: i64 = 1 << 32;

/// One `order` line.
#[derive(Clone, Copy)]
pub struct Order {
    pub is_wait: bool,
    pub target: CallTarget,
    pub context: Option<i64>,
}

#[derive(Default)]
pub struct Orders {
    /// By correlation.
    pub of_calls: FxHashMap<i64, Vec<Order>>,
    /// Each stream's context.
    pub contexts: FxHashMap<i64, i64>,
}

/// The state of the replacement, as the calls go by in time order.
struct Expansion {
    /// For each context, its streams that had work.
    streams: FxHashMap<i64, Vec<i64>>,
    /// For each event that a whole context last recorded, an event for each of its streams.
    stand_ins: FxHashMap<i64, Vec<i64>>,
    next_id: i64,
}

impl Orders {
    /// The process's calls and operations are the recording's from these positions on.
    pub fn expand(mut self, process: i64, first_call: usize, first_op: usize, recording: &mut Recording) {
        if self.of_calls.is_empty() {
            return;
        }
        let mut expansion = Expansion {
            streams: FxHashMap::default(),
            stand_ins: FxHashMap::default(),
            next_id: FIRST_OWN_CORRELATION,
        };
        let used: BTreeSet<i64> = recording.ops[first_op..].iter().map(|op| op.stream.number).collect();
        for stream in used {
            if let Some(&context) = self.contexts.get(&stream) {
                expansion.streams.entry(context).or_default().push(stream);
            }
        }

        let part_names = [names::BATCHED_WRITE, names::BATCHED_WAIT].map(|name| recording.names.id(name));
        let functions = recording.names.list::<str>();
        let mut calls = recording.calls.split_off(first_call);
        calls.sort_by_key(|call| call.time);
        for call in calls {
            let id = LocalId::new(process, call.correlation.unwrap_or(-1));
            let function = functions[call.name];
            let kind = names::call_kind(function);
            let plain = recording.call_targets.get(&id).copied();
            let orders = match (self.of_calls.remove(&id.number), plain) {
                (Some(orders), _) => orders,
                (None, Some(target)) if kind.orders_streams() => {
                    vec![Order { is_wait: kind == CallKind::Wait, target, context: None }]
                }
                _ => Vec::new(),
            };
            let parts = expansion.parts(&orders);
            if parts.is_empty() {
                recording.calls.push(call);
            }

            let (start, count) = (call.time.0, parts.len() as Ns);
            for (index, Order { is_wait, target, .. }) in (0..).zip(parts) {
                let correlation = if count == 1 { id.number } else { expansion.new_id() };
                let time =
                    (start + call.duration() * index / count, start + call.duration() * (index + 1) / count);
                let name = if names::is_batch_of_waits(function) {
                    part_names[usize::from(is_wait)]
                } else {
                    call.name
                };
                recording.call_targets.insert(LocalId::new(process, correlation), target);
                recording.calls.push(RawCall { correlation: Some(correlation), name, time, ..call });
            }
        }
    }
}

impl Expansion {
    fn new_id(&mut self) -> i64 {
        self.next_id += 1;
        self.next_id
    }

    /// Each has one stream and one event.
    fn parts(&mut self, orders: &[Order]) -> Vec<Order> {
        let mut parts = Vec::new();
        for order in orders.iter().take(MOST_PARTS) {
            let Some(event) = order.target.event else { continue };
            let of_context = order.context.and_then(|context| self.streams.get(&context));
            let streams: Vec<Option<i64>> = match of_context {
                Some(streams) => streams.iter().take(MOST_PARTS).copied().map(Some).collect(),
                None => vec![order.target.stream],
            };
            let part = |stream, event| Order {
                target: CallTarget { stream, event: Some(event), ..order.target },
                ..*order
            };

            if order.is_wait {
                let events = self.stand_ins.get(&event).map_or(std::slice::from_ref(&event), Vec::as_slice);
                let pairs =
                    streams.iter().flat_map(|&stream| events.iter().map(move |&event| part(stream, event)));
                parts.extend(pairs.take(MOST_PARTS - parts.len().min(MOST_PARTS)));
            } else if let [stream] = streams[..] {
                self.stand_ins.remove(&event);
                parts.push(part(stream, event));
            } else {
                // Real events are addresses, and so not negative.
                let events: Vec<i64> = streams.iter().map(|_| -self.new_id()).collect();
                parts.extend(streams.iter().zip(&events).map(|(&stream, &event)| part(stream, event)));
                self.stand_ins.insert(event, events);
            }
        }
        parts.truncate(MOST_PARTS);
        parts
    }
}
