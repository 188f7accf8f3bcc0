//! The user's kernels with no GPU: what is refused, what the model does, and compiling.

use crate::common::{Ran, Sandbox, assert_has, column, committed, number};

const PTX: &str = "
.entry scale(.param .u64 data, .param .f32 factor) { ret; }
.entry other(.param .align 8 .b8 pair[16]) { ret; }
.entry _Z5twicePf(.param .u64 data) { ret; }
.entry _Z5twicePi(.param .u64 data) { ret; }
";

const EXPERIMENT: &str = r#"
title = "t"
steps = [{ launch = "scale", stream = "s0" }, { launch = "scale", stream = "s1" }]
[streams.s]
count = 2
[buffers.x]
type = "f32"
count = 1024
[kernels.scale]
kind = "custom"
file = "k.ptx"
args = ["x", { f32 = 2.0 }]
"#;

fn sandbox(experiment: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in/e.toml", experiment);
    sandbox.write("in/k.ptx", PTX);
    sandbox.write("in/k.cubin", "\x7fELF");
    sandbox
}

fn validate_cu(source: &str, keys: &str) -> Ran {
    let sandbox = sandbox(&(EXPERIMENT.replace("k.ptx", "k.cu") + keys));
    sandbox.write("in/k.cu", source);
    sandbox.write("in/factor.h", "#define FACTOR 3\n");
    sandbox.run("validate in/e.toml")
}

#[test]
fn mistakes_are_refused_with_their_line() {
    let launch = r#"{ launch = "scale", stream = "s0" }"#;
    for (old, new, parts) in [
        ("k.ptx", "none.ptx", &["none.ptx", "e.toml:11"][..]),
        ("k.ptx", "k.cpp", &["give a .cu, .ptx or .cubin file"]),
        ("k.ptx", "k.cubin", &["is not a whole cubin"]),
        ("args", "entry = 'scales'\nargs", &["has no entry `scales`", "its entries are: other, scale"]),
        ("args", "entry = 'other'\nargs", &["a struct cannot be passed"]),
        (", { f32 = 2.0 }", "", &["`scale` takes 2 arguments, and `args` has 1"]),
        ("{ f32", "{ f64", &["parameter 2 of `scale` has 4 bytes, and this argument has 8", "e.toml:12"]),
        ("{ f32 = 2.0 }", "2.0", &["this argument needs one type"]),
        ("{ f32 = 2.0", "{ i32 = 2.5", &["i32 cannot hold 2.5"]),
        ("{ f32 = 2.0", "{ i32 = '10 / 4'", &["divide with `//`"]),
        ("1024", "1024\nfill = 'rand'", &["`fill` is a number, or \"random\""]),
        ("args", "entry = 'twice'\nargs", &["_Z5twicePf is twice(float*)", "_Z5twicePi is twice(int*)"]),
        ("[\"x\"", "[\"z\"", &["unknown buffer `z`"]),
        ("args", "threads = [64, 32]\nargs", &["`threads` comes to 2048"]),
        ("args", "blocks = [1, 1, 1, 1]\nargs", &["`blocks` has 4 dimensions"]),
        ("args", "cold = true\nargs", &["a custom kernel has no `cold`"]),
        ("\"custom\"", "\"gemm\"", &["a gemm kernel has no `file`"]),
        (launch, "{ copy = 'h2d', to = 'x', size = '8KiB' }", &["the copy is 8KiB, and `x` holds 4KiB"]),
        (launch, "{ copy = 'h2d', from = 'x' }", &["an upload has only `to`"]),
    ] {
        let ran = sandbox(&EXPERIMENT.replace(old, new)).run("validate in/e.toml").exits(2);
        assert_has(&ran.err, parts);
    }
}

const PLAIN_PTX: &str = ".entry scale(.param .u64 data, .param .f32 factor) HEAD { BODY ret; }\n";

fn with_ptx(head: &str, body: &str, keys: &str) -> Sandbox {
    let sandbox = sandbox(&format!("{EXPERIMENT}{keys}"));
    sandbox.write("in/k.ptx", PLAIN_PTX.replace("HEAD", head).replace("BODY", body));
    sandbox
}

#[test]
fn a_launch_that_the_kernel_was_not_compiled_for_is_refused() {
    for (head, keys, code, said) in [
        (".reqntid 128, 1, 1", "", 2, "needs threads = 128"),
        (".reqntid 16, 8", "threads = 128", 2, "needs threads = [16, 8]"),
        (".reqntid 16, 8", "threads = [16, 8]", 0, ""),
        (".maxntid 16, 8", "threads = 128", 0, ""),
        (".maxntid 128", "threads = [16, 9]", 2, "at most 128 threads a block, and has 144"),
        (".reqnctapercluster 2", "blocks = 3", 2, "runs in clusters of 2, and has 3 blocks"),
        (".reqnctapercluster 2", "blocks = [4, 3]", 0, ""),
    ] {
        assert_has(&with_ptx(head, "", keys).run("validate in/e.toml").exits(code).err, &[said]);
    }
}

#[test]
fn a_buffer_must_hold_what_its_pointer_points_to() {
    for (pointer, element, code) in [
        ("Pd", "f32", 2),
        ("Pd", "f64", 0),
        ("PKf", "i32", 2),
        ("PVKi", "u32", 0),
        ("Pi", "u8", 2),
        ("P6__half", "bf16", 2),
        ("P6float4", "f16", 2),
        ("P6float4", "f32", 0),
        ("Ph", "f32", 0),
        ("Pv", "f32", 0),
    ] {
        let sandbox = sandbox(&EXPERIMENT.replace("\"f32\"", &format!("'{element}'")));
        sandbox
            .write("in/k.ptx", format!(".entry _Z5scale{pointer}f(.param .u64 a, .param .f32 b) {{ ret; }}"));
        let ran = sandbox.run("validate in/e.toml").exits(code);
        assert_eq!(
            ran.err.contains(&format!("this argument is a buffer of {element}")),
            code == 2,
            "{pointer}"
        );
    }
}

#[test]
fn source_is_read_as_compilers_take_it_and_give_it() {
    let code = PLAIN_PTX.replace("HEAD", "").replace("BODY", "");
    for (before, after, is_read) in [
        (&b""[..], &b"\0"[..], true),
        (b"", b"\0\n", true),
        (b"// M\xfcller\n", b"", true),
        (b"\x7fELF\0\0", b"", false),
    ] {
        let sandbox = sandbox(EXPERIMENT);
        sandbox.write("in/k.ptx", [before, code.as_bytes(), after].concat());
        let ran = sandbox.run("validate in/e.toml").exits(if is_read { 0 } else { 2 });
        assert_eq!(ran.err.contains("is not text"), !is_read);
    }
    let sandbox = sandbox(&EXPERIMENT.replace("k.ptx", "k.cu"));
    sandbox.write("in/k.cu", b"// \xa9 M\xfcller\n__global__ void scale(float *x, float by) { *x *= by; }\n");
    sandbox.run("validate in/e.toml").exits(0);
}

#[test]
fn the_model_counts_the_shared_memory_of_ptx_or_skips_the_case() {
    let keys = "duration = '1ms'\nthreads = 128\nblocks = '4 * sms'";
    for (size, verdict) in [("48000", "serialized"), ("4800", "concurrent")] {
        let rows =
            with_ptx("", &format!(".shared .b8 t[{size}];"), keys).rows("run in/e.toml --backend model");
        assert_eq!(rows[0]["verdict"], verdict);
    }
    let ran =
        with_ptx("", ".shared .b8 t[4 * 1200];", keys).run("run in/e.toml --backend model --format csv");
    assert_has(&ran.exits(3).rows()[0]["reason"], &["cannot tell how much shared memory `scale` declares"]);
}

#[test]
fn with_no_compiler_the_model_skips_a_source_that_may_have_shared_memory() {
    let sandbox = sandbox(&(EXPERIMENT.replace("k.ptx", "k.cu") + "duration = '1ms'"));
    sandbox.write("in/tile.h", "__shared__ float tile[12000];");
    for (start, status) in [
        ("#include <cstdint>", "ok"),
        ("#include \"tile.h\"", "skipped"),
        ("#include <cub/cub.cuh>", "skipped"),
    ] {
        sandbox.write("in/k.cu", format!("{start}\n__global__ void scale(float *x, float by) {{}}"));
        let mut command = sandbox.command("run in/e.toml --backend model --format csv");
        assert_eq!(Ran::of(command.env("CONCBENCH_NVRTC", "none")).rows()[0]["status"], status, "{start}");
    }
}

#[test]
fn a_kernel_s_file_is_not_taken_for_an_experiment() {
    sandbox(EXPERIMENT).run("run in/k.ptx").refuses("in/k.ptx is a kernel's file");
}

#[test]
fn the_model_needs_a_duration() {
    let ran = sandbox(EXPERIMENT).run("run in/e.toml --backend model --format csv").exits(3);
    assert_has(&ran.rows()[0]["reason"], &["cannot tell how long `scale` runs: give it a `duration`"]);

    let rows = sandbox(&format!("{EXPERIMENT}duration = '1ms'")).rows("run in/e.toml --backend model");
    assert_eq!(rows[0]["verdict"], "concurrent");
    assert!((1000.0..1020.0).contains(&number(&rows[0], "span_us")));
}

#[test]
fn the_model_has_no_cublas() {
    let rows = Sandbox::new().rows("run library_stream --backend model");
    assert_eq!(column(&rows, "status"), ["unsupported"; 3]);
}

#[test]
fn with_no_compiler_validate_says_that_it_checked_nothing() {
    let sandbox = sandbox(&EXPERIMENT.replace("k.ptx", "k.cu"));
    sandbox.write("in/k.cu", "not C++");
    let ran = Ran::of(sandbox.command("validate in/e.toml").env("CONCBENCH_NVRTC", "none")).exits(0);
    assert_has(&ran.err, &["were not checked", "pip install", "nvidia-cuda-nvrtc"]);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_compile_error_is_shown_at_its_line() {
    let ran =
        validate_cu("__global__ void scale(float *x, float factor) {\n    x[0] *= fator;\n}\n", "").exits(2);
    assert_has(&ran.err, &["k.cu does not compile", "k.cu(2): error", "\"fator\" is undefined"]);
}

#[test]
#[ignore = "needs NVRTC"]
fn templates_namespaces_headers_and_options_compile_and_their_arguments_are_checked() {
    let source = "#include <cstdint>\n#include <cuda_fp16.h>\n#include <cooperative_groups.h>\n#include \"factor.h\"\n\
        namespace lib { template <class T> __global__ void scale(T *x, T by) { x[AT] *= by * T(FACTOR); } }\n";
    let keys = "options = ['-DAT={2 + 1}']\nentry = 'lib::scale<float>'";
    assert_eq!(validate_cu(source, keys).exits(0).err, "");
    validate_cu(source, &keys.replace("float", "double"))
        .exits(2)
        .says("has 8 bytes, and this argument has 4");
}

#[test]
#[ignore = "needs NVRTC"]
fn the_manual_s_example_compiles() {
    let page = committed("docs/own-kernels.md");
    let sandbox = Sandbox::new();
    for (language, file) in [("cuda", "pair.cu"), ("toml", "pair.toml")] {
        let block = page.split(&format!("```{language}\n")).nth(1).unwrap();
        sandbox.write(file, block.split("```").next().unwrap());
    }
    assert_eq!(sandbox.run("validate pair.toml").exits(0).err, "");
}

#[test]
fn compare_notices_a_change_to_any_of_the_user_s_headers() {
    let keys = "duration = '1ms'\noptions = ['-I', '{folder}']\n[sweep]\nfolder = ['first', 'last']";
    let sandbox = sandbox(&(EXPERIMENT.replace("k.ptx", "k.cu") + keys));
    let includes = "#include \"latin1.h\"\n#include <angled.h>\n#include \"tile.h\"\n";
    sandbox.write("in/k.cu", format!("{includes}__global__ void scale(float *x, float factor) {{}}"));
    let headers = ["in/latin1.h", "in/angled.h", "in/first/tile.h", "in/last/tile.h"];
    for header in headers {
        sandbox.write(header, b"// M\xfcller\n");
    }
    sandbox.run("run in/e.toml --backend model --out r0").exits(0);
    for (run, header) in (1..).zip(headers) {
        sandbox.write(header, [b"// M\xfcller, ", header.as_bytes(), b"\n"].concat());
        sandbox.run(&format!("run in/e.toml --backend model --out r{run}")).exits(0);
        sandbox.run(&format!("compare r{} r{run}", run - 1)).says("a kernel's file changed: k.cu");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn the_model_counts_static_shared_memory() {
    let keys = "duration = '1ms'\nthreads = 128\nblocks = '5 * sms'";
    let sandbox = sandbox(&(EXPERIMENT.replace("k.ptx", "k.cu") + keys));
    // Five blocks of 44 KiB fill an SM, and ten of 21 KiB.
    for (kib, verdict) in [(44, "serialized"), (21, "concurrent")] {
        let body = format!("__shared__ float s[{kib} * 256]; s[threadIdx.x] = by; *x = s[int(*x)];");
        sandbox.write("in/k.cu", format!("__global__ void scale(float *x, float by) {{ {body} }}"));
        assert_eq!(sandbox.rows("run in/e.toml --backend model")[0]["verdict"], verdict);
    }
}

#[test]
fn a_mangled_entry_s_arguments_must_have_its_types() {
    // template <class T> void scale(const Pair<int, T> *, T, size_t)
    let ptx = ".entry _Z5scaleIfEvPK4PairIiT_ES1_m(.param .u64 a, .param .f32 b, .param .u64 c) { ret; }";
    for (args, code, said) in [
        ("'x', { f32 = 2 }, { i64 = 9 }", 0, ""),
        ("{ u64 = 0 }, { f32 = 2 }, { u64 = 9 }", 0, ""),
        ("'x', { i32 = 2 }, { u64 = 9 }", 2, "is `float`, and this argument is i32"),
        ("'x', { f32 = 2 }, { f64 = 9 }", 2, "write { u64 = … }"),
        ("'x', { f32 = 2 }, 'x'", 2, "is `unsigned long`, and this argument is a buffer"),
        ("{ u64 = 9 }, { f32 = 2 }, 'x'", 2, "give a buffer's name"),
        ("'x'", 2, "its parameters are: Pair<int, float> const*, float, unsigned long"),
        ("'x', { float = 2 }", 2, "C's `float` is `f32`"),
    ] {
        let sandbox = sandbox(&(EXPERIMENT.replace("\"x\", { f32 = 2.0 }", args) + "entry = 'scale<float>'"));
        sandbox.write("in/k.ptx", ptx);
        assert_has(&sandbox.run("validate in/e.toml").exits(code).err, &[said]);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn what_nvcc_takes_compiles_or_the_cause_is_named() {
    let kernel = "__global__ void scale(float *x, float by) { *x = BODY; }\n";
    let math = "std::exp(by) * std::abs(by) * M_SQRT1_2 + uint(UINT32_MAX)";
    let sandbox = sandbox(&EXPERIMENT.replace("k.ptx", "k.cu"));
    sandbox.write("in/limits.h", "#define OWN 1\n");
    sandbox.write("in/marked.h", "\u{feff}#pragma once\n");
    for (start, body, code, said) in [
        ("#include <cmath>\n#include <string.h>", math, 0, ""),
        ("#include \"limits.h\"", "OWN", 0, ""),
        ("#include \"marked.h\"", "1", 2, "marked.h begins with a byte order mark"),
        ("#include <iostream>", "1", 2, "NVRTC compiles device code only"),
        ("int main() {}", "1", 2, "NVRTC compiles device code only"),
        ("#ifndef __CUDACC_RTC__\nint main() {}\n#endif", "1", 0, ""),
    ] {
        sandbox.write("in/k.cu", format!("{start}\n{}", kernel.replace("BODY", body)));
        assert_has(&sandbox.run("validate in/e.toml").exits(code).err, &[said]);
    }
    validate_cu("", "entry = 'scale<float>'").exits(2).says("k.cu has no entry `scale<float>`");
}

/// A stand-in for NVRTC, which fails with its options as its log.
fn install_nvrtc(sandbox: &Sandbox, file: &str, oldest_gpu: u32) {
    let unused = "DestroyProgram AddNameExpression GetLoweredName GetCUBINSize GetCUBIN GetPTXSize GetPTX";
    let unused: String =
        unused.split(' ').map(|name| format!("int nvrtc{name}() {{ return 0; }}\n")).collect();
    let source = format!(
        r#"#include <string.h>
        static char said[8192] = "k.cu(1): error: from {oldest_gpu} on, with";
        int nvrtcVersion(int *major, int *minor) {{ *major = 12; *minor = 0; return 0; }}
        int nvrtcGetNumSupportedArchs(int *count) {{ *count = 2; return 0; }}
        int nvrtcGetSupportedArchs(int *all) {{ all[0] = {oldest_gpu}; all[1] = 90; return 0; }}
        int nvrtcCreateProgram() {{ return 0; }}
        int nvrtcCompileProgram(void *program, int count, char **options) {{
            while (count--) strcat(strcat(said, "\n"), options[count]);
            return 6;
        }}
        int nvrtcGetProgramLogSize(void *program, size_t *size) {{ *size = strlen(said) + 1; return 0; }}
        int nvrtcGetProgramLog(void *program, char *log) {{ strcpy(log, said); return 0; }}
        const char *nvrtcGetErrorString() {{ return "failed"; }}
        {unused}"#
    );
    sandbox.write("nvrtc.c", source);
    sandbox.write(file, "");
    assert!(
        sandbox.program("cc").args(["-shared", "-fPIC", "nvrtc.c", "-o", file]).status().unwrap().success()
    );
}

#[test]
fn nvrtc_is_chosen_for_the_gpu_and_finds_a_distribution_s_headers() {
    let sandbox = sandbox(&EXPERIMENT.replace("k.ptx", "k.cu"));
    sandbox.write("in/k.cu", "");
    sandbox.write("usr/include/cuda_fp16.h", "");
    install_nvrtc(&sandbox, "usr/lib/x86_64-linux-gnu/libnvrtc.so.13", 75);
    install_nvrtc(&sandbox, "usr/lib/x86_64-linux-gnu/libnvrtc.so.12", 70);
    sandbox.write("volta.toml", committed("profiles/t4.toml").replace("7.5", "7.0").replace("= 75", "= 70"));
    for (gpu, said) in [("h100", "from 75 on"), ("volta.toml", "from 70 on")] {
        let mut command = sandbox.command(&format!("validate in/e.toml --gpu {gpu}"));
        command.env("LD_LIBRARY_PATH", sandbox.path("usr/lib/x86_64-linux-gnu"));
        Ran::of(&mut command).exits(2).says(said).says("usr/include");
    }
}
