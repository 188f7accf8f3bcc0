//! The fake's NVTX: the table of functions that an injected library fills in.

use std::{
    ffi::{c_int, c_void},
    sync::{
        Once,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

const IDS: usize = 16;
const MODULES: usize = 6;

static FUNCTIONS: [[AtomicUsize; IDS]; MODULES] = [const { [const { AtomicUsize::new(0) }; IDS] }; MODULES];

extern "C" fn get_module_function_table(
    module: c_int,
    places: &mut *const *mut usize,
    count: &mut u32,
) -> c_int {
    *places = FUNCTIONS[module as usize].iter().map(AtomicUsize::as_ptr).collect::<Vec<_>>().leak().as_ptr();
    *count = IDS as u32;
    1
}

extern "C" fn get_export_table(_: u32) -> &'static [usize; 2] {
    Box::leak(Box::new([16, get_module_function_table as *const () as usize]))
}

/// Calls the function that has a callback id in a module: 1 is the core, and 5 has the domains.
#[unsafe(no_mangle)]
extern "C" fn fake_nvtx(module: u32, id: u32, first: usize, second: usize) -> usize {
    type Initialize = extern "C" fn(extern "C" fn(u32) -> &'static [usize; 2]) -> c_int;
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if let Some(function) = crate::injected("NVTX_INJECTION64_PATH", c"InitializeInjectionNvtx2") {
            // SAFETY: that is its type.
            unsafe { std::mem::transmute::<*mut c_void, Initialize>(function)(get_export_table) };
        }
    });
    let function = FUNCTIONS[module as usize][id as usize].load(Relaxed);
    // SAFETY: none of them takes more than two words.
    let function =
        unsafe { std::mem::transmute::<usize, Option<extern "C" fn(usize, usize) -> usize>>(function) };
    function.map_or(0, |function| function(first, second))
}

/// Calls the function that has a callback id in the extension for payloads.
#[unsafe(no_mangle)]
extern "C" fn fake_nvtx_payload(id: u32, domain: usize, second: usize, third: usize) -> usize {
    static SLOTS: [AtomicUsize; IDS] = [const { AtomicUsize::new(0) }; IDS];
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let function = crate::injected("NVTX_INJECTION64_PATH", c"InitializeInjectionNvtxExtension");
        // SAFETY: that is its type.
        let function = function.and_then(|function| unsafe {
            std::mem::transmute::<*mut c_void, Option<extern "C" fn(&[usize; 5]) -> c_int>>(function)
        });
        let segment = [0, IDS, SLOTS.as_ptr() as usize];
        let module_two = 3 | 40 << 16 | 2 << 32 | 0x104 << 48;
        function.map(|function| function(&[module_two, 1, segment.as_ptr() as usize, 0, 0]));
    });
    // SAFETY: those that the tests call read no more than three words.
    let function = unsafe {
        std::mem::transmute::<usize, Option<extern "C" fn(usize, usize, usize) -> usize>>(
            SLOTS[id as usize].load(Relaxed),
        )
    };
    function.map_or(0, |function| function(domain, second, third))
}
