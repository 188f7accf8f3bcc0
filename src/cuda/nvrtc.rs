//! The user's NVRTC, loaded at run time. It needs no GPU.

use std::{
    collections::BTreeMap,
    ffi::{CStr, CString, c_char},
    path::{Path, PathBuf},
    ptr,
    sync::Mutex,
};

use super::{
    api::Handle,
    cupti::{SharedObject, find::Library},
    profiling::target,
};

const LIBRARY: Library = Library {
    name: "NVRTC",
    needed_by: "a .cu file",
    file: "libnvrtc.so",
    variable: "CONCBENCH_NVRTC",
    wheel: "cuda-nvrtc",
    knows_gpu,
};

const SUCCESS: u32 = 0;
/// From this version on it keeps a cache in the driver, for which it initializes CUDA.
const FIRST_WITH_CACHE: (i32, i32) = (12, 9);
/// Where CUDA's headers are, from the library's folder: in a toolkit or a wheel of CUDA 13, in conda, and in
/// the wheels of CUDA 12.
const HEADER_FOLDERS: [&str; 7] = [
    "../include",
    "../include/cccl",
    "../targets/x86_64-linux/include",
    "../targets/x86_64-linux/include/cccl",
    "../../cuda_runtime/include",
    "../../cuda_nvcc/include",
    "../../cuda_cccl/include",
];
/// Where a distribution's packages have them: `/usr/include` from `/usr/lib/x86_64-linux-gnu`, and
/// `/usr/include/cuda` from `/usr/lib64`. These count only if CUDA's headers are in them.
const SYSTEM_HEADER_FOLDERS: [&str; 2] = ["../../include", "../include/cuda"];

type Text = *const c_char;
type GetSize = unsafe extern "C" fn(Handle, *mut usize) -> u32;
type GetBytes = unsafe extern "C" fn(Handle, *mut u8) -> u32;

pub struct Nvrtc {
    header_folders: Vec<PathBuf>,
    version: (i32, i32),
    create: unsafe extern "C" fn(*mut Handle, Text, Text, i32, *const Text, *const Text) -> u32,
    destroy: unsafe extern "C" fn(*mut Handle) -> u32,
    add_name: unsafe extern "C" fn(Handle, Text) -> u32,
    lowered_name: unsafe extern "C" fn(Handle, Text, *mut Text) -> u32,
    compile: unsafe extern "C" fn(Handle, i32, *const Text) -> u32,
    log: (GetSize, GetBytes),
    cubin: (GetSize, GetBytes),
    error_name: extern "C" fn(u32) -> Text,
}

pub struct Unit<'a> {
    /// How messages name the file.
    pub name: &'a str,
    pub text: &'a str,
    /// Names and texts.
    pub headers: &'a [(&'a str, &'a str)],
    pub options: &'a [String],
    /// A kernel template with its arguments, which nothing in the text need use.
    pub instance: Option<&'a str>,
}

pub struct Compiled {
    pub cubin: Vec<u8>,
    /// The instance's symbol.
    pub symbol: Option<String>,
}

impl Nvrtc {
    /// One that compiles for this compute capability. The error says how to install it.
    pub fn load(capability: Option<u32>) -> Result<&'static Self, String> {
        static FOUND: Mutex<BTreeMap<Option<u32>, Option<&Nvrtc>>> = Mutex::new(BTreeMap::new());
        let mut found = FOUND.lock().expect("loading does not panic");
        let nvrtc =
            found.entry(capability).or_insert_with(|| Some(Box::leak(Box::new(Self::open(capability)?))));
        nvrtc.ok_or_else(|| LIBRARY.why_not(&target(capability)))
    }

    fn open(capability: Option<u32>) -> Option<Self> {
        let library = LIBRARY.open(&target(capability))?;
        let file = library.file_of(c"nvrtcVersion")?;
        let folder = file.parent()?;
        // SAFETY: that is the function's type.
        let get_version: extern "C" fn(&mut i32, &mut i32) -> u32 =
            unsafe { library.function(c"nvrtcVersion")? };
        let (mut major, mut minor) = (0, 0);
        get_version(&mut major, &mut minor);
        // It opens this by name alone, and a wheel's folder is not on the loader's path.
        SharedObject::open(folder.join(format!("libnvrtc-builtins.so.{major}.{minor}")));

        // SAFETY: the fields have the header's types.
        unsafe {
            Some(Self {
                header_folders: header_folders(&file),
                version: (major, minor),
                create: library.function(c"nvrtcCreateProgram")?,
                destroy: library.function(c"nvrtcDestroyProgram")?,
                add_name: library.function(c"nvrtcAddNameExpression")?,
                lowered_name: library.function(c"nvrtcGetLoweredName")?,
                compile: library.function(c"nvrtcCompileProgram")?,
                log: (library.function(c"nvrtcGetProgramLogSize")?, library.function(c"nvrtcGetProgramLog")?),
                cubin: (library.function(c"nvrtcGetCUBINSize")?, library.function(c"nvrtcGetCUBIN")?),
                error_name: library.function(c"nvrtcGetErrorString")?,
            })
        }
    }

    /// `13.0`.
    pub fn version(&self) -> String {
        format!("{}.{}", self.version.0, self.version.1)
    }

    /// The error is what the compiler said.
    pub fn compile(&self, unit: &Unit<'_>) -> Result<Compiled, String> {
        let names = Texts::new(unit.headers.iter().map(|header| header.0));
        let texts = Texts::new(unit.headers.iter().map(|header| header.1));
        let mut program = 0;
        // SAFETY: the strings outlive the call, which copies them.
        let status = unsafe {
            (self.create)(
                &mut program,
                c_string(unit.text).as_ptr(),
                c_string(unit.name).as_ptr(),
                unit.headers.len() as i32,
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            )
        };
        if status != SUCCESS {
            return Err(self.name_of(status));
        }
        // SAFETY: the program is alive until it is destroyed here.
        unsafe {
            let compiled = self.build(program, unit);
            (self.destroy)(&mut program);
            compiled
        }
    }

    /// # Safety
    /// `program` is alive.
    unsafe fn build(&self, program: Handle, unit: &Unit<'_>) -> Result<Compiled, String> {
        let own_options = self.own_options();
        let options = Texts::new(unit.options.iter().chain(&own_options).map(String::as_str));
        let instance = unit.instance.map(c_string);
        // SAFETY: the strings outlive the calls, and a lowered name lasts as long as its program.
        unsafe {
            if let Some(instance) = &instance {
                (self.add_name)(program, instance.as_ptr());
            }
            let status = (self.compile)(program, options.pointers.len() as i32, options.pointers.as_ptr());
            if status != SUCCESS {
                let log = String::from_utf8_lossy(&read(program, self.log)).replace('\0', "");
                return Err(if log.trim().is_empty() { self.name_of(status) } else { log.trim().to_owned() });
            }

            let mut symbol = ptr::null();
            if let Some(instance) = &instance {
                (self.lowered_name)(program, instance.as_ptr(), &mut symbol);
            }
            let symbol = (!symbol.is_null()).then(|| CStr::from_ptr(symbol).to_string_lossy().into_owned());
            Ok(Compiled { cubin: read(program, self.cubin), symbol })
        }
    }

    fn own_options(&self) -> Vec<String> {
        let mut options: Vec<String> =
            self.header_folders.iter().map(|folder| include_option(folder)).collect();
        if self.version >= FIRST_WITH_CACHE {
            options.push("--no-cache".to_owned());
        }
        options
    }

    fn name_of(&self, status: u32) -> String {
        // SAFETY: it gives a static C string for any status.
        unsafe { CStr::from_ptr((self.error_name)(status)) }.to_string_lossy().into_owned()
    }
}

fn knows_gpu(library: SharedObject, capability: u32) -> bool {
    // SAFETY: those are the functions' types, and the second writes as many numbers as the first gives.
    unsafe {
        let get_count = library.function::<extern "C" fn(&mut u32) -> u32>(c"nvrtcGetNumSupportedArchs");
        let get_all = library.function::<unsafe extern "C" fn(*mut u32) -> u32>(c"nvrtcGetSupportedArchs");
        let (Some(get_count), Some(get_all)) = (get_count, get_all) else { return true };
        let mut count = 0;
        get_count(&mut count);
        let mut supported = vec![0; count as usize];
        get_all(supported.as_mut_ptr());
        supported.contains(&capability)
    }
}

/// The folders of CUDA's headers that go with the library, or with the file that it is a link to.
fn header_folders(library: &Path) -> Vec<PathBuf> {
    let real_file = library.canonicalize().unwrap_or_default();
    let mut candidates = Vec::new();
    for folder in [library.parent(), real_file.parent()].into_iter().flatten() {
        candidates.extend(HEADER_FOLDERS.map(|headers| folder.join(headers)));
        for headers in SYSTEM_HEADER_FOLDERS.map(|headers| folder.join(headers)) {
            if headers.join("cuda_fp16.h").is_file() {
                candidates.extend([headers.join("cccl"), headers]);
            }
        }
    }
    let mut folders = Vec::new();
    for folder in candidates.iter().filter_map(|folder| folder.canonicalize().ok()) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

pub fn include_option(folder: &Path) -> String {
    format!("--include-path={}", folder.display())
}

/// # Safety
/// `program` is alive.
unsafe fn read(program: Handle, (get_size, get_bytes): (GetSize, GetBytes)) -> Vec<u8> {
    let mut size = 0;
    // SAFETY: the second call writes as many bytes as the first gave.
    unsafe {
        get_size(program, &mut size);
        let mut bytes = vec![0; size];
        if size > 0 {
            get_bytes(program, bytes.as_mut_ptr());
        }
        bytes
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).expect("it has no zero")
}

/// An array of C strings.
struct Texts {
    pointers: Vec<Text>,
    _strings: Vec<CString>,
}

impl Texts {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let strings: Vec<CString> = texts.map(c_string).collect();
        Self { pointers: strings.iter().map(|string| string.as_ptr()).collect(), _strings: strings }
    }
}
