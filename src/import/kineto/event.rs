//! One Chrome trace event, and the ways in which Kineto and the tools that rewrite its files spell a value.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Deserializer, de::Visitor};
use serde_json::value::RawValue;

use crate::{
    base::units::{Ns, US},
    import::values,
    trace::intervals::Interval,
};

/// No clock reads more microseconds than this.
const MOST_MICROSECONDS: f64 = 1e16;

/// A field whose type differs between versions and categories.
pub type Loose<'a> = Option<&'a RawValue>;

#[derive(Deserialize)]
pub struct TraceEvent<'a> {
    #[serde(borrow, default, rename = "ph")]
    pub phase: RawText<'a>,
    #[serde(borrow, default, rename = "cat")]
    pub category: RawText<'a>,
    #[serde(borrow, default)]
    pub name: RawText<'a>,
    #[serde(borrow)]
    pub pid: Loose<'a>,
    #[serde(borrow)]
    pub tid: Loose<'a>,
    #[serde(borrow)]
    pub ts: Loose<'a>,
    #[serde(borrow)]
    pub dur: Loose<'a>,
    #[serde(borrow)]
    pub args: Option<Arguments<'a>>,
}

impl TraceEvent<'_> {
    pub fn time(&self) -> Option<Interval> {
        let start = nanoseconds(self.ts)?;
        Some((start, start.checked_add(nanoseconds(self.dur)?)?))
    }
}

#[derive(Clone, Copy)]
pub enum Category {
    Kernel,
    Copy,
    Memset,
    Call,
    Range,
    Overhead,
    Sync,
    /// Kineto's, but of no use here.
    Unused,
    Unknown,
}

impl Category {
    /// The names with a capital are those of older versions.
    pub fn of(name: &[u8]) -> Self {
        match name {
            b"kernel" | b"Kernel" => Self::Kernel,
            b"gpu_memcpy" | b"Memcpy" => Self::Copy,
            b"gpu_memset" | b"Memset" => Self::Memset,
            b"cuda_runtime" | b"cuda_driver" | b"Runtime" => Self::Call,
            b"cpu_op" | b"user_annotation" | b"Operator" => Self::Range,
            b"overhead" => Self::Overhead,
            b"cuda_sync" => Self::Sync,
            b"python_function" | b"Trace" => Self::Unused,
            _ => Self::Unknown,
        }
    }

    pub fn is_op(self) -> bool {
        matches!(self, Self::Kernel | Self::Copy | Self::Memset)
    }
}

#[derive(Deserialize, Default)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Arguments<'a> {
    pub device: Loose<'a>,
    /// A peer copy has these three in place of `device`.
    #[serde(rename = "inDevice")]
    pub in_device: Loose<'a>,
    #[serde(rename = "fromDevice")]
    pub from_device: Loose<'a>,
    #[serde(rename = "toDevice")]
    pub to_device: Loose<'a>,
    /// What a metadata event calls a process or a thread.
    pub name: Loose<'a>,
    pub stream: Loose<'a>,
    pub correlation: Loose<'a>,
    pub bytes: Loose<'a>,
    pub grid: Loose<'a>,
    pub block: Loose<'a>,
    #[serde(rename = "registers per thread")]
    pub registers: Loose<'a>,
    #[serde(rename = "shared memory")]
    pub shared: Loose<'a>,
    pub wait_on_stream: Loose<'a>,
    #[serde(rename = "wait_on_cuda_event_record_corr_id")]
    pub record: Loose<'a>,
    #[serde(rename = "Collective name")]
    pub collective: Loose<'a>,
    #[serde(rename = "Process Group Name")]
    pub group: Loose<'a>,
    #[serde(rename = "Process Group Ranks")]
    pub group_ranks: Loose<'a>,
    #[serde(rename = "Group size")]
    pub group_size: Loose<'a>,
    #[serde(rename = "In msg nelems")]
    pub elements_in: Loose<'a>,
    #[serde(rename = "Out msg nelems")]
    pub elements_out: Loose<'a>,
    #[serde(rename = "Src Rank")]
    pub from_rank: Loose<'a>,
    #[serde(rename = "Dst Rank")]
    pub to_rank: Loose<'a>,
    #[serde(rename = "Seq")]
    pub sequence: Loose<'a>,
}

/// A string as bytes: Kineto copies names as they are, whether or not they are UTF-8.
#[derive(Default)]
pub struct RawText<'a>(Cow<'a, [u8]>);

impl RawText<'_> {
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for RawText<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(RawTextVisitor)
    }
}

struct RawTextVisitor;

impl<'de> Visitor<'de> for RawTextVisitor {
    type Value = RawText<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(RawText(bytes.into()))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(RawText(bytes.to_vec().into()))
    }
}

/// A field's text, without quotes.
pub fn text(field: Loose<'_>) -> Option<&str> {
    Some(field?.get().trim_matches('"'))
}

/// A whole number. Older files put it in a string, and one that went through pandas gives it a point.
pub fn integer(field: Loose<'_>) -> Option<i64> {
    values::parse_integer(text(field)?.trim_start_matches("stream "))
}

/// The three dimensions of a grid or a block.
pub fn dimensions(field: Loose<'_>) -> Option<[i64; 3]> {
    let [x, y, z]: [Loose<'_>; 3] = serde_json::from_str(field?.get()).ok()?;
    Some([integer(x)?, integer(y)?, integer(z)?])
}

/// From microseconds. Time stamps are too large to keep their decimals in an `f64`.
pub fn nanoseconds(field: Loose<'_>) -> Option<Ns> {
    let text = text(field)?;
    if text.contains(['e', 'E', '-']) {
        let microseconds: f64 = text.parse().ok()?;
        let rounded = (microseconds * US as f64).round() as Ns;
        return (microseconds.abs() < MOST_MICROSECONDS).then_some(rounded);
    }

    // Three decimals are nanoseconds, and the fourth rounds them.
    let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
    let mut tenths_of_ns = 0;
    for digit in decimals.chars().chain(['0'; 4]).take(4) {
        tenths_of_ns = 10 * tenths_of_ns + digit.to_digit(10)?;
    }
    let fraction = Ns::from((tenths_of_ns + 5) / 10);
    whole.parse::<Ns>().ok()?.checked_mul(US)?.checked_add(fraction)
}

#[test]
fn large_times_keep_their_decimals() {
    let read = |text: &str| nanoseconds(Some(&RawValue::from_string(text.to_owned()).unwrap()));
    assert_eq!(read("1695835542514261.123"), Some(1_695_835_542_514_261_123));
    assert_eq!(read("1.9999999"), Some(2000));
    assert_eq!(read("2.5e1"), Some(25_000));
    assert_eq!(read("99999999999999999"), None);
}
