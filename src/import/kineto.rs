//! PyTorch's profiler: Chrome trace events, as Kineto writes them.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, Visitor},
};
use serde_json::{Value, value::RawValue};

use super::{
    NOT_A_TRACE, api,
    capture::{self, Activity, Capture, Gpu, Link, Properties, Work},
    json::{Json, parse},
};
use crate::{
    trace::{Direction, Interner, OpKind},
    units::Ns,
};

/// A file holds the trace of one process.
const PROCESS: i64 = 0;

/// A field whose type differs between versions and categories.
type Loose<'a> = Option<&'a RawValue>;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, default)]
    ph: Text<'a>,
    #[serde(borrow, default)]
    cat: Text<'a>,
    #[serde(borrow, default)]
    name: Text<'a>,
    #[serde(borrow)]
    pid: Loose<'a>,
    #[serde(borrow)]
    tid: Loose<'a>,
    #[serde(borrow)]
    ts: Loose<'a>,
    #[serde(borrow)]
    dur: Loose<'a>,
    #[serde(borrow)]
    args: Option<Arguments<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Arguments<'a> {
    device: Loose<'a>,
    stream: Loose<'a>,
    correlation: Loose<'a>,
    bytes: Loose<'a>,
    grid: Loose<'a>,
    block: Loose<'a>,
    #[serde(rename = "registers per thread")]
    registers: Loose<'a>,
    #[serde(rename = "shared memory")]
    shared: Loose<'a>,
    wait_on_stream: Loose<'a>,
    #[serde(rename = "wait_on_cuda_event_record_corr_id")]
    record: Loose<'a>,
}

/// A string as bytes: Kineto copies names as they are, whether or not they are UTF-8.
#[derive(Default)]
struct Text<'a>(Cow<'a, [u8]>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl<'de> Visitor<'de> for Bytes {
            type Value = Text<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
                Ok(Text(bytes.into()))
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
                Ok(Text(bytes.to_vec().into()))
            }
        }
        deserializer.deserialize_bytes(Bytes)
    }
}

#[derive(Default)]
struct Reader {
    capture: Capture,
    /// The threads whose ids are not numbers.
    threads: Interner<String>,
}

pub fn read(json: &mut Json<'_>) -> Result<Capture, String> {
    let (mut reader, mut has_events) = (Reader::default(), false);
    match json.peek()? {
        Some(b'[') => reader.events(json)?,
        Some(b'{') => {
            json.object(|json, key| match key {
                "traceEvents" => reader.events(json).map(|()| has_events = true),
                "deviceProperties" => json.owned().map(|devices| reader.devices(&devices)),
                _ if json.peek()? == Some(b'[') => json.array(|json| json.owned::<IgnoredAny>().map(drop)),
                _ => json.owned::<IgnoredAny>().map(drop),
            })?;
            if !has_events {
                return Err("it is JSON, but not a profiler trace: it has no `traceEvents`".to_owned());
            }
        }
        _ => return Err(NOT_A_TRACE.to_owned()),
    }
    // Reading to the end also checks gzip's checksum.
    if json.peek()?.is_some() { Err(json.fault("there is more after the trace")) } else { Ok(reader.capture) }
}

impl Reader {
    fn devices(&mut self, devices: &Value) {
        for (device, position) in devices.as_array().into_iter().flatten().zip(0..) {
            let number = |key: &str| device[key].as_i64();
            let properties = Properties {
                major: number("computeMajor"),
                minor: number("computeMinor"),
                sms: number("numSms"),
                threads_per_sm: number("maxThreadsPerMultiprocessor"),
                blocks_per_sm: None,
                registers_per_sm: number("regsPerMultiprocessor"),
                shared_per_sm: number("sharedMemPerMultiprocessor"),
                shared_per_block: number("sharedMemPerBlockOptin"),
            };
            let gpu = Gpu { name: device["name"].as_str().map(str::to_owned), limits: properties.limits() };
            self.capture.gpus.insert(number("id").unwrap_or(position), gpu);
        }
    }

    fn events(&mut self, json: &mut Json<'_>) -> Result<(), String> {
        json.array(|json| {
            json.value(|text| {
                let (event, length) = parse(text)?;
                self.event(event);
                Ok(length)
            })
        })
    }

    fn event(&mut self, mut event: Event<'_>) -> Option<()> {
        if *event.ph.0 != *b"X" {
            return None;
        }
        let (name, args) = (String::from_utf8_lossy(&event.name.0), event.args.take().unwrap_or_default());
        let start = nanoseconds(event.ts);
        let end = start.zip(nanoseconds(event.dur)).and_then(|(start, length)| start.checked_add(length));
        let (capture, correlation) = (&mut self.capture, integer(args.correlation));
        let mut thread = || {
            let named = || -1 - i64::from(self.threads.index(event.tid.map_or("", RawValue::get)));
            (PROCESS, integer(event.tid).unwrap_or_else(named))
        };
        let kind = match &*event.cat.0 {
            b"kernel" | b"Kernel" => OpKind::Kernel,
            b"gpu_memcpy" | b"Memcpy" => copy(&name),
            b"gpu_memset" | b"Memset" => OpKind::Memset,
            b"cuda_runtime" | b"cuda_driver" | b"Runtime" => {
                let (time, name) = (capture.time(start, end)?, capture.names.index(api::function(&name)));
                capture.calls.push(Activity { thread: thread(), correlation, name, time });
                return None;
            }
            b"cpu_op" | b"user_annotation" | b"Operator" => {
                let (time, name) = (start.zip(end)?, capture.names.index(&*name));
                capture.ranges.push(Activity { thread: thread(), correlation: None, name, time });
                return None;
            }
            b"overhead" if api::is_loading(&name) => {
                let time = capture.time(start, end)?;
                capture.loads.push((None, time));
                return None;
            }
            b"overhead" if name.starts_with("Activity Buffer") => {
                let time = capture.time(start, end)?;
                capture.intrusions.push(time);
                return None;
            }
            b"cuda_sync" => return self.link(&args),
            _ => return None,
        };
        let sides = |field: Loose<'_>| serde_json::from_str(field?.get()).ok();
        let shape = sides(args.grid).zip(sides(args.block)).filter(|_| kind == OpKind::Kernel);
        let work = Work {
            time: capture.time(start, end)?,
            device: integer(args.device).or(integer(event.pid)).unwrap_or(0),
            stream: (PROCESS, integer(args.stream).or(integer(event.tid)).unwrap_or(0)),
            correlation,
            kind,
            name: capture.names.index(&*name),
            shape: shape.and_then(|(grid, block)| {
                capture::shape(grid, block, integer(args.registers), integer(args.shared))
            }),
            bytes: capture::bytes(integer(args.bytes)),
        };
        capture.work.push(work);
        Some(())
    }

    /// A wait names the call that recorded its event, so that call's correlation serves as the event's id.
    fn link(&mut self, args: &Arguments<'_>) -> Option<()> {
        let (device, event) = (integer(args.device), integer(args.record).filter(|&record| record >= 0));
        let stream = |field| capture::stream(integer(field));
        let links = &mut self.capture.links;
        links.insert(
            (PROCESS, integer(args.correlation)?),
            Link { device, stream: stream(args.stream), event },
        );
        links.insert((PROCESS, event?), Link { device: None, stream: stream(args.wait_on_stream), event });
        Some(())
    }
}

/// From a name such as `Memcpy DtoH (Device -> Pageable)`.
fn copy(name: &str) -> OpKind {
    let direction = match (name.contains("Hto"), name.contains("toH")) {
        (true, _) => Direction::H2d,
        (_, true) => Direction::D2h,
        _ => Direction::D2d,
    };
    OpKind::Copy { direction, pageable: name.contains("Pageable") }
}

/// A number, which older files put in a string.
fn integer(field: Loose<'_>) -> Option<i64> {
    field?.get().trim_matches('"').trim_start_matches("stream ").parse().ok()
}

/// From microseconds. Time stamps are too large to keep their decimals in an `f64`.
fn nanoseconds(field: Loose<'_>) -> Option<Ns> {
    let text = field?.get().trim_matches('"');
    if text.contains(['e', 'E', '-']) {
        return text.parse().ok().filter(|us: &f64| us.abs() < 1e16).map(|us| (us * 1e3).round() as Ns);
    }
    let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
    let mut digits = decimals.chars().chain(['0'; 4]).take(4);
    let tenths = digits.try_fold(0, |sum, digit| Some(10 * sum + digit.to_digit(10)?))?;
    whole.parse::<Ns>().ok()?.checked_mul(1000)?.checked_add(Ns::from((tenths + 5) / 10))
}

#[test]
fn large_times_keep_their_decimals() {
    let read = |text: &str| nanoseconds(Some(&RawValue::from_string(text.to_owned()).unwrap()));
    assert_eq!(read("1695835542514261.123"), Some(1_695_835_542_514_261_123));
    assert_eq!(read("1.9999999"), Some(2000));
    assert_eq!(read("2.5e1"), Some(25_000));
    assert_eq!(read("99999999999999999"), None);
}
