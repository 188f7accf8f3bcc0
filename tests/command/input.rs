use crate::common::Sandbox;

const CLEAN: &str = r#"title = "t"
steps = [
  { launch = "k", stream = "s0" },
  { copy = "d2h", size = "4KiB", host = "pageable", stream = "s0" },
  { launch = "k", stream = "s1" },
  { sync = "device" },
]
[env]
CUDA_DEVICE_MAX_CONNECTIONS = "4"
[streams.s]
count = 2
kind = "non_blocking"
[kernels.k]
kind = "busy_sleep"
duration = "2ms"
threads = 32
"#;

fn changed(from: &str, to: &str) -> String {
    assert!(CLEAN.contains(from), "{from}");
    CLEAN.replacen(from, to, 1)
}

#[test]
fn every_way_of_writing_it_gives_the_same_result() {
    let sandbox = Sandbox::new();
    let result = |bytes: &[u8]| {
        sandbox.write("e.toml", bytes);
        sandbox.run("run e.toml --backend model --format csv").exits(0).out
    };
    let clean = result(CLEAN.as_bytes());
    assert_ne!(result(changed("2ms", "3ms").as_bytes()), clean);
    let spellings = [
        ("2ms", "2 ms"),
        ("2ms", "2000us"),
        ("2ms", "2000µs"),
        ("2ms", "0.002s"),
        ("4KiB", "4KB"),
        ("4KiB", "4 KiB"),
        ("4KiB", "4096"),
        ("\"4KiB\"", "4096"),
        ("d2h", "D2H"),
        ("pageable", "Pageable"),
        ("device", "DEVICE"),
        ("busy_sleep", "Busy_Sleep"),
        ("non_blocking", "Non-Blocking"),
        ("\"4\"", "4"),
        ("= 32", "= 32.0"),
        ("title", "\u{feff}title"),
    ];
    for (from, to) in spellings {
        assert_eq!(result(changed(from, to).as_bytes()), clean, "{to}");
    }
    let windows = CLEAN.replace('\n', "\r\n");
    assert_eq!(result(windows.as_bytes()), clean);
    for (mark, unit) in [
        ("\u{feff}", u16::to_le_bytes as fn(u16) -> [u8; 2]),
        ("\u{feff}", u16::to_be_bytes),
        ("", u16::to_le_bytes),
    ] {
        assert_eq!(
            result(&format!("{mark}{windows}").encode_utf16().flat_map(unit).collect::<Vec<_>>()),
            clean
        );
    }
}

#[test]
fn mistakes_get_the_line_the_cause_and_a_suggestion() {
    let last = r#"{ sync = "device" }"#;
    let mistakes = [
        ("\"2ms\"", "2", 15, "has no unit", "add ns, us, ms or s"),
        ("\"2ms\"", "\"2\"", 15, "has no unit", "\"2ms\""),
        ("\"2ms\"", "2ms", 15, "not valid TOML", "quotes"),
        ("duration", "duratoin", 15, "unknown key `duratoin`", "did you mean `duration`"),
        ("threads = 32", "threads = 2048", 16, "over the limit of 1024", "at most 1024"),
        ("threads = 32", "threads = 1024\nregisters = 128", 17, "65,536", "fewer"),
        ("threads = 32", "size = 4", 16, "has no `size`", "`duration`"),
        ("threads = 32", "blocks = \"2 * waves\"", 16, "unknown name `waves`", "help"),
        ("busy_sleep", "busy_slep", 14, "not a choice", "did you mean `busy_sleep`"),
        ("\"s1\"", "\"s2\"", 5, "unknown stream `s2`", "[streams.NAME]"),
        ("CUDA_DEVICE_MAX_CONNECTIONS", "LD_PRELOAD", 9, "only CUDA_*", "help"),
        ("CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_INJECTION64_PATH", 9, "files to load", "help"),
        ("host = ", "blocking = true, host = ", 4, "legacy stream", "remove `stream`"),
        (last, r#"{ wait = "e", stream = "s0" }"#, 6, "never recorded", "record = \"e\""),
        (
            last,
            r#"{ threads = 2, as = "t", steps = [{ record = "e", when = "t == 0" }, { wait = "e" }] }"#,
            6,
            "never recorded",
            "thread",
        ),
        (last, r#"{ lunch = "k" }"#, 6, "unknown step", "did you mean `launch`"),
        (last, r#"{ free = "b" }"#, 6, "never allocated", "alloc = \"b\""),
        (last, r#"{ graph = "s0", steps = [{ sync = "s0" }] }"#, 6, "cannot be captured", "move it"),
        (last, r#"{ repeat = "3 / 2", steps = [] }"#, 6, "not a whole number", "//"),
        (last, r#"{ repeat = -1, steps = [] }"#, 6, "too small", "least is 0"),
        ("[env]", "expect = { verdict = 'fast' }\n[env]", 8, "not a choice", "concurrent"),
        ("[env]", "expect = { speedup = 'about 2' }\n[env]", 8, "unknown name", "help"),
    ];
    let sandbox = Sandbox::new();
    for (from, to, line, cause, suggestion) in mistakes {
        sandbox.write("e.toml", changed(from, to));
        for verb in ["validate", "run --backend gpu"] {
            let ran = sandbox.run(&format!("{verb} e.toml")).exits(2).says(&format!("e.toml, line {line}:"));
            assert_eq!(ran.says(cause).says(suggestion).out, "");
        }
    }
}

#[test]
fn limits_are_refused_by_name() {
    let last = r#"{ sync = "device" }"#;
    let nest = |depth, head: &str| {
        format!("{}{last}{}", format!("{{ {head}, steps = [").repeat(depth), "] }".repeat(depth))
    };
    let axis = format!("[{}]", (0..200).map(|n| n.to_string()).collect::<Vec<_>>().join(","));
    let excesses = [
        changed(last, &nest(20, "repeat = 1")),
        changed(last, &nest(500, "repeat = 1")),
        changed(last, &nest(1, "repeat = 1000000000000")),
        changed(last, &nest(4, "repeat = 10000")),
        changed(last, &nest(1, "processes = 1000")),
        changed(last, &nest(2, "threads = 100")),
        changed("[env]", &format!("[sweep]\na = {axis}\nb = {axis}\n[env]")),
        changed("2ms", "3600s"),
        changed("threads = 32", "blocks = '20000 * wave'").replace("2ms", "1s"),
        changed("4KiB", "900TiB"),
        changed("count = 2", "count = 1000000"),
        changed("threads = 32", &format!("threads = '{}1'", "-".repeat(100_000))),
        format!("{CLEAN}#{}", "x".repeat(17 << 20)),
    ];
    let sandbox = Sandbox::new();
    for text in excesses {
        sandbox.write("e.toml", text);
        sandbox.run("run e.toml").exits(2).says("limit");
    }
    sandbox.run("run mps --trials 99999999").exits(2).says("limit");
    sandbox.run("run /dev/zero").exits(2).says("limit");
}

#[test]
fn files_that_are_not_experiments() {
    let sandbox = Sandbox::new();
    for (bytes, cause) in
        [(&b""[..], "no `title`"), (b"title = 't'", "no `steps`"), (b"\x89PNG\r\n\x1a\n\0\0", "not text")]
    {
        sandbox.write("e.toml", bytes);
        sandbox.run("validate e.toml").exits(2).says(cause);
    }
    sandbox.write("e.toml", "title = 't'\n[kernels.k]\nkind = 'compute'\nsteps = []");
    sandbox.run("validate e.toml").exits(2).says("move `steps` above");
}
