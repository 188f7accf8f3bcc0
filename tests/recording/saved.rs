//! Reading saved recordings: real ones, damaged ones and newer ones.

use std::io::Read;

use crate::common::{Sandbox, assert_has, repository};

fn real(name: &str) -> String {
    let file = std::fs::File::open(repository(&format!("tests/recording/traces/{name}.trace.gz"))).unwrap();
    let mut text = String::new();
    flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap();
    text
}

#[test]
fn recordings_from_a_gpu_name_their_causes() {
    let sandbox = Sandbox::new().linking("tests/recording/traces");
    for (name, parts) in [
        ("loss_item", ["programs.py:43 in run", "recorded on NVIDIA H200"]),
        ("slow_loader", ["its own code (programs.py:25 in load_batch)", "launch_bound"]),
        ("ten_datasets", ["[legacy_stream, observed]", "main()"]),
    ] {
        assert_has(&sandbox.run(&format!("analyze traces/{name}.trace.gz")).exits(0).out, &parts);
    }
}

#[test]
fn recordings_in_format_2_say_whose_time_it_was_and_of_what_kind() {
    let sandbox = Sandbox::new().linking("tests/recording/traces");
    for (name, kind, place, inside) in [
        ("callback", "host_function", "callback.cu:7 in run_batch", "cudaLaunchHostFunc"),
        ("fft_plan", "cuda_call", "fft_plan.cu:7 in filter_image", "cufftPlan2d"),
        ("regraph", "kernel", "regraph.cu:6 in serve_request", "relax"),
        ("server", "waiting", "server.py:20 in main", "Queue.get"),
        ("checkpoint", "io", "ckpt.py:26 in main", "torch.save"),
        ("checkpoint", "host", "ckpt.py:26 in main", "torch.save"),
        ("lightning", "gil", "lit.py:31 in main", "Trainer.fit"),
        ("four_workers", "waiting", "lit.py:31 in main", "_BaseDataLoaderIter.__next__"),
        ("lightning", "preempted", "", ""),
        ("collecting", "gc", "", ""),
    ] {
        let report =
            sandbox.run(&format!("analyze traces/{name}.trace.gz --from 0s --format json")).exits(0).json();
        let path = report[0]["path"].as_array().unwrap();
        let is_wanted = |part: &&serde_json::Value| {
            part["kind"] == kind
                && (place.is_empty() || (&part["place"], &part["inside"]) == (&place.into(), &inside.into()))
        };
        assert!(path.iter().any(|part| is_wanted(&part)), "{name} has no {kind}: {path:#?}");
    }
}

/// With no recorder, a request took 687 µs on the same machine, and recorded it takes 1,090.
#[test]
fn the_pace_between_bursts_takes_recording_s_cost_out_of_a_graph() {
    let sandbox = Sandbox::new().linking("tests/recording/traces");
    sandbox.run("analyze traces/regraph.trace.gz --out saved").exits(0).says("a step");
    let forecast = &sandbox.json("saved/regraph.trace.gz.json")["cases"][0]["forecast"];
    let steps = forecast["phases"][0]["steps"].as_f64().unwrap();
    let step = forecast["baseline_ns"].as_f64().unwrap() / steps;
    assert!((step / 687e3 - 1.0).abs() < 0.05, "{step}");
}

#[test]
fn a_sync_is_named_by_its_line_and_drawn_in_a_typical_step() {
    let sandbox = Sandbox::new();
    sandbox.write("t", real("loss_item"));
    let text = sandbox.run("analyze t --out saved").exits(0).out;
    assert_has(&text, &["where cudaStreamSynchronize in programs.py:43 in run"]);

    let case = &sandbox.json("saved/t.json")["cases"][0];
    let close_ups = case["close_ups"].as_array().unwrap();
    let window = &close_ups.iter().find(|close_up| close_up["fix"] == "no_sync").unwrap()["window"];
    let length = window[1].as_i64().unwrap() - window[0].as_i64().unwrap();
    assert!(10 * length < case["forecast"]["traced_ns"].as_i64().unwrap(), "{length}");
}

#[test]
fn a_file_as_people_save_it_gives_the_same_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("t", real("loss_item"));
    let clean = sandbox.rows("analyze t");
    sandbox.write("t", format!("\u{feff}{}", real("loss_item").replace('\n', "\r\n").trim_end()));
    assert_eq!(sandbox.rows("analyze t"), clean);
}

#[test]
fn damage_and_newer_formats_are_named() {
    let sandbox = Sandbox::new();
    let whole = real("loss_item");
    for (text, code, said) in [
        (whole.replacen("concbench-trace 1", "concbench-trace 3", 1), 2, "in format 3"),
        (whole.replacen("concbench-trace 1", "concbench-trace", 1), 2, "has no version"),
        (whole[..100].to_owned(), 2, "cut off"),
        (whole[..whole.len() * 3 / 4].to_owned(), 0, "the file is cut off"),
        (whole.replacen("\nkernel ", "\nkernel x", 2), 0, "2 damaged events"),
    ] {
        sandbox.write("t", text);
        let ran = sandbox.run("analyze t").exits(code);
        assert_has(&(ran.out + &ran.err), &[said]);
    }
}

#[test]
fn no_changed_field_makes_the_reader_panic() {
    for name in ["slow_loader", "regraph", "callback"] {
        change_fields(&real(name));
    }
}

fn change_fields(whole: &str) {
    let mut kinds = std::collections::HashMap::<&str, usize>::new();
    let mut lines: Vec<&str> = whole.lines().collect();
    lines.retain(|line| {
        let kind = line.split(' ').next().unwrap();
        let seen = kinds.entry(kind).or_default();
        *seen += 1;
        ["name", "site", "shape"].contains(&kind) || *seen <= 70
    });
    let extremes =
        ["0", "-1", "4294967295", "9223372036854775807", "-9223372036854775808", "2305843009213693951", ""];
    let mut random = fastrand::Rng::with_seed(1);
    let mut analysed = 0;
    for _ in 0..100 {
        let mut text = format!("{}\n", lines[0]);
        for line in &lines[1..] {
            let mut fields: Vec<&str> = line.split(' ').collect();
            if random.usize(..60) == 0 {
                let at = random.usize(..fields.len());
                fields[at] = random.choice(extremes).unwrap();
            }
            text += &(fields.join(" ") + "\n");
        }
        analysed += usize::from(concbench::unstable::analyze(text.as_bytes()).is_some());
    }
    assert!(analysed > 50, "only {analysed} reached the analysis");
}

#[test]
fn no_gate_passes_a_recording_that_lacks_work() {
    let sandbox = Sandbox::new();
    let whole = real("loss_item");
    sandbox.write("whole", &whole);
    for part in [
        whole[..whole.len() * 3 / 4].to_owned(),
        whole.replace("\ndone", "\nwarning the program exited with code 1\ndone"),
        whole.replacen("\nkernel ", "\nkernel x", 2),
        whole.replace(" exit\n", " limit\n"),
    ] {
        sandbox.write("part", part);
        sandbox.run("analyze part --out saved").exits(0);
        for sets in ["whole part", "part whole", "whole saved/part.json"] {
            sandbox.run(&format!("compare {sets} --check")).exits(2).says("lacks some of its program's work");
        }
        sandbox.run("compare whole part").exits(0);
        std::fs::remove_dir_all(sandbox.path("saved")).unwrap();
    }
}
