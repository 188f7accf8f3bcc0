//! What a measurement replaces, and which GPU a file is checked against.

use crate::{
    Machine, TWO,
    common::{Ran, Sandbox},
};

#[test]
fn a_whole_measurement_replaces_a_prediction_or_a_measurement_and_leaves_no_part() {
    let machine = Machine::new(TWO);
    machine.sandbox.write("e.toml", format!("sweep.n = [1, 2]\n{TWO}"));
    machine.run("run e.toml --backend model --out out").exits(0);
    for trials in ["2", "3"] {
        machine.run(&format!("run e.toml --trials {trials} --out out --overwrite")).exits(0);
        assert_eq!(machine.sandbox.rows("show out")[3]["trials"], trials);
    }
    assert_eq!(machine.sandbox.path("out").read_dir().unwrap().count(), 1);

    std::fs::rename(machine.sandbox.path("e.toml"), machine.sandbox.path("f.toml")).unwrap();
    std::fs::rename(machine.sandbox.path("out/e.json"), machine.sandbox.path("out/f.json")).unwrap();
    machine.run("run f.toml --out out --overwrite").refuses("another experiment");
}

#[test]
fn a_run_that_loses_a_case_to_a_fault_replaces_nothing() {
    let machine = Machine::new(TWO);
    machine.run("run e.toml --trials 2 --out out").exits(0);
    let whole = machine.sandbox.read("out/e.json");
    let machine = machine.with("FAKE_FAULT", "work=222000=>die");
    machine.run("run e.toml --trials 2 --out out --overwrite").exits(3).says("out/e.json is kept");
    assert_eq!(machine.sandbox.read("out/e.json"), whole);
    assert_eq!(machine.sandbox.rows("show out/e.json.1.part")[0]["status"], "ok");
}

#[test]
fn calibrate_refuses_its_output_before_it_starts_the_driver() {
    let machine = Machine::new(TWO);
    machine.run("calibrate --out e.toml").refuses("does not replace it");
    machine.run("calibrate --out e.toml/profile").refuses("cannot write");
    assert_eq!(machine.calls(), Vec::<String>::new());
}

#[test]
fn a_file_is_checked_against_the_gpu_that_is_there() {
    let by_sms = r#"
        title = "t"
        steps = [{ launch = "k", stream = "s0" }]
        streams.s.count = "sms / 8"
        kernels.k = { kind = "busy_sleep", duration = "100us" }
    "#;
    let machine = Machine::new(by_sms).with("FAKE_SMS", "128");
    assert_eq!(machine.rows("run e.toml --backend gpu --trials 2")[0]["status"], "ok");
    assert_eq!(machine.rows("run e.toml --trials 2")[0]["origin"], "measured");
    machine.with("FAKE_SMS", "108").run("run e.toml --backend gpu").refuses("line 4");

    let no_gpu = Sandbox::new();
    no_gpu.write("e.toml", by_sms);
    no_gpu.run("run e.toml --backend gpu").exits(3).says("no GPU");
    no_gpu.write("e.toml", by_sms.replace("sms / 8", "1 / 8"));
    no_gpu.run("run e.toml --backend gpu").refuses("line 4");
}

#[test]
fn a_measurement_that_cannot_be_printed_is_kept() {
    let machine = Machine::new(TWO);
    let full = std::fs::File::create("/dev/full").unwrap();
    let ran = Ran::of(machine.command("run e.toml --trials 2").stdout(full)).exits(3);
    let (_, rest) = ran.err.split_once("the measurement is kept in ").unwrap();
    let rows = machine.sandbox.rows(&format!("show {}", rest.split(',').next().unwrap()));
    assert_eq!(rows.len(), 2);
}
