//! What the recorder asks the driver itself. None of it needs a context.

use std::ffi::{CStr, c_char, c_int};

use crate::cupti::SharedObject;

const MPS_ENABLED: c_int = 133;
/// In the log's order: the compute capability's two parts, the SMs, an SM's threads, blocks, registers and
/// shared memory, and the most shared memory of a block.
const ATTRIBUTES: [c_int; 9] = [MPS_ENABLED, 75, 76, 16, 39, 106, 82, 81, 97];

pub struct Driver {
    pub library: SharedObject,
    get_version: unsafe extern "C" fn(*mut c_int) -> c_int,
    get_count: unsafe extern "C" fn(*mut c_int) -> c_int,
    get_device: unsafe extern "C" fn(*mut c_int, c_int) -> c_int,
    get_attribute: unsafe extern "C" fn(*mut c_int, c_int, c_int) -> c_int,
    get_name: unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int,
    get_uuid: unsafe extern "C" fn(*mut [u8; 16], c_int) -> c_int,
}

impl Driver {
    pub fn load() -> Option<Self> {
        let library = SharedObject::open("libcuda.so.1")?;
        // SAFETY: the fields have the header's types.
        unsafe {
            Some(Self {
                library,
                get_version: library.function(c"cuDriverGetVersion")?,
                get_count: library.function(c"cuDeviceGetCount")?,
                get_device: library.function(c"cuDeviceGet")?,
                get_attribute: library.function(c"cuDeviceGetAttribute")?,
                get_name: library.function(c"cuDeviceGetName")?,
                get_uuid: library.function(c"cuDeviceGetUuid_v2")?,
            })
        }
    }

    pub fn version(&self) -> Option<i32> {
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        (unsafe { (self.get_version)(&mut version) } == 0).then_some(version)
    }

    /// The devices that the process sees, in the order in which it numbers them.
    fn devices(&self) -> Vec<c_int> {
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { (self.get_count)(&mut count) };
        let mut devices = vec![0; count as usize];
        for (ordinal, device) in (0..).zip(&mut devices) {
            // SAFETY: the pointer is to one number.
            unsafe { (self.get_device)(device, ordinal) };
        }
        devices
    }

    /// The start of its UUID, which tells one machine's devices apart however each process numbers them.
    fn identity(&self, device: c_int) -> u32 {
        let mut uuid = [0; 16];
        // SAFETY: the pointer is to a local.
        unsafe { (self.get_uuid)(&mut uuid, device) };
        u32::from_le_bytes([uuid[0], uuid[1], uuid[2], uuid[3]])
    }

    /// The fields of a `device` line for each device.
    pub fn describe_devices(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (ordinal, device) in self.devices().into_iter().enumerate() {
            let mut name = [0u8; 256];
            // SAFETY: the call is told the size, less the zero at the end.
            unsafe { (self.get_name)(name.as_mut_ptr().cast(), name.len() as c_int - 1, device) };
            let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
            let attributes = ATTRIBUTES.map(|attribute| self.attribute(device, attribute)).join(" ");
            lines.push(format!("{ordinal} {} {attributes} {name}", self.identity(device)));
        }
        lines
    }

    /// A number, or `-` if the driver is too old to know it.
    fn attribute(&self, device: c_int, attribute: c_int) -> String {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        let status = unsafe { (self.get_attribute)(&mut value, attribute, device) };
        if status == 0 { value.to_string() } else { "-".to_owned() }
    }
}
