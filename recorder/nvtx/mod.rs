//! NVTX ranges, in all their forms. They go to the journal while recording, and to [`Jobs`] while timing.

pub mod payloads;

use std::{
    borrow::Cow,
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    ffi::{CStr, CString, c_char, c_int, c_uint},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use crate::{
    guarded,
    jobs::Jobs,
    journal::{Entry, Journal},
    os::{self, Ns, lock},
    turns,
};

const ETID_CALLBACKS: u32 = 1;
const CB_MODULE_CORE: c_int = 1;
const CB_MODULE_CORE2: c_int = 5;
const PAYLOAD_TYPE_EXT: i32 = 0xDFBD0009_u32 as i32;
const MESSAGE_TYPE_ASCII: i32 = 1;
const MESSAGE_TYPE_UNICODE: i32 = 2;
const MESSAGE_TYPE_REGISTERED: i32 = 3;
/// A program that never ends its ranges, or registers ever new names, must not fill the memory.
const MOST_KEPT: usize = 1 << 16;
const DEFAULT_DOMAIN: Domain = 0;

pub type GetExportTable = extern "C" fn(id: u32) -> *const CallbacksTable;
type Domain = usize;
/// A string of `wchar_t`.
type Wide = *const u32;

#[repr(C)]
pub struct CallbacksTable {
    struct_size: usize,
    /// Gives a list of the places in which NVTX keeps its functions.
    get_module_function_table: unsafe extern "C" fn(c_int, *mut *const *mut usize, *mut c_uint) -> c_int,
}

#[repr(C)]
struct EventAttributes {
    version: u16,
    size: u16,
    category: u32,
    color_type: i32,
    color: u32,
    payload_type: i32,
    reserved0: i32,
    payload: u64,
    message_type: i32,
    message: usize,
}

/// What a range is opened with.
#[derive(Default)]
struct Label<'a> {
    name: Cow<'a, [u8]>,
    payload: Option<f64>,
    /// For one of NCCL's collectives.
    communicator: Option<u64>,
}

/// A range that is followed.
struct Range {
    id: u64,
    start: Ns,
    payload: Option<f64>,
    /// One that opens while launches are only counted is logged if it lasts into a burst. Until then it keeps
    /// its name, and the turn.
    unlogged: Option<(Box<[u8]>, u32)>,
}

thread_local! {
    /// A stack for each domain. A range that is not followed still takes its place.
    static PUSHED: RefCell<BTreeMap<Domain, Vec<Option<Range>>>> = const { RefCell::new(BTreeMap::new()) };
    /// The communicator and the number of the collective that the thread has asked for, and not yet launched.
    static COLLECTIVE: Cell<Option<(u64, u64)>> = const { Cell::new(None) };
}
static STARTED: Mutex<BTreeMap<u64, Range>> = Mutex::new(BTreeMap::new());

pub fn attach(export_table: GetExportTable) -> bool {
    // SAFETY: NVTX gives null or its table.
    let Some(table) = (unsafe { export_table(ETID_CALLBACKS).as_ref() }) else { return false };
    let core = [
        (4, start_ex as *const ()),
        (5, start_ascii as *const ()),
        (6, start_wide as *const ()),
        (7, end as *const ()),
        (8, push_ex as *const ()),
        (9, push_ascii as *const ()),
        (10, push_wide as *const ()),
        (11, pop as *const ()),
    ];
    let with_domains = [
        (2, domain_start as *const ()),
        (3, domain_end as *const ()),
        (4, domain_push as *const ()),
        (5, domain_pop as *const ()),
        (10, register_ascii as *const ()),
        (11, register_wide as *const ()),
        (12, create_domain_ascii as *const ()),
        (13, create_domain_wide as *const ()),
    ];
    install(table, CB_MODULE_CORE2, &with_domains);
    install(table, CB_MODULE_CORE, &core)
}

/// Puts each function in the place that has its callback id.
fn install(table: &CallbacksTable, module: c_int, functions: &[(c_uint, *const ())]) -> bool {
    let mut places = std::ptr::null();
    let mut count = 0;
    // SAFETY: on success there are `count` places, each null or writable.
    unsafe {
        if (table.get_module_function_table)(module, &mut places, &mut count) == 0 {
            return false;
        }
        for &(id, function) in functions.iter().filter(|(id, _)| *id < count) {
            if let Some(place) = (*places.add(id as usize)).as_mut() {
                *place = function as usize;
            }
        }
    }
    true
}

fn open(label: &Label<'_>) -> Option<Range> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    if let Some(jobs) = Jobs::get() {
        if *label.name != *jobs.range {
            return None;
        }
        jobs.begin();
        let id = NEXT_ID.fetch_add(1, Relaxed);
        return Some(Range { id, start: os::now(), payload: label.payload, unlogged: None });
    }
    if Journal::current().is_closed.load(Relaxed) {
        return None;
    }
    // Only some of a communicator's ranks make a send or a receive, so counting those would set them apart.
    let is_of_all =
        ![&b"ncclComm"[..], b"ncclSend", b"ncclRecv"].iter().any(|name| label.name.starts_with(name));
    if let Some(communicator) = label.communicator.filter(|_| is_of_all) {
        number_collective(communicator);
    }
    let mut range =
        Range { id: NEXT_ID.fetch_add(1, Relaxed), start: os::now(), payload: None, unlogged: None };
    let turn = turns::current();
    if turns::is_counting() {
        range.unlogged = Some((label.name.as_ref().into(), turn));
    } else {
        log_opening(&range, &label.name);
    }
    Some(range)
}

fn log_opening(range: &Range, name: &[u8]) {
    let journal = Journal::current();
    let name = journal.name(name);
    journal.with_thread(|thread| thread.push(Entry::RangeOpened { time: range.start, id: range.id, name }));
}

fn close(range: &Range) {
    if let Some(jobs) = Jobs::get() {
        return jobs.end(range.start, range.payload);
    }
    match &range.unlogged {
        Some((_, turn)) if *turn == turns::current() => return,
        Some((name, _)) => log_opening(range, name),
        None => {}
    }
    let entry = Entry::RangeClosed { time: os::now(), id: range.id };
    Journal::current().with_thread(|thread| thread.push(entry));
}

/// Every rank gives a collective the same number, whichever of them it records.
fn number_collective(communicator: u64) {
    static COUNTS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
    let mut counts = lock(&COUNTS);
    if counts.len() < MOST_KEPT {
        let count = counts.entry(communicator).or_default();
        *count += 1;
        COLLECTIVE.set(Some((communicator, *count)).filter(|_| !turns::is_counting()));
    }
}

/// The collective that the calling thread's launch is for, if it is for one.
pub fn take_collective() -> Option<(u64, u64)> {
    COLLECTIVE.take()
}

/// Gives the range's depth, from zero.
fn push(domain: Domain, label: &Label<'_>) -> c_int {
    let range = guarded(|| open(label));
    let depth = PUSHED.try_with(|stacks| {
        let mut stacks = stacks.borrow_mut();
        let stack = stacks.entry(domain).or_default();
        if stack.len() >= MOST_KEPT {
            stack.clear();
        }
        stack.push(range);
        stack.len() as c_int - 1
    });
    depth.unwrap_or(-1)
}

extern "C" fn domain_pop(domain: Domain) -> c_int {
    let depth = PUSHED.try_with(|stacks| {
        let mut stacks = stacks.borrow_mut();
        let stack = stacks.get_mut(&domain)?;
        if let Some(range) = stack.pop()? {
            guarded(|| close(&range));
        }
        Some(stack.len() as c_int)
    });
    depth.ok().flatten().unwrap_or(-1)
}

/// Gives the range's id. All that are not followed share the largest.
fn start(label: &Label<'_>) -> u64 {
    let Some(range) = guarded(|| open(label)) else { return u64::MAX };
    let id = range.id;
    let mut started = lock(&STARTED);
    if started.len() >= MOST_KEPT {
        started.pop_first();
    }
    started.insert(id, range);
    id
}

extern "C" fn end(id: u64) {
    let range = lock(&STARTED).remove(&id);
    if let Some(range) = range {
        guarded(|| close(&range));
    }
}

/// A handle for a domain or a registered string, which is the address of a lasting copy of its text.
fn register(label: &Label<'_>) -> usize {
    static TEXTS: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());
    let text = CString::new(&*label.name).unwrap_or_default();
    let mut texts = lock(&TEXTS);
    if texts.len() < MOST_KEPT {
        texts.insert(text.clone());
    }
    texts.get(&text).map_or(c"".as_ptr(), |text| text.as_ptr()) as usize
}

/// The pointers that NVTX passes on are null, or valid for the call.
impl Label<'_> {
    fn ascii(text: *const c_char) -> Self {
        if text.is_null() {
            return Self::default();
        }
        // SAFETY: see above.
        Self { name: unsafe { CStr::from_ptr(text) }.to_bytes().into(), ..Self::default() }
    }

    fn wide(text: Wide) -> Self {
        if text.is_null() {
            return Self::default();
        }
        // SAFETY: see above. It reads no further than the zero at the end.
        let letters = (0..).map(|at| unsafe { *text.add(at) }).take_while(|&letter| letter != 0);
        Self {
            name: letters.filter_map(char::from_u32).collect::<String>().into_bytes().into(),
            ..Self::default()
        }
    }

    fn of(domain: Domain, attributes: Option<&EventAttributes>) -> Self {
        let Some(attributes) = attributes else { return Self::default() };
        let mut label = match attributes.message_type {
            MESSAGE_TYPE_ASCII | MESSAGE_TYPE_REGISTERED => Self::ascii(attributes.message as *const c_char),
            MESSAGE_TYPE_UNICODE => Self::wide(attributes.message as Wide),
            _ => Self::default(),
        };
        let bits = attributes.payload;
        if attributes.payload_type == PAYLOAD_TYPE_EXT {
            let count = attributes.reserved0.max(0) as usize;
            // SAFETY: with this type, the payload points to that many.
            guarded(|| unsafe { payloads::read(domain, bits as *const _, count, &mut label) });
        }
        // In the order of `nvtxPayloadType_t`.
        let payload = match attributes.payload_type {
            1 => Some(bits as f64),
            2 => Some(bits as i64 as f64),
            3 => Some(f64::from_bits(bits)),
            4 => Some(f64::from(bits as u32)),
            5 => Some(f64::from(bits as i32)),
            6 => Some(f64::from(f32::from_bits(bits as u32))),
            _ => None,
        };
        Self { payload, ..label }
    }
}

extern "C" fn start_ex(attributes: Option<&EventAttributes>) -> u64 {
    start(&Label::of(DEFAULT_DOMAIN, attributes))
}

extern "C" fn start_ascii(text: *const c_char) -> u64 {
    start(&Label::ascii(text))
}

extern "C" fn start_wide(text: Wide) -> u64 {
    start(&Label::wide(text))
}

extern "C" fn push_ex(attributes: Option<&EventAttributes>) -> c_int {
    push(DEFAULT_DOMAIN, &Label::of(DEFAULT_DOMAIN, attributes))
}

extern "C" fn push_ascii(text: *const c_char) -> c_int {
    push(DEFAULT_DOMAIN, &Label::ascii(text))
}

extern "C" fn push_wide(text: Wide) -> c_int {
    push(DEFAULT_DOMAIN, &Label::wide(text))
}

extern "C" fn pop() -> c_int {
    domain_pop(DEFAULT_DOMAIN)
}

extern "C" fn domain_start(domain: Domain, attributes: Option<&EventAttributes>) -> u64 {
    start(&Label::of(domain, attributes))
}

extern "C" fn domain_end(_: Domain, id: u64) {
    end(id);
}

extern "C" fn domain_push(domain: Domain, attributes: Option<&EventAttributes>) -> c_int {
    push(domain, &Label::of(domain, attributes))
}

extern "C" fn register_ascii(_: Domain, text: *const c_char) -> usize {
    register(&Label::ascii(text))
}

extern "C" fn register_wide(_: Domain, text: Wide) -> usize {
    register(&Label::wide(text))
}

extern "C" fn create_domain_ascii(text: *const c_char) -> Domain {
    register(&Label::ascii(text))
}

extern "C" fn create_domain_wide(text: Wide) -> Domain {
    register(&Label::wide(text))
}
