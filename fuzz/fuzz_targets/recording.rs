#![no_main]

// With the first line fixed, every input reaches the reader of `concbench record --trace`, in both formats.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for first_line in [b"concbench-trace 1\n", b"concbench-trace 2\n"] {
        concbench::unstable::analyze(&[first_line, bytes].concat());
    }
});
