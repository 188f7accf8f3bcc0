//! Naming the native stacks in a log: the user's line, and the library function that it had called.
//!
//! The recorder logs only offsets in files. They are named here, through inlined frames, and neither the
//! offsets nor the files' paths go into the trace.

use std::{borrow::Cow, collections::HashMap, fmt::Write, path::Path, rc::Rc};

use addr2line::Loader;
use cpp_demangle::{DemangleOptions, Symbol};

use super::call_targets::CallTargets;

/// The numbers of the names that are added start past the recorder's own.
const FIRST_NAME: usize = 1_000_000_000;

/// Libraries that are not the user's own, wherever they are installed, by their names up to `.so`.
const LIBRARIES: &[&str] = &[
    "cuda",
    "cudart",
    "cupti",
    "cufft",
    "cufftw",
    "cufftMp",
    "curand",
    "cufile",
    "nccl",
    "c",
    "stdc++",
    "gcc_s",
    "gomp",
    "omp",
    "iomp5",
    "pthread",
    "mpi",
    "concbench_recorder",
];
/// And families of them, by the starts of their names.
const LIBRARY_FAMILIES: &[&str] = &[
    "cublas",
    "cudnn",
    "cusparse",
    "cusolver",
    "cutensor",
    "cudss",
    "nvrtc",
    "nvJitLink",
    "nvinfer",
    "nvjpeg",
    "nvshmem",
    "nvidia-",
    "npp",
    "torch",
    "c10",
    "python3",
    "opencv_",
    "onnxruntime",
];
const INSTALLED_FOLDERS: &[&str] = &["/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/"];
const PACKAGE_FOLDERS: &[&str] = &["/site-packages/", "/dist-packages/"];
/// Source files with these in their paths are compiled into the user's program, and are still not the user's.
const LIBRARY_SOURCES: &[&str] = &[
    "/usr/include/",
    "/usr/local/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/include/crt/",
    "/cuda_runtime.h",
    "/include/cccl/",
    "/include/thrust/",
    "/include/cub/",
    "/include/cuda/",
    "/include/cutlass/",
    "/site-packages/",
    ".cudafe1.",
    "/rustc/",
    "/.cargo/",
    "/.rustup/",
];
/// Nor are the functions whose names start so.
const LIBRARY_FUNCTIONS: &[&str] =
    &["__", "_start", "libcudart_static", "cub::", "thrust::", "cuda::", "std::", "cutlass::", "Kokkos::"];
/// With a capital behind it, each starts the functions of a library that may be linked statically.
const LIBRARY_INTERFACES: &[&str] =
    &["cublas", "cublasLt", "cufft", "curand", "cusparse", "cusolver", "cudnn", "cutensor", "nccl", "nvrtc"];
const CUDA_INTERFACES: &[&str] = &["cuda", "cu"];
/// With the kernel's symbol behind it, this names the function that launches a kernel.
const LAUNCH_STUB: &str = "__device_stub_";

/// A function that is on a stack, inlined or not.
#[derive(Default)]
struct Frame {
    /// As `thrust::sort`. It is empty if it is not known.
    function: String,
    /// The source file's name, and the line.
    line: Option<(String, u32)>,
    is_users: bool,
    /// The imported function that it is calling.
    import: Option<String>,
}

struct Module {
    symbols: Option<Loader>,
    call_targets: Option<CallTargets>,
    is_library: bool,
    /// By offset, the innermost first.
    frames: HashMap<u64, Rc<[Frame]>>,
}

/// What has been read of each file, for all processes.
#[derive(Default)]
pub struct Modules(HashMap<String, Module>);

/// Takes one process's `module` and `stack` lines.
pub struct Namer<'a> {
    modules: &'a mut Modules,
    paths: HashMap<String, String>,
    names: HashMap<String, usize>,
}

impl<'a> Namer<'a> {
    pub fn new(modules: &'a mut Modules) -> Self {
        Self { modules, paths: HashMap::new(), names: HashMap::new() }
    }

    /// Adds a log's line to `lines`, or what stands for it in a trace.
    pub fn take(&mut self, line: &str, lines: &mut String) {
        if let Some(module) = line.strip_prefix("module ") {
            let module = module.trim_end_matches('\n').split_once(' ');
            self.paths.extend(module.map(|(number, path)| (number.to_owned(), path.to_owned())));
        } else if let Some(stack) = line.strip_prefix("stack ") {
            let mut words = stack.split_ascii_whitespace();
            let (Some(number), Some(liveness)) = (words.next(), words.next()) else { return };
            let frames: Vec<Rc<[Frame]>> = words.filter_map(|word| self.frames_at(word)).collect();
            let frames: Vec<&Frame> = frames.iter().flat_map(|frames| frames.iter()).collect();
            let [place, inside] = site(&frames, liveness == "live").map(|text| self.name(text, lines));
            let _ = writeln!(lines, "site {number} {place} {inside}");
        } else {
            *lines += line;
        }
    }

    /// `word` is `MODULE:OFFSET`, for a return address.
    fn frames_at(&mut self, word: &str) -> Option<Rc<[Frame]>> {
        let (module, offset) = word.split_once(':')?;
        let path = self.paths.get(module)?;
        let module = self.modules.0.entry(path.clone()).or_insert_with(|| Module::open(path));
        Some(module.frames_at(offset.parse::<u64>().ok()?.checked_sub(1)?))
    }

    fn name(&mut self, text: Option<String>, lines: &mut String) -> usize {
        let Some(text) = text else { return 0 };
        let next = FIRST_NAME + self.names.len();
        *self.names.entry(text).or_insert_with_key(|text| {
            let _ = writeln!(lines, "name {next} {}", text.replace(char::is_control, " "));
            next
        })
    }
}

impl Module {
    fn open(path: &str) -> Self {
        let file = path.rsplit('/').next().unwrap_or(path);
        let name = file.strip_prefix("lib").and_then(|name| Some(name.split_once(".so")?.0));
        let is_library = name
            .is_some_and(|name| LIBRARIES.contains(&name) || starts_with_any(name, LIBRARY_FAMILIES))
            || name.is_some() && starts_with_any(path, INSTALLED_FOLDERS)
            || file.starts_with("ld-linux")
            || PACKAGE_FOLDERS.iter().any(|folder| path.contains(folder));
        let symbols = Path::new(path).is_file().then(|| Loader::new(path).ok()).flatten();
        let call_targets = (!is_library && symbols.is_some()).then(|| CallTargets::open(path)).flatten();
        Self { symbols, call_targets, is_library, frames: HashMap::new() }
    }

    fn frames_at(&mut self, offset: u64) -> Rc<[Frame]> {
        if let Some(frames) = self.frames.get(&offset) {
            return Rc::clone(frames);
        }
        let mut frames = if self.is_library { Vec::new() } else { self.source_frames(offset) };
        let symbol = self.symbols.as_ref().and_then(|symbols| symbols.find_symbol(offset));
        if frames.is_empty() {
            frames.push(Frame { is_users: !self.is_library && symbol.is_some(), ..Frame::default() });
        }
        // Debug information leaves a function of one file's own without its namespaces, or without a name.
        if let Some((outermost, symbol)) = frames.last_mut().zip(symbol) {
            outermost.function = short_function(symbol);
        }
        frames[0].import =
            self.call_targets.as_ref().and_then(|targets| targets.before(offset + 1)).map(short_function);
        for frame in &mut frames {
            frame.is_users &= !starts_with_any(&frame.function, LIBRARY_FUNCTIONS);
        }
        Rc::clone(self.frames.entry(offset).or_insert(frames.into()))
    }

    fn source_frames(&self, offset: u64) -> Vec<Frame> {
        let mut frames = Vec::new();
        let Some(Ok(mut found)) = self.symbols.as_ref().map(|symbols| symbols.find_frames(offset)) else {
            return frames;
        };
        while let Ok(Some(frame)) = found.next() {
            let symbol = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let (path, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
            let file = path.and_then(|path| path.rsplit('/').next());
            frames.push(Frame {
                function: symbol.map(|symbol| short_function(&symbol)).unwrap_or_default(),
                line: file.map(str::to_owned).zip(line),
                is_users: !path.is_some_and(|path| LIBRARY_SOURCES.iter().any(|mark| path.contains(mark))),
                import: None,
            });
        }
        frames
    }
}

/// The place and the library function of a stack whose innermost frame is first. Of one that is not `is_live`,
/// only a call by the user's own function can be believed.
fn site(frames: &[&Frame], is_live: bool) -> [Option<String>; 2] {
    let Some(user) = users_frame(frames).filter(|&user| is_live || user == 0) else { return [None, None] };
    let Frame { function, line, import, .. } = frames[user];
    let is_named = !function.is_empty() && !function.contains(['{', '(']) && !function.ends_with("operator");
    let place = match line {
        Some((file, line)) if is_named => format!("{file}:{line} in {function}"),
        Some((file, line)) => format!("{file}:{line}"),
        None => format!("{function}()"),
    };

    // A line that launches a kernel or calls CUDA itself is in no library.
    let inner = frames[..user].last().map(|frame| &frame.function);
    let called = import.as_ref().filter(|_| is_live).or(inner).map_or("", String::as_str);
    let is_in_launch =
        frames[user.saturating_sub(2)..user].iter().any(|frame| frame.function.contains(LAUNCH_STUB));
    let is_library = !called.is_empty()
        && !called.starts_with('_')
        && !is_in_launch
        && !has_interface(called, CUDA_INTERFACES);
    [Some(place), is_library.then(|| called.trim_end_matches("_v2").to_owned())]
}

fn users_frame(frames: &[&Frame]) -> Option<usize> {
    // What a library that is linked statically calls in turn is its own too.
    let is_interface = |frame: &&Frame| {
        has_interface(&frame.function, LIBRARY_INTERFACES) || has_interface(&frame.function, CUDA_INTERFACES)
    };
    let first =
        frames.iter().rposition(|frame| frame.line.is_none() && is_interface(frame)).map_or(0, |at| at + 1);
    (first..frames.len()).find(|&at| {
        // A launch goes through a host function that has the kernel's own name.
        let name = frames[at].function.rsplit("::").next().unwrap_or_default();
        let is_kernel = at > 0
            && frames[at - 1].function.split_once(LAUNCH_STUB).is_some_and(|(_, kernel)| {
                kernel.trim_start_matches('_') == name || kernel.contains(&format!("{}{name}", name.len()))
            });
        frames[at].is_users && !is_kernel
    })
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

/// As `cudaMemcpy` has `cuda`, and `cuda_step` has not.
fn has_interface(function: &str, interfaces: &[&str]) -> bool {
    interfaces
        .iter()
        .any(|start| function.strip_prefix(start).is_some_and(|rest| rest.starts_with(char::is_uppercase)))
}

/// A function's name as it is written in a call: with no result, template arguments, parameters, hidden
/// namespaces, or the suffix that a compiler gives a part of it.
fn short_function(symbol: &str) -> String {
    let signature = demangle(symbol).replace("(anonymous namespace)::", "");
    let mut name = String::new();
    let mut depth = 0;
    for letter in signature.chars() {
        match letter {
            '<' => depth += 1,
            '>' => depth -= 1,
            _ if depth > 0 => {}
            '(' | '.' | '[' => break,
            ' ' => name.clear(),
            _ => name.push(letter),
        }
    }
    let is_hidden = |part: &str| {
        part.ends_with("_NS") || part.starts_with("_V_") || ["__1", "__4", "__cxx11"].contains(&part)
    };
    name.split("::").filter(|part| !is_hidden(part)).collect::<Vec<_>>().join("::")
}

fn demangle(symbol: &str) -> Cow<'_, str> {
    if let Some(rust) = addr2line::demangle(symbol, addr2line::gimli::DW_LANG_Rust) {
        return rust.into();
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    let parsed =
        Some(symbol).filter(|symbol| symbol.starts_with("_Z")).and_then(|symbol| Symbol::new(symbol).ok());
    parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok()).map_or(symbol.into(), Cow::from)
}
