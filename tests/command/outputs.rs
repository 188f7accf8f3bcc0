//! No output loses a file.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use crate::common::{Sandbox, committed, gunzip, gzip, repository};

/// Every flag that names one file, after a command that would otherwise succeed, and what version 0.1.0
/// wrote for it, in `tests/formats/1/outputs`.
const WRITERS: [(&str, &str); 9] = [
    ("analyze t.json.gz --html", "page.html"),
    ("analyze t.json.gz --perfetto", "perfetto.json"),
    ("analyze t.json.gz --draft", "draft.toml"),
    ("report set --html", "page.html"),
    ("report set --benchmark-json", "benchmark.json"),
    ("report set --bencher-json", "bencher.json"),
    ("compare set set --junit", "junit.xml"),
    ("compare set set --benchmark-json", "benchmark.json"),
    ("compare set set --bencher-json", "bencher.json"),
];

fn released(name: &str) -> Vec<u8> {
    gunzip(&fs::read(repository(&format!("tests/formats/1/outputs/{name}.gz"))).unwrap())
}

pub fn with_inputs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("set/mps.json", committed("results/h100/mps.json"));
    sandbox.write("t.json.gz", fs::read(repository("tests/traces/torch_item.json.gz")).unwrap());
    sandbox
}

fn bytes(sandbox: &Sandbox, name: &str) -> Vec<u8> {
    fs::read(sandbox.path(name)).unwrap()
}

#[test]
fn no_flag_replaces_a_file_that_concbench_did_not_write_for_it() {
    let sandbox = with_inputs();
    let record = committed("results/h100/mps.json");
    let texts = [
        &record,
        &committed("experiments/mps.toml"),
        &committed("profiles/h100.toml"),
        "all:\n\tnvcc main.cu\n",
        "# Notes\nconcbench-trace 1\n",
        "id,label\n1,cat\n",
        "\n",
        r#"{"learning_rate": 0.1}"#,
        r#"[{"name": "parse", "unit": "us", "value": 1}]"#,
        r#"{"parse": {"latency": {"value": 1}}}"#,
        r#"{"displayTimeUnit":"ns","traceEvents":[]}"#,
        r#"<!DOCTYPE html><title>concbench: notes</title><body><meta name="generator" content="concbench">"#,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"pytest\"/>",
        "int tile(void);",
    ];
    let others = [bytes(&sandbox, "t.json.gz"), gzip(b"an archive"), vec![0xff, 0, 1]];
    sandbox.write("kept.html", "");
    symlink("kept.html", sandbox.path("link")).unwrap();
    fs::hard_link(sandbox.path("kept.html"), sandbox.path("hard")).unwrap();
    let mut names = ["kept.html", "link", "hard", "nowhere/../kept.html"].into_iter().cycle();
    for contents in texts.into_iter().map(Vec::from).chain(others) {
        sandbox.write("kept.html", &contents);
        let writers = WRITERS.map(|(writer, _)| writer).into_iter().chain(["calibrate --out"]);
        for writer in writers {
            sandbox.run(&format!("{writer} {}", names.next().unwrap())).refuses("does not replace it");
        }
        assert_eq!(bytes(&sandbox, "kept.html"), contents);
    }
}

#[test]
fn a_flag_replaces_an_empty_file_and_its_own_kind_from_any_version_but_no_other_kind() {
    let sandbox = with_inputs();
    for (writer, own) in WRITERS {
        for (_, other) in WRITERS.into_iter().filter(|&(_, other)| other != own) {
            sandbox.write("out", released(other));
            sandbox.run(&format!("{writer} out")).refuses("that concbench wrote");
        }
        for earlier in [Vec::new(), released(own)] {
            sandbox.write("out", &earlier);
            sandbox.run(&format!("{writer} out")).exits(0);
            assert_ne!(bytes(&sandbox, "out"), earlier);
            sandbox.run(&format!("{writer} out")).exits(0);
        }
    }
    sandbox.write("mps.svg", released("picture.svg"));
    sandbox.write("mps-one_process.trace.json", released("chrome.json"));
    sandbox.run("report set --svg . --chrome .").exits(0);
    assert!(sandbox.read("mps.svg").contains("time_sliced"));
}

#[test]
fn a_name_that_promises_a_packing_gets_it_or_is_refused() {
    let sandbox = with_inputs();
    for (number, (writer, _)) in WRITERS.iter().enumerate() {
        for _ in 0..2 {
            sandbox.run(&format!("{writer} {number}.gz")).exits(0);
            let text = gunzip(&bytes(&sandbox, &format!("{number}.gz")));
            assert!(b"<{[#".contains(&text[0]), "{writer}");
        }
        sandbox.run(&format!("{writer} x.zst")).refuses("end the name with .gz");
    }
}

#[test]
fn a_file_that_a_folder_flag_would_write_is_kept_too_and_nothing_is_written() {
    let sandbox = with_inputs();
    for (flag, name) in [("--svg", "out/mps.svg"), ("--chrome", "out/mps-one_process.trace.json")] {
        sandbox.write(name, r#"<svg xmlns="http://www.w3.org/2000/svg" width="800" height="9"/>"#);
        sandbox.run(&format!("report set --html page.html {flag} out")).refuses("that concbench wrote");
        assert!(!sandbox.path("page.html").exists());
    }
    assert_eq!(sandbox.path("out").read_dir().unwrap().count(), 2);
}

#[test]
fn two_outputs_are_never_one_file() {
    let sandbox = with_inputs();
    sandbox.write("old", "");
    fs::hard_link(sandbox.path("old"), sandbox.path("hard")).unwrap();
    symlink("new/x", sandbox.path("dangling")).unwrap();
    symlink(".", sandbox.path("here")).unwrap();
    let commands = [
        "analyze t.json.gz --html new/x --draft ./new/../new/x",
        "report set --html new/x --bencher-json dangling",
        "report set --benchmark-json new/x --bencher-json here/new/x",
        "report set --html new/mps.svg --svg new",
        "compare set set --junit old --benchmark-json hard",
        "report set --html - --bencher-json -",
    ];
    for command in commands {
        sandbox.run(command).refuses("name the same file");
    }
    sandbox.run("report set --html new --svg new").refuses("what is a file for --html");
    sandbox.run("report set --html new/x --bencher-json new").refuses("is a folder for --html");
    assert!(!sandbox.path("new").exists());
    assert_eq!(sandbox.read("old"), "");
}

#[test]
fn outputs_are_checked_before_inputs_are_read() {
    let sandbox = with_inputs();
    for command in ["analyze nowhere --html", "report nowhere --html", "compare no where --junit"] {
        sandbox.run(&format!("{command} set/mps.json")).refuses("that concbench wrote");
        sandbox.run(&format!("{command} set/mps.json/x")).refuses("cannot write");
    }
}

#[test]
fn a_report_gives_way_to_a_newer_one_and_keeps_its_mode_and_its_link() {
    let sandbox = with_inputs();
    sandbox.write("page.html", released("page.html"));
    fs::set_permissions(sandbox.path("page.html"), fs::Permissions::from_mode(0o666)).unwrap();
    symlink("page.html", sandbox.path("link")).unwrap();
    for _ in 0..2 {
        sandbox.run("report set --html link --svg . --chrome . --benchmark-json a --bencher-json b").exits(0);
        sandbox
            .run("compare set set --junit j.xml --benchmark-json /dev/null --bencher-json /dev/null")
            .exits(0);
        sandbox.run("analyze t.json.gz --html analyzed.html --draft draft.toml").exits(0);
    }
    assert!(sandbox.read("page.html").contains("time_sliced") && sandbox.path("link").is_symlink());
    assert_eq!(sandbox.path("page.html").metadata().unwrap().permissions().mode() & 0o777, 0o666);

    let edited = sandbox.read("draft.toml") + "# my own note\n";
    sandbox.write("draft.toml", &edited);
    sandbox.run("analyze t.json.gz --html draft.toml").refuses("is not a page");
    sandbox.run("analyze t.json.gz --draft draft.toml").exits(0);
    assert_eq!(sandbox.read("draft.toml.1.bak"), edited);
}

#[test]
fn overwrite_gives_a_prediction_the_place_of_no_measurement_or_trace() {
    let sandbox = with_inputs();
    let record = sandbox.read("set/mps.json");
    let kept = [
        (record.clone().into_bytes(), "which a prediction never replaces"),
        (record.replace("_format\":1", "_format\":99").into_bytes(), "in a newer format"),
        (bytes(&sandbox, "t.json.gz"), "is not a result"),
        (br#"{"servers": 2}"#.to_vec(), "is not a result"),
    ];
    for (contents, why) in kept {
        sandbox.write("set/mps.json", &contents);
        for backend in ["auto", "model"] {
            sandbox
                .run(&format!("run work_queues mps --backend {backend} --out set --overwrite"))
                .refuses(why);
        }
        assert_eq!(bytes(&sandbox, "set/mps.json"), contents);
        assert_eq!(sandbox.path("set").read_dir().unwrap().count(), 1);
    }
}
