#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    concbench::unstable::predict(text, 400);
});
