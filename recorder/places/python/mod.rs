//! The user's line in CPython 3.10 to 3.14, read from the interpreter's frames.
//!
//! Python's own functions for this need its lock, and a thread that waits for that inside a CUDA call can
//! deadlock. Reading takes no lock, and is quick enough for every call.
//!
//! A careful read goes through the kernel, so a wrong address is an error and no crash. Only a thread's own
//! frames are ever read directly, and only once a careful walk has made sense of a whole stack.

mod layout;
mod line_table;
mod threads;
mod whose;

use std::{
    collections::HashMap,
    ffi::{CStr, c_char, c_int},
    hash::{BuildHasherDefault, Hasher},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use self::{
    layout::*,
    threads::Runtime,
    whose::{Function, Telling},
};
use crate::{
    cupti::SharedObject,
    journal::{Definition, Journal, NO_NAME, Name, Site},
    os,
};

const MOST_FRAMES: usize = 512;
const MOST_CACHED: usize = 1 << 15;
const LONGEST_OBJECT: usize = 1 << 20;
/// From 3.14 the low bits of a frame's pointer to its code are flags.
const POINTER_FLAGS: usize = 3;

pub struct Interpreter {
    layout: Layout,
    code_type: usize,
    is_initialized: extern "C" fn() -> c_int,
    this_thread_state: extern "C" fn() -> usize,
    /// The program was given with `-c`.
    has_command: bool,
    runtime: Runtime,
    is_layout_proven: AtomicBool,
}

/// Where a thread that runs Python is.
#[derive(Clone, Copy)]
pub struct Found {
    /// [`NO_NAME`] if none of its frames is the user's.
    pub site: Site,
    pub is_in_backward: bool,
}

/// A code object. A freed one's address is used again, but hardly with the same two others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Code {
    address: usize,
    lines: usize,
    name: usize,
}

#[derive(Clone, Copy)]
struct Owner {
    is_user: bool,
    public_name: Name,
    telling: Telling,
    is_backward: bool,
}

/// Chooses among the public functions of a stack, as they go by from the innermost out.
#[derive(Default)]
struct Inside {
    /// The one that the user's line called, and whether it runs a whole job.
    outermost: Name,
    is_loop: bool,
    outermost_forward: Name,
    innermost_landmark: Name,
}

impl Inside {
    fn add(&mut self, owner: Owner) {
        if owner.public_name == NO_NAME {
            return;
        }
        (self.outermost, self.is_loop) = (owner.public_name, owner.telling == Telling::Loop);
        match owner.telling {
            Telling::Forward => self.outermost_forward = owner.public_name,
            Telling::Landmark if self.innermost_landmark == NO_NAME => {
                self.innermost_landmark = owner.public_name
            }
            _ => {}
        }
    }

    fn name(&self) -> Name {
        // A trainer may run the forward pass inside the optimizer's step.
        let forward = if self.is_loop { self.outermost_forward } else { NO_NAME };
        [forward, self.innermost_landmark].into_iter().find(|&name| name != NO_NAME).unwrap_or(self.outermost)
    }
}

struct Frame {
    /// None for a frame that only marks a call from C.
    code: Option<Code>,
    instruction: usize,
    previous: usize,
}

type Map<K, V> = HashMap<K, V, BuildHasherDefault<AddressHasher>>;

#[derive(Default)]
pub struct Cache {
    owners: Map<Code, Owner>,
    /// By the user's code, its instruction, and the library function.
    sites: Map<(Code, usize, Name), Site>,
}

/// The standard hasher would take half of the time of a search.
#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_usize(byte.into()));
    }

    fn write_u32(&mut self, number: u32) {
        self.write_usize(number as usize);
    }

    fn write_usize(&mut self, word: usize) {
        self.0 = os::scramble(self.0 ^ word as u64);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// A way to read words of memory.
trait Memory {
    fn read<const N: usize>(&self, addresses: [usize; N]) -> Option<[usize; N]>;
}

struct Careful;

impl Memory for Careful {
    fn read<const N: usize>(&self, addresses: [usize; N]) -> Option<[usize; N]> {
        os::read_words(addresses)
    }
}

struct Direct(());

impl Direct {
    /// # Safety
    /// The layout must be proven, and the result used only to walk the calling thread's own frames.
    unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for Direct {
    fn read<const N: usize>(&self, addresses: [usize; N]) -> Option<[usize; N]> {
        // SAFETY: see `new`. A thread's frames stand still while it is in a call, and keep their code alive.
        Some(addresses.map(|address| unsafe { (address as *const usize).read_unaligned() }))
    }
}

pub fn is_present() -> bool {
    static IS_PRESENT: OnceLock<bool> = OnceLock::new();
    *IS_PRESENT.get_or_init(|| SharedObject::PROGRAM.address(c"Py_GetVersion").is_some())
}

impl Interpreter {
    /// The process's Python, if it has one whose layout is known, and whose memory can be read.
    pub fn get() -> Option<&'static Self> {
        static INTERPRETER: OnceLock<Option<Interpreter>> = OnceLock::new();
        INTERPRETER.get_or_init(Self::find).as_ref()
    }

    fn find() -> Option<Self> {
        let program = SharedObject::PROGRAM;
        let code_type = program.address(c"PyCode_Type")?;
        os::read_words([code_type])?;
        // SAFETY: the types are Python's, and its version is a constant string.
        unsafe {
            let get_version: extern "C" fn() -> *const c_char = program.function(c"Py_GetVersion")?;
            let version = CStr::from_ptr(get_version()).to_str().ok()?;
            let layout = match version.get(..5)? {
                _ if version.contains("free-threading") => return None,
                "3.10." => PYTHON_3_10,
                "3.11." => PYTHON_3_11,
                "3.12." => PYTHON_3_12,
                "3.13." => PYTHON_3_13,
                "3.14." => PYTHON_3_14,
                _ => return None,
            };
            Some(Self {
                runtime: Runtime::find(&layout),
                layout,
                code_type,
                is_initialized: program.function(c"Py_IsInitialized")?,
                this_thread_state: program.function(c"PyGILState_GetThisThreadState")?,
                has_command: has_command(),
                is_layout_proven: AtomicBool::new(false),
            })
        }
    }

    /// Zero for a thread that runs no Python.
    pub fn state_of_this_thread(&self) -> usize {
        if (self.is_initialized)() == 0 { 0 } else { (self.this_thread_state)() }
    }

    /// `state` is the calling thread's. `None` if it has no frames.
    pub fn find_this(&self, state: usize, cache: &mut Cache) -> Option<Found> {
        if !self.is_layout_proven.load(Relaxed) {
            self.is_layout_proven.fetch_or(self.prove_layout(state, cache).is_some(), Relaxed);
            return self.find_other(state, cache);
        }
        // SAFETY: it is proven, and the frames are this thread's.
        self.walk(state, &unsafe { Direct::new() }, cache)
    }

    /// For a thread whose frames may change or go at any moment.
    pub fn find_other(&self, state: usize, cache: &mut Cache) -> Option<Found> {
        self.walk(state, &Careful, cache)
    }

    /// Reads every frame of a stack, out to the first, with the names of its code.
    fn prove_layout(&self, state: usize, cache: &mut Cache) -> Option<()> {
        let mut address = self.innermost_frame(state, &Careful)?;
        let mut has_code = false;
        for _ in 0..MOST_FRAMES {
            let frame = self.frame(address, &Careful)?;
            if let Some(code) = frame.code {
                self.owner(code, cache)?;
                has_code = true;
            }
            if frame.previous == 0 {
                return has_code.then_some(());
            }
            address = frame.previous;
        }
        None
    }

    /// Goes out to the innermost frame of the user's own.
    fn walk(&self, state: usize, memory: &impl Memory, cache: &mut Cache) -> Option<Found> {
        let mut address = self.innermost_frame(state, memory)?;
        let mut found = None;
        let mut inside = Inside::default();
        for _ in 0..MOST_FRAMES {
            let frame = self.frame(address, memory)?;
            if let Some(code) = frame.code {
                let owner = self.owner(code, cache)?;
                let found = found.get_or_insert(Found { site: NO_NAME, is_in_backward: false });
                found.is_in_backward |= owner.is_backward;
                if owner.is_user {
                    found.site = self.site(code, frame.instruction, inside.name(), cache).unwrap_or(NO_NAME);
                    break;
                }
                inside.add(owner);
            }
            if frame.previous == 0 {
                break;
            }
            address = frame.previous;
        }
        found
    }

    fn innermost_frame(&self, state: usize, memory: &impl Memory) -> Option<usize> {
        let mut address = state;
        for offset in self.layout.to_frame {
            [address] =
                memory.read([Some(address).filter(|&address| address != 0)?.wrapping_add(*offset)])?;
        }
        Some(address).filter(|&address| address != 0)
    }

    fn frame(&self, address: usize, memory: &impl Memory) -> Option<Frame> {
        let layout = &self.layout;
        let fields = [layout.frame_code, layout.frame_instruction, layout.frame_previous];
        let [code, instruction, previous] = memory.read(fields.map(|field| address.wrapping_add(field)))?;
        let address = code & !POINTER_FLAGS;
        let mut code = None;
        if address != 0 && memory.read([address.wrapping_add(OBJECT_TYPE)])? == [self.code_type] {
            let [lines, name] = memory.read([address + layout.code_lines, address + layout.code_name])?;
            code = Some(Code { address, lines, name });
        }
        Some(Frame { code, instruction, previous })
    }

    fn owner(&self, code: Code, cache: &mut Cache) -> Option<Owner> {
        if let Some(&owner) = cache.owners.get(&code) {
            return Some(owner);
        }
        let journal = Journal::current();
        let owner = self.with_function(code, |function| {
            journal.has_seen_profiler.fetch_or(function.is_profiler(), Relaxed);
            Owner {
                is_user: function.is_users(self.has_command),
                public_name: function.public_name().map_or(NO_NAME, |name| journal.name(name.as_bytes())),
                telling: function.telling(),
                is_backward: function.is_backward(),
            }
        })?;
        if cache.owners.len() >= MOST_CACHED {
            cache.owners.clear();
        }
        cache.owners.insert(code, owner);
        Some(owner)
    }

    fn site(&self, code: Code, instruction: usize, inside: Name, cache: &mut Cache) -> Option<Site> {
        // A frame that has not begun is just before its first instruction.
        let offset = match self.layout.code_instructions {
            Some(first) => instruction.saturating_sub(code.address + first),
            None => 2 * (instruction as i32).max(0) as usize,
        };
        if let Some(&site) = cache.sites.get(&(code, offset, inside)) {
            return Some(site);
        }
        let journal = Journal::current();
        let place = journal.name(self.place(code, offset)?.as_bytes());
        let site = journal.define(Definition::Site, format!("{place} {inside}").as_bytes());
        if cache.sites.len() >= MOST_CACHED {
            cache.sites.clear();
        }
        cache.sites.insert((code, offset, inside), site);
        Some(site)
    }

    /// `train.py:42 in step`. The folder is left out, since it can name a user.
    fn place(&self, code: Code, offset: usize) -> Option<String> {
        let table = contents(code.lines, BYTES_DATA, 1)?;
        let [first_line] = os::read_words([code.address + self.layout.code_first_line])?;
        let lines_down = match self.layout.code_instructions {
            Some(_) => line_table::since_3_11(&table, offset)?,
            None => line_table::in_3_10(&table, offset)?,
        };
        let line = i64::from(first_line as i32) + lines_down;
        self.with_function(code, |function| match function.name {
            name if name.starts_with('<') => format!("{}:{line}", function.file()),
            name => format!("{}:{line} in {name}", function.file()),
        })
    }

    fn with_function<T>(&self, code: Code, body: impl FnOnce(&Function<'_>) -> T) -> Option<T> {
        let text_at = |field| self.text(os::read_words([code.address + field])?[0]);
        let path = text_at(self.layout.code_file)?;
        let qualified_name = self.layout.code_qualified_name.and_then(text_at);
        Some(body(&Function {
            path: &path,
            name: &self.text(code.name)?,
            qualified_name: qualified_name.as_deref(),
        }))
    }

    /// A `str`, which has 1, 2 or 4 bytes for each character.
    fn text(&self, object: usize) -> Option<String> {
        let [state] = os::read_words([object.wrapping_add(TEXT_STATE)])?;
        let width = state >> 2 & 7;
        let is_compact = state >> 5 & 1 == 1;
        let is_ascii = state >> 6 & 1 == 1;
        if !is_compact || ![1, 2, 4].contains(&width) {
            return None;
        }
        let data = if is_ascii { self.layout.ascii_data } else { self.layout.compact_data };
        let mut text = String::new();
        for bytes in contents(object, data, width)?.chunks(width) {
            let mut number = [0; 4];
            number[..width].copy_from_slice(bytes);
            text.push(char::from_u32(u32::from_le_bytes(number)).unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        Some(text)
    }
}

/// The items of a `bytes` or a `str`, which start at the offset `data`.
fn contents(object: usize, data: usize, width: usize) -> Option<Vec<u8>> {
    let [length] = os::read_words([object.wrapping_add(OBJECT_LENGTH)])?;
    let mut bytes = vec![0; Some(length).filter(|&length| length <= LONGEST_OBJECT)? * width];
    os::read_memory(object + data, &mut bytes)?;
    Some(bytes)
}

/// Whether `-c` is among the interpreter's own options, which come before any script.
fn has_command() -> bool {
    let line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let mut words = line.split(|&byte| byte == 0).skip(1);
    while let Some(word) = words.next() {
        match word {
            b"-W" | b"-X" => _ = words.next(),
            [b'-', .., b'c'] => return true,
            [b'-', _, ..] if word != b"-m" => {}
            _ => break,
        }
    }
    false
}
