//! What the names in a trace mean, and their short forms.

use crate::trace::CallKind;

/// A function's name without its version or its per-thread mark: `cudaMemcpy_ptds_v7000` is `cudaMemcpy`.
pub fn function(name: &str) -> &str {
    if name.starts_with("cu") { name.split('_').next().unwrap_or(name) } else { name }
}

/// The kind of a function of the runtime or the driver.
pub fn kind(function: &str) -> CallKind {
    let Some(name) = ["cuda", "cu", "hip"].iter().find_map(|api| function.strip_prefix(api)) else {
        return CallKind::Other;
    };
    let any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let (allocates, frees) =
        (any(&["Malloc", "MemAlloc", "HostAlloc", "MemHostAlloc"]), any(&["Free", "MemFree"]));
    match name {
        "GraphLaunch" => CallKind::GraphLaunch,
        "StreamWaitEvent" => CallKind::Wait,
        "HostUnregister" | "MemHostUnregister" => CallKind::Free,
        _ if any(&["LaunchHostFunc", "StreamAddCallback"]) => CallKind::HostFunc,
        _ if any(&["Launch"]) => CallKind::Launch,
        _ if any(&["Memcpy"]) && name.ends_with("Async") => CallKind::Copy,
        _ if any(&["Memcpy"]) => CallKind::BlockingCopy,
        _ if any(&["Memset"]) => CallKind::Memset,
        _ if any(&["EventRecord"]) => CallKind::Record,
        _ if name.ends_with("Synchronize") => CallKind::Sync,
        _ if (allocates || frees) && name.ends_with("Async") => CallKind::Pool,
        _ if allocates => CallKind::Alloc,
        _ if frees => CallKind::Free,
        _ if any(&["ModuleLoad", "ModuleGetFunction", "LibraryLoad", "KernelGetFunction"]) => CallKind::Load,
        _ => CallKind::Other,
    }
}

pub fn is_query(function: &str) -> bool {
    function.ends_with("EventQuery") || function.ends_with("StreamQuery")
}

/// Whether CUPTI's name for some overhead says that a kernel was loaded on first use.
pub fn is_loading(overhead: &str) -> bool {
    overhead.to_lowercase().ends_with("loading")
}

/// A range's name without the counters that PyTorch's `emit_nvtx` adds.
pub fn range(name: &str) -> &str {
    [", seq = ", ", op_id = ", ", sizes = "]
        .iter()
        .fold(name, |name, mark| name.split(mark).next().unwrap_or(name))
}

/// A kernel's signature without its result, its parameters, its namespaces and its inner template arguments.
pub fn kernel(signature: &str) -> String {
    let signature = signature.trim_start_matches("void ").replace("(anonymous namespace)::", "");
    let (mut short, mut depth) = (String::new(), 0);
    // A lambda is known by the function that holds it; the rest of its name is left out.
    let (mut in_lambda, mut brackets) = (false, 0);
    for c in signature.chars() {
        depth -= i32::from(c == '>');
        brackets += i32::from(c == '(') - i32::from(c == ')');
        in_lambda &= depth > 1 || brackets > 0 || !(depth == 0 || c == ',');
        in_lambda |= c == '(' && depth == 1 && short.ends_with(|c: char| c.is_alphanumeric() || c == '_');
        match c {
            _ if in_lambda => {}
            '(' if depth == 0 && !short.is_empty() => break,
            ':' if depth <= 1 && short.ends_with(':') => {
                short.truncate(
                    short.trim_end_matches(|c: char| c.is_alphanumeric() || "_:".contains(c)).len(),
                );
            }
            '<' if depth == 1 => short += "<…",
            _ if depth <= 1 => short.push(c),
            _ => {}
        }
        depth += i32::from(c == '<');
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_of_both_apis_have_their_kinds() {
        for (name, expected) in [
            ("cudaLaunchKernelExC_v11060", CallKind::Launch),
            ("cuLaunchHostFunc", CallKind::HostFunc),
            ("cudaMemcpyAsync_ptsz_v7000", CallKind::Copy),
            ("cuMemcpyDtoH_v2", CallKind::BlockingCopy),
            ("cuCtxSynchronize", CallKind::Sync),
            ("cudaFreeAsync", CallKind::Pool),
            ("cuMemFreeHost", CallKind::Free),
            ("cudaEventQuery", CallKind::Other),
        ] {
            assert_eq!(kind(function(name)), expected, "{name}");
        }
    }

    #[test]
    fn a_kernel_keeps_what_tells_it_apart() {
        let signature =
            "void at::native::(anonymous namespace)::map<4, at::Add<a::b<float>>>(int, at::Array<char*, 3>)";
        assert_eq!(kernel(signature), "map<4, Add<…>>");
        let lambda = "void map<4, at::floor(at::Iter&, int)::{lambda(float)#1}, (bool)1>(int)";
        assert_eq!(kernel(lambda), "map<4, floor, (bool)1>");
        assert_eq!(kernel("volta_sgemm_128x64_nn"), "volta_sgemm_128x64_nn");
    }
}
