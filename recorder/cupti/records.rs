//! The layouts that CUPTI 12 and 13 share. Later versions of a record only append fields, so each
//! struct stops at the last field in use. `tools/check-layouts.py` holds them against the headers.
#![allow(dead_code, reason = "a field that nothing reads still gives the next one its offset")]

use std::ffi::{c_char, c_void};

pub const KIND_MEMCPY: u32 = 1;
pub const KIND_MEMSET: u32 = 2;
pub const KIND_CONTEXT: u32 = 9;
/// `KERNEL` would run one kernel at a time.
pub const KIND_CONCURRENT_KERNEL: u32 = 10;
pub const KIND_OVERHEAD: u32 = 17;
pub const KIND_MEMCPY2: u32 = 22;
pub const KIND_STREAM: u32 = 37;

pub const MEMCPY_KIND_HTOD: u8 = 1;
pub const MEMCPY_KIND_DTOH: u8 = 2;
pub const MEMCPY_KIND_HTOA: u8 = 3;
pub const MEMCPY_KIND_ATOH: u8 = 4;
pub const MEMCPY_KIND_HTOH: u8 = 9;
pub const MEMORY_KIND_PAGEABLE: u8 = 1;

pub const STREAM_CREATE_FLAG_DEFAULT: u32 = 1;
pub const STREAM_CREATE_FLAG_NON_BLOCKING: u32 = 2;
pub const STREAM_CREATE_FLAG_NULL: u32 = 3;

pub const OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING: u32 = 4 << 16;
pub const OVERHEAD_LAZY_FUNCTION_LOADING: u32 = 5 << 16;
pub const OVERHEAD_ACTIVITY_BUFFER_REQUEST: u32 = 7 << 16;

pub const FLAG_FLUSH_FORCED: u32 = 1;
pub const THREAD_ID_TYPE_SYSTEM: u32 = 1;
pub const CB_DOMAIN_DRIVER_API: u32 = 1;
pub const CB_DOMAIN_RUNTIME_API: u32 = 2;
pub const CB_DOMAIN_RESOURCE: u32 = 3;
pub const CBID_RESOURCE_GRAPHNODE_CREATED: u32 = 13;
pub const CBID_RESOURCE_GRAPHNODE_DEPENDENCY_CREATED: u32 = 15;
pub const CBID_RESOURCE_GRAPHNODE_CLONED: u32 = 20;
pub const API_ENTER: u32 = 0;
pub const ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: u32 = 39;

#[repr(C)]
pub struct Kernel {
    pub kind: u32,
    pub cache_config: u8,
    pub shared_memory_config: u8,
    pub registers_per_thread: u16,
    pub partitioned_global_cache_requested: u32,
    pub partitioned_global_cache_executed: u32,
    pub start: u64,
    pub end: u64,
    pub completed: u64,
    pub device_id: u32,
    pub context_id: u32,
    pub stream_id: u32,
    pub grid_x: i32,
    pub grid_y: i32,
    pub grid_z: i32,
    pub block_x: i32,
    pub block_y: i32,
    pub block_z: i32,
    pub static_shared_memory: i32,
    pub dynamic_shared_memory: i32,
    pub local_memory_per_thread: u32,
    pub local_memory_total: u32,
    pub correlation_id: u32,
    pub grid_id: i64,
    /// Mangled. It stays valid while CUPTI is loaded.
    pub name: *const c_char,
    pub reserved0: u64,
    pub queued: u64,
    pub submitted: u64,
    pub launch_type: u8,
    pub is_shared_memory_carveout_requested: u8,
    pub shared_memory_carveout_requested: u8,
    pub padding: u8,
    pub shared_memory_executed: u32,
    pub graph_node_id: u64,
}

#[repr(C)]
pub struct Memcpy {
    pub kind: u32,
    pub copy_kind: u8,
    pub src_kind: u8,
    pub dst_kind: u8,
    pub flags: u8,
    pub bytes: u64,
    pub start: u64,
    pub end: u64,
    pub device_id: u32,
    pub context_id: u32,
    pub stream_id: u32,
    pub correlation_id: u32,
    pub runtime_correlation_id: u32,
    pub reserved0: u64,
    pub graph_node_id: u64,
}

/// A copy between two devices.
#[repr(C)]
pub struct MemcpyPtoP {
    pub kind: u32,
    pub copy_kind: u8,
    pub src_kind: u8,
    pub dst_kind: u8,
    pub flags: u8,
    pub bytes: u64,
    pub start: u64,
    pub end: u64,
    pub device_id: u32,
    pub context_id: u32,
    pub stream_id: u32,
    pub src_device_id: u32,
    pub src_context_id: u32,
    pub dst_device_id: u32,
    pub dst_context_id: u32,
    pub correlation_id: u32,
    pub reserved0: u64,
    pub graph_node_id: u64,
}

#[repr(C)]
pub struct Memset {
    pub kind: u32,
    pub value: u32,
    pub bytes: u64,
    pub start: u64,
    pub end: u64,
    pub device_id: u32,
    pub context_id: u32,
    pub stream_id: u32,
    pub correlation_id: u32,
    pub flags: u16,
    pub memory_kind: u16,
    pub reserved0: u64,
    pub graph_node_id: u64,
}

#[repr(C)]
pub struct Stream {
    pub kind: u32,
    pub context_id: u32,
    pub stream_id: u32,
    /// The headers call it unsigned, but urgent streams have negative ones.
    pub priority: i32,
    pub flag: u32,
}

#[repr(C)]
pub struct Context {
    pub kind: u32,
    pub context_id: u32,
    pub device_id: u32,
    pub compute_api_kind: u16,
    pub null_stream_id: u16,
}

#[repr(C)]
pub struct Overhead {
    pub kind: u32,
    pub overhead_kind: u32,
    pub object_kind: u32,
    /// For a thread: the process, then the thread.
    pub object_id: [u32; 3],
    pub start: u64,
    pub end: u64,
}

/// What a callback learns about a call of the runtime or the driver.
#[repr(C)]
pub struct CallbackData {
    pub callback_site: u32,
    pub function_name: *const c_char,
    /// A struct with a field for each argument.
    pub function_params: *const c_void,
    pub function_return_value: *mut c_void,
    pub symbol_name: *const c_char,
    pub context: *mut c_void,
    pub context_uid: u32,
    pub correlation_data: *mut u64,
    pub correlation_id: u32,
}

/// What a callback on a graph's node learns.
#[repr(C)]
pub struct ResourceData {
    pub context: *mut c_void,
    pub resource_handle: *mut c_void,
    pub resource_descriptor: *const GraphData,
}

#[repr(C)]
pub struct GraphData {
    pub graph: *mut c_void,
    pub original_graph: *mut c_void,
    pub node: *mut c_void,
    pub original_node: *mut c_void,
    pub node_type: u32,
    pub dependency: *mut c_void,
}

pub enum Record<'a> {
    Kernel(&'a Kernel),
    Memcpy(&'a Memcpy),
    MemcpyPtoP(&'a MemcpyPtoP),
    Memset(&'a Memset),
    Stream(&'a Stream),
    Context(&'a Context),
    Overhead(&'a Overhead),
    Other,
}

impl Record<'_> {
    /// # Safety
    /// `record` must come from `cuptiActivityGetNextRecord`, and its buffer must outlive the result.
    pub unsafe fn at(record: *const u32) -> Self {
        // SAFETY: each record starts with its kind, and is aligned to 8 bytes.
        unsafe {
            match *record {
                KIND_CONCURRENT_KERNEL => Self::Kernel(&*record.cast()),
                KIND_MEMCPY => Self::Memcpy(&*record.cast()),
                KIND_MEMCPY2 => Self::MemcpyPtoP(&*record.cast()),
                KIND_MEMSET => Self::Memset(&*record.cast()),
                KIND_STREAM => Self::Stream(&*record.cast()),
                KIND_CONTEXT => Self::Context(&*record.cast()),
                KIND_OVERHEAD => Self::Overhead(&*record.cast()),
                _ => Self::Other,
            }
        }
    }
}
