//! `-` is stdin as an input, and stdout as an output.

use std::{io::Write, process::Stdio};

use crate::{
    common::{Ran, Sandbox, committed, start},
    outputs::with_inputs,
};

fn fed(sandbox: &Sandbox, arguments: &str, input: impl AsRef<[u8]>) -> Ran {
    let mut child = start(sandbox.command(arguments).stdin(Stdio::piped()));
    child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
    child.into()
}

#[test]
fn every_output_can_be_stdout_and_has_it_to_itself() {
    let sandbox = with_inputs();
    let writers = [
        "analyze t.json.gz --html",
        "analyze t.json.gz --draft",
        "report set --html",
        "report set --benchmark-json",
        "report set --bencher-json",
        "compare set set --junit",
        "compare set set --bencher-json",
    ];
    for (number, writer) in writers.iter().enumerate() {
        sandbox.run(&format!("{writer} {number}")).exits(0);
        let (printed, written) =
            (sandbox.run(&format!("{writer} -")).exits(0).out, sandbox.read(&number.to_string()));
        // A page has the time at which it was made.
        assert!(printed.len() == written.len() && printed[..10] == written[..10], "{writer}");
    }
    assert!(sandbox.run("report set --svg -").exits(0).out.contains("<svg"));
    sandbox.run("report set --chrome -").refuses("several files");
    sandbox.run("run mps work_queues --out -").refuses("several files");
    sandbox.run("compare set set --junit - --format csv").refuses("both write to stdout");
    let record = sandbox.run("run many_small_jobs --set jobs=4 --out -").exits(0).out;
    assert_eq!(fed(&sandbox, "show - --format csv", record).exits(0).rows()[0]["origin"], "predicted");
    assert!(!sandbox.path("-").exists());
}

#[test]
fn every_input_can_be_stdin() {
    let sandbox = with_inputs().linking("tests/traces");
    sandbox.write("-", "a file that is not meant");
    let (record, experiment) = (sandbox.read("set/mps.json"), committed("experiments/pageable_memcpy.toml"));
    for command in ["show -", "compare set -", "report - --html -"] {
        fed(&sandbox, command, &record).exits(0).says("time_sliced");
    }
    fed(&sandbox, "compare - -", &record).refuses("only one of");
    for command in ["run -", "validate -", "repro -"] {
        fed(&sandbox, command, &experiment).exits(0);
    }
    fed(&sandbox, "run - --out out", &experiment).exits(0);
    assert!(sandbox.path("out/stdin.json").exists());
    fed(&sandbox, "run mps --gpu -", committed("profiles/h200.toml")).exits(0).says("H200");
    for trace in ["traces/torch_item.json.gz", "traces/nsys_free.sqlite.gz"] {
        for sets in [format!("- {trace}"), format!("{trace} /dev/stdin")] {
            let compared =
                fed(&sandbox, &format!("compare {sets}"), std::fs::read(sandbox.path(trace)).unwrap());
            compared.exits(0).says("1.00× as fast");
        }
        let piped = fed(&sandbox, "analyze - --format csv", std::fs::read(sandbox.path(trace)).unwrap());
        assert_eq!(
            piped.exits(0).rows()[0]["span_us"],
            sandbox.rows(&format!("analyze {trace}"))[0]["span_us"]
        );
    }
    let filled = fed(&sandbox, "cite -", "<!-- concbench: set -->\n<!-- /concbench -->\n").exits(0).out;
    assert!(filled.contains("| time_sliced |"));
    assert_eq!(fed(&sandbox, "cite -", &filled).exits(0).out, filled);
    assert_eq!(fed(&sandbox, "cite - --check", &filled).exits(0).out, "");
    assert_eq!(sandbox.read("-"), "a file that is not meant");
}
