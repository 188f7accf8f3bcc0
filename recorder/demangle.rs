//! C++ names as they were written, by the process's own C++ library.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    ptr,
    sync::OnceLock,
};

use crate::cupti::SharedObject;

type Demangler = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

unsafe extern "C" {
    fn free(memory: *mut c_void);
}

static DEMANGLER: OnceLock<Option<Demangler>> = OnceLock::new();

/// Does now what needs the loader's lock, which the log must never wait for.
pub fn prepare() {
    // SAFETY: the type is the C++ ABI's.
    DEMANGLER.get_or_init(|| unsafe { SharedObject::open("libstdc++.so.6")?.function(c"__cxa_demangle") });
}

/// Any other text stays as it is.
pub fn demangle(name: &[u8]) -> String {
    if name.starts_with(b"_Z")
        && let Some(Some(demangler)) = DEMANGLER.get()
        && let Ok(mangled) = CString::new(name)
    {
        // SAFETY: it gives null, or a string from malloc.
        unsafe {
            let result = demangler(mangled.as_ptr(), ptr::null_mut(), ptr::null_mut(), &mut 0);
            if !result.is_null() {
                let text = CStr::from_ptr(result).to_string_lossy().into_owned();
                free(result.cast());
                return text;
            }
        }
    }
    String::from_utf8_lossy(name).into_owned()
}
