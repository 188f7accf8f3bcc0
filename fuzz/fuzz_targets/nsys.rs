#![no_main]

// Only databases are worth keeping: everything else goes to the other importer.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| -> libfuzzer_sys::Corpus {
    if !bytes.starts_with(b"SQLite format 3\0") {
        return libfuzzer_sys::Corpus::Reject;
    }
    concbench::unstable::analyze(bytes);
    libfuzzer_sys::Corpus::Keep
});
