//! The driver's entry points, found in `libcuda` at run time.
//!
//! A symbol that an older driver lacks is an error of the call that needs it, not of loading.

use std::{
    ffi::{CStr, c_char, c_void},
    sync::OnceLock,
};

use libloading::Library;

use super::{
    constants::status,
    error::{CudaError, Result},
};
use crate::{
    base::os,
    hardware::stand_ins::{self, CALL_DELAY, StandIn},
};

/// A context, stream, event, module, function or graph, or a device address.
pub type Handle = usize;

#[repr(C)]
pub struct LaunchAttribute {
    pub id: u32,
    pub value: [u64; 8],
}

impl LaunchAttribute {
    /// A switch that is on.
    pub fn on(id: u32) -> Self {
        Self { id, value: [1, 0, 0, 0, 0, 0, 0, 0] }
    }
}

#[repr(C)]
pub struct CuLaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

/// `CUdevResource`, of which only the SM count is read.
#[repr(C, align(8))]
#[derive(Clone, Copy)]
pub struct DeviceResource {
    head: [u8; 96],
    pub sms: u32,
    tail: [u8; 44],
}

impl DeviceResource {
    pub const EMPTY: Self = Self { head: [0; 96], sms: 0, tail: [0; 44] };
}

pub type HostFn = extern "C" fn(*mut c_void);
type Arguments = *const *const c_void;

macro_rules! driver {
    ($($method:ident = $symbol:literal ($($argument:ident: $kind:ty),*);)+) => {
        pub struct Api {
            $($method: Option<unsafe extern "C" fn($($kind),*) -> u32>,)+
            error_name: Option<unsafe extern "C" fn(u32, *mut *const c_char) -> u32>,
            is_slowed: bool,
            _library: Library,
        }

        impl Api {
            fn bind(library: Library) -> Self {
                // SAFETY: each type is that of the symbol in cuda.h, and the library is kept with the pointers.
                unsafe {
                    Self {
                        $($method: library.get(concat!($symbol, "\0").as_bytes()).ok().map(|symbol| *symbol),)+
                        error_name: library.get(b"cuGetErrorName\0").ok().map(|symbol| *symbol),
                        is_slowed: stand_ins::is_chosen(StandIn::SlowCalls),
                        _library: library,
                    }
                }
            }

            $(
                /// # Safety
                /// The arguments must be valid for the driver function of this name.
                #[allow(clippy::too_many_arguments)]
                #[inline]
                pub unsafe fn $method(&self, $($argument: $kind),*) -> Result {
                    let Some(function) = self.$method else { return Err(CudaError::Missing { call: $symbol.to_owned() }) };
                    if self.is_slowed {
                        os::spin_until(os::now() + CALL_DELAY);
                    }
                    // SAFETY: the caller vouches for the arguments.
                    match unsafe { function($($argument),*) } {
                        status::SUCCESS => Ok(()),
                        code => Err(self.error($symbol, code)),
                    }
                }
            )+
        }
    };
}

driver! {
    init = "cuInit"(flags: u32);
    version = "cuDriverGetVersion"(version: *mut i32);
    device_count = "cuDeviceGetCount"(count: *mut i32);
    device = "cuDeviceGet"(device: *mut i32, ordinal: i32);
    device_name = "cuDeviceGetName"(name: *mut c_char, length: i32, device: i32);
    device_bus = "cuDeviceGetPCIBusId"(name: *mut c_char, length: i32, device: i32);
    device_uuid = "cuDeviceGetUuid"(uuid: *mut [u8; 16], device: i32);
    device_memory = "cuDeviceTotalMem_v2"(bytes: *mut usize, device: i32);
    device_attribute = "cuDeviceGetAttribute"(value: *mut i32, attribute: u32, device: i32);
    retain_context = "cuDevicePrimaryCtxRetain"(context: *mut Handle, device: i32);
    set_context_flags = "cuDevicePrimaryCtxSetFlags_v2"(device: i32, flags: u32);
    set_context = "cuCtxSetCurrent"(context: Handle);
    sync_context = "cuCtxSynchronize"();
    priority_range = "cuCtxGetStreamPriorityRange"(least: *mut i32, greatest: *mut i32);
    load_module = "cuModuleLoadData"(module: *mut Handle, image: *const c_char);
    load_module_with = "cuModuleLoadDataEx"(module: *mut Handle, image: *const u8, count: u32, options: *const u32, values: *mut usize);
    unload_module = "cuModuleUnload"(module: Handle);
    function = "cuModuleGetFunction"(function: *mut Handle, module: Handle, name: *const c_char);
    function_attribute = "cuFuncGetAttribute"(value: *mut i32, attribute: u32, function: Handle);
    set_function_attribute = "cuFuncSetAttribute"(function: Handle, attribute: u32, value: i32);
    occupancy = "cuOccupancyMaxActiveBlocksPerMultiprocessor"(blocks: *mut i32, function: Handle, threads: i32, shared: usize);
    launch = "cuLaunchKernel"(function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32, stream: Handle, arguments: Arguments, extra: Arguments);
    launch_with = "cuLaunchKernelEx"(config: *const CuLaunchConfig, function: Handle, arguments: Arguments, extra: Arguments);
    launch_host = "cuLaunchHostFunc"(stream: Handle, function: HostFn, data: *mut c_void);
    create_stream = "cuStreamCreateWithPriority"(stream: *mut Handle, flags: u32, priority: i32);
    destroy_stream = "cuStreamDestroy_v2"(stream: Handle);
    sync_stream = "cuStreamSynchronize"(stream: Handle);
    wait_event = "cuStreamWaitEvent"(stream: Handle, event: Handle, flags: u32);
    create_event = "cuEventCreate"(event: *mut Handle, flags: u32);
    destroy_event = "cuEventDestroy_v2"(event: Handle);
    record_event = "cuEventRecord"(event: Handle, stream: Handle);
    record_event_with = "cuEventRecordWithFlags"(event: Handle, stream: Handle, flags: u32);
    sync_event = "cuEventSynchronize"(event: Handle);
    elapsed = "cuEventElapsedTime"(milliseconds: *mut f32, from: Handle, to: Handle);
    alloc = "cuMemAlloc_v2"(address: *mut Handle, bytes: usize);
    free = "cuMemFree_v2"(address: Handle);
    alloc_host = "cuMemHostAlloc"(address: *mut Handle, bytes: usize, flags: u32);
    free_host = "cuMemFreeHost"(address: Handle);
    alloc_async = "cuMemAllocAsync"(address: *mut Handle, bytes: usize, stream: Handle);
    free_async = "cuMemFreeAsync"(address: Handle, stream: Handle);
    default_pool = "cuDeviceGetDefaultMemPool"(pool: *mut Handle, device: i32);
    set_pool_attribute = "cuMemPoolSetAttribute"(pool: Handle, attribute: u32, value: *const u64);
    trim_pool = "cuMemPoolTrimTo"(pool: Handle, bytes: usize);
    upload = "cuMemcpyHtoD_v2"(to: Handle, from: Handle, bytes: usize);
    download = "cuMemcpyDtoH_v2"(to: Handle, from: Handle, bytes: usize);
    copy = "cuMemcpyDtoD_v2"(to: Handle, from: Handle, bytes: usize);
    upload_async = "cuMemcpyHtoDAsync_v2"(to: Handle, from: Handle, bytes: usize, stream: Handle);
    download_async = "cuMemcpyDtoHAsync_v2"(to: Handle, from: Handle, bytes: usize, stream: Handle);
    copy_async = "cuMemcpyDtoDAsync_v2"(to: Handle, from: Handle, bytes: usize, stream: Handle);
    memset_async = "cuMemsetD8Async"(to: Handle, value: u8, bytes: usize, stream: Handle);
    begin_capture = "cuStreamBeginCapture_v2"(stream: Handle, mode: u32);
    capture_info = "cuStreamGetCaptureInfo_v2"(stream: Handle, status: *mut u32, id: *mut u64, graph: *mut Handle, last_nodes: *mut *const Handle, count: *mut usize);
    end_capture = "cuStreamEndCapture"(stream: Handle, graph: *mut Handle);
    destroy_graph = "cuGraphDestroy"(graph: Handle);
    instantiate = "cuGraphInstantiateWithFlags"(executable: *mut Handle, graph: Handle, flags: u64);
    update_executable = "cuGraphExecUpdate_v2"(executable: Handle, graph: Handle, outcome: *mut [usize; 3]);
    destroy_executable = "cuGraphExecDestroy"(executable: Handle);
    launch_graph = "cuGraphLaunch"(executable: Handle, stream: Handle);
    device_resource = "cuDeviceGetDevResource"(device: i32, resource: *mut DeviceResource, kind: u32);
    split_sms = "cuDevSmResourceSplitByCount"(groups: *mut DeviceResource, count: *mut u32, all: *const DeviceResource, rest: *mut DeviceResource, flags: u32, least: u32);
    describe_resources = "cuDevResourceGenerateDesc"(description: *mut Handle, resources: *const DeviceResource, count: u32);
    create_green = "cuGreenCtxCreate"(context: *mut Handle, description: Handle, device: i32, flags: u32);
    destroy_green = "cuGreenCtxDestroy"(context: Handle);
    create_green_stream = "cuGreenCtxStreamCreate"(stream: *mut Handle, context: Handle, flags: u32, priority: i32);
}

impl Api {
    pub fn load() -> Result<&'static Self> {
        static API: OnceLock<Result<Api>> = OnceLock::new();
        API.get_or_init(Self::open).as_ref().map_err(Clone::clone)
    }

    fn open() -> Result<Self> {
        // SAFETY: the driver's initializers have no requirements of their caller.
        let why = match unsafe { Library::new("libcuda.so.1") } {
            Ok(library) => return Ok(Self::bind(library)),
            Err(error) => error.to_string(),
        };
        // dlopen has no error codes. Only its text tells a missing library from a broken one.
        let is_absent = why.starts_with("libcuda.so.1: cannot open") || !cfg!(target_os = "linux");
        Err(if is_absent { CudaError::NoDriver } else { CudaError::Broken(why) })
    }

    #[cold]
    fn error(&self, call: &str, code: u32) -> CudaError {
        let name = self.status_name(code).unwrap_or_else(|| "unknown status code".to_owned());
        CudaError::Status { call: call.trim_end_matches("_v2").to_owned(), code, name }
    }

    fn status_name(&self, code: u32) -> Option<String> {
        let mut name = std::ptr::null();
        // SAFETY: the only pointer is to a local of the right type.
        let found = unsafe { self.error_name?(code, &mut name) };
        if found != status::SUCCESS || name.is_null() {
            return None;
        }
        // SAFETY: the driver has pointed `name` at a static C string.
        Some(unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned())
    }
}

/// Runs a driver call that writes one result.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> Result) -> Result<T> {
    let mut value = T::default();
    call(&mut value)?;
    Ok(value)
}
