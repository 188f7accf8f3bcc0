//! What the standard library lacks.

use std::{
    ffi::{c_int, c_long, c_ulong},
    sync::{Mutex, MutexGuard, PoisonError},
};

/// Nanoseconds.
pub type Ns = u64;
pub const MS: Ns = 1_000_000;

const CLOCK_REALTIME: c_int = 0;
const CLOCK_MONOTONIC: c_int = 1;
const SYS_GETTID: c_long = if cfg!(target_arch = "x86_64") { 186 } else { 178 };
const SIG_SETMASK: c_int = 2;
const RTLD_DL_SYMENT: c_int = 1;

#[repr(C)]
struct Timespec {
    seconds: i64,
    nanoseconds: i64,
}

#[repr(C)]
struct Span {
    start: usize,
    length: usize,
}

#[repr(C)]
struct Symbol {
    name_kind_and_section: u64,
    value: usize,
    size: usize,
}

type SignalSet = [u64; 16];

unsafe extern "C" {
    fn clock_gettime(clock: c_int, time: *mut Timespec) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    fn pthread_sigmask(how: c_int, set: *const SignalSet, before: *mut SignalSet) -> c_int;
    fn process_vm_readv(
        process: c_int,
        to: *const Span,
        to_count: c_ulong,
        from: *const Span,
        from_count: c_ulong,
        flags: c_ulong,
    ) -> isize;
    fn dladdr1(address: usize, info: *mut [usize; 4], symbol: *mut *const Symbol, flags: c_int) -> c_int;
    pub safe fn atexit(handler: extern "C" fn()) -> c_int;
    pub safe fn pthread_atfork(
        before: Option<extern "C" fn()>,
        in_parent: Option<extern "C" fn()>,
        in_child: Option<extern "C" fn()>,
    ) -> c_int;
}

/// The monotonic clock, which reads the same in every process.
pub extern "C" fn now() -> Ns {
    read_clock(CLOCK_MONOTONIC).unwrap_or(0)
}

/// The clock that machines keep in step.
pub fn time_of_day() -> Ns {
    read_clock(CLOCK_REALTIME).unwrap_or(0)
}

pub fn read_clock(clock: c_int) -> Option<Ns> {
    let mut time = Timespec { seconds: 0, nanoseconds: 0 };
    // SAFETY: the pointer is to a local of the right type.
    let status = unsafe { clock_gettime(clock, &mut time) };
    (status == 0).then_some((time.seconds * 1_000_000_000 + time.nanoseconds) as Ns)
}

/// Spreads an address's bits over a whole word.
pub fn scramble(word: u64) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
    word.wrapping_mul(GOLDEN_RATIO).rotate_left(26)
}

pub fn thread_id() -> u32 {
    // SAFETY: the call takes no arguments.
    unsafe { syscall(SYS_GETTID) as u32 }
}

/// Copies this process's own memory through the kernel, so that a stale address is no crash.
pub fn read_memory(address: usize, bytes: &mut [u8]) -> Option<()> {
    read_spans(&[Span { start: address, length: bytes.len() }], bytes)
}

/// Reads a word at each address in the same way, with one call.
pub fn read_words<const N: usize>(addresses: [usize; N]) -> Option<[usize; N]> {
    const WORD: usize = size_of::<usize>();
    let mut words = [[0; WORD]; N];
    read_spans(&addresses.map(|start| Span { start, length: WORD }), words.as_flattened_mut())?;
    Some(words.map(usize::from_ne_bytes))
}

fn read_spans(from: &[Span], bytes: &mut [u8]) -> Option<()> {
    let to = Span { start: bytes.as_mut_ptr() as usize, length: bytes.len() };
    let process = std::process::id() as c_int;
    // SAFETY: it writes only to `bytes`, and the kernel checks the other addresses.
    let copied = unsafe { process_vm_readv(process, &to, 1, from.as_ptr(), from.len() as c_ulong, 0) };
    (copied == bytes.len() as isize).then_some(())
}

/// Reads a C string in the same way, or as much of it as `most` bytes.
pub fn read_text(mut address: usize, most: usize) -> Option<Vec<u8>> {
    /// An aligned piece of this size lies within one page.
    const PIECE: usize = 64;
    let mut text = Vec::new();
    while text.len() < most && !text.contains(&0) {
        let piece = &mut [0; PIECE][address % PIECE..];
        read_memory(address, piece)?;
        text.extend_from_slice(piece);
        address += piece.len();
    }
    text.truncate(text.iter().take(most).take_while(|&&byte| byte != 0).count());
    Some(text)
}

/// The size of the exported variable at an address.
pub fn size_of_symbol(address: usize) -> Option<usize> {
    let mut symbol = std::ptr::null();
    // SAFETY: both places have the C library's sizes, and on success the symbol is null or the loader's.
    unsafe {
        let is_found = dladdr1(address, &mut [0; 4], &mut symbol, RTLD_DL_SYMENT) != 0;
        symbol.as_ref().filter(|_| is_found).map(|symbol| symbol.size)
    }
}

/// Starts a thread that receives none of the program's signals. Says whether it could.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> bool {
    let mut before: SignalSet = [0; 16];
    // SAFETY: both sets have the C library's size.
    unsafe { pthread_sigmask(SIG_SETMASK, &[u64::MAX; 16], &mut before) };
    let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(body);
    // SAFETY: as above.
    unsafe { pthread_sigmask(SIG_SETMASK, &before, std::ptr::null_mut()) };
    spawned.is_ok()
}

/// What the locks here guard stays usable after a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
