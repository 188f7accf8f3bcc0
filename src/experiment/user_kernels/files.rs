//! The files that an experiment's kernels are in. Each is read, and compiled, once.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard},
};

use flate2::Crc;

use super::{
    compile::{Module, Refusal, Request, compile},
    headers::{Options, headers},
};
use crate::{
    base::{
        files,
        keyword::{Keyword, keywords},
    },
    experiment::limits,
    kernels::image::{Image, cubin_entries, ptx_entries},
};

keywords! {
    pub enum Ending {
        Cu = "cu",
        Cuh = "cuh",
        Ptx = "ptx",
        Cubin = "cubin",
    }
}

impl Ending {
    pub fn of(path: &Path) -> Option<Self> {
        Self::from_word(&path.extension()?.to_string_lossy())
    }
}

#[derive(Debug, Default)]
pub struct KernelFiles {
    /// The experiment's own.
    pub folder: PathBuf,
    read: Mutex<Read>,
}

#[derive(Debug, Default)]
struct Read {
    modules: HashMap<Request, Module>,
    /// For each file, its own checksum and its headers'. Other `options` can give it other headers.
    parts: BTreeMap<String, BTreeSet<u32>>,
}

impl KernelFiles {
    /// Of each file that planning has read, under the name that the experiment gives it.
    pub fn checksums(&self) -> BTreeMap<String, String> {
        let mut checksums = BTreeMap::new();
        for (file, parts) in &self.lock().parts {
            let bytes: Vec<u8> = parts.iter().flat_map(|part| part.to_le_bytes()).collect();
            checksums.insert(file.clone(), format!("{:08x}", checksum(&bytes)));
        }
        checksums
    }

    pub(super) fn module(&self, request: &Request) -> Result<Module, Refusal> {
        let mut read = self.lock();
        if let Some(module) = read.modules.get(request) {
            return Ok(module.clone());
        }
        let parts = read.parts.entry(request.file.clone()).or_default();
        let module = load(&self.folder.join(&request.file), request, parts)?;
        read.modules.insert(request.clone(), module.clone());
        Ok(module)
    }

    fn lock(&self) -> MutexGuard<'_, Read> {
        self.read.lock().expect("reading a file does not panic")
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}

fn load(path: &Path, request: &Request, parts: &mut BTreeSet<u32>) -> Result<Module, Refusal> {
    let file = &request.file;
    let Some(ending) = Ending::of(path) else {
        return Err(Refusal::new(
            format!("{file} is not a kernel's file"),
            "give a .cu, .ptx or .cubin file",
        ));
    };
    match ending {
        Ending::Cu | Ending::Cuh => {
            let text = files::read_source(path, limits::KERNEL_FILE_BYTES)?;
            parts.insert(checksum(text.as_bytes()));
            let options = Options::new(path, &request.options);
            let headers = headers(path, &text, &options.folders);
            parts.extend(headers.iter().map(|header| checksum(&header.bytes)));
            compile(path, &text, &options, &headers, request)
        }
        Ending::Ptx | Ending::Cubin if !request.options.is_empty() => {
            Err(Refusal::new(format!("{file} is already compiled, so it takes no `options`"), "remove them"))
        }
        Ending::Ptx => {
            let text = files::read_source(path, limits::KERNEL_FILE_BYTES)?;
            parts.insert(checksum(text.as_bytes()));
            // ptxas refuses anything but ASCII, even in a comment or a file's name.
            let text = text.replace(|c: char| !c.is_ascii(), "?");
            Ok(Module::Ready { entries: ptx_entries(&text).into(), image: Image::new(text.into_bytes()) })
        }
        Ending::Cubin => {
            let bytes = files::read_bytes(path, limits::KERNEL_FILE_BYTES)?;
            parts.insert(checksum(&bytes));
            let Some(entries) = cubin_entries(&bytes) else {
                let help = format!("make one with `nvcc -cubin -arch=sm_{}`", request.capability);
                return Err(Refusal::new(format!("{file} is not a whole cubin"), &help));
            };
            Ok(Module::Ready { entries: entries.into(), image: Image::new(bytes) })
        }
    }
}
