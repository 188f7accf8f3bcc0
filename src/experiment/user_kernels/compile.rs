//! From a `.cu` file to a cubin.

use std::{path::Path, sync::Arc};

use encoding_rs::Encoding;

use super::headers::{Header, Options, includes};
use crate::{
    base::error::Error,
    cuda::nvrtc::{Nvrtc, Unit, include_option},
    kernels::image::{Entry, Image, cubin_entries},
};

/// The first errors are the ones to mend.
const MOST_LOG_LINES: usize = 40;
/// Where NVRTC places a mistake in a template's name or arguments.
const INSTANCE_FILE: &str = "__nv_name_map";
const HOST_CODE_ERRORS: [&str; 2] = ["not allowed in JIT mode", "cannot open source file"];
/// In C++ and in inline PTX.
const SHARED_DECLARATIONS: [&str; 2] = ["__shared__", ".shared "];
const ARCHITECTURE_OPTIONS: [&str; 2] = ["-arch", "--gpu-architecture"];

/// NVRTC has no headers of the host's, but has built in nearly all that a kernel takes from these.
const HOST_HEADERS: [&str; 21] = [
    "assert.h",
    "cassert",
    "cfloat",
    "climits",
    "cmath",
    "cstddef",
    "cstdint",
    "cstdio",
    "cstdlib",
    "cstring",
    "cuda.h",
    "cuda_runtime.h",
    "device_launch_parameters.h",
    "float.h",
    "limits.h",
    "math.h",
    "stddef.h",
    "stdint.h",
    "stdio.h",
    "stdlib.h",
    "string.h",
];
/// The rest of it, which stands in for each of them.
const HOST_HEADER: &str = include_str!("host_header.h");

pub fn compile(
    path: &Path,
    text: &str,
    options: &Options,
    headers: &[Header],
    request: &Request,
) -> Result<Module, Refusal> {
    let nvrtc = match Nvrtc::load(Some(request.capability)) {
        Ok(nvrtc) => nvrtc,
        Err(why) => {
            return Ok(Module::Uncompiled { why, may_have_shared: may_have_shared(text, options, headers) });
        }
    };
    // NVRTC would prefer a stand-in to the user's own header of that name.
    let missing = HOST_HEADERS.into_iter().filter(|name| !path.with_file_name(name).is_file());
    let stand_ins: Vec<_> = missing.map(|name| (name, HOST_HEADER)).collect();
    let unit = Unit {
        name: &path.display().to_string(),
        text,
        headers: &stand_ins,
        options: &compiler_options(options, request.capability),
        instance: request.instance.as_deref(),
    };

    let file = &request.file;
    let compiled = nvrtc.compile(&unit).map_err(|log| refusal(&log, headers, request))?;
    let Some(mut entries) = cubin_entries(&compiled.cubin) else {
        return Err(Refusal::new(
            format!("{file} gave no cubin"),
            "in `options`, an architecture must begin with sm_",
        ));
    };
    // The user may spell the template's arguments in another way than its symbol does.
    if let Some(instance) = &request.instance
        && let Some(entry) = entries.iter_mut().find(|entry| compiled.symbol.as_ref() == Some(&entry.symbol))
    {
        entry.name = instance.clone();
    }
    Ok(Module::Ready { image: Image::new(compiled.cubin), entries: entries.into() })
}

/// Whether the source may declare shared memory, as far as can be told with no compiler. A library's header may.
fn may_have_shared(text: &str, options: &Options, headers: &[Header]) -> bool {
    let is_known = |name: &str| {
        let file = Path::new(name).file_name();
        HOST_HEADERS.contains(&name) || headers.iter().any(|header| header.path.file_name() == file)
    };
    let mut texts = vec![text.into(), options.others.join(" ").into()];
    texts.extend(headers.iter().map(|header| String::from_utf8_lossy(&header.bytes)));
    texts.iter().any(|text| {
        SHARED_DECLARATIONS.iter().any(|word| text.contains(word))
            || includes(text).any(|include| !is_known(include.name))
    })
}

fn refusal(log: &str, headers: &[Header], request: &Request) -> Refusal {
    let file = &request.file;
    let lines: Vec<&str> = log.lines().take(MOST_LOG_LINES).collect();
    let mut help = format!("NVRTC says:\n{}", lines.join("\n"));
    if let Some(instance) = &request.instance
        && log.starts_with(INSTANCE_FILE)
    {
        return Refusal::new(format!("{file} has no entry `{instance}`"), &help);
    }

    if let Some(header) = headers.iter().find(|header| Encoding::for_bom(&header.bytes).is_some()) {
        let name = header.path.file_name().unwrap_or_default().display();
        help += &format!(
            "\n{name} begins with a byte order mark, which NVRTC refuses: save it as UTF-8 with none"
        );
    }
    if HOST_CODE_ERRORS.iter().any(|error| log.contains(error)) {
        help += &format!(
            "\nNVRTC compiles device code only, and has few of the host's headers. Put host code under \
             `#ifndef __CUDACC_RTC__`, or give a file from `nvcc -cubin -arch=sm_{}`",
            request.capability
        );
    }
    Refusal::new(format!("{file} does not compile"), &help)
}

fn compiler_options(options: &Options, capability: u32) -> Vec<String> {
    let mut all: Vec<String> = options.folders.iter().map(|folder| include_option(folder)).collect();
    all.extend_from_slice(&options.others);
    if !all.iter().any(|option| ARCHITECTURE_OPTIONS.iter().any(|start| option.starts_with(start))) {
        all.push(format!("-arch=sm_{capability}"));
    }
    all
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Request {
    /// As the experiment writes it.
    pub file: String,
    pub options: Vec<String>,
    /// A template with its arguments.
    pub instance: Option<String>,
    pub capability: u32,
}

#[derive(Debug, Clone)]
pub enum Module {
    Ready { image: Image, entries: Arc<[Entry]> },
    Uncompiled { why: String, may_have_shared: bool },
}

pub struct Refusal {
    pub message: String,
    pub help: String,
}

impl Refusal {
    pub fn new(message: String, help: &str) -> Self {
        Self { message, help: help.to_owned() }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::new(error.to_string(), "a kernel's file is found from the experiment's folder")
    }
}
