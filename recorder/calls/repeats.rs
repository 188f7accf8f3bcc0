//! Whether a kernel that is launched twice in a row goes on with the first launch's data, or has data of its own.
//!
//! Times cannot tell the steps of a simulation from jobs that could run side by side. The addresses among a
//! kernel's arguments can. They are compared here, and never logged.

use std::{
    cell::RefCell,
    collections::HashMap,
    ffi::{c_int, c_uint},
    slice,
};

use super::arguments::Arguments;
use crate::{cupti::SharedObject, journal::Site};

/// No more of one line's launches of a kernel are looked at, so that this costs a long loop nothing.
const MOST_LOOKS: u32 = 32;
const MOST_KERNELS: usize = 4096;
/// No kernel has more.
const MOST_ARGUMENT_BYTES: usize = 32 << 10;
/// Every address that CUDA gives lies in this range, and few other numbers do.
const ADDRESSES: std::ops::Range<usize> = 1 << 32..1 << 48;
const POINTER_ATTRIBUTE_MEMORY_TYPE: c_int = 2;
const LAUNCH_PARAM_BUFFER_POINTER: usize = 1;
const LAUNCH_PARAM_BUFFER_SIZE: usize = 2;

type GetParamInfo = unsafe extern "C" fn(usize, usize, &mut usize, &mut usize) -> c_int;
/// A kernel's handle, and the site that launches it.
type Launch = (usize, Site);
/// Each with its offset among the arguments.
type Addresses = Vec<(usize, usize)>;

/// The driver's functions for this. It has had them since CUDA 12.4.
pub struct Repeats {
    /// A launch takes a function's handle or a library's kernel's, and each of these refuses the other kind.
    get_param_info: [GetParamInfo; 2],
    get_pointer_attribute: unsafe extern "C" fn(&mut c_uint, c_int, usize) -> c_int,
}

#[derive(Default)]
struct History {
    last: Launch,
    /// Empty if the last launch was not looked at.
    addresses: Addresses,
    /// For the launches that have come twice in a row.
    looks: HashMap<Launch, u32>,
}

thread_local! {
    static HISTORY: RefCell<History> = RefCell::default();
}

impl Repeats {
    pub fn load(driver: SharedObject) -> Option<Self> {
        // SAFETY: the fields have the header's types.
        unsafe {
            Some(Self {
                get_param_info: [
                    driver.function(c"cuFuncGetParamInfo")?,
                    driver.function(c"cuKernelGetParamInfo")?,
                ],
                get_pointer_attribute: driver.function(c"cuPointerGetAttribute")?,
            })
        }
    }

    /// Takes each of the driver's launches that has succeeded, as it returns. `None` if it is no repeat, or
    /// shows nothing.
    pub fn is_chained(&self, call: Arguments<'_>, kernel: usize, site: Site) -> Option<bool> {
        let compare = |history: &RefCell<History>| {
            let mut history = history.try_borrow_mut().ok()?;
            let is_repeat = std::mem::replace(&mut history.last, (kernel, site)) == (kernel, site);
            let before = std::mem::take(&mut history.addresses);
            if is_repeat && history.looks.len() < MOST_KERNELS {
                history.looks.entry((kernel, site)).or_default();
            }
            *history.looks.get_mut(&(kernel, site)).filter(|looks| **looks < MOST_LOOKS)? += 1;
            history.addresses = self.addresses(call, kernel)?;
            (is_repeat && !before.is_empty()).then(|| goes_on_from(&before, &history.addresses))
        };
        HISTORY.try_with(compare).ok()?
    }

    fn addresses(&self, call: Arguments<'_>, kernel: usize) -> Option<Addresses> {
        let (values, extra) = call.kernel_arguments()?;
        let mut addresses = Vec::new();
        // SAFETY: the launch succeeded, so the driver has just read these same bytes.
        unsafe {
            if values.is_null() {
                self.find_addresses(packed_arguments(extra)?, 0, &mut addresses);
                return Some(addresses);
            }
            let (mut offset, mut size) = (0, 0);
            let get_info =
                self.get_param_info.iter().find(|get| get(kernel, 0, &mut offset, &mut size) == 0)?;
            for index in 0..MOST_ARGUMENT_BYTES {
                if get_info(kernel, index, &mut offset, &mut size) != 0 {
                    break;
                }
                self.find_addresses(slice::from_raw_parts(*values.add(index), size), offset, &mut addresses);
            }
        }
        Some(addresses)
    }

    /// A library's kernels take theirs in structs.
    fn find_addresses(&self, argument: &[u8], offset: usize, found: &mut Addresses) {
        let (words, _) = argument.as_chunks();
        for (index, word) in words.iter().map(|&bytes| usize::from_ne_bytes(bytes)).enumerate() {
            // SAFETY: the driver only looks the number up.
            let is_known =
                || unsafe { (self.get_pointer_attribute)(&mut 0, POINTER_ATTRIBUTE_MEMORY_TYPE, word) == 0 };
            if ADDRESSES.contains(&word) && is_known() {
                found.push((offset + size_of::<usize>() * index, word));
            }
        }
    }
}

/// # Safety
/// `extra` must be null, or a launch's list of keys and values, which ends with a zero.
unsafe fn packed_arguments<'a>(mut extra: *const usize) -> Option<&'a [u8]> {
    let (mut buffer, mut size) = (None, None);
    // SAFETY: the caller's promise.
    unsafe {
        while let Some(&key @ (LAUNCH_PARAM_BUFFER_POINTER | LAUNCH_PARAM_BUFFER_SIZE)) = extra.as_ref() {
            let value = *extra.add(1);
            if key == LAUNCH_PARAM_BUFFER_POINTER {
                buffer = Some(value as *const u8).filter(|buffer| !buffer.is_null());
            } else {
                size = (value as *const usize).as_ref().copied();
            }
            extra = extra.add(2);
        }
        Some(slice::from_raw_parts(buffer?, size?.min(MOST_ARGUMENT_BYTES)))
    }
}

/// It works on the same buffers, or takes one in another role, as an output that becomes an input.
fn goes_on_from(before: &Addresses, now: &Addresses) -> bool {
    let has_new_role = |&(offset, address): &(usize, usize)| {
        !before.contains(&(offset, address)) && before.iter().any(|&(_, earlier)| earlier == address)
    };
    before == now || now.iter().any(has_new_role)
}
