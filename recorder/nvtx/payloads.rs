//! NVTX's extension for payloads. Its functions open and close the same ranges as the core's do, and NCCL
//! says in a payload which communicator a collective belongs to.

use std::{
    collections::BTreeMap,
    ffi::{CStr, c_char, c_int},
    slice,
    sync::Mutex,
};

use super::{Domain, Label, MOST_KEPT, domain_pop, end, push, start};
use crate::{
    guarded,
    os::{self, lock},
};

const EXT_PAYLOAD_MODULEID: u16 = 2;
const PAYLOAD_SCHEMA_ATTR_FIELD_NAME: u64 = 1 << 1;
const PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES: u64 = 1 << 4;
const PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES: u64 = 1 << 5;
const PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID: u64 = 1 << 8;
const PAYLOAD_SCHEMA_ID_DYNAMIC_START: u64 = 1 << 32;
const PAYLOAD_ENTRY_FLAG_POINTER: u64 = 1 << 1;
const PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE: u64 = 1 << 10;
const PAYLOAD_ENTRY_FLAG_TIMESTAMP: u64 = 2 << 10;
const PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE: u64 = 1 << 4;
const PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED: u64 = 2 << 4;
const PAYLOAD_ENTRY_TYPE_CSTRING: u64 = 75;
const PAYLOAD_ENTRY_TYPE_CSTRING_UTF8: u64 = 76;
const PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE: u64 = 80;
const LONGEST_NAME: usize = 1024;
/// The first entry of a collective's payload. Its value is the same on every rank.
const COMMUNICATOR_ENTRY: &CStr = c"NCCL communicator ID";

#[repr(C)]
pub struct ModuleInfo {
    nvtx_ver: u16,
    struct_size: u16,
    module_id: u16,
    compat_id: u16,
    segments_count: usize,
    segments: *const ModuleSegment,
}

#[repr(C)]
struct ModuleSegment {
    segment_id: usize,
    slot_count: usize,
    function_slots: *mut usize,
}

#[repr(C)]
struct SchemaAttr {
    field_mask: u64,
    name: *const c_char,
    r#type: u64,
    flags: u64,
    entries: *const SchemaEntry,
    num_entries: usize,
    payload_static_size: usize,
    pack_align: usize,
    schema_id: u64,
}

#[repr(C)]
struct SchemaEntry {
    flags: u64,
    r#type: u64,
    name: *const c_char,
    description: *const c_char,
    array_or_union_detail: u64,
    offset: usize,
    semantics: usize,
    reserved: usize,
}

#[repr(C)]
pub struct Data {
    schema_id: u64,
    size: usize,
    payload: *const u8,
}

/// Where a payload has its range's name.
#[derive(Clone, Copy)]
enum Message {
    PointerAt(usize),
    TextAt(usize),
}

#[derive(Default)]
struct Schema {
    name: Vec<u8>,
    message: Option<Message>,
    starts_with_communicator: bool,
}

static SCHEMAS: Mutex<BTreeMap<(Domain, u64), Schema>> = Mutex::new(BTreeMap::new());

pub fn attach(module: &ModuleInfo) -> bool {
    if module.module_id != EXT_PAYLOAD_MODULEID || module.segments_count == 0 {
        return false;
    }
    let functions = [
        (0, register_schema as *const ()),
        (3, push_payload as *const ()),
        (4, pop_payload as *const ()),
        (5, start_payload as *const ()),
        (6, end_payload as *const ()),
    ];
    // SAFETY: there is a segment, and it has as many slots as it says.
    let slots = unsafe {
        let segment = &*module.segments;
        slice::from_raw_parts_mut(segment.function_slots, segment.slot_count)
    };
    for (id, function) in functions {
        if let Some(slot) = slots.get_mut(id) {
            *slot = function as usize;
        }
    }
    true
}

impl SchemaAttr {
    fn has(&self, field: u64) -> bool {
        self.field_mask & field != 0
    }

    fn entries(&self) -> &[SchemaEntry] {
        if !self.has(PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES) || self.entries.is_null() {
            return &[];
        }
        // SAFETY: a list that has no count ends with an entry of type zero.
        unsafe {
            let count = if self.has(PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES) && self.num_entries > 0 {
                self.num_entries
            } else {
                (0..).take_while(|&at| (*self.entries.add(at)).r#type != 0).count()
            };
            slice::from_raw_parts(self.entries, count)
        }
    }

    fn schema(&self) -> Schema {
        let mut schema = Schema::default();
        if self.has(PAYLOAD_SCHEMA_ATTR_FIELD_NAME) {
            schema.name = Label::ascii(self.name).name.into_owned();
        }
        for (index, entry) in self.entries().iter().enumerate() {
            // An offset of zero further on is left to the tool to work out.
            if index == 0 || entry.offset > 0 {
                schema.message = schema.message.or(entry.message());
            }
            if index == 0 {
                schema.starts_with_communicator =
                    *Label::ascii(entry.name).name == *COMMUNICATOR_ENTRY.to_bytes();
            }
        }
        schema
    }
}

impl SchemaEntry {
    fn message(&self) -> Option<Message> {
        let role = self.flags & (PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE | PAYLOAD_ENTRY_FLAG_TIMESTAMP);
        let is_array = self.flags
            & (PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE | PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED)
            != 0;
        let is_pointer = self.flags & PAYLOAD_ENTRY_FLAG_POINTER != 0;
        match self.r#type {
            _ if role != PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE => None,
            PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE => Some(Message::PointerAt(self.offset)),
            PAYLOAD_ENTRY_TYPE_CSTRING | PAYLOAD_ENTRY_TYPE_CSTRING_UTF8 => {
                if !is_pointer && (is_array || self.array_or_union_detail > 0) {
                    Some(Message::TextAt(self.offset))
                } else {
                    Some(Message::PointerAt(self.offset))
                }
            }
            _ => None,
        }
    }
}

impl Data {
    fn word_at(&self, offset: usize) -> Option<u64> {
        let is_inside = !self.payload.is_null() && offset.checked_add(size_of::<u64>())? <= self.size;
        // SAFETY: the payload is as large as it says.
        is_inside.then(|| unsafe { self.payload.add(offset).cast::<u64>().read_unaligned() })
    }

    fn message(&self, message: Message) -> Option<Vec<u8>> {
        match message {
            Message::PointerAt(offset) => os::read_text(self.word_at(offset)? as usize, LONGEST_NAME),
            Message::TextAt(offset) => {
                os::read_text((self.payload as usize).checked_add(offset)?, self.size.checked_sub(offset)?)
            }
        }
    }
}

/// Adds what a range's payloads say to its label.
///
/// # Safety
/// `data` must be null, or point to `count` payloads.
pub(super) unsafe fn read(domain: Domain, data: *const Data, count: usize, label: &mut Label<'_>) {
    if data.is_null() {
        return;
    }
    let schemas = lock(&SCHEMAS);
    // SAFETY: the caller's promise.
    for data in unsafe { slice::from_raw_parts(data, count) } {
        let Some(schema) = schemas.get(&(domain, data.schema_id)) else { continue };
        if let Some(message) = schema.message.and_then(|message| data.message(message)) {
            label.name = message.into();
        } else if label.name.is_empty() {
            label.name = schema.name.clone().into();
        }
        if schema.starts_with_communicator {
            label.communicator = data.word_at(0);
        }
    }
}

fn label_of(domain: Domain, data: *const Data, count: usize) -> Label<'static> {
    let mut label = Label::default();
    // SAFETY: NVTX passes the program's list on with its length.
    guarded(|| unsafe { read(domain, data, count, &mut label) });
    label
}

extern "C" fn register_schema(domain: Domain, attributes: Option<&SchemaAttr>) -> u64 {
    let Some(attributes) = attributes else { return 0 };
    guarded(|| {
        let mut schemas = lock(&SCHEMAS);
        let has_id = attributes.has(PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID) && attributes.schema_id != 0;
        let id = if has_id {
            attributes.schema_id
        } else {
            PAYLOAD_SCHEMA_ID_DYNAMIC_START + schemas.len() as u64
        };
        if schemas.len() < MOST_KEPT {
            schemas.insert((domain, id), attributes.schema());
        }
        id
    })
}

extern "C" fn push_payload(domain: Domain, data: *const Data, count: usize) -> c_int {
    push(domain, &label_of(domain, data, count))
}

extern "C" fn pop_payload(domain: Domain, _: *const Data, _: usize) -> c_int {
    domain_pop(domain)
}

extern "C" fn start_payload(domain: Domain, data: *const Data, count: usize) -> u64 {
    start(&label_of(domain, data, count))
}

extern "C" fn end_payload(_: Domain, id: u64, _: *const Data, _: usize) {
    end(id);
}
