//! Experiments that need a command, with no GPU.

use crate::common::{Ran, Sandbox, column, committed};

#[test]
fn a_command_and_an_experiment_must_fit_each_other() {
    let sandbox = Sandbox::new();
    for (arguments, why) in [
        ("run share_gpu", "-- COMMAND"),
        ("run mps -- python3 serve.py", "concbench run program -- COMMAND"),
        ("run -- python3 serve.py", "concbench run program -- COMMAND"),
        ("run program mps -- true", "mps has no `program` step"),
        ("run mps --range job", "--range names the jobs of a command"),
        ("run program --backend model -- true", "cannot predict a program"),
        ("run program --audit -- true", "--audit"),
        ("run program -- echo {bacth}", "did you mean `batch`?"),
        ("run program --set size=1,2 -- true", "there is no param `size`"),
        ("repro share_gpu", "nothing to reproduce"),
    ] {
        sandbox.run(arguments).refuses(why);
    }
    sandbox.run("validate share_gpu").exits(0).says("ok, 5 cases; it needs a command");
}

#[test]
fn the_program_step_stands_alone_in_its_process() {
    let sandbox = Sandbox::new();
    for (steps, why) in [
        ("{ program = 'rm' }", "never names one"),
        ("{ program = true }, { program = true }", "a process of its own"),
        ("{ threads = 1, steps = [{ program = true }] }", "a process of its own"),
        ("{ job = 1, steps = [{ program = true }] }", "inside a `job`"),
        ("{ program = true }, { memset = 4 }", "and nothing else"),
        ("{ program = true, when = false }", "every case must run it"),
    ] {
        sandbox.write("e.toml", format!("title = 't'\nsteps = [{steps}]"));
        sandbox.run("validate e.toml").refuses(why);
    }
}

#[test]
fn a_folder_gives_the_experiments_that_fit_and_targets_may_still_follow_two_dashes() {
    let sandbox = Sandbox::new();
    for name in ["mps", "program"] {
        sandbox.write(&format!("both/{name}.toml"), committed(&format!("experiments/{name}.toml")));
    }
    let rows = sandbox.run("run --format csv -- both").exits(0).says("program is left out").rows();
    assert_eq!(column(&rows, "experiment"), ["mps"; 4]);
    let rows = sandbox.run("run both --format csv -- true").exits(0).says("mps is left out").rows();
    assert_eq!(column(&rows, "experiment"), ["program"]);
}

#[test]
fn with_no_gpu_a_program_is_timed_and_its_results_say_so() {
    let sandbox = Sandbox::new();
    let rows = sandbox.run("run share_gpu --format csv -- true").exits(0).rows();
    assert_eq!(column(&rows, "status"), ["ok", "ok", "ok", "skipped", "skipped"]);
    assert_eq!([&rows[0]["device"], &rows[0]["origin"], &rows[0]["trials"]], ["no GPU", "measured", "3"]);
    assert!(rows[0]["warnings"].contains("no GPU"));
    for option in ["--backend gpu", "--check"] {
        sandbox.run(&format!("run program {option} -- true")).exits(3).says("no GPU");
    }
}

#[test]
fn the_docs_example_is_valid_and_the_saved_programs_end_with_their_best() {
    let sandbox = Sandbox::new().linking("results");
    let page = committed("docs/programs.md");
    sandbox.write("e.toml", page.split("```toml").nth(1).unwrap().split("```").next().unwrap());
    sandbox.run("validate e.toml").exits(0);

    let shown = sandbox.run("show results/programs/graph").exits(0).out;
    assert!(shown.lines().last().unwrap().starts_with("Best: mps_4,"), "{shown}");
    let rows = sandbox.rows("show results/programs/graph");
    assert!(rows.iter().all(|row| !row["gpu_memory_mib"].is_empty() && !row["vs_first_lo"].is_empty()));
}

#[test]
fn a_param_that_the_user_did_not_set_changes_no_script() {
    let sandbox = Sandbox::new();
    for (options, script, got) in [
        ("program", "batch = 64; got(f'{batch}')", "64"),
        ("program", "payload=64;got(f'{payload}')", "64"),
        ("program --set batch=8", "batch = 64; got(f'{batch}')", "8"),
        ("share_gpu", "copies = 64; got(f'{copies}')", "64"),
        ("share_gpu", "for copy in [64]: got(f'{copy}')", "64"),
        ("share_gpu", "got('copy={copy}'[:4] + '{copy}'.strip('0123'))", "copy"),
    ] {
        let script = format!("got=open('got','w').write\n{script}");
        let mut command = sandbox.command(&format!("run {options} --runs 1 -- python3 -c"));
        Ran::of(command.arg(&script)).exits(0);
        assert_eq!(sandbox.read("got"), got, "{script}");
    }
}

#[test]
fn a_gate_on_programs_needs_a_tolerance() {
    let sandbox = Sandbox::new();
    sandbox.run_at_once(
        [("fast", 0.0), ("slow", 0.5)].map(|(set, s)| format!("run program --out {set} -- sleep {s}")),
    );
    sandbox.run("compare fast slow --check").exits(2).says("--tolerance 5%");
    let text = sandbox.run("compare slow fast").exits(0).out;
    let last = text.trim_end().rsplit("\n\n").next().unwrap();
    assert!(last.contains("fast is ") && last.contains("× as fast as slow"), "{text}");
}
