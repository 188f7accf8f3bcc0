//! NVIDIA's CUPTI 12 or 13, loaded at run time. This folder needs nothing outside itself, so the main
//! crate includes it too.

pub mod find;
pub mod records;
mod shared_object;

use std::{
    ffi::{CStr, c_char, c_void},
    path::PathBuf,
    ptr,
};

use records::{CallbackData, ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, Record};
pub use shared_object::SharedObject;

/// CUPTI's result. Zero is success.
pub type Status = u32;
pub type Handle = *mut c_void;
pub type Callback = unsafe extern "C" fn(Handle, domain: u32, id: u32, *const CallbackData);
pub type BufferRequested = unsafe extern "C" fn(buffer: *mut *mut u8, size: *mut usize, most: *mut usize);
pub type BufferCompleted = unsafe extern "C" fn(Handle, u32, buffer: *mut u8, size: usize, used: usize);

/// The functions that take no pointer are safe to call.
pub struct Cupti {
    #[allow(dead_code, reason = "only the main crate tells where it is")]
    pub path: PathBuf,
    pub enable: extern "C" fn(kind: u32) -> Status,
    pub disable: extern "C" fn(kind: u32) -> Status,
    pub flush_all: extern "C" fn(flag: u32) -> Status,
    pub set_flush_period: Option<extern "C" fn(milliseconds: u32) -> Status>,
    pub register_buffers: extern "C" fn(BufferRequested, BufferCompleted) -> Status,
    pub register_clock: extern "C" fn(extern "C" fn() -> u64) -> Status,
    pub set_thread_id_type: extern "C" fn(u32) -> Status,
    get_version: unsafe extern "C" fn(*mut u32) -> Status,
    get_next_record: unsafe extern "C" fn(*const u8, usize, *mut *const u32) -> Status,
    get_dropped: unsafe extern "C" fn(Handle, u32, *mut usize) -> Status,
    subscribe: unsafe extern "C" fn(*mut Handle, Callback, Handle) -> Status,
    enable_callback: unsafe extern "C" fn(u32, Handle, u32, u32) -> Status,
    get_callback_name: unsafe extern "C" fn(u32, u32, *mut *const c_char) -> Status,
    get_stream_id: unsafe extern "C" fn(Handle, Handle, u8, *mut u32) -> Status,
    get_device_id: unsafe extern "C" fn(Handle, *mut u32) -> Status,
    get_context_id: Option<unsafe extern "C" fn(Handle, *mut u32) -> Status>,
    get_node_id: Option<unsafe extern "C" fn(Handle, *mut u64) -> Status>,
}

/// The right to callbacks, which only one tool in a process has.
#[derive(Clone, Copy)]
pub struct Subscriber(usize);

/// What to tell the user when a call fails.
pub fn why_refused(status: Status) -> String {
    if status == ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED {
        "another profiler or a debugger has CUPTI, which serves one tool at a time. Run without it".to_owned()
    } else {
        format!(
            "CUPTI refused to record, with error {status}. It may not fit this driver or this GPU: Pascal and Volta need CUPTI 12"
        )
    }
}

impl Cupti {
    /// Finds and loads the library.
    pub fn load(target: &find::Target) -> Option<Self> {
        let library = find::CUPTI.open(target)?;
        // SAFETY: the fields have the headers' types.
        unsafe {
            Some(Self {
                path: library.file_of(c"cuptiGetVersion")?,
                enable: library.function(c"cuptiActivityEnable")?,
                disable: library.function(c"cuptiActivityDisable")?,
                flush_all: library.function(c"cuptiActivityFlushAll")?,
                set_flush_period: library.function(c"cuptiActivityFlushPeriod"),
                register_buffers: library.function(c"cuptiActivityRegisterCallbacks")?,
                register_clock: library.function(c"cuptiActivityRegisterTimestampCallback")?,
                set_thread_id_type: library.function(c"cuptiSetThreadIdType")?,
                get_version: library.function(c"cuptiGetVersion")?,
                get_next_record: library.function(c"cuptiActivityGetNextRecord")?,
                get_dropped: library.function(c"cuptiActivityGetNumDroppedRecords")?,
                subscribe: library.function(c"cuptiSubscribe")?,
                enable_callback: library.function(c"cuptiEnableCallback")?,
                get_callback_name: library.function(c"cuptiGetCallbackName")?,
                get_stream_id: library.function(c"cuptiGetStreamIdEx")?,
                get_device_id: library.function(c"cuptiGetDeviceId")?,
                get_context_id: library.function(c"cuptiGetContextId"),
                get_node_id: library.function(c"cuptiGetGraphNodeId"),
            })
        }
    }

    /// The version of its interface.
    pub fn version(&self) -> u32 {
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        unsafe { (self.get_version)(&mut version) };
        version
    }

    /// The records in the used part of a completed buffer.
    pub fn records<'a>(&self, buffer: &'a [u8]) -> Vec<Record<'a>> {
        let mut records = Vec::new();
        let mut record = ptr::null();
        // SAFETY: CUPTI steps through the buffer, and fails at its end.
        unsafe {
            while (self.get_next_record)(buffer.as_ptr(), buffer.len(), &mut record) == 0 {
                records.push(Record::at(record));
            }
        }
        records
    }

    /// How many records found no buffer since the last call.
    pub fn take_dropped(&self) -> usize {
        let mut dropped = 0;
        // SAFETY: no context means the global queue.
        unsafe { (self.get_dropped)(ptr::null_mut(), 0, &mut dropped) };
        dropped
    }

    pub fn subscribe(&self, callback: Callback) -> Result<Subscriber, Status> {
        let mut handle = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        match unsafe { (self.subscribe)(&mut handle, callback, ptr::null_mut()) } {
            0 => Ok(Subscriber(handle as usize)),
            status => Err(status),
        }
    }

    pub fn switch_callback(&self, subscriber: Subscriber, domain: u32, id: u32, is_on: bool) {
        // SAFETY: the handle is CUPTI's own.
        unsafe { (self.enable_callback)(u32::from(is_on), subscriber.0 as Handle, domain, id) };
    }

    /// The function that has this id, such as `cudaMemcpyAsync_ptsz_v7000`.
    pub fn callback_name(&self, domain: u32, id: u32) -> Option<&'static str> {
        let mut name = ptr::null();
        // SAFETY: on success the name is a constant of the library.
        unsafe {
            let is_found = (self.get_callback_name)(domain, id, &mut name) == 0 && !name.is_null();
            is_found.then(|| CStr::from_ptr(name))?.to_str().ok()
        }
    }

    /// The id that a stream has in records. `is_per_thread` says what a null stream means.
    ///
    /// # Safety
    /// The handles must be null or the driver's.
    pub unsafe fn stream_id(&self, context: Handle, stream: Handle, is_per_thread: bool) -> Option<u32> {
        let mut id = 0;
        // SAFETY: the caller's promise.
        (unsafe { (self.get_stream_id)(context, stream, u8::from(is_per_thread), &mut id) } == 0)
            .then_some(id)
    }

    /// # Safety
    /// The handle must be null or the driver's.
    pub unsafe fn context_id(&self, context: Handle) -> Option<u32> {
        let mut id = 0;
        // SAFETY: the caller's promise.
        (!context.is_null() && unsafe { self.get_context_id?(context, &mut id) } == 0).then_some(id)
    }

    /// The id that a graph's node has in records.
    ///
    /// # Safety
    /// The handle must be null or the driver's.
    pub unsafe fn node_id(&self, node: Handle) -> Option<u64> {
        let mut id = 0;
        // SAFETY: the caller's promise.
        (!node.is_null() && unsafe { self.get_node_id?(node, &mut id) } == 0).then_some(id)
    }

    /// # Safety
    /// The handle must be null or the driver's.
    pub unsafe fn device_id(&self, context: Handle) -> Option<u32> {
        let mut id = 0;
        // SAFETY: the caller's promise.
        (!context.is_null() && unsafe { (self.get_device_id)(context, &mut id) } == 0).then_some(id)
    }
}
